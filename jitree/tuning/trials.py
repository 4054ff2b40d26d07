"""How `tune` measures the error of one set of parameters, which is a *trial*.

A forest is judged on its out-of-bag rows, or on folds. Boosted trees are judged on the held-out rows of their search.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from jitree._progress import Advance
from jitree.data.values import native
from jitree.estimators.boosting_base import BoostedTrees, boost_with, boosting_learner, given_hyperparameters
from jitree.estimators.forest_base import Forest, fit_encoded, forest_settings
from jitree.estimators.kept_columns import n_kept_features
from jitree.growing.boosting.early_stopping import LearningCurve
from jitree.growing.folds import RowPair, row_pairs
from jitree.growing.forest import N_FOLDS, SELDOM_OUT_OF_BAG, bootstrap_for, grow_forest
from jitree.growing.limits import BOOTSTRAP_SHARE, feature_count
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.losses import LOSS_PARAMETERS
from jitree.metrics import Metric, metric_for, weighted_mean
from jitree.model.out_of_bag import OutOfBagRows
from jitree.model.units import exact_unit, unscaled

# A forest's trial grows this many rows times trees, within the two limits below. A small table gets more trees,
# because its error is noisy and its trees are cheap.
_ROWS_TIMES_TREES = 3 << 18
_MIN_TREES = 32
_MAX_TREES = 300
# Only a squared error can be extrapolated to a larger forest. For any other metric, about this many trees should
# predict each row, or `n_estimators` if that is fewer.
_TREES_PER_ROW = 50
_GRID_RATIO = 1.6  # The ratio between neighbouring sizes in a default grid.


def _geometric_grid(start: int, maximum: int) -> list[int]:
    """Whole numbers from 1 to `maximum`, in steps of about equal ratio, that include `start`."""
    sizes = np.rint(start * _GRID_RATIO ** np.arange(-40.0, 40.0))
    in_range = np.clip(sizes, 1, maximum).astype(int).tolist()
    return sorted({*in_range, start})


def _default_forest_grid(forest: Forest, training: Training) -> dict[str, Sequence[Any]]:
    parameters = forest.get_params()
    n_columns = training.features.n_features
    # The grid has the class's default, which is 1 unless it is a survival forest.
    usual_leaf = type(forest).min_samples_leaf  # type: ignore[attr-defined]
    grid: dict[str, Sequence[Any]] = {
        "max_features": _geometric_grid(feature_count(parameters["max_features"], n_columns), n_columns),
        "min_samples_leaf": _geometric_grid(usual_leaf, max(training.n_rows // 10, 1)),
    }
    if forest.bootstrap:
        grid["max_samples"] = [0.25, 0.5, 1.0, 2.0] if forest.replace else [0.2, 0.4, BOOTSTRAP_SHARE, 0.8]
    if parameters.get("algorithm", "cart") == "cart" and "categorical_split" in parameters:
        if (training.features.n_categories > 3).any():  # With up to three, every subset is one against the rest.
            grid["categorical_split"] = ["subset", "one_vs_rest"]
        if training.target.classes:
            grid["criterion"] = ["gini", "entropy"]
    return grid


class Trials(ABC):
    """The trials of a model on one encoded table. They share their seeds, so that chance hardly affects their order."""

    grid: dict[str, Sequence[Any]]  # The default grid.
    resolved_values: dict[str, Any]  # What the model's own parameters, such as None or "sqrt", stand for.
    # These cannot be searched.
    fixed: tuple[str, ...] = ("n_estimators", "categorical_features", "column_types", "class_weight")
    # The search along a parameter stops at an error this many times the lowest. A smaller rise may be noise, with
    # better values beyond it.
    clearly_worse: float = 1.02

    def __init__(self, training: Training, metric: str | None, advance: Advance) -> None:
        self.training = training
        self.advance = advance
        self.weights = training.weights  # What each row weighs in the metric.
        self.metric: Metric = metric_for(metric, training.target)
        self.uses_default_metric = metric is None
        self.unit = exact_unit(training.y)  # Errors are compared in this, so that their squares stay in range.
        self.log: list[dict[str, Any]] = []  # Each trial's parameters and "error".

    @abstractmethod
    def _measure(self, parameters: dict[str, Any]) -> float:
        """Run a trial, and return its error."""

    @abstractmethod
    def finish(self, best: dict[str, Any]) -> None:
        """Fit the model with these parameters."""

    def _metric_on(self, rows: np.ndarray, values: np.ndarray) -> float:
        """The metric of a model's values for some training rows that it did not see."""
        if not len(rows):
            return np.inf
        y = self.training.y[rows]
        weights = None if self.weights is None else self.weights[rows]
        self.metric.check_rows(y, weights, "a fold")
        return self.metric.of(values / self.unit, y / self.unit, weights)

    def in_users_units(self, errors: np.ndarray) -> np.ndarray:
        return unscaled(errors, self.unit, self.metric.unit_power)

    def table(self) -> pd.DataFrame:
        """Return the log, as `tuning_` shows it."""
        table = pd.DataFrame(self.log)
        return table.assign(error=self.in_users_units(table["error"].to_numpy()))

    def error(self, parameters: dict[str, Any]) -> float:
        """The error with these parameters. Each set is measured only once."""
        for entry in self.log:
            if all(entry[name] == value for name, value in parameters.items()):
                return entry["error"]
        error = self._measure(parameters)
        self.log.append({**parameters, "error": error})
        self.advance(1)
        return error


