"""The structs that one run of boosting works on, and helpers that index their flat arrays.

Three terms recur in this folder:

- A *feature* is a binned feature: one way of sorting a column's values into bins. A column of categories may give
  several. Features are stored and searched in *groups* of eight, one to each lane of a SIMD vector.
- `g` and `h` are a gradient and a hessian that have been quantised to integers, or sums of such. A *pair* packs them
  into one int64, with h in the low half and g in the high, so that one addition sums both.
- A *leaf index* numbers the leaves of the tree under construction, and so selects a leaf's histogram and rows. When a
  leaf is split, its larger child inherits its index, and the smaller child takes the next free one.
"""

from typing import Annotated, Any

import numpy as np

from jitree.kernels.binary.frontier import Frontier
from jitree.kernels.boosting.sparse_state import SparseBins, SparseHistograms
from jitree.kernels.runtime.compile import Routine, inline
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F32, F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.thread_team import ThreadTeam

GROUP_SIZE = 8  # Features in a group.
GROUPS_PER_PANEL = 8  # A panel's groups are stored together. One row's bins in them are the size of a cache line.
BINS = 256  # The most bins that a feature can have. Bin 0 holds the missing values.
MAX_UNORDERED_BINS = 64  # The most bins of a feature whose subsets are searched: a subset is a 64-bit mask.
LEAF_BYTES = 2048  # The rows that replay.py takes at once. Their bins in several features fit in the L1 cache.

# A histogram holds a pair for each group, bin and feature, in that order. Read as int32s, a pair is h and then g, and
# the next bin of the same feature is this far on.
BIN_STRIDE = 2 * GROUP_SIZE

# A row's role in a run.
UNUSED = 0  # The row is padding, has no weight, or is on neither side of the fold.
TRAINING = 1
HELD_OUT = 2

SPLIT = np.dtype(
    [
        ("gain", np.float64),  # Any penalties have been subtracted.
        ("feature", np.int64),
        ("cut", np.int64),  # For an ordered feature: bins up to this one go left.
        ("subset", np.int64),  # For an unordered feature: the bins whose bits are set go left.
        ("rule", np.int64),  # The kind of test and the side of missing values, as in tree/nodes.py.
        ("left_g", np.int64),
        ("left_h", np.int64),
    ]
)

# A node of the tree under construction.
NODE = np.dtype(
    [
        ("left_child", np.int64),  # The right child is the next node. A leaf has -1.
        ("parent", np.int64),  # The root has -1.
        ("depth", np.int64),
        ("leaf_index", np.int64),
        ("g", np.int64),
        ("h", np.int64),
        ("lower", np.float64),  # Monotonic constraints keep the node's step between these two bounds.
        ("upper", np.float64),
        ("value", np.float64),  # The step, which is set once the tree has its shape.
        ("weight", np.float64),
        ("n_rows", np.float64),  # Rows of the sample while the tree grows; in a finished leaf, all its training rows.
    ]
)

# A node of a finished tree, as Python receives it.
FINISHED_NODE = np.dtype(
    [
        ("left_child", np.int32),
        ("feature", np.int32),
        ("rule", np.int32),
        ("n_rows", np.int32),
        ("test", np.int64),  # The split's `cut` or its `subset`, according to the rule.
        ("value", np.float64),
        ("weight", np.float64),
    ]
)

# In annotations, these stand for one record of SPLIT and of NODE.
Split = Any
Node = Any


class FeatureGroup(Struct):
    """The bins of up to eight features, stored twice: by row for histograms, and by feature for partitioning."""

    n_features: int
    by_row: I64  # One word for each row, with a byte for each feature.
    row_stride: int
    by_feature: U8
    feature_stride: int
    n_bins: int  # The most that any of the features has.
    histogram_offset: int  # Where the group's pairs start in a histogram.
    n_unordered_bins: I32  # For each feature, its number of bins if they have no order, and otherwise 0.
    directions: F32  # For each feature, its monotonic constraint: 1, -1, or 0 for none.


