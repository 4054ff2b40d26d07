"""What all ensembles share: each is a sequence of trees, and a row has a path in every one."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jitree._hints import TableLike
from jitree.estimators.base import Model, adopt
from jitree.estimators.cart import DecisionTreeRegressor
from jitree.estimators.tree_base import SingleTree
from jitree.model.fitted import FittedModel

# The default metadata request of a `fit` that takes `groups`. False means "do not route it here". With no default,
# scikit-learn's metadata routing would raise whenever a user passed groups that were meant for a splitter.
OWN_GROUPS: dict[str, Any] = {"groups": False}


class MarginTrees(Sequence[DecisionTreeRegressor]):
    """The trees of a boosted model or an isolation forest, as regression trees of what each adds to the margins.

    There may be thousands, so each estimator is made only when it is asked for.
    """

    def __init__(self, model: FittedModel) -> None:
        self._model = model

    def __len__(self) -> int:
        return len(self._model.trees)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]  # This resolves slices and negative indices, and raises IndexError.
        if isinstance(chosen, range):
            return [self[position] for position in chosen]
        return adopt(DecisionTreeRegressor(), self._model.member(chosen))

    def __repr__(self) -> str:
        return f"<{len(self):,} regression trees>"


class ManyTrees(Model):
    """An ensemble, which can be indexed and iterated like a list of its trees."""

    @property
    @abstractmethod
    def estimators_(self) -> Sequence[SingleTree]: ...

    def __len__(self) -> int:
        return len(self._fitted().trees)

    def __bool__(self) -> bool:
        return True  # Otherwise Python would ask `__len__`, which raises before a fit.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[SingleTree]:
        return iter(self.estimators_)

    def apply(self, X: TableLike) -> np.ndarray:
        """The node at which each row ends in each tree.

        Parameters
        ----------
        X : as in `predict`
            The rows.

        Returns
        -------
        ndarray of shape (rows, trees)
            Positions in the arrays of each tree's ``tree_``.
        """
        model = self._fitted()
        return model.ends(model.encode(X))

    def decision_path(self, X: TableLike) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The nodes on each row's path in every tree.

        Parameters
        ----------
        X : as in `predict`
            The rows.

        Returns
        -------
        indicator : sparse matrix of shape (rows, nodes of all the trees)
            1 where the row passes through the node.
        starts : ndarray of shape (trees + 1,)
            The column at which each tree's nodes start, and then their total.
        """
        model = self._fitted()
        end_nodes = model.ends(model.encode(X))  # (rows, trees)
        paths = [tree.view().paths_to(ends) for tree, ends in zip(model.trees, end_nodes.T, strict=True)]
        node_counts = [path.shape[1] for path in paths]
        return sparse.hstack(paths, format="csr"), np.cumsum([0, *node_counts])
