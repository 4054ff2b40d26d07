"""The learner of boosted trees, with its runs on a cluster."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jitree._progress import progress
from jitree.dask._boosting.binning import PartitionReader, natural_repeats
from jitree.dask._boosting.blocks import Objective
from jitree.dask._boosting.runs import ClusterFold, ClusterRun, advance_runs
from jitree.dask._boosting.table import ClusterTable, Partitions
from jitree.dask._samples import Sampler
from jitree.growing.boosting.early_stopping import LearningCurve, Search
from jitree.growing.boosting.learner import BoostedFit, BoostingLearner
from jitree.growing.boosting.options import BoostingProblem
from jitree.growing.boosting.plan import Plan, max_search_rounds, plan_final_run
from jitree.growing.boosting.row_weights import normalised_weights, winsorised
from jitree.growing.boosting.trees import restated_trees
from jitree.growing.folds import n_telling_rows
from jitree.growing.training import Training
from jitree.model.fitted import FittedModel
from jitree.model.notes import Notes
from jitree.model.pooled import PooledEnsemble

# The search holds out about 100,000 rows, as in memory, but from a twentieth to a fifth of the table.
_HELD_OUT_ROWS = 100_000
_FEWEST_PARTS = 5
_MOST_PARTS = 20


class ClusterLearner(BoostingLearner):
    """It takes its bins and its scaling from the pilot sample, and then searches and boosts on all the rows."""

    def __init__(
        self,
        pilot: Training,
        on_pilot: BoostingLearner,
        n_uniform: int,
        sampler: Sampler,
        partitions: Partitions,
        sizes_for: Callable[[int, int], dict[str, Any]],
    ) -> None:
        """`sizes_for` gives the user's hyperparameters that depend on the rows of the table and of a sample."""
        options = on_pilot.options
        super().__init__(BoostingProblem(pilot, on_pilot.scaling.loss, options))
        self._n_rows = int(partitions.n_rows.sum())
        self._is_weighted = partitions.has_weights
        weights, self._weight_unit = normalised_weights([replace(pilot, weights=pilot.sample_weights)])
        classes = pilot.y[:, 0] if pilot.target.classes else None
        objective = Objective(self.scaling, 1.0 if weights is None else float(winsorised(weights, classes).max()))

        uniform = pilot.take(np.arange(n_uniform))
        n_telling = n_telling_rows(uniform) * self._n_rows // n_uniform  # They are few if one class is nearly all.
        n_parts = min(max(n_telling // _HELD_OUT_ROWS, _FEWEST_PARTS), _MOST_PARTS)
        weight_unit = self._weight_unit if self._is_weighted else None
        repeats = natural_repeats(uniform)
        reader = PartitionReader(sampler, self.scaling, options.offset, weight_unit, n_parts, repeats, options.seed)
        self._cluster_table = ClusterTable(partitions, reader, objective, pilot, self._table, options)
        self._sizes = sizes_for(self._n_rows, self._cluster_table.n_drawn)
        self._searched: ClusterFold | None = None

    def fit(self, given: dict[str, Any], n_rounds: int | None, verbose: int | None) -> BoostedFit:
        return super().fit(given | self._sizes, n_rounds, verbose)

    def _search_and_plan(self, given: dict[str, Any], verbose: int | None) -> tuple[Plan, LearningCurve]:
        """Race the presets side by side, so that some workers sum for one while another worker grows for the next."""
        self._searched = fold = self._cluster_table.fold(holds_out=True, verbose=verbose)
        candidates = self.candidates(given, stops_early=True)
        runs_of = {own: [ClusterRun(fold, Plan(own, max_search_rounds(own)))] for own in candidates}
        with progress(None, "sizing", "round", verbose) as advance:
            search = Search(self.scaling, None, advance)
            search.race(runs_of, advance_runs)
        best = search.ranked[0]
        return plan_final_run(best.hyperparameters, best.best_round), best

    def _final_runs(self, plan: Plan, verbose: int | None) -> tuple[list[Any], LearningCurve]:
        fold = self._cluster_table.fold(holds_out=False, verbose=verbose, searched=self._searched)
        run = ClusterRun(fold, plan, has_curve=not self._searched)  # After a search, `history_` is the search's.
        self._searched = None
        return [run], self._carry_out(plan, [run], advance_runs, verbose)

    def _model_of(self, runs: list[Any], plan: Plan, n_rounds: int) -> FittedModel:
        """The model has no fingerprint and no neighbours of its cuts, since the client has not seen all the rows."""
        (run,) = runs
        nodes = np.concatenate([batch.nodes for batch in run.batches])
        tree_sizes = np.concatenate([np.diff(batch.starts) for batch in run.batches])
        by_batch = [batch.values[:, batch.nodes["left_child"] < 0].T for batch in run.batches]
        values = np.concatenate(by_batch) * self.scaling.step_unit
        features = self._training.features
        trees = restated_trees(
            nodes, tree_sizes, run.fold.grower.features, values, features.n_features, self._weight_unit
        )
        ensemble = PooledEnsemble(trees, self.scaling.n_margins, plan.learning_rates())
        output = self._output_stages
        if self.scaling.loss.link == "exp":  # As in memory, the predictions are to add up to the targets' total.
            actual, predicted = run.log_link_totals()
            output = output.shifted([math.log(actual / predicted) if 0 < predicted < math.inf else 0.0])
        notes = Notes(self._is_weighted, n_checked=0, neighbours={})
        model = FittedModel(features, self._training.target, ensemble, output, notes=notes)
        return replace(model, loss=self.scaling.loss, offset=self.offset)
