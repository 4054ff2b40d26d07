"""The search for the best split of a node, and of its sibling, in one thread's share of the features.

A subset of many categories can fit noise, so its gain is penalised, in units of what a free parameter gains by chance.
"""

import numpy as np

from jitree.kernels.boosting.cuts import complete_cut_split, scan_cuts
from jitree.kernels.boosting.gains import node_score, totals_of
from jitree.kernels.boosting.histograms import build_histogram, finish_histograms, histogram_to_build
from jitree.kernels.boosting.random_cuts import try_random_cuts
from jitree.kernels.boosting.state import (
    GROUP_SIZE,
    GROUPS_PER_PANEL,
    BoostingJob,
    FeatureGroup,
    Split,
    ThreadScratch,
    drawn_features,
    group_of,
    histogram_of,
)
from jitree.kernels.boosting.subsets import complete_subset_split, scan_subsets
from jitree.kernels.runtime.compile import kernel, routine
from jitree.kernels.runtime.simd import bits, load
from jitree.kernels.runtime.spans import I64, reinterpret
from jitree.kernels.runtime.thread_team import part_of
from jitree.kernels.runtime.words import lowest_bit

PENALTY_PER_CATEGORY = 0.7  # A subset pays this for each of the node's categories beyond two.
MIN_KEPT_SHARE = 0.001  # The penalty leaves a split at least this share of its gain, so that it still beats no split.
MIN_RELATIVE_GAIN = 1e-6  # Float32 cannot tell a gain below this share of the node's score from none.


@kernel
def search_group(
    job: BoostingJob,
    group: FeatureGroup,
    group_index: int,
    histograms: tuple[I64, I64],
    node: int,
    which: int,
    scratch: ThreadScratch,
) -> None:
    """Replace `scratch.best_splits[which]` by any better split in this group. The first feature wins a tie.

    `histograms` are the group's parts of the node's histograms, of pairs and of counts.
    """
    best = scratch.best_splits[which]
    unsplit_score = node_score(totals_of(job, node))
    # These two masks have a bit for each of the group's features.
    drawn = bits(load(drawn_features(job, which), group_index * GROUP_SIZE, GROUP_SIZE) != 0)
    unordered = bits(load(group.n_unordered_bins, 0, GROUP_SIZE) != 0)
    if drawn & ~unordered:
        most_cuts = group.n_bins - 2  # Between the bins of known values.
        if 0 < job.cuts_per_feature < most_cuts:
            try_random_cuts(job, group, histograms, node, scratch)
        else:
            scan_cuts(job, group, histograms, node, scratch)
    while drawn:
        lane = lowest_bit(drawn)
        drawn &= drawn - 1  # This clears the lowest bit.
        feature = group_index * GROUP_SIZE + lane
        n_categories = 0
        if (unordered >> lane) & 1:
            n_categories = scan_subsets(job, group, node, lane, scratch)
        gain = scratch.scores[lane] - unsplit_score
        penalty = PENALTY_PER_CATEGORY * max(n_categories - 2, 0)
        penalised_gain = max(gain - job.tree.chance_gain * penalty, MIN_KEPT_SHARE * gain)
        if gain > MIN_RELATIVE_GAIN * abs(unsplit_score) and penalised_gain > best.gain:
            best.gain = penalised_gain
            best.feature = feature
            best.cut = scratch.cuts[lane]
            best.subset = scratch.subsets[lane]


@kernel
def complete_split(job: BoostingJob, group: FeatureGroup, pairs: I64, node: int, split: Split) -> None:
    """Fill in what the scans leave out, since only the winning split needs it: the rule, and the left side's sums.

    `pairs` is the part of the node's histogram for the split's group.
    """
    lane = split.feature % GROUP_SIZE
    histogram = reinterpret(pairs[lane:], np.int32)
    if group.n_unordered_bins[lane]:
        complete_subset_split(histogram, group.n_unordered_bins[lane], totals_of(job, node), split)
    else:
        complete_cut_split(histogram, group.n_bins, totals_of(job, node), split)


@routine
def search_splits(job: BoostingJob, part: int) -> None:
    """Leave in the thread's scratch the best splits of the built node and the derived node, among its groups.

    A panel's worth of groups is searched as soon as its histograms are built, while they are still in cache.
    """
    tree = job.tree
    scratch = job.scratches[part]
    nodes = (tree.built_node, tree.derived_node)
    n_nodes = 2 if tree.derived_node >= 0 else 1
    scratch.best_splits[0].gain = 0.0
    scratch.best_splits[1].gain = 0.0
    first_group, end_group = part_of(job.team, part, job.n_groups)
    for panel_start in range(first_group, end_group, GROUPS_PER_PANEL):
        panel_end = min(panel_start + GROUPS_PER_PANEL, end_group)
        if tree.n_partial_histograms == 0:
            build_histogram(job, (panel_start, panel_end), (0, job.rows.n_shards), histogram_to_build(job))
        for group_index in range(panel_start, panel_end):
            group = group_of(job, group_index)
            finish_histograms(job, group)
            for which in range(n_nodes):
                pairs = histogram_of(job, nodes[which])[group.histogram_offset :]
                histograms = (pairs, tree.row_counts[group.histogram_offset :])
                search_group(job, group, group_index, histograms, nodes[which], which, scratch)
    for which in range(n_nodes):
        best = scratch.best_splits[which]
        if best.gain > 0:
            group = group_of(job, best.feature // GROUP_SIZE)
            complete_split(job, group, histogram_of(job, nodes[which])[group.histogram_offset :], nodes[which], best)
