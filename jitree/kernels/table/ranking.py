"""Turn each column into 16-bit codes that order as its values do, once for a whole fit.

A column with few enough distinct values gets their dense ranks. One with more gets quantile codes, odd where a code
stands for several values; the split search goes back to the table only for rows that share such a code. Where a
sample shows nearly every value to be different, the column is not sorted at all: see `code_layout`.
"""

import numpy as np

from jitree.kernels.random import STEP, below
from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64, U8, U16
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.table.sorting import MISSING_KEY, Sorter, run_end, sort_between, sort_key

MISSING = 0xFFFF
MOST_CODES = 0xFFFC  # they start at 1, leaving a free code on either side for the search to put missing values at

KNOTS = 1024
SAMPLE = 16384
MOST_TIES = 0.04  # the share of a sample that repeats a value, when there are about three times more values than codes

# A column's traits
COARSE = 1  # odd codes stand for several values, and a split may fall between them
BINNED = 2  # any code may stand for several values, which stay together: `max_bins`
CATEGORICAL = 4  # the code is the category's plus 1, unless the column is also COARSE, when the table must be read
UNORDERED = 8  # categories whose order in a split has to be searched for


class Ranking(Struct):
    table: Matrix
    n_categories: I32
    max_bins: int
    sorters: list[Sorter]  # one for each thread
    next_column: I64
    end_column: int
    codes: U16  # column after column
    traits: U8
    knots: F64  # KNOTS + 1 for each column; empty if the table is too short to need them
    interpolated: U8  # whether each column's codes are still to be made from its knots


@kernel
def _quantile_codes(sorter: Sorter, n_known: int, n_groups: int, mark_mixed: bool, codes: U16) -> None:
    """Group values by where the middle of their run falls, which gives a frequent value a group to itself."""
    keys = sorter.keys
    rows = sorter.items
    scale = n_groups / (2 * n_known)
    start = 0
    while start < n_known:
        first_stop = stop = run_end(keys, start, n_known, 1)
        group = int((start + stop) * scale)
        while stop < n_known:
            further = run_end(keys, stop, n_known, 1)
            if int((stop + further) * scale) != group:
                break
            stop = further
        code = 2 * (group + 1) + (stop > first_stop) if mark_mixed else group + 1
        for i in range(start, stop):
            codes[rows[i]] = code
        start = stop


@kernel
def _rank_numbers(job: Ranking, sorter: Sorter, column: int, codes: U16) -> int:
    table = job.table
    keys = sorter.keys
    rows = sorter.items
    n_known = 0
    for row in range(table.n_rows):
        key = sort_key(stored(table, row * table.row_step + column * table.column_step))
        keys[n_known] = key
        rows[n_known] = row
        codes[row] = MISSING
        n_known += key != MISSING_KEY
    sort_between(sorter, 0, n_known)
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
def _find_knots(job: Ranking, sorter: Sorter, column: int) -> bool:
    """Note the quantiles of a sample of the column. Return whether it is fit to be coded by them."""
    table = job.table
    keys = sorter.keys
    rows = sorter.items
    knots = job.knots[column * (KNOTS + 1) :]
    values = column * table.column_step
    n_known = 0
    n_ties = 0
    for i in range(SAMPLE):
        # At random within its stretch, since even steps could keep pace with rows that take turns among groups.
        row = rows[n_known] = (i * table.n_rows + below(i * STEP, table.n_rows)) // SAMPLE
        keys[n_known] = sort_key(stored(table, row * table.row_step + values))
        n_known += keys[n_known] != MISSING_KEY
    sort_between(sorter, 0, n_known)
    for i in range(1, n_known):
        n_ties += keys[i] == keys[i - 1]
    if 2 * n_known < SAMPLE or n_ties > MOST_TIES * n_known:
        return False
    for knot in range(KNOTS + 1):
        knots[knot] = stored(table, rows[knot * (n_known - 1) // KNOTS] * table.row_step + values)
        if knot and not 0 < knots[knot] - knots[knot - 1] < np.inf:
            return False
    return True


@kernel
def _copy_categories(job: Ranking, column: int, codes: U16) -> int:
    table = job.table
    n_categories = job.n_categories[column]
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
        elif len(job.knots) and _find_knots(job, job.sorters[thread], column):
            job.traits[column] = COARSE
            job.interpolated[column] = True
        else:
            job.traits[column] = _rank_numbers(job, job.sorters[thread], column, codes)
        column = fetch_add(job.next_column, 0, 1)
