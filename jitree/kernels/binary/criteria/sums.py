"""Trying every cut in a sorted run of rows, for any criterion that is a function of sums.

A side with weight W and sums L_j scores Σ L_j² / W under Gini and squared error, and Σ L_j log(L_j / W) under entropy
and Poisson deviance. A cut gains its two sides' scores less the node's. Each side is summed from its own end, so a very
light one is not lost in a subtraction.
"""

import numpy as np

from jitree.kernels.binary.criteria.summaries import target
from jitree.kernels.binary.search.slots import sort_keys_between
from jitree.kernels.binary.worker import ENTROPY, POISSON, Worker, beats, rounding_error, take
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import call


@inline
def contribution(worker: Worker, i: int, output: int) -> tuple[int, float]:
    """Which of the node's `width` sums a row adds to for one output, and how much."""
    plan, weight = worker.plan, worker.pairs[2 * i]
    if worker.has_residuals:
        return 0, worker.residuals[2 * i + 1]
    if plan.n_classes:
        return worker.labels[i * plan.n_outputs + output], weight
    centre = 0.0 if plan.criterion == POISSON else worker.value_amount[output]
    return output, weight * (target(worker, i, output) - centre)


@inline
def is_logarithmic(worker: Worker) -> bool:
    return worker.plan.criterion == ENTROPY or worker.plan.criterion == POISSON


@inline
def term_of(amount: float, logarithmic: bool) -> float:
    if logarithmic:
        return amount * np.log(amount) if amount > 0 else 0.0
    return amount * amount


@inline
def score_from(terms: float, summed: float, weight: float, logarithmic: bool) -> float:
    return terms - summed * np.log(weight) if logarithmic else terms / weight


@kernel
def score_of(worker: Worker, sums: F64, weight: float) -> float:
    """The score of a side with these sums."""
    logarithmic, terms, summed = is_logarithmic(worker), 0.0, 0.0
    for j in range(worker.width):
        terms, summed = terms + term_of(sums[j], logarithmic), summed + sums[j]
    return score_from(terms, summed, weight, logarithmic)


@kernel
def _score_side(worker: Worker, sums: F64, first: int, step: int, results: F64) -> None:
    """Add the sorted rows to a side one by one, from `first` on, storing (score, weight, Σ w y) after each."""
    items, pairs, n_outputs, width = worker.sorter.items, worker.pairs, worker.plan.n_outputs, worker.width
    logarithmic, poisson, own_terms = is_logarithmic(worker), worker.plan.criterion == POISSON, sums[width:]
    terms = summed = targets = 0.0
    n_empty = 0
    for j in range(width):
        own_terms[j] = term_of(sums[j], logarithmic)
        terms, summed, n_empty = terms + own_terms[j], summed + sums[j], n_empty + (sums[j] == 0)
    weight = summed  # only the histogram of one output's classes starts a side off with rows
    for place in range(first, first + step * (worker.n_sorted - 1), step):
        i = items[place]
        weight, targets = weight + pairs[2 * i], targets + pairs[2 * i] * pairs[2 * i + 1]
        for output in range(n_outputs):
            j, amount = contribution(worker, i, output)
            n_empty -= sums[j] == 0 and amount > 0
            sums[j] += amount
            term = term_of(sums[j], logarithmic)
            terms, summed, own_terms[j] = terms + (term - own_terms[j]), summed + amount, term
        # A Poisson leaf may not predict zero.
        results[3 * place] = -np.inf if poisson and n_empty else score_from(terms, summed, weight, logarithmic)
        results[3 * place + 1], results[3 * place + 2] = weight, targets


@inline
def keeps_order(worker: Worker, column: int, left: float, right: float) -> bool:
    """Whether children with these values respect the column's monotonic constraint and the node's bounds."""
    direction = worker.plan.monotonic[column] if len(worker.plan.monotonic) else 0
    if direction == 0:
        return True
    low, high = (left, right) if direction > 0 else (right, left)
    slack = rounding_error(worker, max(abs(left), abs(right)))  # the finished tree's values are clipped to the bounds
    return worker.lower - slack <= low <= high + slack and high <= worker.upper + slack


@inline
def left_sums(worker: Worker) -> F64:
    return worker.side_sums


@inline
def right_sums(worker: Worker) -> F64:
    return worker.side_sums[2 * worker.width :]


@inline
def offer_sorted(worker: Worker, number: int, own: float) -> None:
    """Offer the cuts between the sorted rows, given both sides' results and the node's own score."""
    slot, count, positions = worker.slots[number], worker.n_sorted, worker.sorter.keys
    lefts, rights = worker.side_scores, worker.side_scores[3 * count :]
    first, stop = slot.min_left - worker.n_before - 1, worker.n - worker.plan.min_leaf - worker.n_before
    for j in range(max(first, 0), min(count - 1, stop)):
        left, right = lefts[3 * j :], rights[3 * j + 3 :]
        gain = left[0] + right[0] - own
        if gain < worker.gain - worker.tolerance or positions[j] == positions[j + 1]:
            continue
        if min(left[1], right[1]) < worker.sapling.min_weight_leaf or not beats(worker, gain, slot.order, positions[j]):
            continue
        if keeps_order(worker, slot.column, left[2] / left[1], right[2] / right[1]):
            take(worker, gain, number, positions[j], worker.sorter.items[j], left[1])
            worker.middle = (left[2] / left[1] + right[2] / right[1]) / 2


@routine
def sweep_sorted(worker: Worker, number: int) -> None:
    """Offer the cuts between the sorted rows, given the sums of any rows on either side of them."""
    count = worker.n_sorted
    _score_side(worker, left_sums(worker), 0, 1, worker.side_scores)
    _score_side(worker, right_sums(worker), count - 1, -1, worker.side_scores[3 * count :])
    offer_sorted(worker, number, score_of(worker, worker.totals, worker.weight))


@routine
def scan_by_sorting(worker: Worker, number: int) -> None:
    slot = worker.slots[number]
    sort_keys_between(worker, number, slot.lowest, slot.highest + 1)
    for j in range(worker.width):
        left_sums(worker)[j] = right_sums(worker)[j] = 0.0
    call(worker.plan.sweep, worker, number)
