"""Converts what an estimator holds to a *state*, which is a dict of plain data with a format number, and back."""

import warnings
from collections.abc import Set
from typing import Any, NamedTuple

from jitree import __version__
from jitree.model.fitted import FittedModel
from jitree.model.imputation import Imputation
from jitree.storage import plain
from jitree.storage.imputations import imputation_of, imputation_state
from jitree.storage.models import State, model_of, model_state, training_records, with_training_records
from jitree.storage.old_formats import upgraded

FORMAT = 3  # This format is written. Every earlier one can be read too.


class Contents(NamedTuple):
    """All that an estimator holds."""

    parameters: dict[str, Any]
    attributes: dict[str, Any]  # The fitted attributes that do not follow from the model, such as `oob_score_`.
    model: FittedModel | Imputation | None  # It is None before a fit.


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


def state_of(contents: Contents, for_file: bool = False) -> State:
    """Return the state for a pickle or, with `for_file`, for a model file.

    A file's state holds only data, and its trees are compacted. A pickle's may hold any object that a user gave.
    """
    parameters, attributes, model = contents
    state: State = {"format": FORMAT, "release": __version__}
    if isinstance(model, FittedModel):
        attributes = attributes | training_records(model)
    state["parameters"] = _encode_section(parameters, for_file, "takes its default")
    state["attributes"] = _encode_section(attributes, for_file, "is left out")
    if model:
        state["schema"] = plain.encode(model.schema, for_file)
    if isinstance(model, FittedModel):
        state |= model_state(model, for_file)
    elif model:
        state |= imputation_state(model, for_file)
    return state


def _encode_section(values: dict[str, Any], for_file: bool, consequence: str) -> dict[str, Any]:
    """Encode parameters or attributes. One that a file cannot hold is left out, with a warning of the `consequence`."""
    section = {}
    for name, value in values.items():
        try:
            section[name] = plain.encode(value, strict=for_file)
        except ValueError:
            outcome = consequence
            if name == "oob_score":  # Its default, False, would deny that the model has out-of-bag results.
                section[name] = True
                outcome = "is saved as True"
            message = f"A model file holds only data, so {name}={value!r} {outcome}. Predictions are not affected."
            warnings.warn(message, stacklevel=4)
    return section


def contents_of(state: State, known_parameters: Set[str], from_file: bool = False) -> Contents:
    """Invert `state_of`, for a state of any format up to this release's."""
    check_format(state["format"])
    unknown = state["parameters"].keys() - known_parameters
    if unknown:
        raise NewerFormatError(f"it has the parameters {sorted(unknown)}")
    if state["format"] < FORMAT:
        state = upgraded(state)
    parameters = {name: plain.decode(value) for name, value in state["parameters"].items()}
    attributes = {name: plain.decode(value) for name, value in state["attributes"].items()}
    if "schema" not in state:  # The estimator is not fitted.
        return Contents(parameters, attributes, None)
    schema = plain.decode(state["schema"])
    if "rounds" in state:  # It is an imputer.
        return Contents(parameters, attributes, imputation_of(state, schema, from_file))
    model = with_training_records(model_of(state, schema, from_file), attributes)
    return Contents(parameters, attributes, model)
