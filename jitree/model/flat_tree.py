"""`FlatTree`: what every algorithm fills, and what pruning, scoring, explaining and exporting read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from jitree._cached import cached_property
from jitree.criteria import Criterion, RegressionCriterion
from jitree.kernels.tree import nodes
from jitree.kernels.tree.structure import Topology, find_depths
from jitree.model.many_classes import SparseStatistics, has_many_classes
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves, Statistics, derive
from jitree.model.units import exact_unit


def as_csr(*arguments: Any, **keywords: Any) -> sparse.csr_matrix:
    """A CSR matrix, or a CSR array if scikit-learn's `sparse_interface` setting asks for those."""
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    return kind(*arguments, **keywords)


@dataclass(frozen=True, eq=False, repr=False)
class FlatTree:
    """Flat arrays, with one entry for each node. The fields that users see are described on `Tree`."""

    splits: Splits
    leaves: Leaves
    n_features: int
    n_classes: np.ndarray  # for each output; ones for regression
    criterion: Criterion
    recorded: Statistics | None = None  # only where the leaves do not imply them: medians, shared-out rows, bounds

    @classmethod
    def from_statistics(
        cls, splits: Splits, statistics: Statistics, n_features: int, n_classes: np.ndarray, criterion: Criterion
    ) -> "FlatTree":
        """A tree from every node's statistics. Any negative link marks a leaf."""
        leaf_nodes = np.flatnonzero(splits.link < 0)
        link = splits.link.copy()
        link[leaf_nodes] = ~np.arange(len(leaf_nodes))
        leaves = Leaves.of(statistics, leaf_nodes, criterion.classifies)
        return cls(splits._replace(link=link), leaves, n_features, n_classes, criterion, statistics)

    def with_statistics(self, **fields: np.ndarray) -> "FlatTree":
        """This tree with other values or impurities than its leaves imply."""
        statistics = self.statistics._replace(**fields)
        return self.from_statistics(self.splits, statistics, self.n_features, self.n_classes, self.criterion)

    def pruned(self, collapse: np.ndarray | None = None) -> tuple["FlatTree", np.ndarray]:
        """This tree in depth-first order, with the mask's nodes made leaves; and each node's old number."""
        splits, old = self.splits.renumbered(collapse)
        if self.recorded is None and (collapse is None or not collapse.any()):
            leaves = self.leaves.take(~self.splits.link[old[splits.link < 0]])
            return replace(self, splits=splits, leaves=leaves), old
        if self.sparse_statistics:
            return replace(self, splits=splits, leaves=self.sparse_statistics.as_leaves(old[splits.link < 0])), old
        statistics = Statistics(*(field[old] for field in self.statistics))
        return self.from_statistics(splits, statistics, self.n_features, self.n_classes, self.criterion), old

    def in_unit(self, unit: float) -> "FlatTree":
        """This regression tree as if its targets were divided by `unit`.

        A leaf's impurity that was beyond float64 counts as 0. What each split removes does not depend on it.
        """
        if unit == 1 or not isinstance(self.criterion, RegressionCriterion):
            return self
        power = self.criterion.scale_power
        impurity = np.nan_to_num(self.leaves.impurity, posinf=0.0) / unit / unit ** (power - 1)
        leaves = self.leaves._replace(impurity=impurity, value_amount=self.leaves.value_amount / unit)
        if self.recorded is None or (power > 1 and not 1e-290 < self.impurity.max() < np.inf):  # derive lost squares
            return replace(self, leaves=leaves, recorded=None)
        return self.with_statistics(impurity=self.impurity / unit / unit ** (power - 1), value=self.value / unit)

    @property
    def unit(self) -> float:
        """For `in_unit`: 1, unless the values are extreme."""
        return exact_unit(self.leaves.value_amount)

    def view(self) -> "FlatTree":
        """The same arrays with no cached statistics, so that looking at a forest's tree does not grow the forest."""
        return replace(self)

    @cached_property
    def statistics(self) -> Statistics:
        shape = (self.n_outputs, self.max_n_classes)
        return self.recorded or derive(self.splits, self.leaves, shape, self.criterion)

    @cached_property
    def sparse_statistics(self) -> SparseStatistics | None:
        """What stands in for `statistics` when a share for every class at every node would dwarf the tree."""
        shape = (self.n_outputs, self.max_n_classes)
        if self.recorded is not None or not has_many_classes(self.node_count, shape, self.criterion):
            return None
        return SparseStatistics(self.splits, self.leaves, self.parents(), shape, self.criterion)

    @cached_property
    def shares_rows(self) -> bool:
        return self.recorded is not None and bool((self.splits.rule & nodes.SHARED).any())

    @cached_property
    def nodes(self) -> nodes.Nodes:
        """The tree as kernels read it."""
        leaves = self.leaves
        struct = nodes.Nodes(**self.splits._asdict(), value_amount=leaves.value_amount)
        struct.value_start = leaves.value_start
        struct.value_column = leaves.value_column
        if self.shares_rows:
            struct.weight = self.weighted_n_node_samples
        return struct

    def __reduce__(self) -> tuple[type, tuple]:
        return FlatTree, (self.splits, self.leaves, self.n_features, self.n_classes, self.criterion, self.recorded)

    @property
    def feature(self) -> np.ndarray:
        return self.splits.feature

    @property
    def threshold(self) -> np.ndarray:
        return self.splits.threshold

    @cached_property
    def children(self) -> np.ndarray:
        """Each node's first child and number of children, which are adjacent; (-1, 0) at a leaf."""
        return np.column_stack([np.maximum(self.splits.link, -1), self.splits.child_counts()]).astype(np.intp)

    @property
    def value(self) -> np.ndarray:
        """Dense, whatever the number of classes. `value_at` and `winners` stay small."""
        return self.statistics.value

    def value_at(self, node: int) -> np.ndarray:
        return self.sparse_statistics.value_at(node) if self.sparse_statistics else self.value[node]

    @cached_property
    def winners(self) -> np.ndarray:
        """The code of each node's likeliest class, shaped (nodes, outputs)."""
        return self.sparse_statistics.winners if self.sparse_statistics else self.value.argmax(axis=2)

    @property
    def impurity(self) -> np.ndarray:
        return (self.sparse_statistics or self.statistics).impurity

    @property
    def n_node_samples(self) -> np.ndarray:
        return (self.sparse_statistics or self.statistics).n_rows

    @property
    def weighted_n_node_samples(self) -> np.ndarray:
        return (self.sparse_statistics or self.statistics).weight

    @property
    def node_count(self) -> int:
        return len(self.splits.link)

    @property
    def n_leaves(self) -> int:
        return len(self.leaves.weight)

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        return int(self.n_classes.max())

    @cached_property
    def max_depth(self) -> int:
        return int(self.depths().max())

    def importances(self, normalize: bool = True) -> np.ndarray:
        """The weighted impurity that each column's splits remove; with `normalize`, as a share of the total."""
        tree = self.in_unit(self.unit) if normalize else self
        loss = tree.weighted_n_node_samples / tree.weighted_n_node_samples[0] * tree.impurity
        decrease = loss - np.bincount(self.parents()[1:], loss[1:], self.node_count)
        splits = self.feature >= 0
        totals = np.bincount(self.feature[splits], np.maximum(decrease[splits], 0.0), self.n_features)
        return totals / ((totals.sum() if normalize else 0.0) or 1.0)

    def depths(self) -> np.ndarray:
        topology = Topology(first_child=self.splits.link, n_children=self.splits.child_counts())
        topology.result = np.zeros(self.node_count, np.int32)
        find_depths(topology)
        return topology.result

    def paths_to(self, ends: np.ndarray) -> sparse.csr_matrix:
        """A row for each of `ends`, marking the nodes from the root down to it."""
        parents = self.parents()
        starts = np.append(0, np.cumsum(self.depths()[ends] + 1))
        marked = np.empty(starts[-1], np.intp)
        position = starts[1:] - 1
        while len(ends):
            marked[position] = ends
            position = position[ends > 0] - 1
            ends = parents[ends[ends > 0]]
        return as_csr((np.ones_like(marked), marked, starts), shape=(len(starts) - 1, self.node_count))

    def parents(self) -> np.ndarray:
        """Each node's parent; -1 for the root."""
        first, count = self.children.T
        splits = np.flatnonzero(count)
        splits = splits[np.argsort(first[splits])]
        return np.append(-1, np.repeat(splits, count[splits]))


def joined(trees: Sequence[FlatTree]) -> tuple[FlatTree, np.ndarray]:
    """Boosted trees end to end, as if one tree had many roots; and where each starts, and then their end."""
    sizes = np.array([tree.node_count for tree in trees])
    starts = np.append(0, np.cumsum(sizes))
    n_leaves = (sizes + 1) // 2
    by_node = map(np.concatenate, zip(*(tree.splits[:-1] for tree in trees), strict=True))
    splits = Splits._make([*by_node, trees[0].splits.details])
    offsets = np.repeat(starts[:-1], sizes), np.repeat(n_leaves - np.cumsum(n_leaves), sizes)
    splits.link[:] += np.where(splits.link >= 0, *offsets)
    leaves = Leaves(*map(np.concatenate, zip(*(tree.leaves for tree in trees), strict=True)))
    return replace(trees[0], splits=splits, leaves=leaves), starts
