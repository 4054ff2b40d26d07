"""Sorting one column of one node into *runs*, from which `gain.py` scores the column.

A run is some rows that have the same value and class, held as (rank, label, weight, number of rows). The runs ascend by
rank, and leave out the missing values. A column with few distinct values in the node is counted into a histogram, which
gives one run for each value and class. Any other column is sorted, which gives one run for each item.

The scoring reads only the runs, so it does not depend on which method made them, or on whether the table is sparse.
"""

from jitree.kernels.multiway.rows import RowFlow
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32, I64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.sorting import Sorter, sort_between

_CELLS_PER_ITEM = 4  # A histogram with up to this many cells for each item is quicker than a sort.
_ABOVE_EVERY_RANK = 2**32


class Ranks(Struct):
    """The table, with each number replaced by its dense rank in its column. A category's rank is its code."""

    n_rows: int
    n_categories: I32  # for each column; 0 if it is numeric
    values: F64  # each numeric column's distinct values, ascending, so that a rank is an index into them
    value_start: I64  # where each column starts in `values`, and then where the last ends
    rank: I32  # dense table: (columns, rows), with -1 for a missing value; sparse table: one for each stored value
    # Only for a sparse table, which is in CSR form.
    row_start: I32
    column: I32  # of each stored value
    zero_rank: I32  # for each column, the rank of the zeros that are not stored


class Runs(Struct):
    """The runs of one column, and the node that they are made from.

    A *label* here is a class's number among the classes that occur in the node. An *item* is one of the node's entries.
    A sparse column has one more item for each label, which stands for all of that label's unstored zeros.
    """

    ranks: Ranks
    # The node, as `load_node` leaves it.
    n_entries: int
    n_labels: int
    label_of_class: I32 = scratch_field("classes")  # -1 for a class that is not in the node
    item_label: I32 = scratch_field("items")
    item_weight: F64 = scratch_field("items")
    item_rows: I32 = scratch_field("items")  # how many rows the item stands for
    # The result of `find_runs`.
    count: int
    rank: I32 = scratch_field("items")
    label: I32 = scratch_field("items")
    weight: F64 = scratch_field("items")
    n_rows: I32 = scratch_field("items")
    # Scratch.
    sorter: Sorter  # the items whose value is known, with their ranks as keys
    cell_weight: F64 = scratch_field(_CELLS_PER_ITEM, "items")  # the histogram, (ranks, labels); all zero between uses
    cell_rows: I32 = scratch_field(_CELLS_PER_ITEM, "items")
    label_weight: F64 = scratch_field("classes")  # the node's weight for each label
    label_rows: I32 = scratch_field("classes")
    column_end: I32  # where each column ends in `stored_keys`
    # a sparse node's stored values, grouped by column, each as rank << 32 | item
    stored_keys: I64 = scratch_field("stored")


@inline
def _is_sparse(runs: Runs) -> bool:
    return len(runs.ranks.row_start) > 0


@kernel
def _group_by_column(runs: Runs, rows: I32) -> int:
    """Group a sparse node's stored values by column, with a counting sort. Return the work done.

    Each column then costs time only for the values that it stores.
    """
    ranks = runs.ranks
    cursor = runs.column_end  # It holds each column's count, then its start, and finally its end.
    for column in range(len(cursor)):
        cursor[column] = 0
    for item in range(len(rows)):
        for stored in range(ranks.row_start[rows[item]], ranks.row_start[rows[item] + 1]):
            cursor[ranks.column[stored]] += 1

    n_stored = 0
    for column in range(len(cursor)):
        count = cursor[column]
        cursor[column] = n_stored
        n_stored += count

    for item in range(len(rows)):
        for stored in range(ranks.row_start[rows[item]], ranks.row_start[rows[item] + 1]):
            runs.stored_keys[cursor[ranks.column[stored]]] = ranks.rank[stored] << 32 | item
            cursor[ranks.column[stored]] += 1
    return n_stored + len(cursor)


@kernel
def load_node(runs: Runs, flow: RowFlow, node: int) -> None:
    """Make the node's items and labels, once for all its columns. `flow.class_weight` must be this node's."""
    start, end = flow.start[node], flow.end[node]
    runs.n_entries = end - start
    runs.n_labels = 0
    for code in range(flow.n_classes):
        runs.label_of_class[code] = -1
    for item in range(end - start):
        code = flow.labels[flow.entry_row[start + item]]
        if runs.label_of_class[code] < 0:
            runs.label_of_class[code] = runs.n_labels
            runs.label_weight[runs.n_labels] = flow.class_weight[code]
            runs.label_rows[runs.n_labels] = 0
            runs.n_labels += 1
        label = runs.label_of_class[code]
        runs.item_label[item] = label
        runs.item_weight[item] = flow.entry_weight[start + item]
        runs.item_rows[item] = 1
        runs.label_rows[label] += 1
    if _is_sparse(runs):
        flow.work += _group_by_column(runs, flow.entry_row[start:end])


