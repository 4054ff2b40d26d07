"""The best cut in each ordered feature of a group. One SIMD pass over the bins scans all eight features at once.

Missing values are tried on both sides. Until a split is complete, its cut is *encoded* as the last bin that goes left,
plus BINS if the missing values go right.
"""

import numpy as np

from jitree.kernels.boosting.gains import NodeTotals, load_bin, split_scores, totals_of
from jitree.kernels.boosting.state import (
    BIN_STRIDE,
    BINS,
    GROUP_SIZE,
    BoostingJob,
    FeatureGroup,
    Split,
    ThreadScratch,
)
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.simd import bits, broadcast, convert, load, store, where
from jitree.kernels.runtime.spans import I32, I64, reinterpret
from jitree.kernels.tree.nodes import CUT, MISSING_RIGHT, MISSING_SEEN

LAST_BIN = BINS - 1  # As a cut, it sends every known value left.


@inline
def _scan(
    job: BoostingJob,
    group: FeatureGroup,
    histograms: tuple[I64, I64],
    node: int,
    first_bin: int,
    scratch: ThreadScratch,
    has_limits: bool,
) -> None:
    """Improve on the scores and cuts in the scratch. Missing values go left if `first_bin` is 0, and right if it is 1.

    `has_limits` says that there may be monotonic constraints to obey, or rows to count.
    """
    histogram = reinterpret(histograms[0], np.int32)
    row_counts = histograms[1]
    totals = totals_of(job, node)
    directions = load(group.directions, 0, GROUP_SIZE)
    is_constrained = job.is_constrained
    counts_rows = job.tree.counts_rows
    min_left = job.min_rows
    max_left = int(job.tree.nodes[node].n_rows) - job.min_rows
    best_scores = load(scratch.scores, 0, GROUP_SIZE)
    best_cuts = load(scratch.cuts, 0, GROUP_SIZE)
    left_g = left_h = n_left = broadcast(0, np.int32, GROUP_SIZE)
    first_cut = first_bin + BINS * first_bin  # This is the encoding of the cut after `first_bin`.
    encoded_cut = broadcast(first_cut - 1, np.int32, GROUP_SIZE)
    for bin_index in range(first_bin, group.n_bins):
        bin_g, bin_h = load_bin(histogram, bin_index)
        left_g += bin_g
        left_h += bin_h
        encoded_cut += 1
        scores = split_scores(totals, left_g, left_h, directions, is_constrained and has_limits)
        if has_limits and counts_rows:
            n_left += convert(load(row_counts, bin_index * GROUP_SIZE, GROUP_SIZE), np.int32)
            scores = where((n_left >= min_left) & (n_left <= max_left), scores, -np.inf)
        best_cuts = where(scores > best_scores, encoded_cut, best_cuts)
        best_scores = max(best_scores, scores)
    store(scratch.scores, 0, best_scores)
    store(scratch.cuts, 0, best_cuts)


@kernel
def scan_cuts(
    job: BoostingJob, group: FeatureGroup, histograms: tuple[I64, I64], node: int, scratch: ThreadScratch
) -> None:
    """Leave each feature's best score and encoded cut in the scratch, given the group's pairs and counts."""
    scratch.scores[:GROUP_SIZE] = -np.inf
    missing_pairs = load(histograms[0], 0, GROUP_SIZE)
    has_missing = bits(missing_pairs != 0) != 0
    # If any feature has missing values, scan first from bin 1, which sends them right. Always scan from bin 0.
    for first_bin in range(int(has_missing), -1, -1):
        # `_scan` is inlined, so a constant flag gives the usual case a loop with no branch in it.
        if job.is_constrained or job.tree.counts_rows:
            _scan(job, group, histograms, node, first_bin, scratch, True)
        else:
            _scan(job, group, histograms, node, first_bin, scratch, False)


@inline
def _centred_cut(histogram: I32, n_bins: int, cut: int) -> int:
    """The cut, moved to the middle of any empty bins that follow it, or to the end if all the later bins are empty."""
    next_filled = cut + 1
    while next_filled < n_bins and histogram[next_filled * BIN_STRIDE] == 0:
        next_filled += 1
    return LAST_BIN if next_filled == n_bins else (cut + next_filled) // 2


@kernel
def complete_cut_split(histogram: I32, n_bins: int, totals: NodeTotals, split: Split) -> None:
    """Decode the split's cut, and fill in its rule and its left sums. `histogram` starts at the feature's first bin."""
    cut = split.cut % BINS
    missing_goes_left = split.cut < BINS
    left_g = 0
    left_h = 0
    for bin_index in range(0 if missing_goes_left else 1, cut + 1):
        left_h += histogram[bin_index * BIN_STRIDE]
        left_g += histogram[bin_index * BIN_STRIDE + 1]
    split.cut = _centred_cut(histogram, n_bins, cut)
    missing_h = histogram[0]
    if missing_h == 0:  # The node has no missing values, so any that come later go to the heavier side.
        split.rule = (CUT | MISSING_RIGHT) if 2 * left_h < totals.h else CUT
    elif not missing_goes_left:
        split.rule = CUT | MISSING_SEEN | MISSING_RIGHT
    elif left_h == missing_h:  # Only the missing values go left. Swap the sides, so that only they go right.
        split.rule = CUT | MISSING_SEEN | MISSING_RIGHT
        split.cut = LAST_BIN
        left_g = totals.g - left_g
        left_h = totals.h - left_h
    else:
        split.rule = CUT | MISSING_SEEN
    split.left_g = left_g
    split.left_h = left_h
