"""Subsets of categories: put them in order by their mean response, and cut that order like a numeric column.

For one numeric target or two classes, the best subset is such a cut. With more sums, the response is each row's
projection on the direction in which the categories differ most. Missing values are one more category.
"""

import numpy as np

from jitree.kernels.binary.categorical.totals import (
    CategoryScratch,
    add_to_totals,
    read_categories,
    sort_listed,
    zeroed_totals,
)
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node, contribution
from jitree.kernels.binary.search.split_keys import SplitKeys, mark_searched
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import choose
from jitree.kernels.table.ranking import MOST_CODES
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key

POWER_STEPS = 2
NOISY_BITS = 14  # rounded off a mean, so that equal means stay equal however the weights are scaled


@inline
def _total_responses(node: Node, categories: CategoryScratch) -> tuple[int, float]:
    """Add the rows' weights and projections to their categories' totals. Return how many there are, and the mean."""
    of_row = categories.of_row
    listed = categories.listed
    totals = categories.totals
    direction = categories.direction
    pairs = node.pairs
    weight = node.weight
    n_outputs = node.targets.n_outputs
    count = 0
    mean = 0.0
    for i in range(node.n):
        j, amount = contribution(node, i, 0)
        response = amount * direction[j]
        for output in range(1, n_outputs):
            j, amount = contribution(node, i, output)
            response += amount * direction[j]
        mean += response / weight
        count = add_to_totals(totals, listed, count, of_row[i], pairs[2 * i], response)
    return count, mean


@inline
def start_direction(node: Node, direction: F64) -> None:
    heaviest = 0
    masses = node.masses
    for j in range(node.n_sums):
        direction[j] = 0.01 / (j + 2)  # breaks the symmetry that could leave the start at right angles to the answer
        heaviest = choose(masses[j] > masses[heaviest] * (1 + 1e-10), j, heaviest)
    direction[heaviest] = 1.0


@inline
def rounded_key(mean: float) -> int:
    return (sort_key(mean) + (1 << NOISY_BITS - 1)) >> NOISY_BITS


@kernel
def _project(node: Node, categories: CategoryScratch, column: int) -> int:
    """Total responses along the categories' first principal component, by power iteration. Return their number."""
    of_row = read_categories(node, categories, column)
    direction = categories.direction
    totals = zeroed_totals(categories.totals, of_row, node.n)
    weight = node.weight
    n_outputs = node.targets.n_outputs
    start_direction(node, direction)
    steps = POWER_STEPS if node.n_sums > 1 + (node.targets.n_classes > 0) else 0
    while True:
        count, mean = _total_responses(node, categories)
        if not steps:
            return count
        direction[: node.n_sums] = 0.0
        steps = steps - 1
        for i in range(node.n):
            score = totals[2 * of_row[i] + 1] / totals[2 * of_row[i]] - mean
            for output in range(n_outputs):
                j, amount = contribution(node, i, output)
                direction[j] += amount / weight * score
        zeroed_totals(totals, categories.listed, count)


@inline
def _write_keys(split_keys: SplitKeys, categories: CategoryScratch, n: int, count: int) -> None:
    places = categories.places
    of_row = categories.of_row
    keys = split_keys.keys
    split_keys.coarse = split_keys.derived = count > MOST_CODES
    if split_keys.coarse:
        for i in range(n):
            split_keys.values[i], keys[i] = places[of_row[i]], places[of_row[i]] * MOST_CODES // count | 1
        split_keys.lowest, split_keys.highest = 1, (count - 1) * MOST_CODES // count | 1
    else:
        for i in range(n):
            keys[i] = places[of_row[i]]
        split_keys.lowest, split_keys.highest = 0, count - 1


@kernel
def order_by_totals(node: Node, split_keys: SplitKeys, categories: CategoryScratch, sorter: Sorter, count: int) -> None:
    """Write the split keys in the order of the listed categories' means."""
    totals = categories.totals
    constrained = direction_of(node.limits, split_keys.column) != 0
    if node.limits.stable_ties:
        sort_listed(categories.listed, count, sorter)
    for place in range(count):
        category = sorter.items[place] = categories.listed[place]
        key = rounded_key(totals[2 * category + 1] / totals[2 * category])
        # Under a constraint the two categories keep their order, with missing values between them.
        sorter.keys[place] = (2 * category if category else 3) if constrained else key
    sort_between(sorter, 0, count)
    for place in range(count):
        categories.places[sorter.items[place]] = place
    _write_keys(split_keys, categories, node.n, count)


@routine
def order_categories(worker: Worker, number: int) -> None:
    node = worker.node
    split_keys = worker.split_keys[number]
    categories = worker.categories
    order_by_totals(node, split_keys, categories, worker.sorter, _project(node, categories, split_keys.column))


@inline
def discount(node: Node, n_categories: int) -> float:
    """What a forest takes off a subset's gain before it compares columns.

    Each category is a parameter that can fit noise. In a column unrelated to the target, one removes on average
    1 / (rows - 1) of the node's loss. A cut has two parameters, so only the rest are charged for.
    """
    return node.limits.discount_subsets * (n_categories - 2) * node.loss / (node.n - 1)


@routine
def search_discounted(worker: Worker, number: int) -> None:
    """Order the column's categories and finish its search at once, against a best gain that is raised meanwhile."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    before = worker.best.gain
    count = _project(node, worker.categories, split_keys.column)
    order_by_totals(node, split_keys, worker.categories, worker.sorter, count)
    split_keys.discount = discount(node, count)
    best.gain += split_keys.discount
    call(node.scans.scan, worker, number)
    if split_keys.bound > -np.inf:
        call(node.scans.refine, worker, number)
    best.gain = best.gain - split_keys.discount if best.keys_number == number else before
    mark_searched(split_keys)
