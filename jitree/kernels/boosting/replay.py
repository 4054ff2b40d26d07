"""Finding every row's leaf by replaying a tree's splits, in the order in which they were made, on all the rows.

Split i gave its smaller side the leaf index i + 1. So a row takes that index if it has the parent's, and its bin is on
that side. This tests each row at every split, and not only on its path. It is still quicker than partitioning, because
a leaf index and a bin are bytes, of which a SIMD instruction handles 32 or more.
"""

import numpy as np

from jitree.kernels.boosting.state import BINS, GROUP_SIZE, LEAF_BYTES, BoostingJob, count_leaves, group_of
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.simd import convert, load, store, view, where
from jitree.kernels.runtime.spans import U8
from jitree.kernels.tree.nodes import KIND, MISSING_RIGHT, SUBSET

LANES = 64
SIGN_SHIFT = 128  # Adding this to a byte makes it, when read as signed, 128 less. That keeps the bytes' order.


@inline
def can_replay(job: BoostingJob) -> bool:
    """Whether the table is dense, the tree has only cuts, and its leaf indices fit in a byte."""
    tree = job.tree
    for child in range(1, tree.n_nodes, 2):
        if (tree.splits[tree.nodes[child].parent].rule & KIND) == SUBSET:
            return False
    return not job.is_sparse and count_leaves(tree) <= 256


@inline
def bins_of_side(cut: int, rule: int, is_left: bool) -> tuple[int, int]:
    """Return the first bin of one side of a cut, and its number of bins. They may wrap round to bin 0."""
    first_left = 1 if rule & MISSING_RIGHT else 0
    n_left = cut + 1 - first_left
    return (first_left, n_left) if is_left else (cut + 1, BINS - n_left)


@inline
def move_side(bins: U8, side: tuple[int, int], leaves: U8, n_rows: int, old_index: int, new_index: int) -> None:
    """Give the new leaf index to the rows that have the old one, and whose bins are on that side."""
    first_bin, n_bins = side
    for row in range(0, n_rows, LANES):
        is_on_side = view(load(bins, row, LANES) + (SIGN_SHIFT - first_bin), np.int8) < n_bins - SIGN_SHIFT
        indices = load(leaves, row, LANES)
        store(leaves, row, where(is_on_side & (indices == old_index), new_index, indices))


@inline
def _replay_split(job: BoostingJob, new_index: int, first_row: int, n_rows: int, leaves: U8) -> None:
    left = job.tree.nodes[2 * new_index - 1]
    split = job.tree.splits[left.parent]
    side = bins_of_side(split.cut, split.rule, left.leaf_index == new_index)
    group = group_of(job, split.feature // GROUP_SIZE)
    bins = group.by_feature[(split.feature % GROUP_SIZE) * group.feature_stride + first_row :]
    move_side(bins, side, leaves, n_rows, job.tree.nodes[left.parent].leaf_index, new_index)


@kernel
def replay_splits(job: BoostingJob, start: int, end: int, leaves: U8) -> None:
    """Set the leaf indices of a range of rows, a block at a time. `leaves` is scratch."""
    for first_row in range(start, end, LEAF_BYTES):
        n_rows = min(LEAF_BYTES, end - first_row)
        leaves[:LEAF_BYTES] = 0
        for new_index in range(1, count_leaves(job.tree)):
            _replay_split(job, new_index, first_row, n_rows, leaves)
        for row in range(0, n_rows, 8):
            store(job.rows.leaf_indices, first_row + row, convert(load(leaves, row, 8), np.int32))
