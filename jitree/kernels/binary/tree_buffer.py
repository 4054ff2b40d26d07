"""The arrays that a tree is written to as it grows, in the format of kernels/tree/nodes.py."""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.spans import F64, I32, I64, U8, scratch
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.tree.nodes import UNDEFINED

NODES, LEAVES, ENTRIES, DETAILS = range(4)  # positions in `TreeBuffer.counters`; the entries are those of leaf values
COUNTERS = 4


class TreeBuffer(Struct):
    """The fields of `Splits` and `Leaves`, as spans that start where the current tree does."""

    counters: I64  # the next free node, leaf, value entry and item of `details`
    room_ends: I64  # where this worker's room for each ends; what lies beyond may be another's: see `subtrees`

    # Indexed by node, but for `details`. `detail` and `details` are empty if no test can need a record.
    feature: I32
    threshold: F64
    link: I32
    rule: U8
    detail: I32
    details: F64

    # Indexed by leaf.
    leaf_rows: I32
    leaf_weight: F64
    leaf_impurity: F64  # empty for classes, whose shares imply it
    value_start: I32  # empty for regression, where every leaf has one entry for each output

    # Indexed by value entry.
    value_column: I32  # empty for regression
    value_amount: F64


def new_tree_buffer(**arrays: np.ndarray) -> TreeBuffer:
    words = scratch(2 * COUNTERS, np.int64)
    return TreeBuffer(counters=words[:COUNTERS], room_ends=words[COUNTERS:], **arrays)


@inline
def claim(tree: TreeBuffer, counter: int, amount: int) -> int:
    """Reserve room in the arrays that one of the counters indexes, and return where it starts."""
    start = tree.counters[counter]
    tree.counters[counter] = start + amount
    return start


@inline
def write_leaf(tree: TreeBuffer, node: Node) -> None:
    number = node.number
    n_entries = node.n_entries
    leaf = claim(tree, LEAVES, 1)
    start = claim(tree, ENTRIES, n_entries)
    tree.feature[number] = UNDEFINED
    tree.threshold[number] = UNDEFINED
    tree.link[number] = ~leaf
    tree.rule[number] = 0
    tree.leaf_rows[leaf] = node.n
    tree.leaf_weight[leaf] = node.weight
    has_classes = len(tree.value_start) > 0
    if has_classes:
        tree.value_start[leaf] = start
        tree.value_start[leaf + 1] = start + n_entries
    else:
        tree.leaf_impurity[leaf] = node.impurity
    entry = 0
    while entry < n_entries:
        tree.value_amount[start + entry] = node.value_amount[entry]
        if has_classes:
            tree.value_column[start + entry] = node.value_column[entry]
        entry += 1


@inline
def write_test(tree: TreeBuffer, node: Node, best: BestSplit, column: int, rule: int, threshold: float) -> None:
    """Give the node the best split's test, in place of any that an earlier search gave it."""
    tree.feature[node.number] = column
    tree.rule[node.number] = rule
    tree.threshold[node.number] = threshold
    best.row_below = -1


@inline
def claim_record(tree: TreeBuffer, node: Node, length: int) -> F64:
    """Reserve room in `details` for the record of the node's test, and return that room."""
    start = claim(tree, DETAILS, length)
    tree.detail[node.number] = start
    return tree.details[start : start + length]


@inline
def advance_past_tree(tree: TreeBuffer) -> None:
    """Move the start of each span past the finished tree. The spans that this fit does not use stay empty."""
    n_nodes = tree.counters[NODES]
    n_leaves = tree.counters[LEAVES]
    n_entries = tree.counters[ENTRIES]
    n_details = tree.counters[DETAILS]
    tree.feature = tree.feature[n_nodes:]
    tree.threshold = tree.threshold[n_nodes:]
    tree.link = tree.link[n_nodes:]
    tree.rule = tree.rule[n_nodes:]
    tree.leaf_rows = tree.leaf_rows[n_leaves:]
    tree.leaf_weight = tree.leaf_weight[n_leaves:]
    tree.value_amount = tree.value_amount[n_entries:]
    if len(tree.detail):
        tree.detail = tree.detail[n_nodes:]
        tree.details = tree.details[n_details:]
        tree.counters[DETAILS] = 0  # Python reads this if it enlarges `details` before the next tree is started
    if len(tree.value_start):
        tree.value_start = tree.value_start[n_leaves + 1 :]
        tree.value_column = tree.value_column[n_entries:]
    else:
        tree.leaf_impurity = tree.leaf_impurity[n_leaves:]
