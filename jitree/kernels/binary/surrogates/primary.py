"""`missing="surrogate"`: a test is chosen on the rows that have its value, and other columns place the rest.

A second worker, the *probe*, runs the usual search on one column's known rows at a time, so every criterion and kind of
cut works unchanged. It writes its tests as the nodes of a small draft tree. Rows are then routed through the draft by
the very function that predicts.
"""

import numpy as np

from jitree.kernels.binary.node import Node, rounding_error
from jitree.kernels.binary.search.column_draw import draw_columns, next_state, put_back_columns
from jitree.kernels.binary.search.split_keys import KEPT
from jitree.kernels.binary.surrogates.agreement import LEFT, UNKNOWN, PrimarySplit, surrogate_cut, surrogate_subset
from jitree.kernels.binary.thresholds import read_threshold
from jitree.kernels.binary.tree_buffer import DETAILS, claim_record, new_tree_buffer, write_test
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import scramble
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import Sizes, room
from jitree.kernels.runtime.spans import F64, scratch
from jitree.kernels.runtime.structs import Struct, call, view_as
from jitree.kernels.table.matrix import cell
from jitree.kernels.table.ranking import CATEGORICAL
from jitree.kernels.tree import nodes

MOST_SURROGATES = 5


class SurrogateCandidate(Struct):
    agreement: float  # the weight that it sends the right way
    record: F64 = room("surrogate")


class SurrogateSearch(Struct):
    probe: Worker  # it searches the one column at the head of its `columns`
    draft: nodes.Nodes  # the probe's tree: two nodes, the best so far and the next, with `length` details each
    length: int
    best: int
    primary: PrimarySplit = room()
    candidates: list[SurrogateCandidate] = room(MOST_SURROGATES + 1)  # the best so far, in order, and the next to try


_own = view_as(SurrogateSearch)


def longest_record(n_categories: int) -> int:
    return nodes.HEADER + n_categories + MOST_SURROGATES * (nodes.SURROGATE_HEADER + n_categories)


def new_surrogate_search(sizes: Sizes, probe: Worker) -> SurrogateSearch:
    length = longest_record(sizes["categories"])
    node = probe.node
    n_rows = sizes["rows"]
    arrays = {"feature": np.int32, "threshold": np.float64, "rule": np.uint8, "detail": np.int32}
    draft = {name: np.zeros(2, dtype) for name, dtype in arrays.items()} | {"details": np.zeros(2 * length)}
    probe.tree = new_tree_buffer(**draft)
    node.lower = -np.inf
    node.upper = np.inf
    node.rows = scratch(n_rows, np.int32)
    node.pairs, node.residuals = scratch(2 * n_rows, np.float64), scratch(2 * n_rows, np.float64)
    sizes = {**sizes, "surrogate": nodes.SURROGATE_HEADER + sizes["categories"]}
    return SurrogateSearch.with_room(sizes, probe=probe, draft=nodes.Nodes(**draft), length=length)


@inline
def _take_known(node: Node, known: Node, column: int) -> None:
    table = node.table.values
    rows = known.rows
    pairs = known.pairs
    count = 0
    for i in range(node.n):
        rows[count], pairs[2 * count], pairs[2 * count + 1] = node.rows[i], node.pairs[2 * i], node.pairs[2 * i + 1]
        count += not np.isnan(cell(table, node.rows[i], column))
    known.n = count
    known.limits = node.limits


@kernel
def _search_known(worker: Worker, search: SurrogateSearch, column: int) -> float:
    """Draft the best test of the column's known rows, and return its gain among them, in the worker's units."""
    probe = search.probe
    known = search.probe.node
    best = search.probe.best
    _take_known(worker.node, known, column)
    if known.n < 2 * known.limits.min_leaf:
        return -np.inf
    known.number, probe.draw.state, probe.draw.columns[0] = 1 - search.best, scramble(next_state(worker.draw)), column
    call(probe.routines.summarise, probe, 1)
    if known.pure:
        return -np.inf
    best.gain = -np.inf
    best.tolerance = known.tolerance
    probe.tree.counters[DETAILS] = known.number * search.length
    call(probe.routines.search_axes, probe, 0)
    if best.gain > -np.inf and best.row_below >= 0:
        read_threshold(probe.tree, known.table.values, known.number, best.row_below, best.row_above)
    worker.draw.saw_variation |= probe.draw.saw_variation
    return best.gain * (known.gain_scale / worker.node.gain_scale)


