"""The general scorer, which takes one row at a time down any kind of tree.

The packed and partitioned scorers inherit from it, and replace the parts that they can do faster.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from jitree._cached import cached_property
from jitree._progress import in_slices
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring import rowwise
from jitree.kernels.table.matrix import as_matrix
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import has_record
from jitree.model.stages import OutputStages

# A *walk* is one row's descent of one tree.
_WALKS_PER_TASK = 1 << 16  # This many take a few milliseconds, which is worth a thread.
_MIN_ROWS_PER_TASK = 16  # This holds however many trees there are, unless the rows are shared among branches.
_TASKS_PER_LAUNCH = 16  # For each thread.
_LEAVES_PER_WALK = 8  # Sharing a row among this many leaves is taken to cost as much as one plain walk.


class ScorerBase:
    """The methods of `ensemble.Scorer` that can be written in terms of `sums`."""

    def sums(self, X: Any, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        raise NotImplementedError

    def argmax(self, X: Any, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        return self.sums(X, divisor, n_threads, verbose).argmax(axis=2)

    def values_of_row(self, X: np.ndarray, output: OutputStages) -> np.ndarray:
        return output.finish_row(self.sums(X, output.divisor, 1, 0))


class RowwiseScorer(ScorerBase):
    """`shape` is that of one row's sums. If it is larger than one tree's answer, the trees take turns to add to it."""

    def __init__(self, trees: tuple[FlatTree, ...], votes: bool, shape: tuple[int, int]) -> None:
        self.trees = trees
        self.votes = votes  # Whether each tree gives a hard vote, in place of its probabilities.
        self.shape = shape
        self.width = math.prod(shape)
        self.trees_per_round = self.width // (trees[0].n_outputs * trees[0].max_n_classes)

    def sums(self, X: Any, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        sums = np.zeros((X.shape[0], *self.shape))
        self._fill(X, n_threads, verbose, totals=sums)
        return np.divide(sums, divisor, out=sums)

    def ends(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray:
        ends = np.empty((X.shape[0], len(self.trees)), np.int64)
        self._fill(X, n_threads, verbose, ends=ends)
        return ends

    @cached_property
    def _max_leaves_shared(self) -> int:
        """The most leaves of one tree that a row can be shared among, as in C4.5. It is 0 if no tree shares rows."""
        return max((tree.n_leaves for tree in self.trees if tree.shares_rows), default=0)

    @cached_property
    def _has_only_cuts(self) -> bool:
        return not any(tree.shares_rows or has_record(tree.splits.rule).any() for tree in self.trees)

    def _walk_cost(self, X: Any) -> int:
        """Return what a walk may cost, in plain walks. A row with missing values may visit every node of a tree."""
        if self._max_leaves_shared and isinstance(X, np.ndarray) and np.isnan(X).any():
            return 1 + self._max_leaves_shared // _LEAVES_PER_WALK
        return 1

    def new_walk(self, X: Any, **fields: Any) -> rowwise.Walk:
        """Make one thread's job, with its scratch."""
        dense_row_length = X.shape[1] if sparse.issparse(X) else 0
        sizes = {"pending": self._max_leaves_shared, "width": self.width, "cells": dense_row_length}
        job = rowwise.Walk.with_scratch(sizes, table=as_matrix(X), trees_per_round=self.trees_per_round, **fields)
        job.width = self.width // self.trees_per_round
        job.voting_classes = self.shape[1] if self.votes else 0
        return job

    def _fill(self, X: Any, n_threads: int, verbose: int | None, **results: np.ndarray) -> None:
        """Fill the one array in `results`: add the trees' answers to `totals`, or write the end nodes to `ends`."""
        if "ends" in results:
            routine = rowwise.find_ends
        elif self.votes:
            routine = rowwise.add_votes
        else:
            routine = rowwise.add_values
        is_sparse = not isinstance(X, np.ndarray)
        if is_sparse and routine is not rowwise.add_votes and self._has_only_cuts:
            routine = rowwise.walk_sparse_rows
            X = X.tocsr()

        n_rows = X.shape[0]
        plain_rows_per_task = max(_WALKS_PER_TASK // len(self.trees), _MIN_ROWS_PER_TASK)
        rows_per_task = math.ceil(plain_rows_per_task / self._walk_cost(X))
        n_tasks = math.ceil(n_rows / rows_per_task)
        n_threads = max(min(n_threads, n_tasks), 1)
        rows_per_launch = rows_per_task * _TASKS_PER_LAUNCH * n_threads

        trees = [tree.nodes for tree in self.trees]
        jobs = [self.new_walk(X, trees=trees, rows_per_task=rows_per_task, **results) for _ in range(n_threads)]
        for rows in in_slices(n_rows, rows_per_launch, "scoring", "row", verbose):
            tasks = range(rows.start // rows_per_task, math.ceil(rows.stop / rows_per_task))
            launch(routine, jobs, tasks, n_threads)
