"""`select_features`: which columns matter more than shuffled copies of them do."""

from numbers import Real

import numpy as np
import pandas as pd

from jitree._arguments import check_count
from jitree._hints import ArrayLike, Seed, TableLike
from jitree._progress import notices
from jitree.estimators.base import read_training
from jitree.estimators.forest_base import Forest, forest_settings
from jitree.explain.out_of_bag import OutOfBag
from jitree.explain.shadows import forests_with_shadows
from jitree.metrics import Metric, MetricName, metric_for
from jitree.model.fitted import Estimator


def _rises(judged: OutOfBag, metric: Metric, seed: int) -> np.ndarray:
    """Trees are judged singly where the metric allows: a small forest's own rise is mostly noise."""
    inputs = np.arange(judged.bags.forest.schema.n_columns, dtype=np.int32)
    return judged.rises(metric, seed, inputs, by_tree=not metric.ranks)[:, 0]


def _surprise(rises: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Each column's rise on the scale of its own copies', since chance moves a column of many values further."""
    spread = np.sqrt((variances := copies.var(axis=0)) + variances.mean() / 4)
    return (rises - copies.mean(axis=0)) / np.where(spread > 0, spread, 1.0)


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
        As in `oob_importance`; by default "brier" or "squared_error".
    random_state : int, RandomState or None, default=0
        Decides the shuffles and the trees.

    Returns
    -------
    DataFrame
        Indexed by column, with its ``importance``, which is the rise in a tree's out-of-bag metric when it is shuffled;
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
    measure = metric_for(metric, training.target.classes is not None, training.y.shape[1])
    forests = forests_with_shadows(training, forest_settings(forest), forest.n_estimators, n_repeats, random_state)
    rises = [_rises(judged, measure, repeat) for repeat, judged in enumerate(forests)]
    own, copies = np.hsplit(np.array(rises), 2)
    best = np.array([_surprise(each, np.delete(copies, repeat, 0)).max() for repeat, each in enumerate(copies)])
    p_values = (1 + np.sum(best[:, None] >= _surprise(own.mean(axis=0), copies), axis=0)) / (n_repeats + 1)
    found = {"importance": own.mean(axis=0), "p_value": p_values, "selected": p_values <= alpha}
    return pd.DataFrame(found, training.features.inputs.index)
