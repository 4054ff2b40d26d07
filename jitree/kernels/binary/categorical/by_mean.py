"""The best subset of categories in a node that has residuals: a cut in the order of the categories' means.

One pass totals the residuals by category, and the search then works on the totals.
"""

import numpy as np

from jitree.kernels.binary.best_split import beats, take
from jitree.kernels.binary.categorical.lines import admitted_lines, count_rows, offer_lines, total_by_category
from jitree.kernels.binary.categorical.ordered import NOISY_BITS, discount
from jitree.kernels.binary.categorical.totals import CategoryScratch
from jitree.kernels.binary.criteria.formulas import residual_gain
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.histogram import VECTOR_WIDTH
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import bits, counting, largest, load, repeated, store, total, where
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import MISSING
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key

ALL_PAIRS = 48  # up to this many categories, comparing every pair beats sorting


@inline
def _line_up(node: Node, lines: CategoryScratch, count: int) -> float:
    """Copy the totals into the order of the list. Return what a branch for every category would gain."""
    sums = lines.totals
    listed = lines.listed
    weights = lines.weights
    residuals = lines.residuals
    for j in range(count):
        category = listed[j]
        weights[j], residuals[j] = sums[2 * category], sums[2 * category + 1]
    between = repeated(0.0, np.float64, 8)
    # Adding this rounds off the means' last bits, so that equal ones stay equal however the weights are scaled.
    shift = (node.max_deviation - node.min_deviation) * (1 << NOISY_BITS)
    for block in range(0, count, VECTOR_WIDTH):
        own = load(residuals, block, 8) / load(weights, block, 8)
        between += where(counting(np.int64, 8) < count - block, own * load(residuals, block, 8), 0.0)
        store(lines.means, block, own + shift)
    return total(between)


@inline
def _sum_by_pairs(lines: CategoryScratch, count: int) -> None:
    weights = lines.weights
    residuals = lines.residuals
    rows = lines.rows
    means = lines.means
    for block in range(0, count, VECTOR_WIDTH):
        own = load(means, block, 8)
        place = counting(np.float64, 8) + block
        left = sums = n_left = repeated(0.0, np.float64, 8)
        for j in range(count):
            goes_left = where(own == means[j], place - j, own - means[j]) >= 0.0
            left = where(goes_left, left + weights[j], left)
            sums = where(goes_left, sums + residuals[j], sums)
            n_left = where(goes_left, n_left + rows[j], n_left)
        store(lines.left_weights, block, left)
        store(lines.left_residuals, block, sums)
        store(lines.left_rows, block, n_left)


@kernel
def _sum_by_sorting(lines: CategoryScratch, sorter: Sorter, count: int) -> None:
    for j in range(count):
        sorter.keys[j] = sort_key(lines.means[j])
        sorter.items[j] = j
    sort_between(sorter, 0, count)
    left = sums = n_left = 0.0
    for place in range(count):
        j = sorter.items[place]
        left = left + lines.weights[j]
        sums = sums + lines.residuals[j]
        n_left = n_left + lines.rows[j]
        lines.left_weights[j] = left
        lines.left_residuals[j] = sums
        lines.left_rows[j] = n_left


@inline
def _score_cuts(node: Node, lines: CategoryScratch, count: int) -> float:
    """Store each cut's gain, and return the best."""
    highest = repeated(-np.inf, np.float64, 8)
    for block in range(0, count, VECTOR_WIDTH):
        left = load(lines.left_weights, block, 8)
        n_left = load(lines.left_rows, block, 8)
        gains = residual_gain(left, load(lines.left_residuals, block, 8), node.weight)
        gains = admitted_lines(node, gains, count, block, left, n_left)
        store(lines.gains, block, gains)
        highest = max(highest, gains)
    return largest(highest)


@routine
def scan_category_means(worker: Worker, number: int) -> None:
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    lines = worker.categories
    count = total_by_category(worker, split_keys, node.residuals)
    split_keys.discount = discount(node, count)
    if _line_up(node, lines, count) - split_keys.discount < best.gain - 2 * best.tolerance:
        return
    count_rows(node, split_keys, lines, count)
    if count <= ALL_PAIRS:
        _sum_by_pairs(lines, count)
    else:
        _sum_by_sorting(lines, worker.sorter, count)
    offer_lines(best, split_keys, lines, count, _score_cuts(node, lines, count))


@inline
def _best_single(node: Node, lines: CategoryScratch, count: int, missing: int, tolerance: float) -> tuple[float, int]:
    """The best gain of one category, joined by the line of missing values unless that is -1; and the first with it."""
    listed = lines.listed
    highest = repeated(-np.inf, np.float64, 8)
    chosen = -1
    base = (lines.weights[missing], lines.residuals[missing], lines.rows[missing]) if missing >= 0 else (0.0, 0.0, 0.0)
    for block in range(0, count, VECTOR_WIDTH):
        left = load(lines.weights, block, 8) + base[0]
        n_left = load(lines.rows, block, 8) + base[2]
        gains = residual_gain(left, load(lines.residuals, block, 8) + base[1], node.weight)
        gains = where(load(listed, block, 8) > 0, admitted_lines(node, gains, count, block, left, n_left), -np.inf)
        store(lines.gains, block, gains)
        highest = max(highest, gains)
    gain = largest(highest)
    for block in range(0, count if gain > -np.inf else 0, VECTOR_WIDTH):
        tied = bits(load(lines.gains, block, 8) >= gain - tolerance)
        while tied:
            j = block + lowest_bit(tied)
            tied = tied & tied - 1
            chosen = j if chosen < 0 or listed[j] < listed[chosen] else chosen
    return gain, chosen


@routine
def scan_single_means(worker: Worker, number: int) -> None:
    """One category against the rest, with missing values on either side."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    lines = worker.categories
    has_missing = split_keys.highest == MISSING
    count = total_by_category(worker, split_keys, node.residuals)
    listed = lines.listed
    missing = 0
    if _line_up(node, lines, count) < best.gain - 2 * best.tolerance:
        return
    count_rows(node, split_keys, lines, count)
    while has_missing and listed[missing]:
        missing += 1
    for joins in range(1 + has_missing):
        gain, j = _best_single(node, lines, count, missing if joins else -1, best.tolerance)
        if j >= 0 and beats(best, gain, split_keys.tie_order, 2 * listed[j] + joins):
            take(best, gain, split_keys, 2 * listed[j] + joins, -1, lines.weights[j] + joins * lines.weights[missing])
            for block in range(0, count, VECTOR_WIDTH):
                store(split_keys.listed, block, load(listed, block, 8) * 2 + 1)
            split_keys.listed[j] = 2 * listed[j]
            split_keys.n_listed = count
            split_keys.listed[missing] -= joins
