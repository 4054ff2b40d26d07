"""The learner of binary trees.

Each thread grows whole trees while there are any to start, and then helps the others with their last ones.
"""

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

# Work is estimated in *visits*. A visit is what one row costs the histogram search of one column.
_SORTING_COST = 32  # a visit under a criterion that is not quadratic, whose search may sort the rows
_TERM_COST = 4  # of one row in one column that a linear test considers as a term
_SURROGATE_COST = 8  # of one row in one column's search for a surrogate
_ZERO_COST = 1 / 32  # of passing over a zero of a sparse table

_VISITS_PER_SLICE = 1 << 25  # by one worker in one launch
_VISITS_PER_THREAD = 1 << 15  # at the roots; fewer are not worth waking a thread for
_VISITS_PER_STOLEN_SUBTREE = 1 << 11  # at its root; fewer are not worth handing even to a thread that is awake


def _safe_scale(values: np.ndarray | None) -> float:
    """Return what to divide the values by, to keep their products far from overflow and underflow.

    It is 1 unless the values are extreme. Otherwise it is a power of two, so the division is exact.
    """
    largest = 0.0 if values is None else float(max(values.max(), -values.min()))
    if largest == 0 or 1e-20 < largest < 1e20:
        return 1.0
    exponent = int(np.frexp(largest)[1])
    return 2.0 ** (exponent - 1)


def _visits_per_row(settings: Settings, workspace: Workspace) -> int:
    """Estimate what one row of a node costs."""
    shape = workspace.shape
    oblique = settings.oblique
    cost = settings.max_features * (1 if settings.criterion.quadratic else _SORTING_COST)
    if shape.is_sparse:
        density = len(workspace.table.sparse.rows) / shape.n_rows / shape.n_columns
        cost = math.ceil(cost * (_ZERO_COST + density))
    elif isinstance(oblique, RandomTests):
        cost += oblique.max_terms * oblique.n_projections
    elif isinstance(oblique, LinearTests):
        cost += _TERM_COST * settings.max_features + oblique.max_terms**2
    elif settings.missing == "surrogate":
        cost += _SURROGATE_COST * shape.n_columns
    return cost * shape.n_outputs


