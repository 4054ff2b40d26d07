"""Histograms of classes by bins, for Gini with more than two classes in the node, and for entropy.

Scores are those of `sweep`. A cut inside a bin cannot do better than the two sides would if the bin's rows were taken
out and classified perfectly, which gives a bound. Gini has a second, which is much tighter away from the ends.
"""

import numpy as np

from jitree.kernels.binary.criteria.sums import left_sums, right_sums, score_of
from jitree.kernels.binary.search.histogram import WIDE, admissible, offer_best_bin
from jitree.kernels.binary.search.slots import choose_bins, last_key, next_open_bins, sort_keys_between
from jitree.kernels.binary.worker import ENTROPY, MOST_CELLS, Slot, Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import (
    Lanes,
    convert,
    largest,
    load,
    maximum,
    minimum,
    preceding,
    repeated,
    running_total,
    store,
    view,
    where,
)
from jitree.kernels.runtime.structs import call

FEWEST_BINS = 32
CELLS_PER_ROW = 24  # with more cells than this to scan, sorting the rows is quicker
SMALLEST = 1e-300
ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of √½
LOG_2 = 0.6931471805599453


@kernel
def x_log_x(x: Lanes) -> Lanes:
    """x log x for x >= 0: with x = 2^e m and m in [√½, √2), log m is the series of 2 atanh((m - 1) / (m + 1))."""
    word = view(maximum(x, SMALLEST), np.int64)
    exponent = (word - ROOT_HALF) >> 52
    mantissa = view(word - (exponent << 52), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square, series = ratio * ratio, repeated(1 / 19, np.float64, 8)
    for odd in range(17, 0, -2):
        series = series * square + 1 / odd
    return x * (convert(exponent, np.float64) * LOG_2 + 2.0 * ratio * series)


@inline
def _stride(slot: Slot) -> int:
    return (slot.n_bins + WIDE - 1) & -WIDE


@inline
def _fill(worker: Worker, slot: Slot) -> None:
    cells, indices, pairs, n, stride = slot.sums, worker.indices, worker.pairs, worker.n, _stride(slot)
    for block in range(0, stride * worker.width, WIDE):
        store(cells, block, repeated(0.0, np.float64, 8))
    for block in range(0, n, 16):
        bins = (load(slot.keys, block, 16) - slot.lowest) >> slot.shift
        store(indices, block, bins + convert(load(worker.labels, block, 16), np.uint16) * stride)
    for i in range(n):
        cells[indices[i]] += pairs[2 * i]


@inline
def _score_block(worker: Worker, slot: Slot, block: int, logarithmic: bool) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Make a block of cells cumulative, and return the scores and weights on the left and right of its cuts."""
    cells, totals, stride = slot.sums, worker.totals, _stride(slot)
    left_terms = right_terms = left = right = repeated(0.0, np.float64, 8)
    for label in range(worker.width):
        cell = label * stride + block
        below = running_total(repeated(cells[cell - 1] if block else 0.0, np.float64, 8), load(cells, cell, 8))
        store(cells, cell, below)
        above = maximum(totals[label] - below, 0.0)
        left, right = left + below, right + above
        if logarithmic:
            left_terms, right_terms = left_terms + x_log_x(below), right_terms + x_log_x(above)
        else:
            left_terms, right_terms = left_terms + below * below, right_terms + above * above
    if logarithmic:
        return left_terms - x_log_x(left), right_terms - x_log_x(right), left, right
    return left_terms / maximum(left, SMALLEST), right_terms / maximum(right, SMALLEST), left, right


@inline
def _gini_bound(worker: Worker, slot: Slot, block: int, before: Lanes, left: Lanes) -> Lanes:
    """A bound on the gain of a cut inside each of a block of bins, once its cells are cumulative.

    The gain is W Σ S² / (L (W - L)), where a class with share p has S = its weight on the left - p L. Inside a bin, S
    is highest if that class's rows come first, and lowest if they come last. L (W - L) is least at one end.
    """
    cells, shares, stride, weight = slot.sums, worker.value_amount, _stride(slot), worker.weight
    squares = repeated(0.0, np.float64, 8)
    for label in range(worker.width):
        cell, share = label * stride + block, shares[label]
        after = load(cells, cell, 8)
        earlier = preceding(repeated(cells[cell - 1] if block else 0.0, np.float64, 8), after)
        own = after - earlier
        furthest = maximum(after - share * (before + own), share * (left - own) - earlier)
        squares += furthest * furthest
    least = minimum(before * (weight - before), left * (weight - left))
    return where(least > 0.0, squares * weight / least, np.inf)


@routine
def scan_classes(worker: Worker, number: int) -> None:
    slot, logarithmic = worker.slots[number], worker.plan.criterion == ENTROPY
    most_bins = min(MOST_CELLS, max(CELLS_PER_ROW * worker.n, 1024)) // worker.width & -WIDE
    if most_bins < FEWEST_BINS and (slot.coarse or slot.highest - slot.lowest >= most_bins):
        call(worker.plan.scan_by_sorting, worker, number)
        return
    choose_bins(worker, slot, most_bins)
    _fill(worker, slot)
    own, left_weights = score_of(worker, worker.totals, worker.weight), worker.side_scores
    left_score = left = repeated(0.0, np.float64, 8)
    best = bound = repeated(-np.inf, np.float64, 8)
    for block in range(0, slot.n_bins, WIDE):
        earlier_score, earlier = left_score, left
        left_score, right_score, left, right = _score_block(worker, slot, block, logarithmic)
        gains = where(admissible(worker, slot, block, left, right), left_score + right_score - own, -np.inf)
        best = maximum(gains, best)
        store(worker.gains, block, gains)
        store(left_weights, block, left)
        if slot.hides_cuts:
            hidden = preceding(earlier_score, left_score) + right_score - own
            if not logarithmic:
                before = preceding(earlier, left)
                hidden += left - before  # a pure set scores its weight under Gini, 0 under entropy
                if largest(hidden) >= worker.gain - worker.tolerance:
                    hidden = minimum(_gini_bound(worker, slot, block, before, left), hidden)
            bound = maximum(hidden, bound)
            store(slot.bounds, block, hidden)
    slot.bound = largest(bound)
    offer_best_bin(worker, number, largest(best), left_weights)


@routine
def refine_classes(worker: Worker, number: int) -> None:
    slot = worker.slots[number]
    start, end = next_open_bins(worker, slot, slot.first_bin)
    while start < end:
        sort_keys_between(worker, number, slot.lowest + (start << slot.shift), last_key(slot, end - 1) + 1)
        if worker.n_sorted > 1:
            for label in range(worker.width):
                cells = slot.sums[label * _stride(slot) :]
                left_sums(worker)[label] = cells[start - 1] if start else 0.0
                right_sums(worker)[label] = max(worker.totals[label] - cells[end - 1], 0.0)
            call(worker.plan.sweep, worker, number)
        start, end = next_open_bins(worker, slot, end)
