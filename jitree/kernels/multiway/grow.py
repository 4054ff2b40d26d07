"""The grower. It stops when its work is spent or its arrays are full, and carries on at the next call."""

import numpy as np

from jitree.kernels.multiway.gain import ROUNDING, Test, score_column
from jitree.kernels.multiway.rows import TOLERANCE, RowFlow, deal, gather_rows, record, tally, training_errors
from jitree.kernels.multiway.runs import find_runs, load_node
from jitree.kernels.random import STEP, below
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.tree.nodes import CUT, MISSING_SEEN, MULTIWAY, SHARED

WORK_PER_CALL = 1 << 22
_SLACK = 1e-3  # C4.5's, in the average gain and in training errors


class Grower(Struct):
    flow: RowFlow
    test: Test
    row_weight: F64
    columns: I32  # those that this tree may test
    state: int
    n_nodes: int
    most_children: int  # of any split: the room that the node arrays need before each node
    depth: I32
    settled: float  # the weight that has reached a leaf
    # The admissible tests at the current node.
    n_tests: int
    column: I32 = room("columns")
    gain: F64 = room("columns")
    ratio: F64 = room("columns")
    threshold: F64 = room("columns")


class Growers(Struct):
    each: list[Grower]


@kernel
def _presence(grower: Grower, node: int) -> float:
    """How many rows the node holds, counting a shared-out row by the fraction that came."""
    flow = grower.flow
    total = 0.0
    for entry in range(flow.start[node], flow.end[node]):
        total += flow.amount[entry] / grower.row_weight[flow.row[entry]]
    return total


@kernel
def _must_stop(grower: Grower, node: int, weight: float, heaviest: float) -> bool:
    rules = grower.test.rules
    flow = grower.flow
    if grower.depth[node] >= rules.max_depth or flow.n_rows[node] < rules.min_split_rows:
        return True
    if rules.by_ratio:
        return weight - heaviest < TOLERANCE or weight < 2 * rules.min_branch_weight - TOLERANCE
    n_present = 0
    for label in range(flow.n_classes):
        n_present += flow.totals[label] > 0
    return n_present < 2 or _presence(grower, node) < rules.least_presence


@kernel
def _score_columns(grower: Grower, node: int) -> None:
    """Score `max_features` columns that vary in the node, and go on until one of them would split it."""
    test = grower.test
    rules = grower.test.rules
    columns = grower.columns
    grower.n_tests = 0
    n_varying = 0
    found = False
    for position in range(len(columns)):
        if found and n_varying >= rules.max_features:
            return
        if rules.shuffle:
            grower.state += STEP
            other = position + below(grower.state, len(columns) - position)
            columns[position], columns[other] = columns[other], columns[position]
        if not find_runs(test.runs, grower.flow, node, columns[position]):
            continue
        n_varying += 1
        if score_column(test, columns[position]):
            slot = grower.n_tests
            grower.column[slot] = columns[position]
            grower.threshold[slot] = test.threshold
            grower.gain[slot] = test.gain
            grower.ratio[slot] = test.ratio
            grower.n_tests += 1
            found |= not rules.by_ratio or (test.ratio > TOLERANCE and _is_averaged(grower, slot))


@inline
def _is_averaged(grower: Grower, slot: int) -> bool:
    return grower.test.runs.ranks.n_categories[grower.column[slot]] < grower.test.rules.many_values


@inline
def _average_gain(grower: Grower) -> float:
    total = 0.0
    of_all = 0.0
    count = 0
    for slot in range(grower.n_tests):
        of_all += grower.gain[slot]
        if _is_averaged(grower, slot):
            total = total + grower.gain[slot]
            count = count + 1
    if count:
        return total / count
    # Only many-valued columns are left. Release 8 takes none of them, but the books know no such rule.
    return np.inf if grower.test.rules.release8 else of_all / max(grower.n_tests, 1)


@kernel
def _choose(grower: Grower) -> int:
    """Which of the scored tests to take, the first on a tie; -1 for none."""
    rules = grower.test.rules
    chosen = -1
    scores = grower.gain
    best = -1.0
    floor = rules.min_gain - rules.tolerance
    if rules.by_ratio:
        scores = grower.ratio
        best = 0.0
    if rules.average_gain:
        floor = _average_gain(grower) - _SLACK
    for slot in range(grower.n_tests):
        if grower.gain[slot] >= floor and scores[slot] > best + rules.tolerance:
            chosen = slot
            best = scores[slot]
    return chosen


@kernel
def _split(grower: Grower, node: int, slot: int) -> None:
    flow = grower.flow
    column = grower.column[slot]
    n_categories = grower.test.runs.ranks.n_categories[column]
    flow.feature[node], flow.threshold[node] = column, grower.threshold[slot]
    flow.rule[node] = SHARED | (MULTIWAY if n_categories else CUT)
    flow.link[node] = grower.n_nodes
    flow.n_children[node] = max(n_categories, 2)
    for child in range(grower.n_nodes, grower.n_nodes + flow.n_children[node]):
        grower.depth[child] = grower.depth[node] + 1
    grower.n_nodes += flow.n_children[node]
    flow.rule[node] |= MISSING_SEEN * deal(flow, node)


@kernel
def _collapse(grower: Grower) -> None:
    """Make a leaf of each subtree that is no more right about the training rows than its root alone."""
    flow = grower.flow
    errors = flow.portion  # free now that every row has arrived
    for node in range(grower.n_nodes - 1, -1, -1):
        own = training_errors(flow, node)
        below_it = 0.0
        for branch in range(flow.n_children[node]):
            below_it += errors[flow.link[node] + branch]
        errors[node] = below_it if flow.n_children[node] else own
        if errors[node] >= own - _SLACK:
            flow.n_children[node] = 0


@routine
def grow(growers: Growers, task: int) -> None:
    grower = growers.each[task]
    flow = grower.flow
    test = grower.test
    flow.work = 0
    while flow.height:
        node = flow.stack[flow.height - 1]
        if flow.work > WORK_PER_CALL or not gather_rows(flow, node):
            return
        if grower.n_nodes + grower.most_children > len(flow.link):
            return
        flow.height -= 1
        test.node_weight, heaviest = tally(flow, node)
        record(flow, node, test.node_weight)
        slot = -1
        if not _must_stop(grower, node, test.node_weight, heaviest):
            test.lightest = test.rules.min_weight_fraction * flow.weight[0] * (1 - ROUNDING)
            load_node(test.runs, flow, node)
            _score_columns(grower, node)
            slot = _choose(grower)
        if slot >= 0:
            _split(grower, node, slot)
        else:
            grower.settled += test.node_weight
    if test.rules.release8:
        _collapse(grower)
