"""The best subset of categories under absolute error, which ordering them by their medians can miss.

The two sides predict some pair of the node's targets, a <= b, and each category joins the side that costs it less. So
we look for the pair with the least Σ min(loss(a), loss(b)) over the categories. Each category's loss is convex, so
the best b never falls as a rises, and halving the range of a finds every best b in m log m tries for m targets.
"""

import numpy as np

from jitree.kernels.binary.categorical.ordered import order_by_totals
from jitree.kernels.binary.categorical.totals import CategoryScratch, add_to_totals, read_categories, zeroed_totals
from jitree.kernels.binary.criteria.ranked_targets import MedianScratch
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import load, repeated, store, total
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.words import bit_length

MOST_LOSSES = 1 << 20  # categories times guesses; past this, the guesses are quantiles and not every target
FEWEST_GUESSES = 8


@kernel
def _number_categories(categories: CategoryScratch, n: int) -> int:
    """Give each of the node's categories a place, and return how many there are."""
    places = categories.places
    listed = categories.listed
    of_row = categories.of_row
    count = 0
    for i in range(n):
        place = places[of_row[i]]  # perhaps left by another node
        if place >= count or listed[place] != of_row[i]:
            places[of_row[i]], listed[count], count = count, of_row[i], count + 1
    return count


@kernel
def _tabulate_losses(node: Node, medians: MedianScratch, categories: CategoryScratch, width: int) -> int:
    """For each guess, every category's loss less a constant of its own. Return the number of guesses."""
    n = node.n
    pairs = node.pairs
    places = categories.places
    of_row = categories.of_row
    slopes = medians.slopes
    offsets = medians.offsets
    values = node.ranked.values
    n_values = 1
    slopes[:width] = offsets[:width] = 0.0
    for i in range(n):
        medians.by_rank[node.ranked.ranks[i]] = i
        slopes[places[of_row[i]]] -= pairs[2 * i]
        n_values += i > 0 and values[i] != values[i - 1]
    most = max(MOST_LOSSES // width, FEWEST_GUESSES)
    count = 0
    apart = 1 if n_values <= most else (n + most - 1) // most
    next_rank = 0
    for rank in range(n):
        i = medians.by_rank[rank]
        value = values[rank]
        if rank >= next_rank and (count == 0 or value != medians.guesses[count - 1]):
            for block in range(0, width, 8):
                store(medians.losses, count * width + block, load(slopes, block, 8) * value + load(offsets, block, 8))
            medians.guesses[count] = value
            count = count + 1
            next_rank = rank + apart
        slopes[places[of_row[i]]] += 2 * pairs[2 * i]
        offsets[places[of_row[i]]] -= 2 * pairs[2 * i] * value
    return count


@inline
def _pair_loss(losses: F64, width: int, a: int, b: int) -> float:
    summed = repeated(0.0, np.float64, 8)
    for block in range(0, width, 8):
        summed += min(load(losses, b * width + block, 8), load(losses, a * width + block, 8))
    return total(summed)


@kernel
def _best_pair(medians: MedianScratch, width: int, count: int, tolerance: float) -> tuple[int, int]:
    partners = medians.partners
    least = np.inf
    best = (0, 0)
    step = 1 << (bit_length(count) - 1)
    while step:
        for a in range(step - 1, count, 2 * step):
            first = max(partners[a - step] if a >= step else 0, a)
            last = partners[a + step] if a + step < count else count - 1
            own = np.inf
            for b in range(first, max(first, last) + 1):
                loss = _pair_loss(medians.losses, width, a, b)
                if loss < own - tolerance:
                    own = loss
                    partners[a] = b
            if own < least - tolerance:
                least = own
                best = (a, partners[a])
        step >>= 1
    return best


@routine
def order_by_nearer_median(worker: Worker, number: int) -> None:
    """Order the categories by how much their rows prefer a to b. The best subset is a cut of that order."""
    node = worker.node
    medians = worker.medians
    categories = worker.categories
    split_keys = worker.split_keys[number]
    of_row = read_categories(node, categories, split_keys.column)
    width = (_number_categories(categories, node.n) + 7) & -8
    a, b = _best_pair(medians, width, _tabulate_losses(node, medians, categories, width), node.tolerance)
    totals = zeroed_totals(categories.totals, of_row, node.n)
    count = 0
    for i in range(node.n):
        value = node.ranked.values[node.ranked.ranks[i]]
        weight = node.pairs[2 * i]
        preference = abs(value - medians.guesses[a]) - abs(value - medians.guesses[b])
        count = add_to_totals(totals, categories.listed, count, of_row[i], weight, weight * preference)
    order_by_totals(node, split_keys, categories, worker.sorter, count)
