"""Small trees that look ahead. docs/small-trees.md describes the search.

It goes down a level at a time. Each *node* of the search tries some tests, and the two sides of each trial are the next
level's nodes. Their lowest losses, for every number of leaves, then come back up.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree._progress import Advance, progress
from jitree.growing.binary import candidates
from jitree.growing.binary.arena import Arena
from jitree.growing.binary.candidates import blank_tests, chosen, joined_tests, most_leaves
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import Settings
from jitree.growing.limits import UNLIMITED
from jitree.growing.training import Training
from jitree.kernels.binary import grower
from jitree.kernels.binary.lookahead.plan import SplitPlan, follow_plan
from jitree.kernels.binary.lookahead.trials import NO_TEST, SplitTrials, Trier, try_tests
from jitree.kernels.runtime.launch import launch
from jitree.kernels.tree.nodes import HEADER, MISSING_RIGHT, Nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits

_VISITS_PER_LAUNCH = 1 << 24  # of one row in one column, for each thread
_TRIAL_ROWS = 64  # what a trial costs beyond its rows
_ROUNDING = 1e-10  # of a node's loss
_CHANCE = 25.0  # times a row's mean loss under the greedy test: what the best of many other subtrees gains on noise


class _Grown(NamedTuple):
    """One level's, with the tree that was grown in each."""

    n_rows: np.ndarray
    losses: np.ndarray  # (nodes, leaves)
    found: Splits  # (nodes, leaves - 1), if they were kept
    n_categories: np.ndarray  # for each trial that made the level, if subsets are discounted


class _Level(NamedTuple):
    """The trials of one level's nodes, in the order of the nodes. A node's first is the greedy test."""

    paths: np.ndarray  # (nodes, depth): see `SplitTrials`
    node: np.ndarray
    test: np.ndarray

    def paths_below(self, sides: np.ndarray) -> np.ndarray:
        steps = 2 * self.test[sides >> 1] + (sides & 1)
        return np.column_stack([self.paths[self.node[sides >> 1]], steps]).astype(np.int32)


