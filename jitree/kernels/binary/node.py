"""The node being grown. `summarise` fills it in, and the search only reads it, so that threads can share one."""

from typing import Annotated, Any

import numpy as np

from jitree.kernels.binary.criteria.formulas import EPSILON
from jitree.kernels.binary.inputs import GrowthLimits, Targets, direction_of
from jitree.kernels.runtime.compile import Routine, inline
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import Vector
from jitree.kernels.runtime.spans import F64, I32, U16
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.code_layout import CodedTable

# A node waiting to be grown. Its rows are [start, end) of the sample's buffer that its depth's parity picks.
TASK = np.dtype(
    [(name, np.int64) for name in ("node", "start", "end", "depth", "seed")]
    + [(name, np.float64) for name in ("lower", "upper")]  # monotonic constraints' bounds on its value
)
Task = Any  # one such record, in annotations
Tasks = Annotated[np.ndarray, TASK]
FEW_RESIDUALS = 256  # up to this many have room of their own, which stays in cache and may be overrun


class Scans(Struct):
    """The routines that score cuts in one kind of node. Each takes the worker and, unless it says, a slot's number."""

    scan: Routine  # offers the cuts between bins, and bounds those inside them
    refine: Routine  # offers the cuts inside the bins that could hide the best
    search_tiny: Routine  # if set, searches a small node's whole group of columns at once
    scan_category_means: Routine  # if set, takes the place of `search_categories`
    start_side: Routine  # these two are described in `search.sides`
    try_side: Routine


class RankedTargets(Struct):
    """A node's targets in order, for the criteria that centre on medians."""

    values: F64 = room("outputs", "rows")  # ascending, and measured from the node's median
    weights: F64 = room("outputs", "rows")
    ranks: I32 = room("rows", "outputs")


class Node(Struct):
    table: CodedTable
    targets: Targets
    limits: GrowthLimits
    number: int
    n: int
    rows: I32
    pairs: F64  # each row's weight and first target
    spare: int  # where the other buffer has room for them: see `Sample`
    lower: float
    upper: float

    # What a leaf stores. Its value is `n_entries` amounts: each output's, or the shares of the classes listed.
    weight: float
    impurity: float
    pure: bool
    n_entries: int
    value_column: I32 = room("sums")
    value_amount: F64 = room("sums")

    # What the search needs.
    scans: Scans
    loss: float  # the most that a split could gain
    score: float  # a split gains its sides' scores less this
    tolerance: float  # gains closer than this are tied
    gain_scale: float  # turns a gain into a decrease of weight * impurity
    # With one target under squared error, or two classes under Gini, a row is its weight and its weighted residual.
    has_residuals: bool
    residuals: F64  # the next field or, if that is too short, the node's spare pairs: see `Sample`
    few_residuals: F64 = room(2, FEW_RESIDUALS)
    negative: U16 = room("rows")  # 1 where the residual is
    most_above: float  # the extremes of target - mean
    most_below: float
    # Otherwise a row adds to one of `width` sums for each output: see `contribution`.
    width: int
    totals: F64 = room("sums")
    masses: F64 = room("sums")  # the search for an order of categories starts from the sum with the most
    labels: I32 = room("rows", "outputs")  # the numbers of the rows' classes among those in the node
    ranked: RankedTargets = room("medians")


class ClassCounts(Struct):
    """Scratch for summarising classes. The first two are zero between nodes."""

    weights: F64 = room("sums")
    pairs: F64 = room(2, "sums")  # the same for a crowded node, in the form that `add_crowded` takes
    numbers: I32 = room("sums")  # of each class among those in the node
    of_row: U16 = room("rows")


@inline
def target(node: Node, i: int, output: int) -> float:
    return node.pairs[2 * i + 1] if output == 0 else node.targets.y[node.rows[i] * node.targets.n_outputs + output]


@inline
def contribution(node: Node, i: int, output: int) -> tuple[int, float]:
    """Which of the node's `width` sums a row adds to for one output, and how much."""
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
    """How far apart two gains of the node may be, as computed, though equal in exact arithmetic."""
    return magnitude * EPSILON * (64 + 0.125 * node.n)


@inline
def keeps_order(node: Node, column: int, left: float, right: float) -> bool:
    """Whether children with these values respect the column's monotonic constraint and the node's bounds."""
    direction = direction_of(node.limits, column)
    if direction == 0:
        return True
    low, high = (left, right) if direction > 0 else (right, left)
    slack = rounding_error(node, max(abs(left), abs(right)))  # the finished tree's values are clipped to the bounds
    return node.lower - slack <= low <= high + slack and high <= node.upper + slack


@inline
def mean_of(node: Node) -> float:
    """Of a node that has residuals; for classes, the second's share."""
    return node.value_amount[node.n_entries - 1]


@inline
def order_margin(node: Node, direction: Vector, left: Vector, sums: Vector) -> Vector:
    """Not negative for the cuts that `keeps_order` allows, given the weight and residuals that they send left."""
    first = mean_of(node) + sums / left
    second = mean_of(node) - sums / (node.weight - left)
    low, high = min(first, second), max(first, second)
    margin = min(min(low - node.lower, node.upper - high), (second - first) * direction)
    return margin + rounding_error(node, max(high, 0.0 - low))
