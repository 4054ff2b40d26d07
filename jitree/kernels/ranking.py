"""Turn each column into 16-bit codes that order as its values do, once for a whole fit.

A column with few enough distinct values gets their dense ranks. One with more gets quantile codes, odd where a code
stands for several values; the split search goes back to the table only for rows that share such a code.
"""

import numpy as np

from jitree.kernels.matrix import Matrix, stored
from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.spans import I32, I64, U8, U16, fetch_add
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.sorting import MISSING_KEY, Sorter, sort_key, span_of

MISSING = 0xFFFF
MOST_CODES = 0xFFFC  # they start at 1, leaving a free code on either side for the search to put missing values at

# A column's traits
COARSE = 1  # odd codes stand for several values, and a split may fall between them
BINNED = 2  # any code may stand for several values, which stay together: `max_bins`
CATEGORICAL = 4  # the code is the category's plus 1, unless the column is also COARSE, when the table must be read
UNORDERED = 8  # categories whose order in a split has to be searched for


class Ranking(Struct):
    table: Matrix
    n_categories: I32
    max_bins: int
    sort: Routine
    sorters: list[Sorter]  # one for each thread
    next_column: I64
    end_column: int
    codes: U16  # column after column
    traits: U8
    row_step: int
    by_row: U16


@inline
def _run_end(keys: I64, start: int, end: int) -> int:
    stop = start + 1
    while stop < end and keys[stop] == keys[start]:
        stop += 1
    return stop


@kernel
def _quantile_codes(sorter: Sorter, n_known: int, n_groups: int, mark_mixed: bool, codes: U16) -> None:
    """Group values by where the middle of their run falls, which gives a frequent value a group to itself."""
    keys, rows, scale = sorter.keys, sorter.items, n_groups / (2 * n_known)
    start = 0
    while start < n_known:
        first_stop = stop = _run_end(keys, start, n_known)
        group = int((start + stop) * scale)
        while stop < n_known:
            further = _run_end(keys, stop, n_known)
            if int((stop + further) * scale) != group:
                break
            stop = further
        code = 2 * (group + 1) + (stop > first_stop) if mark_mixed else group + 1
        for i in range(start, stop):
            codes[rows[i]] = code
        start = stop


@kernel
def _rank_numbers(job: Ranking, sorter: Sorter, column: int, codes: U16) -> int:
    table, keys, rows = job.table, sorter.keys, sorter.items
    n_known = 0
    for row in range(table.n_rows):
        key = sort_key(stored(table, row * table.row_step + column * table.column_step))
        keys[n_known], rows[n_known], codes[row] = key, row, MISSING
        n_known += key != MISSING_KEY
    call(job.sort, sorter, span_of(0, n_known))
    n_values = 1
    for i in range(1, n_known):
        n_values += keys[i] != keys[i - 1]
    if n_values > min(job.max_bins, MOST_CODES):
        binned = n_values > job.max_bins
        _quantile_codes(
            sorter, n_known, min(job.max_bins, MOST_CODES) if binned else MOST_CODES // 2, not binned, codes
        )
        return BINNED if binned else COARSE
    code = 1
    for i in range(n_known):
        codes[rows[i]] = code
        code += keys[i] != keys[i + 1]
    return 0


@kernel
def _copy_categories(job: Ranking, column: int, codes: U16) -> int:
    table, n_categories = job.table, job.n_categories[column]
    for row in range(table.n_rows):
        value = stored(table, row * table.row_step + column * table.column_step)
        codes[row] = MISSING if np.isnan(value) else min(int(value), MOST_CODES) + 1
    return CATEGORICAL | (UNORDERED if n_categories > 2 else 0) | (COARSE if n_categories > MOST_CODES else 0)


@routine
def rank_columns(job: Ranking, thread: int) -> None:
    column = fetch_add(job.next_column, 0, 1)
    while column < job.end_column:
        codes = job.codes[column * job.table.n_rows :]
        if job.n_categories[column]:
            job.traits[column] = _copy_categories(job, column, codes)
        else:
            job.traits[column] = _rank_numbers(job, job.sorters[thread], column, codes)
        column = fetch_add(job.next_column, 0, 1)


ROWS_PER_BLOCK = 512


@routine
def lay_out_by_row(job: Ranking, part: int) -> None:
    n_rows, n_parts, step, by_row = job.table.n_rows, len(job.sorters), job.row_step, job.by_row
    end = n_rows * (part + 1) // n_parts
    for block in range(n_rows * part // n_parts, end, ROWS_PER_BLOCK):
        for column in range(job.table.n_columns):
            codes = job.codes[column * n_rows :]
            for row in range(block, min(block + ROWS_PER_BLOCK, end)):
                by_row[row * step + column] = codes[row]
