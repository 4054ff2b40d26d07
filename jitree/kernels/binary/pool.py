"""The loop that each thread runs in a launch.

A worker grows its tree node by node, and then starts the next tree. When no tree is left to start, it waits to be
handed a subtree of another's (work stealing: see `subtrees`), and meanwhile helps with `large_nodes`. The launch ends
when all the trees are finished, or when a worker calls a *pause* so that Python can have a turn.
"""

from jitree.kernels.binary.large_nodes import help_with_step
from jitree.kernels.binary.subtrees import NO_SUBTREE, SubtreeLog, end_subtree, join_subtrees, split_off, start_subtree
from jitree.kernels.binary.team import ASKED, HAS_SUBTREE, RESERVED, UNAVAILABLE, WAITING
from jitree.kernels.binary.thresholds import MOST_QUEUED, read_thresholds
from jitree.kernels.binary.tree_buffer import DETAILS, ENTRIES, LEAVES, NODES, advance_past_tree
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.atomics import (
    FLAG_STRIDE,
    atomic_load,
    atomic_store,
    compare_and_swap,
    fetch_add,
    spin_pause,
)
from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct, call

# Positions in `WorkerPool.signals`. Workers read the first two at every node, so the rest are in other cache lines.
PAUSE = 0  # 1 once a worker has called a pause
N_IDLE = 1  # the number of workers that wait for a subtree
NEXT_TREE = FLAG_STRIDE  # the number of the next tree to start
N_FINISHED = FLAG_STRIDE + 1  # the number of finished trees
N_GROWING = FLAG_STRIDE + 2  # the number of workers that are growing nodes
SIGNALS = 2 * FLAG_STRIDE  # the length of the array

NODE_OVERHEAD = 16  # a node costs as much as its rows and this many more
# A waiting worker leaves the launch after this many spins with nothing to do, which take a few hundredths of a second.
# After that long, the others are not likely to need help.
MOST_SPINS = 1 << 20
# While no worker is growing, a spin counts this many times, since the others may be waiting for this very thread.
QUIET_SPIN_COST = 16


class WorkerPool(Struct):
    """The workers of one call to the learner. A pause stops them all, so that none spins while Python has its turn."""

    workers: list[Worker]  # those beyond the number of seeds start no tree, and only help
    seeds: I64  # one for each tree
    signals: I64  # shared words, at the positions above
    log: SubtreeLog
    give_subtree: Routine  # this and `wait` are the routines below, or unset if there is only one worker
    wait: Routine
    rows_per_slice: int  # a worker calls a pause after it has visited this many rows
    fewest_stolen_rows: int  # a smaller subtree is not worth handing over
    most_nodes: int  # the most nodes that one tree can have
    most_entries: int  # the most value entries that one tree can have
    most_details: int  # the most that one node can add to `details`


@kernel
def _start_next_tree(pool: WorkerPool, index: int) -> bool:
    """Start another tree if there is one, and return whether that was done. With no room for it, call a pause."""
    worker = pool.workers[index]
    tree = worker.tree
    n_trees = len(pool.seeds)
    if index >= n_trees or atomic_load(pool.signals, NEXT_TREE) >= n_trees:
        return False
    if len(tree.link) < pool.most_nodes or len(tree.value_amount) < pool.most_entries:
        pool.signals[PAUSE] = 1
        return False
    number = fetch_add(pool.signals, NEXT_TREE, 1)
    if number >= n_trees:  # another worker has just taken the last
        return False
    tree.room_ends[NODES] = pool.most_nodes
    tree.room_ends[LEAVES] = pool.most_nodes
    tree.room_ends[ENTRIES] = pool.most_entries
    worker.subtree = number
    start_subtree(pool.log, number, number, index)
    call(worker.routines.start_tree, worker, pool.seeds[number])
    return True


@kernel
def _finish_subtree(pool: WorkerPool, worker: Worker) -> None:
    if end_subtree(pool.log, worker.subtree, worker.tree):
        join_subtrees(pool.log, pool.log.subtrees[worker.subtree].tree, worker.tree)
        fetch_add(pool.signals, N_FINISHED, 1)
    if worker.subtree < len(pool.seeds):  # it was a tree's first subtree, in the worker's own arrays
        advance_past_tree(worker.tree)
    worker.subtree = NO_SUBTREE


@inline
def _can_give_subtree(pool: WorkerPool, worker: Worker) -> bool:
    """Return whether the task at the bottom of the worker's stack may go to another worker.

    It may not while trees remain to be started, since the worker's next tree would overwrite the sample that the thief
    reads. Nor may it in best-first (leaf-wise) growth, which must split its nodes in one order.
    """
    if worker.stack_height < 2 or worker.stack[0].end - worker.stack[0].start < pool.fewest_stolen_rows:
        return False
    log_has_room = atomic_load(pool.log.count, 0) + len(pool.workers) <= len(pool.log.subtrees)
    return (
        log_has_room and atomic_load(pool.signals, NEXT_TREE) >= len(pool.seeds) and not worker.node.limits.max_leaves
    )


