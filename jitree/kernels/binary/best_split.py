"""The best split found so far in a node.

Every search *offers* its splits in the same way: it asks `beats`, and calls `take` if the answer is yes. Gains within
the node's tolerance are tied, and a tie goes to the lower (`tie_order`, `position`).
"""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.split_keys import SplitKeys
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.structs import Struct

# A side is the heavier if it has more than this share of the weight. The slack keeps an even split even, whatever
# rounding the scale of the weights brings.
_OVER_HALF = 0.5 + 1e-10


class BestSplit(Struct):
    gain: float  # -inf while no split has been found
    tolerance: float  # a copy of the node's: gains closer than this are tied
    keys_number: int  # which of the worker's `split_keys` the split was found in
    tie_order: int  # a copy of those keys' `tie_order`
    # Where the split is in those keys. For a cut it is key << 32 | the rank of its exact value among the values that
    # share the key. The sparse and categorical searches number their splits in their own ways.
    position: int
    last_left: int  # the index in the node of the last row to go left, if the cut may fall inside a key; else -1
    left_weight: float
    middle_value: float  # halfway between the children's values; only monotonic constraints use it

    # These are set once the search is over.
    cut_key: int  # a row goes left if its key, in the kept split keys, is at most this
    # The threshold lies between the values of these two rows of the table: see `thresholds`. `row_below` is -1 if the
    # tree already has the threshold.
    row_below: int
    row_above: int


@inline
def beats(best: BestSplit, gain: float, tie_order: int, position: int) -> bool:
    """Return whether a split is better than the best so far, or tied with it and earlier."""
    if gain > best.gain + best.tolerance:
        return True
    is_earlier = tie_order < best.tie_order or (tie_order == best.tie_order and position < best.position)
    return is_earlier and gain >= best.gain - best.tolerance and gain > -np.inf


@inline
def take(
    best: BestSplit, gain: float, split_keys: SplitKeys, position: int, last_left: int, left_weight: float
) -> None:
    """Record a split as the best so far."""
    best.gain = gain
    best.keys_number = split_keys.number
    best.tie_order = split_keys.tie_order
    best.position = position
    best.last_left = last_left
    best.left_weight = left_weight


@inline
def unseen_go_left(node: Node, best: BestSplit) -> bool:
    """Return whether a category or a missing value that no training row brought to the node should go left.

    Such a value takes the heavier side or, in an isolation forest, the lighter.
    """
    left_is_heavier = best.left_weight > node.weight * _OVER_HALF
    return left_is_heavier != node.limits.favours_light
