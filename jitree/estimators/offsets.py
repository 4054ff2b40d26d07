"""Reads boosted trees' `offset`, which names a column of X."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from jitree.data.declared import column_position
from jitree.data.features import Feature
from jitree.data.findings import Findings
from jitree.data.infer import learn_column
from jitree.data.learnt import Question
from jitree.data.overview import type_of
from jitree.data.table import Table
from jitree.growing.training import Training
from jitree.losses import Loss
from jitree.model.offsets import offsets_in

_WIDEST_LOG_RANGE = 60.0  # No exposures differ by a factor of e to this power, and float32 gradients could not hold it.


def check_offset_name(offset: Any) -> None:
    """Refuse the offsets themselves, which other libraries take, in place of their column's name."""
    if isinstance(offset, bool) or not isinstance(offset, Hashable):
        raise ValueError(
            f"offset must be the name or position of a column of X, but its type is {type(offset).__name__}. "
            "Add the values to X as a column, so that every later table brings its own."
        )


def _refuse_other_types(table: Table, position: int) -> None:
    """Refuse a column that would be read as anything but numbers."""
    name = table.labels[position] if table.labels else position
    (cells,) = table.columns([position])
    column = learn_column(Question(name, cells), Findings()).column
    if column.kind != "number":
        raise ValueError(f"The offset column {name!r} must hold numbers, but its type is {type_of(column)!r}.")


def with_offset_declared(offset: Hashable | None, column_types: Any, table: Table) -> Any:
    """Return `column_types` with the offset as a number, so that it is not taken for an id or for categories."""
    if offset is None or sparse.issparse(table.data) or not isinstance(column_types, Mapping | None):
        return column_types
    position = column_position("offset", offset, table.labels, table.shape[1])
    _refuse_other_types(table, position)
    return {table.labels[position] if table.labels else position: "number", **(column_types or {})}


def position_of_offset(offset: Hashable, training: Training) -> int:
    """Return the offset's position among the inputs."""
    inputs = training.features.inputs
    return column_position("offset", offset, inputs.labels if inputs.named else None, inputs.n_columns)


def offset_feature(offset: Hashable | None, training: Training, loss: Loss, directions: np.ndarray) -> int | None:
    """Check the offset, and return its position among the features. `directions` has their monotonic constraints."""
    if offset is None:
        return None
    features = training.features
    inputs = features.inputs
    position = position_of_offset(offset, training)
    name = inputs.names[position]
    if inputs.columns[position].kind != "number":
        raise ValueError(f"The offset column {name!r} must be read as numbers, but column_types says otherwise.")
    if features.n_features == 1:
        raise ValueError(f"X has nothing to learn from but the offset column {name!r}, which is never split.")
    if training.n_classes[0] > 2:
        raise ValueError(
            f"The offset column {name!r} needs two classes, but y has {training.n_classes[0]}. Adding one number to "
            "the margin of every class would change no probability."
        )
    feature = list(features).index(Feature((position,)))
    if directions[feature] < 0:
        raise ValueError(f"The offset column {name!r} raises the margin, but monotonic_cst says that it must not.")
    offsets = offsets_in(training.X, feature, features)
    if loss.link == "exp" and np.ptp(offsets) > _WIDEST_LOG_RANGE:
        raise ValueError(
            f"The offset column {name!r} runs from {offsets.min():g} to {offsets.max():g}, but loss={loss.name!r} adds "
            "it to the logarithm of the prediction. Give the logarithm of the exposure."
        )
    return feature
