"""The exact search of a group of dense columns.

Every column is scanned before any is refined, because the best cut between bins, in any column, rules out nearly all
the bins that might hide a better one.
"""

import numpy as np

from jitree.kernels.binary.search.slots import find_range, gather_keys, is_flat, open_slot
from jitree.kernels.binary.worker import MISSING_FIRST, MISSING_LAST, Slot, Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import bits, counting, largest, load, maximum, repeated, store, where
from jitree.kernels.runtime.spans import CACHE_LINE, prefetch
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import count_ones, lowest_bit
from jitree.kernels.table.ranking import CATEGORICAL, MISSING, UNORDERED

TINY = 16
CACHED_ROWS = 8192  # a smaller node finds its rows where its parent left them
ROWS_PER_BLOCK = 128  # a block's rows of codes stay in cache while each column is gathered from them


@kernel
def _place_missing(worker: Worker, last: Slot, first: Slot) -> None:
    """Make two slots of one, with missing values just above the rest in `last` and just below them in `first`."""
    n, n_missing, highest = worker.n, 0, repeated(0, np.uint16, 32)
    for block in range(0, n, 32):
        keys, present = load(last.keys, block, 32), counting(np.uint16, 32) < min(n - block, 32)
        n_missing += count_ones(bits(present & (keys == MISSING)))
        highest = where(present & (keys != MISSING), maximum(highest, keys), highest)
    first.column, first.order, first.coarse, first.derived = last.column, last.order + 1, last.coarse, False
    first.lowest, first.highest, last.highest = last.lowest - 1, largest(highest), largest(highest) + 1
    first.missing, last.missing, first.bound = MISSING_FIRST, MISSING_LAST, -np.inf
    first.min_left = max(last.min_left, n_missing + 1)  # missing values alone are a cut of the other slot
    for block in range(0, n, 32):
        keys = load(last.keys, block, 32)
        store(first.keys, block, where(keys == MISSING, first.lowest, keys))
        store(last.keys, block, where(keys == MISSING, last.highest, keys))


@inline
def _fetch_ahead(worker: Worker, block: int, number: int, n_slots: int) -> None:
    """Ask for codes that will soon be gathered: this slot's share of the next block's rows, or the next column's."""
    plan, rows, i = worker.plan, worker.rows, block + ROWS_PER_BLOCK + number
    if plan.column_step == 1:
        while i < min(block + 2 * ROWS_PER_BLOCK, worker.n) and worker.n > CACHED_ROWS:
            prefetch(plan.codes, rows[i] * plan.row_step)
            i += n_slots
    elif number + 1 < n_slots:
        codes, to_a_line = plan.codes[worker.slots[number + 1].column * plan.column_step :], CACHE_LINE // 2
        for i in range(block, min(block + ROWS_PER_BLOCK, worker.n), 1 + to_a_line * worker.n // plan.table.n_rows):
            prefetch(codes, rows[i])


@inline
def _fill_slots(worker: Worker, wanted: int) -> int:
    n_slots = 0
    while wanted:
        open_slot(worker, worker.slots[n_slots], worker.group_start + lowest_bit(wanted))
        n_slots += 1
        wanted &= wanted - 1
    for block in range(0, worker.n, ROWS_PER_BLOCK):
        for number in range(n_slots):
            _fetch_ahead(worker, block, number, n_slots)
            gather_keys(worker, worker.slots[number], block, min(block + ROWS_PER_BLOCK, worker.n))
    for number in range(n_slots):
        find_range(worker, worker.slots[number])
    return n_slots


@routine
def search_dense_group(worker: Worker, unused: int) -> None:
    plan = worker.plan
    worker.left_over = (1 << (worker.group_end - worker.group_start)) - 1
    if worker.n <= TINY and worker.has_residuals:
        call(plan.search_tiny, worker, 0)
        if not worker.left_over:
            return
    scan = plan.scan_residuals if worker.has_residuals else plan.scan_general
    n_slots, number = _fill_slots(worker, worker.left_over), -1
    by_means = 0
    while number + 1 < n_slots:
        number += 1
        slot = worker.slots[number]
        if is_flat(slot):
            continue
        worker.saw_variation |= slot.lowest != slot.highest
        traits = plan.traits[slot.column]
        if traits & UNORDERED or (traits & CATEGORICAL and slot.highest == MISSING):
            if plan.scan_category_means and worker.has_residuals and not slot.coarse:
                by_means |= 1 << number
                continue
            call(plan.search_categories, worker, number)
            if is_flat(slot):
                continue
        elif slot.highest == MISSING:
            _place_missing(worker, slot, worker.slots[n_slots])
            n_slots += 1
        call(scan, worker, number)
    while by_means:  # last, when a good cut elsewhere may spare them the ordering
        call(plan.scan_category_means, worker, lowest_bit(by_means))
        by_means &= by_means - 1
    refine = plan.refine_residuals if worker.has_residuals else plan.refine_general
    for number in range(n_slots):
        bound = worker.slots[number].bound
        if bound >= worker.gain - worker.tolerance and bound > -np.inf:
            call(refine, worker, number)
