"""Partial dependence: on one column, with or without each row's own curve, and on two."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jitree._hints import TableLike
from jitree.explain import dependence
from jitree.export.colours import LINE, series_colours
from jitree.export.conditions import readable
from jitree.export.names import output_labels
from jitree.model.fitted import Estimator, FittedModel, fitted
from jitree.model.units import decimal_unit
from jitree.plot.canvas import axes, drawn_values, finished, in_unit, legend, literal, name_axis
from jitree.plot.effects import rows_of_bars

_MOST_CURVES = 6
_MOST_ROWS = 100
_MOST_TICKS = 8


def _draw_rows(ax: Axes, curves: np.ndarray, places: Any, is_coded: bool, colour: str) -> None:
    """Behind the mean. `curves` are shaped (rows, places)."""
    curves = curves[:: -(-len(curves) // _MOST_ROWS)].T
    ax.plot(*((curves, places) if is_coded else (places, curves)), color=colour, alpha=0.15, linewidth=0.8, zorder=1)


def _draw_pair(model: FittedModel, X: Any, positions: list[int], chosen: list[int] | None, ax: Axes | None) -> Axes:
    """A cell for each point of the grids. Those are quantiles, so the rows are spread evenly along each axis."""
    grids = [dependence.grid_of(model, X, position, 20) for position in positions]
    means = dependence.on_grid(model, dependence.drawn_rows(model, X), positions, grids, False)
    (answer,) = chosen or dependence.leading_answers(model, means.reshape(-1, means.shape[2]), 1)
    unit = decimal_unit(means)
    ax = axes(ax, 4.8)
    mesh = ax.pcolormesh(
        *(np.arange(len(grid) + 1) - 0.5 for grid in grids), means[:, :, answer].T / unit, cmap="viridis"
    )
    for axis, position, grid in zip((ax.xaxis, ax.yaxis), positions, grids, strict=True):
        column = model.schema.columns[position]
        places = np.unique(
            np.linspace(0, len(grid) - 1, len(grid) if column.is_coded else _MOST_TICKS).round().astype(int)
        )
        texts = (
            readable(own) if column.kind == "number" and own == own else column.format(own)
            for own in grid[places].tolist()
        )
        axis.set_ticks(
            places,
            [literal(text, 10, 1) for text in texts],
            rotation=90 * (axis is ax.xaxis and column.kind != "number"),
        )
        axis.set_label_text(literal(model.schema.names[position], 26))
    finished(
        ax.figure.colorbar(
            mesh, ax=ax, label=literal(in_unit(f"Mean {dependence.answer_title(model, answer)}", unit))
        ).ax
    )
    return finished(ax)


def partial_dependence(
    model: Estimator,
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
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    X : DataFrame, array or sparse matrix
        The mean is over up to 500 of its rows.
    column : name or position, or a list of two
        The column to vary. Two are drawn as a map.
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
    taken = fitted(model, "partial_dependence")
    position, *other = dependence.positions_of(taken, column)
    table = taken.encode_inputs(X)
    chosen = None if target is None else [dependence.answer_of(taken, target)]
    if other and individual:
        raise ValueError("individual=True draws curves along one column, not two.")
    if other:
        return _draw_pair(taken, table, [position, *other], chosen, ax)
    described, grid, means = effect = dependence.partial_dependence(taken, table, position)
    chosen = chosen or dependence.leading_answers(taken, means, _MOST_CURVES)
    names = dependence.answer_names(taken)
    known = ~np.isnan(grid)
    name = taken.schema.names[position]
    keys = []
    colours = series_colours(chosen)
    measure = "probability" if taken.classifies else "prediction"
    measure = dependence.answer_title(taken, chosen[0]) if len(chosen) == 1 else measure

    height = decimal_unit(means)
    means = means / height
    measure = in_unit(measure, height)

    if described.is_coded:
        ax = rows_of_bars(ax, [literal(described.format(code)) for code in grid], len(chosen) > 1)
        keys = [ax.plot(means[:, answer], range(len(grid)), "o", color=colours[answer])[0] for answer in chosen]
        ax.grid(axis="y", color=LINE, alpha=0.3)
        ax.set(xlabel=literal(f"Mean {measure}", 26), ylabel=literal(name, 16))
        ax.set_title(effect.caveat, fontsize="medium")
    else:
        ax = axes(ax)
        unit = decimal_unit(grid)
        across = drawn_values(described, grid[known], unit)
        for answer in chosen:
            colour = colours[answer]
            keys += ax.plot(across, means[known, answer], marker=".", color=colour)
            blank = [ax.axhline(mean, color=colour, linestyle=":") for mean in means[~known, answer]]
        name_axis(ax.xaxis, described, name, unit)
        ax.set_ylabel(literal(f"Mean {measure}"))
        keys += blank
    if individual:
        curves = dependence.on_grid(taken, dependence.drawn_rows(taken, table), [position], [grid], True) / height
        places, shown = (range(len(grid)), slice(None)) if described.is_coded else (across, known)
        for answer in chosen:
            _draw_rows(ax, curves[:, shown, answer], places, described.is_coded, colours[answer])
    if len(keys) > 1:
        title = output_labels(taken)[0] if taken.target.n_outputs == 1 and len(chosen) > 1 else None
        legend(ax, keys, [*(names[answer] for answer in chosen), "when missing"][: len(keys)], title)
    return finished(ax)