@inline
def _gather_dense_keys(runs: Runs, rows: I32, column: int) -> int:
    """Fill the sorter with the items whose value is known, and return their number."""
    ranks = runs.ranks.rank[column * runs.ranks.n_rows :]
    keys = runs.sorter.keys
    items = runs.sorter.items
    count = 0
    for item in range(len(rows)):
        rank = ranks[rows[item]]
        keys[count] = rank
        items[count] = item
        count += rank >= 0  # Branch-free: the next item overwrites a missing value.
    return count


@kernel
def _gather_sparse_keys(runs: Runs, column: int) -> int:
    """Fill the sorter with the column's stored values and the items for its zeros, and return their number."""
    start = runs.column_end[column - 1] if column else 0
    count = runs.column_end[column] - start
    if count == 0:
        return 0

    # A label's item for the zeros starts with all of the label's rows, and loses those that have a stored value.
    first_zero_item = runs.n_entries
    for label in range(runs.n_labels):
        runs.item_label[first_zero_item + label] = label
        runs.item_weight[first_zero_item + label] = runs.label_weight[label]
        runs.item_rows[first_zero_item + label] = runs.label_rows[label]
    for position in range(count):
        packed = runs.stored_keys[start + position]
        item = packed & 0xFFFFFFFF
        runs.sorter.keys[position] = packed >> 32
        runs.sorter.items[position] = item
        zero_item = first_zero_item + runs.item_label[item]
        runs.item_weight[zero_item] -= runs.item_weight[item]
        runs.item_rows[zero_item] -= 1

    for item in range(first_zero_item, first_zero_item + runs.n_labels):
        if runs.item_rows[item]:
            runs.sorter.keys[count] = runs.ranks.zero_rank[column]
            runs.sorter.items[count] = item
            count += 1
    return count


@kernel
def _runs_by_histogram(runs: Runs, count: int, lowest: int, highest: int) -> None:
    """Make a run for each rank and label that occur in the sorter, whose ranks lie in [lowest, highest]."""
    n_labels = runs.n_labels
    cell_weight = runs.cell_weight
    cell_rows = runs.cell_rows
    keys = runs.sorter.keys
    items = runs.sorter.items
    item_label = runs.item_label
    item_weight = runs.item_weight
    item_rows = runs.item_rows
    for position in range(count):
        item = items[position]
        cell = (keys[position] - lowest) * n_labels + item_label[item]
        cell_weight[cell] += item_weight[item]
        cell_rows[cell] += item_rows[item]

    n_runs = 0
    for rank in range(lowest, highest + 1):
        for label in range(n_labels):
            cell = (rank - lowest) * n_labels + label
            weight = cell_weight[cell]
            n_rows = cell_rows[cell]
            runs.rank[n_runs] = rank
            runs.label[n_runs] = label
            runs.weight[n_runs] = weight
            runs.n_rows[n_runs] = n_rows
            n_runs += n_rows > 0  # Branch-free: the next cell overwrites an empty one.
            cell_weight[cell] = 0.0
            cell_rows[cell] = 0
    runs.count = n_runs


@inline
def _runs_by_sorting(runs: Runs, count: int) -> None:
    """Make a run for each item in the sorter."""
    keys = runs.sorter.keys
    items = runs.sorter.items
    sort_between(runs.sorter, 0, count)
    runs.count = count
    for position in range(count):
        item = items[position]
        runs.rank[position] = keys[position]
        runs.label[position] = runs.item_label[item]
        runs.weight[position] = runs.item_weight[item]
        runs.n_rows[position] = runs.item_rows[item]


@kernel
def find_runs(runs: Runs, flow: RowFlow, node: int, column: int) -> bool:
    """Make the runs of one column of the loaded node. Return False if it has fewer than two distinct values there."""
    if _is_sparse(runs):
        count = _gather_sparse_keys(runs, column)
    else:
        count = _gather_dense_keys(runs, flow.entry_row[flow.start[node] : flow.end[node]], column)
        flow.work += runs.n_entries

    keys = runs.sorter.keys
    lowest = _ABOVE_EVERY_RANK
    highest = -1
    for position in range(count):
        lowest = min(lowest, keys[position])
        highest = max(highest, keys[position])
    if highest <= lowest:
        return False

    n_cells = (highest - lowest + 1) * runs.n_labels
    if n_cells <= _CELLS_PER_ITEM * count:
        _runs_by_histogram(runs, count, lowest, highest)
    else:
        _runs_by_sorting(runs, count)
    return True
