"""Oblique tests: weighted sums of terms, and the exact cut of such a sum.

Weights are given for terms in units of their spread, so a column's scale and origin never matter.
"""

import numpy as np

from jitree.kernels.binary.best_split import unseen_go_left
from jitree.kernels.binary.oblique.terms import CentredTerm
from jitree.kernels.binary.search.axes import keep_best_keys, neighbours, settle_cut
from jitree.kernels.binary.search.dense import refine_keys
from jitree.kernels.binary.search.split_keys import KEPT, SplitKeys, reset_keys
from jitree.kernels.binary.thresholds import midpoint
from jitree.kernels.binary.tree_buffer import DETAILS, claim_record, write_test
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import convert, largest, load, repeated, smallest, store, view
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.tree.nodes import HEADER, MISSING_RIGHT, MISSING_SEEN, OBLIQUE, TERM

AFTER_COLUMNS = 1 << 40  # the order of the first projection: any single column wins a tie with it
KEY_RANGE = 0x7F00  # sums are spread over this many odd keys
WHOLE = 2.0**52  # adding it leaves a float's nearest whole number in its low bits


class Projection(Struct):
    """A weighted sum of terms, each named by its place in `Projector.terms`."""

    size: int
    places: I32 = room("terms")
    weights: F64 = room("terms")  # for each unit of spread


class Projector(Struct):
    terms: list[CentredTerm] = room("terms")
    projections: list[Projection] = room("projections")  # one for each of the worker's split keys
    n_tried: int
    details_before: int
    best: F64 = room(HEADER + TERM, "terms")  # the record of the best oblique test: see kernels/tree/nodes.py
    best_column: int
    best_has_missing: bool


@inline
def _add_up(projector: Projector, projection: Projection, sums: F64, n: int) -> float:
    """The sums that `nodes.projection` will give, to the bit. Return the length of the projection's weights."""
    length = 0.0
    for k in range(projection.size):
        term = projector.terms[projection.places[k]]
        weight = projection.weights[k] / term.spread
        centred = term.centred
        length += projection.weights[k] ** 2
        for block in range(0, n, 8):
            before = load(sums, block, 8) if k else repeated(0.0, np.float64, 8)
            store(sums, block, before + load(centred, block, 8) * weight)
    return np.sqrt(length)


@inline
def _write_keys(split_keys: SplitKeys, n: int, reach: float) -> None:
    """Spread the sums within `reach` of zero over the keys. All are odd, so the search consults the exact sums."""
    sums = split_keys.values
    keys = split_keys.keys
    scale = KEY_RANGE / (2 * reach)
    store(sums, n, repeated(sums[0], np.float64, 8))
    lowest = repeated(0xFFFF, np.uint16, 8)
    highest = repeated(0, np.uint16, 8)
    for block in range(0, n, 8):
        steps = min(KEY_RANGE, max(0.0, (load(sums, block, 8) + reach) * scale))
        found = convert(view(steps + WHOLE, np.int64), np.uint16) << 1 | 1
        store(keys, block, found)
        lowest, highest = min(lowest, found), max(highest, found)
    split_keys.lowest, split_keys.highest, split_keys.coarse, split_keys.derived = (
        smallest(lowest),
        largest(highest),
        True,
        True,
    )


@kernel
def scan_projection(worker: Worker, projector: Projector, number: int) -> None:
    """Fill the numbered split keys from their projection, and offer the cuts between their bins."""
    node = worker.node
    split_keys = worker.split_keys[number]
    projection = projector.projections[number]
    reset_keys(node, split_keys, projector.terms[projection.places[0]].column, AFTER_COLUMNS + projector.n_tried)
    projector.n_tried += 1
    _write_keys(split_keys, node.n, 4 * _add_up(projector, projection, split_keys.values, node.n))
    call(node.scans.scan, worker, number)


@inline
def _remember(projector: Projector, projection: Projection) -> None:
    record = projector.best
    leading = 0.0
    record[0] = HEADER + TERM * projection.size
    record[1] = projection.size
    projector.best_has_missing = False
    for k in range(projection.size):
        term = projector.terms[projection.places[k]]
        weight = projection.weights[k]
        fields = record[HEADER + TERM * k :]
        fields[0] = term.column
        fields[1] = term.category
        fields[2] = weight / term.spread
        fields[3] = term.centre
        projector.best_has_missing |= term.has_missing
        if abs(weight) > leading:
            projector.best_column, leading = term.column, abs(weight)


@kernel
def refine_projections(worker: Worker, projector: Projector, count: int) -> None:
    """Offer the cuts inside the bins of the first `count` split keys, and keep the best projection if it leads."""
    refine_keys(worker, count)
    if worker.best.keys_number != KEPT:
        _remember(projector, projector.projections[worker.best.keys_number])
        keep_best_keys(worker.best, worker.split_keys)


@inline
def search_axes_first(worker: Worker, projector: Projector) -> bool:
    """Find and write the best test on one column. Return whether an oblique one could be better."""
    node = worker.node
    best = worker.best
    state = worker.draw.state
    projector.n_tried = 0
    projector.details_before = worker.tree.counters[DETAILS]
    call(worker.routines.search_axes, worker, 0)
    worker.draw.state = state  # so that the same columns are drawn again
    if best.gain == -np.inf:
        best.tie_order = 0
        return worker.draw.saw_variation
    if node.has_residuals and node.targets.n_classes:
        return best.gain < node.weight * node.max_deviation * -node.min_deviation - best.tolerance
    return node.n > 2


@kernel
def write_best_projection(worker: Worker, projector: Projector) -> None:
    """Replace the node's test, if a projection has won."""
    tree = worker.tree
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[KEPT]
    if best.tie_order < AFTER_COLUMNS:
        return
    tree.counters[DETAILS] = projector.details_before
    settle_cut(node, best, split_keys)
    under, over = neighbours(node, split_keys, best.cut_key, True)
    claim_record(tree, node, int(projector.best[0]))[:] = projector.best
    heavier = 0 if unseen_go_left(node, best) else MISSING_RIGHT  # for a sum of opposite infinities
    rule = OBLIQUE | MISSING_SEEN * projector.best_has_missing | heavier
    write_test(
        tree, node, best, projector.best_column, rule, midpoint(split_keys.values[under], split_keys.values[over])
    )
