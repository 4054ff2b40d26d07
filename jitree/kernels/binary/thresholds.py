"""Thresholds, which lie halfway between the values on either side of a cut, and are read from the table in batches.

The dense search knows only codes, and reading two values from the table misses the cache twice. So the search only
notes the two rows in its `BestSplit`. `grower.commit_split` queues them, since only then is the split final, and
`pool.work` reads a whole queue in one loop, where the cache misses overlap.
"""

import numpy as np

from jitree.kernels.binary.tree_buffer import TreeBuffer
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored

MOST_QUEUED = 256


class ThresholdQueue(Struct):
    count: int
    entries: I32 = scratch_field(3, MOST_QUEUED)  # (node, row below, row above) for each split


@inline
def midpoint(low: float, high: float) -> float:
    """Return a threshold halfway between two values, and strictly below the upper one.

    If the upper one is missing, return infinity, which sends every known value left.
    """
    if np.isnan(high):
        return np.inf
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@inline
def queue_threshold(queue: ThresholdQueue, node: int, row_below: int, row_above: int) -> None:
    """Queue a split, unless `row_below` is -1. It is branch-free: the entry is always written, but not counted then."""
    entry = queue.entries[3 * queue.count :]
    entry[0] = node
    entry[1] = row_below
    entry[2] = row_above
    queue.count += row_below >= 0


@inline
def read_threshold(tree: TreeBuffer, table: Matrix, node: int, row_below: int, row_above: int) -> None:
    """Set a node's threshold from two rows' values in its column."""
    column_start = tree.feature[node] * table.column_step
    low = stored(table, row_below * table.row_step + column_start)
    high = stored(table, row_above * table.row_step + column_start)
    tree.threshold[node] = midpoint(low, high)


@inline
def read_thresholds(queue: ThresholdQueue, tree: TreeBuffer, table: Matrix) -> None:
    """Set the thresholds of all the queued splits, and empty the queue."""
    entries = queue.entries
    for k in range(0, 3 * queue.count, 3):
        read_threshold(tree, table, entries[k], entries[k + 1], entries[k + 2])
    queue.count = 0
