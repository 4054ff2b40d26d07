"""Nodes of a few rows, which are most of a deep tree.

A vector holds two rows' codes in four columns. Comparing them with every row gives the left sums of the cuts after
those two, with no bins, no sort and no branches. One more row, with each column's highest code, evens their number.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.criteria.formulas import SQUARES, residual_gain, side_score, term
from jitree.kernels.binary.node import Node, order_margin
from jitree.kernels.binary.search.histogram import TINY_COLUMNS, WIDE, SearchScratch
from jitree.kernels.binary.search.slots import KEPT, Slot, after_key, open_slot
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.simd import (
    Vector,
    bits,
    convert,
    counting,
    gather,
    halves,
    joined,
    largest,
    load,
    repeated,
    store,
    where,
)
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import COARSE, MISSING, UNORDERED


@inline
def _gather_rows(node: Node, columns: Vector, keys: F64) -> tuple[Vector, Vector]:
    codes = node.table.codes
    step = node.table.row_step
    rows = node.rows
    offsets = convert(columns, np.int64) * node.table.column_step
    lowest = repeated(MISSING, np.float64, 4)
    highest = repeated(0, np.float64, 4)
    for i in range(node.n):
        found = convert(convert(gather(codes[rows[i] * step :], offsets), np.int32), np.float64)
        store(keys, TINY_COLUMNS * i, found)
        lowest, highest = min(lowest, found), max(highest, found)
    store(keys, TINY_COLUMNS * node.n, highest)
    return lowest, highest


@inline
def _if_left(keys: F64, j: int, cuts: Vector, amount: float) -> Vector:
    """The amount, for each cut that sends this row left."""
    own = load(keys, TINY_COLUMNS * j, 4)
    return where(joined(own, own) <= cuts, repeated(amount, np.float64, 8), 0.0)


@inline
def _score_residuals(node: Node, keys: F64, cuts: Vector) -> tuple[Vector, Vector, Vector]:
    """The cuts' gains, and the weight and residuals that they send left. A row beyond the last has no weight."""
    residuals = node.residuals
    left = sums = repeated(0.0, np.float64, 8)
    for pair in range(0, node.n, 2):
        for j in range(pair, pair + 2):
            left += _if_left(keys, j, cuts, residuals[2 * j])
            sums += _if_left(keys, j, cuts, residuals[2 * j + 1])
    return residual_gain(left, sums, node.weight), left, sums


@inline
def _score_classes(node: Node, scratch: SearchScratch, cuts: Vector, formula: int) -> tuple[Vector, Vector, Vector]:
    keys = scratch.tiny_keys
    sums = scratch.tiny_sums
    labels = node.labels
    pairs = node.pairs
    totals = node.totals
    left_terms = right_terms = left = right = zeros = repeated(0.0, np.float64, 8)
    for j in range(node.n):
        cell = WIDE * labels[j]
        store(sums, cell, load(sums, cell, 8) + _if_left(keys, j, cuts, pairs[2 * j]))
    for label in range(node.width):
        below = load(sums, WIDE * label, 8)
        store(sums, WIDE * label, zeros)
        above = max(0.0, totals[label] - below)
        left, right = left + below, right + above
        left_terms = left_terms + term(formula, below)
        right_terms = right_terms + term(formula, above)
    scores = side_score(node.targets, left_terms, left, left) + side_score(node.targets, right_terms, right, right)
    return scores - node.score, left, zeros


@inline
def _count_left(node: Node, keys: F64, cuts: Vector) -> Vector:
    count = repeated(0.0, np.float64, 8)
    for j in range(node.n):
        count += _if_left(keys, j, cuts, 1.0)
    return count


@inline
def _within_limits(node: Node, columns: Vector, gains: Vector, count: Vector, left: Vector, sums: Vector) -> Vector:
    limits = node.limits
    margin = min(
        min(count, node.n - count) - limits.min_leaf, max(0.0, min(node.weight - left, left)) - limits.min_weight_leaf
    )
    if len(limits.monotonic):
        directions = convert(gather(limits.monotonic, joined(columns, columns)), np.float64)
        margin = where(directions == 0.0, margin, min(order_margin(node, directions, left, sums), margin))
    return where(margin >= 0.0, gains, -np.inf)


