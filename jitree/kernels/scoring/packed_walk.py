"""Taking many walks down packed trees at once: a chunk's rows down one tree, or one row down all the trees.

A pool of walks steps down a level together, in two passes: one fetches each walk's node, and the other its value. So
the cache misses of a pass overlap, and no branch depends on the data. Walks that have arrived drop out, and new ones
take their places.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import (
    Vector,
    bits,
    convert,
    counting,
    evens,
    gather,
    load,
    odds,
    store,
    store_chosen,
    view,
    where,
)
from jitree.kernels.runtime.spans import CACHE_LINE, I32, I64, U8, prefetch, reinterpret
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones, lowest_bit
from jitree.kernels.scoring import packing
from jitree.kernels.scoring.packing import CUT, FEW, FLAG_BITS, GOES_RIGHT, KIND_BITS, KINDS, LEAF, MANY, PackedForest
from jitree.kernels.scoring.window import Window

POOL = 128
WIDE = 8
LEVELS = 4  # between two looks at which walks have arrived
NODES_PER_WALK = 32  # a tree with more is not worth fetching whole
WHOLE_STEPS, WHOLE_STEPS_BITS = 2.0**23, 0x4B000000  # from this float32 on, adding 1 adds 1 to its bits


class WalkPool(Struct):
    """A walk is known by its *owner*: the number of its row in the chunk, or of its tree."""

    forest: PackedForest
    window: Window
    across_trees: bool
    starters: I32  # the owners that are to walk
    n_starters: int
    wants_nodes: bool
    arrivals: I32 = room("walks")  # the result: those owners in the order in which they arrived
    holdings: I32 = room("walks")  # and what each one's leaf holds, or its node if that is wanted

    # The pool. The rest of its last block repeats walks.
    owners: I32 = room(POOL + 2 * WIDE)
    nodes: I32 = room(POOL + 2 * WIDE)  # positions in the forest's words
    tests: I32 = room(POOL + 2 * WIDE)
    bounds: I32 = room(POOL + 2 * WIDE)
    cells: I32 = room(POOL + 2 * WIDE)  # positions in the window's values
    doubts: U8 = room(POOL // 8)  # a bit for each walk whose branch a word alone does not settle
    doubtful: I32 = room(POOL)  # the same as a list


@inline
def _fetch_with_steps(job: WalkPool, words: I64, count: int, row_step: int, column_step: int) -> None:
    nodes = job.nodes
    tests = job.tests
    bounds = job.bounds
    owners = job.owners
    cells = job.cells
    column_mask = (1 << (job.forest.child_shift - FLAG_BITS)) - 1
    for block in range(0, count, WIDE):
        low = view(gather(words, load(nodes, block, 4)), np.int32)
        high = view(gather(words, load(nodes, block + 4, 4)), np.int32)
        own = odds(low, high)
        store(tests, block, own)
        store(bounds, block, evens(low, high))
        store(cells, block, load(owners, block, 8) * row_step + (own >> FLAG_BITS & column_mask) * column_step)


@inline
def _fetch_nodes(job: WalkPool, words: I64, count: int) -> None:
    """Here and in `_step_all`, the constants give each case a loop of its own."""
    row_step = 0 if job.across_trees else job.window.row_step
    column_step = job.window.column_step
    if column_step == 1:
        _fetch_with_steps(job, words, count, row_step, 1)
    else:
        _fetch_with_steps(job, words, count, row_step, column_step)


@inline
def _beyond_subsets(tests: Vector, bounds: Vector, values: Vector, right: Vector) -> Vector:
    """`right`, amended for the tests that are subsets. A code too high for the bound's bits is not listed."""
    codes = view(values + WHOLE_STEPS, np.uint32) - WHOLE_STEPS_BITS
    listed = view(where(codes < 32, view(bounds, np.uint32) >> codes, 0), np.int32) & 1
    return where(tests & KINDS == FEW, 1 - listed, where(tests & KINDS == MANY, 1, right))


@inline
def _step_down(job: WalkPool, count: int, is_double: bool, has_subsets: bool) -> bool:
    """Move each walk to its next node. Say whether any is doubtful; those have taken the second child."""
    nodes = job.nodes
    own_tests = job.tests
    own_bounds = job.bounds
    cells = job.cells
    table = job.window.values
    shift = job.forest.child_shift
    marks = job.doubts
    any_doubts = 0
    for block in range(0, count, WIDE):
        tests = load(own_tests, block, 8)
        bounds = load(own_bounds, block, 8)
        values = gather(table, load(cells, block, 8))
        doubts = 0
        right = convert(values > view(bounds, np.float32), np.int32)
        if is_double:  # a value that was rounded up to the bound's neighbour may have been below the threshold
            doubts = bits(view(values, np.int32) - bounds == (bounds >> 31 | 1))
        if has_subsets:
            right = _beyond_subsets(tests, bounds, values, right)
            doubts |= bits(tests & KINDS == MANY)
        right = where(values == values, right, (tests & GOES_RIGHT) >> KIND_BITS)
        store(nodes, block, view(view(tests, np.uint32) >> shift, np.int32) + right)
        if has_subsets or is_double:
            marks[block >> 3] = doubts
            any_doubts |= doubts
    return any_doubts != 0


