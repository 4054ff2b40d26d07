"""What the criteria's histogram scans have in common."""

import numpy as np

from jitree.kernels.binary.search.slots import last_key
from jitree.kernels.binary.worker import MOST_BINS, Slot, Worker, after_key, beats, take
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.lanes import Lanes, bits, counting, load, maximum, minimum, repeated, store
from jitree.kernels.runtime.spans import F64, U16
from jitree.kernels.runtime.words import bit_length, lowest_bit

WIDE = 8  # bins scanned at a time
SECOND_HALF = 2 * (MOST_BINS + 24)  # the histogram is two tables of pairs; not a whole page apart
MOST_COPIES = 8


@inline
def is_crowded(n: int, n_bins: int) -> bool:
    return n >= max(2 * n_bins, 48) and 2 * n_bins <= MOST_BINS


@kernel
def add_crowded(worker: Worker, keys: U16, lowest: int, n_bins: int, pairs: F64, table: F64) -> None:
    """Add the node's pairs to `table`, at key - lowest.

    Each addition to a bin must wait for the one before, so rows take turns among several copies of the table.
    """
    n, indices, copies, stride = worker.n, worker.indices, worker.histogram[SECOND_HALF:], (2 * n_bins + 7) & -8
    n_copies = min(1 << bit_length(min(n // n_bins, 2 * MOST_BINS // stride)) - 1, MOST_COPIES)
    offsets = (counting(np.uint16, 32) & (n_copies - 1)) * stride - 2 * lowest
    for block in range(0, n, 32):
        store(indices, block, load(keys, block, 32) * 2 + offsets)
    for i in range(n):
        index = indices[i]
        store(copies, index, load(copies, index, 2) + load(pairs, 2 * i, 2))
    for block in range(0, stride, 8):
        summed, cell = load(table, block, 8), block
        while cell < n_copies * stride:
            summed += load(copies, cell, 8)
            store(copies, cell, repeated(0.0, np.float64, 8))
            cell += stride
        store(table, block, summed)


@inline
def admissible(worker: Worker, slot: Slot, block: int, left: Lanes, right: Lanes) -> Lanes:
    """Which of the cuts after a block of bins leave enough rows and weight on both sides."""
    bins = counting(np.int64, 8) + block
    heavy_enough = maximum(minimum(left, right), 0.0) >= worker.sapling.min_weight_leaf
    return (bins >= slot.first_bin) & (bins < slot.end_bin) & heavy_enough


@inline
def offer_best_bin(worker: Worker, number: int, best: float, left_weights: F64) -> None:
    """Offer the first of the cuts in `worker.gains` that ties with their best."""
    if best < worker.gain - worker.tolerance or best == -np.inf:
        return
    block = 0
    tied = bits(load(worker.gains, 0, 8) >= best - worker.tolerance)
    while not tied:
        block += WIDE
        tied = bits(load(worker.gains, block, 8) >= best - worker.tolerance)
    slot, bin_ = worker.slots[number], block + lowest_bit(tied)
    position = after_key(last_key(slot, bin_))
    if beats(worker, best, slot.order, position):
        take(worker, best, number, position, -1, left_weights[bin_])
