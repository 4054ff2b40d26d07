"""A classifier's calibration in ONNX: its curves, and its choice of a class."""

from typing import TYPE_CHECKING

import numpy as np

from jitree.kernels.scoring.calibrators import WIDEST
from jitree.model.calibration import Calibration
from jitree.model.calibrators import Calibrators

if TYPE_CHECKING:
    from jitree.export.onnx_graph import Graph

_ONE = np.array(1.0)
_ACROSS = np.array([1])


def _within(graph: "Graph", value: str, low: float, high: float) -> str:
    return graph.add("Min", graph.add("Max", value, np.array(low)), np.array(high))


def _sigmoid(graph: "Graph", terms: np.ndarray, score: str) -> str:
    exponent = graph.add("Add", graph.add("Mul", score, terms[:1]), terms[1:])
    return graph.add("Div", _ONE, graph.add("Add", graph.add("Exp", _within(graph, exponent, -WIDEST, WIDEST)), _ONE))


def _broken_line(graph: "Graph", pieces: np.ndarray, score: str) -> str:
    score = _within(graph, score, pieces[0, 0], pieces[0, -1])
    n_beyond = graph.add("ReduceSum", graph.doubles(graph.add("Less", score, pieces[0])), _ACROSS)
    piece = graph.indices(graph.add("Sub", np.array(pieces.shape[1] - 1.0), n_beyond))
    knot, height, slope = (graph.add("Gather", terms, piece) for terms in pieces)
    return graph.add("Add", height, graph.add("Mul", slope, graph.add("Sub", score, knot)))


def calibrated(graph: "Graph", curves: Calibrators, sums: str, are_margins: bool) -> str:
    """`sums` has a column for each class."""
    scores = graph.columns(sums, curves.n_classes)
    if curves.n_classes == 2:
        scores = [graph.add("Sub", scores[1], scores[0]) if are_margins else scores[1]]
    write, terms = (_sigmoid, curves.terms) if curves.method == "sigmoid" else (_broken_line, curves.pieces)
    whole, *others = heights = [write(graph, own, score) for own, score in zip(terms, scores, strict=True)]
    if not others:
        return graph.add("Concat", graph.add("Sub", _ONE, whole), whole, axis=1)
    for height in others:
        whole = graph.add("Add", whole, height)
    is_zero = graph.add("Sub", _ONE, graph.doubles(graph.add("Less", np.array(0.0), whole)))  # then all share alike
    whole = graph.add("Add", whole, graph.add("Mul", is_zero, np.array(float(len(heights)))))
    return graph.add("Div", graph.add("Add", graph.add("Concat", *heights, axis=1), is_zero), whole)


def winners(graph: "Graph", calibration: Calibration | None, values: str) -> str:
    _, threshold, costs, *_ = calibration or Calibration()
    if threshold is None:
        return graph.add("ArgMax", values if costs is None else graph.add("Mul", values, costs), axis=1, keepdims=0)
    is_below = graph.add("Less", graph.add("Gather", values, np.array(1), axis=1), np.array(threshold))
    return graph.indices(graph.add("Not", is_below))
