"""Sorting the rows in a range of split keys, so that the cuts between them can be scored one by one.

The rows are sorted by key. Rows that share a coarse key can then be sorted by their exact values.
"""

from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.split_keys import SplitKeys, after_key, block_bits, exact_value
from jitree.kernels.runtime.compile import Routine, inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import bits, load
from jitree.kernels.runtime.spans import F64, I64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import count_ones, lowest_bit
from jitree.kernels.table.sorting import Sorter, run_end, sort_between, sort_key


class SortedRows(Struct):
    """A *run*: the node's rows whose keys are in [lowest, highest], in order."""

    sort_rows: Routine  # the routine below
    split_keys: SplitKeys
    lowest: int
    highest: int
    # The sorter's items are the rows' indices in the node. Its keys are the positions of the cuts after them: see
    # `BestSplit.position`. There is no cut between two rows with the same position.
    sorter: Sorter
    count: int  # the number of rows in the run
    n_before: int  # the number of rows with lower keys

    # Scratch for a sweep over the run: see `criteria.sums`.
    left_sums: F64 = scratch_field("sums")  # the sums of the rows before the run
    right_sums: F64 = scratch_field("sums")  # and of those after it
    terms: F64 = scratch_field("sums")  # each sum's term in the score of the side being swept
    lefts: F64 = scratch_field(3, "rows")  # (score, weight, Σ w y) of the left side that ends at each row
    rights: F64 = scratch_field(3, "rows")  # the same of the right side that starts at each row


@routine
def sort_rows(run: SortedRows, n: int) -> None:
    """Pick the run's rows out of the node's `n`, and sort them by key."""
    keys = run.split_keys.keys
    positions = run.sorter.keys
    items = run.sorter.items
    lowest = run.lowest
    highest = run.highest
    count = n_before = 0
    for block in range(0, n, 32):
        block_keys = load(keys, block, 32)
        present = block_bits(block, n)
        before = bits(block_keys < lowest) & present
        n_before += count_ones(before)
        inside = bits(block_keys <= highest) & present & ~before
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
def sort_by_key(node: Node, split_keys: SplitKeys, run: SortedRows, lowest: int, highest: int) -> None:
    """Make `run` the rows whose keys are in [lowest, highest], sorted by key."""
    run.split_keys = split_keys
    run.lowest = lowest
    run.highest = highest
    call(run.sort_rows, run, node.n)


@inline
def is_mixed(positions: I64, start: int, end: int) -> bool:
    """Return whether the sorted rows [start, end), which share a coarse key, may hold several values.

    That takes more than one row, and an odd key.
    """
    return end - start > 1 and (positions[start] >> 32) & 1 != 0


@kernel
def order_by_value(node: Node, split_keys: SplitKeys, sorter: Sorter, start: int, end: int) -> None:
    """Sort the rows [start, end), which share a key, by exact value. Give each value a position of its own."""
    positions = sorter.keys
    items = sorter.items
    key = positions[start] >> 32
    for j in range(start, end):
        positions[j] = sort_key(exact_value(node, split_keys, items[j]))
    sort_between(sorter, start, end)
    position = key << 32
    previous = positions[start]
    for j in range(start, end):
        position += positions[j] != previous  # branch-free: each new value takes the next position
        previous = positions[j]
        positions[j] = position


@kernel
def sort_exactly(node: Node, split_keys: SplitKeys, run: SortedRows, lowest: int, highest: int) -> None:
    """Make `run` the rows whose keys are in [lowest, highest], sorted by key and then by exact value."""
    sort_by_key(node, split_keys, run, lowest, highest)
    start = 0
    while split_keys.coarse and start < run.count - 1:
        end = run_end(run.sorter.keys, start, run.count, 1)
        if is_mixed(run.sorter.keys, start, end):
            order_by_value(node, split_keys, run.sorter, start, end)
        start = end
