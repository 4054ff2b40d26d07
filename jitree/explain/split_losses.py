"""The loss of each way to part a node's rows, which one column has sorted into groups.

A loss is a weight times an impurity, so the losses of the parts add up. These are plain NumPy and share nothing with
the kernels, which makes a split table a check on a tree as well as an account of it.
"""

from heapq import heappop, heappush

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from jitree.criteria import ClassCriterion, Criterion

_MOST_LOSSES = 1 << 20  # groups times guesses at their medians


def weighted_entropy(counts: np.ndarray) -> np.ndarray:
    weight = counts.sum(axis=-1, keepdims=True)
    return -xlogy(counts, _ratio(counts, weight)).sum(axis=-1) / np.log(2) + 0.0


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, 1.0)


class Sums:
    """A criterion that needs only a few sums from each group."""

    most_exhaustive = 16  # categories

    def __init__(
        self, criterion: Criterion, group: np.ndarray, n_groups: int, y: np.ndarray, weight: np.ndarray
    ) -> None:
        self._criterion = criterion
        if isinstance(criterion, ClassCriterion):
            self.sums = sparse.coo_array((weight, (group, y.astype(np.intp))), (n_groups, int(y.max()) + 1)).toarray()
            return
        # The loss about a mean is that about any fixed answer, less the mean's own.
        y, self._answer = (y, np.ones(())) if criterion.positive else (y - np.median(y), np.zeros(()))
        terms = (1.0, y, criterion.divergence(y, self._answer))
        self.sums = np.column_stack([np.bincount(group, weight * term, n_groups) for term in terms])

    def _loss(self, sums: np.ndarray) -> np.ndarray:
        if isinstance(self._criterion, ClassCriterion):
            weight = sums.sum(axis=-1)
            shares = _ratio(sums, weight[..., None]).reshape(-1, 1, sums.shape[-1])
            return weight * self._criterion.impurity(shares).reshape(weight.shape)
        weight, total, loss = sums.T
        with np.errstate(divide="ignore", invalid="ignore"):
            loss = np.maximum(loss - weight * self._criterion.divergence(_ratio(total, weight), self._answer), 0.0)
        # Where answers must be positive, no tree makes a leaf whose mean is zero.
        return np.where(weight > 0, np.where((total > 0) | (not self._criterion.positive), loss, np.inf), 0.0)

    def centres(self) -> np.ndarray:
        """An order of the groups along which to cut: by mean, or by the share of the commonest class."""
        if self._criterion.classifies:
            return _ratio(self.sums[:, self.sums.sum(axis=0).argmax()], self.sums.sum(axis=1))
        return _ratio(self.sums[:, 1], self.sums[:, 0])

    def of(self, groups: np.ndarray) -> float:
        """The loss of some groups taken together."""
        return float(self._loss(self.sums[groups].sum(axis=0)))

    def of_prefixes(self, order: np.ndarray) -> np.ndarray:
        """The loss of the first group, of the first two, and so on."""
        return self._loss(np.cumsum(self.sums[order], axis=0))

    def of_partitions(self, left: sparse.csr_array) -> np.ndarray:
        """The loss on both sides, for each row of a 0/1 matrix that marks the groups on the left."""
        sums = left @ self.sums
        rest = self.sums.sum(axis=0) - sums
        return self._loss(sums) + self._loss(np.maximum(rest, 0.0) if self._criterion.classifies else rest)


class Deviations:
    """Absolute error, which needs the rows themselves. The methods are those of `Sums`."""

    most_exhaustive = 10

    def __init__(self, group: np.ndarray, n_groups: int, y: np.ndarray, weight: np.ndarray) -> None:
        order = np.argsort(y)
        self._group = group[order]
        self._n_groups = n_groups
        self._y = y[order] - np.median(y)
        self._weight = weight[order]

    def _rows_of(self, groups: np.ndarray) -> np.ndarray:
        return (np.bincount(groups, minlength=self._n_groups) > 0)[self._group]

    def _loss(self, rows: np.ndarray) -> float:
        y = self._y[rows]
        weight = self._weight[rows]
        running = np.cumsum(weight)
        return float(weight @ np.abs(y - y[np.searchsorted(running, running[-1] / 2)])) if len(y) else 0.0

    def _losses_by_guess(self) -> np.ndarray:
        """Each group's loss about each target, ascending; about evenly spaced ones if there are too many."""
        guesses = np.unique(self._y)
        guesses = guesses[:: -(-len(guesses) // max(_MOST_LOSSES // self._n_groups, 8))]
        cells = (self._group, np.searchsorted(guesses, self._y))
        shape = (self._n_groups, len(guesses) + 1)
        weight, total = (
            sparse.coo_array((terms, cells), shape).toarray().cumsum(axis=1)
            for terms in (self._weight, self._weight * self._y)
        )
        return guesses * (2 * weight[:, :-1] - weight[:, -1:]) - (2 * total[:, :-1] - total[:, -1:])

    def centres(self) -> np.ndarray:
        """How much each group prefers the higher of the best two answers. The order of the medians can miss the best.

        The best higher answer never falls as the lower one rises, so each try halves the range of both.
        """
        losses = self._losses_by_guess()
        best = (np.inf, 0, 0)
        pending = [(0, losses.shape[1], 0, losses.shape[1])]
        while pending:
            start, end, first, last = pending.pop()
            if start < end:
                low = (start + end) // 2
                totals = np.minimum(losses[:, [low]], losses[:, max(low, first) : last]).sum(axis=0)
                high = max(low, first) + int(totals.argmin())
                best = min(best, (totals.min(), low, high))
                pending += [(start, low, first, high + 1), (low + 1, end, high, last)]
        return losses[:, best[1]] - losses[:, best[2]]

    def of(self, groups: np.ndarray) -> float:
        return self._loss(self._rows_of(groups))

    def of_prefixes(self, order: np.ndarray) -> np.ndarray:
        place = np.full(self._n_groups, len(order))
        place[order] = np.arange(len(order))
        ends = np.cumsum(np.bincount(self._group, minlength=self._n_groups)[order])
        rows = np.argsort(place[self._group], kind="stable")[: ends[-1]]
        return _running_deviations(self._y[rows].tolist(), self._weight[rows].tolist())[ends]

    def of_partitions(self, left: sparse.csr_array) -> np.ndarray:
        sides = map(self._rows_of, np.split(left.indices, left.indptr[1:-1]))
        return np.array([self._loss(side) + self._loss(~side) for side in sides])


def _running_deviations(values: list[float], weights: list[float]) -> np.ndarray:
    """The absolute error of the first 0, 1, 2... values, from two heaps that meet at the median."""
    lower: list[tuple[float, float]] = []  # negated, so that the median is on top
    upper: list[tuple[float, float]] = []
    excess = spread = 0.0  # the lower heap's weight less the upper's; the upper's weighted sum less the lower's
    losses = [0.0]
    for value, weight in zip(values, weights, strict=True):
        side = -1 if upper and value > upper[0][0] else 1
        heappush(lower if side > 0 else upper, (-side * value, weight))
        excess = excess + side * weight
        spread = spread - side * weight * value
        while upper and (excess < 0 or not lower):
            value, weight = heappop(upper)
            heappush(lower, (-value, weight))
            excess = excess + 2 * weight
            spread = spread - 2 * weight * value
        while len(lower) > 1 and excess >= 2 * lower[0][1]:
            negated, weight = heappop(lower)
            heappush(upper, (-negated, weight))
            excess = excess - 2 * weight
            spread = spread - 2 * weight * negated
        losses.append(max(spread - excess * lower[0][0], 0.0))
    return np.array(losses)