class Interactions(Struct):
    """Which features may be tested on one path of a tree. Each routine in interactions.py reads one of two forms."""

    # Those of one set. Set s has `set_features[set_starts[s] : set_starts[s + 1]]`, and likewise for a feature's sets,
    # which are ascending.
    set_starts: I32
    set_features: I32
    feature_starts: I32
    feature_sets: I32
    # Or any that come from at most `max_inputs` of the user's columns, which is 1 or 2.
    max_inputs: int
    sources: I32  # Two such columns for each feature. They are equal if it has one, and -1 if it is never allowed.


class RowData(Struct):
    """What a run knows of each row.

    The rows are divided into shards of equal size, which is a multiple of eight. The arrays are padded to whole shards.
    """

    n_shards: int
    shard_size: int
    roles: U8  # UNUSED, TRAINING or HELD_OUT.
    y: F64
    weights: F64  # This is empty if every weight is 1.
    margins: F64  # Shaped (margins, rows) or, under vector leaves, (rows, class lanes).
    probabilities: F32  # Only under vector leaves, and shaped as the margins.
    # These two are shaped (trees in a round, rows). They are weighted, and 0 unless the row is TRAINING.
    gradients: F32
    hessians: F32
    pairs: I64
    order: I32  # Row numbers. Each shard lists its sampled rows, leaf by leaf, and then its other rows that are in use.
    n_sampled: I32 = scratch_field("shards")
    n_used: I32 = scratch_field("shards")  # The sampled rows and those others together.
    leaf_indices: I32  # Each row's leaf. This shares memory with `pairs`, which a grown tree no longer needs.
    unpacked_bins: U8  # For a sparse table, the rows' bins in the feature that they are being partitioned by.
    # The rest are sums over each shard.
    loss_sums: F64 = scratch_field("shards", 2)  # Over the training rows, and over the held-out rows.
    abs_gradient_sums: F64 = scratch_field("shards", "trees_per_round")
    sample_sums: F64 = scratch_field("shards", 3)  # Of the sample's hessians, absolute gradients and squared gradients.
    root_pairs: I64 = scratch_field("shards")  # Of the sample's pairs.
    # Of the training rows' gradients, hessians and weights; their count.
    leaf_sums: F64 = scratch_field("shards", "leaves", 4)
    class_sums: F64 = scratch_field("shards", "leaves", 2, "class_lanes")  # Of each class's gradients and hessians.


class TreeUnderConstruction(Struct):
    n_nodes: int
    nodes: Annotated[np.ndarray, NODE] = scratch_field("nodes")
    splits: Annotated[np.ndarray, SPLIT] = scratch_field("nodes")  # Each node's best split.
    # For each node that has been split, 1 for each bin that it sends right.
    goes_right: U8 = scratch_field("nodes", BINS)
    frontier: Frontier  # The leaves that could be split, in a heap by gain.
    # Where each leaf's sampled rows start and end in `RowData.order`.
    row_ranges: I32 = scratch_field("shards", "leaves", 2)
    histograms: I64 = scratch_field("leaves", "histogram")
    # A histogram that counts rows, which is filled only when `counts_rows` is set.
    row_counts: I64 = scratch_field("histogram")
    sparse_histograms: SparseHistograms = scratch_field(1)  # A sparse table has these in place of those two.
    leaf_values: F64 = scratch_field("leaves")
    class_steps: F64 = scratch_field("leaves", "class_lanes")  # Vector leaves have these in place of `leaf_values`.
    # Under quantile loss, each training row's residual and weight, leaf by leaf.
    residuals: F64 = scratch_field("residuals", 2)
    # Where each leaf's residuals start. Item `max_leaves` is their total number.
    residual_starts: I32 = scratch_field("leaves")
    # The quantisation of this tree: g = gradient * g_scale, and h = hessian * h_scale. The next three use its units.
    g_scale: float
    h_scale: float
    l2: float
    min_h: int  # A side with less h than this cannot have enough rows.
    chance_gain: float  # What one free parameter of a split gains by chance alone: sum(g ** 2) / sum(h).
    # The leader sets the rest to tell the team what the current step works on.
    splitting_node: int  # The node whose rows are being partitioned.
    built_node: int  # The node whose histogram is built from its rows.
    derived_node: int  # Its sibling, whose histogram comes from histogram subtraction; -1 if there is none.
    counts_rows: bool  # The search counts the rows in each bin, so that each side gets at least `min_rows`.
    n_partial_histograms: int  # How many threads each summed some of the built node's rows; 0 if they share by feature.
    # Whether the built node, and the derived node, may test each feature.
    feature_is_drawn: U8 = scratch_field(2, "features")


