"""Scoring a few rows against the rest, for residuals and for any criterion that is a function of sums.

These are the `start_side` and `try_side` routines that `search.sides` describes. Only the side's rows are visited: the
sums of the *rest* are the node's totals less the side's.
"""

import numpy as np

from jitree.kernels.binary.criteria.formulas import (
    EPSILON,
    gain_is_below,
    residual_gain,
    side_score,
    sum_floor,
    term,
    weight_product,
)
from jitree.kernels.binary.node import Node, contribution, rounding_error
from jitree.kernels.binary.search.sides import RunningSide, offer_side, range_from_outer_end
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.table.sorting import run_end

# Terms that are updated row by row carry the whole node's rounding error, which the score of a light rest magnifies. So
# they are recomputed once the rest has no more than this share of the node's weight.
LIGHT_REST_SHARE = 1 / 8


@kernel
def _add_rows(node: Node, sums: F64, items: I32, first: int, stop: int, step: int) -> tuple[float, float]:
    """Add a range of the listed rows to the side's sums. Return the total of the side's terms, and of the rest's."""
    formula = node.targets.formula
    for place in range(first, stop, step):
        for output in range(node.targets.n_outputs):
            j, amount = contribution(node, items[place], output)
            sums[j] += amount
    terms = 0.0
    rest_terms = 0.0
    for j in range(node.n_sums):
        terms += term(formula, sums[j])
        rest_terms += term(formula, node.totals[j] - sums[j])
    return terms, rest_terms


@inline
def _add_few_rows(node: Node, sums: F64, items: I32, first: int, stop: int, step: int) -> tuple[float, float]:
    """Do as `_add_rows`, but return the changes in the two totals, and visit only the sums that the rows add to."""
    formula = node.targets.formula
    change = 0.0
    rest_change = 0.0
    for place in range(first, stop, step):
        for output in range(node.targets.n_outputs):
            j, amount = contribution(node, items[place], output)
            before = sums[j]
            after = before + amount
            total = node.totals[j]
            change += term(formula, after) - term(formula, before)
            rest_change += term(formula, total - after) - term(formula, total - before)
            sums[j] = after
    return change, rest_change


@inline
def _total_pairs(pairs: F64, items: I32, first: int, stop: int, step: int) -> tuple[float, float]:
    """Return the Σ w and Σ w y of a range of the listed rows."""
    weight = 0.0
    weighted_targets = 0.0
    for place in range(first, stop, step):
        pair = pairs[2 * items[place] :]
        weight += pair[0]
        weighted_targets += pair[0] * pair[1]
    return weight, weighted_targets


@routine
def start_side(worker: Worker, n_base: int) -> None:
    """Make the first `n_base` listed rows the side's base."""
    node = worker.node
    side = worker.side
    items = worker.sorter.items
    side.sums[: node.n_sums] = 0.0
    side.n_base = n_base
    side.node_targets = 0.0
    side.terms, side.rest_terms = _add_rows(node, side.sums, items, 0, n_base, 1)
    side.weight, side.targets = _total_pairs(node.pairs, items, 0, n_base, 1)
    side.base[: node.n_sums] = side.sums
    if len(node.limits.monotonic):
        for i in range(node.n):
            side.node_targets += node.pairs[2 * i] * node.pairs[2 * i + 1]


@routine
def try_residual_side(worker: Worker, span: int) -> None:
    """Do the work of `try_side` in a node that has residuals."""
    node = worker.node
    best = worker.best
    side = worker.side
    keys = worker.sorter.keys
    items = worker.sorter.items
    first, stop, step = range_from_outer_end(side, span)
    residuals = node.residuals
    node_weight = node.weight
    weight = side.weight
    summed = side.sums[0]
    no_values = 0.0, 0.0  # a column with a monotonic constraint is never searched by this routine
    for place in range(first, stop, step):
        weight += residuals[2 * items[place]]
        summed += residuals[2 * items[place] + 1]
        if gain_is_below(summed, node_weight, weight_product(weight, node_weight), best.gain - best.tolerance):
            continue
        if place + step == stop or keys[place + step] != keys[place]:  # this is the last row with its key
            gain = residual_gain(weight, summed, node_weight)
            n_added = abs(place - first) + 1
            offer_side(node, best, side, gain, keys[place], n_added, weight, no_values)


@kernel
def _total_outputs(node: Node, sums: F64) -> tuple[float, float]:
    """Return the total of the side's sums and of the rest's, or two NaNs if `sum_floor` forbids either side."""
    floor = sum_floor(node.targets)
    summed = 0.0
    rest_summed = 0.0
    for j in range(node.n_sums):
        side_sum = sums[j]
        rest_sum = node.totals[j] - side_sum  # where this should be zero, it may be rounding error
        if side_sum <= floor or rest_sum <= floor + rounding_error(node, node.totals[j]):
            return np.nan, np.nan
        summed += side_sum
        rest_summed += rest_sum
    return summed, rest_summed


@inline
def _side_gain(node: Node, side: RunningSide, terms: tuple, weights: tuple) -> float:
    """Return the gain of splitting the side from the rest, or NaN if that is forbidden. Each tuple is (side, rest)."""
    targets = node.targets
    if targets.n_classes:  # each output's classes share out the whole weight
        summed = weights[0] * targets.n_outputs, weights[1] * targets.n_outputs
    else:
        summed = _total_outputs(node, side.sums)
    score = side_score(targets, terms[0], summed[0], weights[0])
    rest_score = side_score(targets, terms[1], summed[1], weights[1])
    return np.nan if np.isnan(summed[0]) else score + rest_score - node.score


@inline
def _restore_base(node: Node, side: RunningSide, items: I32, first: int, stop: int, step: int) -> None:
    """Take the tried rows out of the side again, by resetting each sum that they added to."""
    n_outputs = node.targets.n_outputs
    for place in range(first, stop, step):
        for output in range(n_outputs):
            j, _ = contribution(node, items[place], output)
            side.sums[j] = side.base[j]


@routine
def try_side(worker: Worker, span: int) -> None:
    """Add a span of the listed rows to the side, one key at a time, and offer a split after each key."""
    node = worker.node
    best = worker.best
    side = worker.side
    keys = worker.sorter.keys
    items = worker.sorter.items
    first, stop, step = range_from_outer_end(side, span)
    n_outputs = node.targets.n_outputs
    weight = side.weight
    weighted_targets = side.targets
    terms = side.terms
    rest_terms = side.rest_terms
    start = first
    while start != stop:
        end = run_end(keys, start, stop, step)
        key_weight, key_targets = _total_pairs(node.pairs, items, start, end, step)
        weight += key_weight
        weighted_targets += key_targets
        rest_weight = max(node.weight - weight, EPSILON * node.weight)
        # Updating a sum's terms takes twice as many evaluations as recomputing them.
        updating_is_quicker = 2 * abs(end - start) * n_outputs < node.n_sums
        if updating_is_quicker and rest_weight > LIGHT_REST_SHARE * node.weight:
            change, rest_change = _add_few_rows(node, side.sums, items, start, end, step)
            terms += change
            rest_terms += rest_change
        else:
            terms, rest_terms = _add_rows(node, side.sums, items, start, end, step)
        gain = _side_gain(node, side, (terms, rest_terms), (weight, rest_weight))
        if gain >= best.gain - best.tolerance:
            means = weighted_targets / weight, (side.node_targets - weighted_targets) / rest_weight
            offer_side(node, best, side, gain, keys[start], abs(end - first), weight, means)
        start = end
    _restore_base(node, side, items, first, stop, step)
