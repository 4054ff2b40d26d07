"""What an estimator holds as plain, versioned data, and back."""

import warnings
from collections.abc import Iterable, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jitree import __version__
from jitree.criteria import STEP, criterion_named
from jitree.model.bootstrap import UnitBootstrap
from jitree.model.combination import Combination
from jitree.model.ensemble import Ensemble
from jitree.model.fingerprint import Fingerprint
from jitree.model.fitted import NO_SAMPLING, FittedModel, Sampling
from jitree.model.flat_tree import FlatTree
from jitree.model.margins import BoostedEnsemble
from jitree.model.notes import NO_NOTES, Notes
from jitree.storage import plain, trees
from jitree.storage.calibration import calibration_of, calibration_state

FORMAT = 2  # the newest. A model is written in the oldest that can hold it

# The format keeps these parts of a model among the attributes.
_SAMPLING = ("_seeds", "_bootstrap", "_n_rows")
_LEAF_ROWS = "_leaf_rows"
# An earlier release keeps these as fitted attributes, so the last underscore makes its refit drop them.
_NOTES = "_notes_"
_MARKS = "_marks_"
# It would refuse these parameters, so they are left out where they change nothing.
_LATER_DEFAULTS = {"replace": True, "pruning_metric": None, "lookahead": False}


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


def _format_for(model: FittedModel) -> int:
    draws_units = isinstance(model.sampling.bootstrap, UnitBootstrap)
    return 2 if model.trees[0].criterion is STEP or model.calibration or draws_units else 1


def state_of(contents: Contents, for_file: bool = False) -> dict[str, Any]:
    """A file's state holds data only, and its trees are compacted. A pickle's may hold any object that a user gave."""
    parameters, attributes, model = contents
    if model and model.is_forest:
        attributes = attributes | dict(zip(_SAMPLING, model.sampling, strict=True))
        attributes |= {} if model.classifies else {_LEAF_ROWS: model.leaf_rows}
    if model:
        attributes = attributes | {_NOTES: model.notes[:3]}
        attributes |= {_MARKS: tuple(model.notes.marks)} if model.notes.marks else {}
    parameters = {name: value for name, value in parameters.items() if _LATER_DEFAULTS.get(name, ...) is not value}
    state: dict[str, Any] = {"format": _format_for(model) if model else 1, "release": __version__}
    state["parameters"] = _encoded(parameters, for_file, "takes its default")
    state["attributes"] = _encoded(attributes, for_file, "is left out")
    if model:
        arrays: Iterable[trees.Arrays] = map(trees.arrays_of, model.trees)
        if model.boosted:
            divisor, _, starts, link = model.combination
            state["margins"] = {"divisor": divisor, "starts": np.array(starts, "<f8"), "link": link}
            state["rates"] = np.asarray(model.boosted.rates, "<f8")
            state["details"] = np.asarray(model.trees[0].splits.details, "<f8")
            arrays = (each | {"details": each["details"][:0]} for each in arrays)
        state["schema"], state["target"] = plain.encode(model.schema, for_file), plain.encode(model.target, for_file)
        if model.calibration:
            state["calibration"] = calibration_state(model.calibration, for_file)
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
    schema = plain.decode(state["schema"])
    target = plain.decode(state["target"])
    criteria = state["criteria"]
    arrays = trees.parted(state["trees"], len(criteria))
    if target.n_outputs > len(state["trees"]["value_amount"]["values"]):
        raise ValueError("the trees have fewer values than the target has outputs")
    n_classes = np.ones(1, np.intp) if "margins" in state else target.n_classes
    grown = [
        trees.tree_of(trees.expanded(each) if from_file else each, schema.n_columns, n_classes, criterion_named(name))
        for each, name in zip(arrays, criteria, strict=True)
    ]
    sampling = Sampling(*map(attributes.pop, _SAMPLING)) if _SAMPLING[0] in attributes else NO_SAMPLING
    marks = Fingerprint(*attributes.pop(_MARKS)) if _MARKS in attributes else None
    notes = Notes(*attributes.pop(_NOTES))._replace(marks=marks) if _NOTES in attributes else NO_NOTES
    model = FittedModel(schema, target, _ensemble(state, grown), sampling, attributes.pop(_LEAF_ROWS, None), notes)
    if "calibration" in state:
        model = replace(model, calibration=calibration_of(state["calibration"], schema.n_columns, from_file))
    return Contents(parameters, attributes, model)


def _ensemble(state: dict[str, Any], grown: list[FlatTree]) -> Ensemble:
    if "margins" not in state:
        return Ensemble(grown)
    margins = state["margins"]
    details = np.require(state["details"], np.float64, ["C", "A", "E"]).ravel()
    combination = Combination(**margins | {"starts": tuple(map(float, margins["starts"]))})
    if not combination.starts:
        raise ValueError("boosted trees have no margin")
    for index, tree in enumerate(grown):
        detail = tree.splits.detail if len(tree.splits.detail) else np.zeros(tree.node_count, np.int32)
        grown[index] = replace(tree, splits=tree.splits._replace(detail=detail, details=details))
    return BoostedEnsemble(grown, combination, np.array(state["rates"], np.float64))
