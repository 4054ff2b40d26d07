"""`permutation_importance`, the public function that measures any model's columns on held-out rows."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._hints import ArrayLike, Seed, TableLike
from jitree._progress import notices
from jitree.data.suspicions import check_order
from jitree.data.weights import row_weights
from jitree.explain.feature_views import By, goes_by_feature, seen_by
from jitree.explain.inputs import input_groups
from jitree.explain.shuffling import Measure, shuffled_rises
from jitree.growing.seeds import draw_seeds
from jitree.metrics import MetricName
from jitree.model.fitted import ModelLike, fitted_predictor
from jitree.model.pipelines import as_one_model, unwrap
from jitree.model.units import exact_unit, unscaled
from jitree.model.wrappers import opened


def _weighted_rows(inputs: Any, y: np.ndarray, weights: np.ndarray | None) -> tuple[Any, np.ndarray, np.ndarray]:
    """Leave out the rows that have no weight, so that they do not lend their values to others."""
    if weights is None:
        return inputs, y, np.ones(len(y))
    rows = np.flatnonzero(weights)
    table = inputs.tocsr() if sparse.issparse(inputs) else inputs
    return table[rows], y[rows], weights[rows]


def _members(group_of_input: np.ndarray) -> list[list[int]]:
    """Return the inputs of each group."""
    members: list[list[int]] = [[] for _ in range(group_of_input.max() + 1)]
    for position, group in enumerate(group_of_input.tolist()):
        members[group].append(position)
    return members


def permutation_importance(
    model: ModelLike,
    X: TableLike,
    y: ArrayLike,
    *,
    metric: MetricName | None = None,
    sample_weight: ArrayLike | None = None,
    column_groups: Mapping[Hashable, Iterable[Hashable]] | None = None,
    random_state: Seed = 0,
    by: By = "column",
) -> pd.DataFrame:
    """How much a model's error on held-out rows grows when one column is shuffled among them.

    Parameters
    ----------
    model : a fitted jitree model
        A tree, a forest or boosted trees; or a Pipeline or search that ends in one.
    X, y : as in ``fit``
        Rows that the model was not fitted on. Its training rows would show what it has memorised too.
    metric : str, optional
        As in `oob_importance`, with the same default. A boosted regressor's default is its own loss.
    sample_weight : array-like of shape (rows,), optional
        What each row counts for in the error.
    column_groups : dict, optional
        Lists of columns to shuffle together, by name, such as those that say much the same. Each list has one row of
        the result, in the place of its first column.
    random_state : int, RandomState or None, default=0
        Decides the shuffles. A table of up to 10,000 rows is shuffled several times.
    by : {"column", "feature"}, default="column"
        "feature" shows each feature that ``columns_`` lists, such as a date's time of day, in place of each column.

    Returns
    -------
    DataFrame
        Indexed by column, in the table's order, with the ``mean`` rise and its standard error over the rows, ``std``.

    Examples
    --------
    >>> import jitree
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = jitree.BoostedTreesRegressor(random_state=0).fit(X[::2], y[::2])
    >>> sorted(jitree.permutation_importance(model, X[1::2], y[1::2])["mean"].nlargest(2).index)
    ['bmi', 's5']
    """
    check_order(X, y=y, sample_weight=sample_weight)
    if goes_by_feature(by):
        model, X = unwrap(model, X)
    fitted_predictor(opened(model).estimator, "permutation_importance")
    fitted = as_one_model(model, X, "permutation_importance")
    fitted, X = fitted.with_texts_of(X)
    inputs, targets, kept = fitted.encode_labelled(X, y)
    inputs, targets, weights = _weighted_rows(inputs, targets, row_weights(kept.of(sample_weight), len(targets)))
    if len(targets) < 2:
        raise ValueError(f"permutation_importance needs two rows or more to shuffle, but has {len(targets)}.")
    if fitted.classifies and (targets < 0).all():
        raise ValueError("y has none of the model's classes.")
    fitted, inputs = seen_by(by, fitted, inputs)
    group_of_input, labels = input_groups(fitted, column_groups)

    unit = exact_unit(np.append(targets, fitted.typical_values))
    fitted = fitted.in_unit(unit)
    targets = targets / unit
    random = np.random.default_rng(draw_seeds(random_state, 1))
    with notices(fitted.verbose):
        values = fitted.values(fitted.features.apply(inputs))
        measure = Measure.named(metric, fitted, values, targets, unit)
        measure.metric.check_rows(targets, None, "y")
        rises = shuffled_rises(fitted, inputs, values, targets, weights, measure, _members(group_of_input), random)
    return pd.DataFrame(unscaled(rises, unit, measure.unit_power), labels, ["mean", "std"])
