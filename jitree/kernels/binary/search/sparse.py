"""The split search on a sparse table, whose cost depends on the stored entries and not on the zeros.

A column's entries in the node are listed in order of value. The negative ones are tried as the left side of a split,
and the positive ones as the right side (see `sides`), so the zeros are never visited.
"""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.random_cuts import draw_threshold, free_keys
from jitree.kernels.binary.search.sparse_entries import forget_rows, list_entries, locate_entries, prefetch_columns
from jitree.kernels.binary.search.split_keys import KEPT, reset_keys
from jitree.kernels.binary.thresholds import midpoint
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.matrix import first_at_least
from jitree.kernels.table.sorting import Sorter, sort_key, span_of, value_of_key


@inline
def _start_column(worker: Worker, place: int) -> int:
    """List a drawn column's entries in the sorter, and set up the side for it.

    Return the number of entries, or 0 if the column is constant in the node.
    """
    node = worker.node
    sort_keys = worker.sorter.keys
    column = worker.draw.columns[place]
    count = list_entries(node, worker.entries, worker.sorter, column)
    if count == 0 or (count == node.n and sort_keys[0] == sort_keys[count - 1]):
        return 0
    split_keys = free_keys(worker)
    reset_keys(node, split_keys, column, place)
    worker.side.split_keys = split_keys
    worker.draw.saw_variation = True
    return count


@inline
def _try_entries(worker: Worker, start: int, end: int, goes_left: bool) -> None:
    """Offer the splits whose left or right side is made of listed entries in [start, end)."""
    if start < end:
        worker.side.goes_left = goes_left
        call(worker.node.scans.try_side, worker, span_of(start, end))


@kernel
def _threshold(node: Node, sorter: Sorter, count: int, highest_left: int) -> float:
    """Return the threshold of the cut that sends left the sort keys up to `highest_left`."""
    first_right = first_at_least(sorter.keys, 0, count, highest_left + 1)
    low = value_of_key(sorter.keys[first_right - 1]) if first_right else -np.inf
    high = value_of_key(sorter.keys[first_right]) if first_right < count else np.inf
    if count == node.n:
        return midpoint(low, high)
    # The node also has zeros, which may be nearer to the cut than the entries are.
    if highest_left < 0:
        return midpoint(low, min(high, 0.0))
    return midpoint(max(low, 0.0), high)


@routine
def search_sparse_group(worker: Worker, unused: int) -> None:
    """Offer every cut of each column in the group just drawn."""
    sort_keys = worker.sorter.keys
    best = worker.best
    draw = worker.draw
    prefetch_columns(worker.node, worker.entries, draw.columns[draw.start : draw.end])
    for place in range(draw.start, draw.end):
        count = _start_column(worker, place)
        if count:
            split_keys = worker.side.split_keys
            n_negative = first_at_least(sort_keys, 0, count, 0) if sort_keys[0] < 0 else 0
            _try_entries(worker, 0, n_negative, True)
            _try_entries(worker, n_negative, count, False)
            if best.keys_number == split_keys.number:
                split_keys.threshold = _threshold(worker.node, worker.sorter, count, best.position)


@routine
def search_random_sparse_group(worker: Worker, unused: int) -> None:
    """Offer one random cut of each column in the group just drawn."""
    node = worker.node
    sorter = worker.sorter
    draw = worker.draw
    prefetch_columns(node, worker.entries, draw.columns[draw.start : draw.end])
    for place in range(draw.start, draw.end):
        count = _start_column(worker, place)
        if count:
            split_keys = worker.side.split_keys
            lowest = value_of_key(sorter.keys[0])
            highest = value_of_key(sorter.keys[count - 1])
            if count < node.n:  # the range includes the zeros
                lowest, highest = min(lowest, 0.0), max(highest, 0.0)
            threshold = draw_threshold(node, draw, split_keys.column, lowest, highest)
            split_keys.threshold = threshold
            first_right = first_at_least(sorter.keys, 0, count, sort_key(threshold) + 1)
            goes_left = threshold < 0  # the side to try is the one without the zeros
            start, end = (0, first_right) if goes_left else (first_right, count)
            sorter.keys[start:end] = 0  # with equal keys, no cut is offered among these entries
            _try_entries(worker, start, end, goes_left)


@inline
def _write_sides(worker: Worker, node: Node, sorter: Sorter) -> None:
    """Write each row's side of the best split as its kept key, for the partition."""
    split_keys = worker.split_keys[KEPT]
    sides = split_keys.keys
    highest_left = sort_key(split_keys.threshold)
    worker.best.cut_key = 0
    sides[: node.n] = highest_left < 0  # the side of the zeros
    for entry in range(list_entries(node, worker.entries, sorter, split_keys.column)):
        sides[sorter.items[entry]] = sorter.keys[entry] > highest_left


@routine
def find_sparse_split(worker: Worker, unused: int) -> None:
    """Run `search_axes`, with the preparation and the finishing that a sparse table needs."""
    node = worker.node
    locate_entries(node, worker.entries, worker.draw.max_features)
    call(node.scans.start_side, worker, 0)
    call(worker.routines.search_axes, worker, 0)
    if worker.best.gain > -np.inf:
        _write_sides(worker, node, worker.sorter)
    forget_rows(node, worker.entries)
