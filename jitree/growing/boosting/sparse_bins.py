"""The binned features of a sparse table. kernels/boosting/sparse_state.py describes their layout.

They are those of the dense table, in the same order, but there is no Python object and no array of rows for each.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from jitree.growing.boosting.bins import BinnedFeature, new_cut_choice
from jitree.growing.boosting.cut_sample import MAX_SAMPLE_ROWS, sample_for_cuts
from jitree.kernels.boosting import sparse_bins as kernels
from jitree.kernels.boosting.sparse_state import SparseBins
from jitree.kernels.boosting.state import GROUP_SIZE
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.matrix import as_matrix

_VALUES_PER_LAUNCH = 1 << 23  # For each thread. It keeps a launch short, so that Ctrl-C works.
_MIN_VALUES_PER_THREAD = 1 << 14  # Fewer are not worth waking a thread for.
_MIN_ENTRIES_PER_STRIPE = 2  # In an average row. Each stripe costs every row a pointer.


def _starts(sizes: np.ndarray) -> np.ndarray:
    """Where each of some runs of these sizes starts, and last their total."""
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def _for_all_columns(routine: Routine, jobs: Any, table: Any, n_threads: int) -> None:
    """Run a routine whose tasks are blocks of a CSC table's columns, in short launches."""
    values_before = table.indptr[: -1 : kernels.COLUMNS_PER_TASK]
    _, first_tasks = np.unique(values_before // np.int64(n_threads * _VALUES_PER_LAUNCH), return_index=True)
    for start, end in pairwise([*first_tasks.tolist(), len(values_before)]):
        launch(routine, jobs, range(start, end), n_threads)


def _find_cuts(X: Any, rows: np.ndarray, weights: np.ndarray | None, max_bins: int, n_threads: int) -> Any:
    """Return every column's cuts, at the quantiles of these rows."""
    table = (X if len(rows) == X.shape[0] else X[rows]).tocsc()
    if not table.data.all():
        table = table.copy()
        table.eliminate_zeros()
    n_stored = np.diff(table.indptr)
    starts = _starts(np.minimum(n_stored, max_bins))
    cuts = kernels.SparseCuts(starts=starts, cuts=np.empty(starts[-1]))
    cuts.n_cuts = np.empty(len(n_stored), np.int32)
    cuts.zero_bins = np.empty(len(n_stored), np.int32)

    sample = sample_for_cuts(rows, weights)
    capacity = int(n_stored.max()) + 1  # The zeros take one place.
    shared = {
        "table": as_matrix(table),
        "times_sampled": np.bincount(sample, minlength=X.shape[0])[rows].astype(np.int64),
        "n_sampled": len(sample),
        "adds_rare_values": len(rows) > MAX_SAMPLE_ROWS,
        "output": cuts,
    }
    jobs = [kernels.SparseCutSearch(**shared) for _ in range(n_threads)]
    for job in jobs:
        job.choice = new_cut_choice(len(sample), capacity, max_bins)
        job.first_rows = np.empty(capacity, np.int64)
    _for_all_columns(kernels.find_sparse_cuts, jobs, table, n_threads)
    return cuts


def _binned(table: Any, cuts: kernels.SparseCuts, n_threads: int) -> Any:
    """Return a CSC array of the entries, in which an item is 1 more than its bin."""
    bins = np.empty(table.nnz, np.uint8)
    job = kernels.SparseBinning(table=as_matrix(table), cuts=cuts, bins=bins)
    _for_all_columns(kernels.bin_stored_values, job, table, n_threads)
    is_entry = bins != np.repeat(cuts.zero_bins.astype(np.uint8), np.diff(table.indptr))
    binned = sparse.csc_array((np.add(bins, 1, dtype=np.int16) * is_entry, table.indices, table.indptr), table.shape)
    if not is_entry.all():
        binned = binned.copy()  # Its indices may be the user's own.
        binned.eliminate_zeros()
    return binned


class SparseFeatures(Sequence[BinnedFeature]):
    """The features of these tables' `numeric_columns`, and in `bins` all the tables' rows, one table after another.

    The first table is sparse, and its `rows` decide the cuts. A feature is described only when it is asked for.
    """

    def __init__(
        self,
        tables: list[Any],
        numeric_columns: np.ndarray,
        rows: np.ndarray,
        weights: np.ndarray | None,
        max_bins: int,
        n_padded_rows: int,
        n_threads: int,
    ) -> None:
        table = tables[0].tocsc()
        n_binning_threads = max(1, min(n_threads, table.nnz // _MIN_VALUES_PER_THREAD))
        self._cuts = _find_cuts(table, rows, weights, max_bins, n_binning_threads)
        if len(tables) > 1:
            table = sparse.vstack([table, *map(sparse.csc_array, tables[1:])], format="csc")

        # As in a dense table, constant features are dropped, and those with the most bins come first.
        n_cuts = self._cuts.n_cuts[numeric_columns]
        order = np.argsort(-n_cuts, kind="stable")[: max(np.count_nonzero(n_cuts), 1)]
        self.columns = numeric_columns[order]
        self.n_groups = math.ceil(len(order) / GROUP_SIZE)
        self.bins = SparseBins(n_unordered_bins=np.zeros(GROUP_SIZE, np.int32))
        self._store_by_feature(_binned(table, self._cuts, n_binning_threads)[:, self.columns])
        self._lay_out_lines(n_cuts[order][::GROUP_SIZE])
        self._store_by_row(n_padded_rows, n_threads)

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, index: Any) -> Any:
        column = int(self.columns[index])
        n_cuts = int(self._cuts.n_cuts[column])
        cuts = self._cuts.cuts[self._cuts.starts[column] :][:n_cuts]
        return BinnedFeature(column, n_cuts + 2, np.append(cuts, np.inf))

    def _store_by_feature(self, binned: Any) -> None:
        bins = self.bins
        bins.feature_starts = binned.indptr.astype(np.int64)
        bins.entry_rows = np.ascontiguousarray(binned.indices, np.int32)
        bins.entry_bins = (binned.data - 1).astype(np.uint8)
        bins.entries_per_row = binned.nnz / binned.shape[0]
        bins.zero_bins = np.ones(GROUP_SIZE * self.n_groups, np.int32)
        bins.zero_bins[: len(self)] = self._cuts.zero_bins[self.columns]

    def _lay_out_lines(self, n_lines: np.ndarray) -> None:
        self.bins.line_starts = _starts(n_lines)
        self.bins.group_of_line = np.repeat(np.arange(self.n_groups, dtype=np.int32), n_lines)

    def _cells(self) -> np.ndarray:
        """Each entry's cell. That of a missing value, which only a validation row has, is never read."""
        bins = self.bins
        n_entries = np.diff(bins.feature_starts)
        groups, lanes = np.divmod(np.arange(len(self)), GROUP_SIZE)
        first_cells = (GROUP_SIZE * bins.line_starts[groups] + lanes).astype(np.uint32)
        is_above_zero = bins.entry_bins > np.repeat(bins.zero_bins[: len(self)].astype(np.uint8), n_entries)
        lines = bins.entry_bins - np.uint8(1) - is_above_zero
        return np.repeat(first_cells, n_entries) + np.multiply(lines, GROUP_SIZE, dtype=np.uint32)

    def _store_by_row(self, n_rows: int, n_threads: int) -> None:
        """Divide the groups into stripes that take about equal work, and list each row's cells stripe by stripe."""
        bins = self.bins
        bins.n_stripes = max(1, min(n_threads, self.n_groups, int(bins.entries_per_row / _MIN_ENTRIES_PER_STRIPE)))
        group_starts = np.append(bins.feature_starts[:-1:GROUP_SIZE], bins.feature_starts[-1])
        work_before = group_starts + GROUP_SIZE * GROUP_SIZE * bins.line_starts  # Lines are scanned at every node.
        even_shares = np.arange(bins.n_stripes) * work_before[-1] / bins.n_stripes
        bins.stripe_starts = np.append(np.searchsorted(work_before, even_shares), self.n_groups).astype(np.int64)

        stripes = [bins.entry_rows[start:end] for start, end in pairwise(group_starts[bins.stripe_starts].tolist())]
        bins.row_starts = _starts(np.column_stack([np.bincount(rows, minlength=n_rows) for rows in stripes]))
        by_feature = sparse.csc_array((self._cells(), bins.entry_rows, bins.feature_starts), (n_rows, len(self)))
        bins.entry_cells = by_feature.tocsr().data
