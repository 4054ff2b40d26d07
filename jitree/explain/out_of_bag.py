"""Judging a forest by the rows that each tree left out: permutation importance, and the error as trees are added."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._cached import cached_property
from jitree._hints import ArrayLike, Seed, TableLike
from jitree._progress import in_slices, notices, progress
from jitree.data.suspicions import check_order
from jitree.estimators.forest_base import forest_settings
from jitree.explain.dependence import position_of
from jitree.growing.forest import ForestSettings, rows_to_judge_by
from jitree.growing.seeds import draw_seeds
from jitree.kernels.explain import out_of_bag as kernels
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.table.matrix import as_matrix
from jitree.metrics import ERROR, Metric, MetricName, check_movable, metric_for, weighted_mean
from jitree.model.fitted import Estimator, FittedModel, fitted_forest
from jitree.model.leafmates import leaf_numbers
from jitree.model.out_of_bag import OutOfBagRows

_WALKS_PER_LAUNCH = 1 << 18  # rows times trees, for each thread
_MOST_SHIFTS = 1 << 24  # numbers in memory; columns take turns if they need more
_STRAY_SHARE = 0.002  # of a tree's rows, which may have crossed a threshold on a trip through a file


def _stray_share(forest: FittedModel, X: Any, index: int) -> float:
    """The share of a tree's sample that its leaves have no room for, given how many rows each had in training."""
    tree = forest.trees[index]
    drawn = X[np.delete(np.arange(X.shape[0]), OutOfBagRows(forest).left_out(index))]
    if tree.shares_rows and not sparse.issparse(drawn):
        drawn = drawn[~np.isnan(drawn).any(axis=1)]
    if not drawn.shape[0]:
        return 0.0
    leaves = leaf_numbers(forest.part(slice(index, index + 1)), drawn)[:, 0]
    return np.maximum(np.bincount(leaves, minlength=tree.n_leaves) - tree.leaves.n_rows, 0).sum() / drawn.shape[0]


def check_training_table(forest: FittedModel, X: Any, y: np.ndarray, caller: str) -> None:
    """Both are encoded."""
    if forest.sampling.bootstrap is None:
        raise ValueError(
            f"{caller} needs out-of-bag rows, but this forest does not know which rows its trees left out: it was "
            "fitted with bootstrap=False, or on samples of a Dask table. Fit it on a table in memory with "
            "bootstrap=True, or judge it on held-out rows, as jitree.report does."
        )
    wanted = f"{caller} needs the training table, with its rows in their order at fit"
    n_rows = forest.sampling.n_rows
    if len(y) != n_rows:
        raise ValueError(f"{wanted}: that had {n_rows:,} rows, and X has {len(y):,}.")
    if forest.classifies and (y < 0).any():
        raise ValueError(f"{wanted}, but y has classes that training did not.")
    X = X.tocsr() if sparse.issparse(X) else X
    # A warm start may have changed the table, so the last tree is asked too.
    if any(_stray_share(forest, X, index) > _STRAY_SHARE for index in {0, len(forest.trees) - 1}):
        raise ValueError(f"{wanted}, but the rows of X do not fill the leaves as the training rows did.")


def _slots(model: FittedModel, column_groups: Mapping[Any, Any] | None) -> tuple[np.ndarray, pd.Index]:
    """Each column's row in the result, and those rows' labels."""
    labels = model.schema.index.tolist()
    leads = np.arange(model.schema.n_columns)
    taken = set[int]()
    for name, columns in (column_groups or {}).items():
        own = {position_of(model, column) for column in ([columns] if isinstance(columns, str) else columns)}
        if not own or own & taken:
            raise ValueError(f"column_groups[{name!r}] must list some columns, and none that another group has.")
        leads[list(own)] = min(own)
        labels[min(own)] = name
        taken = taken | own
    leads, slots = np.unique(leads, return_inverse=True)
    return slots.astype(np.int32), pd.Index([labels[lead] for lead in leads], name="column", tupleize_cols=False)


