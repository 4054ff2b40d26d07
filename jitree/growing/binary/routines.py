"""Choosing the routines that a fit needs. Only those are compiled."""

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

Named = dict[str, Routine]


class TrainingShape(NamedTuple):
    n_rows: int
    n_columns: int
    n_outputs: int
    n_classes: int  # the most of any output; 0 for regression
    n_categories: int  # the most of any column
    is_sparse: bool
    bootstrap: bool

    @property
    def is_large(self) -> bool:
        return self.n_rows >= large_nodes.FEWEST_ROWS

    @classmethod
    def of(cls, training: Training, bootstrap: bool) -> "TrainingShape":
        schema = training.schema
        n_classes = int(training.n_classes.max()) if training.target.classes else 0
        n_rows, n_outputs = training.y.shape
        is_sparse = not isinstance(training.X, np.ndarray)
        return cls(n_rows, schema.n_columns, n_outputs, n_classes, int(schema.n_categories.max()), is_sparse, bootstrap)


class ChosenRoutines(NamedTuple):
    """The fields of `Routines` and of its two `Scans`. Those that the fit cannot reach are left out."""

    common: Named
    for_residuals: Named
    for_sums: Named


def _where(**routines: Routine | bool) -> Named:
    """Each argument is `condition and routine`."""
    return {name: routine for name, routine in routines.items() if isinstance(routine, Routine)}


def _find_split(settings: Settings, shape: TrainingShape) -> Routine:
    if settings.oblique is None and settings.missing != "surrogate":
        return sparse.find_sparse_split if shape.is_sparse else axes.search_axes
    if shape.is_sparse:
        asked = "Oblique splits need" if settings.oblique else "missing='surrogate' needs"
        raise TypeError(f"{asked} dense data, but X is sparse. Use X.toarray().")
    if settings.oblique:
        fitted = isinstance(settings.oblique, LinearTests)
        return linear.find_linear_split if fitted else random_projections.find_random_split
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


def choose_routines(settings: Settings, shape: TrainingShape) -> ChosenRoutines:
    """Compiles nothing. It refuses the combinations that no routine serves."""
    search_group = _search_group(settings, shape)
    medians = settings.criterion.centre == "median"
    in_slots = not shape.is_sparse
    exact = search_group is dense.search_dense_group
    histograms = shape.n_outputs == 1 and (settings.monotonic is None or (in_slots and settings.criterion.quadratic))
    has_residuals = histograms and settings.criterion.quadratic  # in some nodes at least
    has_sums = not has_residuals or shape.n_classes > 2
    by_class = histograms and shape.n_classes > 0
    categories = exact and shape.n_categories > 0 and _search_categories(settings, shape)
    in_order = categories in (ordered.order_categories, ordered.search_discounted)
    singly = categories is one_vs_rest.search_single_categories
    by_means = has_residuals and (by_mean.scan_single_means if singly else in_order and by_mean.scan_category_means)
    by_table = has_sums and by_class and in_order and by_shares.scan_category_shares
    has_sides = shape.is_sparse or singly
    falls_back = categories is exhaustive.search_subsets or (exact and has_sides and settings.monotonic is not None)
    summarise = summaries.summarise_classes if shape.n_classes else summaries.summarise_outputs
    common = _where(
        draw_rows=shape.bootstrap and sampling.draw_rows,
        start_tree=grower.start_tree,
        step=best_first.grow_best_node if settings.max_leaf_nodes else grower.grow_node,
        summarise=absolute.summarise_medians if medians else summarise if has_sums else residuals.summarise_residuals,
        find_split=_find_split(settings, shape),
        search_axes=axes.search_axes,
        search_group=search_group,
        search_categories=categories,
        order_categories=falls_back and ordered.order_categories,
        write_subset=shape.n_categories > 0 and subset_tests.write_subset,
        write_listed=(by_means or by_table) and subset_tests.write_listed,
        scan_by_sorting=in_slots and has_sums and by_class and sums.scan_by_sorting,
        sweep=in_slots and has_sums and (absolute.sweep_medians if medians else sums.sweep_sums),
        search_together=shape.is_large and exact and large_nodes.search_together,
        gather_part=shape.is_large and exact and large_nodes.gather_part,
        scan_part=shape.is_large and exact and large_nodes.scan_part,
        partition_together=shape.is_large and large_nodes.partition_together,
        move_part=shape.is_large and large_nodes.move_part,
    )
    for_residuals = _where(
        scan=in_slots and squared.scan_residuals,
        refine=exact and squared.refine_residuals,
        search_tiny=exact and tiny.search_tiny,
        scan_category_means=by_means,
        start_side=has_sides and side_sums.start_side,
        try_side=has_sides and side_sums.try_residual_side,
    )
    for_sums = _where(
        scan=in_slots and (classes.scan_classes if by_class else sums.scan_by_sorting),
        refine=exact and by_class and classes.refine_classes,
        search_tiny=exact and by_class and tiny.search_tiny_classes,
        scan_category_means=by_table,
        start_side=has_sides and (absolute.start_median_side if medians else side_sums.start_side),
        try_side=has_sides and (absolute.try_median_side if medians else side_sums.try_side),
    )
    return ChosenRoutines(common, for_residuals if has_residuals else {}, for_sums if has_sums else {})
