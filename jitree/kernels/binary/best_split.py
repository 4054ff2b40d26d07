"""The best split of a node so far. Every search offers its cuts through `beats` and `take`."""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.slots import Slot
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.structs import Struct


class BestSplit(Struct):
    gain: float  # -inf while there is none
    tolerance: float  # the node's
    slot: int
    order: int
    position: int  # key << 32 | the place of its exact value among those that share the key
    item: int  # the last row to go left, if the cut may fall inside a key; else -1
    left_weight: float
    middle: float  # between the children's values, under monotonic constraints
    # Once the search is over:
    cut_key: int  # rows whose key in the kept slot is at most this go left
    row_below: int  # -1 if the tree has the threshold; else it lies between these rows' values: see `thresholds`
    row_above: int


@inline
def beats(best: BestSplit, gain: float, order: int, position: int) -> bool:
    """Whether a cut is better than the best so far, or tied with it and earlier."""
    if gain > best.gain + best.tolerance:
        return True
    earlier = order < best.order or (order == best.order and position < best.position)
    return earlier and gain >= best.gain - best.tolerance and gain > -np.inf


@inline
def take(best: BestSplit, gain: float, slot: Slot, position: int, item: int, left_weight: float) -> None:
    best.gain = gain
    best.slot = slot.number
    best.order = slot.order
    best.position = position
    best.item = item
    best.left_weight = left_weight


@inline
def strangers_go_left(node: Node, best: BestSplit) -> bool:
    """A value that the node never met takes the heavier side; in an isolation forest, the lighter."""
    is_heavier = best.left_weight > node.weight * (0.5 + 1e-10)  # an even split stays even at any scale of weights
    return is_heavier != node.limits.favours_light