@inline
def _choose_primary(worker: Worker, search: SurrogateSearch) -> None:
    best = worker.best
    draw = worker.draw
    draw.end = 0
    draw.saw_variation = False
    while draw.end < (draw.max_features if draw.saw_variation else draw.n_candidates):
        draw_columns(draw, draw.end, draw.end + 1)
        gain = _search_known(worker, search, draw.columns[draw.start])
        if gain > best.gain + best.tolerance:
            best.gain = gain
            search.best = 1 - search.best
    put_back_columns(draw)


@inline
def _find_sides(node: Node, search: SurrogateSearch) -> tuple[float, float]:
    """Note which way the primary test sends each row, and return the weight on either side."""
    table = node.table.values
    primary = search.primary
    left = 0.0
    right = 0.0
    for i in range(node.n):
        row = node.rows[i]
        weight = node.pairs[2 * i]
        if np.isnan(cell(table, row, search.draft.feature[search.best])):
            primary.sides[i] = UNKNOWN
            primary.leans[i] = 0.0
        else:
            primary.sides[i] = side = nodes.branch_of(search.draft, search.best, table, row)
            primary.leans[i] = weight * (1 - 2 * side)
            left, right = left + weight * (side == LEFT), right + weight * side
    primary.tolerance = rounding_error(node, left + right)
    return left, right


@kernel
def _rank_surrogates(worker: Worker, search: SurrogateSearch, majority: float) -> int:
    """Put the columns that beat the majority rule at the head of `candidates`, and return how many are kept."""
    node = worker.node
    primary = search.primary
    candidates = search.candidates
    count = 0
    for k in range(worker.draw.n_candidates):
        column = worker.draw.columns[k]
        own = candidates[count]
        place = count
        if column == search.draft.feature[search.best]:
            continue
        if node.table.traits[column] & CATEGORICAL:
            own.agreement = surrogate_subset(node, primary, worker.categories, worker.sorter, column, own.record)
        else:
            own.agreement = surrogate_cut(node, primary, worker.sorter, column, own.record)
        if own.agreement > majority + primary.tolerance:
            while place > 0 and own.agreement > candidates[place - 1].agreement + primary.tolerance:
                candidates[place] = candidates[place - 1]
                place = place - 1
            candidates[place] = own
            count = min(count + 1, MOST_SURROGATES)
    return count


@inline
def _add_surrogates(worker: Worker, search: SurrogateSearch) -> None:
    draft = search.draft
    best = search.best
    left, right = _find_sides(worker.node, search)
    count = _rank_surrogates(worker, search, max(left, right))
    kind = draft.rule[best] & nodes.KIND
    record = draft.details[best * search.length :]
    draft.detail[best] = best * search.length
    if kind != nodes.SUBSET:
        record[0] = nodes.HEADER
        record[1] = 0
    for place in range(count):
        found = search.candidates[place].record
        start = int(record[0])
        found[3] = search.candidates[place].agreement / (left + right)
        record[0] += nodes.SURROGATE_HEADER + found[4] + found[5]
        record[start : int(record[0])] = found
    missing_right = left <= right + search.primary.tolerance
    draft.rule[best] = kind | nodes.SURROGATES * (count > 0) | nodes.MISSING_RIGHT * missing_right


@inline
def _adopt_draft(worker: Worker, search: SurrogateSearch) -> None:
    """Give each row its side as a key, and copy the test into the tree."""
    draft = search.draft
    best = search.best
    node = worker.node
    keys = worker.split_keys[KEPT].keys
    sides = search.primary.sides
    rule = draft.rule[best]
    worker.best.cut_key = 0
    for i in range(node.n):
        keys[i] = sides[i]
        if sides[i] == UNKNOWN:
            keys[i] = nodes.branch_of(draft, best, node.table.values, node.rows[i])
            rule = rule | nodes.MISSING_SEEN
    write_test(worker.tree, node, worker.best, draft.feature[best], rule, draft.threshold[best])
    if rule & (nodes.KIND | nodes.SURROGATES):
        record = draft.details[best * search.length :]
        claim_record(worker.tree, node, int(record[0]))[:] = record


@routine
def find_surrogate_split(worker: Worker, unused: int) -> None:
    search = _own(worker.extension)
    _choose_primary(worker, search)
    if worker.best.gain > -np.inf:
        _add_surrogates(worker, search)
        _adopt_draft(worker, search)
