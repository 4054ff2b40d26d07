"""Passes over a finished tree's nodes. Children come after their parents, so no pass needs recursion."""

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct


class Topology(Struct):
    """A tree's shape, with the arrays of the three routines that take it. A caller fills only those that it needs."""

    first_child: I32
    n_children: I32  # 0 for a leaf
    result: I32  # from `find_depths`, each node's depth; from `list_depth_first`, the nodes' old numbers in new order
    # For `list_depth_first`.
    stack: I32  # scratch
    links: I32  # each listed node's new link: its first child, or ~index for a leaf
    count: int  # how many nodes were listed
    # For `roll_up`, whose caller fills in the leaves' weights and means.
    weight: F64
    means: F64  # (nodes, width)
    extra: F64  # If this is not empty, a split's element is added to its means.
    width: int


@routine
def find_depths(topology: Topology, task: int) -> None:
    depth = topology.result
    for node in range(len(topology.first_child)):
        for branch in range(topology.n_children[node]):
            depth[topology.first_child[node] + branch] = depth[node] + 1


@inline
def _number_leaves(links: I32, n_nodes: int) -> None:
    """Replace the negative links with ~0, ~1, ~2 and so on. The loop is branch-free."""
    n_leaves = 0
    for node in range(n_nodes):
        link = links[node]
        links[node] = link if link >= 0 else ~n_leaves
        n_leaves += link < 0


@routine
def list_depth_first(topology: Topology, task: int) -> None:
    """Renumber the nodes that the root reaches: depth first, going left first, and keeping siblings together."""
    old_number = topology.result
    stack = topology.stack  # It holds new numbers.
    links = topology.links
    old_number[0] = 0
    count = 1
    stack[0] = 0
    n_stacked = 1
    while n_stacked:
        n_stacked -= 1
        node = stack[n_stacked]
        old_first_child = topology.first_child[old_number[node]]
        n_children = topology.n_children[old_number[node]]
        links[node] = count if n_children else -1
        for branch in range(n_children):
            old_number[count + branch] = old_first_child + branch
            stack[n_stacked + branch] = count + n_children - 1 - branch  # The first child ends on top.
        count += n_children
        n_stacked += n_children
    topology.count = count
    _number_leaves(links, count)


@routine
def roll_up(topology: Topology, task: int) -> None:
    """Give each split the sum of its children's weights, and the weighted mean of their rows of `means`."""
    weight = topology.weight
    means = topology.means
    width = topology.width
    for node in range(len(topology.first_child) - 1, -1, -1):
        first = topology.first_child[node]
        end = first + topology.n_children[node]
        if first == end:
            continue
        total = 0.0
        for child in range(first, end):
            total += weight[child]
        weight[node] = total
        for column in range(width):
            # Average the offsets from the first child, to keep the digits that a large common level would swamp.
            base = means[first * width + column]
            offset = 0.0
            for child in range(first + 1, end):
                offset += weight[child] / total * (means[child * width + column] - base)
            extra = topology.extra[node] if len(topology.extra) else 0.0
            means[node * width + column] = base + offset + extra


class Bounds(Struct):
    """The range within which monotonic constraints keep each node's value, in a binary tree."""

    first_child: I32  # negative for a leaf
    direction: I32  # the constraint on each split's column: 1 for increasing, -1 for decreasing and 0 for none
    values: F64  # each node's value before it is clipped
    # The result. The caller fills in the root's.
    lower: F64
    upper: F64


@routine
def pass_down_bounds(bounds: Bounds, task: int) -> None:
    """Give each node its parent's bounds, and tighten them under a split on a constrained column.

    Such a split keeps its two subtrees on either side of the mean of its children's values.
    """
    lower, upper = bounds.lower, bounds.upper
    for node in range(len(bounds.first_child)):
        left = bounds.first_child[node]
        if left < 0:
            continue
        right = left + 1
        lower[left] = lower[right] = lower[node]
        upper[left] = upper[right] = upper[node]
        direction = bounds.direction[node]
        if direction == 0:
            continue
        middle = (bounds.values[left] + bounds.values[right]) / 2
        middle = min(max(middle, lower[node]), upper[node])
        if direction > 0:
            upper[left] = lower[right] = middle
        else:
            lower[left] = upper[right] = middle
