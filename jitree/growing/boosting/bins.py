"""Binned features: their description, the binning of numeric columns, and the layout that the kernels read.

A binned feature is one way of sorting a column of the encoded table into at most 256 bins. A numeric column gives one,
and a column of categories may give several: see `categories`. In this folder, "feature" always means a binned feature.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jitree.growing.boosting.cut_sample import extra_rows_for_cuts, sample_for_cuts
from jitree.kernels.boosting import bins as kernels
from jitree.kernels.boosting.state import BINS, GROUP_SIZE, GROUPS_PER_PANEL, FeatureGroup
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.table.sorting import new_sorter

_TAIL_GROWTH = 1.5  # From either end of a column, each cut is this many times as many rows in as the last.
_BINS_PER_TAIL_CUT = 16  # Each tail has at most one cut for this many bins.
_PANEL_SIZE = GROUPS_PER_PANEL * GROUP_SIZE  # In features.
_CELLS_PER_LAUNCH = 1 << 23  # For each thread. It keeps a launch short, so that Ctrl-C works.
_MIN_CELLS_PER_THREAD = 1 << 14  # Fewer are not worth waking a thread for.


class BinnedFeature(NamedTuple):
    column: int
    n_bins: int  # This counts bin 0, which is kept for missing values.
    cuts: np.ndarray | None = None  # For numbers: bins 1 to b hold the values up to cuts[b - 1]. The last is infinity.
    bin_of: np.ndarray | None = None  # For categories: each category's bin, and last the bin of a missing value.
    is_unordered: bool = False  # Any subset of the bins may go left.
    # Some training rows are missing. For numbers, it is set only if there is no cut and other rows are not missing.
    has_missing: bool = False

    @property
    def is_constant(self) -> bool:
        return self.n_bins == 2 and not self.has_missing


_Pair = TypeVar("_Pair", bound=tuple[BinnedFeature, Any])


def in_layout_order(pairs: Sequence[_Pair]) -> list[_Pair]:
    """Return those of the pairs whose features are worth storing, in the order in which they go into groups."""
    # Constant features are dropped, but the kernels need at least one feature.
    useful = [pair for pair in pairs if not pair[0].is_constant] or pairs[:1]
    # A group is scanned as far as its feature with the most bins, so features of like size go together.
    return sorted(useful, key=lambda pair: (-pair[0].n_bins, pair[0].column))


def _tail_ranks(n_rows: int, max_bins: int) -> np.ndarray:
    """Return how many rows from either end of a column to make further cuts: 1, 2, 3, 5, 8 and so on, up to a full bin.

    A long tail would otherwise be one bin, in which the trees could not tell the large from the huge.
    """
    ranks: list[int] = []
    rank = 1
    while rank < n_rows / max_bins and len(ranks) < max_bins // _BINS_PER_TAIL_CUT:
        ranks.append(rank)
        rank = math.ceil(rank * _TAIL_GROWTH)
    return np.array(ranks, np.int32)


def new_cut_choice(n_sampled: int, capacity: int, max_bins: int, has_tails: bool = True) -> kernels.CutChoice:
    """One thread's scratch, for a sample of so many rows, of which a column lists at most `capacity`."""
    tail_ranks = _tail_ranks(n_sampled, max_bins) if has_tails else np.empty(0, np.int32)
    fields = {"max_bins": max_bins, "tail_ranks": tail_ranks, "sorter": new_sorter(capacity)}
    return kernels.CutChoice.with_scratch({"rows": capacity}, **fields)


