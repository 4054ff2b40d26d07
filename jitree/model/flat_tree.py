"""`FlatTree`: the one tree format, which every learner fills and pruning, scoring, explaining and exporting read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from jitree._cached import cached_property
from jitree.criteria import STEP, Criterion, RegressionCriterion
from jitree.kernels.tree import nodes
from jitree.kernels.tree.structure import Topology, find_depths
from jitree.model.many_classes import SparseStatistics, has_many_classes
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves, Statistics, derive
from jitree.model.units import exact_unit

_MIN_TRUSTED_IMPURITY = 1e-290  # If even the largest impurity is no more than this, squares may have underflowed.


def as_csr(*arguments: Any, **keywords: Any) -> sparse.csr_matrix:
    """Make a CSR matrix, or a CSR array if scikit-learn's `sparse_interface` setting asks for those."""
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    return kind(*arguments, **keywords)


@dataclass(frozen=True, eq=False, repr=False)
class FlatTree:
    """Flat arrays, with one entry for each node. The fields that users see are described on `Tree`."""

    splits: Splits
    leaves: Leaves
    n_features: int
    n_classes: np.ndarray  # For each output. It is all ones for regression.
    criterion: Criterion
    # Every node's statistics. They are needed only where the leaves do not imply them: under medians, rows that are
    # shared among branches, or monotonic bounds.
    recorded: Statistics | None = None
    # In an oblique tree, the mean absolute deviation of each numeric feature in its terms. Only importances read it.
    spreads: np.ndarray | None = None

    @classmethod
    def from_statistics(
        cls, splits: Splits, statistics: Statistics, n_features: int, n_classes: np.ndarray, criterion: Criterion
    ) -> "FlatTree":
        """Make a tree from every node's statistics. Any negative link marks a leaf."""
        leaf_nodes = np.flatnonzero(splits.link < 0)
        link = splits.link.copy()
        link[leaf_nodes] = ~np.arange(len(leaf_nodes))
        leaves = Leaves.of(statistics, leaf_nodes, criterion.classifies)
        return cls(splits._replace(link=link), leaves, n_features, n_classes, criterion, statistics)

    def with_statistics(self, **changes: np.ndarray) -> "FlatTree":
        """Return this tree with other values or impurities than its leaves imply."""
        return self._rebuilt(self.splits, self.statistics._replace(**changes))

    def _rebuilt(self, splits: Splits, statistics: Statistics) -> "FlatTree":
        tree = self.from_statistics(splits, statistics, self.n_features, self.n_classes, self.criterion)
        return replace(tree, spreads=self.spreads)

    def pruned(self, collapse: np.ndarray | None = None) -> tuple["FlatTree", np.ndarray]:
        """Return this tree in depth-first order, with the mask's nodes made leaves; and each new node's old number."""
        splits, old_nodes = self.splits.renumbered(collapse)
        keeps_its_leaves = collapse is None or not collapse.any()
        if self.recorded is None and keeps_its_leaves:
            old_leaf_indices = ~self.splits.link[old_nodes[splits.link < 0]]
            return replace(self, splits=splits, leaves=self.leaves.take(old_leaf_indices)), old_nodes
        if self.sparse_statistics:
            leaves = self.sparse_statistics.as_leaves(old_nodes[splits.link < 0])
            return replace(self, splits=splits, leaves=leaves), old_nodes
        statistics = Statistics(*(field[old_nodes] for field in self.statistics))
        return self._rebuilt(splits, statistics), old_nodes

    def in_unit(self, unit: float) -> "FlatTree":
        """Return this regression tree as if its targets were divided by `unit`. See units.py.

        A leaf's impurity that overflowed counts as 0. The impurity that each split removes does not depend on it.
        """
        if unit == 1 or not isinstance(self.criterion, RegressionCriterion):
            return self
        power = self.criterion.scale_power
        impurity = np.nan_to_num(self.leaves.impurity, posinf=0.0) / unit / unit ** (power - 1)
        leaves = self.leaves._replace(impurity=impurity, value_amount=self.leaves.value_amount / unit)
        # Recorded squares that have underflowed or overflowed are dropped, and derived again from the scaled leaves.
        if self.recorded is None or (power > 1 and not _MIN_TRUSTED_IMPURITY < self.impurity.max() < np.inf):
            return replace(self, leaves=leaves, recorded=None)
        return self.with_statistics(impurity=self.impurity / unit / unit ** (power - 1), value=self.value / unit)

    @property
    def unit(self) -> float:
        """The unit that suits `in_unit`. It is 1 unless the values are extreme."""
        return exact_unit(self.leaves.value_amount)

    def view(self) -> "FlatTree":
        """Return the same arrays with a cache of their own, so that reading a tree does not grow its forest."""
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
        """Whether some test sends a row with a missing value down all of its branches, as in C4.5."""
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
        return FlatTree, tuple(getattr(self, field.name) for field in fields(self))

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
        """Every node's value, as a dense array. With very many classes, `value_at` takes less memory."""
        return self.statistics.value

    def value_at(self, node: int) -> np.ndarray:
        return self.sparse_statistics.value_at(node) if self.sparse_statistics else self.value[node]

    @cached_property
    def predicted_classes(self) -> np.ndarray:
        """The code of each node's predicted class, shaped (nodes, outputs)."""
        return self.sparse_statistics.predicted_classes if self.sparse_statistics else self.value.argmax(axis=2)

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
    def has_vector_leaves(self) -> bool:
        """Whether this is a boosted tree that adds to several margins. Its outputs are their steps."""
        return self.n_outputs > 1 and self.criterion.name == STEP.name

    @property
    def max_n_classes(self) -> int:
        return int(self.n_classes.max())

    @cached_property
    def max_depth(self) -> int:
        return int(self.depths().max())

    def importances(self, normalize: bool = True) -> np.ndarray:
        """Return the weighted impurity that each column's splits remove; with `normalize`, as a share of the total."""
        tree = self.in_unit(self.unit) if normalize else self
        loss = tree.weighted_n_node_samples / tree.weighted_n_node_samples[0] * tree.impurity
        children_loss = np.bincount(self.parents()[1:], loss[1:], self.node_count)
        decrease = np.maximum(loss - children_loss, 0.0)
        split_nodes, features, shares = self._credits()
        totals = np.bincount(features, decrease[split_nodes] * shares, self.n_features)
        divisor = totals.sum() if normalize and totals.any() else 1.0
        return totals / divisor

    def _credits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the node, the feature and the share of each credit that a feature gets for a split's gain.

        An oblique test's gain is shared by how far each term moves its sum. Without `spreads`, the leading one has all.
        """
        split_nodes = np.flatnonzero(self.feature >= 0)
        shares = np.ones(len(split_nodes))
        if self.spreads is None:
            return split_nodes, self.feature[split_nodes], shares
        term_nodes, terms = self.splits.oblique_terms()
        features, categories, weights, centres = terms.T
        features = features.astype(np.intp)
        indicator_spreads = 2 * centres.clip(0, 1) * (1 - centres.clip(0, 1))  # An indicator's centre is its share.
        sizes = np.abs(weights) * np.where(categories < 0, self.spreads[features], indicator_spreads)
        node_sizes = np.bincount(term_nodes, sizes, self.node_count)
        is_shared = np.isfinite(node_sizes) & (node_sizes > 0)
        shares[is_shared[split_nodes]] = 0.0
        term_shares = np.divide(sizes, node_sizes[term_nodes], out=np.zeros(len(sizes)), where=is_shared[term_nodes])
        all_features = np.append(self.feature[split_nodes], features)
        return np.append(split_nodes, term_nodes), all_features, np.append(shares, term_shares)

    def depths(self) -> np.ndarray:
        topology = Topology(first_child=self.splits.link, n_children=self.splits.child_counts())
        topology.result = np.zeros(self.node_count, np.int32)
        find_depths(topology)
        return topology.result

    def paths_to(self, ends: np.ndarray) -> sparse.csr_matrix:
        """Return an indicator matrix with a row for each of `ends`, which marks the nodes from the root down to it."""
        parents = self.parents()
        starts = np.append(0, np.cumsum(self.depths()[ends] + 1))
        path_nodes = np.empty(starts[-1], np.intp)
        # Fill all the paths at once, each from its end back to the root.
        current = ends
        position = starts[1:] - 1
        while len(current):
            path_nodes[position] = current
            has_parent = current > 0
            position = position[has_parent] - 1
            current = parents[current[has_parent]]
        return as_csr((np.ones_like(path_nodes), path_nodes, starts), shape=(len(starts) - 1, self.node_count))

    def parents(self) -> np.ndarray:
        """Return each node's parent, which is -1 for the root."""
        first_child, n_children = self.children.T
        split_nodes = np.flatnonzero(n_children)
        in_child_order = split_nodes[np.argsort(first_child[split_nodes])]
        return np.append(-1, np.repeat(in_child_order, n_children[in_child_order]))


def joined(trees: Sequence[FlatTree]) -> tuple[FlatTree, np.ndarray]:
    """Concatenate binary regression trees, as if one tree had many roots.

    Return that, and an array of the node at which each tree starts, followed by the total number of nodes.
    """
    n_nodes = np.array([tree.node_count for tree in trees])
    n_leaves = (n_nodes + 1) // 2
    node_starts = np.append(0, np.cumsum(n_nodes))
    leaf_starts = np.cumsum(n_leaves) - n_leaves

    # The last field, `details`, is taken from the first tree, since pooled trees share it. The others go by node.
    node_fields = map(np.concatenate, zip(*(tree.splits[:-1] for tree in trees), strict=True))
    splits = Splits._make([*node_fields, trees[0].splits.details])
    child_shift = np.repeat(node_starts[:-1], n_nodes)
    leaf_shift = np.repeat(-leaf_starts, n_nodes)  # A leaf's link is ~index, which falls as the index rises.
    splits.link[:] += np.where(splits.link >= 0, child_shift, leaf_shift)

    leaf_fields = map(np.concatenate, zip(*(tree.leaves for tree in trees), strict=True))
    return replace(trees[0], splits=splits, leaves=Leaves(*leaf_fields)), node_starts
