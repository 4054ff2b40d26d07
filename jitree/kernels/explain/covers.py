"""What TreeSHAP needs to know about a tree before it sees a row.

A node's *cover* is the training weight that reached it. This module finds each node's share of its parent's cover, the
tree's depth, and the tree's expected value, which is its contribution to the SHAP base value.
"""

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.tree.nodes import KIND, OBLIQUE, Nodes, child_count


class Cover(Struct):
    """One tree, with what `measure_tree` finds out about it."""

    nodes: Nodes
    leaf_weight: F64  # Each leaf's cover.
    width: int  # The numbers in one value: outputs * the most classes of any output.
    amounts: F64  # The leaves' `value_amount`. With hard voting it is zeros instead, which receive the leaves' votes.
    voting_classes: int  # With hard voting, the most classes of any output. Otherwise it is 0.
    # The results.
    share: F64  # Each node's cover divided by its parent's. The root has its cover itself.
    mean: F64  # The mean of the leaves' values, weighted by cover. It starts as zeros.
    depth: int
    is_oblique: bool  # Whether the tree has any oblique test.


class Covers(Struct):
    """One thread's job, in which a task is a tree."""

    trees: list[Cover]
    heights: I32 = scratch_field("nodes")  # The length of the longest path from each node down to a leaf.


@inline
def leaf_entries(tree: Cover, leaf: int) -> tuple[int, int]:
    """Return the start and end of the range of `amounts` that holds a leaf's value."""
    starts = tree.nodes.value_start
    if len(starts):
        return starts[leaf], starts[leaf + 1]
    return leaf * tree.width, (leaf + 1) * tree.width  # A regression leaf has an entry for every output.


@inline
def entry_column(tree: Cover, first_entry: int, entry: int) -> int:
    """Return which of a value's `width` numbers an entry holds, given the first entry of the same leaf."""
    return tree.nodes.value_column[entry] if len(tree.nodes.value_start) else entry - first_entry


@kernel
def _cast_votes(tree: Cover, start: int, end: int) -> None:
    """Set `amounts` to 1 for each output's likeliest class among one leaf's entries.

    The entries come in any order, and a tie goes to the first class.
    """
    columns = tree.nodes.value_column
    probabilities = tree.nodes.value_amount
    for output in range(tree.width // tree.voting_classes):
        best = -1
        for entry in range(start, end):
            if columns[entry] // tree.voting_classes != output:
                continue
            if best < 0 or (probabilities[entry], -columns[entry]) > (probabilities[best], -columns[best]):
                best = entry
        if best >= 0:
            tree.amounts[best] = 1.0


@inline
def _measure_nodes(tree: Cover, heights: I32) -> None:
    """Fill `share`, `depth` and `is_oblique`, in one pass from the last node to the root."""
    nodes = tree.nodes
    covers = tree.share  # A node's item holds its cover, until its parent turns that into a share.
    kinds_seen = 0  # A bit for each kind of test.
    for node in range(len(covers) - 1, -1, -1):
        link = nodes.link[node]
        heights[node] = 0
        if link < 0:
            covers[node] = tree.leaf_weight[~link]
            continue
        children = range(link, link + child_count(nodes, node))
        total = 0.0
        for child in children:
            total += covers[child]
            heights[node] = max(heights[node], heights[child] + 1)
        for child in children:
            covers[child] = covers[child] / total if total > 0 else 0.0
        covers[node] = total
        kinds_seen |= 1 << (nodes.rule[node] & KIND)
    tree.depth = heights[0]
    tree.is_oblique = (kinds_seen & (1 << OBLIQUE)) != 0


@routine
def measure_tree(job: Covers, index: int) -> None:
    """Fill the results of one tree's `Cover`, and its votes if it casts any."""
    tree = job.trees[index]
    _measure_nodes(tree, job.heights)
    root_cover = tree.share[0]
    for leaf in range(len(tree.leaf_weight)):
        start, end = leaf_entries(tree, leaf)
        if tree.voting_classes:
            _cast_votes(tree, start, end)
        for entry in range(start, end):
            tree.mean[entry_column(tree, start, entry)] += tree.leaf_weight[leaf] / root_cover * tree.amounts[entry]
