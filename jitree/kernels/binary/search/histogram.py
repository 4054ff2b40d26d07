"""What the histogram scans of every criterion share.

A scan chooses bins for some split keys, adds each row to its bin, and offers the best of the cuts between bins. Where a
bin holds several values, the scan also bounds the gain of any cut inside it. The refinement then sorts the rows of only
those bins whose bounds reach the best gain, so the search is exact.
"""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, beats, take
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.split_keys import MOST_BINS, MOST_COARSE_BINS, SplitKeys, after_key
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import (
    Vector,
    bits,
    broadcast,
    convert,
    lane_indices,
    largest,
    load,
    store,
    total,
    view,
    where,
)
from jitree.kernels.runtime.spans import F64, I32, U16, reinterpret
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import bit_length, count_ones, lowest_bit

VECTOR_WIDTH = 8  # the number of float64 lanes in a SIMD vector, and so of bins scanned at a time
ROWS_PER_BIN = 4  # where bins hide cuts, there is at most about one bin for this many rows
ROWS_PER_BLOCK = 128  # the codes of this many rows stay in cache while each column is gathered from them
MOST_RANKED_ROWS = 96  # up to this many rows, ranking the keys by comparing all pairs beats bins that hide cuts
MOST_TINY_ROWS = 16  # up to this many rows need no bins at all: see `tiny`
TINY_COLUMNS = 4  # `tiny` searches this many columns at a time
MOST_COPIES = 8  # of a crowded histogram: see `add_crowded`

# `SearchScratch.histogram` holds two tables, each with a pair of sums for every bin. These are indices into it.
FIRST_BIN_COPIES = 2 * (MOST_BINS + 8)  # four pairs past a table's end, among which its first bin's rows can take turns
DUMMY_PAIR = 2 * (MOST_BINS + 16)  # a pair past those, which is written but never read
SECOND_TABLE = 2 * (MOST_BINS + 24)  # its start, which is not a whole number of pages from the first table's


class SearchScratch(Struct):
    """Scratch for one scan. `histogram` and `copies` are all zeros between scans: whoever fills them clears them."""

    histogram: F64 = scratch_field(2, SECOND_TABLE)
    copies: F64 = scratch_field(SECOND_TABLE)  # the copies of a crowded histogram
    indices: U16 = scratch_field("rows")  # where each row is added in a histogram
    offsets: I32 = scratch_field(ROWS_PER_BLOCK)  # where a block's rows are in a column of codes
    signed_keys: U16 = scratch_field(MOST_RANKED_ROWS)  # the keys that are being ranked, shifted to order as int16
    counts: I32 = scratch_field(MOST_BINS)  # the number of rows in each bin
    gains: F64 = scratch_field(MOST_BINS)  # the gain of the cut after each bin
    left_weights: F64 = scratch_field(MOST_BINS)  # the weight that this cut sends left

    # For `tiny`. The first three are (rows, columns): a row's key, and the gain and left weight of the cut after it.
    tiny_keys: F64 = scratch_field(MOST_TINY_ROWS, TINY_COLUMNS)
    tiny_gains: F64 = scratch_field(MOST_TINY_ROWS, TINY_COLUMNS)
    tiny_weights: F64 = scratch_field(MOST_TINY_ROWS, TINY_COLUMNS)
    # (classes, cuts): the weight sent left; zeros between uses
    tiny_sums: F64 = scratch_field(MOST_TINY_ROWS, VECTOR_WIDTH)


