"""Scanning nodes that have residuals: squared error, and Gini for two classes, which is twice that of a 0/1 target."""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.criteria.formulas import EPSILON, balance, gains_less, residual_gain
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node, order_margin
from jitree.kernels.binary.search import histogram
from jitree.kernels.binary.search.histogram import FIRST_BIN_COPIES, SECOND_TABLE, VECTOR_WIDTH, SearchScratch
from jitree.kernels.binary.search.sorted_rows import SortedRows, is_mixed, order_by_value, sort_by_key
from jitree.kernels.binary.search.split_keys import MOST_BINS, SplitKeys
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.logarithm import SMALLEST
from jitree.kernels.runtime.simd import (
    Vector,
    counting,
    halves,
    largest,
    load,
    load_pairs,
    preceding,
    repeated,
    running_total,
    store,
    where,
)
from jitree.kernels.runtime.spans import F64
from jitree.kernels.table.sorting import run_end


@inline
def _end_turns(table: F64) -> None:
    low, high = halves(load(table, FIRST_BIN_COPIES, 8))
    first, second = halves(low + high)
    store(table, 0, first + second)
    store(table, FIRST_BIN_COPIES, repeated(0.0, np.float64, 8))


@inline
def _fill(node: Node, split_keys: SplitKeys, scratch: SearchScratch, mostly_lowest: bool) -> None:
    """Add each row to its bin. Where bins hide cuts, rows with negative residuals have a table to themselves."""
    keys = split_keys.keys
    indices = scratch.indices
    residuals = node.residuals
    table = scratch.histogram
    n = node.n
    offset = SECOND_TABLE if split_keys.hides_cuts else 0
    lowest = split_keys.lowest
    shift = split_keys.shift
    negative = node.is_negative
    if not (mostly_lowest or split_keys.hides_cuts or shift) and histogram.is_crowded(n, split_keys.n_bins):
        histogram.add_crowded(scratch, n, keys, lowest, split_keys.n_bins, residuals, table)
        return
    # Each addition to a bin waits for the last, so a crowded first bin's rows take turns among four cells.
    first = (counting(np.uint16, 32) & 3) * 2 + FIRST_BIN_COPIES if mostly_lowest else repeated(0, np.uint16, 32)
    for block in range(0, n, 32):
        bins = (load(keys, block, 32) - lowest) >> shift
        store(indices, block, where(bins == 0, first, bins + bins) + load(negative, block, 32) * offset)
    histogram.add_pairs(table, indices, residuals, n)
    if mostly_lowest:
        _end_turns(table)
        _end_turns(table[SECOND_TABLE:])


@inline
def _drain(table: F64, first: int) -> tuple[Vector, Vector]:
    pairs = load_pairs(table, first)
    store(table, 2 * first, repeated(0.0, np.float64, 16))
    return pairs


@inline
def _hidden_gain(
    weight: float, rates: tuple, left: Vector, sums: Vector, weights: Vector, above: Vector, under: Vector
) -> Vector:
    """A bound on the gain of a cut inside each bin, apart from those at its ends.

    Inside a bin, S can rise by at most the positive residuals and fall by at most the negative ones, and no faster, per
    unit of weight, than the node's extreme targets allow. That confines (L, S) to a hexagon. The gain is convex, so it
    is highest at a corner.
    """
    rising, falling, before = above * rates[0], under * rates[1], left - weights  # the least weight to carry each sum
    top, bottom = sums - under, sums - above
    top_balance = min(balance(left - falling, weight), balance(before + rising, weight))
    bottom_balance = min(balance(left - rising, weight), balance(before + falling, weight))
    top, bottom = top * top, bottom * bottom
    higher = top * bottom_balance > bottom * top_balance
    return where(higher, top, bottom) * weight / where(higher, top_balance, bottom_balance)


@inline
def _scan_bins(node: Node, split_keys: SplitKeys, scratch: SearchScratch, hides_cuts: bool, direction: int) -> float:
    """Store the gain of the cut after each bin, and any bound on those inside. Return the highest gain."""
    weight = node.weight
    lightest = node.limits.min_weight_leaf
    table = scratch.histogram
    kept = split_keys.sums
    rates = 1.0 / max(node.max_deviation, SMALLEST), 1.0 / min(node.min_deviation, -SMALLEST)
    left = sums = gains = under = repeated(0.0, np.float64, 8)
    highest = bound = repeated(-np.inf, np.float64, 8)
    for block in range(0, split_keys.n_bins, VECTOR_WIDTH):
        weights, above = _drain(table, block)
        if hides_cuts:
            under_weights, under = _drain(table[SECOND_TABLE:], block)
            weights += under_weights
        left = running_total(left, weights)
        sums = running_total(sums, above + under if hides_cuts else above)
        earlier = gains
        gains = residual_gain(left, sums, weight)
        allowed = where(order_margin(node, direction, left, sums) >= 0.0, gains, -np.inf) if direction else gains
        allowed = histogram.allowed_gains(allowed, split_keys, block, left, weight - left, lightest)
        highest = max(highest, allowed)
        store(scratch.gains, block, allowed)
        store(kept, block, left)
        if hides_cuts:
            hidden = max(preceding(earlier, gains), _hidden_gain(weight, rates, left, sums, weights, above, under))
            hidden = max(gains, hidden)
            if direction:  # where the residuals cannot change sign, no cut that gains anything keeps the order
                hidden = where((sums - above if direction > 0 else under - sums) > 0.0, 0.0, hidden)
            hidden = where(weights > 0.0, hidden, -np.inf)
            bound = max(bound, hidden)
            store(split_keys.bounds, block, hidden)
            store(kept, MOST_BINS + block, sums)
    split_keys.bound = largest(bound) if hides_cuts else -np.inf
    return largest(highest)


