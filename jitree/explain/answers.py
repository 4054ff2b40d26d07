"""A model's predictions for a row as one flat list of numbers, for tables and charts.

An *answer* is one of those numbers: the probability of one class of one output, or the prediction of one regression
target. Answers are numbered output by output, and within an output class by class.
"""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from jitree.explain.inputs import MOST_CELLS
from jitree.export.conditions import printable
from jitree.export.names import class_labels, output_labels
from jitree.model.fitted import FittedModel


def answer_names(model: FittedModel, class_names: Any = None) -> list[str]:
    """Name each answer by its regression target, by its class or, with several outputs, as "output = class"."""
    classes = class_labels(model, class_names)
    outputs = output_labels(model)
    if not classes:
        return outputs
    if len(classes) == 1:
        return classes[0]
    return [f"{output} = {name}" for output, names in zip(outputs, classes, strict=True) for name in names]


def answer_title(model: FittedModel, answer: int, class_names: Any = None) -> str:
    """Describe one answer in words, such as "price" or "probability of survived = yes"."""
    name = answer_names(model, class_names)[answer]
    if not model.classifies:
        return name
    if model.target.names and model.target.n_outputs == 1:
        return f"probability of {output_labels(model)[0]} = {name}"
    return f"probability of {name}"


def answer_index(model: FittedModel, target: Any) -> int:
    """Find the answer that the user gave by a class's label, a name, a pair (output, class) or a target's position."""
    names = answer_names(model)
    if model.target.classes and model.target.n_outputs == 1:
        labels = list(model.target.classes[0])
        if target in labels:
            return labels.index(target)
    if isinstance(target, tuple):
        target = " = ".join(map(printable, target))
    if printable(target) in names:
        return names.index(printable(target))
    if not model.classifies and isinstance(target, Integral) and 0 <= int(target) < len(names):
        return int(target)
    raise ValueError(f"target must be one of {', '.join(names[:20])}; got {target!r}.")


def answers_to_draw(model: FittedModel, means: np.ndarray, most_answers: int) -> list[int]:
    """Choose the positive of two classes, or else the answers with the widest range in `means` (points, answers)."""
    if model.classifies and means.shape[1] == 2 and model.target.n_outputs == 1:
        return [model.target.positive_class()]
    half_ranges = np.ptp(means / 2, axis=0)  # Unlike a whole range, half of one cannot overflow.
    widest_first = np.argsort(-half_ranges, kind="stable")
    return sorted(widest_first[:most_answers].tolist())


def predict_answers(model: FittedModel, inputs: Any) -> np.ndarray:
    """Return the model's answers for an encoded table of inputs, shaped (rows, answers)."""
    values = model.quiet().on_target_scale().values(model.features.apply(inputs))
    # Values are padded to the most classes that any output has.
    is_answer = np.arange(values.shape[2]) < model.target.n_classes[:, None]
    return values[:, is_answer]


def answers_along(
    model: FittedModel, inputs: np.ndarray, positions: int | list[int], points: np.ndarray
) -> Iterator[np.ndarray]:
    """For each point in turn, yield the rows' answers with the inputs at `positions` set to that point.

    Many points are scored in one call, on a table that has a copy of the rows for each.
    """
    n_rows, n_inputs = inputs.shape
    cells_per_point = n_rows * max(n_inputs, math.prod(model.value_shape))
    points_per_call = max(MOST_CELLS // cells_per_point, 1)
    for start in range(0, len(points), points_per_call):
        batch = points[start : start + points_per_call]
        table = np.tile(inputs, (len(batch), 1))
        table[:, positions] = batch.repeat(n_rows, axis=0)
        yield from np.split(predict_answers(model, table), len(batch))
