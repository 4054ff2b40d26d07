"""What every kind of single tree shares. A family supplies `_grow`."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from jitree._progress import notices
from jitree.data.limits import warn
from jitree.estimators.base import NOT_METADATA, Model, draw_seeds, node_indicator
from jitree.estimators.parameters import NOT_NEGATIVE, at_least
from jitree.growing.limits import feature_count
from jitree.growing.pruning.complexity import by_alpha, by_best_subtree, by_cross_validation, weakest_links
from jitree.growing.pruning.error_based import by_estimated_errors
from jitree.growing.pruning.outcome import Pruned
from jitree.growing.pruning.validation import by_validation, folds, hold_out
from jitree.growing.training import Training
from jitree.model.flat_tree import FlatTree
from jitree.model.tree import Tree, public_tree

VALIDATING = ("pre", "reduced_error", "cost_complexity")


@dataclass(kw_only=True, eq=False, repr=False)
class SingleTree(Model, metaclass=ABCMeta):
    ccp_alpha: float = 0.0
    pruning: str | None = None
    validation_fraction: float = 0.25
    cv: Any = 10

    _parameter_constraints: ClassVar[dict[str, Any]] = Model._parameter_constraints | {
        "ccp_alpha": [NOT_NEGATIVE],
        "pruning": [StrOptions({*VALIDATING, "error_based"}), None],
        "validation_fraction": [Interval(Real, 0.0, 1.0, closed="neither")],
        "cv": [at_least(2), HasMethods(["split", "get_n_splits"]), list],
        "confidence": [Interval(Real, 0.0, 0.5, closed="right")],
    }
    __metadata_request__fit = NOT_METADATA

    @abstractmethod
    def _grow(self, training: Training, seed: int) -> FlatTree:
        """The unpruned tree."""

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.pruning == "error_based" and not self._classifies:
            raise ValueError("pruning='error_based' counts wrong classes, so it is for classifiers only.")

    def _read_validation(self, training: Training, X: Any, y: Any, sample_weight: Any) -> Training | None:
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            raise ValueError("Validation rows need both X_val and y_val.")
        if self.pruning not in VALIDATING:
            warn(f"X_val and y_val are not used with pruning={self.pruning!r}; they serve {', '.join(VALIDATING)}.")
            return None
        try:
            X = training.schema.encode(X, type(self).__name__)
            y = training.target.encode(y, X.shape[0])
            weights = self._weigh(training.target, y, sample_weight)
        except ValueError as error:
            raise ValueError(f"In the validation rows: {error}") from None
        if self._classifies and (y < 0).all():
            raise ValueError("y_val has none of the classes of y.")
        return training._replace(X=X, y=y, weights=weights)

    def _grow_and_prune(self, training: Training, validation: Training | None, seed: int) -> Pruned:
        if self.pruning is None:
            return Pruned(self._grow(training, seed))
        if self.pruning == "error_based":
            if training.y.shape[1] > 1:
                raise ValueError("pruning='error_based' does not support multiple outputs.")
            options = getattr(self, "confidence", 0.25), getattr(self, "subtree_raising", False)
            return by_estimated_errors(self._grow(training, seed), training, *options)
        if self.pruning == "cost_complexity" and validation is None:
            parts = ((self._grow(kept, seed), held) for kept, held in folds(training, self.cv, seed))
            return by_cross_validation(self._grow(training, seed), parts)
        if validation is None:
            training, validation = hold_out(training, self.validation_fraction, seed)
        if self.pruning == "cost_complexity":
            return by_best_subtree(self._grow(training, seed), validation)
        return by_validation(self._grow(training, seed), validation, top_down=self.pruning == "pre")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Grow the tree, prune it as `pruning` says, and then by `ccp_alpha`.

        Validation rows take the place of `validation_fraction` and `cv`. `check_input` is accepted as in scikit-learn,
        but input is always checked.
        """
        with notices(self.verbose):
            training = self._read(X, y, sample_weight)
            validation = self._read_validation(training, X_val, y_val, sample_weight_val)
            pruned = self._grow_and_prune(training, validation, int(draw_seeds(self.random_state, 1)[0]))
            if self.ccp_alpha:
                further = by_alpha(pruned.tree, self.ccp_alpha)
                pruned = further if self.pruning is None else pruned._replace(tree=further.tree)
        self._adopt(training.schema, training.target, [pruned.tree], **pruned.attributes(training.schema))
        return self

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """`ccp_alphas`, at which the tree loses each weakest link, and `impurities`, its leaves' total after that."""
        tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._ensemble.trees[0]
        with notices(self.verbose):
            path = weakest_links(tree)
        return Bunch(ccp_alphas=path.alpha, impurities=path.risk)

    @property
    def tree_(self) -> Tree:
        check_is_fitted(self)
        return public_tree(self._ensemble.trees[0], self._schema)

    @property
    def max_features_(self) -> int:
        return feature_count(getattr(self, "max_features", None), self.tree_.n_features)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node at which each row ends. A row that a missing value shares out follows the heaviest branch."""
        return self._ends(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """A sparse matrix, rows by nodes, that marks the nodes on each row's path."""
        return node_indicator(self._ensemble.trees[0], self.apply(X))

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves
