"""Binning numeric columns: choosing cuts at quantiles, finding each value's bin, and laying the bins out by row."""

import numpy as np

from jitree.kernels.boosting.state import BINS, GROUP_SIZE
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import bits, broadcast, convert, gather, lane_indices, load, scatter, store
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones
from jitree.kernels.table.matrix import Matrix, first_at_least, stored
from jitree.kernels.table.sorting import MISSING_KEY, Sorter, run_end, sort_between, sort_key

ROWS_PER_TASK = 1024
CUTS_PER_BLOCK = 16  # A column's BINS cuts are searched as 16 blocks of 16. One SIMD comparison covers a block.


class CutSearch(Struct):
    table: Matrix
    columns: I32
    sample: I32  # The rows whose values decide the cuts.
    extra_rows: I32  # The same number of further rows for each of `columns`, where -1 stands for none.
    max_bins: int  # This does not count the bin of missing values.
    tail_ranks: I32  # Ascending. There is also a cut at each of these numbers of rows from either end.
    sorter: Sorter
    cuts: F64  # The output: BINS ascending cuts for each of `columns`. Python fills it with infinity beforehand.


@kernel
def _rows_per_bin(keys: I64, n_known: int, n_bins: int, max_bins: int) -> float:
    """Return how many of the sorted `keys` each of `n_bins` should hold, or 0 if `max_bins` give each value its own.

    A *heavy* value, which has more rows than that, takes just one bin, and the other rows share the remaining bins.
    That lowers the answer and may make more values heavy, so it is repeated until it settles.
    """
    rows_per_bin = n_known / n_bins
    n_heavy_before = 0
    while True:
        n_values = 0
        n_heavy = 0
        n_light_rows = 0
        start = 0
        while start < n_known:
            n_equal = run_end(keys, start, n_known, 1) - start
            # Branch-free: count either one heavy value, or the rows of a light one.
            n_heavy += n_equal > rows_per_bin
            n_light_rows += n_equal * (n_equal <= rows_per_bin)
            n_values += 1
            start += n_equal
        if n_values <= max_bins:
            return 0.0
        if n_heavy == n_heavy_before:
            return rows_per_bin
        rows_per_bin = n_light_rows / (n_bins - n_heavy)
        n_heavy_before = n_heavy


@inline
def _cut_between(low: float, high: float) -> float:
    """A cut with low <= cut < high: the midpoint, unless rounding or an infinity puts that out of range."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@inline
def _add_known_values(job: CutSearch, rows: I32, column_offset: int, n_known: int) -> int:
    """Add the rows that have a value in one column to the `n_known` in the job's sorter. Return the new number."""
    table = job.table
    keys = job.sorter.keys
    items = job.sorter.items
    for i in range(len(rows)):
        if rows[i] >= 0:
            items[n_known] = rows[i]
            keys[n_known] = sort_key(stored(table, rows[i] * table.row_step + column_offset))
            n_known += keys[n_known] != MISSING_KEY  # Branch-free: the next row overwrites a missing one.
    return n_known


@inline
def _sort_known_values(job: CutSearch, task: int) -> int:
    """Sort the rows by `columns[task]`, in the job's sorter, leaving out missing values. Return their number."""
    column_offset = job.columns[task] * job.table.column_step
    n_extra_rows = len(job.extra_rows) // len(job.columns)
    extra_rows = job.extra_rows[task * n_extra_rows : (task + 1) * n_extra_rows]
    n_sampled = _add_known_values(job, job.sample, column_offset, 0)
    n_known = _add_known_values(job, extra_rows, column_offset, n_sampled)
    sort_between(job.sorter, 0, n_known)
    return n_known


@kernel
def _next_tail_cut(tail_ranks: I32, n_known: int, position: int) -> int:
    """Return the first of the tails' cuts that lies beyond this position among the sorted rows, or else `n_known`."""
    n_ranks = len(tail_ranks)
    n_passed = first_at_least(tail_ranks, 0, n_ranks, position + 1)
    if n_passed < n_ranks:
        return int(tail_ranks[n_passed])
    n_to_come = first_at_least(tail_ranks, 0, n_ranks, n_known - position)
    return n_known - tail_ranks[n_to_come - 1] if n_to_come else n_known


