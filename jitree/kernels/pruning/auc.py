"""A tree's 1 - AUC on validation rows, kept up to date while its splits are opened and closed.

For one class against the rest, 1 - AUC is the weight of the pairs (a row of the class, a row of another) in which the
second row gets the higher probability of the class. A tie counts half. The loss is the mean of this over the classes.

All of a leaf's rows get the same probabilities, so the loss is a sum over pairs of leaves. Fenwick trees hold the
current leaves' weights in the order of their probabilities, so that a leaf is added or removed in logarithmic time.
"""

from jitree.kernels.pruning.validation import CLOSE, OPEN_IF_BETTER, ROUNDING, WORK_PER_CALL
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, U8
from jitree.kernels.runtime.structs import Struct

_WORK_PER_UPDATE = 32  # roughly what it costs to add or remove a leaf for one class


class RankedClass(Struct):
    """One class against the rest. The class's rows are the positives, and all others the negatives."""

    rank: I32  # for each node, the dense rank of its probability of the class, from 1
    positives: F64  # each node's share of the positives' weight
    negatives: F64  # each node's share of the negatives' weight
    positive_sums: F64  # a Fenwick tree of the current leaves' `positives`, by rank
    negative_sums: F64  # the same for their `negatives`


class RankedLeaves(Struct):
    """The fields that `validation.Validation` also has mean the same here."""

    first_child: I32
    n_children: I32
    parent: I32
    classes: list[RankedClass]  # those that occur in the validation rows
    closed: U8
    loss: float  # of the current leaves
    position: int
    work: int
    policy: int
    order: I32
    change: F64
    stack: I32 = scratch_field("nodes")


@inline
def _fenwick_add(sums: F64, rank: int, amount: float) -> None:
    while rank < len(sums):
        sums[rank] += amount
        rank += rank & -rank


@inline
def _fenwick_sum(sums: F64, rank: int) -> float:
    """Return the weight of the ranks up to and including this one."""
    total = 0.0
    while rank:
        total += sums[rank]
        rank &= rank - 1
    return total


@inline
def _weight_below(sums: F64, rank: int) -> float:
    """Return the weight of the lower ranks, plus half the weight of this one."""
    return (_fenwick_sum(sums, rank) + _fenwick_sum(sums, rank - 1)) / 2


@kernel
def _update_leaf(job: RankedLeaves, node: int, sign: float) -> None:
    """Add a leaf to the current ones if `sign` is 1, or remove it if `sign` is -1."""
    for index in range(len(job.classes)):
        ranked = job.classes[index]
        rank = ranked.rank[node]
        positives = ranked.positives[node]
        negatives = ranked.negatives[node]
        positives_below = _weight_below(ranked.positive_sums, rank)
        all_negatives = _fenwick_sum(ranked.negative_sums, len(ranked.negative_sums) - 1)
        negatives_above = all_negatives - _weight_below(ranked.negative_sums, rank)
        misordered = positives * negatives_above + negatives * positives_below
        # The pairs within the leaf are ties. On adding, `misordered` lacks them, and on removing it has them twice, so
        # they are added for either sign.
        within_leaf = positives * negatives / 2
        job.loss += (sign * misordered + within_leaf) / len(job.classes)
        _fenwick_add(ranked.positive_sums, rank, sign * positives)
        _fenwick_add(ranked.negative_sums, rank, sign * negatives)
    job.work += _WORK_PER_UPDATE * len(job.classes)


@kernel
def _update_subtree(job: RankedLeaves, root: int, sign: float) -> None:
    """Add or remove all the leaves that this subtree has at present."""
    stack = job.stack
    stack[0] = root
    n_stacked = 1
    while n_stacked:
        n_stacked -= 1
        node = stack[n_stacked]
        if job.closed[node]:
            _update_leaf(job, node, sign)
            continue
        for child in range(job.first_child[node], job.first_child[node] + job.n_children[node]):
            stack[n_stacked] = child
            n_stacked += 1


@kernel
def _toggle(job: RankedLeaves, node: int) -> None:
    """Close an open split, or open a closed one."""
    _update_subtree(job, node, -1.0)
    job.closed[node] = 1 - job.closed[node]
    _update_subtree(job, node, 1.0)


@routine
def add_first_leaves(job: RankedLeaves, task: int) -> None:
    """Fill the empty Fenwick trees with the tree's leaves, which sets its first loss."""
    _update_subtree(job, 0, 1.0)


@routine
def decide_by_auc(job: RankedLeaves, task: int) -> None:
    """Do what `validation.decide` does. Each split is toggled to measure the change, and toggled back if need be."""
    job.work = 0
    while job.position < len(job.order) and job.work < WORK_PER_CALL:
        step = job.position
        job.position += 1
        node = job.order[step]
        if node and job.closed[job.parent[node]]:
            continue
        before = job.loss
        _toggle(job, node)
        rise = job.loss - before
        if abs(rise) <= ROUNDING:
            rise = 0.0
        job.change[step] = -rise if job.policy == OPEN_IF_BETTER else rise
        if rise >= 0 and job.policy != CLOSE:
            _toggle(job, node)
