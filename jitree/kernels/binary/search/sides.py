"""Splits that set a few rows against all the rest, in time that depends on the few alone.

The few are one category, or a sparse column's entries beyond a cut. They are in order in the worker's sorter. The
node's `start_side` takes how many rows from the head of that list every try includes. Its `try_side` takes a span of
the list and adds its rows to the side, from the outer end, offering a split wherever the key changes. It then takes
them out again. Those routines are in `criteria.side_sums` and `criteria.absolute`.
"""

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.node import Node, keeps_order
from jitree.kernels.binary.search.slots import Slot
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct


class RunningSide(Struct):
    slot: Slot  # that its splits are offered for
    goes_left: bool
    sums: F64 = room("sums")  # equal to `base` between tries
    base: F64 = room("sums")
    n_base: int  # the rows that every try starts with
    weight: float  # of those rows
    targets: float  # their Σ w y
    terms: float  # their part of the score, and the rest's
    rest_terms: float
    node_targets: float


@inline
def inwards(side: RunningSide, span: int) -> tuple[int, int, int]:
    """The span as a range's arguments, from its outer end."""
    start, end = span >> 32, span & 0xFFFFFFFF
    return (start, end, 1) if side.goes_left else (end - 1, start - 1, -1)


@kernel
def offer_side(
    node: Node, best: BestSplit, side: RunningSide, gain: float, key: int, count: int, weight: float, values: tuple
) -> None:
    """Offer the split after adding `count` rows, the last with this key. `values` are the side's and the rest's."""
    count = count + side.n_base
    rest_weight = max(node.weight - weight, 0.0)
    limits = node.limits
    if min(count, node.n - count) < limits.min_leaf or min(weight, rest_weight) < limits.min_weight_leaf:
        return
    position, left, right = (key, values[0], values[1]) if side.goes_left else (key - 1, values[1], values[0])
    if beats(best, gain, side.slot.order, position) and keeps_order(node, side.slot.column, left, right):
        take(best, gain, side.slot, position, -1, weight if side.goes_left else rest_weight)
        best.middle = (left + right) / 2
