"""Growing binary trees: a forest with a tree for each thread, or one tree with all the threads.

Workers are launched in slices of a fraction of a second, which gives progress bars and lets Ctrl-C through.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jitree._cached import cached_property
from jitree._progress import progress
from jitree.criteria import RegressionCriterion
from jitree.growing.binary.arena import Arena, Capacity
from jitree.growing.binary.compact import CompactTree
from jitree.growing.binary.leaf_values import with_bounds, with_medians
from jitree.growing.binary.settings import LinearTests, RandomTests, Settings
from jitree.growing.binary.workspace import STACK_ROOM, Workspace
from jitree.growing.training import Training
from jitree.kernels.binary.node import TASK
from jitree.kernels.binary.pool import NEXT_TREE, PAUSE, WorkerPool, work
from jitree.kernels.runtime.launch import launch
from jitree.model.bootstrap import Bootstrap
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_VISITS_PER_SLICE = 1 << 25  # of one column in one row, by one worker, with histograms
_SORTING_COST, _TERM_COST, _SURROGATE_COST = 32, 4, 8  # in such visits
_EMPTY_COST = 1 / 32  # of passing over a sparse table's zero
_VISITS_PER_THREAD = 1 << 15  # at the root; fewer are not worth waking a thread for


def _safe_scale(values: np.ndarray | None) -> float:
    """A power of two, so that dividing by it is exact, which keeps products of the values far from overflow."""
    largest = 0.0 if values is None else float(max(values.max(), -values.min()))
    return 1.0 if largest == 0 or 1e-20 < largest < 1e20 else 2.0 ** (int(np.frexp(largest)[1]) - 1)


def _visits_per_row(settings: Settings, workspace: Workspace) -> int:
    """Roughly what one row of a node costs."""
    shape, tests = workspace.shape, settings.oblique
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


def _run_slice(pool: WorkerPool) -> None:
    pool.signals[PAUSE] = 0
    launch(work, pool, range(len(pool.workers)), len(pool.workers))


def _share_out(pool: WorkerPool, fewest_rows: int) -> None:
    """Deal the waiting nodes to the workers, largest first, each to the one with the fewest rows so far."""
    tasks = np.concatenate([worker.stack[: worker.height] for worker in pool.workers])
    sizes = tasks["end"] - tasks["start"]
    hands: list[list[int]] = [[] for _ in pool.workers]
    loads = [0] * len(hands)
    for task in np.argsort(-sizes).tolist():
        lightest = loads.index(min(loads))
        hands[lightest].append(task)
        loads[lightest] += int(sizes[task])
    for worker, hand in zip(pool.workers, hands, strict=True):
        worker.stack = np.concatenate([tasks[hand[::-1]], np.zeros(STACK_ROOM, TASK)])
        worker.height = len(hand)
    pool.pause_when_idle = bool(sizes.sum() > fewest_rows)


class BinaryLearner:
    """Ranks the table and chooses the routines once. Workers keep their scratch from call to call, so call it from one
    thread at a time."""

    def __init__(
        self, training: Training, settings: Settings, bootstrap: Bootstrap | None, n_threads: int, verbose: int | None
    ) -> None:
        self._training, self._settings, self._bootstrap = training, settings, bootstrap
        self._n_threads, self._verbose, self._n_classes = n_threads, verbose, training.n_classes
        self._y_scale, self._weight_scale = _safe_scale(training.y), 1.0 if bootstrap else _safe_scale(training.weights)
        power = settings.criterion.scale_power if isinstance(settings.criterion, RegressionCriterion) else 0
        self._impurity_scales = [self._y_scale] * power  # their product may overflow where a quotient would not
        self._capacity = Capacity.of(settings, self._workspace.shape)

    @cached_property
    def _workspace(self) -> Workspace:
        given, weights, decrease = self._training, self._training.weights, self._settings.min_impurity_decrease
        y = given.y if self._y_scale == 1 else given.y / self._y_scale
        weights = weights if weights is None or self._weight_scale == 1 else weights / self._weight_scale
        for scale in self._impurity_scales:
            decrease /= scale
        settings = replace(self._settings, min_impurity_decrease=decrease)
        scaled = Training(given.schema, given.target, given.X, y, weights, given.codes)
        return Workspace(scaled, settings, self._bootstrap, self._n_threads)

    def grow(self, seeds: np.ndarray) -> list[FlatTree]:
        """A tree for each seed, side by side."""
        trees: dict[int, FlatTree] = {}
        compact: dict[int, CompactTree] = {}
        with progress(len(seeds), "growing", "tree", self._verbose) as advance:
            for finished in self._as_finished(seeds):
                if self._capacity.is_large:
                    compact |= {number: CompactTree(*arrays) for number, arrays in finished.items()}
                else:
                    trees |= {number: self._finish(seeds[number], *arrays) for number, arrays in finished.items()}
                advance(len(finished))
        if compact:
            del self._workspace  # makes room for the restored trees; a later call sets it up again
        while compact:
            number, tree = compact.popitem()
            trees[number] = self._finish(seeds[number], *tree.restored())
        return [trees[number] for number in range(len(seeds))]

    def grow_one(self, seed: int) -> FlatTree:
        """One tree with all the threads, numbered depth first."""
        fewest_rows = _VISITS_PER_THREAD // self._settings.max_features + 1
        has_one_queue = self._settings.max_leaf_nodes is not None
        pool = self._pool(1 if has_one_queue else self._training.n_rows // fewest_rows, shared=True)
        first, arena = pool.workers[0], Arena(pool.workers[0].tree, self._capacity, 1)
        first.routines.start_tree(first, seed)
        for worker in pool.workers[1:]:
            worker.draw.columns[:] = first.draw.columns  # those that the tree may use
        with progress(int(first.stack["end"][0]), "growing", "row", self._verbose) as advance:
            while any(worker.height for worker in pool.workers):
                if len(pool.workers) > 1:
                    _share_out(pool, fewest_rows)
                arena.reserve_details(pool.most_details)
                _run_slice(pool)
                for worker in pool.workers:
                    advance(worker.rows_done)
                    worker.rows_done = 0
        # Nodes were numbered as threads came to them; depth-first order is the same for any number of threads.
        return self._finish(seed, *arena.take_tree(*first.tree.counters[:3].tolist())).pruned()[0]

    def _pool(self, most_workers: int, shared: bool) -> WorkerPool:
        workers = self._workspace.workers(max(1, min(self._n_threads, most_workers)), shared)
        return WorkerPool(
            workers=workers,
            signals=np.zeros(2 * PAUSE, np.int64),
            effort=_VISITS_PER_SLICE // _visits_per_row(self._settings, self._workspace),
            most_nodes=self._capacity.nodes,
            most_entries=self._capacity.entries,
            most_details=self._capacity.details * (len(workers) if shared else 1),
        )

    def _as_finished(self, seeds: np.ndarray) -> Iterator[dict[int, tuple[Splits, Leaves]]]:
        """After each slice, the trees that it finished, by number. Large ones are overwritten in the next."""
        visits, n_growing = self._training.n_rows * self._settings.max_features * len(seeds), len(seeds)
        pool = self._pool(min(len(seeds), visits // _VISITS_PER_THREAD), shared=False)
        pool.seeds, pool.finished = np.ascontiguousarray(seeds, np.int64), np.zeros((len(seeds), 4), np.int64)
        arenas = [Arena(worker.tree, self._capacity, len(seeds)) for worker in pool.workers]
        while n_growing:
            _run_slice(pool)
            finished = np.flatnonzero(pool.finished[:, 0]).tolist()
            yield {
                number: arenas[owner - 1].take_tree(*counters)
                for number, (owner, *counters) in zip(finished, pool.finished[finished].tolist(), strict=True)
            }
            pool.finished[finished], n_growing = 0, n_growing - len(finished)
            n_waiting = len(seeds) - pool.signals[NEXT_TREE]
            for index, worker in enumerate(pool.workers):
                if n_waiting > 0 and worker.tree.number < 0 and not arenas[index].has_room():
                    if self._capacity.is_large:
                        arenas[index].rewind()
                    else:
                        arenas[index] = Arena(worker.tree, self._capacity, n_waiting)
                arenas[index].reserve_details(pool.most_details)

    def _finish(self, seed: int, splits: Splits, leaves: Leaves) -> FlatTree:
        training, settings = self._training, self._settings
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
