"""Output stages as plain data and back, and the checks that stored ones fit the trees and the target."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitree.model.calibrators import Calibrators
from jitree.model.fitted import FittedModel
from jitree.model.stages import (
    AnomalyScore,
    Argmax,
    Below,
    Divide,
    Exp,
    Levels,
    Logistic,
    LogOdds,
    Offset,
    OutputStages,
    Softmax,
    Threshold,
    code_for,
)
from jitree.storage import plain
from jitree.storage.require import is_finite_array, require

# Each check takes a stage and the number of values for each output that reach it, and gives the number that leave it.


def _check_divide(stage: Divide, width: int) -> int:
    require(type(stage.divisor) is int and 0 < stage.divisor < 2**31, "the trees combine in an unknown way")
    return width


def _check_offset(stage: Offset, width: int) -> int:
    require(is_finite_array(np.array(stage.base_scores), 1), "a base score is not finite")
    require(len(stage.base_scores) == width, "the margins do not fit the trees")
    return width


def _check_one_margin(stage: Exp | Logistic | Below | AnomalyScore, width: int) -> int:
    require(width == 1, "the link does not fit the target")
    return 1


def _check_levels(stage: Levels, width: int) -> int:
    require(type(stage.sorts) is bool, "the levels are damaged")
    return width


def _check_log_odds(stage: LogOdds, width: int) -> int:
    require(width == 2, "the link does not fit the target")
    return 1


def _check_calibrators(stage: Calibrators, width: int) -> int:
    require(stage.method in ("sigmoid", "isotonic"), "a calibration curve is of an unknown kind")
    require(len(stage.terms) == (width if width > 2 else 1), "a class lacks its curve")
    is_isotonic = stage.method == "isotonic"
    for terms in stage.terms:
        require(is_finite_array(terms, 2 if is_isotonic else 1), "a calibration curve is damaged")
        has_smoothing = not is_isotonic and len(terms) == 3 and terms[2] > 0
        require(len(terms) == 2 or has_smoothing, "a calibration curve is damaged")
        if is_isotonic:
            knots, heights = terms
            require(np.diff(knots) > 0, "a calibration curve is out of order")
            require((heights >= 0) & (heights <= 1), "a calibrated probability is out of range")
    return stage.n_classes


def _check_anomaly_score(stage: AnomalyScore, width: int) -> int:
    require(type(stage.n_samples) is int and stage.n_samples > 0, "the forest lacks its sample size")
    return _check_one_margin(stage, width)


def _check_argmax(stage: Argmax, width: int) -> int:
    if stage.costs is not None:
        costs = np.array(stage.costs)
        require(is_finite_array(costs, 1) and len(costs) == width and costs >= 0, "a class's cost is out of range")
    return width


def _check_threshold(stage: Threshold, width: int) -> int:
    is_probability = type(stage.threshold) is float and 0 <= stage.threshold <= 1
    require(width == 2 and is_probability, "the threshold is out of range")
    require(type(stage.positive) is int and stage.positive in (0, 1), "the positive class is out of range")
    return width


def _check_below(stage: Below, width: int) -> int:
    require(type(stage.offset) is float, "the forest lacks its offset")
    return _check_one_margin(stage, width)


class _StoredStage(NamedTuple):
    name: str  # It belongs to the format, and never changes.
    fields: tuple[str, ...]  # The constructor's arguments.
    check: Callable[[Any, int], int]
    classifies: bool | None  # True if only classifiers have it, False if they never do, and None if any model may.


_STORED: dict[type, _StoredStage] = {
    Divide: _StoredStage("divide", ("divisor",), _check_divide, None),
    Offset: _StoredStage("offset", ("base_scores",), _check_offset, None),
    Exp: _StoredStage("exp", (), _check_one_margin, False),
    Logistic: _StoredStage("logistic", (), _check_one_margin, False),
    Softmax: _StoredStage("softmax", (), lambda stage, width: max(width, 2), True),
    Levels: _StoredStage("levels", ("sorts",), _check_levels, False),
    LogOdds: _StoredStage("log_odds", (), _check_log_odds, True),
    Calibrators: _StoredStage("calibrators", ("method", "terms"), _check_calibrators, True),
    AnomalyScore: _StoredStage("anomaly_score", ("n_samples",), _check_anomaly_score, False),
    Argmax: _StoredStage("argmax", ("costs",), _check_argmax, True),
    Threshold: _StoredStage("threshold", ("threshold", "positive"), _check_threshold, True),
    Below: _StoredStage("below", ("offset",), _check_below, False),
}
_BY_NAME = {stored.name: kind for kind, stored in _STORED.items()}


def stages_state(output: OutputStages) -> list[dict[str, Any]]:
    """Each stage as a dict of its name, under "stage", and its fields."""
    state = []
    for stage in output.stages:
        stored = code_for(stage, _STORED, "A model file")
        fields = {name: plain.encode(getattr(stage, name), strict=True) for name in stored.fields}
        state.append({"stage": stored.name, **fields})
    return state


def stages_of(state: list[dict[str, Any]]) -> OutputStages:
    stages = []
    for stored in state:
        require(stored["stage"] in _BY_NAME, f"the output stage {stored['stage']!r} is unknown")
        kind = _BY_NAME[stored["stage"]]
        stages.append(kind(*(plain.decode(stored[name]) for name in _STORED[kind].fields)))
    return OutputStages(stages)


def check_stages(model: FittedModel) -> None:
    """Follow a row's numbers through the stages: each must get as many as its kernel reads."""
    output = model.output
    width = model.ensemble.shape[1]
    for stage in output.stages:
        stored = code_for(stage, _STORED, "A model file")
        require(stored.classifies in (None, model.classifies), "the link does not fit the target")
        width = stored.check(stage, width)
    shape = (model.ensemble.shape[0], width)
    if model.has_levels:
        require(model.has_margins and len(output.links) == 1, "the levels do not fit the trees")
        shape = (width, 1)
    require(shape == model.value_shape, "the margins do not fit the target")
    require(model.finds_outliers == bool(output.find(AnomalyScore)), "the forest lacks its sample size or offset")
    require(output.decision is not None or not model.classifies, "a classifier has no rule for its class")
    is_plain = not output.after_division and output.decision in (None, Argmax())
    require(is_plain or model.ensemble.shape[0] == 1, "the output stages do not fit the target")
