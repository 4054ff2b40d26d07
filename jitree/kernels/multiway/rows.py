"""Carrying the training rows down a multiway tree, depth first. Both growing and subtree raising do this.

An *entry* is a row together with the part of its weight that has reached a node. A node's entries are a range of one
buffer, which a split reorders in place: first those whose tested value is missing, and then each branch's in turn.

Every child also takes a share of the missing entries. Such a child copies its own entries and the missing ones to a new
range, above the ranges of its ancestors. It does so only when its turn comes, so the buffer holds the copies of at most
one path from the root.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, cell
from jitree.kernels.tree.nodes import KIND, MULTIWAY

TOLERANCE = 1e-6  # C4.5 allows this much error in every comparison.
_NO_CHILD = -1  # Stands for the child of an entry whose tested value is missing.


class RowFlow(Struct):
    """A multiway tree that is being grown or pruned, with the training rows at its nodes."""

    table: Matrix
    labels: I32  # each row's class
    n_classes: int
    # The buffer of entries.
    entry_row: I32
    entry_weight: F64
    entries_wanted: int  # A kernel that finds the buffer too small sets this to the length that it needs.
    # Each node's test, as in `kernels/tree/nodes.py`.
    feature: I32
    threshold: F64
    link: I32  # the first child
    rule: U8
    n_children: I32  # 0 for a leaf
    # Each node's training statistics.
    n_rows: I64
    weight: F64
    value: F64  # (nodes, classes): each class's share of the node's weight
    # Where each node's entries are.
    parent: I32
    start: I64  # The node's entries are [start, end) of the buffer.
    end: I64
    free_from: I64  # From here on, the buffer holds nothing that the node or its ancestors need.
    n_missing: I32  # how many entries, at the start of a split's range, have the tested value missing
    missing_share: F64  # the node's share of its parent's missing entries; 0 once it has copied them
    # The traversal.
    stack: I32  # the nodes that are waiting for their turn
    n_stacked: int
    work: int  # roughly, the number of entries handled since Python last had control
    # Scratch.
    class_weight: F64 = scratch_field("classes")  # the result of `sum_class_weights`
    # This and the next two hold a node's entries while they are partitioned.
    child_of_entry: I32 = scratch_field("rows")
    spare_row: I32 = scratch_field("rows")
    spare_weight: F64 = scratch_field("rows")


@inline
def push(flow: RowFlow, node: int) -> None:
    flow.stack[flow.n_stacked] = node
    flow.n_stacked += 1


@kernel
def add_missing_entries(flow: RowFlow, node: int) -> bool:
    """Give the node its share of its parent's missing entries. Return False if the buffer is too small for that."""
    share = flow.missing_share[node]
    if share == 0:
        return True
    entry_row = flow.entry_row
    entry_weight = flow.entry_weight
    parent = flow.parent[node]
    old_start = flow.start[node]
    n_known = flow.end[node] - old_start
    n_missing = flow.n_missing[parent]
    start = flow.free_from[node]
    end = start + n_known + n_missing
    if end > len(entry_row):
        flow.entries_wanted = end
        return False

    for offset in range(n_known):
        entry_row[start + offset] = entry_row[old_start + offset]
        entry_weight[start + offset] = entry_weight[old_start + offset]
    for offset in range(n_missing):
        source = flow.start[parent] + offset
        target = start + n_known + offset
        entry_row[target] = entry_row[source]
        entry_weight[target] = entry_weight[source] * share
    flow.start[node] = start
    flow.end[node] = end
    flow.free_from[node] = end
    flow.missing_share[node] = 0.0
    return True


@kernel
def sum_class_weights(flow: RowFlow, node: int) -> tuple[float, float]:
    """Sum the node's entries by class into `class_weight`. Return the node's weight and its majority class's."""
    class_weight = flow.class_weight
    labels = flow.labels
    entry_row = flow.entry_row
    entry_weight = flow.entry_weight
    for label in range(flow.n_classes):
        class_weight[label] = 0.0
    for entry in range(flow.start[node], flow.end[node]):
        class_weight[labels[entry_row[entry]]] += entry_weight[entry]

    weight = 0.0
    majority_weight = 0.0
    for label in range(flow.n_classes):
        weight += class_weight[label]
        majority_weight = max(majority_weight, class_weight[label])
    flow.work += flow.end[node] - flow.start[node] + flow.n_classes
    return weight, majority_weight


