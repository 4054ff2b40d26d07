"""`categorical_split="one_vs_rest"`: one category goes left, with or without the missing values."""

from jitree.kernels.binary.categorical.totals import CategoryScratch, read_categories
from jitree.kernels.binary.inputs import direction_of
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.search.split_keys import mark_searched
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import kernel, routine
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.sorting import Sorter, run_end, sort_between, span_of


@kernel
def sort_by_category(node: Node, categories: CategoryScratch, sorter: Sorter, column: int) -> I32:
    """Sort the node's rows by category, missing values first. Return each row's category."""
    of_row = read_categories(node, categories, column)
    for i in range(node.n):
        sorter.keys[i] = of_row[i]
        sorter.items[i] = i
    sort_between(sorter, 0, node.n)
    return of_row


@routine
def search_single_categories(worker: Worker, number: int) -> None:
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[number]
    keys = worker.sorter.keys
    n = worker.node.n
    if direction_of(node.limits, split_keys.column):  # two categories, which have an order
        call(worker.routines.order_categories, worker, number)
        return
    of_row = sort_by_category(node, worker.categories, worker.sorter, split_keys.column)
    n_missing = 0 if keys[0] else run_end(keys, 0, n, 1)
    worker.side.split_keys = split_keys
    worker.side.goes_left = True
    for with_missing in range(1 + (n_missing > 0)):
        for place in range(n_missing, n):  # keys become the splits' positions, which break ties
            keys[place] = 2 * of_row[worker.sorter.items[place]] + with_missing
        call(node.scans.start_side, worker, n_missing * with_missing)
        start = n_missing
        while start < n:
            end = run_end(keys, start, n, 1)
            call(node.scans.try_side, worker, span_of(start, end))
            start = end
    mark_searched(split_keys)
    if best.keys_number == number:
        chosen = best.position >> 1
        missing_right = not best.position & 1
        for i in range(n):
            split_keys.keys[i] = of_row[i] != chosen if of_row[i] else missing_right
