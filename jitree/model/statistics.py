"""The training statistics of a tree's nodes: their numbers of rows, weights, impurities and values.

To save memory, a tree usually keeps only its leaves' statistics, with class shares as sparse rows. `derive` computes
those of the splits from them.
"""

from typing import NamedTuple

import numpy as np

from jitree.criteria import ClassCriterion, Criterion, RegressionCriterion
from jitree.kernels.tree.structure import Topology, roll_up
from jitree.model.splits import Splits, concatenated_ranges

_NO_INDICES = np.empty(0, np.int32)
_NOTHING = np.empty(0)


class Statistics(NamedTuple):
    """The statistics of all the nodes, with one entry for each."""

    n_rows: np.ndarray  # int64
    weight: np.ndarray
    impurity: np.ndarray
    value: np.ndarray  # Class shares, shaped (nodes, outputs, most classes); or predictions, (nodes, outputs, 1).


class Leaves(NamedTuple):
    """The statistics of the leaves alone. The values are laid out as `Nodes` in kernels/tree/nodes.py describes."""

    n_rows: np.ndarray  # int32
    weight: np.ndarray
    impurity: np.ndarray  # It is empty for a classifier, whose class shares imply it.
    value_start: np.ndarray  # int32; empty for regression
    value_column: np.ndarray  # int32: output * most classes + class; empty for regression
    value_amount: np.ndarray

    @classmethod
    def of(cls, statistics: Statistics, leaf_nodes: np.ndarray, classifies: bool) -> "Leaves":
        """Pick out these nodes' statistics."""
        n_rows, weight, impurity, value = (field[leaf_nodes] for field in statistics)
        value = value.reshape(len(value), -1)
        if not classifies:
            return cls(n_rows.astype(np.int32), weight, impurity, _NO_INDICES, _NO_INDICES, value.ravel())
        leaf, column = np.nonzero(value)
        start = np.searchsorted(leaf, np.arange(len(value) + 1)).astype(np.int32)
        return cls(n_rows.astype(np.int32), weight, _NOTHING, start, column.astype(np.int32), value[leaf, column])

    def take(self, order: np.ndarray) -> "Leaves":
        """Return the leaves with these indices, in this order."""
        n_rows = self.n_rows[order]
        weight = self.weight[order]
        is_regression = len(self.value_start) == 0
        if is_regression:
            amount = self.value_amount.reshape(len(self.weight), -1)[order].ravel()
            return Leaves(n_rows, weight, self.impurity[order], _NO_INDICES, _NO_INDICES, amount)
        old_starts = self.value_start.take(order)
        lengths = self.value_start[1:].take(order) - old_starts
        entries = concatenated_ranges(old_starts, lengths)
        starts = np.zeros(len(order) + 1, np.int32)
        starts[1:] = lengths.cumsum()
        return Leaves(n_rows, weight, self.impurity, starts, self.value_column[entries], self.value_amount[entries])


def _fill_splits(splits: Splits, weight: np.ndarray, means: np.ndarray, extra: np.ndarray = _NOTHING) -> None:
    """Give each split the sum of its children's `weight`, and the weighted mean of their `means` plus its `extra`."""
    topology = Topology(
        first_child=splits.link, n_children=splits.child_counts(), weight=weight, means=means, extra=extra
    )
    topology.width = means.size // len(weight)
    roll_up(topology)


def _fill_regression_impurity(
    splits: Splits, weight: np.ndarray, value: np.ndarray, impurity: np.ndarray, criterion: RegressionCriterion
) -> None:
    """Fill in the splits' impurities from the leaves', as in the law of total variance.

    A split's impurity is the weighted mean of its children's, plus the mean divergence of their values from its own.
    """
    split_nodes = np.flatnonzero(splits.link >= 0)
    parent = np.repeat(split_nodes, 2)
    child = (splits.link[split_nodes, None] + np.arange(2)).ravel()
    divergence = criterion.divergence(value[child], value[parent]).mean(axis=(1, 2))
    between_children = np.bincount(parent, weight[child] / weight[parent] * divergence, len(weight))
    _fill_splits(splits, weight, impurity, between_children.astype(np.float64))


def nodes_of_leaves(splits: Splits) -> np.ndarray:
    """Return the node number of each leaf index."""
    leaf_nodes = np.flatnonzero(splits.link < 0)
    node_of_leaf = np.empty_like(leaf_nodes)
    node_of_leaf[~splits.link[leaf_nodes]] = leaf_nodes
    return node_of_leaf


def subtree_sums(splits: Splits, by_leaf: np.ndarray) -> np.ndarray:
    """Return for each node the sum of `by_leaf` over the leaves under it."""
    sums = np.zeros(len(splits.link))
    sums[nodes_of_leaves(splits)] = by_leaf
    _fill_splits(splits, sums, _NOTHING)
    return sums


def weights_and_values(splits: Splits, leaves: Leaves, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Compute every node's weight and value from the leaves'. `shape` is that of one node's value."""
    n_nodes = len(splits.link)
    node_of_leaf = nodes_of_leaves(splits)
    weight = np.zeros(n_nodes)
    weight[node_of_leaf] = leaves.weight
    value = np.zeros((n_nodes, *shape))
    if len(leaves.value_start):
        node_of_entry = np.repeat(node_of_leaf, np.diff(leaves.value_start))
        value.reshape(n_nodes, -1)[node_of_entry, leaves.value_column] = leaves.value_amount
    else:
        value[node_of_leaf] = leaves.value_amount.reshape(-1, *shape)
    _fill_splits(splits, weight, value)
    return weight, value


def derive(splits: Splits, leaves: Leaves, shape: tuple[int, int], criterion: Criterion) -> Statistics:
    """Compute every node's statistics from the leaves' alone. `shape` is that of one node's value."""
    weight, value = weights_and_values(splits, leaves, shape)
    if isinstance(criterion, ClassCriterion):
        impurity = criterion.impurity(value)
    else:
        impurity = np.zeros(len(weight))
        impurity[nodes_of_leaves(splits)] = leaves.impurity
        with np.errstate(over="ignore", invalid="ignore"):
            _fill_regression_impurity(splits, weight, value, impurity, criterion)
        impurity[np.isnan(impurity)] = np.inf  # Squares that overflow give inf - inf.
    n_rows = subtree_sums(splits, leaves.n_rows).astype(np.int64)
    return Statistics(n_rows, weight, impurity, value)