@inline
def _hand_over(log: SubtreeLog, worker: Worker, thief: Worker) -> None:
    """Move the task at the bottom of the worker's stack to the thief, with its tree's sample, limits and columns."""
    index = thief.team.index
    draw = worker.draw
    stack = worker.stack
    thief.subtree = split_off(log, worker.subtree, worker.tree, worker.node, stack[0], index)
    thief.tree = log.buffers[index]
    thief.sample = worker.sample
    thief.node.limits = worker.node.limits
    if draw.n_candidates < worker.node.table.values.n_columns:
        thief.draw.columns[: draw.n_candidates] = draw.columns
    thief.stack[0] = stack[0]
    thief.stack_height = 1

    worker.stack_height -= 1
    for place in range(worker.stack_height):
        stack[place] = stack[place + 1]


@routine
def give_subtree(pool: WorkerPool, index: int) -> None:
    """Give an idle worker, if there still is one, the subtree that this worker would have grown last."""
    worker = pool.workers[index]
    states = worker.team.states
    for other in range(len(pool.workers)):
        state_index = other * FLAG_STRIDE
        if atomic_load(states, state_index) == WAITING and compare_and_swap(states, state_index, WAITING, RESERVED):
            if pool.workers[other].subtree == NO_SUBTREE:
                _hand_over(pool.log, worker, pool.workers[other])
                atomic_store(states, state_index, HAS_SUBTREE)
                return
            # that worker has a subtree already, and waits because of a pause
            atomic_store(states, state_index, WAITING)


@routine
def wait(pool: WorkerPool, index: int) -> None:
    """Spin, helping with large nodes, until the worker is given a subtree or should leave the launch.

    The worker's state is then HAS_SUBTREE or UNAVAILABLE.
    """
    worker = pool.workers[index]
    signals = pool.signals
    states = worker.team.states
    state_index = index * FLAG_STRIDE
    is_idle = int(worker.subtree == NO_SUBTREE)
    spins = 0
    atomic_store(states, state_index, WAITING)
    fetch_add(signals, N_IDLE, is_idle)
    while atomic_load(states, state_index) != HAS_SUBTREE:
        state = atomic_load(states, state_index)
        if state >= ASKED and compare_and_swap(states, state_index, state, state + 1):
            leader = (state - ASKED) >> 1
            help_with_step(worker, pool.workers[leader])
            atomic_store(states, state_index, WAITING)
            spins = 0
        is_quiet = atomic_load(signals, N_GROWING) == 0
        is_over = atomic_load(signals, N_FINISHED) == len(pool.seeds) or (is_quiet and atomic_load(signals, PAUSE) != 0)
        if (is_over or spins > MOST_SPINS) and compare_and_swap(states, state_index, WAITING, UNAVAILABLE):
            break
        spins += QUIET_SPIN_COST if is_quiet else 1
        spin_pause()
    fetch_add(signals, N_IDLE, -is_idle)


@inline
def _grow(pool: WorkerPool, index: int, rows_visited: int) -> int:
    """Grow nodes until a pause, or until there is no tree to start. Return the rows visited so far in this launch.

    The worker looks for a pause only after a step, so every launch makes progress.
    """
    worker = pool.workers[index]
    signals = pool.signals
    tree = worker.tree
    queue = worker.thresholds
    paused = False
    while not paused and (worker.stack_height or _start_next_tree(pool, index)):
        has_room = len(tree.details) - tree.counters[DETAILS] >= pool.most_details or not pool.most_details
        if has_room:
            call(worker.routines.step, worker, 0)
            rows_visited += worker.node.n + NODE_OVERHEAD
        if rows_visited > pool.rows_per_slice or not has_room:
            signals[PAUSE] = 1
        if signals[N_IDLE] and _can_give_subtree(pool, worker):
            call(pool.give_subtree, pool, index)
        paused = signals[PAUSE] != 0
        if paused or not worker.stack_height or queue.count == MOST_QUEUED:
            read_thresholds(queue, tree, worker.node.table.values)
        if not worker.stack_height:
            _finish_subtree(pool, worker)
    return rows_visited


@routine
def work(pool: WorkerPool, index: int) -> None:
    """Run one worker for one launch: it grows, waits, and grows again each time that it is given a subtree."""
    states = pool.workers[index].team.states
    rows_visited = 0
    while True:
        fetch_add(pool.signals, N_GROWING, 1)
        rows_visited = _grow(pool, index, rows_visited)
        fetch_add(pool.signals, N_GROWING, -1)
        if not pool.wait:
            return
        call(pool.wait, pool, index)
        if not compare_and_swap(states, index * FLAG_STRIDE, HAS_SUBTREE, UNAVAILABLE):
            return
