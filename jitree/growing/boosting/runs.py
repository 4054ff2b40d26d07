"""Runs of boosting. A run grows one sequence of trees on one fold.

Several runs advance side by side on separate threads, or one run has all the threads as its team.
"""

import math
from collections.abc import Sequence

import numpy as np

from jitree.growing.boosting.custom_loss import CustomGradients, CustomScaling
from jitree.growing.boosting.hyperparameters import Hyperparameters
from jitree.growing.boosting.jobs import new_job, new_margins, scratch_sizes
from jitree.growing.boosting.options import HeadStart
from jitree.growing.boosting.scaling import TargetScaling
from jitree.growing.boosting.table import BoostingTable, Fold
from jitree.kernels.binary.frontier import Frontier
from jitree.kernels.boosting.rounds import ThreadContext, boost
from jitree.kernels.boosting.state import FINISHED_NODE, GROUP_SIZE, TRAINING
from jitree.kernels.random import STEP
from jitree.kernels.runtime.launch import launch

# Work is estimated in visits. A visit handles one row or one bin, in one group of features.
_VISITS_PER_LAUNCH = 1 << 24  # For each thread. It keeps a launch short, so that Ctrl-C and progress bars work.
_MIN_VISITS_PER_MEMBER = 1 << 14  # In one tree. Fewer are not worth waking another thread for.


class Run:
    """One job for the kernels, and what its launches have produced so far. A `Runner` advances it."""

    def __init__(
        self, table: BoostingTable, fold: Fold, hyperparameters: Hyperparameters, seed: int, keeps_trees: bool = False
    ) -> None:
        self.fold = fold
        self._keeps_trees = keeps_trees
        self._loss_history = np.empty((0, 2))  # The kernels' two sums after each tree.
        # If it keeps trees, these have an array for each launch: the trees' nodes end to end, and each tree's size.
        self.finished_nodes: list[np.ndarray] = []
        self.tree_sizes: list[np.ndarray] = []
        self.finished_steps: list[np.ndarray] = []  # Likewise for any vector leaves, shaped (leaves, classes).

        self.sizes = scratch_sizes(table, fold, hyperparameters)
        self.job = job = new_job(table, fold, hyperparameters, self.sizes, seed)
        self._first_margins = table.scaling.first_margins
        padded_margins = new_margins(job, table)
        padded_margins[:] = self._first_margins
        self._margins = padded_margins[: table.n_rows]
        if table.rows.offsets is not None:
            self._first_margins = self._first_margins + table.rows.offsets[:, None]
            self._margins[:] = self._first_margins
        self.custom_gradients = None
        if isinstance(table.scaling, CustomScaling):
            self.custom_gradients = CustomGradients(table.scaling, table.rows, fold, job.rows)
        self._first_custom_losses = np.zeros(2)
        if table.head_start:
            self._take_head_start(table.head_start, table.scaling)

        groups_per_row = math.ceil(table.sparse.entries_per_row / GROUP_SIZE) if table.sparse else table.n_groups
        other_steps = 2 + job.n_class_lanes // 4  # This stands for the steps that do not read the features.
        row_visits = table.n_rows * (groups_per_row + other_steps)
        self.visits_per_tree = row_visits + job.max_leaves * (job.histogram_size + self.sizes["cells"]) // GROUP_SIZE

    def _take_head_start(self, head_start: HeadStart, scaling: TargetScaling) -> None:
        """Go on from an earlier model's margins, with the random numbers that follow its trees'."""
        steps = (head_start.margins - scaling.base_scores) / scaling.step_unit
        self._margins[:] += steps
        self._first_margins = self._first_margins + steps
        n_trees = head_start.n_rounds * head_start.trees_per_round
        self.job.seed += STEP * n_trees  # The field wraps, as the kernels' sums do.
        if self.custom_gradients:
            self._first_custom_losses = self.custom_gradients.after_tree()

    @property
    def loss_sums(self) -> np.ndarray:
        """After each round, the kernels' total loss of the training rows and of the held-out rows."""
        trees_per_round = self.job.trees_per_round
        return self._loss_history[trees_per_round - 1 :: trees_per_round]

    @property
    def first_loss_sums(self) -> np.ndarray:
        """The same two before the first round."""
        if self.custom_gradients:
            return self._first_custom_losses
        return np.array([self.job.first_loss, self.job.first_held_out_loss])

    @property
    def gradients(self) -> np.ndarray:
        """The weighted gradients after the last round, shaped (margins, rows); 0 unless a row trains."""
        job = self.job
        rows = job.rows
        n_rows = rows.n_shards * rows.shard_size
        if not job.n_class_lanes:
            return rows.gradients[: job.n_margins * n_rows].reshape(-1, n_rows)[:, : len(self._margins)]
        gradients = rows.probabilities[: n_rows * job.n_class_lanes].reshape(n_rows, -1)[:, : job.n_margins].T.copy()
        gradients[rows.y[:n_rows].astype(np.intp), np.arange(n_rows)] -= 1
        gradients *= (rows.roles[:n_rows] == TRAINING) * (rows.weights[:n_rows] if len(rows.weights) else 1.0)
        return gradients[:, : len(self._margins)]

    @property
    def sums_of_trees(self) -> np.ndarray:
        """What the trees so far add to each row's margins, in the kernels' units and shaped (rows, margins)."""
        return self._margins - self._first_margins

    def prepare_launch(self, n_trees: int, team_size: int) -> None:
        job = self.job
        job.end_tree_number = job.tree_number + n_trees
        job.finished_nodes = np.empty(n_trees * 2 * job.max_leaves, FINISHED_NODE)
        if self._keeps_trees and job.n_class_lanes:
            job.finished_steps = np.empty((n_trees * job.max_leaves, job.n_margins))
        job.tree_ends = np.empty(n_trees, np.int64)
        job.loss_history = np.empty((n_trees, 2))
        job.team.size = team_size
        job.team.states[:] = 0

    def collect_launch(self) -> None:
        job = self.job
        if self.custom_gradients:
            job.loss_history[:] = self.custom_gradients.after_tree()
        self._loss_history = np.concatenate([self._loss_history, job.loss_history])
        if self._keeps_trees:
            self.finished_nodes.append(job.finished_nodes[: job.n_finished_nodes])
            self.tree_sizes.append(np.diff(job.tree_ends, prepend=0))
            if job.n_class_lanes:
                self.finished_steps.append(job.finished_steps[: job.n_finished_leaves])


