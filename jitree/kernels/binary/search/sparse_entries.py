"""Listing a sparse column's entries in one node, in order of value.

A large node picks its entries out of each column's sorted ones. A small node, which would skip nearly all of those,
reads its rows once and links their entries by column.
"""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import bits, counting, gather, load, store_chosen
from jitree.kernels.runtime.spans import CACHE_LINE, I32, I64, prefetch
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones
from jitree.kernels.table.matrix import stored
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key

# What an entry costs a small node, in entries that a large one skips.
LINKING_COST = 4
SORTING_COST = 12


class NodeEntries(Struct):
    """Where a node's rows and entries are. Entries' numbers only ever rise, so earlier nodes' need no clearing."""

    is_linked: bool  # the node's entries are in a list for each column
    places: I32 = room("rows")  # for each row of the table: 1 plus its place in the node, or 0
    latest: I64 = room("columns")  # for each column: `first` plus the number of its latest entry
    links: I32 = room(3, "entries")  # (the column's previous entry, place in the node, position in `by_row`)
    first: int
    last: int


@kernel
def locate_entries(node: Node, entries: NodeEntries, max_features: int) -> None:
    table = node.table.sparse.by_row
    rows = node.rows
    places = entries.places
    latest = entries.latest
    links = entries.links
    first = entries.last + 1
    count = 0
    drawn = max_features / table.n_columns
    entries.is_linked = node.n * (LINKING_COST + SORTING_COST * drawn) < table.n_rows * drawn
    if entries.is_linked:
        for i in range(node.n):
            for position in range(table.line_start[rows[i]], table.line_start[rows[i] + 1]):
                column = table.line_index[position]
                link = links[3 * count :]
                link[0] = max(latest[column] - first, -1)
                link[1] = i
                link[2] = position
                latest[column] = first + count
                count = count + 1
    else:
        for i in range(node.n):
            places[rows[i]] = 1 + i
    entries.first, entries.last = first, first + count


@inline
def forget_rows(node: Node, entries: NodeEntries) -> None:
    places = entries.places
    rows = node.rows
    for i in range(0 if entries.is_linked else node.n):
        places[rows[i]] = 0


@inline
def fetch_columns(node: Node, entries: NodeEntries, columns: I32) -> None:
    """Most columns are short, so waiting for each in turn would take longer than reading it."""
    starts = node.table.sparse.by_column.line_start
    rows = node.table.sparse.rows
    for place in range(0 if entries.is_linked else len(columns)):
        for line in range(3):
            prefetch(rows, starts[columns[place]] + line * CACHE_LINE // 4)


@inline
def list_entries(node: Node, entries: NodeEntries, sorter: Sorter, column: int) -> int:
    """Put the column's entries in the node into the sorter, ascending, and return their number."""
    table = node.table.sparse
    keys = sorter.keys
    items = sorter.items
    first = entries.first
    count = 0
    if entries.is_linked:
        number = entries.latest[column] - first
        while number >= 0:
            link = entries.links[3 * number :]
            keys[count], items[count] = sort_key(stored(table.by_row, link[2])), link[1]
            number = link[0]
            count = count + 1
        if count > 1:
            sort_between(sorter, 0, count)
        return count
    places = entries.places
    rows = table.rows
    end = table.by_column.line_start[column + 1]
    for block in range(table.by_column.line_start[column], end, 8):
        inside = bits(gather(places, load(rows, block, 8)) > 0) & ((1 << min(end - block, 8)) - 1)
        store_chosen(items, count, counting(np.int32, 8) + block, inside)
        count += count_ones(inside)
    for entry in range(count):
        keys[entry], items[entry] = table.keys[items[entry]], places[rows[items[entry]]] - 1
    return count
