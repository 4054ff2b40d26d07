"""`splitter="random"`: one cut for each column, uniform over its values in the node, or a random set of categories."""

import numpy as np

from jitree.kernels.binary.categorical.ordered import read_categories
from jitree.kernels.binary.worker import MISSING_FIRST, MISSING_LAST, NO_MISSING, Slot, Worker
from jitree.kernels.random import STEP, scramble, uniform
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import CATEGORICAL


@inline
def _draw(worker: Worker) -> float:
    worker.state += STEP
    return uniform(worker.state)


@inline
def draw_threshold(worker: Worker, column: int, lowest: float, highest: float) -> float:
    share = _draw(worker)
    threshold = lowest * (1 - share) + highest * share
    if not lowest <= threshold < highest:  # an infinite range, or neighbouring floats
        threshold = cell(worker.plan.table, worker.rows[int(share * worker.n)], column)
    return threshold if lowest <= threshold < highest else lowest


@kernel
def _cut_numbers(worker: Worker, slot: Slot) -> bool:
    table, rows, values, keys = worker.plan.table, worker.rows, slot.values, slot.keys
    lowest, highest, any_missing = np.inf, -np.inf, False
    for i in range(worker.n):
        value = values[i] = cell(table, rows[i], slot.column)
        lowest, highest = value if value < lowest else lowest, value if value > highest else highest
        any_missing |= np.isnan(value)
    if lowest > highest or (lowest == highest and not any_missing):
        return False
    threshold = draw_threshold(worker, slot.column, lowest, highest)
    missing_left = any_missing and lowest < highest and _draw(worker) < 0.5
    slot.threshold = threshold if lowest < highest else np.inf
    slot.missing = (MISSING_FIRST if missing_left else MISSING_LAST) if any_missing else NO_MISSING
    for i in range(worker.n):
        keys[i] = values[i] > threshold if missing_left else not values[i] <= threshold
    return True


@kernel
def _cut_categories(worker: Worker, slot: Slot) -> bool:
    """Give each category a random value, and cut those."""
    categories, values = read_categories(worker, slot.column), slot.values
    if len(worker.plan.monotonic) and worker.plan.monotonic[slot.column]:  # two categories, which have an order
        salt, ordered = 0, True
    else:
        worker.state += STEP
        salt, ordered = scramble(worker.state), False
    lowest, highest = np.inf, -np.inf
    for i in range(worker.n):
        values[i] = categories[i] if ordered else uniform(salt + categories[i] * STEP)
        if worker.plan.one_vs_rest and not (ordered or categories[i]):  # missing values are never the one
            values[i] = 1.0
        lowest, highest = min(lowest, values[i]), max(highest, values[i])
    threshold = lowest + _draw(worker) * (highest - lowest)
    threshold = threshold if threshold < highest and not worker.plan.one_vs_rest else lowest
    for i in range(worker.n):
        slot.keys[i] = values[i] > threshold
    return lowest < highest


@routine
def search_random_group(worker: Worker, unused: int) -> None:
    plan = worker.plan
    for place in range(worker.group_start, worker.group_end):
        number = int(worker.best_slot == 0)  # two slots are enough: the best so far, and this one
        slot = worker.slots[number]
        slot.column, slot.order, slot.min_left = worker.columns[place], place, plan.min_leaf
        slot.lowest, slot.highest, slot.coarse, slot.derived = 0, 1, False, False
        if _cut_categories(worker, slot) if plan.traits[slot.column] & CATEGORICAL else _cut_numbers(worker, slot):
            worker.saw_variation = True
            call(plan.scan_residuals if worker.has_residuals else plan.scan_general, worker, number)
