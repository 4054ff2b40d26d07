"""The depth-first grower. All its state is in structs, so it can stop after any node and go on at the next launch."""

import numpy as np

from jitree.kernels.binary.tree_setup import move_on
from jitree.kernels.binary.worker import DETAILS, KEPT, NODES, Task, Worker
from jitree.kernels.binary.writing import claim, resolve_thresholds, write_leaf
from jitree.kernels.random import scramble
from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.lanes import bits, load, store
from jitree.kernels.runtime.spans import I64, U16, fetch_add
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import choose, count_ones

NEXT_TREE, PAUSE = 0, 8  # positions in Crew.signals, a cache line apart
NODE_EFFORT = 16  # what a node costs beyond its rows, in rows


class Crew(Struct):
    """The workers of one fit. A pause stops them all, so that none waits while Python has its turn."""

    workers: list[Worker]
    plant: Routine
    step: Routine  # grows the node on top of a worker's stack
    seeds: I64
    signals: I64
    effort: int  # rows that a worker may visit before it calls a pause
    pause_when_idle: bool  # so that Python can share out a single tree's nodes again
    most_nodes: int  # of any one tree
    most_entries: int
    most_details: int  # that the workers' current nodes may add
    finished: I64  # for each tree: the worker that grew it, plus 1, and then its three counters


@inline
def enter(worker: Worker, task: Task) -> None:
    """Make the task's node the worker's current one, and summarise it."""
    sapling = worker.sapling
    here = (task.depth & 1) * sapling.capacity + task.start
    idle = (~task.depth & 1) * sapling.capacity + task.start
    worker.node, worker.n, worker.state = task.node, task.end - task.start, task.seed
    worker.lower, worker.upper = task.lower, task.upper
    worker.rows, worker.pairs, worker.residuals = (
        sapling.rows[here:],
        sapling.pairs[2 * here :],
        sapling.pairs[2 * idle :],
    )
    plan = worker.plan
    may_split = task.depth < plan.max_depth and worker.n >= plan.min_split
    call(plan.summarise, worker, may_split)
    worker.gain = -np.inf
    if may_split and not worker.pure:
        call(plan.find_split, worker, 0)


@inline
def worth_splitting(worker: Worker) -> bool:
    if worker.gain == -np.inf:
        return False
    return (
        worker.sapling.min_gain == 0 or (worker.gain + worker.tolerance) * worker.gain_scale >= worker.sapling.min_gain
    )


@inline
def count_left(keys: U16, n: int, cut_key: int) -> int:
    count = 0
    for block in range(0, n, 32):
        count += count_ones(bits(load(keys, block, 32) <= cut_key) & ((1 << min(n - block, 32)) - 1))
    return count


@inline
def partition(worker: Worker, task: Task) -> int:
    """Move the rows to the other buffer, left child first and in their order. Return where the right child starts."""
    sapling, rows, pairs = worker.sapling, worker.rows, worker.pairs
    keys, cut_key, n = worker.slots[KEPT].keys, worker.cut_key, worker.n
    other = (~task.depth & 1) * sapling.capacity + task.start
    new_rows, new_pairs = sapling.rows[other:], sapling.pairs[2 * other :]
    n_left = count_left(keys, n, cut_key)
    left, right = 0, n_left
    for i in range(n):
        goes_left = keys[i] <= cut_key
        place = choose(goes_left, left, right)
        new_rows[place] = rows[i]
        store(new_pairs, 2 * place, load(pairs, 2 * i, 2))
        left += goes_left
        right += 1 - goes_left
    return task.start + n_left


@inline
def branch(worker: Worker, task: Task, boundary: int, left: Task, right: Task) -> None:
    """Give a split node its children, and fill in their tasks, either of which may be the parent's own record."""
    sapling, monotonic = worker.sapling, worker.plan.monotonic
    node, start, end, depth, seed = task.node, task.start, task.end, task.depth + 1, task.seed
    lower, upper = task.lower, task.upper
    first = claim(sapling, NODES, 2)
    sapling.link[node] = first
    # A node's seed follows from its path, so its draws are the same whichever thread grows it, and whenever.
    left.node, left.start, left.end, left.depth, left.seed = first, start, boundary, depth, scramble(seed + 1)
    right.node, right.start, right.end, right.depth, right.seed = first + 1, boundary, end, depth, scramble(seed + 2)
    left.lower, left.upper, right.lower, right.upper = lower, upper, lower, upper
    direction = monotonic[sapling.feature[node]] if len(monotonic) else 0
    if direction > 0:
        left.upper = right.lower = worker.middle
    elif direction < 0:
        left.lower = right.upper = worker.middle


@routine
def grow_node(worker: Worker, unused: int) -> None:
    top = worker.height - 1
    task = worker.stack[top]
    enter(worker, task)
    if not worth_splitting(worker):
        if worker.gain > -np.inf:
            resolve_thresholds(worker)  # now, or the abandoned cut's would overwrite the leaf's
        write_leaf(worker)
        worker.height = top
        return
    boundary = partition(worker, task)
    # The smaller child goes on top, which keeps the stack within log2(rows) of its base however deep the tree is.
    left_on_top = 2 * boundary <= task.start + task.end
    branch(worker, task, boundary, worker.stack[top + left_on_top], worker.stack[top + 1 - left_on_top])
    worker.height = top + 2


@kernel
def _next_tree(crew: Crew, index: int) -> bool:
    """Record the tree that the worker has finished, if any, and plant another if there is one, and room for it."""
    worker = crew.workers[index]
    sapling = worker.sapling
    if sapling.tree >= 0:
        resolve_thresholds(worker)
        crew.finished[4 * sapling.tree] = index + 1
        for counter in range(3):
            crew.finished[4 * sapling.tree + 1 + counter] = sapling.counters[counter]
        move_on(sapling)
        sapling.tree = -1
    if crew.signals[NEXT_TREE] >= len(crew.seeds):
        return False
    if len(sapling.link) < crew.most_nodes or len(sapling.value_amount) < crew.most_entries:
        crew.signals[PAUSE] = 1
        return False
    tree = fetch_add(crew.signals, NEXT_TREE, 1)
    if tree < len(crew.seeds):
        sapling.tree = tree
        call(crew.plant, worker, crew.seeds[tree])
    return tree < len(crew.seeds)


@routine
def work(crew: Crew, index: int) -> None:
    worker, effort = crew.workers[index], 0
    sapling = worker.sapling
    while worker.height or (len(crew.seeds) and _next_tree(crew, index)):
        if len(sapling.details) - sapling.counters[DETAILS] < crew.most_details:
            crew.signals[PAUSE] = 1
            break
        call(crew.step, worker, 0)
        effort += worker.n + NODE_EFFORT
        if effort > crew.effort:
            crew.signals[PAUSE] = 1
        if crew.signals[PAUSE]:
            break
    if crew.pause_when_idle:
        crew.signals[PAUSE] = 1
    resolve_thresholds(worker)
