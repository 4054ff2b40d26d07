"""The loss of each way to partition a node's rows, which one feature has sorted into groups.

A loss is a weight times an impurity, so the losses of the parts add up. This module is plain NumPy and shares nothing
with the kernels, which makes a split table a check on a tree as well as an account of it.

Its two classes have the same methods. Both take each row's `group`, its target `y` and its `weight`.
"""

import math
from heapq import heappop, heappush

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from jitree.criteria import ClassCriterion, Criterion

# `LossFromRows` tabulates groups times candidate medians. It thins the candidates to keep to this many losses, but it
# always allows this many candidates.
_MOST_LOSSES = 1 << 20
_FEWEST_CANDIDATES = 8


def safe_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, but by 1 wherever the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, 1.0)


def weighted_entropy(counts: np.ndarray) -> np.ndarray:
    """Return the total of the counts along the last axis, times their entropy in bits."""
    shares = safe_ratio(counts, counts.sum(axis=-1, keepdims=True))
    return -xlogy(counts, shares).sum(axis=-1) / np.log(2) + 0.0  # Adding 0.0 turns -0.0 into 0.0.


class LossFromSums:
    """The losses of a criterion that needs only a few sums from each group.

    `sums` has a row for each group. For classes it holds each class's weight. For regression it holds the weight, the
    weighted sum of the targets, and their loss about a fixed reference value.
    """

    most_exhaustive_categories = 16  # Up to this many categories, every subset is tried.

    def __init__(
        self, criterion: Criterion, group: np.ndarray, n_groups: int, y: np.ndarray, weight: np.ndarray
    ) -> None:
        self._criterion = criterion
        if isinstance(criterion, ClassCriterion):
            n_classes = int(y.max()) + 1
            self.sums = sparse.coo_array((weight, (group, y.astype(np.intp))), (n_groups, n_classes)).toarray()
            return
        if criterion.positive:
            self._reference = np.ones(())
        else:
            y = y - np.median(y)  # Centring changes no loss, and keeps precision.
            self._reference = np.zeros(())
        terms = (1.0, y, criterion.divergence(y, self._reference))
        self.sums = np.column_stack([np.bincount(group, weight * term, n_groups) for term in terms])

    def _loss(self, sums: np.ndarray) -> np.ndarray:
        """Return the loss of each set of rows, given its sums along the last axis."""
        criterion = self._criterion
        if isinstance(criterion, ClassCriterion):
            weight = sums.sum(axis=-1)
            shares = safe_ratio(sums, weight[..., None]).reshape(-1, 1, sums.shape[-1])
            return weight * criterion.impurity(shares).reshape(weight.shape)

        # For a Bregman divergence, the loss about the mean is the loss about any reference, less the mean's own.
        weight, total, loss_about_reference = sums.T
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = safe_ratio(total, weight)
            loss = np.maximum(loss_about_reference - weight * criterion.divergence(mean, self._reference), 0.0)
        if criterion.positive:  # No tree of such a criterion makes a leaf whose mean is zero.
            loss = np.where(total > 0, loss, np.inf)
        return np.where(weight > 0, loss, 0.0)

    def sort_keys(self) -> np.ndarray:
        """Return a key by which to order the groups for cutting: their mean, or their share of the commonest class."""
        if self._criterion.classifies:
            commonest = self.sums.sum(axis=0).argmax()
            return safe_ratio(self.sums[:, commonest], self.sums.sum(axis=1))
        weight, total, _ = self.sums.T
        return safe_ratio(total, weight)

    def of(self, groups: np.ndarray) -> float:
        """Return the loss of some groups taken together."""
        return float(self._loss(self.sums[groups].sum(axis=0)))

    def of_prefixes(self, order: np.ndarray) -> np.ndarray:
        """Return the loss of the first group in `order`, of the first two together, and so on."""
        return self._loss(np.cumsum(self.sums[order], axis=0))

    def of_partitions(self, is_left: sparse.csr_array) -> np.ndarray:
        """Return the loss of both sides together, for each row of a 0/1 matrix that marks the groups on the left."""
        left_sums = is_left @ self.sums
        right_sums = self.sums.sum(axis=0) - left_sums
        if self._criterion.classifies:
            right_sums = np.maximum(right_sums, 0.0)  # Rounding may leave a class's weight just below zero.
        return self._loss(left_sums) + self._loss(right_sums)


