"""The node format that every algorithm fills, and how one node routes one row.

A node's `link` is its first child, its other children follow, and all come after their parent. A leaf's link is
`~index` into the leaf arrays. `rule` holds the kind of test and its flags. A test that needs more than a column and a
threshold has a record in the float64 pool `details`, at `detail[node]`:

    [length of the record, m, body..., surrogates...]

    CUT       x <= threshold goes left; m is 0 and there is no body
    SUBSET    the body is m ascending category codes, which go left; any other category goes right
    MULTIWAY  m children, one for each category code in turn; no body
    OBLIQUE   the body is m terms (column, category, weight, centre). A term is weight * (x - centre), where x is the
              column's value or, if category >= 0, 1 for that category and 0 for another; a missing value adds 0.
              Their sum, taken in order, goes left when it is <= threshold. `feature` is the leading column.

Surrogates fill the rest of the record, best first, each as

    [column, threshold, flipped, agreement, n_left, n_right, left codes..., right codes...]

One with no codes is a cut, which sends x <= threshold left, or right if flipped. One with codes passes on a category
that it does not list.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, kernel
from jitree.kernels.runtime.spans import F64, I32, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.matrix import Matrix, cell, first_at_least

UNDEFINED = -2  # a leaf's feature and threshold, as in scikit-learn

CUT = 0
SUBSET = 1
MULTIWAY = 2
OBLIQUE = 3
KIND = 7  # the bits of `rule` that hold one of the above
MISSING_RIGHT = 8  # a missing value goes right, not left, once any surrogates have passed
MISSING_SEEN = 16  # training rows with the value missing reached this node
SHARED = 32  # a missing value goes down every branch, in proportion to their training weights
SURROGATES = 64

HEADER = 2
TERM = 4
SURROGATE_HEADER = 6
EVERY_BRANCH = -1


class Nodes(Struct):
    feature: I32
    threshold: F64
    link: I32
    rule: U8
    detail: I32  # empty when no node has a record
    details: F64
    weight: F64  # of every node; only in trees with SHARED nodes
    # A leaf's value is the entries [value_start[leaf], value_start[leaf + 1]) of the two arrays after it. Regression
    # trees leave the first two empty, and hold a full row of outputs for each leaf.
    value_start: I32
    value_column: I32
    value_amount: F64


@inline
def child_count(nodes: Nodes, node: int) -> int:
    return int(nodes.details[nodes.detail[node] + 1]) if nodes.rule[node] & KIND == MULTIWAY else 2


@inline
def is_listed(details: F64, start: int, count: int, code: float) -> bool:
    position = first_at_least(details, start, start + count, code)
    return position < start + count and details[position] == code


@kernel
def projection(terms: F64, n_terms: int, table: Matrix, row: int) -> float:
    total = 0.0
    for term in range(0, n_terms * TERM, TERM):
        x = cell(table, row, int(terms[term]))
        category = terms[term + 1]
        if x == x:
            total += terms[term + 2] * ((x if category < 0 else np.float64(x == category)) - terms[term + 3])
    return total


@kernel
def surrogate_branch(details: F64, start: int, end: int, table: Matrix, row: int, fallback: int) -> int:
    """The side given by the first of the surrogates in details[start:end] that can place the row."""
    while start < end:
        x = cell(table, row, int(details[start]))
        codes = start + SURROGATE_HEADER
        n_left = int(details[start + 4])
        n_right = int(details[start + 5])
        if x == x and n_left + n_right == 0:
            return int((x > details[start + 1]) != (details[start + 2] != 0))
        if is_listed(details, codes, n_left, x):
            return 0
        if is_listed(details, codes + n_left, n_right, x):
            return 1
        start = codes + n_left + n_right
    return fallback


@kernel
def _missing_branch(nodes: Nodes, node: int, table: Matrix, row: int) -> int:
    rule = nodes.rule[node]
    if rule & SHARED:
        return EVERY_BRANCH
    side = int(rule & MISSING_RIGHT != 0)
    if not rule & SURROGATES:
        return side
    record = nodes.details[nodes.detail[node] :]
    body = int(record[1]) * (TERM if rule & KIND == OBLIQUE else 1)
    return surrogate_branch(record, HEADER + body, int(record[0]), table, row, side)


@kernel
def branch_of(nodes: Nodes, node: int, table: Matrix, row: int) -> int:
    """Which child of a split takes the row, counted from 0, or EVERY_BRANCH."""
    kind = nodes.rule[node] & KIND
    if kind == OBLIQUE:
        start = nodes.detail[node]
        x = projection(nodes.details[start + HEADER :], int(nodes.details[start + 1]), table, row)
    else:
        x = cell(table, row, nodes.feature[node])
    if np.isnan(x):
        return _missing_branch(nodes, node, table, row)
    if kind == SUBSET:
        start = nodes.detail[node]
        return 1 - int(is_listed(nodes.details, start + HEADER, int(nodes.details[start + 1]), x))
    return int(x) if kind == MULTIWAY else int(x > nodes.threshold[node])


@kernel
def leaf_of(nodes: Nodes, table: Matrix, row: int) -> int:
    """The node at which the row ends. A row that is shared out follows the heaviest branch."""
    node = 0
    while nodes.link[node] >= 0:
        first = nodes.link[node]
        branch = branch_of(nodes, node, table, row)
        if branch == EVERY_BRANCH:
            branch = 0
            for other in range(1, child_count(nodes, node)):
                if nodes.weight[first + other] > nodes.weight[first + branch]:
                    branch = other
        node = first + branch
    return node
