"""What `by_mean` and `by_shares` share. Both total the rows by category once, and then search only those totals.

The totals form a small table with a *line* for each category in the node, in the order of `CategoryScratch.listed`. The
lines are never moved. When the categories are put in order, each line gets the cut just after its own category.

The split keys stay the rows' categories. A subset is recorded in `SplitKeys.listed`, as 2 * category + side for each
category, where the left side is 0. Only the winning split's keys are rewritten, by `subset_tests.write_listed`.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.categorical.totals import MISSING_CATEGORY, CategoryScratch, sort_listed, zeroed_totals
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.histogram import VECTOR_WIDTH, add_crowded, is_crowded
from jitree.kernels.binary.search.split_keys import SplitKeys, block_mask
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.simd import Vector, bits, broadcast, convert, lane_indices, largest, load, store, where
from jitree.kernels.runtime.spans import F64, U16
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import MISSING

# If the keys' range is wider than this many keys for each row, then visiting every key in it is slower than finding the
# categories from the rows.
MOST_KEYS_PER_ROW = 2


@inline
def _recode_missing(keys: U16, n: int) -> int:
    """Replace the key of each missing value by `MISSING_CATEGORY`, and return the highest key that is left."""
    highest = broadcast(0, np.uint16, 32)
    for block in range(0, n, 32):
        block_keys = where(block_mask(block, n), load(keys, block, 32), MISSING)
        block_keys = where(block_keys == MISSING, MISSING_CATEGORY, block_keys)
        store(keys, block, block_keys)
        highest = max(highest, block_keys)
    return largest(highest)


@inline
def _add_pair(totals: F64, category: int, pairs: F64, i: int) -> None:
    store(totals, 2 * category, load(totals, 2 * category, 2) + load(pairs, 2 * i, 2))


@inline
def total_by_category(worker: Worker, split_keys: SplitKeys, pairs: F64) -> int:
    """Add each row's pair, whose first item is its weight, to its category's totals.

    List the categories that are present, and return their number.
    """
    keys = split_keys.keys
    n = worker.node.n
    lowest = split_keys.lowest
    highest = split_keys.highest
    totals = worker.categories.totals
    listed = worker.categories.listed
    if highest == MISSING:
        lowest = MISSING_CATEGORY
        highest = _recode_missing(keys, n)

    # Both ways of listing are branch-free: a category is always written, and then counted or else overwritten.
    count = 0
    if highest - lowest > MOST_KEYS_PER_ROW * n:
        zeroed_totals(totals, keys, n)
        for i in range(n):
            category = keys[i]
            is_new = totals[2 * category] == 0
            listed[count] = category
            count += is_new
            _add_pair(totals, category, pairs, i)
        if worker.node.limits.stable_ties:
            sort_listed(listed, count, worker.sorter)
        return count

    for cell in range(2 * lowest, 2 * highest + 2, 8):
        store(totals, cell, broadcast(0.0, np.float64, 8))
    n_keys = highest - lowest + 1
    if is_crowded(n, n_keys):
        add_crowded(worker.scratch, n, keys, lowest, n_keys, pairs, totals[2 * lowest :])
    else:
        for i in range(n):
            _add_pair(totals, keys[i], pairs, i)
    for category in range(lowest, highest + 1):
        is_present = totals[2 * category] != 0
        listed[count] = category
        count += is_present
    return count


@inline
def count_rows(node: Node, split_keys: SplitKeys, categories: CategoryScratch, count: int) -> None:
    """Set each line's number of rows. If a leaf may have a single row, save the pass and count every line as one."""
    listed = categories.listed
    row_counts = categories.row_counts
    rows = categories.rows
    for block in range(0, count, VECTOR_WIDTH):
        store(rows, block, broadcast(1.0, np.float64, 8))
    if node.limits.min_leaf > 1:
        for line in range(count):
            row_counts[listed[line]] = 0
        for i in range(node.n):
            row_counts[split_keys.keys[i]] += 1
        for line in range(count):
            rows[line] = row_counts[listed[line]]


@inline
def allowed_line_gains(
    node: Node, gains: Vector, count: int, block: int, left_weights: Vector, left_rows: Vector
) -> Vector:
    """Return the gains of the cuts of the eight lines from `block` on, with -inf for a cut that is not allowed.

    Each limit gives a margin that is negative where it is broken, so comparing the least margin checks them all.
    """
    limits = node.limits
    n_rows = node.n if limits.min_leaf > 1 else count  # as `count_rows` counts them
    row_margin = min(left_rows, n_rows - left_rows) - limits.min_leaf
    weight_margin = max(0.0, min(node.weight - left_weights, left_weights)) - limits.min_weight_leaf
    lines_after = (count - block - 1.0) - lane_indices(np.float64, 8)  # negative in the lanes past the last line
    return where(min(lines_after, min(row_margin, weight_margin)) >= 0.0, gains, -np.inf)


@inline
def _record_subset(split_keys: SplitKeys, categories: CategoryScratch, count: int, needed: float) -> float:
    """Record in the split keys the first cut in the order that gains at least `needed`. Return its left weight."""
    left_rows = categories.left_rows  # this rises along the order, so it tells which of two lines comes first
    chosen = -1
    split_keys.n_listed = count
    for block in range(0, count, VECTOR_WIDTH):
        tied = bits(load(categories.gains, block, 8) >= needed)
        while tied:
            line = block + lowest_bit(tied)
            if chosen < 0 or left_rows[line] < left_rows[chosen]:
                chosen = line
            tied &= tied - 1
    for block in range(0, count, VECTOR_WIDTH):
        sides = convert(load(left_rows, block, 8) > left_rows[chosen], np.int32)
        store(split_keys.listed, block, load(categories.listed, block, 8) * 2 + sides)
    return categories.left_weights[chosen]


@inline
def offer_best_line(
    best: BestSplit, split_keys: SplitKeys, categories: CategoryScratch, count: int, gain: float
) -> None:
    """Offer the first of the lines' cuts that ties with `gain`, which is the highest of their gains."""
    discounted_gain = gain - split_keys.discount
    if beats(best, discounted_gain, split_keys.tie_order, 0):
        left_weight = _record_subset(split_keys, categories, count, gain - best.tolerance)
        take(best, discounted_gain, split_keys, 0, -1, left_weight)
