"""The search for `missing="surrogate"`: choose a test on the rows that have its value, and then its surrogates.

A second worker, the *probe*, runs the usual search on one column's known rows at a time, so every criterion and kind of
split works unchanged. The probe writes its tests as the nodes of a small *draft* tree. The best of them is the
*primary* test, and the surrogates are added to its record there. The training rows are then routed through the draft by
the very function that predicts, and the finished test is copied into the real tree.
"""

import numpy as np

from jitree.kernels.binary.node import Node, rounding_error
from jitree.kernels.binary.search.column_draw import ColumnDraw, draw_columns, next_state, put_back_columns
from jitree.kernels.binary.search.split_keys import KEPT
from jitree.kernels.binary.surrogates.agreement import (
    AGREEMENT,
    LEFT,
    N_LEFT,
    N_RIGHT,
    UNKNOWN,
    PrimarySplit,
    surrogate_cut,
    surrogate_subset,
)
from jitree.kernels.binary.thresholds import read_threshold
from jitree.kernels.binary.tree_buffer import DETAILS, claim_record, new_tree_buffer, write_test
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import scramble
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import Sizes, scratch_field
from jitree.kernels.runtime.spans import F64, scratch
from jitree.kernels.runtime.structs import Struct, call, view_as
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import CATEGORICAL
from jitree.kernels.tree import nodes

MOST_SURROGATES = 5  # kept for one test, as in rpart


class SurrogateCandidate(Struct):
    agreement: float  # the weight that it sends the same way as the primary test
    record: F64 = scratch_field("surrogate")  # in the format of kernels/tree/nodes.py


class SurrogateSearch(Struct):
    probe: Worker  # it searches only the first of its `draw.columns`
    draft: nodes.Nodes  # the probe's tree, with two nodes: one has the best test so far, and the other the next to try
    record_room: int  # each of those nodes has this many items of `draft.details` for its record
    best_node: int  # which of the two has the best test
    primary: PrimarySplit = scratch_field()
    # The best surrogates so far, in order of agreement, and then a spare one for the next to try.
    candidates: list[SurrogateCandidate] = scratch_field(MOST_SURROGATES + 1)


_as_surrogate_search = view_as(SurrogateSearch)


def longest_record(n_categories: int) -> int:
    """Return the longest that a test's record can be with its surrogates, given the most categories in a column."""
    return nodes.HEADER + n_categories + MOST_SURROGATES * (nodes.SURROGATE_HEADER + n_categories)


def new_surrogate_search(sizes: Sizes, probe: Worker) -> SurrogateSearch:
    """Allocate a worker's search, and give its probe a draft tree and room for a node's rows."""
    record_room = longest_record(sizes["categories"])
    draft_arrays: dict[str, np.ndarray] = {
        "feature": np.zeros(2, np.int32),
        "threshold": np.zeros(2, np.float64),
        "rule": np.zeros(2, np.uint8),
        "detail": np.zeros(2, np.int32),
        "details": np.zeros(2 * record_room, np.float64),
    }
    probe.tree = new_tree_buffer(**draft_arrays)

    node = probe.node
    n_rows = sizes["rows"]
    node.lower = -np.inf
    node.upper = np.inf
    node.rows = scratch(n_rows, np.int32)
    node.pairs = scratch(2 * n_rows, np.float64)
    node.residuals = scratch(2 * n_rows, np.float64)

    sizes = {**sizes, "surrogate": nodes.SURROGATE_HEADER + sizes["categories"]}
    return SurrogateSearch.with_scratch(sizes, probe=probe, draft=nodes.Nodes(**draft_arrays), record_room=record_room)


# Choosing the primary test.


@inline
def _copy_known_rows(node: Node, known: Node, column: int) -> None:
    """Make `known` the node of those rows that have a value in the column."""
    table = node.table.values
    rows = known.rows
    pairs = known.pairs
    count = 0
    for i in range(node.n):
        row = node.rows[i]
        weight = node.pairs[2 * i]
        first_target = node.pairs[2 * i + 1]
        # Branch-free: every row is written, and the next row overwrites one whose value is missing.
        rows[count] = row
        pairs[2 * count] = weight
        pairs[2 * count + 1] = first_target
        count += not np.isnan(cell(table, row, column))
    known.n = count
    known.limits = node.limits


@kernel
def _search_known_rows(worker: Worker, search: SurrogateSearch, column: int) -> float:
    """Have the probe write the best test of the column's known rows to the draft's free node.

    Return the test's gain among those rows, in the units of the worker's node, or -inf if there is no split.
    """
    probe = search.probe
    known = probe.node
    best = probe.best
    _copy_known_rows(worker.node, known, column)
    if known.n < 2 * known.limits.min_leaf:
        return -np.inf
    known.number = 1 - search.best_node
    probe.draw.state = scramble(next_state(worker.draw))
    probe.draw.columns[0] = column
    call(probe.routines.summarise, probe, 1)
    if known.pure:
        return -np.inf

    best.gain = -np.inf
    best.tolerance = known.tolerance
    probe.tree.counters[DETAILS] = known.number * search.record_room
    call(probe.routines.search_axes, probe, 0)
    if best.gain > -np.inf and best.row_below >= 0:
        read_threshold(probe.tree, known.table.values, known.number, best.row_below, best.row_above)
    worker.draw.saw_variation |= probe.draw.saw_variation
    return best.gain * (known.gain_scale / worker.node.gain_scale)


@inline
def _wants_another_column(draw: ColumnDraw) -> bool:
    """Return whether to go on drawing: until there are `max_features` columns, and one of them varies."""
    return draw.end < (draw.max_features if draw.saw_variation else draw.n_candidates)


