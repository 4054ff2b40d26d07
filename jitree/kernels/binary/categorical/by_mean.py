"""The search of a categorical column in a node that has residuals: the best subset, or the best single category.

One pass totals the weights and residuals by category, and the search then works on those totals: see `lines`. The best
subset is always a cut in the order of the categories' means, so only those cuts are scored.
"""

import numpy as np

from jitree.kernels.binary.best_split import beats, take
from jitree.kernels.binary.categorical.lines import allowed_line_gains, count_rows, offer_best_line, total_by_category
from jitree.kernels.binary.categorical.ordered import NOISY_BITS, discount
from jitree.kernels.binary.categorical.totals import MISSING_CATEGORY, CategoryScratch
from jitree.kernels.binary.criteria.formulas import residual_gain
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.histogram import VECTOR_WIDTH
from jitree.kernels.binary.search.split_keys import SplitKeys
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import bits, broadcast, lane_indices, largest, load, store, total, where
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import MISSING
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key

MOST_UNSORTED = 48  # up to this many categories, comparing every pair of them is quicker than sorting
_NO_LINE = -1


@inline
def _fill_lines(node: Node, categories: CategoryScratch, count: int) -> float:
    """Give each line its category's weight, residuals and mean.

    Return the gain of a multiway split with a branch for every category, which no subset can exceed.
    """
    totals = categories.totals
    listed = categories.listed
    weights = categories.weights
    residuals = categories.residuals
    for line in range(count):
        category = listed[line]
        weights[line] = totals[2 * category]
        residuals[line] = totals[2 * category + 1]
    multiway_gain = broadcast(0.0, np.float64, 8)
    # Adding this rounds off the means' last bits, so that equal means stay equal however the weights are scaled.
    rounder = (node.max_deviation - node.min_deviation) * (1 << NOISY_BITS)
    for block in range(0, count, VECTOR_WIDTH):
        sums = load(residuals, block, 8)
        means = sums / load(weights, block, 8)
        present = lane_indices(np.int64, 8) < count - block
        multiway_gain += where(present, means * sums, 0.0)
        store(categories.means, block, means + rounder)
    return total(multiway_gain)


# The best subset.


@inline
def _total_left_sides_by_pairs(categories: CategoryScratch, count: int) -> None:
    """Total the left side of each line's cut, by comparing every line with eight others at a time.

    A cut sends left its own line, the lines with lower means, and the earlier lines with the same mean.
    """
    weights = categories.weights
    residuals = categories.residuals
    rows = categories.rows
    means = categories.means
    for block in range(0, count, VECTOR_WIDTH):
        cut_means = load(means, block, 8)
        cut_lines = lane_indices(np.float64, 8) + block
        left_weights = left_residuals = left_rows = broadcast(0.0, np.float64, 8)
        for line in range(count):
            goes_left = where(cut_means == means[line], cut_lines - line, cut_means - means[line]) >= 0.0
            left_weights = where(goes_left, left_weights + weights[line], left_weights)
            left_residuals = where(goes_left, left_residuals + residuals[line], left_residuals)
            left_rows = where(goes_left, left_rows + rows[line], left_rows)
        store(categories.left_weights, block, left_weights)
        store(categories.left_residuals, block, left_residuals)
        store(categories.left_rows, block, left_rows)


@kernel
def _total_left_sides_by_sorting(categories: CategoryScratch, sorter: Sorter, count: int) -> None:
    """Total the left side of each line's cut, by prefix sums in the order of the means."""
    for line in range(count):
        sorter.keys[line] = sort_key(categories.means[line])
        sorter.items[line] = line
    sort_between(sorter, 0, count)
    left_weight = left_residuals = left_rows = 0.0
    for place in range(count):
        line = sorter.items[place]
        left_weight += categories.weights[line]
        left_residuals += categories.residuals[line]
        left_rows += categories.rows[line]
        categories.left_weights[line] = left_weight
        categories.left_residuals[line] = left_residuals
        categories.left_rows[line] = left_rows


@inline
def _score_cuts(node: Node, categories: CategoryScratch, count: int) -> float:
    """Store the gain of each line's cut, and return the highest."""
    highest = broadcast(-np.inf, np.float64, 8)
    for block in range(0, count, VECTOR_WIDTH):
        left_weights = load(categories.left_weights, block, 8)
        left_rows = load(categories.left_rows, block, 8)
        gains = residual_gain(left_weights, load(categories.left_residuals, block, 8), node.weight)
        gains = allowed_line_gains(node, gains, count, block, left_weights, left_rows)
        store(categories.gains, block, gains)
        highest = max(highest, gains)
    return largest(highest)


