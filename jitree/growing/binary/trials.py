"""Running the trials of a lookahead search on all the threads.

A *trial* divides the rows of one node by one test, and grows a small greedy tree on each side. The two sides of a
level's trial t are the nodes 2 t and 2 t + 1 of the next level.
"""

from typing import NamedTuple

import numpy as np

from jitree._progress import Advance
from jitree.growing.binary.arena import Arena, Capacity
from jitree.growing.binary.candidates import blank_tests, concatenate_tests
from jitree.kernels.binary.lookahead.trials import NO_TEST, SplitTrials, TrialWorker, try_tests
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.launch import launch
from jitree.kernels.tree.nodes import HEADER, Nodes
from jitree.model.splits import Splits

_VISITS_PER_LAUNCH = 1 << 24  # for each thread; a visit reads one row in one column
_TRIAL_OVERHEAD = 64  # a trial costs as much as its rows and this many more
_TASKS_PER_THREAD = 8  # a level is cut into about this many tasks for each thread, or more, to balance the load
_MOST_VISITS_PER_TASK = _VISITS_PER_LAUNCH // 4  # roughly, since a trial is never cut in two


class LevelNodes(NamedTuple):
    """The nodes of one level of the search, with the greedy tree that was grown in each."""

    n_rows: np.ndarray
    losses: np.ndarray  # (nodes, leaves): the tree's loss with 1, 2, ... leaves; infinite where it has no such size
    found: Splits  # (nodes, leaves - 1): the tree's tests in the order in which they were made, if they were kept
    n_categories: np.ndarray  # for each trial of the level above, if subsets are discounted: see `SplitTrials`


class LevelTrials(NamedTuple):
    """The trials of one level's nodes, in the order of the nodes. A node's first trial is its greedy test."""

    paths: np.ndarray  # (nodes, depth): 2 * test + side, for each step from the root to the node
    node: np.ndarray  # each trial's node
    test: np.ndarray  # each trial's test

    def paths_below(self, sides: np.ndarray) -> np.ndarray:
        """Return the paths of these nodes of the next level."""
        trials = sides >> 1
        last_steps = 2 * self.test[trials] + (sides & 1)
        return np.column_stack([self.paths[self.node[trials]], last_steps]).astype(np.int32)


def _no_progress(amount: float, note: str = "") -> None:
    pass


class TrialRunner:
    """Runs trials, and keeps the list of `tests` that they refer to by number.

    The root has the rows, the seed and the limits that the greedy tree with this seed would have.
    """

    def __init__(
        self, workers: list[Worker], capacity: Capacity, n_rows: int, tests: Splits, discounts: bool, seed: int
    ) -> None:
        self.tests = tests
        self._capacity = capacity
        self._n_rows = n_rows
        self._discounts = discounts
        for worker in workers:
            arena = Arena(worker.tree, capacity, 1)
            arena.reserve_details(capacity.nodes * capacity.details)  # a trial cannot pause for more
            worker.routines.start_tree(worker, seed)
        sizes = {"rows": n_rows, "nodes": capacity.nodes}
        self._jobs = [TrialWorker.with_scratch(sizes, worker=worker) for worker in workers]

        first = workers[0]
        root = first.stack[0]
        self.min_gain = first.node.limits.min_gain  # what `min_impurity_decrease` asks of a split
        self._max_features = first.draw.max_features
        self._root_rows = first.sample.rows[: root["end"]].copy()
        self._root_seed = int(root["seed"])
        self._weights = first.sample.weights

    def add_tests(self, tests: Splits) -> int:
        """Add to the list of tests, and return the number of the first one added."""
        first = len(self.tests.link)
        self.tests = concatenate_tests(self.tests, tests)
        return first

    def run(
        self, level: LevelTrials, sizes: np.ndarray, n_leaves: int, max_depth: int, keeps_tests: bool, advance: Advance
    ) -> LevelNodes:
        """Grow a tree on both sides of each trial, and return those sides. `sizes` has each trial's number of rows."""
        found = self._room_for_tests(sizes, n_leaves) if keeps_tests else blank_tests(0, 0)
        trials = self._new_trials(level, n_leaves, found)
        for job in self._jobs:
            job.trials = trials
            job.worker.node.limits.max_leaves = n_leaves
            job.worker.node.limits.max_depth = max_depth
        # A tree passes over its rows about once for each of its levels.
        visits = (sizes + _TRIAL_OVERHEAD) * self._max_features * n_leaves.bit_length()
        self._launch(trials, np.append(0, np.cumsum(visits, dtype=np.int64)), advance)
        used_details = found.details[: trials.n_details[0]].copy()
        return LevelNodes(trials.n_rows, trials.losses, found._replace(details=used_details), trials.n_categories)

    def grow_in_node(self, path: np.ndarray, n_leaves: int, max_depth: int) -> LevelNodes:
        """Grow one greedy tree on all the rows of the node with this path, and keep its tests."""
        level = LevelTrials(path, node=np.zeros(1, np.int32), test=np.full(1, NO_TEST, np.int32))
        return self.run(level, np.array([self._n_rows]), n_leaves, max_depth, True, _no_progress)

    def _room_for_tests(self, sizes: np.ndarray, n_leaves: int) -> Splits:
        tests_per_trial = 2 * (n_leaves - 1)
        longest_records = np.minimum(
            self._capacity.details, HEADER + sizes
        )  # a subset has no more categories than rows
        return blank_tests(tests_per_trial * len(sizes), tests_per_trial * int(longest_records.sum()))

    def _new_trials(self, level: LevelTrials, n_leaves: int, found: Splits) -> SplitTrials:
        n_trials = len(level.node)
        trials = SplitTrials(
            tests=Nodes(**self.tests._asdict()),
            rows=self._root_rows,
            seed=self._root_seed,
            depth=level.paths.shape[1],
            paths=level.paths,
            node=level.node,
            test=level.test,
            n_categories=np.full(n_trials if self._discounts else 0, 2, np.int32),  # 2 stands for a cut: no discount
            n_leaves=n_leaves,
            n_rows=np.zeros(2 * n_trials, np.int32),
            losses=np.full((2 * n_trials, n_leaves), np.inf),
            found=Nodes(**found._asdict()),
            n_details=np.zeros(1, np.int64),
        )
        if self._weights is not None:
            trials.weights = self._weights
        return trials

    def _launch(self, trials: SplitTrials, visits_before: np.ndarray, advance: Advance) -> None:
        """Group the trials into tasks, and the tasks into short launches, and run them.

        `visits_before` has the estimated work before each trial, and last the whole level's.
        """
        n_threads = len(self._jobs)
        visits_per_task = max(min(visits_before[-1] // (_TASKS_PER_THREAD * n_threads), _MOST_VISITS_PER_TASK), 1)
        is_new_node = np.diff(trials.node, prepend=-1) != 0
        is_new_stretch = np.diff(visits_before[:-1] // visits_per_task, prepend=-1) != 0
        task_starts = np.append(np.flatnonzero(is_new_node | is_new_stretch), len(trials.node))
        trials.task_starts = task_starts

        n_tasks = len(task_starts) - 1
        visits_before_task = visits_before[task_starts]
        start = 0
        while start < n_tasks:
            end = int(visits_before_task.searchsorted(visits_before_task[start] + _VISITS_PER_LAUNCH * n_threads))
            end = min(max(end, start + n_threads), n_tasks)  # at least one task for each thread
            launch(try_tests, self._jobs, range(start, end), n_threads)
            advance(int(task_starts[end] - task_starts[start]))
            start = end
