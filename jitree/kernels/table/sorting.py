"""A stable sort of int64 keys that carry an item each, without data-dependent branches in its loops."""

import numpy as np

from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import convert, counting, load, repeated, store
from jitree.kernels.runtime.spans import I32, I64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import bit_length, float_bits, float_with_bits, lowest_bit

SHORT = 40  # up to here, comparing all pairs in vectors beats radix passes
WIDEST_DIGIT = 11
SPARE_BITS = 14  # how many more leading bits to sort by than it takes to number the keys
MISSING_KEY = 2**63 - 1


class Sorter(Struct):
    sort: Routine
    keys: I64 = room("rows")
    items: I32 = room("rows")
    spare_keys: I64 = room("rows")
    spare_items: I32 = room("rows")
    counts: I64 = room(1 << WIDEST_DIGIT)


def new_sorter(capacity: int) -> Sorter:
    return Sorter.with_room({"rows": capacity}, sort=sort)


@inline
def sort_key(value: float) -> int:
    """An integer that orders as the float does, with -0.0 equal to 0.0 and NaN last."""
    word = float_bits(value + 0.0)
    return MISSING_KEY if np.isnan(value) else (word if word >= 0 else -(word & MISSING_KEY))


@inline
def value_of_key(key: int) -> float:
    return float_with_bits(key) if key >= 0 else -float_with_bits(-key)


@inline
def span_of(start: int, end: int) -> int:
    """The range [start, end) as the one number that a routine takes."""
    return start << 32 | end


@inline
def sort_between(sorter: Sorter, start: int, end: int) -> None:
    call(sorter.sort, sorter, start << 32 | end)


@inline
def run_end(keys: I64, first: int, stop: int, step: int) -> int:
    """Where the run of keys equal to the one at `first` ends, going towards `stop`."""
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
    """Each key's place is the number of keys that come before it."""
    keys = sorter.keys
    items = sorter.items
    places = sorter.counts
    for block in range(start, end, 8):
        own = load(keys, block, 8)
        position = counting(np.int64, 8) + block
        place = repeated(start, np.int64, 8)
        for j in range(start, end):
            place += convert((own > keys[j]) | ((own == keys[j]) & (position > j)), np.int64)
        store(places, block - start, place)
    for i in range(start, end):
        sorter.spare_keys[places[i - start]], sorter.spare_items[places[i - start]] = keys[i], items[i]
    _copy_back(sorter, start, end)


@kernel
def _radix(sorter: Sorter, start: int, end: int, most_bits: int) -> int:
    """Sort by the leading `most_bits` in which keys differ. Return how many lower bits that left unsorted."""
    keys = sorter.keys
    items = sorter.items
    spare_keys = sorter.spare_keys
    spare_items = sorter.spare_items
    lowest = keys[start]
    highest = keys[start]
    differing = 0
    counts = sorter.counts
    for i in range(start, end):
        lowest = min(lowest, keys[i])
        highest = max(highest, keys[i])
        differing = differing | (keys[i] ^ keys[start])
    if differing == 0:
        return 0
    bottom = max(lowest_bit(differing), bit_length(highest - lowest) - most_bits)
    lowest = lowest >> bottom
    n_bits = bit_length((highest >> bottom) - lowest)
    widest = min(bit_length(end - start), WIDEST_DIGIT)
    n_passes = (n_bits + widest - 1) // widest
    width = (n_bits + n_passes - 1) // n_passes
    mask = (1 << width) - 1
    for shift in range(0, n_passes * width, width):
        for digit in range(mask + 1):
            counts[digit] = 0
        for i in range(start, end):
            counts[((keys[i] >> bottom) - lowest) >> shift & mask] += 1
        place = start
        for digit in range(mask + 1):
            counts[digit], place = place, place + counts[digit]
        for i in range(start, end):
            key = keys[i]
            digit = ((key >> bottom) - lowest) >> shift & mask
            place = counts[digit]
            counts[digit], spare_keys[place], spare_items[place] = place + 1, key, items[i]
        keys, items, spare_keys, spare_items = spare_keys, spare_items, keys, items
    if n_passes & 1:
        _copy_back(sorter, start, end)
    return bottom if bottom > lowest_bit(differing) else 0


@routine
def sort(sorter: Sorter, span: int) -> None:
    """Sort the keys in `span_of(start, end)`. Leading bits settle nearly all of them; the rest sort in short runs."""
    start, end = span >> 32, span & 0xFFFFFFFF
    keys = sorter.keys
    unsorted = 64 if end - start <= SHORT else _radix(sorter, start, end, bit_length(end - start) + SPARE_BITS)
    while unsorted and start < end - 1:
        stop = end if unsorted == 64 else start + 1
        while stop < end and keys[stop] >> unsorted == keys[start] >> unsorted:
            stop += 1
        if stop - start > SHORT:
            _radix(sorter, start, stop, 64)
        elif stop - start > 1:
            _sort_short(sorter, start, stop)
        start = stop