@routine
def find_cuts(job: CutSearch, task: int) -> None:
    """Choose the cuts of `columns[task]`, so that its bins hold about equal numbers of rows, or fewer in the tails."""
    table = job.table
    keys = job.sorter.keys
    rows = job.sorter.items
    cuts = job.cuts[task * BINS :]
    column_offset = job.columns[task] * table.column_step
    n_known = _sort_known_values(job, task)
    n_even_bins = job.max_bins - 2 * len(job.tail_ranks)
    rows_per_bin = _rows_per_bin(keys, n_known, n_even_bins, job.max_bins)
    tail_cut = _next_tail_cut(job.tail_ranks, n_known, 0)
    rows_passed = 0.0
    previous_bin = 0
    n_cuts = 0
    start = 0
    while start < n_known:
        end = run_end(keys, start, n_known, 1)
        n_rows = min(end - start, rows_per_bin)  # A heavy value counts as one bin's worth.
        # A value belongs to the bin in which its middle row falls. If each value is to have its own bin, any number
        # that differs from the previous one will do.
        middle_row = rows_passed + n_rows / 2
        this_bin = min(int(middle_row / rows_per_bin), n_even_bins - 1) if rows_per_bin else start
        # A tail's cut that falls among equal values moves to their nearer end.
        is_tail_cut = start > 0 and 2 * tail_cut < start + end
        if is_tail_cut:
            tail_cut = _next_tail_cut(job.tail_ranks, n_known, max(start, tail_cut))
        if this_bin != previous_bin or is_tail_cut:
            below = stored(table, rows[start - 1] * table.row_step + column_offset)
            above = stored(table, rows[start] * table.row_step + column_offset)
            cuts[n_cuts] = _cut_between(below, above)
            n_cuts += 1
        rows_passed += n_rows
        previous_bin = this_bin
        start = end


@inline
def _bin_by_few_cuts(cuts: F64, values: np.ndarray, stride: int, n_rows: int, bins: U8) -> int:
    """Bin a column whose cuts fit in one block, by comparing each cut with a SIMD vector of eight rows.

    Returns the number of rows done, which is `n_rows` rounded down to a multiple of eight.
    """
    n_cuts = count_ones(bits(load(cuts, 0, CUTS_PER_BLOCK) < np.inf))
    offsets = lane_indices(np.int64, 8) * stride
    for row in range(0, n_rows - 7, 8):
        value = convert(gather(values[row * stride :], offsets), np.float64)
        found = convert(value == value, np.int64)  # NaN stays in bin 0, and any other value starts in bin 1.
        for cut in range(n_cuts):
            found += convert(value > cuts[cut], np.int64)
        store(bins, row, convert(found, np.uint8))
    return n_rows & -8


@inline
def _bin_values(cuts: F64, values: np.ndarray, stride: int, n_rows: int, bins: U8) -> None:
    """A branch-free search in two levels: count the blocks wholly below a value, and then the next block's cuts."""
    n_done = 0
    if cuts[CUTS_PER_BLOCK] == np.inf:
        n_done = _bin_by_few_cuts(cuts, values, stride, n_rows, bins)
    block_starts = lane_indices(np.int64, CUTS_PER_BLOCK) * CUTS_PER_BLOCK
    last_cuts = gather(cuts, block_starts + (CUTS_PER_BLOCK - 1))
    for row in range(n_done, n_rows):
        value = np.float64(values[row * stride])
        block_start = CUTS_PER_BLOCK * count_ones(bits(last_cuts < value))
        n_cuts_below = block_start + count_ones(bits(load(cuts, block_start, CUTS_PER_BLOCK) < value))
        is_known = value == value
        bins[row] = n_cuts_below + is_known


@kernel
def bin_column(table: Matrix, column: int, cuts: F64, first_row: int, n_rows: int, bins: U8) -> None:
    """Write the bins of some rows. A value's bin is 1 more than the number of cuts below it, or 0 if it is missing."""
    start = first_row * table.row_step + column * table.column_step
    if table.is_double:
        _bin_values(cuts, table.doubles[start:], table.row_step, n_rows, bins)
    else:
        _bin_values(cuts, table.singles[start:], table.row_step, n_rows, bins)


class Binning(Struct):
    table: Matrix
    columns: I32
    cuts: F64  # BINS cuts for each of `columns`.
    starts: I64  # For each of `columns`, where the bin of the table's first row goes in `bins`.
    bins: U8


@routine
def bin_rows(job: Binning, task: int) -> None:
    """Bin one task's rows in every column."""
    first_row = task * ROWS_PER_TASK
    n_rows = min(ROWS_PER_TASK, job.table.n_rows - first_row)
    for i in range(len(job.columns)):
        bins = job.bins[job.starts[i] + first_row :]
        bin_column(job.table, job.columns[i], job.cuts[i * BINS :], first_row, n_rows, bins)


class Transposition(Struct):
    by_feature: U8  # The input, shaped (features, rows), for a whole number of groups.
    n_rows: int  # A multiple of eight.
    by_row: I64  # The output, shaped (rows, groups). A word has a byte for each of a group's features.


@routine
def transpose_bins(job: Transposition, task: int) -> None:
    """Pack each group's eight bins into one word, for each of one task's rows."""
    n_rows = job.n_rows
    n_groups = len(job.by_row) // n_rows
    end = min((task + 1) * ROWS_PER_TASK, n_rows)
    for row in range(task * ROWS_PER_TASK, end, 8):
        for group in range(n_groups):
            words = broadcast(0, np.int64, 8)
            for byte in range(GROUP_SIZE):
                feature = group * GROUP_SIZE + byte
                bins = convert(load(job.by_feature, feature * n_rows + row, 8), np.int64)
                words |= bins << (8 * byte)
            scatter(job.by_row, (lane_indices(np.int64, 8) + row) * n_groups + group, words)
