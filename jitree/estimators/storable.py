"""Pickling, copying and saving, for every estimator."""

from dataclasses import fields
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

import jitree
from jitree.data.overview import columns_table
from jitree.estimators.sklearn_bases import BaseEstimator
from jitree.storage.state import Contents, contents_of, state_of


def is_public(kind: type) -> bool:
    """Say whether this is one of jitree's own public classes, rather than a user's subclass."""
    return kind.__name__ in jitree.__all__ and getattr(jitree, kind.__name__) is kind


class Storable(BaseEstimator):
    """An estimator whose fitted state is one immutable value, `_model`, and some attributes beside it."""

    _model: Any

    def _derived_attributes(self, model: Any) -> dict[str, Any]:
        """Return `_model` and the fitted attributes that follow from it, which are rebuilt on loading, not stored."""
        schema = model.schema
        attributes = {"_model": model, "n_features_in_": schema.n_columns}
        if schema.feature_names is not None:
            attributes["feature_names_in_"] = schema.feature_names
        return attributes

    def _adopt(self, model: Any, **attributes: Any) -> None:
        """Take this model and these fitted attributes, in place of all those of any earlier fit.

        The change is one assignment, so a fit that fails before it changes nothing.
        """
        unfitted = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = unfitted | attributes | self._derived_attributes(model)

    @property
    def columns_(self) -> pd.DataFrame:
        """How each column of the training table is read: its ``type``, ``spelling``, ``features`` and ``reason``."""
        check_is_fitted(self)
        offset = getattr(self._model, "offset", None)  # An imputer holds another kind of model.
        return columns_table(self._model.features, offset.feature if offset else None)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle a public class by its public name, so that the pickle still loads if the class's module moves."""
        if is_public(type(self)):
            return jitree._blank, (type(self).__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(contents(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore(self, contents_of(state, parameter_names(self)))

    def __copy__(self) -> Any:
        """Share the fitted model. The default copy would rebuild it from `__getstate__`."""
        copied = object.__new__(type(self))
        copied.__dict__ = dict(vars(self))
        return copied


def contents(estimator: Any) -> Contents:
    """Return what must be stored of an estimator: its parameters, its own fitted attributes, and its model."""
    state = vars(estimator).copy()
    model = state.get("_model")
    parameters = {field.name: state.pop(field.name) for field in fields(estimator) if field.name in state}
    derived = estimator._derived_attributes(model) if model else ()
    attributes = {name: value for name, value in state.items() if name not in derived}
    return Contents(parameters, attributes, model)


def parameter_names(estimator: Any) -> set[str]:
    return {field.name for field in fields(estimator)}


def restore(estimator: Any, stored: Contents) -> None:
    """Fill a blank estimator. A parameter that the stored model lacks, because it is older, takes its default."""
    defaults = {field.name: getattr(estimator, field.name, None) for field in fields(estimator)}
    vars(estimator).update(defaults | stored.parameters)
    if stored.model:
        estimator._adopt(stored.model)
    vars(estimator).update(stored.attributes)
