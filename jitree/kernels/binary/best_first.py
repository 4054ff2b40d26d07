"""Best-first (leaf-wise) growth, for `max_leaf_nodes`: split the leaf that gains most, until there are enough leaves.

The stack holds the two children of the latest split. Each child is searched, its test is written and its rows are
partitioned, all as if it were certain to be split. It then waits in the frontier for its turn. Partitioning copies the
rows to the sample's other buffer and leaves the first as it was, so a node whose turn never comes can still be written
as a leaf.
"""

from jitree.kernels.binary.best_split import BestSplit
from jitree.kernels.binary.frontier import Frontier, pop, push
from jitree.kernels.binary.grower import commit_split, split_or_write_leaf
from jitree.kernels.binary.node import Task
from jitree.kernels.binary.tree_buffer import NODES
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine


@inline
def _add_to_frontier(frontier: Frontier, task: Task, boundary: int, best: BestSplit, gain_scale: float) -> None:
    """Queue a node, with all that `commit_split` will need to know about its best split."""
    node = task.node
    frontier.tasks[node] = task
    frontier.boundaries[node] = boundary
    frontier.middle_values[node] = best.middle_value
    frontier.gains[node] = best.gain * gain_scale
    frontier.tolerances[node] = best.tolerance * gain_scale
    frontier.rows_below[node] = best.row_below
    frontier.rows_above[node] = best.row_above
    push(frontier, node)


@routine
def grow_best_node(worker: Worker, unused: int) -> None:
    """Search the node on top of the stack. If that empties the stack, refill it from the frontier's best node."""
    frontier = worker.frontier
    best = worker.best
    worker.stack_height -= 1
    task = worker.stack[worker.stack_height]
    is_full = worker.tree.counters[NODES] >= 2 * worker.node.limits.max_leaves - 1
    boundary = split_or_write_leaf(worker, task, not is_full)
    if boundary >= 0:
        _add_to_frontier(frontier, task, boundary, best, worker.node.gain_scale)
    if worker.stack_height or not frontier.size:
        return
    node = pop(frontier)
    if is_full:  # the next step writes this node as a leaf
        worker.stack[0] = frontier.tasks[node]
        worker.stack_height = 1
    else:
        best.row_below = frontier.rows_below[node]
        best.row_above = frontier.rows_above[node]
        best.middle_value = frontier.middle_values[node]
        worker.stack_height = 2
        commit_split(worker, frontier.tasks[node], frontier.boundaries[node], worker.stack[1], worker.stack[0])
