"""What forests and boosted trees share: each is a sequence of trees, and a row has a path in every one."""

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

# Where scikit-learn routes metadata, groups that are meant for a splitter must not be refused as unrequested.
OWN_GROUPS: dict[str, Any] = {"groups": False}


class MarginTrees(Sequence[DecisionTreeRegressor]):
    """Trees that add to a margin, as regression trees. There may be thousands, so each is made when it is asked for."""

    def __init__(self, model: FittedModel) -> None:
        self._model = model

    def __len__(self) -> int:
        return len(self._model.trees)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[position] for position in chosen]
        return adopt(DecisionTreeRegressor(), self._model.member(chosen))

    def __repr__(self) -> str:
        return f"<{len(self):,} regression trees>"


class ManyTrees(Model):
    @property
    @abstractmethod
    def estimators_(self) -> Sequence[SingleTree]: ...

    def __len__(self) -> int:
        return len(self._fitted().trees)

    def __bool__(self) -> bool:
        return True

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
        paths = [
            tree.view().paths_to(ends) for tree, ends in zip(model.trees, model.ends(model.encode(X)).T, strict=True)
        ]
        return sparse.hstack(paths, format="csr"), np.cumsum([0] + [path.shape[1] for path in paths])
