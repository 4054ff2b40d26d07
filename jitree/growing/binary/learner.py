"""Growing binary trees: each thread takes whole trees while there are any, and then helps with the others' last."""

import math
from dataclasses import replace

import numpy as np

from jitree._cached import cached_property
from jitree._progress import progress
from jitree.criteria import RegressionCriterion
from jitree.growing.binary.arena import Capacity
from jitree.growing.binary.compact import CompactTree
from jitree.growing.binary.leaf_values import with_bounds, with_medians
from jitree.growing.binary.settings import LinearTests, RandomTests, Settings
from jitree.growing.binary.slices import Slices
from jitree.growing.binary.workspace import Workspace
from jitree.growing.training import Training
from jitree.model.bootstrap import Bootstrap
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_VISITS_PER_SLICE = 1 << 25  # of one column in one row, by one worker, with histograms
_SORTING_COST, _TERM_COST, _SURROGATE_COST = 32, 4, 8  # in such visits
_EMPTY_COST = 1 / 32  # of passing over a sparse table's zero
_VISITS_PER_THREAD = 1 << 15  # at the root; fewer are not worth waking a thread for
_VISITS_PER_LOAN = 1 << 11  # nor fewer than these worth handing to one that is awake


def _safe_scale(values: np.ndarray | None) -> float:
    """A power of two, so that dividing by it is exact, which keeps products of the values far from overflow."""
    largest = 0.0 if values is None else float(max(values.max(), -values.min()))
    return 1.0 if largest == 0 or 1e-20 < largest < 1e20 else 2.0 ** (int(np.frexp(largest)[1]) - 1)


def _visits_per_row(settings: Settings, workspace: Workspace) -> int:
    """Roughly what one row of a node costs."""
    shape = workspace.shape
    tests = settings.oblique
    cost = settings.max_features * (1 if settings.criterion.quadratic else _SORTING_COST)
    if shape.is_sparse:
        cost = math.ceil(cost * (_EMPTY_COST + len(workspace.table.sparse.rows) / shape.n_rows / shape.n_columns))
    elif isinstance(tests, RandomTests):
        cost += tests.max_terms * tests.n_projections
    elif isinstance(tests, LinearTests):
        cost += _TERM_COST * settings.max_features + tests.max_terms**2
    elif settings.missing == "surrogate":
        cost += _SURROGATE_COST * shape.n_columns
    return cost * shape.n_outputs


class BinaryLearner:
    """Ranks the table and chooses the routines once. Workers keep their scratch from call to call, so call it from one
    thread at a time."""

    def __init__(
        self, training: Training, settings: Settings, bootstrap: Bootstrap | None, n_threads: int, verbose: int | None
    ) -> None:
        self._training = training
        self._settings = settings
        self._bootstrap = bootstrap
        self._n_threads = n_threads
        self._verbose = verbose
        self._n_classes = training.n_classes
        self._y_scale, self._weight_scale = _safe_scale(training.y), 1.0 if bootstrap else _safe_scale(training.weights)
        power = settings.criterion.scale_power if isinstance(settings.criterion, RegressionCriterion) else 0
        self._impurity_scales = [self._y_scale] * power  # their product may overflow where a quotient would not
        self._capacity = Capacity.of(settings, self._workspace.shape)

    @cached_property
    def _workspace(self) -> Workspace:
        given = self._training
        weights = self._training.weights
        decrease = self._settings.min_impurity_decrease
        y = given.y if self._y_scale == 1 else given.y / self._y_scale
        weights = weights if weights is None or self._weight_scale == 1 else weights / self._weight_scale
        for scale in self._impurity_scales:
            decrease /= scale
        settings = replace(self._settings, min_impurity_decrease=decrease) if decrease else self._settings
        scaled = Training(given.schema, given.target, given.X, y, weights, given.codes)
        return Workspace(scaled, settings, self._bootstrap, self._n_threads)

    def grow(self, seeds: np.ndarray) -> list[FlatTree]:
        """A tree for each seed, side by side."""
        trees: dict[int, FlatTree] = {}
        compact: dict[int, CompactTree] = {}
        with progress(len(seeds), "growing", "tree", self._verbose) as advance:
            slices = self._slices(seeds)
            while len(trees) + len(compact) < len(seeds):
                finished = slices.run()
                if self._capacity.is_large:
                    compact |= {number: CompactTree(*arrays) for number, arrays in finished.items()}
                else:
                    trees |= {number: self._finish(seeds[number], *arrays) for number, arrays in finished.items()}
                advance(len(finished))
        if compact:
            del self._workspace, slices, finished  # makes room for the restored trees; a later call sets it up again
        while compact:
            number, tree = compact.popitem()
            trees[number] = self._finish(seeds[number], *tree.restored())
        return [trees[number] for number in range(len(seeds))]

    def grow_one(self, seed: int) -> FlatTree:
        """One tree, numbered depth first."""
        weights = self._training.weights
        slices = self._slices(np.array([seed]))
        n_rows = self._training.n_rows if weights is None else int(np.count_nonzero(weights))
        with progress(n_rows, "growing", "row", self._verbose) as advance:
            while not (finished := slices.run()):
                advance(slices.count_rows())
            advance(slices.count_rows())
        return self._finish(seed, *finished[0]).pruned()[0]

    def _slices(self, seeds: np.ndarray) -> Slices:
        settings = self._settings
        workspace = self._workspace
        fewest_rows = _VISITS_PER_THREAD // settings.max_features + 1
        n_workers = min(self._n_threads, self._training.n_rows * len(seeds) // fewest_rows)
        if settings.max_leaf_nodes and not workspace.shape.is_large:  # there would be nothing to help with
            n_workers = min(n_workers, len(seeds))
        workers = workspace.workers(max(n_workers, 1), max(min(n_workers, len(seeds)), 1))
        visits = _visits_per_row(settings, workspace)
        return Slices(workers, seeds, self._capacity, _VISITS_PER_SLICE // visits, _VISITS_PER_LOAN // visits + 2)

    def _finish(self, seed: int, splits: Splits, leaves: Leaves) -> FlatTree:
        training = self._training
        settings = self._settings
        if self._y_scale != 1 or self._weight_scale != 1:
            n_rows, weight, impurity, start, column, amount = leaves
            with np.errstate(over="ignore", invalid="ignore"):
                impurity = np.where(impurity > 0, impurity * math.prod(self._impurity_scales), 0.0)
            leaves = Leaves(n_rows, weight * self._weight_scale, impurity, start, column, amount * self._y_scale)
        tree = FlatTree(splits, leaves, training.schema.n_columns, self._n_classes, settings.criterion)
        if settings.criterion.centre == "median":
            weights = self._bootstrap.tree_weights(seed, training.y) if self._bootstrap else training.weights
            tree = with_medians(tree, training, weights)
        return tree if settings.monotonic is None else with_bounds(tree, settings.monotonic)
