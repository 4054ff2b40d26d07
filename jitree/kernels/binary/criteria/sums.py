"""Trying every cut in a sorted run of rows, for any criterion that is a function of sums.

Each side is summed from its own end, so a very light one is not lost in a subtraction.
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


@kernel
def _score_side(node: Node, run: SortedRows, sums: F64, first: int, step: int, results: F64) -> None:
    """Add the sorted rows to a side one by one, from `first` on, storing (score, weight, Σ w y) after each."""
    items = run.sorter.items
    own_terms = run.terms
    pairs = node.pairs
    targets = node.targets
    formula = targets.formula
    floor = sum_floor(targets)
    n_outputs = targets.n_outputs
    terms = 0.0
    summed = 0.0
    weighted = 0.0
    n_empty = 0
    for j in range(node.n_sums):
        own_terms[j] = term(formula, sums[j])
        terms = terms + own_terms[j]
        summed = summed + sums[j]
        n_empty = n_empty + (sums[j] <= floor)
    weight = summed  # only the histogram of one output's classes starts a side off with rows
    for place in range(first, first + step * (run.count - 1), step):
        i = items[place]
        weight = weight + pairs[2 * i]
        weighted = weighted + pairs[2 * i] * pairs[2 * i + 1]
        for output in range(n_outputs):
            j, amount = contribution(node, i, output)
            if n_empty:
                n_empty -= sums[j] <= floor and amount > 0
            sums[j] += amount
            own = term(formula, sums[j])
            terms = terms + (own - own_terms[j])
            summed = summed + amount
            own_terms[j] = own
        results[3 * place] = -np.inf if n_empty else side_score(targets, terms, summed, weight)
        results[3 * place + 1] = weight
        results[3 * place + 2] = weighted


@inline
def offer_sorted(node: Node, best: BestSplit, run: SortedRows) -> None:
    """Offer the cuts between the sorted rows, given both sides' results."""
    split_keys = run.split_keys
    positions = run.sorter.keys
    lefts = run.lefts
    rights = run.rights
    own = node.score
    first = split_keys.min_left - run.n_before - 1
    stop = node.n - node.limits.min_leaf - run.n_before
    for j in range(max(first, 0), min(run.count - 1, stop)):
        left, right = lefts[3 * j :], rights[3 * j + 3 :]
        gain = left[0] + right[0] - own
        if gain < best.gain - best.tolerance or positions[j] == positions[j + 1]:
            continue
        if min(left[1], right[1]) < node.limits.min_weight_leaf or not beats(
            best, gain, split_keys.tie_order, positions[j]
        ):
            continue
        if keeps_order(node, split_keys.column, left[2] / left[1], right[2] / right[1]):
            take(best, gain, split_keys, positions[j], run.sorter.items[j], left[1])
            best.middle_value = (left[2] / left[1] + right[2] / right[1]) / 2


@routine
def sweep_sums(worker: Worker, unused: int) -> None:
    """Offer the cuts between the sorted rows, given the sums of any rows on either side of them."""
    node = worker.node
    run = worker.run
    _score_side(node, run, run.left_sums, 0, 1, run.lefts)
    _score_side(node, run, run.right_sums, run.count - 1, -1, run.rights)
    offer_sorted(node, worker.best, run)


@routine
def scan_by_sorting(worker: Worker, number: int) -> None:
    node = worker.node
    split_keys = worker.split_keys[number]
    run = worker.run
    sort_exactly(node, split_keys, run, split_keys.lowest, split_keys.highest)
    run.left_sums[: node.n_sums] = run.right_sums[: node.n_sums] = 0.0
    call(worker.routines.sweep, worker, 0)
