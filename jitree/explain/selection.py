"""`select_features`: a permutation test of each input's importance against that of shadow features, as in Boruta.

Each repeat grows a forest on the table and fresh shadows, and measures the permutation importance of both. An input's
mean importance is then compared with the best shadow of each repeat. Taking the best corrects the p-values for the
number of inputs, as in the max-T test of Westfall and Young.
"""

from itertools import chain
from numbers import Real

import numpy as np
import pandas as pd

from jitree._arguments import check_count
from jitree._hints import ArrayLike, Seed, TableLike
from jitree._progress import notices
from jitree.estimators.base import read_training
from jitree.estimators.forest_base import Forest, forest_settings
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.explain.permutation_importance import metric_rises
from jitree.explain.shadows import forests_with_shadows
from jitree.metrics import Metric, MetricName
from jitree.model.fitted import Estimator
from jitree.model.units import exact_unit, unscaled

# This share of the shadows' mean variance is added to each one's own, so that one that barely varies inflates no score.
_POOLED_VARIANCE_SHARE = 0.25


def _importances(evaluation: OutOfBagEvaluation, metric: Metric, seed: int) -> np.ndarray:
    """Return the permutation importance of each input, and then of each shadow."""
    one_group_each = np.arange(evaluation.forest.schema.n_columns, dtype=np.int32)
    # The trees are scored singly for any metric but the AUC, because a small forest's own rise is mostly noise.
    return metric_rises(evaluation, metric, seed, one_group_each, by_tree=not metric.is_auc)[:, 0]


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
    forest: Estimator,
    X: TableLike,
    y: ArrayLike,
    *,
    alpha: float = 0.05,
    n_repeats: int = 39,
    metric: MetricName | None = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Test each column's importance against that of shuffled copies of all the columns.

    Each repeat adds fresh copies, and grows a forest: of fewer trees if the table is large. A column is compared with
    the best of the copies, so the p-values are corrected for the number of columns. Rows must be independent.

    Parameters
    ----------
    forest : a jitree forest
        Fitted or not; it gives the parameters, and is left as it is.
    X, y : as in its ``fit``
        The rows.
    alpha : float, default=0.05
        The chance allowed that any column which has nothing to do with y is selected.
    n_repeats : int, default=39
        The lowest p-value is 1 / (n_repeats + 1).
    metric : str, optional
        As in `oob_importance`, with the same default.
    random_state : int, RandomState or None, default=0
        Decides the shuffles and the trees.

    Returns
    -------
    DataFrame
        Indexed by column, with its ``importance``, which is the rise in the out-of-bag metric when it is shuffled;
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
    if not isinstance(forest, Forest):
        raise TypeError(f"select_features needs a jitree forest, not {type(forest).__name__}.")
    with notices(forest.verbose):
        training = read_training(forest, X, y)

    evaluations = forests_with_shadows(training, forest_settings(forest), forest.n_estimators, n_repeats, random_state)
    first = next(evaluations)
    chosen_metric = first.importance_metric(metric)
    unit = exact_unit(training.y)  # The variance of a squared error is a fourth power of the targets.
    by_repeat = [
        _importances(evaluation.in_unit(unit), chosen_metric, repeat)
        for repeat, evaluation in enumerate(chain([first], evaluations))
    ]
    input_importances, shadow_importances = np.hsplit(np.array(by_repeat), 2)
    importances = input_importances.mean(axis=0)
    p_values = _p_values(importances, shadow_importances)
    importances = unscaled(importances, unit, chosen_metric.unit_power)
    table = {"importance": importances, "p_value": p_values, "selected": p_values <= alpha}
    return pd.DataFrame(table, training.features.inputs.index)
