"""Fitting boosted trees, from the encoded table to the `FittedModel`.

Unless the number of rounds is given, a search with early stopping first tries several presets on held-out rows. Its
results give the plan of the final run, which trains on all the rows.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree._progress import Advance, progress
from jitree.growing.boosting.custom_loss import CustomScaling
from jitree.growing.boosting.early_stopping import VALIDATION_LOSS, LearningCurve, Search
from jitree.growing.boosting.folds import Folds
from jitree.growing.boosting.hyperparameters import Hyperparameters, fixed_hyperparameters, search_candidates
from jitree.growing.boosting.options import BoostingProblem, HeadStart
from jitree.growing.boosting.plan import Plan, plan_final_run, plan_like_run
from jitree.growing.boosting.row_weights import normalised_weights
from jitree.growing.boosting.runs import Run, Runner, runs_on_folds
from jitree.growing.boosting.scaling import RowTargets, TargetScaling, check_training_targets, power_of_two, scaling_for
from jitree.growing.boosting.table import BoostingTable, Fold
from jitree.growing.boosting.trees import trees_of
from jitree.growing.training import Training
from jitree.kernels.boosting.state import HELD_OUT
from jitree.model.fitted import FittedModel
from jitree.model.notes import take_notes
from jitree.model.offsets import OffsetColumn, offsets_in
from jitree.model.pooled import PooledEnsemble
from jitree.model.pooled_trees import empty_tree_like
from jitree.model.stages import OutputStages, applied

# Runs go side by side only below both of these sizes, and otherwise one after another.
_SIDE_BY_SIDE_ROWS = 1 << 17  # From this many rows, one run keeps the threads busy.
_SIDE_BY_SIDE_MARGINS = 1 << 21  # Rows times margins. From this many, several runs at once take too much memory.


class BoostedFit(NamedTuple):
    model: FittedModel
    plan: Plan
    n_rounds: int  # Early stopping may have kept fewer than the plan's.
    history: pd.DataFrame
    like_run: Plan  # A run that gives a like model on most of the rows.


def _rows_of(parts: list[Training], offset: int | None) -> RowTargets:
    y = np.concatenate([part.y[:, 0] for part in parts], dtype=np.float64)
    offsets = None
    if offset is not None:
        offsets = np.concatenate([offsets_in(part.X, offset, part.features) for part in parts])
    return RowTargets(y, offsets, parts[0].n_rows)


def _with_right_total(model: FittedModel, training: Training, head_start: HeadStart | None) -> FittedModel:
    """Return the model with its base score moved, so that its predictions add up to the training targets' total.

    Under a log link, small steps towards the many small targets outrun those towards the few large ones.
    """
    unit = power_of_two(training.y.max())  # This keeps the sums from overflowing.
    weights = None if training.weights is None else training.weights / training.weights.max()
    actual = np.average(training.y[:, 0] / unit, weights=weights)
    margins = model.quiet().margins(training.as_scored)
    if head_start:
        margins += head_start.margins[: training.n_rows, None]
    predicted = np.average(model.quiet().values_from(margins)[:, 0, 0] / unit, weights=weights)
    if not 0 < predicted < math.inf:
        return model
    return replace(model, output=model.output.shifted([math.log(actual / predicted)]))


class BoostingLearner:
    """Bins a table once, and can then search and fit with any hyperparameters.

    In the methods, `given` holds the fields of `Hyperparameters` that the user set, and `n_rounds` is None unless the
    user set that.
    """

    def __init__(self, problem: BoostingProblem) -> None:
        training, loss, options, validation, _ = problem
        self.options = options
        self._training = training
        self._has_validation = validation is not None
        self._seed = options.seed
        self._head_start = options.head_start
        check_training_targets(loss, training)
        if validation is not None:
            loss.check_targets(validation.y[:, 0], "y_val")
        parts = [training] if validation is None else [training, validation]
        rows = _rows_of(parts, options.offset)
        weights, self._weight_unit = normalised_weights(parts)
        training_weights = None if weights is None else weights[: training.n_rows]
        self.offset = None
        if options.offset is not None and rows.offsets is not None:
            mean_offset = np.average(rows.offsets[: training.n_rows], weights=training_weights)
            self.offset = OffsetColumn(options.offset, float(mean_offset))
        self.scaling: TargetScaling
        if options.loss_function:
            self.scaling = CustomScaling(options.loss_function, rows, training_weights)
        else:
            self.scaling = scaling_for(loss, rows, training_weights, int(training.n_classes[0]))
        self._table = BoostingTable(parts, rows, weights, self.scaling, options)
        self._folds = Folds(self._table, problem)
        self._n_rows = training.n_weighted  # A learner on a cluster has more than its `training`.

    @property
    def l2_unit(self) -> float:
        """A sum of hessians, or an L2 penalty, in the user's units over the same in the kernels'."""
        return self._weight_unit * self.scaling.hessian_unit

    @property
    def base_scores(self) -> np.ndarray:
        """Those of the model that it fits. After a head start they are 0, since the earlier model has its own."""
        return np.zeros(self.scaling.n_margins) if self._head_start else self.scaling.base_scores

    @property
    def _output_stages(self) -> OutputStages:
        return OutputStages.boosted(self.base_scores, self.scaling.loss.link)

    @property
    def _runs_side_by_side(self) -> bool:
        return self._table.n_rows < min(_SIDE_BY_SIDE_ROWS, _SIDE_BY_SIDE_MARGINS / self.scaling.n_margins)

    def candidates(self, given: dict[str, Any], stops_early: bool) -> list[Hyperparameters]:
        """Return the hyperparameters that the search tries, or the only ones if the number of rounds is given."""
        n_rows = self._n_rows
        n_margins = self.scaling.n_margins
        if self._head_start:  # A model's rounds are all of one kind.
            given = given | {"has_vector_leaves": self._head_start.trees_per_round < n_margins}
        if stops_early:
            return search_candidates(given, n_rows, n_margins)
        return [fixed_hyperparameters(given, n_rows, n_margins)]

    def search(self, given: dict[str, Any], n_rounds: int | None, advance: Advance) -> list[LearningCurve]:
        """Try the presets on held-out rows, with early stopping, and return their curves, the best first.

        Given a number of rounds, it tries only one preset, for exactly that many unless it diverges.
        """
        stops_early = n_rounds is None
        candidates = self.candidates(given, stops_early)
        if not self._folds.search:
            return [LearningCurve(candidates[0], np.zeros((1, 2)), np.zeros(2), 0.0, 0.0)]
        search = Search(self.scaling, n_rounds, advance)
        for batch in [candidates] if self._runs_side_by_side else [[candidate] for candidate in candidates]:
            self._race(search, batch)
        return search.ranked

    def _race(self, search: Search, candidates: list[Hyperparameters]) -> None:
        folds = self._folds.search
        runs_of = {candidate: runs_on_folds(self._table, folds, candidate, self._seed) for candidate in candidates}
        runner = Runner([run for runs in runs_of.values() for run in runs], self._table.n_threads)
        search.race(runs_of, runner.advance)

    def runs_for_screening(self, hyperparameters: Hyperparameters, will_cross_fit: bool) -> list[Run]:
        """Return a new run, which keeps its trees, for each fold that needs its own choice of columns."""
        folds = self._folds.for_screening(will_cross_fit)
        return runs_on_folds(self._table, folds, hyperparameters, self._seed, keeps_trees=True)

    def _held_out_sums(
        self, folds: list[Fold], hyperparameters: Hyperparameters, n_rounds: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold's held-out rows, and what that many rounds add to their margins, shaped (rows, margins)."""
        runs = runs_on_folds(self._table, folds, hyperparameters, self._seed)
        Runner(runs, self._table.n_threads).advance(runs, n_rounds)
        for run in runs:
            rows = np.flatnonzero(run.fold.roles[: self._training.n_rows] == HELD_OUT)
            yield rows, np.ascontiguousarray(run.sums_of_trees[rows]) * self.scaling.step_unit

    def held_out_predictions(
        self, hyperparameters: Hyperparameters, n_rounds: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each of the search's folds, the rows that it holds out, and their values after that many rounds."""
        training = self._training
        for rows, sums in self._held_out_sums(self._folds.search, hyperparameters, n_rounds):
            if self.offset:
                sums += self.offset.of(training.X[rows], training.features)[:, None]
            yield rows, applied(self._output_stages.after_division, sums[:, None])

    def held_out_loss(self, curve: LearningCurve, n_rounds: int) -> float:
        """Return the mean loss of the search's held-out rows after that many rounds, in the user's units."""
        return float(self.scaling.reported(curve.losses[n_rounds - 1, VALIDATION_LOSS]))

    @property
    def can_cross_fit(self) -> bool:
        """Whether there are groups of rows enough for each of the folds."""
        return self._folds.can_cross_fit

    def cross_fitted_sums(self, plan: Plan) -> np.ndarray:
        """Return what a run that did not train on it adds to each training row's one margin; 0 if it has no weight."""
        cross_fitted = np.zeros(self._training.n_rows)
        for rows, sums in self._held_out_sums(self._folds.for_cross_fitting(), plan.hyperparameters, plan.n_rounds):
            cross_fitted[rows] = sums[:, 0]
        return cross_fitted

    def _search_and_plan(self, given: dict[str, Any], verbose: int | None) -> tuple[Plan, LearningCurve]:
        """The plan of the final run, and the search's best curve."""
        with progress(None, "sizing", "round", verbose) as advance:
            best = self.search(given, None, advance)[0]
        del self._folds.search  # This frees their memory for the final run.
        # Threads that share one tree of a small table mostly wait for each other. Two runs of half the rounds need not,
        # and their average is as accurate. Early stopping needs one run, and many classes cannot bear twice the rate.
        takes_two_runs = self._runs_side_by_side and not self._has_validation and self.scaling.n_margins == 1
        return plan_final_run(best.hyperparameters, best.best_round, 2 if takes_two_runs else 1), best

    def _final_runs(self, plan: Plan, verbose: int | None) -> tuple[list[Run], LearningCurve]:
        """Carry out the plan. Return its runs, and their mean losses after each of its rounds."""
        folds = [self._folds.final] * plan.n_runs
        runs = runs_on_folds(self._table, folds, plan.each_run.hyperparameters, self._seed, keeps_trees=True)
        return runs, self._carry_out(plan, runs, Runner(runs, self._table.n_threads).advance, verbose)

    def _carry_out(
        self, plan: Plan, runs: list[Any], add_rounds: Callable[[list[Any], int], None], verbose: int | None
    ) -> LearningCurve:
        """Run the plan to its end, unless it diverges or stops early. `add_rounds` is as `Runner.advance`."""
        each_run = plan.each_run
        with progress(plan.n_rounds, "boosting", "round", verbose) as advance:
            for n_rounds in each_run.steps():
                add_rounds(runs, n_rounds)
                curve = LearningCurve.of(each_run.hyperparameters, runs)
                advance(n_rounds * plan.n_runs, curve.progress_note(self.scaling, self._has_validation))
                if curve.has_diverged or (self._has_validation and curve.should_stop):
                    break
        return curve._replace(kernel_losses=curve.kernel_losses.repeat(plan.n_runs, axis=0))

    def _model_of(self, runs: list[Run], plan: Plan, n_rounds: int) -> FittedModel:
        """The model that has the first rounds of the final run. For none, it has one round that adds nothing."""
        training = self._training
        n_stored = max(n_rounds, 1)
        trees = trees_of(runs, n_stored, training.features.n_features, self.scaling.step_unit, self._weight_unit)
        if not n_rounds:
            trees = list(map(empty_tree_like, trees))
        ensemble = PooledEnsemble(trees, self.scaling.n_margins, plan.learning_rates()[:n_stored])
        schema = training.features.schema
        notes = take_notes(
            ensemble.trees, schema, training.as_scored, training.y, training.weights, None, self._table.n_threads
        )
        model = FittedModel(training.features, training.target, ensemble, self._output_stages, notes=notes)
        model = replace(model, loss=self.scaling.loss, offset=self.offset, n_jobs=self._table.n_threads)
        return _with_right_total(model, training, self._head_start) if self.scaling.loss.link == "exp" else model

    def _history(self, final: LearningCurve, searched: LearningCurve | None) -> pd.DataFrame:
        """The losses after each round. They are the search's if only the search held rows out."""
        if self._has_validation:
            losses = final.losses
        elif searched is not None:
            losses = searched.losses
        else:
            losses = final.losses[:, :1]
        first_round = 1 + (self._head_start.n_rounds if self._head_start else 0)
        rounds = pd.RangeIndex(first_round, first_round + len(losses), name="round")
        names = ["training_loss", "validation_loss"][: losses.shape[1]]
        return pd.DataFrame(self.scaling.reported(losses), rounds, names)

    def fit(self, given: dict[str, Any], n_rounds: int | None, verbose: int | None) -> BoostedFit:
        """Boost on all the training rows.

        With validation rows, the final run also uses early stopping, and keeps the trees up to its best round. Any
        `n_rounds` is then the most that it runs. After a head start, it keeps no round unless held-out rows gain.
        """
        if n_rounds is None:
            plan, searched = self._search_and_plan(given, verbose)
        else:
            plan = Plan(self.candidates(given, stops_early=False)[0], n_rounds)
            searched = None
        runs, final = self._final_runs(plan, verbose)
        n_kept_rounds = final.best_round if self._has_validation else len(final.losses)
        judged = final if self._has_validation else searched
        if self._head_start and judged and not judged.has_improved:
            n_kept_rounds = 0
        elif final.is_worse_than_constant(n_kept_rounds):
            rate = plan.hyperparameters.mean_rate(plan.n_rounds)
            rival = "the earlier model" if self._head_start else "a constant"
            raise ValueError(
                f"Boosting diverged at learning_rate={rate:g}: after round {n_kept_rounds}, it "
                f"fits the training rows worse than {rival} does. Lower learning_rate, or raise l2_regularization."
            )
        model = self._model_of(runs, plan, n_kept_rounds)
        like_run = plan._replace(n_rounds=n_kept_rounds)
        if searched is not None:
            like_run = plan_like_run(searched.hyperparameters, searched.best_round)
        return BoostedFit(model, plan, n_kept_rounds, self._history(final, searched), like_run)
