"""The grower. It stops when its work is spent or its arrays are full, and carries on at the next call."""

import numpy as np

from jitree.kernels.multiway.descent import (
    TOLERANCE,
    Descent,
    deal,
    gather_rows,
    note_missing,
    record,
    tally,
    training_errors,
)
from jitree.kernels.multiway.gain import ROUNDING, Test, score_column
from jitree.kernels.multiway.runs import find_runs, load_node
from jitree.kernels.nodes import CUT, MULTIWAY, SHARED
from jitree.kernels.random import STEP, below
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct

WORK_PER_CALL = 1 << 22
_SLACK = 1e-3  # C4.5's, in the average gain and in training errors


class Grower(Struct):
    descent: Descent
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
    column: I32
    gain: F64
    ratio: F64
    threshold: F64


class Growers(Struct):
    each: list[Grower]


@kernel
def _presence(grower: Grower, node: int) -> float:
    """How many rows the node holds, counting a shared-out row by the fraction that came."""
    descent, total = grower.descent, 0.0
    for entry in range(descent.start[node], descent.end[node]):
        total += descent.amount[entry] / grower.row_weight[descent.row[entry]]
    return total


@kernel
def _must_stop(grower: Grower, node: int, weight: float, heaviest: float) -> bool:
    rules, descent = grower.test.rules, grower.descent
    if grower.depth[node] >= rules.max_depth or descent.n_rows[node] < rules.min_split_rows:
        return True
    if rules.by_ratio:
        return weight - heaviest < TOLERANCE or weight < 2 * rules.min_branch_weight - TOLERANCE
    n_present = 0
    for label in range(descent.n_classes):
        n_present += descent.totals[label] > 0
    return n_present < 2 or _presence(grower, node) < rules.least_presence


@kernel
def _score_columns(grower: Grower, node: int) -> None:
    """Score `max_features` columns that vary in the node, and go on until one of them would split it."""
    test, rules, columns = grower.test, grower.test.rules, grower.columns
    grower.n_tests, n_varying, found = 0, 0, False
    for position in range(len(columns)):
        if found and n_varying >= rules.max_features:
            return
        if rules.shuffle:
            grower.state += STEP
            other = position + below(grower.state, len(columns) - position)
            columns[position], columns[other] = columns[other], columns[position]
        if not find_runs(test.runs, grower.descent, node, columns[position]):
            continue
        n_varying += 1
        if score_column(test, columns[position]):
            slot = grower.n_tests
            grower.column[slot], grower.threshold[slot] = columns[position], test.threshold
            grower.gain[slot], grower.ratio[slot] = test.gain, test.ratio
            grower.n_tests += 1
            found |= not rules.by_ratio or (test.ratio > TOLERANCE and _is_averaged(grower, slot))


@inline
def _is_averaged(grower: Grower, slot: int) -> bool:
    return grower.test.runs.ranks.n_categories[grower.column[slot]] < grower.test.rules.many_values


@inline
def _average_gain(grower: Grower) -> float:
    total, of_all, count = 0.0, 0.0, 0
    for slot in range(grower.n_tests):
        of_all += grower.gain[slot]
        if _is_averaged(grower, slot):
            total, count = total + grower.gain[slot], count + 1
    if count:
        return total / count
    # Only many-valued columns are left. Release 8 takes none of them, but the books know no such rule.
    return np.inf if grower.test.rules.release8 else of_all / max(grower.n_tests, 1)


@kernel
def _choose(grower: Grower) -> int:
    """Which of the scored tests to take, the first on a tie; -1 for none."""
    rules, chosen = grower.test.rules, -1
    scores, best, floor = grower.gain, -1.0, rules.min_gain - rules.tolerance
    if rules.by_ratio:
        scores, best = grower.ratio, 0.0
    if rules.average_gain:
        floor = _average_gain(grower) - _SLACK
    for slot in range(grower.n_tests):
        if grower.gain[slot] >= floor and scores[slot] > best + rules.tolerance:
            chosen, best = slot, scores[slot]
    return chosen


@kernel
def _split(grower: Grower, node: int, slot: int) -> None:
    descent, column = grower.descent, grower.column[slot]
    n_categories = grower.test.runs.ranks.n_categories[column]
    descent.feature[node], descent.threshold[node] = column, grower.threshold[slot]
    descent.rule[node] = SHARED | (MULTIWAY if n_categories else CUT)
    descent.link[node], descent.n_children[node] = grower.n_nodes, max(n_categories, 2)
    for child in range(grower.n_nodes, grower.n_nodes + descent.n_children[node]):
        grower.depth[child] = grower.depth[node] + 1
    grower.n_nodes += descent.n_children[node]
    deal(descent, node)
    note_missing(descent, node)


@kernel
def _collapse(grower: Grower) -> None:
    """Make a leaf of each subtree that is no more right about the training rows than its root alone."""
    descent = grower.descent
    errors = descent.portion  # free now that every row has arrived
    for node in range(grower.n_nodes - 1, -1, -1):
        own, below_it = training_errors(descent, node), 0.0
        for branch in range(descent.n_children[node]):
            below_it += errors[descent.link[node] + branch]
        errors[node] = below_it if descent.n_children[node] else own
        if errors[node] >= own - _SLACK:
            descent.n_children[node] = 0


@routine
def grow(growers: Growers, task: int) -> None:
    grower = growers.each[task]
    descent, test = grower.descent, grower.test
    descent.work = 0
    while descent.height:
        node = descent.stack[descent.height - 1]
        if descent.work > WORK_PER_CALL or not gather_rows(descent, node):
            return
        if grower.n_nodes + grower.most_children > len(descent.link):
            return
        descent.height -= 1
        test.node_weight, heaviest = tally(descent, node)
        record(descent, node, test.node_weight)
        slot = -1
        if not _must_stop(grower, node, test.node_weight, heaviest):
            test.lightest = test.rules.min_weight_fraction * descent.weight[0] * (1 - ROUNDING)
            load_node(test.runs, descent, node)
            _score_columns(grower, node)
            slot = _choose(grower)
        if slot >= 0:
            _split(grower, node, slot)
        else:
            grower.settled += test.node_weight
    if test.rules.release8:
        _collapse(grower)
