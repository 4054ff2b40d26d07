"""The exact search of a group of dense columns.

Every column is scanned before any is refined, because the best cut between bins, in any column, rules out nearly all
the bins that might hide a better one.
"""

import numpy as np

from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.column_draw import ColumnDraw
from jitree.kernels.binary.search.histogram import ROWS_PER_BLOCK, TINY
from jitree.kernels.binary.search.slots import (
    Slot,
    find_range,
    gather_keys,
    is_flat,
    locate_rows,
    open_slot,
    place_missing,
)
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import CACHE_LINE, I32, prefetch
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import CATEGORICAL, MISSING, UNORDERED

CACHED_ROWS = 8192  # a smaller node finds its rows where its parent left them


@inline
def _fetch_ahead(node: Node, slots: list[Slot], block: int, number: int) -> None:
    """Ask for codes that will soon be gathered: this slot's share of the next block's rows, or the next column's."""
    table = node.table
    rows = node.rows
    n = node.n
    i = block + ROWS_PER_BLOCK + number
    if table.column_step == 1:
        while i < min(block + 2 * ROWS_PER_BLOCK, n) and n > CACHED_ROWS:
            prefetch(table.codes, rows[i] * table.row_step)
            i += len(slots)
    elif number + 1 < len(slots):
        codes = table.codes[slots[number + 1].column * table.column_step :]
        to_a_line = CACHE_LINE // 2
        for i in range(block, min(block + ROWS_PER_BLOCK, n), 1 + to_a_line * n // table.values.n_rows):
            prefetch(codes, rows[i])


@inline
def open_slots(node: Node, draw: ColumnDraw, slots: list[Slot]) -> int:
    """One for each column of the group that is left over. Return their number."""
    n_slots = 0
    wanted = draw.left_over
    while wanted:
        place = draw.start + lowest_bit(wanted)
        open_slot(node, slots[n_slots], draw.columns[place], 2 * place)
        n_slots = n_slots + 1
        wanted = wanted & wanted - 1
    return n_slots


@inline
def fill_slots(node: Node, slots: list[Slot], start: int, stop: int, offsets: I32) -> None:
    for block in range(start, stop, ROWS_PER_BLOCK):
        end = min(block + ROWS_PER_BLOCK, stop)
        locate_rows(node, block, end, offsets)
        for number in range(len(slots)):
            _fetch_ahead(node, slots, block, number)
            gather_keys(node, slots[number], block, end, offsets)


@inline
def has_subsets(node: Node, slot: Slot) -> bool:
    traits = node.table.traits[slot.column]
    return traits & UNORDERED != 0 or (traits & CATEGORICAL != 0 and slot.highest == MISSING)


@inline
def goes_by_means(node: Node, slot: Slot) -> bool:
    return node.scans.scan_category_means != 0 and not slot.coarse and not direction_of(node.limits, slot.column)


@inline
def refine_slots(worker: Worker, count: int) -> None:
    best = worker.best
    for number in range(count):
        bound = worker.slots[number].bound
        if bound >= best.gain - best.tolerance and bound > -np.inf:
            call(worker.node.scans.refine, worker, number)


@routine
def search_dense_group(worker: Worker, unused: int) -> None:
    node = worker.node
    draw = worker.draw
    slots = worker.slots
    scans = worker.node.scans
    draw.left_over = (1 << (draw.end - draw.start)) - 1
    if node.n <= TINY and scans.search_tiny:
        call(scans.search_tiny, worker, 0)
        if not draw.left_over:
            return
    n_slots = open_slots(node, draw, slots)
    number = -1
    by_means = 0
    if node.n >= worker.team.fewest_rows > 0:
        call(worker.routines.search_together, worker, n_slots)
        return
    fill_slots(node, slots[0:n_slots], 0, node.n, worker.scratch.offsets)
    for each in range(n_slots):
        find_range(slots[each], node.n)
    while number + 1 < n_slots:
        number += 1
        slot = slots[number]
        if is_flat(slot):
            continue
        draw.saw_variation |= slot.lowest != slot.highest
        if has_subsets(node, slot):
            if goes_by_means(node, slot):
                by_means |= 1 << number
                continue
            call(worker.routines.search_categories, worker, number)
            if is_flat(slot):
                continue
        elif slot.highest == MISSING:
            place_missing(node, slot, slots[n_slots])
            n_slots += 1
        call(scans.scan, worker, number)
    while by_means:  # last, when a good cut elsewhere may spare them the ordering
        call(scans.scan_category_means, worker, lowest_bit(by_means))
        by_means &= by_means - 1
    refine_slots(worker, n_slots)
