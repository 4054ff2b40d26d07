"""The histogram scan and its refinement, in a node that has residuals: squared error, or Gini for two classes.

A cut is described by the weight L that it sends left and the sum S of those rows' residuals, from which
`formulas.residual_gain` gives its gain. The scan totals both by bin, and takes their prefix sums eight bins at a time.
`search.histogram` explains how the scan and the refinement together find the exact best cut.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.criteria.formulas import EPSILON, gain_is_below, residual_gain, weight_product
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node, order_margin
from jitree.kernels.binary.search import histogram
from jitree.kernels.binary.search.histogram import FIRST_BIN_COPIES, SECOND_TABLE, VECTOR_WIDTH, SearchScratch
from jitree.kernels.binary.search.sorted_rows import SortedRows, is_mixed, order_by_value, sort_by_key
from jitree.kernels.binary.search.split_keys import MOST_BINS, SplitKeys
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.logarithm import LOG_FLOOR
from jitree.kernels.runtime.simd import (
    Vector,
    broadcast,
    halves,
    lane_indices,
    largest,
    load,
    load_pairs,
    preceding,
    running_total,
    store,
    where,
)
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.table.sorting import run_end

# The scan leaves the L of the cut after each bin at the start of `SplitKeys.sums`, and its S from this index on.
_LEFT_SUMS = MOST_BINS


# Filling the histogram.


@inline
def _merge_first_bin_copies(table: F64) -> None:
    """Add up the four copies of a table's first bin, store the total in the bin itself, and clear the copies."""
    low, high = halves(load(table, FIRST_BIN_COPIES, 8))
    first, second = halves(low + high)
    store(table, 0, first + second)
    store(table, FIRST_BIN_COPIES, broadcast(0.0, np.float64, 8))


@inline
def _fill_histogram(node: Node, split_keys: SplitKeys, scratch: SearchScratch, mostly_lowest: bool) -> None:
    """Add each row's (weight, residual) pair to its bin.

    Where bins hide cuts, the rows with negative residuals go in the second table, since the bounds need them apart.
    """
    keys = split_keys.keys
    indices = scratch.indices
    residuals = node.residuals
    table = scratch.histogram
    n = node.n
    negative_offset = SECOND_TABLE if split_keys.hides_cuts else 0
    lowest = split_keys.lowest
    shift = split_keys.shift
    is_negative = node.is_negative
    if not (mostly_lowest or split_keys.hides_cuts or shift) and histogram.is_crowded(n, split_keys.n_bins):
        histogram.add_crowded(scratch, n, keys, lowest, split_keys.n_bins, residuals, table)
        return

    # Each addition to a bin waits for the one before it. So if most rows are in the first bin, they take turns among
    # four copies of it.
    if mostly_lowest:
        first_bin_indices = (lane_indices(np.uint16, 32) & 3) * 2 + FIRST_BIN_COPIES
    else:
        first_bin_indices = broadcast(0, np.uint16, 32)
    for block in range(0, n, 32):
        bins = (load(keys, block, 32) - lowest) >> shift
        in_table = where(bins == 0, first_bin_indices, bins + bins)
        table_starts = load(is_negative, block, 32) * negative_offset  # a branch-free choice of table
        store(indices, block, in_table + table_starts)
    histogram.add_pairs(table, indices, residuals, n)
    if mostly_lowest:
        _merge_first_bin_copies(table)
        _merge_first_bin_copies(table[SECOND_TABLE:])


# The scan.


@inline
def _read_and_clear(table: F64, block: int) -> tuple[Vector, Vector]:
    """Return the weights and the residuals of the eight bins from `block` on, and leave zeros for the next scan."""
    pairs = load_pairs(table, block)
    store(table, 2 * block, broadcast(0.0, np.float64, 16))
    return pairs


@inline
def _inner_corner_gain(weight: float, weight_per_residual: tuple, cuts: tuple, bins: tuple) -> Vector:
    """Return a bound on the gain of a cut inside each of eight bins, leaving aside the cuts at a bin's two ends.

    Inside a bin, S can rise by at most the bin's positive residuals and fall by at most its negative ones. Nor can it
    change faster, per unit of weight, than the node's extreme targets allow. That confines (L, S) to a hexagon. The
    gain is convex, so it is highest at a corner. Two corners are the bin's ends, two have the highest S, and two have
    the lowest.

    `cuts` has the L and S at each bin's end. `bins` has each bin's weight, positive residuals and negative residuals.
    """
    end_weight, end_sum = cuts
    bin_weights, positives, negatives = bins
    rising_weight = positives * weight_per_residual[0]  # the least weight that can carry the positive residuals
    falling_weight = negatives * weight_per_residual[1]  # and the negative ones
    start_weight = end_weight - bin_weights
    top_sum = end_sum - negatives
    bottom_sum = end_sum - positives

    # Of two corners with the same S, the one with the smaller L (W - L) gains more.
    top_product = min(
        weight_product(end_weight - falling_weight, weight), weight_product(start_weight + rising_weight, weight)
    )
    bottom_product = min(
        weight_product(end_weight - rising_weight, weight), weight_product(start_weight + falling_weight, weight)
    )
    top_square = top_sum * top_sum
    bottom_square = bottom_sum * bottom_sum
    top_is_higher = top_square * bottom_product > bottom_square * top_product  # cross-multiplied, to save a division
    return where(top_is_higher, top_square, bottom_square) * weight / where(top_is_higher, top_product, bottom_product)


