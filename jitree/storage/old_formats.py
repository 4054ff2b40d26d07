"""Reading formats 1 and 2, by rewriting their states as the current format's. Nothing writes them.

They had no output stages. A forest's followed from its number of trees; boosted trees and isolation forests had
`margins`; and `calibration` held the calibrators and the threshold. Every input column was one feature.
"""

from dataclasses import replace
from typing import Any

from jitree.losses import Link, Loss, loss_named, losses_for
from jitree.model.calibrators import Calibrators
from jitree.model.fitted import fitted
from jitree.model.notes import NO_NOTES
from jitree.model.stages import Argmax, LogOdds, OutputStages, Threshold
from jitree.storage import plain
from jitree.storage.imputations import rounds_state
from jitree.storage.models import State, loss_state
from jitree.storage.stages import stages_state

_USUAL_LOSSES: dict[Link, str] = {"identity": "squared_error", "exp": "poisson", "softmax": "log_loss"}


def upgraded(state: State) -> State:
    """The state of a model of format 1 or 2, as the current format would hold it."""
    state = state | {"attributes": dict(state["attributes"])}
    if "_forests" in state["attributes"]:
        return _upgraded_imputer(state)
    if "trees" not in state:
        return state
    margins = state.pop("margins", None)
    if margins is None:
        classifies = plain.decode(state["target"]).classes is not None
        output = OutputStages.mean_of(len(state["criteria"]), classifies)
    elif "max_samples_" in state["attributes"]:
        n_samples, offset = (plain.decode(state["attributes"].pop(name)) for name in ("max_samples_", "offset_"))
        output = OutputStages.isolating(margins["divisor"], n_samples, float(offset))
    else:
        output = OutputStages.boosted(margins["starts"], margins["link"], margins["divisor"])
        state["loss"] = loss_state(_loss(state["parameters"], margins["link"]))
    if margins is not None:
        state["n_margins"] = len(margins["starts"])
    if "calibration" in state:
        output = _calibrated(output, state["calibration"], state.get("n_margins"))
    return state | {"stages": stages_state(output), "features": None}


def _upgraded_imputer(state: State) -> State:
    """Only pickles held an imputer, and its forests were estimators among its attributes."""
    attributes = state["attributes"]
    for derived in ("n_features_in_", "feature_names_in_"):
        attributes.pop(derived, None)
    rounds = [
        {position: replace(fitted(forest, "ForestImputer"), notes=NO_NOTES) for position, forest in forests.items()}
        for forests in plain.decode(attributes.pop("_forests"))
    ]
    return state | {"schema": attributes.pop("_schema"), "rounds": rounds_state(rounds, for_file=False)}


def _loss(stored_parameters: dict[str, Any], link: Link) -> Loss:
    """The loss that the parameters name, unless they were changed after the fit to one with another link."""
    parameters = {name: plain.decode(value) for name, value in stored_parameters.items()}
    classifies = link == "softmax"
    record = losses_for(classifies).get(parameters.get("loss", ""))
    return loss_named(record.name if record and record.link == link else _USUAL_LOSSES[link], parameters, classifies)


def _calibrated(output: OutputStages, stored: State, n_margins: int | None) -> OutputStages:
    curves, threshold, costs = (plain.decode(stored[name]) for name in ("curves", "threshold", "costs"))
    if curves is not None:
        before = [LogOdds()] if n_margins == 2 else []
        output = output.with_links(*before, Calibrators(*curves))
    if threshold is not None:
        return output.with_decision(Threshold(threshold))
    if costs is not None:
        return output.with_decision(Argmax(tuple(costs.tolist())))
    return output
