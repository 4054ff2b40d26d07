"""Bar charts by column: the columns' importances, and a waterfall of one row's SHAP values."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jitree._arguments import check_count
from jitree._hints import ArrayLike, TableLike
from jitree.explain.answers import answer_index, answer_title, predict_answers
from jitree.explain.feature_views import By, by_feature, goes_by_feature, seen_by
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from jitree.explain.oob_permutation import importance_table
from jitree.explain.shapley import shap_of_inputs
from jitree.export.colours import LINE, class_colour
from jitree.export.conditions import brief
from jitree.export.describe import counted, encode_one
from jitree.metrics import MetricName
from jitree.model.fitted import FittedModel, ModelLike, fitted
from jitree.model.forgetting import with_columns_of
from jitree.model.pipelines import unwrap, unwrap_with_row
from jitree.plot.canvas import axes_with_rows, safe_label, value_text
from jitree.plot.fonts import with_fallback_fonts


def _importances_to_draw(
    model: ModelLike | pd.DataFrame, X: Any, y: Any, metric: Any, by: By
) -> tuple[pd.DataFrame, str]:
    """Return a table of each input's "mean" importance, perhaps with its "std", and the label of the axis."""
    if isinstance(model, pd.DataFrame):
        if goes_by_feature(by):
            raise ValueError("A table is drawn as it is. Pass by='feature' to the function that made it.")
        return model, "Rise in out-of-bag error when shuffled"
    if X is None:
        fitted_model = fitted(unwrap(model)[0], "importance")
        if goes_by_feature(by):
            fitted_model = by_feature(fitted_model)
        table = pd.DataFrame({"mean": fitted_model.importances()}, fitted_model.schema.names)
        return table, "Share of the decrease in impurity"
    evaluation = OutOfBagEvaluation.from_arguments(model, X, y, "oob_importance")
    chosen_metric = evaluation.importance_metric(metric)
    if goes_by_feature(by):
        evaluation = evaluation.by_feature()
    table = importance_table(evaluation, chosen_metric, random_state=0)
    return table, f"Rise in out-of-bag {chosen_metric.title} when shuffled"


