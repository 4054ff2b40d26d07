"""The search for a node's best axis-aligned split. It searches the columns in groups, and writes the winner's test."""

import numpy as np

from jitree.kernels.binary.best_split import BestSplit, unseen_go_left
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node, mean_of
from jitree.kernels.binary.search.column_draw import draw_columns, put_back_columns
from jitree.kernels.binary.search.split_keys import (
    GROUP_SIZE,
    KEPT,
    MISSING_FIRST,
    NO_MISSING,
    SplitKeys,
    after_key,
    block_bits,
    block_mask,
    exact_value,
)
from jitree.kernels.binary.tree_buffer import TreeBuffer, write_test
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.simd import bits, broadcast, convert, largest, load, smallest, where
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import choose, count_ones, lowest_bit
from jitree.kernels.table.ranking import BINNED, CATEGORICAL, COARSE
from jitree.kernels.tree.nodes import CUT, MISSING_RIGHT, MISSING_SEEN

_EVERY_COLUMN = -1  # a word with all its bits set


@inline
def keep_best_keys(best: BestSplit, all_keys: list[SplitKeys]) -> None:
    """Swap the best split's keys into the place `KEPT`, where the next group will not overwrite them."""
    number = best.keys_number
    best.keys_number = KEPT
    all_keys[number], all_keys[KEPT] = all_keys[KEPT], all_keys[number]
    all_keys[number].number = number
    all_keys[KEPT].number = KEPT


@inline
def _rows_with_key(split_keys: SplitKeys, key: int, block: int, n: int) -> int:
    """Return a bit for each of the 32 rows from `block` on that has this key."""
    return bits(load(split_keys.keys, block, 32) == key) & block_bits(block, n)


@kernel
def _separate_shared_key(node: Node, best: BestSplit, split_keys: SplitKeys) -> None:
    """Among the rows that share the cut's key, give the next key to those whose values lie above the cut."""
    highest_left = exact_value(node, split_keys, best.last_left)
    for block in range(0, node.n, 32):
        sharing = _rows_with_key(split_keys, best.cut_key, block, node.n)
        while sharing:
            i = block + lowest_bit(sharing)
            if i != best.last_left and exact_value(node, split_keys, i) > highest_left:
                split_keys.keys[i] += 1
            sharing &= sharing - 1


@inline
def settle_cut(node: Node, best: BestSplit, split_keys: SplitKeys) -> None:
    """Set `best.cut_key`, and make sure that the keys alone say which way each row goes."""
    best.cut_key = best.position >> 32
    if split_keys.coarse and best.last_left >= 0 and best.position != after_key(best.cut_key):
        _separate_shared_key(node, best, split_keys)


@kernel
def _search_extreme_row(node: Node, split_keys: SplitKeys, key: int, sign: float, may_differ: bool) -> int:
    """Do the work of `_extreme_row` in the general case."""
    found = -1
    for block in range(0, node.n, 32):
        sharing = _rows_with_key(split_keys, key, block, node.n)
        if sharing and not may_differ:
            return block + lowest_bit(sharing)
        while sharing:
            i = block + lowest_bit(sharing)
            if found < 0:
                found = i
            else:
                extreme = exact_value(node, split_keys, found)
                is_further = np.isnan(extreme) or sign * exact_value(node, split_keys, i) > sign * extreme
                found = choose(is_further, i, found)
            sharing &= sharing - 1
    return found


@inline
def _extreme_row(node: Node, split_keys: SplitKeys, key: int, sign: float, may_differ: bool) -> int:
    """Return the row with this key whose exact value, times `sign`, is largest. A missing value loses to any other.

    Usually the first 32 rows settle it, and no call is made.
    """
    sharing = _rows_with_key(split_keys, key, 0, node.n)
    if sharing and (not may_differ or (node.n <= 32 and count_ones(sharing) == 1)):
        return lowest_bit(sharing)
    return _search_extreme_row(node, split_keys, key, sign, may_differ)


@inline
def neighbours(node: Node, split_keys: SplitKeys, cut_key: int, may_differ: bool) -> tuple[int, int]:
    """Return the indices in the node of the rows just below and just above a settled cut.

    `may_differ` says that one key can stand for several values.
    """
    highest_left = broadcast(0, np.uint16, 32)
    lowest_right = broadcast(0xFFFF, np.uint16, 32)
    for block in range(0, node.n, 32):
        keys = load(split_keys.keys, block, 32)
        present = block_mask(block, node.n)
        highest_left = where(present & (keys <= cut_key), max(highest_left, keys), highest_left)
        lowest_right = where(present & (keys > cut_key), min(lowest_right, keys), lowest_right)
    below = _extreme_row(node, split_keys, largest(highest_left), 1.0, may_differ)
    above = _extreme_row(node, split_keys, smallest(lowest_right), -1.0, may_differ)
    return below, above


