"""A slot holds one column's keys and bins for the node's rows, while that column is searched."""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import bits, counting, gather, largest, load, repeated, smallest, store, where
from jitree.kernels.runtime.spans import F64, I32, U16
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import COARSE, MISSING

GROUP = 8  # columns searched together
KEPT = 2 * GROUP  # the slot that holds the best split so far; each column may fill two of the others
MOST_BINS = 4096  # in an exact histogram
MOST_COARSE_BINS = 512  # in one whose bins hide cuts
MOST_CELLS = 2 * MOST_BINS  # in a histogram of classes by bins
NO_MISSING, MISSING_LAST, MISSING_FIRST = range(3)


class Slot(Struct):
    """One way of ordering a node's rows: a 16-bit key for each. A cut sends the keys up to some value left."""

    number: int  # its place among the worker's slots
    keys: U16 = room("rows")
    column: int
    order: int  # a lower one wins a tie
    lowest: int
    highest: int
    missing: int  # which end's key, if either, stands for missing values
    varies: bool  # as `large_nodes` first found its keys
    min_left: int  # the fewest rows that a cut may send left
    coarse: bool  # rows with the same odd key may differ, and `exact_value` orders them
    derived: bool  # exact values are in `values`, not in the table
    values: F64 = room("rows")
    threshold: float  # from the searches that read values, not codes
    discount: float  # taken off its gains while columns are compared
    listed: I32 = room("categories")  # see `categorical.lines`
    n_listed: int

    # A key's bin is (key - lowest) >> shift. The cut after a bin in [first_bin, end_bin) leaves enough rows each side.
    shift: int
    n_bins: int
    first_bin: int
    end_bin: int
    hides_cuts: bool  # there may be cuts inside bins

    # What a scan leaves for refinement.
    bound: float  # on the gain of any hidden cut; -inf if there are none
    bounds: F64 = room(MOST_COARSE_BINS)  # the same for each bin
    sums: F64 = room(MOST_CELLS)  # cumulative, in the scan's own layout


@inline
def open_slot(node: Node, slot: Slot, column: int, order: int) -> None:
    slot.column = column
    slot.order = order
    slot.missing = NO_MISSING
    slot.min_left = node.limits.min_leaf
    slot.coarse = node.table.traits[column] & COARSE != 0
    slot.derived = False
    slot.bound = -np.inf
    slot.discount = 0.0
    slot.n_listed = 0


@inline
def locate_rows(node: Node, start: int, end: int, offsets: I32) -> None:
    """Where the codes of the node's rows [start, end) are. The rest of the last eight repeats the first."""
    rows = node.rows[start:]
    step = node.table.row_step
    last = (end - start - 1) & -8
    for block in range(0, last, 8):
        store(offsets, block, load(rows, block, 8) * step)
    store(offsets, last, where(counting(np.int32, 8) < end - start - last, load(rows, last, 8), rows[0]) * step)


@inline
def gather_keys(node: Node, slot: Slot, start: int, end: int, offsets: I32) -> None:
    """Copy the column's codes for those rows. Nothing else is in the loop, so its misses overlap."""
    codes = node.table.codes[slot.column * node.table.column_step :]
    keys = slot.keys[start:]
    for block in range(0, end - start, 8):
        store(keys, block, gather(codes, load(offsets, block, 8)))


@inline
def find_range(slot: Slot, n: int) -> None:
    lowest = repeated(MISSING, np.uint16, 32)
    highest = repeated(0, np.uint16, 32)
    for block in range(0, n, 32):
        keys = load(slot.keys, block, 32)
        present = counting(np.uint16, 32) < min(n - block, 32)
        lowest = where(present, min(lowest, keys), lowest)
        highest = where(present, max(highest, keys), highest)
    slot.lowest, slot.highest = smallest(lowest), largest(highest)


@kernel
def place_missing(node: Node, last: Slot, first: Slot) -> None:
    """Make two slots of one, with missing values just above the rest in `last` and just below them in `first`."""
    n = node.n
    n_missing = 0
    highest = repeated(0, np.uint16, 32)
    for block in range(0, n, 32):
        keys = load(last.keys, block, 32)
        present = counting(np.uint16, 32) < min(n - block, 32)
        n_missing += count_ones(bits(present & (keys == MISSING)))
        highest = where(present & (keys != MISSING), max(highest, keys), highest)
    open_slot(node, first, last.column, last.order + 1)
    first.lowest, first.highest, last.highest = last.lowest - 1, largest(highest), largest(highest) + 1
    first.missing, last.missing = MISSING_FIRST, MISSING_LAST
    first.min_left = max(last.min_left, n_missing + 1)  # missing values alone are a cut of the other slot
    for block in range(0, n, 32):
        keys = load(last.keys, block, 32)
        store(first.keys, block, where(keys == MISSING, first.lowest, keys))
        store(last.keys, block, where(keys == MISSING, last.highest, keys))


@inline
def exact_value(node: Node, slot: Slot, i: int) -> float:
    return slot.values[i] if slot.derived else cell(node.table.values, node.rows[i], slot.column)


@inline
def after_key(key: int) -> int:
    """The position of the cut that sends all of a key's rows left."""
    return key << 32 | 0xFFFFFFFF


@inline
def is_flat(slot: Slot) -> bool:
    """Whether the slot has no cut."""
    return slot.lowest == slot.highest and not (slot.coarse and slot.lowest & 1 and slot.lowest != MISSING)


@inline
def make_flat(slot: Slot) -> None:
    """Tell `dense` that the slot's splits have all been offered."""
    slot.lowest = 0
    slot.highest = 0
    slot.bound = -np.inf
