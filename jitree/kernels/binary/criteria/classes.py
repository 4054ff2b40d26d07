"""The histogram scan and its refinement, in a classification node that has one output and no residuals.

The histogram is in `SplitKeys.sums`. It has a *cell* for each class and bin, at class * stride + bin, which holds the
weight of those rows. The scan turns each class's cells into prefix sums, eight bins at a time.

A cut inside a bin cannot score more than its two sides would if the bin's rows were taken out and classified perfectly.
That gives a bound for any criterion. Gini has a second bound, which is much tighter away from the ends of the column.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.criteria.formulas import SQUARES, side_score, term
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search import histogram
from jitree.kernels.binary.search.histogram import VECTOR_WIDTH, SearchScratch
from jitree.kernels.binary.search.sorted_rows import sort_exactly
from jitree.kernels.binary.search.split_keys import MOST_CELLS, SplitKeys
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.simd import (
    Vector,
    broadcast,
    convert,
    largest,
    load,
    preceding,
    running_total,
    store,
    where,
)
from jitree.kernels.runtime.spans import F64, U16
from jitree.kernels.runtime.structs import call

CELLS_PER_ROW = 24  # with more cells than this to scan for each row, sorting the rows is quicker
SMALL_NODE_CELLS = 1024  # a node may have this many cells however few its rows
FEWEST_BINS = 32  # if that leaves fewer bins than this, they are used only if each value can have its own


@inline
def _stride(split_keys: SplitKeys) -> int:
    """Return the distance between two classes' cells: the number of bins, rounded up to whole vectors."""
    return (split_keys.n_bins + VECTOR_WIDTH - 1) & -VECTOR_WIDTH


@inline
def _fill_histogram(node: Node, split_keys: SplitKeys, indices: U16) -> None:
    """Clear the cells, and add each row's weight to the cell of its class and bin."""
    cells = split_keys.sums
    pairs = node.pairs
    n = node.n
    stride = _stride(split_keys)
    for block in range(0, stride * node.n_sums, VECTOR_WIDTH):
        store(cells, block, broadcast(0.0, np.float64, 8))
    for block in range(0, n, 16):
        bins = (load(split_keys.keys, block, 16) - split_keys.lowest) >> split_keys.shift
        labels = convert(load(node.labels, block, 16), np.uint16)
        store(indices, block, bins + labels * stride)
    for i in range(n):
        cells[indices[i]] += pairs[2 * i]


@inline
def _weight_before(cells: F64, cell: int, block: int) -> Vector:
    """Return, in every lane, a class's weight in all the bins before a block. `cell` is the class's first in it."""
    return broadcast(cells[cell - 1] if block else 0.0, np.float64, 8)


