"""How well a model answers for a table: the report's figures, confusion matrices and residuals."""

from collections.abc import Iterator

import numpy as np

from jitree.export.charts import Chart, scale_for
from jitree.export.colours import LINE, class_colour
from jitree.export.conditions import brief
from jitree.export.markup import Markup, tag, text_width
from jitree.export.names import class_labels, output_labels
from jitree.export.summary import figure, note, side_by_side, table
from jitree.model.fitted import FittedModel

_MOST_OUTPUTS = 4
_MOST_CLASSES = 15
_MOST_DOTS = 2000
_WIDEST_HEAD = 30  # ems of class names; past this the columns are numbered
_RIGHT = "padding:3px 6px;text-align:right;white-space:nowrap"


def in_units(unit: float) -> str:
    """The end of a caption."""
    return f", for the targets divided by {unit:g}" * (unit != 1)


def _headline(figures: dict[str, str]) -> Markup:
    large = "font-size:22px;font-weight:bold"
    return side_by_side(tag("div", tag("div", value, style=large), note(name)) for name, value in figures.items())


def _cell(count: int, total: int, colour: str) -> Markup:
    """Shaded by its share of the row. The shade is translucent, so the page's text colour reads on it."""
    shade = f"{colour}{round(150 * count / total):02x}"
    return tag("div", f"{count:,}", style=f"background:{shade};{_RIGHT}")


def _confusion(names: list[str], truth: np.ndarray, answers: np.ndarray) -> Markup:
    """The rarest of many classes share a row and a column, with any that training never saw."""
    counts = np.bincount(np.append(truth[truth >= 0], answers), minlength=len(names))
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
    place = np.full(len(names) + 1, len(shown))
    place[shown] = np.arange(len(shown))
    labels = [names[code] for code in shown] + ["(others)"] * bool(len(names) > len(shown) or (truth < 0).any())
    matrix = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(matrix, (place[truth], place[answers]), 1)
    n_right = np.bincount(place[truth], truth == answers, len(labels))
    heads = labels
    if sum(text_width(label, 1.0) for label in labels) > _WIDEST_HEAD:
        heads = [str(number + 1) for number in range(len(labels))]
        labels = [f"{number}. {label}" for number, label in zip(heads, labels, strict=True)]
    rows = []
    for row in np.flatnonzero(totals := matrix.sum(axis=1)):
        colours = [class_colour(1)] * len(labels)
        colours[row] = class_colour(0) if row < len(shown) else LINE
        cells = (_cell(count, totals[row], colour) for count, colour in zip(matrix[row], colours, strict=True))
        rows.append([labels[row], *cells, f"{n_right[row] / totals[row]:.1%}"])
    return table(rows, ["True ↓  Predicted →", *(tag("div", head, style=_RIGHT) for head in heads), "Recall"])


def _of_classes(names: list[str], truth: np.ndarray, answers: np.ndarray) -> Iterator[Markup]:
    commonest = np.unique(truth, return_counts=True)[1].max() / len(truth)
    yield _headline(
        {"accuracy": f"{np.mean(truth == answers):.1%}", "by always naming the commonest class": f"{commonest:.1%}"}
    )
    yield figure("Confusion matrix", _confusion(names, truth, answers))


def _of_numbers(truth: np.ndarray, answers: np.ndarray, unit: float) -> Iterator[Markup]:
    """Both are in that unit already."""
    residuals = truth - answers
    squared, variance = np.mean(residuals**2), truth.var()
    explained = {"R²": f"{1 - squared / variance:.3f}"} if np.ptp(truth) and variance else {}
    errors = {"root mean squared error": np.sqrt(squared), "mean absolute error": abs(residuals).mean()}
    yield _headline(explained | {name: brief(float(error) * unit) for name, error in errors.items()})
    across = scale_for(answers)
    chart = Chart(across, scale_for(np.append(residuals, 0.0)))
    drawn = np.random.default_rng(0).permutation(len(truth))[:_MOST_DOTS]
    chart.dots(answers[drawn], residuals[drawn], class_colour(0), size=4, opacity="0.6")
    chart.line([across.low, across.high], [0.0, 0.0], LINE)
    yield figure(f"Residuals (true less predicted) against the prediction{in_units(unit)}", chart.draw())


def quality(model: FittedModel, y: np.ndarray, answers: np.ndarray, unit: float) -> Iterator[Markup]:
    """`y` and `answers` are both shaped (rows, outputs): codes for classes, or numbers divided by `unit`."""
    classes, outputs = class_labels(model), output_labels(model)
    for output, name in enumerate(outputs[:_MOST_OUTPUTS]):
        if len(outputs) > 1:
            yield tag("h3", name)
        if classes:
            yield from _of_classes(classes[output], y[:, output].astype(np.intp), answers[:, output])
        else:
            yield from _of_numbers(y[:, output], answers[:, output], unit)
    if len(outputs) > _MOST_OUTPUTS:
        yield note(f"The first {_MOST_OUTPUTS} of {len(outputs):,} outputs are shown.")
