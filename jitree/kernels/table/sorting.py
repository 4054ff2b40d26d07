"""A stable sort of int64 keys, each of which carries an int32 item. Its inner loops have no data-dependent branches.

A long range gets a least-significant-digit radix sort, but only on the leading bits in which its keys differ. That
settles nearly all of them, and the few runs that are still tied are then sorted one by one. A short range is sorted by
comparing all pairs of keys with SIMD.
"""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import broadcast, convert, lane_indices, load, store
from jitree.kernels.runtime.spans import I32, I64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import bit_length, float_bits, float_with_bits, lowest_bit

MISSING_KEY = 2**63 - 1  # the key of NaN, which sorts last
_MAGNITUDE = 2**63 - 1  # every bit of a float but its sign
_KEY_BITS = 64
_MAX_SHORT = 40  # Up to this many keys, comparing all pairs is quicker than radix passes.
_LANES = 8  # keys in a SIMD vector
_MAX_DIGIT_BITS = 11  # the most bits that one radix pass sorts by
_EXTRA_BITS = 14  # The first radix sort of n keys uses log2(n) + this many leading bits, so that few stay tied.


class Sorter(Struct):
    """The caller fills `keys` and `items`, and then calls `sort_between`, which sorts them in place."""

    sort: Routine  # `sort`, which is called by its address so that it is compiled only once
    keys: I64 = scratch_field("rows")
    items: I32 = scratch_field("rows")
    # Scratch.
    spare_keys: I64 = scratch_field("rows")
    spare_items: I32 = scratch_field("rows")
    counts: I64 = scratch_field(1 << _MAX_DIGIT_BITS)


def new_sorter(capacity: int) -> Sorter:
    return Sorter.with_scratch({"rows": capacity}, sort=sort)


@inline
def sort_key(value: float) -> int:
    """Return an integer that orders as the float does, with -0.0 equal to 0.0 and NaN last."""
    bits = float_bits(value + 0.0)  # Adding 0.0 turns -0.0 into 0.0.
    key = bits if bits >= 0 else -(bits & _MAGNITUDE)
    return MISSING_KEY if np.isnan(value) else key


@inline
def value_of_key(key: int) -> float:
    """Invert `sort_key`."""
    return float_with_bits(key) if key >= 0 else -float_with_bits(-key)


@inline
def span_of(start: int, end: int) -> int:
    """Pack the range [start, end) into the one number that a routine takes."""
    return start << 32 | end


@inline
def sort_between(sorter: Sorter, start: int, end: int) -> None:
    """Sort the keys in [start, end), with their items."""
    call(sorter.sort, sorter, start << 32 | end)


@inline
def run_end(keys: I64, first: int, stop: int, step: int) -> int:
    """Go from `first` by `step` (1 or -1), and return the first position with a different key, or else `stop`."""
    end = first + step
    while end != stop and keys[end] == keys[first]:
        end += step
    return end


@inline
def _copy_back(sorter: Sorter, start: int, end: int) -> None:
    keys = sorter.keys
    items = sorter.items
    spare_keys = sorter.spare_keys
    spare_items = sorter.spare_items
    for i in range(start, end):
        keys[i], items[i] = spare_keys[i], spare_items[i]


@kernel
def _sort_short(sorter: Sorter, start: int, end: int) -> None:
    """Sort by comparing all pairs: a key's place is the number of keys that belong before it."""
    keys = sorter.keys
    items = sorter.items
    places = sorter.counts
    for block in range(start, end, _LANES):
        block_keys = load(keys, block, _LANES)
        positions = lane_indices(np.int64, _LANES) + block
        block_places = broadcast(start, np.int64, _LANES)
        for j in range(start, end):
            is_after_j = (block_keys > keys[j]) | ((block_keys == keys[j]) & (positions > j))
            block_places += convert(is_after_j, np.int64)
        store(places, block - start, block_places)
    for i in range(start, end):
        place = places[i - start]
        sorter.spare_keys[place], sorter.spare_items[place] = keys[i], items[i]
    _copy_back(sorter, start, end)


