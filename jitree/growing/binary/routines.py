"""Choosing the routines that a fit needs, so that only those are compiled. `kernels.binary.worker` describes each."""

from typing import NamedTuple

import numpy as np

from jitree.growing.binary.settings import LinearTests, Settings
from jitree.growing.training import Training
from jitree.kernels import sampling
from jitree.kernels.binary import best_first, grower, large_nodes
from jitree.kernels.binary.categorical import (
    by_mean,
    by_median,
    by_shares,
    exhaustive,
    one_vs_rest,
    ordered,
    subset_tests,
)
from jitree.kernels.binary.criteria import absolute, classes, residuals, side_sums, squared, summaries, sums
from jitree.kernels.binary.oblique import linear, random_projections
from jitree.kernels.binary.search import axes, dense, random_cuts, sparse, tiny
from jitree.kernels.binary.surrogates import primary
from jitree.kernels.runtime.compile import Routine

RoutinesByField = dict[str, Routine]

_ORDERING_SEARCHES = ordered.order_categories, ordered.search_discounted  # these cut one order of the categories


class TrainingShape(NamedTuple):
    """All that the choice of routines and the sizes of the arrays need to know about the training data."""

    n_rows: int
    n_columns: int
    n_outputs: int
    n_classes: int  # the most that any output has; 0 for regression
    n_categories: int  # the most that any column has
    is_sparse: bool
    bootstrap: bool  # each tree draws a sample of the rows

    @property
    def is_large(self) -> bool:
        """Whether a node can have enough rows for several threads to share its work."""
        return self.n_rows >= large_nodes.FEWEST_ROWS

    @classmethod
    def of(cls, training: Training, bootstrap: bool) -> "TrainingShape":
        schema = training.features.schema
        n_classes = int(training.n_classes.max()) if training.target.classes else 0
        n_rows, n_outputs = training.y.shape
        is_sparse = not isinstance(training.X, np.ndarray)
        n_categories = int(schema.n_codes.max())  # The table of a warm start may have unseen categories.
        return cls(n_rows, schema.n_columns, n_outputs, n_classes, n_categories, is_sparse, bootstrap)


class ChosenRoutines(NamedTuple):
    """The fields of `Routines` and of its two `Scans`. Those that the fit cannot reach are left out."""

    common: RoutinesByField
    for_residuals: RoutinesByField
    for_sums: RoutinesByField


def _needed(**routines: Routine | bool | None) -> RoutinesByField:
    """Keep the arguments that are routines, so that `field=condition and routine` sets a field only if it is needed."""
    return {name: routine for name, routine in routines.items() if isinstance(routine, Routine)}


def _find_split(settings: Settings, shape: TrainingShape) -> Routine:
    if settings.oblique is None and settings.missing != "surrogate":
        return sparse.find_sparse_split if shape.is_sparse else axes.search_axes
    if shape.is_sparse:
        asked = "Oblique splits need" if settings.oblique else "missing='surrogate' needs"
        raise TypeError(f"{asked} dense data, but X is sparse. Use X.toarray().")
    if settings.oblique:
        is_linear = isinstance(settings.oblique, LinearTests)
        return linear.find_linear_split if is_linear else random_projections.find_random_split
    if settings.monotonic is not None:
        raise ValueError("missing='surrogate' cannot be used with monotonic_cst: a surrogate could break the order.")
    return primary.find_surrogate_split


def _search_group(settings: Settings, shape: TrainingShape) -> Routine:
    if settings.splitter == "random" and settings.max_bins is not None:
        raise ValueError(
            "max_bins cannot be used with splitter='random' or extra trees, which draw their cuts and search no bins."
        )
    if shape.is_sparse and settings.max_bins is not None:
        raise ValueError("max_bins is not supported with sparse input; leave it as None, or pass a dense table.")
    if settings.splitter == "random":
        return sparse.search_random_sparse_group if shape.is_sparse else random_cuts.search_random_group
    return sparse.search_sparse_group if shape.is_sparse else dense.search_dense_group


def _search_categories(settings: Settings, shape: TrainingShape) -> Routine:
    if settings.categorical_split == "one_vs_rest":
        return one_vs_rest.search_single_categories
    if settings.criterion.centre == "median":
        if shape.n_outputs == 1:
            return by_median.order_by_nearer_median
    elif settings.exhaustive_subsets and (shape.n_classes > 2 or shape.n_outputs > 1):
        return exhaustive.search_subsets
    return ordered.search_discounted if settings.discount_subsets else ordered.order_categories


def _scan_category_means(search_categories: Routine | None) -> Routine | None:
    """Return the routine that does the work of `search_categories` more quickly in a node that has residuals."""
    if search_categories is one_vs_rest.search_single_categories:
        return by_mean.scan_single_means
    return by_mean.scan_category_means if search_categories in _ORDERING_SEARCHES else None


