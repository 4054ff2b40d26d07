"""Random forests and extra trees."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from jitree.estimators.cart import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from jitree.estimators.forest_base import ClassifierForest, Forest, RegressorForest
from jitree.estimators.multiway import FAMILIES, refuse_cart_options
from jitree.estimators.parameters import CART_CONSTRAINTS, CartOptions
from jitree.estimators.tree_base import SingleTree
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import resolve
from jitree.growing.multiway.learner import grow_multiway
from jitree.growing.training import Training
from jitree.model.bootstrap import Bootstrap
from jitree.model.flat_tree import FlatTree


@dataclass(kw_only=True, eq=False, repr=False)
class _CartForest(CartOptions, Forest):
    _splitter: ClassVar[str] = "best"

    def _grow(self, training: Training, bootstrap: Bootstrap | None, seeds: np.ndarray) -> list[FlatTree]:
        settings = resolve(vars(self) | {"splitter": self._splitter}, training, in_forest=True)
        return BinaryLearner(training, settings, bootstrap, self._n_threads, self.verbose).grow(seeds)


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(ClassifierForest, _CartForest):
    """A random forest of classification trees with exact splits.

    It takes scikit-learn's parameters with their meanings and defaults, those that `DecisionTreeClassifier` adds
    (apart from pruning), and these:

    algorithm : "cart", "id3" or "c45"
        The kind of tree. The last two bring their own criterion, and grow unpruned.
    voting : "soft" or "hard"
        Average the trees' probabilities, or count their votes.
    feature_sampling : "node" or "tree"
        Draw `max_features` columns at each node, or once for each tree.
    """

    max_features: int | float | str | None = "sqrt"
    algorithm: str = "cart"

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        ClassifierForest._parameter_constraints | CART_CONSTRAINTS | {"algorithm": [StrOptions({"cart", *FAMILIES})]}
    )

    def _tree_class(self) -> type[SingleTree]:
        return FAMILIES.get(self.algorithm, DecisionTreeClassifier)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = self.algorithm == "cart"
        return tags

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.algorithm in FAMILIES:
            refuse_cart_options(self)

    def _grow(self, training: Training, bootstrap: Bootstrap | None, seeds: np.ndarray) -> list[FlatTree]:
        if self.algorithm in FAMILIES:
            return grow_multiway(self.algorithm, vars(self), training, seeds, bootstrap, self._n_threads)
        return super()._grow(training, bootstrap, seeds)


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(RegressorForest, _CartForest):
    """A random forest of regression trees with exact splits.

    It takes scikit-learn's parameters with their meanings and defaults, those that `DecisionTreeRegressor` adds (apart
    from pruning), and `feature_sampling`. With `quantiles=True` it keeps what `predict_quantiles` needs.
    """

    max_features: int | float | str | None = 1.0

    _parameter_constraints: ClassVar[dict[str, Any]] = RegressorForest._parameter_constraints | CART_CONSTRAINTS

    def _tree_class(self) -> type[SingleTree]:
        return DecisionTreeRegressor


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesClassifier(ClassifierForest, _CartForest):
    """Extremely randomised trees: each node takes the best of one random cut in each of its columns."""

    max_features: int | float | str | None = "sqrt"
    bootstrap: bool = False

    _splitter: ClassVar[str] = "random"
    _parameter_constraints: ClassVar[dict[str, Any]] = ClassifierForest._parameter_constraints | CART_CONSTRAINTS

    def _tree_class(self) -> type[SingleTree]:
        return ExtraTreeClassifier


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesRegressor(RegressorForest, _CartForest):
    """Extremely randomised trees for regression."""

    max_features: int | float | str | None = 1.0
    bootstrap: bool = False

    _splitter: ClassVar[str] = "random"
    _parameter_constraints: ClassVar[dict[str, Any]] = RegressorForest._parameter_constraints | CART_CONSTRAINTS

    def _tree_class(self) -> type[SingleTree]:
        return ExtraTreeRegressor
