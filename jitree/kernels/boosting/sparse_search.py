"""The search for splits in a sparse table. It finds what `search` would, but scans only the groups that might win.

A split takes a few rows from a large leaf, so most groups' cells do not change. Yet every gain does, with the leaf's
totals G and H. So each group keeps two numbers, which change only with its cells, and which bound its gains for any
totals. Let a cut's side without the zeros have the sums g and h. With w = h + l2, and m = G / (H + l2),

    gain = (g - m w)² / w - m² l2 + (g - m h)² / (H + l2 - h).

The slot's *centre* c is the m of the node that it was built for. The group's *deviation* is the largest of its cuts'
|g - c w| / √w, and its *size* s is their largest √w. So r = deviation + |m - c| s is at least |g - m w| / √w, and

    gain <= r² - m² l2 + (r s + |m| l2)² / (H + 2 l2 - s²).
"""

import math

import numpy as np

from jitree.kernels.boosting.gains import load_bin, node_score, totals_of
from jitree.kernels.boosting.search import complete_split, search_group
from jitree.kernels.boosting.sparse_histograms import (
    GROUPS_PER_STEP,
    build_sparse_histogram,
    counts_of,
    lanes_before,
    pairs_of,
    sizes_of,
    subtract_group,
    unpack_group,
)
from jitree.kernels.boosting.state import GROUP_SIZE, BoostingJob, ThreadScratch, drawn_features, may_split
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import Vector, bits, broadcast, convert, largest, load, where
from jitree.kernels.runtime.spans import F32, I32, reinterpret
from jitree.kernels.runtime.thread_team import part_of
from jitree.kernels.runtime.words import lowest_bit

NO_CUT = -1.0  # The deviation of a group in which no cut leaves enough rows.
SLACK = 4e-6  # Scores and bounds are rounded to float32 several times, so a bound is widened by this share.


@inline
def _mean_gradient(job: BoostingJob, node: int) -> float:
    return job.tree.nodes[node].g / (job.tree.nodes[node].h + job.tree.l2)


@inline
def _deviations_of(job: BoostingJob, slot: int) -> F32:
    return job.tree.sparse_histograms.deviations[slot * job.n_groups :]


@inline
def _summarise_side(
    job: BoostingJob, pairs: I32, counts: I32, centre: float, lines: range, n_below: Vector, is_above: bool
) -> tuple[Vector, Vector]:
    """For the cuts on one side of the zero bins: each feature's largest squared deviation, and its largest h.

    `lines` runs from the outermost inwards. A feature's first `n_below` lines are below its zero bin.
    """
    l2 = job.tree.l2
    g = h = n_rows = broadcast(0, np.int32, GROUP_SIZE)
    largest_square = broadcast(NO_CUT, np.float32, GROUP_SIZE)
    for line in lines:
        is_on_side = n_below <= line if is_above else n_below > line
        line_g, line_h = load_bin(pairs, line)
        g += where(is_on_side, line_g, 0)
        h += where(is_on_side, line_h, 0)
        w = max(convert(h, np.float32), 1.0) + l2
        distance = convert(g, np.float32) - w * centre
        is_large_enough = h > 0
        if len(counts) > 0:
            n_rows += where(is_on_side, load(counts, line * GROUP_SIZE, GROUP_SIZE), 0)
            is_large_enough = n_rows >= job.min_rows
        largest_square = max(largest_square, where(is_large_enough, distance * distance / w, NO_CUT))
    return largest_square, h


