"""How `tune` judges one set of parameters: a forest's on rows that its trees did not see, boosted trees' on folds."""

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
from jitree.growing.boosting.learner import Outcome
from jitree.growing.folds import RowPair, row_pairs
from jitree.growing.forest import N_FOLDS, SELDOM_OUT_OF_BAG, bootstrap_for, grow_forest
from jitree.growing.limits import BOOTSTRAP_SHARE, feature_count
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Training
from jitree.losses import LOSS_PARAMETERS
from jitree.metrics import Metric, check_movable, metric_for, weighted_mean
from jitree.model.out_of_bag import OutOfBagRows

_ROWS_PER_TRIAL = 3 << 18  # rows times trees: a small table's error is noisy, and its trees are cheap
_FEWEST_TREES = 32
_MOST_TREES = 300
_ANSWERS = 50  # for a row, where no formula says what more would do
_STEP = 1.6  # between neighbouring sizes


def _ladder(start: int, most: int) -> list[int]:
    """Whole numbers from 1 to `most`, in steps of about equal ratio, that include `start`."""
    return sorted({*np.clip(np.rint(start * _STEP ** np.arange(-40.0, 40.0)), 1, most).astype(int).tolist(), start})


def _default_grid(forest: Forest, training: Training) -> dict[str, Sequence[Any]]:
    given = forest.get_params()
    n_columns = training.features.n_features
    grid: dict[str, Sequence[Any]] = {
        "max_features": _ladder(feature_count(given["max_features"], n_columns), n_columns),
        "min_samples_leaf": _ladder(1, max(training.n_rows // 10, 1)),
    }
    if forest.bootstrap:
        grid["max_samples"] = [0.25, 0.5, 1.0, 2.0] if forest.replace else [0.2, 0.4, BOOTSTRAP_SHARE, 0.8]
    if given.get("algorithm", "cart") == "cart" and "categorical_split" in given:
        if (training.features.n_categories > 3).any():
            grid["categorical_split"] = ["subset", "one_vs_rest"]
        if training.target.classes:
            grid["criterion"] = ["gini", "entropy"]
    return grid


class Trials(ABC):
    """Models on one encoded table. They share their seeds, so that their errors differ by little but merit."""

    grid: dict[str, Sequence[Any]]  # the default
    meant: dict[str, Any]  # the values that the model's own stand for
    fixed: tuple[str, ...] = ("n_estimators", "categorical_features", "class_weight")
    clearly_worse: float = 1.02  # an error within this ratio of the lowest may be noise, with better values beyond it

    def __init__(self, training: Training, metric: str | None, advance: Advance) -> None:
        self.training = training
        self.advance = advance
        self.weights = training.weights
        self._has_warned = False
        self.metric: Metric = metric_for(metric, training.target.classes is not None, training.y.shape[1])
        self.is_default = metric is None
        self.log: list[dict[str, Any]] = []

    @abstractmethod
    def _measure(self, parameters: dict[str, Any]) -> float: ...

    @abstractmethod
    def finish(self, best: dict[str, Any]) -> None:
        """Fit the model with these parameters."""

    def _judge(self, rows: np.ndarray, values: np.ndarray) -> float:
        y = self.training.y[rows]
        weights = None if self.weights is None else self.weights[rows]
        if not len(rows):
            return np.inf
        self.metric.check_rows(y, weights, "a fold")
        self._has_warned = self._has_warned or check_movable(self.metric, self.training.target, values, y, weights)
        return self.metric.of(values, y, weights)

    def error(self, parameters: dict[str, Any]) -> float:
        for entry in self.log:
            if all(entry[name] == value for name, value in parameters.items()):
                return entry["error"]
        self.log.append({**parameters, "error": self._measure(parameters)})
        self.advance(1)
        return self.log[-1]["error"]


class ForestTrials(Trials):
    fixed = (*Trials.fixed, "bootstrap")

    def __init__(self, forest: Forest, training: Training, metric: str | None, cv: Any, advance: Advance) -> None:
        super().__init__(training := replace(training, codes={}), metric, advance)
        self.forest, self.grid = forest, _default_grid(forest, training)
        self.meant = {"max_features": feature_count(forest.max_features, training.features.n_features)}
        self.meant["max_samples"] = 1.0 if forest.replace else BOOTSTRAP_SHARE
        bootstrap = bootstrap_for(training, replace(forest_settings(forest), bootstrap=True))
        assert bootstrap is not None
        self.weights = bootstrap.row_weights(training.target, training.y)
        if cv is None and bootstrap.always_drawn(training.target, training.y, SELDOM_OUT_OF_BAG):
            cv = N_FOLDS
        n_trees = min(max(_ROWS_PER_TRIAL // training.n_rows, _FEWEST_TREES), _MOST_TREES)
        n_answers = 0 if self.metric.is_quadratic else min(forest.n_estimators, _ANSWERS)
        n_trees = max(n_trees, 2 * n_answers) if cv is None else max(n_trees // 2, n_answers)
        self.seeds = draw_seeds(deepcopy(forest.random_state), n_trees) + 1  # the last fit's own score stays honest
        pairs: list[RowPair] = [] if cv is None else row_pairs(training, cv, int(self.seeds[0]))
        self.folds = [(replace(training.take(kept), codes={}), [held]) for kept, held in pairs] or [(training, [])]
        self.rows = np.ascontiguousarray(training.X) if isinstance(training.X, np.ndarray) else training.X.tocsr()

    def finish(self, best: dict[str, Any]) -> None:
        fit_encoded(self.forest.set_params(**best), self.training, tuning_=pd.DataFrame(self.log))

    def _measure(self, parameters: dict[str, Any]) -> float:
        trial = clone(self.forest).set_params(**parameters, verbose=0)
        errors = []
        for part, held in self.folds:
            # Without a fold to judge by, the trial needs out-of-bag rows.
            settings = forest_settings(trial.set_params(bootstrap=self.forest.bootstrap or not held))
            bags = OutOfBagRows(grow_forest(part, settings, self.seeds), held)
            if self.metric.is_quadratic:
                errors.append(self._with_all_trees(bags))
            else:
                values, counts = bags.mean(self.rows)
                errors.append(self._judge(rows := np.flatnonzero(counts), values[rows]))
        return float(np.mean(errors))

    def _with_all_trees(self, bags: OutOfBagRows) -> float:
        """The mean squared error, or Brier score, that the forest would have with all its trees."""
        y = self.training.y[:, :, None]
        n_outputs, n_classes = bags.forest.ensemble.shape
        truth = y == np.arange(n_classes) if self.metric.classifies else y
        errors, excesses, is_known = bags.squared_errors(self.rows, truth, self.forest.n_estimators)
        if not (weights := is_known * self.metric.weights(self.training.y, self.weights)).any():
            return np.inf
        total = weighted_mean(errors - excesses, weights)
        return total if self.is_default else total / n_outputs / (1 + (n_classes == 2))


class BoostingTrials(Trials):
    """The search starts from the recipe that the model would choose by itself."""

    fixed = (*Trials.fixed, "loss", *LOSS_PARAMETERS, "max_bins", "monotonic_cst")
    clearly_worse = 1.005

    def __init__(self, model: BoostedTrees, training: Training, metric: str | None, cv: Any, advance: Advance) -> None:
        super().__init__(training, metric, advance)
        pairs = [] if cv is None else row_pairs(training, cv, int(draw_seeds(deepcopy(model.random_state), 1)[0]))
        self.model, self.learner = model, boosting_learner(model, training, pairs)
        self.chosen = self._search(model, {}).recipe
        unit = self.learner.l2_unit
        penalty = self.chosen.l2_regularization or 1.0
        n_columns = training.features.n_features
        self.meant = self.chosen._asdict() | {"l2_regularization": self.chosen.l2_regularization * unit}
        self.meant["max_features"] = n_features = math.ceil(self.chosen.max_features * n_columns - 1e-9)
        self.grid = {
            "max_leaf_nodes": _ladder(self.chosen.max_leaf_nodes, max(self.chosen.max_leaf_nodes, 256))[1:],
            "max_features": _ladder(n_features, n_columns),
            "min_samples_leaf": sorted({1, 5, 20, 80, 320, self.chosen.min_samples_leaf}),
            "l2_regularization": sorted(
                {self.meant["l2_regularization"], *(penalty * 4.0**k * unit for k in range(-2, 4))}
            ),
        }

    def _search(self, model: BoostedTrees, others: dict[str, Any]) -> Outcome:
        given = others | given_hyperparameters(model, self.training, self.learner.l2_unit)
        return self.learner.search(given, native(model.n_estimators), lambda amount, note="": None)[0]

    def _measure(self, parameters: dict[str, Any]) -> float:
        trial = clone(self.model).set_params(**parameters)
        found = self._search(trial, self.chosen._asdict())
        n_rounds = found.best_round if trial.n_estimators is None else len(found.losses)
        if self.is_default or self.training.n_weighted < 2:
            return float(self.learner.scaling.reported(found.losses[n_rounds - 1, 1]))
        return float(np.mean([self._judge(*fold) for fold in self.learner.held_out(found.recipe, n_rounds)]))

    def finish(self, best: dict[str, Any]) -> None:
        boost_with(self.model.set_params(**best), self.training, self.learner, tuning_=pd.DataFrame(self.log))
