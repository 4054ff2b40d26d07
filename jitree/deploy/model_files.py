"""`save` and `load`, for model files, which hold data and never code. docs/model-files.md describes the format."""

import os
import zlib
from copy import copy
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import jitree
from jitree._cached import cached_property
from jitree._hints import FilePath
from jitree.data.values import DAMAGE
from jitree.estimators.boosting_base import BoostedTrees
from jitree.estimators.custom_loss import without_function
from jitree.estimators.forest_base import Forest
from jitree.estimators.imputer import ForestImputer
from jitree.estimators.isolation import IsolationForest
from jitree.estimators.storable import Storable, contents, is_public, parameter_names, restore
from jitree.estimators.survival import RandomSurvivalForest
from jitree.model.fitted import FittedModel, ModelLike, advice_for, fitted, sklearn_namesake
from jitree.model.imputation import Imputation
from jitree.model.wrappers import opened
from jitree.storage import container
from jitree.storage.atomic import replacing
from jitree.storage.checks import check_model
from jitree.storage.imputations import check_imputation
from jitree.storage.require import require
from jitree.storage.state import Contents, NewerFormatError, contents_of, state_of


def save(model: ModelLike | ForestImputer, path: FilePath) -> None:
    """Write a fitted estimator to one small file, which holds data and never code.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
    path : path
        An existing file is replaced only once the new one is whole.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.save(forest, "tennis.jitree")
    """
    inside = opened(model)
    if inside.transformers:
        raise TypeError(f"save cannot include a pipeline's {inside.transformer_names}. Use pickle or joblib.")
    model = inside.estimator
    if not isinstance(model, Storable) or not is_public(type(model)):
        remedy = "" if sklearn_namesake(model) else " To keep it whole, use pickle or joblib."
        name = type(model).__qualname__
        raise TypeError(f"save takes one of jitree's own estimators, not a {name}.{advice_for(model)}{remedy}")
    checked = _checked_contents(without_function(model))  # It is better to hear of a fault now than at loading.
    content = container.to_bytes({"estimator": type(model).__name__} | state_of(checked, for_file=True))
    with replacing(path) as file:
        file.write(content)


def load(path: FilePath) -> Any:
    """Read an estimator that `save` wrote, in this release or any earlier one.

    A cut, damaged, oversized or newer file raises ValueError.

    Parameters
    ----------
    path : path
        The file.

    Returns
    -------
    estimator
        Of the class that was saved, fitted.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.save(forest, "tennis.jitree")
    >>> jitree.load("tennis.jitree")
    RandomForestClassifier(random_state=0)
    """
    with open(path, "rb") as file:
        try:
            return _estimator_from(container.read_state(file))
        except NewerFormatError:
            raise
        except (*DAMAGE, MemoryError, SyntaxError, zlib.error) as error:
            cause = error if type(error) is ValueError else repr(error)
            raise ValueError(f"{os.fspath(path)} is not a sound jitree model file: {cause}.") from None


def _reserved_names(kind: type) -> set[str]:
    """Return the names that a stored attribute must not replace: the model's, and the class's own.

    Cached properties are not among them, since their values may be stored.
    """
    class_names = {name for name in dir(kind) if not isinstance(getattr(kind, name, None), cached_property)}
    return {"_model", *class_names}


def _estimator_from(state: dict[str, Any]) -> Storable:
    """Make the estimator that a file's state describes, and check it."""
    name = state["estimator"]
    if name not in jitree.__all__:
        raise NewerFormatError(f"it is a {name!r}")
    kind = getattr(jitree, name)
    require(isinstance(kind, type) and issubclass(kind, Storable), f"{name} is not an estimator")
    stored = contents_of(state, parameter_names(kind), from_file=True)
    require(_reserved_names(kind).isdisjoint(stored.attributes), "an attribute has a reserved name")
    estimator = kind()
    restore(estimator, stored)
    _checked_contents(estimator)
    return estimator


def _checked_contents(estimator: Any) -> Contents:
    """Return what a file would hold of the estimator. Raise if its parameters or its model are not sound."""
    estimator = copy(estimator)  # A refit on another thread cannot change the copy.
    check_is_fitted(estimator)
    estimator._validate_params()
    stored = contents(estimator)
    is_imputer = isinstance(estimator, ForestImputer)
    require(isinstance(stored.model, Imputation) == is_imputer, "the trees do not fit the estimator")
    if isinstance(stored.model, Imputation):
        check_imputation(stored.model)
    else:
        _check_model_suits(fitted(estimator, "save"), estimator)
    return stored


def _check_model_suits(model: FittedModel, estimator: Any) -> None:
    """Check that the model is sound, and is of the kind that this estimator fits."""
    check_model(model)
    require(model.classifies == is_classifier(estimator), "the target does not fit the estimator")
    require(
        model.target.is_survival == isinstance(estimator, RandomSurvivalForest), "the target does not fit the estimator"
    )
    require(model.leaf_rows is not None or not model.target.is_survival, "a survival forest lacks its rows")
    require(model.is_forest == isinstance(estimator, Forest), "the trees do not fit the estimator")
    require(model.is_boosted == isinstance(estimator, BoostedTrees), "the trees do not fit the estimator")
    require(model.finds_outliers == isinstance(estimator, IsolationForest), "the trees do not fit the estimator")
    require(model.has_margins == (model.is_boosted or model.finds_outliers), "the trees do not fit the estimator")
