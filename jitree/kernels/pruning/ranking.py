"""A tree's 1 - AUC on validation rows, kept up to date while its splits are opened and closed.

The loss is a sum over pairs of leaves. Fenwick trees hold the present leaves' weights in the order of their
probabilities, so that a leaf can come or go in logarithmic time.
"""

from jitree.kernels.pruning.validation import CLOSE, OPEN_IF_BETTER, ROUNDING, WORK_PER_CALL
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32, U8
from jitree.kernels.runtime.structs import Struct


class RankedClass(Struct):
    """The first three are by node. The rows' weights add up to 1 in the class, and to 1 outside it."""

    rank: I32  # of the node's probability of the class, from 1
    own: F64
    others: F64
    own_sums: F64
    other_sums: F64


class RankedLeaves(Struct):
    first_child: I32
    n_children: I32
    parent: I32
    classes: list[RankedClass]
    closed: U8
    loss: float
    position: int
    work: int
    policy: int
    order: I32
    change: F64
    stack: I32 = room("nodes")


@inline
def _add(sums: F64, rank: int, amount: float) -> None:
    while rank < len(sums):
        sums[rank] += amount
        rank += rank & -rank


@inline
def _up_to(sums: F64, rank: int) -> float:
    total = 0.0
    while rank:
        total = total + sums[rank]
        rank = rank & (rank - 1)
    return total


@kernel
def _move(job: RankedLeaves, node: int, sign: float) -> None:
    """Add a leaf, or take it away."""
    for code in range(len(job.classes)):
        ranked = job.classes[code]
        rank = ranked.rank[node]
        own = ranked.own[node]
        others = ranked.others[node]
        own_below = (_up_to(ranked.own_sums, rank) + _up_to(ranked.own_sums, rank - 1)) / 2
        others_below = (_up_to(ranked.other_sums, rank) + _up_to(ranked.other_sums, rank - 1)) / 2
        others_above = _up_to(ranked.other_sums, len(ranked.other_sums) - 1) - others_below
        job.loss += (sign * (own * others_above + others * own_below) + own * others / 2) / len(job.classes)
        _add(ranked.own_sums, rank, sign * own)
        _add(ranked.other_sums, rank, sign * others)
    job.work += 32 * len(job.classes)


@kernel
def _move_leaves(job: RankedLeaves, root: int, sign: float) -> None:
    stack = job.stack
    job.stack[0] = root
    height = 1
    while height:
        height -= 1
        node = stack[height]
        if job.closed[node]:
            _move(job, node, sign)
            continue
        for child in range(job.first_child[node], job.first_child[node] + job.n_children[node]):
            stack[height] = child
            height = height + 1


@kernel
def _toggle(job: RankedLeaves, node: int) -> None:
    _move_leaves(job, node, -1.0)
    job.closed[node] = 1 - job.closed[node]
    _move_leaves(job, node, 1.0)


@routine
def rank_leaves(job: RankedLeaves, task: int) -> None:
    _move_leaves(job, 0, 1.0)


@routine
def decide_by_ranks(job: RankedLeaves, task: int) -> None:
    """As `validation.decide` does."""
    job.work = 0
    while job.position < len(job.order) and job.work < WORK_PER_CALL:
        step = job.position
        job.position = job.position + 1
        node = job.order[step]
        before = job.loss
        if node and job.closed[job.parent[node]]:
            continue
        _toggle(job, node)
        rise = 0.0 if abs(job.loss - before) <= ROUNDING else job.loss - before
        job.change[step] = -rise if job.policy == OPEN_IF_BETTER else rise
        if rise >= 0 and job.policy != CLOSE:
            _toggle(job, node)
