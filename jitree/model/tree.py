"""`Tree`: what every algorithm fills, and what pruning, scoring, explaining and exporting read."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jitree.kernels import nodes
from jitree.kernels.structure import Family, find_depths
from jitree.model.splits import Splits
from jitree.model.statistics import Leaves, Statistics, derive

CLASS_CRITERIA = ("gini", "entropy")


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """A fitted tree as flat arrays, with one entry for each node. Node 0 is the root.

    The stable fields are `feature`, `threshold`, `children`, `value`, `impurity`, `n_node_samples`,
    `weighted_n_node_samples`, `node_count` and `max_depth`, and for binary trees `children_left` and `children_right`.
    """

    _splits: Splits
    _leaves: Leaves
    n_features: int
    n_classes: np.ndarray  # for each output; ones for regression
    _criterion: str  # gini, entropy, squared_error, poisson or absolute_error
    _recorded: Statistics | None = None  # only where the leaves do not imply them: medians, shared-out rows, bounds

    @classmethod
    def _from_statistics(
        cls, splits: Splits, statistics: Statistics, n_features: int, n_classes: np.ndarray, criterion: str
    ) -> "Tree":
        """A tree from every node's statistics. Any negative link marks a leaf."""
        leaf_nodes = np.flatnonzero(splits.link < 0)
        link = splits.link.copy()
        link[leaf_nodes] = ~np.arange(len(leaf_nodes))
        leaves = Leaves.of(statistics, leaf_nodes, criterion in CLASS_CRITERIA)
        return cls(splits._replace(link=link), leaves, n_features, n_classes, criterion, statistics)

    def _pruned(self, collapse: np.ndarray | None = None) -> tuple["Tree", np.ndarray]:
        """This tree in depth-first order, with the mask's nodes made leaves; and each node's old number."""
        splits, old = self._splits.renumbered(collapse)
        if self._recorded is None and (collapse is None or not collapse.any()):
            leaves = self._leaves.take(~self._splits.link[old[splits.link < 0]])
            return replace(self, _splits=splits, _leaves=leaves), old
        statistics = Statistics(*(field[old] for field in self._statistics))
        return self._from_statistics(splits, statistics, self.n_features, self.n_classes, self._criterion), old

    def _view(self) -> "Tree":
        """The same arrays with no cached statistics, so that looking at a forest's tree does not grow the forest."""
        return replace(self)

    @cached_property
    def _statistics(self) -> Statistics:
        shape = (self.n_outputs, self.max_n_classes)
        return self._recorded or derive(self._splits, self._leaves, shape, self._criterion)

    @cached_property
    def _shares_rows(self) -> bool:
        return self._recorded is not None and bool((self._splits.rule & nodes.SHARED).any())

    @cached_property
    def _nodes(self) -> nodes.Nodes:
        """The tree as kernels read it."""
        leaves = self._leaves
        struct = nodes.Nodes(**self._splits._asdict(), value_amount=leaves.value_amount)
        struct.value_start, struct.value_column = leaves.value_start, leaves.value_column
        if self._shares_rows:
            struct.weight = self.weighted_n_node_samples
        return struct

    def __reduce__(self) -> tuple[type, tuple]:
        return Tree, (self._splits, self._leaves, self.n_features, self.n_classes, self._criterion, self._recorded)

    def __repr__(self) -> str:
        return f"Tree(node_count={self.node_count}, n_leaves={self.n_leaves})"

    @property
    def feature(self) -> np.ndarray:
        """The column that each node tests (an oblique test's leading one); -2 at a leaf."""
        return self._splits.feature

    @property
    def threshold(self) -> np.ndarray:
        """`x <= threshold` goes left; NaN for a test on categories, -2 at a leaf."""
        return self._splits.threshold

    @cached_property
    def children(self) -> np.ndarray:
        """Each node's first child and number of children, which are adjacent; (-1, 0) at a leaf."""
        return np.column_stack([np.maximum(self._splits.link, -1), self._splits.child_counts()]).astype(np.intp)

    @cached_property
    def children_left(self) -> np.ndarray:
        if not np.isin(self.children[:, 1], (0, 2)).all():
            raise AttributeError("this tree has multiway splits; read `children` instead")
        return self.children[:, 0].copy()

    @cached_property
    def children_right(self) -> np.ndarray:
        return np.where(self.children_left < 0, -1, self.children_left + 1)

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        return ((self._splits.link >= 0) & (self._splits.rule & nodes.MISSING_RIGHT == 0)).astype(np.uint8)

    @property
    def value(self) -> np.ndarray:
        """Class shares, shaped (nodes, outputs, classes); for regression the prediction, (nodes, outputs, 1)."""
        return self._statistics.value

    @property
    def impurity(self) -> np.ndarray:
        return self._statistics.impurity

    @property
    def n_node_samples(self) -> np.ndarray:
        """The number of distinct training rows at each node."""
        return self._statistics.n_rows

    @property
    def weighted_n_node_samples(self) -> np.ndarray:
        return self._statistics.weight

    @property
    def node_count(self) -> int:
        return len(self._splits.link)

    @property
    def n_leaves(self) -> int:
        return len(self._leaves.weight)

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        return int(self.n_classes.max())

    @cached_property
    def max_depth(self) -> int:
        return int(self._depths().max())

    def compute_node_depths(self) -> np.ndarray:
        """Each node's depth, counting the root as 1, as scikit-learn does."""
        return self._depths().astype(np.int64) + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """The weighted impurity that each column's splits remove; with `normalize`, as a share of the total."""
        loss = self.weighted_n_node_samples / self.weighted_n_node_samples[0] * self.impurity
        decrease = loss - np.bincount(self._parents()[1:], loss[1:], self.node_count)
        splits = self.feature >= 0
        totals = np.bincount(self.feature[splits], np.maximum(decrease[splits], 0.0), self.n_features)
        return totals / ((totals.sum() if normalize else 0.0) or 1.0)

    def _depths(self) -> np.ndarray:
        family = Family(first_child=self._splits.link, n_children=self._splits.child_counts())
        family.result = np.zeros(self.node_count, np.int32)
        find_depths(family)
        return family.result

    def _parents(self) -> np.ndarray:
        """Each node's parent; -1 for the root."""
        first, count = self.children.T
        splits = np.flatnonzero(count)
        splits = splits[np.argsort(first[splits])]
        return np.append(-1, np.repeat(splits, count[splits]))