def _paired(below: np.ndarray, n_leaves: int) -> np.ndarray:
    """Each trial's lowest loss for each number of leaves, from its two sides'."""
    losses = np.full((len(below) // 2, n_leaves), np.inf)
    width = below.shape[1]
    for left in range(min(width, n_leaves - 1)):
        own = losses[:, left + 1 : left + 1 + width]
        np.minimum(own, below[::2, [left]] + below[1::2, : own.shape[1]], out=own)
    return losses


def _training_loss(tree: FlatTree) -> float:
    return float(np.sum((tree.weighted_n_node_samples * tree.impurity)[tree.feature < 0]))


class LookaheadLearner(BinaryLearner):
    """It grows one tree."""

    def __init__(self, training: Training, settings: Settings, lookahead: Any, n_threads: int, verbose: Any) -> None:
        wanted = candidates.widths_for(lookahead, settings)
        self._limits = settings
        self._discounts = settings.discount_subsets and settings.criterion.centre != "median"
        self._chance = _CHANCE * isinstance(lookahead, bool | np.bool_)
        self._every = (
            None if self._chance else candidates.every_test(training, settings, min(max(wanted, default=0), 10**6))
        )
        self._n_every = len(self._every.link) if self._every else UNLIMITED
        self._widths = [self._n_every if width >= self._n_every else min(width, training.n_rows) for width in wanted]
        candidates.check_effort(self._widths, training)
        self._tests = self._every or blank_tests(0, 0)
        room = max(most_leaves(settings, 0), *map(self._n_leaves, range(len(wanted) + 1)))
        super().__init__(
            training, replace(settings, max_depth=UNLIMITED, max_leaf_nodes=room), None, n_threads, verbose
        )

    def _n_leaves(self, depth: int) -> int:
        """Of the trees in a level's nodes: they give the tests to try or, at the last level, are the answer."""
        if depth == len(self._widths):
            return most_leaves(self._limits, depth)
        return 2 if self._widths[depth] == self._n_every else self._widths[depth] + 1

    def _start(self, seed: int) -> None:
        """The root's rows, seed and limits are those of the greedy tree."""
        workers = self._workspace.workers(self._n_threads, self._n_threads)
        for worker in workers:
            Arena(worker.tree, self._capacity, 1).reserve_details(self._capacity.nodes * self._capacity.details)
            worker.routines.start_tree(worker, seed)
        first = workers[0]
        self._triers = [
            Trier.with_room({"rows": self._training.n_rows, "nodes": self._capacity.nodes}, worker=w) for w in workers
        ]
        self._root = {"rows": first.sample.rows[: first.stack["end"][0]].copy(), "seed": int(first.stack["seed"][0])}
        self._root |= {} if first.sample.weights is None else {"weights": first.sample.weights}

    def _try(
        self, level: _Level, sizes: np.ndarray, n_leaves: int, max_depth: int, keeps: bool, advance: Advance
    ) -> _Grown:
        """Grow a tree on both sides of each trial. `sizes` are the trials' rows."""
        n_trials = len(level.node)
        n_threads = len(self._triers)
        records = 2 * (n_leaves - 1) * keeps * int(np.minimum(self._capacity.details, HEADER + sizes).sum())
        found = blank_tests(2 * n_trials * (n_leaves - 1) * keeps, records)
        trials = SplitTrials(tests=Nodes(**self._tests._asdict()), found=Nodes(**found._asdict()), **self._root)
        trials.paths, trials.node, trials.test, trials.depth = *level, level.paths.shape[1]
        trials.n_rows = np.zeros(2 * n_trials, np.int32)
        trials.losses = np.full((2 * n_trials, n_leaves), np.inf)
        trials.n_leaves = n_leaves
        trials.n_details = np.zeros(1, np.int64)
        trials.n_categories = np.full(n_trials * self._discounts, 2, np.int32)
        effort = np.cumsum((sizes + _TRIAL_ROWS) * self._settings.max_features * n_leaves.bit_length(), dtype=np.int64)
        effort = np.append(0, effort)
        stretch = max(min(effort[-1] // (8 * n_threads), _VISITS_PER_LAUNCH // 4), 1)
        is_first = np.diff(level.node, prepend=-1) | np.diff(effort[:-1] // stretch, prepend=-1)
        trials.task_starts = starts = np.append(np.flatnonzero(is_first), n_trials)
        for trier in self._triers:
            trier.trials = trials
            trier.worker.node.limits.max_leaves = n_leaves
            trier.worker.node.limits.max_depth = max_depth
        task = 0
        reached = effort[starts]
        while task < len(starts) - 1:
            end = max(int(reached.searchsorted(reached[task] + _VISITS_PER_LAUNCH * n_threads)), task + n_threads)
            launch(try_tests, self._triers, range(task, end := min(end, len(starts) - 1)), n_threads)
            advance(int(starts[end] - starts[task]))
            task = end
        return _Grown(
            trials.n_rows,
            trials.losses,
            found._replace(details=found.details[: trials.n_details[0]].copy()),
            trials.n_categories,
        )

    def _grow_in(self, path: np.ndarray, n_leaves: int, max_depth: int) -> _Grown:
        level = _Level(path, np.zeros(1, np.int32), np.full(1, NO_TEST, np.int32))
        size = self._training.n_rows
        return self._try(level, np.array([size]), n_leaves, max_depth, True, lambda amount, note="": None)

    def _trials_of(self, nodes: _Grown, paths: np.ndarray) -> _Level:
        """The distinct tests of each node's tree; and then every test, if there is room for all."""
        node, split = np.nonzero(np.isfinite(nodes.losses[:, 1:]))
        found = chosen(nodes.found, node * (nodes.losses.shape[1] - 1) + split)
        keys = pd.DataFrame(dict(enumerate([node, found.feature, found.threshold, found.rule & MISSING_RIGHT])))
        distinct = np.flatnonzero(~keys.duplicated().to_numpy())
        node = node[distinct]
        test = len(self._tests.link) + np.arange(len(distinct))
        self._tests = joined_tests(self._tests, chosen(found, distinct))
        if self._widths[paths.shape[1]] == self._n_every:
            every = np.broadcast_to(np.arange(self._n_every), (len(node), self._n_every))
            node = node.repeat(1 + self._n_every)
            test = np.column_stack([test, every]).ravel()
        return _Level(paths, node.astype(np.int32), test.astype(np.int32))

    def _descend(self, advance: Advance) -> tuple[list[_Grown], list[_Level]]:
        paths = np.empty((1, 0), np.int32)
        nodes = [self._grow_in(paths, self._n_leaves(0), UNLIMITED)]
        levels = []
        for depth in range(1, len(self._widths) + 1):
            levels.append(level := self._trials_of(nodes[-1], paths))
            is_last = depth == len(self._widths)
            shape = self._n_leaves(depth), self._limits.max_depth - depth if is_last else UNLIMITED, not is_last
            nodes.append(self._try(level, nodes[-1].n_rows[level.node], *shape, advance))
            paths = paths if is_last else level.paths_below(np.arange(2 * len(level.node)))
        return nodes, levels

    def _charged(self, losses: np.ndarray, nodes: _Grown, level: _Level, sides: _Grown) -> np.ndarray:
        """The trials' losses, with what each must gain over the greedy one; infinite if it gains less than any must."""
        own = nodes.losses[level.node, 0]
        least = self._triers[0].worker.node.limits.min_gain
        greedy = level.node.searchsorted(level.node)
        noise = np.minimum(losses.min(axis=1)[greedy], own) / nodes.n_rows[level.node]
        charges = _ROUNDING * own + self._chance * noise
        if least:
            charges[own * (1 + _ROUNDING) - sides.losses[::2, 0] - sides.losses[1::2, 0] < least] = np.inf
        charges[greedy] = 0.0
        if self._discounts:
            charges += (sides.n_categories - 2) * own / (nodes.n_rows[level.node] - 1)
        return losses + charges[:, None]

    def _plan(self, nodes: list[_Grown], levels: list[_Level]) -> SplitPlan:
        bests = [nodes[-1].losses]
        paired = list[np.ndarray]()
        for depth, level in reversed(list(enumerate(levels))):
            losses = _paired(bests[0], most_leaves(self._limits, depth))
            paired.insert(0, self._charged(losses, nodes[depth], level, nodes[depth + 1]))
            bests.insert(0, np.full((len(nodes[depth].losses), paired[0].shape[1]), np.inf))
            starts = np.flatnonzero(np.diff(level.node, prepend=-1))
            bests[0][level.node[starts]] = np.minimum.reduceat(paired[0], starts)
            bests[0][:, 0] = nodes[depth].losses[:, 0]
        steps: list[list[int]] = []  # a test's number, and the steps on its two sides

        def add_grown(path: np.ndarray, n_leaves: int) -> int:
            found = self._grow_in(path, n_leaves, self._limits.max_depth - len(levels)).found
            first = len(steps)
            step_of = {node: first + split for split, node in enumerate(found.link[: n_leaves - 1].tolist())}
            for split in range(n_leaves - 1):
                steps.append([len(self._tests.link) + split, *(step_of.get(2 * split + side, -1) for side in (1, 2))])
            self._tests = joined_tests(self._tests, found)
            return first

        def add(depth: int, node: int, extra: int) -> int:
            """The best subtree of a node that has so many leaves beyond one."""
            if not extra:
                return -1
            if depth == len(levels):
                return add_grown(levels[-1].paths_below(np.array([node])), extra + 1)
            own = slice(*levels[depth].node.searchsorted([node, node + 1]))
            trial = own.start + int(paired[depth][own, extra].argmin())
            step = len(steps)
            left, right = bests[depth + 1][2 * trial : 2 * trial + 2]
            shares = range(max(extra - len(right), 0), min(extra, len(left)))
            share = min(shares, key=lambda share: left[share] + right[extra - 1 - share])
            steps.append([levels[depth].test[trial]])
            steps[step] += [add(depth + 1, 2 * trial, share), add(depth + 1, 2 * trial + 1, extra - 1 - share)]
            return step

        root = add(0, 0, int(np.argmax(bests[0][0] <= bests[0][0].min() + _ROUNDING * bests[0][0, 0])))
        numbers, children = np.hsplit(np.array(steps, np.int32).reshape(-1, 3), [1])
        plan = SplitPlan(tests=Nodes(**chosen(self._tests, numbers[:, 0])._asdict()), children=children.copy())
        plan.of_node = np.full(2 * len(steps) + 1, root, np.int32)
        return plan

    def grow_one(self, seed: int) -> FlatTree:
        self._start(seed)
        worker = self._triers[0].worker
        if self._widths:
            with progress(None, "looking ahead", "split", self._verbose) as advance:
                worker.extension = self._plan(*self._descend(advance))
            worker.routines.find_split = follow_plan
            worker.routines.step = grower.grow_node
        worker.node.limits.max_depth, worker.node.limits.max_leaves = (
            self._limits.max_depth,
            most_leaves(self._limits, 0),
        )
        tree = super().grow_one(seed)
        if not self._discounts:
            return tree
        # The search lowered the loss with its discounts, which may leave the loss itself above the greedy tree's.
        greedy = BinaryLearner(self._training, self._limits, None, self._n_threads, 0).grow_one(seed)
        return min(tree, greedy, key=_training_loss)
