"""The general scorer, which takes one row at a time down any kind of tree. The others specialise it."""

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

_WALKS_PER_TASK = 1 << 16  # rows times trees: a few milliseconds, and worth a thread
_TASKS_PER_LAUNCH = 16  # for each thread
_NODES_PER_WALK = 8


class ScorerBase:
    """The parts of `ensemble.Scorer` that follow from its `sums`."""

    def sums(self, X: Any, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        raise NotImplementedError

    def argmax(self, X: Any, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        return self.sums(X, divisor, n_threads, verbose).argmax(axis=2)

    def values_of_row(self, X: np.ndarray, output: OutputStages) -> np.ndarray:
        return output.finish_row(self.sums(X, output.divisor, 1, 0))


class RowwiseScorer(ScorerBase):
    def __init__(self, trees: tuple[FlatTree, ...], votes: bool) -> None:
        self.trees = trees
        self.votes = votes
        self.shape = (trees[0].n_outputs, trees[0].max_n_classes)
        self.width = self.shape[0] * self.shape[1]

    def sums(self, X: Any, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        sums = np.zeros((X.shape[0], *self.shape))
        self._fill(X, n_threads, verbose, totals=sums)
        return np.divide(sums, divisor, out=sums)

    def ends(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray:
        ends = np.empty((X.shape[0], len(self.trees)), np.int64)
        self._fill(X, n_threads, verbose, ends=ends)
        return ends

    @cached_property
    def _most_pending(self) -> int:
        return max((tree.n_leaves for tree in self.trees if tree.shares_rows), default=0)

    @cached_property
    def _has_only_cuts(self) -> bool:
        return not any(tree.shares_rows or has_record(tree.splits.rule).any() for tree in self.trees)

    def steps_per_walk(self, X: Any) -> int:
        """In plain walks: a row with missing values may visit every node of a tree that shares it out."""
        spreads = self._most_pending and isinstance(X, np.ndarray) and np.isnan(X).any()
        return 1 + self._most_pending // _NODES_PER_WALK if spreads else 1

    def new_walk(self, X: Any, **fields: Any) -> rowwise.Walk:
        """One thread's job."""
        sizes = {"pending": self._most_pending, "width": self.width, "cells": X.shape[1] * sparse.issparse(X)}
        job = rowwise.Walk.with_room(sizes, table=as_matrix(X), width=self.width, **fields)
        job.voting_classes = self.shape[1] * self.votes
        return job

    def _fill(self, X: Any, n_threads: int, verbose: int | None, **answers: np.ndarray) -> None:
        """Add the trees' answers to `totals`, or fill `ends`."""
        adding = rowwise.add_votes if self.votes else rowwise.add_values
        work = rowwise.find_ends if "ends" in answers else adding
        if not isinstance(X, np.ndarray) and work is not rowwise.add_votes and self._has_only_cuts:
            work = rowwise.walk_sparse_rows
            X = X.tocsr()
        trees = [tree.nodes for tree in self.trees]
        size = max(_WALKS_PER_TASK // len(self.trees), 16)
        size = -(-size // self.steps_per_walk(X))
        n_threads = max(min(n_threads, -(-X.shape[0] // size)), 1)
        jobs = [self.new_walk(X, trees=trees, rows_per_task=size, **answers) for _ in range(n_threads)]
        for rows in in_slices(X.shape[0], size * _TASKS_PER_LAUNCH * n_threads, "scoring", "row", verbose):
            launch(work, jobs, range(rows.start // size, -(-rows.stop // size)), n_threads)
