"""The best subset of an unordered feature's categories to send left.

The categories are ordered by their ratio g / h in the node, and each prefix of that order is a candidate. There are so
few that nothing is sorted: it is quicker to compare all pairs of ratios, for a SIMD vector of eight candidates at once.
"""

import numpy as np

from jitree.kernels.boosting.gains import NodeTotals, split_scores, totals_of
from jitree.kernels.boosting.state import (
    BIN_STRIDE,
    GROUP_SIZE,
    MAX_UNORDERED_BINS,
    BoostingJob,
    FeatureGroup,
    Split,
    ThreadScratch,
    histogram_of,
)
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.simd import Vector, bits, broadcast, lane_indices, largest, load, where
from jitree.kernels.runtime.spans import F32, I32, reinterpret
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.tree.nodes import MISSING_RIGHT, MISSING_SEEN, SUBSET

# `ThreadScratch.categories` holds four arrays, which start at these offsets: each category's g, h, rows and bin.
G, H, N_ROWS, BIN = range(0, 4 * MAX_UNORDERED_BINS, MAX_UNORDERED_BINS)


@inline
def _list_categories(job: BoostingJob, group: FeatureGroup, node: int, lane: int, categories: I32) -> int:
    """List those of a feature's categories that have rows in the node, and return their number."""
    histogram = reinterpret(histogram_of(job, node)[group.histogram_offset + lane :], np.int32)
    row_counts = job.tree.row_counts[group.histogram_offset + lane :]
    n_categories = 0
    for bin_index in range(group.n_unordered_bins[lane]):
        h = histogram[BIN_STRIDE * bin_index]
        categories[G + n_categories] = histogram[BIN_STRIDE * bin_index + 1]
        categories[H + n_categories] = h
        categories[N_ROWS + n_categories] = row_counts[GROUP_SIZE * bin_index]
        categories[BIN + n_categories] = bin_index
        n_categories += h != 0  # Branch-free: the next category overwrites an empty one.
    return n_categories


@inline
def _sums_up_to(
    limits: Vector, categories: I32, ratios: F32, n_categories: int, counts_rows: bool
) -> tuple[Vector, Vector, Vector]:
    """For each of eight limits, the g, h and rows of the categories whose ratios are at most that limit."""
    g = h = n_rows = broadcast(0, np.int32, 8)
    for i in range(n_categories):
        is_left = limits >= ratios[i]
        g += where(is_left, broadcast(categories[G + i], np.int32, 8), 0)
        h += where(is_left, broadcast(categories[H + i], np.int32, 8), 0)
        if counts_rows:
            n_rows += where(is_left, broadcast(categories[N_ROWS + i], np.int32, 8), 0)
    return g, h, n_rows


@kernel
def scan_subsets(job: BoostingJob, group: FeatureGroup, node: int, lane: int, scratch: ThreadScratch) -> int:
    """Leave one feature's best score and subset in the scratch. Return how many of its categories the node has."""
    categories = scratch.categories
    ratios = scratch.ratios
    n_categories = _list_categories(job, group, node, lane, categories)
    for i in range(n_categories):
        ratios[i] = categories[G + i] / categories[H + i]
    totals = totals_of(job, node)
    no_directions = broadcast(0.0, np.float32, 8)
    counts_rows = job.tree.counts_rows
    min_left = job.min_rows if counts_rows else 0
    max_left = int(job.tree.nodes[node].n_rows) - min_left
    best_score = -np.inf
    best_limit = 0.0
    for first in range(0, n_categories, 8):
        left_g, left_h, n_left = _sums_up_to(load(ratios, first, 8), categories, ratios, n_categories, counts_rows)
        is_category = lane_indices(np.int32, 8) < n_categories - first
        is_allowed = is_category & (n_left >= min_left) & (n_left <= max_left)
        scores = where(is_allowed, split_scores(totals, left_g, left_h, no_directions, job.is_constrained), -np.inf)
        top_score = largest(scores)
        if top_score > best_score:
            best_score = top_score
            best_limit = ratios[first + lowest_bit(bits(scores == top_score))]
    subset = 0
    for i in range(n_categories):
        subset |= int(ratios[i] <= best_limit) << categories[BIN + i]
    scratch.scores[lane] = best_score
    scratch.subsets[lane] = subset
    return n_categories


@kernel
def complete_subset_split(histogram: I32, n_bins: int, totals: NodeTotals, split: Split) -> None:
    """Fill in the split's rule and its left sums. `histogram` starts at the feature's first bin."""
    subset = split.subset
    left_g = 0
    left_h = 0
    empty_bins = 0  # A mask, like the subset.
    for bin_index in range(n_bins):
        # Branch-free: `is_left` is 0 or 1.
        is_left = (subset >> bin_index) & 1
        h = histogram[BIN_STRIDE * bin_index]
        left_h += is_left * h
        left_g += is_left * histogram[BIN_STRIDE * bin_index + 1]
        empty_bins |= int(h == 0) << bin_index
    # Bit 0 of each mask is the bin of missing values. Categories that the node lacks follow most of the other rows,
    # so that they do not inherit what a missing value means.
    missing_h = histogram[0]
    if 2 * (left_h - (subset & 1) * missing_h) >= totals.h - missing_h:
        subset |= empty_bins
    rule = SUBSET
    if not subset & 1:
        rule |= MISSING_RIGHT
    if not empty_bins & 1:
        rule |= MISSING_SEEN
    split.subset = subset
    split.rule = rule
    split.left_g = left_g
    split.left_h = left_h
