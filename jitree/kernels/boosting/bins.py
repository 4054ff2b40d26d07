"""Numbers to bytes: where a column is cut, and each value's bin."""

import numpy as np

from jitree.kernels.boosting.state import BINS, GROUP
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import convert, counting, load, repeated, scatter
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, first_at_least, stored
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
    mass, n_heavy = n_known / max_bins, -1
    while True:
        start = n_values = n_heavier = n_light_rows = 0
        while start < n_known:
            length = run_end(keys, start, n_known, 1) - start
            n_heavier, n_light_rows = n_heavier + (length > mass), n_light_rows + length * (length <= mass)
            start, n_values = start + length, n_values + 1
        if n_values <= max_bins:
            return 0.0
        if n_heavier == max(n_heavy, 0):
            return mass
        mass, n_heavy = n_light_rows / (max_bins - n_heavier), n_heavier


@inline
def _between(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@routine
def find_cuts(job: CutSearch, task: int) -> None:
    table, keys, rows, cuts = job.table, job.sorter.keys, job.sorter.items, job.cuts[task * BINS :]
    offset, n_known = job.columns[task] * table.column_step, 0
    for i in range(len(job.sample)):
        rows[n_known] = job.sample[i]
        keys[n_known] = sort_key(stored(table, job.sample[i] * table.row_step + offset))
        n_known += keys[n_known] != MISSING_KEY
    sort_between(job.sorter, 0, n_known)
    mass, passed, start, last_bin, n_cuts = _bin_mass(keys, n_known, job.max_bins), 0.0, 0, 0, 0
    while start < n_known:
        end = run_end(keys, start, n_known, 1)
        own = min(end - start, mass)
        own_bin = min(int((passed + own / 2) / mass), job.max_bins - 1) if mass else start
        if own_bin != last_bin:
            below, above = rows[start - 1] * table.row_step + offset, rows[start] * table.row_step + offset
            cuts[n_cuts], n_cuts = _between(stored(table, below), stored(table, above)), n_cuts + 1
        passed, start, last_bin = passed + own, end, own_bin


@inline
def _search_eight(cuts: F64, half: int, values: np.ndarray, first: int, step: int, bins: U8) -> None:
    """Eight searches in step, so that none waits for its own last read."""
    a, b, c, d = values[first], values[first + step], values[first + 2 * step], values[first + 3 * step]
    e, f = values[first + 4 * step], values[first + 5 * step]
    g, h = values[first + 6 * step], values[first + 7 * step]
    i = j = k = m = n = p = q = r = 0
    while half:
        i, j = i + half * (cuts[i + half - 1] < a), j + half * (cuts[j + half - 1] < b)
        k, m = k + half * (cuts[k + half - 1] < c), m + half * (cuts[m + half - 1] < d)
        n, p = n + half * (cuts[n + half - 1] < e), p + half * (cuts[p + half - 1] < f)
        q, r = q + half * (cuts[q + half - 1] < g), r + half * (cuts[r + half - 1] < h)
        half >>= 1
    bins[0], bins[1], bins[2], bins[3] = i + (a == a), j + (b == b), k + (c == c), m + (d == d)
    bins[4], bins[5], bins[6], bins[7] = n + (e == e), p + (f == f), q + (g == g), r + (h == h)


@inline
def _bin_values(cuts: F64, values: np.ndarray, step: int, count: int, bins: U8) -> None:
    half = BINS // 2
    while half > 1 and cuts[half - 1] == np.inf:
        half >>= 1
    for row in range(0, count - 7, 8):
        _search_eight(cuts, half, values, row * step, step, bins[row:])
    for row in range(count & -8, count):
        value = values[row * step]
        bins[row] = first_at_least(cuts, 0, BINS - 1, value) + (value == value)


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
    n_rows, n_groups = job.n_rows, len(job.by_row) // job.n_rows
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, n_rows), 8):
        for group in range(n_groups):
            words = repeated(0, np.int64, 8)
            for lane in range(GROUP):
                words |= convert(load(job.by_column, (group * GROUP + lane) * n_rows + row, 8), np.int64) << 8 * lane
            scatter(job.by_row, (counting(np.int64, 8) + row) * n_groups + group, words)
