"""Absolute error, which is measured about each side's weighted median.

A node sorts its targets once. A side is then a Fenwick tree of (w, w y) pairs over their ranks, so adding a row takes
log n steps, and so does finding the median with the sums below it, which give the loss. A side scores minus its loss.
The values that the finished tree shows come from `kernels/node_medians.py`.
"""

from jitree.kernels.binary.criteria.summaries import target
from jitree.kernels.binary.criteria.sums import offer_sorted
from jitree.kernels.binary.search.sides import inwards, offer_side, run_end
from jitree.kernels.binary.worker import Worker, rounding_error
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import bit_length
from jitree.kernels.table.sorting import sort_key, span_of
from jitree.kernels.tree.node_medians import EVEN


@kernel
def _rank_targets(worker: Worker, output: int) -> float:
    """Put each row's rank in `labels`, and the median in the node's value. Return the loss."""
    sorter, n, pairs, values = worker.sorter, worker.n, worker.pairs, worker.medians.values[output * worker.n :]
    for i in range(n):
        sorter.keys[i], sorter.items[i] = sort_key(target(worker, i, output)), i
    call(worker.plan.sort, sorter, span_of(0, n))
    middle, below = 0, pairs[2 * sorter.items[0]]
    while below < worker.weight / 2 and middle < n - 1:
        middle += 1
        below += pairs[2 * sorter.items[middle]]
    median = worker.value_amount[output] = target(worker, sorter.items[middle], output)
    loss = 0.0
    for rank in range(n):
        i = sorter.items[rank]
        values[rank], worker.labels[i * worker.plan.n_outputs + output] = target(worker, i, output) - median, rank
        loss += pairs[2 * i] * abs(values[rank])
    worker.totals[output] = loss  # ordering categories for several outputs starts from the one with the most
    worker.pure &= sorter.keys[0] == sorter.keys[n - 1]
    return loss


@routine
def summarise_medians(worker: Worker, may_split: int) -> None:
    n_outputs, loss = worker.plan.n_outputs, 0.0
    worker.weight, worker.pure, worker.has_residuals = 0.0, True, False
    for i in range(worker.n):
        worker.weight += worker.pairs[2 * i]
    for output in range(n_outputs):
        loss += _rank_targets(worker, output)
    worker.width = worker.n_entries = n_outputs
    worker.impurity, worker.gain_scale = loss / (worker.weight * n_outputs), 1.0 / n_outputs
    worker.loss, worker.tolerance = loss, rounding_error(worker, 2 * loss)


@inline
def _tree(worker: Worker, sums: F64, output: int) -> F64:
    """Pair k, from 1, sums the ranks in [k - its lowest bit, k). Pair 0 sums all of them."""
    return sums[2 * worker.n * output :]


@inline
def _clear(worker: Worker, sums: F64) -> None:
    for j in range(2 * worker.n * worker.plan.n_outputs):
        sums[j] = 0.0


@inline
def _add(worker: Worker, sums: F64, i: int) -> None:
    n, n_outputs, weight = worker.n, worker.plan.n_outputs, worker.pairs[2 * i]
    for output in range(n_outputs):
        tree, rank = _tree(worker, sums, output), worker.labels[i * n_outputs + output]
        amount, k = weight * worker.medians.values[output * n + rank], rank + 1
        tree[0], tree[1] = tree[0] + weight, tree[1] + amount
        while k < n:
            tree[2 * k], tree[2 * k + 1] = tree[2 * k] + weight, tree[2 * k + 1] + amount
            k += k & -k


@inline
def _read(tree: F64, whole: F64, j: int, of_rest: bool) -> float:
    return whole[j] - tree[j] if of_rest else tree[j]


