"""The sweep: scoring every cut in a sorted run of rows, for any criterion that is a function of sums.

One pass from the left scores every left side, and one from the right scores every right side. Summing each side from
its own end means that a very light side is not lost in a subtraction.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.criteria.formulas import side_score, sum_floor, term
from jitree.kernels.binary.node import Node, contribution, keeps_order
from jitree.kernels.binary.search.sorted_rows import SortedRows, sort_exactly
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import call

# `SortedRows.lefts` and `rights` hold three results for each side. The last is the side's weight times its prediction,
# which only monotonic constraints use.
SCORE, WEIGHT, WEIGHTED_VALUE = range(3)


@inline
def _start_terms(node: Node, formula: int, floor: float, sums: F64, sum_terms: F64) -> tuple[float, float, int]:
    """Store each sum's term. Return the total of the terms, that of the sums, and how many sums are too small."""
    terms = 0.0
    summed = 0.0
    n_too_small = 0
    for j in range(node.n_sums):
        sum_terms[j] = term(formula, sums[j])
        terms += sum_terms[j]
        summed += sums[j]
        n_too_small += sums[j] <= floor
    return terms, summed, n_too_small


@kernel
def _score_sides(node: Node, run: SortedRows, sums: F64, first: int, step: int, results: F64) -> None:
    """Add the sorted rows to a side one by one, going from `first` by `step`, and store the results after each.

    `sums` starts as the sums of the rows beyond that end of the run. A side with a sum at or below `sum_floor` is
    forbidden, and scores -inf.
    """
    items = run.sorter.items
    sum_terms = run.terms
    pairs = node.pairs
    targets = node.targets
    formula = targets.formula
    floor = sum_floor(targets)
    n_outputs = targets.n_outputs
    terms, summed, n_too_small = _start_terms(node, formula, floor, sums, sum_terms)
    weight = summed  # only `classes` starts a side with rows in it, and its sums are the weights of the classes
    weighted_targets = 0.0
    for place in range(first, first + step * (run.count - 1), step):
        i = items[place]
        weight += pairs[2 * i]
        weighted_targets += pairs[2 * i] * pairs[2 * i + 1]
        for output in range(n_outputs):
            j, amount = contribution(node, i, output)
            if n_too_small:
                n_too_small -= sums[j] <= floor and amount > 0
            sums[j] += amount
            new_term = term(formula, sums[j])
            terms += new_term - sum_terms[j]
            summed += amount
            sum_terms[j] = new_term
        results[3 * place + SCORE] = -np.inf if n_too_small else side_score(targets, terms, summed, weight)
        results[3 * place + WEIGHT] = weight
        results[3 * place + WEIGHTED_VALUE] = weighted_targets


@inline
def _value_of(side: F64) -> float:
    """Return a side's prediction, given its results."""
    return side[WEIGHTED_VALUE] / side[WEIGHT]


@inline
def offer_sorted(node: Node, best: BestSplit, run: SortedRows) -> None:
    """Offer the cuts between the sorted rows, once `run.lefts` and `run.rights` hold the sides' results."""
    split_keys = run.split_keys
    positions = run.sorter.keys
    lefts = run.lefts
    rights = run.rights
    node_score = node.score
    # The cuts after the rows [first, stop) leave enough rows on each side.
    first = split_keys.min_left - run.n_before - 1
    stop = node.n - node.limits.min_leaf - run.n_before
    for j in range(max(first, 0), min(run.count - 1, stop)):
        left, right = lefts[3 * j :], rights[3 * (j + 1) :]
        gain = left[SCORE] + right[SCORE] - node_score
        if gain < best.gain - best.tolerance or positions[j] == positions[j + 1]:
            continue
        is_too_light = min(left[WEIGHT], right[WEIGHT]) < node.limits.min_weight_leaf
        if is_too_light or not beats(best, gain, split_keys.tie_order, positions[j]):
            continue
        if keeps_order(node, split_keys.column, _value_of(left), _value_of(right)):
            take(best, gain, split_keys, positions[j], run.sorter.items[j], left[WEIGHT])
            best.middle_value = (_value_of(left) + _value_of(right)) / 2


@routine
def sweep_sums(worker: Worker, unused: int) -> None:
    """Offer the cuts between the rows of `worker.run`. The caller sets the sums of the rows before and after it."""
    node = worker.node
    run = worker.run
    _score_sides(node, run, run.left_sums, 0, 1, run.lefts)
    _score_sides(node, run, run.right_sums, run.count - 1, -1, run.rights)
    offer_sorted(node, worker.best, run)


@routine
def scan_by_sorting(worker: Worker, number: int) -> None:
    """Offer every cut of the numbered split keys without a histogram, by sorting all the rows and sweeping them."""
    node = worker.node
    split_keys = worker.split_keys[number]
    run = worker.run
    sort_exactly(node, split_keys, run, split_keys.lowest, split_keys.highest)
    run.left_sums[: node.n_sums] = run.right_sums[: node.n_sums] = 0.0
    call(worker.routines.sweep, worker, 0)
