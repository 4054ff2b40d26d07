"""A plain NumPy twin of the binary-tree grower: it audits a fitted tree by trying every split at every node."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy
from sklearn.base import is_classifier

from tests.support.everyone import flat_trees, inside

MOST_SUBSET_VALUES = 16


class Candidate(NamedTuple):
    gain: float
    column: int
    left: np.ndarray


def weighted_median(y, weights):
    """Halfway between the two middle values when they part the weight evenly."""
    order = np.argsort(y)
    share = np.cumsum(weights[order]) / weights.sum()
    return y[order][[np.argmax(share >= 0.5 - 1e-12), np.argmax(share > 0.5 + 1e-12)]].mean()


def absolute_losses(y, weights):
    """The loss about the median under each row of weights."""
    order = np.argsort(y)
    below = np.cumsum(weights[:, order], axis=1)
    medians = y[order[np.argmax(below >= below[:, -1:] / 2, axis=1)]]
    return (weights * abs(y - medians[:, None])).sum(axis=1)


def quantile_bins(x, max_bins):
    values, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
    counts = counts * ~np.isnan(values)
    if np.count_nonzero(counts) <= max_bins:
        return x
    bins = np.floor((2 * np.cumsum(counts) - counts) * (max_bins / (2 * counts.sum())))
    return np.where(np.isnan(x), np.nan, bins[inverse])


class Node:
    """The rows at one node. Each adds a vector of sums to its side: 1, its weight, its weighted target, the rest."""

    def __init__(self, audit, rows, bounds):
        self.audit, self.rows, self.bounds = audit, rows, bounds
        self.y, self.weights = audit.y[rows], audit.weights[rows]
        self.weight, criterion = self.weights.sum(), audit.criterion
        if criterion in ("gini", "entropy"):
            amounts = np.hstack([labels[:, None] == np.unique(labels) for labels in self.y.T])
        elif criterion == "poisson":
            amounts = np.hstack([self.y, xlogy(self.y, self.y)])
        else:
            centred = self.y - self.y[0]
            centred -= np.average(centred, axis=0, weights=self.weights)
            amounts = np.hstack([centred, centred**2])
        weighted = np.column_stack([np.ones(len(rows)), self.y[:, 0], amounts]) * self.weights[:, None]
        self.sums = np.column_stack([np.ones(len(rows)), weighted])
        self.pure = (self.y == self.y[0]).all()
        everything = np.ones((1, len(rows)), bool)
        self.loss = 0.0 if self.pure else self.losses(self.sums.sum(axis=0, keepdims=True), lambda: everything)[0]
        self.tolerance = 1e-11 * (self.loss + {"poisson": self.sums[:, 2].sum()}.get(criterion, 0.0))

    def losses(self, sums, members):
        """Weight times impurity for each of several sides, given their sums and a maker of their rows' masks."""
        criterion, n_outputs = self.audit.criterion, self.y.shape[1]
        weight, amounts = sums[:, 1:2], sums[:, 3:]
        if criterion == "gini":
            terms = amounts * (1 - amounts / weight)
        elif criterion == "entropy":
            terms = -xlogy(amounts, amounts / weight) / np.log(2)
        elif criterion == "absolute_error":
            terms = np.column_stack([absolute_losses(y, members() * self.weights) for y in self.y.T])
        else:
            first, second = np.hsplit(amounts, 2)
            terms = second - (xlogy(first, first / weight) if criterion == "poisson" else first**2 / weight)
        return terms.sum(axis=1) / n_outputs

    def gains(self, column, left, right, members):
        """What each split gains; -inf where the limits forbid it."""
        audit = self.audit
        allowed = np.minimum(left[:, 0], right[:, 0]) >= audit.model.min_samples_leaf
        allowed &= np.minimum(left[:, 1], right[:, 1]) >= audit.model.min_weight_fraction_leaf * audit.weights.sum()
        if audit.criterion == "poisson":
            allowed &= (np.minimum(left, right)[:, 3 : 3 + self.y.shape[1]] > 0).all(axis=1)
        if audit.monotonic[column]:
            low, high = (left[:, 2] / left[:, 1], right[:, 2] / right[:, 1])[:: audit.monotonic[column]]
            if audit.criterion == "absolute_error":
                sides = (members(), ~members())[:: audit.monotonic[column]]
                low, high = (np.array([self.value(mask) for mask in side]) for side in sides)
            allowed &= (self.bounds[0] - 1e-13 <= low) & (low <= high + 1e-13) & (high <= self.bounds[1] + 1e-13)
        gains = self.loss - self.losses(left, members) - self.losses(right, lambda: ~members())
        return np.where(allowed, gains, -np.inf)

    def value(self, mask, output=0):
        y, weights = self.y[mask, output], self.weights[mask]
        return weighted_median(y, weights) if self.audit.criterion == "absolute_error" else y @ weights / weights.sum()

    def gain_of(self, column, left):
        sides = (self.sums[side].sum(axis=0, keepdims=True) for side in (left, ~left))
        return self.gains(column, *sides, lambda: left[None])[0]

    def _first_best(self, column, gains, left_of):
        best = gains.max(initial=-np.inf)
        if best > -np.inf:
            yield Candidate(best, column, left_of(np.argmax(gains >= best - self.tolerance)))

    def _cuts(self, column, keys, fewest=1):
        order = np.argsort(keys)
        ends = np.flatnonzero(np.diff(keys[order]))
        ends = ends[ends + 1 >= fewest]
        left, right = np.cumsum(self.sums[order], axis=0), np.cumsum(self.sums[order[::-1]], axis=0)[::-1]
        cuts = keys[order[ends]]
        gains = self.gains(column, left[ends], right[ends + 1], lambda: keys <= cuts[:, None])
        return self._first_best(column, gains, lambda cut: keys <= cuts[cut])

    def candidates(self, column):
        """The column's best splits, in the order that breaks ties."""
        values, keys = np.unique(self.audit.keys[self.rows, column], return_inverse=True)  # missing values come last
        if len(values) == 1:
            return
        if not self.audit.categorical[column]:
            yield from self._cuts(column, keys)
            missing = np.isnan(values[keys])
            if missing.any():
                yield from self._cuts(column, np.where(missing, -1, keys), missing.sum() + 1)
            return
        by_value = sparse.csr_array((np.ones(len(keys)), (keys, np.arange(len(keys))))) @ self.sums
        if self.audit.model.categorical_split == "one_vs_rest":
            subsets = np.eye(len(values), dtype=bool)
            if np.isnan(values[-1]):  # each category alone, and then with the missing values
                subsets = np.stack([subsets[:-1], subsets[:-1] | subsets[-1]], axis=1).reshape(-1, len(values))
                subsets = subsets[~subsets.all(axis=1)]
        elif np.sum(~np.isnan(values)) > MOST_SUBSET_VALUES:
            yield from self._cuts(column, (by_value[:, 2] / by_value[:, 1])[keys])
            return
        else:
            subsets = np.arange(1, 2 ** (len(values) - 1))[:, None] >> np.arange(len(values)) & 1 == 1
        gains = self.gains(column, subsets @ by_value, ~subsets @ by_value, lambda: subsets[:, keys])
        yield from self._first_best(column, gains, lambda subset: subsets[subset, keys])