@inline
def _sum_block(node: Node, split_keys: SplitKeys, block: int, formula: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Turn the cells of eight bins into prefix sums.

    Return, for the cut after each bin, the total of the terms on its left and on its right, and then those weights.
    """
    cells = split_keys.sums
    totals = node.totals
    stride = _stride(split_keys)
    left_terms = right_terms = left_weights = right_weights = broadcast(0.0, np.float64, 8)
    for label in range(node.n_sums):
        cell = label * stride + block
        class_left = running_total(_weight_before(cells, cell, block), load(cells, cell, 8))
        store(cells, cell, class_left)
        class_right = max(0.0, totals[label] - class_left)
        left_weights += class_left
        right_weights += class_right
        left_terms += term(formula, class_left)
        right_terms += term(formula, class_right)
    return left_terms, right_terms, left_weights, right_weights


@inline
def _gini_bounds(node: Node, split_keys: SplitKeys, block: int, start_weights: Vector, end_weights: Vector) -> Vector:
    """Return a bound on the gain of a cut inside each of eight bins, once their cells are prefix sums.

    A cut that sends left a weight L gains W Σ S² / (L (W - L)), where a class with share p has S = its weight on the
    left - p L. Inside a bin, S is highest if that class's rows come first, and lowest if they come last. L runs from
    `start_weights` to `end_weights`, and L (W - L) is least at one of those two.
    """
    cells = split_keys.sums
    shares = node.value_amount
    stride = _stride(split_keys)
    weight = node.weight
    squares = broadcast(0.0, np.float64, 8)
    for label in range(node.n_sums):
        cell = label * stride + block
        share = shares[label]
        class_at_end = load(cells, cell, 8)
        class_at_start = preceding(_weight_before(cells, cell, block), class_at_end)
        class_in_bin = class_at_end - class_at_start
        minus_lowest = share * (end_weights - class_in_bin) - class_at_start
        highest = class_at_end - share * (start_weights + class_in_bin)
        furthest = max(minus_lowest, highest)
        squares += furthest * furthest
    product = min(end_weights * (weight - end_weights), start_weights * (weight - start_weights))
    return where(product > 0.0, squares * weight / product, np.inf)


@inline
def _scan_bins(node: Node, best: BestSplit, split_keys: SplitKeys, scratch: SearchScratch) -> float:
    """Store the gain of the cut after each bin, and a bound on any cuts inside the bin. Return the highest gain."""
    targets = node.targets
    formula = targets.formula
    node_score = node.score
    min_weight = node.limits.min_weight_leaf
    pure_score = side_score(targets, term(formula, 1.0), 1.0, 1.0)  # the score of a unit of weight in one class
    left_scores = left_weights = broadcast(0.0, np.float64, 8)
    highest_gain = highest_bound = broadcast(-np.inf, np.float64, 8)
    for block in range(0, split_keys.n_bins, VECTOR_WIDTH):
        previous_scores = left_scores
        previous_weights = left_weights
        if targets.quadratic:  # the constant makes the compiler specialise the loop over classes for the usual case
            sides = _sum_block(node, split_keys, block, SQUARES)
        else:
            sides = _sum_block(node, split_keys, block, formula)
        left_terms, right_terms, left_weights, right_weights = sides
        left_scores = side_score(targets, left_terms, left_weights, left_weights)
        right_scores = side_score(targets, right_terms, right_weights, right_weights)
        gains = left_scores + right_scores - node_score
        gains = histogram.allowed_gains(gains, split_keys, block, left_weights, right_weights, min_weight)
        highest_gain = max(highest_gain, gains)
        store(scratch.gains, block, gains)
        store(scratch.left_weights, block, left_weights)
        if split_keys.hides_cuts:
            start_weights = preceding(previous_weights, left_weights)
            gains_without_bin = preceding(previous_scores, left_scores) + right_scores - node_score
            bounds = gains_without_bin + (left_weights - start_weights) * pure_score
            if targets.quadratic and largest(bounds) >= best.gain - best.tolerance:
                bounds = min(bounds, _gini_bounds(node, split_keys, block, start_weights, left_weights))
            highest_bound = max(highest_bound, bounds)
            store(split_keys.bounds, block, bounds)
    split_keys.bound = largest(highest_bound)
    return largest(highest_gain)


@routine
def scan_classes(worker: Worker, number: int) -> None:
    """Offer the best cut between the bins of the numbered split keys, and bound the gains of the cuts inside them.

    If the node has too many classes for a useful histogram, sort its rows and offer every cut instead.
    """
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    scratch = worker.scratch
    most_cells = min(MOST_CELLS, max(CELLS_PER_ROW * node.n, SMALL_NODE_CELLS))
    most_bins = (most_cells // node.n_sums) & -VECTOR_WIDTH  # rounded down to whole vectors
    if most_bins < FEWEST_BINS and (split_keys.coarse or split_keys.highest - split_keys.lowest >= most_bins):
        call(worker.routines.scan_by_sorting, worker, number)
        return
    histogram.choose_bins(node, split_keys, scratch, most_bins, False)
    _fill_histogram(node, split_keys, scratch.indices)
    gain = _scan_bins(node, best, split_keys, scratch)
    histogram.offer_best_bin(best, split_keys, gain, scratch.gains, scratch.left_weights)


@routine
def refine_classes(worker: Worker, number: int) -> None:
    """Sort the rows of the bins whose bounds reach the best gain, and sweep the cuts between those rows."""
    node = worker.node
    split_keys = worker.split_keys[number]
    run = worker.run
    start, end = histogram.next_bins_to_refine(worker.best, split_keys, split_keys.first_bin)
    while start < end:
        lowest_key = split_keys.lowest + (start << split_keys.shift)
        highest_key = histogram.last_key(split_keys, end - 1)
        sort_exactly(node, split_keys, run, lowest_key, highest_key)
        if run.count > 1:
            for label in range(node.n_sums):
                prefix_sums = split_keys.sums[label * _stride(split_keys) :]
                run.left_sums[label] = prefix_sums[start - 1] if start else 0.0
                run.right_sums[label] = max(node.totals[label] - prefix_sums[end - 1], 0.0)
            call(worker.routines.sweep, worker, 0)
        start, end = histogram.next_bins_to_refine(worker.best, split_keys, end)
