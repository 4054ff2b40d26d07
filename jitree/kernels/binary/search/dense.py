"""The exact search of a group of dense columns: gather their codes, scan their histograms, and refine a few bins.

Every column is scanned before any is refined, because the best cut between bins, in any column, rules out nearly all
the bins that might hide a better one.
"""

import numpy as np

from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node, Scans
from jitree.kernels.binary.search.column_draw import ColumnDraw
from jitree.kernels.binary.search.histogram import MOST_TINY_ROWS, ROWS_PER_BLOCK
from jitree.kernels.binary.search.split_keys import (
    SplitKeys,
    find_range,
    gather_keys,
    has_no_cut,
    locate_rows,
    place_missing,
    reset_keys,
)
from jitree.kernels.binary.team import is_large_node
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import CACHE_LINE, I32, prefetch
from jitree.kernels.runtime.structs import call
from jitree.kernels.runtime.words import lowest_bit
from jitree.kernels.table.ranking import CATEGORICAL, MISSING, UNORDERED

CACHED_ROWS = 8192  # a node with up to this many rows finds their codes still in cache from its parent
CODES_PER_LINE = CACHE_LINE // 2


@inline
def _prefetch_codes(node: Node, group: list[SplitKeys], block: int, number: int) -> None:
    """Prefetch codes that will soon be gathered, before column `number` of the group is gathered for a block."""
    table = node.table
    rows = node.rows
    n = node.n
    if table.column_step == 1:
        # A row's codes lie together. Each column of the group prefetches its share of the next block's rows.
        i = block + ROWS_PER_BLOCK + number
        while i < min(block + 2 * ROWS_PER_BLOCK, n) and n > CACHED_ROWS:
            prefetch(table.codes, rows[i] * table.row_step)
            i += len(group)
    elif number + 1 < len(group):
        # A column's codes lie together. Prefetch the next column's for this block, about once for each cache line.
        codes = table.codes[group[number + 1].column * table.column_step :]
        rows_per_line = 1 + CODES_PER_LINE * n // table.values.n_rows
        for i in range(block, min(block + ROWS_PER_BLOCK, n), rows_per_line):
            prefetch(codes, rows[i])


@inline
def _assign_columns(node: Node, draw: ColumnDraw, all_keys: list[SplitKeys]) -> int:
    """Give each unsearched column of the group its split keys, from the first on. Return the number of columns."""
    n_columns = 0
    unsearched = draw.unsearched
    while unsearched:
        place = draw.start + lowest_bit(unsearched)
        # The tie order is even, which leaves the next one for the column's order with missing values first.
        reset_keys(node, all_keys[n_columns], draw.columns[place], 2 * place)
        n_columns += 1
        unsearched &= unsearched - 1
    return n_columns


@inline
def gather_group(node: Node, group: list[SplitKeys], start: int, end: int, offsets: I32) -> None:
    """Gather the keys of the node's rows [start, end) in every column of a group, a block of rows at a time."""
    for block in range(start, end, ROWS_PER_BLOCK):
        block_end = min(block + ROWS_PER_BLOCK, end)
        locate_rows(node, block, block_end, offsets)
        for number in range(len(group)):
            _prefetch_codes(node, group, block, number)
            gather_keys(node, group[number], block, block_end, offsets)


@inline
def has_subsets(node: Node, split_keys: SplitKeys) -> bool:
    """Return whether the column needs a search of subsets: it has over two categories, or two and missing values."""
    traits = node.table.traits[split_keys.column]
    return traits & UNORDERED != 0 or (traits & CATEGORICAL != 0 and split_keys.highest == MISSING)


@inline
def can_scan_means(node: Node, split_keys: SplitKeys) -> bool:
    """Return whether `scan_category_means` can search this categorical column."""
    return (
        node.scans.scan_category_means != 0
        and not split_keys.coarse
        and not direction_of(node.limits, split_keys.column)
    )


@inline
def refine_keys(worker: Worker, count: int) -> None:
    """Refine each of the worker's first `count` split keys whose bins could hide a cut as good as the best."""
    best = worker.best
    for number in range(count):
        bound = worker.split_keys[number].bound
        if bound >= best.gain - best.tolerance and bound > -np.inf:
            call(worker.node.scans.refine, worker, number)


@inline
def _scan_group(worker: Worker, node: Node, scans: Scans, all_keys: list[SplitKeys], n_columns: int) -> int:
    """Scan a group's gathered keys, and return how many split keys are then in use.

    A numeric column with missing values adds split keys for its second order, which are scanned in their turn.
    """
    draw = worker.draw
    count = n_columns
    postponed = 0  # a bit for each categorical column that `scan_category_means` is to search
    number = -1
    while number + 1 < count:
        number += 1
        split_keys = all_keys[number]
        if has_no_cut(split_keys):
            continue
        draw.saw_variation |= split_keys.lowest != split_keys.highest
        if has_subsets(node, split_keys):
            if can_scan_means(node, split_keys):
                postponed |= 1 << number
                continue
            call(worker.routines.search_categories, worker, number)
            if has_no_cut(split_keys):
                continue
        elif split_keys.highest == MISSING:
            place_missing(node, split_keys, all_keys[count])
            count += 1
        call(scans.scan, worker, number)
    # These come last, because a good cut in another column may spare them the ordering of their categories.
    while postponed:
        call(scans.scan_category_means, worker, lowest_bit(postponed))
        postponed &= postponed - 1
    return count


@routine
def search_dense_group(worker: Worker, unused: int) -> None:
    """Offer the best split of each column in the group just drawn."""
    node = worker.node
    draw = worker.draw
    all_keys = worker.split_keys
    scans = node.scans
    draw.unsearched = (1 << (draw.end - draw.start)) - 1
    if node.n <= MOST_TINY_ROWS and scans.search_tiny:
        call(scans.search_tiny, worker, 0)
        if not draw.unsearched:
            return
    n_columns = _assign_columns(node, draw, all_keys)
    if is_large_node(worker.team, node.n):
        call(worker.routines.search_large_node, worker, n_columns)
        return
    gather_group(node, all_keys[0:n_columns], 0, node.n, worker.scratch.offsets)
    for number in range(n_columns):
        find_range(all_keys[number], node.n)
    count = _scan_group(worker, node, scans, all_keys, n_columns)
    refine_keys(worker, count)
