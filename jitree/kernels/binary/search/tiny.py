"""The SIMD split search for nodes of a few rows, which are most of the nodes in a deep tree.

A vector of eight lanes holds the codes of two rows in four columns, and each lane stands for the cut after that code.
Comparing the vector with every row gives what those eight cuts send left, with no bins, no sort and no branches. An odd
number of rows is padded with one more, which has each column's highest code and so adds no cut.

A column is left for `dense` to search if it has missing values or unordered categories, or if rows share a coarse code.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.criteria.formulas import SQUARES, residual_gain, side_score, term
from jitree.kernels.binary.node import Node, order_margin
from jitree.kernels.binary.search.histogram import TINY_COLUMNS, VECTOR_WIDTH, SearchScratch
from jitree.kernels.binary.search.split_keys import KEPT, SplitKeys, after_key, reset_keys
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.simd import (
    Vector,
    bits,
    broadcast,
    convert,
    gather,
    halves,
    joined,
    lane_indices,
    largest,
    load,
    store,
    where,
)
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import COARSE, MISSING, UNORDERED


@inline
def _gather_rows(node: Node, columns: Vector, keys: F64) -> tuple[Vector, Vector]:
    """Store the rows' codes in four columns as floats, and the padding row. Return each column's range of codes."""
    codes = node.table.codes
    step = node.table.row_step
    rows = node.rows
    offsets = convert(columns, np.int64) * node.table.column_step
    lowest = broadcast(MISSING, np.float64, 4)
    highest = broadcast(0, np.float64, 4)
    for i in range(node.n):
        row_codes = gather(codes[rows[i] * step :], offsets)
        row_keys = convert(convert(row_codes, np.int32), np.float64)
        store(keys, TINY_COLUMNS * i, row_keys)
        lowest, highest = min(lowest, row_keys), max(highest, row_keys)
    store(keys, TINY_COLUMNS * node.n, highest)
    return lowest, highest


@inline
def _if_left(keys: F64, j: int, cuts: Vector, amount: float) -> Vector:
    """Return `amount` for each cut that sends row `j` left, and 0 for the others."""
    row_keys = load(keys, TINY_COLUMNS * j, 4)
    return where(joined(row_keys, row_keys) <= cuts, broadcast(amount, np.float64, 8), 0.0)


@inline
def _score_residuals(node: Node, keys: F64, cuts: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the cuts' gains, and the weight and the sum of residuals that each sends left."""
    residuals = node.residuals
    left = sums = broadcast(0.0, np.float64, 8)
    for pair in range(0, node.n, 2):  # this may include the padding row, which has no weight
        for j in range(pair, pair + 2):
            left += _if_left(keys, j, cuts, residuals[2 * j])
            sums += _if_left(keys, j, cuts, residuals[2 * j + 1])
    return residual_gain(left, sums, node.weight), left, sums


@inline
def _score_classes(node: Node, scratch: SearchScratch, cuts: Vector, formula: int) -> tuple[Vector, Vector, Vector]:
    """Return the cuts' gains, the weight that each sends left, and zeros in place of the sums of residuals."""
    keys = scratch.tiny_keys
    sums = scratch.tiny_sums
    labels = node.labels
    pairs = node.pairs
    totals = node.totals
    for j in range(node.n):
        cell = VECTOR_WIDTH * labels[j]
        store(sums, cell, load(sums, cell, 8) + _if_left(keys, j, cuts, pairs[2 * j]))

    zeros = broadcast(0.0, np.float64, 8)
    left_terms = right_terms = left = right = zeros
    for label in range(node.n_sums):
        class_left = load(sums, VECTOR_WIDTH * label, 8)
        store(sums, VECTOR_WIDTH * label, zeros)
        class_right = max(0.0, totals[label] - class_left)
        left, right = left + class_left, right + class_right
        left_terms += term(formula, class_left)
        right_terms += term(formula, class_right)
    left_score = side_score(node.targets, left_terms, left, left)
    right_score = side_score(node.targets, right_terms, right, right)
    return left_score + right_score - node.score, left, zeros


@inline
def _count_left(node: Node, keys: F64, cuts: Vector) -> Vector:
    n_left = broadcast(0.0, np.float64, 8)
    for j in range(node.n):
        n_left += _if_left(keys, j, cuts, 1.0)
    return n_left


@inline
def _within_limits(node: Node, columns: Vector, gains: Vector, n_left: Vector, left: Vector, sums: Vector) -> Vector:
    """Return the gains, with -inf for each cut that breaks a limit on leaves or a monotonic constraint."""
    limits = node.limits
    # A margin is negative where its limit is broken.
    row_margin = min(n_left, node.n - n_left) - limits.min_leaf
    weight_margin = max(0.0, min(node.weight - left, left)) - limits.min_weight_leaf
    margin = min(row_margin, weight_margin)
    if len(limits.monotonic):
        directions = convert(gather(limits.monotonic, joined(columns, columns)), np.float64)
        margin = where(directions == 0.0, margin, min(order_margin(node, directions, left, sums), margin))
    return where(margin >= 0.0, gains, -np.inf)


@inline
def _columns_with_ties(n: int, n_left_sums: Vector) -> int:
    """Return a bit for each column in which rows share a code, given the total of the rows that its cuts send left.

    With distinct codes the cuts send 1, 2, ..., n rows left, and the cut after a padding row sends n more.
    """
    even_rows, odd_rows = halves(n_left_sums)
    without_ties = (n * (n + 1) >> 1) + n * (n & 1)
    return bits(even_rows + odd_rows != without_ties)