@inline
def _quantile(worker: Worker, sums: F64, output: int, share: float, of_rest: bool) -> tuple[float, float]:
    """The first target to reach this share of the weight of the side, or of the rest; and the loss about it."""
    n, tree, whole = worker.n, _tree(worker, sums, output), _tree(worker, worker.medians.node_sums, output)
    weight, summed = _read(tree, whole, 0, of_rest), _read(tree, whole, 1, of_rest)
    rank, below, summed_below, step = 0, 0.0, 0.0, 1 << (bit_length(n - 1) - 1)
    while step:
        k = min(rank + step, n - 1)
        more = _read(tree, whole, 2 * k, of_rest)
        passes = (rank + step < n) & (below + more < share * weight)
        rank, below = rank + step * passes, below + more * passes
        summed_below += _read(tree, whole, 2 * k + 1, of_rest) * passes
        step >>= 1
    value = worker.medians.values[output * n + rank]
    return value, summed - 2 * summed_below + value * (2 * below - weight)


@inline
def _loss(worker: Worker, sums: F64, of_rest: bool) -> float:
    loss = 0.0
    for output in range(worker.plan.n_outputs):
        loss += _quantile(worker, sums, output, 0.5, of_rest)[1]
    return loss


@kernel
def _median(worker: Worker, sums: F64, of_rest: bool) -> float:
    """Only monotonic constraints need it."""
    if not len(worker.plan.monotonic):
        return 0.0
    low, high = _quantile(worker, sums, 0, 0.5 - EVEN, of_rest)[0], _quantile(worker, sums, 0, 0.5 + EVEN, of_rest)[0]
    return worker.value_amount[0] + (low + high) / 2


@kernel
def _score_side(worker: Worker, first: int, step: int, results: F64) -> None:
    """As in `sweep`, with the median in place of the mean."""
    sums, positions = worker.medians.sums, worker.sorter.keys
    _clear(worker, sums)
    for place in range(first, first + step * (worker.n - 1), step):
        _add(worker, sums, worker.sorter.items[place])
        if positions[place] != positions[place + step]:
            results[3 * place], results[3 * place + 1] = -_loss(worker, sums, False), sums[0]
            results[3 * place + 2] = sums[0] * _median(worker, sums, False)


@routine
def sweep_medians(worker: Worker, number: int) -> None:
    """Offer the cuts between the node's rows, which are all sorted."""
    _score_side(worker, 0, 1, worker.side_scores)
    _score_side(worker, worker.n - 1, -1, worker.side_scores[3 * worker.n :])
    offer_sorted(worker, number, -worker.loss)


@routine
def start_median_side(worker: Worker, n_base: int) -> None:
    side = worker.side
    side.n_base = n_base
    _clear(worker, worker.medians.node_sums)
    for i in range(worker.n):
        _add(worker, worker.medians.node_sums, i)
    _clear(worker, side.base)
    for place in range(n_base):
        _add(worker, side.base, worker.sorter.items[place])
    for j in range(2 * worker.n * worker.plan.n_outputs):
        side.sums[j] = side.base[j]


@inline
def _take_out(worker: Worker, i: int) -> None:
    """Put back what the row's pairs held before the try, which subtracting would not do exactly."""
    for output in range(worker.plan.n_outputs):
        tree, base = _tree(worker, worker.side.sums, output), _tree(worker, worker.side.base, output)
        tree[0], tree[1], k = base[0], base[1], worker.labels[i * worker.plan.n_outputs + output] + 1
        while k < worker.n:
            tree[2 * k], tree[2 * k + 1] = base[2 * k], base[2 * k + 1]
            k += k & -k


@routine
def try_median_side(worker: Worker, span: int) -> None:
    first, stop, step = inwards(worker, span)
    sums, items, start = worker.side.sums, worker.sorter.items, first
    while start != stop:
        end = run_end(worker, start, stop, step)
        for place in range(start, end, step):
            _add(worker, sums, items[place])
        gain = worker.loss - _loss(worker, sums, False) - _loss(worker, sums, True)
        if gain >= worker.gain - worker.tolerance:
            median, rest_median = _median(worker, sums, False), _median(worker, sums, True)
            offer_side(worker, gain, worker.sorter.keys[start], abs(end - first), sums[0], median, rest_median)
        start = end
    for place in range(first, stop, step):
        _take_out(worker, items[place])
