"""Taking many walks down packed trees at once: a chunk's rows down one tree, or one row down all the trees.

A pool of walks steps down a level together, in passes. Two passes only fetch, a value for each walk and then its next
node, so their cache misses overlap. The rest work on 16 walks at a time, and no branch depends on the data. Walks that
have arrived drop out, and new ones take their places.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import (
    Lanes,
    bits,
    convert,
    counting,
    evens,
    load,
    odds,
    store,
    store_chosen,
    view,
    where,
)
from jitree.kernels.runtime.spans import F32, I32, I64, prefetch, reinterpret
from jitree.kernels.runtime.structs import Struct, room
from jitree.kernels.runtime.words import count_ones
from jitree.kernels.scoring.packing import CUT, FEW, FLAG_BITS, GOES_RIGHT, KINDS, LEAF, MANY, PackedForest, in_subset
from jitree.kernels.scoring.window import Window

POOL = 256
WIDE = 16
LEVELS = 2  # between two looks at which walks have arrived


class WalkPool(Struct):
    """A walk is known by its *owner*: the number of its row in the chunk, or of its tree."""

    forest: PackedForest
    window: Window
    across_trees: bool
    starters: I32  # the owners that are to walk
    n_starters: int
    wants_nodes: bool
    arrivals: I32 = room("walks")  # the result: those owners in the order in which they arrived
    holdings: I32 = room("walks")  # and each one's leaf's bound, or its node if that is wanted

    # The pool.
    owners: I32 = room(POOL + 2 * WIDE)
    tests: I32 = room(POOL + 2 * WIDE)
    bounds: I32 = room(POOL + 2 * WIDE)
    positions: I32 = room(POOL + 2 * WIDE)  # of what the next pass fetches
    values: F32 = room(POOL + 2 * WIDE)
    words: I64 = room(POOL + 2 * WIDE)
    doubtful: I32 = room(POOL + 2 * WIDE)  # walks whose branch a word alone does not settle


@inline
def _fetch(source: np.ndarray, positions: I32, found: np.ndarray, count: int) -> None:
    for block in range(0, count, WIDE):
        for lane in range(WIDE):
            found[block + lane] = source[positions[block + lane]]


@inline
def _fetch_values(job: WalkPool, count: int) -> None:
    window, positions, tests, owners = job.window, job.positions, job.tests, job.owners
    row_step, column_step = 0 if job.across_trees else window.row_step, window.column_step
    column_mask = (1 << (job.forest.child_shift - FLAG_BITS)) - 1
    for block in range(0, count, WIDE):
        columns = load(tests, block, 16) >> FLAG_BITS & column_mask
        store(positions, block, load(owners, block, 16) * row_step + columns * column_step)
    _fetch(window.values, positions, job.values, count)


@inline
def _children(job: WalkPool, tests: Lanes) -> Lanes:
    return view(view(tests, np.uint32) >> job.forest.child_shift, np.int32)


@inline
def _choose_children(job: WalkPool, count: int, tree_step: int) -> int:
    """Set `positions` to each walk's next node. Return the number of doubtful walks, which have the second child."""
    is_double, has_subsets, n_doubtful = job.window.table.is_double, job.forest.has_subsets, 0
    for block in range(0, count, WIDE):
        tests, bounds = load(job.tests, block, 16), load(job.bounds, block, 16)
        kinds, values = tests & KINDS, load(job.values, block, 16)
        above = (values > view(bounds, np.float32)) & (kinds == CUT)
        # A value that was rounded up to the bound's neighbour may have been below the threshold.
        doubtful = above & (view(values, np.int32) - bounds == (bounds >> 31 | 1)) if is_double else kinds < 0
        right = convert(above, np.int32)
        known = values == values
        if has_subsets:
            small = (kinds == FEW) & (values < 32.0)
            unlisted = 1 - (bounds >> convert(where(small, values, 0.0), np.int32) & 1)
            right = where(small, unlisted, right | convert((kinds == FEW) | (kinds == MANY), np.int32))
            doubtful |= known & (kinds == MANY)
        right = where(known, right, convert(tests & GOES_RIGHT != 0, np.int32))
        store(job.positions, block, _children(job, tests) + right + load(job.owners, block, 16) * tree_step)
        if (is_double or has_subsets) and bits(doubtful):
            store_chosen(job.doubtful, n_doubtful, counting(np.int32, 16) + block, doubtful)
            n_doubtful += count_ones(bits(doubtful))
    return n_doubtful


