"""What the columns do: their importance, and their part in one answer."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jitree._arguments import check_count
from jitree._hints import ArrayLike, TableLike
from jitree.explain import dependence
from jitree.explain.out_of_bag import oob_importance
from jitree.explain.shapley import explain_encoded
from jitree.export.colours import LINE, class_colour
from jitree.export.conditions import brief, readable
from jitree.export.describe import counted, encode_one
from jitree.metrics import MetricName, metric_for
from jitree.model.fitted import Estimator, fitted
from jitree.plot.canvas import axes, finished, literal


def rows_of_bars(ax: Axes | None, labels: list[str], has_legend: bool = False) -> Axes:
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


def importance(
    model: Estimator | pd.DataFrame,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
    *,
    metric: MetricName | None = None,
    top: int | None = 20,
    ax: Axes | None = None,
) -> Axes:
    """The most important columns, as bars.

    Given the model alone, this is ``feature_importances_``, which flatters columns with many values.

    Parameters
    ----------
    model : a fitted jitree model, or DataFrame
        Or the table that `jitree.oob_importance` returned.
    X, y : as in ``fit``, optional
        A bagged forest's training rows. With them it draws `jitree.oob_importance` and its spread, which is near zero
        for a useless column.
    metric : str, optional
        As in `jitree.oob_importance`, given X and y.
    top : int or None, default=20
        How many columns to draw; None draws all.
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
    >>> jitree.plot.importance(forest, X, y).get_xlabel()
    'Rise in out-of-bag Brier score when shuffled'
    """
    check_count("top", top, 1)
    if (X is None) != (y is None):
        raise ValueError("importance needs both X and y, or neither.")
    measure = "Rise in out-of-bag error when shuffled"
    if isinstance(model, pd.DataFrame):
        table = model
    elif X is not None and y is not None:
        table = oob_importance(model, X, y, metric=metric)
        taken = fitted(model, "importance")
        measure = measure.replace("error", metric_for(metric, taken.classifies, taken.target.n_outputs).title)
    else:
        taken = fitted(model, "importance")
        measure = "Share of the decrease in impurity"
        table = pd.DataFrame({"mean": taken.importances()}, taken.schema.names)
    table = table.sort_values("mean", ascending=False, kind="stable").iloc[:top]
    ax = rows_of_bars(ax, [literal(name) for name in table.index])
    ax.barh(range(len(table)), table["mean"], xerr=table.get("std"), color=class_colour(0), ecolor=LINE)
    ax.set_xlabel(measure)
    return finished(ax)


def explanation(
    model: Estimator, row: TableLike, *, target: Hashable = None, top: int | None = 10, ax: Axes | None = None
) -> Axes:
    """How each column's Shapley value moves one row's answer away from the average.

    For boosted trees it moves their margin, and the axis says which.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    row : dict, Series, 1-D array or one-row table
        The row to explain.
    target : label, optional
        The class or output; by default the predicted class, or the first output. With several outputs of classes it is
        a pair, (output, class).
    top : int or None, default=10
        Columns beyond this many share one bar.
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
    >>> jitree.plot.explanation(forest, X.iloc[0], target="yes").get_xlabel()
    'probability of play = yes'
    """
    taken = fitted(model, "explanation")
    check_count("top", top, 1)
    encoded = encode_one(taken, row, "explanation")
    result = explain_encoded(taken, encoded)
    credits = result.values.reshape(encoded.shape[1], -1)
    bases = result.base_values.ravel()
    if target is not None:
        answer = dependence.answer_of(taken, target)
    else:
        first_output = dependence.answers(taken, encoded)[0, : taken.target.n_classes[0]]
        answer = int(taken.classes_from(first_output[None, None])[0, 0])
    title = dependence.answer_title(taken, answer)
    if len(bases) < taken.target.n_classes[0]:  # the log-odds of the second class, which are minus those of the first
        credits = np.hstack([-credits, credits])
        bases = np.append(-bases, bases)
        title = title.replace("probability", "log-odds", 1)
    elif taken.has_margins:
        title = taken.margin_names[answer]
    credit = credits[:, answer]
    base = bases[answer]
    title = "uncalibrated " * bool(taken.calibrators) + title

    order = np.argsort(-np.abs(credit), kind="stable")
    labels = []
    steps = credit[order[:top]].tolist()
    for position in order[:top]:
        column = taken.schema.columns[position]
        value = encoded[0, position]
        shown = readable(value) if column.kind == "number" and value == value else column.format(value)
        labels.append(_equation(taken.schema.names[position], shown))
    if len(rest := order[len(steps) :]):
        labels.append(counted(len(rest), "other column", "other columns"))
        steps.append(float(credit[rest].sum()))

    ax = rows_of_bars(ax, labels)
    ends = base + np.cumsum(steps)
    ax.use_sticky_edges = False
    bars = ax.barh(range(len(steps)), steps, left=ends - steps, color=[class_colour(int(step > 0)) for step in steps])
    backing = {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 1}
    ax.bar_label(bars, ["+" * (step > 0) + brief(step, 3) for step in steps], padding=3, fontsize="small", bbox=backing)
    ax.axvline(base, color=LINE, linestyle=":", zorder=0)
    ax.axvline(ends[-1], color=LINE, linewidth=1, zorder=0)
    ax.margins(x=0.22)
    ax.set_xlabel(literal(title, 26))
    ax.set_title(f"From {brief(base)} on average to {brief(ends[-1])} for this row", fontsize="medium")
    return finished(ax)
