"""How well a model answers for a table: the report's figures, confusion matrices and residuals."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jitree.explain.report import probabilities
from jitree.explain.report.rows import Judged
from jitree.export.charts import Chart, scale_for
from jitree.export.colours import LINE, class_colour
from jitree.export.conditions import brief
from jitree.export.markup import Markup, joined, tag, text_width
from jitree.export.names import class_labels, output_labels
from jitree.export.summary import figure, note, section, side_by_side, table
from jitree.metrics import METRICS, Metric
from jitree.model.stages import Threshold

_MOST_OUTPUTS = 4
_MOST_CLASSES = 15
_MOST_DOTS = 2000
_WIDEST_HEAD = 30  # ems of class names; past this the columns are numbered
_COVERAGES = (0.8, 0.9)
_RIGHT = "padding:3px 6px;text-align:right;white-space:nowrap"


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


def _of_classes(judged: Judged, output: int, names: list[str]) -> Iterator[Markup]:
    model = judged.model
    truth = judged.y[:, output].astype(np.intp)
    values = judged.values[:, output, : len(names)]
    named = model.classes_from(judged.values)[:, output]
    counts = np.unique(truth, return_counts=True)[1]
    accuracy = np.mean(truth == named)
    commonest = counts.max() / len(truth)
    auc = 1 - METRICS["auc"].of(values[:, None], truth[:, None])
    yield _headline(
        ({"AUC": f"{auc:.3f}"} if auc == auc else {})
        | {"accuracy": f"{accuracy:.1%}", "by always naming the commonest class": f"{commonest:.1%}"}
    )
    confusion = figure("Confusion matrix", _confusion(names, truth, named))
    yield side_by_side([probabilities.scores(values, truth, named), confusion])
    if len(np.unique(truth[truth >= 0])) < 2:
        yield note("These rows are of one class, so there are no curves.")
    elif len(names) > 2:
        yield from probabilities.of_many(values, truth, named, names)
    else:
        decision = model.output.decision
        threshold = decision.threshold if isinstance(decision, Threshold) else 0.5
        yield probabilities.of_two(values, truth, named, names, model.target.sought(truth, output), threshold)


def _coverage(judged: Judged) -> Iterator[Markup]:
    """Of a calibrated model's intervals, on rows that they can be judged on."""
    model = judged.model
    truth = judged.y[:, 0]
    rows = []
    if model.calibration and judged.bags is None and judged.unit == 1:
        for coverage in _COVERAGES:
            low, high = model.intervals.around(
                model.features.apply(judged.inputs), judged.values[:, 0, 0], coverage, model.n_threads
            ).T
            inside = np.mean((low <= truth) & (truth <= high))
            rows.append([f"{coverage:.0%}", f"{inside:.1%}", brief(float(np.mean(high - low)))])
        yield figure("Intervals", table(rows, ["Meant to cover", "Covered", "Mean width"]))


def _of_numbers(judged: Judged, output: int) -> Iterator[Markup]:
    truth = judged.y[:, output]
    answers = judged.values[:, output, 0]
    residuals = truth - answers
    squared = np.mean(residuals**2)
    variance = truth.var()
    explained = {"R²": f"{1 - squared / variance:.3f}"} if np.ptp(truth) and variance else {}
    errors = {"root mean squared error": np.sqrt(squared), "by always giving the mean": np.sqrt(variance)}
    errors["mean absolute error"] = abs(residuals).mean()
    yield _headline(explained | {name: brief(float(error) * judged.unit) for name, error in errors.items()})
    across = scale_for(answers)
    chart = Chart(across, scale_for(np.append(residuals, 0.0)))
    drawn = np.random.default_rng(0).permutation(len(truth))[:_MOST_DOTS]
    chart.dots(answers[drawn], residuals[drawn], class_colour(0), size=4, opacity="0.6")
    chart.line([across.low, across.high], [0.0, 0.0], LINE)
    caption = f"Residuals (true less predicted) against the prediction{judged.in_units}"
    yield side_by_side([figure(caption, chart.draw()), *_coverage(judged)])


def _by_trees(judged: Judged, metric: Metric) -> Iterator[Markup]:
    if judged.bags and len(errors := judged.bags.curve(metric).dropna()):
        chart = Chart(scale_for(errors.index.to_numpy(), whole=True), scale_for(errors.to_numpy()))
        chart.line(errors.index.to_numpy(), errors.to_numpy(), class_colour(0))
        title = "uncalibrated " * bool(judged.model.calibrators) + metric.title
        yield figure(f"{title[0].upper()}{title[1:]} by number of trees{judged.in_units}", chart.draw())


def quality_section(judged: Judged, metric: Metric, class_names: Any) -> Markup:
    model = judged.model
    origin, *cautions = judged.remarks
    classes = class_labels(model, class_names)
    outputs = output_labels(model)
    if classes and model.notes.weighted and not model.calibrators:
        cautions.append("Training weights skew the probabilities, while here rows count equally.")
    parts = [tag("div", origin, style="font-weight:bold"), note(" ".join(cautions))]
    for output, name in enumerate(outputs[:_MOST_OUTPUTS]):
        parts += [tag("h3", name)] * (len(outputs) > 1)
        parts.append(joined(_of_classes(judged, output, classes[output]) if classes else _of_numbers(judged, output)))
    if len(outputs) > _MOST_OUTPUTS:
        parts.append(note(f"The first {_MOST_OUTPUTS} of {len(outputs):,} outputs are shown."))
    return section(judged.title, *parts, *_by_trees(judged, metric))
