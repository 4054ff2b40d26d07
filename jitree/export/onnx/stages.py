"""A model's output stages as ONNX operators."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jitree.kernels.scoring.calibrators import MAX_EXPONENT
from jitree.model.calibrators import Calibrators
from jitree.model.stages import (
    Argmax,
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

if TYPE_CHECKING:
    from jitree.export.onnx.graph import Graph

_ONE = np.array(1.0)
_ACROSS = np.array([1])  # The axis of the columns.


class _Tensor(NamedTuple):
    name: str
    width: int  # How many numbers it has for each row and output.


def _divide(graph: "Graph", stage: Divide, sums: _Tensor) -> _Tensor:
    return _Tensor(graph.add("Div", sums.name, np.array(stage.divisor, float)), sums.width)


def _offset(graph: "Graph", stage: Offset, sums: _Tensor) -> _Tensor:
    return _Tensor(graph.add("Add", sums.name, np.array(stage.base_scores)), sums.width)


def _exp(graph: "Graph", stage: Exp, margins: _Tensor) -> _Tensor:
    return _Tensor(graph.add("Exp", margins.name), margins.width)


def _softmax(graph: "Graph", stage: Softmax, margins: _Tensor) -> _Tensor:
    if margins.width == 1:  # The first class's margin is 0.
        margins = _Tensor(graph.add("Mul", margins.name, np.array([0.0, 1.0])), 2)
    return _Tensor(graph.add("Softmax", margins.name), margins.width)


def _logistic(graph: "Graph", stage: Logistic, margins: _Tensor) -> _Tensor:
    _, second = graph.columns(_softmax(graph, Softmax(), margins).name, 2)
    return _Tensor(second, 1)


def _levels(graph: "Graph", stage: Levels, margins: _Tensor) -> _Tensor:
    """A sorting network of odd and even neighbours (odd-even transposition sort)."""
    if not stage.sorts or margins.width == 1:
        return margins
    columns = graph.columns(margins.name, margins.width)
    for step in range(margins.width):
        for left in range(step % 2, margins.width - 1, 2):
            pair = columns[left : left + 2]
            columns[left : left + 2] = graph.add("Min", *pair), graph.add("Max", *pair)
    return _Tensor(graph.add("Concat", *columns, axis=1), margins.width)


def _log_odds(graph: "Graph", stage: LogOdds, margins: _Tensor) -> _Tensor:
    first, second = graph.columns(margins.name, 2)
    return _Tensor(graph.add("Sub", second, first), 1)


def _clipped(graph: "Graph", value: str, low: float, high: float) -> str:
    return graph.add("Min", graph.add("Max", value, np.array(low)), np.array(high))


def _sigmoid(graph: "Graph", terms: np.ndarray, score: str) -> str:
    if len(terms) > 2:
        against = graph.add("Add", graph.add("Sub", _ONE, score), terms[2:])
        score = graph.add("Log", graph.add("Div", graph.add("Add", score, terms[2:]), against))
    exponent = graph.add("Add", graph.add("Mul", score, terms[:1]), terms[1:2])
    odds_against = graph.add("Exp", _clipped(graph, exponent, -MAX_EXPONENT, MAX_EXPONENT))
    return graph.add("Div", _ONE, graph.add("Add", odds_against, _ONE))


def _isotonic(graph: "Graph", pieces: np.ndarray, score: str) -> str:
    """Counting the knots above the score finds the straight piece that it lies on."""
    knots = pieces[0]
    score = _clipped(graph, score, knots[0], knots[-1])
    n_above = graph.add("ReduceSum", graph.as_doubles(graph.add("Less", score, knots)), _ACROSS)
    piece = graph.as_indices(graph.add("Sub", np.array(len(knots) - 1.0), n_above))
    knot, height, slope = (graph.add("Gather", terms, piece) for terms in pieces)
    return graph.add("Add", height, graph.add("Mul", slope, graph.add("Sub", score, knot)))


def _normalised(graph: "Graph", heights: list[str]) -> str:
    """The heights over their sum. If all are 0, each counts as 1."""
    total = heights[0]
    for height in heights[1:]:
        total = graph.add("Add", total, height)
    is_zero = graph.add("Sub", _ONE, graph.as_doubles(graph.add("Less", np.array(0.0), total)))
    total = graph.add("Add", total, graph.add("Mul", is_zero, np.array(float(len(heights)))))
    return graph.add("Div", graph.add("Add", graph.add("Concat", *heights, axis=1), is_zero), total)


def _calibrators(graph: "Graph", stage: Calibrators, scores: _Tensor) -> _Tensor:
    write, curves = (_sigmoid, stage.terms) if stage.method == "sigmoid" else (_isotonic, stage.pieces)
    columns = graph.columns(scores.name, scores.width) if scores.width > 1 else [scores.name]
    heights = [write(graph, curve, score) for curve, score in zip(curves, columns[-len(curves) :], strict=True)]
    if len(heights) > 1:
        return _Tensor(_normalised(graph, heights), len(heights))
    return _Tensor(graph.add("Concat", graph.add("Sub", _ONE, heights[0]), heights[0], axis=1), 2)


def _argmax(graph: "Graph", stage: Argmax, values: _Tensor) -> _Tensor:
    scores = values.name if stage.costs is None else graph.add("Mul", values.name, np.array(stage.costs))
    return _Tensor(graph.add("ArgMax", scores, axis=1, keepdims=0), 1)


def _threshold(graph: "Graph", stage: Threshold, values: _Tensor) -> _Tensor:
    probability = graph.add("Gather", values.name, np.array(stage.positive), axis=1)
    is_below = graph.add("Less", probability, np.array(stage.threshold))
    is_second = graph.add("Not", is_below) if stage.positive else is_below
    return _Tensor(graph.as_indices(is_second), 1)


_WRITERS: dict[type, Callable[["Graph", Any, _Tensor], _Tensor]] = {
    Divide: _divide,
    Offset: _offset,
    Exp: _exp,
    Softmax: _softmax,
    Logistic: _logistic,
    Levels: _levels,
    LogOdds: _log_odds,
    Calibrators: _calibrators,
    Argmax: _argmax,
    Threshold: _threshold,
}


def write_stages(graph: "Graph", output: OutputStages, sums: str, width: int) -> tuple[str, str]:
    """Add the stages to the graph. Give the names of the model's values and of its class codes, which may be empty."""
    values = _Tensor(sums, width)
    for stage in (*output.linear, *output.links):
        values = code_for(stage, _WRITERS, "ONNX")(graph, stage, values)
    if output.decision is None:
        return values.name, ""
    return values.name, code_for(output.decision, _WRITERS, "ONNX")(graph, output.decision, values).name
