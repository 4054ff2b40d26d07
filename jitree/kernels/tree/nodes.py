"""The node format that every algorithm fills, and how one node routes one row.

A split's `link` is its first child. Its other children follow that one, and all come after their parent. A leaf's link
is `~index`, where the index is into the leaf arrays. `rule` holds the kind of test and its flags. A test that needs
more than a column and a threshold has a record in the float64 array `details`, starting at `detail[node]`:

    [length of the record, m, body..., surrogates...]

    CUT       x <= threshold goes left; m is 0 and there is no body
    SUBSET    the body is m ascending category codes, which go left; any other category goes right
    MULTIWAY  m children, one for each category code in turn; no body
    OBLIQUE   the body is m terms (column, category, weight, centre). A term is weight * (x - centre), where x is the
              column's value or, if category >= 0, 1 for that category and 0 for another; a missing value adds 0.
              Their sum, taken in order, goes left when it is <= threshold. `feature` is the leading column.

Surrogate splits stand in for the test when its value is missing. They fill the rest of the record, best first, each as

    [column, threshold, flipped, agreement, n_left, n_right, left codes..., right codes...]

A surrogate with no codes is a cut, which sends x <= threshold left, or right if it is flipped. A surrogate leaves the
row to the next one if its own value is missing, or is a category that it does not list.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import F64, I32, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, cell, first_at_least

UNDEFINED = -2  # a leaf's feature and threshold, as in scikit-learn

# The kinds of test.
CUT = 0
SUBSET = 1
MULTIWAY = 2
OBLIQUE = 3
KIND = 7  # the bits of `rule` that hold the kind

# The flags in `rule`.
MISSING_RIGHT = 8  # A missing value that no surrogate places goes right, not left.
MISSING_SEEN = 16  # Training rows with the value missing reached this node.
SHARED = 32  # A missing value goes down every branch, in proportion to their training weights.
SURROGATES = 64  # The node's record has surrogate splits.

# The lengths of a record's parts.
HEADER = 2  # [length of the record, m]
TERM = 4  # one term of an oblique test
SURROGATE_HEADER = 6  # a surrogate without its codes

EVERY_BRANCH = -1  # what `branch_of` returns for a row that is shared out


class Nodes(Struct):
    """One tree, in the format that this module's docstring describes."""

    feature: I32
    threshold: F64
    link: I32
    rule: U8
    detail: I32  # empty when no node has a record
    details: F64
    weight: F64  # each node's training weight; only in trees with SHARED nodes
    # The leaves' values, as a CSR matrix: a leaf's are the entries [value_start[leaf], value_start[leaf + 1]) of the
    # other two arrays. A regression tree has only `value_amount`, which is then dense, shaped (leaves, outputs).
    value_start: I32
    value_column: I32
    value_amount: F64


@inline
def child_count(nodes: Nodes, node: int) -> int:
    """Return how many children a split has."""
    return int(nodes.details[nodes.detail[node] + 1]) if nodes.rule[node] & KIND == MULTIWAY else 2


@inline
def is_listed(details: F64, start: int, count: int, code: float) -> bool:
    """Return whether the category is among the `count` ascending codes that begin at `details[start]`."""
    position = first_at_least(details, start, start + count, code)
    return position < start + count and details[position] == code


@kernel
def projection(terms: F64, n_terms: int, table: Matrix, row: int) -> float:
    """Return the sum of an oblique test's terms for one row."""
    total = 0.0
    for term in range(0, n_terms * TERM, TERM):
        x = cell(table, row, int(terms[term]))
        category = terms[term + 1]
        if not np.isnan(x):
            weight = terms[term + 2]
            centre = terms[term + 3]
            value = x if category < 0 else np.float64(x == category)
            total += weight * (value - centre)
    return total


@kernel
def surrogate_branch(details: F64, start: int, end: int, table: Matrix, row: int, fallback: int) -> int:
    """Return the side chosen by the first surrogate in `details[start:end]` that can place the row, or `fallback`."""
    while start < end:
        x = cell(table, row, int(details[start]))
        n_left = int(details[start + 4])
        n_right = int(details[start + 5])
        if not np.isnan(x) and n_left + n_right == 0:
            threshold = details[start + 1]
            is_flipped = details[start + 2] != 0
            return int((x > threshold) != is_flipped)
        left_codes = start + SURROGATE_HEADER
        right_codes = left_codes + n_left
        if is_listed(details, left_codes, n_left, x):
            return 0
        if is_listed(details, right_codes, n_right, x):
            return 1
        start = right_codes + n_right
    return fallback


@kernel
def _missing_branch(nodes: Nodes, node: int, table: Matrix, row: int) -> int:
    """Return the branch of a row whose tested value is missing."""
    rule = nodes.rule[node]
    if rule & SHARED:
        return EVERY_BRANCH
    default_side = int(rule & MISSING_RIGHT != 0)
    if not rule & SURROGATES:
        return default_side
    record = nodes.details[nodes.detail[node] :]
    record_length = int(record[0])
    body_length = int(record[1]) * (TERM if rule & KIND == OBLIQUE else 1)
    return surrogate_branch(record, HEADER + body_length, record_length, table, row, default_side)


@kernel
def branch_of(nodes: Nodes, node: int, table: Matrix, row: int) -> int:
    """Return which of a split's children takes the row, counting from 0, or EVERY_BRANCH."""
    kind = nodes.rule[node] & KIND
    if kind == OBLIQUE:
        record = nodes.detail[node]
        n_terms = int(nodes.details[record + 1])
        x = projection(nodes.details[record + HEADER :], n_terms, table, row)
    else:
        x = cell(table, row, nodes.feature[node])
    if np.isnan(x):
        return _missing_branch(nodes, node, table, row)
    if kind == SUBSET:
        record = nodes.detail[node]
        n_left = int(nodes.details[record + 1])
        goes_left = is_listed(nodes.details, record + HEADER, n_left, x)
        return 1 - int(goes_left)
    return int(x) if kind == MULTIWAY else int(x > nodes.threshold[node])


@kernel
def leaf_of(nodes: Nodes, table: Matrix, row: int) -> int:
    """Return the node at which the row ends. A row that would be shared out follows the heaviest branch."""
    node = 0
    while nodes.link[node] >= 0:
        first_child = nodes.link[node]
        branch = branch_of(nodes, node, table, row)
        if branch == EVERY_BRANCH:
            branch = 0
            for other in range(1, child_count(nodes, node)):
                if nodes.weight[first_child + other] > nodes.weight[first_child + branch]:
                    branch = other
        node = first_child + branch
    return node
