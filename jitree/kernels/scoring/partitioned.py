"""The batch scorer for binary trees with oblique or surrogate tests.

A chunk of rows goes down a tree as in training: each node parts its list of rows in two. A test is then read once for
all its rows, and their sums are taken eight at a time.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import bits, convert, gather, load, repeated, where
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.scoring.rowwise import add_leaf
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.tree.nodes import CUT, HEADER, KIND, OBLIQUE, TERM, Nodes, branch_of


class Partition(Struct):
    """One thread's work on one chunk of rows."""

    trees: list[Nodes]
    table: Matrix
    rows_per_chunk: int
    width: int
    totals: F64  # one of these two is filled, as in `rowwise.Walk`
    ends: I64
    first_row: int
    n_rows: int
    columns: F64 = room("rows", "columns")  # the chunk's values, column after column
    rows: I32 = room("rows")  # counted from the first; each waiting node has a range of them
    held: I32 = room("rows")  # the rows that go right, until the node is done
    queue: I32 = room(3, "nodes")  # (node, start, end)


@kernel
def _read_chunk(table: Matrix, job: Partition) -> None:
    columns = job.columns
    n_rows = job.n_rows
    for block in range(0, n_rows, 64):
        for column in range(table.n_columns):
            start = job.first_row * table.row_step + column * table.column_step
            for row in range(block, min(block + 64, n_rows)):
                columns[column * n_rows + row] = stored(table, start + row * table.row_step)


@inline
def _tested_values(job: Partition, nodes: Nodes, node: int, block: int) -> np.ndarray:
    """For eight rows, a cut's value or the sum that `nodes.projection` gives."""
    rows = load(job.rows, block, 8)
    if nodes.rule[node] & KIND == CUT:
        return gather(job.columns[nodes.feature[node] * job.n_rows :], rows)
    record = nodes.details[nodes.detail[node] :]
    sums = repeated(0.0, np.float64, 8)
    for term in range(HEADER, HEADER + TERM * int(record[1]), TERM):
        x = gather(job.columns[int(record[term]) * job.n_rows :], rows)
        value = x if record[term + 1] < 0 else convert(convert(x == record[term + 1], np.int64), np.float64)
        sums = where(x == x, sums + (value - record[term + 3]) * record[term + 2], sums)
    return sums


@inline
def _part(job: Partition, nodes: Nodes, node: int, start: int, end: int) -> int:
    """Put the rows that go left first, and return where the others start."""
    rows = job.rows
    held = job.held
    kind = nodes.rule[node] & KIND
    boundary = start
    n_held = 0
    for block in range(start, end, 8):
        right = decided = 0
        if kind in (CUT, OBLIQUE):
            values = _tested_values(job, nodes, node, block)
            right = bits(values > nodes.threshold[node])
            decided = bits(values == values)
        for lane in range(min(8, end - block)):
            row = rows[block + lane]
            side = right >> lane & 1
            if not decided >> lane & 1:
                side = branch_of(nodes, node, job.table, job.first_row + row)
            rows[boundary] = held[n_held] = row
            boundary = boundary + 1 - side
            n_held = n_held + side
    for i in range(n_held):
        rows[boundary + i] = held[i]
    return boundary


@kernel
def _walk_tree(job: Partition, tree: int) -> None:
    nodes = job.trees[tree]
    rows = job.rows
    queue = job.queue
    width = job.width
    for i in range(job.n_rows + 8):
        rows[i] = min(i, job.n_rows - 1)
    queue[0] = 0
    queue[1] = 0
    queue[2] = job.n_rows
    head = 0
    tail = 3
    while head < tail:
        node = queue[head]
        start = queue[head + 1]
        end = queue[head + 2]
        first = nodes.link[node]
        head = head + 3
        if first >= 0:
            boundary = _part(job, nodes, node, start, end)
            queue[tail] = first
            queue[tail + 1] = start
            queue[tail + 2] = boundary
            tail += 3 * (start < boundary)
            queue[tail] = first + 1
            queue[tail + 1] = boundary
            queue[tail + 2] = end
            tail += 3 * (boundary < end)
            continue
        for i in range(start, end):
            row = job.first_row + rows[i]
            if len(job.ends):
                job.ends[row * len(job.trees) + tree] = node
            else:
                add_leaf(nodes, ~first, 1.0, job.totals[row * width :], width)


@routine
def walk_chunk(job: Partition, chunk: int) -> None:
    job.first_row = chunk * job.rows_per_chunk
    job.n_rows = min(job.rows_per_chunk, job.table.n_rows - job.first_row)
    _read_chunk(job.table, job)
    for tree in range(len(job.trees)):
        _walk_tree(job, tree)