@inline
def _write_cut(tree: TreeBuffer, node: Node, best: BestSplit, split_keys: SplitKeys) -> None:
    """Write the test of a numeric column. After a search of codes, its threshold is read later: see `thresholds`."""
    if split_keys.missing == NO_MISSING:
        rule = CUT | choose(unseen_go_left(node, best), 0, MISSING_RIGHT)
    else:
        rule = CUT | MISSING_SEEN | choose(split_keys.missing == MISSING_FIRST, 0, MISSING_RIGHT)
    write_test(tree, node, best, split_keys.column, rule, split_keys.threshold)
    if len(node.table.codes):
        may_differ = split_keys.coarse or node.table.traits[split_keys.column] & BINNED != 0
        below, above = neighbours(node, split_keys, best.cut_key, may_differ)
        best.row_below, best.row_above = node.rows[below], node.rows[above]


@kernel
def _middle_value(node: Node, split_keys: SplitKeys, cut_key: int) -> float:
    """Return the value halfway between the children's means, which the scans of residuals never work out."""
    left_weight = right_weight = left_residuals = 0.0
    for i in range(node.n):
        weight = node.residuals[2 * i]
        goes_left = split_keys.keys[i] <= cut_key
        # Branch-free: the row adds zero to the sums of the side that it does not go to.
        left_weight += weight * goes_left
        right_weight += weight * (not goes_left)
        left_residuals += node.residuals[2 * i + 1] * goes_left
    # The node's residuals sum to zero, so the right side's sum is minus the left's.
    return mean_of(node) + (left_residuals / left_weight - left_residuals / right_weight) / 2


@kernel
def _columns_that_may_vary(node: Node) -> int:
    """Return a bit for each column that may vary in the node. Deep in a tree, few categorical columns do.

    This is cheap only where each row's codes lie together, which they do for up to 64 columns. Otherwise set every bit.
    """
    table = node.table
    rows = node.rows
    n_columns = table.values.n_columns
    if table.column_step != 1:
        return _EVERY_COLUMN
    varying = 0
    for block in range(0, n_columns, 32):
        codes = table.codes[block:]
        step = table.row_step
        first_row = load(codes, rows[0] * step, 32)
        differs = convert(load(table.traits, block, 32) & COARSE, np.uint16)  # a coarse code may hide a difference
        for i in range(1, node.n):
            differs |= load(codes, rows[i] * step, 32) ^ first_row
        varying |= (bits(differs != 0) & block_bits(block, n_columns)) << block
    return varying


@inline
def _search_drawn_group(worker: Worker) -> None:
    call(worker.routines.search_group, worker, 0)
    keep_best_keys(worker.best, worker.split_keys)
    worker.draw.saw_variation |= worker.best.gain > -np.inf


@inline
def _search_until_one_varies(worker: Worker, node: Node) -> None:
    """Draw more columns, one at a time, until one of them varies in the node or none is left."""
    draw = worker.draw
    varying = _columns_that_may_vary(node)
    while varying and not draw.saw_variation and draw.end < draw.n_candidates:
        draw_columns(draw, draw.end, draw.end + 1)
        bit = draw.columns[draw.start] & 63  # with more than 64 columns, every bit is set
        if varying >> bit & 1:
            _search_drawn_group(worker)


@inline
def _write_best_test(worker: Worker, node: Node, best: BestSplit) -> None:
    split_keys = worker.split_keys[KEPT]
    settle_cut(node, best, split_keys)
    if direction_of(node.limits, split_keys.column) and node.has_residuals:
        best.middle_value = _middle_value(node, split_keys, best.cut_key)
    if node.table.traits[split_keys.column] & CATEGORICAL:
        routines = worker.routines
        call(routines.write_listed if split_keys.n_listed else routines.write_subset, worker, 0)
        best.gain += split_keys.discount  # the discount served only to compare columns
    else:
        _write_cut(worker.tree, node, best, split_keys)


@routine
def search_axes(worker: Worker, unused: int) -> None:
    """Search `max_features` columns, and write the test of the best split if there is one.

    As in scikit-learn, constant columns count towards `max_features`, but drawing goes on until one column varies.
    """
    node = worker.node
    best = worker.best
    draw = worker.draw
    draw.end = 0
    draw.saw_variation = False
    best.keys_number = KEPT
    # Every column that separates two rows gains the same, so the first one drawn wins.
    first_column_wins = node.n == 2 and node.scans.search_tiny != 0 and not len(node.limits.monotonic)
    n_wanted = 1 if first_column_wins else draw.max_features
    while draw.end < n_wanted:
        draw_columns(draw, draw.end, min(draw.end + GROUP_SIZE, n_wanted))
        _search_drawn_group(worker)
    if not draw.saw_variation:
        _search_until_one_varies(worker, node)
    put_back_columns(draw)
    if best.gain > -np.inf:
        _write_best_test(worker, node, best)
