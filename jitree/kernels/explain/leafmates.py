"""Kernels on the rows that share a leaf with a given row.

The rows that the leaves list are *members*, and the rows that are asked about are *queries*. `list_members` makes the
lists. `find_neighbours` gives a query's nearest members by Breiman's proximity, which counts the trees in which two
rows share a leaf. `find_quantiles` gives weighted quantiles of the members' targets, as in Meinshausen's quantile
regression forests.
"""

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key
from jitree.kernels.tree.nodes import Nodes

# A running sum that should equal a quantile's level exactly may fall short of it by a rounding error, up to this.
_ROUNDING = 1e-12


class LeafMembers(Struct):
    """The members of each leaf, and the leaves of each query. Leaves are numbered through the whole forest."""

    starts: I64  # A leaf's members are rows[starts[leaf] : starts[leaf + 1]].
    rows: I32
    leaves: I64  # (queries, trees)
    n_trees: int
    rows_per_task: int


class Listing(Struct):
    """One thread's job for `list_members`. A *pool* is one leaf, or a few that share a list."""

    trees: list[Nodes]
    ends: I64  # The node at which each member ends, shaped (members, trees).
    first_leaves: I64  # Each tree's first leaf, as numbered through these trees.
    pools: I64  # Each leaf's pool, numbered likewise.
    first_pools: I64  # Each tree's first pool, and then the number of pools.
    first_member: int  # The number to give the first member.
    # The results.
    stops: I64  # Where each pool's list ends in `members`. It starts as zeros.
    members: I32  # Every tree's lists in turn, each in ascending order.
    # Scratch for one tree.
    pool_of_member: I32 = scratch_field("members")


class Neighbours(Struct):
    """One thread's job for `find_neighbours`."""

    mates: LeafMembers
    are_members: bool  # Whether the queries are the members themselves. A row is then not its own neighbour.
    most: int  # The number of neighbours to find for each query.
    # The results, both shaped (queries, most). They stay 0 where a query has fewer neighbours.
    found: I32  # The neighbours, in no particular order.
    shared: I32  # The number of trees in which each shares the query's leaf.
    # Scratch for one query.
    # The number of leaves that each member shares with it. It is zero between queries.
    counts: I32 = scratch_field("members")
    candidates: I32 = scratch_field("members")  # The members whose count is not zero.
    histogram: I64 = scratch_field("trees")  # How many candidates have each count.


class Quantiles(Struct):
    """One thread's job for `find_quantiles`."""

    mates: LeafMembers
    targets: F64  # One for each member.
    weights: F64  # One for each member.
    levels: F64  # In ascending order.
    widening: float  # See `_widened`. At 0, the levels are taken as they are.
    answers: F64  # The result, shaped (queries, levels).
    # Scratch for one query.
    # Each member's weight in the query's distribution. It is zero between queries.
    shares: F64 = scratch_field("members")
    sorter: Sorter  # Its items are the members whose share is not zero.


@routine
def list_members(job: Listing, tree: int) -> None:
    """Sort the members by their pools in one tree, by counting."""
    n_trees = len(job.trees)
    n_members = len(job.ends) // n_trees
    link = job.trees[tree].link
    pools = job.pools[job.first_leaves[tree] :]
    stops = job.stops
    for member in range(n_members):
        pool = pools[~link[job.ends[member * n_trees + tree]]]
        job.pool_of_member[member] = pool
        stops[pool] += 1
    start = tree * n_members
    for pool in range(job.first_pools[tree], job.first_pools[tree + 1]):
        size = stops[pool]
        stops[pool] = start  # It moves on to the list's end as the list is filled.
        start += size
    for member in range(n_members):
        own = job.pool_of_member[member]
        job.members[stops[own]] = job.first_member + member
        stops[own] += 1


@inline
def task_queries(mates: LeafMembers, task: int) -> range:
    n_queries = len(mates.leaves) // mates.n_trees
    start = task * mates.rows_per_task
    return range(start, min(start + mates.rows_per_task, n_queries))


@inline
def _leaf_members(mates: LeafMembers, query: int, tree: int) -> I32:
    """Return the members of the query's leaf in one tree."""
    leaf = mates.leaves[query * mates.n_trees + tree]
    return mates.rows[mates.starts[leaf] : mates.starts[leaf + 1]]


