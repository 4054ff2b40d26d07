"""What the searches that work on totals share: a *line* for each of the node's categories, and the cut after it.

The split keys stay the rows' codes, and list the categories that go left; only the winning split's keys are rewritten.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.categorical.totals import CategoryScratch, sort_listed, zeroed_totals
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.histogram import VECTOR_WIDTH, add_crowded, is_crowded
from jitree.kernels.binary.search.split_keys import SplitKeys
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.simd import Vector, bits, convert, counting, largest, load, repeated, store, where
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import MISSING


@inline
def total_by_category(worker: Worker, split_keys: SplitKeys, pairs: F64) -> int:
    """Add up each category's pairs. List those present, and return their number."""
    keys = split_keys.keys
    n = worker.node.n
    lowest = split_keys.lowest
    highest = split_keys.highest
    sums = worker.categories.totals
    listed = worker.categories.listed
    count = 0
    if highest == MISSING:
        top = repeated(0, np.uint16, 32)
        for block in range(0, n, 32):
            own = where(counting(np.uint16, 32) < min(n - block, 32), load(keys, block, 32), MISSING)
            own = where(own == MISSING, 0, own)
            store(keys, block, own)
            top = max(top, own)
        lowest, highest = 0, largest(top)
    if highest - lowest > 2 * n:
        zeroed_totals(sums, keys, n)
        for i in range(n):
            listed[count], count = keys[i], count + (sums[2 * keys[i]] == 0)
            store(sums, 2 * keys[i], load(sums, 2 * keys[i], 2) + load(pairs, 2 * i, 2))
        if worker.node.limits.stable_ties:
            sort_listed(listed, count, worker.sorter)
        return count
    for cell in range(2 * lowest, 2 * highest + 2, 8):
        store(sums, cell, repeated(0.0, np.float64, 8))
    if is_crowded(n, highest - lowest + 1):
        add_crowded(worker.scratch, n, keys, lowest, highest - lowest + 1, pairs, sums[2 * lowest :])
    else:
        for i in range(n):
            store(sums, 2 * keys[i], load(sums, 2 * keys[i], 2) + load(pairs, 2 * i, 2))
    for category in range(lowest, highest + 1):
        listed[count], count = category, count + (sums[2 * category] != 0)
    return count


@inline
def count_rows(node: Node, split_keys: SplitKeys, lines: CategoryScratch, count: int) -> None:
    """Without a limit on leaves, each line counts as one row."""
    listed = lines.listed
    counts = lines.row_counts
    rows = lines.rows
    for block in range(0, count, VECTOR_WIDTH):
        store(rows, block, repeated(1.0, np.float64, 8))
    if node.limits.min_leaf > 1:
        for j in range(count):
            counts[listed[j]] = 0
        for i in range(node.n):
            counts[split_keys.keys[i]] += 1
        for j in range(count):
            rows[j] = counts[listed[j]]


@inline
def admitted_lines(node: Node, gains: Vector, count: int, block: int, left: Vector, n_left: Vector) -> Vector:
    """The gains of a block of lines' cuts, or -inf for those that leave too few rows or too little weight."""
    limits = node.limits
    margin = min(n_left, (node.n if limits.min_leaf > 1 else count) - n_left) - limits.min_leaf
    margin = min(margin, max(0.0, min(node.weight - left, left)) - limits.min_weight_leaf)
    return where(min((count - block - 1.0) - counting(np.float64, 8), margin) >= 0.0, gains, -np.inf)


@inline
def _list_sides(split_keys: SplitKeys, lines: CategoryScratch, count: int, needed: float) -> float:
    """Take the first cut that gains enough. Store each category as 2 * code + side, and return the left weight."""
    n_left = lines.left_rows
    chosen = -1
    split_keys.n_listed = count
    for block in range(0, count, VECTOR_WIDTH):
        tied = bits(load(lines.gains, block, 8) >= needed)
        while tied:
            j = block + lowest_bit(tied)
            chosen = j if chosen < 0 or n_left[j] < n_left[chosen] else chosen
            tied &= tied - 1
    for block in range(0, count, VECTOR_WIDTH):
        sides = convert(load(n_left, block, 8) > n_left[chosen], np.int32)
        store(split_keys.listed, block, load(lines.listed, block, 8) * 2 + sides)
    return lines.left_weights[chosen]


@inline
def offer_lines(best: BestSplit, split_keys: SplitKeys, lines: CategoryScratch, count: int, gain: float) -> None:
    """Offer the best of the lines' cuts, whose gain this is."""
    if beats(best, gain - split_keys.discount, split_keys.tie_order, 0):
        take(
            best,
            gain - split_keys.discount,
            split_keys,
            0,
            -1,
            _list_sides(split_keys, lines, count, gain - best.tolerance),
        )
