"""`splitter="random"`: one cut for each column, uniform over its values in the node, or a random set of categories."""

import numpy as np

from jitree.kernels.binary.categorical.totals import read_categories
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.column_draw import ColumnDraw, next_state
from jitree.kernels.binary.search.slots import MISSING_FIRST, MISSING_LAST, NO_MISSING, Slot, open_slot
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import STEP, scramble, uniform
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import CATEGORICAL


@inline
def draw_threshold(node: Node, draw: ColumnDraw, column: int, lowest: float, highest: float) -> float:
    share = uniform(next_state(draw))
    threshold = lowest * (1 - share) + highest * share
    if not lowest <= threshold < highest:  # an infinite range, or neighbouring floats
        threshold = cell(node.table.values, node.rows[int(share * node.n)], column)
    return threshold if lowest <= threshold < highest else lowest


@kernel
def _cut_numbers(node: Node, draw: ColumnDraw, slot: Slot) -> bool:
    table = node.table.values
    rows = node.rows
    values = slot.values
    keys = slot.keys
    lowest = np.inf
    highest = -np.inf
    any_missing = False
    for i in range(node.n):
        value = values[i] = cell(table, rows[i], slot.column)
        lowest = value if value < lowest else lowest
        highest = value if value > highest else highest
        any_missing |= np.isnan(value)
    if lowest > highest or (lowest == highest and not any_missing):
        return False
    threshold = draw_threshold(node, draw, slot.column, lowest, highest)
    missing_left = any_missing and lowest < highest and uniform(next_state(draw)) < 0.5
    slot.threshold = threshold if lowest < highest else np.inf
    slot.missing = (MISSING_FIRST if missing_left else MISSING_LAST) if any_missing else NO_MISSING
    for i in range(node.n):
        keys[i] = values[i] > threshold if missing_left else not values[i] <= threshold
    return True


@kernel
def _cut_categories(node: Node, draw: ColumnDraw, slot: Slot, categories: I32) -> bool:
    """Give each category a random value, and cut those."""
    values = slot.values
    one_vs_rest = node.limits.one_vs_rest
    lowest = np.inf
    highest = -np.inf
    ordered = direction_of(node.limits, slot.column) != 0  # two categories, which then have an order
    salt = 0 if ordered else scramble(next_state(draw))
    for i in range(node.n):
        values[i] = categories[i] if ordered else uniform(salt + categories[i] * STEP)
        if one_vs_rest and not (ordered or categories[i]):  # missing values are never the one
            values[i] = 1.0
        lowest, highest = min(lowest, values[i]), max(highest, values[i])
    threshold = lowest + uniform(next_state(draw)) * (highest - lowest)
    threshold = threshold if threshold < highest and not one_vs_rest else lowest
    for i in range(node.n):
        slot.keys[i] = values[i] > threshold
    return lowest < highest


@routine
def search_random_group(worker: Worker, unused: int) -> None:
    node = worker.node
    draw = worker.draw
    for place in range(draw.start, draw.end):
        slot = worker.slots[int(worker.best.slot == 0)]  # two slots are enough: the best so far, and this one
        open_slot(node, slot, draw.columns[place], place)
        if node.table.traits[slot.column] & CATEGORICAL:
            varies = _cut_categories(node, draw, slot, read_categories(node, worker.categories, slot.column))
        else:
            varies = _cut_numbers(node, draw, slot)
        if varies:
            slot.lowest = 0
            slot.highest = 1
            draw.saw_variation = True
            call(node.scans.scan, worker, slot.number)
