"""Nodes of a few rows, which are most of a deep tree.

A vector holds one row's codes in all the group's columns. Comparing every pair of rows gives the left sums of every cut
in every column, with no bins, no sort and no branches.
"""

import numpy as np

from jitree.kernels.binary.criteria.squared import balance
from jitree.kernels.binary.search.slots import open_slot
from jitree.kernels.binary.worker import GROUP, KEPT, Worker, after_key, beats, take
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.lanes import (
    Lanes,
    bits,
    convert,
    counting,
    gather,
    largest,
    load,
    maximum,
    minimum,
    repeated,
    store,
    where,
)
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import COARSE, MISSING, UNORDERED


@inline
def _gather_rows(worker: Worker, columns: Lanes, keys: I32) -> tuple[Lanes, Lanes]:
    plan, rows = worker.plan, worker.rows
    offsets = convert(columns, np.int64) * plan.column_step
    lowest, highest = repeated(MISSING, np.int32, 8), repeated(0, np.int32, 8)
    for i in range(worker.n):
        found = convert(gather(plan.codes[rows[i] * plan.row_step :], offsets), np.int32)
        store(keys, GROUP * i, found)
        lowest, highest = minimum(lowest, found), maximum(highest, found)
    return lowest, highest


@inline
def _score_cuts(worker: Worker, keys: I32) -> tuple[Lanes, Lanes]:
    """Store the gain and left weight of the cut after each row. Return each column's best, and whether keys tie."""
    n, residuals, weight, min_leaf = worker.n, worker.residuals, worker.weight, worker.plan.min_leaf
    best, count_sum = repeated(-np.inf, np.float64, 8), repeated(0, np.int32, 8)
    for i in range(n):
        own, count = load(keys, GROUP * i, 8), repeated(0, np.int32, 8)
        left = sums = repeated(0.0, np.float64, 8)
        for j in range(n):
            goes_left = load(keys, GROUP * j, 8) <= own
            left = where(goes_left, left + residuals[2 * j], left)
            sums = where(goes_left, sums + residuals[2 * j + 1], sums)
            count = where(goes_left, count + 1, count)
        heavy_enough = maximum(minimum(left, weight - left), 0.0) >= worker.sapling.min_weight_leaf
        allowed = (count >= min_leaf) & (count <= n - min_leaf) & heavy_enough
        gains = where(allowed, sums * sums * weight / balance(left, weight), -np.inf)
        store(worker.gains, 2 * GROUP * i, gains)
        store(worker.gains, 2 * GROUP * i + GROUP, left)
        best, count_sum = maximum(gains, best), count_sum + count
    return best, count_sum != n * (n + 1) >> 1


@inline
def _offer_column(worker: Worker, keys: I32, lane: int, gain: float) -> None:
    place = worker.group_start + lane
    if not beats(worker, gain, 2 * place, 0):
        return
    slot, needed = worker.slots[KEPT], gain - worker.tolerance
    open_slot(worker, slot, place)
    first = MISSING << 8
    for i in range(worker.n):
        key = slot.keys[i] = keys[GROUP * i + lane]
        first = min(first, key << 8 | i if worker.gains[2 * GROUP * i + lane] >= needed else first)
    take(worker, gain, KEPT, after_key(first >> 8), -1, worker.gains[2 * GROUP * (first & 0xFF) + GROUP + lane])


@routine
def search_tiny(worker: Worker, unused: int) -> None:
    """Search the group's plain columns, and leave those that need slots in `left_over`."""
    keys, wanted = worker.tiny_keys, counting(np.int32, 8) < worker.group_end - worker.group_start
    columns = where(wanted, load(worker.columns, worker.group_start, 8), 0)
    traits = convert(gather(worker.plan.traits, columns), np.int32)
    lowest, highest = _gather_rows(worker, columns, keys)
    best, keys_tie = _score_cuts(worker, keys)
    varies = wanted & (lowest != highest)
    needs_order = (highest == MISSING) | ((traits & UNORDERED) != 0)
    hard = (varies & needs_order) | (wanted & keys_tie & ((traits & COARSE) != 0))
    worker.left_over = bits(hard)
    worker.saw_variation |= bits(varies) != 0
    best = where(hard, -np.inf, where(wanted, best, -np.inf))
    gain = largest(best)
    if gain > -np.inf:
        _offer_column(worker, keys, lowest_bit(bits(best >= gain - worker.tolerance)), gain)
