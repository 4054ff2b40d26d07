"""What every kind of single tree shares. A family supplies `_grow`."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import metadata_routing
from sklearn.utils.validation import check_is_fitted

from jitree._progress import notices
from jitree.estimators.base import Model, draw_seeds, node_indicator
from jitree.estimators.parameters import NOT_NEGATIVE
from jitree.growing.settings import feature_count
from jitree.growing.training import Training
from jitree.model.tree import Tree


@dataclass(kw_only=True, eq=False, repr=False)
class SingleTree(Model, metaclass=ABCMeta):
    ccp_alpha: float = 0.0

    _parameter_constraints: ClassVar[dict[str, Any]] = Model._parameter_constraints | {"ccp_alpha": [NOT_NEGATIVE]}
    __metadata_request__fit: ClassVar = {"check_input": metadata_routing.UNUSED}

    @abstractmethod
    def _grow(self, training: Training, seed: int) -> Tree:
        """The unpruned tree."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. `check_input` is accepted as in scikit-learn, but input is always checked."""
        with notices(self.verbose):
            training = self._read(X, y, sample_weight)
            tree = self._grow(training, int(draw_seeds(self.random_state, 1)[0]))
        self._adopt(training.schema, training.target, [tree])
        return self

    @property
    def tree_(self) -> Tree:
        check_is_fitted(self)
        return self._ensemble.trees[0]

    @property
    def max_features_(self) -> int:
        return feature_count(getattr(self, "max_features", None), self.tree_.n_features)

    def apply(self, X: Any) -> np.ndarray:
        """The node at which each row ends. A row that a missing value shares out follows the heaviest branch."""
        return self._ends(X)[:, 0]

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """A sparse matrix, rows by nodes, that marks the nodes on each row's path."""
        return node_indicator(self.tree_, self.apply(X))

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves
