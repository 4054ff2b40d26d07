"""Growing one tree leaf-wise (best-first): split the leaf that gains most, until there are enough leaves.

The team's leader runs this code, and shares out the partitions and the searches.
"""

import numpy as np

from jitree.kernels.binary.frontier import pop, push
from jitree.kernels.boosting.feature_draw import draw_features
from jitree.kernels.boosting.gains import bounded_step, totals_of
from jitree.kernels.boosting.partition import tabulate_sides
from jitree.kernels.boosting.sparse_slots import prepare_sparse_search
from jitree.kernels.boosting.state import (
    BINS,
    GROUP_SIZE,
    GROUPS_PER_PANEL,
    BoostingJob,
    Node,
    count_leaves,
    row_ranges_of,
)
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.thread_team import run_step
from jitree.kernels.runtime.words import choose

# The least work that is worth handing to another thread.
ROWS_PER_PARTITION_PART = 1024
VISITS_PER_SEARCH_PART = 512  # A visit handles one row or one bin, in one group.
ROWS_PER_PARTIAL_HISTOGRAM = 4096


@inline
def _push_best_split(job: BoostingJob, node: int, which: int) -> None:
    """Put a node on the frontier with the best of the threads' `best_splits[which]`, if that gains anything."""
    tree = job.tree
    best = job.scratches[0].best_splits[which]
    for part in range(1, job.team.n_parts):
        candidate = job.scratches[part].best_splits[which]
        if candidate.gain > best.gain:
            best = candidate
    if best.gain > 0:
        tree.splits[node] = best
        tree.frontier.gains[node] = best.gain
        push(tree.frontier, node)


