"""Charts of partial dependence: on one column, with or without each row's own (ICE) curve, and on two as a heat map."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jitree._hints import TableLike
from jitree.data.column import Column
from jitree.explain.answers import answer_index, answer_names, answer_title, answers_to_draw
from jitree.explain.dependence import (
    Dependence,
    answers_on_grid,
    chart_sample,
    choices_to_vary,
    dependence_for_chart,
    grid_of,
)
from jitree.explain.feature_views import ready_to_vary
from jitree.export.colours import LINE, series_colours
from jitree.export.names import output_labels
from jitree.model.fitted import FittedModel, ModelLike
from jitree.model.forgetting import with_columns_of
from jitree.model.phrases import Phrased
from jitree.model.pipelines import as_one_model
from jitree.model.units import decimal_unit
from jitree.plot.canvas import (
    MAP_HEIGHT,
    add_legend,
    axes_with_rows,
    axis_values,
    given_or_new_axes,
    label_axis,
    safe_label,
    value_text,
    with_unit,
)
from jitree.plot.fonts import with_fallback_fonts

_MOST_ANSWERS = 6
_MOST_INDIVIDUAL_CURVES = 100
_HEAT_MAP_POINTS = 20  # The most grid points along a numeric axis, apart from one for missing values.
_HEAT_MAP_TICKS = 8  # The most of those that are labelled.


def _label_cells(axis: Any, column: Column, name: str, grid: np.ndarray) -> None:
    """Label one axis of the heat map: every category, or else a few evenly spaced cells."""
    n_ticks = len(grid) if column.is_coded else _HEAT_MAP_TICKS
    cells = np.unique(np.linspace(0, len(grid) - 1, n_ticks).round().astype(int))
    labels = [safe_label(value_text(column, value), ems=10, max_lines=1) for value in grid[cells].tolist()]
    is_vertical = axis.axis_name == "x" and (column.kind != "number" or isinstance(column, Phrased))
    axis.set_ticks(cells, labels, rotation=90 if is_vertical else 0)
    axis.set_label_text(safe_label(name, ems=26))


def _draw_heat_map(model: FittedModel, inputs: Any, positions: list[int], answer: int | None, ax: Axes | None) -> Axes:
    """Draw an equal cell for each pair of grid points. Those are quantiles, so the rows are spread evenly."""
    grids = [grid_of(model, inputs, position, _HEAT_MAP_POINTS) for position in positions]
    means = answers_on_grid(model, chart_sample(model, inputs), positions, grids, individual=False)
    if answer is None:
        (answer,) = answers_to_draw(model, means.reshape(-1, means.shape[2]), 1)
    unit = decimal_unit(means)

    ax = given_or_new_axes(ax, MAP_HEIGHT)
    x_edges, y_edges = (np.arange(len(grid) + 1) - 0.5 for grid in grids)
    mesh = ax.pcolormesh(x_edges, y_edges, means[:, :, answer].T / unit, cmap="viridis")
    for axis, position, grid in zip((ax.xaxis, ax.yaxis), positions, grids, strict=True):
        _label_cells(axis, model.schema.columns[position], model.schema.names[position], grid)
    label = safe_label(with_unit(f"Mean {answer_title(model, answer)}", unit))
    colour_bar = ax.figure.colorbar(mesh, ax=ax, label=label)
    with_fallback_fonts(colour_bar.ax)
    return ax


def _numeric_places(effect: Dependence) -> np.ndarray:
    """Return where each grid point lies along the axis, apart from the one for missing values."""
    grid = effect.grid
    return axis_values(effect.column, grid[~np.isnan(grid)], decimal_unit(grid))


def _draw_mean_dots(
    ax: Axes | None, effect: Dependence, colours: dict[int, str], name: str, mean_label: str
) -> tuple[Axes, list[Line2D]]:
    """Draw a row for each category, with a dot for each answer in `colours`. Return the axes and the legend's keys."""
    column, grid, means, _ = effect
    ax = axes_with_rows(ax, [safe_label(column.format(code)) for code in grid], has_legend=len(colours) > 1)
    handles = []
    for answer, colour in colours.items():
        handles += ax.plot(means[:, answer], range(len(grid)), "o", color=colour)
    ax.grid(axis="y", color=LINE, alpha=0.3)
    ax.set(xlabel=safe_label(mean_label, ems=26), ylabel=safe_label(name, ems=16))
    ax.set_title(effect.caveat, fontsize="medium")
    return ax, handles


