"""`save` and `load`: one file of data, never of code. docs/model-files.md describes it."""

import os
import zlib
from typing import Any

from sklearn.utils.validation import check_is_fitted

import jitree
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.data.values import DAMAGE
from jitree.estimators.base import Model
from jitree.estimators.forest_base import Forest
from jitree.model.leafmates import check_rows
from jitree.storage import checks, container
from jitree.storage.atomic import replacing
from jitree.storage.state import NewerFormatError, restore, state_of


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file. An existing file is replaced only once the new one is whole."""
    if not isinstance(model, Model) or not model._is_public():
        hint = " Convert it with jitree.from_sklearn." if type(model).__module__.startswith("sklearn.") else ""
        raise TypeError(f"save takes one of jitree's own estimators, not a {type(model).__qualname__}.{hint}")
    check_is_fitted(model)
    _check(model)  # better to hear of it now than when the file is needed
    content = container.to_bytes({"estimator": type(model).__name__} | state_of(model, for_file=True))
    with replacing(path) as file:
        file.write(content)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote. A cut, damaged, oversized or newer file raises ValueError."""
    with open(path, "rb") as file:
        try:
            return _model(container.read_state(file))
        except NewerFormatError:
            raise
        except (*DAMAGE, MemoryError, SyntaxError, zlib.error) as error:
            cause = error if type(error) is ValueError else repr(error)
            raise ValueError(f"{os.fspath(path)} is not a sound jitree model file: {cause}.") from None


def _model(state: dict[str, Any]) -> Model:
    name = state["estimator"]
    if name not in jitree.__all__:
        raise NewerFormatError(f"it is a {name!r}")
    kind = getattr(jitree, name)
    checks.require(isinstance(kind, type) and issubclass(kind, Model), f"{name} is not an estimator")
    model = kind()
    hidden = {*dir(kind), "_schema", "_target", "_ensemble"}
    checks.require(not hidden.intersection(state["attributes"]), "an attribute has a reserved name")
    restore(model, state, from_file=True)
    _check(model)
    return model


def _check(model: Model) -> None:
    model._validate_params()
    schema, target, trees = model._schema, model._target, model._ensemble.trees
    checks.require(isinstance(schema, Schema) and isinstance(target, Target), "the columns are not described")
    checks.require((target.classes is not None) == model._classifies, "the target does not fit the estimator")
    checks.check_trees(trees, schema, model._classifies)
    if isinstance(model, Forest):
        checks.check_samples(model._seeds, len(trees), model._n_rows, model._bootstrap)
        if (kept := getattr(model, "_leaf_rows", None)) is not None:
            check_rows(kept, model._ensemble)
    else:
        checks.require(len(trees) == 1, "a single tree has several")
