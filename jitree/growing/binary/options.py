"""The searches that a plain fit never runs: which routines they put in the plan, and the scratch that they need."""

from typing import Any

import numpy as np

from jitree.growing.binary.settings import Settings
from jitree.growing.training import Training
from jitree.kernels.binary import optional
from jitree.kernels.binary import worker as state
from jitree.kernels.binary.categorical import by_mean as category_means
from jitree.kernels.binary.categorical import by_median as median_subsets
from jitree.kernels.binary.categorical import exhaustive as subsets
from jitree.kernels.binary.categorical import one_vs_rest
from jitree.kernels.binary.categorical import ordered as categories
from jitree.kernels.binary.criteria import absolute as medians
from jitree.kernels.binary.search import sides, sparse
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.table import sorting
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.table.sparse_columns import ColumnSort, sort_columns

_ENTRIES_PER_CALL = 1 << 22  # Ctrl-C gets through between calls


def refuse_unsupported(training: Training, settings: Settings) -> None:
    if settings.max_bins is None:
        return
    if settings.splitter == "random":
        raise ValueError(
            "max_bins cannot be used with splitter='random' or extra trees, which draw their cuts and search no bins."
        )
    if not isinstance(training.X, np.ndarray):
        raise ValueError("max_bins is not supported with sparse input; leave it as None, or pass a dense table.")


def _sparse_table(X: Any) -> optional.SparseTable:
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    by_column = as_matrix(X.tocsc())
    job = ColumnSort(table=by_column, sort=sorting.sort, sorter=sorting.new_sorter(X.shape[0]))
    job.rows, job.keys = np.empty(X.nnz, np.int32), np.empty(X.nnz, np.int64)
    starts = np.searchsorted(by_column.line_start, np.arange(0, X.nnz, _ENTRIES_PER_CALL)).tolist()
    for start, end in zip(starts, [*starts[1:], X.shape[1]], strict=False):
        sort_columns(job, start << 32 | end)
    return optional.SparseTable(by_row=as_matrix(X.tocsr()), by_column=by_column, rows=job.rows, keys=job.keys)


def _choose_category_search(plan: state.Plan, settings: Settings) -> None:
    plan.order_categories = plan.search_categories
    if plan.one_vs_rest:
        plan.write_subset = one_vs_rest.write_single_category
    if settings.splitter == "random":
        return
    if plan.one_vs_rest:
        plan.search_categories, plan.has_sides = one_vs_rest.search_single_categories, True
    elif plan.criterion == state.ABSOLUTE_ERROR:
        if plan.n_outputs == 1:
            plan.search_categories = median_subsets.order_by_nearer_median
    elif settings.exhaustive_subsets and (plan.n_classes > 2 or plan.n_outputs > 1):
        plan.search_categories, plan.tries_subsets = subsets.search_subsets, True
    elif plan.scan_residuals:
        plan.scan_category_means, plan.write_listed = category_means.scan_category_means, category_means.write_listed
    if settings.discount_subsets and plan.search_categories is categories.order_categories:
        plan.search_categories, plan.discounts_subsets = categories.search_discounted, True


def choose_options(plan: state.Plan, training: Training, settings: Settings) -> None:
    """Replace those of a plain plan's routines that the table or the settings call for."""
    plan.max_leaves = min(settings.max_leaf_nodes or 0, training.n_rows)
    absolute = plan.criterion == state.ABSOLUTE_ERROR
    if absolute:
        plan.summarise, plan.sweep = medians.summarise_medians, medians.sweep_medians
    if training.schema.n_categories.any():
        _choose_category_search(plan, settings)
    if plan.table.is_sparse:
        plan.sparse = _sparse_table(training.X)
        plan.sparse.search_columns, plan.sparse.is_random = plan.find_split, settings.splitter == "random"
        plan.find_split, plan.search_group = sparse.find_sparse_split, sparse.search_sparse_group
        plan.threshold_in_slot = plan.has_sides = True
    if plan.has_sides:
        plan.start_side = medians.start_median_side if absolute else sides.start_side
        plan.try_side = medians.try_median_side if absolute else sides.try_side


def _floats(size: int, *names: str) -> dict[str, np.ndarray]:
    return {name: scratch(size, np.float64) for name in names}


def add_optional_scratch(worker: state.Worker, most_categories: int) -> None:
    plan = worker.plan
    n_rows, n_sums = plan.table.n_rows, plan.n_outputs * max(plan.n_classes, 1)
    if plan.max_leaves:
        n_nodes = 2 * plan.max_leaves
        worker.frontier = state.Frontier(
            tasks=np.zeros(n_nodes, state.TASK),
            boundaries=scratch(n_nodes, np.int32),
            heap=scratch(n_nodes, np.int32),
            **_floats(n_nodes, "gains", "tolerances", "middles"),
        )
    if plan.tries_subsets:
        worker.subset_sums = scratch(subsets.LINES * (subsets.SUMS + n_sums), np.float64)
    if plan.criterion == state.ABSOLUTE_ERROR:
        n_sums = 2 * n_rows * plan.n_outputs
        n_losses = median_subsets.MOST_LOSSES + (median_subsets.FEWEST_GUESSES + 2) * (most_categories + 8)
        worker.medians = optional.Medians(
            by_rank=scratch(n_rows, np.int32),
            partners=scratch(n_rows, np.int32),
            losses=scratch(n_losses if most_categories else 0, np.float64),
            **_floats(n_sums, "values", "sums", "node_sums", "guesses"),
        )
    if plan.has_sides:
        worker.side = optional.Side(**_floats(n_sums, "sums", "base"))
    if plan.table.is_sparse:
        worker.sparse = optional.SparseNode(
            places=scratch(n_rows, np.int64),
            latest=scratch(plan.table.n_columns, np.int64),
            entries=scratch(3 * len(plan.sparse.rows), np.int32),
            next_place=1,
            next_entry=1,
        )
