"""Trying every subset of a few categories, where no ordering is sure to hold the best: more classes, several outputs.

A vector holds the eight subsets of the first three categories. The subsets of the others are counted through in binary,
with each side's sums kept for every tail of the categories, so that a step adds two categories on average and nothing
is ever subtracted. The last category stays on the right.
"""

import numpy as np

from jitree.kernels.binary.categorical.one_vs_rest import make_flat, sort_by_category
from jitree.kernels.binary.criteria.classes import SMALLEST, x_log_x
from jitree.kernels.binary.criteria.sums import contribution, is_logarithmic, score_of
from jitree.kernels.binary.search.sides import run_end
from jitree.kernels.binary.worker import POISSON, Worker, beats, take
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import (
    Lanes,
    bits,
    counting,
    largest,
    load,
    maximum,
    minimum,
    repeated,
    store,
    total,
    where,
)
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import lowest_bit

MOST_VALUES = 16
IN_LANES = 3
ROWS, WEIGHT, SUMS = range(3)  # a line holds the number of rows, their weight, and then the node's `width` sums

# Where each table starts in `worker.subset_sums`, in lines. Missing values are one more category.
CATEGORIES = 0
LEFT_TAILS = CATEGORIES + MOST_VALUES + 1
RIGHT_TAILS = LEFT_TAILS + MOST_VALUES + 1
LEFT_HEADS = RIGHT_TAILS + MOST_VALUES + 1
RIGHT_HEADS = LEFT_HEADS + 8
LINES = RIGHT_HEADS + 8


@inline
def _line(worker: Worker, number: int) -> F64:
    return worker.subset_sums[number * (SUMS + worker.width) :]


@kernel
def _sum_categories(worker: Worker) -> int:
    """Number and total the categories of the sorted rows. Return how many there are, or 0 if there are too many."""
    keys, items, start, count = worker.sorter.keys, worker.sorter.items, 0, 0
    for j in range(LEFT_HEADS * (SUMS + worker.width)):
        worker.subset_sums[j] = 0.0
    while start < worker.n:
        if count == MOST_VALUES + (keys[0] == 0):
            return 0
        end, line = run_end(worker, start, worker.n, 1), _line(worker, CATEGORIES + count)
        worker.category_places[keys[start]], line[ROWS] = count, end - start
        for place in range(start, end):
            line[WEIGHT] += worker.pairs[2 * items[place]]
            for output in range(worker.plan.n_outputs):
                j, amount = contribution(worker, items[place], output)
                line[SUMS + j] += amount
        start, count = end, count + 1
    return count


@kernel
def _sum_heads(worker: Worker) -> None:
    for j in range(SUMS + worker.width):
        left = right = repeated(0.0, np.float64, 8)
        for category in range(IN_LANES):
            amount = _line(worker, CATEGORIES + category)[j]
            goes_left = (counting(np.int64, 8) & (1 << category)) != 0
            left, right = where(goes_left, left + amount, left), where(goes_left, right, right + amount)
        store(_line(worker, LEFT_HEADS), 8 * j, left)
        store(_line(worker, RIGHT_HEADS), 8 * j, right)


@inline
def _sum_tails(worker: Worker, subset: int, highest_changed: int) -> None:
    for category in range(highest_changed, IN_LANES - 1, -1):
        own, share = _line(worker, CATEGORIES + category), float(subset >> category & 1)
        left, right = _line(worker, LEFT_TAILS + category), _line(worker, RIGHT_TAILS + category)
        later = SUMS + worker.width
        for j in range(later):
            left[j], right[j] = left[later + j] + own[j] * share, right[later + j] + own[j] * (1.0 - share)


@inline
def _score_sides(worker: Worker, heads: F64, tail: F64) -> tuple[Lanes, Lanes]:
    """The scores and weights of one side of eight splits. A side that the limits forbid scores -inf."""
    weight, logarithmic = load(heads, 8 * WEIGHT, 8) + tail[WEIGHT], is_logarithmic(worker)
    terms = summed = repeated(0.0, np.float64, 8)
    least = repeated(np.inf, np.float64, 8)
    for j in range(SUMS, SUMS + worker.width):
        sums = load(heads, 8 * j, 8) + tail[j]
        if logarithmic:
            terms, summed, least = terms + x_log_x(sums), summed + sums, minimum(least, sums)
        else:
            terms += sums * sums
    score = (terms * weight - summed * x_log_x(weight) if logarithmic else terms) / maximum(weight, SMALLEST)
    allowed = (load(heads, 8 * ROWS, 8) + tail[ROWS] >= worker.plan.min_leaf) & (
        weight >= worker.sapling.min_weight_leaf
    )
    if worker.plan.criterion == POISSON:  # a leaf may not predict zero
        allowed = allowed & (least > 0.0)
    return where(allowed, score, -np.inf), weight


@kernel
def _offer_subsets(worker: Worker, number: int, count: int) -> None:
    own = 0.0 if worker.has_residuals else score_of(worker, worker.totals, worker.weight)
    last = max(count - 1, IN_LANES)
    for j in range(SUMS + worker.width):
        _line(worker, RIGHT_TAILS + last)[j] = _line(worker, CATEGORIES + last)[j]
    _sum_heads(worker)
    for first in range(0, 1 << last, 8):
        _sum_tails(worker, first, min(lowest_bit(first), last - 1))
        left, weights = _score_sides(worker, _line(worker, LEFT_HEADS), _line(worker, LEFT_TAILS + IN_LANES))
        right, _ = _score_sides(worker, _line(worker, RIGHT_HEADS), _line(worker, RIGHT_TAILS + IN_LANES))
        gains = left + right - own
        best = largest(gains)
        lane = lowest_bit(bits(gains >= best - worker.tolerance))
        if beats(worker, best, worker.slots[number].order, first + lane):
            take(worker, best, number, first + lane, -1, total(where(counting(np.int64, 8) == lane, weights, 0.0)))


@routine
def search_subsets(worker: Worker, number: int) -> None:
    plan, slot = worker.plan, worker.slots[number]
    # With two classes left in the node, an ordering finds the best subset, unless a limit on leaves forbids that one.
    ordering_will_do = worker.width <= 2 and plan.n_outputs == 1 and plan.min_leaf == 1 and not plan.min_weight_fraction
    count = 0
    if not ordering_will_do:
        sort_by_category(worker, slot.column)
        count = _sum_categories(worker)
    if not count:
        call(plan.order_categories, worker, number)
        return
    _offer_subsets(worker, number, count)
    make_flat(slot)
    if worker.best_slot == number:
        for i in range(worker.n):
            slot.keys[i] = ~worker.best_position >> worker.category_places[worker.row_categories[i]] & 1
