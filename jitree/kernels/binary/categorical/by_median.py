"""The best subset of categories under absolute error, which ordering them by their medians can miss.

The two sides predict some pair of the node's targets, a <= b, and each category joins the side that costs it less. So
the search is for the pair with the least Σ min(loss(a), loss(b)) over the categories. The targets tried as a and b are
called *guesses*. Each category's loss is convex, so the best b never falls as a rises. Divide and conquer on the range
of a therefore finds every a's best b in m log m tries, for m guesses.

The table of losses has a line for each guess. Its `width` is the number of categories, padded to whole vectors.
"""

import numpy as np

from jitree.kernels.binary.categorical.ordered import order_by_totals
from jitree.kernels.binary.categorical.totals import CategoryScratch, add_to_totals, read_categories, zeroed_totals
from jitree.kernels.binary.criteria.ranked_targets import MedianScratch
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import broadcast, load, store, total
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.words import bit_length

MOST_LOSSES = 1 << 20  # the most categories times guesses; past this, the guesses are quantiles and not every target
FEWEST_GUESSES = 8  # there is room for this many, however many categories there are


@kernel
def _number_categories(categories: CategoryScratch, n: int) -> int:
    """List the categories of the `n` rows, give each its place in that list, and return how many there are."""
    places = categories.places
    listed = categories.listed
    of_row = categories.of_row
    count = 0
    for i in range(n):
        category = of_row[i]
        # `places` is never cleared, so a place is trusted only if the list confirms it, as in a sparse set.
        place = places[category]
        if place >= count or listed[place] != category:
            places[category] = count
            listed[count] = category
            count += 1
    return count


@inline
def _ranks_per_guess(n: int, n_distinct: int, width: int) -> int:
    """Return how far apart the guesses must be among the `n` ranked targets, for their losses to have room."""
    most_guesses = max(MOST_LOSSES // width, FEWEST_GUESSES)
    return 1 if n_distinct <= most_guesses else (n + most_guesses - 1) // most_guesses  # rounded up


@kernel
def _tabulate_losses(node: Node, medians: MedianScratch, categories: CategoryScratch, width: int) -> int:
    """Choose the guesses, store every category's loss about each, and return the number of guesses.

    A category's loss about g is g (2 Σ w below g - Σ w) - 2 Σ w y below g + Σ w y. The last term is the same for every
    guess, and is left out. The rest is slope * g + offset, where both change as g passes each of the category's rows.
    """
    n = node.n
    pairs = node.pairs
    places = categories.places
    of_row = categories.of_row
    slopes = medians.slopes
    offsets = medians.offsets
    values = node.ranked.values
    slopes[:width] = offsets[:width] = 0.0
    n_distinct = 1
    for i in range(n):
        medians.row_of_rank[node.ranked.ranks[i]] = i
        slopes[places[of_row[i]]] -= pairs[2 * i]
        n_distinct += i > 0 and values[i] != values[i - 1]  # here `i` serves as a rank

    ranks_per_guess = _ranks_per_guess(n, n_distinct, width)
    n_guesses = 0
    next_rank = 0
    for rank in range(n):
        i = medians.row_of_rank[rank]
        value = values[rank]
        if rank >= next_rank and (n_guesses == 0 or value != medians.guesses[n_guesses - 1]):
            for block in range(0, width, 8):
                losses = load(slopes, block, 8) * value + load(offsets, block, 8)
                store(medians.losses, n_guesses * width + block, losses)
            medians.guesses[n_guesses] = value
            n_guesses += 1
            next_rank = rank + ranks_per_guess
        slopes[places[of_row[i]]] += 2 * pairs[2 * i]
        offsets[places[of_row[i]]] -= 2 * pairs[2 * i] * value
    return n_guesses


@inline
def _pair_loss(losses: F64, width: int, a: int, b: int) -> float:
    """Return the total loss if each category takes whichever of two guesses costs it less."""
    summed = broadcast(0.0, np.float64, 8)
    for block in range(0, width, 8):
        summed += min(load(losses, b * width + block, 8), load(losses, a * width + block, 8))
    return total(summed)


@kernel
def _best_pair(medians: MedianScratch, width: int, n_guesses: int, tolerance: float) -> tuple[int, int]:
    """Return the indices a <= b of the two guesses with the least `_pair_loss`.

    Each round halves `step`, and solves the a's that lie midway between those already solved. The best b's of the two
    neighbours, a - step and a + step, bound the range that has to be searched.
    """
    best_upper = medians.best_upper
    least_loss = np.inf
    best_pair = (0, 0)
    step = 1 << (bit_length(n_guesses) - 1)
    while step:
        for a in range(step - 1, n_guesses, 2 * step):
            first_b = max(best_upper[a - step] if a >= step else 0, a)
            last_b = best_upper[a + step] if a + step < n_guesses else n_guesses - 1
            least_loss_of_a = np.inf
            for b in range(first_b, max(first_b, last_b) + 1):
                loss = _pair_loss(medians.losses, width, a, b)
                if loss < least_loss_of_a - tolerance:
                    least_loss_of_a = loss
                    best_upper[a] = b
            if least_loss_of_a < least_loss - tolerance:
                least_loss = least_loss_of_a
                best_pair = (a, best_upper[a])
        step >>= 1
    return best_pair


@routine
def order_by_nearer_median(worker: Worker, number: int) -> None:
    """Rewrite the numbered split keys in an order that has the best subset as one of its cuts, for the caller to scan.

    The order is by how much more the best pair's lower guess costs a category than its upper, for each unit of weight.
    """
    node = worker.node
    medians = worker.medians
    categories = worker.categories
    split_keys = worker.split_keys[number]
    of_row = read_categories(node, categories, split_keys.column)
    width = (_number_categories(categories, node.n) + 7) & -8  # rounded up to whole vectors
    n_guesses = _tabulate_losses(node, medians, categories, width)
    a, b = _best_pair(medians, width, n_guesses, node.tolerance)

    totals = zeroed_totals(categories.totals, of_row, node.n)
    count = 0
    for i in range(node.n):
        value = node.ranked.values[node.ranked.ranks[i]]
        weight = node.pairs[2 * i]
        extra_cost = abs(value - medians.guesses[a]) - abs(value - medians.guesses[b])
        count = add_to_totals(totals, categories.listed, count, of_row[i], weight, weight * extra_cost)
    order_by_totals(node, split_keys, categories, worker.sorter, count)
