"""`Tree`: what users see of a `FlatTree`. Stored pickles name this module."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from jitree._cached import cached_property
from jitree.criteria import criterion_named
from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import NodeTest, Surrogate, Term


class Tree:
    """A fitted tree as flat arrays, with one entry for each node.

    Get one from an estimator's ``tree_``; the constructor is for pickles. Node 0 is the root, and a node's children are
    adjacent and come after it. The arrays are read-only; copy one to edit it.

    Attributes
    ----------
    feature : ndarray of shape (node_count,)
        The column that each node tests (an oblique test's leading one); -2 at a leaf. A node may test a part of a
        date, such as its time of day, and ``test(node).feature`` then says which.
    threshold : ndarray of shape (node_count,)
        ``x <= threshold`` goes left, where x is that column or part; NaN for a test on categories, -2 at a leaf.
    node_count : int
        The number of nodes, leaves included.
    n_leaves : int
        The number of leaves.
    n_features : int
        The number of columns in the training table.
    n_outputs : int
        The number of targets.
    n_classes : ndarray of shape (n_outputs,)
        The number of classes in each output; ones for regression.
    max_n_classes : int
        The most classes in any output.

    See Also
    --------
    export_text : The same tree in words.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("regression_10")
    >>> tree = jitree.DecisionTreeRegressor(max_depth=1).fit(X, y).tree_
    >>> tree.threshold.tolist(), tree.n_node_samples.tolist()
    ([6.5, -2.0, -2.0], [10, 6, 4])
    """

    def __init__(self, *stored: Any) -> None:
        splits, leaves, n_features, n_classes, criterion, *optional = stored  # `recorded`, and perhaps `spreads`
        flat = FlatTree(splits, leaves, n_features, n_classes, criterion_named(criterion), *optional)
        self._flat = flat
        self._stored = stored
        self._features: FeatureMap | None = None  # It names the categories. The oldest pickles have none.
        self.feature = _read_only(flat.feature)
        self.threshold = _read_only(flat.threshold)
        self.n_classes = _read_only(flat.n_classes)
        self.node_count = flat.node_count
        self.n_leaves = flat.n_leaves
        self.n_features = flat.n_features
        self.n_outputs = flat.n_outputs
        self.max_n_classes = flat.max_n_classes

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and name in dir(self):
            raise AttributeError(f"A fitted tree is read-only, so {name} cannot be set. To cut it back, use pruning.")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        features = self._features
        return Tree, self._stored, features and features.inputs.to_state() | {"features": features.to_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._describe(FeatureMap.from_state(Schema.from_state(state), state.get("features")))

    def _describe(self, features: FeatureMap) -> None:
        """Users know a feature by the position of its column in their table."""
        self._features = features
        if not features.is_identity:
            columns = np.where(self.feature < 0, self.feature, features.first_sources[np.maximum(self.feature, 0)])
            vars(self).update(feature=_read_only(columns.astype(np.int32)), n_features=features.inputs.n_columns)

    def __repr__(self) -> str:
        return f"Tree(node_count={self.node_count}, n_leaves={self.n_leaves})"

    def test(self, node: int | np.integer) -> NodeTest | None:
        """The test that a node puts to a row.

        Parameters
        ----------
        node : int
            From 0 to ``node_count - 1``.

        Returns
        -------
        NodeTest or None
            With categories as they were in the table; None at a leaf.

        Examples
        --------
        >>> import jitree
        >>> X, y = jitree.datasets.load("play_tennis")
        >>> test = jitree.DecisionTreeClassifier().fit(X, y).tree_.test(0)
        >>> test.kind, X.columns[test.column], test.categories
        ('subset', 'outlook', ('overcast',))
        """
        if not isinstance(node, Integral) or not 0 <= node < self.node_count:
            raise ValueError(f"node must be a whole number from 0 to {self.node_count - 1}; got {node!r}.")
        if self.feature[node] < 0:
            return None
        test = self._flat.splits.test(int(node))
        return test if self._features is None else _in_users_terms(test, self._features)

    @cached_property
    def children(self) -> np.ndarray:
        """Each node's first child and number of children, shaped (nodes, 2); (-1, 0) at a leaf."""
        return _read_only(self._flat.children)

    @cached_property
    def children_left(self) -> np.ndarray:
        """Each node's left child; -1 at a leaf. Only binary trees have it."""
        if not np.isin(self.children[:, 1], (0, 2)).all():
            raise AttributeError("this tree has multiway splits; read `children` instead")
        return _read_only(self.children[:, 0].copy())

    @cached_property
    def children_right(self) -> np.ndarray:
        """Each node's right child; -1 at a leaf. Only binary trees have it."""
        return _read_only(np.where(self.children_left < 0, -1, self.children_left + 1))

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        """1 at the splits that send a missing value left. `test` tells of surrogates and shared rows too."""
        return _read_only(self._flat.splits.sends_missing_left().astype(np.uint8))

    @cached_property
    def value(self) -> np.ndarray:
        """Class shares, shaped (nodes, outputs, classes); for regression the prediction, (nodes, outputs, 1)."""
        return _read_only(self._flat.value)

    @cached_property
    def impurity(self) -> np.ndarray:
        """Each node's impurity, by the tree's criterion."""
        return _read_only(self._flat.impurity)

    @cached_property
    def n_node_samples(self) -> np.ndarray:
        """The number of distinct training rows at each node."""
        return _read_only(self._flat.n_node_samples)

    @cached_property
    def weighted_n_node_samples(self) -> np.ndarray:
        """The total weight of the training rows at each node."""
        return _read_only(self._flat.weighted_n_node_samples)

    @property
    def max_depth(self) -> int:
        """The most tests on any path from the root."""
        return self._flat.max_depth

    def compute_node_depths(self) -> np.ndarray:
        """Each node's depth.

        Returns
        -------
        ndarray of shape (node_count,)
            The root counts as 1, as in scikit-learn.
        """
        return self._flat.depths().astype(np.int64) + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """The weighted impurity that each column's splits remove.

        Parameters
        ----------
        normalize : bool, default=True
            Give each as a share of the total.

        Returns
        -------
        ndarray of shape (n_features,)
            In the order of the columns.
        """
        importances = self._flat.importances(normalize)
        return importances if self._features is None else self._features.credit(importances)


def _read_only(array: np.ndarray) -> np.ndarray:
    """Return a view that not even `setflags` can unlock. Kernels trust these arrays, and scorers keep copies."""
    return np.asarray(array.data.toreadonly())


def public_tree(flat: FlatTree, features: FeatureMap) -> Tree:
    tree = Tree(
        flat.splits, flat.leaves, flat.n_features, flat.n_classes, flat.criterion.name, flat.recorded, flat.spreads
    )
    tree._describe(features)
    return tree


def _in_users_terms(test: NodeTest, features: FeatureMap) -> NodeTest:
    """Replace a test's category codes with the user's values, and its features with their columns and names."""
    schema = features.schema

    def column_of(feature: int) -> int:
        return features[feature].sources[0]

    def decode(column: int, codes: tuple[int, ...]) -> tuple[Any, ...]:
        categories = schema.columns[column].categories
        return tuple(categories[code] for code in codes if code < len(categories))  # The unseen code has no value.

    def decode_term(term: Term) -> Term:
        category = None if term.category is None else schema.columns[term.column].decode(term.category)
        return term._replace(column=column_of(term.column), category=category, feature=schema.names[term.column])

    def decode_surrogate(surrogate: Surrogate) -> Surrogate:
        column = surrogate.column
        left, right = decode(column, surrogate.left), decode(column, surrogate.right)
        return surrogate._replace(column=column_of(column), left=left, right=right, feature=schema.names[column])

    return replace(
        test,
        column=column_of(test.column),
        feature=schema.names[test.column],
        categories=decode(test.column, test.categories),
        terms=tuple(map(decode_term, test.terms)),
        surrogates=tuple(map(decode_surrogate, test.surrogates)),
    )