class OutOfBag:
    """A forest with its encoded training table, whose targets it judges divided by `unit`."""

    def __init__(self, forest: FittedModel, settings: ForestSettings, X: Any, y: np.ndarray, unit: float = 1.0) -> None:
        self.X = X.tocsr() if sparse.issparse(X) else X
        self.y = y / unit
        bags = rows_to_judge_by(forest, settings, X, y)
        self._forest = bags.forest.in_unit(unit)
        self.bags = bags._replace(forest=self._forest)
        bootstrap = forest.sampling.bootstrap
        assert bootstrap is not None
        # Rows count equally, unless the user asked for class weights.
        self._weights = None if settings.class_weight is None else bootstrap.row_weights(forest.target, y)

    @classmethod
    def checked(cls, estimator: Estimator, X: Any, y: Any, caller: str) -> "OutOfBag":
        forest = fitted_forest(estimator := copy(estimator), caller)
        check_order(X, y=y)
        X = forest.encode(X)
        y = forest.target.encode(y, X.shape[0])
        with notices(forest.verbose):
            check_training_table(forest, X, y, caller)
            return cls(forest, forest_settings(estimator), X, y)

    def metric(self, name: Any) -> Metric:
        return metric_for(name, self._forest.classifies, self.y.shape[1])

    def curve_metric(self, name: Any) -> Metric:
        """A classifier's curve is of the error rate by default, so that it ends at 1 - `oob_score_`."""
        return ERROR if name is None and self._forest.classifies else self.metric(name)

    @cached_property
    def answered(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that some tree left out, those trees' mean values for them, and how many trees those are."""
        with notices(self._forest.verbose):
            values, counts = self.bags.mean(self.X)
        return (rows := np.flatnonzero(counts)), values[rows], counts[rows]

    def _truth_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return self.y[rows], None if self._weights is None else self._weights[rows]

    def _probes(self, slots: np.ndarray, votes: bool) -> list[kernels.Probe]:
        n_columns = self.X.shape[1]
        scorer = self._forest.ensemble.rowwise
        probes = []
        members = np.argsort(slots, kind="stable").astype(np.int32)
        shared = {
            "slots": slots,
            "members": members,
            "member_starts": slots[members].searchsorted(np.arange(slots.max() + 2)),
        }
        for _ in range(self._forest.n_threads):
            row = scratch(n_columns, np.float64)[None, :n_columns]
            totals = scratch(scorer.width, np.float64)
            walk = scorer.new_walk(row, totals=totals)
            sizes = {"columns": n_columns, "width": scorer.width}
            walk.voting_classes *= votes
            probes.append(kernels.Probe.with_room(sizes, table=as_matrix(self.X), walk=walk, **shared))
        return probes

    def _batches(self, what: str) -> Iterator[range]:
        """Of trees, for one launch each."""
        forest = self._forest
        n_trees = len(self._forest.trees)
        step = forest.n_threads * min(max(_WALKS_PER_LAUNCH // len(self.y), 1), 8)
        return (range(n_trees)[batch] for batch in in_slices(n_trees, step, what, "tree", forest.verbose))

    def _shuffle(self, index: int, seed: int) -> kernels.Shuffle:
        rows = np.random.default_rng(seed).permutation(self.bags.left_out(index)).astype(np.int64)
        most_groups = max(self.X.shape[1], self._forest.schema.n_columns)
        increase = scratch(most_groups, np.float64)[:most_groups]
        return kernels.Shuffle(nodes=self._forest.trees[index].nodes, seed=seed, rows=rows, increase=increase)

    def rises_by_tree(self, metric: Metric, random_state: Seed, slots: np.ndarray) -> np.ndarray:
        """Shaped (trees, slots)."""
        seeds = draw_seeds(random_state, len(self._forest.trees))
        truth = metric.truth(self.y, self._forest.ensemble.shape[1])
        weights = metric.weights(self.y, self._weights)
        probes = self._probes(slots, False)
        rises = []
        for batch in self._batches("shuffling columns"):
            trees = [self._shuffle(index, int(seeds[index])) for index in batch]
            trees = [tree for tree in trees if len(tree.rows) > 1 and weights[tree.rows].any()]
            jobs = [kernels.TreeShuffles(probe=probe, truth=truth, weights=weights, trees=trees) for probe in probes]
            launch(kernels.shuffle_for_trees, jobs, range(len(trees)), len(jobs))
            rises += [tree.increase[: slots.max() + 1] / weights[tree.rows].sum() for tree in trees]
        if not rises:
            raise ValueError("oob_importance needs out-of-bag rows, but no tree left out two rows or more.")
        return np.array(rises)

    def _shifts(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """For each row and slot, how much a shuffle moves the sum of its trees' values."""
        n_rows = len(self.y)
        n_slots = int(slots.max()) + 1
        shifts = np.zeros((n_rows, n_slots, *self._forest.ensemble.shape))
        probes = self._probes(slots, True)
        for batch in self._batches("shuffling columns"):
            left_out = np.zeros((len(batch), n_rows), np.uint8)
            for marks, index in zip(left_out, batch, strict=True):
                marks[self.bags.left_out(index)] = 1
            shared = {"trees": [self._forest.trees[index].nodes for index in batch], "seeds": seeds[batch]}
            shared |= {"left_out": left_out, "n_slots": n_slots, "shifts": shifts}
            jobs = [kernels.ForestShuffles(probe=probe, **shared) for probe in probes]
            launch(kernels.shuffle_for_forest, jobs, range(-(-n_rows // kernels.ROWS_PER_TASK)), len(jobs))
        return shifts

    def rises_of_forest(self, metric: Metric, random_state: Seed, slots: np.ndarray) -> np.ndarray:
        """Each slot's rise and its standard error. One deep tree has no probabilities, so all answer together."""
        rows, values, counts = self.answered
        seeds = draw_seeds(random_state, len(self._forest.trees))
        y, weights = self._truth_of(rows)
        if len(rows) < 2:
            raise ValueError("oob_importance needs out-of-bag rows, but the trees left out fewer than two.")
        metric.check_rows(y, weights, "the set of out-of-bag rows")
        before = metric.losses(values, y, weights)
        rises = np.zeros((slots.max() + 1, 2))
        step = max(_MOST_SHIFTS // (len(self.y) * values[0].size), 1)
        for first in range(0, len(rises), step):
            own = np.where((slots >= first) & (slots < first + step), slots - first, -1).astype(np.int32)
            for slot, shifts in enumerate(self._shifts(own, seeds).swapaxes(0, 1), first):
                if shifts.any():
                    after = metric.losses(values + shifts[rows] / counts[:, None, None], y, weights)
                    rises[slot] = metric.rise(after - before, y, weights)
        return rises

    def rises(self, metric: Metric, random_state: Seed, input_groups: np.ndarray, by_tree: bool) -> np.ndarray:
        """How much the metric rises when each group of inputs is shuffled, and the spread of that; shaped (groups, 2).

        With `by_tree`, they are the mean and standard deviation over the trees. Otherwise the whole forest is judged,
        and the spread is a standard error.
        """
        figures = np.zeros((input_groups.max() + 1, 2))
        for feature_groups, complete in self._forest.features.groupings(input_groups):
            if by_tree:
                rises = self.rises_by_tree(metric, random_state, feature_groups)
                found = np.column_stack([rises.mean(axis=0), rises.std(axis=0)])
            else:
                found = self.rises_of_forest(metric, random_state, feature_groups)
            complete = complete[complete < len(found)]  # the last groups may have no feature
            figures[complete] = found[complete]
        return figures

    def importance(self, metric: Metric, random_state: Seed, column_groups: Any = None) -> pd.DataFrame:
        slots, labels = _slots(self._forest, column_groups)
        with notices(self._forest.verbose):
            figures = self.rises(metric, random_state, slots, by_tree=not metric.needs_probabilities)
            if metric is ERROR:
                check_movable(metric, self._forest.target, self.answered[1], *self._truth_of(self.answered[0]))
        return pd.DataFrame(figures, labels, ["mean", "std"])

    def curve(self, metric: Metric) -> pd.Series:
        forest = self._forest
        n_trees = len(self._forest.trees)
        errors = []
        totals = np.zeros((len(self.y), *forest.ensemble.shape))
        counts, losses = np.zeros((2, len(self.y)))
        with progress(n_trees, "out-of-bag curve", "tree", forest.verbose) as advance:
            for rows, values in self.bags.answers(self.X):
                totals[rows] += values
                counts[rows] += 1
                answered = np.flatnonzero(counts)
                if len(rows := answered if metric.ranks else rows):
                    losses[rows] = metric.losses(totals[rows] / counts[rows, None, None], *self._truth_of(rows))
                errors.append(weighted_mean(losses[answered], metric.weights(*self._truth_of(answered))))
                advance(1)
            check_movable(metric, forest.target, totals[answered], *self._truth_of(answered))
        return pd.Series(errors, pd.RangeIndex(1, n_trees + 1, name="n_trees"), name="error")


def oob_importance(
    model: Estimator,
    X: TableLike,
    y: ArrayLike,
    *,
    metric: MetricName | None = None,
    column_groups: Mapping[Hashable, Iterable[Hashable]] | None = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Breiman's permutation importance, which is near zero for a useless column.

    It is how much the error on out-of-bag rows grows when one column is shuffled among them.

    Parameters
    ----------
    model : a fitted jitree forest
        One with ``bootstrap=True``. Its ``class_weight`` weighs the rows.
    X, y : as in ``fit``
        The table that the forest was fitted on, with its rows in the same order.
    metric : str, optional
        "brier" (the default), "error", "balanced_error", "log_loss" or "auc" for classes; "squared_error" (the default)
        or "absolute_error" for numbers.
    column_groups : dict, optional
        Lists of columns to shuffle together, by name, such as those that say much the same. Each list has one row of
        the result, in the place of its first column.
    random_state : int, RandomState or None, default=0
        Decides the shuffles.

    Returns
    -------
    DataFrame
        Indexed by column, in the table's order, with the ``mean`` rise and its spread ``std``. "brier", "log_loss" and
        "auc" judge the whole forest's probabilities, and ``std`` is a standard error. The others judge each tree, and
        ``std`` is the standard deviation over the trees.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("watermelon_3.0")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.oob_importance(forest, X, y)["mean"].idxmax()
    '纹理'
    """
    judged = OutOfBag.checked(model, X, y, "oob_importance")
    return judged.importance(judged.metric(metric), random_state, column_groups)


def oob_curve(model: Estimator, X: TableLike, y: ArrayLike, *, metric: MetricName | None = None) -> pd.Series:
    """The out-of-bag error of a forest's first 1, 2, ... trees.

    Parameters
    ----------
    model : a fitted jitree forest
        One with ``bootstrap=True``. Its ``class_weight`` weighs the rows.
    X, y : as in ``fit``
        The table that the forest was fitted on, with its rows in the same order.
    metric : str, optional
        As in `oob_importance`, but a classifier's default is "error". Lower is always better, so "auc" gives 1 − AUC.

    Returns
    -------
    Series
        Indexed by the number of trees: the metric, over the rows that those trees can answer for.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.oob_curve(forest, X, y).index[[0, -1]].tolist()
    [1, 100]
    """
    judged = OutOfBag.checked(model, X, y, "oob_curve")
    return judged.curve(judged.curve_metric(metric))
