"""Boosted trees for classes and for numbers."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from jitree._hints import TableLike
from jitree.estimators.base import Classifier, Regressor
from jitree.estimators.boosting_base import BoostedTrees
from jitree.estimators.parameters import parameters
from jitree.growing.boosting.losses import RegressionLossName


@parameters
class _LogLossOptions:
    loss: Literal["log_loss"] = "log_loss"
    class_weight: dict[Any, Any] | Literal["balanced"] | None = None


@parameters
class _RegressionLossOptions:
    loss: RegressionLossName = "squared_error"
    quantile: float = 0.5
    power: float = 1.5


@parameters
class BoostedTreesClassifier(Classifier, BoostedTrees, _LogLossOptions):
    """Gradient-boosted trees for classes, which find their own size. They are usually jitree's most accurate model.

    Unlike jitree's other trees, these cut numbers only between bins, of which a column has at most 255. Each round adds
    one tree or, for more than two classes, one for each.

    See Also
    --------
    RandomForestClassifier : Quicker to fit, with exact splits and out-of-bag diagnostics.
    from_lightgbm, from_xgboost, from_sklearn : Another library's booster as one of these.

    Examples
    --------
    >>> import jitree
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = jitree.BoostedTreesClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """What `predict_proba` would give after each round.

        Parameters
        ----------
        X : as in `predict`
            The rows.

        Returns
        -------
        iterator of ndarray
            ``n_estimators_`` of them.
        """
        model, stages = self._staged_values(X)
        return map(model.target.probabilities, stages)


@parameters
class BoostedTreesRegressor(Regressor, BoostedTrees, _RegressionLossOptions):
    """Gradient-boosted trees for numbers, which find their own size. They are usually jitree's most accurate model.

    Unlike jitree's other trees, these cut numbers only between bins, of which a column has at most 255.

    See Also
    --------
    RandomForestRegressor : Quicker to fit, with exact splits and out-of-bag diagnostics.
    from_lightgbm, from_xgboost, from_sklearn : Another library's booster as one of these.

    Examples
    --------
    >>> import jitree
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = jitree.BoostedTreesRegressor(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """
