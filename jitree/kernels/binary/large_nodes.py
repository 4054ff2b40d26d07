"""Growing one large node on several threads.

Three steps are cut into parts, which the thread `team` shares out. Gathering the columns' codes and partitioning the
rows are cut into ranges of rows. Scanning has a part for each column.

Each column is scanned against a best split of its own, and those are then compared in the columns' order. A worker with
no helpers does just the same, so the tree never depends on who helped.
"""

import numpy as np

from jitree.kernels.binary.best_split import beats, take
from jitree.kernels.binary.node import Node
from jitree.kernels.binary.sample import count_left, move_rows
from jitree.kernels.binary.search.dense import can_scan_means, gather_group, has_subsets, refine_keys
from jitree.kernels.binary.search.histogram import ROWS_PER_BLOCK
from jitree.kernels.binary.search.split_keys import KEPT, find_range, has_no_cut, place_missing
from jitree.kernels.binary.team import MOST_PARTS, lead_step, take_parts
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.structs import call
from jitree.kernels.table.ranking import MISSING

FEWEST_ROWS = 8192  # a node with at least this many rows is large
_ROWS_PER_PART = 2048  # roughly; parts are longer once there are MOST_PARTS of them


@inline
def help_with_step(helper: Worker, leader: Worker) -> None:
    """Run parts of the leader's step. They see the leader's node, keys and sample, but use the helper's scratch."""
    own_node = helper.node
    own_split_keys = helper.split_keys
    own_sample = helper.sample
    own_team = helper.team

    helper.node = leader.node
    helper.split_keys = leader.split_keys
    helper.sample = leader.sample
    helper.team = leader.team
    take_parts(leader.team, helper)

    helper.node = own_node
    helper.split_keys = own_split_keys
    helper.sample = own_sample
    helper.team = own_team


@inline
def _n_parts(node: Node) -> int:
    return min((node.n + _ROWS_PER_PART - 1) // _ROWS_PER_PART, MOST_PARTS)


@inline
def _rows_of(node: Node, part: int) -> tuple[int, int]:
    """Return the start and end of a part's rows in the node."""
    length = (node.n // _n_parts(node) + ROWS_PER_BLOCK) & -ROWS_PER_BLOCK  # the next multiple of ROWS_PER_BLOCK
    return min(part * length, node.n), min((part + 1) * length, node.n)


@routine
def gather_part(worker: Worker, part: int) -> None:
    """Gather the codes of every column in the group, for one part of the rows."""
    start, end = _rows_of(worker.node, part)
    gather_group(worker.node, worker.split_keys[0 : worker.team.n_columns], start, end, worker.scratch.offsets)


@inline
def _scan_column(worker: Worker, number: int, missing_first: int) -> None:
    """Scan one column as `search_dense_group` does. `missing_first` numbers the keys to use for its second order."""
    node = worker.node
    split_keys = worker.split_keys[number]
    if not has_subsets(node, split_keys):
        if split_keys.highest == MISSING:
            place_missing(node, split_keys, worker.split_keys[missing_first])
            call(node.scans.scan, worker, missing_first)
    elif can_scan_means(node, split_keys):
        call(node.scans.scan_category_means, worker, number)
        return
    else:
        call(worker.routines.search_categories, worker, number)
    if not has_no_cut(split_keys):
        call(node.scans.scan, worker, number)


@routine
def scan_part(worker: Worker, number: int) -> None:
    """Scan one column of the group, and leave its best split in `team.column_bests`."""
    split_keys = worker.split_keys[number]
    find_range(split_keys, worker.node.n)
    split_keys.varies = split_keys.lowest != split_keys.highest

    missing_first = worker.team.n_columns + number
    worker.split_keys[missing_first].bound = -np.inf  # so that these keys are not refined if they go unused

    column_best = worker.team.column_bests[number]
    column_best.gain = -np.inf
    column_best.tolerance = worker.node.tolerance
    column_best.keys_number = KEPT
    if not has_no_cut(split_keys):
        own_best = worker.best
        worker.best = column_best
        _scan_column(worker, number, missing_first)
        worker.best = own_best


@routine
def search_large_node(worker: Worker, n_columns: int) -> None:
    """Gather and scan a group of columns with the team's help. Then compare their best splits, and refine alone."""
    team = worker.team
    best = worker.best
    team.n_columns = n_columns
    lead_step(team, worker, worker.routines.gather_part, _n_parts(worker.node))
    lead_step(team, worker, worker.routines.scan_part, n_columns)
    for number in range(n_columns):
        found = team.column_bests[number]
        worker.draw.saw_variation |= worker.split_keys[number].varies
        if beats(best, found.gain, found.tie_order, found.position):
            split_keys = worker.split_keys[found.keys_number]
            take(best, found.gain, split_keys, found.position, found.last_left, found.left_weight)
            best.middle_value = found.middle_value
    refine_keys(worker, 2 * n_columns)


@routine
def move_part(worker: Worker, part: int) -> None:
    """Move one part of the rows to their places in the two children."""
    team = worker.team
    node = worker.node
    start, end = _rows_of(node, part)
    left = team.lefts_before[part]
    right = team.n_left + start - left  # start - left of the earlier parts' rows go right
    move_rows(worker.sample, node, worker.split_keys[KEPT].keys, team.cut_key, start, end, left, right)


@routine
def partition_large_node(worker: Worker, unused: int) -> None:
    """Count the rows that each part sends left, which fixes where they all go, and have the team move them."""
    team = worker.team
    team.cut_key = worker.best.cut_key
    team.n_left = 0
    for part in range(_n_parts(worker.node)):
        start, end = _rows_of(worker.node, part)
        team.lefts_before[part] = team.n_left
        team.n_left += count_left(worker.split_keys[KEPT].keys, team.cut_key, start, end)
    lead_step(team, worker, worker.routines.move_part, _n_parts(worker.node))
