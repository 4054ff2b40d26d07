"""Partial dependence, and the grids of one column's values that it and the decision regions are drawn on."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._progress import progress
from jitree.data.column import Column
from jitree.data.schema import Encoded
from jitree.export.conditions import printable
from jitree.export.names import class_labels, output_labels
from jitree.model.fitted import FittedModel
from jitree.model.units import exact_unit

MOST_CATEGORIES = 20
_DRAWN_ROWS = 500
_MOST_CELLS = 1 << 22  # of the table that is scored at once


class Dependence(NamedTuple):
    column: Column
    grid: np.ndarray  # encoded values; NaN comes last if the column has missing ones
    answers: np.ndarray  # (grid, answers), in the order of `answer_names`

    @property
    def caveat(self) -> str:
        """What the grid leaves out, if anything."""
        n_shown = int(np.sum(~np.isnan(self.grid)))
        n_categories = len(self.column.categories)
        return f"The {n_shown} commonest of {n_categories:,} values" * (n_shown == MOST_CATEGORIES < n_categories)


def position_of(model: FittedModel, column: Any) -> int:
    """A column's position, from its name or else its position."""
    labels = [known.name for known in model.schema.columns]
    for names in (labels, model.schema.names):
        if column in names:
            return names.index(column)
    if isinstance(column, Integral) and 0 <= int(column) < len(labels):
        return int(column)
    raise ValueError(f"The model has no column {column!r}; it has {', '.join(model.schema.names[:20])}.")


def positions_of(model: FittedModel, columns: Any) -> list[int]:
    """Of one column or two. A tuple may be one column's label."""
    is_one = not pd.api.types.is_list_like(columns) or (isinstance(columns, tuple) and columns in model.schema.labels)
    positions = [position_of(model, column) for column in ([columns] if is_one else columns)]
    if not 1 <= len(set(positions)) == len(positions) <= 2:
        raise ValueError(f"partial_dependence takes one column, or two different ones; got {columns!r}.")
    return positions


def answer_names(model: FittedModel, class_names: Any = None) -> list[str]:
    """A name for each number that the model gives a row: its classes' probabilities, or its targets."""
    classes = class_labels(model, class_names)
    outputs = output_labels(model)
    if len(classes) < 2:
        return classes[0] if classes else outputs
    return [f"{output} = {name}" for output, names in zip(outputs, classes, strict=True) for name in names]


def answer_title(model: FittedModel, answer: int, class_names: Any = None) -> str:
    """One of those numbers in words: "price", "probability of survived = yes"."""
    name = answer_names(model, class_names)[answer]
    target = model.target
    if not model.classifies:
        return name
    return f"probability of {f'{output_labels(model)[0]} = ' * bool(target.names and target.n_outputs == 1)}{name}"


def answer_of(model: FittedModel, target: Any) -> int:
    """The position in `answer_names` of a class or output that the user named."""
    names = answer_names(model)
    if model.target.classes and model.target.n_outputs == 1 and target in (labels := list(model.target.classes[0])):
        return labels.index(target)
    if isinstance(target, tuple):  # (output, class)
        target = " = ".join(map(printable, target))
    if printable(target) in names:
        return names.index(printable(target))
    if not model.classifies and isinstance(target, Integral) and 0 <= int(target) < len(names):
        return int(target)
    raise ValueError(f"target must be one of {', '.join(names[:20])}; got {target!r}.")


def answers(model: FittedModel, rows: Any) -> np.ndarray:
    """The model's answers for an encoded table of inputs, shaped (rows, answers)."""
    values = model.quiet().on_target_scale().values(model.features.apply(rows))
    return values[:, np.arange(values.shape[2]) < model.target.n_classes[:, None]]


