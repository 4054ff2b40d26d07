"""The information gain and the gain ratio of one column's test, computed from the column's runs.

Let f(w) = w log2(w). For any group of rows,

    weight * entropy = f(the group's weight) - the sum of f(each class's weight in the group).

The *drop* of a test is this quantity for all the rows whose value is known, less its sum over the branches. The gain is
the drop divided by the node's whole weight, which scales it by the fraction that is known, as C4.5 does.
"""

import numpy as np

from jitree.kernels.multiway.rows import TOLERANCE
from jitree.kernels.multiway.runs import Runs
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import first_at_least

ROUNDING = 1e-12  # In ID3, gains that differ by less than this many bits are tied.

# C4.5 release 8 wants each side of a cut to weigh _SIDE_FRACTION * known weight / classes, but never asks for more than
# _MAX_SIDE_WEIGHT on that account.
_SIDE_FRACTION = 0.1
_MAX_SIDE_WEIGHT = 25.0


class Rules(Struct):
    """The hyperparameters of ID3 or C4.5, as the kernels read them."""

    is_c45: bool  # C4.5 chooses tests by gain ratio, and ID3 by gain.
    release8: bool  # whether to follow C4.5 release 8 where it differs from the textbooks
    average_gain: bool  # whether a test needs at least the average gain of the node's tests
    tolerance: float  # for comparing gains, ratios and weights
    min_gain: float
    max_depth: int
    max_features: int
    shuffle: bool  # whether each node visits the columns in a random order
    min_split_rows: int
    min_branch_rows: int  # Every branch that is not empty needs this many rows...
    min_weight_fraction: float  # ...and this fraction of the root's weight.
    min_branch_weight: float  # At least two branches need this weight.
    min_fractional_rows: float  # In ID3, a node is a leaf if its fractions of rows add up to less than this.
    many_categories: float  # A column with at least this many categories stays out of the average gain.
    n_classes: int  # the number of classes that have any weight in the table
    xlog2x_table: F64  # f(0), f(1), f(2), ...


class ColumnTest(Struct):
    """The state in which one column of one node is scored."""

    rules: Rules
    runs: Runs
    min_leaf_weight: float  # `min_weight_fraction` as a weight
    node_weight: float
    # Totals over the rows whose value is known.
    known_weight: float
    known_rows: int
    known_classes: int
    class_sum: float  # the sum of f(each class's weight)
    # The result.
    gain: float
    ratio: float
    threshold: float  # NaN for a categorical column
    # Scratch, by label.
    known_by_label: F64 = scratch_field("classes")  # the weight whose value is known
    # the weight in the current category, or to the left of the current cut
    branch_by_label: F64 = scratch_field("classes")
    term_by_label: F64 = scratch_field("classes")  # f(weight to the left of the current cut) + f(weight to its right)


@inline
def _xlog2x(rules: Rules, weight: float) -> float:
    """Return f(weight). Small whole numbers are looked up, to save the logarithm."""
    if weight <= 0:
        return 0.0
    if weight < len(rules.xlog2x_table) and int(weight) == weight:
        return rules.xlog2x_table[int(weight)]
    return weight * np.log2(weight)


@kernel
def _sum_known_rows(test: ColumnTest) -> None:
    """Set the totals over the rows whose value is known, and reset the scratch."""
    runs = test.runs
    known_by_label = test.known_by_label
    for label in range(runs.n_labels):
        known_by_label[label] = 0.0
        test.branch_by_label[label] = 0.0
    n_rows = 0
    for run in range(runs.count):
        known_by_label[runs.label[run]] += runs.weight[run]
        n_rows += runs.n_rows[run]

    test.known_rows = n_rows
    test.known_weight = 0.0
    test.known_classes = 0
    test.class_sum = 0.0
    for label in range(runs.n_labels):
        test.term_by_label[label] = _xlog2x(test.rules, known_by_label[label])
        test.class_sum += test.term_by_label[label]
        test.known_weight += known_by_label[label]
        test.known_classes += known_by_label[label] > 0


@inline
def _set_gain_ratio(test: ColumnTest, branch_sum: float) -> None:
    """Divide the gain by the split information, in which the rows with a missing value are one more branch.

    `branch_sum` is the sum of f(each branch's weight).
    """
    rules = test.rules
    weight = test.node_weight
    missing_weight = weight - test.known_weight
    information = _xlog2x(rules, weight) - branch_sum - _xlog2x(rules, missing_weight)  # weight * split information
    test.ratio = test.gain * weight / information if information > TOLERANCE else 0.0


@kernel
def _score_categories(test: ColumnTest) -> bool:
    """Score the test that has a branch for each category. Return whether its branches are large enough."""
    rules = test.rules
    runs = test.runs
    branch_by_label = test.branch_by_label
    branch_sum = 0.0  # the sum of f(each branch's weight)
    class_sum = 0.0  # the sum of f(each class's weight in each branch)
    n_heavy_branches = 0
    start = 0
    while start < runs.count:
        # The runs [start, end) are one category's.
        end = start
        weight = 0.0
        n_rows = 0
        while end < runs.count and runs.rank[end] == runs.rank[start]:
            branch_by_label[runs.label[end]] += runs.weight[end]
            weight += runs.weight[end]
            n_rows += runs.n_rows[end]
            end += 1
        if n_rows < rules.min_branch_rows or weight < test.min_leaf_weight:
            return False
        for run in range(start, end):
            class_sum += _xlog2x(rules, branch_by_label[runs.label[run]])
            branch_by_label[runs.label[run]] = 0.0  # so that a label with several runs counts once
        branch_sum += _xlog2x(rules, weight)
        n_heavy_branches += weight >= rules.min_branch_weight - rules.tolerance
        start = end

    drop = _xlog2x(rules, test.known_weight) - test.class_sum - branch_sum + class_sum
    test.gain = drop / test.node_weight
    test.threshold = np.nan
    _set_gain_ratio(test, branch_sum)
    return n_heavy_branches >= 2


