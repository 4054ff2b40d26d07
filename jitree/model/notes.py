"""What a fit notes about its table for the sake of the views. Predictions never read it."""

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

_MOST_NODES = 1 << 12  # of the trees after the first; checking all of a large forest's cuts would slow its fit
_CELLS_PER_THREAD = 1 << 16  # fewer are not worth waking one
_NO_SIDES = np.array([[-np.inf], [np.inf]])


class Notes(NamedTuple):
    """Model files store the first three fields, in this order, and the marks beside them."""

    weighted: bool  # whether the training rows differed in weight
    n_checked: int  # this many trees, from the first, had their cuts checked against the training values
    neighbours: dict[int, np.ndarray]  # by column, ascending: the values beside each cut that rounding may cross
    marks: Fingerprint | None = None

    def gap(self, column: int, threshold: float, tree: int = 0) -> Gap | None:
        """A range about one of that tree's cuts, whose ends are right wherever they matter; None if it is unknown."""
        if tree >= self.n_checked:
            return None
        values: Any = self.neighbours.get(column, ())
        above = bisect_right(values, threshold)
        reach = REACH * abs(threshold)
        low = float(values[above - 1]) if above else -np.inf
        high = float(values[above]) if above < len(values) else np.inf
        return max(low, threshold - reach), min(high, threshold + reach)

    def with_more_trees(self, later: "Notes") -> "Notes":
        """After a warm start, perhaps on other rows. The first trees keep what was noted of their own."""
        return Notes(self.weighted or later.weighted, self.n_checked, self.neighbours, later.marks)

    def of_tree(self, tree: int) -> "Notes":
        return Notes(self.weighted, int(tree < self.n_checked), self.neighbours)


NO_NOTES = Notes(False, 0, {})


def _is_uneven(weights: np.ndarray | None) -> bool:
    """Rows without weight take no part."""
    return weights is not None and bool(weights[weights > 0].min() < weights.max() * (1 - 1e-9))


def _weighs_draws(bootstrap: Bootstrap | None) -> bool:
    return bootstrap is not None and (bootstrap.balanced or _is_uneven(bootstrap.weights))


def _inexact_cuts(trees: Sequence[FlatTree], schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """The columns and thresholds of the cuts that printing may move, by column and then ascending."""
    fields = ((tree.feature, tree.threshold, tree.splits.rule) for tree in trees)
    feature, threshold, rule = map(np.concatenate, zip(*fields, strict=True))
    own = ((feature >= 0) & (rule & nodes.KIND == nodes.CUT)).nonzero()[0]
    cuts = [(feature[own], threshold[own])]
    if (rule & nodes.SURROGATES).any():
        cuts += [each for tree in trees for each in tree.splits.surrogate_cuts()]
    columns, thresholds = map(np.concatenate, zip(*cuts, strict=True))
    is_number = np.ones(schema.n_columns, bool)
    is_number[list(schema.special)] = False  # dates and ordered categories are printed exactly
    order = (is_number[columns] & may_move(thresholds)).nonzero()[0]
    order = order[thresholds[order].argsort()]
    order = order[columns[order].astype(np.min_scalar_type(schema.n_columns)).argsort(kind="stable")]
    return columns[order], thresholds[order]


def _neighbours(X: Encoded, columns: np.ndarray, cuts: np.ndarray, n_threads: int) -> dict[int, np.ndarray]:
    if not len(cuts):
        return {}
    start = columns.searchsorted(np.arange(X.shape[1] + 1))
    sides = _NO_SIDES.repeat(len(cuts), axis=1)
    table = as_matrix(X)
    n_tasks = 1 if table.is_sparse else min(n_threads, table.n_columns, 1 + X.size // _CELLS_PER_THREAD)
    shared = {"table": table, "cuts": cuts, "start": start.astype(np.int32), "below": sides[0], "above": sides[1]}
    n_words = 2 << max(len(cuts) // n_tasks, 256).bit_length()
    run = -(-table.n_columns // n_tasks)
    jobs = [CutNeighbours(marks=np.zeros(n_words, np.int64), columns_per_task=run, **shared) for _ in range(n_tasks)]
    launch(find_cut_neighbours, jobs, range(n_tasks), n_tasks)
    distances = np.abs(sides / 2 - cuts / 2)  # halves, which cannot overflow
    kept = distances <= REACH * np.abs(cuts)
    if not kept.any():
        return {}
    kept &= (distances <= rounding_error(cuts) / 2).any(axis=0)
    spans = {column: slice(start[column], start[column + 1]) for column in set(columns[kept.any(axis=0)].tolist())}
    return {column: np.unique(sides[:, span][kept[:, span]]) for column, span in sorted(spans.items())}


def take_notes(
    trees: Sequence[FlatTree],
    schema: Schema,
    X: Encoded,
    y: np.ndarray,
    weights: np.ndarray | None,
    bootstrap: Bootstrap | None,
    n_threads: int,
) -> Notes:
    n_checked = 1 + bisect_right(list(accumulate(tree.node_count for tree in trees[1:])), _MOST_NODES)
    neighbours = _neighbours(X, *_inexact_cuts(trees[:n_checked], schema), n_threads)
    return Notes(_is_uneven(weights) or _weighs_draws(bootstrap), n_checked, neighbours, Fingerprint.of(X, y))


def guessed_notes(tree: FlatTree, is_forest: bool, bootstrap: Bootstrap | None, class_weight: Any) -> Notes:
    """For a model whose table was not at hand: an imported one, say, or an earlier release's. `tree` is its first."""
    weight = tree.leaves.weight
    n_rows = tree.leaves.n_rows
    if tree.shares_rows or tree.n_leaves == 1:  # only the root holds whole rows, or there is nothing to compare
        uneven = not np.isclose(tree.weighted_n_node_samples[0], tree.n_node_samples[0])
    else:
        uneven = _is_uneven(weight / np.maximum(n_rows, 1))
    may_count_draws = is_forest and (tree.shares_rows or np.array_equal(weight, np.rint(weight)))
    return Notes(class_weight is not None or _weighs_draws(bootstrap) or (uneven and not may_count_draws), 0, {})
