"""Listing a sparse column's entries in one node, in order of value.

A large node picks its entries out of each column's sorted ones. A small node, which would skip nearly all of those,
reads its rows once and links their entries by column.
"""

from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import I32, I64
from jitree.kernels.runtime.structs import Struct, room
from jitree.kernels.table.matrix import stored
from jitree.kernels.table.sorting import Sorter, sort_between, sort_key

# What an entry costs a small node, in entries that a large one skips.
LINKING_COST = 4
SORTING_COST = 12


class NodeEntries(Struct):
    """Where a node's rows and entries are. Numbers only ever rise, so what earlier nodes left needs no clearing."""

    is_linked: bool  # the node's entries are in a list for each column
    places: I64 = room("rows")  # for each row of the table: `first` plus its place in the node
    latest: I64 = room("columns")  # for each column: `first` plus the number of its latest entry
    links: I32 = room(3, "entries")  # (the column's previous entry, place in the node, position in `by_row`)
    first: int
    last: int


@kernel
def locate_entries(node: Node, entries: NodeEntries, max_features: int) -> None:
    table, rows, places, latest = node.table.sparse.by_row, node.rows, entries.places, entries.latest
    links, first, count, drawn = entries.links, entries.last + 1, 0, max_features / table.n_columns
    entries.is_linked = node.n * (LINKING_COST + SORTING_COST * drawn) < table.n_rows * drawn
    if entries.is_linked:
        for i in range(node.n):
            for position in range(table.line_start[rows[i]], table.line_start[rows[i] + 1]):
                column, link = table.line_index[position], links[3 * count :]
                link[0], link[1], link[2] = max(latest[column] - first, -1), i, position
                latest[column], count = first + count, count + 1
    else:
        for i in range(node.n):
            places[rows[i]] = first + i
    entries.first, entries.last = first, first + max(count, node.n)


@inline
def list_entries(node: Node, entries: NodeEntries, sorter: Sorter, column: int) -> int:
    """Put the column's entries in the node into the sorter, ascending, and return their number."""
    table, keys, items, first, count = node.table.sparse, sorter.keys, sorter.items, entries.first, 0
    if entries.is_linked:
        number = entries.latest[column] - first
        while number >= 0:
            link = entries.links[3 * number :]
            keys[count], items[count] = sort_key(stored(table.by_row, link[2])), link[1]
            number, count = link[0], count + 1
        if count > 1:
            sort_between(sorter, 0, count)
        return count
    places, rows, own_keys = entries.places, table.rows, table.keys
    for position in range(table.by_column.line_start[column], table.by_column.line_start[column + 1]):
        i = places[rows[position]] - first
        keys[count], items[count] = own_keys[position], i
        count += i >= 0
    return count
