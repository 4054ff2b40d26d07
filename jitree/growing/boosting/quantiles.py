"""Fitting one quantile or several.

Pinball loss alone learns slowly, since its gradient says only on which side a row lies, and it overfits the few rows
beyond a level. So a *location* model under Huber loss comes first, and gives each row a cross-fitted prediction. Then,
for each level:

1. a multiple of the location is taken, that of a linear quantile regression on those predictions;
2. boosting under pinball loss learns what that leaves, such as a spread that changes from row to row;
3. the base score moves until the level covers its share of cross-fitted predictions, as in conformal prediction.

A level's margin has its multiple of the location's trees, and then its own. The model sorts its levels' margins.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from jitree._progress import Advance
from jitree.growing.boosting.early_stopping import LearningCurve
from jitree.growing.boosting.huber import huber_loss_for
from jitree.growing.boosting.hyperparameters import Hyperparameters
from jitree.growing.boosting.learner import BoostedFit, BoostingLearner
from jitree.growing.boosting.options import BoostingProblem
from jitree.growing.boosting.scaling import check_training_targets
from jitree.growing.training import Training
from jitree.losses import QuantileLoss
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.levels import target_under
from jitree.model.notes import take_notes
from jitree.model.pooled import PooledEnsemble
from jitree.model.pooled_trees import empty_tree_like, with_one_pool
from jitree.model.stages import Levels, OutputStages

_OWN_SHARE = 1 / 3  # Of a given number of rounds, each level has this share, and the location has the rest.
_STEEPEST_SLOPE = 10.0
_MOST_SAMPLE_ROWS = 20_000  # So many rows decide a slope, and give the history of a model's rounds.


class _LocationFit(NamedTuple):
    """The trees that all the levels start from, and what they add to the rows that they were not fitted to."""

    trees: Sequence[FlatTree]
    rates: np.ndarray
    cross_fitted: np.ndarray  # for the training rows
    of_validation: np.ndarray | float


class _Level(NamedTuple):
    fit: BoostedFit
    trees: list[FlatTree]  # the location's, and then its own
    base_score: float


def _sample_of(table: Training) -> np.ndarray:
    """Return some evenly spaced rows that have weight."""
    rows = np.flatnonzero(table.has_weight)
    return rows[:: math.ceil(len(rows) / _MOST_SAMPLE_ROWS)]


def _weights_of(table: Training, rows: np.ndarray) -> np.ndarray | None:
    return None if table.weights is None else table.weights[rows] / table.weights.max()


def _best_slope(loss: QuantileLoss, y: np.ndarray, location: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the slope of the linear quantile regression of y on the location. It keeps monotonic constraints."""
    reach = np.abs(location).max()
    if not reach:
        return 0.0
    # A target beyond every line that is tried counts the same wherever it lies, so an outlier need not swamp the sum.
    with np.errstate(over="ignore"):
        distances = (y - loss.best_constant(y, weights)) / reach
    distances = np.clip(distances, -3 * _STEEPEST_SLOPE, 3 * _STEEPEST_SLOPE)
    location = location / reach

    def mean_loss(slope: float) -> float:
        residuals = distances - slope * location
        return float(
            np.average(loss.omitted_terms(residuals - loss.best_constant(residuals, weights)), weights=weights)
        )

    best = minimize_scalar(mean_loss, bounds=(0, _STEEPEST_SLOPE), method="bounded")
    return float(best.x) if best.fun < mean_loss(0.0) else 0.0


def _level_to_keep(loss: QuantileLoss, residuals: np.ndarray, is_seen: np.ndarray, table: Training) -> QuantileLoss:
    """Return the share of the rows that a warm start should cover, given the earlier model's residuals.

    That model's level is right for new rows, and so not for those that it has seen. They keep the share that they have.
    """
    share = np.average(
        np.where(is_seen, residuals <= 0, loss.shape), weights=_weights_of(table, np.arange(table.n_rows))
    )
    least = 0.5 / table.n_rows
    return QuantileLoss(float(np.clip(share, least, 1 - least)))


