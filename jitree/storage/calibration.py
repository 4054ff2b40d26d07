"""A model's `Calibration` as plain data, and back."""

from typing import Any

import numpy as np

from jitree.criteria import criterion_named
from jitree.model.calibration import Calibration, Intervals
from jitree.model.calibrators import Calibrators
from jitree.model.ensemble import Ensemble
from jitree.storage import plain, trees


def calibration_state(calibration: Calibration, for_file: bool) -> dict[str, Any]:
    curves, threshold, costs, intervals, votes = calibration
    parts: dict[str, Any] = {
        "curves": curves and (curves.method, curves.terms),
        "threshold": threshold,
        "costs": costs,
        "votes": votes,
    }
    parts["intervals"] = intervals and intervals[1:]
    state = {name: plain.encode(value, for_file) for name, value in parts.items()}
    if intervals:
        arrays = map(trees.arrays_of, intervals.forest.trees)
        state["trees"] = trees.joined(map(trees.compacted, arrays) if for_file else arrays)
    return state


def calibration_of(state: dict[str, Any], n_columns: int, from_file: bool) -> Calibration:
    curves, threshold, costs, intervals, votes = (plain.decode(state[name]) for name in Calibration._fields)
    if intervals is not None:
        arrays = trees.parted(state["trees"], len(state["trees"]["feature"]["lengths"]))
        described = n_columns + 1, np.ones(1, np.intp), criterion_named("squared_error")
        grown = [trees.tree_of(trees.expanded(each) if from_file else each, *described) for each in arrays]
        intervals = Intervals(Ensemble(grown), *intervals)
    return Calibration(None if curves is None else Calibrators(*curves), threshold, costs, intervals, votes)
