"""Sides whose weighted medians can be read as rows are added in any order.

A side is a Fenwick tree of (w, w y) pairs over the targets' ranks, for each output. Pair k, from 1, sums the ranks in
[k - its lowest bit, k), and pair 0 sums all of them. So adding a row takes log n steps, and so does finding the median
with the sums below it, which give the loss.
"""

from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import bit_length
from jitree.kernels.tree.node_medians import EVEN


class MedianScratch(Struct):
    links: I32 = room(2, "rows")  # for `running_median`
    order: I32 = room("rows")
    # For `search.sides`:
    whole: F64 = room(2, "outputs", "rows")  # all the node's rows
    tried: F64 = room(2, "outputs", "rows")  # equal to `base` between tries
    base: F64 = room(2, "outputs", "rows")
    # For `categorical.by_median`:
    by_rank: I32 = room("rows")
    guesses: F64 = room("rows")
    partners: I32 = room("rows")
    slopes: F64 = room("categories")
    offsets: F64 = room("categories")
    losses: F64 = room("median_losses")  # (guesses, categories)


@inline
def add_row(node: Node, side: F64, i: int) -> None:
    n = node.n
    n_outputs = node.n_sums
    weight = node.pairs[2 * i]
    for output in range(n_outputs):
        tree = side[2 * n * output :]
        rank = node.ranked.ranks[i * n_outputs + output]
        amount = weight * node.ranked.values[output * n + rank]
        k = rank + 1
        tree[0], tree[1] = tree[0] + weight, tree[1] + amount
        while k < n:
            tree[2 * k], tree[2 * k + 1] = tree[2 * k] + weight, tree[2 * k + 1] + amount
            k += k & -k


@inline
def take_out(node: Node, medians: MedianScratch, i: int) -> None:
    """Put back what the row's pairs held before the try, which subtracting would not do exactly."""
    for output in range(node.n_sums):
        tree = medians.tried[2 * node.n * output :]
        base = medians.base[2 * node.n * output :]
        tree[0], tree[1], k = base[0], base[1], node.ranked.ranks[i * node.n_sums + output] + 1
        while k < node.n:
            tree[2 * k], tree[2 * k + 1] = base[2 * k], base[2 * k + 1]
            k += k & -k


@inline
def _read(tree: F64, whole: F64, j: int, of_rest: bool) -> float:
    return whole[j] - tree[j] if of_rest else tree[j]


@inline
def _quantile(node: Node, medians: MedianScratch, side: F64, output: int, share: float, of_rest: bool) -> tuple:
    """The first target to reach this share of the weight of the side, or of the rest; and the loss about it."""
    n = node.n
    tree = side[2 * node.n * output :]
    whole = medians.whole[2 * node.n * output :]
    weight = _read(tree, whole, 0, of_rest)
    summed = _read(tree, whole, 1, of_rest)
    rank = 0
    below = 0.0
    summed_below = 0.0
    step = 1 << (bit_length(n - 1) - 1)
    while step:
        k = min(rank + step, n - 1)
        more = _read(tree, whole, 2 * k, of_rest)
        passes = (rank + step < n) & (below + more < share * weight)
        rank = rank + step * passes
        below = below + more * passes
        summed_below += _read(tree, whole, 2 * k + 1, of_rest) * passes
        step >>= 1
    value = node.ranked.values[output * n + rank]
    return value, summed - 2 * summed_below + value * (2 * below - weight)


@inline
def loss_of(node: Node, medians: MedianScratch, side: F64, of_rest: bool) -> float:
    loss = 0.0
    for output in range(node.n_sums):
        loss += _quantile(node, medians, side, output, 0.5, of_rest)[1]
    return loss


@kernel
def median_of(node: Node, medians: MedianScratch, side: F64, of_rest: bool) -> float:
    """Only monotonic constraints need it."""
    if not len(node.limits.monotonic):
        return 0.0
    low = _quantile(node, medians, side, 0, 0.5 - EVEN, of_rest)[0]
    return node.value_amount[0] + (low + _quantile(node, medians, side, 0, 0.5 + EVEN, of_rest)[0]) / 2