class Audit:
    """One fitted tree and its training rows. `search` says what its splits must be:

    "first"   the best, with ties broken by column and then by threshold
    "best"    the best
    "column"  the best in its own column
    "cuts"    no worse than the best cut of a numeric column
    "any"     within the limits
    """

    def __init__(self, model, X, y, weights=None, search="first"):
        self.model, self.tree, self.search, self.criterion = model, flat_trees(model)[0], search, model.criterion
        encoded = inside(model).encode(X)
        self.X = self.keys = np.asarray(encoded.toarray() if sparse.issparse(encoded) else encoded, float)
        self.y = inside(model).target.encode(y, len(self.X))
        self.weights = np.ones(len(self.X)) if weights is None else np.asarray(weights, float)
        self.categorical = inside(model).features.n_categories > 0
        self.monotonic = np.zeros(self.X.shape[1], int) if model.monotonic_cst is None else model.monotonic_cst
        if model.max_bins:
            binned = np.column_stack([quantile_bins(x, model.max_bins) for x in self.X.T])
            self.keys = np.where(self.categorical, self.X, binned)

    def run(self):
        waiting, visited = [(0, np.flatnonzero(self.weights), 0, (-np.inf, np.inf))], 0
        while waiting:
            number, rows, depth, bounds = waiting.pop()
            node, visited = Node(self, rows, bounds), visited + 1
            self.check_statistics(number, node)
            may_split = not node.pure and depth != self.model.max_depth and len(rows) >= self.model.min_samples_split
            if self.tree.feature[number] < 0:
                assert self.tree.threshold[number] == -2
                if may_split and not self.model.max_leaf_nodes:
                    self.check_leaf(number, node)
                continue
            assert may_split, f"node {number} should be a leaf"
            test = self.tree.splits.test(number)
            left = self.check_test(test, node)
            self.check_choice(number, test.column, node, left)
            middle = (node.value(left) + node.value(~left)) / 2
            sides = {0: (bounds, bounds), 1: ((bounds[0], middle), (middle, bounds[1]))}
            sides[-1] = sides[1][::-1]
            for child, side, own in zip(test.children, (left, ~left), sides[self.monotonic[test.column]], strict=True):
                waiting.append((child, rows[side], depth + 1, own))
        assert visited == self.tree.node_count

    def check_statistics(self, number, node):
        tree, value = self.tree, self.tree.value[number]
        assert tree.n_node_samples[number] == len(node.rows)
        assert abs(tree.weighted_n_node_samples[number] / node.weight - 1) < 1e-10
        impurity = node.loss / node.weight
        assert abs(tree.impurity[number] - impurity) <= 1e-6 * impurity + node.tolerance / node.weight
        if is_classifier(self.model):
            expected = np.array([np.bincount(y, node.weights, value.shape[1]) for y in node.y.T.astype(int)])
            expected /= node.weight
            if node.bounds != (-np.inf, np.inf):
                expected[0] = np.clip(expected[0, 1], *node.bounds) * np.array([-1, 1]) + (1, 0)
        else:
            expected = np.clip([[node.value(slice(None), output)] for output in range(len(value))], *node.bounds)
        assert abs(value - expected).max() <= 1e-12 * max(abs(node.y).max(), abs(expected).max()), f"node {number}"

    def check_test(self, test, node):
        """Check how the test is written, and return which rows it sends left."""
        x = self.X[node.rows, test.column]
        missing = np.isnan(x)
        left = np.isin(x, test.categories) if self.categorical[test.column] else x <= test.threshold
        left[missing] = test.missing_branch == 0
        assert left.any() and not left.all()
        assert test.missing_seen == missing.any()
        surplus = (2 * node.weights[left].sum() - node.weight) / node.weight
        if not missing.any():
            assert test.missing_branch == (0 if surplus > 1e-9 else 1)
        if self.categorical[test.column]:
            assert set(test.categories) == set(x[left & ~missing])
            if not self.monotonic[test.column]:
                self.check_sides(x, left, node.weights)
        elif self.model.splitter == "best":
            low, high = x[left & ~missing].max(), np.fmin.reduce(x[~left])
            with np.errstate(invalid="ignore"):
                middle = np.inf if np.isnan(high) else low / 2 + high / 2
            assert test.threshold == (middle if np.isnan(high) or low <= middle < high else low)
        if not self.categorical[test.column]:
            keys = self.keys[node.rows, test.column]
            assert not np.isin(keys[left], keys[~left]).any()
        return left

    def check_sides(self, x, left, weights):
        """The right is where a category that the node lacks should go."""
        known = ~np.isnan(x)
        n_left, n_right = len(set(x[known & left])), len(set(x[known & ~left]))
        if self.model.categorical_split == "one_vs_rest":
            assert n_right > 0 and (n_left == 1 or (n_left, n_right) == (0, 1))
        elif known.all() or n_left == n_right:
            assert weights[known & left].sum() - weights[known & ~left].sum() < 1e-9 * weights.sum()
        else:
            assert n_left < n_right

    def _least_gain(self):
        return self.model.min_impurity_decrease * self.weights.sum()

    def _best(self, node, columns):
        candidates = [candidate for column in columns for candidate in node.candidates(column)]
        best = max((candidate.gain for candidate in candidates), default=-np.inf)
        return next((candidate for candidate in candidates if candidate.gain >= best - node.tolerance), None)

    def _searched(self, column=None):
        every = np.arange(self.X.shape[1])
        own = [] if column is None else [column]
        return {"column": own, "cuts": every[~self.categorical], "any": []}.get(self.search, every)

    def check_leaf(self, number, node):
        best = self._best(node, self._searched())
        assert best is None or best.gain < self._least_gain() - node.tolerance, f"leaf {number} could split: {best}"

    def check_choice(self, number, column, node, left):
        gain, best = node.gain_of(column, left), self._best(node, self._searched(column))
        assert gain >= self._least_gain() - node.tolerance, f"node {number} breaks a limit"
        if best is None:
            return
        assert gain >= best.gain - node.tolerance, f"node {number} gains {gain} in column {column}, but {best}"
        if self.search == "first":
            assert column == best.column, f"node {number} breaks a tie for column {column}, not {best.column}"
            if not self.categorical[column] or self.model.categorical_split == "one_vs_rest":
                is_swapped = self.categorical[column] and np.isnan(self.X[node.rows[left], column]).all()
                left = ~left if is_swapped else left  # Missing values alone are never "the rest".
                assert (left == best.left).all(), f"node {number} takes a later one of column {column}'s tied splits"


def audit(model, X, y, weights=None, search="first"):
    """Fit a tree or a forest, check every node, and return the model."""
    model.fit(X, y, weights)
    if not hasattr(model, "n_estimators"):
        Audit(model, X, y, weights, search).run()
        return model
    for tree, drawn in zip(model.estimators_, model.estimators_samples_, strict=True):
        own = np.bincount(drawn, minlength=len(y)) if model.bootstrap else weights
        Audit(tree, X, y, own, "best" if search == "first" else search).run()
    return model
