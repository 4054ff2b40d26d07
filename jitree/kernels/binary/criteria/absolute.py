"""Absolute error, which is measured about each side's weighted median. A side scores minus its loss.

The values that the finished tree shows come from kernels/tree/node_medians.py.
"""

from jitree.kernels.binary.criteria.ranked_targets import MedianScratch, add_row, loss_of, median_of, take_out
from jitree.kernels.binary.criteria.running_median import Middle, link_all, relink, settled, unlink
from jitree.kernels.binary.criteria.summaries import start_outputs
from jitree.kernels.binary.criteria.sums import offer_sorted
from jitree.kernels.binary.node import Node, rounding_error, target
from jitree.kernels.binary.search.sides import offer_side, range_from_outer_end
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.table.sorting import Sorter, run_end, sort_between, sort_key
from jitree.kernels.tree.node_medians import EVEN


@kernel
def _rank_targets(node: Node, sorter: Sorter, output: int) -> float:
    """Rank the rows, put the median in the node's value, and return the loss."""
    n = node.n
    pairs = node.pairs
    items = sorter.items
    ranked = node.ranked
    values = ranked.values[output * n :]
    weights = ranked.weights[output * n :]
    for i in range(n):
        sorter.keys[i] = sort_key(target(node, i, output))
        items[i] = i
    sort_between(sorter, 0, n)
    middle = 0
    below = pairs[2 * items[0]]
    loss = 0.0
    while below < node.weight / 2 and middle < n - 1:
        middle += 1
        below += pairs[2 * items[middle]]
    median = node.value_amount[output] = target(node, items[middle], output)
    for rank in range(n):
        i = items[rank]
        values[rank] = target(node, i, output) - median
        ranked.ranks[i * node.n_sums + output] = rank
        weights[rank], loss = pairs[2 * i], loss + pairs[2 * i] * abs(values[rank])
    node.masses[output], node.pure = loss, node.pure & (sorter.keys[0] == sorter.keys[n - 1])
    return loss


@routine
def summarise_medians(worker: Worker, may_split: int) -> None:
    node = worker.node
    loss = 0.0
    start_outputs(node, worker.routines.for_sums)
    for output in range(node.n_sums):
        loss += _rank_targets(node, worker.sorter, output)
    node.loss, node.score, node.tolerance = loss, -loss, rounding_error(node, 2 * loss)
    node.impurity = loss / (node.weight * node.n_sums)


@inline
def _even_median(node: Node, links: I32, middle: Middle, weight: float) -> float:
    """Halfway between the two targets that part the side evenly, if two do."""
    weights = node.ranked.weights
    values = node.ranked.values
    low = settled(links, weights, values, middle, (0.5 - EVEN) * weight)[0]
    high = settled(links, weights, values, middle, (0.5 + EVEN) * weight)[0]
    return node.value_amount[0] + (values[low] + values[high]) / 2


@kernel
def _score_side(node: Node, medians: MedianScratch, output: int, first: int, step: int, results: F64) -> None:
    """As in `sums`, with the median in place of the mean. Each output takes its loss off the scores."""
    n = node.n
    links = medians.links
    order = medians.order
    constrained = len(node.limits.monotonic) > 0
    weights = node.ranked.weights[output * n :]
    values = node.ranked.values[output * n :]
    link_all(links, n)
    for place in range(n - 1 - first, first - step, -step):
        unlink(links, order[place])
    middle = (order[first], 0.0, 0.0)
    weight = 0.0
    summed = 0.0
    for place in range(first, n - 1 - first, step):
        rank = order[place]
        relink(links, rank)
        own = weights[rank]
        amount = weights[rank] * values[rank]
        is_below = rank < middle[0]
        weight = weight + own
        summed = summed + amount
        middle = middle[0], middle[1] + own * is_below, middle[2] + amount * is_below
        middle = settled(links, weights, values, middle, weight / 2)
        loss = summed - 2 * middle[2] + values[middle[0]] * (2 * middle[1] - weight)
        results[3 * place] = (results[3 * place] if output else 0.0) - loss
        results[3 * place + 1] = weight
        results[3 * place + 2] = weight * _even_median(node, links, middle, weight) if constrained else 0.0


@routine
def sweep_medians(worker: Worker, unused: int) -> None:
    """Offer the cuts between the node's rows, which are all sorted."""
    node = worker.node
    run = worker.run
    order = worker.medians.order
    ranks = worker.node.ranked.ranks
    for output in range(node.n_sums):
        for place in range(node.n):
            order[place] = ranks[run.sorter.items[place] * node.n_sums + output]
        _score_side(node, worker.medians, output, 0, 1, run.lefts)
        _score_side(node, worker.medians, output, node.n - 1, -1, run.rights)
    offer_sorted(node, worker.best, run)


@routine
def start_median_side(worker: Worker, n_base: int) -> None:
    node = worker.node
    medians = worker.medians
    length = 2 * worker.node.n * worker.node.n_sums
    medians.whole[:length] = medians.base[:length] = 0.0
    for i in range(node.n):
        add_row(node, medians.whole, i)
    for place in range(n_base):
        add_row(node, medians.base, worker.sorter.items[place])
    medians.tried[:length] = medians.base
    worker.side.n_base = n_base


@routine
def try_median_side(worker: Worker, span: int) -> None:
    node = worker.node
    best = worker.best
    medians = worker.medians
    keys = worker.sorter.keys
    items = worker.sorter.items
    first, stop, step = range_from_outer_end(worker.side, span)
    tried = medians.tried
    start = first
    while start != stop:
        end = run_end(keys, start, stop, step)
        for place in range(start, end, step):
            add_row(node, tried, items[place])
        gain = node.loss - loss_of(node, medians, tried, False) - loss_of(node, medians, tried, True)
        if gain >= best.gain - best.tolerance:
            both = median_of(node, medians, tried, False), median_of(node, medians, tried, True)
            offer_side(node, best, worker.side, gain, keys[start], abs(end - first), tried[0], both)
        start = end
    for place in range(first, stop, step):
        take_out(node, medians, items[place])
