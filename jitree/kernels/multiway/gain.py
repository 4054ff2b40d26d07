"""The information gain and gain ratio of one column's test, from its runs.

With f(w) = w log2 w, a group's weight times its entropy is f(its weight) less f of each class's. Dividing the drop in
that sum over the known rows by the node's whole weight scales the gain by the known fraction.
"""

import numpy as np

from jitree.kernels.multiway.rows import TOLERANCE
from jitree.kernels.multiway.runs import Runs
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import first_at_least

ROUNDING = 1e-12  # ID3's gains tie within this many bits
LEAST_GAP = 1e-5
_MOST_DEMANDED = 25.0


class Rules(Struct):
    by_ratio: bool  # C4.5, not ID3
    release8: bool
    average_gain: bool
    tolerance: float
    min_gain: float
    max_depth: int
    max_features: int
    shuffle: bool  # visit the columns in a random order
    min_split_rows: int
    min_branch_rows: int  # of every branch that has any
    min_weight_fraction: float  # likewise, of the root's weight
    min_branch_weight: float  # of at least two branches
    least_presence: float  # a node whose fractions of rows sum to less is a leaf
    many_values: float  # a column with this many categories stays out of the average gain
    n_classes: int  # that have any weight
    whole_logs: F64  # f(0), f(1), ...


class Test(Struct):
    rules: Rules
    runs: Runs
    lightest: float  # that any branch with rows may weigh
    node_weight: float
    # Of the rows whose value is known.
    known_weight: float
    known_rows: int
    known_classes: int
    class_sum: float
    # The result.
    gain: float
    ratio: float
    threshold: float
    # Scratch, by class.
    total: F64 = room("classes")
    left: F64 = room("classes")
    term: F64 = room("classes")


@inline
def _f(rules: Rules, weight: float) -> float:
    if weight <= 0:
        return 0.0
    if weight < len(rules.whole_logs) and int(weight) == weight:
        return rules.whole_logs[int(weight)]
    return weight * np.log2(weight)


@kernel
def _weigh_known(test: Test) -> None:
    runs = test.runs
    total = test.total
    n_rows = 0
    for label in range(runs.n_labels):
        total[label] = test.left[label] = 0.0
    for run in range(runs.count):
        total[runs.label[run]] += runs.weight[run]
        n_rows += runs.rows[run]
    test.known_rows = n_rows
    test.known_weight = 0.0
    test.known_classes = 0
    test.class_sum = 0.0
    for label in range(runs.n_labels):
        test.term[label] = _f(test.rules, total[label])
        test.class_sum += test.term[label]
        test.known_weight += total[label]
        test.known_classes += total[label] > 0


@inline
def _set_ratio(test: Test, branch_sum: float) -> None:
    """`branch_sum` is f summed over the branches' weights. The unknown rows count as one more branch."""
    rules = test.rules
    weight = test.node_weight
    information = _f(rules, weight) - branch_sum - _f(rules, weight - test.known_weight)
    test.ratio = test.gain * weight / information if information > TOLERANCE else 0.0


@kernel
def _branches(test: Test) -> bool:
    """A branch for each category."""
    rules = test.rules
    runs = test.runs
    left = test.left
    branch_sum = class_sum = 0.0
    start = n_heavy = 0
    while start < runs.count:
        end = start
        weight = 0.0
        n_rows = 0
        while end < runs.count and runs.rank[end] == runs.rank[start]:
            left[runs.label[end]] += runs.weight[end]
            weight = weight + runs.weight[end]
            n_rows = n_rows + runs.rows[end]
            end = end + 1
        if n_rows < rules.min_branch_rows or weight < test.lightest:
            return False
        for run in range(start, end):
            class_sum += _f(rules, left[runs.label[run]])
            left[runs.label[run]] = 0.0
        branch_sum += _f(rules, weight)
        n_heavy += weight >= rules.min_branch_weight - rules.tolerance
        start = end
    drop = _f(rules, test.known_weight) - test.class_sum - branch_sum + class_sum
    test.gain = drop / test.node_weight
    test.threshold = np.nan
    _set_ratio(test, branch_sum)
    return n_heavy >= 2


@kernel
def _threshold(rules: Rules, values: F64, low: int, high: int) -> float:
    middle = values[low] / 2 + values[high] / 2
    if not values[low] <= middle < values[high]:  # neighbouring floats, or infinities
        middle = values[low]
    if not rules.release8:
        return middle
    above = first_at_least(values, low + 1, high, middle + TOLERANCE)
    return values[above] if above < high and values[above] <= middle else values[above - 1]


@kernel
def _best_cut(test: Test, values: F64) -> bool:
    """The first cut with the highest gain."""
    rules = test.rules
    runs = test.runs
    known = test.known_weight
    least = rules.min_branch_weight
    gap = 0.0
    if rules.release8:
        demanded = 0.1 * known / rules.n_classes
        least = least if demanded <= least else min(demanded, _MOST_DEMANDED)
        gap = LEAST_GAP
    least = max(least - rules.tolerance, test.lightest) if rules.by_ratio or test.lightest else -np.inf
    before = _f(rules, known) - test.class_sum
    class_sum = test.class_sum
    margin = rules.tolerance * test.node_weight
    best_drop = -np.inf
    best_run = -1
    best_sum = 0.0
    weight = 0.0
    n_rows = 0
    n_cuts = 0
    for run in range(runs.count - 1):
        label = runs.label[run]
        test.left[label] += runs.weight[run]
        term = _f(rules, test.left[label]) + _f(rules, test.total[label] - test.left[label])
        class_sum += term - test.term[label]
        test.term[label], weight, n_rows = term, weight + runs.weight[run], n_rows + runs.rows[run]
        if not values[runs.rank[run]] + gap < values[runs.rank[run + 1]]:
            continue
        if min(weight, known - weight) < least or min(n_rows, test.known_rows - n_rows) < rules.min_branch_rows:
            continue
        n_cuts += 1
        branch_sum = _f(rules, weight) + _f(rules, known - weight)
        if before - branch_sum + class_sum > best_drop + margin:
            best_drop = before - branch_sum + class_sum
            best_run = run
            best_sum = branch_sum
    if best_run < 0:
        return False
    test.gain = (best_drop - (np.log2(n_cuts) if rules.release8 else 0.0)) / test.node_weight
    test.threshold = _threshold(rules, values, runs.rank[best_run], runs.rank[best_run + 1])
    _set_ratio(test, best_sum)
    return test.gain > TOLERANCE or not rules.release8


@kernel
def score_column(test: Test, column: int) -> bool:
    """Score the column whose runs are loaded; False if it offers no admissible test."""
    ranks = test.runs.ranks
    _weigh_known(test)
    if test.known_classes < 2 and not test.rules.by_ratio:
        return False  # every branch would repeat the node's distribution, and ID3 would take it for want of better
    if ranks.n_categories[column]:
        return _branches(test)
    return _best_cut(test, ranks.values[ranks.value_start[column] : ranks.value_start[column + 1]])
