"""Nodes of a few rows, which are most of a deep tree.

A vector holds one row's codes in all the group's columns. Comparing every pair of rows gives the left sums of every cut
in every column, with no bins, no sort and no branches.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.criteria.formulas import residual_gain
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.histogram import SearchScratch
from jitree.kernels.binary.search.slots import GROUP, KEPT, Slot, after_key, open_slot
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.lanes import Lanes, bits, convert, counting, gather, largest, load, repeated, store, where
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import COARSE, MISSING, UNORDERED


@inline
def _gather_rows(node: Node, columns: Lanes, keys: I32) -> tuple[Lanes, Lanes]:
    codes, step, rows = node.table.codes, node.table.row_step, node.rows
    offsets = convert(columns, np.int64) * node.table.column_step
    lowest, highest = repeated(MISSING, np.int32, 8), repeated(0, np.int32, 8)
    for i in range(node.n):
        found = convert(gather(codes[rows[i] * step :], offsets), np.int32)
        store(keys, GROUP * i, found)
        lowest, highest = min(lowest, found), max(highest, found)
    return lowest, highest


@inline
def _score_cuts(node: Node, scratch: SearchScratch) -> tuple[Lanes, Lanes]:
    """Store the gain and left weight of the cut after each row. Return each column's best, and whether keys tie."""
    n, residuals, weight, keys = node.n, node.residuals, node.weight, scratch.tiny_keys
    min_leaf, lightest = node.limits.min_leaf, node.limits.min_weight_leaf
    highest, count_sum = repeated(-np.inf, np.float64, 8), repeated(0, np.int32, 8)
    for i in range(n):
        own, count = load(keys, GROUP * i, 8), repeated(0, np.int32, 8)
        left = sums = repeated(0.0, np.float64, 8)
        for j in range(n):
            goes_left = load(keys, GROUP * j, 8) <= own
            left = where(goes_left, left + residuals[2 * j], left)
            sums = where(goes_left, sums + residuals[2 * j + 1], sums)
            count = where(goes_left, count + 1, count)
        heavy_enough = max(0.0, min(weight - left, left)) >= lightest
        allowed = (count >= min_leaf) & (count <= n - min_leaf) & heavy_enough
        gains = where(allowed, residual_gain(left, sums, weight), -np.inf)
        store(scratch.tiny_gains, GROUP * i, gains)
        store(scratch.tiny_weights, GROUP * i, left)
        highest, count_sum = max(highest, gains), count_sum + count
    return highest, count_sum != n * (n + 1) >> 1


@inline
def _take_column(node: Node, best: BestSplit, slot: Slot, scratch: SearchScratch, lane: int, gain: float) -> None:
    """Copy the column's keys to the slot, and take the first of its cuts that ties with the gain."""
    keys, gains, needed, first = scratch.tiny_keys, scratch.tiny_gains, gain - best.tolerance, MISSING << 8
    for i in range(node.n):
        key = slot.keys[i] = keys[GROUP * i + lane]
        first = min(first, key << 8 | i if gains[GROUP * i + lane] >= needed else first)
    take(best, gain, slot, after_key(first >> 8), -1, scratch.tiny_weights[GROUP * (first & 0xFF) + lane])


@routine
def search_tiny(worker: Worker, unused: int) -> None:
    """Search the group's plain columns, and leave those that need slots in `left_over`."""
    node, best, draw, scratch = worker.node, worker.best, worker.draw, worker.scratch
    wanted = counting(np.int32, 8) < draw.end - draw.start
    columns = where(wanted, load(draw.columns, draw.start, 8), 0)
    traits = convert(gather(node.table.traits, columns), np.int32)
    lowest, highest = _gather_rows(node, columns, scratch.tiny_keys)
    gains, keys_tie = _score_cuts(node, scratch)
    varies = wanted & (lowest != highest)
    needs_order = (highest == MISSING) | ((traits & UNORDERED) != 0)
    hard = (varies & needs_order) | (wanted & keys_tie & ((traits & COARSE) != 0))
    draw.left_over = bits(hard)
    draw.saw_variation |= bits(varies) != 0
    gains = where(hard, -np.inf, where(wanted, gains, -np.inf))
    gain = largest(gains)
    place = draw.start + lowest_bit(bits(gains >= gain - best.tolerance))
    if beats(best, gain, 2 * place, 0):
        open_slot(node, worker.slots[KEPT], draw.columns[place], 2 * place)
        _take_column(node, best, worker.slots[KEPT], scratch, place - draw.start, gain)
