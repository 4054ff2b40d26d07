"""Thresholds, which lie halfway between the values on either side of a cut.

The dense search knows only codes, and reading two values from the table misses the cache twice. So it leaves the two
rows in its `BestSplit`. `grower.branch` queues them, since only then is the split final, and `pool.work` reads a whole
queue in one loop, where the misses overlap.
"""

import numpy as np

from jitree.kernels.binary.tree_buffer import TreeBuffer
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, stored

MOST_QUEUED = 256


class ThresholdQueue(Struct):
    count: int
    entries: I32 = room(3, MOST_QUEUED)  # (node, row below, row above)


@inline
def midpoint(low: float, high: float) -> float:
    """Halfway between two values, kept strictly below the upper one. Everything known is below a missing value."""
    if np.isnan(high):
        return np.inf
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@inline
def read_threshold(tree: TreeBuffer, table: Matrix, node: int, row_below: int, row_above: int) -> None:
    column = tree.feature[node] * table.column_step
    low = stored(table, row_below * table.row_step + column)
    high = stored(table, row_above * table.row_step + column)
    tree.threshold[node] = midpoint(low, high)


@inline
def read_thresholds(queue: ThresholdQueue, tree: TreeBuffer, table: Matrix) -> None:
    entries = queue.entries
    for k in range(0, 3 * queue.count, 3):
        read_threshold(tree, table, entries[k], entries[k + 1], entries[k + 2])
    queue.count = 0
