"""`missing="surrogate"`: a test is chosen on the rows that have its value, and other columns place the rest.

A second worker, the *scout*, runs the usual search on one column's known rows at a time, so every criterion and kind of
cut works unchanged. It writes its tests as the nodes of a small draft tree. Rows are then routed through the draft by
the very function that predicts.
"""

import numpy as np

from jitree.kernels.binary.extension import draw_places, view_as
from jitree.kernels.binary.search.draw import put_back_columns
from jitree.kernels.binary.surrogates.agreement import LEFT, UNKNOWN, Mimic, mimic_by_categories, mimic_by_cut
from jitree.kernels.binary.worker import DETAILS, KEPT, Worker, rounding_error
from jitree.kernels.binary.writing import claim, resolve_thresholds
from jitree.kernels.random import STEP, scramble
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import CATEGORICAL
from jitree.kernels.tree.nodes import (
    HEADER,
    KIND,
    MISSING_RIGHT,
    MISSING_SEEN,
    SUBSET,
    SURROGATE_HEADER,
    SURROGATES,
    Nodes,
    branch_of,
)

MOST_SURROGATES = 5


class SurrogateSearch(Struct):
    scout: Worker  # its plan searches the one column at the head of its `columns`
    draft: Nodes  # the scout's sapling: two nodes, the best so far and the next, with `room` details each
    room: int
    best: int
    mimics: list[Mimic]  # the best so far, in order, and one more to try the next in


_own = view_as(SurrogateSearch)


@inline
def _copy(source: F64, destination: F64, count: int) -> None:
    for k in range(count):
        destination[k] = source[k]


@kernel
def _search_known(worker: Worker, search: SurrogateSearch, column: int) -> float:
    """Draft the best test of the column's known rows, and return its gain among them, in the worker's units."""
    scout, table, count = search.scout, worker.plan.table, 0
    rows, pairs = scout.rows, scout.pairs
    for i in range(worker.n):
        rows[count], pairs[2 * count], pairs[2 * count + 1] = (
            worker.rows[i],
            worker.pairs[2 * i],
            worker.pairs[2 * i + 1],
        )
        count += not np.isnan(cell(table, worker.rows[i], column))
    if count < 2 * worker.plan.min_leaf:
        return -np.inf
    worker.state += STEP
    scout.n, scout.node, scout.state, scout.gain = count, 1 - search.best, scramble(worker.state), -np.inf
    scout.columns[0], scout.sapling.counters[DETAILS] = column, scout.node * search.room
    call(scout.plan.summarise, scout, 1)
    if scout.pure:
        return -np.inf
    call(scout.plan.find_split, scout, 0)
    resolve_thresholds(scout)
    worker.saw_variation |= scout.saw_variation or scout.gain > -np.inf
    return scout.gain * (scout.gain_scale / worker.gain_scale)


@inline
def _choose_primary(worker: Worker, search: SurrogateSearch) -> None:
    plan, place, worker.saw_variation = worker.plan, 0, False
    search.scout.sapling.min_weight_leaf = worker.sapling.min_weight_leaf
    while place < (plan.max_features if worker.saw_variation else plan.n_candidates):
        if plan.shuffle:
            draw_places(worker, place, place + 1)
        gain = _search_known(worker, search, worker.columns[place])
        if gain > worker.gain + worker.tolerance:
            worker.gain, search.best = gain, 1 - search.best
        place += 1
    if plan.shuffle:
        put_back_columns(worker)


@inline
def _find_sides(worker: Worker, search: SurrogateSearch) -> tuple[float, float]:
    """Note which way the primary test sends each row, and return the weight on either side."""
    table, mimic, left, right = worker.plan.table, search.mimics[0], 0.0, 0.0
    for i in range(worker.n):
        row, weight = worker.rows[i], worker.pairs[2 * i]
        if np.isnan(cell(table, row, search.draft.feature[search.best])):
            mimic.sides[i], mimic.leans[i] = UNKNOWN, 0.0
        else:
            mimic.sides[i] = side = branch_of(search.draft, search.best, table, row)
            mimic.leans[i] = weight * (1 - 2 * side)
            left, right = left + weight * (side == LEFT), right + weight * side
    return left, right


@kernel
def _rank_surrogates(worker: Worker, search: SurrogateSearch, majority: float, tolerance: float) -> int:
    """Put the columns that beat the majority rule at the head of `mimics`, and return how many are kept."""
    mimics, count = search.mimics, 0
    for candidate in range(worker.plan.n_candidates):
        column, mimic, place = worker.columns[candidate], mimics[count], count
        if column == search.draft.feature[search.best]:
            continue
        mimic.tolerance = tolerance
        if worker.plan.traits[column] & CATEGORICAL:
            mimic_by_categories(worker, mimic, column)
        else:
            mimic_by_cut(worker, mimic, column)
        if mimic.agreement > majority + tolerance:
            while place > 0 and mimic.agreement > mimics[place - 1].agreement + tolerance:
                mimics[place], place = mimics[place - 1], place - 1
            mimics[place], count = mimic, min(count + 1, MOST_SURROGATES)
    return count


@inline
def _add_surrogates(worker: Worker, search: SurrogateSearch) -> None:
    draft, node = search.draft, search.best
    left, right = _find_sides(worker, search)
    tolerance = rounding_error(worker, left + right)
    count = _rank_surrogates(worker, search, max(left, right), tolerance)
    record, draft.detail[node] = draft.details[node * search.room :], node * search.room
    if draft.rule[node] & KIND != SUBSET:
        record[0], record[1] = HEADER, 0
    for place in range(count):
        found = search.mimics[place].record
        found[3], length = search.mimics[place].agreement / (left + right), SURROGATE_HEADER + int(found[4] + found[5])
        _copy(found, record[int(record[0]) :], length)
        record[0] += length
    draft.rule[node] = draft.rule[node] & KIND | SURROGATES * (count > 0) | MISSING_RIGHT * (left <= right + tolerance)


@inline
def _adopt_draft(worker: Worker, search: SurrogateSearch) -> None:
    """Give each row its side as a key, and copy the test into the tree."""
    draft, best, sapling, node = search.draft, search.best, worker.sapling, worker.node
    keys, sides, rule = worker.slots[KEPT].keys, search.mimics[0].sides, draft.rule[best]
    worker.cut_key, worker.left_weight = 0, 0.0
    for i in range(worker.n):
        keys[i] = sides[i]
        if sides[i] == UNKNOWN:
            keys[i], rule = branch_of(draft, best, worker.plan.table, worker.rows[i]), rule | MISSING_SEEN
        worker.left_weight += worker.pairs[2 * i] * (keys[i] == LEFT)
    sapling.feature[node], sapling.threshold[node], sapling.rule[node] = (
        draft.feature[best],
        draft.threshold[best],
        rule,
    )
    if rule & (KIND | SURROGATES):
        record = draft.details[best * search.room :]
        sapling.detail[node] = claim(sapling, DETAILS, int(record[0]))
        _copy(record, sapling.details[sapling.detail[node] :], int(record[0]))


@routine
def find_surrogate_split(worker: Worker, unused: int) -> None:
    search = _own(worker.extension)
    _choose_primary(worker, search)
    if worker.gain > -np.inf:
        _add_surrogates(worker, search)
        _adopt_draft(worker, search)
