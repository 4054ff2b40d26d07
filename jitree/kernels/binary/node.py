"""The node being grown: its rows, and a summary of their targets.

The `summarise` routine fills in the summary. The split search only reads it, so several threads can search one node.
"""

from typing import Annotated, Any

import numpy as np

from jitree.kernels.binary.criteria.formulas import EPSILON
from jitree.kernels.binary.inputs import GrowthLimits, Targets, direction_of
from jitree.kernels.runtime.compile import Routine, inline
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import Vector
from jitree.kernels.runtime.spans import F64, I32, U16
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.code_layout import CodedTable

# A task is a node that waits to be grown.
TASK = np.dtype(
    [
        ("node", np.int64),  # its number in the tree
        ("start", np.int64),  # its rows are [start, end) of the sample's buffer number depth % 2
        ("end", np.int64),
        ("depth", np.int64),
        ("seed", np.int64),
        ("lower", np.float64),  # the bounds that monotonic constraints put on its value
        ("upper", np.float64),
    ]
)
Task = Any  # one such record, in annotations
Tasks = Annotated[np.ndarray, TASK]

# A node with up to this many rows keeps its residuals in `Node.few_residuals`. That array stays in cache, and a SIMD
# store may run past the node's last row in it.
FEW_RESIDUALS = 256


class Scans(Struct):
    """The routines that score splits in one kind of node.

    Each takes the worker. `scan`, `refine` and `scan_category_means` also take the number of one of its `split_keys`.
    """

    scan: Routine  # offers the cuts between bins, and bounds the gains of those inside them
    refine: Routine  # offers the cuts inside the bins whose bounds could beat the best split
    search_tiny: Routine  # if set, searches a small node's whole group of columns at once
    scan_category_means: Routine  # if set, takes the place of `Routines.search_categories`
    start_side: Routine  # this and `try_side` are described in `search.sides`
    try_side: Routine


class RankedTargets(Struct):
    """A node's targets in ascending order, for the criteria that predict medians."""

    values: F64 = scratch_field("outputs", "rows")  # by rank: the target less the node's median
    weights: F64 = scratch_field("outputs", "rows")  # by rank: the row's weight
    ranks: I32 = scratch_field("rows", "outputs")  # each row's rank in each output


class Node(Struct):
    table: CodedTable
    targets: Targets
    limits: GrowthLimits

    # What the task says.
    number: int  # in the tree
    n: int  # the number of rows
    rows: I32  # their numbers in the table
    pairs: F64  # each row's weight and first target, side by side
    spare_start: int  # where the sample's other buffer has room for the rows: see `Sample`
    lower: float  # the bounds that monotonic constraints put on the node's value
    upper: float

    # What a leaf stores. Its value has `n_entries` amounts: one for each output, or the share of each class present.
    weight: float
    impurity: float
    pure: bool  # all the rows have the same targets
    n_entries: int
    value_column: I32 = scratch_field("sums")  # for classes, each entry's output * n_classes + class
    value_amount: F64 = scratch_field("sums")

    # What the split search needs.
    scans: Scans
    loss: float  # the most that a split could gain
    score: float  # a split gains its two sides' scores less this
    tolerance: float  # gains closer than this are tied
    gain_scale: float  # turns a gain into a decrease of weight * impurity

    # With one target under squared error, or two classes under Gini, the search needs only each row's weight and its
    # residual, which is weight * (target - mean).
    has_residuals: bool
    residuals: F64  # (weight, residual) pairs, in `few_residuals` or else in the sample's spare pairs: see `Sample`
    few_residuals: F64 = scratch_field(2, FEW_RESIDUALS)
    is_negative: U16 = scratch_field("rows")  # 1 for each row whose residual is negative
    max_deviation: float  # the highest target - mean
    min_deviation: float  # the lowest target - mean

    # Otherwise a row adds to one of `n_sums` sums for each output: see `contribution`.
    n_sums: int  # the number of classes in the node, or of numeric outputs; 1 with residuals
    totals: F64 = scratch_field("sums")  # each sum over all the rows
    # each sum's size; the search for an order of categories starts from the largest
    masses: F64 = scratch_field("sums")
    labels: I32 = scratch_field("rows", "outputs")  # each row's class, numbered among the classes in the node
    ranked: RankedTargets = scratch_field("medians")


class ClassCounts(Struct):
    """Scratch for summarising a node's classes. `weights` and `pairs` are all zeros between nodes."""

    weights: F64 = scratch_field("sums")  # the weight of each class
    # the same for a node with many rows to a class, in the form that `add_crowded` takes
    pairs: F64 = scratch_field(2, "sums")
    numbers: I32 = scratch_field("sums")  # each class's number among the classes in the node
    of_row: U16 = scratch_field("rows")  # each row's class


@inline
def target(node: Node, i: int, output: int) -> float:
    """Return one target of the node's row `i`."""
    return node.pairs[2 * i + 1] if output == 0 else node.targets.y[node.rows[i] * node.targets.n_outputs + output]


@inline
def contribution(node: Node, i: int, output: int) -> tuple[int, float]:
    """Return which of the node's sums row `i` adds to for one output, and how much it adds."""
    targets = node.targets
    weight = node.pairs[2 * i]
    if node.has_residuals:
        return 0, node.residuals[2 * i + 1]
    if targets.n_classes:
        return node.labels[i * targets.n_outputs + output], weight
    centre = 0.0 if targets.positive else node.value_amount[output]
    return output, weight * (target(node, i, output) - centre)


@inline
def rounding_error(node: Node, magnitude: float) -> float:
    """Return how far apart two computed gains may be that are equal in exact arithmetic.

    `magnitude` is the size of the terms that were summed. The error is taken as 64 roundings, and one for every 8 rows.
    """
    return magnitude * EPSILON * (64 + 0.125 * node.n)


@inline
def keeps_order(node: Node, column: int, left: float, right: float) -> bool:
    """Return whether children with these values respect the column's monotonic constraint and the node's bounds."""
    direction = direction_of(node.limits, column)
    if direction == 0:
        return True
    low, high = (left, right) if direction > 0 else (right, left)
    # Allowing for rounding is safe, because the finished tree's values are clipped to the bounds.
    slack = rounding_error(node, max(abs(left), abs(right)))
    return node.lower - slack <= low <= high + slack and high <= node.upper + slack


@inline
def mean_of(node: Node) -> float:
    """Return the mean target of a node that has residuals. For two classes, that is the share of the second."""
    return node.value_amount[node.n_entries - 1]


@inline
def order_margin(node: Node, direction: Vector, left: Vector, sums: Vector) -> Vector:
    """The SIMD form of `keeps_order`: return a number that is at least 0 for each cut that it allows.

    The node has residuals. `left` is the weight that each cut sends left, and `sums` is the sum of those residuals.
    """
    left_mean = mean_of(node) + sums / left
    right_mean = mean_of(node) - sums / (node.weight - left)
    low, high = min(left_mean, right_mean), max(left_mean, right_mean)
    within_bounds = min(low - node.lower, node.upper - high)
    margin = min(within_bounds, (right_mean - left_mean) * direction)
    return margin + rounding_error(node, max(high, 0.0 - low))
