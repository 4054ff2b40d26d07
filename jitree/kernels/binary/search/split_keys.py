"""Split keys: a 16-bit key for each of a node's rows, which puts them in the order that a split would cut.

A cut sends left the rows whose keys are at most some value. The keys are usually a column's codes. They may also be the
ranks of its categories, an oblique projection rounded to 16 bits, or just 0 and 1 for the sides of one split.
"""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import (
    Vector,
    bits,
    broadcast,
    gather,
    lane_indices,
    largest,
    load,
    smallest,
    store,
    where,
)
from jitree.kernels.runtime.spans import F64, I32, U16
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import COARSE, MISSING

GROUP_SIZE = 8  # this many columns are searched together
# `worker.split_keys[KEPT]` keeps the keys of the best split so far. The ones before it serve the group being searched,
# in which a column with missing values needs two.
KEPT = 2 * GROUP_SIZE

MOST_BINS = 4096  # in a histogram that has a bin for every key
MOST_COARSE_BINS = 512  # in a histogram whose bins hide cuts
MOST_CELLS = 2 * MOST_BINS  # in a histogram of classes by bins

NO_MISSING, MISSING_LAST, MISSING_FIRST = range(3)  # the values of `SplitKeys.missing`


class SplitKeys(Struct):
    """One way of ordering a node's rows, with the bins of its histogram."""

    number: int  # its index in `worker.split_keys`
    keys: U16 = scratch_field("rows")
    column: int
    tie_order: int  # of two splits with equal gains, the one with the lower `tie_order` wins
    lowest: int  # the range of the keys
    highest: int
    missing: int  # whether the highest or the lowest key, or neither, stands for missing values
    varies: bool  # the keys differed when they were gathered; only `large_nodes` sets it
    min_left: int  # the fewest rows that a cut may send left
    coarse: bool  # rows that share an odd key may have different values, which `exact_value` gives
    derived: bool  # the exact values are in `values`, and not in the table
    values: F64 = scratch_field("rows")
    threshold: float  # set by the random and sparse searches, which read values and not codes
    discount: float  # taken off a subset's gain while columns are compared
    listed: I32 = scratch_field("categories")  # the sides of the categories in the best subset: see `categorical.lines`
    n_listed: int

    # The histogram's bins. A key's bin is (key - lowest) >> shift.
    shift: int
    n_bins: int
    first_bin: int  # the cuts after the bins in [first_bin, end_bin) leave enough rows on each side
    end_bin: int
    hides_cuts: bool  # a bin may hold several values, so there may be cuts inside it

    # What a scan leaves for the refinement.
    bound: float  # no cut inside a bin gains more than this; -inf if there are no such cuts
    bounds: F64 = scratch_field(MOST_COARSE_BINS)  # the same for each bin
    sums: F64 = scratch_field(MOST_CELLS)  # running totals over the bins, in a layout that the scan chooses


@inline
def block_bits(block: int, end: int) -> int:
    """Return a bit for each of the 32 rows from `block` on that comes before `end`."""
    return (1 << min(end - block, 32)) - 1


@inline
def block_mask(block: int, end: int) -> Vector:
    """Return `block_bits` as a SIMD mask."""
    return lane_indices(np.uint16, 32) < min(end - block, 32)


@inline
def reset_keys(node: Node, split_keys: SplitKeys, column: int, tie_order: int) -> None:
    """Make the struct ready for another column. The keys themselves are still to be written."""
    split_keys.column = column
    split_keys.tie_order = tie_order
    split_keys.missing = NO_MISSING
    split_keys.min_left = node.limits.min_leaf
    split_keys.coarse = node.table.traits[column] & COARSE != 0
    split_keys.derived = False
    split_keys.bound = -np.inf
    split_keys.discount = 0.0
    split_keys.n_listed = 0


