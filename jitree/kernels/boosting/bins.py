"""Numbers to bytes: where a column is cut, and each value's bin."""

import numpy as np

from jitree.kernels.boosting.state import BINS, GROUP
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import bits, convert, counting, gather, load, repeated, scatter, store
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones
from jitree.kernels.table.matrix import Matrix, stored
from jitree.kernels.table.sorting import MISSING_KEY, Sorter, run_end, sort_between, sort_key

ROWS_PER_TASK = 1024


class CutSearch(Struct):
    table: Matrix
    columns: I32
    sample: I32  # the rows to go by
    max_bins: int
    sorter: Sorter
    cuts: F64  # BINS for each of `columns`, ascending; infinite at first


@kernel
def _bin_mass(keys: I64, n_known: int, max_bins: int) -> float:
    """The rows for each bin, when a value that has more counts as just that many. 0 if every value can have a bin."""
    mass = n_known / max_bins
    n_heavy = -1
    while True:
        start = n_values = n_heavier = n_light_rows = 0
        while start < n_known:
            length = run_end(keys, start, n_known, 1) - start
            n_heavier = n_heavier + (length > mass)
            n_light_rows = n_light_rows + length * (length <= mass)
            start = start + length
            n_values = n_values + 1
        if n_values <= max_bins:
            return 0.0
        if n_heavier == max(n_heavy, 0):
            return mass
        mass = n_light_rows / (max_bins - n_heavier)
        n_heavy = n_heavier


@inline
def _between(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@routine
def find_cuts(job: CutSearch, task: int) -> None:
    table = job.table
    keys = job.sorter.keys
    rows = job.sorter.items
    cuts = job.cuts[task * BINS :]
    offset = job.columns[task] * table.column_step
    n_known = 0
    for i in range(len(job.sample)):
        rows[n_known] = job.sample[i]
        keys[n_known] = sort_key(stored(table, job.sample[i] * table.row_step + offset))
        n_known += keys[n_known] != MISSING_KEY
    sort_between(job.sorter, 0, n_known)
    mass = _bin_mass(keys, n_known, job.max_bins)
    passed = 0.0
    start = 0
    last_bin = 0
    n_cuts = 0
    while start < n_known:
        end = run_end(keys, start, n_known, 1)
        own = min(end - start, mass)
        own_bin = min(int((passed + own / 2) / mass), job.max_bins - 1) if mass else start
        if own_bin != last_bin:
            below = rows[start - 1] * table.row_step + offset
            above = rows[start] * table.row_step + offset
            cuts[n_cuts] = _between(stored(table, below), stored(table, above))
            n_cuts = n_cuts + 1
        passed = passed + own
        start = end
        last_bin = own_bin


@inline
def _bin_by_few_cuts(cuts: F64, values: np.ndarray, step: int, count: int, bins: U8) -> int:
    """Put each cut to eight rows at once. Returns the number of rows done."""
    n_cuts = count_ones(bits(load(cuts, 0, 16) < np.inf))
    places = counting(np.int64, 8) * step
    for row in range(0, count - 7, 8):
        value = convert(gather(values[row * step :], places), np.float64)
        found = convert(value == value, np.int64)
        for cut in range(n_cuts):
            found += convert(value > cuts[cut], np.int64)
        store(bins, row, convert(found, np.uint8))
    return count & -8


@inline
def _bin_values(cuts: F64, values: np.ndarray, step: int, count: int, bins: U8) -> None:
    """Count the runs of 16 cuts that are wholly below a value, and then the cuts in the next. Nothing branches."""
    first = _bin_by_few_cuts(cuts, values, step, count, bins) if cuts[16] == np.inf else 0
    lasts = gather(cuts, counting(np.int64, 16) * 16 + 15)
    for row in range(first, count):
        value = np.float64(values[row * step])
        below = 16 * count_ones(bits(lasts < value))
        bins[row] = below + count_ones(bits(load(cuts, below, 16) < value)) + (value == value)


@kernel
def bin_column(table: Matrix, column: int, cuts: F64, first_row: int, count: int, bins: U8) -> None:
    """A value's bin is 1 more than the number of cuts below it, or 0 if it is missing."""
    start = first_row * table.row_step + column * table.column_step
    if table.is_double:
        _bin_values(cuts, table.doubles[start:], table.row_step, count, bins)
    else:
        _bin_values(cuts, table.singles[start:], table.row_step, count, bins)


class Binning(Struct):
    table: Matrix
    columns: I32
    cuts: F64
    places: I64  # in `bins`, of each column's first row
    bins: U8


@routine
def bin_rows(job: Binning, task: int) -> None:
    first = task * ROWS_PER_TASK
    count = min(ROWS_PER_TASK, job.table.n_rows - first)
    for i in range(len(job.columns)):
        bin_column(job.table, job.columns[i], job.cuts[i * BINS :], first, count, job.bins[job.places[i] + first :])


class Interleaving(Struct):
    by_column: U8  # a whole number of groups
    n_rows: int  # a multiple of 8
    by_row: I64  # (rows, groups)


@routine
def interleave(job: Interleaving, task: int) -> None:
    n_rows = job.n_rows
    n_groups = len(job.by_row) // job.n_rows
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, n_rows), 8):
        for group in range(n_groups):
            words = repeated(0, np.int64, 8)
            for lane in range(GROUP):
                words |= convert(load(job.by_column, (group * GROUP + lane) * n_rows + row, 8), np.int64) << 8 * lane
            scatter(job.by_row, (counting(np.int64, 8) + row) * n_groups + group, words)
