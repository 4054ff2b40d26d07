"""One or more trees, ready to score encoded tables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jitree._progress import notices, progress
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring import rowwise as walk
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree.nodes import KIND, SHARED, SURROGATES
from jitree.model.flat_tree import FlatTree
from jitree.model.scorers.packed import FEW_ROWS, PackedTrees, can_pack
from jitree.model.scorers.partitioned import FEWEST_ROWS, can_sift, sift

_WALKS_PER_TASK = 1 << 16  # rows times trees: a few milliseconds, and worth a thread
_TASKS_PER_LAUNCH = 16  # for each thread


class Ensemble:
    def __init__(self, trees: Sequence[FlatTree]) -> None:
        self.trees = tuple(trees)
        self.shape = (self.trees[0].n_outputs, self.trees[0].max_n_classes)
        self._packed: dict[bool, PackedTrees] = {}

    def __reduce__(self) -> tuple[type, tuple]:
        return Ensemble, (self.trees,)

    @cached_property
    def most_pending(self) -> int:
        return max((tree.n_leaves for tree in self.trees if tree.shares_rows), default=0)

    def _walk(self, work: Routine, X: Any, n_threads: int, verbose: int | None, **results: Any) -> None:
        if not isinstance(X, np.ndarray) and work is not walk.add_votes and self._has_only_cuts:
            work, X = walk.walk_sparse_rows, X.tocsr()
        job = walk.Walk(trees=[tree.nodes for tree in self.trees], table=as_matrix(X), **results)
        job.width, job.most_pending = self.shape[0] * self.shape[1], self.most_pending
        job.rows_per_task = max(_WALKS_PER_TASK // len(self.trees), 16)
        tasks, step = range(-(-X.shape[0] // job.rows_per_task)), _TASKS_PER_LAUNCH * n_threads
        with progress(X.shape[0], "scoring", "row", verbose) as advance:
            for start in range(0, len(tasks), step):
                launch(work, job, tasks[start : start + step], n_threads)
                advance(min(step * job.rows_per_task, X.shape[0] - start * job.rows_per_task))

    @cached_property
    def _has_only_cuts(self) -> bool:
        return not any((tree.splits.rule & (KIND | SHARED | SURROGATES)).any() for tree in self.trees)

    @cached_property
    def _can_pack(self) -> bool:
        return can_pack(self.trees)

    def packed(self, n_threads: int = 1, votes: bool = False) -> PackedTrees | None:
        """The trees as the batch scorer reads them, if it can."""
        if not self._can_pack or (votes and self.shape[0] > 1):
            return None
        if votes not in self._packed:
            self._packed[votes] = PackedTrees(self.trees, votes, n_threads)
        return self._packed[votes]

    def _packed_for(self, X: Any, n_threads: int, verbose: int | None, votes: bool = False) -> PackedTrees | None:
        if not isinstance(X, np.ndarray) or not len(X):
            return None
        with notices(verbose):
            return self.packed(n_threads, votes)

    def _sifts(self, X: Any) -> bool:
        """Oblique and surrogate tests do not pack, but a batch of rows can still go down them together."""
        return isinstance(X, np.ndarray) and len(X) >= FEWEST_ROWS and self._is_binary

    @cached_property
    def _is_binary(self) -> bool:
        return all(map(can_sift, self.trees))

    def mean(self, X: Any, n_threads: int = 1, verbose: int | None = None, votes: bool = False) -> np.ndarray:
        """The trees' mean value, or their vote shares, shaped (rows, outputs, most classes)."""
        totals = np.zeros((X.shape[0], *self.shape))
        if packed := self._packed_for(X, n_threads, verbose, votes):
            if len(X) <= FEW_ROWS:
                with notices(verbose):
                    return packed.mean_of_few(X).reshape(totals.shape)
            packed.score(X, n_threads, verbose, means=totals)
            return totals
        if not votes and self._sifts(X):
            sift(self.trees, X, n_threads, verbose, totals=totals)
            return np.divide(totals, len(self.trees), out=totals)
        work = walk.add_votes if votes else walk.add_values
        self._walk(work, X, n_threads, verbose, totals=totals, voting_classes=self.shape[1] * votes)
        totals /= len(self.trees)
        return totals

    def mean_of_row(self, row: np.ndarray, votes: bool = False) -> np.ndarray:
        """`mean` for one encoded row, with the least overhead."""
        packed = self.packed(1, votes)
        return packed.mean_of_few(row[None]).reshape(1, *self.shape) if packed else self.mean(row[None], 1, 0, votes)

    def winners(self, X: Any, n_threads: int = 1, verbose: int | None = None, votes: bool = False) -> np.ndarray:
        """The first class with the highest mean, shaped (rows, outputs). A row stops once its vote is decided."""
        if self.shape[0] == 1 and X.shape[0] > FEW_ROWS and (packed := self._packed_for(X, n_threads, verbose, votes)):
            winners = np.empty((len(X), 1), np.int64)
            packed.score(X, n_threads, verbose, winners=winners)
            return winners
        return self.mean(X, n_threads, verbose, votes).argmax(axis=2)

    def apply(self, X: Any, n_threads: int = 1, verbose: int | None = None) -> np.ndarray:
        """The node at which each row ends, shaped (rows, trees)."""
        ends = np.empty((X.shape[0], len(self.trees)), np.int64)
        if packed := self._packed_for(X, n_threads, verbose):
            packed.score(X, n_threads, verbose, leaves=ends)
        elif self._sifts(X):
            sift(self.trees, X, n_threads, verbose, ends=ends)
        else:
            self._walk(walk.find_ends, X, n_threads, verbose, ends=ends)
        return ends
