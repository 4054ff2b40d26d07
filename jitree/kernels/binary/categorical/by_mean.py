"""The best subset of categories for one numeric target or two classes: a cut in the order of the categories' means.

One pass totals the residuals by category, and the search then works on the totals. The slot keeps the rows' codes, and
lists the categories that go left; only the split that wins has its rows' keys rewritten.
"""

import numpy as np

from jitree.kernels.binary.categorical.ordered import NOISY_BITS, discount, write_record
from jitree.kernels.binary.criteria.squared import balance
from jitree.kernels.binary.search.histogram import WIDE, add_crowded, is_crowded
from jitree.kernels.binary.worker import KEPT, Slot, Worker, beats, take
from jitree.kernels.binary.writing import left_is_heavier
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import (
    Lanes,
    bits,
    convert,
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
from jitree.kernels.table.ranking import MISSING
from jitree.kernels.table.sorting import sort_key, span_of

ALL_PAIRS = 48  # up to this many categories, comparing every pair beats sorting

# The lines of `worker.side_scores`. The first four describe the categories, the rest the cut after each.
WEIGHT, RESIDUAL, ROWS, MEAN, LEFT_WEIGHT, LEFT_RESIDUAL, LEFT_ROWS = range(7)


@inline
def _line(worker: Worker, line: int, count: int) -> F64:
    return worker.side_scores[line * (count + WIDE) :]


@inline
def _total_by_category(worker: Worker, slot: Slot) -> int:
    """Add up each category's rows. List those present, ascending, in the sorter's items, and return their number."""
    keys, sums, residuals, present, n = slot.keys, worker.category_sums, worker.residuals, worker.sorter.items, worker.n
    lowest, highest, count = slot.lowest, slot.highest, 0
    if highest == MISSING:
        top = repeated(0, np.uint16, 32)
        for block in range(0, n, 32):
            own = where(counting(np.uint16, 32) < min(n - block, 32), load(keys, block, 32), MISSING)
            own = where(own == MISSING, 0, own)
            store(keys, block, own)
            top = maximum(top, own)
        lowest, highest = 0, largest(top)
    if highest - lowest > 2 * n:
        for i in range(n):
            present[count] = worker.sorter.keys[count] = keys[i]
            count += sums[2 * keys[i]] == 0
            store(sums, 2 * keys[i], load(sums, 2 * keys[i], 2) + load(residuals, 2 * i, 2))
        if not worker.plan.in_forest:  # where ties go to the first category
            call(worker.plan.sort, worker.sorter, span_of(0, count))
        return count
    if is_crowded(n, highest - lowest + 1):
        add_crowded(worker, keys, lowest, highest - lowest + 1, residuals, sums[2 * lowest :])
    else:
        for i in range(n):
            store(sums, 2 * keys[i], load(sums, 2 * keys[i], 2) + load(residuals, 2 * i, 2))
    for category in range(lowest, highest + 1):
        present[count] = category
        count += sums[2 * category] != 0
    return count


@inline
def _rounded(worker: Worker, means: Lanes) -> Lanes:
    """Means less their last bits, so that equal ones stay equal however the weights are scaled."""
    return means + (worker.most_above - worker.most_below) * (1 << NOISY_BITS)


@inline
def _line_up(worker: Worker, slot: Slot, count: int) -> float:
    """Move the totals into lines, leaving the table zero. Return what a branch for every category would gain."""
    sums, present, counts = worker.category_sums, worker.sorter.items, worker.category_places
    weights, residuals, rows = _line(worker, WEIGHT, count), _line(worker, RESIDUAL, count), _line(worker, ROWS, count)
    means = _line(worker, MEAN, count)
    for j in range(count):
        weights[j], residuals[j], rows[j] = sums[2 * present[j]], sums[2 * present[j] + 1], 1.0
        counts[present[j]] = 0
        store(sums, 2 * present[j], repeated(0.0, np.float64, 2))
    between = repeated(0.0, np.float64, 8)
    for block in range(0, count, WIDE):
        own = load(residuals, block, 8) / load(weights, block, 8)
        between += where(counting(np.int64, 8) < count - block, own * load(residuals, block, 8), 0.0)
        store(means, block, _rounded(worker, own))
    if worker.plan.min_leaf > 1:  # else rows need no counting
        for i in range(worker.n):
            counts[slot.keys[i]] += 1
        for j in range(count):
            rows[j] = counts[present[j]]
    return total(between)


@inline
def _sum_by_pairs(worker: Worker, count: int) -> None:
    weights, residuals, rows = _line(worker, WEIGHT, count), _line(worker, RESIDUAL, count), _line(worker, ROWS, count)
    means = _line(worker, MEAN, count)
    for block in range(0, count, WIDE):
        own, place = load(means, block, 8), counting(np.int64, 8) + block
        left = sums = n_left = repeated(0.0, np.float64, 8)
        for j in range(count):
            goes_left = (own > means[j]) | ((own == means[j]) & (place >= j))
            left, sums = where(goes_left, left + weights[j], left), where(goes_left, sums + residuals[j], sums)
            n_left = where(goes_left, n_left + rows[j], n_left)
        store(_line(worker, LEFT_WEIGHT, count), block, left)
        store(_line(worker, LEFT_RESIDUAL, count), block, sums)
        store(_line(worker, LEFT_ROWS, count), block, n_left)


@kernel
def _sum_by_sorting(worker: Worker, count: int) -> None:
    sorter, codes, means = worker.sorter, worker.row_categories, _line(worker, MEAN, count)
    for j in range(count):
        codes[j], sorter.items[j], sorter.keys[j] = sorter.items[j], j, sort_key(means[j])
    call(worker.plan.sort, sorter, span_of(0, count))
    for line in range(MEAN):
        own, cumulative, so_far = _line(worker, line, count), _line(worker, LEFT_WEIGHT + line, count), 0.0
        for place in range(count):
            so_far += own[sorter.items[place]]
            cumulative[sorter.items[place]] = so_far
    for j in range(count):
        sorter.items[j] = codes[j]


@inline
def _score_cuts(worker: Worker, count: int) -> float:
    """Put each cut's gain in place of the means, and return the best."""
    weight, min_leaf, best = worker.weight, worker.plan.min_leaf, repeated(-np.inf, np.float64, 8)
    most_rows = (worker.n if min_leaf > 1 else count) - min_leaf
    for block in range(0, count, WIDE):
        left, n_left = (
            load(_line(worker, LEFT_WEIGHT, count), block, 8),
            load(_line(worker, LEFT_ROWS, count), block, 8),
        )
        sums = load(_line(worker, LEFT_RESIDUAL, count), block, 8)
        allowed = (counting(np.int64, 8) < count - block) & (n_left >= min_leaf) & (n_left <= most_rows)
        allowed &= maximum(minimum(left, weight - left), 0.0) >= worker.sapling.min_weight_leaf
        gains = where(allowed, sums * sums * weight / balance(left, weight), -np.inf)
        store(_line(worker, MEAN, count), block, gains)
        best = maximum(gains, best)
    return largest(best)


@inline
def _list_sides(worker: Worker, slot: Slot, count: int, needed: float) -> float:
    """Take the first cut that gains enough. Store each category as 2 * code + side, and return the left weight."""
    gains, n_left, chosen = _line(worker, MEAN, count), _line(worker, LEFT_ROWS, count), -1
    for block in range(0, count, WIDE):
        tied = bits(load(gains, block, 8) >= needed)
        while tied:
            j = block + lowest_bit(tied)
            chosen = j if chosen < 0 or n_left[j] < n_left[chosen] else chosen
            tied &= tied - 1
    for block in range(0, count, WIDE):
        sides = convert(load(n_left, block, 8) > n_left[chosen], np.int32)
        store(slot.listed, block, load(worker.sorter.items, block, 8) * 2 + sides)
    slot.n_listed = count
    return _line(worker, LEFT_WEIGHT, count)[chosen]


@routine
def scan_category_means(worker: Worker, number: int) -> None:
    slot = worker.slots[number]
    count = _total_by_category(worker, slot)
    slot.discount = discount(worker, count)
    if _line_up(worker, slot, count) - slot.discount < worker.gain - 2 * worker.tolerance:
        return
    if count <= ALL_PAIRS:
        _sum_by_pairs(worker, count)
    else:
        _sum_by_sorting(worker, count)
    best = _score_cuts(worker, count)
    if beats(worker, best - slot.discount, slot.order, 0):
        take(worker, best - slot.discount, number, 0, -1, _list_sides(worker, slot, count, best - worker.tolerance))


@routine
def write_listed(worker: Worker, unused: int) -> None:
    """Write the kept slot's subset, with its lighter side on the left, and give each row its side as its key."""
    slot, sides, left, count = worker.slots[KEPT], worker.category_places, worker.sorter.keys, 0
    swapped, any_missing = int(left_is_heavier(worker)), False
    if swapped:
        worker.left_weight = worker.weight - worker.left_weight
    for j in range(slot.n_listed):
        category, side = slot.listed[j] >> 1, slot.listed[j] & 1 ^ swapped
        sides[category], left[count] = side, category
        count, any_missing = count + 1 - side, any_missing | (category == 0)
    keys = slot.keys
    for i in range(worker.n):
        keys[i] = sides[keys[i]]
    worker.cut_key = 0
    write_record(worker, count, any_missing)