class ThreadScratch(Struct):
    # The thread's best for the built node and the derived node.
    best_splits: Annotated[np.ndarray, SPLIT] = scratch_field(2)
    n_left: int  # How many rows the thread sent each way in the last partition.
    n_right: int
    spare_rows: I32 = scratch_field("shard_size")
    # Where each node's unsampled rows start and end in `RowData.order`.
    unsampled_ranges: I32 = scratch_field("nodes", 2)
    leaf_bytes: U8 = scratch_field(LEAF_BYTES)
    partial_histogram: I64 = scratch_field("histogram")
    direction: F32 = scratch_field("class_lanes")  # Of the sketch.
    # The best test for each feature of the group that is being searched, and its score.
    cuts: I32 = scratch_field(GROUP_SIZE)
    scores: F32 = scratch_field(GROUP_SIZE)
    subsets: I64 = scratch_field(GROUP_SIZE)
    # For random cuts: the running sums of that group's pairs, and of its counts of rows.
    running_pairs: I64 = scratch_field(BINS, GROUP_SIZE)
    running_counts: I64 = scratch_field(BINS, GROUP_SIZE)
    # The categories that are present in a node, for the search of subsets: their sums, and each one's g / h.
    categories: I32 = scratch_field(4, MAX_UNORDERED_BINS)
    ratios: F32 = scratch_field(MAX_UNORDERED_BINS)
    # The group of a sparse table that is being searched, with its histograms as a dense table would have them.
    unpacked_group: FeatureGroup = scratch_field(1)
    unpacked_histogram: I64 = scratch_field(BINS, GROUP_SIZE)
    unpacked_counts: I64 = scratch_field(BINS, GROUP_SIZE)


class BoostingRoutines(Struct):
    """The addresses of a tree's steps. Each field is named after the routine that it usually holds."""

    compute_gradients: Routine
    draw_sample: Routine
    quantise_gradients: Routine
    grow_tree: Routine
    partition_rows: Routine
    build_partial_histogram: Routine
    search_splits: Routine
    assign_leaves: Routine
    allow_features: Routine  # This is set only under interaction constraints.
    refit_leaves: Routine  # This is set only if a leaf is not one Newton step, but a quantile or a vector.
    # These two are set only under absolute and quantile loss.
    collect_residuals: Routine
    select_quantiles: Routine


class BoostingJob(Struct):
    team: ThreadTeam = scratch_field(1)
    rows: RowData = scratch_field(1)
    # The thread that leads the job lends it these two, for the length of a launch.
    scratches: list[ThreadScratch]  # One for each member of the team.
    tree: TreeUnderConstruction
    routines: BoostingRoutines
    # The features. Each margin has its own list of groups, because a target encoding differs from class to class.
    all_groups: list[FeatureGroup]
    n_groups: int  # For one margin.
    n_features: int  # For one margin.
    is_feature: U8  # For each lane of each of one margin's groups, whether it holds a feature.
    directions: F32  # And its monotonic constraint.
    histogram_size: int  # In pairs.
    is_sparse: bool  # The bins are then in `sparse`, and `all_groups` is empty.
    sparse: SparseBins
    n_sparse_histograms: int  # How many leaves of a sparse table keep their histograms.
    n_margins: int  # One for each class if there are more than two, and otherwise 1.
    trees_per_round: int  # One for each margin, or one with vector leaves.
    n_class_lanes: int  # Under vector leaves, the classes rounded up to a multiple of eight; otherwise 0.
    # The loss.
    formula: int  # One of the constants in gradients.py.
    shape: float  # The quantile's level, or Tweedie's power.
    max_unsupported_step: float  # Under quantile loss, a leaf steps further only as far as many of its rows lie.
    supporting_rows: I32  # How many those are, by the leaf's number of rows. The last is for all larger leaves too.
    n_training_rows: float
    min_hessian: float  # A lower bound on any training row's weighted hessian.
    # The hyperparameters.
    learning_rate: float
    rate_growth: float  # Each round adds this to the rate.
    max_step: float  # The most that one leaf may move a margin.
    l2: float
    max_leaves: int
    max_depth: int
    min_rows: int  # In a leaf.
    max_features: int  # How many features each node draws.
    sample_fraction: float  # The share of the training rows that a tree aims to draw.
    cuts_per_feature: int  # How many cuts of a feature a node tries; 0 means all.
    is_constrained: bool  # Some column has a monotonic constraint.
    interactions: Interactions
    # Progress.
    seed: int
    tree_number: int  # The current tree, counted from 0.
    tree_seed: int
    end_tree_number: int  # The launch stops before this tree.
    first_loss: float  # The total loss of the training rows before any tree.
    first_held_out_loss: float
    # The output of the current launch.
    finished_nodes: Annotated[np.ndarray, FINISHED_NODE]  # Its trees, end to end.
    n_finished_nodes: int
    finished_steps: F64  # The values of vector leaves, shaped (leaves, classes). It is empty if they are not wanted.
    n_finished_leaves: int
    tree_ends: I64  # Where each tree ends in `finished_nodes`.
    loss_history: F64  # After each tree, the total loss of the training rows and of the held-out rows.


