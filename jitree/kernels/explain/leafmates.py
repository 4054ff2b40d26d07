"""Rows that share leaves: a row's nearest neighbours, and the quantiles of its neighbours' targets."""

import numpy as np

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct

# A running sum that should equal a quantile's level exactly may fall just short of it.
_ROUNDING = 1e-12


class LeafMembers(Struct):
    """Leaves are numbered through the whole forest; a leaf's rows are rows[starts[leaf] : starts[leaf + 1]]."""

    starts: I64
    rows: I32
    n_members: int  # above every row number in `rows`
    leaves: I64  # (rows asked about, trees)
    n_trees: int
    rows_per_task: int


class Neighbours(Struct):
    mates: LeafMembers  # the rows asked about are the members
    most: int
    found: I32  # (rows, most)
    shared: I32  # (rows, most): in how many trees; left at 0 where a row has fewer neighbours


class Quantiles(Struct):
    mates: LeafMembers
    targets: F64  # for each member
    weights: F64
    levels: F64  # ascending
    answers: F64  # (rows, levels)


@inline
def _rows(mates: LeafMembers, task: int) -> range:
    return range(task * mates.rows_per_task, min((task + 1) * mates.rows_per_task, len(mates.leaves) // mates.n_trees))


@inline
def _leaf_members(mates: LeafMembers, row: int, tree: int) -> I32:
    leaf = mates.leaves[row * mates.n_trees + tree]
    return mates.rows[mates.starts[leaf] : mates.starts[leaf + 1]]


@inline
def _least_kept(counts: np.ndarray, met: np.ndarray, n_met: int, most: int, tally: np.ndarray) -> tuple[int, int]:
    """The lowest count among the `most` highest, and how many rows with just that count there is room for."""
    tally[:] = 0
    for position in range(n_met):
        tally[counts[met[position]]] += 1
    least, room = len(tally) - 1, most
    while least > 1 and tally[least] < room:
        least, room = least - 1, room - tally[least]
    return least, room


@routine
def find_neighbours(job: Neighbours, task: int) -> None:
    mates = job.mates
    counts, met = np.zeros(mates.n_members, np.int32), np.empty(mates.n_members + 1, np.int32)
    tally = np.empty(mates.n_trees + 1, np.int64)
    for row in _rows(mates, task):
        n_met = 0
        for tree in range(mates.n_trees):
            members = _leaf_members(mates, row, tree)
            for position in range(len(members)):
                met[n_met] = other = members[position]
                n_met += (counts[other] == 0) & (other != row)
                counts[other] += 1
        least, room = _least_kept(counts, met, n_met, job.most, tally)
        place = row * job.most
        for position in range(n_met):
            other = met[position]
            if counts[other] > least or (counts[other] == least and room > 0):
                job.found[place], job.shared[place] = other, counts[other]
                place, room = place + 1, room - (counts[other] == least)
            counts[other] = 0
        counts[row] = 0


@inline
def _gather(job: Quantiles, row: int, shares: np.ndarray, met: np.ndarray) -> tuple[int, float]:
    """Let each tree divide one unit among its leaf's members by weight. Returns how many got some, and the sum."""
    n_met, total = 0, 0.0
    for tree in range(job.mates.n_trees):
        members, leaf_weight = _leaf_members(job.mates, row, tree), 0.0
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
    mates, levels = job.mates, job.levels
    shares, met = np.zeros(mates.n_members), np.empty(mates.n_members + 1, np.int32)
    targets = np.empty(mates.n_members)
    for row in _rows(mates, task):
        n_met, total = _gather(job, row, shares, met)
        for position in range(n_met):
            targets[position] = job.targets[met[position]]
        order, level, reached = np.argsort(targets[:n_met]), 0, 0.0
        for rank in range(n_met):
            other = met[order[rank]]
            reached, shares[other] = reached + shares[other], 0.0
            while level < len(levels) and (reached >= (levels[level] - _ROUNDING) * total or rank == n_met - 1):
                job.answers[row * len(levels) + level] = job.targets[other]
                level += 1
