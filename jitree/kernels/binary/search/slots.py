"""Filling slots with keys, binning them, and sorting the rows of chosen bins."""

import numpy as np

from jitree.kernels.binary.worker import MOST_BINS, MOST_COARSE_BINS, NO_MISSING, Slot, Worker, after_key
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import (
    bits,
    convert,
    counting,
    gather,
    largest,
    load,
    maximum,
    minimum,
    repeated,
    smallest,
    store,
    total,
    where,
)
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import bit_length, count_ones, lowest_bit
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import COARSE, MISSING
from jitree.kernels.table.sorting import sort_key, span_of

RANKED = 96  # up to this many rows, ranking them by comparing all pairs beats bins that hide cuts
ROWS_PER_BIN = 4


@inline
def open_slot(worker: Worker, slot: Slot, place: int) -> None:
    """Assign the slot to the column at this place in the order of drawing."""
    slot.column, slot.order = worker.columns[place], 2 * place
    slot.lowest, slot.highest, slot.missing, slot.min_left = MISSING, 0, NO_MISSING, worker.plan.min_leaf
    slot.coarse, slot.derived, slot.bound = worker.plan.traits[slot.column] & COARSE != 0, False, -np.inf
    slot.discount, slot.n_listed = 0.0, 0


@inline
def gather_keys(worker: Worker, slot: Slot, start: int, end: int) -> None:
    """Copy the column's codes for the node's rows [start, end). Nothing else is in the loop, so its misses overlap."""
    plan, rows, keys = worker.plan, worker.rows, slot.keys
    codes, step, first = plan.codes[slot.column * plan.column_step :], plan.row_step, start
    while first + 8 <= end:
        for lane in range(8):
            keys[first + lane] = codes[rows[first + lane] * step]
        first += 8
    store(keys, first, gather(codes, where(counting(np.int32, 8) < end - first, load(rows, first, 8), rows[0]) * step))


@inline
def find_range(worker: Worker, slot: Slot) -> None:
    lowest, highest = repeated(MISSING, np.uint16, 32), repeated(0, np.uint16, 32)
    for block in range(0, worker.n, 32):
        keys, present = load(slot.keys, block, 32), counting(np.uint16, 32) < min(worker.n - block, 32)
        lowest, highest = where(present, minimum(lowest, keys), lowest), where(present, maximum(highest, keys), highest)
    slot.lowest, slot.highest = smallest(lowest), largest(highest)


@inline
def exact_value(worker: Worker, slot: Slot, i: int) -> float:
    return slot.values[i] if slot.derived else cell(worker.plan.table, worker.rows[i], slot.column)


@inline
def is_flat(slot: Slot) -> bool:
    """Whether the slot has no cut."""
    return slot.lowest == slot.highest and not (slot.coarse and slot.lowest & 1 and slot.lowest != MISSING)


@inline
def _rank_keys(worker: Worker, slot: Slot) -> None:
    """Replace each key by twice the number of smaller ones, keeping its parity: at most one bin for each row."""
    keys, ranks, n = slot.keys, worker.indices, worker.n
    highest = rank_sum = repeated(0, np.uint16, 32)
    for block in range(0, n, 32):
        own, rank = load(keys, block, 32), repeated(0, np.uint16, 32)
        for j in range(n):
            rank += convert(own > keys[j], np.uint16)
        rank = where(counting(np.uint16, 32) < n - block, rank, 0)
        rank_sum, rank = rank_sum + rank, rank + rank + (own & 1)
        highest = maximum(highest, rank)
        store(ranks, block, rank)
    for block in range(0, n, 32):
        store(keys, block, load(ranks, block, 32))
    slot.lowest, slot.highest, slot.shift = 0, largest(highest) | 1, 1
    slot.hides_cuts = slot.coarse and total(rank_sum) != n * (n - 1) >> 1  # the sum falls short if any keys tie


@kernel
def _admit_bins(worker: Worker, slot: Slot) -> None:
    counts, keys, lowest, shift = worker.gains, slot.keys, slot.lowest, slot.shift
    for bin_ in range(slot.n_bins):
        counts[bin_] = 0.0
    for i in range(worker.n):
        counts[(keys[i] - lowest) >> shift] += 1.0
    first, on_left = 0, counts[0]
    while on_left < slot.min_left and first < slot.n_bins - 1:
        first += 1
        on_left += counts[first]
    end = slot.n_bins - 1
    on_right = counts[end]
    while on_right < worker.plan.min_leaf and end > 0:
        end -= 1
        on_right += counts[end]
    slot.first_bin, slot.end_bin = first, end


