"""Walking down packed trees with SIMD: a chunk's rows down one tree, or one row down all the trees.

A *walk* is one row's descent of one tree. A pool of walks steps down a level together, in two passes: the first fetches
each walk's node, and the second fetches its row's value and compares. So the cache misses of a pass overlap, and no
branch depends on the data. Every few levels, the walks that have reached a leaf drop out, and new ones start.

Two cases need more than a node's packed word: a large subset, and a float64 value that is too near the threshold for
float32 to decide. Such a walk is *unresolved*. It goes right for the moment, and scalar code then corrects it.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import (
    Vector,
    bits,
    compress_store,
    convert,
    evens,
    gather,
    lane_indices,
    load,
    odds,
    store,
    view,
    where,
)
from jitree.kernels.runtime.spans import CACHE_LINE, I32, I64, U8, prefetch, reinterpret
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones, lowest_bit
from jitree.kernels.scoring.packing import (
    CUT,
    FIRST_NAN,
    FLAG_BITS,
    KIND_BITS,
    KIND_MASK,
    LARGE_SUBSET,
    LEAF,
    MISSING_GOES_RIGHT,
    SMALL_SUBSET,
    PackedForest,
    in_subset,
)
from jitree.kernels.scoring.window import Window

POOL_SIZE = 128  # The most walks that are under way at once.
WALK_LANES = 8  # The walks in one SIMD vector.
LEVELS_PER_CHECK = 4  # The steps between two checks for walks that have reached a leaf.
PREFETCH_NODES_PER_WALK = 32  # A tree is prefetched whole if it has fewer nodes than this for each walk.
WORDS_PER_CACHE_LINE = CACHE_LINE // 8

# From 2^23 on, float32s are 1 apart. So adding 2^23 to a category code leaves the code in the sum's lowest bits.
TWO_TO_23 = 2.0**23
TWO_TO_23_BITS = 0x4B000000


class WalkPool(Struct):
    """One thread's walks. A walk is known by its *owner*: its row in the window or, if `across_trees`, its tree."""

    forest: PackedForest
    window: Window
    across_trees: bool  # Whether the window's first row walks down many trees, and not many rows down one.
    starters: I32  # The owners that are to walk.
    n_starters: int
    wants_nodes: bool  # Whether a walk's result is its leaf's node number, and not its leaf's payload.

    # The results, in the order in which the walks finished.
    finished_owners: I32 = scratch_field("walks")
    results: I32 = scratch_field("walks")

    # The walks that are under way. The spare lanes of the last vector hold valid walks, whose results are ignored.
    owners: I32 = scratch_field(POOL_SIZE + 2 * WALK_LANES)
    nodes: I32 = scratch_field(POOL_SIZE + 2 * WALK_LANES)  # Each walk's position in the words that are being walked.
    tests: I32 = scratch_field(POOL_SIZE + 2 * WALK_LANES)  # The two halves of the word that each walk last fetched.
    bounds: I32 = scratch_field(POOL_SIZE + 2 * WALK_LANES)
    cells: I32 = scratch_field(POOL_SIZE + 2 * WALK_LANES)  # The position in the window's values that each test reads.
    unresolved_bits: U8 = scratch_field(POOL_SIZE // 8)  # A bit for each walk whose last step is unresolved.
    unresolved: I32 = scratch_field(POOL_SIZE)  # The same walks, as a list.


@inline
def _fetch_with_steps(pool: WalkPool, words: I64, n_walks: int, row_step: int, column_step: int) -> None:
    nodes = pool.nodes
    tests = pool.tests
    bounds = pool.bounds
    owners = pool.owners
    cells = pool.cells
    column_mask = (1 << (pool.forest.child_shift - FLAG_BITS)) - 1
    for block in range(0, n_walks, WALK_LANES):
        # Viewed as int32, four words are eight lanes in which bounds and tests alternate.
        first_four = view(gather(words, load(nodes, block, 4)), np.int32)
        last_four = view(gather(words, load(nodes, block + 4, 4)), np.int32)
        block_tests = odds(first_four, last_four)
        store(tests, block, block_tests)
        store(bounds, block, evens(first_four, last_four))
        row_starts = load(owners, block, WALK_LANES) * row_step
        columns = (block_tests >> FLAG_BITS) & column_mask
        store(cells, block, row_starts + columns * column_step)


@inline
def _fetch_nodes(pool: WalkPool, words: I64, n_walks: int) -> None:
    """The first pass of a step: fill `tests`, `bounds` and `cells` from each walk's node."""
    row_step = 0 if pool.across_trees else pool.window.row_step
    column_step = pool.window.column_step
    if column_step == 1:  # Passing a constant compiles a loop without the multiplication.
        _fetch_with_steps(pool, words, n_walks, row_step, 1)
    else:
        _fetch_with_steps(pool, words, n_walks, row_step, column_step)


@inline
def _apply_subsets(tests: Vector, bounds: Vector, values: Vector, goes_right: Vector) -> Vector:
    """Return `goes_right`, corrected in the lanes whose tests are subsets. A large subset goes right for the moment."""
    codes = view(values + TWO_TO_23, np.uint32) - TWO_TO_23_BITS
    shifted = where(codes < 32, view(bounds, np.uint32) >> codes, 0)  # A small subset has no code above 31.
    is_member = view(shifted, np.int32) & 1
    kinds = tests & KIND_MASK
    goes_right = where(kinds == LARGE_SUBSET, 1, goes_right)
    return where(kinds == SMALL_SUBSET, 1 - is_member, goes_right)


@inline
def _compare_and_step(pool: WalkPool, n_walks: int, is_double: bool, has_subsets: bool) -> bool:
    """Move each walk to a child of its node, without branching. Return whether any walk is unresolved."""
    nodes = pool.nodes
    all_tests = pool.tests
    all_bounds = pool.bounds
    cells = pool.cells
    window_values = pool.window.values
    child_shift = pool.forest.child_shift
    unresolved_bits = pool.unresolved_bits
    any_unresolved = 0
    for block in range(0, n_walks, WALK_LANES):
        tests = load(all_tests, block, WALK_LANES)
        bounds = load(all_bounds, block, WALK_LANES)
        values = gather(window_values, load(cells, block, WALK_LANES))
        goes_right = convert(values > view(bounds, np.float32), np.int32)
        unresolved = 0
        if is_double:
            # A value that was rounded up to the next float32 above the bound may be on either side of the threshold.
            step_up = (bounds >> 31) | 1  # What the next float32 adds to the bits: 1, or -1 for a negative bound.
            unresolved = bits(view(values, np.int32) - bounds == step_up)
        if has_subsets:
            goes_right = _apply_subsets(tests, bounds, values, goes_right)
            unresolved |= bits(tests & KIND_MASK == LARGE_SUBSET)
        is_present = values == values
        goes_right = where(is_present, goes_right, (tests & MISSING_GOES_RIGHT) >> KIND_BITS)
        first_children = view(view(tests, np.uint32) >> child_shift, np.int32)
        store(nodes, block, first_children + goes_right)
        if has_subsets or is_double:
            unresolved_bits[block >> 3] = unresolved
            any_unresolved |= unresolved
    return any_unresolved != 0


@inline
def _step_down(pool: WalkPool, n_walks: int, tree_step: int) -> bool:
    """The second pass of a step: move each walk down a level. Return whether any walk is unresolved."""
    # Passing constants compiles a loop of its own for each case.
    if pool.forest.has_subsets:
        any_unresolved = _compare_and_step(pool, n_walks, pool.window.table.is_double, True)
    elif pool.window.table.is_double:
        any_unresolved = _compare_and_step(pool, n_walks, True, False)
    else:
        any_unresolved = _compare_and_step(pool, n_walks, False, False)
    nodes = pool.nodes
    owners = pool.owners
    if tree_step:  # A test counts its child from its own tree's root, so walks across trees add that root's position.
        for block in range(0, n_walks, WALK_LANES):
            store(nodes, block, load(nodes, block, WALK_LANES) + load(owners, block, WALK_LANES) * tree_step)
    return any_unresolved


@inline
def _list_unresolved(pool: WalkPool, n_walks: int, sets: I32) -> int:
    """Fill `unresolved` and return its length. The walks' bitsets are prefetched, so that the cache misses overlap."""
    n_unresolved = 0
    for first in range(0, n_walks, 64):
        last_bit = min(n_walks - first - 1, 63)
        in_use = ~(-2 << last_bit)  # Bits 0 to `last_bit`.
        word = reinterpret(pool.unresolved_bits, np.int64)[first >> 6] & in_use
        while word:
            walk = first + lowest_bit(word)
            pool.unresolved[n_unresolved] = walk
            prefetch(sets, 2 * pool.bounds[walk])
            n_unresolved += 1
            word &= word - 1  # This clears the lowest set bit.
    return n_unresolved


@kernel
def _resolve(pool: WalkPool, n_walks: int, tree: int) -> None:
    """Decide each unresolved step exactly. A walk that should have gone left moves back by one, to the left child."""
    forest = pool.forest
    nodes = pool.nodes
    table = pool.window.table
    n_unresolved = _list_unresolved(pool, n_walks, forest.sets[forest.set_starts[tree] :])
    for entry in range(n_unresolved):
        walk = pool.unresolved[entry]
        walk_tree = pool.owners[walk] if pool.across_trees else tree
        row = 0 if pool.across_trees else pool.owners[walk]
        kind = pool.tests[walk] & KIND_MASK
        value = np.float64(pool.window.values[pool.cells[walk]])
        is_present = value == value  # A missing value has taken the correct branch already.
        if kind == LARGE_SUBSET and is_present:
            nodes[walk] -= in_subset(forest, walk_tree, pool.bounds[walk], value)
        elif kind == CUT and is_present:
            unpacked = forest.trees[walk_tree]
            left_child = tree * forest.tree_step + nodes[walk] - 1
            parent = forest.parents[left_child >> 1]
            cell = (pool.window.first_row + row) * table.row_step + unpacked.feature[parent] * table.column_step
            nodes[walk] -= table.doubles[cell] <= unpacked.threshold[parent]


@inline
def _drop_finished(pool: WalkPool, n_walks: int, n_finished: int) -> int:
    """Append the walks that last fetched a leaf to the results, and close up the others. Return how many remain."""
    all_owners = pool.owners
    all_nodes = pool.nodes
    tests = pool.tests
    bounds = pool.bounds
    finished_owners = pool.finished_owners
    results = pool.results
    wants_nodes = pool.wants_nodes
    n_kept = 0
    for block in range(0, n_walks, WALK_LANES):
        owners = load(all_owners, block, WALK_LANES)
        nodes = load(all_nodes, block, WALK_LANES)
        in_use = (1 << min(n_walks - block, WALK_LANES)) - 1
        at_leaf = bits(load(tests, block, WALK_LANES) & KIND_MASK == LEAF)
        kept = in_use & ~at_leaf
        finished = in_use & at_leaf
        compress_store(all_owners, n_kept, owners, kept)
        compress_store(all_nodes, n_kept, nodes, kept)
        compress_store(finished_owners, n_finished, owners, finished)
        block_results = nodes if wants_nodes else load(bounds, block, WALK_LANES) - FIRST_NAN
        compress_store(results, n_finished, block_results, finished)
        n_kept += count_ones(kept)
        n_finished += count_ones(finished)
    return n_kept


@inline
def _start_walks(pool: WalkPool, tree_step: int, starters: I32, start: int, end: int) -> None:
    """Put new walks at their roots, in the pool's places [start, end). The lanes after them get a valid filler."""
    all_owners = pool.owners
    nodes = pool.nodes
    filler = pool.starters[0]
    for block in range(start, end + WALK_LANES, WALK_LANES):
        is_new = lane_indices(np.int32, WALK_LANES) < end - block
        owners = where(is_new, load(starters, block - start, WALK_LANES), filler)
        store(all_owners, block, owners)
        store(nodes, block, owners * tree_step)


@routine
def descend(pool: WalkPool, tree: int) -> None:
    """Take every starter's walk to its leaf, and fill `finished_owners` and `results`.

    The starters are rows, which walk down `tree`. If `across_trees`, they are trees instead, and `tree` must be 0.
    """
    words = pool.forest.words[tree * pool.forest.tree_step :]
    tree_step = pool.forest.tree_step if pool.across_trees else 0  # An owner's root is at owner * tree_step.
    n_nodes = len(pool.forest.trees[tree].link)
    if not pool.across_trees and n_nodes < PREFETCH_NODES_PER_WALK * pool.n_starters:
        # The walks will visit most of the tree, and reading it in order is quicker than a cache miss at each step.
        for node in range(0, n_nodes, WORDS_PER_CACHE_LINE):
            prefetch(words, node)

    n_walks = 0
    n_started = 0
    while n_walks or n_started < pool.n_starters:
        n_new = min(POOL_SIZE - n_walks, pool.n_starters - n_started)
        _start_walks(pool, tree_step, pool.starters[n_started:], n_walks, n_walks + n_new)
        n_walks += n_new
        n_started += n_new
        level = 0
        while level < LEVELS_PER_CHECK:
            _fetch_nodes(pool, words, n_walks)
            if _step_down(pool, n_walks, tree_step):
                _resolve(pool, n_walks, tree)
            level += 1
        n_walks = _drop_finished(pool, n_walks, n_started - n_walks)