@inline
def _prepare_dense_search(job: BoostingJob) -> int:
    """Have the team sum a large node's rows, if that is best. Return how many threads the search can keep busy."""
    tree = job.tree
    team = job.team
    tree.n_partial_histograms = 0
    # Threads usually share a histogram by features. With less than a panel each, they would read the same cache lines,
    # so they share a large node by rows instead.
    n_rows = int(tree.nodes[tree.built_node].n_rows)
    is_large = n_rows >= 2 * ROWS_PER_PARTIAL_HISTOGRAM
    if team.size > 1 and is_large and job.n_groups < GROUPS_PER_PANEL * team.size:
        n_parts = min(n_rows // ROWS_PER_PARTIAL_HISTOGRAM, job.rows.n_shards)
        run_step(team, job.routines.build_partial_histogram, job, n_parts)
        tree.n_partial_histograms = team.n_parts

    bin_visits = job.histogram_size // (GROUP_SIZE // 2)  # Each group's bins are scanned for two nodes.
    visits = n_rows * job.n_groups + bin_visits
    return min(job.n_groups, visits // VISITS_PER_SEARCH_PART)


@kernel
def _find_splits(job: BoostingJob, built_node: int, derived_node: int, counts_rows: bool) -> None:
    """Find the best splits of a node and of its sibling, if that is not -1, and put the nodes on the frontier."""
    tree = job.tree
    tree.built_node = built_node
    tree.derived_node = derived_node
    tree.counts_rows = counts_rows
    nodes = (built_node, derived_node)
    n_nodes = 2 if derived_node >= 0 else 1
    for which in range(n_nodes):
        draw_features(job, nodes[which], which)
    n_parts = prepare_sparse_search(job) if job.is_sparse else _prepare_dense_search(job)
    run_step(job.team, job.routines.search_splits, job, n_parts)
    for which in range(n_nodes):
        _push_best_split(job, nodes[which], which)


@inline
def _start_leaf(leaf: Node, depth: int, leaf_index: int, g: int, h: int, n_rows: int) -> None:
    leaf.left_child = -1
    leaf.depth = depth
    leaf.leaf_index = leaf_index
    leaf.g = g
    leaf.h = h
    leaf.n_rows = n_rows


@inline
def split_direction(job: BoostingJob, node: int) -> float:
    """The monotonic constraint on the feature that a node tests: 1, -1, or 0 for none."""
    return job.directions[job.tree.splits[node].feature]


@inline
def pass_bounds_down(parent: Node, left: Node, right: Node, direction: float, middle: float) -> None:
    """Give children their parent's bounds. A constrained split also keeps them on either side of `middle`."""
    left.lower = right.lower = parent.lower
    left.upper = right.upper = parent.upper
    if direction > 0:
        left.upper = right.lower = middle
    elif direction < 0:
        left.lower = right.upper = middle


@inline
def _divide_row_ranges(job: BoostingJob, parent_index: int, free_index: int, left_index: int, right_index: int) -> None:
    """Divide a leaf's rows at the boundaries that `partition_rows` noted under the free leaf index."""
    for shard in range(job.rows.n_shards):
        ranges = row_ranges_of(job, shard)
        start = ranges[2 * parent_index]
        boundary = ranges[2 * free_index]
        end = ranges[2 * parent_index + 1]
        ranges[2 * left_index] = start
        ranges[2 * left_index + 1] = boundary
        ranges[2 * right_index] = boundary
        ranges[2 * right_index + 1] = end


@kernel
def _add_children(job: BoostingJob, node: int, n_left: int, n_right: int) -> None:
    """Give two children to a leaf whose rows have just been partitioned."""
    tree = job.tree
    parent = tree.nodes[node]
    split = tree.splits[node]
    # The larger child inherits the parent's leaf index, and with it the histogram to subtract from.
    free_index = count_leaves(tree)
    left_index = choose(n_left < n_right, free_index, parent.leaf_index)
    right_index = choose(n_left < n_right, parent.leaf_index, free_index)
    _divide_row_ranges(job, parent.leaf_index, free_index, left_index, right_index)

    left_child = tree.n_nodes
    left, right = tree.nodes[left_child], tree.nodes[left_child + 1]
    _start_leaf(left, parent.depth + 1, left_index, split.left_g, split.left_h, n_left)
    _start_leaf(right, parent.depth + 1, right_index, parent.g - split.left_g, parent.h - split.left_h, n_right)
    left.parent = right.parent = node
    totals = totals_of(job, node)
    middle = (bounded_step(totals, left.g, left.h) + bounded_step(totals, right.g, right.h)) / 2
    pass_bounds_down(parent, left, right, split_direction(job, node), middle)
    parent.left_child = left_child
    tree.n_nodes = left_child + 2


@kernel
def _start_tree(job: BoostingJob) -> None:
    """Make the tree a single leaf, with the leaf index 0, that holds the whole sample."""
    rows = job.rows
    n_rows = 0
    pair = 0
    for shard in range(rows.n_shards):
        ranges = row_ranges_of(job, shard)
        start = shard * rows.shard_size
        n_sampled = rows.n_sampled[shard]
        ranges[0] = start
        ranges[1] = start + n_sampled
        n_rows += n_sampled
        pair += rows.root_pairs[shard]
    g = pair >> 32
    h = pair & 0xFFFFFFFF
    root = job.tree.nodes[0]
    _start_leaf(root, 0, 0, g, h, n_rows)
    root.parent = -1
    root.lower = -np.inf
    root.upper = np.inf
    job.tree.n_nodes = 1
    job.tree.frontier.size = 0


@inline
def _partition(job: BoostingJob, node: int) -> tuple[int, int]:
    """Have the team partition a node's sampled rows by its best split. Return how many go left, and how many right."""
    tree = job.tree
    tree.splitting_node = node
    tabulate_sides(tree.splits[node], tree.goes_right[node * BINS :])
    n_parts = min(int(tree.nodes[node].n_rows) // ROWS_PER_PARTITION_PART, job.rows.n_shards)
    run_step(job.team, job.routines.partition_rows, job, n_parts)
    n_left = n_right = 0
    for part in range(job.team.n_parts):
        n_left += job.scratches[part].n_left
        n_right += job.scratches[part].n_right
    return n_left, n_right


@routine
def grow_tree(job: BoostingJob, unused: int) -> None:
    """Choose the tree's splits. Its leaves get their values later."""
    tree = job.tree
    max_nodes = 2 * job.max_leaves - 1
    _start_tree(job)
    _find_splits(job, 0, -1, False)
    while tree.frontier.size and tree.n_nodes < max_nodes:
        node = pop(tree.frontier)
        n_left, n_right = _partition(job, node)
        if min(n_left, n_right) < job.min_rows:
            # Histograms do not count rows, so a split may leave too few on a side. Search again, this time with counts.
            _find_splits(job, node, -1, True)
            continue
        _add_children(job, node, n_left, n_right)
        a_child_may_split = tree.nodes[node].depth + 1 < job.max_depth and max(n_left, n_right) >= 2 * job.min_rows
        if a_child_may_split and tree.n_nodes < max_nodes:
            left, right = tree.n_nodes - 2, tree.n_nodes - 1
            smaller_child = choose(n_left < n_right, left, right)
            larger_child = choose(n_left < n_right, right, left)
            _find_splits(job, smaller_child, larger_child, False)
