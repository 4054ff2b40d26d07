"""Lookahead: a small tree whose splits are chosen by dynamic programming over candidates. See docs/small-trees.md.

1. The search goes down a level at a time. A small best-first (leaf-wise) tree is grown in each node, and its tests are
   the node's candidates. Each candidate is a *trial*, whose two sides are nodes of the next level: see `trials`.
2. The lowest loss of each node, for every number of leaves, then comes back up from the last level.
3. The choices that give the root's lowest loss become a plan, and the usual grower follows it to write the tree.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jitree._progress import Advance, progress
from jitree.growing.binary import candidates
from jitree.growing.binary.candidates import blank_tests, most_leaves, select_tests
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import Settings
from jitree.growing.binary.trials import LevelNodes, LevelTrials, TrialRunner
from jitree.growing.limits import UNLIMITED
from jitree.growing.training import Training
from jitree.kernels.binary import grower
from jitree.kernels.binary.lookahead.plan import SplitPlan, follow_plan
from jitree.kernels.tree.nodes import MISSING_RIGHT, Nodes
from jitree.model.flat_tree import FlatTree

_ROUNDING = 1e-10  # losses that differ by less than this share of a node's loss are tied
# With `lookahead=True`, a trial must beat the greedy one by this many times a row's mean loss under the greedy one. The
# best of many other subtrees gains about that much on noise alone.
_NOISE_MARGIN = 25.0
_MOST_LISTED_TESTS = 10**6  # the table's possible tests are listed only if there are at most this many
_LEAF = -1  # in a plan, in place of the number of a step


def _trial_losses(side_losses: np.ndarray, n_leaves: int) -> np.ndarray:
    """Return each trial's lowest loss with 1 to `n_leaves` leaves, given the same for its two sides.

    This is a min-plus convolution: loss[k leaves] = min over j of left[j leaves] + right[k - j leaves].
    """
    left_losses, right_losses = side_losses[::2], side_losses[1::2]
    most_per_side = side_losses.shape[1]
    losses = np.full((len(left_losses), n_leaves), np.inf)
    for n_left in range(1, min(most_per_side, n_leaves - 1) + 1):
        reachable = losses[:, n_left : n_left + most_per_side]  # with n_left + 1 leaves and more
        totals = left_losses[:, [n_left - 1]] + right_losses[:, : reachable.shape[1]]
        np.minimum(reachable, totals, out=reachable)
    return losses


def _node_losses(nodes: LevelNodes, level: LevelTrials, trial_losses: np.ndarray) -> np.ndarray:
    """Return each node's lowest loss for each number of leaves: that of its best trial, or for one leaf its own."""
    losses = np.full((len(nodes.losses), trial_losses.shape[1]), np.inf)
    first_trials = np.flatnonzero(np.diff(level.node, prepend=-1))
    losses[level.node[first_trials]] = np.minimum.reduceat(trial_losses, first_trials)
    losses[:, 0] = nodes.losses[:, 0]
    return losses


def _training_loss(tree: FlatTree) -> float:
    is_leaf = tree.feature < 0
    return float(np.sum((tree.weighted_n_node_samples * tree.impurity)[is_leaf]))


