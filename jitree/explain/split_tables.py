"""Split tables: what each column offers at a node, in the figures that the textbooks work out by hand."""

from collections.abc import Callable, Iterator
from itertools import combinations
from numbers import Integral
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._hints import ArrayLike, TableLike
from jitree.criteria import (
    ENTROPY,
    GINI,
    ClassCriterionName,
    Criterion,
    RegressionCriterion,
    RegressionCriterionName,
    criterion_named,
)
from jitree.data.column import Column
from jitree.data.features import FeatureMap
from jitree.data.schema import Encoded, Schema
from jitree.data.targets import Target, row_weights, training_weights
from jitree.estimators.base import Model
from jitree.estimators.multiway import MultiwayTree
from jitree.explain.split_losses import Deviations, Sums, weighted_entropy
from jitree.growing.training import Training
from jitree.model.fitted import Estimator, FittedModel, fitted_tree
from jitree.model.units import exact_unit, unscaled

_SCORES: dict[Criterion, list[str]] = {
    ENTROPY: ["gain", "split_information", "gain_ratio"],
    GINI: ["gini_index"],
}  # else the loss
_ROUNDING = 1e-12  # of the node's loss


class _Method(NamedTuple):
    criterion: Criterion
    categorical_split: str  # or "multiway"
    known_only: bool  # judge a test on the rows that have a value; else those without join the better side


class _Tests(NamedTuple):
    """Some tests of one column."""

    left: Callable[[int], np.ndarray]  # the groups on a test's left; made on demand, since there may be thousands
    loss: np.ndarray
    branch_weights: np.ndarray  # (tests, branches)
    missing_left: np.ndarray


