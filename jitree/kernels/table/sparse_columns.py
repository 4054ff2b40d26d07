"""Sorting each column of a sparse table by value, once for a whole fit."""

from jitree.kernels.runtime.compile import Routine, routine
from jitree.kernels.runtime.spans import I32, I64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.table.sorting import Sorter, sort_key, span_of


class ColumnSort(Struct):
    table: Matrix  # by column
    sort: Routine
    sorter: Sorter
    rows: I32  # the result, laid out as the table's entries are
    keys: I64


@routine
def sort_columns(job: ColumnSort, span: int) -> None:
    """Sort the columns in `span_of(start, end)`."""
    table, sorter = job.table, job.sorter
    for column in range(span >> 32, span & 0xFFFFFFFF):
        start, count = table.line_start[column], table.line_start[column + 1] - table.line_start[column]
        for j in range(count):
            sorter.keys[j], sorter.items[j] = sort_key(stored(table, start + j)), table.line_index[start + j]
        call(job.sort, sorter, span_of(0, count))
        for j in range(count):
            job.keys[start + j], job.rows[start + j] = sorter.keys[j], sorter.items[j]
