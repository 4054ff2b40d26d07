"""The report's section on how well the model predicts: headline figures, confusion matrices and residuals."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jitree.explain.report.deviance import decile_figure, deviance_figure, levels_figure
from jitree.explain.report.layout import headline
from jitree.explain.report.probabilities import auc_of, binary_figures, multiclass_figures, scores_figure
from jitree.explain.report.rows import PredictedRows
from jitree.explain.report.survival import survival_quality
from jitree.export.charts import Chart, scale_for
from jitree.export.colours import LINE, class_colour
from jitree.export.conditions import brief
from jitree.export.markup import Markup, joined, tag, text_width
from jitree.export.names import class_labels, output_labels
from jitree.export.summary import figure, note, section, side_by_side, table
from jitree.losses import QuantileLoss
from jitree.metrics import Metric
from jitree.model.stages import Threshold

_MOST_OUTPUTS = 4
_MOST_RESIDUALS = 2000
_COVERAGES = (0.8, 0.9)  # The prediction intervals that are checked.

# The confusion matrix.
_MOST_CLASSES = 15
_WIDEST_HEADER_EMS = 30  # If the classes' names are wider than this together, the columns are numbered.
_FULL_SHADE_ALPHA = 150  # The opacity, out of 255, of a cell that has all of its row.
_RIGHT_ALIGNED = "padding:3px 6px;text-align:right;white-space:nowrap"


def _shaded_cell(count: float, row_total: float, colour: str) -> Markup:
    """Shade a count by its share of its row. The shade is translucent, so the page's text colour can be read on it."""
    alpha = round(_FULL_SHADE_ALPHA * count / row_total)
    return tag("div", f"{count:,.0f}", style=f"background:{colour}{alpha:02x};{_RIGHT_ALIGNED}")


def _confusion_matrix(
    names: list[str], true_classes: np.ndarray, predicted_classes: np.ndarray, weights: np.ndarray
) -> Markup:
    """Tabulate true against predicted classes. The rarest of many, and any that training never saw, are "(others)"."""
    is_known = true_classes >= 0
    counts = np.bincount(np.append(true_classes[is_known], predicted_classes), minlength=len(names))
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
    labels = [names[code] for code in shown]
    others = len(shown)  # The row and column of the other classes.
    if len(names) > len(shown) or not is_known.all():
        labels.append("(others)")
    place_of_class = np.full(len(names) + 1, others)  # The extra entry is for the code -1.
    place_of_class[shown] = np.arange(len(shown))

    matrix = np.zeros((len(labels), len(labels)))
    np.add.at(matrix, (place_of_class[true_classes], place_of_class[predicted_classes]), weights)
    totals = matrix.sum(axis=1)
    # This is not the diagonal, on which the cell of the others also counts their confusions with each other.
    n_correct = np.bincount(place_of_class[true_classes], (true_classes == predicted_classes) * weights, len(labels))

    headers = labels
    if sum(text_width(label, 1.0) for label in labels) > _WIDEST_HEADER_EMS:
        headers = [str(number + 1) for number in range(len(labels))]
        labels = [f"{number}. {label}" for number, label in zip(headers, labels, strict=True)]
    rows = []
    for row in np.flatnonzero(totals):
        colours = [class_colour(1)] * len(labels)
        colours[row] = LINE if row == others else class_colour(0)
        cells = [_shaded_cell(count, totals[row], colour) for count, colour in zip(matrix[row], colours, strict=True)]
        rows.append([labels[row], *cells, f"{n_correct[row] / totals[row]:.1%}"])
    header_cells = [tag("div", header, style=_RIGHT_ALIGNED) for header in headers]
    return table(rows, ["True ↓  Predicted →", *header_cells, "Recall"])


def _classification_headline(
    probabilities: np.ndarray, true_classes: np.ndarray, predicted_classes: np.ndarray, weights: np.ndarray
) -> Markup:
    figures = {}
    auc = auc_of(probabilities, true_classes, weights)
    if not np.isnan(auc):
        figures["AUC"] = f"{auc:.3f}"
    figures["accuracy"] = f"{np.average(true_classes == predicted_classes, weights=weights):.1%}"
    class_counts = np.bincount(true_classes + 1, weights)  # An unknown class has the code -1.
    figures["by always naming the commonest class"] = f"{class_counts.max() / len(true_classes):.1%}"
    return headline(figures)


def _classification_quality(predicted: PredictedRows, output: int, names: list[str]) -> Iterator[Markup]:
    """Yield the figures for one output of a classifier, whose classes have these names."""
    model = predicted.model
    true_classes = predicted.y[:, output].astype(np.intp)
    probabilities = predicted.values[:, output, : len(names)]
    predicted_classes = model.classes_from(predicted.values)[:, output]
    weights = predicted.weights
    yield _classification_headline(probabilities, true_classes, predicted_classes, weights)

    confusion = figure("Confusion matrix", _confusion_matrix(names, true_classes, predicted_classes, weights))
    yield side_by_side([scores_figure(probabilities, true_classes, predicted_classes, weights), confusion])

    if len(np.unique(true_classes[true_classes >= 0])) < 2:
        yield note("These rows are of one class, so there are no curves.")
    elif len(names) > 2:
        yield from multiclass_figures(probabilities, true_classes, predicted_classes, weights, names)
    else:
        decision = model.output.decision
        positive = model.target.positive_class(true_classes, output)
        threshold = 0.5
        if isinstance(decision, Threshold):
            threshold = decision.threshold if decision.positive == positive else 1 - decision.threshold
        yield binary_figures(probabilities, true_classes, predicted_classes, weights, names, positive, threshold)


