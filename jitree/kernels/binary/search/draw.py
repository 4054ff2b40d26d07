"""Finding a node's best test on one column: drawing the columns, and turning the winning cut into a test."""

import numpy as np

from jitree.kernels.binary.search.slots import exact_value
from jitree.kernels.binary.worker import GROUP, KEPT, MISSING_FIRST, NO_MISSING, Slot, Worker, after_key
from jitree.kernels.binary.writing import left_is_heavier, threshold_between
from jitree.kernels.random import STEP, below
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import (
    bits,
    counting,
    largest,
    load,
    maximum,
    minimum,
    repeated,
    smallest,
    where,
)
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import choose, lowest_bit
from jitree.kernels.table.ranking import BINNED, CATEGORICAL
from jitree.kernels.tree.nodes import CUT, MISSING_RIGHT, MISSING_SEEN


@inline
def draw_columns(worker: Worker) -> None:
    columns, n_candidates = worker.columns, worker.plan.n_candidates
    for place in range(worker.group_start, worker.group_end):
        worker.state += STEP
        other = place + below(worker.state, n_candidates - place)
        columns[place], columns[other], worker.swaps[place] = columns[other], columns[place], other


@inline
def put_back_columns(worker: Worker) -> None:
    """Undo the draws, so that a node's columns do not depend on which nodes this worker grew before."""
    columns = worker.columns
    for place in range(worker.group_end - 1, -1, -1):
        other = worker.swaps[place]
        columns[place], columns[other] = columns[other], columns[place]


@inline
def keep_best_slot(worker: Worker) -> None:
    """Move the best cut's slot out of the way of the next group."""
    slots, best = worker.slots, worker.best_slot
    slots[best], slots[KEPT], worker.best_slot = slots[KEPT], slots[best], KEPT


@kernel
def _part_shared_key(worker: Worker, slot: Slot) -> None:
    """The cut may fall among rows with one key: give the next key to those above it."""
    highest_left = exact_value(worker, slot, worker.best_item)
    for block in range(0, worker.n, 32):
        sharing = bits(load(slot.keys, block, 32) == worker.cut_key) & ((1 << min(worker.n - block, 32)) - 1)
        while sharing:
            i = block + lowest_bit(sharing)
            if i != worker.best_item and exact_value(worker, slot, i) > highest_left:
                slot.keys[i] += 1
            sharing &= sharing - 1


@inline
def settle_cut(worker: Worker) -> None:
    """Set `cut_key`, so that the kept slot's keys alone say which way each row goes."""
    slot = worker.slots[KEPT]
    worker.cut_key = worker.best_position >> 32
    if slot.coarse and worker.best_item >= 0 and worker.best_position != after_key(worker.cut_key):
        _part_shared_key(worker, slot)


@kernel
def _outermost(worker: Worker, slot: Slot, key: int, sign: float, may_differ: bool) -> int:
    """The row with this key whose exact value, times the sign, is largest. A missing value loses to any other."""
    best = -1
    for block in range(0, worker.n, 32):
        sharing = bits(load(slot.keys, block, 32) == key) & ((1 << min(worker.n - block, 32)) - 1)
        if sharing and not may_differ:
            return block + lowest_bit(sharing)
        while sharing:
            i = block + lowest_bit(sharing)
            if best < 0:
                best = i
            else:
                held = exact_value(worker, slot, best)
                best = choose(np.isnan(held) or sign * exact_value(worker, slot, i) > sign * held, i, best)
            sharing &= sharing - 1
    return best


@inline
def neighbours(worker: Worker, may_differ: bool) -> tuple[int, int]:
    """The rows just below and just above the settled cut; `may_differ` if one key can stand for several values."""
    slot, n = worker.slots[KEPT], worker.n
    under, over = repeated(0, np.uint16, 32), repeated(0xFFFF, np.uint16, 32)
    for block in range(0, n, 32):
        keys, present = load(slot.keys, block, 32), counting(np.uint16, 32) < min(n - block, 32)
        under = where(present & (keys <= worker.cut_key), maximum(under, keys), under)
        over = where(present & (keys > worker.cut_key), minimum(over, keys), over)
    return _outermost(worker, slot, largest(under), 1.0, may_differ), _outermost(
        worker, slot, smallest(over), -1.0, may_differ
    )


@inline
def _write_test(worker: Worker) -> None:
    sapling, slot, node = worker.sapling, worker.slots[KEPT], worker.node
    traits = worker.plan.traits[slot.column]
    sapling.feature[node] = slot.column
    if traits & CATEGORICAL:
        call(worker.plan.write_listed if slot.n_listed else worker.plan.write_subset, worker, 0)
        worker.gain += slot.discount
        return
    if slot.missing == NO_MISSING:
        sapling.rule[node] = CUT | choose(left_is_heavier(worker), 0, MISSING_RIGHT)
    else:
        sapling.rule[node] = CUT | MISSING_SEEN | choose(slot.missing == MISSING_FIRST, 0, MISSING_RIGHT)
    if worker.plan.threshold_in_slot:
        sapling.threshold[node] = slot.threshold
    else:
        under, over = neighbours(worker, slot.coarse or traits & BINNED != 0)
        threshold_between(worker, worker.rows[under], worker.rows[over])


@routine
def search_columns(worker: Worker, unused: int) -> None:
    """As in scikit-learn, constant columns count towards `max_features`, but drawing goes on until one varies."""
    plan = worker.plan
    worker.group_end, worker.saw_variation, worker.best_slot = 0, False, KEPT
    while worker.group_end < (plan.max_features if worker.saw_variation else plan.n_candidates):
        start = worker.group_end
        worker.group_start, worker.group_end = start, max(min(start + GROUP, plan.max_features), start + 1)
        if plan.shuffle:
            draw_columns(worker)
        call(plan.search_group, worker, 0)
        keep_best_slot(worker)
        worker.saw_variation |= worker.gain > -np.inf
    if plan.shuffle:
        put_back_columns(worker)
    if worker.gain > -np.inf:
        settle_cut(worker)
        _write_test(worker)
