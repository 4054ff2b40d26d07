"""The routines of `search.sides`, for residuals and for any criterion that is a function of sums."""

import numpy as np

from jitree.kernels.binary.criteria import formulas
from jitree.kernels.binary.criteria.formulas import EPSILON, side_score, sum_floor, term
from jitree.kernels.binary.node import Node, contribution, rounding_error
from jitree.kernels.binary.search.sides import offer_side, range_from_outer_end
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.table.sorting import run_end

LIGHT = 1 / 8  # of the node's weight. Running terms carry the node's rounding error, which a lighter rest magnifies.


@kernel
def _add_rows(node: Node, sums: F64, items: I32, first: int, stop: int, step: int) -> tuple[float, float]:
    """Add rows to the side's sums, and return the total of its terms and of the rest's."""
    formula = node.targets.formula
    terms = 0.0
    rest_terms = 0.0
    for place in range(first, stop, step):
        for output in range(node.targets.n_outputs):
            j, amount = contribution(node, items[place], output)
            sums[j] += amount
    for j in range(node.n_sums):
        terms = terms + term(formula, sums[j])
        rest_terms = rest_terms + term(formula, node.totals[j] - sums[j])
    return terms, rest_terms


@inline
def _add_few_rows(node: Node, sums: F64, items: I32, first: int, stop: int, step: int) -> tuple[float, float]:
    """The same, but return the changes in those totals, without visiting the other sums."""
    formula = node.targets.formula
    change = 0.0
    rest_change = 0.0
    for place in range(first, stop, step):
        for output in range(node.targets.n_outputs):
            j, amount = contribution(node, items[place], output)
            before = sums[j]
            after = sums[j] + amount
            total = node.totals[j]
            change += term(formula, after) - term(formula, before)
            rest_change += term(formula, total - after) - term(formula, total - before)
            sums[j] = after
    return change, rest_change


@inline
def _weigh_rows(pairs: F64, items: I32, first: int, stop: int, step: int) -> tuple[float, float]:
    weight = targets = 0.0
    for place in range(first, stop, step):
        pair = pairs[2 * items[place] :]
        weight = weight + pair[0]
        targets = targets + pair[0] * pair[1]
    return weight, targets


@routine
def start_side(worker: Worker, n_base: int) -> None:
    node = worker.node
    side = worker.side
    items = worker.sorter.items
    side.sums[: node.n_sums] = 0.0
    side.n_base = n_base
    side.node_targets = 0.0
    side.terms, side.rest_terms = _add_rows(node, side.sums, items, 0, n_base, 1)
    side.weight, side.targets = _weigh_rows(node.pairs, items, 0, n_base, 1)
    side.base[: node.n_sums] = side.sums
    for i in range(node.n if len(node.limits.monotonic) else 0):
        side.node_targets += node.pairs[2 * i] * node.pairs[2 * i + 1]


@routine
def try_residual_side(worker: Worker, span: int) -> None:
    node = worker.node
    best = worker.best
    side = worker.side
    keys = worker.sorter.keys
    items = worker.sorter.items
    first, stop, step = range_from_outer_end(side, span)
    residuals = node.residuals
    whole = node.weight
    weight = side.weight
    summed = side.sums[0]
    for place in range(first, stop, step):
        weight = weight + residuals[2 * items[place]]
        summed = summed + residuals[2 * items[place] + 1]
        if formulas.gains_less(summed, whole, formulas.balance(weight, whole), best.gain - best.tolerance):
            continue
        if place + step == stop or keys[place + step] != keys[place]:
            gain = formulas.residual_gain(weight, summed, whole)
            offer_side(node, best, side, gain, keys[place], abs(place - first) + 1, weight, (0.0, 0.0))


@kernel
def _add_up_outputs(node: Node, sums: F64) -> tuple[float, float]:
    """The total of the side's sums and of the rest's. Both are NaN if either side is forbidden."""
    floor = sum_floor(node.targets)
    summed = 0.0
    rest_summed = 0.0
    for j in range(node.n_sums):
        own = sums[j]
        rest = node.totals[j] - sums[j]
        if own <= floor or rest <= floor + rounding_error(node, node.totals[j]):
            return np.nan, np.nan
        summed = summed + own
        rest_summed = rest_summed + rest
    return summed, rest_summed


@routine
def try_side(worker: Worker, span: int) -> None:
    node = worker.node
    best = worker.best
    side = worker.side
    keys = worker.sorter.keys
    items = worker.sorter.items
    first, stop, step = range_from_outer_end(side, span)
    targets = node.targets
    n_outputs = node.targets.n_outputs
    weight = side.weight
    weighted = side.targets
    terms = side.terms
    rest_terms = side.rest_terms
    start = first
    while start != stop:
        end = run_end(keys, start, stop, step)
        more_weight, more_weighted = _weigh_rows(node.pairs, items, start, end, step)
        weight = weight + more_weight
        weighted = weighted + more_weighted
        rest = max(node.weight - weight, EPSILON * node.weight)
        if 2 * abs(end - start) * n_outputs < node.n_sums and rest > LIGHT * node.weight:
            change, rest_change = _add_few_rows(node, side.sums, items, start, end, step)
            terms = terms + change
            rest_terms = rest_terms + rest_change
        else:
            terms, rest_terms = _add_rows(node, side.sums, items, start, end, step)
        summed = (weight * n_outputs, rest * n_outputs) if targets.n_classes else _add_up_outputs(node, side.sums)
        own_score = side_score(targets, terms, summed[0], weight)
        gain = own_score + side_score(targets, rest_terms, summed[1], rest) - node.score
        if gain >= best.gain - best.tolerance and not np.isnan(summed[0]):
            values = weighted / weight, (side.node_targets - weighted) / rest
            offer_side(node, best, side, gain, keys[start], abs(end - first), weight, values)
        start = end
    for place in range(first, stop, step):
        for output in range(n_outputs):
            j, _ = contribution(node, items[place], output)
            side.sums[j] = side.base[j]