@inline
def _choose_primary(worker: Worker, search: SurrogateSearch) -> None:
    """Draw and search columns one at a time. Leave the best test in the draft's `best_node`, and its gain in `best`."""
    best = worker.best
    draw = worker.draw
    draw.end = 0
    draw.saw_variation = False
    while _wants_another_column(draw):
        draw_columns(draw, draw.end, draw.end + 1)
        gain = _search_known_rows(worker, search, draw.columns[draw.start])
        if gain > best.gain + best.tolerance:
            best.gain = gain
            search.best_node = 1 - search.best_node
    put_back_columns(draw)


# Adding its surrogates.


@inline
def _find_sides(node: Node, search: SurrogateSearch) -> tuple[float, float]:
    """Fill in `search.primary` with the way that the primary test sends each row. Return the two sides' weights."""
    table = node.table.values
    primary = search.primary
    left_weight = right_weight = 0.0
    for i in range(node.n):
        row = node.rows[i]
        weight = node.pairs[2 * i]
        if np.isnan(cell(table, row, search.draft.feature[search.best_node])):
            primary.sides[i] = UNKNOWN
            primary.signed_weights[i] = 0.0
        else:
            side = nodes.branch_of(search.draft, search.best_node, table, row)
            primary.sides[i] = side
            # Branch-free, since the side is 0 for left and 1 for right.
            primary.signed_weights[i] = weight * (1 - 2 * side)
            left_weight += weight * (side == LEFT)
            right_weight += weight * side
    primary.tolerance = rounding_error(node, left_weight + right_weight)
    return left_weight, right_weight


@kernel
def _rank_surrogates(worker: Worker, search: SurrogateSearch, majority_weight: float) -> int:
    """Put the best surrogates first in `candidates`, and return how many are kept.

    A surrogate must agree better than the majority rule, which sends every row to the heavier side.
    """
    node = worker.node
    primary = search.primary
    candidates = search.candidates
    count = 0
    for k in range(worker.draw.n_candidates):
        column = worker.draw.columns[k]
        if column == search.draft.feature[search.best_node]:
            continue
        new = candidates[count]
        if node.table.traits[column] & CATEGORICAL:
            new.agreement = surrogate_subset(node, primary, worker.categories, worker.sorter, column, new.record)
        else:
            new.agreement = surrogate_cut(node, primary, worker.sorter, column, new.record)
        if new.agreement > majority_weight + primary.tolerance:
            # One step of insertion sort, where a tie goes to the earlier. In a full list, the last becomes the spare.
            place = count
            while place > 0 and new.agreement > candidates[place - 1].agreement + primary.tolerance:
                candidates[place] = candidates[place - 1]
                place -= 1
            candidates[place] = new
            count = min(count + 1, MOST_SURROGATES)
    return count


@inline
def _append_surrogate(record: F64, candidate: SurrogateCandidate, placed_weight: float) -> None:
    """Append a surrogate to a test's record, with its agreement as a share of the weight that the test places."""
    surrogate = candidate.record
    start = int(record[0])  # a record starts with its own length
    surrogate[AGREEMENT] = candidate.agreement / placed_weight
    record[0] += nodes.SURROGATE_HEADER + surrogate[N_LEFT] + surrogate[N_RIGHT]
    record[start : int(record[0])] = surrogate


@inline
def _add_surrogates(worker: Worker, search: SurrogateSearch) -> None:
    """Give the draft's best test its surrogates. A row that none of them can place is to take the heavier side."""
    draft = search.draft
    best_node = search.best_node
    left_weight, right_weight = _find_sides(worker.node, search)
    count = _rank_surrogates(worker, search, max(left_weight, right_weight))

    kind = draft.rule[best_node] & nodes.KIND
    record_start = best_node * search.record_room
    record = draft.details[record_start:]
    draft.detail[best_node] = record_start
    if kind != nodes.SUBSET:  # a cut has no record yet, so start one with an empty body
        record[0] = nodes.HEADER
        record[1] = 0
    for place in range(count):
        _append_surrogate(record, search.candidates[place], left_weight + right_weight)

    rule = kind
    if count > 0:
        rule |= nodes.SURROGATES
    if left_weight <= right_weight + search.primary.tolerance:
        rule |= nodes.MISSING_RIGHT
    draft.rule[best_node] = rule


@inline
def _adopt_draft(worker: Worker, search: SurrogateSearch) -> None:
    """Write each row's side as its kept key, for the partition, and copy the draft's best test into the tree."""
    draft = search.draft
    best_node = search.best_node
    node = worker.node
    keys = worker.split_keys[KEPT].keys
    sides = search.primary.sides
    rule = draft.rule[best_node]
    worker.best.cut_key = 0
    for i in range(node.n):
        keys[i] = sides[i]
        if sides[i] == UNKNOWN:
            keys[i] = nodes.branch_of(draft, best_node, node.table.values, node.rows[i])
            rule |= nodes.MISSING_SEEN
    write_test(worker.tree, node, worker.best, draft.feature[best_node], rule, draft.threshold[best_node])
    has_record = rule & (nodes.KIND | nodes.SURROGATES)  # only a cut, whose kind is 0, without surrogates has none
    if has_record:
        draft_record = draft.details[best_node * search.record_room :]
        record = claim_record(worker.tree, node, int(draft_record[0]))
        record[:] = draft_record


@routine
def find_surrogate_split(worker: Worker, unused: int) -> None:
    """Write the test of the best split, with its surrogates, if there is one."""
    search = _as_surrogate_search(worker.extension)
    _choose_primary(worker, search)
    if worker.best.gain > -np.inf:
        _add_surrogates(worker, search)
        _adopt_draft(worker, search)
