"""Finishing a tree: finding every row's leaf, setting the leaves' values, and writing the tree out.

Only a sample of the rows chose the splits, but all the training rows set the values.
"""

import numpy as np

from jitree.kernels.boosting.grower import pass_bounds_down, split_direction
from jitree.kernels.boosting.partition import partition_list
from jitree.kernels.boosting.replay import can_replay, replay_splits
from jitree.kernels.boosting.state import (
    TRAINING,
    BoostingJob,
    ThreadScratch,
    count_leaves,
    current_margin,
    leaves_per_shard,
    margin_offset,
    row_ranges_of,
    shard_bounds,
)
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import convert, interleaved, load, quarter, store
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.thread_team import part_of
from jitree.kernels.tree.nodes import KIND, SUBSET

N_SUMS = 4
GRADIENT, HESSIAN, WEIGHT, COUNT = range(N_SUMS)  # The order of one leaf's sums in `RowData.leaf_sums`.


@inline
def leaf_sums_of(job: BoostingJob, shard: int, leaf_index: int) -> F64:
    return job.rows.leaf_sums[N_SUMS * (shard * leaves_per_shard(job) + leaf_index) :]


@inline
def _label_rows(leaf_indices: I32, rows: I32, leaf_index: int) -> None:
    for i in range(len(rows)):
        leaf_indices[rows[i]] = leaf_index


@kernel
def _label_shard(job: BoostingJob, shard: int, scratch: ThreadScratch) -> None:
    """Set the leaf index of each of a shard's rows, for any tree.

    The sampled rows are already grouped by leaf. The others are partitioned here, node by node, in the same way.
    """
    rows = job.rows
    nodes = job.tree.nodes
    sampled = row_ranges_of(job, shard)  # By leaf index.
    unsampled = scratch.unsampled_ranges  # By node.
    shard_start, shard_end = shard_bounds(rows, shard)
    unsampled[0] = shard_start + rows.n_sampled[shard]
    unsampled[1] = shard_start + rows.n_used[shard]
    if rows.n_used[shard] < rows.shard_size:  # Unused rows reach no leaf, but SIMD loops read their indices too.
        rows.leaf_indices[shard_start:shard_end] = 0
    for node in range(job.tree.n_nodes):
        left_child = nodes[node].left_child
        leaf_index = nodes[node].leaf_index
        start, end = unsampled[2 * node], unsampled[2 * node + 1]
        if left_child >= 0:
            right_child = left_child + 1
            boundary = start + partition_list(job, node, rows.order[start:end], scratch.spare_rows)
            unsampled[2 * left_child] = start
            unsampled[2 * left_child + 1] = boundary
            unsampled[2 * right_child] = boundary
            unsampled[2 * right_child + 1] = end
        else:
            sampled_rows = rows.order[sampled[2 * leaf_index] : sampled[2 * leaf_index + 1]]
            _label_rows(rows.leaf_indices, sampled_rows, leaf_index)
            _label_rows(rows.leaf_indices, rows.order[start:end], leaf_index)


@kernel
def _sum_shard_by_leaf(job: BoostingJob, shard: int) -> None:
    """Fill a shard's `leaf_sums`, four rows at a time."""
    rows = job.rows
    offset = margin_offset(rows, current_margin(job))
    gradients = rows.gradients[offset:]
    hessians = rows.hessians[offset:]
    leaf_indices = rows.leaf_indices
    sums = leaf_sums_of(job, shard, 0)
    sums[: N_SUMS * count_leaves(job.tree)] = 0.0
    start, end = shard_bounds(rows, shard)
    for row in range(start, end, 4):
        is_training = convert(load(rows.roles, row, 4), np.int32) == TRAINING
        count = convert(convert(is_training, np.int32), np.float64)
        weight = count * load(rows.weights, row, 4) if len(rows.weights) else count
        gradient = convert(load(gradients, row, 4), np.float64)
        hessian = convert(load(hessians, row, 4), np.float64)
        # Transpose to (gradient, hessian, weight, count) for each row, so that one SIMD addition updates a leaf.
        by_row = interleaved(interleaved(gradient, weight), interleaved(hessian, count))
        for i in range(4):
            entry = N_SUMS * leaf_indices[row + i]
            store(sums, entry, load(sums, entry, N_SUMS) + quarter(by_row, i))


