"""Carrying rows down a multiway tree, depth first. Growing and subtree raising both do it.

A node's rows are a stretch of one arena, which a split reorders in place: rows with the value missing first, then each
branch's. A child that must also take a portion of those first rows gets a new stretch above its ancestors', and only
when its turn comes, so the arena holds one path's copies at most.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, cell
from jitree.kernels.tree.nodes import KIND, MULTIWAY

TOLERANCE = 1e-6  # C4.5 allows this much in every comparison


class RowFlow(Struct):
    table: Matrix
    labels: I32
    n_classes: int
    # The arena.
    row: I32
    amount: F64  # the part of the row's weight that came this way
    rows_wanted: int  # set when the arena is too small to go on
    # For each node: its test, and what training saw there.
    feature: I32
    threshold: F64
    link: I32
    rule: U8
    n_children: I32
    n_rows: I64
    weight: F64
    value: F64  # (nodes, classes) shares
    # For each node: where its rows are.
    parent: I32
    start: I64
    end: I64
    top: I64  # the arena is free from here on
    n_unknown: I32
    portion: F64  # of the parent's unknown rows, until they have been copied in
    stack: I32
    height: int
    work: int  # rows handled since Python last had control
    # Scratch.
    totals: F64 = room("classes")
    branch: I32 = room("rows")
    spare_row: I32 = room("rows")
    spare_amount: F64 = room("rows")


@inline
def push(flow: RowFlow, node: int) -> None:
    flow.stack[flow.height] = node
    flow.height += 1


@kernel
def gather_rows(flow: RowFlow, node: int) -> bool:
    """Complete the node's rows with its portion of the unknown ones. False if there is no room."""
    portion = flow.portion[node]
    if portion == 0:
        return True
    row = flow.row
    amount = flow.amount
    parent = flow.parent[node]
    top = flow.top[node]
    start = flow.start[node]
    n_known = flow.end[node] - flow.start[node]
    n_unknown = flow.n_unknown[parent]
    end = top + n_known + n_unknown
    if end > len(row):
        flow.rows_wanted = end
        return False
    for offset in range(n_known):
        row[top + offset], amount[top + offset] = row[start + offset], amount[start + offset]
    for offset in range(n_unknown):
        source = flow.start[parent] + offset
        place = top + n_known + offset
        row[place], amount[place] = row[source], amount[source] * portion
    flow.start[node] = top
    flow.end[node] = end
    flow.top[node] = end
    flow.portion[node] = 0.0
    return True


@kernel
def tally(flow: RowFlow, node: int) -> tuple[float, float]:
    """Weigh the node's classes into `totals`; return its whole weight and the heaviest class's."""
    totals = flow.totals
    labels = flow.labels
    row = flow.row
    amount = flow.amount
    for label in range(flow.n_classes):
        totals[label] = 0.0
    for entry in range(flow.start[node], flow.end[node]):
        totals[labels[row[entry]]] += amount[entry]
    weight = heaviest = 0.0
    for label in range(flow.n_classes):
        weight += totals[label]
        heaviest = max(heaviest, totals[label])
    flow.work += flow.end[node] - flow.start[node] + flow.n_classes
    return weight, heaviest


@kernel
def record(flow: RowFlow, node: int, weight: float) -> None:
    """Keep the last tally as the node's statistics. An empty node answers as its parent does."""
    width = flow.n_classes
    value = flow.value
    flow.n_rows[node] = flow.end[node] - flow.start[node]
    flow.weight[node] = weight
    for label in range(width):
        inherited = value[flow.parent[node] * width + label]
        value[node * width + label] = flow.totals[label] / weight if weight > 0 else inherited


@inline
def training_errors(flow: RowFlow, node: int) -> float:
    """The weight that the node would misclassify as a leaf."""
    largest = 0.0
    for label in range(flow.n_classes):
        largest = max(largest, flow.value[node * flow.n_classes + label])
    return flow.weight[node] * (1.0 - largest)


@kernel
def _route(flow: RowFlow, node: int) -> int:
    """Find each row's branch, counting rows into the children's `end` and weights into their `portion`."""
    first = flow.link[node]
    column = flow.feature[node]
    threshold = flow.threshold[node]
    multiway = flow.rule[node] & KIND == MULTIWAY
    start = flow.start[node]
    n_unknown = 0
    for child in range(first, first + flow.n_children[node]):
        flow.end[child] = 0
        flow.portion[child] = 0.0
    for entry in range(start, flow.end[node]):
        x = cell(flow.table, flow.row[entry], column)
        child = -1
        if np.isnan(x):
            n_unknown += 1
        else:
            child = first + (int(x) if multiway else int(x > threshold))
            flow.end[child] += 1
            flow.portion[child] += flow.amount[entry]
        flow.branch[entry - start] = child
        flow.spare_row[entry - start], flow.spare_amount[entry - start] = flow.row[entry], flow.amount[entry]
    return n_unknown


@kernel
def deal(flow: RowFlow, node: int) -> bool:
    """Hand the node's rows to its children, and stack those with the first on top. True if any was missing."""
    first = flow.link[node]
    last = flow.link[node] + flow.n_children[node] - 1
    flow.n_unknown[node] = n_unknown = _route(flow, node)
    known = 0.0
    for child in range(first, last + 1):
        known += flow.portion[child]
    position = flow.start[node] + n_unknown
    for child in range(first, last + 1):
        count = flow.end[child]
        flow.parent[child], flow.top[child] = node, flow.top[node]
        flow.start[child] = flow.end[child] = position
        flow.portion[child] = flow.portion[child] / known if n_unknown and known > 0 else 0.0
        position += count
        push(flow, first + last - child)
    next_unknown = flow.start[node]
    for offset in range(flow.end[node] - flow.start[node]):
        child = flow.branch[offset]
        if child < 0:
            place = next_unknown
            next_unknown += 1
        else:
            place = flow.end[child]
            flow.end[child] = place + 1
        flow.row[place], flow.amount[place] = flow.spare_row[offset], flow.spare_amount[offset]
    return n_unknown > 0
