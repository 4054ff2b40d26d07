"""The batch scorer for binary trees with oblique or surrogate tests.

A chunk of rows goes down a tree as in training: each node parts its list of rows in two. A test is then read once for
all its rows, and their sums are taken eight at a time.
"""

import numpy as np

from jitree.kernels.matrix import Matrix, stored
from jitree.kernels.nodes import CUT, HEADER, KIND, OBLIQUE, TERM, Nodes, branch_of
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import bits, convert, gather, load, repeated, where
from jitree.kernels.runtime.spans import F64, I32, I64, fetch_add
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.scoring.walk import add_leaf


class Sieve(Struct):
    """One thread's scratch."""

    first_row: int
    n_rows: int
    columns: F64  # the chunk's values, column after column
    rows: I32  # counted from the first; each waiting node has a range of them
    held: I32  # the rows that go right, until the node is done
    queue: I32  # (node, start, end)


class Sifting(Struct):
    trees: list[Nodes]
    table: Matrix
    sieves: list[Sieve]
    rows_per_chunk: int
    next_row: I64
    end_row: int
    width: int
    totals: F64  # one of these two is filled, as in `walk.Walk`
    ends: I64


@kernel
def _read_chunk(table: Matrix, sieve: Sieve) -> None:
    columns, n_rows = sieve.columns, sieve.n_rows
    for block in range(0, n_rows, 64):
        for column in range(table.n_columns):
            start = sieve.first_row * table.row_step + column * table.column_step
            for row in range(block, min(block + 64, n_rows)):
                columns[column * n_rows + row] = stored(table, start + row * table.row_step)


@inline
def _tested_values(sieve: Sieve, nodes: Nodes, node: int, block: int) -> np.ndarray:
    """For eight rows, a cut's value or the sum that `nodes.projection` gives."""
    rows = load(sieve.rows, block, 8)
    if nodes.rule[node] & KIND == CUT:
        return gather(sieve.columns[nodes.feature[node] * sieve.n_rows :], rows)
    record, sums = nodes.details[nodes.detail[node] :], repeated(0.0, np.float64, 8)
    for term in range(HEADER, HEADER + TERM * int(record[1]), TERM):
        x = gather(sieve.columns[int(record[term]) * sieve.n_rows :], rows)
        value = x if record[term + 1] < 0 else convert(convert(x == record[term + 1], np.int64), np.float64)
        sums = where(x == x, sums + (value - record[term + 3]) * record[term + 2], sums)
    return sums


@inline
def _part(job: Sifting, sieve: Sieve, nodes: Nodes, node: int, start: int, end: int) -> int:
    """Put the rows that go left first, and return where the others start."""
    rows, held, kind, boundary, n_held = sieve.rows, sieve.held, nodes.rule[node] & KIND, start, 0
    for block in range(start, end, 8):
        right = decided = 0
        if kind in (CUT, OBLIQUE):
            values = _tested_values(sieve, nodes, node, block)
            right, decided = bits(values > nodes.threshold[node]), bits(values == values)
        for lane in range(min(8, end - block)):
            row, side = rows[block + lane], right >> lane & 1
            if not decided >> lane & 1:
                side = branch_of(nodes, node, job.table, sieve.first_row + row)
            rows[boundary] = held[n_held] = row
            boundary, n_held = boundary + 1 - side, n_held + side
    for i in range(n_held):
        rows[boundary + i] = held[i]
    return boundary


@kernel
def _sift_tree(job: Sifting, sieve: Sieve, tree: int) -> None:
    nodes, rows, queue, width = job.trees[tree], sieve.rows, sieve.queue, job.width
    for i in range(sieve.n_rows + 8):
        rows[i] = min(i, sieve.n_rows - 1)
    queue[0], queue[1], queue[2], head, tail = 0, 0, sieve.n_rows, 0, 3
    while head < tail:
        node, start, end = queue[head], queue[head + 1], queue[head + 2]
        first, head = nodes.link[node], head + 3
        if first >= 0:
            boundary = _part(job, sieve, nodes, node, start, end)
            queue[tail], queue[tail + 1], queue[tail + 2] = first, start, boundary
            tail += 3 * (start < boundary)
            queue[tail], queue[tail + 1], queue[tail + 2] = first + 1, boundary, end
            tail += 3 * (boundary < end)
            continue
        for i in range(start, end):
            row = sieve.first_row + rows[i]
            if len(job.ends):
                job.ends[row * len(job.trees) + tree] = node
            else:
                add_leaf(nodes, ~first, 1.0, job.totals[row * width :], width)


@routine
def sift_chunks(job: Sifting, thread: int) -> None:
    sieve = job.sieves[thread]
    sieve.first_row = fetch_add(job.next_row, 0, job.rows_per_chunk)
    while sieve.first_row < job.end_row:
        sieve.n_rows = min(job.rows_per_chunk, job.end_row - sieve.first_row)
        _read_chunk(job.table, sieve)
        for tree in range(len(job.trees)):
            _sift_tree(job, sieve, tree)
        sieve.first_row = fetch_add(job.next_row, 0, job.rows_per_chunk)
