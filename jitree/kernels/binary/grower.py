"""Depth-first growth, and the steps that best-first (leaf-wise) growth shares with it.

All the state is in the worker's structs, so growth can stop after any node and go on in the next launch.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import FEW_RESIDUALS, Node, Task
from jitree.kernels.binary.sample import Sample, partition, take_rows
from jitree.kernels.binary.search.column_draw import draw_candidates
from jitree.kernels.binary.search.split_keys import KEPT
from jitree.kernels.binary.team import is_large_node
from jitree.kernels.binary.thresholds import queue_threshold
from jitree.kernels.binary.tree_buffer import DETAILS, ENTRIES, LEAVES, NODES, claim, write_leaf
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import scramble
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.structs import call


@inline
def push_root(worker: Worker, n: int, seed: int) -> None:
    """Empty the tree, and put a root with the sample's first `n` rows on the stack."""
    counters = worker.tree.counters
    counters[NODES] = 1
    counters[LEAVES] = 0
    counters[ENTRIES] = 0
    counters[DETAILS] = 0

    root = worker.stack[0]
    root.node = 0
    root.start = 0
    root.end = n
    root.depth = 0
    root.seed = seed
    root.lower = -np.inf
    root.upper = np.inf
    worker.stack_height = 1


@routine
def start_tree(worker: Worker, seed: int) -> None:
    """Draw the rows and columns of the tree with this seed, and put its root on the stack."""
    node = worker.node
    n = take_rows(worker.sample, node.targets, worker.routines.draw_rows, seed)

    limits = node.limits
    weight = 0.0
    for i in range(n):
        weight += worker.sample.pairs[2 * i]
    limits.min_weight_leaf = limits.min_weight_fraction * weight
    limits.min_gain = limits.min_decrease * weight

    state = draw_candidates(worker.draw, node.table.values.n_columns, scramble(seed))
    push_root(worker, n, scramble(state))


@inline
def child_seed(seed: int, side: int) -> int:
    """Return the seed of a node's left (0) or right (1) child.

    A node's seed follows from its path, so its draws are the same whichever thread grows it, and whenever.
    """
    return scramble(seed + 1 + side)


@inline
def _load_task(node: Node, sample: Sample, task: Task) -> None:
    """Point the node at the task's rows. Even depths have them in the sample's first buffer, odd ones in its second."""
    start = (task.depth & 1) * sample.capacity + task.start
    spare_start = (~task.depth & 1) * sample.capacity + task.start
    node.number = task.node
    node.n = task.end - task.start
    node.lower = task.lower
    node.upper = task.upper
    node.rows = sample.rows[start:]
    node.pairs = sample.pairs[2 * start :]
    node.spare_start = spare_start
    node.residuals = node.few_residuals if node.n <= FEW_RESIDUALS else sample.pairs[2 * spare_start :]


@inline
def _worth_splitting(node: Node, best: BestSplit) -> bool:
    """Return whether a split was found, and gains as much as `min_impurity_decrease` asks."""
    min_gain = node.limits.min_gain
    return best.gain > -np.inf and (min_gain == 0 or (best.gain + best.tolerance) * node.gain_scale >= min_gain)


@inline
def search_node(worker: Worker, task: Task, may_split: bool) -> bool:
    """Summarise the task's node and write the test of its best split. Return whether that split is worth making."""
    node = worker.node
    best = worker.best
    _load_task(node, worker.sample, task)
    may_split &= task.depth < node.limits.max_depth and node.n >= node.limits.min_split
    call(worker.routines.summarise, worker, may_split)
    if node.pure or not may_split:
        return False
    best.gain = -np.inf
    best.tolerance = node.tolerance
    worker.draw.state = task.seed
    call(worker.routines.find_split, worker, 0)
    return _worth_splitting(node, best)


@inline
def split_or_write_leaf(worker: Worker, task: Task, may_split: bool) -> int:
    """Write the task's node as a test and partition its rows, or else write it as a leaf.

    Return the *boundary*, which is where the right child's rows start in the sample, or -1 for a leaf.
    """
    if not search_node(worker, task, may_split):
        write_leaf(worker.tree, worker.node)
        worker.rows_done += worker.node.n
        return -1
    if is_large_node(worker.team, worker.node.n):
        call(worker.routines.partition_large_node, worker, 0)
        return task.start + worker.team.n_left
    return task.start + partition(worker.sample, worker.node, worker.split_keys[KEPT].keys, worker.best.cut_key)


@inline
def _set_task(task: Task, node: int, start: int, end: int, depth: int, seed: int) -> None:
    task.node = node
    task.start = start
    task.end = end
    task.depth = depth
    task.seed = seed


@inline
def commit_split(worker: Worker, task: Task, boundary: int, left: Task, right: Task) -> None:
    """Make the best split final: give the node two children in the tree, and fill in their tasks."""
    tree = worker.tree
    best = worker.best
    # `left` or `right` may be the very record that `task` is, so the task is read before they are written.
    node = task.node
    start, end = task.start, task.end
    lower, upper = task.lower, task.upper
    depth = task.depth + 1
    seed = task.seed

    first_child = claim(tree, NODES, 2)
    tree.link[node] = first_child
    queue_threshold(worker.thresholds, node, best.row_below, best.row_above)
    _set_task(left, first_child, start, boundary, depth, child_seed(seed, 0))
    _set_task(right, first_child + 1, boundary, end, depth, child_seed(seed, 1))

    # The children inherit the bounds on their values. A monotonic constraint also keeps them apart at the middle value.
    left.lower = right.lower = lower
    left.upper = right.upper = upper
    direction = direction_of(worker.node.limits, tree.feature[node])
    if direction > 0:
        left.upper = right.lower = best.middle_value
    elif direction < 0:
        left.lower = right.upper = best.middle_value


@routine
def grow_node(worker: Worker, unused: int) -> None:
    """Take the node on top of the stack, and either write it as a leaf or split it and push its children."""
    top = worker.stack_height - 1
    worker.stack_height = top
    task = worker.stack[top]
    boundary = split_or_write_leaf(worker, task, True)
    if boundary >= 0:
        # The smaller child goes on top, which keeps the stack within log2(rows) of its base however deep the tree is.
        left_on_top = 2 * boundary <= task.start + task.end
        left = worker.stack[top + left_on_top]
        right = worker.stack[top + 1 - left_on_top]
        commit_split(worker, task, boundary, left, right)
        worker.stack_height = top + 2