def runs_on_folds(
    table: BoostingTable, folds: Sequence[Fold], hyperparameters: Hyperparameters, seed: int, keeps_trees: bool = False
) -> list[Run]:
    """A run for each fold, each with its own seed."""
    return [Run(table, fold, hyperparameters, seed + index, keeps_trees) for index, fold in enumerate(folds)]


def _new_context(sizes: dict[str, int]) -> ThreadContext:
    context = ThreadContext.with_scratch(sizes)
    n_nodes = sizes["nodes"]
    # With tolerances of 0, the frontier treats only equal gains as tied.
    context.tree.frontier = Frontier(
        heap=np.zeros(n_nodes, np.int32), gains=np.zeros(n_nodes), tolerances=np.zeros(n_nodes)
    )
    return context


class Runner:
    """Advances runs, and owns the scratch for growing trees, which they borrow in turn."""

    def __init__(self, runs: Sequence[Run], n_threads: int) -> None:
        sizes = {name: max(run.sizes[name] for run in runs) for name in runs[0].sizes}
        self._n_threads = n_threads
        # Only a run's leader uses its context's scratch. A lone run has one leader, so one context serves every thread.
        self._is_single_run = len(runs) == 1
        self._contexts = [_new_context(sizes) for _ in range(1 if self._is_single_run else n_threads)]

    def advance(self, runs: Sequence[Run], n_rounds: int) -> None:
        """Add rounds to some of its runs, in launches that last a fraction of a second, or else one tree."""
        runs = sorted(runs, key=lambda run: -run.visits_per_tree)  # The slowest start first.
        useful_team_size = runs[0].visits_per_tree // _MIN_VISITS_PER_MEMBER
        team_size = max(1, min(self._n_threads // len(runs), useful_team_size))
        n_tasks = len(runs) * team_size
        n_threads = min(self._n_threads, n_tasks)
        n_trees = n_rounds * runs[0].job.trees_per_round
        trees_per_launch = 1 + _VISITS_PER_LAUNCH * n_threads // sum(run.visits_per_tree for run in runs)
        if runs[0].custom_gradients:
            trees_per_launch = 1
        for context in self._contexts:
            context.jobs = [run.job for run in runs]
        contexts = self._contexts * n_threads if self._is_single_run else self._contexts[:n_threads]
        for n_done in range(0, n_trees, trees_per_launch):
            for run in runs:
                run.prepare_launch(min(trees_per_launch, n_trees - n_done), team_size)
            launch(boost, contexts, range(n_tasks), n_threads)
            for run in runs:
                run.collect_launch()
