"""What a fit records about its training table, for pictures, text and reports. Predictions never read it.

The notes say whether the rows were weighted, and hold the table's fingerprint. They also hold the *neighbours* of the
cuts: training values so near a threshold that printing it with few digits could send them the other way. See digits.py.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from jitree.data.schema import Encoded, Schema
from jitree.kernels.runtime.launch import launch
from jitree.kernels.table.matrix import as_matrix
from jitree.kernels.tree import nodes
from jitree.kernels.tree.neighbours import REACH, CutNeighbours, find_cut_neighbours
from jitree.model.bootstrap import Bootstrap
from jitree.model.digits import Gap, may_move, rounding_error
from jitree.model.fingerprint import Fingerprint
from jitree.model.flat_tree import FlatTree

_MOST_NODES = 1 << 12  # Cuts are checked in the first tree and in this many more nodes. More would slow a forest's fit.
_CELLS_PER_THREAD = 1 << 16  # Fewer are not worth waking a thread for.
_NO_NEIGHBOURS = np.array([[-np.inf], [np.inf]])  # The values below and above a cut, before any has been seen.
_WEIGHT_TOLERANCE = 1e-9  # Weights whose relative difference is within this count as equal.


class Notes(NamedTuple):
    """Model files store the first three fields, in this order, and the others beside them."""

    weighted: bool  # Whether the training rows differed in weight.
    n_checked: int  # This many trees, from the first, had their cuts checked against the training values.
    neighbours: dict[int, np.ndarray]  # By column, ascending: the values beside each cut that rounding may cross.
    fingerprint: Fingerprint | None = None  # The training table's fingerprint.
    is_repeatable: bool = False  # Whether boosted trees' `settings_`, with X and y alone, give a like fit.

    def gap(self, column: int, threshold: float, tree: int = 0) -> Gap | None:
        """Return the gap around one of that tree's cuts, or None if the tree was not checked.

        An end that is too far away for rounding to cross is not known, and `REACH` stands in for it.
        """
        if tree >= self.n_checked:
            return None
        values: Any = self.neighbours.get(column, ())
        above = bisect_right(values, threshold)
        low = float(values[above - 1]) if above else -np.inf
        high = float(values[above]) if above < len(values) else np.inf
        reach = REACH * abs(threshold)
        return max(low, threshold - reach), min(high, threshold + reach)

    def with_more_trees(self, later: "Notes", trees: Sequence[FlatTree], X: Encoded) -> "Notes":
        """Return the notes after a warm start on X, perhaps other rows. The first trees keep their own neighbours."""
        fingerprint = self.fingerprint.extended(X, node_total(trees)) if self.fingerprint else later.fingerprint
        return Notes(self.weighted or later.weighted, self.n_checked, self.neighbours, fingerprint)

    def of_tree(self, tree: int) -> "Notes":
        """Return the notes for one of the trees, as a model of its own."""
        return Notes(self.weighted, int(tree < self.n_checked), self.neighbours)


NO_NOTES = Notes(weighted=False, n_checked=0, neighbours={})


def node_total(trees: Sequence[FlatTree]) -> int:
    return sum(tree.node_count for tree in trees)


def _is_uneven(weights: np.ndarray | None) -> bool:
    """Return whether the weights differ, apart from those that are 0."""
    return weights is not None and bool(weights[weights > 0].min() < weights.max() * (1 - _WEIGHT_TOLERANCE))


def _is_weighted_bootstrap(bootstrap: Bootstrap | None) -> bool:
    return bootstrap is not None and (bootstrap.balanced or _is_uneven(bootstrap.weights))


def _inexact_cuts(trees: Sequence[FlatTree], schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and thresholds of the cuts that printing may move, sorted by column and then by threshold."""
    feature = np.concatenate([tree.feature for tree in trees])
    threshold = np.concatenate([tree.threshold for tree in trees])
    rule = np.concatenate([tree.splits.rule for tree in trees])
    cut_nodes = ((feature >= 0) & (rule & nodes.KIND == nodes.CUT)).nonzero()[0]
    cuts = [(feature[cut_nodes], threshold[cut_nodes])]
    if (rule & nodes.SURROGATES).any():
        for tree in trees:
            cuts += tree.splits.surrogate_cuts()
    columns, thresholds = map(np.concatenate, zip(*cuts, strict=True))

    is_number = np.ones(schema.n_columns, bool)
    is_number[list(schema.special)] = False  # Dates and ordered categories are printed exactly.
    order = (is_number[columns] & may_move(thresholds)).nonzero()[0]
    order = order[thresholds[order].argsort()]
    narrow_columns = columns[order].astype(np.min_scalar_type(schema.n_columns))  # NumPy radix-sorts narrow integers.
    order = order[narrow_columns.argsort(kind="stable")]
    return columns[order], thresholds[order]


