"""Summarising a node by its residuals, w (y - mean): one target under squared error, or two classes under Gini."""

import numpy as np

from jitree.kernels.binary.node import FEW_RESIDUALS, Node, Scans, rounding_error
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import (
    Vector,
    convert,
    counting,
    interleaved,
    largest,
    load_pairs,
    repeated,
    smallest,
    store,
    store_first,
    total,
    where,
)
from jitree.kernels.runtime.spans import U16


@inline
def own_pairs(node: Node, block: int) -> tuple[Vector, Vector]:
    """Weights and targets, with weightless copies of the first row in the lanes past the node's end."""
    weights, targets = load_pairs(node.pairs, block)
    present = counting(np.int64, 8) < node.n - block
    return where(present, weights, 0.0), where(present, targets, node.pairs[1])


@inline
def _residuals(negative: U16, block: int, pairs: tuple, origin: float, mean: float, scale: float) -> tuple:
    """A block's pairs of weight and residual, and its losses."""
    deviations = (pairs[1] - origin - mean) * scale
    weighted = pairs[0] * deviations
    store(negative, block, convert(deviations < 0.0, np.uint16))
    return interleaved(pairs[0], weighted), weighted * deviations


@kernel
def write_residuals(node: Node, scans: Scans, origin: float, mean: float, scale: float) -> None:
    """Store each row's weight and w * (y - origin - mean) * scale, and have the node searched by them."""
    pairs = node.pairs
    residuals = node.residuals
    negative = node.is_negative
    last = (node.n - 1) & -8
    squares = repeated(0.0, np.float64, 8)
    for block in range(0, last, 8):
        found, losses = _residuals(negative, block, load_pairs(pairs, block), origin, mean, scale)
        store(residuals, 2 * block, found)
        squares += losses
    found, losses = _residuals(negative, last, own_pairs(node, last), origin, mean, scale)
    squares += losses
    if node.n <= FEW_RESIDUALS:
        store(residuals, 2 * last, found)
    else:  # the rows after this node's belong to another, which may be waiting in this very buffer
        store_first(residuals, 2 * last, found, 2 * (node.n - last))
    node.scans, node.has_residuals, node.n_sums, node.score, node.loss = scans, True, 1, 0.0, total(squares)
    node.tolerance = rounding_error(node, node.loss)
    node.gain_scale = 2.0 if node.targets.n_classes else 1.0


@inline
def _tallied(sums: tuple, pairs: tuple, origin: float) -> tuple:
    """Add a block to the weights, the weighted targets, the weights of those at the origin, and their extremes."""
    weights, offsets, same, lowest, highest = sums
    own = pairs[0]
    targets = pairs[1] - origin
    same += where(targets == 0.0, own, 0.0)
    return weights + own, offsets + own * targets, same, min(targets, lowest), max(targets, highest)


@inline
def start_as_leaf(node: Node) -> None:
    """The summary of the first row alone, which is how most of a deep tree's leaves end."""
    first = node.pairs[1]
    classifies = node.targets.n_classes > 0
    node.weight = node.pairs[0]
    node.pure = True
    node.impurity = 0.0
    node.n_entries = 1
    node.value_column[0] = int(first) if classifies else 0
    node.value_amount[0] = 1.0 if classifies else first


@routine
def summarise_residuals(worker: Worker, may_split: int) -> None:
    # Targets are measured from the first, so that a large common level cancels before anything is summed.
    node = worker.node
    origin = worker.node.pairs[1]
    classifies = worker.node.targets.n_classes > 0
    start_as_leaf(node)
    if node.n == 1:
        return
    zeros = repeated(0.0, np.float64, 8)
    pairs = node.pairs
    last = (node.n - 1) & -8
    sums = zeros, zeros, zeros, zeros, zeros
    for block in range(0, last, 8):
        sums = _tallied(sums, load_pairs(pairs, block), origin)
    weights, offsets, same, lowest, highest = _tallied(sums, own_pairs(node, last), origin)
    node.weight, low, high = total(weights), smallest(lowest), largest(highest)
    node.pure = low == high
    if node.pure:
        return
    mean = total(offsets) / node.weight
    write_residuals(node, worker.routines.for_residuals, origin, mean, 1.0)
    node.impurity = node.loss / node.weight
    node.max_deviation = high - mean
    node.min_deviation = low - mean
    if classifies:
        node.n_entries = 2
        node.value_column[0] = 0
        node.value_column[1] = 1
        node.value_amount[int(origin)], node.value_amount[1 - int(origin)] = total(same) / node.weight, abs(mean)
    else:
        node.value_amount[0] = origin + mean