class ForestTrials(Trials):
    """Each trial grows a small forest, and judges it out of bag, or else grows one on each fold."""

    fixed = (*Trials.fixed, "bootstrap")

    def __init__(self, forest: Forest, training: Training, metric: str | None, cv: Any, advance: Advance) -> None:
        training = replace(training, codes={})  # With this cache, the trials code the table only once.
        super().__init__(training, metric, advance)
        self.forest = forest
        self.grid = _default_forest_grid(forest, training)
        self.resolved_values = {
            "max_features": feature_count(forest.max_features, training.features.n_features),
            "max_samples": 1.0 if forest.replace else BOOTSTRAP_SHARE,
        }
        bootstrap = bootstrap_for(training, replace(forest_settings(forest), bootstrap=True))
        assert bootstrap is not None
        self.weights = bootstrap.row_weights(training.target, training.y)
        if cv is None and bootstrap.seldom_out_of_bag(training.target, training.y, SELDOM_OUT_OF_BAG):
            cv = N_FOLDS
        # The final fit must have other seeds, or its own out-of-bag score would be flattered by the search.
        self.seeds = draw_seeds(deepcopy(forest.random_state), self._n_trees(uses_folds=cv is not None)) + 1

        # Each fold is a table to grow on, and its held-out rows as `OutOfBagRows.folds`: none, to judge out of bag.
        self.folds: list[tuple[Training, list[np.ndarray]]] = [(training, [])]
        if cv is not None:
            pairs = row_pairs(training, cv, int(self.seeds[0]))
            self.folds = [(replace(training.take(kept), codes={}), [held_out]) for kept, held_out in pairs]
        self.X_by_row = np.ascontiguousarray(training.X) if isinstance(training.X, np.ndarray) else training.X.tocsr()

    def _n_trees(self, uses_folds: bool) -> int:
        """The size of a trial's forest. Every tree predicts a held-out row, but only some have a row out of bag."""
        affordable = min(max(_ROWS_TIMES_TREES // self.training.n_rows, _MIN_TREES), _MAX_TREES)
        trees_per_row = 0 if self.metric.is_quadratic else min(self.forest.n_estimators, _TREES_PER_ROW)
        if uses_folds:
            return max(affordable // 2, trees_per_row)
        return max(affordable, 2 * trees_per_row)

    def finish(self, best: dict[str, Any]) -> None:
        fit_encoded(self.forest.set_params(**best), self.training, tuning_=self.table())

    def _measure(self, parameters: dict[str, Any]) -> float:
        trial = clone(self.forest).set_params(**parameters, verbose=0)
        errors = []
        for table, held_out in self.folds:
            # Without a fold to judge by, the trial needs out-of-bag rows.
            trial.set_params(bootstrap=self.forest.bootstrap or not held_out)
            unseen = OutOfBagRows(grow_forest(table, forest_settings(trial), self.seeds), held_out)
            if self.metric.is_quadratic:
                errors.append(self._extrapolated_error(unseen))
            else:
                values, tree_counts = unseen.mean(self.X_by_row)
                rows = np.flatnonzero(tree_counts)
                errors.append(self._metric_on(rows, values[rows]))
        return float(np.mean(errors))

    def _extrapolated_error(self, unseen: OutOfBagRows) -> float:
        """The mean squared error, or Brier score, that the forest would have with all its `n_estimators` trees."""
        y = self.training.y[:, :, None] / self.unit
        unseen = unseen._replace(forest=unseen.forest.in_unit(self.unit))
        n_outputs, n_classes = unseen.forest.ensemble.shape
        truth = (y == np.arange(n_classes)) if self.metric.classifies else y
        errors, excesses, is_known = unseen.squared_errors(self.X_by_row, truth, self.forest.n_estimators)
        weights = is_known * self.metric.weights(self.training.y, self.weights)
        if not weights.any():
            return np.inf
        summed_error = weighted_mean(errors - excesses, weights)  # It is summed over the outputs and the classes.
        if self.uses_default_metric:
            return summed_error
        # A named metric is a mean over the outputs, and the Brier score of two classes counts only one of them.
        error_per_output = summed_error / n_outputs
        return error_per_output / 2 if n_classes == 2 else error_per_output


class BoostingTrials(Trials):
    """Each trial is a search with early stopping. They start from the preset that the model would choose by itself."""

    fixed = (
        *(*Trials.fixed, "loss", *LOSS_PARAMETERS, "max_bins"),
        *("monotonic_cst", "interaction_cst", "offset", "category_pairs", "kept_columns"),
    )
    clearly_worse = 1.005

    def __init__(self, model: BoostedTrees, training: Training, metric: str | None, cv: Any, advance: Advance) -> None:
        super().__init__(training, metric, advance)
        pairs: list[RowPair] = []
        if cv is not None:
            seed = int(draw_seeds(deepcopy(model.random_state), 1)[0])
            pairs = row_pairs(training, cv, seed)
        self.model = model
        self.learner = boosting_learner(model, training, pairs)
        best = self._best_curve(model, {})
        self.start = start = best.hyperparameters

        # The grid is in the estimator's units: a number of columns, and the user's scale of L2.
        n_columns = n_kept_features(training.features, self.learner.options)
        n_features = math.ceil(start.max_features * n_columns - 1e-9)  # A rounding error must not add a column.
        l2_unit = self.learner.l2_unit
        l2 = start.l2_regularization * l2_unit
        self.resolved_values = start._asdict() | {"l2_regularization": l2, "max_features": n_features}
        self.resolved_values["learning_rate"] = start.mean_rate(best.best_round)
        central_l2 = start.l2_regularization or 1.0
        l2_values = [central_l2 * 4.0**power * l2_unit for power in range(-2, 4)]
        leaf_counts = _geometric_grid(start.max_leaf_nodes, max(start.max_leaf_nodes, 256))
        self.grid = {
            "max_leaf_nodes": leaf_counts[1:],  # The first is 1, which is no tree.
            "max_features": _geometric_grid(n_features, n_columns),
            "min_samples_leaf": sorted({1, 5, 20, 80, 320, start.min_samples_leaf}),
            "l2_regularization": sorted({l2, *l2_values}),
        }

    @property
    def _uses_own_loss(self) -> bool:
        """Whether the errors are the learner's own, which are in the user's units. A square may not fit in those."""
        is_out_of_range = self.unit != 1 and self.model.loss == "squared_error"
        has_no_folds = self.training.n_weighted < 2
        return (self.uses_default_metric and not is_out_of_range) or has_no_folds

    def in_users_units(self, errors: np.ndarray) -> np.ndarray:
        return errors if self._uses_own_loss else super().in_users_units(errors)

    def _best_curve(self, model: BoostedTrees, defaults: dict[str, Any]) -> LearningCurve:
        """Search with the hyperparameters that the model sets, and with these defaults for the others."""
        given = defaults | given_hyperparameters(model, self.training, self.learner)
        return self.learner.search(given, native(model.n_estimators), advance=lambda amount, note="": None)[0]

    def _measure(self, parameters: dict[str, Any]) -> float:
        trial = clone(self.model).set_params(**parameters)
        defaults = self.start._asdict()
        del defaults["learning_rate"], defaults["rate_growth"]  # The schedule follows the trial's own parameters.
        curve = self._best_curve(trial, defaults)
        n_rounds = curve.best_round if trial.n_estimators is None else len(curve.losses)
        if self._uses_own_loss:
            return self.learner.held_out_loss(curve, n_rounds)
        predictions = self.learner.held_out_predictions(curve.hyperparameters, n_rounds)
        return float(np.mean([self._metric_on(rows, values) for rows, values in predictions]))

    def finish(self, best: dict[str, Any]) -> None:
        boost_with(self.model.set_params(**best), self.training, self.learner, tuning_=self.table())