@inline
def _score_cuts(
    node: Node, scratch: SearchScratch, columns: Vector, highest_keys: Vector, coarse: int, by_class: bool
) -> tuple[Vector, int]:
    """Store the gain and the left weight of the cut after each row.

    Return each column's best gain, and a bit for each of the `coarse` columns in which rows share a code.
    """
    n = node.n
    keys = scratch.tiny_keys
    limits = node.limits
    is_limited = limits.min_leaf > 1 or limits.min_weight_leaf > 0 or len(limits.monotonic) > 0
    best_gains = broadcast(-np.inf, np.float64, 8)
    n_left_sums = broadcast(0.0, np.float64, 8)
    for cell in range(0, TINY_COLUMNS * n, VECTOR_WIDTH):
        cuts = load(keys, cell, 8)
        if not by_class:
            gains, left, sums = _score_residuals(node, keys, cuts)
        elif node.targets.quadratic:  # the constant gives the usual case a loop with no choice of formula in it
            gains, left, sums = _score_classes(node, scratch, cuts, SQUARES)
        else:
            gains, left, sums = _score_classes(node, scratch, cuts, node.targets.formula)
        if is_limited or coarse:
            n_left = _count_left(node, keys, cuts)
            n_left_sums += n_left
            if is_limited:
                gains = _within_limits(node, columns, gains, n_left, left, sums)
        gains = where(cuts < joined(highest_keys, highest_keys), gains, -np.inf)  # some row must go right
        store(scratch.tiny_gains, cell, gains)
        store(scratch.tiny_weights, cell, left)
        best_gains = max(best_gains, gains)
    even_rows, odd_rows = halves(best_gains)
    return max(even_rows, odd_rows), coarse & _columns_with_ties(n, n_left_sums)


@inline
def _take_column(
    node: Node, best: BestSplit, split_keys: SplitKeys, scratch: SearchScratch, lane: int, gain: float
) -> None:
    """Copy one lane's column to the split keys, and take the lowest of its cuts that ties with `gain`."""
    column_keys = scratch.tiny_keys[lane:]
    gains = scratch.tiny_gains[lane:]
    keys = split_keys.keys
    needed = gain - best.tolerance
    lowest_cut = MISSING << 8  # key << 8 | row, so that one branch-free minimum finds both
    for i in range(node.n):
        key = int(column_keys[TINY_COLUMNS * i])
        keys[i] = key
        cut = key << 8 | i if gains[TINY_COLUMNS * i] >= needed else lowest_cut
        lowest_cut = min(lowest_cut, cut)
    left_weight = scratch.tiny_weights[TINY_COLUMNS * (lowest_cut & 0xFF) + lane]
    take(best, gain, split_keys, after_key(lowest_cut >> 8), -1, left_weight)


@inline
def _search_columns(worker: Worker, start: int, by_class: bool) -> int:
    """Search up to four of the drawn columns, from place `start` on. Return a bit for each that is left for `dense`."""
    node = worker.node
    best = worker.best
    draw = worker.draw
    scratch = worker.scratch
    # Lanes beyond the end of the group repeat its first column, and are then ignored.
    columns = where(lane_indices(np.int32, 4) < draw.end - start, load(draw.columns, start, 4), draw.columns[start])
    traits = convert(gather(node.table.traits, columns), np.int32)
    lowest, highest = _gather_rows(node, columns, scratch.tiny_keys)

    # Each of these has a bit for every column that it is true of.
    present = (1 << min(draw.end - start, TINY_COLUMNS)) - 1
    varies = present & bits(lowest < highest)
    coarse = present & bits(traits & COARSE != 0)
    unsuitable = varies & (bits(highest == MISSING) | bits(traits & UNORDERED != 0))
    draw.saw_variation |= varies != 0
    if varies == unsuitable and not coarse:
        return unsuitable

    gains, has_ties = _score_cuts(node, scratch, columns, highest, coarse, by_class)
    unsearched = unsuitable | has_ties
    is_searched = (1 << lane_indices(np.int64, 4)) & (present & ~unsearched) != 0
    gains = where(is_searched, gains, -np.inf)
    gain = largest(gains)
    lane = lowest_bit(bits(gains >= gain - best.tolerance))
    tie_order = 2 * (start + lane)  # the same as `dense` would give the column
    if beats(best, gain, tie_order, 0):
        reset_keys(node, worker.split_keys[KEPT], draw.columns[start + lane], tie_order)
        _take_column(node, best, worker.split_keys[KEPT], scratch, lane, gain)
    return unsearched


@inline
def _search_group(worker: Worker, by_class: bool) -> None:
    draw = worker.draw
    draw.unsearched = 0
    for start in range(draw.start, draw.end, TINY_COLUMNS):
        draw.unsearched |= _search_columns(worker, start, by_class) << (start - draw.start)


@routine
def search_tiny(worker: Worker, unused: int) -> None:
    """Search the drawn group in a node that has residuals. Mark the columns left for `dense` in `draw.unsearched`."""
    _search_group(worker, False)


@routine
def search_tiny_classes(worker: Worker, unused: int) -> None:
    """Do as `search_tiny` does, in a node that has a sum for each class."""
    _search_group(worker, True)
