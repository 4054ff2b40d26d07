"""What the criteria's histogram scans have in common."""

import numpy as np

from jitree.kernels.growth.slots import last_key
from jitree.kernels.growth.state import Slot, Worker, after_key, beats, take
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.lanes import Lanes, bits, counting, load, maximum, minimum
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.words import lowest_bit

WIDE = 8  # bins scanned at a time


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
