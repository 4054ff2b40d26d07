"""The terms of an oblique test, centred and scaled within one node.

A *term* is a numeric column's value, or the 0/1 indicator of one category, less its mean in the node. A missing value
gives 0, and so counts as the mean. Dividing a term by its *spread* standardises it.
"""

import numpy as np

from jitree.kernels.binary.criteria.residuals import padded_pairs
from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.scratch_layout import scratch_field
from jitree.kernels.runtime.simd import bits, broadcast, largest, load, smallest, store, total, where
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones

NUMERIC = -1  # the `category` of a term that is the column's own value
# Every indicator is given the spread of one that is 1 in half the rows. A rare category's own spread is so small that
# dividing by it would let a few rows dominate.
INDICATOR_SPREAD = 0.5
SMALLEST_SPREAD = 1e-300  # a term needs more than this, so that dividing by it is safe


class CentredTerm(Struct):
    column: int
    category: int  # the code of the category that it indicates, or NUMERIC
    centre: float  # the weighted mean of the known values
    spread: float  # their weighted mean absolute deviation from the centre, or INDICATOR_SPREAD
    has_missing: bool
    centred: F64 = scratch_field("rows")  # the term for each of the node's rows, and then zeros up to a whole vector


@kernel
def read_column(node: Node, column: int, values: F64) -> None:
    """Copy a column of a dense table for the node's rows, and fill up the last vector with missing values."""
    table = node.table.values
    rows = node.rows
    n = node.n
    start = column * table.column_step
    step = table.row_step
    doubles = table.doubles
    singles = table.singles
    if table.is_double:
        for i in range(n):
            values[i] = doubles[start + rows[i] * step]
    else:
        for i in range(n):
            values[i] = singles[start + rows[i] * step]
    store(values, n, broadcast(np.nan, np.float64, 8))


@inline
def _survey_known(node: Node, values: F64, n: int) -> tuple:
    """Return the Σ w and Σ w x of the known values, as vectors; then their number, and whether any two differ."""
    known_weights = sums = broadcast(0.0, np.float64, 8)
    lowest = broadcast(np.inf, np.float64, 8)
    highest = broadcast(-np.inf, np.float64, 8)
    n_known = 0
    for block in range(0, n, 8):
        x = load(values, block, 8)
        weights, _ = padded_pairs(node, block)
        is_known = x == x  # only NaN is not equal to itself
        known_weights = where(is_known, known_weights + weights, known_weights)
        sums = where(is_known, sums + weights * x, sums)
        lowest, highest = min(lowest, x), max(highest, x)  # these ignore a NaN in second place
        n_known += count_ones(bits(is_known))
    return known_weights, sums, n_known, smallest(lowest) < largest(highest)


@kernel
def centre_term(node: Node, term: CentredTerm, column: int, category: int) -> bool:
    """Turn the column's values, read into `term.centred`, into the term. Return whether it varies and is finite."""
    values = term.centred
    n = node.n
    if category >= 0:
        for i in range(n):
            values[i] = values[i] if np.isnan(values[i]) else values[i] == category
    known_weights, sums, n_known, varies = _survey_known(node, values, n)
    if not varies:
        return False
    known_weight = total(known_weights)
    centre = total(sums) / known_weight

    deviations = broadcast(0.0, np.float64, 8)
    for block in range(0, n, 8):
        x = load(values, block, 8)
        centred = where(x == x, x - centre, 0.0)
        store(values, block, centred)
        weights, _ = padded_pairs(node, block)
        deviations += weights * max(0.0 - centred, centred)  # vectors have no `abs`
    term.column = column
    term.category = category
    term.centre = centre
    term.has_missing = n_known < n
    term.spread = total(deviations) / known_weight if category < 0 else INDICATOR_SPREAD
    return SMALLEST_SPREAD < term.spread < np.inf
