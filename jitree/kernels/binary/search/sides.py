"""Splits that set a few rows against all the rest, in time that depends on the few alone.

The few are one category, or a sparse column's entries beyond a cut. They are listed in the worker's sorter. The plan's
`start_side` takes how many rows from the head of that list every try includes. `try_side` takes a span of the list and
adds its rows to the side, from the outer end, offering a split wherever the key changes. It then takes them out again.

These are the two routines for criteria that are functions of sums, with the scores of `sweep`.
"""

import numpy as np

from jitree.kernels.binary.criteria.sums import contribution, is_logarithmic, keeps_order, score_from, score_of, term_of
from jitree.kernels.binary.worker import EPSILON, POISSON, Worker, beats, rounding_error, take
from jitree.kernels.runtime.compile import inline, kernel, routine

LIGHT = 1 / 8  # of the node's weight. Running terms carry the node's rounding error, which a lighter rest magnifies.


@inline
def inwards(worker: Worker, span: int) -> tuple[int, int, int]:
    """The span as a range's arguments, from its outer end."""
    start, end = span >> 32, span & 0xFFFFFFFF
    return (start, end, 1) if worker.side.goes_left else (end - 1, start - 1, -1)


@inline
def run_end(worker: Worker, first: int, stop: int, step: int) -> int:
    keys, end = worker.sorter.keys, first + step
    while end != stop and keys[end] == keys[first]:
        end += step
    return end


@kernel
def offer_side(worker: Worker, gain: float, key: int, count: int, weight: float, value: float, rest: float) -> None:
    """Offer the split after adding `count` rows, the last with this key. Monotonic constraints need the two values."""
    side, count, rest_weight = worker.side, count + worker.side.n_base, max(worker.weight - weight, 0.0)
    slot, position = worker.slots[side.slot], key if side.goes_left else key - 1
    if min(count, worker.n - count) < worker.plan.min_leaf or min(weight, rest_weight) < worker.sapling.min_weight_leaf:
        return
    left, right = (value, rest) if side.goes_left else (rest, value)
    if beats(worker, gain, slot.order, position) and keeps_order(worker, slot.column, left, right):
        take(worker, gain, side.slot, position, -1, weight if side.goes_left else rest_weight)
        worker.middle = (left + right) / 2


@kernel
def _add_rows(worker: Worker, first: int, stop: int, step: int) -> None:
    for place in range(first, stop, step):
        for output in range(worker.plan.n_outputs):
            j, amount = contribution(worker, worker.sorter.items[place], output)
            worker.side.sums[j] += amount


@kernel
def _terms(worker: Worker) -> tuple[float, float]:
    sums, logarithmic, terms, rest_terms = worker.side.sums, is_logarithmic(worker), 0.0, 0.0
    for j in range(worker.width):
        terms += term_of(sums[j], logarithmic)
        rest_terms += term_of(worker.totals[j] - sums[j], logarithmic)
    return terms, rest_terms


@inline
def _weigh_rows(worker: Worker, first: int, stop: int, step: int) -> tuple[float, float]:
    weight = targets = 0.0
    for place in range(first, stop, step):
        pair = worker.pairs[2 * worker.sorter.items[place] :]
        weight, targets = weight + pair[0], targets + pair[0] * pair[1]
    return weight, targets


@routine
def start_side(worker: Worker, n_base: int) -> None:
    side = worker.side
    for j in range(worker.width):
        side.sums[j] = 0.0
    _add_rows(worker, 0, n_base, 1)
    side.n_base, (side.weight, side.targets) = n_base, _weigh_rows(worker, 0, n_base, 1)
    if worker.has_residuals:
        return
    for j in range(worker.width):
        side.base[j] = side.sums[j]
    side.terms, side.rest_terms = _terms(worker)
    side.node_score, side.node_targets = score_of(worker, worker.totals, worker.weight), 0.0
    for i in range(worker.n if len(worker.plan.monotonic) else 0):
        side.node_targets += worker.pairs[2 * i] * worker.pairs[2 * i + 1]


