"""Searching a sparse table, at a cost that follows its entries and not its zeros.

A column's entries in the node are listed in order of value. Those below zero are tried as the left side, and those
above as the right (see `sides`), so the zeros are never visited.
"""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.random_cuts import draw_threshold
from jitree.kernels.binary.search.slots import KEPT, open_slot
from jitree.kernels.binary.search.sparse_entries import fetch_columns, forget_rows, list_entries, locate_entries
from jitree.kernels.binary.thresholds import midpoint
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.matrix import first_at_least
from jitree.kernels.table.sorting import Sorter, sort_key, span_of, value_of_key


@inline
def _open_column(worker: Worker, place: int) -> int:
    """List a drawn column's entries and give the side a slot for it. Return their number, or 0 if it is constant."""
    node = worker.node
    keys = worker.sorter.keys
    column = worker.draw.columns[place]
    count = list_entries(node, worker.entries, worker.sorter, column)
    if count == 0 or (count == node.n and keys[0] == keys[count - 1]):
        return 0
    slot = worker.slots[int(worker.best.slot == 0)]  # two slots are enough: the best so far, and this one
    open_slot(node, slot, column, place)
    worker.side.slot = slot
    worker.draw.saw_variation = True
    return count


@inline
def _try_entries(worker: Worker, start: int, end: int, goes_left: bool) -> None:
    if start < end:
        worker.side.goes_left = goes_left
        call(worker.node.scans.try_side, worker, span_of(start, end))


@kernel
def _threshold(node: Node, sorter: Sorter, count: int, highest_left: int) -> float:
    """Of the cut that sends left the sort keys up to `highest_left`."""
    above = first_at_least(sorter.keys, 0, count, highest_left + 1)
    low = value_of_key(sorter.keys[above - 1]) if above else -np.inf
    high = value_of_key(sorter.keys[above]) if above < count else np.inf
    if count == node.n:
        return midpoint(low, high)
    return midpoint(low, min(high, 0.0)) if highest_left < 0 else midpoint(max(low, 0.0), high)


@routine
def search_sparse_group(worker: Worker, unused: int) -> None:
    keys = worker.sorter.keys
    best = worker.best
    fetch_columns(worker.node, worker.entries, worker.draw.columns[worker.draw.start : worker.draw.end])
    for place in range(worker.draw.start, worker.draw.end):
        count = _open_column(worker, place)
        if count:
            slot = worker.side.slot
            n_negative = first_at_least(keys, 0, count, 0) if keys[0] < 0 else 0
            _try_entries(worker, 0, n_negative, True)
            _try_entries(worker, n_negative, count, False)
            if best.slot == slot.number:
                slot.threshold = _threshold(worker.node, worker.sorter, count, best.position)


@routine
def search_random_sparse_group(worker: Worker, unused: int) -> None:
    node = worker.node
    sorter = worker.sorter
    fetch_columns(node, worker.entries, worker.draw.columns[worker.draw.start : worker.draw.end])
    for place in range(worker.draw.start, worker.draw.end):
        count = _open_column(worker, place)
        if count:
            slot = worker.side.slot
            lowest = value_of_key(sorter.keys[0])
            highest = value_of_key(sorter.keys[count - 1])
            if count < node.n:
                lowest, highest = min(lowest, 0.0), max(highest, 0.0)
            slot.threshold = draw_threshold(node, worker.draw, slot.column, lowest, highest)
            above = first_at_least(sorter.keys, 0, count, sort_key(slot.threshold) + 1)
            start, end = (0, above) if slot.threshold < 0 else (above, count)
            sorter.keys[start:end] = 0  # so that there is no cut among them
            _try_entries(worker, start, end, slot.threshold < 0)


@routine
def find_sparse_split(worker: Worker, unused: int) -> None:
    node = worker.node
    sorter = worker.sorter
    locate_entries(node, worker.entries, worker.draw.max_features)
    call(node.scans.start_side, worker, 0)
    call(worker.routines.search_axes, worker, 0)
    if worker.best.gain > -np.inf:
        slot = worker.slots[KEPT]
        worker.best.cut_key = 0
        keys = slot.keys
        highest_left = sort_key(slot.threshold)
        keys[: node.n] = highest_left < 0
        for entry in range(list_entries(node, worker.entries, sorter, slot.column)):
            keys[sorter.items[entry]] = sorter.keys[entry] > highest_left
    forget_rows(node, worker.entries)
