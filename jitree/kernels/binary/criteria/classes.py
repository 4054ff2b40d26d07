"""Histograms of classes by bins, for nodes of one output that have no residuals.

A cut inside a bin cannot do better than the two sides would if the bin's rows were taken out and classified perfectly,
which gives a bound. A `quadratic` criterion has a second, which is much tighter away from the ends.
"""

import numpy as np

from jitree.kernels.binary.criteria.formulas import SQUARES, side_score, term
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search import histogram
from jitree.kernels.binary.search.histogram import VECTOR_WIDTH
from jitree.kernels.binary.search.sorted_rows import sort_exactly
from jitree.kernels.binary.search.split_keys import MOST_CELLS, SplitKeys
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.simd import Vector, convert, largest, load, preceding, repeated, running_total, store, where
from jitree.kernels.runtime.spans import U16
from jitree.kernels.runtime.structs import call

FEWEST_BINS = 32
CELLS_PER_ROW = 24  # with more cells than this to scan, sorting the rows is quicker


@inline
def _stride(split_keys: SplitKeys) -> int:
    return (split_keys.n_bins + VECTOR_WIDTH - 1) & -VECTOR_WIDTH


@inline
def _fill(node: Node, split_keys: SplitKeys, indices: U16) -> None:
    cells = split_keys.sums
    pairs = node.pairs
    n = node.n
    stride = _stride(split_keys)
    for block in range(0, stride * node.n_sums, VECTOR_WIDTH):
        store(cells, block, repeated(0.0, np.float64, 8))
    for block in range(0, n, 16):
        bins = (load(split_keys.keys, block, 16) - split_keys.lowest) >> split_keys.shift
        store(indices, block, bins + convert(load(node.labels, block, 16), np.uint16) * stride)
    for i in range(n):
        cells[indices[i]] += pairs[2 * i]


@inline
def _sum_block(node: Node, split_keys: SplitKeys, block: int, formula: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Make a block of cells cumulative, and return the terms and weights on the left and right of its cuts."""
    cells = split_keys.sums
    totals = node.totals
    stride = _stride(split_keys)
    left_terms = right_terms = left = right = repeated(0.0, np.float64, 8)
    for label in range(node.n_sums):
        cell = label * stride + block
        below = running_total(repeated(cells[cell - 1] if block else 0.0, np.float64, 8), load(cells, cell, 8))
        store(cells, cell, below)
        above = max(0.0, totals[label] - below)
        left, right = left + below, right + above
        left_terms = left_terms + term(formula, below)
        right_terms = right_terms + term(formula, above)
    return left_terms, right_terms, left, right


@inline
def _quadratic_bound(node: Node, split_keys: SplitKeys, block: int, before: Vector, left: Vector) -> Vector:
    """A bound on the gain of a cut inside each of a block of bins, once its cells are cumulative.

    The gain is W Σ S² / (L (W - L)), where a class with share p has S = its weight on the left - p L. Inside a bin, S
    is highest if that class's rows come first, and lowest if they come last. L (W - L) is least at one end.
    """
    cells = split_keys.sums
    shares = node.value_amount
    stride = _stride(split_keys)
    weight = node.weight
    squares = repeated(0.0, np.float64, 8)
    for label in range(node.n_sums):
        cell = label * stride + block
        share = shares[label]
        after = load(cells, cell, 8)
        earlier = preceding(repeated(cells[cell - 1] if block else 0.0, np.float64, 8), after)
        own = after - earlier
        furthest = max(share * (left - own) - earlier, after - share * (before + own))
        squares += furthest * furthest
    least = min(left * (weight - left), before * (weight - before))
    return where(least > 0.0, squares * weight / least, np.inf)


@routine
def scan_classes(worker: Worker, number: int) -> None:
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    scratch = worker.scratch
    most_bins = min(MOST_CELLS, max(CELLS_PER_ROW * node.n, 1024)) // node.n_sums & -VECTOR_WIDTH
    if most_bins < FEWEST_BINS and (split_keys.coarse or split_keys.highest - split_keys.lowest >= most_bins):
        call(worker.routines.scan_by_sorting, worker, number)
        return
    histogram.choose_bins(node, split_keys, scratch, most_bins, False)
    _fill(node, split_keys, scratch.indices)
    targets = node.targets
    formula = node.targets.formula
    own = node.score
    lightest = node.limits.min_weight_leaf
    perfect = side_score(targets, term(formula, 1.0), 1.0, 1.0)  # the score of a unit of weight in one class
    left_score = left = repeated(0.0, np.float64, 8)
    highest = bound = repeated(-np.inf, np.float64, 8)
    for block in range(0, split_keys.n_bins, VECTOR_WIDTH):
        earlier_score = left_score
        earlier = left
        # The constant gives the usual case a loop of its own, with no choice of formula in it.
        sums = (
            _sum_block(node, split_keys, block, SQUARES)
            if targets.quadratic
            else _sum_block(node, split_keys, block, formula)
        )
        left_terms, right_terms, left, right = sums
        left_score = side_score(targets, left_terms, left, left)
        right_score = side_score(targets, right_terms, right, right)
        gains = histogram.allowed_gains(left_score + right_score - own, split_keys, block, left, right, lightest)
        highest = max(highest, gains)
        store(scratch.gains, block, gains)
        store(scratch.left_weights, block, left)
        if split_keys.hides_cuts:
            before = preceding(earlier, left)
            hidden = preceding(earlier_score, left_score) + right_score - own + (left - before) * perfect
            if targets.quadratic and largest(hidden) >= best.gain - best.tolerance:
                hidden = min(hidden, _quadratic_bound(node, split_keys, block, before, left))
            bound = max(bound, hidden)
            store(split_keys.bounds, block, hidden)
    split_keys.bound = largest(bound)
    histogram.offer_best_bin(best, split_keys, largest(highest), scratch.gains, scratch.left_weights)


@routine
def refine_classes(worker: Worker, number: int) -> None:
    node = worker.node
    split_keys = worker.split_keys[number]
    run = worker.run
    start, end = histogram.next_bins_to_refine(worker.best, split_keys, split_keys.first_bin)
    while start < end:
        sort_exactly(
            node,
            split_keys,
            run,
            split_keys.lowest + (start << split_keys.shift),
            histogram.last_key(split_keys, end - 1),
        )
        if run.count > 1:
            for label in range(node.n_sums):
                cells = split_keys.sums[label * _stride(split_keys) :]
                run.left_sums[label] = cells[start - 1] if start else 0.0
                run.right_sums[label] = max(node.totals[label] - cells[end - 1], 0.0)
            call(worker.routines.sweep, worker, 0)
        start, end = histogram.next_bins_to_refine(worker.best, split_keys, end)
