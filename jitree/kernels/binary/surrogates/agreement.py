"""For one column, the test that best mimics a split: the one that sends most weight the same way, as in rpart."""

import numpy as np

from jitree.kernels.binary.categorical.ordered import read_categories
from jitree.kernels.binary.worker import Worker
from jitree.kernels.binary.writing import midpoint
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import F64, U8
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import BINNED, COARSE, MISSING
from jitree.kernels.table.sorting import MISSING_KEY, sort_key, span_of
from jitree.kernels.tree.nodes import SURROGATE_HEADER

LEFT, RIGHT, UNKNOWN = range(3)
FEWEST_ROWS = 2  # on each side of a cut, or one stray row would make a surrogate of any column


class Mimic(Struct):
    """The split to mimic, and the surrogate found, in the format of kernels/nodes.py."""

    sides: U8  # for each of the node's rows
    leans: F64  # a row's weight if it goes left, minus its weight if it goes right, else 0
    tolerance: float  # agreements closer than this are tied
    agreement: float  # the weight that the surrogate sends the right way
    record: F64


@inline
def _sort_known(worker: Worker, column: int) -> int:
    """Sort the rows that have a value, by their codes where those are exact. Return their number."""
    plan, keys, items, rows, count = worker.plan, worker.sorter.keys, worker.sorter.items, worker.rows, 0
    if len(plan.codes) and not plan.traits[column] & (COARSE | BINNED):
        codes, step = plan.codes[column * plan.column_step :], plan.row_step
        for i in range(worker.n):
            keys[count], items[count] = codes[rows[i] * step], i
            count += keys[count] != MISSING
    else:
        for i in range(worker.n):
            keys[count], items[count] = sort_key(cell(plan.table, rows[i], column)), i
            count += keys[count] != MISSING_KEY
    call(plan.sort, worker.sorter, span_of(0, count))
    return count


@kernel
def mimic_by_cut(worker: Worker, mimic: Mimic, column: int) -> None:
    count, keys, items = _sort_known(worker, column), worker.sorter.keys, worker.sorter.items
    sides, leans, tolerance = mimic.sides, mimic.leans, mimic.tolerance
    weight, straight, n_placed = 0.0, 0.0, 0  # `straight` agrees when values below the cut go left
    for j in range(count):
        lean = leans[items[j]]
        weight, straight = weight + abs(lean), straight + max(-lean, 0.0)
        n_placed += sides[items[j]] != UNKNOWN
    best, best_place, flipped, n_below = 0.0, -1, False, 0
    for j in range(count - 1):
        straight += leans[items[j]]
        n_below += sides[items[j]] != UNKNOWN
        agreement = max(straight, weight - straight)
        if agreement > best + tolerance and keys[j] != keys[j + 1] and min(n_below, n_placed - n_below) >= FEWEST_ROWS:
            best, best_place, flipped = agreement, j, agreement > straight
    mimic.agreement, record = best, mimic.record
    if best_place >= 0:
        low = cell(worker.plan.table, worker.rows[items[best_place]], column)
        high = cell(worker.plan.table, worker.rows[items[best_place + 1]], column)
        record[0], record[1], record[2], record[4], record[5] = column, midpoint(low, high), flipped, 0, 0


@inline
def _weigh_categories(worker: Worker, mimic: Mimic, column: int) -> int:
    """Total each category's weight on either side. List those present in the sorter's keys, and return their number."""
    categories, sums, present, count = read_categories(worker, column), worker.category_sums, worker.sorter.keys, 0
    for i in range(worker.n):
        category = categories[i]
        if category > 0 and mimic.sides[i] != UNKNOWN:
            present[count] = category
            count += sums[2 * category] + sums[2 * category + 1] == 0
            sums[2 * category + mimic.sides[i]] += abs(mimic.leans[i])
    call(worker.plan.sort, worker.sorter, span_of(0, count))
    return count


@kernel
def mimic_by_categories(worker: Worker, mimic: Mimic, column: int) -> None:
    """Each category goes the way of most of its weight; an even one, the way of most of the column's."""
    count = _weigh_categories(worker, mimic, column)
    sums, present, chosen, record = worker.category_sums, worker.sorter.keys, worker.category_places, mimic.record
    overall = agreement = 0.0
    for place in range(count):
        overall += sums[2 * present[place]] - sums[2 * present[place] + 1]
    for place in range(count):
        category = present[place]
        left, right = sums[2 * category], sums[2 * category + 1]
        lean = left - right if abs(left - right) > mimic.tolerance else overall - mimic.tolerance
        chosen[category] = LEFT if lean > 0 else RIGHT
        agreement += max(left, right)
        sums[2 * category] = sums[2 * category + 1] = 0.0
    end = SURROGATE_HEADER
    for side in range(2):
        start = end
        for place in range(count):
            record[end] = present[place] - 1
            end += chosen[present[place]] == side
        record[4 + side] = end - start
    record[0], record[1], record[2], mimic.agreement = column, np.nan, 0, agreement
