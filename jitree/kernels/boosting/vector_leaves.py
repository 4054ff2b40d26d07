"""The leaves of a tree that serves all the classes. Each takes a Newton step for every class, from all its rows."""

import numpy as np

from jitree.kernels.boosting.leaves import assign_shard
from jitree.kernels.boosting.state import TRAINING, BoostingJob, count_leaves, leaves_per_shard, shard_bounds, weight_of
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import broadcast, convert, load, store
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.thread_team import part_of


@inline
def _class_sums_of(job: BoostingJob, shard: int, leaf_index: int) -> F64:
    """A leaf's sums in one shard: `n_class_lanes` of gradients, and then as many of hessians."""
    return job.rows.class_sums[2 * job.n_class_lanes * (shard * leaves_per_shard(job) + leaf_index) :]


@kernel
def _sum_classes_by_leaf(job: BoostingJob, shard: int) -> None:
    """A class's gradient is p, less 1 if it is the row's own. Its hessian is p (1 - p)."""
    rows = job.rows
    n_lanes = job.n_class_lanes
    shard_sums = _class_sums_of(job, shard, 0)
    shard_sums[: 2 * n_lanes * count_leaves(job.tree)] = 0.0
    start, end = shard_bounds(rows, shard)
    for row in range(start, end):
        if rows.roles[row] != TRAINING:
            continue
        sums = shard_sums[2 * n_lanes * rows.leaf_indices[row] :]
        weight = weight_of(rows, row)
        for code in range(0, n_lanes, 4):
            probabilities = convert(load(rows.probabilities, row * n_lanes + code, 4), np.float64)
            weighted = probabilities * weight
            store(sums, code, load(sums, code, 4) + weighted)
            store(sums, n_lanes + code, load(sums, n_lanes + code, 4) + weighted * (1.0 - probabilities))
        sums[int(rows.y[row])] -= weight


@routine
def assign_vector_leaves(job: BoostingJob, part: int) -> None:
    """Do as `assign_leaves`, and also sum every class's derivatives by leaf."""
    first_shard, end_shard = part_of(job.team, part, job.rows.n_shards)
    for shard in range(first_shard, end_shard):
        assign_shard(job, shard, job.scratches[part])
        _sum_classes_by_leaf(job, shard)


@inline
def _set_steps(job: BoostingJob, leaf_index: int, steps: F64) -> None:
    n_lanes = job.n_class_lanes
    for code in range(0, n_lanes, 4):
        gradients = hessians = broadcast(0.0, np.float64, 4)
        for shard in range(job.rows.n_shards):
            sums = _class_sums_of(job, shard, leaf_index)
            gradients += load(sums, code, 4)
            hessians += load(sums, n_lanes + code, 4)
        shrunk_steps = gradients * -job.learning_rate / max(hessians + job.l2, 1e-300)
        store(steps, code, min(max(shrunk_steps, -job.max_step), job.max_step))


@routine
def take_class_steps(job: BoostingJob, unused: int) -> None:
    """Fill `class_steps`, and append the leaves' steps to the launch's output if it keeps them."""
    tree = job.tree
    n_classes = job.n_margins
    for node in range(tree.n_nodes):
        leaf = tree.nodes[node]
        if leaf.left_child >= 0:
            continue
        steps = tree.class_steps[leaf.leaf_index * job.n_class_lanes :]
        _set_steps(job, leaf.leaf_index, steps)
        if len(job.finished_steps):
            first = job.n_finished_leaves * n_classes
            job.finished_steps[first : first + n_classes] = steps
            job.n_finished_leaves += 1
