"""Oblique tests: terms, their weighted sums, and the exact cut of such a sum.

A term is a column's value, or 1 for one of its categories, less its mean in the node; a missing value counts as that
mean. Weights are given for terms in units of their spread, so a column's scale and origin never matter.
"""

import numpy as np

from jitree.kernels.binary.criteria.squared import load_pairs
from jitree.kernels.binary.search.draw import keep_best_slot, neighbours, settle_cut
from jitree.kernels.binary.worker import DETAILS, KEPT, NO_MISSING, Slot, Worker
from jitree.kernels.binary.writing import claim, left_is_heavier, midpoint, resolve_thresholds
from jitree.kernels.runtime.compile import Routine, inline, kernel
from jitree.kernels.runtime.lanes import (
    Lanes,
    bits,
    convert,
    counting,
    largest,
    load,
    maximum,
    minimum,
    repeated,
    smallest,
    store,
    total,
    view,
    where,
)
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import count_ones
from jitree.kernels.tree.nodes import HEADER, MISSING_RIGHT, MISSING_SEEN, OBLIQUE, TERM

AFTER_COLUMNS = 1 << 40  # the order of the first projection: any single column wins a tie with it
INDICATOR_SPREAD = 0.5  # that of an even indicator; a rare one's own would let a few rows dominate
KEY_RANGE = 0x7F00  # sums are spread over this many odd keys
WHOLE = 2.0**52  # adding it leaves a float's nearest whole number in its low bits


class Term(Struct):
    column: int
    category: int  # -1 for the column's own value
    centre: float
    spread: float  # the mean distance from the centre
    has_missing: bool
    centred: F64  # for each of the node's rows, and then zeros up to a whole vector


class Formula(Struct):
    """A weighted sum of terms, each named by its place in `Projector.terms`."""

    size: int
    places: I32
    weights: F64  # for each unit of spread


class Projector(Struct):
    search_columns: Routine  # the usual `find_split`
    terms: list[Term]
    formulas: list[Formula]  # one for each slot
    n_tried: int
    details_before: int
    best: F64  # the record of the best oblique test, in the format of kernels/nodes.py
    best_column: int
    best_has_missing: bool


@inline
def row_weights(worker: Worker, block: int) -> Lanes:
    return where(counting(np.int64, 8) < worker.n - block, load_pairs(worker.pairs, block)[0], 0.0)


@kernel
def read_column(worker: Worker, column: int, values: F64) -> None:
    """Copy a column of a dense table for the node's rows, and fill the last vector with missing values."""
    table, rows, n = worker.plan.table, worker.rows, worker.n
    start, step, doubles, singles = column * table.column_step, table.row_step, table.doubles, table.singles
    if table.is_double:
        for i in range(n):
            values[i] = doubles[start + rows[i] * step]
    else:
        for i in range(n):
            values[i] = singles[start + rows[i] * step]
    store(values, n, repeated(np.nan, np.float64, 8))


@kernel
def centre_term(worker: Worker, term: Term, column: int, category: int) -> bool:
    """Turn the column's values, read into `term.centred`, into the term. Return whether it is finite and varies."""
    values, n = term.centred, worker.n
    if category >= 0:
        for i in range(n):
            values[i] = values[i] if np.isnan(values[i]) else values[i] == category
    known = sums = distances = repeated(0.0, np.float64, 8)
    lowest, highest, n_known = repeated(np.inf, np.float64, 8), repeated(-np.inf, np.float64, 8), 0
    for block in range(0, n, 8):
        x, weights = load(values, block, 8), row_weights(worker, block)
        known, sums = where(x == x, known + weights, known), where(x == x, sums + weights * x, sums)
        lowest, highest = minimum(x, lowest), maximum(x, highest)
        n_known += count_ones(bits(x == x))
    if not smallest(lowest) < largest(highest):
        return False
    weight = total(known)
    centre = total(sums) / weight
    for block in range(0, n, 8):
        x = load(values, block, 8)
        x = where(x == x, x - centre, 0.0)
        store(values, block, x)
        distances += row_weights(worker, block) * maximum(x, 0.0 - x)
    term.column, term.category, term.centre, term.has_missing = column, category, centre, n_known < n
    term.spread = total(distances) / weight if category < 0 else INDICATOR_SPREAD
    return 1e-300 < term.spread < np.inf


@inline
def _add_up(worker: Worker, projector: Projector, formula: Formula, sums: F64) -> float:
    """The sums that `nodes.projection` will give, to the bit. Return the length of the formula's weights."""
    length = 0.0
    for k in range(formula.size):
        term = projector.terms[formula.places[k]]
        weight, centred = formula.weights[k] / term.spread, term.centred
        length += formula.weights[k] ** 2
        for block in range(0, worker.n, 8):
            before = load(sums, block, 8) if k else repeated(0.0, np.float64, 8)
            store(sums, block, before + load(centred, block, 8) * weight)
    return np.sqrt(length)


