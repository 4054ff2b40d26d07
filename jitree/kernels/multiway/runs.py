"""One column of one node as runs: (rank, class, weight, rows), ascending by rank, without the missing values.

A column with few values in the node is counted into a histogram, and any other is sorted. The tests read runs alone,
so they never learn which it was, nor whether the table is sparse.
"""

from jitree.kernels.multiway.rows import RowFlow
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.sorting import Sorter, sort_between

CELLS_PER_ITEM = 4  # a histogram up to this size is quicker than a sort


class Ranks(Struct):
    """The table, each number replaced by its position among its column's values. Categories keep their codes."""

    n_rows: int
    n_categories: I32
    values: F64  # every numeric column's distinct values, ascending
    value_start: I64
    rank: I32  # (columns, rows) with -1 for missing; or, for a sparse table, one for each stored value
    row_start: I32  # this and the next two only for a sparse table
    column: I32
    zero_rank: I32


class Runs(Struct):
    ranks: Ranks
    # The node's items: its rows and then, in a sparse column, one item for each class's unstored zeros.
    n_items: int
    n_labels: int  # only the classes in the node are numbered
    label_of_class: I32 = room("classes")
    item_label: I32 = room("items")
    item_weight: F64 = room("items")
    item_rows: I32 = room("items")
    # The result.
    count: int
    rank: I32 = room("items")
    label: I32 = room("items")
    weight: F64 = room("items")
    rows: I32 = room("items")
    # Scratch.
    sorter: Sorter  # the column's known items, with their ranks as keys
    cell_weight: F64 = room(CELLS_PER_ITEM, "items")
    cell_rows: I32 = room(CELLS_PER_ITEM, "items")
    label_weight: F64 = room("classes")
    label_rows: I32 = room("classes")
    column_end: I32
    stored_keys: I64 = room("stored")  # a sparse node's entries by column, each as rank << 32 | item


@kernel
def _group_by_column(runs: Runs, rows: I32) -> int:
    """Sort the node's stored values by column, so that a column costs only what it holds."""
    ranks = runs.ranks
    ends = runs.column_end
    for column in range(len(ends)):
        ends[column] = 0
    for item in range(len(rows)):
        for stored in range(ranks.row_start[rows[item]], ranks.row_start[rows[item] + 1]):
            ends[ranks.column[stored]] += 1
    total = 0
    for column in range(len(ends)):
        ends[column], total = total, total + ends[column]
    for item in range(len(rows)):
        for stored in range(ranks.row_start[rows[item]], ranks.row_start[rows[item] + 1]):
            runs.stored_keys[ends[ranks.column[stored]]] = ranks.rank[stored] << 32 | item
            ends[ranks.column[stored]] += 1
    return total + len(ends)


@kernel
def load_node(runs: Runs, flow: RowFlow, node: int) -> None:
    start, end = flow.start[node], flow.end[node]
    runs.n_items = end - start
    runs.n_labels = 0
    for code in range(flow.n_classes):
        runs.label_of_class[code] = -1
    for item in range(end - start):
        code = flow.labels[flow.row[start + item]]
        if runs.label_of_class[code] < 0:
            runs.label_of_class[code] = runs.n_labels
            runs.label_weight[runs.n_labels] = flow.totals[code]
            runs.label_rows[runs.n_labels] = 0
            runs.n_labels += 1
        label = runs.label_of_class[code]
        runs.item_label[item], runs.item_weight[item], runs.item_rows[item] = label, flow.amount[start + item], 1
        runs.label_rows[label] += 1
    if len(runs.ranks.row_start):
        flow.work += _group_by_column(runs, flow.row[start:end])


@inline
def _dense_keys(runs: Runs, rows: I32, column: int) -> int:
    ranks = runs.ranks.rank[column * runs.ranks.n_rows :]
    keys = runs.sorter.keys
    items = runs.sorter.items
    count = 0
    for item in range(len(rows)):
        rank = ranks[rows[item]]
        keys[count] = rank
        items[count] = item
        count += rank >= 0
    return count


@kernel
def _sparse_keys(runs: Runs, column: int) -> int:
    start = runs.column_end[column - 1] if column else 0
    count = runs.column_end[column] - start
    zeros = runs.n_items
    if count == 0:
        return 0
    for label in range(runs.n_labels):
        runs.item_label[zeros + label] = label
        runs.item_weight[zeros + label] = runs.label_weight[label]
        runs.item_rows[zeros + label] = runs.label_rows[label]
    for position in range(count):
        runs.sorter.keys[position] = runs.stored_keys[start + position] >> 32
        item = runs.sorter.items[position] = runs.stored_keys[start + position] & 0xFFFFFFFF
        runs.item_weight[zeros + runs.item_label[item]] -= runs.item_weight[item]
        runs.item_rows[zeros + runs.item_label[item]] -= 1
    for item in range(zeros, zeros + runs.n_labels):
        if runs.item_rows[item]:
            runs.sorter.keys[count] = runs.ranks.zero_rank[column]
            runs.sorter.items[count] = item
            count += 1
    return count


@kernel
def _from_histogram(runs: Runs, count: int, lowest: int, highest: int) -> None:
    width = runs.n_labels
    weights = runs.cell_weight
    rows = runs.cell_rows
    n_runs = 0
    keys = runs.sorter.keys
    items = runs.sorter.items
    item_label = runs.item_label
    item_weight = runs.item_weight
    item_rows = runs.item_rows
    for position in range(count):
        item = items[position]
        cell = (keys[position] - lowest) * width + item_label[item]
        weights[cell] += item_weight[item]
        rows[cell] += item_rows[item]
    for rank in range(lowest, highest + 1):
        for label in range(width):
            cell = (rank - lowest) * width + label
            runs.rank[n_runs] = rank
            runs.label[n_runs] = label
            runs.weight[n_runs], runs.rows[n_runs] = weights[cell], rows[cell]
            n_runs += rows[cell] > 0
            weights[cell] = 0.0
            rows[cell] = 0
    runs.count = n_runs


@kernel
def find_runs(runs: Runs, flow: RowFlow, node: int, column: int) -> bool:
    """Fill the runs; False if the column has fewer than two values in the node."""
    if len(runs.ranks.row_start):
        count = _sparse_keys(runs, column)
    else:
        count = _dense_keys(runs, flow.row[flow.start[node] : flow.end[node]], column)
        flow.work += runs.n_items
    keys = runs.sorter.keys
    items = runs.sorter.items
    lowest = 2**32
    highest = -1
    for position in range(count):
        lowest = min(lowest, keys[position])
        highest = max(highest, keys[position])
    if highest <= lowest:
        return False
    if (highest - lowest + 1) * runs.n_labels <= CELLS_PER_ITEM * count:
        _from_histogram(runs, count, lowest, highest)
        return True
    sort_between(runs.sorter, 0, count)
    runs.count = count
    for position in range(count):
        item = items[position]
        runs.rank[position], runs.label[position] = keys[position], runs.item_label[item]
        runs.weight[position], runs.rows[position] = runs.item_weight[item], runs.item_rows[item]
    return True
