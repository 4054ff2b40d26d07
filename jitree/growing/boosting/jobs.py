"""Setting up the `BoostingJob` that the kernels work on, for one set of hyperparameters on one fold."""

import math

import numpy as np

from jitree.growing.boosting.bins import histogram_size
from jitree.growing.boosting.hyperparameters import Hyperparameters
from jitree.growing.boosting.table import BoostingTable, Fold
from jitree.kernels.boosting import gradients, grower, histograms, leaves, partition, quantiles, sampling, search
from jitree.kernels.boosting.sketch import compute_sketch
from jitree.kernels.boosting.sparse_search import search_sparse_splits
from jitree.kernels.boosting.state import GROUP_SIZE, BoostingJob, BoostingRoutines
from jitree.kernels.boosting.vector_leaves import assign_vector_leaves, take_class_steps
from jitree.kernels.runtime.spans import scratch

# A sparse table keeps as many leaves' histograms as take the memory of its entries, but at least these many.
_MIN_SPARSE_HISTOGRAMS = 8
_MIN_SPARSE_CELLS = 1 << 19


def _routines_for(table: BoostingTable, has_vector_leaves: bool) -> BoostingRoutines:
    routines = BoostingRoutines(
        draw_sample=sampling.draw_sample,
        quantise_gradients=sampling.quantise_gradients,
        grow_tree=grower.grow_tree,
        partition_rows=partition.partition_rows,
    )
    if has_vector_leaves:
        routines.compute_gradients = compute_sketch
        routines.assign_leaves = assign_vector_leaves
        routines.refit_leaves = take_class_steps
    else:
        routines.compute_gradients = gradients.compute_gradients
        routines.assign_leaves = leaves.assign_leaves
    if table.sparse:
        routines.search_splits = search_sparse_splits
    else:
        routines.build_partial_histogram = histograms.build_partial_histogram
        routines.search_splits = search.search_splits
    if table.path_rule:
        routines.allow_features = table.path_rule.routine
    if table.scaling.loss.refits_leaves:
        routines.refit_leaves = quantiles.refit_leaves
        routines.collect_residuals = quantiles.collect_residuals
        routines.select_quantiles = quantiles.select_quantiles
    return routines


def _set_up_rows(job: BoostingJob, table: BoostingTable, fold: Fold) -> None:
    """Point a job's rows at the table, and allocate its own arrays.

    They are not scratch fields, whose large blocks are fresh pages. Every item is written, so they may as well reuse
    memory that reading the table has left free.
    """
    rows = job.rows
    n_rows = table.n_padded_rows
    rows.n_shards = table.n_shards
    rows.shard_size = table.shard_size
    rows.roles = fold.roles
    rows.y = table.y
    rows.weights = fold.weights
    rows.pairs = scratch(n_rows, np.int64)
    rows.order = scratch(n_rows, np.int32)
    rows.gradients = scratch(job.trees_per_round * n_rows, np.float32)
    rows.hessians = scratch(job.trees_per_round * n_rows, np.float32)
    rows.leaf_indices = rows.pairs.view(np.int32)
    if table.sparse:
        rows.unpacked_bins = scratch(n_rows, np.uint8)


def _set_up_features(job: BoostingJob, table: BoostingTable, fold: Fold, sizes: dict[str, int]) -> None:
    job.all_groups = fold.groups
    job.n_groups = table.n_groups
    job.is_feature = fold.is_feature
    job.n_features = int(fold.is_feature.sum())
    job.histogram_size = sizes["histogram"]
    job.directions = table.directions
    job.is_constrained = table.is_constrained
    if fold.path_rule:
        job.interactions = fold.path_rule.interactions
    if table.sparse:
        job.is_sparse = True
        job.sparse = table.sparse
        job.n_sparse_histograms = sizes["slots"]


def _sparse_sizes(table: BoostingTable, n_leaves: int, counts_rows: bool) -> dict[str, int]:
    """The named sizes of `SparseHistograms`."""
    if not table.sparse:
        return dict.fromkeys(["slots", "groups", "cells", "counted_cells"], 0)
    n_cells = max(GROUP_SIZE * len(table.sparse.group_of_line), 1)
    n_affordable = max(len(table.sparse.entry_cells), _MIN_SPARSE_CELLS) // n_cells
    return {
        "slots": min(max(n_affordable, _MIN_SPARSE_HISTOGRAMS), n_leaves),
        "groups": table.n_groups,
        "cells": n_cells,
        "counted_cells": n_cells if counts_rows else 0,
    }


