"""Scoring splits that set a few rows against all the rest, in a time that depends only on the few.

The few rows, called the *side*, are one category, or a sparse column's entries beyond a cut. The caller lists them in
order in the worker's sorter, and then calls two routines of the node's `Scans`:

    start_side(worker, n_base)  makes the first `n_base` rows of the list the *base*, which every try includes.
    try_side(worker, span)      adds the rows in a span of the list to the side, from the outer end inwards, and offers
                                a split wherever the sorter's key changes. It then takes those rows out again.

Those routines are in `criteria.side_sums` and `criteria.absolute`.
"""

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.node import Node, keeps_order
from jitree.kernels.binary.search.split_keys import SplitKeys
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct


class RunningSide(Struct):
    split_keys: SplitKeys  # the keys in whose name the side's splits are offered
    goes_left: bool  # the side is the left child, and the rest is the right
    sums: F64 = scratch_field("sums")  # the side's share of each of the node's sums; equal to `base` between tries

    # The base.
    base: F64 = scratch_field("sums")  # its sums
    n_base: int  # its number of rows
    weight: float
    targets: float  # its Σ w y
    terms: float  # the total of its sums' terms in a score: see `formulas.term`
    rest_terms: float  # the same for all the other rows

    node_targets: float  # the whole node's Σ w y; only set under monotonic constraints


@inline
def range_from_outer_end(side: RunningSide, span: int) -> tuple[int, int, int]:
    """Return the arguments of a `range` over a span: upwards for a left side, and downwards for a right one."""
    start, end = span >> 32, span & 0xFFFFFFFF
    return (start, end, 1) if side.goes_left else (end - 1, start - 1, -1)


@kernel
def offer_side(
    node: Node, best: BestSplit, side: RunningSide, gain: float, key: int, count: int, weight: float, values: tuple
) -> None:
    """Offer the split whose side is the base and `count` more rows, the last of which has this sort key.

    `weight` is the whole side's. `values` are the predictions of the side and of the rest, for monotonic constraints.
    """
    n_rows = count + side.n_base
    rest_weight = max(node.weight - weight, 0.0)
    limits = node.limits
    if min(n_rows, node.n - n_rows) < limits.min_leaf or min(weight, rest_weight) < limits.min_weight_leaf:
        return
    # The split's position is the highest sort key that goes left.
    if side.goes_left:
        position = key
        left, right = values
        left_weight = weight
    else:
        position = key - 1
        right, left = values
        left_weight = rest_weight
    split_keys = side.split_keys
    if beats(best, gain, split_keys.tie_order, position) and keeps_order(node, split_keys.column, left, right):
        take(best, gain, split_keys, position, -1, left_weight)
        best.middle_value = (left + right) / 2