@inline
def _prefetch_subsets(job: WalkPool, n_doubtful: int, tree: int) -> None:
    """So that their tables arrive while the nodes are fetched."""
    sets = job.forest.sets[job.forest.set_starts[tree] :]
    for entry in range(n_doubtful):
        prefetch(sets, 2 * job.bounds[job.doubtful[entry]])


@kernel
def _settle_doubts(job: WalkPool, words: I64, n_doubtful: int, tree: int) -> None:
    forest, positions, table = job.forest, job.positions, job.window.table
    for entry in range(n_doubtful):
        i = job.doubtful[entry]
        own, row = (job.owners[i], 0) if job.across_trees else (tree, job.owners[i])
        if job.tests[i] & KINDS == MANY:
            positions[i] -= in_subset(forest, own, job.bounds[i], np.float64(job.values[i]))
        else:
            nodes, node = forest.trees[own], forest.parents[(tree * forest.tree_step + positions[i] - 1) >> 1]
            cell = (job.window.first_row + row) * table.row_step + nodes.feature[node] * table.column_step
            positions[i] -= table.doubles[cell] <= nodes.threshold[node]
        job.words[i] = words[positions[i]]


@inline
def _unpack_nodes(job: WalkPool, start: int, end: int) -> None:
    halves, tests, bounds = reinterpret(job.words, np.int32), job.tests[start:], job.bounds[start:]
    for block in range(0, end - start, WIDE):
        first, second = load(halves, 2 * block, 16), load(halves, 2 * block + WIDE, 16)
        store(tests, block, odds(first, second))
        store(bounds, block, evens(first, second))


@inline
def _drop_arrived(job: WalkPool, count: int, n_arrived: int) -> int:
    """Move the walks that are at leaves to the results. Return how many stay."""
    n_kept = 0
    for block in range(0, count, WIDE):
        owners, tests, bounds = load(job.owners, block, 16), load(job.tests, block, 16), load(job.bounds, block, 16)
        present = counting(np.int32, 16) < count - block
        staying, arrived = present & (tests & KINDS != LEAF), present & (tests & KINDS == LEAF)
        store_chosen(job.owners, n_kept, owners, staying)
        store_chosen(job.tests, n_kept, tests, staying)
        store_chosen(job.bounds, n_kept, bounds, staying)
        store_chosen(job.arrivals, n_arrived, owners, arrived)
        store_chosen(job.holdings, n_arrived, _children(job, tests) if job.wants_nodes else bounds, arrived)
        n_kept, n_arrived = n_kept + count_ones(bits(staying)), n_arrived + count_ones(bits(arrived))
    return n_kept


@inline
def _admit(job: WalkPool, words: I64, tree_step: int, starters: I32, start: int, end: int) -> None:
    """Start walks at their roots in the pool's places [start, end). The rest of the last block repeats one."""
    for block in range(start, end + WIDE, WIDE):
        owners = where(counting(np.int32, 16) < end - block, load(starters, block - start, 16), job.starters[0])
        store(job.owners, block, owners)
        store(job.positions, block, owners * tree_step)
    end = (end + WIDE - 1) & -WIDE
    _fetch(words, job.positions[start:], job.words, end - start)
    _unpack_nodes(job, start, end)


@routine
def descend(job: WalkPool, tree: int) -> None:
    """Walk the starters down this tree or, across trees, the chunk's first row down each of theirs."""
    words, tree_step = job.forest.words[tree * job.forest.tree_step :], job.forest.tree_step * job.across_trees
    count = n_started = 0
    while count or n_started < job.n_starters:
        n_new = min(POOL - count, job.n_starters - n_started)
        _admit(job, words, tree_step, job.starters[n_started:], count, count + n_new)
        count, n_started = count + n_new, n_started + n_new
        level = 0
        while level < LEVELS:
            _fetch_values(job, count)
            n_doubtful = _choose_children(job, count, tree_step)
            _prefetch_subsets(job, n_doubtful, tree)
            _fetch(words, job.positions, job.words, count)
            if n_doubtful:
                _settle_doubts(job, words, n_doubtful, tree)
            _unpack_nodes(job, 0, count)
            level += 1
        count = _drop_arrived(job, count, n_started - count)