class _Planner:
    """Traces the lowest losses back down from the root, and lists the tests that give them as the *steps* of a plan."""

    def __init__(
        self,
        runner: TrialRunner,
        levels: list[LevelTrials],
        node_losses: list[np.ndarray],
        trial_losses: list[np.ndarray],
        max_depth: int,
    ) -> None:
        self._runner = runner
        self._levels = levels
        self._node_losses = node_losses  # for each depth: (nodes, leaves)
        self._trial_losses = trial_losses  # for each depth: (trials, leaves)
        self._max_depth = max_depth
        self._tests: list[int] = []  # for each step: the number of its test
        self._children: list[tuple[int, int]] = []  # for each step: the steps on its two sides

    def plan(self) -> SplitPlan:
        """Return the plan of the smallest tree that ties with the lowest loss."""
        losses = self._node_losses[0][0]
        n_splits = int(np.argmax(losses <= losses.min() + _ROUNDING * losses[0]))
        root = self._add_subtree(0, 0, n_splits)
        tests = select_tests(self._runner.tests, np.array(self._tests, np.int32))
        plan = SplitPlan(tests=Nodes(**tests._asdict()), children=np.array(self._children, np.int32))
        plan.test_of_node = np.full(2 * len(self._tests) + 1, root, np.int32)  # all but the root's are overwritten
        return plan

    def _add_subtree(self, depth: int, node: int, n_splits: int) -> int:
        """Add the steps of a node's best subtree with this many splits, and return the first, or `_LEAF`."""
        if not n_splits:
            return _LEAF
        if depth == len(self._levels):
            return self._add_greedy_subtree(node, n_splits)
        level = self._levels[depth]
        start, end = level.node.searchsorted([node, node + 1])
        trial = start + int(self._trial_losses[depth][start:end, n_splits].argmin())

        # Share the other splits between the two sides in the way that has the lowest loss.
        n_below = n_splits - 1
        left_losses, right_losses = self._node_losses[depth + 1][2 * trial : 2 * trial + 2]
        possible = range(max(n_splits - len(right_losses), 0), min(n_splits, len(left_losses)))
        n_left = min(possible, key=lambda count: left_losses[count] + right_losses[n_below - count])

        step = len(self._tests)
        self._tests.append(level.test[trial])
        self._children.append((_LEAF, _LEAF))
        left = self._add_subtree(depth + 1, 2 * trial, n_left)
        right = self._add_subtree(depth + 1, 2 * trial + 1, n_below - n_left)
        self._children[step] = left, right
        return step

    def _add_greedy_subtree(self, node: int, n_splits: int) -> int:
        """Do the same for a node of the last level. The search kept only its tree's losses, so it is grown again."""
        path = self._levels[-1].paths_below(np.array([node]))
        found = self._runner.grow_in_node(path, n_splits + 1, self._max_depth - len(self._levels)).found
        first_test = self._runner.add_tests(found)
        first_step = len(self._tests)
        # In that tree, split k divided the node `found.link[k]`, and made the nodes 2 k + 1 and 2 k + 2.
        step_of_node = {divided: first_step + split for split, divided in enumerate(found.link[:n_splits].tolist())}
        for split in range(n_splits):
            left, right = step_of_node.get(2 * split + 1, _LEAF), step_of_node.get(2 * split + 2, _LEAF)
            self._tests.append(first_test + split)
            self._children.append((left, right))
        return first_step


