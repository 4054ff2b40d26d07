"""Searching a sparse table, at a cost that follows its entries and not its zeros.

A column's entries in the node are listed in order of value. Those below zero are tried as the left side, and those
above as the right (see `sides`), so the zeros are never visited. A large node picks its entries out of each column's
sorted ones. A small node, which would skip nearly all of those, reads its rows once and links their entries by column.
"""

import numpy as np

from jitree.kernels.binary.search.random_cuts import draw_threshold
from jitree.kernels.binary.search.slots import open_slot
from jitree.kernels.binary.worker import KEPT, Slot, Worker
from jitree.kernels.binary.writing import midpoint
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.matrix import cell, first_at_least, stored
from jitree.kernels.table.sorting import sort_key, span_of

# What an entry costs a small node, in entries that a large one skips.
LINKING_COST = 4
SORTING_COST = 12


@kernel
def _place_rows(worker: Worker) -> None:
    node, rows, places = worker.sparse, worker.rows, worker.sparse.places
    first = node.first_place = node.next_place
    node.next_place += worker.n
    for i in range(worker.n):
        places[rows[i]] = first + i


@kernel
def _link_entries(worker: Worker) -> None:
    node, table = worker.sparse, worker.plan.sparse.by_row
    first, count, latest, entries = node.next_entry, 0, node.latest, node.entries
    for i in range(worker.n):
        row = worker.rows[i]
        for position in range(table.line_start[row], table.line_start[row + 1]):
            column, entry = table.line_index[position], entries[3 * count :]
            entry[0], entry[1], entry[2] = max(latest[column] - first, -1), i, position
            latest[column], count = first + count, count + 1
    node.first_entry, node.next_entry = first, first + count


@inline
def _list_entries(worker: Worker, column: int) -> int:
    """Put the column's entries in the node into the sorter, ascending, and return their number."""
    node, table, keys, items, count = worker.sparse, worker.plan.sparse, worker.sorter.keys, worker.sorter.items, 0
    if node.is_linked:
        number = node.latest[column] - node.first_entry
        while number >= 0:
            entry = node.entries[3 * number :]
            keys[count], items[count] = sort_key(stored(table.by_row, entry[2])), entry[1]
            number, count = entry[0], count + 1
        if count > 1:
            call(worker.plan.sort, worker.sorter, span_of(0, count))
        return count
    places, first, rows, own_keys = node.places, node.first_place, table.rows, table.keys
    for position in range(table.by_column.line_start[column], table.by_column.line_start[column + 1]):
        i = places[rows[position]] - first
        keys[count], items[count] = own_keys[position], i
        count += i >= 0
    return count


@kernel
def _value(worker: Worker, slot: Slot, entry: int) -> float:
    return cell(worker.plan.sparse.by_row, worker.rows[worker.sorter.items[entry]], slot.column)


@inline
def _try_entries(worker: Worker, start: int, end: int, goes_left: bool) -> None:
    if start < end:
        worker.side.goes_left = goes_left
        call(worker.plan.try_side, worker, span_of(start, end))


@kernel
def _threshold(worker: Worker, slot: Slot, count: int) -> float:
    """Of the best cut, whose position is the highest sort key that goes left."""
    above = first_at_least(worker.sorter.keys, 0, count, worker.best_position + 1)
    low = _value(worker, slot, above - 1) if above else -np.inf
    high = _value(worker, slot, above) if above < count else np.inf
    if count == worker.n:
        return midpoint(low, high)
    return midpoint(low, min(high, 0.0)) if worker.best_position < 0 else midpoint(max(low, 0.0), high)


@kernel
def _try_random_cut(worker: Worker, slot: Slot, count: int) -> None:
    keys, lowest, highest = worker.sorter.keys, _value(worker, slot, 0), _value(worker, slot, count - 1)
    if count < worker.n:
        lowest, highest = min(lowest, 0.0), max(highest, 0.0)
    slot.threshold = draw_threshold(worker, slot.column, lowest, highest)
    above = first_at_least(keys, 0, count, sort_key(slot.threshold) + 1)
    start, end = (0, above) if slot.threshold < 0 else (above, count)
    for entry in range(start, end):
        keys[entry] = 0  # so that there is no cut among them
    _try_entries(worker, start, end, slot.threshold < 0)


@routine
def search_sparse_group(worker: Worker, unused: int) -> None:
    keys = worker.sorter.keys
    for place in range(worker.group_start, worker.group_end):
        count = _list_entries(worker, worker.columns[place])
        if count == 0 or (count == worker.n and keys[0] == keys[count - 1]):
            continue
        number = worker.side.slot = int(worker.best_slot == 0)  # two slots are enough: the best so far, and this one
        slot, worker.saw_variation = worker.slots[number], True
        open_slot(worker, slot, place)
        if worker.plan.sparse.is_random:
            _try_random_cut(worker, slot, count)
            continue
        n_negative = first_at_least(keys, 0, count, 0) if keys[0] < 0 else 0
        _try_entries(worker, 0, n_negative, True)
        _try_entries(worker, n_negative, count, False)
        if worker.best_slot == number:
            slot.threshold = _threshold(worker, slot, count)


@kernel
def _write_keys(worker: Worker, slot: Slot) -> None:
    keys, highest_left = slot.keys, sort_key(slot.threshold)
    for i in range(worker.n):
        keys[i] = highest_left < 0
    for entry in range(_list_entries(worker, slot.column)):
        keys[worker.sorter.items[entry]] = worker.sorter.keys[entry] > highest_left
    worker.cut_key = 0


@routine
def find_sparse_split(worker: Worker, unused: int) -> None:
    plan = worker.plan
    drawn = plan.max_features / plan.table.n_columns
    worker.sparse.is_linked = worker.n * (LINKING_COST + SORTING_COST * drawn) < plan.table.n_rows * drawn
    if worker.sparse.is_linked:
        _link_entries(worker)
    else:
        _place_rows(worker)
    call(plan.start_side, worker, 0)
    call(plan.sparse.search_columns, worker, 0)
    if worker.gain > -np.inf:
        _write_keys(worker, worker.slots[KEPT])