@inline
def _step_all(job: WalkPool, count: int, tree_step: int) -> bool:
    if job.forest.has_subsets:
        in_doubt = _step_down(job, count, job.window.table.is_double, True)
    elif job.window.table.is_double:
        in_doubt = _step_down(job, count, True, False)
    else:
        in_doubt = _step_down(job, count, False, False)
    nodes = job.nodes
    owners = job.owners
    for block in range(0, count if tree_step else 0, WIDE):  # a child is counted from its own tree's root
        store(nodes, block, load(nodes, block, 8) + load(owners, block, 8) * tree_step)
    return in_doubt


@inline
def _list_doubtful(job: WalkPool, count: int, sets: I32) -> int:
    """Return their number. Their subsets' tables are asked for now, so that those arrive together."""
    n_doubtful = 0
    for first in range(0, count, 64):
        word = reinterpret(job.doubts, np.int64)[first >> 6] & ~(-2 << min(count - first - 1, 63))
        while word:
            i = job.doubtful[n_doubtful] = first + lowest_bit(word)
            prefetch(sets, 2 * job.bounds[i])
            n_doubtful = n_doubtful + 1
            word = word & word - 1
    return n_doubtful


@kernel
def _settle_doubts(job: WalkPool, count: int, tree: int) -> None:
    forest = job.forest
    nodes = job.nodes
    table = job.window.table
    for entry in range(_list_doubtful(job, count, forest.sets[forest.set_starts[tree] :])):
        i = job.doubtful[entry]
        own, row = (job.owners[i], 0) if job.across_trees else (tree, job.owners[i])
        kind = job.tests[i] & KINDS
        value = np.float64(job.window.values[job.cells[i]])
        if kind == MANY and value == value:
            nodes[i] -= packing.in_subset(forest, own, job.bounds[i], value)
        elif kind == CUT and value == value:
            whole = forest.trees[own]
            node = forest.parents[(tree * forest.tree_step + nodes[i] - 1) >> 1]
            cell = (job.window.first_row + row) * table.row_step + whole.feature[node] * table.column_step
            nodes[i] -= table.doubles[cell] <= whole.threshold[node]


@inline
def _drop_arrived(job: WalkPool, count: int, n_arrived: int) -> int:
    """Move the walks that are at leaves to the results. Return how many stay."""
    own_owners = job.owners
    own_nodes = job.nodes
    tests = job.tests
    bounds = job.bounds
    n_kept = 0
    arrivals = job.arrivals
    holdings = job.holdings
    wants_nodes = job.wants_nodes
    for block in range(0, count, WIDE):
        owners = load(own_owners, block, 8)
        nodes = load(own_nodes, block, 8)
        present = (1 << min(count - block, WIDE)) - 1
        at_leaf = bits(load(tests, block, 8) & KINDS == LEAF)
        staying = present & ~at_leaf
        arrived = present & at_leaf
        store_chosen(own_owners, n_kept, owners, staying)
        store_chosen(own_nodes, n_kept, nodes, staying)
        store_chosen(arrivals, n_arrived, owners, arrived)
        store_chosen(holdings, n_arrived, nodes if wants_nodes else load(bounds, block, 8) - packing.HOLDS, arrived)
        n_kept = n_kept + count_ones(staying)
        n_arrived = n_arrived + count_ones(arrived)
    return n_kept


@inline
def _admit(job: WalkPool, tree_step: int, starters: I32, start: int, end: int) -> None:
    """Start walks at their roots in the pool's places [start, end)."""
    own_owners = job.owners
    nodes = job.nodes
    first = job.starters[0]
    for block in range(start, end + WIDE, WIDE):
        owners = where(counting(np.int32, 8) < end - block, load(starters, block - start, 8), first)
        store(own_owners, block, owners)
        store(nodes, block, owners * tree_step)


@routine
def descend(job: WalkPool, tree: int) -> None:
    """Walk the starters down this tree or, across trees, the chunk's first row down each of theirs."""
    words = job.forest.words[tree * job.forest.tree_step :]
    tree_step = job.forest.tree_step * job.across_trees
    count = 0
    n_started = 0
    n_nodes = len(job.forest.trees[tree].link)
    if not job.across_trees and n_nodes < NODES_PER_WALK * job.n_starters:
        for node in range(0, n_nodes, CACHE_LINE // 8):  # they will need most of it, and it comes quicker in order
            prefetch(words, node)
    while count or n_started < job.n_starters:
        n_new = min(POOL - count, job.n_starters - n_started)
        _admit(job, tree_step, job.starters[n_started:], count, count + n_new)
        count = count + n_new
        n_started = n_started + n_new
        level = 0
        while level < LEVELS:
            _fetch_nodes(job, words, count)
            if _step_all(job, count, tree_step):
                _settle_doubts(job, count, tree)
            level += 1
        count = _drop_arrived(job, count, n_started - count)