@inline
def locate_rows(node: Node, start: int, end: int, offsets: I32) -> None:
    """Store where the node's rows [start, end) are within a column of codes.

    The last vector of eight is filled up with the first row's offset, so that it is safe to gather from.
    """
    rows = node.rows[start:]
    step = node.table.row_step
    last = (end - start - 1) & -8  # where the last vector starts
    for block in range(0, last, 8):
        store(offsets, block, load(rows, block, 8) * step)
    present = lane_indices(np.int32, 8) < end - start - last
    store(offsets, last, where(present, load(rows, last, 8), rows[0]) * step)


@inline
def gather_keys(node: Node, split_keys: SplitKeys, start: int, end: int, offsets: I32) -> None:
    """Copy the column's codes for the rows that `locate_rows` located.

    The loop does nothing else, so that its cache misses overlap.
    """
    codes = node.table.codes[split_keys.column * node.table.column_step :]
    keys = split_keys.keys[start:]
    for block in range(0, end - start, 8):
        store(keys, block, gather(codes, load(offsets, block, 8)))


@inline
def find_range(split_keys: SplitKeys, n: int) -> None:
    """Set `lowest` and `highest` from the first `n` keys."""
    lowest = broadcast(MISSING, np.uint16, 32)
    highest = broadcast(0, np.uint16, 32)
    for block in range(0, n, 32):
        keys = load(split_keys.keys, block, 32)
        present = block_mask(block, n)
        lowest = where(present, min(lowest, keys), lowest)
        highest = where(present, max(highest, keys), highest)
    split_keys.lowest, split_keys.highest = smallest(lowest), largest(highest)


@kernel
def place_missing(node: Node, missing_last: SplitKeys, missing_first: SplitKeys) -> None:
    """Make two orders from the keys in `missing_last`, so that missing values are tried on both sides of each cut.

    Missing values get the key just above all the others in `missing_last`, and just below them in `missing_first`.
    """
    n = node.n
    n_missing = 0
    highest = broadcast(0, np.uint16, 32)
    for block in range(0, n, 32):
        keys = load(missing_last.keys, block, 32)
        present = block_mask(block, n)
        n_missing += count_ones(bits(present & (keys == MISSING)))
        highest = where(present & (keys != MISSING), max(highest, keys), highest)
    highest_known = largest(highest)

    missing_last.missing = MISSING_LAST
    missing_last.highest = highest_known + 1

    reset_keys(node, missing_first, missing_last.column, missing_last.tie_order + 1)
    missing_first.missing = MISSING_FIRST
    missing_first.lowest = missing_last.lowest - 1
    missing_first.highest = highest_known
    # The split of the missing values from all the rest is already a cut of `missing_last`.
    missing_first.min_left = max(missing_last.min_left, n_missing + 1)

    for block in range(0, n, 32):
        keys = load(missing_last.keys, block, 32)
        store(missing_first.keys, block, where(keys == MISSING, missing_first.lowest, keys))
        store(missing_last.keys, block, where(keys == MISSING, missing_last.highest, keys))


@inline
def exact_value(node: Node, split_keys: SplitKeys, i: int) -> float:
    """Return the value that the key of the node's row `i` stands for."""
    if split_keys.derived:
        return split_keys.values[i]
    return cell(node.table.values, node.rows[i], split_keys.column)


@inline
def after_key(key: int) -> int:
    """Return the position of the cut that sends left all the rows with this key: see `BestSplit.position`."""
    return key << 32 | 0xFFFFFFFF


@inline
def has_no_cut(split_keys: SplitKeys) -> bool:
    """Return whether all the rows have one key, and that key stands for only one value."""
    key = split_keys.lowest
    return key == split_keys.highest and not (split_keys.coarse and key & 1 and key != MISSING)


@inline
def mark_searched(split_keys: SplitKeys) -> None:
    """Record that all the splits of these keys have been offered, so that `dense` neither scans nor refines them."""
    split_keys.lowest = 0
    split_keys.highest = 0
    split_keys.bound = -np.inf
