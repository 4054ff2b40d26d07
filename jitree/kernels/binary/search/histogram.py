"""What the histogram scans have in common: choosing bins, offering the cuts between them, and finding open ones."""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.slots import MOST_BINS, MOST_COARSE_BINS, Slot, after_key
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import (
    Vector,
    bits,
    convert,
    counting,
    largest,
    load,
    repeated,
    store,
    total,
    view,
    where,
)
from jitree.kernels.runtime.spans import F64, I32, U16, reinterpret
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import bit_length, count_ones, lowest_bit

WIDE = 8  # bins scanned at a time
SECOND_HALF = 2 * (MOST_BINS + 24)  # the histogram is two tables of pairs; not a whole page apart
MOST_COPIES = 8
RANKED = 96  # up to this many rows, ranking them by comparing all pairs beats bins that hide cuts
ROWS_PER_BIN = 4
ROWS_PER_BLOCK = 128  # a block's rows of codes stay in cache while each column is gathered from them
UNREAD = 2 * (MOST_BINS + 16)  # a cell between the two tables
TAKING_TURNS = 2 * (MOST_BINS + 8)  # four more there, which stand for a table's first
TINY_COLUMNS = 4
TINY = 16  # up to this many rows need no bins at all: see `tiny`


class SearchScratch(Struct):
    """Nothing in it outlasts the scan of one slot. The first two are left zero by the function that fills them."""

    histogram: F64 = room(2, SECOND_HALF)
    copies: F64 = room(SECOND_HALF)
    indices: U16 = room("rows")  # of each row's cell
    offsets: I32 = room(ROWS_PER_BLOCK)
    ranks: U16 = room(RANKED)  # or the keys, shifted to be signed
    counts: I32 = room(MOST_BINS)  # of the rows in each bin
    gains: F64 = room(MOST_BINS)  # of the cut after each bin
    left_weights: F64 = room(MOST_BINS)
    tiny_keys: F64 = room(TINY, TINY_COLUMNS)  # these three are (rows, columns)
    tiny_gains: F64 = room(TINY, TINY_COLUMNS)
    tiny_weights: F64 = room(TINY, TINY_COLUMNS)
    tiny_sums: F64 = room(TINY, WIDE)  # by class; zero between cuts


@inline
def _rank_keys(slot: Slot, n: int, ranks: U16) -> None:
    """Replace each key by twice the number of smaller ones, keeping its parity: at most one bin for each row."""
    keys, signed = slot.keys, reinterpret(ranks, np.int16)  # most CPUs can only compare signed lanes
    highest = rank_sum = repeated(0, np.uint16, 32)
    for block in range(0, n, 32):
        store(ranks, block, load(keys, block, 32) ^ 0x8000)
    for block in range(0, n, 32):
        own = load(signed, block, 32)
        rank = repeated(0, np.uint16, 32)
        for j in range(n):
            rank += convert(own > signed[j], np.uint16)
        rank = where(counting(np.uint16, 32) < n - block, rank, 0)
        rank_sum = rank_sum + rank
        rank = rank + rank + (view(own, np.uint16) & 1)
        highest = max(highest, rank)
        store(keys, block, rank)
    slot.lowest, slot.highest, slot.shift = 0, largest(highest) | 1, 1
    slot.hides_cuts = slot.coarse and total(rank_sum) != n * (n - 1) >> 1  # the sum falls short if any keys tie


@kernel
def _admit_bins(node: Node, slot: Slot, counts: I32) -> None:
    keys = slot.keys
    lowest = slot.lowest
    shift = slot.shift
    counts[: slot.n_bins] = 0
    for i in range(node.n):
        counts[(keys[i] - lowest) >> shift] += 1
    first = 0
    on_left = counts[0]
    while on_left < slot.min_left and first < slot.n_bins - 1:
        first += 1
        on_left += counts[first]
    end = slot.n_bins - 1
    on_right = counts[slot.n_bins - 1]
    while on_right < node.limits.min_leaf and end > 0:
        end -= 1
        on_right += counts[end]
    slot.first_bin = first
    slot.end_bin = end


@inline
def is_lopsided(slot: Slot, n: int) -> bool:
    """Whether the first rows suggest that most have the lowest of many values, as counts and amounts often do."""
    if n < 32 or slot.coarse or not WIDE <= slot.highest - slot.lowest < 1 << 15:
        return False
    return count_ones(bits(load(slot.keys, 0, 32) == slot.lowest)) >= 16


