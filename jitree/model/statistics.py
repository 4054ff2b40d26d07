"""What training saw at each node.

A forest keeps only its leaves' figures, with class shares as sparse rows, because the splits' follow from them.
"""

from typing import NamedTuple

import numpy as np

from jitree.criteria import ClassCriterion, Criterion, RegressionCriterion
from jitree.kernels.tree.structure import Topology, roll_up
from jitree.model.splits import Splits, runs

_NO_INDICES = np.empty(0, np.int32)
_NOTHING = np.empty(0)


class Statistics(NamedTuple):
    """One entry for every node."""

    n_rows: np.ndarray  # int64
    weight: np.ndarray
    impurity: np.ndarray
    value: np.ndarray  # (nodes, outputs, most classes): class shares; (nodes, outputs, 1) for regression


class Leaves(NamedTuple):
    """One entry for every leaf. Values are laid out as in `kernels.nodes.Nodes`."""

    n_rows: np.ndarray  # int32
    weight: np.ndarray
    impurity: np.ndarray  # empty for classes, whose shares imply it
    value_start: np.ndarray  # int32; a column is output * most classes + class
    value_column: np.ndarray  # int32
    value_amount: np.ndarray

    @classmethod
    def of(cls, statistics: Statistics, leaf_nodes: np.ndarray, classify: bool) -> "Leaves":
        n_rows, weight, impurity, value = (field[leaf_nodes] for field in statistics)
        value = value.reshape(len(value), -1)
        if not classify:
            return cls(n_rows.astype(np.int32), weight, impurity, _NO_INDICES, _NO_INDICES, value.ravel())
        leaf, column = np.nonzero(value)
        start = np.searchsorted(leaf, np.arange(len(value) + 1)).astype(np.int32)
        return cls(n_rows.astype(np.int32), weight, _NOTHING, start, column.astype(np.int32), value[leaf, column])

    def take(self, order: np.ndarray) -> "Leaves":
        n_rows = self.n_rows[order]
        weight = self.weight[order]
        if not len(self.value_start):
            amount = self.value_amount.reshape(len(self.weight), -1)[order].ravel()
            return Leaves(n_rows, weight, self.impurity[order], _NO_INDICES, _NO_INDICES, amount)
        firsts = self.value_start.take(order)
        start = np.zeros(len(order) + 1, np.int32)
        lengths = self.value_start[1:].take(order) - firsts
        entries = runs(firsts, lengths)
        start[1:] = lengths.cumsum()
        return Leaves(n_rows, weight, self.impurity, start, self.value_column[entries], self.value_amount[entries])


def _rolled_up(splits: Splits, weight: np.ndarray, means: np.ndarray, extra: np.ndarray = _NOTHING) -> None:
    topology = Topology(
        first_child=splits.link, n_children=splits.child_counts(), weight=weight, means=means, extra=extra
    )
    topology.width = means.size // len(weight)
    roll_up(topology)


def _regression_impurity(
    splits: Splits, weight: np.ndarray, value: np.ndarray, own: np.ndarray, criterion: RegressionCriterion
) -> None:
    """A split's impurity is the mean of its children's, plus their values' spread about its own."""
    inner = np.flatnonzero(splits.link >= 0)
    parent = np.repeat(inner, 2)
    child = (splits.link[inner, None] + np.arange(2)).ravel()
    spread = criterion.divergence(value[child], value[parent])
    between = np.bincount(parent, weight[child] / weight[parent] * spread.mean(axis=(1, 2)), len(weight))
    _rolled_up(splits, weight, own, between.astype(np.float64))


def nodes_of_leaves(splits: Splits) -> np.ndarray:
    leaf_nodes = np.flatnonzero(splits.link < 0)
    node_of = np.empty_like(leaf_nodes)
    node_of[~splits.link[leaf_nodes]] = leaf_nodes
    return node_of


def summed(splits: Splits, by_leaf: np.ndarray) -> np.ndarray:
    """For each node, the sum over the leaves under it."""
    sums = np.zeros(len(splits.link))
    sums[nodes_of_leaves(splits)] = by_leaf
    _rolled_up(splits, sums, _NOTHING)
    return sums


def derive(splits: Splits, leaves: Leaves, shape: tuple[int, int], criterion: Criterion) -> Statistics:
    """Every node's statistics from the leaves' alone; `shape` is that of one node's value."""
    size = len(splits.link)
    node_of = nodes_of_leaves(splits)
    weight = np.zeros(size)
    value = np.zeros((size, *shape))
    weight[node_of] = leaves.weight
    if len(leaves.value_start):
        value.reshape(size, -1)[np.repeat(node_of, np.diff(leaves.value_start)), leaves.value_column] = (
            leaves.value_amount
        )
    else:
        value[node_of] = leaves.value_amount.reshape(-1, *shape)
    _rolled_up(splits, weight, value)

    if isinstance(criterion, ClassCriterion):
        impurity = criterion.impurity(value)
    else:
        impurity = np.zeros(size)
        impurity[node_of] = leaves.impurity
        with np.errstate(over="ignore", invalid="ignore"):
            _regression_impurity(splits, weight, value, impurity, criterion)
        impurity[np.isnan(impurity)] = np.inf  # a square beyond float64 has met another
    return Statistics(summed(splits, leaves.n_rows).astype(np.int64), weight, impurity, value)
