"""`oob_importance` and `oob_curve`, the public functions that evaluate a forest on its out-of-bag rows."""

from collections.abc import Hashable, Iterable, Mapping

import pandas as pd

from jitree._hints import ArrayLike, Seed, TableLike
from jitree.explain.feature_views import By, goes_by_feature
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.explain.oob_permutation import importance_table
from jitree.metrics import MetricName
from jitree.model.fitted import ModelLike


def oob_importance(
    model: ModelLike,
    X: TableLike,
    y: ArrayLike,
    *,
    metric: MetricName | None = None,
    column_groups: Mapping[Hashable, Iterable[Hashable]] | None = None,
    random_state: Seed = 0,
    by: By = "column",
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
        or "absolute_error" for numbers. If a class is rare, the default is "auc". A survival forest's is "concordance".
    column_groups : dict, optional
        Lists of columns to shuffle together, by name, such as those that say much the same. Each list has one row of
        the result, in the place of its first column.
    random_state : int, RandomState or None, default=0
        Decides the shuffles.
    by : {"column", "feature"}, default="column"
        "feature" shows each feature that ``columns_`` lists, such as a date's time of day, in place of each column.

    Returns
    -------
    DataFrame
        Indexed by column, in the table's order, with the ``mean`` rise and its spread ``std``. "brier", "log_loss",
        "auc" and "concordance" judge the whole forest's answers, and ``std`` is a standard error. The others judge each
        tree, and ``std`` is the standard deviation over the trees.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("watermelon_3.0")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.oob_importance(forest, X, y)["mean"].idxmax()
    '纹理'
    """
    evaluation = OutOfBagEvaluation.from_arguments(model, X, y, "oob_importance")
    if goes_by_feature(by):
        evaluation = evaluation.by_feature()
    return importance_table(evaluation, evaluation.importance_metric(metric), random_state, column_groups)


def oob_curve(model: ModelLike, X: TableLike, y: ArrayLike, *, metric: MetricName | None = None) -> pd.Series:
    """The out-of-bag error of a forest's first 1, 2, ... trees.

    Parameters
    ----------
    model : a fitted jitree forest
        One with ``bootstrap=True``. Its ``class_weight`` weighs the rows.
    X, y : as in ``fit``
        The table that the forest was fitted on, with its rows in the same order.
    metric : str, optional
        As in `oob_importance`, but a classifier's default is "error" or, if a class is rare, "brier". Lower is always
        better, so "auc" gives 1 − AUC.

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
    evaluation = OutOfBagEvaluation.from_arguments(model, X, y, "oob_curve")
    return evaluation.error_curve(evaluation.curve_metric(metric))
