"""Evaluating a forest on its own training table, with each row predicted by the trees for which it was out of bag."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._cached import cached_property
from jitree._progress import notices, progress
from jitree.data.suspicions import check_order
from jitree.estimators.forest_base import forest_settings
from jitree.explain.feature_views import by_feature
from jitree.explain.training_table import as_trained
from jitree.growing.forest import ForestSettings, rows_to_judge_by
from jitree.metrics import ERROR, Metric, has_rare_class, importance_metric, metric_for, weighted_mean
from jitree.model.fitted import FittedModel, ModelLike, fitted_forest
from jitree.model.pipelines import unwrap


class OutOfBagPredictions(NamedTuple):
    rows: np.ndarray  # The positions of the rows that at least one tree left out.
    values: np.ndarray  # For each of those rows, the mean of those trees' values.
    n_trees: np.ndarray  # For each of those rows, the number of those trees.


class OutOfBagEvaluation:
    """A forest with the features X and the encoded targets y of its training table.

    The forest and X are those that `as_trained` gives.

    `forest` and `y` are both divided by `unit`. If weights put a class in nearly every bootstrap, `forest` holds other
    trees than the given ones: see `rows_to_judge_by`.
    """

    def __init__(self, forest: FittedModel, settings: ForestSettings, X: Any, y: np.ndarray, unit: float = 1.0) -> None:
        self.X = X.tocsr() if sparse.issparse(X) else X
        self.y = y / unit
        oob_rows = rows_to_judge_by(forest, settings, X, y)
        self.forest = oob_rows.forest.in_unit(unit)
        self.oob_rows = oob_rows._replace(forest=self.forest)
        bootstrap = forest.sampling.bootstrap
        assert bootstrap is not None
        # Rows count equally, unless the user asked for class weights.
        self.weights = None if settings.class_weight is None else bootstrap.row_weights(forest.target, y)

    @classmethod
    def from_arguments(cls, model: ModelLike, X: Any, y: Any, caller: str) -> "OutOfBagEvaluation":
        """Check and encode what the user passed to the public function `caller`."""
        estimator, X = unwrap(model, X, y)
        estimator = copy(estimator)  # A refit on another thread cannot change the copy.
        forest = fitted_forest(estimator, caller)
        check_order(X, y=y)
        forest, X = forest.with_texts_of(X)
        inputs, targets, _ = forest.encode_labelled(X, y)
        with notices(forest.verbose):
            forest, features = as_trained(forest, inputs, targets, caller)
            return cls(forest, forest_settings(estimator), features, targets)

    def by_feature(self) -> "OutOfBagEvaluation":
        """Return this evaluation with the forest's features as its inputs, so that each is shuffled by itself."""
        evaluation = copy(self)
        evaluation.forest = by_feature(self.forest)
        return evaluation

    def in_unit(self, unit: float) -> "OutOfBagEvaluation":
        """Return this evaluation as if its regression targets were divided by `unit`."""
        if unit == 1:
            return self
        evaluation = copy(self)
        vars(evaluation).pop("predictions", None)
        evaluation.y = self.y / unit
        evaluation.forest = self.forest.in_unit(unit)
        evaluation.oob_rows = self.oob_rows._replace(forest=self.oob_rows.forest.in_unit(unit))
        return evaluation

    def metric(self, name: Any) -> Metric:
        """Return the metric of this name, or the default for None."""
        return metric_for(name, self.forest.target)

    def curve_metric(self, name: Any) -> Metric:
        """Do as `metric`, but if no class is rare, default to the error rate, which ends at 1 - `oob_score_`."""
        counts_errors = name is None and self.forest.classifies and not has_rare_class(self.y)
        return ERROR if counts_errors else self.metric(name)

    def importance_metric(self, name: Any) -> Metric:
        """Do as `metric`, for shuffling columns."""
        if name is not None or not self.forest.classifies:
            return self.metric(name)  # This spares the predictions.
        rows, values, _ = self.predictions
        return importance_metric(name, self.forest.target, values, self.y[rows])

    @cached_property
    def predictions(self) -> OutOfBagPredictions:
        with notices(self.forest.verbose):
            values, n_trees = self.oob_rows.mean(self.X)
        rows = np.flatnonzero(n_trees)
        return OutOfBagPredictions(rows, values[rows], n_trees[rows])

    def targets_and_weights(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        weights = None if self.weights is None else self.weights[rows]
        return self.y[rows], weights

    def error_curve(self, metric: Metric) -> pd.Series:
        """Return the metric of the first 1, 2, ... trees, over the rows that at least one of those left out."""
        forest = self.forest
        n_trees = len(forest.trees)
        n_rows = len(self.y)
        # Over the trees so far, each row has a sum of values, a count of trees, and the loss of their mean.
        totals = np.zeros((n_rows, *forest.ensemble.shape))
        counts = np.zeros(n_rows)
        losses = np.zeros(n_rows)
        errors = []
        with progress(n_trees, "out-of-bag curve", "tree", forest.verbose) as advance:
            for rows, values in self.oob_rows.answers(self.X):
                totals[rows] += values
                counts[rows] += 1
                predicted = np.flatnonzero(counts)
                # If the metric compares rows, a tree changes even the losses of rows that it drew.
                changed = predicted if metric.compares_rows else rows
                if len(changed):
                    means = totals[changed] / counts[changed, None, None]
                    losses[changed] = metric.losses(means, *self.targets_and_weights(changed))
                weights = metric.weights(*self.targets_and_weights(predicted))
                errors.append(weighted_mean(losses[predicted], weights))
                advance(1)
        return pd.Series(errors, pd.RangeIndex(1, n_trees + 1, name="n_trees"), name="error")
