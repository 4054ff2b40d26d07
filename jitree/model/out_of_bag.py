"""A forest's trees, each with the rows of a table that it did not see."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree._progress import notices
from jitree.model.fitted import FittedModel
from jitree.model.scorers.packed import PackedScorer


class OutOfBagRows(NamedTuple):
    """Those are the rows that a tree did not draw or, if the trees took turns to grow on folds, its fold's."""

    forest: FittedModel
    folds: Sequence[np.ndarray] = ()

    def _is_out(self, index: int, n_rows: int) -> np.ndarray:
        if self.folds:
            return np.bincount(self.left_out(index), minlength=n_rows) > 0
        seeds, bootstrap, _ = self.forest.sampling
        assert bootstrap
        return bootstrap.counts(seeds[index]) == 0

    def left_out(self, index: int) -> np.ndarray:
        return self.folds[index % len(self.folds)] if self.folds else np.flatnonzero(self._is_out(index, 0))

    def answers(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tree, those rows and its values for them."""
        X = X.tocsr() if sparse.issparse(X) else X
        for index in range(len(self.forest.trees)):
            rows = self.left_out(index)
            yield rows, self.forest.part(slice(index, index + 1)).values(X[rows])

    def _sums(self, X: Any, truth: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Over each row's trees: their values, their number and, given the truth, their squared distances from it."""
        forest = self.forest
        n_rows = X.shape[0]
        totals = np.zeros((n_rows, *forest.ensemble.shape))
        counts, squares = np.zeros((2, n_rows))
        if not isinstance(scorer := forest.ensemble.scorer(X), PackedScorer):
            for rows, values in self.answers(X):
                totals[rows] += values
                counts[rows] += 1
                squares[rows] += 0.0 if truth is None else np.square(values - truth[rows]).sum(axis=(1, 2))
            return totals, counts, squares
        bits = np.array(
            [np.packbits(self._is_out(index, n_rows), bitorder="little") for index in range(len(forest.trees))]
        )
        wanted = {} if truth is None else {"truth": np.ascontiguousarray(truth, np.float64), "squares": squares}
        with notices(forest.verbose):
            scorer.add_left_out(X, bits, forest.n_threads, values=totals, counts=counts, **wanted)
        return totals, counts, squares + counts * totals.shape[1] * forest.classifies

    def mean(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value from the trees that did not see it, or NaN; and how many those are."""
        totals, counts, _ = self._sums(X, None)
        with np.errstate(invalid="ignore"):
            return totals / counts[:, None, None], counts

    def squared_errors(self, X: Any, truth: np.ndarray, n_trees: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's; how much of it `n_trees` trees would not have; and whether two or more trees answer, to tell.

        `truth` is shaped as the values are. The variance among a row's trees says what their small number adds.
        """
        sums, counts, squares = self._sums(X, truth)
        sums -= counts[:, None, None] * truth
        is_known = counts > 1
        counts = np.maximum(counts, 2)
        errors = np.einsum("rok,rok->r", sums, sums) / counts**2
        return errors, (squares - counts * errors) / (counts - 1) * (1 / counts - 1 / n_trees), is_known
