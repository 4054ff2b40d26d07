"""`select_features`: a permutation test of each input's importance against that of shadow features, as in Boruta.

Each repeat fits a model on the table and fresh shadows, and measures the permutation importance of both. An input's
mean importance is then compared with the best shadow of each repeat. Taking the best corrects the p-values for the
number of inputs, as in the max-T test of Westfall and Young.
"""

from collections.abc import Iterator
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree._arguments import check_count
from jitree._hints import ArrayLike, Seed, TableLike
from jitree._progress import notices
from jitree.data.features import FeatureMap
from jitree.estimators.base import read_training
from jitree.estimators.boosting_base import BoostedTrees
from jitree.estimators.forest_base import Forest, forest_settings
from jitree.estimators.offsets import position_of_offset
from jitree.explain.feature_views import by_feature
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.explain.oob_permutation import metric_rises
from jitree.explain.shadows import boosters_with_shadows, forests_with_shadows
from jitree.explain.shuffling import Measure, shuffled_rises
from jitree.growing.training import Training
from jitree.metrics import MetricName
from jitree.model.fitted import FittedModel, ModelLike
from jitree.model.pipelines import output_names
from jitree.model.units import exact_unit, unscaled
from jitree.model.wrappers import opened, with_transformers_refitted

# This share of the shadows' mean variance is added to each one's own, so that one that barely varies inflates no score.
_POOLED_VARIANCE_SHARE = 0.25


class _Repeats(NamedTuple):
    """The permutation importances, shaped (repeats, inputs and then shadows), in some unit to the given power."""

    importances: np.ndarray
    unit_power: float


def _out_of_bag_repeats(evaluations: Iterator[OutOfBagEvaluation], metric_name: Any, unit: float) -> _Repeats:
    first = next(evaluations)
    metric = first.importance_metric(metric_name)
    one_group_each = np.arange(first.forest.schema.n_columns, dtype=np.int32)
    # The trees are scored singly unless the metric compares rows, because a small forest's own rise is mostly noise.
    by_repeat = [
        metric_rises(evaluation.in_unit(unit), metric, repeat, one_group_each, by_tree=not metric.compares_rows)[:, 0]
        for repeat, evaluation in enumerate(chain([first], evaluations))
    ]
    return _Repeats(np.array(by_repeat), metric.unit_power)


def _features_by_input(features: FeatureMap) -> list[list[int]]:
    groups: list[list[int]] = [[] for _ in range(features.inputs.n_columns)]
    for position, feature in enumerate(features):
        for source in feature.sources:
            groups[source].append(position)
    return groups


def _held_out_repeats(fits: Iterator[tuple[FittedModel, Training]], metric_name: Any, unit: float) -> _Repeats:
    random = np.random.default_rng(0)
    measure = None
    by_repeat = []
    for model, held_out in fits:
        view = by_feature(model.in_unit(unit))  # The held-out rows have features, not inputs.
        X = held_out.X
        y = held_out.y / unit
        weights = np.ones(len(y)) if held_out.weights is None else held_out.weights
        values = view.values(X)
        measure = measure or Measure.named(metric_name, view, values, y, unit)
        measure.metric.check_rows(y, weights, "a set of held-out rows")
        groups = _features_by_input(model.features)
        by_repeat.append(shuffled_rises(view, X, values, y, weights, measure, groups, random, most_repeats=1)[:, 0])
    assert measure
    return _Repeats(np.array(by_repeat), measure.unit_power)


def _z_scores(importances: np.ndarray, shadow_importances: np.ndarray) -> np.ndarray:
    """Standardise each input's importance by those of its own shadows, which are shaped (repeats, inputs).

    Each input needs its own scale, because the importance of a column with many values varies more by chance.
    """
    variances = shadow_importances.var(axis=0)
    spreads = np.sqrt(variances + variances.mean() * _POOLED_VARIANCE_SHARE)
    return (importances - shadow_importances.mean(axis=0)) / np.where(spreads > 0, spreads, 1.0)