def _less(table: Training, amounts: np.ndarray | float) -> Training:
    return replace(table, y=(table.y[:, 0] - amounts)[:, None])


def _mean_history(histories: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the mean of the levels' losses. A level whose search has ended keeps its last."""
    rounds = max((history.index for history in histories), key=len)
    return sum(history.reindex(rounds).ffill() / len(histories) for history in histories)  # type: ignore[return-value]


class QuantileLearner:
    """It has the methods of a `BoostingLearner` that a fit and `tune` call. `tune` searches on the location."""

    def __init__(self, problem: BoostingProblem) -> None:
        training, loss, options, validation, _ = problem
        assert isinstance(loss, QuantileLoss)
        check_training_targets(loss, training)
        self._training = training
        self._validation = validation
        self._pairs = problem.pairs
        self._loss = loss
        self._levels = [QuantileLoss(level) for level in loss.levels]
        self.options = options
        afresh = problem.with_options(head_start=None)
        self._location_learner = BoostingLearner(afresh._replace(loss=huber_loss_for(training, afresh.options)))
        self.l2_unit = self._location_learner.l2_unit
        offset = self._location_learner.offset
        self._offsets = offset.of(training.X, training.features) if offset else np.zeros(training.n_rows)
        self._y = training.y[:, 0] - self._offsets

    # Tuning.

    def search(self, given: dict[str, Any], n_rounds: int | None, advance: Advance) -> list[LearningCurve]:
        return self._location_learner.search(given, n_rounds, advance)

    def _line(self, loss: QuantileLoss, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return a level's predictions from the location alone, given its values for these rows."""
        y = self._y[rows]
        location = values[:, 0, 0] - self._offsets[rows] - self._location_learner.scaling.base_scores
        weights = _weights_of(self._training, rows)
        location *= _best_slope(loss, y, location, weights)
        return location + loss.best_constant(y - location, weights) + self._offsets[rows]

    def held_out_predictions(
        self, hyperparameters: Hyperparameters, n_rounds: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold's held-out rows and their location, which is what a metric of one number can judge."""
        return self._location_learner.held_out_predictions(hyperparameters, n_rounds)

    def held_out_loss(self, curve: LearningCurve, n_rounds: int) -> float:
        """Return the levels' mean pinball loss on the held-out rows, when each is a line in the location."""
        by_fold = zip(*self.held_out_predictions(curve.hyperparameters, n_rounds), strict=True)
        rows, values = map(np.concatenate, by_fold)
        y = self._training.y[rows, 0]
        losses = [loss.metric_of(y, self._line(loss, rows, values)) for loss in self._levels]
        return float(np.average(np.mean(losses, axis=0), weights=_weights_of(self._training, rows)))

    # Fitting.

    def _location_of(self, fit: BoostedFit) -> _LocationFit:
        ensemble = fit.model.ensemble
        assert isinstance(ensemble, PooledEnsemble)
        of_validation: np.ndarray | float = 0.0
        if self._validation:
            X = self._validation.X
            of_validation = ensemble.scorer(X).sums(X, 1, self.options.n_threads, 0)[:, 0, 0]
        return _LocationFit(
            ensemble.trees, ensemble.rates, self._location_learner.cross_fitted_sums(fit.like_run), of_validation
        )

    def _fit_level(
        self,
        loss: QuantileLoss,
        location: _LocationFit,
        given: dict[str, Any],
        n_rounds: int | None,
        verbose: int | None,
    ) -> _Level:
        sample = _sample_of(self._training)
        slope = _best_slope(loss, self._y[sample], location.cross_fitted[sample], _weights_of(self._training, sample))
        training = _less(self._training, slope * location.cross_fitted)
        validation = self._validation and _less(self._validation, slope * location.of_validation)
        head_start = self.options.head_start
        if head_start:
            head_start = head_start._replace(margins=head_start.margins[:, [self._levels.index(loss)]])
        options = self.options._replace(head_start=head_start)
        learner = BoostingLearner(BoostingProblem(training, loss, options, validation, self._pairs))
        fit = learner.fit(given, n_rounds, verbose)

        base_score = float(learner.base_scores[0])
        if learner.can_cross_fit and fit.n_rounds:
            residuals = training.y[:, 0] - self._offsets
            if head_start:
                residuals -= head_start.margins[: training.n_rows, 0]
                loss = _level_to_keep(loss, residuals, head_start.is_seen, training)
            residuals -= learner.cross_fitted_sums(fit.like_run)
            rows = np.flatnonzero(training.has_weight)
            base_score = loss.best_constant(residuals[rows], _weights_of(training, rows))
        shared = [tree.in_unit(1 / slope) if slope else empty_tree_like(tree) for tree in location.trees]
        return _Level(fit, [*shared, *fit.model.trees], base_score)

    def _model_of(self, levels: list[_Level], location: _LocationFit, n_rounds: int) -> FittedModel:
        """Return the model of so many rounds. A level that has fewer adds nothing in the rest."""
        training = self._training
        padded = [level.trees + [empty_tree_like(level.trees[0])] * (n_rounds - len(level.trees)) for level in levels]
        trees = with_one_pool([own[index] for index in range(n_rounds) for own in padded])
        longest = max(levels, key=lambda level: len(level.trees)).fit
        rates = np.append(location.rates, longest.plan.learning_rates())[:n_rounds]
        output = OutputStages.boosted([level.base_score for level in levels], "identity")
        if isinstance(self._loss.quantile, tuple):
            output = output.with_links(Levels())
        schema = training.features.schema
        notes = take_notes(
            trees, schema, training.as_scored, training.y, training.weights, None, self.options.n_threads
        )
        ensemble = PooledEnsemble(trees, len(levels), rates)
        target = target_under(self._loss, training.target)
        return replace(longest.model, target=target, ensemble=ensemble, output=output, notes=notes, loss=self._loss)

    def _staged_losses(self, model: FittedModel, table: Training) -> list[float]:
        """Return the levels' mean pinball loss on a table after each round."""
        rows = _sample_of(table)
        y = table.y[rows]
        weights = _weights_of(table, rows)
        stages = model.quiet().staged_values(table.X[rows])
        return [
            float(np.average(self._loss.metric_of(y, values[:, :, 0]).mean(axis=1), weights=weights))
            for values in stages
        ]

    def _history_of(self, model: FittedModel) -> pd.DataFrame:
        losses = {"training_loss": self._staged_losses(model, self._training)}
        if self._validation:
            losses["validation_loss"] = self._staged_losses(model, self._validation)
        return pd.DataFrame(losses, pd.RangeIndex(1, len(losses["training_loss"]) + 1, name="round"))

    def fit(self, given: dict[str, Any], n_rounds: int | None, verbose: int | None) -> BoostedFit:
        """Fit the location and then each level, with the arguments of `BoostingLearner.fit`."""
        n_own_rounds = None if n_rounds is None else math.ceil(_OWN_SHARE * n_rounds)
        first_fit = None
        location = _LocationFit((), np.empty(0), np.zeros(self._training.n_rows), 0.0)
        is_warm = self.options.head_start is not None  # The levels then go on from their own margins.
        if n_rounds != 1 and self._location_learner.can_cross_fit and not is_warm:
            first_fit = self._location_learner.fit(given, n_rounds and n_rounds - (n_own_rounds or 0), verbose)
            location = self._location_of(first_fit)
        else:
            n_own_rounds = n_rounds
        levels = [self._fit_level(loss, location, given, n_own_rounds, verbose) for loss in self._levels]

        n_kept_rounds = max(len(level.trees) for level in levels)
        model = self._model_of(levels, location, n_kept_rounds)
        if is_warm or (n_rounds is None and not self._validation):
            history = _mean_history([level.fit.history for level in levels])
        else:
            history = self._history_of(model)
        if is_warm:
            return max((level.fit for level in levels), key=lambda fit: fit.n_rounds)._replace(
                model=model, history=history
            )
        if self._validation:
            n_kept_rounds = int(history["validation_loss"].idxmin())
            model = self._model_of(levels, location, n_kept_rounds)
        return (first_fit or levels[0].fit)._replace(model=model, history=history)