@inline
def _rank_keys(split_keys: SplitKeys, n: int, signed_keys: U16) -> None:
    """Replace each key by twice the number of smaller keys, plus its own low bit, so that `n` bins are enough.

    The low bit is kept because it says whether a coarse key may stand for several values.
    """
    keys = split_keys.keys
    signed = reinterpret(signed_keys, np.int16)  # most CPUs can only compare signed lanes
    for block in range(0, n, 32):
        store(signed_keys, block, load(keys, block, 32) ^ 0x8000)
    highest = rank_sum = broadcast(0, np.uint16, 32)
    for block in range(0, n, 32):
        block_keys = load(signed, block, 32)
        rank = broadcast(0, np.uint16, 32)
        for j in range(n):
            rank += convert(block_keys > signed[j], np.uint16)
        rank = where(lane_indices(np.uint16, 32) < n - block, rank, 0)
        rank_sum += rank
        new_keys = rank + rank + (view(block_keys, np.uint16) & 1)
        highest = max(highest, new_keys)
        store(keys, block, new_keys)
    split_keys.lowest = 0
    split_keys.highest = largest(highest) | 1
    split_keys.shift = 1
    # The ranks of distinct keys sum to n (n - 1) / 2, and any tie makes the sum smaller.
    split_keys.hides_cuts = split_keys.coarse and total(rank_sum) != n * (n - 1) >> 1


@kernel
def _limit_bins(node: Node, split_keys: SplitKeys, counts: I32) -> None:
    """Set `first_bin` and `end_bin`, so that the cuts after the bins between them leave enough rows on each side."""
    keys = split_keys.keys
    lowest = split_keys.lowest
    shift = split_keys.shift
    counts[: split_keys.n_bins] = 0
    for i in range(node.n):
        counts[(keys[i] - lowest) >> shift] += 1
    last_bin = split_keys.n_bins - 1

    first_bin = 0
    n_left = counts[0]
    while n_left < split_keys.min_left and first_bin < last_bin:
        first_bin += 1
        n_left += counts[first_bin]

    end_bin = last_bin
    n_right = counts[last_bin]
    while n_right < node.limits.min_leaf and end_bin > 0:
        end_bin -= 1
        n_right += counts[end_bin]

    split_keys.first_bin = first_bin
    split_keys.end_bin = end_bin


@inline
def is_mostly_lowest(split_keys: SplitKeys, n: int) -> bool:
    """Guess whether most rows have the lowest of many keys, as they often do in columns of counts and amounts.

    The guess is yes if half of the first 32 rows have it.
    """
    if n < 32 or split_keys.coarse or not VECTOR_WIDTH <= split_keys.highest - split_keys.lowest < 1 << 15:
        return False
    return count_ones(bits(load(split_keys.keys, 0, 32) == split_keys.lowest)) >= 16


