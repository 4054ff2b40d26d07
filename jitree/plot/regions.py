"""`decision_regions`: a model's predictions over a grid of two input columns, with the rows scattered on top."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import FuncNorm, ListedColormap, Normalize
from matplotlib.lines import Line2D

from jitree._arguments import check_count
from jitree._hints import ArrayLike, TableLike
from jitree.data.column import Column
from jitree.explain.answers import answers_along
from jitree.explain.feature_views import choice_of, choice_of_feature, ready_to_vary
from jitree.explain.inputs import commonest_codes, sample_rows
from jitree.export.colours import class_colour
from jitree.export.markup import text_width
from jitree.export.names import class_labels, output_labels
from jitree.model.fitted import FittedModel, ModelLike
from jitree.model.forgetting import with_columns_of
from jitree.model.pipelines import PipelineModel, as_one_model
from jitree.model.units import decimal_unit
from jitree.plot.canvas import MAP_HEIGHT, add_legend, axis_values, given_or_new_axes, label_axis, safe_label, with_unit
from jitree.plot.fonts import with_fallback_fonts

_MOST_POINTS = 3000
_MANY_POINTS = 400  # From this many, the points are drawn smaller.
_MOST_LEGEND_CLASSES = 12
_JITTER = 0.3  # A category's points are scattered up to this share of a cell to each side of its centre.
_MARGIN = 0.05  # A numeric axis extends past the rows by this share of their range, at each end.
_WIDEST_LABELS_EMS = 26  # If the categories' labels need more room than this along the x-axis, they are set vertically.


class _Axis(NamedTuple):
    """One axis of the chart, which is divided into cells."""

    position: int  # The position of its input.
    grid: np.ndarray  # The encoded value at which each cell is predicted.
    edges: np.ndarray  # The cells' edges, as they are drawn.
    points: np.ndarray  # Each row's place, as it is drawn.
    is_shown: np.ndarray  # Whether each row has a place: a finite value, or one of the categories that have a cell.
    unit: float = 1.0  # Numbers are drawn divided by this.


def _choices_to_draw(model: FittedModel, columns: Iterable[Hashable] | None) -> list[int]:
    """Return the two columns or features that the user gave, or else the two most important, for `ready_to_vary`."""
    if columns is None and isinstance(model, PipelineModel):
        columns = model.schema.labels  # Their importances are not known, so more than two are refused below.
    if columns is None and not model.features.only_selects:
        is_unread = [not model.schema.columns[source].is_read for source in model.features.first_sources]
        leading = np.lexsort(np.array([-model.ensemble.gains(), is_unread]))[:2]
        positions = [choice_of_feature(model, feature) for feature in sorted(leading.tolist())]
    elif columns is None:
        inputs = model.schema.columns
        is_ignored = [column.kind == "ignored" for column in inputs]
        is_unread = [not column.is_read for column in inputs]
        positions = sorted(np.lexsort(np.array([-model.importances(), is_unread, is_ignored]))[:2].tolist())
    elif isinstance(columns, str):
        positions = []  # One name is refused below, and is not read as a list of letters.
    else:
        positions = [choice_of(model, column) for column in columns]
    if len(positions) != 2 or positions[0] == positions[1]:
        raise ValueError(f"decision_regions needs two different columns; got {columns or model.schema.names!r}.")
    return positions


def _lay_out_axis(model: FittedModel, rows: np.ndarray, position: int, resolution: int) -> _Axis:
    """Give an input a cell for each of its commonest categories, or `resolution` equal cells over its range."""
    column = model.schema.columns[position]
    values = rows[:, position]
    if column.kind == "ignored":
        raise ValueError(f"Column {model.schema.names[position]!r} cannot be drawn, since the model ignores it.")
    if column.kind == "text":
        raise ValueError(f"Column {model.schema.names[position]!r} is text. Draw one of its features in columns_.")
    is_finite = np.isfinite(values)
    if not is_finite.any():
        raise ValueError(f"Column {model.schema.names[position]!r} has no finite value to draw.")
    if column.is_coded:
        codes = commonest_codes(values)
        edges = np.arange(len(codes) + 1) - 0.5
        jitter = np.random.default_rng(position).uniform(-_JITTER, _JITTER, len(values))
        return _Axis(position, codes, edges, np.searchsorted(codes, values) + jitter, np.isin(values, codes))

    unit = decimal_unit(values)
    smallest = values[is_finite].min()
    low = smallest / unit
    high = values[is_finite].max() / unit
    margin = _MARGIN * (high - low) or 0.5
    edges = np.linspace(low - margin, high + margin, resolution + 1)  # These are divided by the unit already.
    with np.errstate(over="ignore"):  # A margin past the largest float is infinity, which a tree accepts.
        centres = (edges[:-1] + edges[1:]) / 2 * unit
    points = axis_values(column, np.where(is_finite, values, smallest), unit)
    return _Axis(position, centres, axis_values(column, edges, 1.0), points, is_finite, unit)


def _typical_value(column: Column, values: np.ndarray) -> float:
    """Return a column's commonest category or its upper median, or NaN if all its values are missing."""
    known = values[~np.isnan(values)]
    if not len(known):
        return np.nan
    if column.is_coded:
        return float(np.bincount(known.astype(int)).argmax())
    return float(np.sort(known)[len(known) // 2])


def _predict_cells(model: FittedModel, rows: np.ndarray, x_axis: _Axis, y_axis: _Axis) -> np.ndarray:
    """Return each cell's predicted class or value, shaped (y, x). The other inputs are held at typical values."""
    typical_row = list(map(_typical_value, model.schema.columns, rows.T))
    line_of_cells = np.tile(typical_row, (len(x_axis.grid), 1))
    line_of_cells[:, x_axis.position] = x_axis.grid
    lines = answers_along(model, line_of_cells, y_axis.position, y_axis.grid)
    if model.classifies:
        return np.array([model.classes_from(answers[:, None])[:, 0] for answers in lines])
    return np.array([answers[:, 0] for answers in lines])


def _rank_norm(surface: np.ndarray, targets: np.ndarray | None) -> Normalize:
    """Map values to colours by their rank, so that a long tail takes few of the colours.

    The rank is averaged over three samples: the cells' predictions, the distinct ones, and the rows' targets.
    """
    samples = [surface.ravel(), np.unique(surface)]
    if targets is not None:
        samples.append(targets)
    knots = np.unique([np.quantile(sample, np.linspace(0, 1, 21), method="nearest") for sample in samples])
    if len(knots) < 3:
        return Normalize(knots[0], knots[-1])
    ranks = np.zeros(len(knots))
    for sample in samples:
        ascending = np.sort(sample)
        # Adding both sides gives tied values their middle rank. The norm rescales the sum.
        ranks += np.searchsorted(ascending, knots, "left") / len(sample)
        ranks += np.searchsorted(ascending, knots, "right") / len(sample)

    def to_rank(values: np.ndarray) -> np.ndarray:
        return np.interp(values, knots, ranks)

    def to_value(given_ranks: np.ndarray) -> np.ndarray:
        return np.interp(given_ranks, ranks, knots)

    return FuncNorm((to_rank, to_value), knots[0], knots[-1])


def _colouring(model: FittedModel, surface: np.ndarray, targets: np.ndarray | None) -> dict[str, Any]:
    """Return the `cmap` and the `norm` that the cells and the points share."""
    if not model.classifies:
        return {"cmap": "viridis", "norm": _rank_norm(surface, targets)}
    n_classes = int(model.target.n_classes[0])
    palette = ListedColormap([class_colour(code) for code in range(n_classes)])
    # A class that training never saw has the code -1, which is under the range.
    return {"cmap": palette.with_extremes(under="grey"), "norm": Normalize(-0.5, n_classes - 0.5)}


def _draw_points(ax: Axes, x_axis: _Axis, y_axis: _Axis, targets: np.ndarray | None, colouring: dict[str, Any]) -> None:
    is_shown = x_axis.is_shown & y_axis.is_shown
    size = 24 if is_shown.sum() < _MANY_POINTS else 9
    colours = {"color": "grey"} if targets is None else {"c": targets[is_shown], **colouring}
    ax.scatter(x_axis.points[is_shown], y_axis.points[is_shown], s=size, edgecolors="white", linewidths=0.4, **colours)


def _label_cells(axis: Any, model: FittedModel, layout: _Axis) -> None:
    """Label one of Matplotlib's axes with its input's name and any categories."""
    column = model.schema.columns[layout.position]
    label_axis(axis, column, model.schema.names[layout.position], layout.unit)
    if column.is_coded:
        labels = [safe_label(column.format(code), ems=10, max_lines=1) for code in layout.grid]
        widest = max(text_width(label + " ", 1.0) for label in labels)
        is_crowded = axis.axis_name == "x" and len(labels) * widest > _WIDEST_LABELS_EMS
        axis.set_ticks(range(len(labels)), labels, rotation=90 if is_crowded else 0)


def _add_class_legend(ax: Axes, model: FittedModel, drawn_codes: np.ndarray) -> None:
    names = class_labels(model)[0]
    present = np.unique(drawn_codes[drawn_codes >= 0]).astype(int)[:_MOST_LEGEND_CLASSES]
    handles = [Line2D([], [], marker="o", linestyle="", color=class_colour(code)) for code in present]
    add_legend(ax, handles, [names[code] for code in present], output_labels(model)[0])


def _add_colour_bar(ax: Axes, mesh: QuadMesh, label: str, drawn_values: np.ndarray) -> None:
    colour_bar = ax.figure.colorbar(mesh, ax=ax, label=label)
    if isinstance(mesh.norm, FuncNorm):
        # The ticks are evenly spaced along the bar, and then rounded to the first digit of the smallest gap.
        exact_ticks = np.asarray(mesh.norm.inverse(np.linspace(0.04, 0.96, 6)))
        smallest_gap = np.diff(exact_ticks).min() or 1.0
        decimals = -int(np.floor(np.log10(smallest_gap)))
        ticks = np.unique(exact_ticks.round(decimals)).tolist()
        ticks = [tick for tick in ticks if drawn_values.min() <= tick <= drawn_values.max()]
        colour_bar.set_ticks(ticks, labels=[f"{tick:,.12g}" for tick in ticks])
    with_fallback_fonts(colour_bar.ax)


def decision_regions(
    model: ModelLike,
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
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
    X : DataFrame, array or sparse matrix
        Rows with the model's columns.
    y : array-like, optional
        Colours the rows.
    columns : two names or positions, optional
        Columns or features, as in `jitree.partial_dependence`. By default the two most important features.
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
    fitted_model = as_one_model(model, X, "decision_regions")
    check_count("resolution", resolution, 2, optional=False)
    if fitted_model.target.n_outputs > 1:
        raise ValueError("decision_regions draws one output; this model has several.")
    choices = _choices_to_draw(fitted_model, columns)
    fitted_model = with_columns_of(fitted_model, X)
    inputs, encoded_y = (fitted_model.encode_inputs(X), None) if y is None else fitted_model.encode_labelled(X, y)[:2]
    rows, sampled = sample_rows(inputs, _MOST_POINTS)
    fitted_model, rows, (x_position, y_position) = ready_to_vary(fitted_model, rows, choices)
    unit = decimal_unit(fitted_model.typical_values)
    targets = None if encoded_y is None else encoded_y[sampled, 0] / unit
    x_axis = _lay_out_axis(fitted_model, rows, x_position, resolution)
    y_axis = _lay_out_axis(fitted_model, rows, y_position, resolution)
    surface = _predict_cells(fitted_model.in_unit(unit), rows, x_axis, y_axis)

    ax = given_or_new_axes(ax, MAP_HEIGHT)
    colouring = _colouring(fitted_model, surface, targets)
    opacity = 0.3 if fitted_model.classifies else 1.0
    mesh = ax.pcolormesh(x_axis.edges, y_axis.edges, surface, alpha=opacity, rasterized=True, **colouring)
    _draw_points(ax, x_axis, y_axis, targets, colouring)
    _label_cells(ax.xaxis, fitted_model, x_axis)
    _label_cells(ax.yaxis, fitted_model, y_axis)

    drawn = surface if targets is None else np.append(surface, targets)
    if fitted_model.classifies:
        _add_class_legend(ax, fitted_model, drawn)
    else:
        _add_colour_bar(ax, mesh, with_unit(safe_label(output_labels(fitted_model)[0]), unit), drawn)
    if fitted_model.schema.n_columns > 2:
        ax.set_title("Other columns held at typical values", fontsize="medium")
    return with_fallback_fonts(ax)