@inline
def choose_bins(worker: Worker, slot: Slot, most_bins: int) -> None:
    """Give every key its own bin where that is cheap. Otherwise use fewer bins, at most `most_bins`."""
    n, spread = worker.n, slot.highest - slot.lowest
    if spread < min(max(n, 32), MOST_BINS, most_bins) and not slot.coarse:
        slot.shift, slot.hides_cuts = 0, False
    elif n <= min(RANKED, most_bins):
        _rank_keys(worker, slot)
    else:
        wanted = min(n // ROWS_PER_BIN, MOST_COARSE_BINS, most_bins)
        slot.shift, slot.hides_cuts = max(bit_length(spread) - bit_length(wanted) + 1, 0), True
    slot.n_bins = ((slot.highest - slot.lowest) >> slot.shift) + 1
    slot.first_bin, slot.end_bin = 0, slot.n_bins - 1
    if slot.min_left > 1:
        _admit_bins(worker, slot)


@inline
def last_key(slot: Slot, bin_: int) -> int:
    return min(slot.lowest + ((bin_ + 1) << slot.shift) - 1, slot.highest)


@inline
def next_open_bins(worker: Worker, slot: Slot, start: int) -> tuple[int, int]:
    """The next run of bins, from `start` on, that could hide a cut as good as the best. It is empty if none can."""
    needed = worker.gain - worker.tolerance
    while start <= slot.end_bin:
        open_bins = bits(load(slot.bounds, start, 8) >= needed)
        start += min(lowest_bit(open_bins), 8)
        if open_bins:
            break
    end = start
    while end <= slot.end_bin and slot.bounds[end] >= needed:
        end += 1
    return start, end


@inline
def sort_by_key(worker: Worker, slot_number: int, first_key: int, end_key: int) -> None:
    """Sort the rows whose keys are in [first_key, end_key).

    `sorter.items` then lists `n_sorted` of them, and `sorter.keys` the positions of the cuts after them, which are
    equal where no cut parts them. `n_before` rows have lower keys.
    """
    call(worker.plan.sort_rows, worker, slot_number << 40 | first_key << 20 | end_key)


@routine
def sort_rows(worker: Worker, request: int) -> None:
    slot, first_key, end_key = worker.slots[request >> 40], request >> 20 & 0xFFFFF, request & 0xFFFFF
    keys, positions, items, n = slot.keys, worker.sorter.keys, worker.sorter.items, worker.n
    count = n_before = 0
    for block in range(0, n, 32):
        own, present = load(keys, block, 32), (1 << min(n - block, 32)) - 1
        before = bits(own < first_key) & present
        n_before += count_ones(before)
        inside = bits(own <= end_key - 1) & present & ~before
        while inside:
            i = block + lowest_bit(inside)
            positions[count], items[count] = after_key(keys[i]), i
            count += 1
            inside &= inside - 1
    worker.n_sorted, worker.n_before = count, n_before
    call(worker.plan.sort, worker.sorter, span_of(0, count))


@inline
def key_run_end(worker: Worker, start: int) -> int:
    """The end of the run of sorted rows that share a key."""
    positions, end = worker.sorter.keys, start + 1
    while end < worker.n_sorted and positions[end] == positions[start]:
        end += 1
    return end


@inline
def is_mixed(worker: Worker, start: int, end: int) -> bool:
    """Whether such a run, in a coarse slot, may hold several values."""
    return end - start > 1 and worker.sorter.keys[start] >> 32 & 1 != 0


@kernel
def order_by_value(worker: Worker, slot: Slot, start: int, end: int) -> None:
    """Sort such a run by exact value, and give each value a position of its own."""
    positions, items = worker.sorter.keys, worker.sorter.items
    position = positions[start] >> 32 << 32
    for j in range(start, end):
        positions[j] = sort_key(exact_value(worker, slot, items[j]))
    call(worker.plan.sort, worker.sorter, span_of(start, end))
    previous = positions[start]
    for j in range(start, end):
        position += positions[j] != previous
        previous, positions[j] = positions[j], position


@kernel
def sort_keys_between(worker: Worker, slot_number: int, first_key: int, end_key: int) -> None:
    """`sort_by_key`, and then by exact value."""
    sort_by_key(worker, slot_number, first_key, end_key)
    slot, start = worker.slots[slot_number], 0
    while slot.coarse and start < worker.n_sorted - 1:
        end = key_run_end(worker, start)
        if is_mixed(worker, start, end):
            order_by_value(worker, slot, start, end)
        start = end