@inline
def choose_bins(node: Node, split_keys: SplitKeys, scratch: SearchScratch, most_bins: int, lowest_alone: bool) -> None:
    """Give every key a bin of its own where that is cheap. Otherwise use fewer bins, at most `most_bins`.

    With `lowest_alone`, the lowest key has a bin to itself all the same, which may make one bin more.
    """
    n = node.n
    spread = split_keys.highest - split_keys.lowest
    if spread < min(max(n, 32), MOST_BINS, most_bins) and not split_keys.coarse:
        split_keys.shift = 0
        split_keys.hides_cuts = False
    elif n <= min(MOST_RANKED_ROWS, most_bins):
        _rank_keys(split_keys, n, scratch.signed_keys)
    else:
        n_wanted = min(n // ROWS_PER_BIN, MOST_COARSE_BINS, most_bins)
        split_keys.shift = max(bit_length(spread) - bit_length(n_wanted) + 1, 0)
        split_keys.hides_cuts = True
        if lowest_alone:  # start the first bin so far down that it ends at the lowest key
            split_keys.lowest -= (1 << split_keys.shift) - 1
    split_keys.n_bins = ((split_keys.highest - split_keys.lowest) >> split_keys.shift) + 1
    split_keys.first_bin = 0
    split_keys.end_bin = split_keys.n_bins - 1
    if split_keys.min_left > 1:
        _limit_bins(node, split_keys, scratch.counts)


@inline
def last_key(split_keys: SplitKeys, bin_: int) -> int:
    """Return the highest key that falls in a bin."""
    return min(split_keys.lowest + ((bin_ + 1) << split_keys.shift) - 1, split_keys.highest)


@inline
def is_crowded(n: int, n_bins: int) -> bool:
    """Return whether there are enough rows to each bin, and few enough bins, for `add_crowded`."""
    return n >= max(2 * n_bins, 48) and 2 * n_bins <= MOST_BINS


@inline
def add_pairs(table: F64, indices: U16, pairs: F64, n: int) -> None:
    """Add each of `n` pairs to the table at its index.

    The loop is unrolled by four, and any pairs that it reads beyond the last are added to `DUMMY_PAIR`.
    """
    store(indices, n, broadcast(DUMMY_PAIR, np.uint16, 4))
    for block in range(0, n, 4):
        block_indices = indices[block:]
        block_pairs = pairs[2 * block :]
        for i in range(4):
            index = block_indices[i]
            store(table, index, load(table, index, 2) + load(block_pairs, 2 * i, 2))


@kernel
def add_crowded(scratch: SearchScratch, n: int, keys: U16, lowest: int, n_bins: int, pairs: F64, table: F64) -> None:
    """Add each of `n` pairs to the bin key - lowest of `table`, in a histogram that has many rows to each bin.

    Each addition to a bin must wait for the one before it. So the rows take turns among several copies of the table,
    which are added up at the end.
    """
    indices = scratch.indices
    copies = scratch.copies
    stride = (2 * n_bins + 7) & -8  # the length of a copy, rounded up to whole vectors
    most_useful = min(n // n_bins, 2 * MOST_BINS // stride)  # as many as a bin has rows, and as there is room for
    n_copies = min(1 << (bit_length(most_useful) - 1), MOST_COPIES)  # a power of two
    copy_of_lane = lane_indices(np.uint16, 32) & (n_copies - 1)
    offsets = copy_of_lane * stride - 2 * lowest
    for block in range(0, n, 32):
        store(indices, block, load(keys, block, 32) * 2 + offsets)
    add_pairs(copies, indices, pairs, n)
    for block in range(0, stride, 8):
        summed = load(table, block, 8)
        cell = block
        while cell < n_copies * stride:
            summed += load(copies, cell, 8)
            store(copies, cell, broadcast(0.0, np.float64, 8))
            cell += stride
        store(table, block, summed)


@inline
def allowed_gains(
    gains: Vector, split_keys: SplitKeys, block: int, left: Vector, right: Vector, min_weight: float
) -> Vector:
    """Return the gains of the cuts after a block of bins, with -inf where a side has too few rows or too little weight.

    `left` and `right` are the weights of each cut's sides.
    """
    if min_weight > 0:
        gains = where(min(right, left) >= min_weight, gains, -np.inf)
    if block < split_keys.first_bin:
        gains = where(lane_indices(np.int64, 8) >= split_keys.first_bin - block, gains, -np.inf)
    return where(lane_indices(np.int64, 8) < split_keys.end_bin - block, gains, -np.inf)


@inline
def offer_best_bin(best: BestSplit, split_keys: SplitKeys, gain: float, gains: F64, left_weights: F64) -> None:
    """Offer the first of the cuts between bins that ties with `gain`, which is the highest of their `gains`."""
    if gain < best.gain - best.tolerance or gain == -np.inf:
        return
    block = 0
    tied = bits(load(gains, 0, 8) >= gain - best.tolerance)
    while not tied:
        block += VECTOR_WIDTH
        tied = bits(load(gains, block, 8) >= gain - best.tolerance)
    bin_ = block + lowest_bit(tied)
    position = after_key(last_key(split_keys, bin_))
    if beats(best, gain, split_keys.tie_order, position):
        take(best, gain, split_keys, position, -1, left_weights[bin_])


@inline
def next_bins_to_refine(best: BestSplit, split_keys: SplitKeys, start: int) -> tuple[int, int]:
    """Return the start and end of the next run of bins, from `start` on, that could hide a cut as good as the best.

    The run is empty if no bin could.
    """
    needed = best.gain - best.tolerance
    while start <= split_keys.end_bin:
        promising = bits(load(split_keys.bounds, start, 8) >= needed)
        start += min(lowest_bit(promising), 8)
        if promising:
            break
    end = start
    while end <= split_keys.end_bin and split_keys.bounds[end] >= needed:
        end += 1
    return start, end
