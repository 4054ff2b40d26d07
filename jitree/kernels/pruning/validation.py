"""A tree's loss on validation rows, kept up to date while its splits are opened and closed.

A row that takes one path loses a known amount at each node on it, so these losses are summed by node once. A row that
a missing value shares out is answered by a mixture of leaves, which is right or wrong only as a whole: each node lists
such visitors, and their mixtures are revised one by one. The loss is therefore that of `predict` itself.
"""

from jitree.kernels.metrics import WRONG, Truth, loss_of
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix
from jitree.kernels.tree.nodes import EVERY_BRANCH, Nodes, branch_of

OPEN_IF_BETTER = 0
CLOSE_IF_BETTER = 1
CLOSE = 2
ROUNDING = 1e-12  # relative
WORK_PER_CALL = 1 << 22


class Validation(Struct):
    nodes: Nodes
    n_children: I32
    parent: I32
    value: F64  # (nodes, width)
    width: int
    winners: F64  # (nodes, outputs), if errors are counted
    table: Matrix
    truth: Truth
    weight: F64
    power: int  # each row's loss is raised to this
    closed: U8
    position: int  # how far the current routine has come
    work: int
    # Rows that take one path.
    own: F64  # their loss at each node as a leaf
    current: F64  # their loss under each node, as it now stands
    # Rows that are shared out.
    n_shared: int
    shared_row: I32
    mixture: F64  # (shared rows, width)
    shared_loss: float
    visit_end: I64  # by node
    visitor: I32
    visit_share: F64
    # The decisions.
    policy: int
    order: I32
    change: F64  # for each of them, the loss with the split closed less that with it open; NaN if never reached
    # Scratch.
    was_shared: bool  # the last row to be spread
    reached: I32 = room("nodes")
    reached_share: F64 = room("nodes")
    difference: F64 = room("width")
    trial: F64 = room("width")


@kernel
def _spread(job: Validation, root: int, share: float, row: int, through_closed: bool) -> int:
    """List the nodes that a row reaches from `root` on, with its share at each."""
    nodes = job.nodes
    count = 1
    position = 0
    job.reached[0] = root
    job.reached_share[0] = share
    job.was_shared = False
    while position < count:
        node = job.reached[position]
        share = job.reached_share[position]
        first = nodes.link[node]
        position = position + 1
        if first < 0 or (job.closed[node] and node != root and not through_closed):
            continue
        branch = branch_of(nodes, node, job.table, row)
        if branch != EVERY_BRANCH:
            job.reached[count] = first + branch
            job.reached_share[count] = share
            count = count + 1
            continue
        job.was_shared = True
        for child in range(first, first + job.n_children[node]):
            if nodes.weight[child] > 0:
                job.reached[count] = child
                job.reached_share[count] = share * nodes.weight[child] / nodes.weight[node]
                count = count + 1
    job.work += count
    return count


@inline
def _loss(job: Validation, node: int, row: int) -> float:
    truth = job.truth
    n_wrong = 0
    if truth.formula != WRONG:
        return job.weight[row] * loss_of(truth, row, job.value[node * job.width :]) ** job.power
    for output in range(truth.n_outputs):
        n_wrong += job.winners[node * truth.n_outputs + output] != truth.y[row * truth.n_outputs + output]
    return job.weight[row] * (n_wrong / truth.n_outputs) ** job.power


@kernel
def _mixture_loss(job: Validation, shared: int, sign: float) -> float:
    """The loss of a shared row's mixture, with `sign` times `difference` added."""
    winner = 0
    trial = job.trial
    row = job.shared_row[shared]
    for label in range(job.width):
        trial[label] = job.mixture[shared * job.width + label] + sign * job.difference[label]
        winner = label if trial[label] > trial[winner] + ROUNDING else winner
    if job.truth.formula == WRONG:
        return job.weight[row] * (winner != job.truth.y[row])
    for label in range(job.width):
        trial[label] *= trial[label] > ROUNDING  # a logarithm would magnify what rounding has left of a zero
    return job.weight[row] * loss_of(job.truth, row, trial)


