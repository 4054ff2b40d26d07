"""Carrying rows down a multiway tree, depth first. Growing and subtree raising both do it.

A node's rows are a stretch of one arena, which a split reorders in place: rows with the value missing first, then each
branch's. A child that must also take a portion of those first rows gets a new stretch above its ancestors', and only
when its turn comes, so the arena holds one path's copies at most.
"""

import numpy as np

from jitree.kernels.matrix import Matrix, cell
from jitree.kernels.nodes import KIND, MISSING_SEEN, MULTIWAY
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct

TOLERANCE = 1e-6  # C4.5 allows this much in every comparison


class Descent(Struct):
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
    totals: F64  # by class
    branch: I32
    spare_row: I32
    spare_amount: F64


@inline
def push(descent: Descent, node: int) -> None:
    descent.stack[descent.height] = node
    descent.height += 1


@kernel
def gather_rows(descent: Descent, node: int) -> bool:
    """Complete the node's rows with its portion of the unknown ones. False if there is no room."""
    portion = descent.portion[node]
    if portion == 0:
        return True
    row, amount, parent, top = descent.row, descent.amount, descent.parent[node], descent.top[node]
    start, n_known, n_unknown = descent.start[node], descent.end[node] - descent.start[node], descent.n_unknown[parent]
    end = top + n_known + n_unknown
    if end > len(row):
        descent.rows_wanted = end
        return False
    for offset in range(n_known):
        row[top + offset], amount[top + offset] = row[start + offset], amount[start + offset]
    for offset in range(n_unknown):
        source, place = descent.start[parent] + offset, top + n_known + offset
        row[place], amount[place] = row[source], amount[source] * portion
    descent.start[node], descent.end[node], descent.top[node], descent.portion[node] = top, end, end, 0.0
    return True


@kernel
def tally(descent: Descent, node: int) -> tuple[float, float]:
    """Weigh the node's classes into `totals`; return its whole weight and the heaviest class's."""
    totals, labels, row, amount = descent.totals, descent.labels, descent.row, descent.amount
    for label in range(descent.n_classes):
        totals[label] = 0.0
    for entry in range(descent.start[node], descent.end[node]):
        totals[labels[row[entry]]] += amount[entry]
    weight = heaviest = 0.0
    for label in range(descent.n_classes):
        weight += totals[label]
        heaviest = max(heaviest, totals[label])
    descent.work += descent.end[node] - descent.start[node] + descent.n_classes
    return weight, heaviest


@kernel
def record(descent: Descent, node: int, weight: float) -> None:
    """Keep the last tally as the node's statistics. An empty node answers as its parent does."""
    width, value = descent.n_classes, descent.value
    descent.n_rows[node], descent.weight[node] = descent.end[node] - descent.start[node], weight
    for label in range(width):
        inherited = value[descent.parent[node] * width + label]
        value[node * width + label] = descent.totals[label] / weight if weight > 0 else inherited


@inline
def training_errors(descent: Descent, node: int) -> float:
    """The weight that the node would misclassify as a leaf."""
    largest = 0.0
    for label in range(descent.n_classes):
        largest = max(largest, descent.value[node * descent.n_classes + label])
    return descent.weight[node] * (1.0 - largest)


@kernel
def _route(descent: Descent, node: int) -> int:
    """Find each row's branch, counting rows into the children's `end` and weights into their `portion`."""
    first, column, threshold = descent.link[node], descent.feature[node], descent.threshold[node]
    multiway, start, n_unknown = descent.rule[node] & KIND == MULTIWAY, descent.start[node], 0
    for child in range(first, first + descent.n_children[node]):
        descent.end[child], descent.portion[child] = 0, 0.0
    for entry in range(start, descent.end[node]):
        x, child = cell(descent.table, descent.row[entry], column), -1
        if np.isnan(x):
            n_unknown += 1
        else:
            child = first + (int(x) if multiway else int(x > threshold))
            descent.end[child] += 1
            descent.portion[child] += descent.amount[entry]
        descent.branch[entry - start] = child
        descent.spare_row[entry - start], descent.spare_amount[entry - start] = (
            descent.row[entry],
            descent.amount[entry],
        )
    return n_unknown


@kernel
def deal(descent: Descent, node: int) -> None:
    """Hand the node's rows to its children, and put those on the stack with the first on top."""
    first, last = descent.link[node], descent.link[node] + descent.n_children[node] - 1
    descent.n_unknown[node] = n_unknown = _route(descent, node)
    known = 0.0
    for child in range(first, last + 1):
        known += descent.portion[child]
    position = descent.start[node] + n_unknown
    for child in range(first, last + 1):
        count = descent.end[child]
        descent.parent[child], descent.top[child] = node, descent.top[node]
        descent.start[child] = descent.end[child] = position
        descent.portion[child] = descent.portion[child] / known if n_unknown and known > 0 else 0.0
        position += count
        push(descent, first + last - child)
    next_unknown = descent.start[node]
    for offset in range(descent.end[node] - descent.start[node]):
        child = descent.branch[offset]
        if child < 0:
            place = next_unknown
            next_unknown += 1
        else:
            place = descent.end[child]
            descent.end[child] = place + 1
        descent.row[place], descent.amount[place] = descent.spare_row[offset], descent.spare_amount[offset]


@inline
def note_missing(descent: Descent, node: int) -> None:
    if descent.n_unknown[node]:
        descent.rule[node] |= MISSING_SEEN
