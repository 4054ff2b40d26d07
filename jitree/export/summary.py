"""HTML that says what a fitted model is: a forest's notebook display, and the head of a report."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from jitree.export.colours import class_colour
from jitree.export.conditions import printable
from jitree.export.describe import counted
from jitree.export.markup import FONT, Markup, joined, tag
from jitree.export.names import class_labels, output_labels
from jitree.export.svg import picture_of
from jitree.model.fitted import Estimator, FittedModel, fitted
from jitree.model.stages import ARGMAX, Threshold

KINDS = {"number": "number", "category": "category", "ordered": "ordered", "datetime": "date", "duration": "duration"}
_CELL = (
    "text-align:left;vertical-align:middle;padding:2px 14px 2px 0;"
    "max-width:30em;overflow-wrap:break-word;background:none"
)
TEXT = f"font:13px/1.4 {FONT};overflow-wrap:break-word"
_MOST_COLUMNS = 10


def some(labels: Sequence[object], most: int = 6) -> str:
    rest = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(map(printable, labels[:most])) + rest


def table(rows: Iterable[Iterable[object]], header: Sequence[object] = ()) -> Markup:
    """It takes the page's own colours, light or dark."""
    head = [tag("tr", *(tag("th", cell, style=_CELL) for cell in header))] if header else []
    body = (tag("tr", *(tag("td", cell, style=_CELL) for cell in row), style="background:none") for row in rows)
    style = "border-collapse:collapse;table-layout:auto;margin:6px 0;color:inherit;font-size:inherit"
    return tag("div", tag("table", *head, *body, style=style), style="overflow-x:auto")


def note(words: object) -> Markup:
    return tag("div", words, style="opacity:0.75;margin:2px 0")


def section(title: str, *content: Markup) -> Markup:
    rule = "font-size:17px;margin:22px 0 6px;padding-bottom:3px;border-bottom:1px solid #8b96a566"
    return tag("section", tag("h2", title, style=rule), *content)


def key(mark: str, colour: str, words: str) -> Markup:
    style = "display:inline-block;max-width:100%;margin-right:14px"
    return tag("span", tag("span", mark, style=f"color:{colour}"), Markup("&nbsp;"), words, style=style)


def keys(each: Iterable[Markup]) -> Markup:
    return note(joined(each))


def figure(caption: str, *content: Markup) -> Markup:
    return tag("div", tag("div", caption, style="font-weight:bold;margin-top:10px"), *content)


def side_by_side(parts: Iterable[Markup], widest: str = "100%", align: str = "start") -> Markup:
    cells = (tag("div", part, style=f"max-width:{widest}") for part in parts)
    return tag("div", *cells, style=f"display:flex;flex-wrap:wrap;align-items:{align};gap:4px 36px;margin:6px 0")


def bar(share: float) -> Markup:
    return tag("div", style=f"width:{180 * max(share, 0):.0f}px;height:10px;background:{class_colour(0)}")


def _calibration(model: FittedModel, classes: list[list[str]]) -> str:
    """What `calibrate` did to the model, in words."""
    if not model.classifies:
        return "intervals"
    calibrators = model.calibrators
    words = f"{calibrators.method} probabilities" if calibrators else "probabilities as they were"
    decision = model.output.decision
    if isinstance(decision, Threshold):
        return f"{words}; {classes[0][1]} is named from a probability of {decision.threshold:.3g}"
    return words if decision == ARGMAX else f"{words}; classes are weighed by their costs"


def facts(model: FittedModel, estimator: Any, class_names: Any = None) -> list[tuple[str, str]]:
    """`estimator` is the copy that `model` was taken from."""
    trees = model.trees
    classes = class_labels(model, class_names)
    leaves = [tree.n_leaves for tree in trees]
    depths = [tree.max_depth for tree in trees]
    if len(trees) == 1:
        size = f"{counted(leaves[0], 'leaf', 'leaves')}, depth {depths[0]:,}"
    else:
        size = f"{len(trees):,} trees; on average {np.mean(leaves):,.0f} leaves and depth {np.mean(depths):,.0f}"
    kinds, counts = np.unique([KINDS[column.kind] for column in model.schema.columns], return_counts=True)
    columns = ", ".join(f"{count:,} {kind}" for kind, count in zip(kinds, counts, strict=True))
    rows = model.sampling.n_rows if model.is_forest else trees[0].n_node_samples[0]  # an imported model may not know
    found = [("Size", size), ("Fitted on", f"{rows:,} rows; " * bool(rows) + f"columns: {columns}")]
    if model.notes.weighted:
        found.append(("Weights", "The rows differed in weight, so the model's answers and impurities are weighted"))
    found.append(("Classes", some(classes[0])) if len(classes) == 1 else ("Predicts", some(output_labels(model))))
    if model.calibration:
        found.append(("Calibration", _calibration(model, classes)))
    if hasattr(estimator, "oob_score_") and not (model.calibration and classes):
        measure = "score" if callable(estimator.oob_score) else "accuracy" if classes else "R²"
        found.append((f"Out-of-bag {measure}", f"{estimator.oob_score_:.4f}"))
    return found


def heading(estimator: Estimator) -> Markup:
    return tag("code", " ".join(repr(estimator).split()), style="font-weight:bold;background:none;color:inherit")


def as_html(estimator: Estimator) -> str:
    """A fitted tree's picture, or a fitted forest's summary."""
    model = fitted(estimator := copy(estimator), "as_html")
    if model.is_single:
        body = picture_of(model)
    elif model.finds_outliers:
        body = table(facts(model, estimator)[:1])
    else:
        shares = model.importances()
        names = model.schema.names
        leading = np.argsort(-shares, kind="stable")[:_MOST_COLUMNS]
        rows = [
            (names[column], f"{shares[column]:.1%}", bar(shares[column] / (shares.max() or 1))) for column in leading
        ]
        better = "jitree.shap_values on new rows" if model.is_boosted else "jitree.oob_importance"
        caution = note(f"Impurity flatters columns with many values; {better} does not.")
        body = joined([table(facts(model, estimator)), table(rows, ["Column", "Impurity removed", ""]), caution])
    return str(tag("div", heading(estimator), body, style=TEXT))
