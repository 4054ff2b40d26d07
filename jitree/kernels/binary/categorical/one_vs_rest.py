"""The search for `categorical_split="one_vs_rest"`: one category goes left, with or without the missing values.

It serves any criterion, by trying each category's rows as a side: see `search.sides`. A node that has residuals usually
takes the quicker `by_mean.scan_single_means`.
"""

from jitree.kernels.binary.categorical.totals import MISSING_CATEGORY, CategoryScratch, read_categories
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.split_keys import SplitKeys, mark_searched
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.sorting import Sorter, run_end, sort_between, span_of


@kernel
def sort_by_category(node: Node, categories: CategoryScratch, sorter: Sorter, column: int) -> I32:
    """Sort the node's rows by category, with missing values first. Return each row's category."""
    of_row = read_categories(node, categories, column)
    for i in range(node.n):
        sorter.keys[i] = of_row[i]
        sorter.items[i] = i
    sort_between(sorter, 0, node.n)
    return of_row


@inline
def _write_sides(split_keys: SplitKeys, of_row: I32, n: int, position: int) -> None:
    """Write each row's side of the split at this position as its key."""
    left_category = position >> 1
    missing_right = not position & 1
    for i in range(n):
        split_keys.keys[i] = missing_right if of_row[i] == MISSING_CATEGORY else of_row[i] != left_category


@routine
def search_single_categories(worker: Worker, number: int) -> None:
    """Offer each category against the rest, trying missing values on the right and then on the left."""
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    sort_keys = worker.sorter.keys
    n = node.n
    if direction_of(node.limits, split_keys.column):  # a constrained column has two categories, which have an order
        call(worker.routines.order_categories, worker, number)
        return
    of_row = sort_by_category(node, worker.categories, worker.sorter, split_keys.column)
    n_missing = run_end(sort_keys, 0, n, 1) if sort_keys[0] == MISSING_CATEGORY else 0
    worker.side.split_keys = split_keys
    worker.side.goes_left = True
    for missing_left in range(2 if n_missing > 0 else 1):
        # A side's sort key becomes its split's position, which breaks ties and names the winner.
        for place in range(n_missing, n):
            sort_keys[place] = 2 * of_row[worker.sorter.items[place]] + missing_left
        n_base = n_missing if missing_left else 0
        call(node.scans.start_side, worker, n_base)
        start = n_missing
        while start < n:
            end = run_end(sort_keys, start, n, 1)
            call(node.scans.try_side, worker, span_of(start, end))
            start = end
    mark_searched(split_keys)
    if best.keys_number == number:
        _write_sides(split_keys, of_row, n, best.position)
