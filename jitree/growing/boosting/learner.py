"""Fitting boosted trees: a search on held-out rows finds a recipe and a size, and a last run has all the rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree._cached import cached_property
from jitree._progress import Advance, progress
from jitree.growing.boosting import recipes
from jitree.growing.boosting.losses import check_targets, loss_for
from jitree.growing.boosting.runs import Recipe, Run, Runner
from jitree.growing.boosting.table import BoostingTable, Fold, deal
from jitree.growing.boosting.trees import trees_of
from jitree.growing.training import Training
from jitree.model.combination import Combination
from jitree.model.margins import BoostedEnsemble

_N_FOLDS = 5
_ALL_FOLDS_BELOW = 10_000  # rows. With more, one fold tells enough
_MOST_HELD = 100_000  # rows, in a fold
_SIDE_BY_SIDE_BELOW = 1 << 17  # rows times margins. With more, one run keeps the threads busy and takes less memory
_LOOK_EVERY = 10  # rounds


class Objective(NamedTuple):
    loss: str
    quantile: float
    power: float


class Trial(NamedTuple):
    """One recipe on every fold."""

    recipe: Recipe
    runs: list[Run]

    @property
    def losses(self) -> np.ndarray:
        """After each round, the mean loss of the rows that train and of those held out."""
        return np.sum([run.sums for run in self.runs], axis=0) / sum(run.fold.weights for run in self.runs)


class Outcome(NamedTuple):
    recipe: Recipe
    losses: np.ndarray

    @property
    def best_round(self) -> int:
        """Counted from 1."""
        return int(np.nan_to_num(self.losses[:, 1], nan=np.inf).argmin()) + 1

    @property
    def best_loss(self) -> float:
        return float(np.nan_to_num(self.losses[self.best_round - 1, 1], nan=np.inf))

    @property
    def has_stopped(self) -> bool:
        """It is patient for a fifth as long again, and for as far as 20 steps of 0.1 go."""
        return len(self.losses) >= 1.2 * self.best_round + max(2 / self.recipe.learning_rate, 10)


class BoostedFit(NamedTuple):
    ensemble: BoostedEnsemble
    recipe: Recipe
    history: pd.DataFrame


class BoostingLearner:
    """It bins the table once, and can then search and fit with any parameters."""

    def __init__(
        self,
        training: Training,
        validation: Training | None,
        groups: np.ndarray | None,
        objective: Objective,
        max_bins: int,
        directions: np.ndarray,
        seed: int,
        n_threads: int,
    ) -> None:
        self._training, self._validates, self._groups, self._seed = training, validation is not None, groups, seed
        parts = [training] if validation is None else [training, validation]
        weights, self._weight_unit = _about_one(parts)
        self.loss = loss_for(*objective, training, weights if weights is None else weights[: training.n_rows])
        if validation is not None:
            check_targets(objective.loss, objective.power, validation.y[:, 0], "y_val")
        self._table = BoostingTable(parts, weights, self.loss, max_bins, directions, n_threads)

    @property
    def l2_unit(self) -> float:
        """The user's sums of hessians over the kernels'."""
        return self._weight_unit * self.loss.hessian_unit

    @cached_property
    def _numbers(self) -> np.ndarray:
        return deal(self._training, self._groups, self._seed)

    @cached_property
    def _whole(self) -> Fold:
        return self._table.fold(lambda: self._numbers)

    @cached_property
    def _folds(self) -> list[Fold]:
        if self._validates:
            return [self._whole]
        n_rows, n_units = self._training.n_weighted, int(self._numbers.max()) + 1
        if n_units < 2 and self._groups is not None:
            raise ValueError(
                "groups has only one group, so none can be held out. Pass n_estimators, or X_val and y_val."
            )
        n_folds = min(max(_N_FOLDS, n_rows // _MOST_HELD), n_units)
        held = range(n_folds if n_rows < _ALL_FOLDS_BELOW or n_units < 50 else 1)[: _N_FOLDS * (n_units > 1)]
        return [self._table.fold(lambda: self._numbers, self._numbers % n_folds == fold) for fold in held]

    def _note(self, losses: np.ndarray, validates: bool) -> str:
        return f"{'validation' if validates else 'training'} loss {self.loss.reported(losses[-1, int(validates)]):.5g}"

    def _race(self, tried: list[Recipe], most_rounds: int, stops: bool, advance: Advance) -> Iterator[Outcome]:
        trials = [
            Trial(recipe, [Run(self._table, fold, recipe, self._seed + i) for i, fold in enumerate(self._folds)])
            for recipe in tried
        ]
        runner = Runner([run for trial in trials for run in trial.runs], self._table.n_threads)
        for done in range(0, most_rounds, _LOOK_EVERY):
            runner.advance(
                [run for trial in trials for run in trial.runs], step := min(_LOOK_EVERY, most_rounds - done)
            )
            outcomes = [Outcome(trial.recipe, trial.losses) for trial in trials]
            advance(step * len(trials), self._note(min(outcomes, key=lambda each: each.best_loss).losses, True))
            has_ended = [done + step == most_rounds or (stops and outcome.has_stopped) for outcome in outcomes]
            yield from (outcome for outcome, ended in zip(outcomes, has_ended, strict=True) if ended)
            if not (trials := [trial for trial, ended in zip(trials, has_ended, strict=True) if not ended]):
                return

    def search(self, given: dict[str, Any], n_rounds: int | None, advance: Advance) -> Outcome:
        """The best on held-out rows of the recipes that agree with what is given: at its best round, or that one."""
        tried = recipes.candidates(given, self._training.n_weighted, n_rounds is None)
        if not self._folds:  # there is one row
            return Outcome(tried[0], np.zeros((1, 2)))
        most = n_rounds or min(
            round(recipes.SEARCH_ROUNDS * max(recipes.SEARCH_RATE / tried[0].learning_rate, 1)), 10_000
        )
        is_small = self._table.n_rows * len(self.loss.starts) < _SIDE_BY_SIDE_BELOW
        heats = [tried] if is_small else [[recipe] for recipe in tried]
        outcomes = [outcome for heat in heats for outcome in self._race(heat, most, n_rounds is None, advance)]
        return min(outcomes, key=lambda outcome: (outcome.best_loss, tried.index(outcome.recipe)))

    def fit(self, given: dict[str, Any], n_rounds: int | None, verbose: int | None) -> BoostedFit:
        recipe, found = recipes.candidates(given, self._training.n_weighted, False)[0], None
        if n_rounds is None:
            with progress(None, "sizing", "round", verbose) as advance:
                found = self.search(given, None, advance)
            del self._folds
            rate, n_rounds = recipes.final_steps(found.recipe.learning_rate, found.best_round)
            rate = given.get("learning_rate", rate)
            recipe = found.recipe._replace(learning_rate=rate)
        run = Run(self._table, self._whole, recipe, self._seed, keeps_trees=True)
        runner, last = Runner([run], self._table.n_threads), Trial(recipe, [run])
        with progress(n_rounds, "boosting", "round", verbose) as advance:
            for done in range(0, n_rounds, _LOOK_EVERY):
                runner.advance([run], step := min(_LOOK_EVERY, n_rounds - done))
                advance(step, self._note(last.losses, self._validates))
        losses = last.losses if found is None or self._validates else found.losses
        trees = trees_of(run, n_rounds, self._training.schema.n_columns, self.loss.step_unit, self._weight_unit)
        ensemble = BoostedEnsemble(trees, Combination(1, False, tuple(self.loss.starts.tolist()), self.loss.link))
        history = pd.DataFrame(
            self.loss.reported(losses),
            pd.RangeIndex(1, len(losses) + 1, name="round"),
            ["training_loss", "validation_loss"],
        )
        return BoostedFit(ensemble, recipe, history if found or self._validates else history.iloc[:, :1])


def _about_one(parts: list[Training]) -> tuple[np.ndarray | None, float]:
    """All the rows' weights, if they differ, scaled to a mean of 1 in each table; and the training rows' unit."""
    scaled, units = [], []
    for part in parts:
        own = np.ones(part.n_rows) if part.weights is None else part.weights
        largest = own.max()
        mean = (own / largest).sum() / part.n_weighted
        scaled.append(own / largest / mean)
        units.append(float(largest * mean))
    weights = np.concatenate(scaled)
    return None if (weights == 1).all() else weights, units[0]