def answers_along(
    model: FittedModel, rows: np.ndarray, position: int | list[int], grid: np.ndarray
) -> Iterator[np.ndarray]:
    """The rows' answers with some columns set to each entry of the grid in turn, scored in few large batches."""
    step = max(_MOST_CELLS // (len(rows) * max(rows.shape[1], math.prod(model.value_shape))), 1)
    for start in range(0, len(grid), step):
        values = grid[start : start + step]
        table = np.tile(rows, (len(values), 1))
        table[:, position] = values.repeat(len(rows), axis=0)
        yield from np.split(answers(model, table), len(values))


def leading_answers(model: FittedModel, means: np.ndarray, most: int) -> list[int]:
    """Of two classes, the second; otherwise the answers that vary most down `means`."""
    if model.classifies and means.shape[1] == 2 and model.target.n_outputs == 1:
        return [1]
    return sorted(np.argsort(-np.ptp(means / 2, axis=0), kind="stable")[:most].tolist())


def sample_rows(X: Encoded, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` rows as a dense table, the same ones every time; and their positions."""
    most = min(most, max(_MOST_CELLS // X.shape[1], 1), X.shape[0])
    rows = np.sort(np.random.default_rng(0).choice(X.shape[0], most, replace=False))
    table: Any = X
    return np.array(table.tocsr()[rows].toarray() if sparse.issparse(X) else table[rows], np.float64), rows


def values_of(X: Encoded, position: int) -> np.ndarray:
    table: Any = X
    values = table.tocsc()[:, [position]].toarray() if sparse.issparse(X) else table[:, position]
    return np.asarray(values, np.float64).ravel()


def common_codes(values: np.ndarray, most: int = MOST_CATEGORIES) -> np.ndarray:
    """The commonest categories, in their own order."""
    codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return np.sort(codes[np.argsort(-counts, kind="stable")[:most]])


def grid_of(
    model: FittedModel, X: Encoded, position: int, n_points: int = 30, most: int = MOST_CATEGORIES
) -> np.ndarray:
    column = model.schema.columns[position]
    values = values_of(X, position)
    finite = values[np.isfinite(values)]
    if column.is_coded:
        grid = common_codes(values, most)
    elif len(grid := np.unique(finite if len(finite) else values[np.isinf(values)])) > n_points:
        grid = np.unique(np.quantile(finite, np.linspace(0.01, 0.99, n_points), method="nearest"))
    return np.append(grid, np.nan) if np.isnan(values).any() else grid


def on_grid(model: FittedModel, X: Any, positions: list[int], grids: list[np.ndarray], individual: bool) -> np.ndarray:
    """The mean answers, with an axis for each grid and then one for the answers; or first one for X's rows."""
    points = np.stack(np.meshgrid(*grids, indexing="ij"), -1).reshape(-1, len(grids))
    unit = exact_unit(model.typical_values)
    n_rows, n_columns = X.shape
    scaled = model.in_unit(unit)
    parts = list[Any]()
    X = X.tocsr() if sparse.issparse(X) else X
    step = max(_MOST_CELLS // max(n_columns, math.prod(model.value_shape)), 1)
    with progress(n_rows * len(points), "partial dependence", "row", model.verbose) as advance:
        for rows in (X[start : start + step] for start in range(0, n_rows, step)):
            rows = np.asarray(rows.toarray() if sparse.issparse(rows) else rows, np.float64)
            found = []
            for own in answers_along(scaled, rows, positions, points):
                found.append(own if individual else own.sum(axis=0, keepdims=True))
                advance(len(rows))
            parts.append(np.stack(found, axis=1))
    whole = np.concatenate(parts).reshape(-1, *map(len, grids), parts[0].shape[-1])
    return (whole if individual else whole.sum(axis=0) / n_rows) * unit


def drawn_rows(model: FittedModel, X: Encoded) -> np.ndarray:
    """The sample that a chart averages over."""
    return sample_rows(X, min(_DRAWN_ROWS, max(_MOST_CELLS // math.prod(model.value_shape), 1)))[0]


def partial_dependence(model: FittedModel, X: Encoded, position: int) -> Dependence:
    grid = grid_of(model, X, position)
    means = on_grid(model.quiet(), drawn_rows(model, X), [position], [grid], False)
    return Dependence(model.schema.columns[position], grid, means)
