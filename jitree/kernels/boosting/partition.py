"""Partitioning a node's rows between its two children, shard by shard."""

import numpy as np

from jitree.kernels.boosting.state import (
    BINS,
    GROUP_SIZE,
    MAX_UNORDERED_BINS,
    BoostingJob,
    Split,
    count_leaves,
    group_of,
    row_ranges_of,
)
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import convert, lane_indices, store
from jitree.kernels.runtime.spans import I32, U8
from jitree.kernels.runtime.thread_team import part_of
from jitree.kernels.table.matrix import first_at_least
from jitree.kernels.tree.nodes import KIND, MISSING_RIGHT, SUBSET


@kernel
def tabulate_sides(split: Split, goes_right: U8) -> None:
    """Write a lookup table with 1 for each bin that goes right, so that one loop can partition by any kind of test."""
    if (split.rule & KIND) == SUBSET:
        for first_bin in range(0, MAX_UNORDERED_BINS, 8):
            in_subset = (split.subset >> (lane_indices(np.int64, 8) + first_bin)) & 1
            store(goes_right, first_bin, convert(in_subset == 0, np.uint8))
    else:
        for first_bin in range(0, BINS, 32):
            bins = lane_indices(np.uint8, 32) + first_bin
            store(goes_right, first_bin, convert(bins > split.cut, np.uint8))
    goes_right[0] = (split.rule & MISSING_RIGHT) != 0


@kernel
def _unpack_bins(job: BoostingJob, feature: int, first_row: int, end_row: int) -> None:
    """Fill a range of `RowData.unpacked_bins` from one feature of a sparse table."""
    table = job.sparse
    bins = job.rows.unpacked_bins
    entry_rows = table.entry_rows
    entry_bins = table.entry_bins
    bins[first_row:end_row] = table.zero_bins[feature]
    feature_end = table.feature_starts[feature + 1]
    start = first_at_least(entry_rows, table.feature_starts[feature], feature_end, first_row)
    for entry in range(start, first_at_least(entry_rows, start, feature_end, end_row)):
        bins[entry_rows[entry]] = entry_bins[entry]


@inline
def _bins_for(job: BoostingJob, feature: int, rows: I32) -> U8:
    """A feature's bins, by row. They are right at least for these ascending rows."""
    if job.is_sparse:
        if len(rows):
            _unpack_bins(job, feature, rows[0], rows[len(rows) - 1] + 1)
        return job.rows.unpacked_bins
    group = group_of(job, feature // GROUP_SIZE)
    return group.by_feature[(feature % GROUP_SIZE) * group.feature_stride :]


@kernel
def partition_list(job: BoostingJob, node: int, rows: I32, spare: I32) -> int:
    """Move the rows that a node sends left to the front of the list, and count them. Each side keeps its order."""
    goes_right = job.tree.goes_right[node * BINS :]
    bins = _bins_for(job, job.tree.splits[node].feature, rows)
    n_right = 0
    for i in range(len(rows)):
        # Branch-free: each row is written to the end of both sides, and only the side that it belongs to grows.
        row = rows[i]
        is_right = goes_right[bins[row]]
        rows[i - n_right] = row
        spare[n_right] = row
        n_right += is_right
    n_left = len(rows) - n_right
    rows[n_left:] = spare
    return n_left


@routine
def partition_rows(job: BoostingJob, part: int) -> None:
    """Partition the splitting node's sampled rows in one thread's shards.

    The grower may yet reject the split, so the node's row ranges stay as they are. Each shard's boundary between the
    two sides is noted as the start of the next free leaf index's range.
    """
    tree = job.tree
    rows = job.rows
    scratch = job.scratches[part]
    leaf_index = tree.nodes[tree.splitting_node].leaf_index
    free_index = count_leaves(tree)
    n_left = 0
    n_rows = 0
    first_shard, end_shard = part_of(job.team, part, rows.n_shards)
    for shard in range(first_shard, end_shard):
        ranges = row_ranges_of(job, shard)
        start, end = ranges[2 * leaf_index], ranges[2 * leaf_index + 1]
        n_left_in_shard = partition_list(job, tree.splitting_node, rows.order[start:end], scratch.spare_rows)
        ranges[2 * free_index] = start + n_left_in_shard
        n_left += n_left_in_shard
        n_rows += end - start
    scratch.n_left = n_left
    scratch.n_right = n_rows - n_left