@inline
def _score_cuts(
    node: Node, scratch: SearchScratch, columns: Vector, tops: Vector, coarse: int, by_class: bool
) -> tuple:
    """Store the gain and left weight of the cut after each row. Return each column's best, and which `coarse` tie."""
    n = node.n
    keys = scratch.tiny_keys
    limits = node.limits
    is_limited = limits.min_leaf > 1 or limits.min_weight_leaf > 0 or len(limits.monotonic) > 0
    highest = repeated(-np.inf, np.float64, 8)
    count_sum = repeated(0.0, np.float64, 8)
    for cell in range(0, TINY_COLUMNS * n, WIDE):
        cuts = load(keys, cell, 8)
        if not by_class:
            gains, left, sums = _score_residuals(node, keys, cuts)
        elif node.targets.quadratic:
            gains, left, sums = _score_classes(node, scratch, cuts, SQUARES)
        else:
            gains, left, sums = _score_classes(node, scratch, cuts, node.targets.formula)
        if is_limited or coarse:
            count = _count_left(node, keys, cuts)
            count_sum += count
            gains = _within_limits(node, columns, gains, count, left, sums) if is_limited else gains
        gains = where(cuts < joined(tops, tops), gains, -np.inf)
        store(scratch.tiny_gains, cell, gains)
        store(scratch.tiny_weights, cell, left)
        highest = max(highest, gains)
    first, second = halves(highest)
    counts = halves(count_sum)
    return max(first, second), coarse & bits(counts[0] + counts[1] != (n * (n + 1) >> 1) + n * (n & 1))


@inline
def _take_column(node: Node, best: BestSplit, slot: Slot, scratch: SearchScratch, lane: int, gain: float) -> None:
    """Copy the column's keys to the slot, and take the first of its cuts that ties with the gain."""
    keys = scratch.tiny_keys[lane:]
    gains = scratch.tiny_gains[lane:]
    needed = gain - best.tolerance
    first = MISSING << 8
    own = slot.keys
    for i in range(node.n):
        key = own[i] = int(keys[TINY_COLUMNS * i])
        first = min(first, key << 8 | i if gains[TINY_COLUMNS * i] >= needed else first)
    take(best, gain, slot, after_key(first >> 8), -1, scratch.tiny_weights[TINY_COLUMNS * (first & 0xFF) + lane])


@inline
def _search_columns(worker: Worker, start: int, by_class: bool) -> int:
    """Search the plain ones among the four drawn from `start` on. Return a bit for each of those that need a slot."""
    node = worker.node
    best = worker.best
    draw = worker.draw
    scratch = worker.scratch
    wanted = (1 << min(draw.end - start, TINY_COLUMNS)) - 1
    columns = where(counting(np.int32, 4) < draw.end - start, load(draw.columns, start, 4), draw.columns[start])
    traits = convert(gather(node.table.traits, columns), np.int32)
    lowest, highest = _gather_rows(node, columns, scratch.tiny_keys)
    varies = wanted & bits(lowest < highest)
    coarse = wanted & bits(traits & COARSE != 0)
    hard = varies & (bits(highest == MISSING) | bits(traits & UNORDERED != 0))
    draw.saw_variation |= varies != 0
    if varies == hard and not coarse:
        return hard
    gains, tied = _score_cuts(node, scratch, columns, highest, coarse, by_class)
    gains = where((1 << counting(np.int64, 4)) & (wanted & ~(hard | tied)) != 0, gains, -np.inf)
    gain = largest(gains)
    lane = lowest_bit(bits(gains >= gain - best.tolerance))
    if beats(best, gain, 2 * (start + lane), 0):
        open_slot(node, worker.slots[KEPT], draw.columns[start + lane], 2 * (start + lane))
        _take_column(node, best, worker.slots[KEPT], scratch, lane, gain)
    return hard | tied


@inline
def _search_group(worker: Worker, by_class: bool) -> None:
    draw = worker.draw
    worker.draw.left_over = 0
    for start in range(draw.start, draw.end, TINY_COLUMNS):
        draw.left_over |= _search_columns(worker, start, by_class) << (start - draw.start)


@routine
def search_tiny(worker: Worker, unused: int) -> None:
    """Search the group's plain columns, and leave those that need slots in `left_over`."""
    _search_group(worker, False)


@routine
def search_tiny_classes(worker: Worker, unused: int) -> None:
    _search_group(worker, True)
