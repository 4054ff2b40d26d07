"""The report's figures on a regressor's own loss, on its totals by decile, and on the coverage of its quantiles."""

import numpy as np

from jitree.explain.report.layout import DASHED
from jitree.explain.report.rows import PredictedRows
from jitree.explain.shuffling import loss_of_its_own
from jitree.export.charts import Chart, scale_for
from jitree.export.colours import LINE, class_colour
from jitree.export.conditions import brief
from jitree.export.markup import Markup
from jitree.export.summary import figure, note, table
from jitree.losses import Loss, QuantileLoss, zero_of
from jitree.model.stages import applied

_N_DECILES = 10


def _baseline(predicted: PredictedRows, loss: Loss) -> np.ndarray | float:
    """Return what the model would predict with no trees: the best constant for these rows, beside any offset."""
    model = predicted.model
    y = predicted.y[:, 0]
    weights = predicted.weights
    if model.offset is None:
        return loss.best_constant(y, weights)
    offsets = model.offset.of(model.features.apply(predicted.inputs), model.features)
    if loss.link == "identity":
        return offsets + loss.best_constant(y - offsets, weights)

    def values(score: float) -> np.ndarray:
        return applied(model.output.links, (offsets + score)[:, None, None])[:, 0, 0]

    return values(zero_of(lambda score: float(np.average(values(score) - y, weights=weights)), -offsets.mean()))


def _loss_cells(predicted: PredictedRows, loss: Loss, output: int) -> list[str]:
    """Return the model's mean loss, the baseline's, and the share of the latter that the model takes off."""
    y = predicted.y[:, 0]
    with np.errstate(all="ignore"):  # Targets that are all 0 have no deviance to explain.
        own, baseline = (
            np.average(loss.metric_of(y, np.asarray(values)), weights=predicted.weights)
            for values in (predicted.values[:, output, 0], _baseline(predicted, loss))
        )
    if not baseline > 0:
        return [brief(float(own)), "0", ""]
    return [brief(float(own)), brief(float(baseline)), f"{1 - own / baseline:z.1%}"]


def _baseline_note(predicted: PredictedRows) -> Markup:
    beside = ", beside the offset" if predicted.model.offset else ""
    return note(f"The baseline is the best constant{beside}{predicted.unit_suffix}.")


def deviance_figure(predicted: PredictedRows) -> list[Markup]:
    """Tabulate the loss that the model was fitted to, unless the headline or `levels_figure` has it."""
    loss = loss_of_its_own(predicted.model, predicted.y, predicted.unit)
    if loss is None or isinstance(loss, QuantileLoss):
        return []
    row = [loss.title[0].upper() + loss.title[1:], *_loss_cells(predicted, loss, 0)]
    return [figure("Its own loss", table([row], ["", "Model", "Baseline", "Explained"]), _baseline_note(predicted))]


def levels_figure(predicted: PredictedRows) -> Markup:
    """Tabulate each quantile's share of the rows at or below it, and its pinball loss."""
    loss = predicted.model.loss
    assert isinstance(loss, QuantileLoss)
    rows = []
    for output, level in enumerate(loss.levels):
        covered = np.average(predicted.y[:, 0] <= predicted.values[:, output, 0], weights=predicted.weights)
        rows.append([f"{level:g}", f"{covered:.1%}", *_loss_cells(predicted, QuantileLoss(level), output)])
    header = ["Level", "At or below", "Mean pinball loss", "Baseline", "Explained"]
    return figure("Quantiles", table(rows, header), _baseline_note(predicted))


def equal_groups(predictions: np.ndarray, weights: np.ndarray, n_groups: int) -> np.ndarray:
    """Divide the rows by their predictions into groups of equal weight. Ties stay together, so some may be empty."""
    _, distinct_of_row = np.unique(predictions, return_inverse=True)
    totals = np.bincount(distinct_of_row, weights)
    middles = (np.cumsum(totals) - totals / 2) / totals.sum()
    return np.minimum((middles * n_groups).astype(np.intp), n_groups - 1)[distinct_of_row]


def decile_figure(predicted: PredictedRows, output: int) -> Markup:
    """Draw and tabulate the mean target against the mean prediction, in each decile of the prediction and in all."""
    weights = predicted.weights
    columns = np.array([predicted.values[:, output, 0], predicted.y[:, output]])
    deciles = equal_groups(columns[0], weights, _N_DECILES)
    groups = {str(decile + 1): deciles == decile for decile in np.unique(deciles).tolist()}
    groups["All"] = np.ones(len(weights), bool)
    means = np.array([np.average(columns[:, rows], axis=1, weights=weights[rows]) for rows in groups.values()])

    ends = np.array([means.min(), means.max()])
    chart = Chart(scale_for(ends), scale_for(ends))
    chart.line(ends, ends, LINE, DASHED)
    chart.dots(means[:-1, 0], means[:-1, 1], class_colour(0))
    lines = []
    for name, (prediction, actual) in zip(groups, means.tolist(), strict=True):
        ratio = brief(actual / prediction) if means[:, 0].min() > 0 else ""
        lines.append([name, brief(prediction), brief(actual), ratio])
    listing = table(lines, ["Decile", "Predicted", "Actual", "Actual / predicted"])
    return figure(f"Actual against predicted, by decile{predicted.unit_suffix}", chart.draw(), listing)
