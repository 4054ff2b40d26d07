"""Absolute error, which is measured about each side's weighted median. A side's score is minus its loss.

The summary ranks the node's targets once. A sweep over sorted rows then follows each side's `running_median`, and a
search that sets a few rows against the rest reads its medians from the Fenwick trees of `ranked_targets`.

The values that the finished tree shows come from kernels/tree/node_medians.py.
"""

from jitree.kernels.binary.criteria.ranked_targets import (
    MedianScratch,
    add_row,
    loss_about,
    loss_of,
    median_of,
    remove_tried_row,
)
from jitree.kernels.binary.criteria.running_median import Cursor, link_all, move_to_weight, relink, unlink
from jitree.kernels.binary.criteria.summaries import start_outputs
from jitree.kernels.binary.criteria.sums import SCORE, WEIGHT, WEIGHTED_VALUE, offer_sorted
from jitree.kernels.binary.node import Node, rounding_error, target
from jitree.kernels.binary.search.sides import offer_side, range_from_outer_end
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.table.sorting import Sorter, run_end, sort_between, sort_key
from jitree.kernels.tree.node_medians import EVEN


@inline
def _median_row(node: Node, pairs: F64, items: I32, n: int) -> int:
    """Return the row at which the cumulative weight reaches half the node's. `items` has the rows in target order."""
    rank = 0
    cumulative_weight = pairs[2 * items[0]]
    while cumulative_weight < node.weight / 2 and rank < n - 1:
        rank += 1
        cumulative_weight += pairs[2 * items[rank]]
    return items[rank]


@kernel
def _rank_targets(node: Node, sorter: Sorter, output: int) -> float:
    """Fill in one output's part of `node.ranked`, make its median the node's value, and return its loss."""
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

    median = target(node, _median_row(node, pairs, items, n), output)
    node.value_amount[output] = median
    loss = 0.0
    for rank in range(n):
        i = items[rank]
        values[rank] = target(node, i, output) - median
        ranked.ranks[i * node.n_sums + output] = rank
        weight = pairs[2 * i]
        loss += weight * abs(values[rank])
        weights[rank] = weight
    node.masses[output] = loss
    node.pure &= sorter.keys[0] == sorter.keys[n - 1]
    return loss


@routine
def summarise_medians(worker: Worker, may_split: int) -> None:
    """Summarise a regression node that predicts medians."""
    node = worker.node
    start_outputs(node, worker.routines.for_sums)
    loss = 0.0
    for output in range(node.n_sums):
        loss += _rank_targets(node, worker.sorter, output)
    node.loss = loss
    node.score = -loss
    node.tolerance = rounding_error(node, 2 * loss)
    node.impurity = loss / (node.weight * node.n_sums)


# Sweeping sorted rows.


@inline
def _predicted_median(node: Node, links: I32, cursor: Cursor, weight: float) -> float:
    """Return the side's median in the first output. If two targets part its weight evenly, return their midpoint."""
    weights = node.ranked.weights
    values = node.ranked.values
    low_rank = move_to_weight(links, weights, values, cursor, (0.5 - EVEN) * weight)[0]
    high_rank = move_to_weight(links, weights, values, cursor, (0.5 + EVEN) * weight)[0]
    return node.value_amount[0] + (values[low_rank] + values[high_rank]) / 2


@kernel
def _score_sides(node: Node, medians: MedianScratch, output: int, first: int, step: int, results: F64) -> None:
    """Add the sorted rows to a side one by one, going from `first` by `step`, and store the results after each.

    The results are those that `sums` describes. The first output starts the scores, and the others add to them.
    """
    n = node.n
    links = medians.links
    ranks = medians.swept_ranks
    constrained = len(node.limits.monotonic) > 0
    weights = node.ranked.weights[output * n :]
    values = node.ranked.values[output * n :]
    last = n - 1 - first
    link_all(links, n)
    for place in range(last, first - step, -step):
        unlink(links, ranks[place])

    median_rank = ranks[first]
    weight = summed = weight_below = sum_below = 0.0
    for place in range(first, last, step):
        rank = ranks[place]
        relink(links, rank)
        row_weight = weights[rank]
        amount = row_weight * values[rank]
        weight += row_weight
        summed += amount
        is_below = rank < median_rank  # branch-free: a row that is not below the median adds zero to the cursor's sums
        cursor = median_rank, weight_below + row_weight * is_below, sum_below + amount * is_below
        cursor = move_to_weight(links, weights, values, cursor, weight / 2)
        median_rank, weight_below, sum_below = cursor
        loss = loss_about(values[median_rank], weight, summed, weight_below, sum_below)
        earlier_score = results[3 * place + SCORE] if output else 0.0
        results[3 * place + SCORE] = earlier_score - loss
        results[3 * place + WEIGHT] = weight
        weighted_median = weight * _predicted_median(node, links, cursor, weight) if constrained else 0.0
        results[3 * place + WEIGHTED_VALUE] = weighted_median


@routine
def sweep_medians(worker: Worker, unused: int) -> None:
    """Offer the cuts between the rows of `worker.run`, which must be all the node's rows."""
    node = worker.node
    run = worker.run
    swept_ranks = worker.medians.swept_ranks
    ranks = node.ranked.ranks
    for output in range(node.n_sums):
        for place in range(node.n):
            swept_ranks[place] = ranks[run.sorter.items[place] * node.n_sums + output]
        _score_sides(node, worker.medians, output, 0, 1, run.lefts)
        _score_sides(node, worker.medians, output, node.n - 1, -1, run.rights)
    offer_sorted(node, worker.best, run)


# A few rows against the rest: see `search.sides`.


@routine
def start_median_side(worker: Worker, n_base: int) -> None:
    """Build the Fenwick trees of the whole node, and of a base that is the first `n_base` listed rows."""
    node = worker.node
    medians = worker.medians
    length = 2 * node.n * node.n_sums
    medians.whole[:length] = medians.base[:length] = 0.0
    for i in range(node.n):
        add_row(node, medians.whole, i)
    for place in range(n_base):
        add_row(node, medians.base, worker.sorter.items[place])
    medians.tried[:length] = medians.base
    worker.side.n_base = n_base


@routine
def try_median_side(worker: Worker, span: int) -> None:
    """Add a span of the listed rows to the side, one key at a time, and offer a split after each key."""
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
            values = median_of(node, medians, tried, False), median_of(node, medians, tried, True)
            weight = tried[0]
            offer_side(node, best, worker.side, gain, keys[start], abs(end - first), weight, values)
        start = end
    for place in range(first, stop, step):
        remove_tried_row(node, medians, items[place])
