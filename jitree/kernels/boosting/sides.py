"""Parting a node's rows between its children, shard by shard."""

import numpy as np

from jitree.kernels.boosting.state import BINS, GROUP, Boosting, Split, bounds_of, group_of
from jitree.kernels.runtime.compile import kernel, routine
from jitree.kernels.runtime.simd import convert, counting, store
from jitree.kernels.runtime.spans import I32, U8
from jitree.kernels.runtime.thread_team import part_of
from jitree.kernels.tree.nodes import KIND, MISSING_RIGHT, SUBSET


@kernel
def tabulate(split: Split, goes_right: U8) -> None:
    """Write 1 for each bin that goes right, so that one loop serves every kind of test."""
    if split.rule & KIND == SUBSET:
        for own in range(0, 64, 8):
            store(goes_right, own, convert((split.subset >> counting(np.int64, 8) + own) & 1 == 0, np.uint8))
    else:
        for own in range(0, BINS, 32):
            store(goes_right, own, convert(counting(np.uint8, 32) + own > split.cut, np.uint8))
    goes_right[0] = split.rule & MISSING_RIGHT != 0


@kernel
def part_list(job: Boosting, node: int, rows: I32, spare: I32) -> int:
    """Put first the rows that the node sends left, and count them."""
    column = job.sapling.splits[node].column
    goes_right = job.sapling.goes_right[node * BINS :]
    group = group_of(job, column // GROUP)
    bins = group.by_column[column % GROUP * group.column_step :]
    n_right = 0
    for i in range(len(rows)):
        row = rows[i]
        side = goes_right[bins[row]]
        rows[i - n_right] = spare[n_right] = row
        n_right += side
    rows[len(rows) - n_right :] = spare
    return len(rows) - n_right


@routine
def part_rows(job: Boosting, part: int) -> None:
    """Part the parent's sample. Its slot's bounds stay as they were, and the next free slot's note the boundary."""
    sapling = job.sapling
    hand = job.hands[part]
    rows = job.rows
    slot = sapling.nodes[sapling.parent].slot
    free = (sapling.n_nodes + 1) // 2
    n_left = 0
    n_rows = 0
    first, last = part_of(job.crew, part, rows.n_shards)
    for shard in range(first, last):
        bounds = bounds_of(job, shard)
        start, end = bounds[2 * slot], bounds[2 * slot + 1]
        count = part_list(job, sapling.parent, rows.order[start:end], hand.spare_rows)
        bounds[2 * free] = start + count
        n_left = n_left + count
        n_rows = n_rows + end - start
    hand.n_left, hand.n_right = n_left, n_rows - n_left
