"""The trials of a lookahead search. `growing.binary.lookahead` chooses them and compares their results.

A *trial* divides the rows of one node by one test. The usual best-first (leaf-wise) grower then grows a small tree on
each side, and the trial records that tree's loss after each of its splits.
"""

import numpy as np

from jitree.kernels.binary.categorical.totals import read_categories
from jitree.kernels.binary.criteria.formulas import class_loss, class_scales
from jitree.kernels.binary.grower import child_seed, push_root, search_node
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.split_keys import KEPT
from jitree.kernels.binary.thresholds import read_thresholds
from jitree.kernels.binary.tree_buffer import NODES, TreeBuffer
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import scramble
from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.matrix import Matrix
from jitree.kernels.tree.nodes import HEADER, KIND, SUBSET, Nodes, branch_of

NO_TEST = -1  # in place of a test's number: every row goes left, so one tree is grown on the whole node


class SplitTrials(Struct):
    """All the trials at one level of the search, and their results."""

    tests: Nodes  # a list of tests, which form no tree and are known by their numbers
    rows: I32  # the root's rows: those that have weight
    weights: F64  # the weight of each row of the table; empty if rows weigh 1
    seed: int  # the root's
    depth: int  # the depth of this level's nodes
    paths: I32  # (nodes, depth): 2 * test + side, for each step from the root to the node

    # The trials. Those of one node are adjacent.
    node: I32  # each trial's node
    test: I32  # each trial's test
    task_starts: I64  # task t runs the trials [task_starts[t], task_starts[t + 1]), which share a node
    n_categories: I32  # for each trial of a subset: its column's categories in the node; empty without discounts

    # The results, for each side 2 * trial + (0 or 1).
    n_leaves: int  # the most leaves that a side's tree may have
    n_rows: I32
    # (sides, n_leaves): the tree's loss with 1, 2, ... leaves, including any discounts. It is infinite where there is
    # no such tree.
    losses: F64
    # (sides, n_leaves - 1): the tree's tests in the order in which they were made, or empty if they are not wanted. A
    # test's `link` is the node of that tree which it split.
    found: Nodes
    n_details: I64  # one shared word: how much of `found.details` is in use


class TrialWorker(Struct):
    """One thread's worker and scratch."""

    trials: SplitTrials
    worker: Worker
    rows: I32 = scratch_field("rows")  # the rows of the node whose trials are being run
    sides: U8 = scratch_field("rows")  # the side to which the current test sends each of them
    discounts: F64 = scratch_field("nodes")  # the discount of each split in the worker's tree


@kernel
def _find_sides(job: TrialWorker, table: Matrix, test: int, n: int) -> None:
    tests = job.trials.tests
    rows = job.rows
    sides = job.sides
    for i in range(n):
        sides[i] = 0 if test == NO_TEST else branch_of(tests, test, table, rows[i])


@inline
def _go_to_node(job: TrialWorker, node: int) -> tuple[int, int]:
    """List a node's rows in `job.rows`. Return their number, and the seed that the greedy grower would have there."""
    trials = job.trials
    rows = job.rows
    sides = job.sides
    n = len(trials.rows)
    seed = trials.seed
    rows[:n] = trials.rows
    for level in range(trials.depth):
        step = trials.paths[node * trials.depth + level]
        test = step >> 1
        side = step & 1
        _find_sides(job, job.worker.node.table.values, test, n)
        n_kept = 0
        for i in range(n):
            # Branch-free: every row is written, and the next row overwrites one from the other side.
            rows[n_kept] = rows[i]
            n_kept += sides[i] == side
        n = n_kept
        seed = child_seed(seed, side)
    return n, seed


@inline
def _take_side(job: TrialWorker, side: int, n: int) -> int:
    """Make one side of the node's `n` rows the worker's sample, and return how many rows it has."""
    node_rows = job.rows
    sides = job.sides
    rows = job.worker.sample.rows
    count = 0
    for i in range(n):  # branch-free, as in `_go_to_node`
        rows[count] = node_rows[i]
        count += sides[i] == side

    pairs = job.worker.sample.pairs
    weights = job.trials.weights
    targets = job.worker.node.targets
    y = targets.y
    n_outputs = targets.n_outputs
    for i in range(count):
        row = rows[i]
        pairs[2 * i] = weights[row] if len(weights) else 1.0
        pairs[2 * i + 1] = y[row * n_outputs]
    return count


@inline
def _leaf_loss(node: Node) -> float:
    """Return the node's weight times its impurity, or infinity if the limits or the criterion allow no such leaf."""
    targets = node.targets
    impurity = 0.0 if targets.n_classes else node.impurity
    for entry in range(node.n_entries):
        amount = node.value_amount[entry]
        if targets.n_classes:
            unit = class_scales(targets.formula, 1.0)[1] * targets.n_outputs
            impurity += amount * class_loss(targets.formula, amount) / unit
        elif targets.positive and amount <= 0:
            return np.inf
    return node.weight * impurity if node.weight >= node.limits.min_weight_leaf else np.inf