@inline
def _tighten_bounds(bounds: Vector, direction: int, left_sums: Vector, bins: tuple) -> Vector:
    """Lower the bounds of the bins that a monotonic constraint rules out, and of those that are empty."""
    bin_weights, positives, negatives = bins
    if direction:
        # A rising constraint needs S <= 0, and a falling one S >= 0. Where S has the wrong sign all through a bin, no
        # cut that gains anything keeps the order.
        least_violation = left_sums - positives if direction > 0 else negatives - left_sums
        bounds = where(least_violation > 0.0, 0.0, bounds)
    return where(bin_weights > 0.0, bounds, -np.inf)


@inline
def _scan_bins(node: Node, split_keys: SplitKeys, scratch: SearchScratch, hides_cuts: bool, direction: int) -> float:
    """Store the gain of the cut after each bin, and a bound on any cuts inside the bin. Return the highest gain."""
    weight = node.weight
    min_weight = node.limits.min_weight_leaf
    table = scratch.histogram
    prefix_sums = split_keys.sums
    weight_per_residual = 1.0 / max(node.max_deviation, LOG_FLOOR), 1.0 / min(node.min_deviation, -LOG_FLOOR)
    left_weights = left_sums = gains = negatives = broadcast(0.0, np.float64, 8)
    highest_gain = highest_bound = broadcast(-np.inf, np.float64, 8)
    for block in range(0, split_keys.n_bins, VECTOR_WIDTH):
        bin_weights, positives = _read_and_clear(table, block)  # without hidden cuts, these are all the residuals
        if hides_cuts:
            negative_weights, negatives = _read_and_clear(table[SECOND_TABLE:], block)
            bin_weights += negative_weights
        left_weights = running_total(left_weights, bin_weights)
        left_sums = running_total(left_sums, positives + negatives if hides_cuts else positives)
        previous_gains = gains
        gains = residual_gain(left_weights, left_sums, weight)
        allowed = gains
        if direction:
            allowed = where(order_margin(node, direction, left_weights, left_sums) >= 0.0, gains, -np.inf)
        allowed = histogram.allowed_gains(allowed, split_keys, block, left_weights, weight - left_weights, min_weight)
        highest_gain = max(highest_gain, allowed)
        store(scratch.gains, block, allowed)
        store(prefix_sums, block, left_weights)
        if hides_cuts:
            bins = bin_weights, positives, negatives
            start_gains = preceding(previous_gains, gains)
            inner_gains = _inner_corner_gain(weight, weight_per_residual, (left_weights, left_sums), bins)
            bounds = _tighten_bounds(max(gains, max(start_gains, inner_gains)), direction, left_sums, bins)
            highest_bound = max(highest_bound, bounds)
            store(split_keys.bounds, block, bounds)
            store(prefix_sums, _LEFT_SUMS + block, left_sums)
    split_keys.bound = largest(highest_bound) if hides_cuts else -np.inf
    return largest(highest_gain)


@routine
def scan_residuals(worker: Worker, number: int) -> None:
    """Offer the best cut between the bins of the numbered split keys, and bound the gains of the cuts inside them."""
    node = worker.node
    split_keys = worker.split_keys[number]
    scratch = worker.scratch
    mostly_lowest = histogram.is_mostly_lowest(split_keys, node.n)
    histogram.choose_bins(node, split_keys, scratch, MOST_BINS, mostly_lowest)
    _fill_histogram(node, split_keys, scratch, mostly_lowest)
    direction = direction_of(node.limits, split_keys.column)
    # Constant arguments make the compiler specialise the loop for each of the usual cases.
    if direction:
        gain = _scan_bins(node, split_keys, scratch, split_keys.hides_cuts, direction)
    elif split_keys.hides_cuts:
        gain = _scan_bins(node, split_keys, scratch, True, 0)
    else:
        gain = _scan_bins(node, split_keys, scratch, False, 0)
    histogram.offer_best_bin(worker.best, split_keys, gain, scratch.gains, split_keys.sums)
    # With `mostly_lowest`, the first bin holds only one value, so the refinement can skip it.
    split_keys.first_bin = max(split_keys.first_bin, int(mostly_lowest))


