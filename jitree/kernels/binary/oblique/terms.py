"""A term is a column's value, or 1 for one of its categories, less its mean in the node. A missing value gives 0."""

import numpy as np

from jitree.kernels.binary.criteria.residuals import own_pairs
from jitree.kernels.binary.node import Node
from jitree.kernels.runtime.compile import kernel
from jitree.kernels.runtime.rooms import room
from jitree.kernels.runtime.simd import bits, largest, load, repeated, smallest, store, total, where
from jitree.kernels.runtime.spans import F64
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.runtime.words import count_ones

INDICATOR_SPREAD = 0.5  # that of an even indicator; a rare one's own would let a few rows dominate


class CentredTerm(Struct):
    column: int
    category: int  # -1 for the column's own value
    centre: float
    spread: float  # the mean distance from the centre
    has_missing: bool
    centred: F64 = room("rows")  # for each of the node's rows, and then zeros up to a whole vector


@kernel
def read_column(node: Node, column: int, values: F64) -> None:
    """Copy a column of a dense table for the node's rows, and fill the last vector with missing values."""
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
    store(values, n, repeated(np.nan, np.float64, 8))


@kernel
def centre_term(node: Node, term: CentredTerm, column: int, category: int) -> bool:
    """Turn the column's values, read into `term.centred`, into the term. Return whether it is finite and varies."""
    values = term.centred
    n = node.n
    if category >= 0:
        for i in range(n):
            values[i] = values[i] if np.isnan(values[i]) else values[i] == category
    known = sums = distances = repeated(0.0, np.float64, 8)
    lowest = repeated(np.inf, np.float64, 8)
    highest = repeated(-np.inf, np.float64, 8)
    n_known = 0
    for block in range(0, n, 8):
        x = load(values, block, 8)
        weights = own_pairs(node, block)[0]
        known = where(x == x, known + weights, known)
        sums = where(x == x, sums + weights * x, sums)
        lowest, highest = min(lowest, x), max(highest, x)
        n_known += count_ones(bits(x == x))
    if not smallest(lowest) < largest(highest):
        return False
    weight = total(known)
    centre = total(sums) / weight
    for block in range(0, n, 8):
        x = load(values, block, 8)
        x = where(x == x, x - centre, 0.0)
        store(values, block, x)
        distances += own_pairs(node, block)[0] * max(0.0 - x, x)
    term.column = column
    term.category = category
    term.centre = centre
    term.has_missing = n_known < n
    term.spread = total(distances) / weight if category < 0 else INDICATOR_SPREAD
    return 1e-300 < term.spread < np.inf