@routine
def scan_residuals(worker: Worker, number: int) -> None:
    node = worker.node
    split_keys = worker.split_keys[number]
    scratch = worker.scratch
    mostly_lowest = histogram.is_mostly_lowest(split_keys, node.n)
    histogram.choose_bins(node, split_keys, scratch, MOST_BINS, mostly_lowest)
    _fill(node, split_keys, scratch, mostly_lowest)
    direction = direction_of(node.limits, split_keys.column)
    # The constants give the usual cases loops of their own.
    if direction:
        gain = _scan_bins(node, split_keys, scratch, split_keys.hides_cuts, direction)
    elif split_keys.hides_cuts:
        gain = _scan_bins(node, split_keys, scratch, True, 0)
    else:
        gain = _scan_bins(node, split_keys, scratch, False, 0)
    histogram.offer_best_bin(worker.best, split_keys, gain, scratch.gains, split_keys.sums)
    split_keys.first_bin = max(split_keys.first_bin, int(mostly_lowest))  # a bin of one value has nothing to refine


@kernel
def _offer_cuts(node: Node, best: BestSplit, run: SortedRows, start: int, end: int, left: float, sums: float) -> None:
    """Offer the cuts between the sorted rows [start, end), given the weight and residuals of all rows before them."""
    split_keys = run.split_keys
    weight = node.weight
    residuals = node.residuals
    positions = run.sorter.keys
    items = run.sorter.items
    first = split_keys.min_left - run.n_before - 1
    stop = node.n - node.limits.min_leaf - run.n_before
    for j in range(start, min(end - 1, stop)):
        left = left + residuals[2 * items[j]]
        sums = sums + residuals[2 * items[j] + 1]
        gain = residual_gain(left, sums, weight)
        if gain < best.gain - best.tolerance or positions[j] == positions[j + 1] or j < first:
            continue
        direction = direction_of(node.limits, split_keys.column)
        if direction and not order_margin(node, direction, left, sums) >= 0.0:
            continue
        lighter = min(left, max(weight - left, EPSILON * weight))
        if lighter >= node.limits.min_weight_leaf and beats(best, gain, split_keys.tie_order, positions[j]):
            take(best, gain, split_keys, positions[j], items[j], left)


@inline
def _offer_cuts_within_keys(node: Node, best: BestSplit, run: SortedRows, left: float, sums: float) -> None:
    """Reading exact values misses the cache, so each run of one key is bounded first, as a bin is."""
    weight = node.weight
    residuals = node.residuals
    positions = run.sorter.keys
    items = run.sorter.items
    start = 0
    while start < run.count - 1:
        end = run_end(positions, start, run.count, 1)
        own = 0.0
        net = 0.0
        swing = 0.0
        lightest = weight
        for j in range(start, end):
            row_weight = residuals[2 * items[j]]
            residual = residuals[2 * items[j] + 1]
            own = own + row_weight
            net = net + residual
            swing = swing + abs(residual)
            lightest = min(lightest, row_weight)
        if is_mixed(positions, start, end):
            furthest = abs(sums + net / 2) + swing / 2
            first = left + lightest
            last = left + own - lightest
            least = min(first * (weight - first), last * (weight - last))
            if least <= 0 or not gains_less(furthest, weight, least, best.gain - 2 * best.tolerance):
                order_by_value(node, run.split_keys, run.sorter, start, end)
                _offer_cuts(node, best, run, start, end, left, sums)
        left = left + own
        sums = sums + net
        start = end


@routine
def refine_residuals(worker: Worker, number: int) -> None:
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    run = worker.run
    start, end = histogram.next_bins_to_refine(best, split_keys, split_keys.first_bin)
    while start < end:
        sort_by_key(
            node,
            split_keys,
            run,
            split_keys.lowest + (start << split_keys.shift),
            histogram.last_key(split_keys, end - 1),
        )
        left, sums = (split_keys.sums[start - 1], split_keys.sums[MOST_BINS + start - 1]) if start else (0.0, 0.0)
        _offer_cuts(node, best, run, 0, run.count, left, sums)
        if split_keys.coarse:
            _offer_cuts_within_keys(node, best, run, left, sums)
        start, end = histogram.next_bins_to_refine(best, split_keys, end)
