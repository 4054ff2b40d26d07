"""The depth-first grower. All its state is in structs, so it can stop after any node and go on at the next launch."""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import FEW_RESIDUALS, Node, Task
from jitree.kernels.binary.sample import partition, take_rows
from jitree.kernels.binary.search.column_draw import draw_candidates
from jitree.kernels.binary.search.slots import KEPT
from jitree.kernels.binary.tree_buffer import DETAILS, ENTRIES, LEAVES, NODES, claim, write_leaf
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import scramble
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.structs import call


@inline
def plant(worker: Worker, n: int, seed: int) -> None:
    """Empty the tree, and put a root with the sample's first `n` rows on the stack."""
    counters = worker.tree.counters
    root = worker.stack[0]
    counters[NODES] = 1
    counters[LEAVES] = 0
    counters[ENTRIES] = 0
    counters[DETAILS] = 0
    root.node = 0
    root.start = 0
    root.end = n
    root.depth = 0
    root.seed = seed
    root.lower = -np.inf
    root.upper = np.inf
    worker.height = 1


@routine
def start_tree(worker: Worker, seed: int) -> None:
    """Draw the rows and columns of the tree with this seed, and plant it."""
    node = worker.node
    n = take_rows(worker.sample, node.targets, worker.routines.draw_rows, seed)
    limits = node.limits
    weight = 0.0
    for i in range(n):
        weight += worker.sample.pairs[2 * i]
    limits.min_weight_leaf = limits.min_weight_fraction * weight
    limits.min_gain = limits.min_decrease * weight
    plant(worker, n, scramble(draw_candidates(worker.draw, node.table.values.n_columns, scramble(seed))))


@inline
def _worth_splitting(node: Node, best: BestSplit) -> bool:
    least = node.limits.min_gain
    return best.gain > -np.inf and (least == 0 or (best.gain + best.tolerance) * node.gain_scale >= least)


@inline
def search_node(worker: Worker, task: Task, may_split: bool) -> bool:
    """Summarise the task's node. If it has a split that is worth making, write that test."""
    node = worker.node
    best = worker.best
    sample = worker.sample
    here = (task.depth & 1) * sample.capacity + task.start
    spare = (~task.depth & 1) * sample.capacity + task.start
    node.number = task.node
    node.n = task.end - task.start
    node.lower = task.lower
    node.upper = task.upper
    node.rows = sample.rows[here:]
    node.pairs = sample.pairs[2 * here :]
    node.spare = spare
    node.residuals = node.few_residuals if node.n <= FEW_RESIDUALS else sample.pairs[2 * spare :]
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
def split_or_end(worker: Worker, task: Task, may_split: bool) -> int:
    """Write the task's test, move its rows, and return where the right child's start; or make it a leaf: -1."""
    if search_node(worker, task, may_split):
        if worker.node.n >= worker.team.fewest_rows > 0:
            call(worker.routines.partition_together, worker, 0)
            return task.start + worker.team.n_left
        return task.start + partition(worker.sample, worker.node, worker.slots[KEPT].keys, worker.best.cut_key)
    write_leaf(worker.tree, worker.node)
    worker.rows_done += worker.node.n
    return -1


@inline
def branch(worker: Worker, task: Task, boundary: int, left: Task, right: Task) -> None:
    """Make the best split final, and fill in its children's tasks, either of which may be the parent's own record."""
    tree = worker.tree
    best = worker.best
    queue = worker.thresholds
    node = task.node
    start = task.start
    end = task.end
    depth = task.depth + 1
    seed = task.seed
    first = tree.link[node] = claim(tree, NODES, 2)
    entry = queue.entries[3 * queue.count :]
    entry[0] = node
    entry[1] = best.row_below
    entry[2] = best.row_above
    queue.count += best.row_below >= 0
    # A node's seed follows from its path, so its draws are the same whichever thread grows it, and whenever.
    left.node, left.start, left.end, left.depth, left.seed = first, start, boundary, depth, scramble(seed + 1)
    right.node, right.start, right.end, right.depth, right.seed = first + 1, boundary, end, depth, scramble(seed + 2)
    left.lower, left.upper, right.lower, right.upper = task.lower, task.upper, task.lower, task.upper
    direction = direction_of(worker.node.limits, tree.feature[node])
    if direction > 0:
        left.upper = right.lower = best.middle
    elif direction < 0:
        left.lower = right.upper = best.middle


@routine
def grow_node(worker: Worker, unused: int) -> None:
    top = worker.height = worker.height - 1
    task = worker.stack[top]
    boundary = split_or_end(worker, task, True)
    if boundary >= 0:
        # The smaller child goes on top, which keeps the stack within log2(rows) of its base however deep the tree is.
        left_on_top = 2 * boundary <= task.start + task.end
        branch(worker, task, boundary, worker.stack[top + left_on_top], worker.stack[top + 1 - left_on_top])
        worker.height = top + 2
