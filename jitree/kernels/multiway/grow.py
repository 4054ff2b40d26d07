"""Growing an ID3 or C4.5 tree, depth first.

At each node, every column that is scored and has an admissible test becomes a *candidate*, and the best candidate
splits the node. `grow` returns early when it has done its share of work, or when an array is full. Python can then
enlarge the arrays, and the next call carries on.
"""

import numpy as np

from jitree.kernels.multiway.gain import ROUNDING, ColumnTest, score_column
from jitree.kernels.multiway.rows import (
    TOLERANCE,
    RowFlow,
    add_missing_entries,
    partition_entries,
    record_statistics,
    sum_class_weights,
    training_errors,
)
from jitree.kernels.multiway.runs import find_runs, load_node
from jitree.kernels.random import STEP, random_below
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.tree.nodes import CUT, MISSING_SEEN, MULTIWAY, SHARED

_WORK_PER_CALL = 1 << 22  # Python gets control after this much, so that Ctrl-C and progress bars work.
_SLACK = 1e-3  # C4.5 allows this much when it compares a gain with the average, or two counts of training errors.


class Grower(Struct):
    """One tree under construction."""

    flow: RowFlow
    test: ColumnTest
    row_weight: F64  # each row's weight at the root
    columns: I32  # the columns that this tree may test
    random_state: int
    n_nodes: int
    max_children: int  # The node arrays need room for this many more nodes before a node is grown.
    depth: I32  # of each node
    weight_in_leaves: float  # the weight that has reached a leaf, for the progress bar
    # The candidates at the current node.
    n_candidates: int
    candidate_column: I32 = scratch_field("columns")
    candidate_gain: F64 = scratch_field("columns")
    candidate_ratio: F64 = scratch_field("columns")
    candidate_threshold: F64 = scratch_field("columns")


class Growers(Struct):
    each: list[Grower]  # one for each task


@kernel
def _fractional_rows(grower: Grower, node: int) -> float:
    """Count the node's rows. A row that was shared out counts by the fraction of its weight that arrived."""
    flow = grower.flow
    total = 0.0
    for entry in range(flow.start[node], flow.end[node]):
        total += flow.entry_weight[entry] / grower.row_weight[flow.entry_row[entry]]
    return total


@kernel
def _must_be_leaf(grower: Grower, node: int, weight: float, majority_weight: float) -> bool:
    """Return whether the node is too deep, too small or too pure to be split."""
    rules = grower.test.rules
    flow = grower.flow
    if grower.depth[node] >= rules.max_depth or flow.n_rows[node] < rules.min_split_rows:
        return True
    if rules.is_c45:
        return weight - majority_weight < TOLERANCE or weight < 2 * rules.min_branch_weight - TOLERANCE
    n_classes_present = 0
    for label in range(flow.n_classes):
        n_classes_present += flow.class_weight[label] > 0
    return n_classes_present < 2 or _fractional_rows(grower, node) < rules.min_fractional_rows


@inline
def _add_candidate(grower: Grower, column: int) -> int:
    """Keep the test that has just been scored, and return its index among the candidates."""
    candidate = grower.n_candidates
    grower.candidate_column[candidate] = column
    grower.candidate_threshold[candidate] = grower.test.threshold
    grower.candidate_gain[candidate] = grower.test.gain
    grower.candidate_ratio[candidate] = grower.test.ratio
    grower.n_candidates += 1
    return candidate


@inline
def _counts_in_average(grower: Grower, candidate: int) -> bool:
    n_categories = grower.test.runs.ranks.n_categories[grower.candidate_column[candidate]]
    return n_categories < grower.test.rules.many_categories


@kernel
def _find_candidates(grower: Grower, node: int) -> None:
    """Score `max_features` of the columns that vary in the node, and then more until one has a usable test."""
    test = grower.test
    rules = test.rules
    columns = grower.columns
    grower.n_candidates = 0
    n_varying = 0
    has_usable_test = False
    for position in range(len(columns)):
        if has_usable_test and n_varying >= rules.max_features:
            return
        if rules.shuffle:  # This is one step of a Fisher-Yates shuffle.
            grower.random_state += STEP
            other = position + random_below(grower.random_state, len(columns) - position)
            columns[position], columns[other] = columns[other], columns[position]
        column = columns[position]
        if not find_runs(test.runs, grower.flow, node, column):
            continue
        n_varying += 1
        if score_column(test, column):
            candidate = _add_candidate(grower, column)
            has_usable_test |= not rules.is_c45 or (test.ratio > TOLERANCE and _counts_in_average(grower, candidate))