@kernel
def record_statistics(flow: RowFlow, node: int, weight: float) -> None:
    """Store the result of `sum_class_weights` in the node. An empty node takes its parent's class shares."""
    n_classes = flow.n_classes
    value = flow.value
    flow.n_rows[node] = flow.end[node] - flow.start[node]
    flow.weight[node] = weight
    for label in range(n_classes):
        inherited = value[flow.parent[node] * n_classes + label]
        value[node * n_classes + label] = flow.class_weight[label] / weight if weight > 0 else inherited


@inline
def training_errors(flow: RowFlow, node: int) -> float:
    """Return the training weight that the node would misclassify if it were a leaf."""
    majority_share = 0.0
    for label in range(flow.n_classes):
        majority_share = max(majority_share, flow.value[node * flow.n_classes + label])
    return flow.weight[node] * (1.0 - majority_share)


@kernel
def _route_entries(flow: RowFlow, node: int) -> int:
    """Copy the node's entries to the scratch, each with its child. Return how many have the tested value missing.

    For now, each child's `end` is set to the number of its entries, and its `missing_share` to their weight.
    """
    first_child = flow.link[node]
    column = flow.feature[node]
    threshold = flow.threshold[node]
    is_multiway = flow.rule[node] & KIND == MULTIWAY
    for child in range(first_child, first_child + flow.n_children[node]):
        flow.end[child] = 0
        flow.missing_share[child] = 0.0

    start = flow.start[node]
    n_missing = 0
    for entry in range(start, flow.end[node]):
        x = cell(flow.table, flow.entry_row[entry], column)
        child = _NO_CHILD
        if np.isnan(x):
            n_missing += 1
        else:
            branch = int(x) if is_multiway else int(x > threshold)
            child = first_child + branch
            flow.end[child] += 1
            flow.missing_share[child] += flow.entry_weight[entry]
        flow.child_of_entry[entry - start] = child
        flow.spare_row[entry - start] = flow.entry_row[entry]
        flow.spare_weight[entry - start] = flow.entry_weight[entry]
    return n_missing


@inline
def _prepare_children(flow: RowFlow, node: int, n_missing: int) -> None:
    """From the totals of `_route_entries`, give each child its share of the missing entries and an empty range."""
    first_child = flow.link[node]
    end_child = first_child + flow.n_children[node]
    known_weight = 0.0
    for child in range(first_child, end_child):
        known_weight += flow.missing_share[child]

    position = flow.start[node] + n_missing
    for child in range(first_child, end_child):
        n_entries = flow.end[child]
        weight = flow.missing_share[child]
        flow.parent[child] = node
        flow.free_from[child] = flow.free_from[node]
        flow.start[child] = position
        flow.end[child] = position
        flow.missing_share[child] = weight / known_weight if n_missing and known_weight > 0 else 0.0
        position += n_entries


@inline
def push_children(flow: RowFlow, node: int) -> None:
    """Put the node's children on the stack, with the first on top."""
    for branch in range(flow.n_children[node] - 1, -1, -1):
        push(flow, flow.link[node] + branch)


@kernel
def partition_entries(flow: RowFlow, node: int) -> bool:
    """Partition a split's entries among its children, and push those. Return whether any tested value was missing."""
    n_missing = _route_entries(flow, node)
    flow.n_missing[node] = n_missing
    _prepare_children(flow, node, n_missing)
    push_children(flow, node)

    next_missing = flow.start[node]
    for offset in range(flow.end[node] - flow.start[node]):
        child = flow.child_of_entry[offset]
        if child < 0:
            target = next_missing
            next_missing += 1
        else:
            target = flow.end[child]
            flow.end[child] = target + 1
        flow.entry_row[target] = flow.spare_row[offset]
        flow.entry_weight[target] = flow.spare_weight[offset]
    return n_missing > 0
