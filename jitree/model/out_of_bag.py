"""Out-of-bag prediction: scoring each training row by only those trees of a forest that did not see it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jitree._progress import notices
from jitree.model.fitted import FittedModel
from jitree.model.scorers.packed import PackedScorer


class _OutOfBagSums(NamedTuple):
    """For each row, sums over the trees that did not see it."""

    values: np.ndarray
    counts: np.ndarray  # The number of those trees.
    squares: np.ndarray  # The squared distances from their values to the truth. It means nothing without a truth.


class OutOfBagRows(NamedTuple):
    """A forest, with the rows that each of its trees did not see.

    Those are the rows that a tree did not draw. If `folds` are given, tree i did not see fold i modulo their number.
    """

    forest: FittedModel
    folds: Sequence[np.ndarray] = ()

    def _is_undrawn(self, index: int) -> np.ndarray:
        seeds, bootstrap, _ = self.forest.sampling
        assert bootstrap
        return bootstrap.counts(seeds[index]) == 0

    def left_out(self, index: int) -> np.ndarray:
        """Return the positions of the rows that are out of bag for one tree."""
        if self.folds:
            return self.folds[index % len(self.folds)]
        return np.flatnonzero(self._is_undrawn(index))

    def _bits(self, index: int, n_rows: int) -> np.ndarray:
        """Return the same rows as a bitset."""
        is_out = np.bincount(self.left_out(index), minlength=n_rows) > 0 if self.folds else self._is_undrawn(index)
        return np.packbits(is_out, bitorder="little")

    def answers(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each tree's out-of-bag rows, with its values for them."""
        X = X.tocsr() if sparse.issparse(X) else X
        for index in range(len(self.forest.trees)):
            rows = self.left_out(index)
            tree = self.forest.part(slice(index, index + 1))
            yield rows, tree.values(X[rows])

    def _sums(self, X: Any, truth: np.ndarray | None) -> _OutOfBagSums:
        forest = self.forest
        n_rows = X.shape[0]
        totals = np.zeros((n_rows, *forest.ensemble.shape))
        counts = np.zeros(n_rows)
        squares = np.zeros(n_rows)
        scorer = forest.ensemble.scorer(X)
        if isinstance(scorer, PackedScorer):
            bits = np.array([self._bits(index, n_rows) for index in range(len(forest.trees))])
            for_errors = {} if truth is None else {"truth": np.ascontiguousarray(truth, np.float64), "squares": squares}
            with notices(forest.verbose):
                scorer.add_out_of_bag(X, bits, forest.n_threads, values=totals, counts=counts, **for_errors)
            if forest.classifies:  # The kernel leaves out the one-hot truth's own square, which is 1 for each output.
                squares += counts * totals.shape[1]
        else:
            for rows, values in self.answers(X):
                totals[rows] += values
                counts[rows] += 1
                if truth is not None:
                    squares[rows] += np.square(values - truth[rows]).sum(axis=(1, 2))
        return _OutOfBagSums(totals, counts, squares)

    def mean(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's mean value over the trees that did not see it (NaN if none), and their number."""
        sums = self._sums(X, None)
        with np.errstate(invalid="ignore"):
            return sums.values / sums.counts[:, None, None], sums.counts

    def squared_errors(self, X: Any, truth: np.ndarray, n_trees: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's out-of-bag squared error, its *excess*, and whether both are known.

        The mean of only k trees is noisier than that of `n_trees`. The excess is what that adds to the squared error:
        the variance among the row's trees, times 1/k - 1/n_trees. It is known if k is at least 2. `truth` is shaped as
        the values are, and so is one-hot for classes.
        """
        totals, counts, squares = self._sums(X, truth)
        totals -= counts[:, None, None] * truth  # They are now the sums of the trees' errors.
        is_known = counts > 1
        counts = np.maximum(counts, 2)
        errors = np.einsum("rok,rok->r", totals, totals) / counts**2
        variances = (squares - counts * errors) / (counts - 1)
        excesses = variances * (1 / counts - 1 / n_trees)
        return errors, excesses, is_known
