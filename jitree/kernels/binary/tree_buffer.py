"""Where a tree is written, in the formats of kernels/tree/nodes.py."""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.spans import F64, I32, I64, U8, scratch
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.tree.nodes import UNDEFINED

NODES, LEAVES, ENTRIES, DETAILS = range(4)  # positions in TreeBuffer.counters
COUNTERS = 4


class TreeBuffer(Struct):
    """Its spans start where the tree does."""

    counters: I64
    tops: I64  # what lies above these may be another worker's: see `pieces`
    feature: I32
    threshold: F64
    link: I32
    rule: U8
    detail: I32
    details: F64
    leaf_rows: I32
    leaf_weight: F64
    leaf_impurity: F64
    value_start: I32
    value_column: I32
    value_amount: F64


def new_tree_buffer(**arrays: np.ndarray) -> TreeBuffer:
    words = scratch(2 * COUNTERS, np.int64)
    return TreeBuffer(counters=words[:COUNTERS], tops=words[COUNTERS:], **arrays)


@inline
def claim(tree: TreeBuffer, counter: int, amount: int) -> int:
    """Reserve room in the output arrays, and return where it starts."""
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
    sparse = len(tree.value_start) > 0
    if sparse:
        tree.value_start[leaf] = start
        tree.value_start[leaf + 1] = start + n_entries
    else:
        tree.leaf_impurity[leaf] = node.impurity
    entry = 0
    while entry < n_entries:
        tree.value_amount[start + entry] = node.value_amount[entry]
        if sparse:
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
    """Room for the record of the node's test."""
    start = tree.detail[node.number] = claim(tree, DETAILS, length)
    return tree.details[start : start + length]


@inline
def move_on(tree: TreeBuffer) -> None:
    """Step the output arrays past the finished tree. Those that this fit does not use stay empty."""
    nodes = tree.counters[NODES]
    n_details = tree.counters[DETAILS]
    leaves = tree.counters[LEAVES]
    entries = tree.counters[ENTRIES]
    tree.feature = tree.feature[nodes:]
    tree.threshold = tree.threshold[nodes:]
    tree.link = tree.link[nodes:]
    tree.rule = tree.rule[nodes:]
    tree.value_amount = tree.value_amount[entries:]
    tree.leaf_rows = tree.leaf_rows[leaves:]
    tree.leaf_weight = tree.leaf_weight[leaves:]
    if len(tree.detail):
        tree.detail = tree.detail[nodes:]
        tree.details = tree.details[n_details:]
        tree.counters[DETAILS] = 0  # Python may enlarge the pool before the next tree is started
    if len(tree.value_start):
        tree.value_start = tree.value_start[leaves + 1 :]
        tree.value_column = tree.value_column[entries:]
    else:
        tree.leaf_impurity = tree.leaf_impurity[leaves:]