@kernel
def _find_difference(job: Validation, node: int, shared: int, share: float) -> None:
    """What closing the node adds to a shared row's mixture."""
    width = job.width
    for label in range(width):
        job.difference[label] = share * job.value[node * width + label]
    for position in range(1, _spread(job, node, share, job.shared_row[shared], False)):
        end = job.reached[position]
        if job.closed[end]:
            for label in range(width):
                job.difference[label] -= job.reached_share[position] * job.value[end * width + label]


@routine
def place_rows(job: Validation, task: int) -> None:
    """Sum the whole rows' losses by node; list the shared rows, and count their visits in `visit_end`."""
    job.work = 0
    while job.position < job.table.n_rows and job.work < WORK_PER_CALL:
        row = job.position
        job.position = job.position + 1
        count = _spread(job, 0, 1.0, row, True)
        for position in range(count):
            if job.was_shared:
                job.visit_end[job.reached[position]] += 1
            else:
                job.own[job.reached[position]] += _loss(job, job.reached[position], row)
        if job.was_shared:
            job.shared_row[job.n_shared] = row
            job.n_shared += 1


@routine
def list_visits(job: Validation, task: int) -> None:
    """Fill the visitors' lists, whose starts `visit_end` holds at first, and find each mixture."""
    job.work = 0
    while job.position < job.n_shared and job.work < WORK_PER_CALL:
        shared = job.position
        job.position = job.position + 1
        for position in range(_spread(job, 0, 1.0, job.shared_row[shared], True)):
            node = job.reached[position]
            share = job.reached_share[position]
            job.visitor[job.visit_end[node]] = shared
            job.visit_share[job.visit_end[node]] = share
            job.visit_end[node] += 1
            if job.closed[node] and (node == 0 or not job.closed[job.parent[node]]):
                for label in range(job.width):
                    job.mixture[shared * job.width + label] += share * job.value[node * job.width + label]
        job.shared_loss += _mixture_loss(job, shared, 0.0)


@kernel
def _shared_losses(job: Validation, node: int, commit: bool) -> tuple[float, float]:
    """The visitors' loss with the node closed, and with it open. `commit` moves them to the state that it is not in."""
    sign = -1.0 if job.closed[node] else 1.0
    now = 0.0
    then = 0.0
    for visit in range(job.visit_end[node - 1] if node else 0, job.visit_end[node]):
        shared = job.visitor[visit]
        _find_difference(job, node, shared, job.visit_share[visit])
        now = now + _mixture_loss(job, shared, 0.0)
        then = then + _mixture_loss(job, shared, sign)
        for label in range(job.width if commit else 0):
            job.mixture[shared * job.width + label] += sign * job.difference[label]
    return (now, then) if job.closed[node] else (then, now)


@routine
def decide(job: Validation, task: int) -> None:
    """Take the splits in `order`: parents first to open them, children first to close them."""
    job.work = 0
    while job.position < len(job.order) and job.work < WORK_PER_CALL:
        step = job.position
        job.position = job.position + 1
        node = job.order[step]
        below = 0.0
        if node and job.closed[job.parent[node]]:
            continue
        for child in range(job.nodes.link[node], job.nodes.link[node] + job.n_children[node]):
            below += job.current[child]
        if_closed, if_open = _shared_losses(job, node, False)
        if_closed = if_closed + job.own[node]
        if_open = if_open + below
        job.change[step] = 0.0 if abs(if_closed - if_open) <= ROUNDING * if_open else if_closed - if_open
        better = job.change[step] > 0 if job.policy == OPEN_IF_BETTER else job.change[step] < 0
        if better or job.policy == CLOSE:
            _shared_losses(job, node, True)
            job.closed[node] = 1 - job.closed[node]
        job.current[node] = job.own[node] if job.closed[node] else below
