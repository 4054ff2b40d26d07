"""Oblique trees and forests: a test may cut a weighted sum of several columns."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from jitree.estimators.base import Classifier, Model, Regressor
from jitree.estimators.forest_base import ClassifierForest, Forest, RegressorForest
from jitree.estimators.parameters import (
    CLASS_CONSTRAINTS,
    REGRESSION_CONSTRAINTS,
    SIZE_CONSTRAINTS,
    SizeLimits,
    at_least,
)
from jitree.estimators.tree_base import SingleTree
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import LinearTests, RandomTests, resolve
from jitree.growing.limits import UNLIMITED
from jitree.growing.training import Training
from jitree.model.bootstrap import Bootstrap
from jitree.model.flat_tree import FlatTree

_TERMS = {"max_terms": [Interval(Integral, 2, 1000, closed="both")]}
_TREE_CONSTRAINTS = SIZE_CONSTRAINTS | _TERMS | {"regularization": [Interval(Real, 1e-12, 1e12, closed="both")]}
_FOREST_CONSTRAINTS = SIZE_CONSTRAINTS | _TERMS | {"n_projections": [at_least(1), None]}


class _Dense(Model):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class _ObliqueTree(SizeLimits, _Dense, SingleTree):
    max_terms: int = 20
    regularization: float = 0.05

    def _grow(self, training: Training, seed: int) -> FlatTree:
        available = int(np.maximum(training.schema.n_categories, 1).sum())
        tests = LinearTests(min(self.max_terms, available), float(self.regularization))
        settings = replace(resolve(vars(self), training), oblique=tests)
        return BinaryLearner(training, settings, None, self._n_threads, self.verbose).grow_one(seed)


@dataclass(kw_only=True, eq=False, repr=False)
class ObliqueTreeClassifier(Classifier, _ObliqueTree):
    """A tree that fits a linear model at each node and cuts its score exactly, unless one column does as well.

    max_terms : int
        The most terms in a test. A term is a numeric column or one category; those most correlated with the target in
        the node are taken.
    regularization : float
        The ridge penalty on the weights of the standardised terms, beside the node's mean loss.

    The size limits, pruning and other parameters are those of `DecisionTreeClassifier`.
    """

    criterion: str = "gini"
    class_weight: Any = None
    confidence: float = 0.25

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        SingleTree._parameter_constraints | _TREE_CONSTRAINTS | CLASS_CONSTRAINTS
    )


@dataclass(kw_only=True, eq=False, repr=False)
class ObliqueTreeRegressor(Regressor, _ObliqueTree):
    """An oblique regression tree. Its leaves are constants, and its parameters those of `ObliqueTreeClassifier`."""

    criterion: str = "squared_error"

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        SingleTree._parameter_constraints | _TREE_CONSTRAINTS | REGRESSION_CONSTRAINTS
    )


@dataclass(kw_only=True, eq=False, repr=False)
class _ObliqueForest(SizeLimits, _Dense, Forest):
    n_projections: int | None = None
    max_terms: int = 3

    def _grow(self, training: Training, bootstrap: Bootstrap | None, seeds: np.ndarray) -> list[FlatTree]:
        settings = resolve(vars(self), training, in_forest=True)
        n_projections = min(self.n_projections or int(3 * training.schema.n_columns**0.5), UNLIMITED)
        settings = replace(settings, oblique=RandomTests(self.max_terms, n_projections))
        return BinaryLearner(training, settings, bootstrap, self._n_threads, self.verbose).grow(seeds)


@dataclass(kw_only=True, eq=False, repr=False)
class ObliqueForestClassifier(ClassifierForest, _ObliqueForest):
    """A random forest whose nodes try sparse random projections beside their `max_features` columns.

    n_projections : int or None
        How many each node tries; None is three times the square root of the number of columns. Each is cut exactly.
    max_terms : int
        A projection gives random weights to between 2 and this many columns, each standardised in the node.

    The other parameters are those of `RandomForestClassifier`.
    """

    max_features: int | float | str | None = "sqrt"

    _parameter_constraints: ClassVar[dict[str, Any]] = ClassifierForest._parameter_constraints | _FOREST_CONSTRAINTS

    def _tree_class(self) -> type[SingleTree]:
        return ObliqueTreeClassifier


@dataclass(kw_only=True, eq=False, repr=False)
class ObliqueForestRegressor(RegressorForest, _ObliqueForest):
    """An oblique forest for regression, with the parameters of `ObliqueForestClassifier`."""

    max_features: int | float | str | None = 1.0

    _parameter_constraints: ClassVar[dict[str, Any]] = RegressorForest._parameter_constraints | _FOREST_CONSTRAINTS

    def _tree_class(self) -> type[SingleTree]:
        return ObliqueTreeRegressor
