"""The packed scorer's outer loops, which have `packed_walk` find the leaves and then add up the leaves' values.

`score_chunk` takes a chunk of rows through one tree at a time, so that both stay in cache. If only the predicted
classes are wanted, it exits early: a row stops once the remaining trees cannot change its class. `score_rows` is for a
few rows, and takes each through all the trees at once.
"""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import bits, broadcast, lane_indices, largest, load, store, where
from jitree.kernels.runtime.spans import CACHE_LINE, F64, I32, I64, prefetch
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import choose, count_ones, lowest_bit
from jitree.kernels.scoring.packed_walk import WalkPool
from jitree.kernels.scoring.packing import PackedForest
from jitree.kernels.scoring.window import move_to
from jitree.kernels.tree.nodes import Nodes

EXIT_CHECK_DIVISOR = 16  # The checks for an early exit are about n_trees / this apart, and further with many classes.
ROUNDING_ALLOWANCE = 1e-6  # This is more than rounding errors can add to one class's lead over another.
PREFETCH_DISTANCE = 16  # One row's leaves of several numbers are fetched this many trees before they are added.
SPARE_TOTALS = 8  # The dummy items after the totals, which absorb the branch-free additions that are not wanted.


class ChunkScorer(Struct):
    """One thread's work on one chunk of rows."""

    pool: WalkPool
    descend: Routine  # `packed_walk.descend`.
    add_leaves: Routine  # `add_numbers`, `add_classes` or `record_end_nodes`. Like `descend`, its task is a tree.
    divisor: int  # What the sum over the trees is divided by: see model/stages.py.
    rows_per_chunk: int
    n_rows: int  # The rows in the current chunk.
    totals: F64 = scratch_field("cells")  # The chunk's sums over the trees so far, shaped (rows, width).
    walk_scratch: I32 = scratch_field("walks")
    # The results, for the whole table. Exactly one of these is given.
    values: F64  # The predictions, shaped (rows, width).
    predicted_classes: I64  # One for each row.
    ends: I64  # The node at which each row ends, shaped (rows, trees).
    # If these are set, `score_rows` ends by running this routine on this job.
    calibrate: Routine
    calibration_job: Struct


@routine
def add_numbers(scorer: ChunkScorer, tree: int) -> None:
    """Add to each row's totals the values of the leaf that it reached in a regression tree."""
    pool = scorer.pool
    width = pool.forest.width
    n_outputs = width // pool.forest.trees_per_round
    totals = scorer.totals[tree % pool.forest.trees_per_round * n_outputs :]
    values = pool.forest.trees[tree].value_amount
    rows = pool.finished_owners
    leaves = pool.results
    for output in range(n_outputs):
        for i in range(pool.n_starters):
            totals[rows[i] * width + output] += values[leaves[i] * n_outputs + output]


@inline
def _add_probabilities(nodes: Nodes, leaf: int, totals: F64) -> None:
    """Add a leaf's class probabilities to one row's totals."""
    entry = nodes.value_start[leaf]
    end = nodes.value_start[leaf + 1]
    while entry < end:
        totals[nodes.value_column[entry]] += nodes.value_amount[entry]
        entry += 1


@routine
def add_classes(scorer: ChunkScorer, tree: int) -> None:
    """Add to each row's totals the class probabilities of the leaf that it reached in a classification tree.

    Most leaves are pure, and their payload is their class. Only the mixed ones need the unpacked tree.
    """
    pool = scorer.pool
    totals = scorer.totals
    width = pool.forest.width
    rows = pool.finished_owners
    payloads = pool.results
    mixed_walks = scorer.walk_scratch
    n_mixed = 0
    first_spare = scorer.n_rows * width
    # This loop is branch-free. A pure leaf adds 1 to its class. A mixed leaf adds 1 to a dummy total, and is listed.
    for i in range(pool.n_starters):
        cell = choose(payloads[i] < width, rows[i] * width + payloads[i], first_spare + i % SPARE_TOTALS)
        totals[cell] += 1.0
        mixed_walks[n_mixed] = i
        n_mixed += payloads[i] >= width
    for entry in range(n_mixed):
        nodes = pool.forest.trees[tree]
        walk = mixed_walks[entry]
        _add_probabilities(nodes, payloads[walk] - width, totals[rows[walk] * width :])


