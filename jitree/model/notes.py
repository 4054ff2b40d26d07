"""What a fit notes about its table for the sake of the views. Predictions never read it."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jitree.data.schema import Encoded, Schema
from jitree.model.bootstrap import Bootstrap
from jitree.model.digits import Gap, rounding_error
from jitree.model.flat_tree import FlatTree

_MOST_NODES = 1 << 14  # of the trees after the first; checking all of a large forest's cuts would slow its fit


class Notes(NamedTuple):
    """Model files store these fields, in this order."""

    weighted: bool  # whether the training rows differed in weight
    n_checked: int  # this many trees, from the first, had their cuts checked against the training values
    neighbours: dict[int, np.ndarray]  # by column, ascending: the values beside each cut that rounding may cross

    def gap(self, column: int, threshold: float, tree: int = 0) -> Gap | None:
        """A range about one of that tree's cuts, whose ends are right wherever they matter; None if it is unknown."""
        if tree >= self.n_checked:
            return None
        values: Any = self.neighbours.get(column, ())
        above = bisect_right(values, threshold)
        return float(values[above - 1]) if above else -np.inf, float(values[above]) if above < len(values) else np.inf

    def with_more_trees(self, later: "Notes") -> "Notes":
        """After a warm start, perhaps on other rows. The first trees keep what was noted of their own."""
        return Notes(self.weighted or later.weighted, self.n_checked, self.neighbours)

    def of_tree(self, tree: int) -> "Notes":
        return Notes(self.weighted, int(tree < self.n_checked), self.neighbours)


NO_NOTES = Notes(False, 0, {})


def _is_uneven(weights: np.ndarray | None) -> bool:
    """Rows without weight take no part."""
    return weights is not None and bool(weights[weights > 0].min() < weights.max() * (1 - 1e-9))


def _weighs_draws(bootstrap: Bootstrap | None) -> bool:
    return bootstrap is not None and (bootstrap.balanced or _is_uneven(bootstrap.weights))


def _sorted_column(X: Any, column: int) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return np.sort(X[:, column])
    return np.sort(np.append(X.data[X.indptr[column] : X.indptr[column + 1]], 0))


def _neighbours(X: Any, schema: Schema, columns: np.ndarray, thresholds: np.ndarray) -> dict[int, np.ndarray]:
    errors = rounding_error(thresholds)
    inexact = np.flatnonzero(np.isfinite(thresholds) & (errors > 0))
    if not len(inexact):
        return {}
    inexact = inexact[np.argsort(columns[inexact])]
    used, starts = np.unique(columns[inexact], return_index=True)
    X, found = X if isinstance(X, np.ndarray) else X.tocsc(), {}
    for column, own in zip(used.tolist(), np.split(inexact, starts[1:]), strict=True):
        if column in schema.special:  # dates and ordered categories are printed exactly
            continue
        values, cuts, reach = _sorted_column(X, column).astype(np.float64, copy=False), thresholds[own], errors[own]
        above = values.searchsorted(cuts, "right")
        sides = values.take([above - 1, above], mode="clip")
        if (near := (np.abs(sides / 2 - cuts / 2) <= reach / 2).any(axis=0)).any():
            found[column] = np.unique(sides[:, near][~np.isnan(sides[:, near])])
    return found


def take_notes(
    trees: Sequence[FlatTree],
    schema: Schema,
    X: Encoded,
    weights: np.ndarray | None,
    bootstrap: Bootstrap | None = None,
) -> Notes:
    n_checked = 1 + int(np.searchsorted(np.cumsum([tree.node_count for tree in trees[1:]]), _MOST_NODES, "right"))
    columns, thresholds = map(np.concatenate, zip(*(tree.splits.cuts() for tree in trees[:n_checked]), strict=True))
    return Notes(
        _is_uneven(weights) or _weighs_draws(bootstrap), n_checked, _neighbours(X, schema, columns, thresholds)
    )


def guessed_notes(tree: FlatTree, is_forest: bool, bootstrap: Bootstrap | None, class_weight: Any) -> Notes:
    """For a model whose table was not at hand: an imported one, say, or an earlier release's. `tree` is its first."""
    weight, n_rows = tree.leaves.weight, tree.leaves.n_rows
    if tree.shares_rows or tree.n_leaves == 1:  # only the root holds whole rows, or there is nothing to compare
        uneven = not np.isclose(tree.weighted_n_node_samples[0], tree.n_node_samples[0])
    else:
        uneven = _is_uneven(weight / np.maximum(n_rows, 1))
    may_count_draws = is_forest and (tree.shares_rows or np.array_equal(weight, np.rint(weight)))
    return Notes(class_weight is not None or _weighs_draws(bootstrap) or (uneven and not may_count_draws), 0, {})
