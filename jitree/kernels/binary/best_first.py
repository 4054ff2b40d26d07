"""`max_leaf_nodes`: of all the leaves, split the one that gains most, until there are enough.

The stack holds the two children of the latest split. Each is searched, its test is written and its rows are moved,
all as if it were to be split; it then waits in a heap. Moving leaves the rows' old buffer as it was, so a node whose
turn never comes can still be written as a leaf.
"""

from jitree.kernels.binary.grower import branch, enter, partition, worth_splitting
from jitree.kernels.binary.worker import NODES, Frontier, Worker
from jitree.kernels.binary.writing import resolve_thresholds, write_leaf
from jitree.kernels.runtime.compile import inline, kernel, routine

TOO_DEEP = 1 << 32  # past any `max_depth`, and even, so that a task's rows stay in their buffer


@inline
def _goes_before(frontier: Frontier, node: int, other: int) -> bool:
    """The older node wins a tie."""
    lead = frontier.gains[node] - frontier.gains[other]
    return lead > 0 if abs(lead) > frontier.tolerances[node] + frontier.tolerances[other] else node < other


@kernel
def _push(frontier: Frontier, node: int) -> None:
    heap, place = frontier.heap, frontier.size
    while place and _goes_before(frontier, node, heap[(place - 1) >> 1]):
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = node
    frontier.size += 1


@kernel
def _pop(frontier: Frontier) -> int:
    frontier.size -= 1
    heap, size = frontier.heap, frontier.size
    best, last, place, child = heap[0], heap[size], 0, 1
    while child < size:
        child += child + 1 < size and _goes_before(frontier, heap[child + 1], heap[child])
        if not _goes_before(frontier, heap[child], last):
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = last
    return best


@routine
def grow_best_node(worker: Worker, unused: int) -> None:
    frontier = worker.frontier
    worker.height -= 1
    task = worker.stack[worker.height]
    full = worker.sapling.counters[NODES] >= 2 * worker.plan.max_leaves - 1
    task.depth += TOO_DEEP * full
    enter(worker, task)
    resolve_thresholds(worker)  # now, or a cut that is later abandoned would overwrite its leaf's
    if worth_splitting(worker):
        node, scale = task.node, worker.gain_scale
        frontier.tasks[node], frontier.boundaries[node] = task, partition(worker, task)
        frontier.gains[node], frontier.tolerances[node] = worker.gain * scale, worker.tolerance * scale
        frontier.middles[node] = worker.middle
        _push(frontier, node)
    else:
        write_leaf(worker)
    if worker.height or not frontier.size:
        return
    best = _pop(frontier)
    if full:
        worker.stack[0], worker.height = frontier.tasks[best], 1
    else:
        worker.middle, worker.height = frontier.middles[best], 2
        branch(worker, frontier.tasks[best], frontier.boundaries[best], worker.stack[1], worker.stack[0])
