"""Passes over a finished tree's nodes. Children come after their parents, so none needs recursion."""

from jitree.kernels.runtime.compile import routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct


class Topology(Struct):
    first_child: I32
    n_children: I32
    result: I32
    stack: I32
    links: I32
    count: int
    weight: F64
    means: F64
    extra: F64  # if given, added to each split's mean
    width: int


@routine
def find_depths(topology: Topology, task: int) -> None:
    for node in range(len(topology.first_child)):
        for branch in range(topology.n_children[node]):
            topology.result[topology.first_child[node] + branch] = topology.result[node] + 1


@routine
def list_depth_first(topology: Topology, task: int) -> None:
    """List the nodes that the root reaches, keeping siblings together and going left first; and their new links."""
    order = topology.result
    stack = topology.stack
    links = topology.links
    order[0] = stack[0] = 0
    count = height = 1
    while height:
        height -= 1
        first = topology.first_child[order[stack[height]]]
        n_children = topology.n_children[order[stack[height]]]
        links[stack[height]] = count if n_children else -1
        for branch in range(n_children):
            order[count + branch] = first + branch
            stack[height + branch] = count + n_children - 1 - branch
        count += n_children
        height += n_children
    topology.count = count
    n_leaves = 0
    for node in range(count):
        links[node], n_leaves = links[node] if links[node] >= 0 else ~n_leaves, n_leaves + (links[node] < 0)


@routine
def roll_up(topology: Topology, task: int) -> None:
    """Give each split the sum of its children's weights, and the weighted mean of their rows of `means`."""
    weight = topology.weight
    means = topology.means
    width = topology.width
    for node in range(len(topology.first_child) - 1, -1, -1):
        first = topology.first_child[node]
        end = topology.first_child[node] + topology.n_children[node]
        if first == end:
            continue
        total = 0.0
        for child in range(first, end):
            total += weight[child]
        weight[node] = total
        for column in range(width):
            # Offsets from the first child keep the digits that a large common level would swamp.
            base = means[first * width + column]
            offset = 0.0
            for child in range(first + 1, end):
                offset += weight[child] / total * (means[child * width + column] - base)
            means[node * width + column] = base + offset + (topology.extra[node] if len(topology.extra) else 0.0)


class Bounds(Struct):
    first_child: I32
    direction: I32  # of each node's column
    values: F64
    lower: F64
    upper: F64


@routine
def pass_down_bounds(bounds: Bounds, task: int) -> None:
    """A split on a constrained column keeps its two subtrees on either side of the mean of its children's values."""
    lower, upper = bounds.lower, bounds.upper
    for node in range(len(bounds.first_child)):
        left = bounds.first_child[node]
        direction = bounds.direction[node]
        if left < 0:
            continue
        lower[left] = lower[left + 1] = lower[node]
        upper[left] = upper[left + 1] = upper[node]
        if direction:
            middle = min(max((bounds.values[left] + bounds.values[left + 1]) / 2, lower[node]), upper[node])
            upper[left + (direction < 0)] = lower[left + (direction > 0)] = middle