class LossFromRows:
    """The losses of absolute error, which needs the rows themselves. It keeps them in the order of their targets."""

    most_exhaustive_categories = 10

    def __init__(self, group: np.ndarray, n_groups: int, y: np.ndarray, weight: np.ndarray) -> None:
        order = np.argsort(y)
        self._group = group[order]
        self._n_groups = n_groups
        self._y = y[order] - np.median(y)
        self._weight = weight[order]

    def _is_in(self, groups: np.ndarray) -> np.ndarray:
        """Return whether each row is in one of these groups."""
        is_listed = np.bincount(groups, minlength=self._n_groups) > 0
        return is_listed[self._group]

    def _loss(self, is_included: np.ndarray) -> float:
        """Return the weighted absolute error of some rows about their weighted median."""
        y = self._y[is_included]
        if not len(y):
            return 0.0
        weight = self._weight[is_included]
        cumulative_weight = np.cumsum(weight)
        median = y[np.searchsorted(cumulative_weight, cumulative_weight[-1] / 2)]
        return float(weight @ np.abs(y - median))

    def _losses_by_candidate(self) -> np.ndarray:
        """Return each group's loss about each candidate median, shaped (groups, candidates).

        The candidates are the distinct targets in ascending order, or every k-th of them if there are too many.
        """
        candidates = np.unique(self._y)
        most_candidates = max(_MOST_LOSSES // self._n_groups, _FEWEST_CANDIDATES)
        candidates = candidates[:: math.ceil(len(candidates) / most_candidates)]
        cells = (self._group, np.searchsorted(candidates, self._y))
        shape = (self._n_groups, len(candidates) + 1)

        def at_or_below_less_above(terms: np.ndarray) -> np.ndarray:
            """Sum the terms of a group's rows that are at or below each candidate, less those of its other rows."""
            cumulative = sparse.coo_array((terms, cells), shape).toarray().cumsum(axis=1)
            return 2 * cumulative[:, :-1] - cumulative[:, -1:]

        # A row at or below the candidate c loses w (c - y), and any other row loses minus that.
        return candidates * at_or_below_less_above(self._weight) - at_or_below_less_above(self._weight * self._y)

    def sort_keys(self) -> np.ndarray:
        """Return a key by which to order the groups for cutting. The order of their medians can miss the best subset.

        This finds the two candidates, low and high, with the least total loss when each group takes the better one. A
        group's key is how much it prefers the high one. The best high never falls as low rises, so the search is divide
        and conquer: trying the middle of a range of lows also divides the range of highs.
        """
        losses = self._losses_by_candidate()
        n_candidates = losses.shape[1]
        best = (np.inf, 0, 0)  # The total loss, low and high.
        pending = [(0, n_candidates, 0, n_candidates)]
        while pending:
            low_start, low_end, high_start, high_end = pending.pop()
            if low_start >= low_end:
                continue
            low = (low_start + low_end) // 2
            first_high = max(low, high_start)
            totals = np.minimum(losses[:, [low]], losses[:, first_high:high_end]).sum(axis=0)
            high = first_high + int(totals.argmin())
            best = min(best, (totals.min(), low, high))
            pending.append((low_start, low, high_start, high + 1))
            pending.append((low + 1, low_end, high, high_end))
        _, low, high = best
        return losses[:, low] - losses[:, high]

    def of(self, groups: np.ndarray) -> float:
        return self._loss(self._is_in(groups))

    def of_prefixes(self, order: np.ndarray) -> np.ndarray:
        rank_of_group = np.full(self._n_groups, len(order))  # Any groups that are not in `order` come last.
        rank_of_group[order] = np.arange(len(order))
        rows_per_group = np.bincount(self._group, minlength=self._n_groups)
        prefix_ends = np.cumsum(rows_per_group[order])
        rows = np.argsort(rank_of_group[self._group], kind="stable")[: prefix_ends[-1]]
        return _running_absolute_errors(self._y[rows].tolist(), self._weight[rows].tolist())[prefix_ends]

    def of_partitions(self, is_left: sparse.csr_array) -> np.ndarray:
        losses = []
        for left_groups in np.split(is_left.indices, is_left.indptr[1:-1]):
            goes_left = self._is_in(left_groups)
            losses.append(self._loss(goes_left) + self._loss(~goes_left))
        return np.array(losses)


def _running_absolute_errors(values: list[float], weights: list[float]) -> np.ndarray:
    """Return the weighted absolute error of the first 0, 1, 2, ... values about their median.

    This is the running median by two heaps. The lower heap is kept to the fewest values that have half the weight, so
    its largest value is the weighted median.
    """
    lower: list[tuple[float, float]] = []  # A max-heap of (-value, weight).
    upper: list[tuple[float, float]] = []  # A min-heap of (value, weight).
    excess_weight = 0.0  # The lower heap's weight, less the upper's.
    sum_difference = 0.0  # The upper heap's weighted sum of values, less the lower's.
    losses = [0.0]
    for value, weight in zip(values, weights, strict=True):
        if upper and value > upper[0][0]:
            heappush(upper, (value, weight))
            excess_weight -= weight
            sum_difference += weight * value
        else:
            heappush(lower, (-value, weight))
            excess_weight += weight
            sum_difference -= weight * value
        while upper and (excess_weight < 0 or not lower):
            moved, moved_weight = heappop(upper)
            heappush(lower, (-moved, moved_weight))
            excess_weight += 2 * moved_weight
            sum_difference -= 2 * moved_weight * moved
        while len(lower) > 1 and excess_weight >= 2 * lower[0][1]:
            negated, moved_weight = heappop(lower)
            moved = -negated
            heappush(upper, (moved, moved_weight))
            excess_weight -= 2 * moved_weight
            sum_difference += 2 * moved_weight * moved
        median = -lower[0][0]
        losses.append(max(sum_difference + excess_weight * median, 0.0))
    return np.array(losses)