def _find_cuts(
    X: np.ndarray,
    columns: np.ndarray,
    sample: np.ndarray,
    extra_rows: np.ndarray,
    max_bins: int,
    has_tails: bool,
    n_threads: int,
) -> np.ndarray:
    """Each column's ascending cuts, padded to BINS with infinity."""
    cuts = np.full((len(columns), BINS), np.inf)
    shared = {
        "table": as_matrix(X),
        "columns": columns.astype(np.int32),
        "sample": sample.astype(np.int32),
        "extra_rows": extra_rows,
        "cuts": cuts,
    }
    n_cells = len(columns) * len(sample)
    n_threads = max(1, min(n_threads, n_cells // _MIN_CELLS_PER_THREAD))
    n_rows = len(sample) + extra_rows.shape[1]
    choices = [new_cut_choice(len(sample), n_rows, max_bins, has_tails) for _ in range(n_threads)]
    jobs = [kernels.CutSearch(choice=choice, **shared) for choice in choices]
    tasks = range(len(columns))
    tasks_per_launch = n_threads * (_CELLS_PER_LAUNCH // len(sample))
    for start in tasks[::tasks_per_launch]:
        launch(kernels.find_cuts, jobs, tasks[start : start + tasks_per_launch], n_threads)
    return cuts


def numeric_features(
    X: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray | None,
    max_bins: int,
    n_threads: int,
    has_tails: bool = True,
) -> list[BinnedFeature]:
    """Return a feature for each of these columns, with bins at the quantiles of these rows."""
    sample = sample_for_cuts(rows, weights)
    extra_rows = extra_rows_for_cuts(X, columns, rows, n_threads)
    all_cuts = _find_cuts(X, columns, sample, extra_rows, max_bins, has_tails, n_threads)
    cut_counts = (all_cuts < np.inf).sum(axis=1).tolist()
    features = []
    for column, n_cuts, cuts in zip(columns.tolist(), cut_counts, all_cuts, strict=True):
        # A column with no cut can still be split, if only some of its values are missing.
        has_missing = n_cuts == 0 and 0 < np.isnan(X[rows, column]).sum() < len(rows)
        features.append(BinnedFeature(column, n_cuts + 2, cuts, has_missing=has_missing))
    return features


class BinMatrix:
    """Every row's bin in some features. Fill `by_feature`, directly or by `bin_numbers`, and then call `groups`."""

    def __init__(self, features: Sequence[BinnedFeature], n_rows: int, n_threads: int) -> None:
        self._features = features
        self._n_rows = n_rows
        self._n_threads = n_threads
        n_groups = math.ceil(len(features) / GROUP_SIZE)
        self._bytes = scratch(n_groups * GROUP_SIZE * n_rows, np.uint8)
        self.by_feature = self._bytes[: len(features) * n_rows].reshape(-1, n_rows)

    def _launch(self, routine: Routine, job: Struct, n_rows: int, n_features: int) -> None:
        """Run a routine whose tasks are blocks of rows, in short launches."""
        tasks = range(math.ceil(n_rows / kernels.ROWS_PER_TASK))
        cells_per_task = kernels.ROWS_PER_TASK * n_features
        tasks_per_launch = self._n_threads * (1 + _CELLS_PER_LAUNCH // cells_per_task)
        n_threads = min(self._n_threads, n_rows * n_features // _MIN_CELLS_PER_THREAD)
        for start in tasks[::tasks_per_launch]:
            launch(routine, job, tasks[start : start + tasks_per_launch], n_threads)

    def bin_numbers(self, X: np.ndarray, first_row: int) -> None:
        """Bin a table's values in the numeric features. Its rows are those of the matrix from `first_row` on."""
        numeric = [index for index, feature in enumerate(self._features) if feature.cuts is not None]
        if not numeric:
            return
        job = kernels.Binning(
            table=as_matrix(X),
            columns=np.array([self._features[index].column for index in numeric], np.int32),
            cuts=np.array([self._features[index].cuts for index in numeric]),
            starts=np.array(numeric) * self._n_rows + first_row,
            bins=self._bytes,
        )
        self._launch(kernels.bin_rows, job, len(X), len(numeric))

    def _panel_by_row(self, first_feature: int, n_groups: int) -> np.ndarray:
        """A panel's bins as a flat array of (rows, groups) words, each with a byte for each of a group's features."""
        n_rows = self._n_rows
        words = scratch(n_rows * n_groups, np.int64)[: n_rows * n_groups]
        job = kernels.Transposition(by_feature=self._bytes[first_feature * n_rows :], n_rows=n_rows, by_row=words)
        self._launch(kernels.transpose_bins, job, n_rows, GROUP_SIZE * n_groups)
        return words

    def groups(self, directions: np.ndarray, histogram_offset: int) -> list[FeatureGroup]:
        """The features in groups of eight, whose parts of a histogram follow each other from `histogram_offset` on.

        `directions` has each column's monotonic constraint.
        """
        n_features = len(self._features)
        groups = []
        for panel_start in range(0, n_features, _PANEL_SIZE):
            group_starts = range(panel_start, min(panel_start + _PANEL_SIZE, n_features), GROUP_SIZE)
            words = self._panel_by_row(panel_start, len(group_starts))
            for index_in_panel, start in enumerate(group_starts):
                group = _new_group(self._features[start : start + GROUP_SIZE], directions)
                group.by_row = words[index_in_panel:]
                group.row_stride = len(group_starts)
                group.by_feature = self._bytes[start * self._n_rows :]
                group.feature_stride = self._n_rows
                group.histogram_offset = histogram_offset
                groups.append(group)
                histogram_offset += GROUP_SIZE * group.n_bins
        return groups


def _new_group(features: Sequence[BinnedFeature], directions: np.ndarray) -> FeatureGroup:
    """A group that describes these features, but does not yet point to their bins."""
    group = FeatureGroup(n_features=len(features), n_bins=max(feature.n_bins for feature in features))
    group.n_unordered_bins = np.zeros(GROUP_SIZE, np.int32)
    group.n_unordered_bins[: len(features)] = [feature.n_bins if feature.is_unordered else 0 for feature in features]
    group.directions = np.zeros(GROUP_SIZE, np.float32)
    group.directions[: len(features)] = [directions[feature.column] for feature in features]
    return group


def histogram_size(groups: Sequence[FeatureGroup]) -> int:
    """How many pairs of sums a histogram needs for these groups."""
    return sum(GROUP_SIZE * group.n_bins for group in groups)