@kernel
def _threshold_between(rules: Rules, values: F64, low: int, high: int) -> float:
    """Return the threshold of a cut between the ranks `low` and `high` of a column's distinct `values`.

    This is their midpoint or, in release 8, the largest training value at or below the midpoint.
    """
    middle = values[low] / 2 + values[high] / 2
    if not values[low] <= middle < values[high]:  # They are neighbouring floats, or one is infinite.
        middle = values[low]
    if not rules.release8:
        return middle
    tolerance = min(TOLERANCE, (values[high] - values[low]) / 10)  # In a column of tiny values, it must be tiny too.
    above = first_at_least(values, low + 1, high, middle + tolerance)
    if above < high and values[above] <= middle:  # The midpoint is so large that adding the tolerance did nothing.
        return values[above]
    return values[above - 1]


@inline
def _min_side_weight(test: ColumnTest) -> float:
    """Return the weight that each side of a cut needs."""
    rules = test.rules
    if not rules.is_c45 and not test.min_leaf_weight:
        return -np.inf
    needed = rules.min_branch_weight
    if rules.release8:
        by_node_size = _SIDE_FRACTION * test.known_weight / rules.n_classes
        needed = needed if by_node_size <= needed else min(by_node_size, _MAX_SIDE_WEIGHT)
    return max(needed - rules.tolerance, test.min_leaf_weight)


@inline
def _move_run_left(test: ColumnTest, rules: Rules, label: int, weight: float) -> float:
    """Move a run to the left of the cut. Return the change in the sum of f(each class's weight on each side)."""
    left = test.branch_by_label[label] + weight
    test.branch_by_label[label] = left
    term = _xlog2x(rules, left) + _xlog2x(rules, test.known_by_label[label] - left)
    change = term - test.term_by_label[label]
    test.term_by_label[label] = term
    return change


@inline
def _scan_cuts(test: ColumnTest) -> tuple[int, float, float, int]:
    """Find the first admissible cut with the highest gain.

    Return the last run on its left (-1 if there is no such cut), its drop, its sum of f(each side's weight), and the
    number of admissible cuts.
    """
    rules = test.rules
    runs = test.runs
    known_weight = test.known_weight
    min_side_weight = _min_side_weight(test)
    tie_margin = rules.tolerance * test.node_weight
    unsplit = _xlog2x(rules, known_weight) - test.class_sum  # weight * entropy, with no cut

    best_run = -1
    best_drop = -np.inf
    best_branch_sum = 0.0
    n_cuts = 0
    class_sum = test.class_sum
    left_weight = 0.0
    left_rows = 0
    for run in range(runs.count - 1):
        class_sum += _move_run_left(test, rules, runs.label[run], runs.weight[run])
        left_weight += runs.weight[run]
        left_rows += runs.n_rows[run]
        if runs.rank[run] == runs.rank[run + 1]:
            continue
        right_weight = known_weight - left_weight
        right_rows = test.known_rows - left_rows
        if min(left_weight, right_weight) < min_side_weight or min(left_rows, right_rows) < rules.min_branch_rows:
            continue
        n_cuts += 1
        branch_sum = _xlog2x(rules, left_weight) + _xlog2x(rules, right_weight)
        drop = unsplit - branch_sum + class_sum
        if drop > best_drop + tie_margin:
            best_run = run
            best_drop = drop
            best_branch_sum = branch_sum
    return best_run, best_drop, best_branch_sum, n_cuts


@kernel
def _score_best_cut(test: ColumnTest, values: F64) -> bool:
    """Score the best cut of a numeric column with these distinct values. Return whether there is one to consider."""
    rules = test.rules
    run, drop, branch_sum, n_cuts = _scan_cuts(test)
    if run < 0:
        return False
    # Release 8's minimum description length (MDL) penalty is the number of bits that it takes to name one of the cuts.
    penalty = np.log2(n_cuts) if rules.release8 else 0.0
    test.gain = (drop - penalty) / test.node_weight
    test.threshold = _threshold_between(rules, values, test.runs.rank[run], test.runs.rank[run + 1])
    _set_gain_ratio(test, branch_sum)
    return test.gain > TOLERANCE or not rules.release8


@kernel
def score_column(test: ColumnTest, column: int) -> bool:
    """Set the gain, ratio and threshold of the column whose runs are loaded. Return False if it offers no test."""
    ranks = test.runs.ranks
    _sum_known_rows(test)
    if test.known_classes < 2 and not test.rules.is_c45:
        # Every branch would repeat the node's distribution, and ID3 takes even a useless test if it has no better one.
        return False
    if ranks.n_categories[column]:
        return _score_categories(test)
    return _score_best_cut(test, ranks.values[ranks.value_start[column] : ranks.value_start[column + 1]])
