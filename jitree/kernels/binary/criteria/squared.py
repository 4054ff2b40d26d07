"""Squared error, and Gini for two classes, which is twice the squared error of a 0/1 target.

With residuals r = w (y - mean), a cut that sends weight L and residuals summing to S left gains S² W / (L (W - L)).
"""

import numpy as np

from jitree.kernels.binary.search.histogram import (
    SECOND_HALF,
    WIDE,
    add_crowded,
    admissible,
    is_crowded,
    offer_best_bin,
)
from jitree.kernels.binary.search.slots import (
    choose_bins,
    is_mixed,
    key_run_end,
    last_key,
    next_open_bins,
    order_by_value,
    sort_by_key,
)
from jitree.kernels.binary.worker import EPSILON, MOST_BINS, Slot, Worker, beats, rounding_error, take
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import (
    Lanes,
    convert,
    counting,
    evens,
    interleaved,
    largest,
    load,
    maximum,
    minimum,
    odds,
    preceding,
    repeated,
    running_total,
    smallest,
    store,
    store_first,
    total,
    where,
)
from jitree.kernels.runtime.spans import F64

SMALLEST = 1e-300


@inline
def load_pairs(pairs: F64, first: int) -> tuple[Lanes, Lanes]:
    low, high = load(pairs, 2 * first, 8), load(pairs, 2 * first + WIDE, 8)
    return evens(low, high), odds(low, high)


@inline
def _own_pairs(worker: Worker, block: int) -> tuple[Lanes, Lanes]:
    """Weights and targets, with weightless copies of the first row in the lanes past the node's end."""
    weights, targets = load_pairs(worker.pairs, block)
    present = counting(np.int64, 8) < worker.n - block
    return where(present, weights, 0.0), where(present, targets, worker.pairs[1])


@kernel
def write_residuals(worker: Worker, origin: float, mean: float, scale: float) -> float:
    """Store each row's weight and w * (y - origin - mean) * scale, and return the weighted sum of squares."""
    residuals, negative, n = worker.residuals, worker.negative, worker.n
    squares = repeated(0.0, np.float64, 8)
    for block in range(0, n, WIDE):
        weights, targets = _own_pairs(worker, block)
        deviations = (targets - origin - mean) * scale
        weighted = weights * deviations
        squares += weighted * deviations
        store(negative, block, convert(deviations < 0.0, np.uint16))
        # The rows after this node's belong to another, which may be waiting in this very buffer.
        store_first(residuals, 2 * block, interleaved(weights, weighted), 2 * (n - block))
    loss = worker.loss = total(squares)
    worker.has_residuals, worker.width, worker.tolerance = True, 1, rounding_error(worker, loss)
    return loss


@routine
def summarise_residuals(worker: Worker, may_split: int) -> None:
    # Targets are measured from the first, so that a large common level cancels before anything is summed.
    origin, classifies = worker.pairs[1], worker.plan.n_classes > 0
    weights = offsets = same = repeated(0.0, np.float64, 8)
    lowest = highest = repeated(0.0, np.float64, 8)
    for block in range(0, worker.n, WIDE):
        own_weights, targets = _own_pairs(worker, block)
        targets -= origin
        weights, offsets = weights + own_weights, offsets + own_weights * targets
        same = where(targets == 0.0, same + own_weights, same)
        lowest, highest = minimum(lowest, targets), maximum(highest, targets)
    worker.weight, low, high = total(weights), smallest(lowest), largest(highest)
    worker.pure, worker.impurity, worker.n_entries = low == high, 0.0, 1
    worker.value_column[0], worker.value_amount[0] = int(origin) if classifies else 0, 1.0 if classifies else origin
    if worker.pure:
        return
    mean = total(offsets) / worker.weight
    worker.most_above, worker.most_below = high - mean, low - mean
    worker.impurity = write_residuals(worker, origin, mean, 1.0) / worker.weight
    worker.gain_scale = 2.0 if classifies else 1.0
    if classifies:
        worker.n_entries, worker.value_column[0], worker.value_column[1] = 2, 0, 1
        worker.value_amount[int(origin)], worker.value_amount[1 - int(origin)] = total(same) / worker.weight, abs(mean)
    else:
        worker.value_amount[0] = origin + mean


@inline
def balance(left: Lanes, weight: float) -> Lanes:
    """L (W - L), kept positive where rounding has swallowed a very light side."""
    return maximum(left, EPSILON * weight) * maximum(weight - left, EPSILON * weight)


@inline
def _fill(worker: Worker, slot: Slot, halves: bool) -> None:
    """Add each row to its bin. With `halves`, rows with negative residuals have a table to themselves, for bounds."""
    keys, indices, residuals, histogram, n = slot.keys, worker.indices, worker.residuals, worker.histogram, worker.n
    offset = SECOND_HALF if halves else 0
    for block in range(0, n, 32):
        bins = (load(keys, block, 32) - slot.lowest) >> slot.shift
        store(indices, block, bins + bins + load(worker.negative, block, 32) * offset)
    for i in range(n):
        index = indices[i]
        store(histogram, index, load(histogram, index, 2) + load(residuals, 2 * i, 2))


@inline
def _drain(histogram: F64, first: int) -> tuple[Lanes, Lanes]:
    pairs = load_pairs(histogram, first)
    store(histogram, 2 * first, repeated(0.0, np.float64, 16))
    return pairs


