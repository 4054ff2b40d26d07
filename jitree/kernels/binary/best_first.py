"""`max_leaf_nodes`: of all the leaves, split the one that gains most, until there are enough.

The stack holds the two children of the latest split. Each is searched, its test is written and its rows are moved,
all as if it were to be split; it then waits in a heap. Moving leaves the rows' old buffer as it was, so a node whose
turn never comes can still be written as a leaf.
"""

from jitree.kernels.binary.frontier import pop, push
from jitree.kernels.binary.grower import branch, split_or_end
from jitree.kernels.binary.tree_buffer import NODES
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import routine


@routine
def grow_best_node(worker: Worker, unused: int) -> None:
    frontier = worker.frontier
    best = worker.best
    worker.height = worker.height - 1
    task = worker.stack[worker.height]
    full = worker.tree.counters[NODES] >= 2 * worker.node.limits.max_leaves - 1
    boundary = split_or_end(worker, task, not full)
    if boundary >= 0:
        node = task.node
        scale = worker.node.gain_scale
        frontier.tasks[node] = task
        frontier.boundaries[node] = boundary
        frontier.middles[node] = best.middle
        frontier.gains[node] = best.gain * scale
        frontier.tolerances[node] = best.tolerance * scale
        frontier.rows_below[node] = best.row_below
        frontier.rows_above[node] = best.row_above
        push(frontier, node)
    if worker.height or not frontier.size:
        return
    node = pop(frontier)
    if full:
        worker.stack[0] = frontier.tasks[node]
        worker.height = 1
    else:
        best.row_below = frontier.rows_below[node]
        best.row_above = frontier.rows_above[node]
        best.middle = frontier.middles[node]
        worker.height = 2
        branch(worker, frontier.tasks[node], frontier.boundaries[node], worker.stack[1], worker.stack[0])
