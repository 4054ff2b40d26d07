"""Finding a node's best test on one column: searching the columns in groups, and turning the winner into a test."""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, strangers_go_left
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node, mean_of
from jitree.kernels.binary.search.column_draw import draw_columns, put_back_columns
from jitree.kernels.binary.search.slots import GROUP, KEPT, MISSING_FIRST, NO_MISSING, Slot, after_key, exact_value
from jitree.kernels.binary.tree_buffer import TreeBuffer, write_test
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import bits, convert, counting, largest, load, repeated, smallest, where
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import choose, count_ones, lowest_bit
from jitree.kernels.table.ranking import BINNED, CATEGORICAL, COARSE
from jitree.kernels.tree.nodes import CUT, MISSING_RIGHT, MISSING_SEEN


@inline
def keep_best_slot(best: BestSplit, slots: list[Slot]) -> None:
    """Move the best cut's slot out of the way of the next group."""
    number = best.slot
    best.slot = KEPT
    slots[number], slots[KEPT] = slots[KEPT], slots[number]
    slots[number].number = number
    slots[KEPT].number = KEPT


@kernel
def _part_shared_key(node: Node, best: BestSplit, slot: Slot) -> None:
    """The cut may fall among rows with one key: give the next key to those above it."""
    highest_left = exact_value(node, slot, best.item)
    for block in range(0, node.n, 32):
        sharing = bits(load(slot.keys, block, 32) == best.cut_key) & ((1 << min(node.n - block, 32)) - 1)
        while sharing:
            i = block + lowest_bit(sharing)
            if i != best.item and exact_value(node, slot, i) > highest_left:
                slot.keys[i] += 1
            sharing &= sharing - 1


@inline
def settle_cut(node: Node, best: BestSplit, slot: Slot) -> None:
    """Set `cut_key`, so that the slot's keys alone say which way each row goes."""
    best.cut_key = best.position >> 32
    if slot.coarse and best.item >= 0 and best.position != after_key(best.cut_key):
        _part_shared_key(node, best, slot)


@kernel
def _outermost(node: Node, slot: Slot, key: int, sign: float, may_differ: bool) -> int:
    """The row with this key whose exact value, times the sign, is largest. A missing value loses to any other."""
    found = -1
    for block in range(0, node.n, 32):
        sharing = bits(load(slot.keys, block, 32) == key) & ((1 << min(node.n - block, 32)) - 1)
        if sharing and not may_differ:
            return block + lowest_bit(sharing)
        while sharing:
            i = block + lowest_bit(sharing)
            if found < 0:
                found = i
            else:
                held = exact_value(node, slot, found)
                found = choose(np.isnan(held) or sign * exact_value(node, slot, i) > sign * held, i, found)
            sharing &= sharing - 1
    return found


@inline
def _row_with(node: Node, slot: Slot, key: int, sign: float, may_differ: bool) -> int:
    """`_outermost`, without a call in the usual case."""
    sharing = bits(load(slot.keys, 0, 32) == key) & ((1 << min(node.n, 32)) - 1)
    if sharing and (not may_differ or (node.n <= 32 and count_ones(sharing) == 1)):
        return lowest_bit(sharing)
    return _outermost(node, slot, key, sign, may_differ)


@inline
def neighbours(node: Node, slot: Slot, cut_key: int, may_differ: bool) -> tuple[int, int]:
    """The rows just below and just above the settled cut; `may_differ` if one key can stand for several values."""
    under = repeated(0, np.uint16, 32)
    over = repeated(0xFFFF, np.uint16, 32)
    for block in range(0, node.n, 32):
        keys = load(slot.keys, block, 32)
        present = counting(np.uint16, 32) < min(node.n - block, 32)
        under = where(present & (keys <= cut_key), max(under, keys), under)
        over = where(present & (keys > cut_key), min(over, keys), over)
    below = _row_with(node, slot, largest(under), 1.0, may_differ)
    return below, _row_with(node, slot, smallest(over), -1.0, may_differ)


@inline
def _write_cut(tree: TreeBuffer, node: Node, best: BestSplit, slot: Slot) -> None:
    if slot.missing == NO_MISSING:
        rule = CUT | choose(strangers_go_left(node, best), 0, MISSING_RIGHT)
    else:
        rule = CUT | MISSING_SEEN | choose(slot.missing == MISSING_FIRST, 0, MISSING_RIGHT)
    write_test(tree, node, best, slot.column, rule, slot.threshold)
    if len(node.table.codes):
        under, over = neighbours(node, slot, best.cut_key, slot.coarse or node.table.traits[slot.column] & BINNED != 0)
        best.row_below, best.row_above = node.rows[under], node.rows[over]


@kernel
def _middle(node: Node, slot: Slot, cut_key: int) -> float:
    """Between the children's means, which the scans of residuals never work out."""
    left = right = sums = 0.0
    for i in range(node.n):
        weight = node.residuals[2 * i]
        goes_left = slot.keys[i] <= cut_key
        left = left + weight * goes_left
        right = right + weight * (not goes_left)
        sums += node.residuals[2 * i + 1] * goes_left
    return mean_of(node) + (sums / left - sums / right) / 2


@kernel
def _columns_that_may_vary(node: Node) -> int:
    """A bit for each, or every bit if a row's codes do not lie together. Of categories, few vary deep down."""
    table = node.table
    rows = node.rows
    n_columns = node.table.values.n_columns
    found = 0
    if table.column_step != 1:
        return -1
    for block in range(0, n_columns, 32):
        codes = table.codes[block:]
        step = table.row_step
        first = load(codes, rows[0] * step, 32)
        differs = convert(load(table.traits, block, 32) & COARSE, np.uint16)
        for i in range(1, node.n):
            differs |= load(codes, rows[i] * step, 32) ^ first
        found |= (bits(differs != 0) & ((1 << min(n_columns - block, 32)) - 1)) << block
    return found


@inline
def _search_drawn(worker: Worker) -> None:
    call(worker.routines.search_group, worker, 0)
    keep_best_slot(worker.best, worker.slots)
    worker.draw.saw_variation |= worker.best.gain > -np.inf


@routine
def search_axes(worker: Worker, unused: int) -> None:
    """As in scikit-learn, constant columns count towards `max_features`, but drawing goes on until one varies."""
    node = worker.node
    best = worker.best
    draw = worker.draw
    routines = worker.routines
    draw.end = 0
    draw.saw_variation = False
    best.slot = KEPT
    # Every column that parts two rows gains the same, so the first one drawn wins.
    is_pair = node.n == 2 and node.scans.search_tiny != 0 and not len(node.limits.monotonic)
    wanted = 1 if is_pair else draw.max_features
    while draw.end < wanted:
        draw_columns(draw, draw.end, min(draw.end + GROUP, wanted))
        _search_drawn(worker)
    varying = 0 if draw.saw_variation else _columns_that_may_vary(node)
    while varying and not draw.saw_variation and draw.end < draw.n_candidates:
        draw_columns(draw, draw.end, draw.end + 1)
        if varying >> (draw.columns[draw.start] & 63) & 1:
            _search_drawn(worker)
    put_back_columns(draw)
    if best.gain > -np.inf:
        slot = worker.slots[KEPT]
        settle_cut(node, best, slot)
        if direction_of(node.limits, slot.column) and node.has_residuals:
            best.middle = _middle(node, slot, best.cut_key)
        if node.table.traits[slot.column] & CATEGORICAL:
            call(routines.write_listed if slot.n_listed else routines.write_subset, worker, 0)
            best.gain += slot.discount
        else:
            _write_cut(worker.tree, node, best, slot)
