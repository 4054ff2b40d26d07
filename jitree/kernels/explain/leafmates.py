"""Rows that share leaves: a row's nearest neighbours, and the quantiles of its neighbours' targets."""

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key

# A running sum that should equal a quantile's level exactly may fall just short of it.
_ROUNDING = 1e-12


class LeafMembers(Struct):
    """Leaves are numbered through the whole forest; a leaf's rows are rows[starts[leaf] : starts[leaf + 1]]."""

    starts: I64
    rows: I32
    leaves: I64  # (rows asked about, trees)
    n_trees: int
    rows_per_task: int


class Neighbours(Struct):
    mates: LeafMembers
    are_members: bool  # the rows asked about; a row is then not its own neighbour
    most: int
    found: I32  # (rows, most)
    shared: I32  # (rows, most): in how many trees; left at 0 where a row has fewer neighbours
    # One thread's scratch.
    counts: I32 = room("members")  # zero between rows
    met: I32 = room("members")
    tally: I64 = room("trees")


class Quantiles(Struct):
    mates: LeafMembers
    targets: F64  # for each member
    weights: F64
    levels: F64  # ascending
    answers: F64  # (rows, levels)
    # One thread's scratch.
    shares: F64 = room("members")  # zero between rows
    sorter: Sorter  # its items are the members that a row has met


@inline
def _rows(mates: LeafMembers, task: int) -> range:
    return range(task * mates.rows_per_task, min((task + 1) * mates.rows_per_task, len(mates.leaves) // mates.n_trees))


@inline
def _leaf_members(mates: LeafMembers, row: int, tree: int) -> I32:
    leaf = mates.leaves[row * mates.n_trees + tree]
    return mates.rows[mates.starts[leaf] : mates.starts[leaf + 1]]


@inline
def _least_kept(job: Neighbours, n_met: int) -> tuple[int, int]:
    """The lowest count among the `most` highest, and how many rows with just that count there is room for."""
    counts = job.counts
    met = job.met
    tally = job.tally
    least = job.mates.n_trees
    spare = job.most
    for count in range(least + 1):
        tally[count] = 0
    for position in range(n_met):
        tally[counts[met[position]]] += 1
    while least > 1 and tally[least] < spare:
        least, spare = least - 1, spare - tally[least]
    return least, spare


@routine
def find_neighbours(job: Neighbours, task: int) -> None:
    mates = job.mates
    counts = job.counts
    met = job.met
    for row in _rows(mates, task):
        n_met = 0
        itself = row if job.are_members else -1
        for tree in range(mates.n_trees):
            members = _leaf_members(mates, row, tree)
            for position in range(len(members)):
                met[n_met] = other = members[position]
                n_met += (counts[other] == 0) & (other != itself)
                counts[other] += 1
        least, spare = _least_kept(job, n_met)
        place = row * job.most
        for position in range(n_met):
            other = met[position]
            if counts[other] > least or (counts[other] == least and spare > 0):
                job.found[place], job.shared[place] = other, counts[other]
                place = place + 1
                spare = spare - (counts[other] == least)
            counts[other] = 0
        counts[max(itself, 0)] = 0


@inline
def _gather(job: Quantiles, row: int, shares: F64, met: I32) -> tuple[int, float]:
    """Let each tree divide one unit among its leaf's members by weight. Returns how many got some, and the sum."""
    n_met = 0
    total = 0.0
    for tree in range(job.mates.n_trees):
        members = _leaf_members(job.mates, row, tree)
        leaf_weight = 0.0
        for position in range(len(members)):
            leaf_weight += job.weights[members[position]]
        for position in range(len(members)):
            met[n_met] = other = members[position]
            share = job.weights[other] / leaf_weight
            n_met += (shares[other] == 0) & (share > 0)
            shares[other] += share if share > 0 else 0.0
        total += len(members) > 0
    return n_met, total


@routine
def find_quantiles(job: Quantiles, task: int) -> None:
    """A quantile is the least target at which the shares' running sum reaches its level."""
    mates = job.mates
    levels = job.levels
    shares = job.shares
    met = job.sorter.items
    for row in _rows(mates, task):
        n_met, total = _gather(job, row, shares, met)
        for position in range(n_met):
            job.sorter.keys[position] = sort_key(job.targets[met[position]])
        sort_between(job.sorter, 0, n_met)
        level = 0
        reached = 0.0
        for rank in range(n_met):
            other = met[rank]
            reached = reached + shares[other]
            shares[other] = 0.0
            while level < len(levels) and (reached >= (levels[level] - _ROUNDING) * total or rank == n_met - 1):
                job.answers[row * len(levels) + level] = job.targets[other]
                level += 1
