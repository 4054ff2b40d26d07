"""Kernels for censored times: the counts behind Harrell's concordance, the leaves' risks, and the rows' curves."""

from jitree.kernels.explain.leafmates import LeafMembers, share_out_weight, task_queries
from jitree.kernels.runtime.compile import Routine, inline, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import float_bits
from jitree.kernels.sampling import Draw
from jitree.kernels.table.sorting import Sorter, run_end, sort_between

_MAGNITUDE = 2**63 - 1  # Every bit of a float but its sign. These bits order as the float's size does.
_MIDDLE = 2**62  # Subtracting this leaves room for one more bit.


class PairCounts(Struct):
    """The job of `count_pairs`. The rows are in the order of their `keys`, in which equal ones lie together."""

    keys: I64
    ranks: I64  # of the rows' risks, from 0. Equal risks have equal ranks.
    weights: F64
    fenwick: F64  # A Fenwick tree of the weight at each rank. It starts as zeros, one more than there are ranks.
    # The results, for each row.
    before: F64  # The weight of the rows that have an earlier key.
    lower: F64  # The part of that which has a lower risk. A tie counts half.


@inline
def _weight_below(fenwick: F64, rank: int) -> float:
    weight = 0.0
    while rank > 0:
        weight += fenwick[rank]
        rank -= rank & -rank
    return weight


@inline
def _add_weight(fenwick: F64, rank: int, weight: float) -> None:
    index = rank + 1
    while index < len(fenwick):
        fenwick[index] += weight
        index += index & -index


@routine
def count_pairs(job: PairCounts, task: int) -> None:
    """Compare each row with all those of an earlier key, in n log n steps."""
    n_added = 0
    total = 0.0
    for row in range(len(job.keys)):
        while job.keys[n_added] != job.keys[row]:
            _add_weight(job.fenwick, job.ranks[n_added], job.weights[n_added])
            total += job.weights[n_added]
            n_added += 1
        rank = job.ranks[row]
        job.before[row] = total
        job.lower[row] = (_weight_below(job.fenwick, rank) + _weight_below(job.fenwick, rank + 1)) / 2


class LeafRisks(Struct):
    """One thread's job for `find_risks`."""

    starts: I64  # A leaf's members are members[starts[leaf] : starts[leaf + 1]].
    members: I32
    first_member: int  # Members with lower numbers are of an earlier table, and are not in these leaves.
    first_leaves: I64  # Each tree's first leaf, and then the number of leaves.
    seeds: I64  # One for each tree.
    draw: Draw  # Its counts stay at 1 if there is no bootstrap.
    draw_rows: Routine  # It is set only if there is a bootstrap.
    has_bootstrap: bool
    rows: I64  # Each member's row of the table.
    events: F64  # Each member's events and expected events, times its weight, shaped (members, 2).
    prior: float  # This is added to both of a leaf's totals.
    risks: F64  # The result, for each leaf.
    # Scratch for one tree.
    member_counts: I32 = scratch_field("members")


@routine
def find_risks(job: LeafRisks, tree: int) -> None:
    """Give each of a tree's leaves its events over its expected events, among the rows that the tree drew."""
    if job.has_bootstrap:
        call(job.draw_rows, job.draw, job.seeds[tree])
    for member in range(len(job.rows)):
        job.member_counts[member] = job.draw.counts[job.rows[member]]
    for leaf in range(job.first_leaves[tree], job.first_leaves[tree + 1]):
        observed = job.prior
        expected = job.prior
        for place in range(job.starts[leaf], job.starts[leaf + 1]):
            member = job.members[place] - job.first_member
            observed += job.member_counts[member] * job.events[2 * member]
            expected += job.member_counts[member] * job.events[2 * member + 1]
        job.risks[leaf] = observed / expected


class Curves(Struct):
    """One thread's job for `find_curves`."""

    mates: LeafMembers
    targets: F64  # For each member, its time, with the sign bit set if it is censored.
    weights: F64  # One for each member.
    times: F64  # Those asked for, in ascending order.
    is_hazard: bool  # Whether to give the cumulative hazard, rather than the survival.
    answers: F64  # The result, shaped (queries, times).
    # Scratch for one query.
    shares: F64 = scratch_field("members")  # Each member's weight in the query's curve. It is zero between queries.
    at_risk: F64 = scratch_field("members")  # For each place in the sorter, the shares from there on.
    sorter: Sorter  # Its items are the members whose share is not zero.


@inline
def _outcome_key(target: float) -> int:
    """Return an integer that orders by time, with events before censored rows. It is even for an event."""
    bits = float_bits(target)
    return 2 * ((bits & _MAGNITUDE) - _MIDDLE) + (bits < 0)


@inline
def _sort_leafmates(job: Curves, query: int) -> int:
    """List the query's leafmates in the sorter by their keys, fill `shares` and `at_risk`, and return their number."""
    listed = job.sorter.items
    n_listed, _ = share_out_weight(job.mates, job.weights, query, job.shares, listed)
    for place in range(n_listed):
        job.sorter.keys[place] = _outcome_key(job.targets[listed[place]])
    sort_between(job.sorter, 0, n_listed)
    # Adding from the end, unlike subtracting from the total, keeps the small sums at the last times accurate.
    later = 0.0
    for place in range(n_listed - 1, -1, -1):
        later += job.shares[listed[place]]
        job.at_risk[place] = later
        job.shares[listed[place]] = 0.0
    return n_listed


@routine
def find_curves(job: Curves, task: int) -> None:
    """Fill one task's rows of `answers`.

    The hazard at a time is the share of the weight at risk that has its event then. Nelson-Aalen's cumulative hazard is
    the sum of the hazards, and Kaplan-Meier's survival is the product of their complements.
    """
    keys = job.sorter.keys
    n_times = len(job.times)
    for query in task_queries(job.mates, task):
        n_listed = _sort_leafmates(job, query)
        cumulative_hazard = 0.0
        survival = 1.0
        place = 0
        for time in range(n_times):
            last_key = _outcome_key(job.times[time]) | 1
            while place < n_listed and keys[place] <= last_key:
                end = run_end(keys, place, n_listed, 1)
                if keys[place] & 1 == 0:
                    surviving = (job.at_risk[end] if end < n_listed else 0.0) / job.at_risk[place]
                    cumulative_hazard += 1.0 - surviving
                    survival *= surviving
                place = end
            job.answers[query * n_times + time] = cumulative_hazard if job.is_hazard else survival