@inline
def _average_gain(grower: Grower) -> float:
    """Return the candidates' mean gain, leaving out the columns that have many categories."""
    total = 0.0
    count = 0
    total_of_all = 0.0
    for candidate in range(grower.n_candidates):
        total_of_all += grower.candidate_gain[candidate]
        if _counts_in_average(grower, candidate):
            total += grower.candidate_gain[candidate]
            count += 1
    if count:
        return total / count
    # Only columns with many categories are left. Release 8 takes none of them, but the textbooks have no such rule.
    return np.inf if grower.test.rules.release8 else total_of_all / max(grower.n_candidates, 1)


@kernel
def _best_candidate(grower: Grower) -> int:
    """Return the best of the candidates that gain enough, and the first on a tie; -1 if there is none."""
    rules = grower.test.rules
    scores = grower.candidate_gain
    best_score = -1.0  # ID3 takes even a test that gains nothing.
    if rules.is_c45:
        scores = grower.candidate_ratio
        best_score = 0.0
    min_gain = rules.min_gain - rules.tolerance
    if rules.average_gain:
        min_gain = _average_gain(grower) - _SLACK

    best = -1
    for candidate in range(grower.n_candidates):
        if grower.candidate_gain[candidate] >= min_gain and scores[candidate] > best_score + rules.tolerance:
            best = candidate
            best_score = scores[candidate]
    return best


@kernel
def _split(grower: Grower, node: int, candidate: int) -> None:
    """Give the node the candidate's test, and hand its entries to its new children."""
    flow = grower.flow
    column = grower.candidate_column[candidate]
    n_categories = grower.test.runs.ranks.n_categories[column]
    n_children = max(n_categories, 2)
    flow.feature[node] = column
    flow.threshold[node] = grower.candidate_threshold[candidate]
    flow.rule[node] = SHARED | (MULTIWAY if n_categories else CUT)
    flow.link[node] = grower.n_nodes
    flow.n_children[node] = n_children
    for child in range(grower.n_nodes, grower.n_nodes + n_children):
        grower.depth[child] = grower.depth[node] + 1
    grower.n_nodes += n_children
    if partition_entries(flow, node):
        flow.rule[node] |= MISSING_SEEN


@inline
def _grow_node(grower: Grower, node: int) -> None:
    """Record the node's statistics, and then either split it or leave it as a leaf."""
    flow = grower.flow
    test = grower.test
    weight, majority_weight = sum_class_weights(flow, node)
    record_statistics(flow, node, weight)
    candidate = -1
    if not _must_be_leaf(grower, node, weight, majority_weight):
        test.node_weight = weight
        test.min_leaf_weight = test.rules.min_weight_fraction * flow.weight[0] * (1 - ROUNDING)
        load_node(test.runs, flow, node)
        _find_candidates(grower, node)
        candidate = _best_candidate(grower)
    if candidate >= 0:
        _split(grower, node, candidate)
    else:
        grower.weight_in_leaves += weight


@kernel
def _collapse_useless_subtrees(grower: Grower) -> None:
    """Turn into a leaf each subtree that makes no fewer training errors than its root would alone."""
    flow = grower.flow
    subtree_errors = flow.missing_share  # This array is free, because every row has reached its leaves.
    for node in range(grower.n_nodes - 1, -1, -1):
        errors_as_leaf = training_errors(flow, node)
        errors_of_children = 0.0
        for branch in range(flow.n_children[node]):
            errors_of_children += subtree_errors[flow.link[node] + branch]
        subtree_errors[node] = errors_of_children if flow.n_children[node] else errors_as_leaf
        if subtree_errors[node] >= errors_as_leaf - _SLACK:
            flow.n_children[node] = 0


@routine
def grow(growers: Growers, task: int) -> None:
    """Carry on growing one tree. It is finished when its stack is empty."""
    grower = growers.each[task]
    flow = grower.flow
    flow.work = 0
    while flow.n_stacked:
        node = flow.stack[flow.n_stacked - 1]
        if flow.work > _WORK_PER_CALL or not add_missing_entries(flow, node):
            return
        if grower.n_nodes + grower.max_children > len(flow.link):
            return
        flow.n_stacked -= 1
        _grow_node(grower, node)
    if grower.test.rules.release8:
        _collapse_useless_subtrees(grower)
