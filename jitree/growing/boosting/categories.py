"""The binned features of a column of categories. There are up to three:

- the categories themselves, if they are few enough for the kernels to search their subsets;
- a count encoding, which orders them by how common they are;
- a cross-fitted target encoding, which orders them by their mean target.

A cut on an encoding sends a subset of the categories left, so the finished tree has only ordinary tests.
"""

import math

import numpy as np

from jitree.growing.boosting.bins import BinnedFeature
from jitree.kernels.boosting.state import MAX_UNORDERED_BINS

N_ENCODING_FOLDS = 10  # The folds over which a target encoding is cross-fitted.
_TARGET_ENCODING_BINS = 64
_MIN_CATEGORIES_FOR_TARGET_ENCODING = 13
_MIN_CATEGORIES_FOR_COUNT_ENCODING = 31
_COMMON_ROWS = 50  # In a category with this many rows, one row's own part in the count or the mean hardly shows.
_MAX_QUANTILE_ROWS = 65536  # At most this many rows decide where a target encoding is cut.
_MAX_PRIOR_WEIGHT = 100.0  # In rows.

FeatureBins = tuple[BinnedFeature, np.ndarray]  # A feature, and each row's bin in it.


class CategoricalColumn:
    """One column of categories, in which a missing value counts as one more category, the last.

    `has_weight` covers the training rows. Any further `values` are those of validation rows. `n_codes` also counts
    any code of their own that unseen categories have. Categories that `have_order` are cut in it, as numbers are.
    """

    def __init__(
        self,
        column: int,
        n_categories: int,
        n_codes: int,
        values: np.ndarray,
        has_weight: np.ndarray,
        have_order: bool = False,
        counts: np.ndarray | None = None,
    ) -> None:
        self.column = column
        self._is_unordered = n_categories > 2 and not have_order
        self._n_categories = n_categories
        self.n_codes = n_codes + 1
        self._n_training_rows = len(has_weight)
        self._codes = self.codes_of(values)
        training_codes = self._codes[: self._n_training_rows]
        self._counts = np.bincount(training_codes[has_weight], minlength=self.n_codes) if counts is None else counts
        self.has_target_encoding = n_categories >= _MIN_CATEGORIES_FOR_TARGET_ENCODING

    def codes_of(self, values: np.ndarray) -> np.ndarray:
        last_code = self.n_codes - 1
        return np.nan_to_num(values, nan=last_code).astype(np.min_scalar_type(last_code))

    def with_counts(self, counts: np.ndarray) -> "CategoricalColumn":
        """Return the column of a table that is not at hand, and has these counts. It has one row for each code."""
        rows = np.arange(self.n_codes), np.ones(self.n_codes, bool)
        have_order = not self._is_unordered
        return CategoricalColumn(self.column, self._n_categories, self.n_codes - 1, *rows, have_order, counts)

    def _feature(self, bin_of: np.ndarray, n_bins: int, is_unordered: bool = False) -> BinnedFeature:
        has_missing = bool(self._counts[-1])
        return BinnedFeature(self.column, n_bins, None, bin_of.astype(np.uint8), is_unordered, has_missing)

    def _row_bins(self, feature: BinnedFeature) -> np.ndarray:
        assert feature.bin_of is not None
        return feature.bin_of[self._codes]

    def fixed_features(self) -> list[FeatureBins]:
        """The features that do not depend on the target, and so are the same in every fold."""
        features = []
        bin_of = self._bins_of_categories()
        n_bins = int(bin_of.max()) + 1
        if n_bins <= MAX_UNORDERED_BINS:
            feature = self._feature(bin_of, n_bins, self._is_unordered)
            features.append((feature, self._row_bins(feature)))
        if self._n_categories >= _MIN_CATEGORIES_FOR_COUNT_ENCODING:
            features.append(self._count_encoding())
        return features

    def _bins_of_categories(self) -> np.ndarray:
        """Category c has bin c + 1, and a missing value has bin 0. An unseen category's bin is empty."""
        bin_of = np.roll(np.arange(self.n_codes), -1)
        unseen = slice(self._n_categories, -1)
        if not self._counts[-1]:  # Only rows without weight had gaps, so this bin is empty too.
            bin_of[unseen] = 0
        elif self._n_categories <= 2:
            # Two categories need no search of subsets: cuts, with missing values on either side, cover them all.
            # A cut has no place for a third, which therefore joins the commoner.
            bin_of[unseen] = 1 + self._counts[: self._n_categories].argmax()
        return bin_of

    def _count_encoding(self) -> FeatureBins:
        """A new row is not among its category's count, so a training row of a rare category does not count itself."""
        is_rare = self._counts < _COMMON_ROWS
        bin_of = _bins_of_counts(self._counts)
        training_bin_of = _bins_of_counts(np.maximum(self._counts - is_rare, 0))
        bin_of[self._counts == 0] = _bin_of_unseen(training_bin_of[:-1], self._counts[:-1])
        training_bins = training_bin_of[self._codes[: self._n_training_rows]]
        validation_bins = bin_of[self._codes[self._n_training_rows :]]
        return self._feature(bin_of, int(bin_of.max()) + 1), np.append(training_bins, validation_bins)

    def target_encoding(
        self, rows: np.ndarray, folds: np.ndarray, weights: np.ndarray, targets: np.ndarray
    ) -> FeatureBins:
        """Cross-fitted target encoding, learnt from these rows, with their folds, weights and centred targets.

        A category's mean target is shrunk towards that of all the rows that have a category, which is thus what an
        unseen one gets. Where the category is rare, each of these rows gets the mean of the other folds, so that its
        own target cannot leak into its bin.
        """
        codes = self._codes[rows]
        known_weights = weights
        if self._counts[-1]:
            known_weights = weights * (codes < self.n_codes - 1)
            targets = targets - (known_weights * targets).sum() / (known_weights.sum() or 1.0)
        shape = (N_ENCODING_FOLDS, self.n_codes)
        cells = folds.astype(np.intp) * self.n_codes + codes  # Flat indices into that shape.
        fold_sums = np.bincount(cells, weights * targets, math.prod(shape)).reshape(shape)
        fold_weights = np.bincount(cells, weights, math.prod(shape)).reshape(shape)
        sum_of_squares = float((known_weights * targets * targets).sum())
        feature, cell_bins = self.encoding_of_sums(fold_sums, fold_weights, sum_of_squares, cells)
        bins = self._row_bins(feature)
        bins[rows] = cell_bins[cells]
        return feature, bins

    def encoding_of_sums(
        self, fold_sums: np.ndarray, fold_weights: np.ndarray, sum_of_squares: float, cells: np.ndarray
    ) -> tuple[BinnedFeature, np.ndarray]:
        """Return a target encoding, and the bin of a training row in each *cell*, which is a fold and a code.

        The sums and weights are the cells'. `cells` are those of the training rows, or of a fair share of them.
        """
        category_sums = fold_sums.sum(axis=0)
        category_weights = fold_weights.sum(axis=0)
        prior_weight = _prior_weight(category_sums[:-1], category_weights[:-1], sum_of_squares)
        means = category_sums / (category_weights + prior_weight)
        out_of_fold_means = (category_sums - fold_sums) / (category_weights - fold_weights + prior_weight)

        # Many rows are not enough if they lie in few folds, as they may when folds are made of whole groups.
        is_in_most_folds = np.count_nonzero(fold_weights, axis=0) > N_ENCODING_FOLDS // 2
        is_common = (self._counts >= _COMMON_ROWS) & is_in_most_folds
        cell_means = np.where(is_common, means, out_of_fold_means).ravel()

        stride = 1 + len(cells) // _MAX_QUANTILE_ROWS
        levels = np.arange(1, _TARGET_ENCODING_BINS) / _TARGET_ENCODING_BINS
        cuts = np.unique(np.quantile(cell_means[cells[::stride]], levels))
        feature = self._feature(1 + np.searchsorted(cuts, means), _TARGET_ENCODING_BINS + 1)
        return feature, (1 + np.searchsorted(cuts, cell_means)).astype(np.uint8)


