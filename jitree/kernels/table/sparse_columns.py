"""Sorting each column of a sparse table by value, once for a whole fit."""

from jitree.kernels.runtime.compile import routine
from jitree.kernels.runtime.spans import I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key


class SparseTable(Struct):
    by_row: Matrix
    by_column: Matrix
    rows: I32  # of `by_column`'s entries, once each column's are sorted by value
    keys: I64  # their values' sort keys


class ColumnSort(Struct):
    table: SparseTable
    sorter: Sorter


@routine
def sort_columns(job: ColumnSort, span: int) -> None:
    """Sort the columns in `span_of(start, end)`."""
    table = job.table.by_column
    keys = job.table.keys
    rows = job.table.rows
    sorter = job.sorter
    for column in range(span >> 32, span & 0xFFFFFFFF):
        start = table.line_start[column]
        count = table.line_start[column + 1] - table.line_start[column]
        for j in range(count):
            sorter.keys[j], sorter.items[j] = sort_key(stored(table, start + j)), table.line_index[start + j]
        sort_between(sorter, 0, count)
        for j in range(count):
            keys[start + j], rows[start + j] = sorter.keys[j], sorter.items[j]
