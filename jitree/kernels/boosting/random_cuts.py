"""The best of a few random cuts in each ordered feature of a group, as in extremely randomised trees.

The cuts are a systematic sample: they are evenly spaced between the first and the last bin that has rows in the node,
from a random start. One quick pass over the bins takes their running sums, and only the sampled cuts are then scored.
Cuts are encoded as in `cuts`.
"""

import numpy as np

from jitree.kernels.boosting.gains import split_scores, totals_of
from jitree.kernels.boosting.sampling import uniforms
from jitree.kernels.boosting.state import BINS, GROUP_SIZE, BoostingJob, FeatureGroup, ThreadScratch
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.simd import Vector, bits, broadcast, convert, gather, lane_indices, load, store, where
from jitree.kernels.runtime.spans import I64

NODE_SEED_STEP = 0x632BE5AB  # An odd number that sets the nodes' seeds far apart.


@inline
def _take_running_sums(histogram: I64, n_bins: int, node_total: int, running_sums: I64) -> tuple[Vector, Vector]:
    """Sum each feature's bins of known values up to each bin. Return the first and the last of them that have rows."""
    known_totals = node_total - load(histogram, 0, GROUP_SIZE)
    sums = n_empty_before = n_complete = broadcast(0, np.int64, GROUP_SIZE)
    store(running_sums, 0, sums)
    for entry in range(GROUP_SIZE, n_bins * GROUP_SIZE, GROUP_SIZE):
        sums += load(histogram, entry, GROUP_SIZE)
        store(running_sums, entry, sums)
        n_empty_before += convert(sums == 0, np.int64)
        n_complete += convert(sums == known_totals, np.int64)
    first_bins = min(convert(n_empty_before, np.int32) + 1, n_bins - 1)  # A feature may have no known value here.
    return first_bins, n_bins - convert(n_complete, np.int32)


@inline
def _left_sums(histogram: I64, running_sums: I64, cuts: Vector, missing_goes_left: bool) -> Vector:
    sums = gather(running_sums, cuts * GROUP_SIZE + lane_indices(np.int32, GROUP_SIZE))
    return sums + load(histogram, 0, GROUP_SIZE) if missing_goes_left else sums


@inline
def _try_cuts(
    job: BoostingJob,
    group: FeatureGroup,
    histograms: tuple[I64, I64],
    node: int,
    cuts: Vector,
    missing_goes_left: bool,
    scratch: ThreadScratch,
) -> None:
    """Improve on the scores and cuts in the scratch, by one cut of each feature."""
    pairs = _left_sums(histograms[0], scratch.running_pairs, cuts, missing_goes_left)
    g = convert(pairs >> 32, np.int32)
    h = convert(pairs, np.int32)
    scores = split_scores(totals_of(job, node), g, h, load(group.directions, 0, GROUP_SIZE), job.is_constrained)
    if job.tree.counts_rows:
        n_left = convert(_left_sums(histograms[1], scratch.running_counts, cuts, missing_goes_left), np.int32)
        n_right = int(job.tree.nodes[node].n_rows) - n_left
        scores = where(min(n_left, n_right) >= job.min_rows, scores, -np.inf)
    best_scores = load(scratch.scores, 0, GROUP_SIZE)
    encoded_cuts = cuts if missing_goes_left else cuts + BINS
    store(scratch.cuts, 0, where(scores > best_scores, encoded_cuts, load(scratch.cuts, 0, GROUP_SIZE)))
    store(scratch.scores, 0, max(best_scores, scores))


@kernel
def try_random_cuts(
    job: BoostingJob, group: FeatureGroup, histograms: tuple[I64, I64], node: int, scratch: ThreadScratch
) -> None:
    """Leave each feature's best score and encoded cut in the scratch, given the group's pairs and counts."""
    record = job.tree.nodes[node]
    node_pair = (record.g << 32) + record.h
    first_bins, last_bins = _take_running_sums(histograms[0], group.n_bins, node_pair, scratch.running_pairs)
    if job.tree.counts_rows:
        _take_running_sums(histograms[1], group.n_bins, int(record.n_rows), scratch.running_counts)
    feature_keys = lane_indices(np.int32, GROUP_SIZE) + group.histogram_offset
    starts = uniforms(feature_keys, job.tree_seed + node * NODE_SEED_STEP)
    spacings = convert(max(last_bins - first_bins, 0), np.float32) / job.cuts_per_feature
    has_missing = bits(load(histograms[0], 0, GROUP_SIZE) != 0) != 0

    scratch.scores[:GROUP_SIZE] = -np.inf
    for side in range(1 + has_missing):
        missing_goes_left = side == 0
        # Where there are missing values, one more cut parts them from all the known ones.
        for number in range(job.cuts_per_feature + has_missing):
            cuts = broadcast(side * (group.n_bins - 1), np.int32, GROUP_SIZE)
            if number < job.cuts_per_feature:
                cuts = min(first_bins + convert((starts + number) * spacings, np.int32), group.n_bins - 1)
            _try_cuts(job, group, histograms, node, cuts, missing_goes_left, scratch)