@inline
def choose_bins(node: Node, slot: Slot, scratch: SearchScratch, most_bins: int, parts_lowest: bool) -> None:
    """Give every key its own bin where that is cheap. Otherwise use fewer bins, at most `most_bins`.

    With `parts_lowest`, the lowest key has a bin to itself all the same, which may make one more.
    """
    n = node.n
    spread = slot.highest - slot.lowest
    if spread < min(max(n, 32), MOST_BINS, most_bins) and not slot.coarse:
        slot.shift = 0
        slot.hides_cuts = False
    elif n <= min(RANKED, most_bins):
        _rank_keys(slot, n, scratch.ranks)
    else:
        wanted = min(n // ROWS_PER_BIN, MOST_COARSE_BINS, most_bins)
        slot.shift = max(bit_length(spread) - bit_length(wanted) + 1, 0)
        slot.hides_cuts = True
        slot.lowest -= ((1 << slot.shift) - 1) * parts_lowest
    slot.n_bins = ((slot.highest - slot.lowest) >> slot.shift) + 1
    slot.first_bin = 0
    slot.end_bin = slot.n_bins - 1
    if slot.min_left > 1:
        _admit_bins(node, slot, scratch.counts)


@inline
def last_key(slot: Slot, bin_: int) -> int:
    return min(slot.lowest + ((bin_ + 1) << slot.shift) - 1, slot.highest)


@inline
def is_crowded(n: int, n_bins: int) -> bool:
    return n >= max(2 * n_bins, 48) and 2 * n_bins <= MOST_BINS


@inline
def add_pairs(table: F64, indices: U16, pairs: F64, n: int) -> None:
    """Add `n` pairs to the table. They go four at a time, and any beyond the last go to a cell that nobody reads."""
    store(indices, n, repeated(UNREAD, np.uint16, 4))
    for block in range(0, n, 4):
        own = indices[block:]
        amounts = pairs[2 * block :]
        for i in range(4):
            index = own[i]
            store(table, index, load(table, index, 2) + load(amounts, 2 * i, 2))


@kernel
def add_crowded(scratch: SearchScratch, n: int, keys: U16, lowest: int, n_bins: int, pairs: F64, table: F64) -> None:
    """Add `n` pairs to `table`, at key - lowest.

    Each addition to a bin must wait for the one before, so rows take turns among several copies of the table.
    """
    indices = scratch.indices
    copies = scratch.copies
    stride = (2 * n_bins + 7) & -8
    n_copies = min(1 << bit_length(min(n // n_bins, 2 * MOST_BINS // stride)) - 1, MOST_COPIES)
    offsets = (counting(np.uint16, 32) & (n_copies - 1)) * stride - 2 * lowest
    for block in range(0, n, 32):
        store(indices, block, load(keys, block, 32) * 2 + offsets)
    add_pairs(copies, indices, pairs, n)
    for block in range(0, stride, 8):
        summed = load(table, block, 8)
        cell = block
        while cell < n_copies * stride:
            summed += load(copies, cell, 8)
            store(copies, cell, repeated(0.0, np.float64, 8))
            cell += stride
        store(table, block, summed)


@inline
def admitted(gains: Vector, slot: Slot, block: int, left: Vector, right: Vector, lightest: float) -> Vector:
    """The gains of the cuts after a block of bins, or -inf for those that leave too few rows or too little weight."""
    if lightest > 0:
        gains = where(min(right, left) >= lightest, gains, -np.inf)
    if block < slot.first_bin:
        gains = where(counting(np.int64, 8) >= slot.first_bin - block, gains, -np.inf)
    return where(counting(np.int64, 8) < slot.end_bin - block, gains, -np.inf)


@inline
def offer_best_bin(best: BestSplit, slot: Slot, gain: float, gains: F64, left_weights: F64) -> None:
    """Offer the first of the cuts between bins that ties with their highest gain."""
    if gain < best.gain - best.tolerance or gain == -np.inf:
        return
    block = 0
    tied = bits(load(gains, 0, 8) >= gain - best.tolerance)
    while not tied:
        block += WIDE
        tied = bits(load(gains, block, 8) >= gain - best.tolerance)
    bin_ = block + lowest_bit(tied)
    position = after_key(last_key(slot, bin_))
    if beats(best, gain, slot.order, position):
        take(best, gain, slot, position, -1, left_weights[bin_])


@inline
def next_open_bins(best: BestSplit, slot: Slot, start: int) -> tuple[int, int]:
    """The next run of bins, from `start` on, that could hide a cut as good as the best. It is empty if none can."""
    needed = best.gain - best.tolerance
    while start <= slot.end_bin:
        open_bins = bits(load(slot.bounds, start, 8) >= needed)
        start += min(lowest_bit(open_bins), 8)
        if open_bins:
            break
    end = start
    while end <= slot.end_bin and slot.bounds[end] >= needed:
        end += 1
    return start, end