def importance(
    model: ModelLike | pd.DataFrame,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
    *,
    metric: MetricName | None = None,
    top: int | None = 20,
    by: By = "column",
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
    by : {"column", "feature"}, default="column"
        "feature" shows each feature that ``columns_`` lists, such as a date's time of day, in place of each column.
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
    table, axis_label = _importances_to_draw(model, X, y, metric, by)
    table = table.sort_values("mean", ascending=False, kind="stable").iloc[:top]
    ax = axes_with_rows(ax, [safe_label(name) for name in table.index])
    ax.barh(range(len(table)), table["mean"], xerr=table.get("std"), color=class_colour(0), ecolor=LINE)
    ax.set_xlabel(axis_label)
    return with_fallback_fonts(ax)


def _predicted_answer(model: FittedModel, inputs: Any) -> int:
    """Return the answer of one row's predicted class in the first output. For a regressor it is the first output."""
    first_output = predict_answers(model, inputs)[0, : model.target.n_classes[0]]
    return int(model.classes_from(first_output[None, None])[0, 0])


def _explain_row(model: FittedModel, inputs: Any, target: Hashable) -> tuple[np.ndarray, float, str]:
    """Return one row's SHAP value for each input, the base value, and the name of what they add up to."""
    result = shap_of_inputs(model, inputs)
    shap_values = result.values.reshape(inputs.shape[1], -1)
    base_values = result.base_values.ravel()
    answer = _predicted_answer(model, inputs) if target is None else answer_index(model, target)
    title = answer_title(model, answer)
    if len(base_values) < model.target.n_classes[0]:
        # Two classes have one margin: the log-odds of the second. Those of the first are minus that.
        shap_values = np.hstack([-shap_values, shap_values])
        base_values = np.append(-base_values, base_values)
        title = title.replace("probability", "log-odds", 1)
    elif model.has_margins:
        title = model.margin_names[answer]
    if model.calibrators:
        title = f"uncalibrated {title}"
    return shap_values[:, answer], base_values[answer], title


def _name_equals_value(name: str, value: str) -> str:
    """Write "name = value". If that needs two lines, each part gets one, so a long name cannot crowd out the value."""
    one_line = safe_label(f"{name} = {value}")
    if "\n" not in one_line:
        return one_line
    return f"{safe_label(name, max_lines=1)}\n= {safe_label(value, ems=20, max_lines=1)}"


def _waterfall_steps(
    model: FittedModel, inputs: Any, shap_values: np.ndarray, top: int | None
) -> tuple[list[str], list[float]]:
    """Return the labels and the lengths of the bars: the `top` largest SHAP values, and then the sum of any others."""
    largest_first = np.argsort(-np.abs(shap_values), kind="stable")
    shown = largest_first[:top]
    others = largest_first[len(shown) :]
    steps = shap_values[shown].tolist()
    labels = []
    for position in shown:
        value = value_text(model.schema.columns[position], inputs[0, position])
        labels.append(_name_equals_value(model.schema.names[position], value))
    if len(others):
        labels.append(counted(len(others), "other column", "other columns"))
        steps.append(float(shap_values[others].sum()))
    return labels, steps


def _draw_waterfall(ax: Axes, base_value: float, steps: list[float]) -> None:
    """Draw each step as a bar that starts where the one above it ends."""
    ends = base_value + np.cumsum(steps)
    colours = [class_colour(1 if step > 0 else 0) for step in steps]
    texts = [f"+{brief(step, 3)}" if step > 0 else brief(step, 3) for step in steps]
    ax.use_sticky_edges = False  # The margins must extend past the bars' starts too, to leave room for their texts.
    bars = ax.barh(range(len(steps)), steps, left=ends - steps, color=colours)
    backing = {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 1}  # It hides the lines behind a text.
    ax.bar_label(bars, texts, padding=3, fontsize="small", bbox=backing)
    ax.axvline(base_value, color=LINE, linestyle=":", zorder=0)
    ax.axvline(ends[-1], color=LINE, linewidth=1, zorder=0)
    ax.margins(x=0.22)
    ax.set_title(f"From {brief(base_value)} on average to {brief(ends[-1])} for this row", fontsize="medium")


def explanation(
    model: ModelLike,
    row: TableLike,
    *,
    target: Hashable = None,
    top: int | None = 10,
    by: By = "column",
    ax: Axes | None = None,
) -> Axes:
    """How each column's Shapley value moves one row's answer away from the average.

    For boosted trees it moves their margin, and the axis says which.

    Parameters
    ----------
    model : a fitted jitree model
        Or a Pipeline or search that ends in one. Convert another library's with `jitree.from_sklearn` and its like.
    row : dict, Series, 1-D array or one-row table
        The row to explain.
    target : label, optional
        The class or output; by default the predicted class, or the first output. With several outputs of classes it is
        a pair, (output, class).
    top : int or None, default=10
        Columns beyond this many share one bar.
    by : {"column", "feature"}, default="column"
        "feature" shows each feature that ``columns_`` lists, such as a date's time of day, in place of each column.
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
    model, row = unwrap_with_row(model, row)
    fitted_model = with_columns_of(fitted(model, "explanation"), row)
    check_count("top", top, 1)
    fitted_model, inputs = seen_by(by, fitted_model, encode_one(fitted_model, row, "explanation"))
    shap_values, base_value, title = _explain_row(fitted_model, inputs, target)
    labels, steps = _waterfall_steps(fitted_model, inputs, shap_values, top)
    ax = axes_with_rows(ax, labels)
    _draw_waterfall(ax, base_value, steps)
    ax.set_xlabel(safe_label(title, ems=26))
    return with_fallback_fonts(ax)
