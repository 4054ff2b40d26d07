"""Choosing the routines that a fit needs. Only those are compiled."""

import numpy as np

from jitree.growing.binary.codes import Codes, rank_table, traits_only
from jitree.growing.binary.options import choose_options, refuse_unsupported
from jitree.growing.binary.settings import Settings
from jitree.growing.training import Training
from jitree.kernels import sampling
from jitree.kernels.binary import worker as state
from jitree.kernels.binary.categorical import ordered as categories
from jitree.kernels.binary.criteria import classes, summaries
from jitree.kernels.binary.criteria import squared as residuals
from jitree.kernels.binary.criteria import sums as sweep
from jitree.kernels.binary.search import dense as columns
from jitree.kernels.binary.search import draw as search
from jitree.kernels.binary.search import random_cuts, slots, tiny
from jitree.kernels.table import ranking, sorting
from jitree.kernels.table.matrix import as_matrix
from jitree.model.bootstrap import Bootstrap

_CRITERIA = {
    "gini": state.GINI,
    "entropy": state.ENTROPY,
    "squared_error": state.SQUARED_ERROR,
    "poisson": state.POISSON,
    "absolute_error": state.ABSOLUTE_ERROR,
}


def _choose_criterion(plan: state.Plan, settings: Settings) -> None:
    exact = settings.splitter == "best"
    histograms = plan.n_outputs == 1 and settings.monotonic is None
    if histograms and plan.criterion in (state.GINI, state.SQUARED_ERROR):
        plan.scan_residuals = residuals.scan_residuals
        if exact:
            plan.refine_residuals, plan.search_tiny = residuals.refine_residuals, tiny.search_tiny
        if plan.n_classes <= 2:
            plan.summarise = residuals.summarise_residuals
            return
    plan.summarise = summaries.summarise_classes if plan.n_classes else summaries.summarise_outputs
    plan.scan_general = plan.scan_by_sorting = sweep.scan_by_sorting
    plan.sweep = sweep.sweep_sorted
    if histograms and plan.n_classes:
        plan.scan_general, plan.refine_general = classes.scan_classes, classes.refine_classes


def _choose_search(plan: state.Plan, settings: Settings) -> None:
    plan.find_split, plan.sort_rows, plan.sort = search.search_columns, slots.sort_rows, sorting.sort
    plan.threshold_in_slot = settings.splitter == "random"
    plan.search_group = random_cuts.search_random_group if plan.threshold_in_slot else columns.search_dense_group
    if (plan.traits & ranking.CATEGORICAL).any():
        plan.search_categories, plan.write_subset = categories.order_categories, categories.write_subset


def _codes(plan: state.Plan, training: Training, settings: Settings, n_threads: int) -> Codes:
    if settings.splitter == "random" or plan.table.is_sparse:
        return traits_only(training.schema.n_categories)
    kept = {} if training.codes is None else training.codes
    if settings.max_bins not in kept:
        kept[settings.max_bins] = rank_table(plan.table, training.schema.n_categories, settings.max_bins, n_threads)
    return kept[settings.max_bins]


def make_plan(training: Training, settings: Settings, bootstrap: Bootstrap | None, n_threads: int) -> state.Plan:
    refuse_unsupported(training, settings)
    n_columns, by_tree = training.schema.n_columns, settings.feature_sampling == "tree"
    plan = state.Plan(
        table=as_matrix(training.X),
        y=np.ascontiguousarray(training.y),
        n_outputs=training.y.shape[1],
        n_classes=int(training.n_classes.max()) if training.target.classes else 0,
        criterion=_CRITERIA[settings.criterion.name],
        max_depth=settings.max_depth,
        min_split=max(settings.min_samples_split, 2 * settings.min_samples_leaf),
        min_leaf=settings.min_samples_leaf,
        min_weight_fraction=settings.min_weight_fraction_leaf,
        min_decrease=settings.min_impurity_decrease,
        n_candidates=settings.max_features if by_tree else n_columns,
        max_features=settings.max_features,
        shuffle=settings.shuffle_columns or settings.max_features < n_columns,
        in_forest=not settings.stable_ties,
        one_vs_rest=settings.categorical_split == "one_vs_rest",
    )
    plan.codes, plan.row_step, plan.column_step, plan.traits = _codes(plan, training, settings, n_threads)
    if bootstrap is not None:
        plan.draw_rows, plan.balance_samples = sampling.draw_rows, bootstrap.balanced
    elif training.weights is not None:
        plan.weights = np.ascontiguousarray(training.weights)
    if settings.monotonic is not None:
        plan.monotonic = settings.monotonic
    _choose_criterion(plan, settings)
    _choose_search(plan, settings)
    choose_options(plan, training, settings)
    return plan
