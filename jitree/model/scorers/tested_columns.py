"""Scores a sparse table with a dense scorer: a batch of rows at a time, in only the columns that the trees test.

Boosted trees on words are long chains of tests. To walk them would take a search of the row's entries at every node.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jitree._progress import in_slices
from jitree.kernels.scoring.row_masks import BLOCK
from jitree.model.ensemble import Ensemble
from jitree.model.flat_tree import FlatTree
from jitree.model.scorers.rowwise import ScorerBase

_CELLS_PER_BATCH = 1 << 20  # For each thread.


class TestedColumnsScorer(ScorerBase):
    """The trees must have only cuts and subsets. `ensemble_of` makes an ensemble like theirs of other trees."""

    def __init__(self, trees: Sequence[FlatTree], ensemble_of: Callable[[list[FlatTree]], Ensemble]) -> None:
        self._columns = np.unique(np.concatenate([[0], *(tree.feature[tree.splits.link >= 0] for tree in trees)]))
        self._narrow = ensemble_of(list(map(self._narrowed, trees)))

    def _narrowed(self, tree: FlatTree) -> FlatTree:
        feature = np.where(tree.splits.link >= 0, np.searchsorted(self._columns, tree.feature), tree.feature)
        splits = tree.splits._replace(feature=feature.astype(np.int32))
        return replace(tree, splits=splits, n_features=len(self._columns))

    def _batches(self, X: Any, n_threads: int, verbose: int | None) -> Iterator[tuple[slice, np.ndarray]]:
        tested = X[:, self._columns].tocsr()
        n_rows = n_threads * max(_CELLS_PER_BATCH // len(self._columns), BLOCK)
        for rows in in_slices(X.shape[0], n_rows, "scoring", "row", verbose):
            batch = slice(rows.start, rows.stop)
            yield batch, tested[batch].toarray(order="F")

    def sums(self, X: Any, divisor: int, n_threads: int, verbose: int | None) -> np.ndarray:
        sums = np.empty((X.shape[0], *self._narrow.shape))
        for rows, batch in self._batches(X, n_threads, verbose):
            sums[rows] = self._narrow.scorer(batch).sums(batch, divisor, n_threads, 0)
        return sums

    def ends(self, X: Any, n_threads: int, verbose: int | None) -> np.ndarray:
        ends = np.empty((X.shape[0], len(self._narrow.trees)), np.int64)
        for rows, batch in self._batches(X, n_threads, verbose):
            ends[rows] = self._narrow.scorer(batch, adds=False).ends(batch, n_threads, 0)
        return ends
