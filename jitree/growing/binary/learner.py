"""Growing binary trees: a forest with a tree for each thread, or one tree with all the threads.

Workers are launched in slices of a fraction of a second, which gives progress bars and lets Ctrl-C through.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jitree._progress import progress
from jitree.growing.binary.compact import Parked
from jitree.growing.binary.extensions import extend
from jitree.growing.binary.leaf_values import with_medians
from jitree.growing.binary.plan import make_plan
from jitree.growing.binary.settings import Settings
from jitree.growing.binary.workspace import STACK_ROOM, Arena, Worst, new_sapling, new_worker
from jitree.growing.training import Training
from jitree.kernels.binary import best_first, grower
from jitree.kernels.binary import tree_setup as planting
from jitree.kernels.binary import worker as state
from jitree.kernels.runtime.launch import launch
from jitree.kernels.tree.structure import Bounds, pass_down_bounds
from jitree.model.bootstrap import Bootstrap
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves

_VISITS_PER_SLICE = 1 << 25  # of one column in one row, by one worker, with histograms
_SORTING_COST = 32  # in such visits
_EMPTY_COST = 1 / 32  # of passing over a sparse table's zero
_VISITS_PER_THREAD = 1 << 15  # at the root; fewer are not worth waking a thread for


def _safe_scale(values: np.ndarray | None) -> float:
    """A power of two, so that dividing by it is exact, which keeps products of the values far from overflow."""
    largest = 0.0 if values is None else float(max(values.max(), -values.min()))
    return 1.0 if largest == 0 or 1e-20 < largest < 1e20 else 2.0 ** (int(np.frexp(largest)[1]) - 1)


def _bounded(tree: FlatTree, monotonic: np.ndarray) -> FlatTree:
    """Clip each node's value, or its second class's share, to the bounds that the splits above it set."""
    value = tree.value.copy()
    bounds = Bounds(first_child=tree.splits.link, direction=monotonic[np.maximum(tree.feature, 0)])
    bounds.values = np.ascontiguousarray(value[:, 0, -1])
    bounds.lower, bounds.upper = np.full(tree.node_count, -np.inf), np.full(tree.node_count, np.inf)
    pass_down_bounds(bounds)
    value[:, 0, -1] = np.clip(bounds.values, bounds.lower, bounds.upper)
    if tree.max_n_classes == 2:
        value[:, 0, 0] = 1 - value[:, 0, 1]
    return tree.with_statistics(value=value)


class _Growth:
    """One fit's plan and workers."""

    def __init__(self, training: Training, settings: Settings, bootstrap: Bootstrap | None, n_threads: int) -> None:
        self.training, self.settings, self.bootstrap, self.n_classes = training, settings, bootstrap, training.n_classes
        self.y_scale, self.weight_scale = _safe_scale(training.y), 1.0 if bootstrap else _safe_scale(training.weights)
        self.impurity_scale = self.y_scale * (self.y_scale if settings.criterion.name == "squared_error" else 1.0)
        if self.y_scale != 1:
            training = replace(training, y=training.y / self.y_scale)
            decrease = settings.min_impurity_decrease / self.y_scale / (self.impurity_scale / self.y_scale or 1.0)
            settings = replace(settings, min_impurity_decrease=decrease)
        if self.weight_scale != 1 and training.weights is not None:
            training = replace(training, weights=training.weights / self.weight_scale)
        self.plan = make_plan(training, settings, bootstrap, n_threads)
        self.most_categories = int(training.schema.n_categories.max())
        self.extended = extend(self.plan, training, settings)
        worst = Worst.of(self.plan, settings, self.most_categories)
        self.worst = worst._replace(details=worst.details + self.extended.details)

    def crew(self, n_workers: int, shared: bool) -> grower.Crew:
        plan, worst = self.plan, self.worst
        saplings = [
            new_sapling(plan, self.bootstrap, shared and n_workers > 1) for _ in range(1 if shared else n_workers)
        ]
        workers = [
            new_worker(plan, saplings[index % len(saplings)], self.most_categories) for index in range(n_workers)
        ]
        for worker in workers:
            self.extended.equip(worker)
        cost = plan.max_features * (1 if plan.criterion in (state.GINI, state.SQUARED_ERROR) else _SORTING_COST)
        if plan.table.is_sparse:
            cost = math.ceil(cost * (_EMPTY_COST + len(plan.sparse.rows) / plan.table.n_rows / plan.table.n_columns))
        return grower.Crew(
            workers=workers,
            plant=planting.plant,
            step=best_first.grow_best_node if plan.max_leaves else grower.grow_node,
            signals=np.zeros(2 * grower.PAUSE, np.int64),
            effort=_VISITS_PER_SLICE // ((cost + self.extended.visits) * plan.n_outputs),
            most_nodes=worst.nodes,
            most_entries=worst.entries,
            most_details=worst.details * (n_workers if shared else 1),
        )

    def tree(self, seed: int, splits: Splits, leaves: Leaves) -> FlatTree:
        if self.y_scale != 1 or self.weight_scale != 1:
            with np.errstate(over="ignore", invalid="ignore"):
                impurity = np.where(leaves.impurity > 0, leaves.impurity * self.impurity_scale, 0.0)
            weight, amount = leaves.weight * self.weight_scale, leaves.value_amount * self.y_scale
            leaves = leaves._replace(weight=weight, impurity=impurity, value_amount=amount)
        tree = FlatTree(splits, leaves, self.plan.table.n_columns, self.n_classes, self.settings.criterion)
        if self.plan.criterion == state.ABSOLUTE_ERROR:
            weights = self.bootstrap.tree_weights(seed, self.training.y) if self.bootstrap else self.training.weights
            tree = with_medians(tree, self.training, weights)
        return tree if self.settings.monotonic is None else _bounded(tree, self.settings.monotonic)


