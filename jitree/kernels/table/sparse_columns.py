"""Sorting each column of a sparse table by value, once for a whole fit."""

from jitree.kernels.runtime.compile import routine
from jitree.kernels.runtime.spans import I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key


class SparseTable(Struct):
    """A sparse table as the binary grower reads it."""

    by_row: Matrix  # CSR
    by_column: Matrix  # CSC
    # These two list the entries of `by_column`, with each column's sorted by value.
    rows: I32
    keys: I64  # the `sort_key` of each value


class ColumnSort(Struct):
    table: SparseTable
    sorter: Sorter


@routine
def sort_columns(job: ColumnSort, span: int) -> None:
    """Fill `rows` and `keys` for the columns in `span_of(start, end)`."""
    table = job.table.by_column
    keys = job.table.keys
    rows = job.table.rows
    sorter = job.sorter
    for column in range(span >> 32, span & 0xFFFFFFFF):
        start = table.line_start[column]
        count = table.line_start[column + 1] - start
        for i in range(count):
            sorter.keys[i] = sort_key(stored(table, start + i))
            sorter.items[i] = table.line_index[start + i]
        sort_between(sorter, 0, count)
        for i in range(count):
            keys[start + i] = sorter.keys[i]
            rows[start + i] = sorter.items[i]