@inline
def _find_cutoff(job: Neighbours, n_candidates: int) -> tuple[int, int]:
    """Return the lowest count among the `most` highest, and how many candidates with exactly that count may be kept."""
    counts = job.counts
    candidates = job.candidates
    histogram = job.histogram
    cutoff = job.mates.n_trees
    places_left = job.most
    for count in range(cutoff + 1):
        histogram[count] = 0
    for position in range(n_candidates):
        histogram[counts[candidates[position]]] += 1
    while cutoff > 1 and histogram[cutoff] < places_left:
        places_left -= histogram[cutoff]
        cutoff -= 1
    return cutoff, places_left


@routine
def find_neighbours(job: Neighbours, task: int) -> None:
    """For each of a task's queries, find the members that share the most leaves with it. Ties go to those met first."""
    mates = job.mates
    counts = job.counts
    candidates = job.candidates
    for query in task_queries(mates, task):
        itself = query if job.are_members else -1
        n_candidates = 0
        for tree in range(mates.n_trees):
            members = _leaf_members(mates, query, tree)
            for position in range(len(members)):
                member = members[position]
                # Branch-free: the list keeps the member only if it is new, and is not the query.
                candidates[n_candidates] = member
                n_candidates += (counts[member] == 0) & (member != itself)
                counts[member] += 1

        cutoff, ties_left = _find_cutoff(job, n_candidates)
        place = query * job.most
        for position in range(n_candidates):
            member = candidates[position]
            count = counts[member]
            if count > cutoff or (count == cutoff and ties_left > 0):
                job.found[place] = member
                job.shared[place] = count
                place += 1
                ties_left -= count == cutoff
            counts[member] = 0
        counts[max(itself, 0)] = 0  # The query was counted too, but is not among the candidates.


@inline
def share_out_weight(mates: LeafMembers, weights: F64, query: int, shares: F64, listed: I32) -> tuple[int, float]:
    """Let each tree divide one unit among the members of the query's leaf, in proportion to their weights.

    This fills `shares`, and lists the members that got any. It returns their number, and the sum of the shares.
    """
    n_listed = 0
    total = 0.0
    for tree in range(mates.n_trees):
        members = _leaf_members(mates, query, tree)
        leaf_weight = 0.0
        for position in range(len(members)):
            leaf_weight += weights[members[position]]
        for position in range(len(members)):
            member = members[position]
            # Branch-free: the list keeps the member only when it gets its first share.
            listed[n_listed] = member
            share = weights[member] / leaf_weight
            n_listed += (shares[member] == 0) & (share > 0)
            shares[member] += share if share > 0 else 0.0
        if len(members):
            total += 1.0
    return n_listed, total


@inline
def _widened(level: float, stretch: float) -> float:
    """Move a level away from the median by this share of its distance.

    A new value falls below the q-quantile of n others with probability about q - (q - 1/2) / n. So `stretch` is
    `widening` over the effective number of members, which is 1 / (the sum of their squared shares).
    """
    return level + (level - 0.5) * stretch


@routine
def find_quantiles(job: Quantiles, task: int) -> None:
    """Fill one task's rows of `answers`, by inverting each query's cumulative distribution.

    A quantile is the least target at which the running sum of the shares reaches its level, as a part of their total.
    """
    mates = job.mates
    levels = job.levels
    shares = job.shares
    listed = job.sorter.items
    for query in task_queries(mates, task):
        n_listed, total = share_out_weight(mates, job.weights, query, shares, listed)
        stretch = 0.0
        for position in range(n_listed):
            job.sorter.keys[position] = sort_key(job.targets[listed[position]])
            share = shares[listed[position]] / total
            stretch += job.widening * share * share
        sort_between(job.sorter, 0, n_listed)
        level = 0
        running_sum = 0.0
        for rank in range(n_listed):
            member = listed[rank]
            running_sum += shares[member]
            shares[member] = 0.0
            is_last = rank == n_listed - 1
            while level < len(levels):
                if running_sum < (_widened(levels[level], stretch) - _ROUNDING) * total and not is_last:
                    break
                job.answers[query * len(levels) + level] = job.targets[member]
                level += 1