def _run_slice(crew: grower.Crew) -> None:
    crew.signals[grower.PAUSE] = 0
    launch(grower.work, crew, range(len(crew.workers)), len(crew.workers))


def _as_finished(growth: _Growth, seeds: np.ndarray, n_threads: int) -> Iterator[dict[int, tuple[Splits, Leaves]]]:
    """After each slice, the trees that it finished, by number. Large ones are overwritten in the next."""
    visits = growth.training.n_rows * growth.settings.max_features * len(seeds)
    crew = growth.crew(max(1, min(n_threads, len(seeds), visits // _VISITS_PER_THREAD)), shared=False)
    crew.seeds, crew.finished = np.ascontiguousarray(seeds, np.int64), np.zeros((len(seeds), 4), np.int64)
    arenas = [Arena(worker.sapling, growth.plan, growth.worst, len(seeds)) for worker in crew.workers]
    n_growing = len(seeds)
    while n_growing:
        _run_slice(crew)
        finished = np.flatnonzero(crew.finished[:, 0]).tolist()
        yield {
            number: arenas[owner - 1].take_tree(*counters)
            for number, (owner, *counters) in zip(finished, crew.finished[finished].tolist(), strict=True)
        }
        crew.finished[finished], n_growing = 0, n_growing - len(finished)
        unplanted = len(seeds) - crew.signals[grower.NEXT_TREE]
        for index, worker in enumerate(crew.workers):
            if unplanted > 0 and worker.sapling.tree < 0 and not arenas[index].has_room(growth.worst):
                if growth.worst.is_large:
                    arenas[index].rewind()
                else:
                    arenas[index] = Arena(worker.sapling, growth.plan, growth.worst, unplanted)
            arenas[index].reserve_details(crew.most_details)


def grow_forest(
    training: Training,
    settings: Settings,
    bootstrap: Bootstrap | None,
    seeds: np.ndarray,
    n_threads: int,
    verbose: int | None,
) -> list[FlatTree]:
    growth = _Growth(training, settings, bootstrap, n_threads)
    trees: dict[int, FlatTree] = {}
    parked: dict[int, Parked] = {}
    with progress(len(seeds), "growing", "tree", verbose) as advance:
        for finished in _as_finished(growth, seeds, n_threads):
            if growth.worst.is_large:
                parked |= {number: Parked(*arrays) for number, arrays in finished.items()}
            else:
                trees |= {number: growth.tree(seeds[number], *arrays) for number, arrays in finished.items()}
            advance(len(finished))
    growth.plan.codes = np.empty(0, np.uint16)  # makes room for the parked trees
    while parked:
        number, tree = parked.popitem()
        trees[number] = growth.tree(seeds[number], *tree.restored())
    return [trees[number] for number in range(len(seeds))]


def _share_out(crew: grower.Crew, fewest_rows: int) -> None:
    """Deal the waiting nodes to the workers, largest first, each to the one with the fewest rows so far."""
    tasks = np.concatenate([worker.stack[: worker.height] for worker in crew.workers])
    sizes = tasks["end"] - tasks["start"]
    hands: list[list[int]] = [[] for _ in crew.workers]
    loads = [0] * len(hands)
    for task in np.argsort(-sizes).tolist():
        lightest = loads.index(min(loads))
        hands[lightest].append(task)
        loads[lightest] += int(sizes[task])
    for worker, hand in zip(crew.workers, hands, strict=True):
        worker.stack = np.concatenate([tasks[hand[::-1]], np.zeros(STACK_ROOM, state.TASK)])
        worker.height = len(hand)
    crew.pause_when_idle = bool(sizes.sum() > fewest_rows)


def grow_tree(training: Training, settings: Settings, seed: int, n_threads: int, verbose: int | None) -> FlatTree:
    growth = _Growth(training, settings, None, n_threads)
    fewest_rows = _VISITS_PER_THREAD // settings.max_features + 1
    most_workers = 1 if settings.max_leaf_nodes else training.n_rows // fewest_rows  # best-first growth has one queue
    crew = growth.crew(max(1, min(n_threads, most_workers)), shared=True)
    first = crew.workers[0]
    arena = Arena(first.sapling, growth.plan, growth.worst, 1)
    planting.plant(first, seed)
    with progress(int(first.stack["end"][0]), "growing", "row", verbose) as advance:
        while any(worker.height for worker in crew.workers):
            if len(crew.workers) > 1:
                _share_out(crew, fewest_rows)
            arena.reserve_details(crew.most_details)
            _run_slice(crew)
            for worker in crew.workers:
                advance(worker.rows_done)
                worker.rows_done = 0
    # Nodes were numbered as threads came to them; depth-first order is the same for any number of threads.
    return growth.tree(seed, *arena.take_tree(*first.sapling.counters[:3].tolist())).pruned()[0]


class BinaryLearner:
    def __init__(
        self, training: Training, settings: Settings, bootstrap: Bootstrap | None, n_threads: int, verbose: int | None
    ) -> None:
        self._given = training, settings, bootstrap, n_threads, verbose

    def grow(self, seeds: np.ndarray) -> list[FlatTree]:
        training, settings, bootstrap, n_threads, verbose = self._given
        return grow_forest(training, settings, bootstrap, seeds, n_threads, verbose)

    def grow_one(self, seed: int) -> FlatTree:
        training, settings, _, n_threads, verbose = self._given
        return grow_tree(training, settings, seed, n_threads, verbose)