@inline
def _write_keys(worker: Worker, slot: Slot, reach: float) -> None:
    """Spread the sums within `reach` of zero over the keys. All are odd, so the search consults the exact sums."""
    sums, keys, scale = slot.values, slot.keys, KEY_RANGE / (2 * reach)
    store(sums, worker.n, repeated(sums[0], np.float64, 8))
    lowest, highest = repeated(0xFFFF, np.uint16, 8), repeated(0, np.uint16, 8)
    for block in range(0, worker.n, 8):
        steps = minimum(maximum((load(sums, block, 8) + reach) * scale, 0.0), KEY_RANGE)
        found = convert(view(steps + WHOLE, np.int64), np.uint16) << 1 | 1
        store(keys, block, found)
        lowest, highest = minimum(lowest, found), maximum(highest, found)
    slot.lowest, slot.highest = smallest(lowest), largest(highest)


@kernel
def scan_formula(worker: Worker, projector: Projector, number: int) -> None:
    """Fill the numbered slot from its formula, and offer the cuts between its bins."""
    plan, slot, formula = worker.plan, worker.slots[number], projector.formulas[number]
    slot.column, slot.order = projector.terms[formula.places[0]].column, AFTER_COLUMNS + projector.n_tried
    slot.missing, slot.min_left, slot.bound = NO_MISSING, plan.min_leaf, -np.inf
    slot.coarse = slot.derived = True
    projector.n_tried += 1
    _write_keys(worker, slot, 4 * _add_up(worker, projector, formula, slot.values))
    call(plan.scan_residuals if worker.has_residuals else plan.scan_general, worker, number)


@inline
def _remember(projector: Projector, formula: Formula) -> None:
    record, leading = projector.best, 0.0
    record[0], record[1], projector.best_has_missing = HEADER + TERM * formula.size, formula.size, False
    for k in range(formula.size):
        term, fields = projector.terms[formula.places[k]], record[HEADER + TERM * k :]
        fields[0], fields[1] = term.column, term.category
        fields[2], fields[3] = formula.weights[k] / term.spread, term.centre
        projector.best_has_missing |= term.has_missing
        if abs(formula.weights[k]) > leading:
            projector.best_column, leading = term.column, abs(formula.weights[k])


@kernel
def refine_formulas(worker: Worker, projector: Projector, count: int) -> None:
    """Offer the cuts inside the bins of the first `count` slots, and keep the best formula if it now leads."""
    plan = worker.plan
    for number in range(count):
        bound = worker.slots[number].bound
        if bound >= worker.gain - worker.tolerance and bound > -np.inf:
            call(plan.refine_residuals if worker.has_residuals else plan.refine_general, worker, number)
    if worker.best_slot != KEPT:
        _remember(projector, projector.formulas[worker.best_slot])
        keep_best_slot(worker)


@inline
def search_axes(worker: Worker, projector: Projector) -> bool:
    """Find and write the best test on one column. Return whether an oblique one could be better."""
    state, projector.n_tried, projector.details_before = worker.state, 0, worker.sapling.counters[DETAILS]
    call(projector.search_columns, worker, 0)
    worker.state = state  # so that the same columns are drawn again
    if worker.gain == -np.inf:
        worker.best_order = 0
        return worker.saw_variation
    if worker.has_residuals and worker.plan.n_classes:
        loss = worker.weight * worker.most_above * -worker.most_below
        return worker.gain < loss - worker.tolerance
    return worker.n > 2


@kernel
def write_best_formula(worker: Worker, projector: Projector) -> None:
    """Replace the node's test, if a formula has won."""
    if worker.best_order < AFTER_COLUMNS:
        return
    sapling, node, sums, length = worker.sapling, worker.node, worker.slots[KEPT].values, int(projector.best[0])
    resolve_thresholds(worker)  # now, or the beaten cut's would overwrite this one's
    if not sapling.shared:
        sapling.counters[DETAILS] = projector.details_before
    settle_cut(worker)
    under, over = neighbours(worker, True)
    start = claim(sapling, DETAILS, length)
    for k in range(length):
        sapling.details[start + k] = projector.best[k]
    sapling.feature[node], sapling.detail[node] = projector.best_column, start
    sapling.threshold[node] = midpoint(sums[under], sums[over])
    heavier = 0 if left_is_heavier(worker) else MISSING_RIGHT  # for a sum of opposite infinities
    sapling.rule[node] = OBLIQUE | MISSING_SEEN * projector.best_has_missing | heavier
