"""A `FittedModel` as plain data, and back. docs/model-files.md describes the keys."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from jitree.criteria import criterion_named
from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.losses import Loss, loss_named
from jitree.model.ensemble import Ensemble
from jitree.model.fingerprint import Fingerprint
from jitree.model.fitted import FittedModel, Sampling
from jitree.model.notes import Notes
from jitree.model.offsets import OffsetColumn
from jitree.model.pooled import PooledEnsemble
from jitree.storage import plain, trees
from jitree.storage.calibration import calibration_of, calibration_state
from jitree.storage.require import require
from jitree.storage.stages import stages_of, stages_state

State = dict[str, Any]

# The format keeps these parts of a model among the estimator's attributes.
_SAMPLING = ("_seeds", "_bootstrap", "_n_rows")
_LEAF_ROWS = "_leaf_rows"
_NOTES = "_notes_"
_REPEATABLE = "_repeatable_"
_FINGERPRINT = "_marks_"


def model_state(model: FittedModel, for_file: bool) -> State:
    """All that prediction needs but the description of the input columns. A file's trees are compacted."""
    state: State = {"target": plain.encode(model.target, for_file), "stages": stages_state(model.output)}
    state["features"] = model.features.to_state()
    if model.loss:
        state["loss"] = loss_state(model.loss)
    if model.offset:
        state["offset"] = {"feature": model.offset.feature, "mean": model.offset.mean}
    if model.calibration:
        state["calibration"] = calibration_state(model.calibration, for_file)
    return state | _ensemble_state(model.ensemble, for_file)


def loss_state(loss: Loss) -> State:
    return {"name": loss.name, "parameters": plain.encode(asdict(loss), strict=True)}


def model_of(state: State, inputs: Schema, from_file: bool) -> FittedModel:
    """The inverse of `model_state`."""
    target = plain.decode(state["target"])
    features = FeatureMap.from_state(inputs, state["features"])
    ensemble = _ensemble_of(state, features.n_features, target, from_file)
    model = FittedModel(features, target, ensemble, stages_of(state["stages"]))
    if "loss" in state:
        parameters = plain.decode(state["loss"]["parameters"])
        model = replace(model, loss=loss_named(state["loss"]["name"], parameters, model.classifies))
    if "offset" in state:
        model = replace(model, offset=OffsetColumn(state["offset"]["feature"], state["offset"]["mean"]))
    if "calibration" in state:
        model = replace(model, calibration=calibration_of(state["calibration"], features.n_features, from_file))
    return model


def _ensemble_state(ensemble: Ensemble, for_file: bool) -> State:
    state: State = {"criteria": [tree.criterion.name for tree in ensemble.trees]}
    arrays: Iterable[trees.Arrays] = map(trees.arrays_of, ensemble.trees)
    if isinstance(ensemble, PooledEnsemble):
        state["n_margins"] = ensemble.n_margins
        state["margins_per_tree"] = ensemble.margins_per_tree
        state["rates"] = np.asarray(ensemble.rates, "<f8")
        state["details"] = np.asarray(ensemble.trees[0].splits.details, "<f8")  # All the trees share this array.
        arrays = (each | {"details": each["details"][:0]} for each in arrays)
    return state | {"trees": trees.trees_state(arrays, for_file)}


def _ensemble_of(state: State, n_features: int, target: Target, from_file: bool) -> Ensemble:
    n_values = len(state["trees"]["value_amount"]["values"])
    require(target.n_outputs <= n_values, "the trees have fewer values than the target has outputs")
    criteria = list(map(criterion_named, state["criteria"]))
    if "n_margins" not in state:
        return Ensemble(trees.trees_of(state["trees"], n_features, target.n_classes, criteria, from_file))

    n_margins = state["n_margins"]
    require(type(n_margins) is int and n_margins > 0, "boosted trees have no margin")
    margins_per_tree = state.get("margins_per_tree", 1)
    is_one_or_all = type(margins_per_tree) is int and margins_per_tree in (1, n_margins)
    require(is_one_or_all and margins_per_tree <= n_values, "the margins do not fit the trees")
    details = np.require(state["details"], np.float64, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]).ravel()
    pooled = []
    for tree in trees.trees_of(state["trees"], n_features, np.ones(margins_per_tree, np.intp), criteria, from_file):
        detail = tree.splits.detail if len(tree.splits.detail) else np.zeros(tree.node_count, np.int32)
        pooled.append(replace(tree, splits=tree.splits._replace(detail=detail, details=details)))
    return PooledEnsemble(pooled, n_margins, np.array(state["rates"], np.float64))


def training_records(model: FittedModel) -> dict[str, Any]:
    """What the model remembers of its training, by the names of the attributes that store it."""
    records: dict[str, Any] = {}
    if model.is_forest:
        seeds, bootstrap, n_rows = model.sampling
        records |= dict(zip(_SAMPLING, (seeds, bootstrap and bootstrap.to_store(), n_rows), strict=True))
        if not model.classifies:
            records[_LEAF_ROWS] = model.leaf_rows
    notes = model.notes
    records[_NOTES] = notes.weighted, notes.n_checked, notes.neighbours
    if notes.fingerprint:
        records[_FINGERPRINT] = tuple(notes.fingerprint)
    if notes.is_repeatable:
        records[_REPEATABLE] = True
    return records


def with_training_records(model: FittedModel, attributes: dict[str, Any]) -> FittedModel:
    """The inverse of `training_records`. It takes them out of the attributes."""
    fields = {"leaf_rows": attributes.pop(_LEAF_ROWS, None)}
    if _SAMPLING[0] in attributes:
        fields["sampling"] = Sampling(*map(attributes.pop, _SAMPLING))
    fingerprint = Fingerprint(*attributes.pop(_FINGERPRINT)) if _FINGERPRINT in attributes else None
    is_repeatable = attributes.pop(_REPEATABLE, False) is True
    if _NOTES in attributes:
        fields["notes"] = Notes(*attributes.pop(_NOTES))._replace(fingerprint=fingerprint, is_repeatable=is_repeatable)
    return replace(model, **fields)
