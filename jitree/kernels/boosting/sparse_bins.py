"""Binning a sparse table's columns, with the cuts that `bins` and `rare_values` would give its dense form."""

from jitree.kernels.boosting.bins import CutChoice, choose_cuts
from jitree.kernels.boosting.state import BINS
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, first_at_least, stored
from jitree.kernels.table.sorting import run_end, sort_between, sort_key

COLUMNS_PER_TASK = 64


class SparseCuts(Struct):
    """Each column's ascending cuts, which are `cuts[starts[column]:]`, and the bin of its zeros."""

    starts: I64
    n_cuts: I32
    cuts: F64
    zero_bins: I32


class SparseCutSearch(Struct):
    table: Matrix  # CSC, with only the rows that have weight, and no stored zero.
    times_sampled: I64  # How many times each row counts.
    n_sampled: int  # Their sum.
    adds_rare_values: bool  # The sample lacks some rows.
    choice: CutChoice
    first_rows: I64  # Scratch: the first row that has each of `choice.keys`.
    output: SparseCuts


@inline
def _sort_column(job: SparseCutSearch, column: int) -> tuple[int, int]:
    """Sort a column's stored values with their rows, and with one 0 for its first row that has none, if there is one.

    Return how many that makes, and how many times the further zeros count.
    """
    table = job.table
    sorter = job.choice.sorter
    start = table.line_start[column]
    n_stored = table.line_start[column + 1] - start
    n_zeros = job.n_sampled
    first_zero_row = 0
    for i in range(n_stored):
        row = table.line_index[start + i]
        sorter.keys[i] = sort_key(stored(table, start + i))
        sorter.items[i] = row
        n_zeros -= job.times_sampled[row]
        first_zero_row += row == first_zero_row
    if n_stored == table.n_rows:
        sort_between(sorter, 0, n_stored)
        return n_stored, 0
    sorter.keys[n_stored] = 0
    sorter.items[n_stored] = first_zero_row
    sort_between(sorter, 0, n_stored + 1)
    return n_stored + 1, n_zeros - job.times_sampled[first_zero_row]


@kernel
def _list_values(job: SparseCutSearch, column: int) -> int:
    """List a column's distinct values, with their counts in the sample, which may be 0. Return their number."""
    choice = job.choice
    sorter = choice.sorter
    n_sorted, n_further_zeros = _sort_column(job, column)
    n_values = 0
    start = 0
    while start < n_sorted:
        end = run_end(sorter.keys, start, n_sorted, 1)
        count = n_further_zeros if sorter.keys[start] == 0 else 0
        for i in range(start, end):
            count += job.times_sampled[sorter.items[i]]
        choice.keys[n_values] = sorter.keys[start]
        choice.counts[n_values] = count
        job.first_rows[n_values] = sorter.items[start]  # The sort is stable.
        n_values += 1
        start = end
    return n_values


@kernel
def _add_rare_values(job: SparseCutSearch, n_values: int) -> None:
    """Count one more row for the lowest value, the highest, and each of the first BINS to occur."""
    counts = job.choice.counts
    sorter = job.choice.sorter
    counts[0] += 1
    counts[n_values - 1] += 1
    sorter.keys[:n_values] = job.first_rows
    sort_between(sorter, 0, n_values)
    last_row = sorter.keys[min(n_values, BINS) - 1]
    for i in range(n_values):
        counts[i] += job.first_rows[i] <= last_row


@inline
def _drop_uncounted(choice: CutChoice, n_values: int) -> tuple[int, int]:
    """Keep the values whose counts are not 0. Return their number, and the sum of their counts."""
    n_kept = 0
    n_rows = 0
    for i in range(n_values):
        count = choice.counts[i]
        choice.keys[n_kept] = choice.keys[i]
        choice.counts[n_kept] = count
        n_kept += count > 0  # Branch-free: the next value overwrites one that is dropped.
        n_rows += count
    return n_kept, n_rows


@inline
def _bin_of(cuts: SparseCuts, column: int, value: float) -> int:
    """A value's bin is 1 more than the number of cuts below it, or 0 if it is missing."""
    return first_at_least(cuts.cuts[cuts.starts[column] :], 0, cuts.n_cuts[column], value) + (value == value)


@routine
def find_sparse_cuts(job: SparseCutSearch, task: int) -> None:
    """Choose the cuts of one task's columns."""
    output = job.output
    for column in range(task * COLUMNS_PER_TASK, min((task + 1) * COLUMNS_PER_TASK, job.table.n_columns)):
        n_values = _list_values(job, column)
        if job.adds_rare_values:
            _add_rare_values(job, n_values)
        n_values, n_rows = _drop_uncounted(job.choice, n_values)
        output.n_cuts[column] = choose_cuts(job.choice, n_values, n_rows, output.cuts[output.starts[column] :])
        output.zero_bins[column] = _bin_of(output, column, 0.0)


class SparseBinning(Struct):
    table: Matrix  # CSC.
    cuts: SparseCuts
    bins: U8  # The output: the bin of each stored value.


@routine
def bin_stored_values(job: SparseBinning, task: int) -> None:
    """Bin one task's columns."""
    table = job.table
    for column in range(task * COLUMNS_PER_TASK, min((task + 1) * COLUMNS_PER_TASK, table.n_columns)):
        for position in range(table.line_start[column], table.line_start[column + 1]):
            job.bins[position] = _bin_of(job.cuts, column, stored(table, position))
