"""A column of categories as lanes: itself if it has few, and otherwise also their counts and their mean targets.

A cut on a count or a mean is a subset of the categories, so the finished tree has ordinary tests.
"""

import math

import numpy as np

from jitree.growing.boosting.bins import Lane
from jitree.kernels.boosting.state import MOST_UNORDERED

N_FOLDS = 10  # of a category's mean
MEAN_BINS = 64
_MEANS_FROM, _COUNTS_FROM = 13, 31  # categories
_COMMON = 50  # rows, among which a row's own hardly shows

Binned = tuple[Lane, np.ndarray]  # with each row's bin


class Categories:
    """A missing value counts as one more category. The rows after the first `n_training` only validate."""

    def __init__(self, column: int, n_categories: int, values: np.ndarray, has_weight: np.ndarray) -> None:
        self._column = column
        self._size = n_categories + 1
        self._n_training = len(has_weight)
        self._codes = np.nan_to_num(values, nan=n_categories).astype(np.min_scalar_type(n_categories))
        self._counts = np.bincount(self._codes[: len(has_weight)][has_weight], minlength=self._size)
        self.has_means = n_categories >= _MEANS_FROM

    def _lane(self, bin_of: np.ndarray, n_bins: int, is_unordered: bool = False) -> Lane:
        return Lane(self._column, n_bins, None, bin_of.astype(np.uint8), is_unordered, bool(self._counts[-1]))

    def _bins(self, lane: Lane) -> np.ndarray:
        assert lane.bin_of is not None
        return lane.bin_of[self._codes]

    def fixed_lanes(self) -> list[Binned]:
        """Those that do not read the target."""
        found = []
        if self._size <= MOST_UNORDERED:
            lane = self._lane(np.roll(np.arange(self._size), -1), self._size, self._size > 3)
            found.append((lane, self._bins(lane)))
        if self._size > _COUNTS_FROM:
            # A new row meets all of its category's training rows, and a training row only the others.
            others = np.maximum(self._counts - (self._counts < _COMMON), 0)
            new, own = (np.frexp((counts + 1.0) ** 2)[1].astype(np.uint8) for counts in (self._counts, others))
            bins = np.append(own[self._codes[: self._n_training]], new[self._codes[self._n_training :]])
            found.append((self._lane(new, int(new.max()) + 1), bins))
        return found

    def mean_lane(self, rows: np.ndarray, folds: np.ndarray, weights: np.ndarray, targets: np.ndarray) -> Binned:
        """From these rows, whose targets are centred. A rare category's row is given its mean in the other folds."""
        codes = self._codes[rows]
        shape = (N_FOLDS, self._size)
        cells = folds.astype(np.intp) * self._size + codes
        sums, sizes = (
            np.bincount(cells, terms, math.prod(shape)).reshape(shape) for terms in (weights * targets, weights)
        )
        total = sums.sum(axis=0)
        size = sizes.sum(axis=0)
        prior = _prior_weight(total, size, float((weights * targets * targets).sum()))
        means = total / (size + prior)
        is_common = (self._counts >= _COMMON) & (np.count_nonzero(sizes, axis=0) > N_FOLDS // 2)
        seen = np.where(is_common, means, (total - sums) / (size - sizes + prior)).ravel()
        cuts = np.unique(np.quantile(seen[cells[:: 1 + len(cells) // 65536]], np.arange(1, MEAN_BINS) / MEAN_BINS))
        lane = self._lane(1 + np.searchsorted(cuts, means), MEAN_BINS + 1)
        bins = self._bins(lane)
        bins[rows] = (1 + np.searchsorted(cuts, seen)).astype(np.uint8)[cells]
        return lane, bins


def _prior_weight(totals: np.ndarray, sizes: np.ndarray, squares: float) -> float:
    """As many rows as the overall mean is worth: the variance within the categories over that between them."""
    totals, sizes, whole = totals[sizes > 0], sizes[sizes > 0], sizes.sum()
    explained = (totals * totals / sizes).sum()
    within = max(squares - explained, 0.0) / max(whole - len(sizes), 1)
    between = (explained - (len(sizes) - 1) * within) / max(whole - (sizes * sizes).sum() / whole, 1)
    return float(np.clip(within / between, 1, 100)) if between > 0 else 100.0