def _neighbours(X: Encoded, columns: np.ndarray, cuts: np.ndarray, n_threads: int) -> dict[int, np.ndarray]:
    """Find `Notes.neighbours` for the cuts that `_inexact_cuts` gives."""
    if not len(cuts):
        return {}
    start = columns.searchsorted(np.arange(X.shape[1] + 1))  # Where each column's cuts start.
    nearest = _NO_NEIGHBOURS.repeat(len(cuts), axis=1)  # The kernel fills in the values below and above each cut.
    table = as_matrix(X)
    n_tasks = 1 if table.is_sparse else min(n_threads, table.n_columns, 1 + X.size // _CELLS_PER_THREAD)
    fields = {"table": table, "cuts": cuts, "start": start.astype(np.int32), "below": nearest[0], "above": nearest[1]}
    fields["columns_per_task"] = math.ceil(table.n_columns / n_tasks)
    n_words = 2 << max(len(cuts) // n_tasks, 256).bit_length()  # A power of two, with over two words for each cut.
    jobs = [CutNeighbours(marks=np.zeros(n_words, np.int64), **fields) for _ in range(n_tasks)]
    launch(find_cut_neighbours, jobs, range(n_tasks), n_tasks)

    # Keep a cut's near values only if rounding could cross one of them. Halves cannot overflow when subtracted.
    half_distances = np.abs(nearest / 2 - cuts / 2)
    is_kept = half_distances <= REACH * np.abs(cuts)
    if not is_kept.any():
        return {}
    is_kept &= (half_distances <= rounding_error(cuts) / 2).any(axis=0)
    neighbours = {}
    for column in sorted(set(columns[is_kept.any(axis=0)].tolist())):
        own_cuts = slice(start[column], start[column + 1])
        neighbours[column] = np.unique(nearest[:, own_cuts][is_kept[:, own_cuts]])
    return neighbours


def take_notes(
    trees: Sequence[FlatTree],
    schema: Schema,
    X: Encoded,
    y: np.ndarray,
    weights: np.ndarray | None,
    bootstrap: Bootstrap | None,
    n_threads: int,
) -> Notes:
    """Make the notes for trees that have just been fitted to this table."""
    running_node_counts = list(accumulate(tree.node_count for tree in trees[1:]))
    n_checked = 1 + bisect_right(running_node_counts, _MOST_NODES)
    columns, cuts = _inexact_cuts(trees[:n_checked], schema)
    neighbours = _neighbours(X, columns, cuts, n_threads)
    is_weighted = _is_uneven(weights) or _is_weighted_bootstrap(bootstrap)
    return Notes(is_weighted, n_checked, neighbours, Fingerprint.of(X, node_total(trees)))


def guessed_notes(tree: FlatTree, is_forest: bool, bootstrap: Bootstrap | None, class_weight: Any) -> Notes:
    """Guess from its first tree the notes of a model that has none: an imported one, say, or an earlier release's."""
    leaf_weights = tree.leaves.weight
    if tree.shares_rows or tree.n_leaves == 1:  # Only the root holds whole rows, or there are no leaves to compare.
        looks_uneven = not np.isclose(tree.weighted_n_node_samples[0], tree.n_node_samples[0])
    else:
        looks_uneven = _is_uneven(leaf_weights / np.maximum(tree.leaves.n_rows, 1))
    # In a forest, uneven weights may be only the numbers of times that the rows were drawn.
    may_count_draws = is_forest and (tree.shares_rows or np.array_equal(leaf_weights, np.rint(leaf_weights)))
    has_row_weights = looks_uneven and not may_count_draws
    is_weighted = class_weight is not None or _is_weighted_bootstrap(bootstrap) or has_row_weights
    return Notes(is_weighted, n_checked=0, neighbours={})
