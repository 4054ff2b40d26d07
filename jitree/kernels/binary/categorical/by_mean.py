"""The best subset of categories in a node that has residuals: a cut in the order of the categories' means.

One pass totals the residuals by category, and the search then works on the totals. The slot keeps the rows' codes, and
lists the categories that go left; only the split that wins has its rows' keys rewritten.
"""

import numpy as np

from jitree.kernels.binary.best_split import beats, take
from jitree.kernels.binary.categorical.ordered import NOISY_BITS, discount
from jitree.kernels.binary.categorical.totals import CategoryScratch, sort_listed, zeroed_totals
from jitree.kernels.binary.criteria.formulas import residual_gain
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.histogram import WIDE, add_crowded, is_crowded
from jitree.kernels.binary.search.slots import Slot
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import bits, convert, counting, largest, load, repeated, store, total, where
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import MISSING
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key

ALL_PAIRS = 48  # up to this many categories, comparing every pair beats sorting


@inline
def _total_by_category(worker: Worker, slot: Slot) -> int:
    """Add up each category's rows. List those present, and return their number."""
    keys, residuals, n, lowest, highest = slot.keys, worker.node.residuals, worker.node.n, slot.lowest, slot.highest
    sums, listed, count = worker.categories.totals, worker.categories.listed, 0
    if highest == MISSING:
        top = repeated(0, np.uint16, 32)
        for block in range(0, n, 32):
            own = where(counting(np.uint16, 32) < min(n - block, 32), load(keys, block, 32), MISSING)
            own = where(own == MISSING, 0, own)
            store(keys, block, own)
            top = max(top, own)
        lowest, highest = 0, largest(top)
    if highest - lowest > 2 * n:
        zeroed_totals(sums, keys, n)
        for i in range(n):
            listed[count], count = keys[i], count + (sums[2 * keys[i]] == 0)
            store(sums, 2 * keys[i], load(sums, 2 * keys[i], 2) + load(residuals, 2 * i, 2))
        if worker.node.limits.stable_ties:
            sort_listed(listed, count, worker.sorter)
        return count
    for cell in range(2 * lowest, 2 * highest + 2, 8):
        store(sums, cell, repeated(0.0, np.float64, 8))
    if is_crowded(n, highest - lowest + 1):
        add_crowded(worker.scratch, n, keys, lowest, highest - lowest + 1, residuals, sums[2 * lowest :])
    else:
        for i in range(n):
            store(sums, 2 * keys[i], load(sums, 2 * keys[i], 2) + load(residuals, 2 * i, 2))
    for category in range(lowest, highest + 1):
        listed[count], count = category, count + (sums[2 * category] != 0)
    return count


@inline
def _line_up(node: Node, slot: Slot, lines: CategoryScratch, count: int) -> float:
    """Copy the totals into the order of the list. Return what a branch for every category would gain."""
    sums, listed, counts = lines.totals, lines.listed, lines.row_counts
    weights, residuals, rows = lines.weights, lines.residuals, lines.rows
    for j in range(count):
        weights[j], residuals[j], rows[j], counts[listed[j]] = sums[2 * listed[j]], sums[2 * listed[j] + 1], 1.0, 0
    between = repeated(0.0, np.float64, 8)
    # Adding this rounds off the means' last bits, so that equal ones stay equal however the weights are scaled.
    shift = (node.most_above - node.most_below) * (1 << NOISY_BITS)
    for block in range(0, count, WIDE):
        own = load(residuals, block, 8) / load(weights, block, 8)
        between += where(counting(np.int64, 8) < count - block, own * load(residuals, block, 8), 0.0)
        store(lines.means, block, own + shift)
    if node.limits.min_leaf > 1:  # else rows need no counting
        for i in range(node.n):
            counts[slot.keys[i]] += 1
        for j in range(count):
            rows[j] = counts[listed[j]]
    return total(between)


@inline
def _sum_by_pairs(lines: CategoryScratch, count: int) -> None:
    weights, residuals, rows, means = lines.weights, lines.residuals, lines.rows, lines.means
    for block in range(0, count, WIDE):
        own, place = load(means, block, 8), counting(np.int64, 8) + block
        left = sums = n_left = repeated(0.0, np.float64, 8)
        for j in range(count):
            goes_left = (own > means[j]) | ((own == means[j]) & (place >= j))
            left, sums = where(goes_left, left + weights[j], left), where(goes_left, sums + residuals[j], sums)
            n_left = where(goes_left, n_left + rows[j], n_left)
        store(lines.left_weights, block, left)
        store(lines.left_residuals, block, sums)
        store(lines.left_rows, block, n_left)


@kernel
def _sum_by_sorting(lines: CategoryScratch, sorter: Sorter, count: int) -> None:
    for j in range(count):
        sorter.keys[j], sorter.items[j] = sort_key(lines.means[j]), j
    sort_between(sorter, 0, count)
    left = sums = n_left = 0.0
    for place in range(count):
        j = sorter.items[place]
        left, sums, n_left = left + lines.weights[j], sums + lines.residuals[j], n_left + lines.rows[j]
        lines.left_weights[j], lines.left_residuals[j], lines.left_rows[j] = left, sums, n_left


@inline
def _score_cuts(node: Node, lines: CategoryScratch, count: int) -> float:
    """Store each cut's gain, and return the best."""
    weight, min_leaf, highest = node.weight, node.limits.min_leaf, repeated(-np.inf, np.float64, 8)
    most_rows = (node.n if min_leaf > 1 else count) - min_leaf
    for block in range(0, count, WIDE):
        left, n_left = load(lines.left_weights, block, 8), load(lines.left_rows, block, 8)
        allowed = (counting(np.int64, 8) < count - block) & (n_left >= min_leaf) & (n_left <= most_rows)
        allowed &= max(0.0, min(weight - left, left)) >= node.limits.min_weight_leaf
        gains = where(allowed, residual_gain(left, load(lines.left_residuals, block, 8), weight), -np.inf)
        store(lines.gains, block, gains)
        highest = max(highest, gains)
    return largest(highest)


@inline
def _list_sides(slot: Slot, lines: CategoryScratch, count: int, needed: float) -> float:
    """Take the first cut that gains enough. Store each category as 2 * code + side, and return the left weight."""
    n_left, chosen, slot.n_listed = lines.left_rows, -1, count
    for block in range(0, count, WIDE):
        tied = bits(load(lines.gains, block, 8) >= needed)
        while tied:
            j = block + lowest_bit(tied)
            chosen = j if chosen < 0 or n_left[j] < n_left[chosen] else chosen
            tied &= tied - 1
    for block in range(0, count, WIDE):
        sides = convert(load(n_left, block, 8) > n_left[chosen], np.int32)
        store(slot.listed, block, load(lines.listed, block, 8) * 2 + sides)
    return lines.left_weights[chosen]


@routine
def scan_category_means(worker: Worker, number: int) -> None:
    node, best, slot, lines = worker.node, worker.best, worker.slots[number], worker.categories
    count = _total_by_category(worker, slot)
    slot.discount = discount(node, count)
    if _line_up(node, slot, lines, count) - slot.discount < best.gain - 2 * best.tolerance:
        return
    if count <= ALL_PAIRS:
        _sum_by_pairs(lines, count)
    else:
        _sum_by_sorting(lines, worker.sorter, count)
    gain = _score_cuts(node, lines, count)
    if beats(best, gain - slot.discount, slot.order, 0):
        take(best, gain - slot.discount, slot, 0, -1, _list_sides(slot, lines, count, gain - best.tolerance))
