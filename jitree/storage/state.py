"""An estimator's whole state as plain, versioned data, and the estimator restored from it."""

import dataclasses
import warnings
from functools import cached_property
from typing import Any

import numpy as np

from jitree import __version__
from jitree.criteria import criterion_named
from jitree.storage import plain, trees

FORMAT = 1

# `Model._adopt` sets these from the schema, the target and the trees.
_DERIVED = frozenset(
    ["_schema", "_target", "_ensemble", "n_features_in_", "n_outputs_", "feature_names_in_", "classes_", "n_classes_"]
)


class NewerFormatError(ValueError):
    """The model is sound, but a later release wrote it."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The model was stored by a newer jitree than this one ({__version__}): {what}. Upgrade jitree."
        )


def check_format(number: int) -> None:
    if number > FORMAT:
        raise NewerFormatError(f"it has format {number}, and this release reads up to {FORMAT}")
    if number < 1:
        raise ValueError(f"there is no format {number}")


def state_of(model: Any, for_file: bool = False) -> dict[str, Any]:
    """A file's state holds data only, and its trees are compacted. A pickle's may hold any object that a user gave."""
    names = {field.name for field in dataclasses.fields(model)}
    state: dict[str, Any] = {"format": FORMAT, "release": __version__, "parameters": {}, "attributes": {}}
    fitted = "_ensemble" in vars(model)
    for name, value in vars(model).copy().items():
        if (fitted and name in _DERIVED) or isinstance(getattr(type(model), name, None), cached_property):
            continue
        section = state["parameters" if name in names else "attributes"]
        try:
            section[name] = plain.encode(value, strict=for_file)
        except ValueError:
            if name == "oob_score":
                section[name] = True
            outcome = "is saved as True" if name in section else "takes its default" if name in names else "is left out"
            warnings.warn(
                f"A model file holds only data, so {name}={value!r} {outcome}. Predictions are not affected.",
                stacklevel=3,
            )
    if fitted:
        arrays = map(trees.arrays_of, model._ensemble.trees)
        state["schema"], state["target"] = plain.encode(model._schema, for_file), plain.encode(model._target, for_file)
        state["criteria"] = [tree.criterion.name for tree in model._ensemble.trees]
        state["trees"] = trees.joined(map(trees.compacted, arrays) if for_file else arrays)
    return state


def restore(model: Any, state: dict[str, Any], from_file: bool = False) -> None:
    """Fill a blank estimator. A parameter that the state lacks, because it is older, takes its default."""
    check_format(state["format"])
    fields = dataclasses.fields(model)
    if unknown := state["parameters"].keys() - {field.name for field in fields}:
        raise NewerFormatError(f"it has the parameters {sorted(unknown)}")
    vars(model).update({field.name: field.default for field in fields if field.default is not dataclasses.MISSING})
    vars(model).update({name: plain.decode(value) for name, value in state["parameters"].items()})
    attributes = {name: plain.decode(value) for name, value in state["attributes"].items()}
    if "trees" in state:
        schema, target, criteria = plain.decode(state["schema"]), plain.decode(state["target"]), state["criteria"]
        arrays = trees.parted(state["trees"], len(criteria))
        if target.n_outputs > len(state["trees"]["value_amount"]["values"]):
            raise ValueError("the trees have fewer values than the target has outputs")
        n_classes = np.array([len(labels) for labels in target.classes or ()] or [1] * target.n_outputs, np.intp)
        grown = [
            trees.tree_of(
                trees.expanded(each) if from_file else each, schema.n_columns, n_classes, criterion_named(criterion)
            )
            for each, criterion in zip(arrays, criteria, strict=True)
        ]
        model._adopt(schema, target, grown)
    vars(model).update(attributes)
