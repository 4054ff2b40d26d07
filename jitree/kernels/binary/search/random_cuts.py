"""The search of extremely randomised trees, `splitter="random"`, on dense columns.

Each column gets one random split: a threshold that is uniform over its range in the node, or a random set of its
categories. The split is written as keys of 0 and 1, and the usual scan scores it.
"""

import numpy as np

from jitree.kernels.binary.categorical.totals import read_categories
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.column_draw import ColumnDraw, next_state
from jitree.kernels.binary.search.split_keys import MISSING_FIRST, MISSING_LAST, NO_MISSING, SplitKeys, reset_keys
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import STEP, scramble, uniform
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import CATEGORICAL


@inline
def free_keys(worker: Worker) -> SplitKeys:
    """Return whichever of the worker's first two split keys does not hold the best split.

    Two are enough for a search that finishes each column before it starts the next.
    """
    return worker.split_keys[int(worker.best.keys_number == 0)]


@inline
def draw_threshold(node: Node, draw: ColumnDraw, column: int, lowest: float, highest: float) -> float:
    """Return a random threshold in [lowest, highest), or `lowest` if the two are equal."""
    share = uniform(next_state(draw))
    threshold = lowest * (1 - share) + highest * share
    if not lowest <= threshold < highest:
        # The range is infinite, or its ends are neighbouring floats. Try a random row's value.
        threshold = cell(node.table.values, node.rows[int(share * node.n)], column)
    return threshold if lowest <= threshold < highest else lowest


@kernel
def _cut_numbers(node: Node, draw: ColumnDraw, split_keys: SplitKeys) -> bool:
    """Draw a threshold and a side for missing values, and write each row's side. Return whether the column varies."""
    table = node.table.values
    rows = node.rows
    values = split_keys.values
    keys = split_keys.keys
    lowest = np.inf
    highest = -np.inf
    any_missing = False
    for i in range(node.n):
        value = cell(table, rows[i], split_keys.column)
        values[i] = value
        lowest = value if value < lowest else lowest
        highest = value if value > highest else highest
        any_missing |= np.isnan(value)
    if lowest > highest or (lowest == highest and not any_missing):
        return False

    # If the known values are all equal, the only split sends them left and the missing values right.
    threshold = draw_threshold(node, draw, split_keys.column, lowest, highest)
    missing_left = any_missing and lowest < highest and uniform(next_state(draw)) < 0.5
    split_keys.threshold = threshold if lowest < highest else np.inf
    if any_missing:
        split_keys.missing = MISSING_FIRST if missing_left else MISSING_LAST
    else:
        split_keys.missing = NO_MISSING
    for i in range(node.n):
        # Every comparison with NaN is false, so these two forms differ only for missing values.
        keys[i] = values[i] > threshold if missing_left else not values[i] <= threshold
    return True


@kernel
def _cut_categories(node: Node, draw: ColumnDraw, split_keys: SplitKeys, categories: I32) -> bool:
    """Hash each category to a random value, cut those, and write each row's side. Return whether the column varies.

    `categories` has each row's category, with 0 for a missing value.
    """
    values = split_keys.values
    one_vs_rest = node.limits.one_vs_rest
    is_ordered = direction_of(node.limits, split_keys.column) != 0  # a constraint gives its two categories an order
    salt = 0 if is_ordered else scramble(next_state(draw))
    lowest = np.inf
    highest = -np.inf
    for i in range(node.n):
        values[i] = categories[i] if is_ordered else uniform(salt + categories[i] * STEP)
        if one_vs_rest and not (is_ordered or categories[i]):
            values[i] = 1.0  # missing values come last, so that they are never the one category
        lowest, highest = min(lowest, values[i]), max(highest, values[i])
    drawn = lowest + uniform(next_state(draw)) * (highest - lowest)
    threshold = drawn if drawn < highest and not one_vs_rest else lowest
    for i in range(node.n):
        split_keys.keys[i] = values[i] > threshold
    return lowest < highest


@routine
def search_random_group(worker: Worker, unused: int) -> None:
    """Offer one random split of each column in the group just drawn."""
    node = worker.node
    draw = worker.draw
    for place in range(draw.start, draw.end):
        split_keys = free_keys(worker)
        reset_keys(node, split_keys, draw.columns[place], place)
        if node.table.traits[split_keys.column] & CATEGORICAL:
            categories = read_categories(node, worker.categories, split_keys.column)
            varies = _cut_categories(node, draw, split_keys, categories)
        else:
            varies = _cut_numbers(node, draw, split_keys)
        if varies:
            split_keys.lowest = 0
            split_keys.highest = 1
            draw.saw_variation = True
            call(node.scans.scan, worker, split_keys.number)