@routine
def record_end_nodes(scorer: ChunkScorer, tree: int) -> None:
    """Write into `ends` the node that each row reached in this tree."""
    pool = scorer.pool
    n_trees = len(pool.forest.trees)
    for i in range(pool.n_starters):
        row = pool.window.first_row + pool.finished_owners[i]
        scorer.ends[row * n_trees + tree] = pool.results[i]


@inline
def _contenders(totals: F64, n_classes: int, margin: float) -> tuple[int, int]:
    """Return the first class whose total is within `margin` of the largest, and the number of such classes."""
    best = broadcast(0.0, np.float64, 8)
    for block in range(0, n_classes, 8):
        is_class = lane_indices(np.int64, 8) < n_classes - block
        best = max(best, where(is_class, load(totals, block, 8), 0.0))
    needed = largest(best) - margin
    first = 0
    count = 0
    for block in range(0, n_classes, 8):
        is_class = lane_indices(np.int64, 8) < n_classes - block
        near = bits((load(totals, block, 8) >= needed) & is_class)
        first = choose(count > 0, first, block + lowest_bit(near))
        count += count_ones(near)
    return first, count


@inline
def _drop_decided_rows(scorer: ChunkScorer, margin: float) -> None:
    """Note each remaining row's class, and drop from the starters the rows whose class leads by more than `margin`."""
    pool = scorer.pool
    totals = scorer.totals
    width = pool.forest.width
    rows = pool.starters
    predicted = scorer.predicted_classes[pool.window.first_row :]
    n_kept = 0
    for i in range(pool.n_starters):
        row = rows[i]
        rows[n_kept] = row  # Branch-free: the next row overwrites this one, unless it is kept below.
        predicted[row], n_contenders = _contenders(totals[row * width :], width, margin)
        n_kept += n_contenders > 1
    pool.n_starters = n_kept


@inline
def _divide(totals: F64, count: int, divisor: int) -> None:
    for cell in range(count):
        totals[cell] /= divisor


@inline
def start_chunk(scorer: ChunkScorer, chunk: int) -> None:
    """Move the window to a chunk, and zero the totals."""
    window = scorer.pool.window
    totals = scorer.totals
    first_row = chunk * scorer.rows_per_chunk
    scorer.n_rows = min(scorer.rows_per_chunk, window.table.n_rows - first_row)
    move_to(window, first_row, scorer.n_rows)
    for cell in range(scorer.n_rows * scorer.pool.forest.width):
        totals[cell] = 0.0


@routine
def score_chunk(scorer: ChunkScorer, chunk: int) -> None:
    """Fill one chunk's rows of `values`, of `ends`, or of the predicted classes."""
    pool = scorer.pool
    totals = scorer.totals
    wants_classes = len(scorer.predicted_classes) > 0
    start_chunk(scorer, chunk)
    n_trees = len(pool.forest.trees)
    width = pool.forest.width
    pool.n_starters = scorer.n_rows
    for row in range(scorer.n_rows):
        pool.starters[row] = row

    # A tree adds at most 1 to a class, so no row is decided until more than half of the trees have answered.
    next_check = n_trees // 2 + 1 + n_trees // EXIT_CHECK_DIVISOR
    trees_per_check = 1 + n_trees // EXIT_CHECK_DIVISOR + width // EXIT_CHECK_DIVISOR
    for tree in range(n_trees):
        call(scorer.descend, pool, tree)
        call(scorer.add_leaves, scorer, tree)
        if wants_classes and tree + 1 == next_check and next_check < n_trees:
            n_trees_left = n_trees - next_check
            _drop_decided_rows(scorer, n_trees_left + ROUNDING_ALLOWANCE)
            next_check += trees_per_check

    if wants_classes:
        # Divide first, as `predict_proba` does, since that may turn a lead within rounding error into a tie.
        for i in range(pool.n_starters):
            _divide(totals[pool.starters[i] * width :], width, scorer.divisor)
        _drop_decided_rows(scorer, 0.0)
    elif len(scorer.values):
        _divide(totals, scorer.n_rows * width, scorer.divisor)
        values = scorer.values[pool.window.first_row * width :]
        values[: scorer.n_rows * width] = totals


