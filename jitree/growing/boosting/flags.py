"""Quick tests of significance on every feature of a wide table, and on every pair of features.

A feature is reduced to a *flag* for each row: the side of its median on which the row lies. The tests only count flags,
so a sparse table gives what its dense form would, and so does any CPU.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, ndtri

from jitree.kernels.boosting.flag_pairs import PackedFlags, PartnerSearch, find_partner
from jitree.kernels.runtime.launch import launch

_MEDIAN_ROWS = 1024  # A median is taken from this many rows, evenly spaced.
_LEAST_SHARE = 0.1  # A feature that is 0 in more of them is cut at 0. One with fewer flags on a side forms no pairs.
_N_LEVELS = 4  # Numbers are tested as so many classes of equal size.
_FALSE_DISCOVERY_RATE = 0.1

_MOST_PAIRED_FEATURES = 5000
_MOST_SIDE_ROWS = 1 << 14
_FEWEST_SIDE_ROWS = 20
_MOST_PAIRED_MARGINS = 8
_CHANCE_OF_A_PAIR = 0.2  # Pure noise passes the test of pairs this often, in one pair or more.
_WORDS_PER_LAUNCH = 1 << 27  # For each thread. It keeps a launch short, so that Ctrl-C works.


def _dense(table: Any) -> np.ndarray:
    return table.toarray() if sparse.issparse(table) else table


def _evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: math.ceil(len(rows) / most) or 1]


def _median_cuts(sample: Any) -> np.ndarray:
    """Return for each column a cut, just above or just below its median, that divides these rows most evenly."""
    cuts = np.zeros(sample.shape[1], sample.dtype)
    n_nonzero = np.asarray((sample != 0).sum(axis=0)).ravel()
    columns = np.flatnonzero(n_nonzero >= _LEAST_SHARE * sample.shape[0])
    values = _dense(sample[:, columns])
    values = np.where(np.isnan(values), -np.inf, values)  # A missing value is below every cut.
    middle = len(values) // 2
    medians = np.partition(values, middle, axis=0)[middle]
    more_are_below = (values < medians).sum(axis=0) > (values > medians).sum(axis=0)
    cuts[columns] = np.where(more_are_below, np.nextafter(medians, -np.inf), medians)
    return cuts


def levels_of(values: np.ndarray) -> np.ndarray:
    """Return the quartile of each number, as a class from 0 to 3. Equal numbers share one."""
    quartiles = np.quantile(values, np.arange(1, _N_LEVELS) / _N_LEVELS, method="lower")
    return np.searchsorted(quartiles, values) if quartiles[0] < values.max() else values < quartiles[0]


def discoveries(p_values: np.ndarray) -> np.ndarray:
    """Return a mask of the tests that the Benjamini-Hochberg procedure accepts."""
    ascending = np.sort(p_values)
    limits = _FALSE_DISCOVERY_RATE * np.arange(1, len(p_values) + 1) / len(p_values)
    return p_values <= ascending[ascending <= limits].max(initial=-1.0)


def packed(flags: np.ndarray) -> PackedFlags:
    """Return flags of (rows, features) as the kernel reads them."""
    n_rows, n_features = flags.shape
    n_words = math.ceil(n_rows / 64)
    by_feature = np.zeros((n_features, 64 * n_words), bool)
    by_feature[:, :n_rows] = flags.T
    words = np.packbits(by_feature, axis=1).view(np.int64)
    means = np.count_nonzero(by_feature, axis=1) / n_rows
    deviations = np.sqrt(means * (1 - means))
    scales = np.divide(1, deviations, out=np.zeros(n_features), where=deviations > 0)
    return PackedFlags(n_rows=n_rows, n_words=n_words, words=words, means=means, scales=scales)


def _rows_well_above_0(gradients: np.ndarray) -> np.ndarray:
    """Return the rows whose gradients exceed half of the mean positive one. The others would add mostly noise."""
    rows = np.flatnonzero(gradients > 0)
    if len(rows):
        rows = rows[gradients[rows] > gradients[rows].mean(dtype=np.float64) / 2]
    return _evenly_spaced(rows, _MOST_SIDE_ROWS)


class ChiSquared(NamedTuple):
    """The results of a test of each feature."""

    p_values: np.ndarray
    z_scores: np.ndarray  # The statistic, shifted and scaled so that chance gives it a mean of 0 and a variance of 1.
    sample_sizes: np.ndarray  # How many rows, of which half have the flag, would tell as much.


class Flags:
    """The flags of a table's features. They are set on the side of the cut that does not hold 0, and so stay sparse."""

    def __init__(self, X: Any, rows: np.ndarray) -> None:
        """Cut each feature at its median among these rows."""
        X = sparse.csr_array(X) if sparse.issparse(X) else X
        cuts = _median_cuts(X[_evenly_spaced(rows, _MEDIAN_ROWS)])
        self._flags: Any
        if sparse.issparse(X):
            own_cuts = cuts[X.indices]
            self._flags = sparse.csr_array(((X.data > own_cuts) ^ (own_cuts < 0), X.indices, X.indptr), X.shape)
        else:
            self._flags = np.greater(X, cuts, order="C")
            self._flags ^= cuts < 0
        self.n_features = X.shape[1]

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        """Return how many of these rows have each feature's flag."""
        return self._flags[rows].sum(axis=0, dtype=np.int32).astype(np.float64)

    def dependence_on(self, classes: np.ndarray, rows: np.ndarray) -> ChiSquared:
        """Test whether each feature's flags depend on the classes of these rows, by Pearson's chi-squared.

        With n rows, f flags, and f_k flags among the n_k rows of class k, that is (Σ f_k² / n_k - f² / n) / variance.
        """
        codes, sizes = np.unique(classes, return_counts=True)
        totals = np.zeros(self.n_features)
        squares = np.zeros(self.n_features)
        for code, size in zip(codes, sizes, strict=True):
            counts = self._counts(rows[classes == code])
            totals += counts
            squares += counts * counts / size
        means = totals / len(rows)
        varies = (means > 0) & (means < 1)
        degrees = len(codes) - 1
        found = ChiSquared(np.ones(self.n_features), np.zeros(self.n_features), 4 * totals * (1 - means))
        if degrees:
            statistics = np.maximum(squares - totals * means, 0)[varies] / (means * (1 - means))[varies]
            found.p_values[varies] = chdtrc(degrees, statistics)
            found.z_scores[varies] = (statistics - degrees) / math.sqrt(2 * degrees)
        return found

    def _pair_scores(
        self, gradients: np.ndarray, features: np.ndarray, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the z-score of the best pair of each of these features, and its partner in that pair."""
        high = _rows_well_above_0(gradients)
        low = _rows_well_above_0(-gradients)
        if min(len(high), len(low)) < _FEWEST_SIDE_ROWS:
            return np.zeros(len(features)), features
        job = PartnerSearch(
            too_high=packed(_dense(self._flags[high][:, features])),
            too_low=packed(_dense(self._flags[low][:, features])),
            partners=np.zeros(len(features), np.int32),
            differences=np.zeros(len(features)),
        )
        tasks = range(len(features))
        words_per_task = len(features) * (job.too_high.n_words + job.too_low.n_words)
        tasks_per_launch = n_threads * (1 + _WORDS_PER_LAUNCH // words_per_task)
        for start in tasks[::tasks_per_launch]:
            launch(find_partner, job, tasks[start : start + tasks_per_launch], n_threads)
        # The correlation of n independent rows has a variance of 1 / n.
        return job.differences / math.sqrt(1 / len(high) + 1 / len(low)), features[job.partners]

    def pairs_in(self, gradients: np.ndarray, rows: np.ndarray, gains: np.ndarray, n_threads: int) -> np.ndarray:
        """Return the pairs of features that explain part of these gradients, the clearest first.

        `gradients` is shaped (margins, all rows), and is 0 outside `rows`. The result is shaped (pairs, 2). If there
        are too many features to test, those with the highest `gains` come first, and then the most evenly cut.
        """
        sample = _evenly_spaced(rows, _MEDIAN_ROWS)
        imbalances = np.abs(self._counts(sample) / len(sample) - 0.5)
        order = np.lexsort((imbalances, -gains))
        features = order[imbalances[order] <= 0.5 - _LEAST_SHARE][:_MOST_PAIRED_FEATURES]
        if len(features) < 2:
            return np.empty((0, 2), np.intp)
        sizes = np.abs(gradients).sum(axis=1, dtype=np.float64)
        margins = np.argsort(-sizes, kind="stable")[:_MOST_PAIRED_MARGINS]
        by_margin = [self._pair_scores(gradients[margin], features, n_threads) for margin in margins]
        scores, partners = map(np.concatenate, zip(*by_margin, strict=True))
        pairs = np.column_stack([np.tile(features, len(margins)), partners])

        n_tests = len(margins) * len(features) ** 2 / 2
        least_score = -ndtri(_CHANCE_OF_A_PAIR / 2 / n_tests)  # This is Bonferroni's limit, for both tails.
        order = np.argsort(-scores, kind="stable")
        return pairs[order[scores[order] > least_score]]
