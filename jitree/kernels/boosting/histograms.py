"""Building histograms, which sum a node's pairs of g and h for each bin of each feature.

Only the smaller of two children is built from its rows. The larger gets its histogram by histogram subtraction: its
parent's minus its sibling's. One group's part of a histogram takes at most 16 KB, and so stays in the L1 cache.
"""

import numpy as np

from jitree.kernels.boosting.state import GROUP_SIZE, BoostingJob, FeatureGroup, group_of, histogram_of, row_ranges_of
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import broadcast, load, store
from jitree.kernels.runtime.spans import I32, I64, prefetch
from jitree.kernels.runtime.thread_team import part_of

PREFETCH_DISTANCE = 24  # In rows. `RowData.order` is padded, so it can be read this far past its end.
MIN_BATCH_ROWS = 2048  # This many rows repay bringing a group's part of the histogram into cache.


@inline
def _entry_of(word: int, lane: int) -> int:
    """Where a row adds to its group's histogram, for one feature. `word` holds the row's eight bins."""
    bin_index = (word >> (8 * lane)) & 255
    return bin_index * GROUP_SIZE + lane


@inline
def _add_rows(
    group: FeatureGroup, order: I32, start: int, end: int, pairs: I64, histogram: I64, n_features: int
) -> None:
    words = group.by_row
    stride = group.row_stride
    for i in range(start, end):
        row = order[i]
        later_row = order[i + PREFETCH_DISTANCE]
        prefetch(words, later_row * stride)
        prefetch(pairs, later_row)
        word = words[row * stride]
        pair = pairs[row]
        for lane in range(GROUP_SIZE):  # A loop of constant length is unrolled.
            if lane < n_features:
                histogram[_entry_of(word, lane)] += pair


@inline
def _count_rows(group: FeatureGroup, order: I32, start: int, end: int, histogram: I64) -> None:
    words = group.by_row
    stride = group.row_stride
    for i in range(start, end):
        word = words[order[i] * stride]
        for lane in range(GROUP_SIZE):
            histogram[_entry_of(word, lane)] += 1


@kernel
def _add_shards(
    job: BoostingJob, group: FeatureGroup, leaf_index: int, first_shard: int, end_shard: int, histogram: I64
) -> None:
    """Add a leaf's rows in some shards to one group's part of a histogram."""
    order = job.rows.order
    pairs = job.rows.pairs
    for shard in range(first_shard, end_shard):
        ranges = row_ranges_of(job, shard)
        start, end = ranges[2 * leaf_index], ranges[2 * leaf_index + 1]
        if job.tree.counts_rows:
            _count_rows(group, order, start, end, histogram)
        elif group.n_features == GROUP_SIZE:  # Passing the constant gives a full group a loop with no tests in it.
            _add_rows(group, order, start, end, pairs, histogram, GROUP_SIZE)
        else:
            _add_rows(group, order, start, end, pairs, histogram, group.n_features)


@kernel
def build_histogram(job: BoostingJob, groups: tuple[int, int], shards: tuple[int, int], histogram: I64) -> None:
    """Sum the built node's rows in a range of shards, for a range of groups.

    The shards are taken in batches, and every group handles a batch while its rows are in cache.
    """
    leaf_index = job.tree.nodes[job.tree.built_node].leaf_index
    first_group, end_group = groups
    first_shard, end_shard = shards
    batch_start = first_shard
    while batch_start < end_shard:
        batch_end = batch_start
        n_rows = 0
        while batch_end < end_shard and n_rows < MIN_BATCH_ROWS:
            ranges = row_ranges_of(job, batch_end)
            n_rows += ranges[2 * leaf_index + 1] - ranges[2 * leaf_index]
            batch_end += 1
        for group_index in range(first_group, end_group):
            group = group_of(job, group_index)
            group_histogram = histogram[group.histogram_offset :]
            if batch_start == first_shard:
                for entry in range(0, group.n_bins * GROUP_SIZE, GROUP_SIZE):
                    store(group_histogram, entry, broadcast(0, np.int64, GROUP_SIZE))
            _add_shards(job, group, leaf_index, batch_start, batch_end, group_histogram)
        batch_start = batch_end


@inline
def histogram_to_build(job: BoostingJob) -> I64:
    """The built node's histogram of pairs or, in a search that counts rows, the histogram of counts."""
    return job.tree.row_counts if job.tree.counts_rows else histogram_of(job, job.tree.built_node)


@routine
def build_partial_histogram(job: BoostingJob, part: int) -> None:
    """Sum one thread's share of a large node's rows, for every group. Part 0 writes straight to the final histogram."""
    histogram = job.scratches[part].partial_histogram if part else histogram_to_build(job)
    build_histogram(job, (0, job.n_groups), part_of(job.team, part, job.rows.n_shards), histogram)


@kernel
def finish_histograms(job: BoostingJob, group: FeatureGroup) -> None:
    """For one group, add any partial histograms to the built node's, and then derive its sibling's."""
    tree = job.tree
    built = histogram_to_build(job)
    entries = range(group.histogram_offset, group.histogram_offset + group.n_bins * GROUP_SIZE, GROUP_SIZE)
    for part in range(1, tree.n_partial_histograms):
        partial = job.scratches[part].partial_histogram
        for entry in entries:
            store(built, entry, load(built, entry, GROUP_SIZE) + load(partial, entry, GROUP_SIZE))
    if tree.derived_node >= 0:
        # Histogram subtraction, in place: the derived node has inherited its parent's histogram.
        derived = histogram_of(job, tree.derived_node)
        for entry in entries:
            store(derived, entry, load(derived, entry, GROUP_SIZE) - load(built, entry, GROUP_SIZE))
