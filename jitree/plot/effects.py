"""What the columns do: their importance, their part in one answer, and their average effect."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jitree.explain import dependence
from jitree.explain.out_of_bag import oob_importance
from jitree.explain.shapley import explain_encoded
from jitree.export.colours import LINE, class_colour, series_colours
from jitree.export.conditions import brief, readable
from jitree.export.describe import check_count, counted, encode_one, fitted, output_labels
from jitree.plot.canvas import axes, drawn_values, finished, legend, literal, name_axis

_MOST_CURVES = 6


def _rows_of_bars(ax: Axes | None, labels: list[str], has_legend: bool = False) -> Axes:
    """Axes with a row for each label, the first on top."""
    wraps = any("\n" in label for label in labels)
    ax = axes(ax, 1.3 + (0.42 if wraps else 0.3) * len(labels), 6.8 + 1.5 * (wraps + has_legend))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax


def _equation(name: str, value: str) -> str:
    """A long name must not crowd out the value."""
    whole = literal(f"{name} = {value}")
    return whole if "\n" not in whole else f"{literal(name, max_lines=1)}\n= {literal(value, 20, 1)}"


def importance(model: Any, X: Any = None, y: Any = None, *, top: int | None = 20, ax: Axes | None = None) -> Axes:
    """The `top` columns by importance.

    Given a bagged forest's training rows, this is `oob_importance` with its spread, which is near zero for a useless
    column. Given the model alone, it is `feature_importances_`, which flatters columns with many values.
    `model` may also be the table that `oob_importance` returned.
    """
    check_count("top", top, 1)
    if (X is None) != (y is None):
        raise ValueError("importance needs both X and y, or neither.")
    if isinstance(model, pd.DataFrame) or X is not None:
        table = model if isinstance(model, pd.DataFrame) else oob_importance(model, X, y)
        measure = "Rise in out-of-bag error when shuffled"
    else:
        model, measure = fitted(model, "importance"), "Share of the decrease in impurity"
        table = pd.DataFrame({"mean": model.feature_importances_}, model._schema.names)
    table = table.sort_values("mean", ascending=False, kind="stable").iloc[:top]
    ax = _rows_of_bars(ax, [literal(name) for name in table.index])
    ax.barh(range(len(table)), table["mean"], xerr=table.get("std"), color=class_colour(0), ecolor=LINE)
    ax.set_xlabel(measure)
    return finished(ax)


def explanation(model: Any, row: Any, *, target: Any = None, top: int | None = 10, ax: Axes | None = None) -> Axes:
    """How each column's Shapley value moves one row's answer away from the average.

    `row` is a dict, Series, 1-D array or one-row table. `target` names the class or output; by default the predicted
    class, or the first output. With several outputs of classes it is a pair, (output, class). Columns beyond the `top`
    share one bar.
    """
    model = fitted(model, "explanation")
    check_count("top", top, 1)
    encoded = encode_one(model, row, "explanation")
    result = explain_encoded(model, encoded)
    credits, bases = result.values.reshape(encoded.shape[1], -1), result.base_values.ravel()
    if target is not None:
        answer = dependence.answer_of(model, target)
    else:
        first_output = dependence.answers(model, encoded)[0, : model._ensemble.trees[0].n_classes[0]]
        answer = int(first_output.argmax())
    credit, base = credits[:, answer], bases[answer]

    order = np.argsort(-np.abs(credit), kind="stable")
    labels, steps = [], credit[order[:top]].tolist()
    for position in order[:top]:
        column, value = model._schema.columns[position], encoded[0, position]
        shown = readable(value) if column.kind == "number" and value == value else column.format(value)
        labels.append(_equation(model._schema.names[position], shown))
    if len(rest := order[len(steps) :]):
        labels.append(counted(len(rest), "other column", "other columns"))
        steps.append(float(credit[rest].sum()))

    ax, ends = _rows_of_bars(ax, labels), base + np.cumsum(steps)
    ax.use_sticky_edges = False
    bars = ax.barh(range(len(steps)), steps, left=ends - steps, color=[class_colour(int(step > 0)) for step in steps])
    backing = {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 1}
    ax.bar_label(bars, ["+" * (step > 0) + brief(step, 3) for step in steps], padding=3, fontsize="small", bbox=backing)
    ax.axvline(base, color=LINE, linestyle=":", zorder=0)
    ax.axvline(ends[-1], color=LINE, linewidth=1, zorder=0)
    ax.margins(x=0.22)
    ax.set_xlabel(literal(dependence.answer_title(model, answer), 26))
    ax.set_title(f"From {brief(base)} on average to {brief(ends[-1])} for this row", fontsize="medium")
    return finished(ax)


def partial_dependence(model: Any, X: Any, column: Any, *, target: Any = None, ax: Axes | None = None) -> Axes:
    """The mean answer over up to 500 of X's rows, as one column takes each of its values.

    `column` is a name or position. `target` names one class or output; by default the second of two classes, or up to
    six of many. If the column has missing values, their answer is drawn too.
    """
    model = fitted(model, "partial_dependence")
    position = dependence.position_of(model, column)
    chosen = None if target is None else [dependence.answer_of(model, target)]
    described, grid, means = effect = dependence.partial_dependence(model, model._encode(X), position)
    chosen = chosen or dependence.leading_answers(model, means, _MOST_CURVES)
    names, known = dependence.answer_names(model), ~np.isnan(grid)
    name, keys, colours = model._schema.names[position], [], series_colours(chosen)
    measure = "probability" if model._classifies else "prediction"
    measure = dependence.answer_title(model, chosen[0]) if len(chosen) == 1 else measure

    if described.is_coded:
        ax = _rows_of_bars(ax, [literal(described.format(code)) for code in grid], len(chosen) > 1)
        keys = [ax.plot(means[:, answer], range(len(grid)), "o", color=colours[answer])[0] for answer in chosen]
        ax.grid(axis="y", color=LINE, alpha=0.3)
        ax.set(xlabel=literal(f"Mean {measure}", 26), ylabel=literal(name, 16))
        ax.set_title(effect.caveat, fontsize="medium")
    else:
        ax = axes(ax)
        for answer in chosen:
            colour = colours[answer]
            keys += ax.plot(drawn_values(described, grid[known]), means[known, answer], marker=".", color=colour)
            blank = [ax.axhline(mean, color=colour, linestyle=":") for mean in means[~known, answer]]
        name_axis(ax.xaxis, described, name)
        ax.set_ylabel(literal(f"Mean {measure}"))
        keys += blank
    if len(keys) > 1:
        title = output_labels(model)[0] if model._target.n_outputs == 1 and len(chosen) > 1 else None
        legend(ax, keys, [*(names[answer] for answer in chosen), "when missing"][: len(keys)], title)
    return finished(ax)
