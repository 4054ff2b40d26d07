"""Taking binned rows through trees that were grown on other rows, as a fit on a cluster does.

The rows are taken a shard at a time through all the trees, so that a shard's bins and margins stay in the cache.
"""

from typing import Annotated, Any

import numpy as np

from jitree.kernels.boosting.gradients import multiclass_gradients, single_margin_gradients
from jitree.kernels.boosting.leaves import enforce_monotonicity
from jitree.kernels.boosting.replay import bins_of_side, move_side
from jitree.kernels.boosting.state import FINISHED_NODE, MAX_UNORDERED_BINS, TRAINING, BoostingJob, margin_offset
from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import broadcast, gather, load, store, where
from jitree.kernels.runtime.spans import F64, I32, I64, U8
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.tree.nodes import KIND, MISSING_RIGHT, SUBSET

SHARD_ROWS = 1024
MOST_BYTE_LEAVES = 256  # The leaves of a tree with no more can be numbered in a byte.
SUMS_AT_ONCE = 4  # One SIMD addition updates so many of a leaf's sums.


class GivenTrees(Struct):
    """Some rounds of trees, and the rows to take through them."""

    job: BoostingJob  # It has the rows and the loss. Nothing else in it is read.
    derive: Routine  # The routine of that name.
    bins: U8  # Shaped (features, rows).
    nodes: Annotated[np.ndarray, FINISHED_NODE]  # The trees, end to end.
    starts: I64  # Where each tree starts in `nodes`, and then where the last one ends.
    trees_per_round: int
    width: int  # How many margins one tree adds to: 1, or all.
    # For `add_trees`.
    values: F64  # Shaped (width, nodes).
    losses: F64  # After each round, the training rows' total loss and the held-out rows'. It may be empty.
    # For `sum_leaves`. A node has its gradient and hessian for each margin, then its weight and count, then padding.
    n_sums: int
    sums: F64
    terms: F64 = scratch_field("terms", SHARD_ROWS)  # What each of the shard's rows adds to those.
    # Scratch.
    ends: I32 = scratch_field(SHARD_ROWS)  # The node at which each of the shard's rows ends.
    leaves: U8 = scratch_field(SHARD_ROWS)  # The same, as the number of its leaf.
    leaf_of_node: I32 = scratch_field(2 * MOST_BYTE_LEAVES)
    node_of_leaf: I32 = scratch_field(MOST_BYTE_LEAVES)


@inline
def _right_bins(node: Any) -> int:
    """Return a subset test as a word with a bit set for each bin that goes right."""
    return (~node.test & -2) | np.int64((node.rule & MISSING_RIGHT) != 0)


@inline
def _move_by_subset(bins: U8, node: Any, leaves: U8, leaf: int, new_leaf: int) -> None:
    right_bins = _right_bins(node)
    for row in range(0, SHARD_ROWS, 32):
        own = load(leaves, row, 32)
        own_bins = load(bins, row, 32)
        byte = broadcast(0, np.uint8, 32)  # The byte of that word which has each row's bit.
        for first_bin in range(0, MAX_UNORDERED_BINS, 8):
            byte = where((own_bins & -8) == first_bin, right_bins >> first_bin, byte)
        goes_right = ((byte >> (own_bins & 7)) & 1) == 1
        store(leaves, row, where(goes_right & (own == leaf), new_leaf, own))


@kernel
def _split_all_rows(given: GivenTrees, tree: int, shard: int) -> None:
    """Fill `ends` for a small tree, by putting every test to every row, as `replay` does.

    The rows start in leaf 0. A split leaves its number to its left child, and moves the other rows to a new leaf.
    """
    nodes = given.nodes[given.starts[tree] : given.starts[tree + 1]]
    n_rows = margin_offset(given.job.rows, 1)
    leaves = given.leaves
    leaves[:SHARD_ROWS] = 0
    n_leaves = 1
    given.leaf_of_node[0] = 0
    for index in range(len(nodes)):
        node = nodes[index]
        leaf = given.leaf_of_node[index]
        if node.left_child < 0:
            given.node_of_leaf[leaf] = index
            continue
        given.leaf_of_node[node.left_child] = leaf
        given.leaf_of_node[node.left_child + 1] = n_leaves
        bins = given.bins[node.feature * n_rows + shard * SHARD_ROWS :]
        if (node.rule & KIND) == SUBSET:
            _move_by_subset(bins, node, leaves, leaf, n_leaves)
        else:
            move_side(bins, bins_of_side(node.test, node.rule, False), leaves, SHARD_ROWS, leaf, n_leaves)
        n_leaves += 1
    ends = given.ends
    node_of_leaf = given.node_of_leaf
    for row in range(SHARD_ROWS):
        ends[row] = node_of_leaf[leaves[row]]


