"""Making an isolation forest see a new value in a column that had only one.

No random cut falls in such a column. So each tree starts with *guards*: tests that let the usual value pass, and send
any other to a leaf of its own. They do not count towards the path length of a row that passes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jitree.growing.training import Training
from jitree.kernels.tree import nodes
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits

_MOST_GUARDED_COLUMNS = 32  # in one tree. Among very many constant columns, a new value in one is less of a surprise.
_SAMPLE_ROWS = 256  # Nearly every column that varies does so among about this many, and needs no further look.
_TOLERANCE = 1e-6  # A value that differs by less than this share, as after rounding to float32, is the same.
_LEAST_TOLERANCE = float(np.finfo(np.float32).tiny)
_ODD_PATH_LENGTH = 1.0  # of a row that a guard stops, as if the first cut had isolated it


class Guard(NamedTuple):
    """One test, which sends the usual value left unless `passes_right`."""

    feature: int
    rule: int
    threshold: float = np.nan
    category: float = np.nan  # the one that a subset test sends left
    passes_right: bool = False


def _ranges(X: np.ndarray | sparse.sparray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's lowest and highest value. In a dense table, missing values are passed over."""
    if isinstance(X, np.ndarray):
        return np.fmin.reduce(X), np.fmax.reduce(X)
    return X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()


def _guards_of(feature: int, value: float, is_categorical: bool, has_gaps: bool) -> list[Guard]:
    """Return the tests that only this value passes, and a missing one if the column had gaps."""
    seen = nodes.MISSING_SEEN if has_gaps else 0
    gaps_stop_on_right = seen or nodes.MISSING_RIGHT
    if is_categorical:
        return [Guard(feature, nodes.SUBSET | gaps_stop_on_right, category=value)]
    tolerance = max(abs(value) * _TOLERANCE, _LEAST_TOLERANCE)
    not_above = Guard(feature, nodes.CUT | gaps_stop_on_right, value + tolerance)
    not_below = Guard(feature, nodes.CUT | nodes.MISSING_RIGHT | seen, value - tolerance, passes_right=True)
    return [not_above, not_below]


def constant_column_guards(training: Training) -> list[list[Guard]]:
    """Return the guards of each feature whose known values, in the rows that have weight, are all the same."""
    X = training.X
    rows = np.flatnonzero(training.has_weight)
    candidates = np.arange(X.shape[1])
    if isinstance(X, np.ndarray):
        lowest, highest = _ranges(X[rows[:: 1 + len(rows) // _SAMPLE_ROWS]])
        candidates = np.flatnonzero(~(lowest < highest))
        X = X[np.ix_(rows, candidates)]
    elif len(rows) < training.n_rows:
        X = X.tocsr()[rows]
    lowest, highest = _ranges(X)
    n_categories = training.features.n_categories
    guards = []
    for index in np.flatnonzero((lowest == highest) & np.isfinite(lowest)):
        feature = int(candidates[index])
        has_gaps = isinstance(X, np.ndarray) and bool(np.isnan(X[:, index]).any())
        is_categorical = bool(n_categories[feature])
        guards.append(_guards_of(feature, float(lowest[index]), is_categorical, has_gaps))
    return guards


def guards_of_tree(by_column: Sequence[list[Guard]], seed: int) -> list[Guard]:
    """Return the guards of all the constant columns or, if those are many, of a random few. Their order is random."""
    n_chosen = min(len(by_column), _MOST_GUARDED_COLUMNS)
    chosen = np.random.default_rng(seed).choice(len(by_column), n_chosen, replace=False)
    return [guard for index in chosen for guard in by_column[index]]


def _guard_nodes(guards: Sequence[Guard], n_leaves: int, n_details: int) -> tuple[Splits, int]:
    """Return a chain of the guards and their leaves; and its last node, which the rows that pass them all reach.

    Its leaves and records are numbered from `n_leaves` and `n_details`, to follow those of a tree.
    """
    n_nodes = 2 * len(guards) + 1
    feature = np.full(n_nodes, nodes.UNDEFINED, np.int32)
    threshold = np.full(n_nodes, float(nodes.UNDEFINED))
    link = np.zeros(n_nodes, np.int32)
    rule = np.zeros(n_nodes, np.uint8)
    detail = np.zeros(n_nodes, np.int32)
    records: list[float] = []
    node = 0
    for index, guard in enumerate(guards):
        left = 2 * index + 1
        feature[node] = guard.feature
        threshold[node] = guard.threshold
        link[node] = left
        rule[node] = guard.rule
        if guard.rule & nodes.KIND == nodes.SUBSET:
            detail[node] = n_details + len(records)
            records += [nodes.HEADER + 1, 1, guard.category]
        stopped = left if guard.passes_right else left + 1
        link[stopped] = ~(n_leaves + index)
        node = left + 1 if guard.passes_right else left
    return Splits(feature, threshold, link, rule, detail, np.array(records, np.float64)), node


def guarded(tree: FlatTree, guards: Sequence[Guard]) -> FlatTree:
    """Return a tree of path lengths, with these guards above its root. No training row is in their leaves."""
    own = tree.splits.with_own_records()
    chain, root = _guard_nodes(guards, tree.n_leaves, len(own.details))
    # The root takes the chain's last place, and the other nodes follow the chain.
    own = own._replace(link=np.where(own.link < 0, own.link, own.link + 2 * len(guards)))
    by_node = []
    for above, below in zip(chain[:-1], own[:-1], strict=True):
        above[root] = below[0]
        by_node.append(np.append(above, below[1:]))
    splits = Splits._make([*by_node, np.append(own.details, chain.details)])

    def extended(values: np.ndarray, value: float) -> np.ndarray:
        return np.append(values, np.full(len(guards), value, values.dtype))

    leaves = tree.leaves._replace(
        n_rows=extended(tree.leaves.n_rows, 0),
        weight=extended(tree.leaves.weight, 0),
        impurity=extended(tree.leaves.impurity, 0),
        value_amount=extended(tree.leaves.value_amount, _ODD_PATH_LENGTH),
    )
    return replace(tree, splits=splits, leaves=leaves)
