"""Subsets of categories for any criterion: put the categories in order, and cut that order like a numeric column.

The order is that of the categories' mean *responses*. With one numeric target or two classes, the response is the
target itself, and the best subset is always a cut of that order. With more classes or outputs, the order is a
heuristic. A row's response is then its projection on the direction in which the categories differ most, which is the
first principal component of their means. Missing values are one more category.
"""

import numpy as np

from jitree.kernels.binary.categorical.totals import (
    MISSING_CATEGORY,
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

POWER_STEPS = 2  # the steps of power iteration that find the principal component
NOISY_BITS = 14  # this many bits are rounded off a mean, so that equal means stay equal however the weights are scaled
_TIE_FACTOR = 1 + 1e-10  # a mass is the larger of two only if it is over this multiple of the other


@inline
def start_direction(node: Node, direction: F64) -> None:
    """Set the first guess at the principal component: nearly the axis of the sum that has the largest mass."""
    heaviest = 0
    masses = node.masses
    for j in range(node.n_sums):
        # Small, unequal values break any symmetry that could leave the start at right angles to the answer.
        direction[j] = 0.01 / (j + 2)
        heaviest = choose(masses[j] > masses[heaviest] * _TIE_FACTOR, j, heaviest)
    direction[heaviest] = 1.0


@inline
def _total_responses(node: Node, categories: CategoryScratch) -> tuple[int, float]:
    """Add each row's weight, and its weighted response along the current direction, to its category's totals.

    List the categories that are present. Return their number, and the node's mean response.
    """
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


@kernel
def _project(node: Node, categories: CategoryScratch, column: int) -> int:
    """List the column's categories, total their responses along the principal component, and return their number.

    Each step of power iteration multiplies the direction by the weighted covariance of the categories' means.
    """
    of_row = read_categories(node, categories, column)
    direction = categories.direction
    totals = zeroed_totals(categories.totals, of_row, node.n)
    weight = node.weight
    n_outputs = node.targets.n_outputs
    start_direction(node, direction)
    # The shares of the classes add up to 1, which takes away a dimension. One dimension needs no search.
    n_dimensions = node.n_sums - 1 if node.targets.n_classes > 0 else node.n_sums
    steps_left = POWER_STEPS if n_dimensions > 1 else 0
    while True:
        count, node_mean = _total_responses(node, categories)
        if not steps_left:
            return count
        steps_left -= 1
        direction[: node.n_sums] = 0.0
        for i in range(node.n):
            category_mean = totals[2 * of_row[i] + 1] / totals[2 * of_row[i]]
            deviation = category_mean - node_mean
            for output in range(n_outputs):
                j, amount = contribution(node, i, output)
                direction[j] += amount / weight * deviation
        zeroed_totals(totals, categories.listed, count)


@inline
def rounded_key(mean: float) -> int:
    """Return the mean's sort key, rounded to the nearest without its last `NOISY_BITS` bits."""
    half = 1 << (NOISY_BITS - 1)
    return (sort_key(mean) + half) >> NOISY_BITS


@inline
def _constrained_key(category: int) -> int:
    """Return a sort key that keeps a constrained column's two categories in order, with missing values between them."""
    return 3 if category == MISSING_CATEGORY else 2 * category


@inline
def _coarse_key(place: int, count: int) -> int:
    """Scale a place among `count` to a key. The key is odd, which says that it may stand for several places."""
    return (place * MOST_CODES // count) | 1


@inline
def _write_keys(split_keys: SplitKeys, categories: CategoryScratch, n: int, count: int) -> None:
    """Make each row's key its category's place in the order. With too many places, those become the exact values."""
    places = categories.places
    of_row = categories.of_row
    keys = split_keys.keys
    split_keys.coarse = split_keys.derived = count > MOST_CODES
    if split_keys.coarse:
        for i in range(n):
            place = places[of_row[i]]
            split_keys.values[i] = place
            keys[i] = _coarse_key(place, count)
        split_keys.lowest, split_keys.highest = 1, _coarse_key(count - 1, count)
    else:
        for i in range(n):
            keys[i] = places[of_row[i]]
        split_keys.lowest, split_keys.highest = 0, count - 1


@kernel
def order_by_totals(node: Node, split_keys: SplitKeys, categories: CategoryScratch, sorter: Sorter, count: int) -> None:
    """Rewrite the split keys in the order of the mean responses in the totals of the `count` listed categories."""
    totals = categories.totals
    constrained = direction_of(node.limits, split_keys.column) != 0
    if node.limits.stable_ties:
        sort_listed(categories.listed, count, sorter)
    for place in range(count):
        category = categories.listed[place]
        sorter.items[place] = category
        mean_key = rounded_key(totals[2 * category + 1] / totals[2 * category])
        sorter.keys[place] = _constrained_key(category) if constrained else mean_key
    sort_between(sorter, 0, count)
    for place in range(count):
        categories.places[sorter.items[place]] = place
    _write_keys(split_keys, categories, node.n, count)


@routine
def order_categories(worker: Worker, number: int) -> None:
    """Rewrite the numbered split keys in the order of their categories' mean responses, for the caller to scan."""
    node = worker.node
    split_keys = worker.split_keys[number]
    categories = worker.categories
    count = _project(node, categories, split_keys.column)
    order_by_totals(node, split_keys, categories, worker.sorter, count)


@inline
def discount(node: Node, n_categories: int) -> float:
    """Return what is taken off a subset's gain before columns are compared. It is 0 without `discount_subsets`.

    Each category is a parameter that can fit noise. In a column unrelated to the target, each removes on average
    1 / (rows - 1) of the node's loss. A numeric cut has two parameters too, so only the others are charged for.
    """
    n_charged = n_categories - 2 if node.limits.discount_subsets else 0
    return n_charged * node.loss / (node.n - 1)


@routine
def search_discounted(worker: Worker, number: int) -> None:
    """Order the categories as `order_categories` does, and offer the best cut of that order less its `discount`.

    The scan and the refinement know nothing of discounts. So both are run here, while the best gain is raised by it.
    """
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    gain_before = best.gain
    count = _project(node, worker.categories, split_keys.column)
    order_by_totals(node, split_keys, worker.categories, worker.sorter, count)
    split_keys.discount = discount(node, count)
    best.gain += split_keys.discount
    call(node.scans.scan, worker, number)
    if split_keys.bound > -np.inf:
        call(node.scans.refine, worker, number)
    has_won = best.keys_number == number
    best.gain = best.gain - split_keys.discount if has_won else gain_before
    mark_searched(split_keys)