class LookaheadLearner(BinaryLearner):
    """Grows a tree with lookahead. It serves for a single call of `grow_one`, which leaves it set to follow a plan."""

    def __init__(self, training: Training, settings: Settings, lookahead: Any, n_threads: int, verbose: Any) -> None:
        widths = candidates.widths_for(lookahead, settings)
        is_default = isinstance(lookahead, bool | np.bool_)
        self._tree_settings = settings
        self._discounts = settings.discount_subsets and settings.criterion.centre != "median"
        self._noise_margin = _NOISE_MARGIN if is_default else 0.0

        # A level that is wide enough tries every possible test. Those are then the first in the list of tests.
        most_listed = min(max(widths, default=0), _MOST_LISTED_TESTS)
        every_test = None if is_default else candidates.every_test(training, settings, most_listed)
        self._first_tests = blank_tests(0, 0) if every_test is None else every_test
        self._n_possible = UNLIMITED if every_test is None else len(every_test.link)
        self._widths = [
            self._n_possible if width >= self._n_possible else min(width, training.n_rows) for width in widths
        ]
        candidates.check_effort(self._widths, training)

        # The workers grow best first, and need room for the final tree and for the trees of every level.
        room = max(most_leaves(settings, 0), *map(self._n_leaves, range(len(widths) + 1)))
        worker_settings = replace(settings, max_depth=UNLIMITED, max_leaf_nodes=room)
        super().__init__(training, worker_settings, None, n_threads, verbose)

    def _tries_every_test(self, depth: int) -> bool:
        return self._widths[depth] == self._n_possible

    def _n_leaves(self, depth: int) -> int:
        """Return the most leaves of the greedy tree that is grown in each node at this depth."""
        if depth == len(self._widths):  # at the last level, that tree is the node's whole subtree
            return most_leaves(self._tree_settings, depth)
        if self._tries_every_test(depth):  # it has only to find the greedy test
            return 2
        return self._widths[depth] + 1

    def _choose_trials(self, runner: TrialRunner, nodes: LevelNodes, paths: np.ndarray) -> LevelTrials:
        """Return a trial for each distinct test in each node's tree, and then for every test if the level tries all."""
        splits_per_node = nodes.losses.shape[1] - 1
        node, split = np.nonzero(np.isfinite(nodes.losses[:, 1:]))
        found = select_tests(nodes.found, node * splits_per_node + split)
        identities = pd.DataFrame(
            {"node": node, "column": found.feature, "threshold": found.threshold, "missing": found.rule & MISSING_RIGHT}
        )
        distinct = np.flatnonzero(~identities.duplicated().to_numpy())
        node = node[distinct]
        test = runner.add_tests(select_tests(found, distinct)) + np.arange(len(distinct))
        if self._tries_every_test(paths.shape[1]):  # each node has just its greedy test so far
            every_test = np.broadcast_to(np.arange(self._n_possible), (len(node), self._n_possible))
            node = node.repeat(1 + self._n_possible)
            test = np.column_stack([test, every_test]).ravel()
        return LevelTrials(paths, node.astype(np.int32), test.astype(np.int32))

    def _descend(self, runner: TrialRunner, advance: Advance) -> tuple[list[LevelNodes], list[LevelTrials]]:
        """Run every level's trials. Return the nodes at each depth, and the trials at each depth but the last."""
        paths = np.empty((1, 0), np.int32)
        nodes = [runner.grow_in_node(paths, self._n_leaves(0), UNLIMITED)]
        levels = []
        n_bytes = 0
        for depth in range(1, len(self._widths) + 1):
            level = self._choose_trials(runner, nodes[-1], paths)
            levels.append(level)
            sizes = nodes[-1].n_rows[level.node]
            n_leaves = self._n_leaves(depth)
            is_last = depth == len(self._widths)
            # Only here is the number of trials known: a small table has far fewer than the widths allow.
            n_candidates = 0 if is_last else self._widths[depth]
            n_bytes += candidates.level_bytes(len(sizes), most_leaves(self._tree_settings, depth - 1), n_candidates)
            candidates.check_memory(n_bytes)
            if not is_last:  # these trees only supply candidates, so they may have any depth
                nodes.append(runner.run(level, sizes, n_leaves, UNLIMITED, True, advance))
                paths = level.paths_below(np.arange(2 * len(level.node)))
            else:
                nodes.append(runner.run(level, sizes, n_leaves, self._tree_settings.max_depth - depth, False, advance))
        return nodes, levels

    def _penalties(
        self, losses: np.ndarray, nodes: LevelNodes, level: LevelTrials, sides: LevelNodes, min_gain: float
    ) -> np.ndarray:
        """Return what to add to each trial's `losses` before the trials of a node are compared.

        A trial other than the greedy one pays for rounding and noise, and is ruled out if its own split gains less than
        `min_gain`. Any trial of a subset also pays its discount.
        """
        leaf_loss = nodes.losses[level.node, 0]
        n_rows = nodes.n_rows[level.node]
        greedy = level.node.searchsorted(level.node)  # for each trial: the first trial of its node
        row_loss = np.minimum(losses.min(axis=1)[greedy], leaf_loss) / n_rows
        penalties = _ROUNDING * leaf_loss + self._noise_margin * row_loss
        if min_gain:
            gains = leaf_loss * (1 + _ROUNDING) - sides.losses[::2, 0] - sides.losses[1::2, 0]
            penalties[gains < min_gain] = np.inf
        penalties[greedy] = 0.0
        if self._discounts:
            penalties += (sides.n_categories - 2) * leaf_loss / (n_rows - 1)
        return penalties

    def _search(self, runner: TrialRunner, advance: Advance) -> SplitPlan:
        """Go down through the levels, bring the lowest losses back up, and return the plan of the best tree."""
        nodes, levels = self._descend(runner, advance)
        node_losses = [nodes[-1].losses]
        trial_losses: list[np.ndarray] = []
        for depth in reversed(range(len(levels))):
            losses = _trial_losses(node_losses[0], most_leaves(self._tree_settings, depth))
            penalties = self._penalties(losses, nodes[depth], levels[depth], nodes[depth + 1], runner.min_gain)
            losses += penalties[:, None]
            trial_losses.insert(0, losses)
            node_losses.insert(0, _node_losses(nodes[depth], levels[depth], losses))
        return _Planner(runner, levels, node_losses, trial_losses, self._tree_settings.max_depth).plan()

    def grow_one(self, seed: int) -> FlatTree:
        workers = self._workspace.workers(self._n_threads, self._n_threads)
        runner = TrialRunner(workers, self._capacity, self._training.n_rows, self._first_tests, self._discounts, seed)
        worker = workers[0]
        if self._widths:
            with progress(None, "looking ahead", "split", self._verbose) as advance:
                worker.extension = self._search(runner, advance)
            worker.routines.find_split = follow_plan
            worker.routines.step = grower.grow_node
        worker.node.limits.max_depth = self._tree_settings.max_depth
        worker.node.limits.max_leaves = most_leaves(self._tree_settings, 0)
        tree = super().grow_one(seed)
        if not self._discounts:
            return tree
        # The search minimised the loss with its discounts, which may leave the loss itself above the greedy tree's.
        greedy = BinaryLearner(self._training, self._tree_settings, None, self._n_threads, 0).grow_one(seed)
        return min(tree, greedy, key=_training_loss)