class _Search:
    """One column at one node. Each distinct value is a group of rows, and the missing values are one more."""

    def __init__(self, column: Column, x: np.ndarray, y: np.ndarray, weight: np.ndarray, method: _Method) -> None:
        self.column = column
        self.method = method
        known = ~np.isnan(x)
        self.values = np.unique(x[known])
        self.size = size = len(self.values)
        group = np.searchsorted(self.values, x)  # NaN sorts last
        self.weight = np.bincount(group, weight, size + 1)
        self.places_missing = not (method.known_only or known.all())
        self.node_loss = self._losses(group, y, weight).of(np.arange(size + 1))
        self.losses = self._losses(group, y, weight if self.places_missing else weight * known)

    def _losses(self, group: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Sums | Deviations:
        if self.method.criterion.centre == "median":
            return Deviations(group, self.size + 1, y, weight)
        return Sums(self.method.criterion, group, self.size + 1, y, weight)

    def _sided(
        self, left: Callable[[int], np.ndarray], weight: np.ndarray, loss: Callable[[bool], np.ndarray]
    ) -> _Tests:
        """Two-way tests, given the known weight on their left, and their loss with the missing rows left or right."""
        weights = np.column_stack([weight, np.maximum(self.weight[:-1].sum() - weight, 0.0)])
        if_right = loss(False)
        if not self.places_missing:
            return _Tests(left, if_right, weights, np.zeros(len(weights), bool))
        if_left = loss(True)
        goes_left = if_left < if_right - _ROUNDING * self.node_loss
        return _Tests(left, np.where(goes_left, if_left, if_right), weights, goes_left)

    def _cuts(self, order: np.ndarray) -> _Tests:
        """After each group in turn; after the last only if that parts the missing rows from the rest."""
        count = self.size - 1 + self.places_missing

        def loss(missing_left: bool) -> np.ndarray:
            groups = np.append(self.size, order) if missing_left else np.append(order, self.size)
            both = self.losses.of_prefixes(groups)[:-1] + self.losses.of_prefixes(groups[::-1])[-2::-1]
            return np.append(both, np.inf)[missing_left:][:count]

        return self._sided(lambda test: np.sort(order[: test + 1]), np.cumsum(self.weight[order])[:count], loss)

    def _subsets(self, largest: int) -> _Tests:
        """Each way to set apart at most this many categories."""
        sets = [
            chosen
            for count in range(1, min(largest, self.size // 2) + 1)
            for chosen in combinations(range(self.size), count)
            if 2 * count < self.size or chosen[0] == 0
        ]
        if self.places_missing and self.size <= largest:  # every category, against the missing rows
            sets.append(tuple(range(self.size)))

        def marks(missing_left: bool) -> sparse.csr_array:
            rows = [chosen + (self.size,) * missing_left for chosen in sets]
            starts = np.cumsum([0, *map(len, rows)])
            return sparse.csr_array((np.ones(starts[-1]), np.concatenate(rows), starts), (len(rows), self.size + 1))

        return self._sided(
            lambda test: np.array(sets[test]),
            marks(False) @ self.weight,
            lambda missing_left: self.losses.of_partitions(marks(missing_left)),
        )

    def tests(self) -> _Tests | None:
        groups = np.arange(self.size)
        style = self.method.categorical_split
        if self.size + self.places_missing < 2:
            return None
        if self.column.kind != "category":
            return self._cuts(groups)
        if style == "multiway":
            assert isinstance(self.losses, Sums)
            loss = weighted_entropy(self.losses.sums).sum(keepdims=True)
            return _Tests(lambda test: groups, loss, self.weight[None, :-1], np.zeros(1, bool))
        if style == "one_vs_rest" or self.size <= self.losses.most_exhaustive:
            return self._subsets(1 if style == "one_vs_rest" else self.size)
        return self._cuts(np.argsort(self.losses.centres()[:-1], kind="stable"))

    def _split(self, tests: _Tests, test: int) -> Any:
        """A test in the user's values: a threshold, a category or a tuple of them."""
        if self.column.kind == "category":
            names = tuple(map(self.column.decode, self.values[tests.left(test)]))
            return names[0] if len(names) == 1 and self.method.categorical_split == "one_vs_rest" else names
        if test + 1 == self.size:
            return np.inf
        low, high = self.values[test : test + 2].tolist()
        return self.column.decode(middle if low <= (middle := low / 2 + high / 2) < high else low)

    def _scores(self, tests: _Tests) -> np.ndarray:
        total = self.weight.sum()
        missing = self.weight[-1]
        drop = np.maximum(self.losses.of(np.arange(self.size + 1)) - tests.loss, 0.0)
        if self.method.criterion is not ENTROPY:
            loss = self.node_loss - drop if missing and not self.places_missing else tests.loss
            return loss[:, None] / (total if self.method.criterion is GINI else 1.0)
        weights = np.column_stack([tests.branch_weights, np.full(len(drop), missing * (not self.places_missing))])
        if self.places_missing:
            weights[np.arange(len(drop)), 1 - tests.missing_left] += missing
        information = weighted_entropy(weights)
        return np.column_stack([drop / total, information / total, drop / np.where(information > 0, information, 1.0)])

    def lines(self, candidates: bool) -> Iterator[list[Any]]:
        """[split, scores..., side of the missing rows] for every test, or for the first of the best."""
        tests = self.tests()
        if tests is None:
            if not candidates:
                whole = np.array([self.losses.of(np.arange(self.size + 1))])
                unsplit = _Tests(np.arange, whole, np.array([[self.weight[:-1].sum(), 0.0]]), np.zeros(1, bool))
                yield [None, *self._scores(unsplit)[0], None]
            return
        scores = self._scores(tests)
        best = tests.loss <= tests.loss.min() + _ROUNDING * self.node_loss
        for test in range(len(scores)) if candidates else [int(best.argmax())]:
            side = ("left" if tests.missing_left[test] else "right") if self.places_missing else None
            yield [self._split(tests, test), *scores[test], side]


def _column(X: Encoded, position: int) -> np.ndarray:
    values = X[:, position] if isinstance(X, np.ndarray) else X[:, [position]].toarray()[:, 0]
    return values.astype(np.float64)


def _table(rows: Training, method: _Method, candidates: bool) -> pd.DataFrame:
    if rows.y.shape[1] > 1:
        raise ValueError(f"A split table is for one output, but y has {rows.y.shape[1]} columns.")
    X = rows.X if isinstance(rows.X, np.ndarray) else rows.X.tocsc()
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    live = weights > 0
    unit = exact_unit(rows.y)
    names = []
    lines = []
    for position, column in enumerate(rows.features.schema.columns):
        search = _Search(column, _column(X, position)[live], rows.y[live, 0] / unit, weights[live], method)
        for line in search.lines(candidates):
            names.append(column.name)
            lines.append(line)
    scores = _SCORES.get(method.criterion, ["loss"])
    index = pd.Index(names, name="column", tupleize_cols=False)
    table = pd.DataFrame(lines, index, ["split", *scores, "missing"], object).astype(dict.fromkeys(scores, float))
    if isinstance(method.criterion, RegressionCriterion):
        table["loss"] = unscaled(table["loss"].to_numpy(), unit, method.criterion.scale_power)
    if all(type(split) is float for split in table["split"]):
        table["split"] = table["split"].astype(float)
    return table if table["missing"].notna().any() else table.drop(columns="missing")


def split_table(
    X: TableLike,
    y: ArrayLike,
    criterion: ClassCriterionName | RegressionCriterionName = "entropy",
    *,
    sample_weight: ArrayLike | None = None,
    categorical_split: Literal["subset", "one_vs_rest"] = "subset",
    categorical_features: Literal["from_dtype", "all"] | ArrayLike | None = "from_dtype",
    candidates: bool = False,
) -> pd.DataFrame:
    """Each column's best split and its scores, as the textbooks work them out.

    Parameters
    ----------
    X, y : as in ``fit``
        A table with one target.
    criterion : str, default="entropy"
        Any that a tree takes. "entropy" gives each category a branch, and reports ``gain``, ``split_information`` and
        ``gain_ratio``. The others split in two: "gini" reports ``gini_index``, and the rest ``loss``, a sum over the
        rows.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.
    categorical_split : {"subset", "one_vs_rest"}, default="subset"
        Whether a two-way split sets apart any set of categories, or just one.
    categorical_features : {"from_dtype", "all"}, array-like or None, default="from_dtype"
        The columns to treat as categories, as for an estimator.
    candidates : bool, default=False
        List every split of each column, and not only its best.

    Returns
    -------
    DataFrame
        Indexed by column. A ``split`` is a threshold, a category (one against the rest) or a tuple of categories.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> jitree.split_table(X, y)["gain"].round(3).to_dict()
    {'outlook': 0.247, 'temperature': 0.029, 'humidity': 0.152, 'wind': 0.048}
    """
    measure = criterion_named(criterion)
    if categorical_split not in ("subset", "one_vs_rest"):
        raise ValueError(f"categorical_split must be 'subset' or 'one_vs_rest'; got {categorical_split!r}.")
    schema, table = Schema.learn(X, categorical_features)
    target, codes = Target.learn(y, table.shape[0], measure.classifies)
    measure.check_targets(codes)
    multiway = measure is ENTROPY
    method = _Method(measure, "multiway" if multiway else categorical_split, known_only=multiway)
    return _table(
        Training(FeatureMap(schema), target, table, codes, row_weights(sample_weight, len(codes))), method, candidates
    )


def _arrivals(model: FittedModel, X: Encoded, node: int) -> np.ndarray:
    """The fraction of each row that reaches the node."""
    tree = model.trees[0]
    parents = model.trees[0].parents()
    if not tree.shares_rows:
        below = np.arange(tree.node_count) == node
        for other in range(node + 1, tree.node_count):
            below[other] = below[parents[other]]
        return below[model.ends(X)[:, 0]].astype(np.float64)
    fractions = np.ones(X.shape[0])
    weight = tree.weighted_n_node_samples
    while node:
        test = tree.splits.test(parent := parents[node])
        x = _column(X, test.column)
        branch = x if test.kind == "multiway" else x > test.threshold
        fractions *= np.where(np.isnan(x), weight[node] / weight[parent], branch == node - test.children.start)
        node = parent
    return fractions


def explain_node(
    model: Estimator,
    X: TableLike,
    y: ArrayLike,
    node: int = 0,
    *,
    sample_weight: ArrayLike | None = None,
    candidates: bool = False,
) -> pd.DataFrame:
    """`split_table` for the rows that reach one node of a tree, by the tree's own criterion and class weights.

    A row that a missing value shares out counts by the fraction that arrives. The table shows the plain scores: it
    applies no size limit, nor the penalty that C4.5 lays on cuts.

    Parameters
    ----------
    model : a fitted jitree tree
        For one of a forest's, pass ``forest.estimators_[0]``.
    X, y : as in ``fit``
        Usually the training rows.
    node : int, default=0
        A position in the arrays of ``tree_``; 0 is the root.
    sample_weight : array-like of shape (rows,), optional
        Each row's weight.
    candidates : bool, default=False
        List every split of each column, and not only its best.

    Returns
    -------
    DataFrame
        As from `split_table`.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> tree = jitree.ID3Classifier().fit(X, y)
    >>> jitree.explain_node(tree, X, y, node=3)["gain"].idxmax()
    'humidity'
    """
    taken = fitted_tree(model, "explain_node")
    tree = taken.trees[0]
    if not (isinstance(node, Integral) and 0 <= node < tree.node_count):
        raise ValueError(f"node must be a whole number from 0 to {tree.node_count - 1}; got {node!r}.")
    table = taken.encode(X)
    given = cast(Model, model).get_params()
    codes = taken.target.encode(y, table.shape[0])
    if taken.classifies and (codes < 0).any():
        raise ValueError(f"y has a class that the model was not fitted on, first at row {codes.min(axis=1).argmin()}.")
    own = training_weights(sample_weight, given.get("class_weight"), taken.target, codes)
    weights = _arrivals(taken, table, int(node)) * (1.0 if own is None else own)
    if not weights.any():
        raise ValueError(f"No row of X reaches node {node}.")
    multiway = isinstance(model, MultiwayTree)
    style = "multiway" if multiway else given.get("categorical_split", "subset")
    method = _Method(tree.criterion, style, multiway or given.get("missing") == "surrogate")
    return _table(Training(taken.features, taken.target, table, codes, weights), method, candidates)