@inline
def _summarise(job: BoostingJob, slot: int, group_index: int) -> None:
    """Set a group's deviation and size from its cells."""
    cells = pairs_of(job, slot, group_index)
    pairs = reinterpret(cells, np.int32)
    counts = counts_of(job, slot, group_index)
    centre = job.tree.sparse_histograms.centres[slot]
    n_below = load(job.sparse.zero_bins, group_index * GROUP_SIZE, GROUP_SIZE) - 1
    downwards = range(len(cells) // GROUP_SIZE - 1, -1, -1)
    squares, h = _summarise_side(job, pairs, counts, centre, downwards, n_below, True)
    if bits(n_below > 0):
        squares_below, h_below = _summarise_side(job, pairs, counts, centre, range(largest(n_below)), n_below, False)
        squares = max(squares, squares_below)
        h = max(h, h_below)
    largest_square = largest(squares)
    largest_h = largest(h)
    _deviations_of(job, slot)[group_index] = math.sqrt(largest_square) if largest_square >= 0 else NO_CUT
    sizes_of(job, slot)[group_index] = math.sqrt(largest_h + job.tree.l2) if largest_h else 0.0


@kernel
def _build(job: BoostingJob, slot: int, node: int, stripes: tuple[int, int], parent_slot: int) -> None:
    """Build and summarise a node's histogram. Unless `parent_slot` is -1, turn that one into its sibling's."""
    histograms = job.tree.sparse_histograms
    histograms.centres[slot] = _mean_gradient(job, node)  # Every thread writes the same number.
    build_sparse_histogram(job, slot, node, stripes)
    end_group = job.sparse.stripe_starts[stripes[1]]
    for start in range(job.sparse.stripe_starts[stripes[0]], end_group, GROUPS_PER_STEP):
        touched = bits(load(histograms.is_touched, start, GROUPS_PER_STEP) != 0) & lanes_before(end_group, start)
        while touched:
            group_index = start + lowest_bit(touched)
            touched &= touched - 1
            _summarise(job, slot, group_index)
            if parent_slot >= 0:
                subtract_group(job, slot, parent_slot, group_index)
                _summarise(job, parent_slot, group_index)


@kernel
def _search_node(job: BoostingJob, node: int, which: int, stripes: tuple[int, int], scratch: ThreadScratch) -> None:
    """Leave in `scratch.best_splits[which]` a node's best split in these stripes."""
    slot = job.tree.sparse_histograms.current_slots[which]
    totals = totals_of(job, node)
    best = scratch.best_splits[which]
    deviations = _deviations_of(job, slot)
    sizes = sizes_of(job, slot)
    drawn = reinterpret(drawn_features(job, which), np.int64)  # A word for each group.
    mean = _mean_gradient(job, node)
    drift = abs(mean - job.tree.sparse_histograms.centres[slot])
    shrinkage = abs(mean) * totals.l2
    room = (totals.h + 2 * totals.l2) * (1 - SLACK)
    # The bound's constant terms. A node that monotonic constraints hold back has a score below G m, and gains more.
    constant = totals.g * mean * (1 + SLACK) - node_score(totals) - abs(mean) * shrinkage
    end_group = job.sparse.stripe_starts[stripes[1]]
    for start in range(job.sparse.stripe_starts[stripes[0]], end_group, GROUPS_PER_STEP):
        deviation = load(deviations, start, GROUPS_PER_STEP)
        size = load(sizes, start, GROUPS_PER_STEP)
        reach = deviation + size * drift
        imbalance = reach * size + shrinkage
        bounds = (reach * reach + imbalance * imbalance / max(room - size * size, 1.0)) * (1 + SLACK)
        may_win = (size > 0.0) & (deviation >= 0.0) & (bounds >= best.gain - constant)
        candidates = bits(may_win) & lanes_before(end_group, start)
        while candidates:
            group_index = start + lowest_bit(candidates)
            candidates &= candidates - 1
            if drawn[group_index]:
                unpack_group(job, slot, node, group_index, scratch)
                histograms = (scratch.unpacked_histogram, scratch.unpacked_counts)
                search_group(job, scratch.unpacked_group, group_index, histograms, node, which, scratch)
    if best.gain > 0:
        unpack_group(job, slot, node, best.feature // GROUP_SIZE, scratch)
        complete_split(job, scratch.unpacked_group, scratch.unpacked_histogram, node, best)


@routine
def search_sparse_splits(job: BoostingJob, part: int) -> None:
    """Leave in the thread's scratch the best splits of the built node and the derived node, among its stripes."""
    tree = job.tree
    histograms = tree.sparse_histograms
    scratch = job.scratches[part]
    stripes = part_of(job.team, part, job.sparse.n_stripes)
    built_slot, derived_slot = histograms.current_slots[0], histograms.current_slots[1]
    _build(job, built_slot, tree.built_node, stripes, derived_slot if histograms.has_parent else -1)
    if tree.derived_node >= 0 and not histograms.has_parent:
        _build(job, derived_slot, tree.derived_node, stripes, -1)
    nodes = (tree.built_node, tree.derived_node)
    for which in range(2):
        scratch.best_splits[which].gain = 0.0
        if nodes[which] >= 0 and may_split(job, nodes[which]):
            _search_node(job, nodes[which], which, stripes, scratch)
