"""What an estimator holds as plain, versioned data, and back."""

import warnings
from collections.abc import Set
from typing import Any, NamedTuple

from jitree import __version__
from jitree.model.fitted import FittedModel
from jitree.model.imputation import Imputation
from jitree.storage import plain
from jitree.storage.imputations import imputation_of, rounds_state
from jitree.storage.models import State, model_of, model_state, training_records, with_training_records
from jitree.storage.old_formats import upgraded

FORMAT = 3  # the one that is written; every earlier one is read


class Contents(NamedTuple):
    parameters: dict[str, Any]
    attributes: dict[str, Any]  # those that do not follow from the model, such as `oob_score_`
    model: FittedModel | Imputation | None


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
    """A file's state holds data only, and its trees are compacted. A pickle's may hold any object that a user gave."""
    parameters, attributes, model = contents
    state: State = {"format": FORMAT, "release": __version__}
    if isinstance(model, FittedModel):
        attributes = attributes | training_records(model)
    state["parameters"] = _encoded(parameters, for_file, "takes its default")
    state["attributes"] = _encoded(attributes, for_file, "is left out")
    if model:
        state["schema"] = plain.encode(model.schema, for_file)
    if isinstance(model, FittedModel):
        state |= model_state(model, for_file)
    elif model:
        state["rounds"] = rounds_state(model.rounds, for_file)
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


def contents_of(state: State, known_parameters: Set[str], from_file: bool = False) -> Contents:
    """The inverse of `state_of`, for a state of any format up to this release's."""
    check_format(state["format"])
    if unknown := state["parameters"].keys() - known_parameters:
        raise NewerFormatError(f"it has the parameters {sorted(unknown)}")
    if state["format"] < FORMAT:
        state = upgraded(state)
    parameters = {name: plain.decode(value) for name, value in state["parameters"].items()}
    attributes = {name: plain.decode(value) for name, value in state["attributes"].items()}
    if "schema" not in state:
        return Contents(parameters, attributes, None)
    schema = plain.decode(state["schema"])
    if "rounds" in state:
        return Contents(parameters, attributes, imputation_of(state["rounds"], schema, from_file))
    model = with_training_records(model_of(state, schema, from_file), attributes)
    return Contents(parameters, attributes, model)