class _Needs(NamedTuple):
    """The facts about a fit that decide its routines."""

    medians: bool  # the criterion predicts medians
    is_dense: bool  # the table is, so columns are searched through their split keys
    is_exact: bool  # the table is dense, and the search tries every cut
    has_residuals: bool  # some nodes at least are summarised by their residuals
    has_sums: bool  # some nodes at least are summarised by a sum for each class or output
    class_histograms: bool  # a node with a sum for each class can be scanned as a histogram
    has_sides: bool  # some splits set a few rows against the rest: see `search.sides`
    search_categories: Routine | None  # None unless the search is exact and there are categorical columns

    @classmethod
    def of(cls, settings: Settings, shape: TrainingShape) -> "_Needs":
        is_dense = not shape.is_sparse
        is_exact = is_dense and settings.splitter != "random"
        quadratic = settings.criterion.quadratic
        # Of the histogram scans, only the dense scan of residuals can keep to monotonic constraints.
        histograms = shape.n_outputs == 1 and (settings.monotonic is None or (is_dense and quadratic))
        has_residuals = histograms and quadratic
        search_categories = _search_categories(settings, shape) if is_exact and shape.n_categories else None
        return cls(
            medians=settings.criterion.centre == "median",
            is_dense=is_dense,
            is_exact=is_exact,
            has_residuals=has_residuals,
            has_sums=not has_residuals or shape.n_classes > 2,
            class_histograms=histograms and shape.n_classes > 0,
            has_sides=shape.is_sparse or search_categories is one_vs_rest.search_single_categories,
            search_categories=search_categories,
        )


def _residual_scans(needs: _Needs) -> RoutinesByField:
    return _needed(
        scan=needs.is_dense and squared.scan_residuals,
        refine=needs.is_exact and squared.refine_residuals,
        search_tiny=needs.is_exact and tiny.search_tiny,
        scan_category_means=_scan_category_means(needs.search_categories),
        start_side=needs.has_sides and side_sums.start_side,
        try_side=needs.has_sides and side_sums.try_residual_side,
    )


def _sum_scans(needs: _Needs) -> RoutinesByField:
    by_class = needs.class_histograms
    orders_categories = needs.search_categories in _ORDERING_SEARCHES
    return _needed(
        scan=needs.is_dense and (classes.scan_classes if by_class else sums.scan_by_sorting),
        refine=needs.is_exact and by_class and classes.refine_classes,
        search_tiny=needs.is_exact and by_class and tiny.search_tiny_classes,
        scan_category_means=by_class and orders_categories and by_shares.scan_category_shares,
        start_side=needs.has_sides and (absolute.start_median_side if needs.medians else side_sums.start_side),
        try_side=needs.has_sides and (absolute.try_median_side if needs.medians else side_sums.try_side),
    )


def _summarise(needs: _Needs, shape: TrainingShape) -> Routine:
    if needs.medians:
        return absolute.summarise_medians
    if not needs.has_sums:
        return residuals.summarise_residuals
    return summaries.summarise_classes if shape.n_classes else summaries.summarise_outputs


def choose_routines(settings: Settings, shape: TrainingShape) -> ChosenRoutines:
    """Return the routines for a fit, without compiling any. Refuse the settings that no routine serves."""
    search_group = _search_group(settings, shape)
    needs = _Needs.of(settings, shape)
    for_residuals = _residual_scans(needs) if needs.has_residuals else {}
    for_sums = _sum_scans(needs) if needs.has_sums else {}
    lists_categories = "scan_category_means" in for_residuals or "scan_category_means" in for_sums
    # The exhaustive search falls back on an order for many categories, and one-vs-rest for a constrained column.
    falls_back_on_order = needs.search_categories is exhaustive.search_subsets or (
        needs.search_categories is one_vs_rest.search_single_categories and settings.monotonic is not None
    )
    sweeps = needs.is_dense and needs.has_sums
    searches_large_nodes = shape.is_large and needs.is_exact
    common = _needed(
        draw_rows=shape.bootstrap and sampling.draw_rows,
        start_tree=grower.start_tree,
        step=best_first.grow_best_node if settings.max_leaf_nodes else grower.grow_node,
        summarise=_summarise(needs, shape),
        find_split=_find_split(settings, shape),
        search_axes=axes.search_axes,
        search_group=search_group,
        search_categories=needs.search_categories,
        order_categories=falls_back_on_order and ordered.order_categories,
        write_subset=shape.n_categories > 0 and subset_tests.write_subset,
        write_listed=lists_categories and subset_tests.write_listed,
        scan_by_sorting=sweeps and needs.class_histograms and sums.scan_by_sorting,
        sweep=sweeps and (absolute.sweep_medians if needs.medians else sums.sweep_sums),
        search_large_node=searches_large_nodes and large_nodes.search_large_node,
        gather_part=searches_large_nodes and large_nodes.gather_part,
        scan_part=searches_large_nodes and large_nodes.scan_part,
        partition_large_node=shape.is_large and large_nodes.partition_large_node,
        move_part=shape.is_large and large_nodes.move_part,
    )
    return ChosenRoutines(common, for_residuals, for_sums)
