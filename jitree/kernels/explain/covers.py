"""What Shapley values need to know about a tree before they see a row: its branches' shares, depth and mean."""

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.tree.nodes import KIND, OBLIQUE, Nodes, child_count


class Cover(Struct):
    nodes: Nodes
    leaf_weight: F64
    width: int  # of one value: outputs * most classes
    amounts: F64  # the leaves' `value_amount`, or room for their votes
    voting_classes: int  # if not 0, a leaf casts one vote for each output's run of this many classes
    # The results:
    share: F64  # each node's part of its parent's weight
    mean: F64  # the leaves' weighted mean value
    depth: int
    is_oblique: bool


class Covers(Struct):
    trees: list[Cover]
    height: I32 = room("nodes")  # one thread's scratch


@inline
def leaf_entries(tree: Cover, leaf: int) -> tuple[int, int]:
    """The range of `amounts` that holds a leaf's value."""
    starts = tree.nodes.value_start
    return (starts[leaf], starts[leaf + 1]) if len(starts) else (leaf * tree.width, (leaf + 1) * tree.width)


@inline
def entry_column(tree: Cover, first_entry: int, entry: int) -> int:
    return tree.nodes.value_column[entry] if len(tree.nodes.value_start) else entry - first_entry


@kernel
def _cast_votes(tree: Cover, start: int, end: int) -> None:
    """A leaf's entries come in any order, and a tie goes to the first class."""
    columns = tree.nodes.value_column
    shares = tree.nodes.value_amount
    for output in range(tree.width // tree.voting_classes):
        winner = -1
        for entry in range(start, end):
            if columns[entry] // tree.voting_classes == output and (
                winner < 0 or (shares[entry], -columns[entry]) > (shares[winner], -columns[winner])
            ):
                winner = entry
        if winner >= 0:
            tree.amounts[winner] = 1.0


@routine
def measure_tree(covers: Covers, index: int) -> None:
    tree = covers.trees[index]
    nodes, weight = tree.nodes, tree.share  # a node holds its weight until its parent is reached
    height = covers.height
    kinds = 0
    for node in range(len(weight) - 1, -1, -1):
        first = nodes.link[node]
        height[node] = 0
        if first < 0:
            weight[node] = tree.leaf_weight[~first]
            continue
        children = range(first, first + child_count(nodes, node))
        total = 0.0
        for child in children:
            total += weight[child]
            height[node] = max(height[node], height[child] + 1)
        for child in children:
            weight[child] = weight[child] / total if total > 0 else 0.0
        weight[node] = total
        kinds |= 1 << (nodes.rule[node] & KIND)
    tree.depth = height[0]
    tree.is_oblique = kinds & (1 << OBLIQUE) != 0

    for leaf in range(len(tree.leaf_weight)):
        start, end = leaf_entries(tree, leaf)
        if tree.voting_classes:
            _cast_votes(tree, start, end)
        for entry in range(start, end):
            tree.mean[entry_column(tree, start, entry)] += tree.leaf_weight[leaf] / weight[0] * tree.amounts[entry]
