"""Binning numeric columns: choosing cuts at quantiles, finding each value's bin, and laying the bins out by row."""

import numpy as np

from jitree.kernels.boosting.state import BINS, GROUP_SIZE
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import bits, broadcast, convert, gather, lane_indices, load, scatter, store
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones
from jitree.kernels.table.matrix import Matrix, first_at_least, stored
from jitree.kernels.table.sorting import MISSING_KEY, Sorter, run_end, sort_between, sort_key, value_of_key

ROWS_PER_TASK = 1024
ROWS_AT_ONCE = 16  # The rows that one cut is compared with.
FEW_CUTS = 32  # Up to this many cuts are each compared with every row.
CUTS_PER_BLOCK = 8  # More are searched in blocks. One SIMD comparison covers a block.


class CutChoice(Struct):
    """One thread's means of choosing a column's cuts, whether the table is dense or sparse."""

    max_bins: int  # This does not count the bin of missing values.
    tail_ranks: I32  # Ascending. There is also a cut at each of these numbers of rows from either end.
    sorter: Sorter
    # The column's distinct values, as ascending sort keys, and how many rows have each.
    keys: I64 = scratch_field("rows")
    counts: I64 = scratch_field("rows")


class CutSearch(Struct):
    table: Matrix
    columns: I32
    sample: I32  # The rows whose values decide the cuts.
    extra_rows: I32  # The same number of further rows for each of `columns`, where -1 stands for none.
    choice: CutChoice
    cuts: F64  # The output: BINS ascending cuts for each of `columns`. Python fills it with infinity beforehand.


@kernel
def _rows_per_bin(counts: I64, n_known: int, n_bins: int) -> float:
    """Return how many of the `n_known` rows each of `n_bins` should hold, given each value's number of rows.

    A *heavy* value, which has more rows than that, takes just one bin, and the other rows share the remaining bins.
    That lowers the answer and may make more values heavy, so it is repeated until it settles.
    """
    rows_per_bin = n_known / n_bins
    n_heavy_before = 0
    while True:
        n_heavy = 0
        n_light_rows = 0
        for i in range(len(counts)):
            # Branch-free: count either one heavy value, or the rows of a light one.
            n_heavy += counts[i] > rows_per_bin
            n_light_rows += counts[i] * (counts[i] <= rows_per_bin)
        if n_heavy == n_heavy_before:
            return rows_per_bin
        rows_per_bin = n_light_rows / (n_bins - n_heavy)
        n_heavy_before = n_heavy


@inline
def _cut_between(low: float, high: float) -> float:
    """A cut with low <= cut < high: the midpoint, unless rounding or an infinity puts that out of range."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@kernel
def _next_tail_cut(tail_ranks: I32, n_known: int, position: int) -> int:
    """Return the first of the tails' cuts that lies beyond this position among the sorted rows, or else `n_known`."""
    n_ranks = len(tail_ranks)
    n_passed = first_at_least(tail_ranks, 0, n_ranks, position + 1)
    if n_passed < n_ranks:
        return int(tail_ranks[n_passed])
    n_to_come = first_at_least(tail_ranks, 0, n_ranks, n_known - position)
    return n_known - tail_ranks[n_to_come - 1] if n_to_come else n_known


@kernel
def choose_cuts(choice: CutChoice, n_values: int, n_known: int, cuts: F64) -> int:
    """Cut between the distinct values of `n_known` rows, and return the number of cuts.

    The bins hold about equal numbers of rows, or fewer in the tails.
    """
    counts = choice.counts[:n_values]
    n_even_bins = choice.max_bins - 2 * len(choice.tail_ranks)
    rows_per_bin = _rows_per_bin(counts, n_known, n_even_bins) if n_values > choice.max_bins else 0.0
    tail_cut = _next_tail_cut(choice.tail_ranks, n_known, 0)
    rows_passed = 0.0
    previous_bin = 0
    n_cuts = 0
    start = 0  # Where the value's rows start among the sorted rows.
    for i in range(n_values):
        end = start + counts[i]
        n_rows = min(counts[i], rows_per_bin)  # A heavy value counts as one bin's worth.
        # A value belongs to the bin in which its middle row falls, unless each is to have its own.
        middle_row = rows_passed + n_rows / 2
        this_bin = min(int(middle_row / rows_per_bin), n_even_bins - 1) if rows_per_bin else i
        # A tail's cut that falls among equal values moves to their nearer end.
        is_tail_cut = start > 0 and 2 * tail_cut < start + end
        if is_tail_cut:
            tail_cut = _next_tail_cut(choice.tail_ranks, n_known, max(start, tail_cut))
        if this_bin != previous_bin or is_tail_cut:
            cuts[n_cuts] = _cut_between(value_of_key(choice.keys[i - 1]), value_of_key(choice.keys[i]))
            n_cuts += 1
        rows_passed += n_rows
        previous_bin = this_bin
        start = end
    return n_cuts


