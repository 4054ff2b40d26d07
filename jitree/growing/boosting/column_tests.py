"""What the tests of `flags` say of the user's columns, each of which may have several features."""

import math

import numpy as np

from jitree.growing.boosting.flags import ChiSquared, Flags, discoveries, levels_of
from jitree.growing.training import Training

_CHANCE_DEVIATIONS = 2.0  # Chance can raise a sum of z-scores by this many of its standard deviations.
_FAINT_Z_PER_ROW = 0.0005  # What a column adds to that sum, for each row, if it tells about 0.1% of the variance.
_MOST_PAIRS = 32  # Each is usually found twice, once from either column.


class ColumnTests:
    """Tests of significance on one table. Their masks and p-values have an item for each column."""

    def __init__(self, training: Training, n_threads: int) -> None:
        self._n_threads = n_threads
        self._training = training
        self._features = training.features
        self._rows = np.flatnonzero(training.has_weight)
        self._flags = Flags(training.X, self._rows)

    def _dependence_on_target(self, rows: np.ndarray) -> ChiSquared:
        y = self._training.y[rows, 0]
        return self._flags.dependence_on(y if self._training.target.classes else levels_of(y), rows)

    def _by_column(self, dependence: ChiSquared) -> np.ndarray:
        """Return each column's lowest p-value among its features."""
        p_values = np.ones(self._features.inputs.n_columns)
        np.minimum.at(p_values, self._features.first_sources, dependence.p_values)
        return p_values

    def p_values(self, rows: np.ndarray) -> np.ndarray:
        """Return each column's p-value for having, by itself, nothing to do with the targets of these rows."""
        return self._by_column(self._dependence_on_target(rows))

    def count_related(self) -> tuple[int, int]:
        """Return how many columns are found to be related to the target, and about how many more are faintly so.

        Many faint effects show in the sum of their z-scores, even where the held-out rows are too few to tell.
        """
        dependence = self._dependence_on_target(self._rows)
        is_related = discoveries(self._by_column(dependence))
        is_open = self._features.features_of(~is_related) & (dependence.sample_sizes > 0)
        excess = dependence.z_scores[is_open].sum() - _CHANCE_DEVIATIONS * math.sqrt(is_open.sum())
        n_faint = excess / (_FAINT_Z_PER_ROW * dependence.sample_sizes[is_open].mean()) if excess > 0 else 0
        return int(is_related.sum()), round(n_faint)

    def columns_of_spread(self, gradients: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the columns that tell the size of the errors."""
        sizes = levels_of(np.abs(gradients[0, rows]))
        return discoveries(self._by_column(self._flags.dependence_on(sizes, rows)))

    def columns_in_pairs(self, gradients: np.ndarray, rows: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Return a mask of the columns that, two at a time, explain part of the gradients that a run has left."""
        pairs = self._flags.pairs_in(gradients, rows, gains[self._features.first_sources], self._n_threads)
        is_paired = np.zeros(self._features.n_features, bool)
        is_paired[pairs[:_MOST_PAIRS]] = True
        return self._features.inputs_of(is_paired)
