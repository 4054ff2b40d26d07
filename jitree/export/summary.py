"""The HTML summary of a fitted model, for a notebook and the head of a report, and the HTML pieces that both use.

Styles are inline and text takes the page's own colour, so that the result suits any page, light or dark.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from jitree.data.overview import type_of
from jitree.data.schema import Schema
from jitree.export.colours import class_colour
from jitree.export.conditions import printable
from jitree.export.describe import counted
from jitree.export.markup import FONT, Markup, joined, tag
from jitree.export.names import class_labels, output_labels
from jitree.export.readings import Reading, readings, type_name
from jitree.export.svg import picture_of
from jitree.model.fitted import Estimator, FittedModel, fitted
from jitree.model.stages import ARGMAX, Threshold

TEXT_STYLE = f"font:13px/1.4 {FONT};overflow-wrap:break-word"  # The style of ordinary text.

_CELL_STYLE = (
    "text-align:left;vertical-align:middle;padding:2px 14px 2px 0;"
    "max-width:30em;overflow-wrap:break-word;background:none"
)
_FULL_BAR_WIDTH = 180  # In pixels.
_MAX_COLUMNS_SHOWN = 10  # A notebook lists the importance of this many input columns.
_MAX_LABELS_SHOWN = 6  # The summary names this many classes, outputs or columns that are read alike.
_MAX_READINGS_SHOWN = 12


def table(rows: Iterable[Iterable[object]], header: Sequence[object] = ()) -> Markup:
    """Build a table that scrolls sideways if the page is too narrow for it."""
    head = [tag("tr", *_cells("th", header))] if header else []
    body = (tag("tr", *_cells("td", row), style="background:none") for row in rows)
    style = "border-collapse:collapse;table-layout:auto;margin:6px 0;color:inherit;font-size:inherit"
    return tag("div", tag("table", *head, *body, style=style), style="overflow-x:auto")


def _cells(element: str, contents: Iterable[object]) -> list[Markup]:
    return [tag(element, content, style=_CELL_STYLE) for content in contents]


def note(words: object) -> Markup:
    """Build a paragraph of fainter text."""
    return tag("div", words, style="opacity:0.75;margin:2px 0")


def section(title: str, *content: Markup) -> Markup:
    title_style = "font-size:17px;margin:22px 0 6px;padding-bottom:3px;border-bottom:1px solid #8b96a566"
    return tag("section", tag("h2", title, style=title_style), *content)


def legend_entry(mark: str, colour: str, words: str) -> Markup:
    """Build one entry of a chart's legend: a coloured symbol, and what it stands for."""
    style = "display:inline-block;max-width:100%;margin-right:14px"
    return tag("span", tag("span", mark, style=f"color:{colour}"), Markup("&nbsp;"), words, style=style)


def legend_of(entries: Iterable[Markup]) -> Markup:
    """Build a chart's legend from the entries that `legend_entry` gives."""
    return note(joined(entries))


def figure(caption: str, *content: Markup) -> Markup:
    return tag("div", tag("div", caption, style="font-weight:bold;margin-top:10px"), *content)


def side_by_side(parts: Iterable[Markup], widest: str = "100%", align: str = "start") -> Markup:
    """Put the parts in a row that wraps. `widest` is each one's CSS max-width, and `align` the row's align-items."""
    cells = (tag("div", part, style=f"max-width:{widest}") for part in parts)
    return tag("div", *cells, style=f"display:flex;flex-wrap:wrap;align-items:{align};gap:4px 36px;margin:6px 0")


def bar(share: float) -> Markup:
    """Build a horizontal bar that has this share of the full length."""
    width = _FULL_BAR_WIDTH * max(share, 0)
    return tag("div", style=f"width:{width:.0f}px;height:10px;background:{class_colour(0)}")


def heading(estimator: Estimator) -> Markup:
    """Show the estimator's `repr`, without its line breaks."""
    return tag("code", " ".join(repr(estimator).split()), style="font-weight:bold;background:none;color:inherit")


def facts(model: FittedModel, estimator: Any, class_names: Any = None) -> list[tuple[str, str]]:
    """Return the title and the text of each line of the summary.

    `estimator` must be the copy that `model` was taken from, so that both are of the same fit.
    """
    classes = class_labels(model, class_names)
    lines = [("Size", _size_text(model)), ("Fitted on", _training_text(model))]
    if model.notes.weighted:
        lines.append(("Weights", "The rows differed in weight, so the model's answers and impurities are weighted"))
    if len(classes) == 1:
        lines.append(("Classes", _first_labels(classes[0])))
    else:
        lines.append(("Predicts", _first_labels(output_labels(model))))
    if model.calibration:
        lines.append(("Calibration", _calibration_text(model, classes)))

    is_calibrated_classifier = model.calibration and classes  # Its out-of-bag score is of the uncalibrated model.
    if hasattr(estimator, "oob_score_") and not is_calibrated_classifier:
        default_metric = "accuracy" if classes else "concordance" if model.target.is_survival else "R²"
        metric = "score" if callable(estimator.oob_score) else default_metric
        lines.append((f"Out-of-bag {metric}", f"{estimator.oob_score_:.4f}"))
    return lines


