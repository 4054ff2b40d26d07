"""Subsets of categories: put them in order by their mean response, and cut that order like a numeric column.

For one numeric target or two classes, the best subset is such a cut. With more sums, the response is each row's
projection on the direction in which the categories differ most. Missing values are one more category.
"""

import numpy as np

from jitree.kernels.binary.criteria.sums import contribution
from jitree.kernels.binary.worker import DETAILS, KEPT, SQUARED_ERROR, Slot, Worker
from jitree.kernels.binary.writing import claim, left_is_heavier
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import COARSE, MISSING, MOST_CODES
from jitree.kernels.table.sorting import sort_key, span_of
from jitree.kernels.tree.nodes import HEADER, MISSING_RIGHT, MISSING_SEEN, SUBSET

POWER_STEPS = 2
NOISY_BITS = 14  # rounded off a mean, so that equal means stay equal however the weights are scaled


@kernel
def read_categories(worker: Worker, column: int) -> I32:
    """Each row's category code plus 1, or 0 if it is missing."""
    plan, found, rows = worker.plan, worker.row_categories, worker.rows
    if len(plan.codes) and not plan.traits[column] & COARSE:
        codes, step = plan.codes[column * plan.column_step :], plan.row_step
        for i in range(worker.n):
            code = codes[rows[i] * step]
            found[i] = code * (code != MISSING)
    else:
        for i in range(worker.n):
            value = cell(plan.table, rows[i], column)
            found[i] = 0 if np.isnan(value) else int(value) + 1
    return found


@inline
def _sum_by_category(worker: Worker, categories: I32, pairs: F64) -> int:
    """Total (weight, response) pairs by category. List those present in the sorter's items, and return their number."""
    sums, present, count = worker.category_sums, worker.sorter.items, 0
    for i in range(worker.n):
        category = present[count] = categories[i]
        count += sums[2 * category] == 0
        sums[2 * category] += pairs[2 * i]
        sums[2 * category + 1] += pairs[2 * i + 1]
    return count


@kernel
def _project(worker: Worker, categories: I32) -> F64:
    """(weight, response) pairs along the categories' first principal component, found by power iteration."""
    direction, pairs, sums, n_outputs = worker.side_sums, worker.residuals, worker.category_sums, worker.plan.n_outputs
    heaviest = 0
    for j in range(worker.width):
        direction[j] = 0.01 / (j + 2)  # breaks the symmetry that could leave the start at right angles to the answer
        if worker.plan.criterion != SQUARED_ERROR and worker.totals[j] > worker.totals[heaviest] * (1 + 1e-10):
            heaviest = j  # under squared error the totals are only rounding error
    direction[heaviest] = 1.0
    for step in range(POWER_STEPS + 1):
        mean = 0.0
        for i in range(worker.n):
            pairs[2 * i], pairs[2 * i + 1] = worker.pairs[2 * i], 0.0
            for output in range(n_outputs):
                j, amount = contribution(worker, i, output)
                pairs[2 * i + 1] += amount * direction[j]
            mean += pairs[2 * i + 1] / worker.weight
        if step == POWER_STEPS or worker.width <= 1 + (worker.plan.n_classes > 0):
            break
        count = _sum_by_category(worker, categories, pairs)
        for j in range(worker.width):
            direction[j] = 0.0
        for i in range(worker.n):
            score = sums[2 * categories[i] + 1] / sums[2 * categories[i]] - mean
            for output in range(n_outputs):
                j, amount = contribution(worker, i, output)
                direction[j] += amount / worker.weight * score
        for place in range(count):
            sums[2 * worker.sorter.items[place]] = sums[2 * worker.sorter.items[place] + 1] = 0.0
    return pairs


@inline
def _write_keys(worker: Worker, slot: Slot, categories: I32, count: int) -> None:
    places, keys = worker.category_places, slot.keys
    for place in range(count):
        places[worker.sorter.items[place]] = place
    slot.coarse = slot.derived = count > MOST_CODES
    if slot.coarse:
        for i in range(worker.n):
            slot.values[i] = places[categories[i]]
            keys[i] = places[categories[i]] * MOST_CODES // count | 1
        slot.lowest, slot.highest = 1, (count - 1) * MOST_CODES // count | 1
    else:
        for i in range(worker.n):
            keys[i] = places[categories[i]]
        slot.lowest, slot.highest = 0, count - 1