@inline
def _try_residuals(worker: Worker, first: int, stop: int, step: int) -> None:
    keys, items, residuals, whole = worker.sorter.keys, worker.sorter.items, worker.residuals, worker.weight
    weight, summed = worker.side.weight, worker.side.sums[0]
    for place in range(first, stop, step):
        weight, summed = weight + residuals[2 * items[place]], summed + residuals[2 * items[place] + 1]
        balance = max(weight, EPSILON * whole) * max(whole - weight, EPSILON * whole)
        square = summed * summed * whole
        if square < (worker.gain - worker.tolerance) * balance:
            continue
        if place + step == stop or keys[place + step] != keys[place]:
            offer_side(worker, square / balance, keys[place], abs(place - first) + 1, weight, 0.0, 0.0)


@inline
def _add_classes(worker: Worker, first: int, stop: int, step: int) -> tuple[float, float]:
    """Add rows, and return the change in the side's terms and in the rest's."""
    sums, logarithmic, change, rest_change = worker.side.sums, is_logarithmic(worker), 0.0, 0.0
    for place in range(first, stop, step):
        for output in range(worker.plan.n_outputs):
            j, amount = contribution(worker, worker.sorter.items[place], output)
            before, after, total = sums[j], sums[j] + amount, worker.totals[j]
            change += term_of(after, logarithmic) - term_of(before, logarithmic)
            rest_change += term_of(total - after, logarithmic) - term_of(total - before, logarithmic)
            sums[j] = after
    return change, rest_change


@kernel
def _poisson_sums(worker: Worker) -> tuple[float, float]:
    """The side's and the rest's sums over all outputs; NaN if a leaf would predict zero, which it may not."""
    summed = rest_summed = 0.0
    for j in range(worker.width):
        own, rest = worker.side.sums[j], worker.totals[j] - worker.side.sums[j]
        summed += own if own > 0 and rest > rounding_error(worker, worker.totals[j]) else np.nan
        rest_summed += rest
    return summed, rest_summed


@inline
def _try_sums(worker: Worker, first: int, stop: int, step: int) -> None:
    side, n_outputs, logarithmic = worker.side, worker.plan.n_outputs, is_logarithmic(worker)
    weight, targets, terms, rest_terms, start = side.weight, side.targets, side.terms, side.rest_terms, first
    while start != stop:
        end = run_end(worker, start, stop, step)
        more_weight, more_targets = _weigh_rows(worker, start, end, step)
        weight, targets = weight + more_weight, targets + more_targets
        rest = max(worker.weight - weight, EPSILON * worker.weight)
        if 2 * abs(end - start) * n_outputs < worker.width and rest > LIGHT * worker.weight:
            change, rest_change = _add_classes(worker, start, end, step)
            terms, rest_terms = terms + change, rest_terms + rest_change
        else:
            _add_rows(worker, start, end, step)
            terms, rest_terms = _terms(worker)
        poisson = worker.plan.criterion == POISSON
        summed, rest_summed = _poisson_sums(worker) if poisson else (weight * n_outputs, rest * n_outputs)
        gain = score_from(terms, summed, weight, logarithmic) + score_from(rest_terms, rest_summed, rest, logarithmic)
        gain -= side.node_score
        if gain >= worker.gain - worker.tolerance:
            value, rest_value = targets / weight, (side.node_targets - targets) / rest
            offer_side(worker, gain, worker.sorter.keys[start], abs(end - first), weight, value, rest_value)
        start = end
    for place in range(first, stop, step):
        for output in range(n_outputs):
            j, _ = contribution(worker, worker.sorter.items[place], output)
            side.sums[j] = side.base[j]


@routine
def try_side(worker: Worker, span: int) -> None:
    first, stop, step = inwards(worker, span)
    if worker.has_residuals:
        _try_residuals(worker, first, stop, step)
    else:
        _try_sums(worker, first, stop, step)