def _bins_of_counts(counts: np.ndarray) -> np.ndarray:
    """Two bins for each doubling of the count: 1 + floor(2 log2(count + 1)), computed exactly."""
    _, exponents = np.frexp((counts + 1.0) ** 2)
    return exponents.astype(np.uint8)


def _bin_of_unseen(bins: np.ndarray, counts: np.ndarray) -> int:
    """The count bin for a category that has no rows, given the others' training bins and counts.

    It is that of the categories with one row, if there are enough to learn from. Otherwise it is the median row's:
    the lowest bin would give it the chance effect of a few rows, or that of rare missing values.
    """
    rows_up_to = np.bincount(bins, counts).cumsum()
    return 1 if rows_up_to[1] >= _COMMON_ROWS else int(rows_up_to.searchsorted(rows_up_to[-1] / 2))


def _prior_weight(sums: np.ndarray, weights: np.ndarray, sum_of_squares: float) -> float:
    """How many rows the overall mean is worth, given each category's sum of centred targets and its weight.

    This is the empirical Bayes estimate: the variance within categories over the variance between them, both from a
    one-way analysis of variance.
    """
    total_weight = weights.sum()
    if not total_weight:
        return _MAX_PRIOR_WEIGHT
    is_present = weights > 0
    sums = sums[is_present]
    weights = weights[is_present]
    n_categories = len(weights)
    explained = (sums * sums / weights).sum()
    within = max(sum_of_squares - explained, 0.0) / max(total_weight - n_categories, 1)
    effective_weight = total_weight - (weights * weights).sum() / total_weight
    between = (explained - (n_categories - 1) * within) / max(effective_weight, 1)
    return float(np.clip(within / between, 1, _MAX_PRIOR_WEIGHT)) if between > 0 else _MAX_PRIOR_WEIGHT
