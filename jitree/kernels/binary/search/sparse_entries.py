"""Listing the entries that a sparse column has in one node, in order of value.

Each column's entries are sorted once for the whole fit, and a large node picks its own out of those. A small node would
skip nearly all of them. So it reads its rows once, and puts their entries in a linked list for each column.
"""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import bits, compress_store, gather, lane_indices, load
from jitree.kernels.runtime.spans import CACHE_LINE, I32, I64, prefetch
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones
from jitree.kernels.table.matrix import stored
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key

# What one entry costs a small node, in units of what it costs a large node to skip one.
LINKING_COST = 4  # paid for every entry of the node's rows
SORTING_COST = 12  # paid only in the columns that are drawn

PREFETCHED_LINES = 3  # the number of cache lines that are prefetched at the start of each column
ROWS_PER_LINE = CACHE_LINE // 4  # row numbers are int32


class NodeEntries(Struct):
    """What `list_entries` needs to find the node's entries."""

    is_linked: bool  # the node is small, and its entries are in linked lists
    # in a large node, for each row of the table: 1 plus its index in the node, or else 0
    places: I32 = scratch_field("rows")

    # The linked lists. Link k of this node has the serial number `first` + k. Serial numbers only ever rise, so the
    # heads that earlier nodes left are below `first`, and need no clearing.
    heads: I64 = scratch_field("columns")  # for each column: the serial number of its latest link
    # (the column's previous link or -1, index in the node, position in `by_row`)
    links: I32 = scratch_field(3, "entries")
    first: int
    end: int  # the serial number after this node's last


@inline
def _link_entries(node: Node, entries: NodeEntries, first: int) -> int:
    """Put each entry of the node's rows at the head of its column's list. Return the number of entries."""
    table = node.table.sparse.by_row
    rows = node.rows
    heads = entries.heads
    links = entries.links
    count = 0
    for i in range(node.n):
        for position in range(table.line_start[rows[i]], table.line_start[rows[i] + 1]):
            column = table.line_index[position]
            link = links[3 * count :]
            link[0] = max(heads[column] - first, -1)
            link[1] = i
            link[2] = position
            heads[column] = first + count
            count += 1
    return count


@kernel
def locate_entries(node: Node, entries: NodeEntries, max_features: int) -> None:
    """Choose the cheaper way to list this node's entries, and prepare for it."""
    table = node.table.sparse.by_row
    share_drawn = max_features / table.n_columns
    entries.is_linked = node.n * (LINKING_COST + SORTING_COST * share_drawn) < table.n_rows * share_drawn
    first = entries.end + 1
    count = 0
    if entries.is_linked:
        count = _link_entries(node, entries, first)
    else:
        rows = node.rows
        places = entries.places
        for i in range(node.n):
            places[rows[i]] = 1 + i
    entries.first = first
    entries.end = first + count


@inline
def forget_rows(node: Node, entries: NodeEntries) -> None:
    """Clear `places` for the next node."""
    places = entries.places
    rows = node.rows
    if not entries.is_linked:
        for i in range(node.n):
            places[rows[i]] = 0


@inline
def prefetch_columns(node: Node, entries: NodeEntries, columns: I32) -> None:
    """Prefetch the start of each column that a large node is about to read.

    Most columns are short, so waiting for each in turn would take longer than reading it.
    """
    starts = node.table.sparse.by_column.line_start
    rows = node.table.sparse.rows
    if not entries.is_linked:
        for place in range(len(columns)):
            for line in range(PREFETCHED_LINES):
                prefetch(rows, starts[columns[place]] + line * ROWS_PER_LINE)


@inline
def _list_linked(node: Node, entries: NodeEntries, sorter: Sorter, column: int) -> int:
    """Follow the column's linked list, and sort what it holds."""
    table = node.table.sparse
    keys = sorter.keys
    items = sorter.items
    count = 0
    number = entries.heads[column] - entries.first
    while number >= 0:
        link = entries.links[3 * number :]
        keys[count] = sort_key(stored(table.by_row, link[2]))
        items[count] = link[1]
        number = link[0]
        count += 1
    if count > 1:
        sort_between(sorter, 0, count)
    return count


@inline
def _list_presorted(node: Node, entries: NodeEntries, sorter: Sorter, column: int) -> int:
    """Pick the node's entries out of the column's sorted ones, eight at a time."""
    table = node.table.sparse
    keys = sorter.keys
    items = sorter.items
    places = entries.places
    rows = table.rows
    start, end = table.by_column.line_start[column], table.by_column.line_start[column + 1]
    count = 0
    for block in range(start, end, 8):
        in_node = bits(gather(places, load(rows, block, 8)) > 0)
        in_node &= (1 << min(end - block, 8)) - 1  # leave out the lanes past the column's end
        compress_store(items, count, lane_indices(np.int32, 8) + block, in_node)
        count += count_ones(in_node)
    for entry in range(count):
        position = items[entry]
        keys[entry] = table.keys[position]
        items[entry] = places[rows[position]] - 1
    return count


@inline
def list_entries(node: Node, entries: NodeEntries, sorter: Sorter, column: int) -> int:
    """Put the entries that a column has in the node into the sorter, ascending, and return their number.

    The sorter's keys are the values' sort keys, and its items are the rows' indices in the node.
    """
    if entries.is_linked:
        return _list_linked(node, entries, sorter, column)
    return _list_presorted(node, entries, sorter, column)
