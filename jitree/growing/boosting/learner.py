"""Fitting boosted trees: a search on held-out rows finds recipes and a size, and a last run has all the rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree._cached import cached_property
from jitree._progress import Advance, progress
from jitree.growing.boosting import recipes
from jitree.growing.boosting.runs import Recipe, Run, Runner
from jitree.growing.boosting.scaling import scaling_for
from jitree.growing.boosting.table import BoostingTable, Fold
from jitree.growing.boosting.trees import trees_of
from jitree.growing.folds import RowPair, deal
from jitree.growing.training import Training
from jitree.kernels.boosting.state import HELD
from jitree.losses import Loss
from jitree.model.fitted import FittedModel
from jitree.model.notes import take_notes
from jitree.model.pooled import PooledEnsemble
from jitree.model.stages import OutputStages, applied

_N_FOLDS = 5
_MOST_HELD = 100_000  # rows, in a fold
_SIDE_BY_SIDE_BELOW = 1 << 17  # rows. With more, one run keeps the threads busy
_MOST_MARGINS_AT_ONCE = 1 << 21  # rows times margins. With more, runs take turns, to save memory
_LOOK_EVERY, _TURN = 10, 4  # rounds, of the search and of one recipe in the last run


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
    model: FittedModel
    plan: recipes.Plan
    history: pd.DataFrame


class BoostingLearner:
    """It bins the table once, and can then search and fit with any parameters. `pairs` replace its own folds."""

    def __init__(
        self,
        training: Training,
        validation: Training | None,
        pairs: Sequence[RowPair],
        loss: Loss,
        max_bins: int,
        directions: np.ndarray,
        seed: int,
        n_threads: int,
    ) -> None:
        self._training = training
        self._validates = validation is not None
        self._pairs = pairs
        self._seed = seed
        parts = [training] if validation is None else [training, validation]
        weights, self._weight_unit = _about_one(parts)
        self.scaling = scaling_for(loss, training, weights if weights is None else weights[: training.n_rows])
        if validation is not None:
            loss.check_targets(validation.y[:, 0], "y_val")
        self._table = BoostingTable(parts, weights, self.scaling, max_bins, directions, n_threads)
        self._allowed = recipes.allowance(training.n_weighted, self.scaling.n_margins)

    @property
    def l2_unit(self) -> float:
        """The user's sums of hessians over the kernels'."""
        return self._weight_unit * self.scaling.hessian_unit

    @cached_property
    def _numbers(self) -> np.ndarray:
        return deal(self._training, self._seed)

    @cached_property
    def _whole(self) -> Fold:
        return self._table.fold(lambda: self._numbers)

    @cached_property
    def _folds(self) -> list[Fold]:
        if self._validates:
            return [self._whole]
        if self._pairs:
            return [self._table.fold(lambda: self._numbers, *pair) for pair in self._pairs]
        n_rows = self._training.n_weighted
        n_units = int(self._numbers.max()) + 1
        if n_units < 2 and self._training.groups is not None:
            raise ValueError(
                "groups has only one group, so none can be held out. Pass n_estimators, or X_val and y_val."
            )
        n_folds = min(max(_N_FOLDS, n_rows // _MOST_HELD), n_units)
        held = range(n_folds if n_rows < recipes.MANY_ROWS or n_units < 50 else 1)[: _N_FOLDS * (n_units > 1)]
        return [self._table.fold(lambda: self._numbers, held=self._numbers % n_folds == fold) for fold in held]

    def _note(self, losses: np.ndarray, validates: bool) -> str:
        return (
            f"{'validation' if validates else 'training'} loss {self.scaling.reported(losses[-1, int(validates)]):.5g}"
        )

    def _race(self, tried: list[Recipe], most_rounds: int, stops: bool, advance: Advance) -> Iterator[Outcome]:
        trials = [
            Trial(recipe, [Run(self._table, fold, recipe, self._seed + i) for i, fold in enumerate(self._folds)])
            for recipe in tried
        ]
        runner = Runner([run for trial in trials for run in trial.runs], self._table.n_threads)
        for done in range(0, most_rounds, _LOOK_EVERY):
            step = min(_LOOK_EVERY, most_rounds - done)
            runner.advance([run for trial in trials for run in trial.runs], step)
            outcomes = [Outcome(trial.recipe, trial.losses) for trial in trials]
            advance(step * len(trials), self._note(min(outcomes, key=lambda each: each.best_loss).losses, True))
            has_ended = [done + step == most_rounds or (stops and outcome.has_stopped) for outcome in outcomes]
            yield from (outcome for outcome, ended in zip(outcomes, has_ended, strict=True) if ended)
            if not (trials := [trial for trial, ended in zip(trials, has_ended, strict=True) if not ended]):
                return

    def search(self, given: dict[str, Any], n_rounds: int | None, advance: Advance) -> list[Outcome]:
        """How the recipes that agree with what is given do on held-out rows, the best first."""
        n_rows = self._training.n_weighted
        tried = recipes.candidates(given, n_rows) if n_rounds is None else [recipes.plain(given, n_rows)]
        if not self._folds:  # there is one row
            return [Outcome(tried[0], np.zeros((1, 2)))]
        most = n_rounds or recipes.most_search_rounds(tried[0].learning_rate, self._allowed)
        is_small = self._table.n_rows < min(_SIDE_BY_SIDE_BELOW, _MOST_MARGINS_AT_ONCE / self.scaling.n_margins)
        heats = [tried] if is_small else [[recipe] for recipe in tried]
        outcomes = [outcome for heat in heats for outcome in self._race(heat, most, n_rounds is None, advance)]
        return sorted(outcomes, key=lambda outcome: (outcome.best_loss, tried.index(outcome.recipe)))

    def held_out(self, recipe: Recipe, n_rounds: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each fold, the rows that it holds out and their values after so many rounds."""
        runs = [Run(self._table, fold, recipe, self._seed + i) for i, fold in enumerate(self._folds)]
        Runner(runs, self._table.n_threads).advance(runs, n_rounds)
        scaling = self.scaling
        n_padded = self._table.n_padded
        for run in runs:
            rows = np.flatnonzero(run.fold.roles[: self._training.n_rows] == HELD)
            margins = run.job.rows.margins[: scaling.n_margins * n_padded].reshape(-1, n_padded)[:, rows].T
            steps = np.ascontiguousarray(margins - scaling.first_margins) * scaling.step_unit
            yield rows, applied(self._output.after_division, steps[:, None])

    @property
    def _output(self) -> OutputStages:
        return OutputStages.boosted(self.scaling.base_scores, self.scaling.loss.link)

    def _sized(self, given: dict[str, Any], verbose: int | None) -> tuple[recipes.Plan, np.ndarray]:
        """A plan for all the rows, and the losses of its best recipe in the search."""
        with progress(None, "sizing", "round", verbose) as advance:
            outcomes = self.search(given, None, advance)
        n_held = max(sum(fold.n_held for fold in self._folds), 1)
        del self._folds
        found = [(each.recipe, each.best_round, each.best_loss) for each in outcomes]
        return recipes.planned(found, self._allowed, n_held, "learning_rate" in given), outcomes[0].losses

    def _last_run(self, plan: recipes.Plan, stops: bool, verbose: int | None) -> tuple[Run, Outcome]:
        largest = max(plan.recipes, key=lambda recipe: recipe.max_leaf_nodes)
        run = Run(self._table, self._whole, largest, self._seed, keeps_trees=True)
        runner = Runner([run], self._table.n_threads)
        trial = Trial(plan.recipes[0], [run])
        with progress(plan.n_rounds, "boosting", "round", verbose) as advance:
            for recipe, n_rounds in plan.turns(_TURN):
                run.follow(recipe)
                runner.advance([run], n_rounds)
                outcome = Outcome(trial.recipe, trial.losses)
                advance(n_rounds, self._note(outcome.losses, self._validates))
                if stops and outcome.has_stopped:
                    break
        return run, outcome

    def _model_of(self, ensemble: PooledEnsemble) -> FittedModel:
        training = self._training
        notes = take_notes(
            ensemble.trees,
            training.features.schema,
            training.X,
            training.y,
            training.weights,
            None,
            self._table.n_threads,
        )
        return FittedModel(
            training.features, training.target, ensemble, self._output, notes=notes, loss=self.scaling.loss
        )

    def fit(self, given: dict[str, Any], n_rounds: int | None, verbose: int | None) -> BoostedFit:
        """With validation rows and no number of rounds, it keeps the trees up to the round that is best on those."""
        if n_rounds is None:
            plan, searched = self._sized(given, verbose)
        else:
            plan = recipes.Plan([recipes.plain(given, self._training.n_weighted)], [1.0], n_rounds)
            searched = None
        stops = self._validates and n_rounds is None
        run, last = self._last_run(plan, stops, verbose)
        n_kept = last.best_round if stops else plan.n_rounds
        n_columns = self._training.features.n_features
        trees = trees_of(run, n_kept, n_columns, self.scaling.step_unit, self._weight_unit)
        rates = np.array([recipe.learning_rate for recipe, length in plan.turns(_TURN) for _ in range(length)])
        model = self._model_of(PooledEnsemble(trees, self.scaling.n_margins, rates[:n_kept]))
        losses = last.losses if self._validates else last.losses[:, :1] if searched is None else searched
        rounds = pd.RangeIndex(1, len(losses) + 1, name="round")
        names = ["training_loss", "validation_loss"]
        return BoostedFit(model, plan, pd.DataFrame(self.scaling.reported(losses), rounds, names[: losses.shape[1]]))


def _about_one(parts: list[Training]) -> tuple[np.ndarray | None, float]:
    """All the rows' weights, if they differ, scaled to a mean of 1 in each table; and the training rows' unit."""
    scaled = []
    units = []
    for part in parts:
        own = np.ones(part.n_rows) if part.weights is None else part.weights
        largest = own.max()
        mean = (own / largest).sum() / part.n_weighted
        scaled.append(own / largest / mean)
        units.append(float(largest * mean))
    weights = np.concatenate(scaled)
    return None if (weights == 1).all() else weights, units[0]
