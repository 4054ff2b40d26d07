"""Trying tests: each parts some node's rows, and the usual best-first grower grows a small tree on either side."""

import numpy as np

from jitree.kernels.binary.categorical.totals import read_categories
from jitree.kernels.binary.criteria.formulas import class_loss, class_scales
from jitree.kernels.binary.grower import plant, search_node
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.slots import KEPT
from jitree.kernels.binary.thresholds import read_thresholds
from jitree.kernels.binary.tree_buffer import NODES, TreeBuffer
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import scramble
from jitree.kernels.runtime.atomics import fetch_add
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.matrix import Matrix
from jitree.kernels.tree.nodes import HEADER, KIND, SUBSET, Nodes, branch_of

NO_TEST = -1  # sends every row left


class SplitTrials(Struct):
    tests: Nodes  # in no tree: only their numbers matter
    rows: I32  # those with weight
    weights: F64
    seed: int  # the root's
    depth: int  # of the nodes
    paths: I32  # (nodes, depth): twice each test on the way from the root, plus the side taken
    # For each trial. Those of one node are adjacent, and a task has a run of them.
    node: I32
    test: I32
    task_starts: I64
    n_categories: I32  # in the node, if the test is a subset that must pay a discount
    # For each side of each trial.
    n_leaves: int  # of its tree
    n_rows: I32
    losses: F64  # (sides, n_leaves): at first and after each split, with any discounts; or still infinite
    found: Nodes  # (sides, n_leaves - 1), or empty: the tests in the order made. A link is the node that one split
    n_details: I64


class Trier(Struct):
    trials: SplitTrials
    worker: Worker
    rows: I32 = room("rows")  # of the node at hand
    sides: U8 = room("rows")
    discounts: F64 = room("nodes")  # of the splits in the worker's tree


@kernel
def _find_sides(job: Trier, table: Matrix, test: int, n: int) -> None:
    tests = job.trials.tests
    rows = job.rows
    sides = job.sides
    for i in range(n):
        sides[i] = 0 if test == NO_TEST else branch_of(tests, test, table, rows[i])


@inline
def _go_to_node(job: Trier, node: int) -> tuple[int, int]:
    """List its rows. Return their number, and the seed that the greedy grower would have there."""
    trials = job.trials
    rows = job.rows
    sides = job.sides
    n = len(trials.rows)
    seed = trials.seed
    rows[:n] = trials.rows
    for level in range(trials.depth):
        step = trials.paths[node * trials.depth + level]
        kept = 0
        _find_sides(job, job.worker.node.table.values, step >> 1, n)
        for i in range(n):
            rows[kept], kept = rows[i], kept + (sides[i] == step & 1)
        n = kept
        seed = scramble(seed + 1 + (step & 1))
    return n, seed


@inline
def _take_side(job: Trier, side: int, n: int) -> int:
    """Make the side's rows the worker's sample."""
    rows = job.worker.sample.rows
    pairs = job.worker.sample.pairs
    targets = job.worker.node.targets
    count = 0
    own = job.rows
    sides = job.sides
    weights = job.trials.weights
    for i in range(n):
        rows[count], count = own[i], count + (sides[i] == side)
    y = targets.y
    n_outputs = targets.n_outputs
    for i in range(count):
        pairs[2 * i], pairs[2 * i + 1] = weights[rows[i]] if len(weights) else 1.0, y[rows[i] * n_outputs]
    return count


@inline
def _leaf_loss(node: Node) -> float:
    """Weight times impurity; infinite if the limits or the criterion allow no such leaf."""
    targets = node.targets
    impurity = 0.0 if node.targets.n_classes else node.impurity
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
    """A subset has no use for a threshold, so it gets a checksum of its categories, by which repeats can be found."""
    found = trials.found
    found.feature[place], found.threshold[place] = tree.feature[node], tree.threshold[node]
    found.rule[place] = tree.rule[node]
    found.link[place] = node
    if tree.rule[node] & KIND == SUBSET:
        record = tree.details[tree.detail[node] :]
        checksum = 0
        start = found.detail[place] = fetch_add(trials.n_details, 0, int(record[0]))
        found.details[start : start + int(record[0])] = record
        for entry in range(HEADER, int(record[0])):
            checksum = scramble(checksum + int(record[entry]) + 1)
        found.threshold[place] = checksum >> 10


@kernel
def _count_categories(job: Trier, column: int, n: int) -> int:
    node = job.worker.node
    categories = job.worker.categories
    count = 0
    node.rows = job.rows
    node.n = n
    of_row = read_categories(node, categories, column)
    is_seen = categories.sides
    is_seen[:] = 0
    for i in range(n):
        count = count + 1 - is_seen[of_row[i]]
        is_seen[of_row[i]] = 1
    return count


@inline
def _step(job: Trier) -> None:
    worker = job.worker
    call(worker.routines.step, worker, 0)
    job.discounts[worker.node.number] = worker.slots[KEPT].discount * worker.node.gain_scale
    read_thresholds(worker.thresholds, worker.tree, worker.node.table.values)


@kernel
def _grow_side(job: Trier, index: int) -> None:
    trials = job.trials
    worker = job.worker
    tree = worker.tree
    losses = trials.losses[index * trials.n_leaves :]
    n_splits = trials.n_leaves - 1
    if n_splits == 1 and not len(trials.found.link):  # most sides are these, and need only their best gain
        can_split = search_node(worker, worker.stack[0], True)
        losses[0] = _leaf_loss(worker.node)
        gain = (worker.best.gain - worker.slots[KEPT].discount) * worker.node.gain_scale
        losses[1] = losses[0] - gain if can_split else np.inf
        return
    worker.frontier.size = 0
    tree.link[: min(2 * trials.n_leaves, len(tree.link))] = -1
    _step(job)
    losses[0] = _leaf_loss(worker.node)
    while worker.height and tree.counters[NODES] <= 2 * n_splits:
        _step(job)
    for node in range(tree.counters[NODES]):
        if tree.link[node] >= 0:  # children are numbered as they are made, two at a time
            losses[(tree.link[node] + 1) >> 1] = job.discounts[node] - worker.frontier.gains[node]
            if len(trials.found.link):
                _keep_test(trials, tree, node, index * n_splits + (tree.link[node] >> 1))
    for split in range(tree.counters[NODES] >> 1):
        losses[split + 1] += losses[split]


@routine
def try_tests(job: Trier, task: int) -> None:
    trials = job.trials
    worker = job.worker
    n, seed = _go_to_node(job, trials.node[trials.task_starts[task]])
    for trial in range(trials.task_starts[task], trials.task_starts[task + 1]):
        test = trials.test[trial]
        _find_sides(job, worker.node.table.values, test, n)
        if len(trials.n_categories) and test != NO_TEST and trials.tests.rule[test] & KIND == SUBSET:
            trials.n_categories[trial] = _count_categories(job, trials.tests.feature[test], n)
        for side in range(1 + (test != NO_TEST)):
            count = trials.n_rows[2 * trial + side] = _take_side(job, side, n)
            if test != NO_TEST and min(count, n - count) < worker.node.limits.min_leaf:
                break
            plant(worker, count, seed if test == NO_TEST else scramble(seed + 1 + side))
            _grow_side(job, 2 * trial + side)