def _interval_coverage(predicted: PredictedRows) -> list[Markup]:
    """Tabulate how often a calibrated regressor's intervals cover the targets.

    There is no table if the predictions are out of bag or rescaled, since the intervals are not made for those.
    """
    model = predicted.model
    if not model.calibration or predicted.out_of_bag is not None or predicted.unit != 1:
        return []
    features = model.features.apply(predicted.inputs)
    targets = predicted.y[:, 0]
    predictions = predicted.values[:, 0, 0]
    rows = []
    for coverage in _COVERAGES:
        low, high = model.intervals.around(features, predictions, coverage, model.n_threads).T
        covered_share = np.average((low <= targets) & (targets <= high), weights=predicted.weights)
        mean_width = float(np.average(high - low, weights=predicted.weights))
        rows.append([f"{coverage:.0%}", f"{covered_share:.1%}", brief(mean_width)])
    return [figure("Intervals", table(rows, ["Meant to cover", "Covered", "Mean width"]))]


def _regression_headline(targets: np.ndarray, residuals: np.ndarray, weights: np.ndarray, unit: float) -> Markup:
    """Show R² and the errors, which are multiplied by `unit` to be on the user's own scale."""
    mean_squared_error = np.average(residuals**2, weights=weights)
    variance = np.average((targets - np.average(targets, weights=weights)) ** 2, weights=weights)
    figures = {}
    if np.ptp(targets) and variance:  # Rounding can give constant targets a variance above zero.
        figures["R²"] = f"{1 - mean_squared_error / variance:.3f}"
    errors = {
        "root mean squared error": np.sqrt(mean_squared_error),
        "by always giving the mean": np.sqrt(variance),
        "mean absolute error": np.average(abs(residuals), weights=weights),
    }
    for name, error in errors.items():
        figures[name] = brief(float(error) * unit)
    return headline(figures)


def _regression_quality(predicted: PredictedRows, output: int) -> Iterator[Markup]:
    """Yield the figures for one output of a regressor."""
    targets = predicted.y[:, output]
    predictions = predicted.values[:, output, 0]
    residuals = targets - predictions
    yield _regression_headline(targets, residuals, predicted.weights, predicted.unit)
    yield side_by_side([*deviance_figure(predicted), decile_figure(predicted, output)])

    x_scale = scale_for(predictions)
    chart = Chart(x_scale, scale_for(np.append(residuals, 0.0)))
    drawn = np.random.default_rng(0).permutation(len(targets))[:_MOST_RESIDUALS]
    chart.dots(predictions[drawn], residuals[drawn], class_colour(0), size=4, opacity="0.6")
    chart.line([x_scale.low, x_scale.high], [0.0, 0.0], LINE)
    caption = f"Residuals (true less predicted) against the prediction{predicted.unit_suffix}"
    yield side_by_side([figure(caption, chart.draw()), *_interval_coverage(predicted)])


def _error_curve(predicted: PredictedRows, metric: Metric) -> list[Markup]:
    """Draw the out-of-bag error against the number of trees, if there is one."""
    if predicted.out_of_bag is None:
        return []
    curve = predicted.out_of_bag.error_curve(metric).dropna()
    if not len(curve):
        return []
    n_trees = curve.index.to_numpy()
    errors = curve.to_numpy()
    chart = Chart(scale_for(n_trees, whole=True), scale_for(errors))
    chart.line(n_trees, errors, class_colour(0))
    title = f"uncalibrated {metric.title}" if predicted.model.calibrators else metric.title
    return [figure(f"{title[0].upper()}{title[1:]} by number of trees{predicted.unit_suffix}", chart.draw())]


def quality_section(predicted: PredictedRows, metric: Metric, class_names: Any) -> Markup:
    model = predicted.model
    classes = class_labels(model, class_names)
    outputs = output_labels(model)
    which_table, *cautions = predicted.remarks
    if predicted.is_weighted:
        cautions.append("The figures of quality are weighted by sample_weight.")
    elif classes and model.notes.weighted and not model.calibrators:
        cautions.append("Training weights skew the probabilities, while here rows count equally.")
    parts = [tag("div", which_table, style="font-weight:bold"), note(" ".join(cautions))]
    if isinstance(model.loss, QuantileLoss):
        parts.append(levels_figure(predicted))
    if model.has_levels:
        return section(predicted.title, *parts)
    for output, name in enumerate(outputs[:_MOST_OUTPUTS]):
        if len(outputs) > 1:
            parts.append(tag("h3", name))
        if classes:
            parts.append(joined(_classification_quality(predicted, output, classes[output])))
        elif model.target.is_survival:
            parts.append(joined(survival_quality(predicted)))
        else:
            parts.append(joined(_regression_quality(predicted, output)))
    if len(outputs) > _MOST_OUTPUTS:
        parts.append(note(f"The first {_MOST_OUTPUTS} of {len(outputs):,} outputs are shown."))
    return section(predicted.title, *parts, *_error_curve(predicted, metric))
