"""A forest's trees, each with the rows of a table that it did not see."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree.model.fitted import FittedModel


class Bags(NamedTuple):
    """Those are the rows that a tree did not draw or, if the trees took turns to grow on folds, its fold's."""

    forest: FittedModel
    folds: Sequence[np.ndarray] = ()

    def left_out(self, index: int) -> np.ndarray:
        if self.folds:
            return self.folds[index % len(self.folds)]
        seeds, bootstrap, _ = self.forest.sampling
        assert bootstrap
        return np.flatnonzero(bootstrap.counts(seeds[index]) == 0)

    def answers(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tree, those rows and its values for them."""
        X = X.tocsr() if sparse.issparse(X) else X
        for index in range(len(self.forest.trees)):
            rows = self.left_out(index)
            yield rows, self.forest.part(slice(index, index + 1)).values(X[rows])

    def mean(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value from the trees that did not see it, or NaN; and how many those are."""
        totals, counts = np.zeros((X.shape[0], *self.forest.ensemble.shape)), np.zeros(X.shape[0])
        for rows, values in self.answers(X):
            totals[rows] += values
            counts[rows] += 1
        with np.errstate(invalid="ignore"):
            return totals / counts[:, None, None], counts

    def squared_errors(self, X: Any, truth: np.ndarray, n_trees: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's; how much of it `n_trees` trees would not have; and whether two or more trees answer, to tell.

        `truth` is shaped as the values are. The variance among a row's trees says what their small number adds.
        """
        sums, (counts, squares) = np.zeros(truth.shape), np.zeros((2, len(truth)))
        for rows, values in self.answers(X):
            values -= truth[rows]
            sums[rows] += values
            squares[rows] += np.einsum("rok,rok->r", values, values)
            counts[rows] += 1
        is_known, counts = counts > 1, np.maximum(counts, 2)
        errors = np.einsum("rok,rok->r", sums, sums) / counts**2
        return errors, (squares - counts * errors) / (counts - 1) * (1 / counts - 1 / n_trees), is_known
