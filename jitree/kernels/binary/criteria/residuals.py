"""Summarising a node by its residuals, w (y - mean): one target under squared error, or two classes under Gini."""

import numpy as np

from jitree.kernels.binary.node import Node, Scans, rounding_error
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import (
    Lanes,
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


@inline
def own_pairs(node: Node, block: int) -> tuple[Lanes, Lanes]:
    """Weights and targets, with weightless copies of the first row in the lanes past the node's end."""
    weights, targets = load_pairs(node.pairs, block)
    present = counting(np.int64, 8) < node.n - block
    return where(present, weights, 0.0), where(present, targets, node.pairs[1])


@kernel
def write_residuals(node: Node, scans: Scans, origin: float, mean: float, scale: float) -> None:
    """Store each row's weight and w * (y - origin - mean) * scale, and have the node searched by them."""
    residuals, negative, n = node.residuals, node.negative, node.n
    squares = repeated(0.0, np.float64, 8)
    for block in range(0, n, 8):
        weights, targets = own_pairs(node, block)
        deviations = (targets - origin - mean) * scale
        weighted = weights * deviations
        squares += weighted * deviations
        store(negative, block, convert(deviations < 0.0, np.uint16))
        # The rows after this node's belong to another, which may be waiting in this very buffer.
        store_first(residuals, 2 * block, interleaved(weights, weighted), 2 * (n - block))
    node.scans, node.has_residuals, node.width, node.score, node.loss = scans, True, 1, 0.0, total(squares)
    node.tolerance, node.gain_scale = rounding_error(node, node.loss), 2.0 if node.targets.n_classes else 1.0


@routine
def summarise_residuals(worker: Worker, may_split: int) -> None:
    # Targets are measured from the first, so that a large common level cancels before anything is summed.
    node, origin, classifies = worker.node, worker.node.pairs[1], worker.node.targets.n_classes > 0
    weights = offsets = same = lowest = highest = repeated(0.0, np.float64, 8)
    for block in range(0, node.n, 8):
        own_weights, targets = own_pairs(node, block)
        targets -= origin
        weights, offsets = weights + own_weights, offsets + own_weights * targets
        same = where(targets == 0.0, same + own_weights, same)
        lowest, highest = min(targets, lowest), max(targets, highest)
    node.weight, low, high = total(weights), smallest(lowest), largest(highest)
    node.pure, node.impurity, node.n_entries = low == high, 0.0, 1
    node.value_column[0], node.value_amount[0] = int(origin) if classifies else 0, 1.0 if classifies else origin
    if node.pure:
        return
    mean = total(offsets) / node.weight
    write_residuals(node, worker.routines.for_residuals, origin, mean, 1.0)
    node.impurity, node.most_above, node.most_below = node.loss / node.weight, high - mean, low - mean
    if classifies:
        node.n_entries, node.value_column[0], node.value_column[1] = 2, 0, 1
        node.value_amount[int(origin)], node.value_amount[1 - int(origin)] = total(same) / node.weight, abs(mean)
    else:
        node.value_amount[0] = origin + mean