@kernel
def _keep_test(trials: SplitTrials, tree: TreeBuffer, node: int, place: int) -> None:
    """Copy the test of one of the tree's nodes to a place in `trials.found`."""
    found = trials.found
    found.feature[place] = tree.feature[node]
    found.threshold[place] = tree.threshold[node]
    found.rule[place] = tree.rule[node]
    found.link[place] = node
    if tree.rule[node] & KIND == SUBSET:
        record = tree.details[tree.detail[node] :]
        length = int(record[0])
        start = fetch_add(trials.n_details, 0, length)
        found.detail[place] = start
        found.details[start : start + length] = record
        # A subset has no use for a threshold, so it gets a checksum of its categories, by which repeats can be found.
        checksum = 0
        for entry in range(HEADER, length):
            checksum = scramble(checksum + int(record[entry]) + 1)
        found.threshold[place] = checksum >> 10  # 53 bits, which a float holds exactly


@kernel
def _count_categories(job: TrialWorker, column: int, n: int) -> int:
    """Count a column's distinct categories in the node's `n` rows. Missing values count as one."""
    node = job.worker.node
    categories = job.worker.categories
    node.rows = job.rows
    node.n = n
    category_of_row = read_categories(node, categories, column)
    is_seen = categories.sides
    is_seen[:] = 0
    count = 0
    for i in range(n):
        count += 1 - is_seen[category_of_row[i]]
        is_seen[category_of_row[i]] = 1
    return count


@inline
def _grow_one_node(job: TrialWorker) -> None:
    worker = job.worker
    call(worker.routines.step, worker, 0)
    job.discounts[worker.node.number] = worker.split_keys[KEPT].discount * worker.node.gain_scale
    read_thresholds(worker.thresholds, worker.tree, worker.node.table.values)


@inline
def _score_one_split(worker: Worker, losses: F64) -> None:
    """Store the root's loss as a leaf and after its best split, without partitioning its rows."""
    can_split = search_node(worker, worker.stack[0], True)
    losses[0] = _leaf_loss(worker.node)
    gain = (worker.best.gain - worker.split_keys[KEPT].discount) * worker.node.gain_scale
    losses[1] = losses[0] - gain if can_split else np.inf


@kernel
def _grow_side(job: TrialWorker, side_number: int) -> None:
    """Grow a tree from the root on the worker's stack, and store its losses and tests as those of this side."""
    trials = job.trials
    worker = job.worker
    tree = worker.tree
    losses = trials.losses[side_number * trials.n_leaves :]
    n_splits = trials.n_leaves - 1
    keeps_tests = len(trials.found.link) > 0
    if n_splits == 1 and not keeps_tests:  # most sides are like this
        _score_one_split(worker, losses)
        return

    worker.frontier.size = 0
    tree.link[: min(2 * trials.n_leaves, len(tree.link))] = -1
    _grow_one_node(job)
    losses[0] = _leaf_loss(worker.node)
    while worker.stack_height and tree.counters[NODES] <= 2 * n_splits:
        _grow_one_node(job)

    # Store the change in loss that each split made, and then take running totals.
    for node in range(tree.counters[NODES]):
        if tree.link[node] >= 0:
            split = tree.link[node] >> 1  # split k, counted from 0, made the nodes 2 k + 1 and 2 k + 2
            losses[split + 1] = job.discounts[node] - worker.frontier.gains[node]
            if keeps_tests:
                _keep_test(trials, tree, node, side_number * n_splits + split)
    for split in range(tree.counters[NODES] >> 1):
        losses[split + 1] += losses[split]


@routine
def try_tests(job: TrialWorker, task: int) -> None:
    """Run the trials of one task."""
    trials = job.trials
    worker = job.worker
    start, end = trials.task_starts[task], trials.task_starts[task + 1]
    n, seed = _go_to_node(job, trials.node[start])
    for trial in range(start, end):
        test = trials.test[trial]
        has_test = test != NO_TEST
        _find_sides(job, worker.node.table.values, test, n)
        if len(trials.n_categories) and has_test and trials.tests.rule[test] & KIND == SUBSET:
            trials.n_categories[trial] = _count_categories(job, trials.tests.feature[test], n)
        for side in range(2 if has_test else 1):
            count = _take_side(job, side, n)
            trials.n_rows[2 * trial + side] = count
            if has_test and min(count, n - count) < worker.node.limits.min_leaf:
                break
            push_root(worker, count, child_seed(seed, side) if has_test else seed)
            _grow_side(job, 2 * trial + side)
