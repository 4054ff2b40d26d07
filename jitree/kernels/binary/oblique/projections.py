"""What both oblique searches share: finding the exact best cut of a *projection*, which is a weighted sum of terms.

A projection's sums are rounded to 16-bit split keys, and the usual scan and refinement search those like a column. Its
weights apply to standardised terms, so a column's scale and origin never matter.

An oblique search calls `search_axes_first`, then `scan_projection` and `refine_projections` for its candidates, and
last `write_best_projection`.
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
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import broadcast, convert, largest, load, smallest, store, view
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.tree.nodes import HEADER, MISSING_RIGHT, MISSING_SEEN, OBLIQUE, TERM

FIRST_TIE_ORDER = 1 << 40  # the `tie_order` of a node's first projection, so that any single column wins a tie with it
# The keys cover the sums within this many times the norm of the weights from zero. Sums beyond that share the end keys.
REACH = 4
KEY_STEPS = 0x7F00  # that range is divided into this many steps
ROUNDER = 2.0**52  # adding this rounds a float to an integer, and leaves that integer in the sum's lowest bits


class Projection(Struct):
    """A weighted sum of terms."""

    n_terms: int
    places: I32 = scratch_field("terms")  # each term's place in `Projector.terms`
    weights: F64 = scratch_field("terms")  # the weight of each standardised term


class Projector(Struct):
    """A node's terms, the projections of them that are being searched, and the best of those so far."""

    terms: list[CentredTerm] = scratch_field("terms")
    # one for each of the worker's split keys that is in use
    projections: list[Projection] = scratch_field("projections")
    n_tried: int  # how many projections have been scanned in this node
    details_before: int  # the tree's DETAILS counter, before the best single column's test could claim a record
    # the best projection, in the format of kernels/tree/nodes.py
    best_record: F64 = scratch_field(HEADER + TERM, "terms")
    best_column: int  # the column of its term with the largest weight
    best_has_missing: bool  # one of its terms has missing values in the node


@inline
def search_axes_first(worker: Worker, projector: Projector) -> bool:
    """Find and write the best test on a single column. Return whether an oblique test could be better."""
    node = worker.node
    best = worker.best
    random_state = worker.draw.state
    projector.n_tried = 0
    projector.details_before = worker.tree.counters[DETAILS]
    call(worker.routines.search_axes, worker, 0)
    worker.draw.state = random_state  # so that the oblique search draws the same columns again
    if best.gain == -np.inf:
        best.tie_order = 0  # the one left by an earlier node might say that a projection has won
        return worker.draw.saw_variation
    if node.has_residuals and node.targets.n_classes:
        # Separating two classes perfectly gains W p (1 - p), where p is the share of one.
        perfect_gain = node.weight * node.max_deviation * -node.min_deviation
        return best.gain < perfect_gain - best.tolerance
    return node.n > 2


@inline
def _compute_sums(projector: Projector, projection: Projection, sums: F64, n: int) -> float:
    """Store each row's sum, with the very bits that `nodes.projection` will give. Return the norm of the weights."""
    squared_norm = 0.0
    for k in range(projection.n_terms):
        term = projector.terms[projection.places[k]]
        weight = projection.weights[k] / term.spread
        centred = term.centred
        squared_norm += projection.weights[k] ** 2
        for block in range(0, n, 8):
            earlier_terms = load(sums, block, 8) if k else broadcast(0.0, np.float64, 8)
            store(sums, block, earlier_terms + load(centred, block, 8) * weight)
    return np.sqrt(squared_norm)


@inline
def _write_keys(split_keys: SplitKeys, n: int, limit: float) -> None:
    """Round the sums in `split_keys.values` to keys, which are evenly spaced from -limit to limit.

    Every key is odd, which tells the search that rows with the same key may have different sums.
    """
    sums = split_keys.values
    keys = split_keys.keys
    scale = KEY_STEPS / (2 * limit)
    store(sums, n, broadcast(sums[0], np.float64, 8))  # pad with a real sum, which cannot widen the range of the keys
    lowest = broadcast(0xFFFF, np.uint16, 8)
    highest = broadcast(0, np.uint16, 8)
    for block in range(0, n, 8):
        steps = min(KEY_STEPS, max(0.0, (load(sums, block, 8) + limit) * scale))
        whole_steps = convert(view(steps + ROUNDER, np.int64), np.uint16)
        block_keys = (whole_steps << 1) | 1
        store(keys, block, block_keys)
        lowest, highest = min(lowest, block_keys), max(highest, block_keys)
    split_keys.lowest, split_keys.highest = smallest(lowest), largest(highest)
    split_keys.coarse = True
    split_keys.derived = True


@kernel
def scan_projection(worker: Worker, projector: Projector, number: int) -> None:
    """Fill the numbered split keys from the projection of that number, and offer the cuts between their bins."""
    node = worker.node
    split_keys = worker.split_keys[number]
    projection = projector.projections[number]
    first_term = projector.terms[projection.places[0]]
    reset_keys(node, split_keys, first_term.column, FIRST_TIE_ORDER + projector.n_tried)
    projector.n_tried += 1
    norm = _compute_sums(projector, projection, split_keys.values, node.n)
    _write_keys(split_keys, node.n, REACH * norm)
    call(node.scans.scan, worker, number)


@inline
def _record_best(projector: Projector, projection: Projection) -> None:
    """Copy a projection into `best_record`, with weights in the columns' own units, before its terms are reused."""
    record = projector.best_record
    record[0] = HEADER + TERM * projection.n_terms
    record[1] = projection.n_terms
    projector.best_has_missing = False
    largest_weight = 0.0
    for k in range(projection.n_terms):
        term = projector.terms[projection.places[k]]
        weight = projection.weights[k]
        fields = record[HEADER + TERM * k :]
        fields[0] = term.column
        fields[1] = term.category
        fields[2] = weight / term.spread
        fields[3] = term.centre
        projector.best_has_missing |= term.has_missing
        if abs(weight) > largest_weight:
            projector.best_column = term.column
            largest_weight = abs(weight)


@kernel
def refine_projections(worker: Worker, projector: Projector, count: int) -> None:
    """Offer the cuts inside the bins of the first `count` split keys. If one of those leads, keep its projection."""
    refine_keys(worker, count)
    if worker.best.keys_number != KEPT:
        _record_best(projector, projector.projections[worker.best.keys_number])
        keep_best_keys(worker.best, worker.split_keys)


@kernel
def write_best_projection(worker: Worker, projector: Projector) -> None:
    """If a projection has won, write its test in place of the best single column's."""
    tree = worker.tree
    node = worker.node
    best = worker.best
    split_keys = worker.split_keys[KEPT]
    if best.tie_order < FIRST_TIE_ORDER:
        return
    tree.counters[DETAILS] = projector.details_before  # give back any record that the single column's test claimed
    settle_cut(node, best, split_keys)
    below, above = neighbours(node, split_keys, best.cut_key, True)
    record = claim_record(tree, node, int(projector.best_record[0]))
    record[:] = projector.best_record

    # A missing value only adds 0. The side for missing values serves a sum of opposite infinities, which is NaN.
    rule = OBLIQUE if unseen_go_left(node, best) else OBLIQUE | MISSING_RIGHT
    if projector.best_has_missing:
        rule |= MISSING_SEEN
    threshold = midpoint(split_keys.values[below], split_keys.values[above])
    write_test(tree, node, best, projector.best_column, rule, threshold)
