"""Sorting some of a slot's rows by key, and rows that share a key by their exact values."""

from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.slots import Slot, after_key, exact_value
from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import bits, load
from jitree.kernels.runtime.spans import F64, I64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import count_ones, lowest_bit
from jitree.kernels.table.sorting import Sorter, run_end, sort_between, sort_key


class SortedRows(Struct):
    sort_rows: Routine
    slot: Slot
    lowest: int  # the keys wanted
    highest: int
    sorter: Sorter  # its items are the rows, and its keys the positions of the cuts after them, equal if there is none
    count: int
    n_before: int  # rows with lower keys

    # For a sweep over them: see `criteria.sums`.
    left_sums: F64 = room("sums")  # of the rows on either side of the run
    right_sums: F64 = room("sums")
    terms: F64 = room("sums")
    lefts: F64 = room(3, "rows")  # (score, weight, Σ w y) of the side that ends at each row
    rights: F64 = room(3, "rows")


@routine
def sort_rows(run: SortedRows, n: int) -> None:
    keys = run.slot.keys
    positions = run.sorter.keys
    items = run.sorter.items
    lowest = run.lowest
    highest = run.highest
    count = n_before = 0
    for block in range(0, n, 32):
        own = load(keys, block, 32)
        present = (1 << min(n - block, 32)) - 1
        before = bits(own < lowest) & present
        n_before += count_ones(before)
        inside = bits(own <= highest) & present & ~before
        while inside:
            i = block + lowest_bit(inside)
            positions[count] = after_key(keys[i])
            items[count] = i
            count += 1
            inside &= inside - 1
    run.count = count
    run.n_before = n_before
    sort_between(run.sorter, 0, count)


@inline
def sort_by_key(node: Node, slot: Slot, run: SortedRows, lowest: int, highest: int) -> None:
    run.slot = slot
    run.lowest = lowest
    run.highest = highest
    call(run.sort_rows, run, node.n)


@inline
def is_mixed(positions: I64, start: int, end: int) -> bool:
    """Whether sorted rows that share a key, in a coarse slot, may hold several values."""
    return end - start > 1 and positions[start] >> 32 & 1 != 0


@kernel
def order_by_value(node: Node, slot: Slot, sorter: Sorter, start: int, end: int) -> None:
    """Sort such rows by exact value, and give each value a position of its own."""
    positions = sorter.keys
    items = sorter.items
    position = sorter.keys[start] >> 32 << 32
    for j in range(start, end):
        positions[j] = sort_key(exact_value(node, slot, items[j]))
    sort_between(sorter, start, end)
    previous = positions[start]
    for j in range(start, end):
        position += positions[j] != previous
        previous = positions[j]
        positions[j] = position


@kernel
def sort_exactly(node: Node, slot: Slot, run: SortedRows, lowest: int, highest: int) -> None:
    """`sort_by_key`, and then by exact value."""
    sort_by_key(node, slot, run, lowest, highest)
    start = 0
    while slot.coarse and start < run.count - 1:
        end = run_end(run.sorter.keys, start, run.count, 1)
        if is_mixed(run.sorter.keys, start, end):
            order_by_value(node, slot, run.sorter, start, end)
        start = end