def _size_text(model: FittedModel) -> str:
    n_leaves = [tree.n_leaves for tree in model.trees]
    depths = [tree.max_depth for tree in model.trees]
    if len(model.trees) == 1:
        return f"{counted(n_leaves[0], 'leaf', 'leaves')}, depth {depths[0]:,}"
    return f"{len(model.trees):,} trees; on average {np.mean(n_leaves):,.0f} leaves and depth {np.mean(depths):,.0f}"


def _training_text(model: FittedModel) -> str:
    """Count the training rows, and the input columns of each kind."""
    kinds, counts = np.unique([type_name(type_of(column)) for column in model.schema.columns], return_counts=True)
    columns = ", ".join(f"{count:,} {kind}" for kind, count in zip(kinds, counts, strict=True))
    n_rows = model.sampling.n_rows if model.is_forest else model.trees[0].n_node_samples[0]
    if not n_rows:  # An imported model may not know.
        return f"columns: {columns}"
    return f"{n_rows:,} rows; columns: {columns}"


def _first_labels(labels: Sequence[object]) -> str:
    text = ", ".join(map(printable, labels[:_MAX_LABELS_SHOWN]))
    n_more = len(labels) - _MAX_LABELS_SHOWN
    return f"{text} and {n_more:,} more" if n_more > 0 else text


def _calibration_text(model: FittedModel, classes: list[list[str]]) -> str:
    """Say what `calibrate` did to the model."""
    if not model.classifies:
        return "intervals"
    calibrators = model.calibrators
    words = f"{calibrators.method} probabilities" if calibrators else "probabilities as they were"
    decision = model.output.decision
    if isinstance(decision, Threshold):
        return f"{words}; {classes[0][decision.positive]} is named from a probability of {decision.threshold:.3g}"
    return words if decision == ARGMAX else f"{words}; classes are weighed by their costs"


def _leading_shares(title: str, schema: Schema, shares: np.ndarray) -> Markup:
    largest = shares.max() or 1
    read = np.array(schema.read_positions, np.intp)
    leading = read[np.argsort(-shares[read], kind="stable")[:_MAX_COLUMNS_SHOWN]]
    rows = [(schema.names[column], f"{shares[column]:.1%}", bar(shares[column] / largest)) for column in leading]
    return table(rows, [title, "Impurity removed", ""])


def _importance_table(model: FittedModel) -> Markup:
    """List the columns, and any derived features, of the highest impurity importance, with a caution about it."""
    tables = [_leading_shares("Column", model.schema, model.importances())]
    if not model.features.only_selects:
        gains = model.ensemble.gains()
        tables.append(_leading_shares("Feature", model.features.schema, gains / (gains.sum() or 1.0)))
    alternative = "jitree.shap_values on new rows" if model.is_boosted else "jitree.oob_importance"
    caution = note(f"Impurity flatters columns with many values; {alternative} does not.")
    return joined([*tables, caution])


def _readings_table(model: FittedModel) -> Markup:
    """Say how the input columns are read, on one line for all that are read alike. The fit's decisions come first."""
    names_by_reading: dict[Reading, list[str]] = {}
    for name, reading in zip(model.schema.names, readings(model), strict=True):
        names_by_reading.setdefault(reading, []).append(name)
    groups = sorted(names_by_reading.items(), key=lambda group: group[0].rank)
    rows = [(_first_labels(names), reading.read_as, reading.why) for reading, names in groups[:_MAX_READINGS_SHOWN]]
    listing = table(rows, ["Columns", "Read as", "Why" if any(why for *_, why in rows) else ""])
    n_more = sum(len(names) for _, names in groups[_MAX_READINGS_SHOWN:])
    return joined([listing, note(f"columns_ has {n_more:,} more.")]) if n_more else listing


def as_html(estimator: Estimator) -> str:
    """Return what a notebook shows for a fitted model: a tree's picture or an ensemble's summary, and its columns."""
    estimator = copy(estimator)  # A refit on another thread cannot change the copy.
    model = fitted(estimator, "as_html")
    if model.is_single:
        body = picture_of(model)
    elif model.finds_outliers:
        body = table([("Size", _size_text(model))])
    else:
        body = joined([table(facts(model, estimator)), _importance_table(model)])
    return str(tag("div", heading(estimator), body, _readings_table(model), style=TEXT_STYLE))