@inline
def _add_known_values(job: CutSearch, rows: I32, column_offset: int, n_known: int) -> int:
    """Add the rows that have a value in one column to the `n_known` in the job's sorter. Return the new number."""
    table = job.table
    keys = job.choice.sorter.keys
    for i in range(len(rows)):
        if rows[i] >= 0:
            keys[n_known] = sort_key(stored(table, rows[i] * table.row_step + column_offset))
            n_known += keys[n_known] != MISSING_KEY  # Branch-free: the next row overwrites a missing one.
    return n_known


@inline
def _sort_known_values(job: CutSearch, task: int) -> int:
    """Sort the values of `columns[task]`, in the job's sorter, leaving out missing ones. Return their number."""
    column_offset = job.columns[task] * job.table.column_step
    n_extra_rows = len(job.extra_rows) // len(job.columns)
    extra_rows = job.extra_rows[task * n_extra_rows : (task + 1) * n_extra_rows]
    n_sampled = _add_known_values(job, job.sample, column_offset, 0)
    n_known = _add_known_values(job, extra_rows, column_offset, n_sampled)
    sort_between(job.choice.sorter, 0, n_known)
    return n_known


@routine
def find_cuts(job: CutSearch, task: int) -> None:
    """Choose the cuts of `columns[task]`."""
    choice = job.choice
    n_known = _sort_known_values(job, task)
    sorted_keys = choice.sorter.keys
    n_values = 0
    start = 0
    while start < n_known:
        end = run_end(sorted_keys, start, n_known, 1)
        choice.keys[n_values] = sorted_keys[start]
        choice.counts[n_values] = end - start
        n_values += 1
        start = end
    choose_cuts(choice, n_values, n_known, job.cuts[task * BINS :])


@inline
def _count_cuts_below(cuts: F64, n_cuts: int, step: int, values: np.ndarray, stride: int, bins: U8) -> None:
    """Bin whole vectors of rows by `n_cuts` cuts that lie `step` apart, comparing each cut with a vector at once."""
    offsets = lane_indices(np.int64, ROWS_AT_ONCE) * stride
    for row in range(0, len(bins), ROWS_AT_ONCE):
        if stride == 1:
            value = convert(load(values, row, ROWS_AT_ONCE), np.float64)
        else:
            value = convert(gather(values[row * stride :], offsets), np.float64)
        n_below = broadcast(0, np.int64, ROWS_AT_ONCE)
        for cut in range(n_cuts):
            n_below += convert(value > cuts[cut * step], np.int64)
        found = n_below * step + convert(value == value, np.int64)  # NaN stays in bin 0.
        # No bin exceeds this bound. Without it, LLVM would count in bytes, and narrow every comparison's result.
        store(bins, row, convert(min(found, BINS - 1), np.uint8))


@inline
def _bin_values(cuts: F64, values: np.ndarray, stride: int, n_rows: int, bins: U8) -> None:
    """A branch-free search in two levels: count the blocks wholly below a value, and then the next block's cuts."""
    n_in_vectors = n_rows & -ROWS_AT_ONCE
    if cuts[FEW_CUTS] == np.inf:
        n_cuts = count_ones(bits(load(cuts, 0, FEW_CUTS) < np.inf))
        _count_cuts_below(cuts, n_cuts, 1, values, stride, bins[:n_in_vectors])
    else:
        n_cuts = first_at_least(cuts, FEW_CUTS, BINS, np.inf)
        last_cuts = cuts[CUTS_PER_BLOCK - 1 :]
        _count_cuts_below(last_cuts, n_cuts // CUTS_PER_BLOCK, CUTS_PER_BLOCK, values, stride, bins[:n_in_vectors])
        for row in range(n_in_vectors):
            block = load(cuts, bins[row] & -CUTS_PER_BLOCK, CUTS_PER_BLOCK)
            bins[row] += count_ones(bits(block < np.float64(values[row * stride])))
    for row in range(n_in_vectors, n_rows):
        value = np.float64(values[row * stride])
        is_known = value == value
        bins[row] = first_at_least(cuts, 0, n_cuts, value) + is_known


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
