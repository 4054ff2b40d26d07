"""The steps of a large node, in parts that a team can share: gathering codes, scanning columns, and moving rows.

Each column is scanned against a best split of its own, and those are then compared in order. A lone worker does
just the same, so the tree never depends on who helped.
"""

import numpy as np

from jitree.kernels.binary.best_split import beats, take
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.sample import count_left, move_rows
from jitree.kernels.binary.search.dense import fill_slots, goes_by_means, has_subsets, refine_slots
from jitree.kernels.binary.search.histogram import ROWS_PER_BLOCK
from jitree.kernels.binary.search.slots import KEPT, find_range, is_flat, place_missing
from jitree.kernels.binary.team import MOST_PARTS, lead, take_parts
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.ranking import MISSING

FEWEST_ROWS = 8192
_ROWS_PER_PART = 2048


@inline
def help_with_step(helper: Worker, leader: Worker) -> None:
    """Take parts of the leader's step. They see its node, and use the helper's scratch."""
    own = helper.node, helper.slots, helper.sample, helper.team
    helper.node = leader.node
    helper.slots = leader.slots
    helper.sample = leader.sample
    helper.team = leader.team
    take_parts(leader.team, helper)
    helper.node, helper.slots, helper.sample, helper.team = own


@inline
def _n_parts(node: Node) -> int:
    return min((node.n + _ROWS_PER_PART - 1) // _ROWS_PER_PART, MOST_PARTS)


@inline
def _rows_of(node: Node, part: int) -> tuple[int, int]:
    length = (node.n // _n_parts(node) + ROWS_PER_BLOCK) & -ROWS_PER_BLOCK
    return min(part * length, node.n), min((part + 1) * length, node.n)


@routine
def gather_part(worker: Worker, part: int) -> None:
    start, end = _rows_of(worker.node, part)
    fill_slots(worker.node, worker.slots[0 : worker.team.n_slots], start, end, worker.scratch.offsets)


@inline
def _scan_column(worker: Worker, number: int, twin: int) -> None:
    """As `search_dense_group` does."""
    node = worker.node
    slot = worker.slots[number]
    if not has_subsets(node, slot):
        if slot.highest == MISSING:
            place_missing(node, slot, worker.slots[twin])
            call(node.scans.scan, worker, twin)
    elif goes_by_means(node, slot):
        call(node.scans.scan_category_means, worker, number)
        return
    else:
        call(worker.routines.search_categories, worker, number)
    if not is_flat(slot):
        call(node.scans.scan, worker, number)


@routine
def scan_part(worker: Worker, number: int) -> None:
    slot = worker.slots[number]
    twin = worker.team.n_slots + number
    offer = worker.team.offers[number]
    own = worker.best
    find_range(slot, worker.node.n)
    slot.varies = slot.lowest != slot.highest
    worker.slots[twin].bound = -np.inf
    offer.gain = -np.inf
    offer.tolerance = worker.node.tolerance
    offer.slot = KEPT
    if not is_flat(slot):
        worker.best = offer
        _scan_column(worker, number, twin)
        worker.best = own


@routine
def search_together(worker: Worker, n_slots: int) -> None:
    team = worker.team
    best = worker.best
    team.n_slots = n_slots
    lead(team, worker, worker.routines.gather_part, _n_parts(worker.node))
    lead(team, worker, worker.routines.scan_part, n_slots)
    for number in range(n_slots):
        offer = team.offers[number]
        worker.draw.saw_variation |= worker.slots[number].varies
        if beats(best, offer.gain, offer.order, offer.position):
            take(best, offer.gain, worker.slots[offer.slot], offer.position, offer.item, offer.left_weight)
            best.middle = offer.middle
    refine_slots(worker, 2 * n_slots)


@routine
def move_part(worker: Worker, part: int) -> None:
    team = worker.team
    node = worker.node
    start, end = _rows_of(worker.node, part)
    left = team.lefts_before[part]
    move_rows(worker.sample, node, worker.slots[KEPT].keys, team.cut_key, start, end, left, team.n_left + start - left)


@routine
def partition_together(worker: Worker, unused: int) -> None:
    team = worker.team
    team.cut_key = worker.best.cut_key
    team.n_left = 0
    for part in range(_n_parts(worker.node)):
        team.lefts_before[part] = team.n_left
        team.n_left += count_left(worker.slots[KEPT].keys, team.cut_key, *_rows_of(worker.node, part))
    lead(team, worker, worker.routines.move_part, _n_parts(worker.node))
