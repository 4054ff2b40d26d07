"""Summarising a node by its residuals, w (y - mean): one target under squared error, or two classes under Gini.

The Gini impurity of two classes is twice the variance of a target that is 0 or 1, so one search serves both.
"""

import numpy as np

from jitree.kernels.binary.node import FEW_RESIDUALS, Node, Scans, rounding_error
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import (
    Vector,
    broadcast,
    convert,
    interleaved,
    lane_indices,
    largest,
    load_pairs,
    smallest,
    store,
    store_first,
    total,
    where,
)
from jitree.kernels.runtime.spans import U16


@inline
def padded_pairs(node: Node, block: int) -> tuple[Vector, Vector]:
    """Return the weights and first targets of the eight rows from `block` on.

    The lanes past the node's end get the first row's target and no weight, so they change no sum and no extreme.
    """
    weights, targets = load_pairs(node.pairs, block)
    present = lane_indices(np.int64, 8) < node.n - block
    return where(present, weights, 0.0), where(present, targets, node.pairs[1])


@inline
def _block_residuals(is_negative: U16, block: int, pairs: tuple, origin: float, mean: float, scale: float) -> tuple:
    """Store the signs of eight rows' residuals. Return the rows' (weight, residual) pairs, and their squared errors."""
    weights, targets = pairs
    deviations = (targets - origin - mean) * scale
    residuals = weights * deviations
    store(is_negative, block, convert(deviations < 0.0, np.uint16))
    return interleaved(weights, residuals), residuals * deviations


@kernel
def write_residuals(node: Node, scans: Scans, origin: float, mean: float, scale: float) -> None:
    """Store each row's weight and its residual, w * (y - origin - mean) * scale, and set up the search of them.

    `mean` is the mean of y - origin.
    """
    pairs = node.pairs
    residuals = node.residuals
    is_negative = node.is_negative
    last = (node.n - 1) & -8  # where the last vector starts
    squared_errors = broadcast(0.0, np.float64, 8)
    for block in range(0, last, 8):
        new_pairs, errors = _block_residuals(is_negative, block, load_pairs(pairs, block), origin, mean, scale)
        store(residuals, 2 * block, new_pairs)
        squared_errors += errors
    new_pairs, errors = _block_residuals(is_negative, last, padded_pairs(node, last), origin, mean, scale)
    squared_errors += errors
    if node.n <= FEW_RESIDUALS:
        store(residuals, 2 * last, new_pairs)
    else:  # the residuals are in the sample's buffer, where the next rows may be those of a node that is still waiting
        store_first(residuals, 2 * last, new_pairs, 2 * (node.n - last))

    node.scans = scans
    node.has_residuals = True
    node.n_sums = 1
    node.score = 0.0  # the residuals sum to zero
    node.loss = total(squared_errors)
    node.tolerance = rounding_error(node, node.loss)
    node.gain_scale = 2.0 if node.targets.n_classes else 1.0


@inline
def _add_block(statistics: tuple, pairs: tuple, origin: float) -> tuple:
    """Add eight rows to the vectors that `_target_statistics` keeps."""
    weight, offset_sum, origin_weight, lowest, highest = statistics
    weights, targets = pairs
    offsets = targets - origin
    origin_weight += where(offsets == 0.0, weights, 0.0)
    return weight + weights, offset_sum + weights * offsets, origin_weight, min(offsets, lowest), max(offsets, highest)


@inline
def _target_statistics(node: Node, origin: float) -> tuple:
    """Return five vectors that summarise the rows, lane by lane, in terms of each row's *offset*, y - origin.

    They are the weight, Σ w * offset, the weight of the rows whose offset is zero, and the lowest and highest offsets.
    """
    zeros = broadcast(0.0, np.float64, 8)
    pairs = node.pairs
    last = (node.n - 1) & -8  # where the last vector starts
    statistics = zeros, zeros, zeros, zeros, zeros
    for block in range(0, last, 8):
        statistics = _add_block(statistics, load_pairs(pairs, block), origin)
    return _add_block(statistics, padded_pairs(node, last), origin)


@inline
def summarise_first_row(node: Node) -> None:
    """Summarise the node as if it held only its first row. Most of a deep tree's leaves need no more than this."""
    first_target = node.pairs[1]
    classifies = node.targets.n_classes > 0
    node.weight = node.pairs[0]
    node.pure = True
    node.impurity = 0.0
    node.n_entries = 1
    node.value_column[0] = int(first_target) if classifies else 0
    node.value_amount[0] = 1.0 if classifies else first_target


@routine
def summarise_residuals(worker: Worker, may_split: int) -> None:
    """Summarise a node in a fit where every node has residuals."""
    node = worker.node
    # Targets are measured from the first row's, so that a large common level cancels before anything is summed.
    origin = node.pairs[1]
    classifies = node.targets.n_classes > 0
    summarise_first_row(node)
    if node.n == 1:
        return
    weights, offset_sums, origin_weights, lowest, highest = _target_statistics(node, origin)
    node.weight = total(weights)
    low, high = smallest(lowest), largest(highest)
    node.pure = low == high
    if node.pure:
        return
    mean = total(offset_sums) / node.weight
    write_residuals(node, worker.routines.for_residuals, origin, mean, 1.0)
    node.impurity = node.loss / node.weight
    node.max_deviation = high - mean
    node.min_deviation = low - mean
    if classifies:
        first_class = int(origin)
        node.n_entries = 2
        node.value_column[0] = 0
        node.value_column[1] = 1
        node.value_amount[first_class] = total(origin_weights) / node.weight
        node.value_amount[1 - first_class] = abs(mean)  # the other class's offsets are all 1, or all -1
    else:
        node.value_amount[0] = origin + mean
