"""Turning each column into 16-bit codes that order as its values do, once for a whole fit.

A numeric column is coded in one of three ways:

- If it has few enough distinct values, their dense ranks are the codes.
- If it has more, it is sorted and cut into quantile bins. A code is then odd if it stands for several values, and the
  split search goes back to the table only for rows that share such a code. With `max_bins`, a bin is never split.
- If a sample shows that nearly every value is different, the column is not sorted at all. Only the sample's quantiles,
  the *knots*, are found here, and `code_layout.py` interpolates between them.
"""

import numpy as np

from jitree.kernels.random import STEP, random_below
from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64, U8, U16
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.table.sorting import MISSING_KEY, Sorter, run_end, sort_between, sort_key

MISSING = 0xFFFF  # the code of a missing value
MOST_CODES = 0xFFFC  # Codes start at 1. That leaves a free code on either side, where the search puts missing values.

KNOTS = 1024  # the number of intervals between a column's knots; a power of two
_SAMPLE_ROWS = 16384  # The knots are the quantiles of this many rows.
# A column is interpolated only if at most this share of its sample repeats a value. That is the share to expect when
# there are about three times as many distinct values as codes.
_MAX_TIED_SHARE = 0.04

# The flags in a column's traits.
COARSE = 1  # An odd code may stand for several values, and a split may fall between them.
BINNED = 2  # Any code may stand for several values, and `max_bins` keeps those together.
CATEGORICAL = 4  # The code is the category's plus 1, unless the column is also COARSE, when the table must be read.
UNORDERED = 8  # There are more than two categories, so a split has to search for their order.


class Ranking(Struct):
    table: Matrix  # dense
    n_categories: I32  # for each column; 0 if it is numeric
    max_bins: int
    sorters: list[Sorter]  # one for each thread
    next_column: I64  # an atomic counter, from which the threads take columns
    end_column: int  # This launch stops before this column.
    # The result.
    codes: U16  # (columns, rows)
    traits: U8
    knots: F64  # (columns, KNOTS + 1); empty if no column may be interpolated
    interpolated: U8  # whether each column's codes are still to be made from its knots


@kernel
def _write_quantile_codes(sorter: Sorter, n_known: int, n_bins: int, mark_mixed: bool, codes: U16) -> None:
    """Cut the sorted column into quantile bins. With `mark_mixed`, only a bin of several values gets an odd code.

    A run of equal values goes to the bin in which its middle falls, so a frequent value gets a bin to itself.
    """
    keys = sorter.keys
    rows = sorter.items
    scale = n_bins / (2 * n_known)  # A run's bin is (its start + its end) * scale.
    start = 0
    while start < n_known:
        first_run_end = run_end(keys, start, n_known, 1)
        bin_index = int((start + first_run_end) * scale)
        end = first_run_end
        while end < n_known:
            next_end = run_end(keys, end, n_known, 1)
            if int((end + next_end) * scale) != bin_index:
                break
            end = next_end
        code = bin_index + 1
        if mark_mixed:
            is_mixed = end > first_run_end
            code = 2 * code + is_mixed
        for i in range(start, end):
            codes[rows[i]] = code
        start = end


@inline
def _sort_known_values(table: Matrix, sorter: Sorter, column: int, codes: U16) -> int:
    """Sort the column's known values in the sorter, and return their number. Set every code to MISSING."""
    keys = sorter.keys
    rows = sorter.items
    n_known = 0
    for row in range(table.n_rows):
        key = sort_key(stored(table, row * table.row_step + column * table.column_step))
        keys[n_known] = key
        rows[n_known] = row
        codes[row] = MISSING
        n_known += key != MISSING_KEY  # Branch-free: the next row overwrites a missing value.
    sort_between(sorter, 0, n_known)
    return n_known


@kernel
def _rank_numbers(job: Ranking, sorter: Sorter, column: int, codes: U16) -> int:
    """Code a numeric column by sorting it, and return its traits."""
    keys = sorter.keys
    rows = sorter.items
    n_known = _sort_known_values(job.table, sorter, column, codes)
    n_distinct = 1
    for i in range(1, n_known):
        n_distinct += keys[i] != keys[i - 1]

    max_codes = min(job.max_bins, MOST_CODES)
    if n_distinct > max_codes:
        is_binned = n_distinct > job.max_bins
        n_bins = max_codes if is_binned else MOST_CODES // 2  # A coarse bin has both an even code and an odd one.
        _write_quantile_codes(sorter, n_known, n_bins, not is_binned, codes)
        return BINNED if is_binned else COARSE

    code = 1
    for i in range(n_known):
        codes[rows[i]] = code
        code += keys[i] != keys[i + 1]  # Branch-free: the code rises at each new value. The keys are padded at the end.
    return 0


@kernel
def _find_knots(job: Ranking, sorter: Sorter, column: int) -> bool:
    """Store the quantiles of a sample of the column. Return whether the column can be coded by them.

    It cannot if most of the sample is missing, if many values repeat, or if an interval is empty or infinite.
    """
    table = job.table
    keys = sorter.keys
    rows = sorter.items
    column_start = column * table.column_step
    n_known = 0
    for i in range(_SAMPLE_ROWS):
        # Take a random row from each of these equal parts of the table. Even steps could keep pace with a periodic one.
        row = (i * table.n_rows + random_below(i * STEP, table.n_rows)) // _SAMPLE_ROWS
        key = sort_key(stored(table, row * table.row_step + column_start))
        keys[n_known] = key
        rows[n_known] = row
        n_known += key != MISSING_KEY
    sort_between(sorter, 0, n_known)

    n_ties = 0
    for i in range(1, n_known):
        n_ties += keys[i] == keys[i - 1]
    if 2 * n_known < _SAMPLE_ROWS or n_ties > _MAX_TIED_SHARE * n_known:
        return False

    knots = job.knots[column * (KNOTS + 1) :]
    for knot in range(KNOTS + 1):
        knot_row = rows[knot * (n_known - 1) // KNOTS]
        knots[knot] = stored(table, knot_row * table.row_step + column_start)
        if knot and not 0 < knots[knot] - knots[knot - 1] < np.inf:
            return False
    return True


@kernel
def _copy_categories(job: Ranking, column: int, codes: U16) -> int:
    """Code a categorical column, and return its traits."""
    table = job.table
    n_categories = job.n_categories[column]
    for row in range(table.n_rows):
        value = stored(table, row * table.row_step + column * table.column_step)
        codes[row] = MISSING if np.isnan(value) else min(int(value), MOST_CODES) + 1
    traits = CATEGORICAL
    if n_categories > 2:
        traits |= UNORDERED
    if n_categories > MOST_CODES:
        traits |= COARSE
    return traits


@routine
def rank_columns(job: Ranking, thread: int) -> None:
    """Take columns from the shared counter and code them, until `end_column` is reached."""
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
