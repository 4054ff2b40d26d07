"""Writing a node into the sapling."""

import numpy as np

from jitree.kernels.binary.worker import LEAVES_AND_ENTRIES, UNRESOLVED, Sapling, Worker
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import fetch_add
from jitree.kernels.table.matrix import stored
from jitree.kernels.tree.nodes import UNDEFINED


@inline
def claim(sapling: Sapling, counter: int, amount: int) -> int:
    """Reserve room in the output arrays, and return where it starts."""
    if sapling.shared:
        return fetch_add(sapling.counters, counter, amount)
    start = sapling.counters[counter]
    sapling.counters[counter] = start + amount
    return start


@inline
def write_leaf(worker: Worker) -> None:
    sapling, node, n_entries = worker.sapling, worker.node, worker.n_entries
    claimed = claim(sapling, LEAVES_AND_ENTRIES, 1 << 32 | n_entries)
    leaf, start = claimed >> 32, claimed & 0xFFFFFFFF
    sapling.feature[node], sapling.threshold[node] = UNDEFINED, UNDEFINED
    sapling.link[node], sapling.rule[node] = ~leaf, 0
    sapling.leaf_rows[leaf], sapling.leaf_weight[leaf] = worker.n, worker.weight
    sparse = len(sapling.value_start) > 0
    if sparse:
        sapling.value_start[leaf], sapling.value_start[leaf + 1] = start, start + n_entries
    else:
        sapling.leaf_impurity[leaf] = worker.impurity
    entry = 0
    while entry < n_entries:
        sapling.value_amount[start + entry] = worker.value_amount[entry]
        if sparse:
            sapling.value_column[start + entry] = worker.value_column[entry]
        entry += 1
    worker.rows_done += worker.n


@inline
def midpoint(low: float, high: float) -> float:
    """Halfway between two values, kept strictly below the upper one. Everything known is below a missing value."""
    if np.isnan(high):
        return np.inf
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@kernel
def resolve_thresholds(worker: Worker) -> None:
    """Read the values on either side of the waiting cuts. In one loop, their cache misses overlap."""
    table, sapling, waiting = worker.plan.table, worker.sapling, worker.unresolved
    for entry in range(0, 3 * worker.n_unresolved, 3):
        node = waiting[entry]
        column = sapling.feature[node] * table.column_step
        low = stored(table, waiting[entry + 1] * table.row_step + column)
        sapling.threshold[node] = midpoint(low, stored(table, waiting[entry + 2] * table.row_step + column))
    worker.n_unresolved = 0


@inline
def threshold_between(worker: Worker, row_below: int, row_above: int) -> None:
    """Give the node a threshold between two rows of a dense table, by the time that the worker next stops."""
    if worker.n_unresolved == UNRESOLVED:
        resolve_thresholds(worker)
    entry, waiting = 3 * worker.n_unresolved, worker.unresolved
    waiting[entry], waiting[entry + 1], waiting[entry + 2] = worker.node, row_below, row_above
    worker.n_unresolved += 1


@inline
def left_is_heavier(worker: Worker) -> bool:
    return worker.left_weight > worker.weight * (0.5 + 1e-10)  # an even split stays even at any scale of weights
