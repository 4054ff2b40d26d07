"""Sides whose weighted medians and absolute errors can be read while rows are added in any order.

For each output, a side is a Fenwick tree of (Σ w, Σ w y) pairs over the ranks of the node's targets. Pair k, from 1 on,
sums the ranks in [k - the lowest set bit of k, k), and pair 0 sums all of them. So adding a row takes log n steps. So
does finding the median together with the sums below it, which give the loss.

A function that takes `of_rest` reads, if that is set, the node's other rows in place of the side's.
"""

from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import bit_length
from jitree.kernels.tree.node_medians import EVEN


class MedianScratch(Struct):
    """The scratch of every search under absolute error."""

    # For a sweep over sorted rows.
    links: I32 = scratch_field(2, "rows")  # the linked list of `running_median`
    swept_ranks: I32 = scratch_field("rows")  # the rank of each row's target, in the order of the sweep

    # The Fenwick trees for `search.sides`.
    whole: F64 = scratch_field(2, "outputs", "rows")  # all the node's rows
    tried: F64 = scratch_field(2, "outputs", "rows")  # the side; equal to `base` between tries
    base: F64 = scratch_field(2, "outputs", "rows")  # the rows that every try includes

    # For `categorical.by_median`.
    row_of_rank: I32 = scratch_field("rows")  # the inverse of `RankedTargets.ranks`
    guesses: F64 = scratch_field("rows")  # the values to try as a side's median, ascending
    # for each guess as the lower of two medians, the guess that is best as the upper
    best_upper: I32 = scratch_field("rows")
    # a category's loss about the current guess is slope * guess + offset + a constant
    slopes: F64 = scratch_field("categories")
    offsets: F64 = scratch_field("categories")
    losses: F64 = scratch_field("median_losses")  # (guesses, categories): each of those losses, without its constant


@inline
def loss_about(value: float, weight: float, summed: float, weight_below: float, sum_below: float) -> float:
    """Return Σ w |y - value|, given the Σ w and Σ w y of all the rows, and of those below the value."""
    return summed - 2 * sum_below + value * (2 * weight_below - weight)


@inline
def _add_to_pair(tree: F64, k: int, weight: float, amount: float) -> None:
    tree[2 * k], tree[2 * k + 1] = tree[2 * k] + weight, tree[2 * k + 1] + amount


@inline
def _copy_pair(tree: F64, source: F64, k: int) -> None:
    tree[2 * k], tree[2 * k + 1] = source[2 * k], source[2 * k + 1]


@inline
def add_row(node: Node, side: F64, i: int) -> None:
    """Add the node's row `i` to a side's tree for each output."""
    n = node.n
    n_outputs = node.n_sums
    weight = node.pairs[2 * i]
    for output in range(n_outputs):
        tree = side[2 * n * output :]
        rank = node.ranked.ranks[i * n_outputs + output]
        amount = weight * node.ranked.values[output * n + rank]
        _add_to_pair(tree, 0, weight, amount)
        k = rank + 1
        while k < n:
            _add_to_pair(tree, k, weight, amount)
            k += k & -k  # add the lowest set bit, which gives the next pair that covers this rank


@inline
def remove_tried_row(node: Node, medians: MedianScratch, i: int) -> None:
    """Reset the pairs that row `i` was added to from the base, since subtracting would not restore them exactly."""
    for output in range(node.n_sums):
        tree = medians.tried[2 * node.n * output :]
        base = medians.base[2 * node.n * output :]
        k = node.ranked.ranks[i * node.n_sums + output] + 1
        _copy_pair(tree, base, 0)
        while k < node.n:
            _copy_pair(tree, base, k)
            k += k & -k


@inline
def _read(tree: F64, whole: F64, index: int, of_rest: bool) -> float:
    return whole[index] - tree[index] if of_rest else tree[index]


@inline
def _quantile(node: Node, medians: MedianScratch, side: F64, output: int, share: float, of_rest: bool) -> tuple:
    """Return the first target at which the side's cumulative weight reaches this share, and the side's loss about it.

    The target is measured from the node's median, as in `RankedTargets.values`.
    """
    n = node.n
    tree = side[2 * n * output :]
    whole = medians.whole[2 * n * output :]
    weight = _read(tree, whole, 0, of_rest)
    summed = _read(tree, whole, 1, of_rest)
    rank = 0
    weight_below = 0.0
    sum_below = 0.0
    # A binary search down the tree. It is branch-free: a step that is not taken is multiplied by zero.
    step = 1 << (bit_length(n - 1) - 1)
    while step:
        k = min(rank + step, n - 1)
        step_weight = _read(tree, whole, 2 * k, of_rest)
        is_taken = (rank + step < n) & (weight_below + step_weight < share * weight)
        rank += step * is_taken
        weight_below += step_weight * is_taken
        sum_below += _read(tree, whole, 2 * k + 1, of_rest) * is_taken
        step >>= 1
    value = node.ranked.values[output * n + rank]
    return value, loss_about(value, weight, summed, weight_below, sum_below)


@inline
def loss_of(node: Node, medians: MedianScratch, side: F64, of_rest: bool) -> float:
    """Return the side's absolute error about its medians, summed over the outputs."""
    loss = 0.0
    for output in range(node.n_sums):
        _, output_loss = _quantile(node, medians, side, output, 0.5, of_rest)
        loss += output_loss
    return loss


@kernel
def median_of(node: Node, medians: MedianScratch, side: F64, of_rest: bool) -> float:
    """Return the side's median, or 0 in a fit without monotonic constraints, which are all that need it.

    If two targets part the side's weight evenly, the median is their midpoint.
    """
    if not len(node.limits.monotonic):
        return 0.0
    low, _ = _quantile(node, medians, side, 0, 0.5 - EVEN, of_rest)
    high, _ = _quantile(node, medians, side, 0, 0.5 + EVEN, of_rest)
    return node.value_amount[0] + (low + high) / 2
