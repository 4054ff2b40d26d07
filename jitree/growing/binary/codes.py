"""Preparing a table for the split search, once for a fit.

A dense table gets a 16-bit code for each value, and a sparse table has each column's entries sorted. Random cuts on a
dense table need neither.
"""

from typing import Any

import numpy as np

from jitree.growing.binary.settings import Settings
from jitree.growing.limits import UNLIMITED
from jitree.growing.training import Training
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.table import ranking
from jitree.kernels.table.code_layout import ROWS_PER_BLOCK, CodedTable, Layout, interpolate, lay_out
from jitree.kernels.table.matrix import Matrix, as_matrix
from jitree.kernels.table.sorting import new_sorter
from jitree.kernels.table.sparse_columns import ColumnSort, SparseTable, sort_columns

# Ctrl-C gets through only between calls to a routine, so these two limit the work of one call.
_CELLS_PER_LAUNCH = 1 << 23  # for each thread
_ENTRIES_PER_CALL = 1 << 22  # of a sparse table
_CELLS_PER_THREAD = 1 << 15  # fewer cells are not worth waking a thread for

# The codes are laid out row by row if the table is within these limits, and otherwise column by column.
_MOST_ROW_MAJOR_COLUMNS = 64
_CACHED_CODES = 1 << 12  # up to this many codes, either layout is as good
_MOST_ROW_MAJOR_CODES = 2**30  # the search keeps the offsets of rows as int32


def coded_table(training: Training, settings: Settings, n_threads: int) -> CodedTable:
    values = as_matrix(training.X)
    n_categories = training.features.n_categories
    if settings.splitter == "best" and not values.is_sparse:
        cache = {} if training.codes is None else training.codes
        if settings.max_bins not in cache:
            cache[settings.max_bins] = rank_table(values, n_categories, settings.max_bins, n_threads)
        return cache[settings.max_bins]
    table = CodedTable(values=values, traits=scratch(values.n_columns, np.uint8))
    is_categorical = n_categories > 0
    is_unordered = n_categories > 2
    table.traits[: values.n_columns] = is_categorical * ranking.CATEGORICAL + is_unordered * ranking.UNORDERED
    if values.is_sparse:
        table.sparse = _sparse_table(training.X)
    return table


def _sparse_table(X: Any) -> SparseTable:
    """Return the table by rows and by columns, without stored zeros, and with each column's entries sorted by value."""
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    table = SparseTable(by_row=as_matrix(X.tocsr()), by_column=as_matrix(X.tocsc()))
    table.rows = scratch(X.nnz, np.int32)
    table.keys = np.empty(X.nnz, np.int64)
    job = ColumnSort(table=table, sorter=new_sorter(X.shape[0]))
    starts = np.searchsorted(table.by_column.line_start, np.arange(0, X.nnz, _ENTRIES_PER_CALL)).tolist()
    ends = [*starts[1:], X.shape[1]]
    for start, end in zip(starts, ends, strict=False):
        sort_columns(job, start << 32 | end)  # a routine takes one integer, so the range of columns is packed
    return table


def rank_table(table: Matrix, n_categories: np.ndarray, max_bins: int | None, n_threads: int) -> CodedTable:
    """Give each value of a dense table its 16-bit code: see `kernels.table.ranking`."""
    n_rows, n_columns = table.n_rows, table.n_columns
    n_threads = max(1, min(n_threads, n_columns, n_rows * n_columns // _CELLS_PER_THREAD))
    job = ranking.Ranking(table=table, n_categories=n_categories, max_bins=min(max_bins or UNLIMITED, UNLIMITED))
    job.sorters = [new_sorter(n_rows) for _ in range(n_threads)]
    job.codes = scratch(n_rows * n_columns, np.uint16)
    job.traits = scratch(n_columns, np.uint8)
    job.interpolated = scratch(n_columns, np.uint8)
    if n_rows > ranking.MOST_CODES and max_bins is None:
        job.knots = np.empty(n_columns * (ranking.KNOTS + 1))
    columns_per_launch = n_threads * max(1, _CELLS_PER_LAUNCH // n_rows)
    for start in range(0, n_columns, columns_per_launch):
        job.next_column = np.array([start], np.int64)
        job.end_column = min(start + columns_per_launch, n_columns)
        launch(ranking.rank_columns, job, range(n_threads), n_threads)
    job.sorters = []  # frees their memory
    return _lay_out_codes(job, n_threads)


def _lay_out_codes(job: ranking.Ranking, n_threads: int) -> CodedTable:
    """Put the codes where the search reads them, and code any columns that the ranking left to be interpolated.

    With few columns, each row's codes lie together. A deep node's rows then stay in cache, whichever columns it draws.
    """
    n_rows, n_columns = job.table.n_rows, job.table.n_columns
    table = CodedTable(values=job.table, traits=job.traits)
    padded_width = 1 << (n_columns - 1).bit_length()  # a power of two, so that a row spans the fewest cache lines
    if n_columns <= _MOST_ROW_MAJOR_COLUMNS and _CACHED_CODES < n_rows * padded_width < _MOST_ROW_MAJOR_CODES:
        table.codes = scratch(n_rows * padded_width, np.uint16)
        table.row_step = padded_width
        table.column_step = 1
    else:
        table.codes = job.codes
        table.row_step = 1
        table.column_step = n_rows
        if job.knots is None:
            return table
    layout = Layout(ranking=job, result=table)
    if job.interpolated.any():
        layout.interpolate = interpolate
    n_blocks = (n_rows + ROWS_PER_BLOCK - 1) // ROWS_PER_BLOCK
    blocks_per_launch = n_threads * max(1, _CELLS_PER_LAUNCH // (ROWS_PER_BLOCK * n_columns))
    for start in range(0, n_blocks, blocks_per_launch):
        launch(lay_out, layout, range(start, min(start + blocks_per_launch, n_blocks)), n_threads)
    return table
