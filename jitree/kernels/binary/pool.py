"""What each thread runs: it grows a tree's nodes, starts the next tree, or helps another, until Python wants a turn."""

from jitree.kernels.binary.large_nodes import help_with_step
from jitree.kernels.binary.pieces import NO_PIECE, PieceLog, end_piece, join_pieces, split_off, start_piece
from jitree.kernels.binary.team import ASKED, AWAY, GIVEN, HIRED, WAITING
from jitree.kernels.binary.thresholds import MOST_QUEUED, read_thresholds
from jitree.kernels.binary.tree_buffer import DETAILS, ENTRIES, LEAVES, NODES, move_on
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.atomics import APART, change, fetch_add, look, rest, tell
from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.spans import I64
from jitree.kernels.runtime.structs import Struct, call

# Positions in WorkerPool.signals. Workers read the first two at every node.
PAUSE = 0
N_IDLE = 1
NEXT_TREE = APART
N_WHOLE = APART + 1
N_GROWING = APART + 2
SIGNALS = 2 * APART
NODE_EFFORT = 16  # what a node costs beyond its rows, in rows
PATIENCE = 1 << 20  # looks, for a few hundredths of a second; after that the others are not likely to need help
HASTE = 16  # how much faster patience runs out while nobody grows: the others may have no thread but this one


class WorkerPool(Struct):
    """The workers of one call. A pause stops them all, so that none waits while Python has its turn."""

    workers: list[Worker]  # those beyond the number of seeds only help
    seeds: I64
    signals: I64
    log: PieceLog
    lend: Routine  # these two are unset for a lone worker
    wait: Routine
    effort: int  # rows that a worker may visit before it calls a pause
    fewest_lent: int  # rows
    most_nodes: int  # of any one tree
    most_entries: int
    most_details: int  # that one node may add


@kernel
def _next_tree(pool: WorkerPool, index: int) -> bool:
    """Start another tree if there is one, and room for it."""
    worker = pool.workers[index]
    tree = pool.workers[index].tree
    if max(index, look(pool.signals, NEXT_TREE)) >= len(pool.seeds):
        return False
    if len(tree.link) < pool.most_nodes or len(tree.value_amount) < pool.most_entries:
        pool.signals[PAUSE] = 1
        return False
    number = fetch_add(pool.signals, NEXT_TREE, 1)
    if number < len(pool.seeds):
        tree.tops[NODES] = pool.most_nodes
        tree.tops[LEAVES] = pool.most_nodes
        tree.tops[ENTRIES] = pool.most_entries
        worker.piece = number
        start_piece(pool.log, number, number, index)
        call(worker.routines.start_tree, worker, pool.seeds[number])
    return number < len(pool.seeds)


@kernel
def _finish_piece(pool: WorkerPool, worker: Worker) -> None:
    if end_piece(pool.log, worker.piece, worker.tree):
        join_pieces(pool.log, pool.log.pieces[worker.piece].tree, worker.tree)
        fetch_add(pool.signals, N_WHOLE, 1)
    if worker.piece < len(pool.seeds):
        move_on(worker.tree)
    worker.piece = NO_PIECE


@inline
def _can_lend(pool: WorkerPool, worker: Worker) -> bool:
    """Not while there are seeds, since the next would overwrite the sample; nor best first, which has one order."""
    if worker.height < 2 or worker.stack[0].end - worker.stack[0].start < pool.fewest_lent:
        return False
    has_room = look(pool.log.count, 0) + len(pool.workers) <= len(pool.log.pieces)
    return has_room and look(pool.signals, NEXT_TREE) >= len(pool.seeds) and not worker.node.limits.max_leaves


@inline
def _hand_over(log: PieceLog, worker: Worker, helper: Worker) -> None:
    """Move the task at the bottom of the stack, with all that holds for its tree."""
    index = helper.team.index
    draw = worker.draw
    stack = worker.stack
    helper.piece = split_off(log, worker.piece, worker.tree, worker.node, stack[0], index)
    helper.tree = log.trees[index]
    helper.sample = worker.sample
    helper.node.limits = worker.node.limits
    if draw.n_candidates < worker.node.table.values.n_columns:
        helper.draw.columns[: draw.n_candidates] = draw.columns
    helper.stack[0], helper.height, worker.height = stack[0], 1, worker.height - 1
    for place in range(worker.height):
        stack[place] = stack[place + 1]


@routine
def lend(pool: WorkerPool, index: int) -> None:
    """Give an idle worker the subtree that this one would come to last."""
    worker = pool.workers[index]
    states = pool.workers[index].team.states
    for other in range(len(pool.workers)):
        if look(states, other * APART) == WAITING and change(states, other * APART, WAITING, HIRED):
            is_idle = pool.workers[other].piece == NO_PIECE  # or else it is only waiting out a pause
            if is_idle:
                _hand_over(pool.log, worker, pool.workers[other])
            tell(states, other * APART, GIVEN if is_idle else WAITING)
            if is_idle:
                return


@routine
def wait(pool: WorkerPool, index: int) -> None:
    """Help with large nodes until given a piece, which leaves the state GIVEN, or until the launch should end."""
    worker = pool.workers[index]
    signals = pool.signals
    own = index * APART
    waited = 0
    states = worker.team.states
    is_idle = int(worker.piece == NO_PIECE)
    tell(states, own, WAITING)
    fetch_add(signals, N_IDLE, is_idle)
    while look(states, own) != GIVEN:
        state = look(states, own)
        if state >= ASKED and change(states, own, state, state + 1):
            help_with_step(worker, pool.workers[(state - ASKED) >> 1])
            tell(states, own, WAITING)
            waited = 0
        is_quiet = look(signals, N_GROWING) == 0
        is_over = look(signals, N_WHOLE) == len(pool.seeds) or (is_quiet and look(signals, PAUSE) != 0)
        if (is_over or waited > PATIENCE) and change(states, own, WAITING, AWAY):
            break
        waited += HASTE if is_quiet else 1
        rest()
    fetch_add(signals, N_IDLE, -is_idle)


@inline
def _grow(pool: WorkerPool, index: int, effort: int) -> int:
    """Take at least one step, then go on until a pause or until there is nothing to start. Return the effort so far."""
    worker = pool.workers[index]
    signals = pool.signals
    paused = False
    tree = worker.tree
    queue = worker.thresholds
    while not paused and (worker.height or _next_tree(pool, index)):
        has_room = len(tree.details) - tree.counters[DETAILS] >= pool.most_details or not pool.most_details
        if has_room:
            call(worker.routines.step, worker, 0)
            effort += worker.node.n + NODE_EFFORT
        if effort > pool.effort or not has_room:
            signals[PAUSE] = 1
        if signals[N_IDLE] and _can_lend(pool, worker):
            call(pool.lend, pool, index)
        paused = signals[PAUSE] != 0
        if paused or not worker.height or queue.count == MOST_QUEUED:
            read_thresholds(queue, tree, worker.node.table.values)
        if not worker.height:
            _finish_piece(pool, worker)
    return effort


@routine
def work(pool: WorkerPool, index: int) -> None:
    states = pool.workers[index].team.states
    effort = 0
    while True:
        fetch_add(pool.signals, N_GROWING, 1)
        effort = _grow(pool, index, effort)
        fetch_add(pool.signals, N_GROWING, -1)
        if pool.wait:
            call(pool.wait, pool, index)
        if not pool.wait or not change(states, index * APART, GIVEN, AWAY):
            return
