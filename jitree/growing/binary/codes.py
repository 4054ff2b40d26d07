"""A table as the search reads it, made once for a fit: 16-bit codes, or a sparse table's sorted columns."""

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

_CELLS_PER_LAUNCH = 1 << 23  # for each thread
_CELLS_PER_THREAD = 1 << 15  # fewer are not worth waking one for
_ENTRIES_PER_CALL = 1 << 22  # Ctrl-C gets through between calls
_WIDEST_ROW = 64
_CACHED_CODES = 1 << 12  # up to here, any layout is as good


def coded_table(training: Training, settings: Settings, n_threads: int) -> CodedTable:
    values = as_matrix(training.X)
    n_categories = training.schema.n_categories
    if settings.splitter == "best" and not values.is_sparse:
        kept = {} if training.codes is None else training.codes
        if settings.max_bins not in kept:
            kept[settings.max_bins] = rank_table(values, n_categories, settings.max_bins, n_threads)
        return kept[settings.max_bins]
    table = CodedTable(values=values, traits=scratch(values.n_columns, np.uint8))
    table.traits[: values.n_columns] = (n_categories > 0) * ranking.CATEGORICAL + (n_categories > 2) * ranking.UNORDERED
    if values.is_sparse:
        table.sparse = _sparse_table(training.X)
    return table


def _sparse_table(X: Any) -> SparseTable:
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    table = SparseTable(by_row=as_matrix(X.tocsr()), by_column=as_matrix(X.tocsc()))
    table.rows = scratch(X.nnz, np.int32)
    table.keys = np.empty(X.nnz, np.int64)
    job = ColumnSort(table=table, sorter=new_sorter(X.shape[0]))
    starts = np.searchsorted(table.by_column.line_start, np.arange(0, X.nnz, _ENTRIES_PER_CALL)).tolist()
    for start, end in zip(starts, [*starts[1:], X.shape[1]], strict=False):
        sort_columns(job, start << 32 | end)
    return table


def rank_table(table: Matrix, n_categories: np.ndarray, max_bins: int | None, n_threads: int) -> CodedTable:
    n_rows, n_columns = table.n_rows, table.n_columns
    n_threads = max(1, min(n_threads, n_columns, n_rows * n_columns // _CELLS_PER_THREAD))
    job = ranking.Ranking(table=table, n_categories=n_categories, max_bins=min(max_bins or UNLIMITED, UNLIMITED))
    job.sorters = [new_sorter(n_rows) for _ in range(n_threads)]
    job.codes, job.traits = scratch(n_rows * n_columns, np.uint16), scratch(n_columns, np.uint8)
    job.interpolated = scratch(n_columns, np.uint8)
    if n_rows > ranking.MOST_CODES and max_bins is None:
        job.knots = np.empty(n_columns * (ranking.KNOTS + 1))
    step = n_threads * max(1, _CELLS_PER_LAUNCH // n_rows)
    for start in range(0, n_columns, step):
        job.next_column = np.array([start], np.int64)
        job.end_column = min(start + step, n_columns)
        launch(ranking.rank_columns, job, range(n_threads), n_threads)
    job.sorters = []
    return _laid_out(job, n_threads)


def _laid_out(job: ranking.Ranking, n_threads: int) -> CodedTable:
    """With few columns, a row's codes share a cache line, and a deep node's rows stay in cache whichever are drawn."""
    n_rows, n_columns = job.table.n_rows, job.table.n_columns
    final = CodedTable(values=job.table, traits=job.traits)
    width = 1 << (n_columns - 1).bit_length()
    if n_columns <= _WIDEST_ROW and _CACHED_CODES < n_rows * width < 2**30:
        final.codes = scratch(n_rows * width, np.uint16)
        final.row_step = width
        final.column_step = 1
    else:
        final.codes = job.codes
        final.row_step = 1
        final.column_step = n_rows
        if job.knots is None:
            return final
    layout = Layout(ranking=job, result=final)
    if job.interpolated.any():
        layout.interpolate = interpolate
    blocks = range(-(-n_rows // ROWS_PER_BLOCK))
    step = n_threads * max(1, _CELLS_PER_LAUNCH // (ROWS_PER_BLOCK * n_columns))
    for start in blocks[::step]:
        launch(lay_out, layout, blocks[start : start + step], n_threads)
    return final
