"""The chance of each distinct row of a table, if its columns were independent. See data/copies.py.

Each column multiplies a row's chance by the share of all the rows that have its value. A column of few values does so
only if it does not follow from the others, as a region follows from a town. In a column of many values, a zero or
a missing value does not count: such blanks come together, as in a form that was not filled in.
"""

import numpy as np

from jitree.kernels.random import scramble
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.sorting import MISSING_KEY, sort_key, value_of_key

FEW_VALUES = 20
DENSE_RANGE = 4  # Whole numbers are codes or counts if they span less than this many times their number.


class Chances(Struct):
    n_rows: int  # of the whole table
    # These have an element for each distinct row.
    n_occurrences: I64
    values: F64  # its value in the current column
    chances: F64  # The result. It multiplies whatever this starts as.
    highest: float  # of the chances so far. Only whether each reaches 1 matters, so counting stops once none does.
    # The columns of few values, which wait until all are known.
    n_values: I64  # for each column; 0 if it has many
    few_codes: U8 = scratch_field("cells")  # (columns, distinct rows)
    # Scratch for numbering keys.
    keys: I64 = scratch_field("distinct")
    codes: I32 = scratch_field("distinct")  # each key's number
    distinct_keys: I64 = scratch_field("distinct")
    totals: I64 = scratch_field("distinct")  # how many of the table's rows have each number
    n_slots: int  # a power of two, and at least twice the number of distinct rows
    slots: I32 = scratch_field("slots")  # a hash table of the numbers, with linear probing


@kernel
def _number_keys(job: Chances) -> int:
    """Fill `codes` and `distinct_keys`, and return how many keys differ."""
    keys = job.keys
    codes = job.codes
    distinct_keys = job.distinct_keys
    slots = job.slots
    mask = job.n_slots - 1
    slots[: job.n_slots] = -1
    n_distinct = 0
    for row in range(len(job.n_occurrences)):
        key = keys[row]
        slot = scramble(key) & mask
        while slots[slot] >= 0 and distinct_keys[slots[slot]] != key:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot] = n_distinct
            distinct_keys[n_distinct] = key
            n_distinct += 1
        codes[row] = slots[slot]
    return n_distinct


@inline
def _are_measurements(job: Chances, n_values: int) -> bool:
    """Return whether a column's many values are a few of all that it could take, unlike codes or counts."""
    low = np.inf
    high = -np.inf
    for code in range(n_values):
        value = value_of_key(job.distinct_keys[code])
        if np.isfinite(value):
            if value != np.floor(value):
                return True
            low = min(low, value)
            high = max(high, value)
    return high >= low + DENSE_RANGE * n_values


@inline
def _is_blank(key: int) -> bool:
    return key == 0 or key == MISSING_KEY


@inline
def _total_rows(job: Chances, n_values: int) -> None:
    """Fill `totals`."""
    totals = job.totals
    codes = job.codes
    n_occurrences = job.n_occurrences
    totals[:n_values] = 0
    for row in range(len(n_occurrences)):
        totals[codes[row]] += n_occurrences[row]


@kernel
def _multiply_by_shares(job: Chances, n_values: int, leaves_out_own_rows: bool) -> None:
    _total_rows(job, n_values)
    n_occurrences = job.n_occurrences
    codes = job.codes
    totals = job.totals
    chances = job.chances
    share_of_one = 1 / job.n_rows
    highest = 0.0
    for row in range(len(chances)):
        if chances[row] > 0 and (n_values <= FEW_VALUES or not _is_blank(job.keys[row])):
            chances[row] *= (totals[codes[row]] - leaves_out_own_rows * n_occurrences[row]) * share_of_one
        highest = max(highest, chances[row])
    job.highest = highest


@routine
def count_column(job: Chances, column: int) -> None:
    """Count the column that is in `values` if it has many values, and otherwise keep it for later."""
    n_distinct_rows = len(job.n_occurrences)
    keys = job.keys
    values = job.values
    for row in range(n_distinct_rows):
        keys[row] = sort_key(values[row])
    n_values = _number_keys(job)
    if n_values > FEW_VALUES:
        # A measurement is common only if other rows have it too.
        _multiply_by_shares(job, n_values, _are_measurements(job, n_values))
        return
    job.n_values[column] = n_values
    kept = job.few_codes[column * n_distinct_rows :]
    codes = job.codes
    for row in range(n_distinct_rows):
        kept[row] = codes[row]


@inline
def _divide_cells(job: Chances, own_codes: U8) -> int:
    """Divide the rows' cells, which are in `keys`, by one more column. Return the new number of cells."""
    keys = job.keys
    codes = job.codes
    for row in range(len(job.n_occurrences)):
        keys[row] = keys[row] * FEW_VALUES + own_codes[row]
    n_cells = _number_keys(job)
    for row in range(len(job.n_occurrences)):
        keys[row] = codes[row]
    return n_cells


@routine
def count_kept_columns(job: Chances, task: int) -> None:
    """Count the columns of few values, those with the most first. One that tells no more rows apart is left out."""
    n_distinct_rows = len(job.n_occurrences)
    codes = job.codes
    job.keys[:n_distinct_rows] = 0
    n_cells = 1
    for n_values in range(FEW_VALUES, 1, -1):
        for column in range(len(job.n_values)):
            if job.n_values[column] != n_values or n_cells == n_distinct_rows or job.highest < 1:
                continue
            own_codes = job.few_codes[column * n_distinct_rows :]
            n_cells_before = n_cells
            n_cells = _divide_cells(job, own_codes)
            if n_cells > n_cells_before:
                for row in range(n_distinct_rows):
                    codes[row] = own_codes[row]
                _multiply_by_shares(job, n_values, False)
