"""A model's answers over two columns."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, ListedColormap, Normalize
from matplotlib.lines import Line2D

from jitree._arguments import check_count
from jitree._hints import ArrayLike, TableLike
from jitree.data.column import Column
from jitree.explain.dependence import answers_along, common_codes, position_of, sample_rows
from jitree.export.colours import class_colour
from jitree.export.markup import text_width
from jitree.export.names import class_labels, output_labels
from jitree.model.fitted import Estimator, fitted
from jitree.model.units import decimal_unit
from jitree.plot.canvas import axes, drawn_values, finished, in_unit, legend, literal, name_axis

_MOST_POINTS = 3000
_MOST_KEYS = 12


class _Axis(NamedTuple):
    """One axis of the chart."""

    grid: np.ndarray  # encoded values, one for each cell
    edges: np.ndarray  # of the cells, as drawn
    points: np.ndarray  # the rows, as drawn
    shown: np.ndarray  # which rows have a place on it
    unit: float = 1.0


def _axis(column: Column, name: str, values: np.ndarray, resolution: int, seed: int) -> _Axis:
    shown = np.isfinite(values)
    if not shown.any():
        raise ValueError(f"Column {name!r} has no finite value to draw.")
    if column.is_coded:
        codes = common_codes(values)
        jitter = np.random.default_rng(seed).uniform(-0.3, 0.3, len(values))
        places = np.searchsorted(codes, values) + jitter
        return _Axis(codes, np.arange(len(codes) + 1) - 0.5, places, np.isin(values, codes))
    unit = decimal_unit(values)
    least = values[shown].min()
    low, high = least / unit, values[shown].max() / unit
    margin = 0.05 * (high - low) or 0.5
    edges = np.linspace(low - margin, high + margin, resolution + 1)
    with np.errstate(over="ignore"):  # a margin past the largest float is infinity, which a tree takes
        grid = (edges[:-1] + edges[1:]) / 2 * unit
    points = drawn_values(column, np.where(shown, values, least), unit)
    return _Axis(grid, drawn_values(column, edges, 1.0), points, shown, unit)


def _typical(column: Column, values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    if not len(known):
        return np.nan
    return float(np.bincount(known.astype(int)).argmax() if column.is_coded else np.sort(known)[len(known) // 2])


def _colour_scale(surface: np.ndarray, truth: np.ndarray | None) -> Normalize:
    """Colours go by rank, among the model's answers and the rows' targets alike, so a long tail takes few of them."""
    samples = [surface.ravel(), np.unique(surface), *([] if truth is None else [truth])]
    knots = np.unique([np.quantile(own, np.linspace(0, 1, 21), method="nearest") for own in samples])
    if len(knots) < 3:
        return Normalize(knots[0], knots[-1])
    ranks = sum(np.searchsorted(np.sort(own), knots, side) / len(own) for own in samples for side in ("left", "right"))
    return FuncNorm((lambda x: np.interp(x, knots, ranks), lambda x: np.interp(x, ranks, knots)), knots[0], knots[-1])


def decision_regions(
    model: Estimator,
    X: TableLike,
    y: ArrayLike | None = None,
    columns: Iterable[Hashable] | None = None,
    *,
    resolution: int = 250,
    ax: Axes | None = None,
) -> Axes:
    """The predicted class or value over two columns, with the rows on top.

    Any other columns are held at their median or commonest category. At most 3,000 rows and 20 categories of a column
    are drawn.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    X : DataFrame, array or sparse matrix
        Rows with the model's columns.
    y : array-like, optional
        Colours the rows.
    columns : two names or positions, optional
        By default the two most important.
    resolution : int, default=250
        The number of cells along a numeric axis.
    ax : matplotlib Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib Axes
        Those drawn on.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("loan_default")
    >>> tree = jitree.DecisionTreeClassifier().fit(X, y)
    >>> jitree.plot.decision_regions(tree, X, y, ["annual_income", "marital_status"]).get_ylabel()
    'marital_status'
    """
    taken = fitted(model, "decision_regions")
    check_count("resolution", resolution, 2, optional=False)
    schema = taken.schema
    if taken.target.n_outputs > 1:
        raise ValueError("decision_regions draws one output; this model has several.")
    if columns is None:
        pair = sorted(np.argsort(-taken.importances(), kind="stable")[:2].tolist())
    else:
        pair = [] if isinstance(columns, str) else [position_of(taken, column) for column in columns]
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"decision_regions needs two different columns; got {columns or schema.names!r}.")
    table = taken.encode_inputs(X)
    rows, drawn = sample_rows(table, _MOST_POINTS)
    truth = None if y is None else taken.target.encode(y, table.shape[0])[drawn, 0]
    across, up = (_axis(schema.columns[p], schema.names[p], rows[:, p], resolution, p) for p in pair)

    line = np.tile(list(map(_typical, schema.columns, rows.T)), (len(across.grid), 1))
    line[:, pair[0]] = across.grid
    unit = decimal_unit(taken.typical_values)
    truth = None if truth is None else truth / unit
    lines = answers_along(taken.in_unit(unit), line, pair[1], up.grid)
    surface = np.array([taken.classes_from(own[:, None])[:, 0] if taken.classifies else own[:, 0] for own in lines])

    ax = axes(ax, 4.8)
    names = class_labels(taken)[0] if taken.classifies else []
    levels = surface if truth is None else np.append(surface, truth)
    colours: dict[str, Any] = {"cmap": "viridis", "norm": _colour_scale(surface, truth)}
    if names:
        palette = ListedColormap(list(map(class_colour, range(len(names))))).with_extremes(under="grey")
        colours = {"cmap": palette, "norm": Normalize(-0.5, len(names) - 0.5)}
    mesh = ax.pcolormesh(across.edges, up.edges, surface, alpha=0.3 if names else 1.0, rasterized=True, **colours)
    shown = across.shown & up.shown
    dots = {"color": "grey"} if truth is None else {"c": truth[shown], **colours}
    size = 24 if shown.sum() < 400 else 9
    ax.scatter(across.points[shown], up.points[shown], s=size, edgecolors="white", linewidths=0.4, **dots)

    for axis, position, side in ((ax.xaxis, pair[0], across), (ax.yaxis, pair[1], up)):
        column = schema.columns[position]
        name_axis(axis, column, schema.names[position], side.unit)
        if column.is_coded:
            labels = [literal(column.format(code), 10, 1) for code in side.grid]
            crowded = axis is ax.xaxis and len(labels) * max(text_width(label + " ", 1.0) for label in labels) > 26
            axis.set_ticks(range(len(labels)), labels, rotation=90 * crowded)
    if names:
        present = np.unique(levels[levels >= 0]).astype(int)[:_MOST_KEYS]
        keys = [Line2D([], [], marker="o", linestyle="", color=class_colour(code)) for code in present]
        legend(ax, keys, [names[code] for code in present], output_labels(taken)[0])
    else:
        scale = ax.figure.colorbar(mesh, ax=ax, label=in_unit(literal(output_labels(taken)[0]), unit))
        if isinstance(mesh.norm, FuncNorm):
            even = np.asarray(mesh.norm.inverse(np.linspace(0.04, 0.96, 6)))
            ticks = np.unique(even.round(-int(np.floor(np.log10(np.diff(even).min() or 1.0))))).tolist()
            ticks = [tick for tick in ticks if levels.min() <= tick <= levels.max()]
            scale.set_ticks(ticks, labels=[f"{tick:,.12g}" for tick in ticks])
        finished(scale.ax)
    if schema.n_columns > 2:
        ax.set_title("Other columns held at typical values", fontsize="medium")
    return finished(ax)
