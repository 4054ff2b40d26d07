"""What an estimator holds as plain, versioned data, and back."""

import warnings
from collections.abc import Set
from typing import Any, NamedTuple

from jitree import __version__
from jitree.criteria import criterion_named
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import NO_SAMPLING, FittedModel, Sampling
from jitree.model.notes import NO_NOTES, Notes
from jitree.storage import plain, trees

FORMAT = 1

# The format keeps these parts of a model among the attributes.
_SAMPLING, _LEAF_ROWS = ("_seeds", "_bootstrap", "_n_rows"), "_leaf_rows"
_NOTES = "_notes_"  # an earlier release keeps it as a fitted attribute, so the last underscore makes its refit drop it


class Contents(NamedTuple):
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # those that do not follow from the model, such as `oob_score_`
    model: FittedModel | None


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


def state_of(contents: Contents, for_file: bool = False) -> dict[str, Any]:
    """A file's state holds data only, and its trees are compacted. A pickle's may hold any object that a user gave."""
    parameters, attributes, model = contents
    if model and model.is_forest:
        attributes = attributes | dict(zip(_SAMPLING, model.sampling, strict=True))
        attributes |= {} if model.classifies else {_LEAF_ROWS: model.leaf_rows}
    if model:
        attributes = attributes | {_NOTES: tuple(model.notes)}
    state: dict[str, Any] = {"format": FORMAT, "release": __version__}
    state["parameters"] = _encoded(parameters, for_file, "takes its default")
    state["attributes"] = _encoded(attributes, for_file, "is left out")
    if model:
        arrays = map(trees.arrays_of, model.trees)
        state["schema"], state["target"] = plain.encode(model.schema, for_file), plain.encode(model.target, for_file)
        state["criteria"] = [tree.criterion.name for tree in model.trees]
        state["trees"] = trees.joined(map(trees.compacted, arrays) if for_file else arrays)
    return state


def _encoded(values: dict[str, Any], strict: bool, otherwise: str) -> dict[str, Any]:
    section = {}
    for name, value in values.items():
        try:
            section[name] = plain.encode(value, strict)
        except ValueError:
            if name == "oob_score":
                section[name] = True
            outcome = "is saved as True" if name in section else otherwise
            message = f"A model file holds only data, so {name}={value!r} {outcome}. Predictions are not affected."
            warnings.warn(message, stacklevel=4)
    return section


def contents_of(state: dict[str, Any], known_parameters: Set[str], from_file: bool = False) -> Contents:
    check_format(state["format"])
    if unknown := state["parameters"].keys() - known_parameters:
        raise NewerFormatError(f"it has the parameters {sorted(unknown)}")
    parameters = {name: plain.decode(value) for name, value in state["parameters"].items()}
    attributes = {name: plain.decode(value) for name, value in state["attributes"].items()}
    if "trees" not in state:
        return Contents(parameters, attributes, None)
    schema, target, criteria = plain.decode(state["schema"]), plain.decode(state["target"]), state["criteria"]
    arrays = trees.parted(state["trees"], len(criteria))
    if target.n_outputs > len(state["trees"]["value_amount"]["values"]):
        raise ValueError("the trees have fewer values than the target has outputs")
    n_classes = target.n_classes
    grown = [
        trees.tree_of(trees.expanded(each) if from_file else each, schema.n_columns, n_classes, criterion_named(name))
        for each, name in zip(arrays, criteria, strict=True)
    ]
    sampling = Sampling(*map(attributes.pop, _SAMPLING)) if _SAMPLING[0] in attributes else NO_SAMPLING
    notes = Notes(*attributes.pop(_NOTES)) if _NOTES in attributes else NO_NOTES
    model = FittedModel(schema, target, Ensemble(grown), sampling, attributes.pop(_LEAF_ROWS, None), notes)
    return Contents(parameters, attributes, model)
