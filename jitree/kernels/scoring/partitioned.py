"""The batch scorer for binary trees with oblique or surrogate tests.

A chunk of rows goes down a tree as in training: each node partitions its rows between its two children, breadth first.
So a test is read once for all the rows that reach it, and their projections are computed eight at a time with SIMD.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import Vector, bits, broadcast, convert, gather, load, where
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.scoring.rowwise import add_leaf
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.tree.nodes import CUT, HEADER, KIND, OBLIQUE, TERM, Nodes, branch_of

LANES = 8  # The rows that are tested at once.
ROWS_PER_TILE = 64  # The chunk is copied this many rows at a time, so that they stay in cache across the columns.
QUEUE_ENTRY = 3  # The items of one entry in the queue: a node, and the start and end of its range of `rows`.


class Partition(Struct):
    """One thread's work on one chunk of rows."""

    trees: list[Nodes]
    table: Matrix
    rows_per_chunk: int
    width: int  # The numbers in one row's prediction.
    # The results, for the whole table. Exactly one of these is given.
    totals: F64  # The sums over the trees, shaped (rows, width).
    ends: I64  # The node at which each row ends, shaped (rows, trees).
    # The current chunk.
    first_row: int
    n_rows: int
    columns: F64 = scratch_field("rows", "columns")  # Its values, in column-major order.
    # Its rows, counted from `first_row`. Each node in the queue owns a range of them.
    rows: I32 = scratch_field("rows")
    right_rows: I32 = scratch_field("rows")  # The rows that go right, while a node is being partitioned.
    queue: I32 = scratch_field(QUEUE_ENTRY, "nodes")  # The nodes that some row has reached.


@kernel
def _read_chunk(table: Matrix, job: Partition) -> None:
    """Copy the chunk's values into `columns`."""
    columns = job.columns
    n_rows = job.n_rows
    for tile in range(0, n_rows, ROWS_PER_TILE):
        for column in range(table.n_columns):
            start = job.first_row * table.row_step + column * table.column_step
            for row in range(tile, min(tile + ROWS_PER_TILE, n_rows)):
                columns[column * n_rows + row] = stored(table, start + row * table.row_step)


@inline
def _tested_values(job: Partition, nodes: Nodes, node: int, block: int) -> Vector:
    """Return what a node compares with its threshold, for the eight rows from `job.rows[block]` on.

    That is a column's value for a cut. For an oblique test it is the same sum as `nodes.projection` gives.
    """
    rows = load(job.rows, block, LANES)
    if nodes.rule[node] & KIND == CUT:
        return gather(job.columns[nodes.feature[node] * job.n_rows :], rows)
    record = nodes.details[nodes.detail[node] :]
    n_terms = int(record[1])
    sums = broadcast(0.0, np.float64, LANES)
    for term in range(HEADER, HEADER + TERM * n_terms, TERM):
        column = int(record[term])
        category = record[term + 1]
        weight = record[term + 2]
        centre = record[term + 3]
        x = gather(job.columns[column * job.n_rows :], rows)
        value = x if category < 0 else convert(convert(x == category, np.int64), np.float64)
        sums = where(x == x, sums + (value - centre) * weight, sums)  # A missing value adds nothing.
    return sums


@inline
def _partition(job: Partition, nodes: Nodes, node: int, start: int, end: int) -> int:
    """Reorder `rows[start:end]` so that the rows that go left come first. Return where the others start."""
    rows = job.rows
    right_rows = job.right_rows
    kind = nodes.rule[node] & KIND
    boundary = start
    n_right = 0
    for block in range(start, end, LANES):
        # These have a bit for each lane. SIMD decides neither a subset test nor a missing value.
        right_bits = 0
        decided_bits = 0
        if kind in (CUT, OBLIQUE):
            values = _tested_values(job, nodes, node, block)
            right_bits = bits(values > nodes.threshold[node])
            decided_bits = bits(values == values)
        for lane in range(min(LANES, end - block)):
            row = rows[block + lane]
            goes_right = (right_bits >> lane) & 1
            if not (decided_bits >> lane) & 1:
                goes_right = branch_of(nodes, node, job.table, job.first_row + row)
            # Branch-free: write the row to both lists, and lengthen only the one that it belongs to.
            rows[boundary] = row
            right_rows[n_right] = row
            boundary = boundary + 1 - goes_right
            n_right += goes_right
    for i in range(n_right):
        rows[boundary + i] = right_rows[i]
    return boundary


@inline
def _enqueue(queue: I32, tail: int, node: int, start: int, end: int) -> int:
    """Add a node to the queue unless it has no rows, without branching. Return the new tail."""
    queue[tail] = node
    queue[tail + 1] = start
    queue[tail + 2] = end
    return tail + QUEUE_ENTRY * (start < end)


@kernel
def _walk_tree(job: Partition, tree: int) -> None:
    nodes = job.trees[tree]
    rows = job.rows
    queue = job.queue
    width = job.width
    for i in range(job.n_rows + LANES):  # The last row is repeated, so that a vector's spare lanes hold valid rows.
        rows[i] = min(i, job.n_rows - 1)
    head = 0
    tail = _enqueue(queue, 0, 0, 0, job.n_rows)
    while head < tail:
        node = queue[head]
        start = queue[head + 1]
        end = queue[head + 2]
        head += QUEUE_ENTRY
        link = nodes.link[node]
        if link >= 0:
            boundary = _partition(job, nodes, node, start, end)
            tail = _enqueue(queue, tail, link, start, boundary)
            tail = _enqueue(queue, tail, link + 1, boundary, end)
            continue
        for i in range(start, end):
            row = job.first_row + rows[i]
            if len(job.ends):
                job.ends[row * len(job.trees) + tree] = node
            else:
                add_leaf(nodes, ~link, 1.0, job.totals[row * width :], width)


@routine
def walk_chunk(job: Partition, chunk: int) -> None:
    """Take one chunk of rows through every tree, and fill its part of `totals` or `ends`."""
    job.first_row = chunk * job.rows_per_chunk
    job.n_rows = min(job.rows_per_chunk, job.table.n_rows - job.first_row)
    _read_chunk(job.table, job)
    for tree in range(len(job.trees)):
        _walk_tree(job, tree)
