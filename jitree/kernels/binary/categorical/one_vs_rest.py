"""`categorical_split="one_vs_rest"`: one category goes left, with or without the missing values."""

from jitree.kernels.binary.categorical.ordered import read_categories, write_left_categories
from jitree.kernels.binary.search.sides import run_end
from jitree.kernels.binary.worker import Slot, Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.sorting import span_of


@kernel
def sort_by_category(worker: Worker, column: int) -> I32:
    """List the node's rows in the sorter by category, missing values first. Return each row's category."""
    categories, sorter = read_categories(worker, column), worker.sorter
    for i in range(worker.n):
        sorter.keys[i], sorter.items[i] = categories[i], i
    call(worker.plan.sort, sorter, span_of(0, worker.n))
    return categories


@inline
def make_flat(slot: Slot) -> None:
    """Tell `columns` that the slot's splits have all been offered."""
    slot.lowest, slot.highest, slot.coarse = 0, 0, False


@routine
def search_single_categories(worker: Worker, number: int) -> None:
    plan, slot, keys, n = worker.plan, worker.slots[number], worker.sorter.keys, worker.n
    if len(plan.monotonic) and plan.monotonic[slot.column]:  # two categories, which have an order
        call(plan.order_categories, worker, number)
        return
    categories = sort_by_category(worker, slot.column)
    n_missing = 0 if keys[0] else run_end(worker, 0, n, 1)
    worker.side.slot, worker.side.goes_left = number, True
    for with_missing in range(1 + (n_missing > 0)):
        for place in range(n_missing, n):  # keys become the splits' positions, which break ties
            keys[place] = 2 * categories[worker.sorter.items[place]] + with_missing
        call(plan.start_side, worker, n_missing * with_missing)
        start = n_missing
        while start < n:
            end = run_end(worker, start, n, 1)
            call(plan.try_side, worker, span_of(start, end))
            start = end
    make_flat(slot)
    if worker.best_slot == number:
        chosen, missing_right = worker.best_position >> 1, not worker.best_position & 1
        for i in range(n):
            slot.keys[i] = categories[i] != chosen if categories[i] else missing_right


@routine
def write_single_category(worker: Worker, unused: int) -> None:
    write_left_categories(worker)