def _draw_mean_curves(
    ax: Axes | None, effect: Dependence, colours: dict[int, str], name: str, mean_label: str
) -> tuple[Axes, list[Line2D]]:
    """Draw a curve for each answer in `colours`, with a dotted level for a missing value.

    Return the axes and the legend's keys: the curves, and then one of any dotted levels.
    """
    column, grid, means, _ = effect
    ax = given_or_new_axes(ax)
    is_known = ~np.isnan(grid)
    places = _numeric_places(effect)
    curves = []
    missing_levels = []
    for answer, colour in colours.items():
        curves += ax.plot(places, means[is_known, answer], marker=".", color=colour)
        missing_levels += [ax.axhline(mean, color=colour, linestyle=":") for mean in means[~is_known, answer]]
    label_axis(ax.xaxis, column, name, decimal_unit(grid))
    ax.set_ylabel(safe_label(mean_label))
    ax.set_title(safe_label(effect.caveat, ems=40), fontsize="medium")
    return ax, curves + missing_levels[-1:]


def _draw_individual_curves(ax: Axes, effect: Dependence, curves: np.ndarray, colours: dict[int, str]) -> None:
    """Draw some rows' own curves faintly, behind the means. `curves` is shaped (rows, grid, answers)."""
    curves = curves[:: math.ceil(len(curves) / _MOST_INDIVIDUAL_CURVES)]
    for answer, colour in colours.items():
        style: dict[str, Any] = {"color": colour, "alpha": 0.15, "linewidth": 0.8, "zorder": 1}
        if effect.column.is_coded:
            ax.plot(curves[:, :, answer].T, range(len(effect.grid)), **style)
        else:
            ax.plot(_numeric_places(effect), curves[:, ~np.isnan(effect.grid), answer].T, **style)


def _draw_one_column(
    model: FittedModel, inputs: Any, position: int, answer: int | None, individual: bool, ax: Axes | None
) -> Axes:
    effect = dependence_for_chart(model, inputs, position)
    answers = answers_to_draw(model, effect.answers, _MOST_ANSWERS) if answer is None else [answer]
    colours = series_colours(answers)
    if len(answers) == 1:
        quantity = answer_title(model, answers[0])
    else:
        quantity = "probability" if model.classifies else "prediction"
    unit = decimal_unit(effect.answers)
    effect = effect._replace(answers=effect.answers / unit)

    draw_means = _draw_mean_dots if effect.column.is_coded else _draw_mean_curves
    ax, handles = draw_means(ax, effect, colours, model.schema.names[position], with_unit(f"Mean {quantity}", unit))
    if individual:
        curves = answers_on_grid(model, chart_sample(model, inputs), [position], [effect.grid], individual=True)
        _draw_individual_curves(ax, effect, curves / unit, colours)

    if len(handles) > 1:
        names = answer_names(model)
        labels = [names[drawn] for drawn in answers]
        if len(handles) > len(answers):
            labels.append("when missing")
        are_classes_of_one_output = model.target.n_outputs == 1 and len(answers) > 1
        add_legend(ax, handles, labels, output_labels(model)[0] if are_classes_of_one_output else None)
    return ax


def partial_dependence(
    model: ModelLike,
    X: TableLike,
    column: Hashable | list[Hashable],
    *,
    target: Hashable = None,
    individual: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The mean answer as one column takes each of its values, or as two do.

    If the column has missing values, their answer is drawn too.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
    X : DataFrame, array or sparse matrix
        The mean is over up to 500 of its rows.
    column : name or position, or a list of two
        The column or feature to vary, as in `jitree.partial_dependence`. Two are drawn as a map.
    target : label, optional
        One class or output; by default the second of two classes, or up to six of many.
    individual : bool, default=False
        For one column, also draw the curves of up to 100 rows.
    ax : matplotlib Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib Axes
        Those drawn on.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.plot.partial_dependence(forest, X, "outlook").get_ylabel()
    'outlook'
    """
    fitted_model = with_columns_of(as_one_model(model, X, "partial_dependence"), X)
    choices = choices_to_vary(fitted_model, column)
    fitted_model, inputs, positions = ready_to_vary(fitted_model, fitted_model.encode_inputs(X), choices)
    answer = None if target is None else answer_index(fitted_model, target)
    if len(positions) == 1:
        return with_fallback_fonts(_draw_one_column(fitted_model, inputs, positions[0], answer, individual, ax))
    if individual:
        raise ValueError("individual=True draws curves along one column, not two.")
    return with_fallback_fonts(_draw_heat_map(fitted_model, inputs, positions, answer, ax))
