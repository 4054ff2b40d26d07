"""Runs of boosting: each is one recipe on one fold. Several go on side by side, or one has all the threads."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitree.growing.boosting.table import BoostingTable, Fold
from jitree.kernels.binary.frontier import Frontier
from jitree.kernels.boosting import gradients, grower, histograms, leaves, quantiles, sampling, search, sides
from jitree.kernels.boosting.rounds import Seat, boost
from jitree.kernels.boosting.state import GROUP, GROWN, BoostedRows, Boosting, Steps
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import scratch
from jitree.losses import Loss

_VISITS_PER_LAUNCH = 1 << 24  # of one row or bin in one group, for each thread
_VISITS_PER_HELPER = 1 << 14  # in a tree; fewer are not worth waking one for


class Recipe(NamedTuple):
    """In the kernels' units."""

    style: str
    learning_rate: float
    max_leaf_nodes: int
    max_depth: int
    min_samples_leaf: int
    l2_regularization: float
    max_features: float  # a share
    max_samples: float  # a share
    cuts_per_column: float  # that a node tries, at random; 0 tries all
    thrift: float  # how much a column must have gained before, to be used as freely as the best


def _steps(loss: Loss) -> Steps:
    steps = Steps(weigh=gradients.weigh, draw=sampling.draw, round_pairs=sampling.round_pairs, grow=grower.grow)
    steps.part_rows = sides.part_rows
    steps.fill_spares = histograms.fill_spares
    steps.search = search.search
    steps.place_rows = leaves.place_rows
    if loss.refits_leaves:
        steps.find_steps = quantiles.step_to_quantiles
        steps.list_residuals = quantiles.list_residuals
        steps.select_quantiles = quantiles.select_quantiles
    return steps


def _set_rows(rows: BoostedRows, table: BoostingTable, fold: Fold) -> None:
    """All of this is written, so it may as well be memory that reading the table left free."""
    n_rows = table.n_padded
    starts = table.scaling.first_margins
    rows.n_shards = table.n_shards
    rows.shard_size = table.shard_size
    rows.roles = fold.roles
    rows.y, rows.weights, rows.margins = table.y, table.weights, scratch(len(starts) * n_rows, np.float64)
    rows.margins[: len(starts) * n_rows].reshape(-1, n_rows)[:] = starts[:, None]
    rows.pairs, rows.order = scratch(n_rows, np.int64), scratch(n_rows, np.int32)
    rows.gradients, rows.hessians = (scratch(len(starts) * n_rows, np.float32) for _ in range(2))
    rows.slots = rows.pairs.view(np.int32)


class Run:
    def __init__(self, table: BoostingTable, fold: Fold, recipe: Recipe, seed: int, keeps_trees: bool = False) -> None:
        """`recipe` must have the most leaves of any that the run will follow."""
        self.fold = fold
        self._keeps_trees = keeps_trees
        loss = table.scaling.loss
        n_margins = table.scaling.n_margins
        groups = fold.groups[: len(fold.groups) // n_margins]
        n_leaves = self._most_leaves(recipe)
        self.sizes = {
            "members": table.n_threads,
            "margins": n_margins,
            "shards": table.n_shards,
            "shard": table.shard_size,
            "slots": n_leaves + 8,
            "nodes": 2 * n_leaves + 2,
            "columns": GROUP * len(groups),
            "histogram": sum(GROUP * group.n_bins for group in groups),
            "residuals": table.n_padded * loss.refits_leaves,
        }
        self.job = job = Boosting.with_room(self.sizes, steps=_steps(loss), all_groups=fold.groups, seed=seed)
        job.n_groups = len(groups)
        job.n_columns = table.n_lanes
        job.histogram_size = self.sizes["histogram"]
        job.n_margins = n_margins
        job.formula = loss.formula
        job.shape = loss.shape
        job.n_weighed = fold.n_trained
        job.lightest = loss.min_hessian * np.min(table.weights, initial=1.0, where=table.weights > 0)
        job.longest_step, job.is_constrained = loss.max_step, bool(table.directions.any())
        self.follow(recipe)
        _set_rows(job.rows, table, fold)
        self.visits = table.n_rows * (2 + len(groups)) + n_leaves * job.histogram_size // GROUP
        self.grown: list[np.ndarray] = []  # nodes, end to end
        self.tree_sizes: list[np.ndarray] = []
        self._sums = np.empty((0, 2))

    def _most_leaves(self, recipe: Recipe) -> int:
        by_rows = self.fold.n_trained // recipe.min_samples_leaf
        return max(min(recipe.max_leaf_nodes, 2 ** min(recipe.max_depth, 31), by_rows), 1)

    def follow(self, recipe: Recipe) -> None:
        """In the trees to come."""
        job = self.job
        job.rate = recipe.learning_rate
        job.l2 = recipe.l2_regularization
        job.share = recipe.max_samples
        job.max_leaves = self._most_leaves(recipe)
        job.max_depth = recipe.max_depth
        job.min_rows = recipe.min_samples_leaf
        job.tries = recipe.cuts_per_column
        job.thrift = recipe.thrift
        job.max_features = math.ceil(recipe.max_features * job.n_columns - 1e-9)

    @property
    def sums(self) -> np.ndarray:
        """After each round, the total loss of the rows that train and of those held out."""
        n_margins = self.job.n_margins
        return self._sums[n_margins - 1 :: n_margins] + self.fold.offsets * self.fold.weights

    def prepare(self, n_trees: int, n_members: int) -> None:
        job = self.job
        job.end_tree = job.tree + n_trees
        job.grown = np.empty(n_trees * 2 * job.max_leaves, GROWN)
        job.tree_ends = np.empty(n_trees, np.int64)
        job.history = np.empty((n_trees, 2))
        job.crew.size = n_members
        job.crew.states[:] = 0

    def collect(self) -> None:
        self._sums = np.concatenate([self._sums, self.job.history])
        if self._keeps_trees:
            self.grown.append(self.job.grown[: self.job.n_grown])
            self.tree_sizes.append(np.diff(self.job.tree_ends, prepend=0))


class Runner:
    """It has the scratch for growing trees, which the runs use in turn."""

    def __init__(self, runs: Sequence[Run], n_threads: int) -> None:
        sizes = {name: max(run.sizes[name] for run in runs) for name in runs[0].sizes}
        self._seats = [Seat.with_room(sizes) for _ in range(n_threads if len(runs) > 1 else 1)]
        for seat in self._seats:
            heap = np.zeros(sizes["nodes"], np.int32)
            gains = np.zeros((2, sizes["nodes"]))
            seat.sapling.frontier = Frontier(heap=heap, gains=gains[0], tolerances=gains[1])
        self._n_threads = n_threads
        self._is_alone = len(runs) == 1

    def advance(self, runs: Sequence[Run], n_rounds: int) -> None:
        """In launches of a fraction of a second, or of one tree."""
        runs = sorted(runs, key=lambda run: -run.visits)
        n_members = max(1, min(self._n_threads // len(runs), runs[0].visits // _VISITS_PER_HELPER))
        n_threads = min(self._n_threads, len(runs) * n_members)
        n_trees = n_rounds * runs[0].job.n_margins
        step = 1 + _VISITS_PER_LAUNCH * n_threads // sum(run.visits for run in runs)
        for seat in self._seats:
            seat.jobs = [run.job for run in runs]
        for start in range(0, n_trees, step):
            for run in runs:
                run.prepare(min(step, n_trees - start), n_members)
            seats = self._seats * n_threads if self._is_alone else self._seats
            launch(boost, seats[:n_threads], range(len(runs) * n_members), n_threads)
            for run in runs:
                run.collect()
