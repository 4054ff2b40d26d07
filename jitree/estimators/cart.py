"""CART: binary trees."""

from dataclasses import dataclass
from typing import Any, ClassVar

from sklearn.utils._param_validation import StrOptions

from jitree.estimators.base import Classifier, Regressor
from jitree.estimators.parameters import CART_CONSTRAINTS, CLASS_CONSTRAINTS, REGRESSION_CONSTRAINTS, CartOptions
from jitree.estimators.tree_base import SingleTree
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import resolve
from jitree.growing.training import Training
from jitree.model.flat_tree import FlatTree


@dataclass(kw_only=True, eq=False, repr=False)
class _Cart(CartOptions, SingleTree):
    splitter: str = "best"

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        SingleTree._parameter_constraints | CART_CONSTRAINTS | {"splitter": [StrOptions({"best", "random"})]}
    )

    def _grow(self, training: Training, seed: int) -> FlatTree:
        return BinaryLearner(training, resolve(vars(self), training), None, self._n_threads, self.verbose).grow_one(
            seed
        )


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(Classifier, _Cart):
    """A CART classification tree with exact splits.

    It takes scikit-learn's parameters with their meanings and defaults, and these:

    categorical_features : "from_dtype", "all", names, indices or a mask
        The columns to treat as categories.
    categorical_split : "subset" or "one_vs_rest"
        Whether a test sends any set of categories left, or just one.
    missing : "learned" or "surrogate"
        Whether each split learns a side for missing values, or falls back on other columns as rpart does.
    max_bins : int or None
        Cut only between this many quantile bins of each column. None tries every cut.
    pruning : None, "pre", "reduced_error", "cost_complexity" or "error_based"
        How to prune, using `validation_fraction`, `cv` or the validation rows given to `fit`.
    confidence : float
        For error-based pruning; lower prunes more.
    n_jobs : int or None
        The number of threads; None is all of Numba's. It never changes the result.
    verbose : int or None
        None shows a bar on long work in a terminal or notebook, 0 is silent, and more always shows it.
    """

    criterion: str = "gini"
    class_weight: Any = None
    confidence: float = 0.25

    _parameter_constraints: ClassVar[dict[str, Any]] = _Cart._parameter_constraints | CLASS_CONSTRAINTS


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(Regressor, _Cart):
    """A CART regression tree with exact splits. It adds to scikit-learn's parameters as the classifier does."""

    criterion: str = "squared_error"

    _parameter_constraints: ClassVar[dict[str, Any]] = _Cart._parameter_constraints | REGRESSION_CONSTRAINTS


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeClassifier(DecisionTreeClassifier):
    """One of `ExtraTreesClassifier`'s trees: the best of one random cut in each of a sample of the columns."""

    splitter: str = "random"
    max_features: int | float | str | None = "sqrt"


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeRegressor(DecisionTreeRegressor):
    """One of `ExtraTreesRegressor`'s trees: the best of one random cut in each column."""

    splitter: str = "random"
    max_features: int | float | str | None = 1.0
