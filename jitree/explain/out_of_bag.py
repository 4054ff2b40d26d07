"""Judging a forest by the rows that each tree left out: permutation importance, and the error as trees are added."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._hints import ArrayLike, Seed, TableLike
from jitree._progress import in_slices, notices
from jitree.estimators.base import draw_seeds
from jitree.kernels.explain import out_of_bag as kernels
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.scoring.rowwise import Walk
from jitree.kernels.table.matrix import as_matrix
from jitree.model.fitted import Estimator, FittedModel, fitted_forest
from jitree.model.leafmates import leaf_numbers

_ROWS_PER_TASK = 1024  # fixes the order of the curve's sums, so it must not follow the number of threads
_WALKS_PER_LAUNCH = 1 << 20  # rows times trees, for each thread
_STRAY_SHARE = 0.002  # of a tree's rows, which may have crossed a threshold on a trip through a file


class OutOfBag:
    """A forest with its training table, which is checked to be that."""

    def __init__(self, forest: FittedModel, X: Any, y: Any, caller: str) -> None:
        if forest.sampling.bootstrap is None:
            raise ValueError(
                f"{caller} needs out-of-bag rows, but this forest does not know which rows its trees left out: it was "
                "fitted with bootstrap=False, or on samples of a Dask table. Fit it on a table in memory with "
                "bootstrap=True, or judge it on held-out rows, as with sklearn.inspection.permutation_importance."
            )
        wanted = f"{caller} needs the training table, with its rows in their order at fit"
        X = forest.encode(X)
        self._forest, self._bootstrap, self._X = (
            forest,
            forest.sampling.bootstrap,
            X.tocsr() if sparse.issparse(X) else X,
        )
        if X.shape[0] != self._bootstrap.n_rows:
            raise ValueError(f"{wanted}: that had {self._bootstrap.n_rows:,} rows, and X has {X.shape[0]:,}.")
        y = forest.target.encode(y, X.shape[0])
        if forest.classifies and (y < 0).any():
            raise ValueError(f"{wanted}, but y has classes that training did not.")
        with notices(forest.verbose):  # a warm start may have changed the table, so the last tree is asked too
            if any(self._stray_share(index) > _STRAY_SHARE for index in {0, len(forest.trees) - 1}):
                raise ValueError(f"{wanted}, but the rows of X do not fill the leaves as the training rows did.")
        n_outputs, most = forest.ensemble.shape
        self._truth = kernels.Truth(y=np.ascontiguousarray(y), n_outputs=n_outputs, n_classes=most * forest.classifies)

    def _left_out(self, index: int) -> np.ndarray:
        return self._bootstrap.counts(self._forest.sampling.seeds[index]) == 0

    def _stray_share(self, index: int) -> float:
        """The share of a tree's sample that its leaves have no room for, given how many rows each had in training."""
        tree, drawn = self._forest.trees[index], self._X[np.flatnonzero(~self._left_out(index))]
        if tree.shares_rows and not sparse.issparse(drawn):
            drawn = drawn[~np.isnan(drawn).any(axis=1)]
        if not drawn.shape[0]:
            return 0.0
        leaves = leaf_numbers(self._forest.part(slice(index, index + 1)), drawn)[:, 0]
        return np.maximum(np.bincount(leaves, minlength=tree.n_leaves) - tree.leaves.n_rows, 0).sum() / drawn.shape[0]

    def _walk(self, table: Any) -> Walk:
        scorer = self._forest.ensemble.rowwise
        return scorer.new_walk(table, totals=scratch(table.shape[0] * scorer.width, np.float64))

    def _shuffle(self, index: int, seed: int) -> kernels.Shuffle:
        n_columns = self._X.shape[1]
        probe = self._walk(scratch(n_columns, np.float64)[None, :n_columns])
        shuffle = kernels.Shuffle(nodes=self._forest.trees[index].nodes, seed=seed, probe=probe)
        shuffle.rows = np.random.default_rng(seed).permutation(np.flatnonzero(self._left_out(index))).astype(np.int64)
        shuffle.start, shuffle.read = scratch(n_columns, np.int32) + kernels.UNREAD, scratch(n_columns, np.int32)
        shuffle.increase = scratch(n_columns, np.float64)[:n_columns]
        return shuffle

    def importance(self, random_state: Seed) -> pd.DataFrame:
        forest, schema, n_trees = self._forest, self._forest.schema, len(self._forest.trees)
        job, increases = kernels.Shuffles(table=as_matrix(self._X), truth=self._truth), []
        seeds = draw_seeds(random_state, n_trees).tolist()
        step = forest.n_threads * min(max(_WALKS_PER_LAUNCH // 4 // self._X.shape[0], 1), 8)
        for batch in in_slices(n_trees, step, "shuffling columns", "tree", forest.verbose):
            job.trees = [self._shuffle(index, seeds[index]) for index in range(n_trees)[batch]]
            launch(kernels.shuffle_columns, job, range(len(job.trees)), forest.n_threads)
            increases += [tree.increase / len(tree.rows) for tree in job.trees if len(tree.rows) > 1]
        if not increases:
            raise ValueError("oob_importance needs out-of-bag rows, but no tree left out two rows or more.")
        labels = [column.name for column in schema.columns] if schema.named else schema.names
        columns = pd.Index(labels, name="column", tupleize_cols=False)
        return pd.DataFrame({"mean": np.mean(increases, axis=0), "std": np.std(increases, axis=0)}, columns)

    def curve(self) -> pd.Series:
        forest, n_rows, n_trees, walk = self._forest, self._X.shape[0], len(self._forest.trees), self._walk(self._X)
        walk.rows_per_task, n_tasks = _ROWS_PER_TASK, -(-n_rows // _ROWS_PER_TASK)
        job = kernels.ErrorCurve(walk=walk, truth=self._truth)
        job.n_answers, job.loss = np.zeros(n_rows, np.int32), np.zeros(n_rows)
        errors, step = np.empty(n_trees), max(_WALKS_PER_LAUNCH * forest.n_threads // n_rows, 1)
        for batch in in_slices(n_trees, step, "out-of-bag curve", "tree", forest.verbose):
            walk.trees = [tree.nodes for tree in forest.trees[batch]]
            job.left_out = np.array([self._left_out(index) for index in range(n_trees)[batch]], np.uint8)
            job.loss_sums = np.empty((n_tasks, len(walk.trees)))
            job.row_counts = np.empty(job.loss_sums.shape, np.int64)
            launch(kernels.extend_curve, job, range(n_tasks), forest.n_threads)
            with np.errstate(invalid="ignore"):
                errors[batch] = sum(job.loss_sums) / sum(job.row_counts)
        return pd.Series(errors, pd.RangeIndex(1, n_trees + 1, name="n_trees"), name="error")


def oob_importance(model: Estimator, X: TableLike, y: ArrayLike, *, random_state: Seed = 0) -> pd.DataFrame:
    """Breiman's permutation importance, which is near zero for a useless column.

    For each tree and column: how much the tree's error on its out-of-bag rows grows when that column is shuffled among
    them. The error is the share of wrong classes, or the mean squared error.

    Parameters
    ----------
    model : a fitted jitree forest
        One with ``bootstrap=True``.
    X, y : as in ``fit``
        The table that the forest was fitted on, with its rows in the same order.
    random_state : int, RandomState or None, default=0
        Decides the shuffles.

    Returns
    -------
    DataFrame
        Indexed by column, in the table's order, with the ``mean`` and the standard deviation ``std`` over the trees.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("watermelon_3.0")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.oob_importance(forest, X, y)["mean"].idxmax()
    '纹理'
    """
    return OutOfBag(fitted_forest(model, "oob_importance"), X, y, "oob_importance").importance(random_state)


def oob_curve(model: Estimator, X: TableLike, y: ArrayLike) -> pd.Series:
    """The out-of-bag error of a forest's first 1, 2, ... trees.

    Parameters
    ----------
    model : a fitted jitree forest
        One with ``bootstrap=True``.
    X, y : as in ``fit``
        The table that the forest was fitted on, with its rows in the same order.

    Returns
    -------
    Series
        Indexed by the number of trees: the share of wrong classes, or the mean squared error, over the rows that those
        trees can answer for.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.oob_curve(forest, X, y).index[[0, -1]].tolist()
    [1, 100]
    """
    return OutOfBag(fitted_forest(model, "oob_curve"), X, y, "oob_curve").curve()