@inline
def _hidden_gain(worker: Worker, left: Lanes, sums: Lanes, weights: Lanes, above: Lanes, under: Lanes) -> Lanes:
    """A bound on the gain of a cut inside each bin, apart from those at its ends.

    Inside a bin, S can rise by at most the positive residuals and fall by at most the negative ones, and no faster, per
    unit of weight, than the node's extreme targets allow. That confines (L, S) to a hexagon. The gain is convex, so it
    is highest at a corner.
    """
    rising = above * (1.0 / max(worker.most_above, SMALLEST))  # the least weight that can carry each sum
    falling = under * (1.0 / min(worker.most_below, -SMALLEST))
    before, weight = left - weights, worker.weight
    top, bottom = sums - under, sums - above
    top_balance = minimum(balance(before + rising, weight), balance(left - falling, weight))
    bottom_balance = minimum(balance(before + falling, weight), balance(left - rising, weight))
    top, bottom = top * top, bottom * bottom
    higher = top * bottom_balance > bottom * top_balance
    return where(higher, top, bottom) * weight / where(higher, top_balance, bottom_balance)


@routine
def scan_residuals(worker: Worker, number: int) -> None:
    slot, weight, histogram = worker.slots[number], worker.weight, worker.histogram
    choose_bins(worker, slot, MOST_BINS)
    hides_cuts = slot.hides_cuts
    if not hides_cuts and slot.shift == 0 and is_crowded(worker.n, slot.n_bins):
        add_crowded(worker, slot.keys, slot.lowest, slot.n_bins, worker.residuals, histogram)
    else:
        _fill(worker, slot, hides_cuts)
    left = sums = gains = under = repeated(0.0, np.float64, 8)
    best = bound = repeated(-np.inf, np.float64, 8)
    for block in range(0, slot.n_bins, WIDE):
        weights, above = _drain(histogram, block)
        if hides_cuts:
            under_weights, under = _drain(histogram[SECOND_HALF:], block)
            weights += under_weights
        left, sums = running_total(left, weights), running_total(sums, above + under)
        earlier, gains = gains, sums * sums * weight / balance(left, weight)
        allowed = where(admissible(worker, slot, block, left, weight - left), gains, -np.inf)
        best = maximum(allowed, best)
        store(worker.gains, block, allowed)
        store(slot.sums, block, left)
        if hides_cuts:
            hidden = maximum(_hidden_gain(worker, left, sums, weights, above, under), preceding(earlier, gains))
            hidden = where(weights > 0.0, maximum(hidden, gains), -np.inf)
            bound = maximum(hidden, bound)
            store(slot.bounds, block, hidden)
            store(slot.sums, MOST_BINS + block, sums)
    slot.bound = largest(bound)
    offer_best_bin(worker, number, largest(best), slot.sums)


@kernel
def _offer_cuts(worker: Worker, number: int, start: int, end: int, left: float, sums: float) -> None:
    """Offer the cuts between the sorted rows [start, end), given the weight and residuals of all rows before them."""
    slot, weight, residuals = worker.slots[number], worker.weight, worker.residuals
    positions, items, lightest = worker.sorter.keys, worker.sorter.items, worker.sapling.min_weight_leaf
    first, stop = slot.min_left - worker.n_before - 1, worker.n - worker.plan.min_leaf - worker.n_before
    for j in range(start, min(end - 1, stop)):
        left, sums = left + residuals[2 * items[j]], sums + residuals[2 * items[j] + 1]
        right = max(weight - left, EPSILON * weight)
        gain = sums * sums * weight / (max(left, EPSILON * weight) * right)
        if gain < worker.gain - worker.tolerance or positions[j] == positions[j + 1] or j < first:
            continue
        if min(left, right) >= lightest and beats(worker, gain, slot.order, positions[j]):
            take(worker, gain, number, positions[j], items[j], left)


@inline
def _offer_cuts_within_keys(worker: Worker, number: int, left: float, sums: float) -> None:
    """Reading exact values misses the cache, so each run of one key is bounded first, as a bin is."""
    weight, residuals, items, start = worker.weight, worker.residuals, worker.sorter.items, 0
    while start < worker.n_sorted - 1:
        end = key_run_end(worker, start)
        own = net = swing = 0.0
        lightest = weight
        for j in range(start, end):
            row_weight, residual = residuals[2 * items[j]], residuals[2 * items[j] + 1]
            own, net, swing = own + row_weight, net + residual, swing + abs(residual)
            lightest = min(lightest, row_weight)
        if is_mixed(worker, start, end):
            furthest, first, last = abs(sums + net / 2) + swing / 2, left + lightest, left + own - lightest
            least = min(first * (weight - first), last * (weight - last))
            if least <= 0 or furthest * furthest * weight >= (worker.gain - 2 * worker.tolerance) * least:
                order_by_value(worker, worker.slots[number], start, end)
                _offer_cuts(worker, number, start, end, left, sums)
        left, sums, start = left + own, sums + net, end


@routine
def refine_residuals(worker: Worker, number: int) -> None:
    slot = worker.slots[number]
    start, end = next_open_bins(worker, slot, slot.first_bin)
    while start < end:
        sort_by_key(worker, number, slot.lowest + (start << slot.shift), last_key(slot, end - 1) + 1)
        left, sums = (slot.sums[start - 1], slot.sums[MOST_BINS + start - 1]) if start else (0.0, 0.0)
        _offer_cuts(worker, number, 0, worker.n_sorted, left, sums)
        if slot.coarse:
            _offer_cuts_within_keys(worker, number, left, sums)
        start, end = next_open_bins(worker, slot, end)