def _set_up_loss(job: BoostingJob, table: BoostingTable) -> None:
    loss = table.scaling.kernel_loss
    job.formula = loss.formula
    job.shape = loss.shape
    job.max_step = table.scaling.max_step
    job.max_unsupported_step = table.scaling.max_unsupported_step
    job.supporting_rows = table.scaling.supporting_rows
    job.min_hessian = loss.min_hessian * np.min(table.weights, initial=1.0, where=table.weights > 0)


def _max_leaves(hyperparameters: Hyperparameters, fold: Fold) -> int:
    limit_by_depth = 2 ** min(hyperparameters.max_depth, 31)
    limit_by_rows = fold.n_training // hyperparameters.min_samples_leaf
    return max(min(hyperparameters.max_leaf_nodes, limit_by_depth, limit_by_rows), 1)


def _set_hyperparameters(job: BoostingJob, hyperparameters: Hyperparameters, fold: Fold) -> None:
    job.learning_rate = hyperparameters.learning_rate
    job.rate_growth = hyperparameters.rate_growth
    job.l2 = hyperparameters.l2_regularization
    job.sample_fraction = hyperparameters.max_samples
    job.max_leaves = _max_leaves(hyperparameters, fold)
    job.max_depth = hyperparameters.max_depth
    job.min_rows = hyperparameters.min_samples_leaf
    job.cuts_per_feature = hyperparameters.cuts_per_column
    # A rounding error must not add a feature.
    job.max_features = math.ceil(hyperparameters.max_features * job.n_features - 1e-9)


def scratch_sizes(table: BoostingTable, fold: Fold, hyperparameters: Hyperparameters) -> dict[str, int]:
    """Return the named sizes of the scratch fields in the kernels' structs."""
    n_margins = table.scaling.n_margins
    n_leaves = _max_leaves(hyperparameters, fold)
    return {
        "members": table.n_threads,
        "trees_per_round": 1 if hyperparameters.has_vector_leaves else n_margins,
        "class_lanes": 8 * math.ceil(n_margins / 8) if hyperparameters.has_vector_leaves else 0,
        "shards": table.n_shards,
        "shard_size": table.shard_size,
        "leaves": n_leaves + 8,  # The kernels round the leaves up to a multiple of eight.
        "nodes": 2 * n_leaves + 2,
        "features": GROUP_SIZE * table.n_groups,
        "histogram": histogram_size(fold.groups[: table.n_groups]),
        "residuals": table.n_padded_rows if table.scaling.loss.refits_leaves else 0,
        **_sparse_sizes(table, n_leaves, counts_rows=hyperparameters.min_samples_leaf > 1),
    }


def new_job(
    table: BoostingTable, fold: Fold, hyperparameters: Hyperparameters, sizes: dict[str, int], seed: int
) -> BoostingJob:
    """Return a job with scratch of these sizes. It still needs `new_margins`."""
    job = BoostingJob.with_scratch(sizes, routines=_routines_for(table, hyperparameters.has_vector_leaves), seed=seed)
    job.n_margins = table.scaling.n_margins
    job.trees_per_round = sizes["trees_per_round"]
    job.n_class_lanes = sizes["class_lanes"]
    job.n_training_rows = fold.n_training
    _set_up_features(job, table, fold, sizes)
    _set_up_loss(job, table)
    _set_up_rows(job, table, fold)
    _set_hyperparameters(job, hyperparameters, fold)
    return job


def new_margins(job: BoostingJob, table: BoostingTable) -> np.ndarray:
    """Allocate a job's margins, and return a view of them that is shaped (rows, margins)."""
    n_rows = table.n_padded_rows
    size = n_rows * (job.n_class_lanes or job.n_margins)
    job.rows.margins = scratch(size, np.float64)
    margins = job.rows.margins[:size]
    if not job.n_class_lanes:
        return margins.reshape(-1, n_rows).T
    margins[:] = -np.inf  # The lanes that are no class then have no probability.
    job.rows.probabilities = scratch(size, np.float32)
    return margins.reshape(n_rows, -1)[:, : job.n_margins]