@inline
def current_margin(job: BoostingJob) -> int:
    """Which line of the gradients and hessians the current tree is grown on."""
    return job.tree_number % job.trees_per_round


@inline
def encoded_class(job: BoostingJob) -> int:
    """The class whose target encodings the current tree may test: the one that it adds to, or that leads its sketch."""
    return job.tree_number % job.n_margins


@inline
def group_of(job: BoostingJob, group_index: int) -> FeatureGroup:
    """One of the current tree's groups of features."""
    return job.all_groups[encoded_class(job) * job.n_groups + group_index]


@inline
def histogram_of(job: BoostingJob, node: int) -> I64:
    return job.tree.histograms[job.tree.nodes[node].leaf_index * job.histogram_size :]


@inline
def may_split(job: BoostingJob, node: int) -> bool:
    """Whether a node is neither too deep nor too small to be split."""
    record = job.tree.nodes[node]
    return record.depth < job.max_depth and record.n_rows >= 2 * job.min_rows


@inline
def drawn_features(job: BoostingJob, which: int) -> U8:
    """The part of `feature_is_drawn` for the built node, if `which` is 0, or else for the derived node."""
    n_lanes = job.n_groups * GROUP_SIZE
    return job.tree.feature_is_drawn[which * n_lanes : (which + 1) * n_lanes]


@inline
def count_leaves(tree: TreeUnderConstruction) -> int:
    """The number of leaves so far, which is also the next free leaf index."""
    return (tree.n_nodes + 1) // 2


@inline
def leaves_per_shard(job: BoostingJob) -> int:
    """`max_leaves` rounded up to a multiple of eight, so that two shards' entries never share a cache line."""
    return (job.max_leaves + 7) & -8


@inline
def row_ranges_of(job: BoostingJob, shard: int) -> I32:
    """One shard's part of `row_ranges`: a start and an end for each leaf index."""
    return job.tree.row_ranges[2 * shard * leaves_per_shard(job) :]


@inline
def shard_bounds(rows: RowData, shard: int) -> tuple[int, int]:
    """The first row of a shard, and the row after its last."""
    return shard * rows.shard_size, (shard + 1) * rows.shard_size


@inline
def weight_of(rows: RowData, row: int) -> float:
    return rows.weights[row] if len(rows.weights) else 1.0


@inline
def margin_offset(rows: RowData, margin: int) -> int:
    """Where one margin's rows start in `margins`, `gradients` and `hessians`."""
    return margin * rows.n_shards * rows.shard_size


@inline
def sum_over_shards(job: BoostingJob, sums: F64, stride: int) -> float:
    """Add up one number from each shard, always in the same order. The numbers are `stride` apart."""
    total = 0.0
    for shard in range(job.rows.n_shards):
        total += sums[shard * stride]
    return total