@inline
def _goes_right(node: Any, bin_index: int) -> int:
    if (node.rule & KIND) == SUBSET:
        return (_right_bins(node) >> bin_index) & 1
    is_missing_right = (bin_index == 0) & ((node.rule & MISSING_RIGHT) != 0)
    return np.int64((bin_index > node.test) | is_missing_right)  # type: ignore[return-value]


@kernel
def _walk_each_row(given: GivenTrees, tree: int, shard: int) -> None:
    """Fill `ends` for a tree of any size."""
    nodes = given.nodes[given.starts[tree] :]
    n_rows = margin_offset(given.job.rows, 1)
    bins = given.bins[shard * SHARD_ROWS :]
    for row in range(SHARD_ROWS):
        index = 0
        while nodes[index].left_child >= 0:
            node = nodes[index]
            index = node.left_child + _goes_right(node, bins[node.feature * n_rows + row])
        given.ends[row] = index


@inline
def _find_ends(given: GivenTrees, tree: int, shard: int) -> None:
    if given.starts[tree + 1] - given.starts[tree] < 2 * MOST_BYTE_LEAVES:
        _split_all_rows(given, tree, shard)
    else:
        _walk_each_row(given, tree, shard)


@routine
def derive(given: GivenTrees, shard: int) -> None:
    """Compute a shard's gradients, hessians and losses from its margins."""
    if given.job.n_margins == 1:
        single_margin_gradients(given.job, shard)
    else:
        multiclass_gradients(given.job, shard)


@routine
def add_trees(given: GivenTrees, shard: int) -> None:
    """Add the trees' values to a shard's margins, and its losses after each round to any `losses`."""
    rows = given.job.rows
    ends = given.ends
    for tree in range(len(given.starts) - 1):
        _find_ends(given, tree, shard)
        place_in_round = tree % given.trees_per_round
        for own in range(given.width):
            values = given.values[own * len(given.nodes) + given.starts[tree] :]
            margins = rows.margins[margin_offset(rows, place_in_round + own) + shard * SHARD_ROWS :]
            for row in range(0, SHARD_ROWS, 4):
                store(margins, row, load(margins, row, 4) + gather(values, load(ends, row, 4)))
        if len(given.losses) and place_in_round == given.trees_per_round - 1:
            call(given.derive, given, shard)
            entry = 2 * (tree // given.trees_per_round)
            store(given.losses, entry, load(given.losses, entry, 2) + load(rows.loss_sums, 2 * shard, 2))


@kernel
def _list_terms(given: GivenTrees, first_margin: int, shard: int) -> None:
    """Fill `terms`, for the trees that add to the margins from this one on."""
    rows = given.job.rows
    first_row = shard * SHARD_ROWS
    n_sums = given.n_sums
    for own in range(given.width):
        start = margin_offset(rows, first_margin + own) + first_row
        gradients = rows.gradients[start:]
        hessians = rows.hessians[start:]
        terms = given.terms[2 * own :]
        for row in range(SHARD_ROWS):
            terms[row * n_sums] = gradients[row]
            terms[row * n_sums + 1] = hessians[row]
    terms = given.terms[2 * given.width :]
    for row in range(SHARD_ROWS):
        count = np.float64(rows.roles[first_row + row] == TRAINING)
        terms[row * n_sums] = count * rows.weights[first_row + row] if len(rows.weights) else count
        terms[row * n_sums + 1] = count


@inline
def _add_terms(given: GivenTrees, sums: F64, n_sums: int) -> None:
    ends = given.ends
    terms = given.terms
    for row in range(SHARD_ROWS):
        entry = ends[row] * n_sums
        for i in range(0, n_sums, SUMS_AT_ONCE):
            added = load(terms, row * n_sums + i, SUMS_AT_ONCE)
            store(sums, entry + i, load(sums, entry + i, SUMS_AT_ONCE) + added)


@routine
def sum_leaves(given: GivenTrees, shard: int) -> None:
    """Add a shard's training rows to the `sums` of their leaves. Every tree gets the same margins' gradients."""
    call(given.derive, given, shard)
    for place_in_round in range(given.trees_per_round):
        _list_terms(given, place_in_round, shard)
        for tree in range(place_in_round, len(given.starts) - 1, given.trees_per_round):
            _find_ends(given, tree, shard)
            sums = given.sums[given.starts[tree] * given.n_sums :]
            if given.n_sums == SUMS_AT_ONCE:  # Passing the constant removes the inner loop.
                _add_terms(given, sums, SUMS_AT_ONCE)
            else:
                _add_terms(given, sums, given.n_sums)


@routine
def clip_to_constraints(job: BoostingJob, unused: int) -> None:
    """Make the leaves of the job's tree, whose values Python has set, obey the monotonic constraints."""
    enforce_monotonicity(job)
