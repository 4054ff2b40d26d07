"""A model's `Calibration` as plain data, and back."""

from typing import Any

import numpy as np

from jitree.criteria import SQUARED_ERROR
from jitree.model.calibration import Calibration, Intervals
from jitree.model.ensemble import Ensemble
from jitree.storage import plain, trees


def calibration_state(calibration: Calibration, for_file: bool) -> dict[str, Any]:
    intervals = calibration.intervals
    state: dict[str, Any] = {"votes": calibration.votes, "intervals": None}
    if intervals:
        state["intervals"] = plain.encode((intervals.floor, intervals.ratios, intervals.lowest), for_file)
        state["trees"] = trees.trees_state(map(trees.arrays_of, intervals.forest.trees), for_file)
    return state


def calibration_of(state: dict[str, Any], n_features: int, from_file: bool) -> Calibration:
    if state["intervals"] is None:
        return Calibration(None, state["votes"])
    n_trees = len(state["trees"]["feature"]["lengths"])
    # The trees read the model's prediction as one more feature.
    grown = trees.trees_of(state["trees"], n_features + 1, np.ones(1, np.intp), [SQUARED_ERROR] * n_trees, from_file)
    return Calibration(Intervals(Ensemble(grown), *plain.decode(state["intervals"])), state["votes"])
