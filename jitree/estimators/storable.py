"""Pickling, copying and saving, for every estimator."""

from dataclasses import fields
from typing import Any

import jitree
from jitree.estimators.sklearn_bases import BaseEstimator
from jitree.storage.state import Contents, contents_of, state_of


def is_public(kind: type) -> bool:
    return kind.__name__ in jitree.__all__ and getattr(jitree, kind.__name__) is kind


class Storable(BaseEstimator):
    """An estimator whose fitted state is one immutable value, `_model`, and some attributes beside it."""

    def _described(self, model: Any) -> dict[str, Any]:
        """`_model`, and the fitted attributes that follow from it. These are never stored."""
        schema = model.schema
        described = {"_model": model, "n_features_in_": schema.n_columns}
        if schema.feature_names is not None:
            described["feature_names_in_"] = schema.feature_names
        return described

    def _adopt(self, model: Any, **attributes: Any) -> None:
        """Become the fitted model, in one step, so that a fit that fails earlier changes nothing."""
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | attributes | self._described(model)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle names the class as users do, so that it outlives any move of the class's module."""
        if is_public(type(self)):
            return jitree._blank, (type(self).__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(contents(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore(self, contents_of(state, parameter_names(self)))

    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin


def contents(estimator: Any) -> Contents:
    """What must be stored of an estimator."""
    rest = vars(estimator).copy()
    model = rest.get("_model")
    parameters = {field.name: rest.pop(field.name) for field in fields(estimator) if field.name in rest}
    derived = estimator._described(model) if model else ()
    return Contents(parameters, {name: value for name, value in rest.items() if name not in derived}, model)


def parameter_names(estimator: Any) -> set[str]:
    return {field.name for field in fields(estimator)}


def restore(estimator: Any, stored: Contents) -> None:
    """Fill a blank estimator. A parameter that the stored model lacks, because it is older, takes its default."""
    defaults = {field.name: getattr(estimator, field.name, None) for field in fields(estimator)}
    vars(estimator).update(defaults | stored.parameters)
    if stored.model:
        estimator._adopt(stored.model)
    vars(estimator).update(stored.attributes)