@np.errstate(over="ignore", invalid="ignore")
def _mean_deviation(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted mean absolute deviation of the finite values, or 0 if it is not finite itself."""
    is_counted = np.isfinite(values) & (weights > 0)
    values = values[is_counted]
    shares = weights[is_counted] / weights[is_counted].sum()
    deviation = np.sum(shares * np.abs(values - np.sum(shares * values)))
    return float(np.nan_to_num(deviation, posinf=0.0))


class BinaryLearner:
    """Grows CART, extra and oblique trees on one table.

    It codes the table and chooses the routines once. Its workers keep their scratch from call to call, so call it from
    one thread at a time.
    """

    def __init__(
        self, training: Training, settings: Settings, bootstrap: Bootstrap | None, n_threads: int, verbose: int | None
    ) -> None:
        self._training = training
        self._settings = settings
        self._bootstrap = bootstrap
        self._n_threads = n_threads
        self._verbose = verbose
        self._n_classes = training.n_classes

        # Extreme targets and weights are scaled while the trees grow, and each finished tree is scaled back.
        self._y_scale = _safe_scale(training.y)
        self._weight_scale = 1.0 if bootstrap else _safe_scale(training.weights)
        # An impurity scales as a power of the targets. The factors are kept apart, because their product may overflow
        # where dividing by each in turn would not.
        power = settings.criterion.scale_power if isinstance(settings.criterion, RegressionCriterion) else 0
        self._impurity_scales = [self._y_scale] * power

        self._capacity = Capacity.of(settings, self._workspace.shape)

    @cached_property
    def _workspace(self) -> Workspace:
        """The workspace for the scaled targets and weights."""
        training = self._training
        y = training.y if self._y_scale == 1 else training.y / self._y_scale
        weights = training.weights
        if weights is not None and self._weight_scale != 1:
            weights = weights / self._weight_scale
        scaled = Training(training.features, training.target, training.X, y, weights, training.codes)

        min_decrease = self._settings.min_impurity_decrease
        for scale in self._impurity_scales:
            min_decrease /= scale
        settings = replace(self._settings, min_impurity_decrease=min_decrease) if min_decrease else self._settings
        return Workspace(scaled, settings, self._bootstrap, self._n_threads)

    @cached_property
    def _spreads(self) -> np.ndarray:
        training = self._training
        weights = np.ones(training.n_rows) if training.weights is None else training.weights / training.weights.max()
        return np.array([_mean_deviation(values.astype(np.float64), weights) for values in training.X.T])

    def _spreads_of(self, splits: Splits) -> np.ndarray:
        """Return an oblique tree's `spreads`. A feature in none of its terms has 0, and so leaves no trace."""
        _, terms = splits.oblique_terms()
        is_in_terms = np.isin(np.arange(len(self._spreads)), terms[terms[:, 1] < 0, 0])
        return np.where(is_in_terms, self._spreads, 0.0)

    def grow(self, seeds: np.ndarray) -> list[FlatTree]:
        """Grow a tree for each seed, in parallel."""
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
            # Free the scratch and the arenas, to make room for the restored trees. A later call makes a new workspace.
            del self._workspace, slices, finished
        while compact:
            number, tree = compact.popitem()
            trees[number] = self._finish(seeds[number], *tree.restored())
        return [trees[number] for number in range(len(seeds))]

    def grow_one(self, seed: int) -> FlatTree:
        """Grow one tree with all the threads, and number its nodes depth first."""
        weights = self._training.weights
        slices = self._slices(np.array([seed]))
        n_rows = self._training.n_rows if weights is None else int(np.count_nonzero(weights))
        finished: dict[int, tuple[Splits, Leaves]] = {}
        with progress(n_rows, "growing", "row", self._verbose) as advance:
            while not finished:
                finished = slices.run()
                advance(slices.count_rows())
        tree = self._finish(seed, *finished[0])
        return tree.pruned()[0]  # with nothing to prune, this only renumbers the nodes

    def _slices(self, seeds: np.ndarray) -> Slices:
        """Set as many workers as are worth having to grow the trees of these seeds."""
        settings = self._settings
        workspace = self._workspace
        rows_per_thread = _VISITS_PER_THREAD // settings.max_features + 1
        n_workers = min(self._n_threads, self._training.n_rows * len(seeds) // rows_per_thread)
        if settings.max_leaf_nodes and not workspace.shape.is_large:
            # Best-first (leaf-wise) growth shares only its large nodes, so extra workers would have nothing to do.
            n_workers = min(n_workers, len(seeds))
        n_trees_at_once = min(n_workers, len(seeds))
        workers = workspace.workers(max(n_workers, 1), max(n_trees_at_once, 1))

        visits = _visits_per_row(settings, workspace)
        rows_per_slice = _VISITS_PER_SLICE // visits
        fewest_stolen_rows = _VISITS_PER_STOLEN_SUBTREE // visits + 2
        return Slices(workers, seeds, self._capacity, rows_per_slice, fewest_stolen_rows)

    def _unscaled(self, leaves: Leaves) -> Leaves:
        with np.errstate(over="ignore", invalid="ignore"):
            impurity = np.where(leaves.impurity > 0, leaves.impurity * math.prod(self._impurity_scales), 0.0)
        weight = leaves.weight * self._weight_scale
        value_amount = leaves.value_amount * self._y_scale
        return leaves._replace(weight=weight, impurity=impurity, value_amount=value_amount)

    def _finish(self, seed: int, splits: Splits, leaves: Leaves) -> FlatTree:
        """Make a tree of the arrays that the kernels wrote: undo any scaling, find medians, and clip to bounds."""
        training = self._training
        settings = self._settings
        if self._y_scale != 1 or self._weight_scale != 1:
            leaves = self._unscaled(leaves)
        tree = FlatTree(splits, leaves, training.features.n_features, self._n_classes, settings.criterion)
        if settings.oblique:
            tree = replace(tree, spreads=self._spreads_of(splits))
        if settings.criterion.centre == "median":
            weights = self._bootstrap.tree_weights(seed, training.y) if self._bootstrap else training.weights
            tree = with_medians(tree, training, weights)
        return tree if settings.monotonic is None else with_bounds(tree, settings.monotonic)