def _p_values(importances: np.ndarray, shadow_importances: np.ndarray) -> np.ndarray:
    """Return (1 + k) / (1 + repeats) for each input, where the best shadow scored at least as high in k repeats."""
    n_repeats = len(shadow_importances)
    best_shadow_scores = np.empty(n_repeats)
    for repeat in range(n_repeats):
        # Like a real input, a shadow is left out of the mean and the variance by which it is standardised.
        other_repeats = np.delete(shadow_importances, repeat, axis=0)
        best_shadow_scores[repeat] = _z_scores(shadow_importances[repeat], other_repeats).max()
    scores = _z_scores(importances, shadow_importances)
    n_as_high = np.sum(best_shadow_scores[:, None] >= scores, axis=0)
    return (1 + n_as_high) / (n_repeats + 1)


def select_features(
    forest: ModelLike,
    X: TableLike,
    y: ArrayLike,
    *,
    alpha: float = 0.05,
    n_repeats: int = 39,
    metric: MetricName | None = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Test each column's importance against that of shuffled copies of all the columns.

    Each repeat adds fresh copies, and fits a model. A forest is judged out of bag, and boosted trees on a third of the
    rows, held out. A column is compared with the best of the copies, so the p-values are corrected for the number of
    columns. Rows must be independent.

    Parameters
    ----------
    forest : a jitree forest or boosted trees
        Fitted or not; it gives the parameters, and is left as it is.
    X, y : as in its ``fit``
        The rows.
    alpha : float, default=0.05
        The chance allowed that any column which has nothing to do with y is selected.
    n_repeats : int, default=39
        The lowest p-value is 1 / (n_repeats + 1).
    metric : str, optional
        As in `permutation_importance`, with the same default.
    random_state : int, RandomState or None, default=0
        Decides the shuffles and the trees.

    Returns
    -------
    DataFrame
        Indexed by column, with its ``importance``, which is the rise in the metric when it is shuffled;
        its ``p_value``; and whether it is ``selected``.

    Examples
    --------
    >>> import numpy as np, jitree
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> jitree.select_features(jitree.RandomForestRegressor(), X, X[:, 0] + X[:, 2])["selected"].tolist()
    [True, False, True, False]
    """
    check_count("n_repeats", n_repeats, 3, optional=False)
    if not (isinstance(alpha, Real) and 1 / (n_repeats + 1) <= alpha < 1):
        raise ValueError(f"alpha must be below 1, and at least 1 / (n_repeats + 1); got {alpha!r}.")
    wrapper, X = with_transformers_refitted(forest, X, y)
    inside = opened(wrapper)
    forest = inside.estimator
    if not isinstance(forest, Forest | BoostedTrees):
        raise TypeError(f"select_features needs a jitree forest or boosted trees, not {type(forest).__name__}.")
    with notices(forest.verbose):
        training = read_training(forest, X, y)
        unit = exact_unit(training.y)  # The variance of a squared error is a fourth power of the targets.
        if isinstance(forest, Forest):
            settings = forest_settings(forest)
            forests = forests_with_shadows(training, settings, forest.n_estimators, n_repeats, random_state)
            repeats = _out_of_bag_repeats(forests, metric, unit)
        else:
            repeats = _held_out_repeats(boosters_with_shadows(training, forest, n_repeats, random_state), metric, unit)

    input_importances, shadow_importances = np.hsplit(repeats.importances, 2)
    importances = input_importances.mean(axis=0)
    p_values = _p_values(importances, shadow_importances)
    is_selected = p_values <= alpha
    if isinstance(forest, BoostedTrees) and forest.offset is not None:
        is_selected[position_of_offset(forest.offset, training)] = True  # The model cannot do without it.
    importances = unscaled(importances, unit, repeats.unit_power)
    table = {"importance": importances, "p_value": p_values, "selected": is_selected}
    inputs = training.features.inputs
    names = None if inputs.named else output_names(inside)
    return pd.DataFrame(table, pd.Index(names, name=inputs.index.name) if names else inputs.index)
