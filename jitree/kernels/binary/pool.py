"""What each thread runs: it grows nodes, and starts the next tree, until there are none or Python wants a turn."""

from jitree.kernels.binary.thresholds import MOST_QUEUED, read_thresholds
from jitree.kernels.binary.tree_buffer import DETAILS, move_on
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import kernel, routine
from jitree.kernels.runtime.spans import I64, fetch_add
from jitree.kernels.runtime.structs import Struct, call

NEXT_TREE, PAUSE = 0, 8  # positions in WorkerPool.signals, a cache line apart
NODE_EFFORT = 16  # what a node costs beyond its rows, in rows


class WorkerPool(Struct):
    """The workers of one call. A pause stops them all, so that none waits while Python has its turn."""

    workers: list[Worker]
    seeds: I64  # empty if the workers share one tree
    signals: I64
    effort: int  # rows that a worker may visit before it calls a pause
    pause_when_idle: bool  # so that Python can share out a single tree's nodes again
    most_nodes: int  # of any one tree
    most_entries: int
    most_details: int  # that the workers' current nodes may add
    finished: I64  # for each tree: the worker that grew it, plus 1, and then its three counters


@kernel
def _next_tree(pool: WorkerPool, index: int) -> bool:
    """Record the tree that the worker has finished, if any, and start another if there is one, and room for it."""
    worker = pool.workers[index]
    tree = worker.tree
    if tree.number >= 0:
        pool.finished[4 * tree.number] = index + 1
        pool.finished[4 * tree.number + 1 : 4 * tree.number + 4] = tree.counters
        move_on(tree)
    if pool.signals[NEXT_TREE] >= len(pool.seeds):
        return False
    if len(tree.link) < pool.most_nodes or len(tree.value_amount) < pool.most_entries:
        pool.signals[PAUSE] = 1
        return False
    number = fetch_add(pool.signals, NEXT_TREE, 1)
    if number < len(pool.seeds):
        tree.number = number
        call(worker.routines.start_tree, worker, pool.seeds[number])
    return number < len(pool.seeds)


@routine
def work(pool: WorkerPool, index: int) -> None:
    worker, effort, paused = pool.workers[index], 0, False
    tree, queue = worker.tree, worker.thresholds
    while not paused and (worker.height or _next_tree(pool, index)):
        has_room = len(tree.details) - tree.counters[DETAILS] >= pool.most_details
        if has_room:
            call(worker.routines.step, worker, 0)
            effort += worker.node.n + NODE_EFFORT
        if effort > pool.effort or not has_room:
            pool.signals[PAUSE] = 1
        paused = pool.signals[PAUSE] != 0
        if paused or not worker.height or queue.count == MOST_QUEUED:
            read_thresholds(queue, tree, worker.node.table.values)
    if pool.pause_when_idle:
        pool.signals[PAUSE] = 1
