"""The best subset of categories under absolute error, which ordering them by their medians can miss.

The two sides predict some pair of the node's targets, a <= b, and each category joins the side that costs it less. So
we look for the pair with the least Σ min(loss(a), loss(b)) over the categories. Each category's loss is convex, so
the best b never falls as a rises, and halving the range of a finds every best b in m log m tries for m targets.
"""

import numpy as np

from jitree.kernels.binary.categorical.ordered import read_categories
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import load, minimum, repeated, store, total
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import bit_length

MOST_LOSSES = 1 << 20  # categories times guesses; past this, the guesses are quantiles and not every target
FEWEST_GUESSES = 8


@kernel
def _number_categories(worker: Worker, categories: I32) -> int:
    """Replace each row's category by its number among those in the node, and return how many there are."""
    numbers, present, count = worker.category_places, worker.sorter.items, 0
    for i in range(worker.n):
        number = numbers[categories[i]]  # perhaps left by another node
        if number >= count or present[number] != categories[i]:
            number = numbers[categories[i]] = count
            present[count] = categories[i]
            count += 1
        categories[i] = number
    return count


@kernel
def _tabulate_losses(worker: Worker, categories: I32, width: int) -> int:
    """For each guess, every category's loss less a constant of its own. Return the number of guesses."""
    medians, n, pairs = worker.medians, worker.n, worker.pairs
    slopes, offsets, values = medians.losses, medians.losses[width:], medians.values
    for j in range(2 * width):
        slopes[j] = 0.0
    n_values = 1
    for i in range(n):
        medians.by_rank[worker.labels[i]] = i
        slopes[categories[i]] -= pairs[2 * i]
        n_values += i > 0 and values[i] != values[i - 1]
    most = max(MOST_LOSSES // width, FEWEST_GUESSES)
    count, apart, next_rank = 0, 1 if n_values <= most else (n + most - 1) // most, 0
    for rank in range(n):
        i, value = medians.by_rank[rank], values[rank]
        if rank >= next_rank and (count == 0 or value != medians.guesses[count - 1]):
            line = medians.losses[(2 + count) * width :]
            for block in range(0, width, 8):
                store(line, block, load(slopes, block, 8) * value + load(offsets, block, 8))
            medians.guesses[count], count, next_rank = value, count + 1, rank + apart
        slopes[categories[i]] += 2 * pairs[2 * i]
        offsets[categories[i]] -= 2 * pairs[2 * i] * value
    return count


@inline
def _pair_loss(worker: Worker, width: int, a: int, b: int) -> float:
    losses, summed = worker.medians.losses[2 * width :], repeated(0.0, np.float64, 8)
    for block in range(0, width, 8):
        summed += minimum(load(losses, a * width + block, 8), load(losses, b * width + block, 8))
    return total(summed)


@kernel
def _best_pair(worker: Worker, width: int, count: int) -> tuple[int, int]:
    partners, least, best, step = worker.medians.partners, np.inf, (0, 0), 1 << (bit_length(count) - 1)
    while step:
        for a in range(step - 1, count, 2 * step):
            first = max(partners[a - step] if a >= step else 0, a)
            last, own = partners[a + step] if a + step < count else count - 1, np.inf
            for b in range(first, max(first, last) + 1):
                loss = _pair_loss(worker, width, a, b)
                if loss < own - worker.tolerance:
                    own, partners[a] = loss, b
            if own < least - worker.tolerance:
                least, best = own, (a, partners[a])
        step >>= 1
    return best


@routine
def order_by_nearer_median(worker: Worker, number: int) -> None:
    """Order the categories by how much their rows prefer a to b. The best subset is a cut of that order."""
    medians, categories = worker.medians, read_categories(worker, worker.slots[number].column)
    width = (_number_categories(worker, categories) + 7) & -8
    a, b = _best_pair(worker, width, _tabulate_losses(worker, categories, width))
    for i in range(worker.n):
        value, weight = medians.values[worker.labels[i]], worker.pairs[2 * i]
        preference = abs(value - medians.guesses[a]) - abs(value - medians.guesses[b])
        worker.residuals[2 * i], worker.residuals[2 * i + 1] = weight, weight * preference
    worker.has_residuals = True  # for this call only: it orders by their means
    call(worker.plan.order_categories, worker, number)
    worker.has_residuals = False
