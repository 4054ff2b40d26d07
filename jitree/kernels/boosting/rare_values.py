"""Finding the rows that a sample of a large table is likely to miss, and that its bins need.

These *extra rows* of a column hold its lowest value, its highest, and each of its first BINS distinct values, of which
one may be missing. So a column with few values shows them all, however rare some are.
"""

import numpy as np

from jitree.kernels.boosting.state import BINS
from jitree.kernels.random import STEP
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.table.sorting import sort_key

COLUMNS_PER_TASK = 8  # One row's values in them fill a cache line.
ROWS_PER_BLOCK = 256  # A block of a row-major table stays in the cache from one column to the next.
LOWEST, HIGHEST, FIRST_DISTINCT = range(3)  # Places among a column's extra rows.
N_EXTRA_ROWS = FIRST_DISTINCT + BINS
SLOT_BITS = 11
N_SLOTS = 1 << SLOT_BITS  # In a column's hash set. Few are filled, so a search nearly always ends at the first.
NO_KEY = -(2**63)  # It marks an empty slot. No value has this sort key.


class RareValueSearch(Struct):
    table: Matrix
    columns: I32
    rows: I32
    # For each of `columns`, as Python fills them beforehand:
    slots: I64  # a hash set of N_SLOTS sort keys, with linear probing, all NO_KEY;
    n_distinct: I32  # how many keys it holds, 0;
    extremes: F64  # the lowest and the highest value so far, infinity and minus infinity;
    extra_rows: I32  # and the output, N_EXTRA_ROWS row numbers, all -1.


@inline
def _add_key(slots: I64, key: int) -> bool:
    """Put a key in a hash set, and return whether it is new."""
    slot = (((key ^ (key >> 32)) * STEP) >> (64 - SLOT_BITS)) & (N_SLOTS - 1)
    while slots[slot] != key:
        if slots[slot] == NO_KEY:
            slots[slot] = key
            return True
        slot = (slot + 1) & (N_SLOTS - 1)
    return False


@kernel
def _scan_block(job: RareValueSearch, index: int, rows: I32) -> None:
    """Note those of the rows that have a new value, or a new extreme, in `columns[index]`."""
    table = job.table
    row_step = table.row_step
    column_offset = job.columns[index] * table.column_step
    slots = job.slots[index * N_SLOTS :]
    extra_rows = job.extra_rows[index * N_EXTRA_ROWS :]
    n_distinct = np.int64(job.n_distinct[index])
    lowest = job.extremes[2 * index + LOWEST]
    highest = job.extremes[2 * index + HIGHEST]
    for i in range(len(rows)):
        value = stored(table, rows[i] * row_step + column_offset)
        if value < lowest:
            lowest = value
            extra_rows[LOWEST] = rows[i]
        if value > highest:
            highest = value
            extra_rows[HIGHEST] = rows[i]
        if n_distinct < BINS and _add_key(slots, sort_key(value)):
            extra_rows[FIRST_DISTINCT + n_distinct] = rows[i]
            n_distinct += 1
    job.n_distinct[index] = n_distinct
    job.extremes[2 * index + LOWEST] = lowest
    job.extremes[2 * index + HIGHEST] = highest


@routine
def find_extra_rows(job: RareValueSearch, task: int) -> None:
    """Go through the rows for one task's columns."""
    first_index = task * COLUMNS_PER_TASK
    end_index = min(first_index + COLUMNS_PER_TASK, len(job.columns))
    for start in range(0, len(job.rows), ROWS_PER_BLOCK):
        rows = job.rows[start : min(start + ROWS_PER_BLOCK, len(job.rows))]
        for index in range(first_index, end_index):
            _scan_block(job, index, rows)
