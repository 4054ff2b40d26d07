"""A table as bytes. Each column gives one or more *lanes*: ways of sorting its values into bins."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitree.kernels.boosting import bins as kernels
from jitree.kernels.boosting.state import BINS, GROUP, BinGroup
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.table.sorting import new_sorter

_SAMPLE = 1 << 17  # rows that decide where the cuts are
_PANEL = 8 * GROUP  # lanes whose bins share a cache line in each row
_CELLS_PER_LAUNCH = 1 << 23  # for each thread
_CELLS_PER_THREAD = 1 << 14  # fewer are not worth waking one for


class Lane(NamedTuple):
    column: int
    n_bins: int  # with bin 0
    cuts: np.ndarray | None = None  # a number's: bins up to b hold the values up to cuts[b - 1]
    bin_of: np.ndarray | None = None  # each category's bin, and last that of a missing one
    is_unordered: bool = False  # any subset of the bins may go left
    has_missing: bool = False  # beside other values; not looked for in a number that has cuts

    @property
    def is_constant(self) -> bool:
        return self.n_bins == 2 and not self.has_missing


def number_lanes(X: np.ndarray, columns: np.ndarray, rows: np.ndarray, max_bins: int, n_threads: int) -> list[Lane]:
    """Bins of about equal size among these rows."""
    sample = rows[np.sort(np.random.default_rng(0).choice(len(rows), _SAMPLE, False))] if len(rows) > _SAMPLE else rows
    cuts = np.full((len(columns), BINS), np.inf)
    given = {"columns": columns.astype(np.int32), "sample": sample.astype(np.int32), "cuts": cuts, "max_bins": max_bins}
    n_threads = max(1, min(n_threads, len(columns) * len(sample) // _CELLS_PER_THREAD))
    jobs = [kernels.CutSearch(table=as_matrix(X), sorter=new_sorter(len(sample)), **given) for _ in range(n_threads)]
    tasks = range(len(columns))
    step = n_threads * (_CELLS_PER_LAUNCH // len(sample))
    for start in tasks[::step]:
        launch(kernels.find_cuts, jobs, tasks[start : start + step], n_threads)
    counts = (cuts < np.inf).sum(axis=1).tolist()
    return [
        Lane(column, count + 2, own, has_missing=not count and 0 < np.isnan(X[sample, column]).sum() < len(sample))
        for column, count, own in zip(columns.tolist(), counts, cuts, strict=True)
    ]


class Panels:
    """Some lanes' bins. Fill `by_column`, and then take the `groups`."""

    def __init__(self, lanes: Sequence[Lane], n_rows: int, n_threads: int) -> None:
        self.lanes = lanes
        self._n_threads = n_threads
        self._bytes = scratch(-(-len(lanes) // GROUP) * GROUP * n_rows, np.uint8)
        self.by_column = self._bytes[: len(lanes) * n_rows].reshape(-1, n_rows)

    def _launch(self, work: Routine, job: Struct, n_rows: int, n_lanes: int) -> None:
        tasks = range(-(-n_rows // kernels.ROWS_PER_TASK))
        step = self._n_threads * (1 + _CELLS_PER_LAUNCH // (kernels.ROWS_PER_TASK * n_lanes))
        for start in tasks[::step]:
            launch(work, job, tasks[start : start + step], min(self._n_threads, n_rows * n_lanes // _CELLS_PER_THREAD))

    def bin_numbers(self, X: np.ndarray, first_row: int) -> None:
        if places := [place for place, lane in enumerate(self.lanes) if lane.cuts is not None]:
            job = kernels.Binning(table=as_matrix(X), bins=self._bytes)
            job.columns = np.array([self.lanes[place].column for place in places], np.int32)
            job.cuts = np.array([self.lanes[place].cuts for place in places])
            job.places = np.array(places) * self.by_column.shape[1] + first_row
            self._launch(kernels.bin_rows, job, len(X), len(places))

    def groups(self, directions: np.ndarray, offset: int) -> list[BinGroup]:
        """`offset` is where the first one's totals go in a histogram."""
        n_rows = self.by_column.shape[1]
        groups = []
        for panel in range(0, len(self.lanes), _PANEL):
            firsts = range(panel, min(panel + _PANEL, len(self.lanes)), GROUP)
            words = scratch(n_rows * len(firsts), np.int64)[: n_rows * len(firsts)]
            job = kernels.Interleaving(by_column=self._bytes[panel * n_rows :], n_rows=n_rows, by_row=words)
            self._launch(kernels.interleave, job, n_rows, GROUP * len(firsts))
            for place, first in enumerate(firsts):
                group = _described(self.lanes[first : first + GROUP], directions)
                group.by_row = words[place:]
                group.row_step = len(firsts)
                group.offset = offset
                group.by_column = self._bytes[first * n_rows :]
                group.column_step = n_rows
                groups.append(group)
                offset += GROUP * group.n_bins
        return groups


def _described(lanes: Sequence[Lane], directions: np.ndarray) -> BinGroup:
    group = BinGroup(width=len(lanes), n_bins=max(lane.n_bins for lane in lanes))
    group.n_unordered = np.zeros(GROUP, np.int32)
    group.directions = np.zeros(GROUP, np.float32)
    group.n_unordered[: len(lanes)] = [lane.n_bins * lane.is_unordered for lane in lanes]
    group.directions[: len(lanes)] = [directions[lane.column] for lane in lanes]
    return group