@kernel
def _order(worker: Worker, slot: Slot) -> int:
    """Give the slot keys in the order of the categories' means, and return how many categories there are."""
    sorter, sums = worker.sorter, worker.category_sums
    categories = read_categories(worker, slot.column)
    count = _sum_by_category(
        worker, categories, worker.residuals if worker.has_residuals else _project(worker, categories)
    )
    if not worker.plan.in_forest:  # the sort is stable, so categories with equal means will stay in their own order
        for place in range(count):
            sorter.keys[place] = sorter.items[place]
        call(worker.plan.sort, sorter, span_of(0, count))
    constrained = len(worker.plan.monotonic) > 0 and worker.plan.monotonic[slot.column] != 0
    for place in range(count):
        category = sorter.items[place]
        sorter.keys[place] = (
            sort_key(sums[2 * category + 1] / sums[2 * category]) + (1 << NOISY_BITS - 1)
        ) >> NOISY_BITS
        if constrained:  # the two categories keep their order, with missing values between them
            sorter.keys[place] = 2 * category if category else 3
        sums[2 * category] = sums[2 * category + 1] = 0.0
    call(worker.plan.sort, sorter, span_of(0, count))
    _write_keys(worker, slot, categories, count)
    return count


@routine
def order_categories(worker: Worker, number: int) -> None:
    _order(worker, worker.slots[number])


@inline
def discount(worker: Worker, n_categories: int) -> float:
    """What a forest takes off a subset's gain before it compares columns.

    Each category is a parameter that can fit noise. In a column unrelated to the target, one removes on average
    1 / (rows - 1) of the node's loss. A cut has two parameters, so only the rest are charged for.
    """
    return worker.plan.discounts_subsets * (n_categories - 2) * worker.loss / (worker.n - 1)


@routine
def search_discounted(worker: Worker, number: int) -> None:
    """Order the slot's categories and finish its search at once, against a best gain that is raised meanwhile."""
    plan, slot, before = worker.plan, worker.slots[number], worker.gain
    slot.discount = discount(worker, _order(worker, slot))
    worker.gain += slot.discount
    call(plan.scan_residuals if worker.has_residuals else plan.scan_general, worker, number)
    if slot.bound > -np.inf:
        call(plan.refine_residuals if worker.has_residuals else plan.refine_general, worker, number)
    worker.gain = worker.gain - slot.discount if worker.best_slot == number else before
    slot.lowest = slot.highest = 0
    slot.bound = -np.inf


@kernel
def _swap_sides(worker: Worker, slot: Slot) -> None:
    keys, cut_key = slot.keys, worker.cut_key
    for i in range(worker.n):
        keys[i] = keys[i] <= cut_key
    worker.cut_key, worker.left_weight = 0, worker.weight - worker.left_weight


@inline
def write_record(worker: Worker, count: int, any_missing: bool) -> None:
    """Write the test that sends left the `count` categories in the sorter's keys."""
    sapling, left, node, ascending = worker.sapling, worker.sorter.keys, worker.node, True
    for place in range(1, count):
        ascending &= left[place - 1] < left[place]
    if not ascending:
        call(worker.plan.sort, worker.sorter, span_of(0, count))
    first = int(left[0] == 0)  # missing values are a flag, not a listed category
    goes_right = first == 0 if any_missing else not left_is_heavier(worker)
    start = claim(sapling, DETAILS, HEADER + count - first)
    sapling.details[start], sapling.details[start + 1] = HEADER + count - first, count - first
    for place in range(first, count):
        sapling.details[start + HEADER + place - first] = left[place] - 1
    sapling.detail[node], sapling.threshold[node] = start, np.nan
    sapling.rule[node] = SUBSET | MISSING_SEEN * any_missing | MISSING_RIGHT * goes_right


@kernel
def write_left_categories(worker: Worker) -> None:
    """Write the test that lists the categories of the rows that go left, as the kept slot has them."""
    slot, sorter, seen, cut_key = worker.slots[KEPT], worker.sorter, worker.category_sums, worker.cut_key
    categories, keys = read_categories(worker, slot.column), slot.keys
    count, any_missing = 0, False
    for i in range(worker.n):
        category, goes_left = categories[i], keys[i] <= cut_key
        sorter.keys[count] = category
        count += goes_left & (seen[category] == 0)
        seen[category] = goes_left
        any_missing |= category == 0
    for place in range(count):
        seen[sorter.keys[place]] = 0.0
    write_record(worker, count, any_missing)


@routine
def write_subset(worker: Worker, unused: int) -> None:
    """List the lighter side, so that a category that the node never saw takes the heavier one."""
    slot, monotonic = worker.slots[KEPT], worker.plan.monotonic
    if left_is_heavier(worker) and not (len(monotonic) and monotonic[slot.column]):
        _swap_sides(worker, slot)
    write_left_categories(worker)
