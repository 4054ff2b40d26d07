"""Absolute error, which is measured about each side's weighted median. A side scores minus its loss.

The values that the finished tree shows come from kernels/tree/node_medians.py.
"""

from jitree.kernels.binary.criteria.ranked_targets import RankedTargets, add_row, loss_of, median_of, take_out
from jitree.kernels.binary.criteria.summaries import start_outputs
from jitree.kernels.binary.criteria.sums import offer_sorted
from jitree.kernels.binary.node import Node, rounding_error, target
from jitree.kernels.binary.search.sides import inwards, offer_side
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import kernel, routine
from jitree.kernels.runtime.spans import F64
from jitree.kernels.table.sorting import Sorter, run_end, sort_between, sort_key


@kernel
def _rank_targets(node: Node, ranked: RankedTargets, sorter: Sorter, output: int) -> float:
    """Rank the rows, put the median in the node's value, and return the loss."""
    n, pairs, items, values = node.n, node.pairs, sorter.items, ranked.values[output * node.n :]
    for i in range(n):
        sorter.keys[i], items[i] = sort_key(target(node, i, output)), i
    sort_between(sorter, 0, n)
    middle, below, loss = 0, pairs[2 * items[0]], 0.0
    while below < node.weight / 2 and middle < n - 1:
        middle += 1
        below += pairs[2 * items[middle]]
    median = node.value_amount[output] = target(node, items[middle], output)
    for rank in range(n):
        i = items[rank]
        values[rank], ranked.ranks[i * node.width + output] = target(node, i, output) - median, rank
        loss += pairs[2 * i] * abs(values[rank])
    node.masses[output], node.pure = loss, node.pure & (sorter.keys[0] == sorter.keys[n - 1])
    return loss


@routine
def summarise_medians(worker: Worker, may_split: int) -> None:
    node, loss = worker.node, 0.0
    start_outputs(node, worker.routines.for_sums)
    for output in range(node.width):
        loss += _rank_targets(node, worker.ranked, worker.sorter, output)
    node.loss, node.score, node.tolerance = loss, -loss, rounding_error(node, 2 * loss)
    node.impurity = loss / (node.weight * node.width)


@kernel
def _score_side(node: Node, ranked: RankedTargets, sorter: Sorter, first: int, step: int, results: F64) -> None:
    """As in `sums`, with the median in place of the mean."""
    side, positions = ranked.side, sorter.keys
    side[: 2 * node.n * node.width] = 0.0
    for place in range(first, first + step * (node.n - 1), step):
        add_row(node, ranked, side, sorter.items[place])
        if positions[place] != positions[place + step]:
            results[3 * place], results[3 * place + 1] = -loss_of(node, ranked, side, False), side[0]
            results[3 * place + 2] = side[0] * median_of(node, ranked, side, False)


@routine
def sweep_medians(worker: Worker, unused: int) -> None:
    """Offer the cuts between the node's rows, which are all sorted."""
    node, run = worker.node, worker.run
    _score_side(node, worker.ranked, run.sorter, 0, 1, run.lefts)
    _score_side(node, worker.ranked, run.sorter, node.n - 1, -1, run.rights)
    offer_sorted(node, worker.best, run)


@routine
def start_median_side(worker: Worker, n_base: int) -> None:
    node, ranked, length = worker.node, worker.ranked, 2 * worker.node.n * worker.node.width
    ranked.whole[:length] = ranked.base[:length] = 0.0
    for i in range(node.n):
        add_row(node, ranked, ranked.whole, i)
    for place in range(n_base):
        add_row(node, ranked, ranked.base, worker.sorter.items[place])
    ranked.tried[:length], worker.side.n_base = ranked.base, n_base


@routine
def try_median_side(worker: Worker, span: int) -> None:
    node, best, ranked, keys, items = worker.node, worker.best, worker.ranked, worker.sorter.keys, worker.sorter.items
    first, stop, step = inwards(worker.side, span)
    tried, start = ranked.tried, first
    while start != stop:
        end = run_end(keys, start, stop, step)
        for place in range(start, end, step):
            add_row(node, ranked, tried, items[place])
        gain = node.loss - loss_of(node, ranked, tried, False) - loss_of(node, ranked, tried, True)
        if gain >= best.gain - best.tolerance:
            medians = median_of(node, ranked, tried, False), median_of(node, ranked, tried, True)
            offer_side(node, best, worker.side, gain, keys[start], abs(end - first), tried[0], medians)
        start = end
    for place in range(first, stop, step):
        take_out(node, ranked, items[place])