@inline
def _add_classes_of_row(forest: PackedForest, payloads: I32, totals: F64) -> None:
    """Add the class probabilities of one row's leaf in every tree."""
    for tree in range(len(forest.trees)):
        if payloads[tree] < forest.n_labels:  # A leaf of one class.
            totals[payloads[tree]] += 1.0
        else:
            _add_probabilities(forest.trees[tree], payloads[tree] - forest.n_labels, totals)


@inline
def _prefetch_leaf(nodes: Nodes, leaf: int, n_outputs: int) -> None:
    """Prefetch every cache line that a leaf's values lie in."""
    position = (leaf + 1) * n_outputs - 1
    while position > leaf * n_outputs:
        prefetch(nodes.value_amount, position)
        position -= CACHE_LINE // 8
    prefetch(nodes.value_amount, leaf * n_outputs)


@inline
def _add_span(values: F64, count: int, totals: F64) -> None:
    """Add `count` values to as many totals, four at a time and then singly."""
    start = 0
    while start + 4 <= count:
        store(totals, start, load(totals, start, 4) + load(values, start, 4))
        start += 4
    for rest in range(count & 3):
        totals[start + rest] += values[start + rest]


@inline
def _add_vectors_of_row(forest: PackedForest, leaves: I32, totals: F64) -> None:
    """Add the values of one row's leaf in every tree, for regression trees with several outputs."""
    trees = forest.trees
    width = forest.width
    for tree in range(len(trees)):
        if tree + PREFETCH_DISTANCE < len(trees):
            _prefetch_leaf(trees[tree + PREFETCH_DISTANCE], leaves[tree + PREFETCH_DISTANCE], width)
        _add_span(trees[tree].value_amount[leaves[tree] * width :], width, totals)


@inline
def _add_numbers_of_row(forest: PackedForest, leaves: I32, totals: F64) -> None:
    """The same for trees with one output, which take turns to add to the totals."""
    trees = forest.trees
    for place in range(forest.trees_per_round):
        total = 0.0
        for tree in range(place, len(trees), forest.trees_per_round):
            total += trees[tree].value_amount[leaves[tree]]
        totals[place] = total


@routine
def score_rows(scorer: ChunkScorer, n_rows: int) -> None:
    """Fill `values` a row at a time, walking all the trees at once."""
    pool = scorer.pool
    forest = pool.forest
    payloads = scorer.walk_scratch
    n_trees = len(forest.trees)
    width = forest.width
    for row in range(n_rows):
        totals = scorer.values[row * width :]
        move_to(pool.window, row, 1)
        call(scorer.descend, pool, 0)
        # The walks finish in any order, but the sum must be taken in the trees' order to have the same bits.
        for i in range(n_trees):
            payloads[pool.finished_owners[i]] = pool.results[i]
        for cell in range(width):
            totals[cell] = 0.0
        if forest.n_labels:
            _add_classes_of_row(forest, payloads, totals)
        elif width == forest.trees_per_round:
            _add_numbers_of_row(forest, payloads, totals)
        else:
            _add_vectors_of_row(forest, payloads, totals)
        _divide(totals, width, scorer.divisor)
    if scorer.calibrate:
        call(scorer.calibrate, scorer.calibration_job, 0)
