"""A table's 16-bit codes, made once for a fit."""

from typing import NamedTuple

import numpy as np

from jitree.growing.limits import UNLIMITED
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.table import code_layout as layout
from jitree.kernels.table import ranking, sorting
from jitree.kernels.table.matrix import Matrix

_CELLS_PER_LAUNCH = 1 << 23  # for each thread
_CELLS_PER_THREAD = 1 << 15  # fewer are not worth waking one for
_WIDEST_ROW = 64


class Codes(NamedTuple):
    codes: np.ndarray
    row_step: int
    column_step: int
    traits: np.ndarray


def traits_only(n_categories: np.ndarray) -> Codes:
    """For searches that read the table itself."""
    traits = scratch(len(n_categories), np.uint8)
    traits[: len(n_categories)] = (n_categories > 0) * ranking.CATEGORICAL + (n_categories > 2) * ranking.UNORDERED
    return Codes(np.empty(0, np.uint16), 0, 0, traits)


def rank_table(table: Matrix, n_categories: np.ndarray, max_bins: int | None, n_threads: int) -> Codes:
    n_rows, n_columns = table.n_rows, table.n_columns
    n_threads = max(1, min(n_threads, n_columns, n_rows * n_columns // _CELLS_PER_THREAD))
    job = ranking.Ranking(table=table, n_categories=n_categories, max_bins=min(max_bins or UNLIMITED, UNLIMITED))
    job.sort, job.sorters = sorting.sort, [sorting.new_sorter(n_rows) for _ in range(n_threads)]
    job.codes, job.traits = scratch(n_rows * n_columns, np.uint16), scratch(n_columns, np.uint8)
    job.interpolated = scratch(n_columns, np.uint8)
    if n_rows > ranking.MOST_CODES and max_bins is None:
        job.knots = np.empty(n_columns * (ranking.KNOTS + 1))
    step = n_threads * max(1, _CELLS_PER_LAUNCH // n_rows)
    for start in range(0, n_columns, step):
        job.next_column, job.end_column = np.array([start], np.int64), min(start + step, n_columns)
        launch(ranking.rank_columns, job, range(n_threads), n_threads)
    job.sorters = []
    return _laid_out(job, n_threads)


def _laid_out(job: ranking.Ranking, n_threads: int) -> Codes:
    """With few columns, a row's codes share a cache line, and a deep node's rows stay in cache whichever are drawn."""
    n_rows, n_columns = job.table.n_rows, job.table.n_columns
    final, width = layout.Layout(ranking=job), 1 << (n_columns - 1).bit_length()
    if n_columns <= _WIDEST_ROW and n_rows * width < 2**30:
        final.codes, final.row_step, final.column_step = scratch(n_rows * width, np.uint16), width, 1
    else:
        final.codes, final.row_step, final.column_step = job.codes, 1, n_rows
    if job.interpolated.any():
        final.interpolate = layout.interpolate
    blocks = range(-(-n_rows // layout.ROWS_PER_BLOCK))
    step = n_threads * max(1, _CELLS_PER_LAUNCH // (layout.ROWS_PER_BLOCK * n_columns))
    for start in blocks[::step]:
        launch(layout.lay_out, final, blocks[start : start + step], n_threads)
    return Codes(final.codes, final.row_step, final.column_step, job.traits)
