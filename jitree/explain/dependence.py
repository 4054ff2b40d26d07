"""Friedman's partial dependence, by brute force: set an input to each value of a grid in every row, and predict.

Each row's own curve is its individual conditional expectation (ICE), and the partial dependence is their mean. The
public table, the report and the charts all use this module. Its tables hold inputs. To vary a feature, or
a date without its hour and weekday, `ready_to_vary` first makes those into inputs.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._progress import progress
from jitree.data.column import Column
from jitree.data.schema import Encoded
from jitree.explain.answers import answers_along
from jitree.explain.feature_views import choice_of, is_added, names_kept
from jitree.explain.inputs import MOST_CATEGORIES, MOST_CELLS, column_values, commonest_codes, sample_rows
from jitree.model.fitted import FittedModel
from jitree.model.units import exact_unit

_MOST_CHART_ROWS = 500


class Dependence(NamedTuple):
    """The partial dependence on one input, for a chart."""

    column: Column
    grid: np.ndarray  # Encoded values in ascending order. NaN comes last if the column has missing values.
    answers: np.ndarray  # The mean answers, shaped (grid, answers).
    kept: Sequence[str] = ()  # The column's features of which each row keeps its own value.

    @property
    def caveat(self) -> str:
        """A caption that says what the chart leaves out: rare categories, or parts of a date. It may be empty."""
        if self.kept:
            return f"Each row keeps its own {', '.join(self.kept)}"
        if self.column.kind == "text":
            return "Each row's text is replaced by just these words"
        n_shown = int(np.sum(~np.isnan(self.grid)))
        n_categories = len(self.column.categories)
        if n_shown == MOST_CATEGORIES and n_categories > MOST_CATEGORIES:
            return f"The {n_shown} commonest of {n_categories:,} values"
        return ""


def choices_to_vary(model: FittedModel, columns: Any) -> list[int]:
    """Return the one or two columns or features that the user gave, for `ready_to_vary`."""
    schema = model.schema
    # A MultiIndex has tuples for labels.
    is_tuple_label = isinstance(columns, tuple) and schema.spelt_as_trained([columns])[0] in schema.labels
    is_one_column = is_tuple_label or not pd.api.types.is_list_like(columns)
    listed = [columns] if is_one_column else columns
    choices = [choice_of(model, column) for column in listed]
    if len(choices) not in (1, 2) or len(set(choices)) < len(choices):
        raise ValueError(f"partial_dependence takes one column, or two different ones; got {columns!r}.")
    return choices


def grid_of(
    model: FittedModel, inputs: Encoded, position: int, n_points: int = 30, most_categories: int = MOST_CATEGORIES
) -> np.ndarray:
    """Return the encoded values to set one input to, followed by NaN if it has missing values.

    They are its commonest categories, its distinct values or, if those are more than `n_points`, its quantiles.
    """
    values = column_values(inputs, position)
    column = model.schema.columns[position]
    if column.kind == "text":  # An empty text is a missing one, and shows what the words add.
        return np.append(np.arange(len(column.categories)), np.nan)
    if column.is_coded:
        grid = commonest_codes(values, most_categories)
    else:
        finite = values[np.isfinite(values)]
        grid = np.unique(finite if len(finite) else values[np.isinf(values)])
        if len(grid) > n_points:
            grid = _quantile_grid(finite, grid, n_points)
    if is_added(model, position) and len(grid):
        return grid
    return np.append(grid, np.nan) if np.isnan(values).any() else grid


def _quantile_grid(values: np.ndarray, distinct: np.ndarray, n_points: int) -> np.ndarray:
    """Return the values' quantiles. Where ties make those fewer than `n_points`, those of the other values fill up."""
    grid = np.unique(np.quantile(values, np.linspace(0.01, 0.99, n_points), method="nearest"))
    others = np.setdiff1d(distinct, grid, assume_unique=True)
    levels = (np.arange(n_points - len(grid)) + 0.5) / max(n_points - len(grid), 1)
    return np.union1d(grid, np.quantile(others, levels, method="nearest"))


def answers_on_grid(
    model: FittedModel, inputs: Any, positions: list[int], grids: list[np.ndarray], individual: bool
) -> np.ndarray:
    """Return the mean answers at every combination of the grids' values, shaped (*grids, answers).

    With `individual`, return each row's own, shaped (rows, *grids, answers).
    """
    points = np.stack(np.meshgrid(*grids, indexing="ij"), -1).reshape(-1, len(grids))
    unit = exact_unit(model.typical_values)  # In this unit, a sum of huge predictions does not overflow.
    scaled_model = model.in_unit(unit)
    n_rows, n_inputs = inputs.shape
    if sparse.issparse(inputs):
        inputs = inputs.tocsr()
    rows_per_chunk = max(MOST_CELLS // max(n_inputs, math.prod(model.value_shape)), 1)

    by_chunk = []  # Each is shaped (the chunk's rows, points, answers), or has one row that is their sum.
    with progress(n_rows * len(points), "partial dependence", "row", model.verbose) as advance:
        for start in range(0, n_rows, rows_per_chunk):
            chunk = inputs[start : start + rows_per_chunk]
            chunk = np.asarray(chunk.toarray() if sparse.issparse(chunk) else chunk, np.float64)
            by_point = []
            for answers in answers_along(scaled_model, chunk, positions, points):
                by_point.append(answers if individual else answers.sum(axis=0, keepdims=True))
                advance(len(chunk))
            by_chunk.append(np.stack(by_point, axis=1))

    n_answers = by_chunk[0].shape[-1]
    stacked = np.concatenate(by_chunk).reshape(-1, *map(len, grids), n_answers)
    if individual:
        return stacked * unit
    return stacked.sum(axis=0) / n_rows * unit


def chart_sample(model: FittedModel, inputs: Encoded) -> np.ndarray:
    """Return the sample of the rows that a chart averages over."""
    most_rows = min(_MOST_CHART_ROWS, max(MOST_CELLS // math.prod(model.value_shape), 1))
    sample, _ = sample_rows(inputs, most_rows)
    return sample


def dependence_for_chart(model: FittedModel, inputs: Encoded, position: int) -> Dependence:
    """Return the partial dependence on one input. The grid comes from all the rows, and the means from a sample."""
    grid = grid_of(model, inputs, position)
    means = answers_on_grid(model.quiet(), chart_sample(model, inputs), [position], [grid], individual=False)
    return Dependence(model.schema.columns[position], grid, means, names_kept(model, position))