# The refinement.


@kernel
def _offer_cuts(
    node: Node, best: BestSplit, run: SortedRows, start: int, end: int, left_weight: float, left_sum: float
) -> None:
    """Offer the cuts between the sorted rows [start, end), given the L and S of all the rows before them."""
    split_keys = run.split_keys
    weight = node.weight
    residuals = node.residuals
    positions = run.sorter.keys
    items = run.sorter.items
    # The cuts after the rows [first, stop) leave enough rows on each side.
    first = split_keys.min_left - run.n_before - 1
    stop = node.n - node.limits.min_leaf - run.n_before
    for j in range(start, min(end - 1, stop)):
        left_weight += residuals[2 * items[j]]
        left_sum += residuals[2 * items[j] + 1]
        gain = residual_gain(left_weight, left_sum, weight)
        if gain < best.gain - best.tolerance or positions[j] == positions[j + 1] or j < first:
            continue
        direction = direction_of(node.limits, split_keys.column)
        if direction and not order_margin(node, direction, left_weight, left_sum) >= 0.0:
            continue
        right_weight = max(weight - left_weight, EPSILON * weight)
        is_heavy_enough = min(left_weight, right_weight) >= node.limits.min_weight_leaf
        if is_heavy_enough and beats(best, gain, split_keys.tie_order, positions[j]):
            take(best, gain, split_keys, positions[j], items[j], left_weight)


@inline
def _total_rows(residuals: F64, items: I32, start: int, end: int, node_weight: float) -> tuple:
    """Return the Σ weight, Σ residual, Σ |residual| and lightest weight of the sorted rows [start, end)."""
    weight = 0.0
    summed = 0.0
    absolute_sum = 0.0
    lightest = node_weight
    for j in range(start, end):
        row_weight = residuals[2 * items[j]]
        residual = residuals[2 * items[j] + 1]
        weight += row_weight
        summed += residual
        absolute_sum += abs(residual)
        lightest = min(lightest, row_weight)
    return weight, summed, absolute_sum, lightest


@inline
def _offer_cuts_within_keys(node: Node, best: BestSplit, run: SortedRows, left_weight: float, left_sum: float) -> None:
    """Offer the cuts between rows that share a coarse key, given the L and S of all the rows before the run.

    Reading the rows' exact values misses the cache, so the gains within each key are first bounded, as a bin's are.
    """
    weight = node.weight
    residuals = node.residuals
    positions = run.sorter.keys
    items = run.sorter.items
    start = 0
    while start < run.count - 1:
        end = run_end(positions, start, run.count, 1)
        key_weight, key_sum, absolute_sum, lightest = _total_rows(residuals, items, start, end, weight)
        if is_mixed(positions, start, end):
            # |S| is largest when all the key's residuals of one sign come first. L (W - L) is smallest at an extreme L,
            # where the cut has only the lightest row on one side of it.
            furthest_sum = abs(left_sum + key_sum / 2) + absolute_sum / 2
            least_left = left_weight + lightest
            most_left = left_weight + key_weight - lightest
            product = min(least_left * (weight - least_left), most_left * (weight - most_left))
            if product <= 0 or not gain_is_below(furthest_sum, weight, product, best.gain - 2 * best.tolerance):
                order_by_value(node, run.split_keys, run.sorter, start, end)
                _offer_cuts(node, best, run, start, end, left_weight, left_sum)
        left_weight += key_weight
        left_sum += key_sum
        start = end


@routine
def refine_residuals(worker: Worker, number: int) -> None:
    """Sort the rows of the bins whose bounds reach the best gain, and offer the cuts between those rows."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    run = worker.run
    start, end = histogram.next_bins_to_refine(best, split_keys, split_keys.first_bin)
    while start < end:
        lowest_key = split_keys.lowest + (start << split_keys.shift)
        highest_key = histogram.last_key(split_keys, end - 1)
        sort_by_key(node, split_keys, run, lowest_key, highest_key)
        left_weight = left_sum = 0.0
        if start:
            left_weight = split_keys.sums[start - 1]
            left_sum = split_keys.sums[_LEFT_SUMS + start - 1]
        _offer_cuts(node, best, run, 0, run.count, left_weight, left_sum)
        if split_keys.coarse:
            _offer_cuts_within_keys(node, best, run, left_weight, left_sum)
        start, end = histogram.next_bins_to_refine(best, split_keys, end)