@routine
def scan_category_means(worker: Worker, number: int) -> None:
    """Offer the best subset of the categories in the numbered split keys."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    categories = worker.categories
    count = total_by_category(worker, split_keys, node.residuals)
    split_keys.discount = discount(node, count)
    multiway_gain = _fill_lines(node, categories, count)
    if multiway_gain - split_keys.discount < best.gain - 2 * best.tolerance:
        return
    count_rows(node, split_keys, categories, count)
    if count <= MOST_UNSORTED:
        _total_left_sides_by_pairs(categories, count)
    else:
        _total_left_sides_by_sorting(categories, worker.sorter, count)
    gain = _score_cuts(node, categories, count)
    offer_best_line(best, split_keys, categories, count, gain)


# One category against the rest.


@inline
def _score_singles(node: Node, categories: CategoryScratch, count: int, joining_line: int) -> float:
    """Store the gain of sending each category left, with `joining_line` if that is a line. Return the highest."""
    listed = categories.listed
    joining_weight = joining_residuals = joining_rows = 0.0
    if joining_line >= 0:
        joining_weight = categories.weights[joining_line]
        joining_residuals = categories.residuals[joining_line]
        joining_rows = categories.rows[joining_line]
    highest = broadcast(-np.inf, np.float64, 8)
    for block in range(0, count, VECTOR_WIDTH):
        left_weights = load(categories.weights, block, 8) + joining_weight
        left_rows = load(categories.rows, block, 8) + joining_rows
        left_residuals = load(categories.residuals, block, 8) + joining_residuals
        gains = residual_gain(left_weights, left_residuals, node.weight)
        is_known = load(listed, block, 8) > MISSING_CATEGORY  # missing values are never the one category
        gains = where(is_known, allowed_line_gains(node, gains, count, block, left_weights, left_rows), -np.inf)
        store(categories.gains, block, gains)
        highest = max(highest, gains)
    return largest(highest)


@inline
def _lowest_tied_category(categories: CategoryScratch, listed: I32, count: int, needed: float) -> int:
    """Return the line of the lowest category that gains at least `needed`, or `_NO_LINE`."""
    chosen = _NO_LINE
    for block in range(0, count, VECTOR_WIDTH):
        tied = bits(load(categories.gains, block, 8) >= needed)
        while tied:
            line = block + lowest_bit(tied)
            if chosen < 0 or listed[line] < listed[chosen]:
                chosen = line
            tied &= tied - 1
    return chosen


@inline
def _record_single(split_keys: SplitKeys, listed: I32, count: int, line: int) -> None:
    """Record in the split keys that this line's category goes left, and that all the others go right."""
    for block in range(0, count, VECTOR_WIDTH):
        store(split_keys.listed, block, load(listed, block, 8) * 2 + 1)
    split_keys.listed[line] = 2 * listed[line]
    split_keys.n_listed = count


@routine
def scan_single_means(worker: Worker, number: int) -> None:
    """Offer the best split of one category from the rest, trying missing values on the right and then on the left."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    categories = worker.categories
    has_missing = split_keys.highest == MISSING
    count = total_by_category(worker, split_keys, node.residuals)
    listed = categories.listed
    multiway_gain = _fill_lines(node, categories, count)
    if multiway_gain < best.gain - 2 * best.tolerance:
        return
    count_rows(node, split_keys, categories, count)
    missing_line = 0
    while has_missing and listed[missing_line] != MISSING_CATEGORY:
        missing_line += 1

    for missing_left in range(2 if has_missing else 1):
        gain = _score_singles(node, categories, count, missing_line if missing_left else _NO_LINE)
        line = _lowest_tied_category(categories, listed, count, gain - best.tolerance) if gain > -np.inf else _NO_LINE
        if line < 0:
            continue
        position = 2 * listed[line] + missing_left
        if beats(best, gain, split_keys.tie_order, position):
            joining_weight = categories.weights[missing_line] if missing_left else 0.0
            take(best, gain, split_keys, position, -1, categories.weights[line] + joining_weight)
            _record_single(split_keys, listed, count, line)
            if missing_left:
                split_keys.listed[missing_line] = 2 * MISSING_CATEGORY
