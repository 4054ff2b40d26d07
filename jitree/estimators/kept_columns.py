"""Reads boosted trees' `kept_columns`."""

from typing import Any

import numpy as np

from jitree.data.declared import column_finder
from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.growing.boosting.options import LearnerOptions
from jitree.model.fitted import FittedModel


def given_columns(parameter: Any, inputs: Schema) -> np.ndarray:
    """Check the parameter, and return a mask of the inputs that it lists. Unless it is a list, they are all in it."""
    if parameter is None or isinstance(parameter, str):
        return np.ones(inputs.n_columns, bool)
    if any(isinstance(column, bool | np.bool_) for column in parameter):
        raise ValueError("kept_columns takes columns by name or position, and not as a mask.")
    find = column_finder(inputs.labels if inputs.named else None, inputs.n_columns)
    is_listed = np.zeros(inputs.n_columns, bool)
    is_listed[[find("kept_columns", column) for column in parameter]] = True
    return is_listed


def given_features(parameter: Any, features: FeatureMap, offset: int | None) -> np.ndarray | None:
    """Return the `kept_features` of a learner's options. `offset` is the feature that is never split."""
    is_listed = given_columns(parameter, features.inputs)
    if is_listed.all():
        return None
    is_kept = features.features_of(is_listed) & (np.arange(features.n_features) != offset)
    if not is_kept.any():
        raise ValueError("kept_columns has no column that a tree could test. Pass None to have the fit choose them.")
    return is_kept[None]


def n_kept_features(features: FeatureMap, options: LearnerOptions) -> int:
    """Return the number of features that `max_features` is a share of."""
    kept = options.kept_features
    return features.n_features if kept is None else int(kept.any(axis=0).sum())


def kept_columns_setting(model: FittedModel, options: LearnerOptions) -> dict[str, Any]:
    """Return the entry of `settings_` that gives a model's columns, if some were dropped."""
    if options.kept_features is None:
        return {}
    is_kept = model.features.inputs_of(np.any(options.kept_features, axis=0))
    if options.head_start:  # The earlier trees may test others.
        is_kept |= model.importances() > 0
    labels = model.features.inputs.labels
    return {"kept_columns": [labels[position] for position in np.flatnonzero(is_kept).tolist()]}