@inline
def assign_shard(job: BoostingJob, shard: int, scratch: ThreadScratch) -> None:
    """Find the leaf of each of a shard's rows, and sum the training rows by leaf."""
    if can_replay(job):
        start, end = shard_bounds(job.rows, shard)
        replay_splits(job, start, end, scratch.leaf_bytes)
    else:
        _label_shard(job, shard, scratch)
    _sum_shard_by_leaf(job, shard)


@routine
def assign_leaves(job: BoostingJob, part: int) -> None:
    first_shard, end_shard = part_of(job.team, part, job.rows.n_shards)
    for shard in range(first_shard, end_shard):
        assign_shard(job, shard, job.scratches[part])


@kernel
def take_newton_steps(job: BoostingJob) -> None:
    """Set each leaf's weight and number of rows, and give it the value -G / (H + l2)."""
    for node in range(job.tree.n_nodes):
        leaf = job.tree.nodes[node]
        if leaf.left_child >= 0:
            continue
        gradient = hessian = weight = n_rows = 0.0
        for shard in range(job.rows.n_shards):
            sums = leaf_sums_of(job, shard, leaf.leaf_index)
            gradient += sums[GRADIENT]
            hessian += sums[HESSIAN]
            weight += sums[WEIGHT]
            n_rows += sums[COUNT]
        leaf.value = -gradient / max(hessian + job.l2, 1e-300)
        leaf.weight = weight
        leaf.n_rows = n_rows


@kernel
def enforce_monotonicity(job: BoostingJob) -> None:
    """Clip the leaves' values to the constraints. They have changed since the search, so the bounds are found again."""
    nodes = job.tree.nodes
    n_nodes = job.tree.n_nodes
    # From the bottom up, give each inner node the weighted mean of its leaves' values.
    for node in range(n_nodes - 1, -1, -1):
        parent = nodes[node]
        if parent.left_child >= 0:
            left, right = nodes[parent.left_child], nodes[parent.left_child + 1]
            parent.weight = left.weight + right.weight
            parent.value = (left.weight * left.value + right.weight * right.value) / parent.weight
    # From the top down, pass the bounds on, and apply them at the leaves.
    for node in range(n_nodes):
        record = nodes[node]
        if record.left_child >= 0:
            left, right = nodes[record.left_child], nodes[record.left_child + 1]
            middle = min(max((left.value + right.value) / 2, record.lower), record.upper)
            pass_bounds_down(record, left, right, split_direction(job, node), middle)
        else:
            record.value = min(max(record.value, record.lower), record.upper)


@kernel
def finish_tree(job: BoostingJob) -> None:
    """Apply the learning rate and the limits to the leaves' values, and append the tree to the launch's output."""
    tree = job.tree
    for node in range(tree.n_nodes):
        record = tree.nodes[node]
        if record.left_child < 0:
            record.value = min(max(record.value * job.learning_rate, -job.max_step), job.max_step)
        else:
            record.value = 0.0
    if job.is_constrained:
        enforce_monotonicity(job)

    output = job.finished_nodes[job.n_finished_nodes :]
    for node in range(tree.n_nodes):
        record = tree.nodes[node]
        split = tree.splits[node]
        finished = output[node]
        finished.left_child = record.left_child
        finished.feature = split.feature
        finished.rule = split.rule
        finished.test = split.subset if (split.rule & KIND) == SUBSET else split.cut
        finished.value = record.value
        finished.weight = record.weight
        finished.n_rows = record.n_rows
        if record.left_child < 0:
            tree.leaf_values[record.leaf_index] = record.value
    job.n_finished_nodes += tree.n_nodes