@inline
def _survey(keys: I64, start: int, end: int) -> tuple[int, int, int]:
    """Return the lowest key, the highest key, and a mask of the bits in which any two keys differ."""
    lowest = keys[start]
    highest = keys[start]
    differing = 0
    for i in range(start, end):
        lowest = min(lowest, keys[i])
        highest = max(highest, keys[i])
        differing |= keys[i] ^ keys[start]
    return lowest, highest, differing


@inline
def _plan_passes(n_keys: int, n_bits: int) -> tuple[int, int]:
    """Return how many radix passes to make over `n_bits`, and the bits in each. Fewer keys get smaller digits."""
    max_digit_bits = min(bit_length(n_keys), _MAX_DIGIT_BITS)
    n_passes = (n_bits + max_digit_bits - 1) // max_digit_bits  # Both divisions round up.
    digit_bits = (n_bits + n_passes - 1) // n_passes
    return n_passes, digit_bits


@inline
def _counts_to_starts(counts: I64, n_digits: int, start: int) -> None:
    """Replace each digit's count by the position at which its keys begin: an exclusive prefix sum."""
    for digit in range(n_digits):
        count = counts[digit]
        counts[digit] = start
        start += count


@kernel
def _radix_sort(sorter: Sorter, start: int, end: int, max_bits: int) -> int:
    """Sort by the leading `max_bits` of the keys' range. Return how many low bits that leaves unsorted."""
    keys = sorter.keys
    items = sorter.items
    spare_keys = sorter.spare_keys
    spare_items = sorter.spare_items
    counts = sorter.counts
    lowest, highest, differing = _survey(keys, start, end)
    if differing == 0:
        return 0

    # The passes sort by (key >> skipped_bits) - base, which is never negative.
    skipped_bits = max(lowest_bit(differing), bit_length(highest - lowest) - max_bits)
    base = lowest >> skipped_bits
    n_passes, digit_bits = _plan_passes(end - start, bit_length((highest >> skipped_bits) - base))
    mask = (1 << digit_bits) - 1
    for shift in range(0, n_passes * digit_bits, digit_bits):
        for digit in range(mask + 1):
            counts[digit] = 0
        for i in range(start, end):
            counts[((keys[i] >> skipped_bits) - base) >> shift & mask] += 1
        _counts_to_starts(counts, mask + 1, start)
        for i in range(start, end):
            key, item = keys[i], items[i]
            digit = ((key >> skipped_bits) - base) >> shift & mask
            place = counts[digit]
            counts[digit] = place + 1
            spare_keys[place], spare_items[place] = key, item
        keys, spare_keys = spare_keys, keys
        items, spare_items = spare_items, items
    if n_passes & 1:  # The result is in the spare arrays.
        _copy_back(sorter, start, end)
    return skipped_bits if skipped_bits > lowest_bit(differing) else 0


@routine
def sort(sorter: Sorter, span: int) -> None:
    """Sort the keys in `span_of(start, end)`, with their items."""
    start, end = span >> 32, span & 0xFFFFFFFF
    keys = sorter.keys
    unsorted_bits = _KEY_BITS
    if end - start > _MAX_SHORT:
        unsorted_bits = _radix_sort(sorter, start, end, bit_length(end - start) + _EXTRA_BITS)
    # Finish each run of keys that tie in the bits sorted so far. If none has been sorted, the whole range is one run.
    while unsorted_bits and start < end - 1:
        stop = end if unsorted_bits == _KEY_BITS else start + 1
        while stop < end and keys[stop] >> unsorted_bits == keys[start] >> unsorted_bits:
            stop += 1
        if stop - start > _MAX_SHORT:
            _radix_sort(sorter, start, stop, _KEY_BITS)
        elif stop - start > 1:
            _sort_short(sorter, start, stop)
        start = stop
