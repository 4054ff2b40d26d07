"""The report's figures on a classifier's probabilities: scores, precision-recall, lift, calibration and thresholds.

All are for one output. `probabilities` is shaped (rows, classes), unless it is for one class. `true_classes` and
`predicted_classes` hold codes, and a true class that training never saw is -1. A row is *flagged* if it is predicted to
be positive, and a *hit* is a flagged row that is positive. The rows' `weights` are above 0, and average 1.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from jitree.explain.report.layout import DASHED, MOST_CURVES, chart_grid, dashed_key
from jitree.export.charts import Chart, Scale, percent_scale, scale_for
from jitree.export.colours import HIGHLIGHT, LINE, class_colour, series_colours
from jitree.export.markup import Markup
from jitree.export.summary import figure, legend_entry, legend_of, note, table
from jitree.metrics import METRICS, ThresholdSweep

_CURVE_STEPS = 150  # A curve has a point at this many even steps of the rows flagged, and as many of the recall.
_FULL_PERCENT_SCALE = Scale(-0.02, 1.02, [(tick / 4, f"{tick / 4:.0%}") for tick in range(5)])

# A calibration curve has a bin for this many rows of the rarer outcome, within these limits.
_RARE_ROWS_PER_BIN = 10
_FEWEST_BINS = 3
_MOST_BINS = 10

# For two classes, the listed thresholds flag about these shares of the rows. For more, they are these probabilities.
_FLAGGED_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_CONFIDENCE_THRESHOLDS = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.0)


def _score(metric_name: str, probabilities: np.ndarray, true_classes: np.ndarray, weights: np.ndarray) -> float:
    return METRICS[metric_name].of(probabilities[:, None], true_classes[:, None], weights)


def auc_of(probabilities: np.ndarray, true_classes: np.ndarray, weights: np.ndarray) -> float:
    """Return the area under the ROC curve, or NaN if the rows are all of one class."""
    return 1 - _score("auc", probabilities, true_classes, weights)


def scores_figure(
    probabilities: np.ndarray, true_classes: np.ndarray, predicted_classes: np.ndarray, weights: np.ndarray
) -> Markup:
    """Tabulate the model's scores beside those of a baseline, which always predicts the classes' shares of the rows."""
    is_known = true_classes >= 0
    class_counts = np.bincount(true_classes[is_known], weights[is_known], minlength=probabilities.shape[1])
    baseline = np.broadcast_to(class_counts / len(true_classes), probabilities.shape)
    rows = []
    auc = auc_of(probabilities, true_classes, weights)
    if not np.isnan(auc):
        rows.append(["AUC", f"{auc:.3f}", "0.500", "higher"])
    for title, metric_name in (("Brier score", "brier"), ("Log loss", "log_loss")):
        model_score = _score(metric_name, probabilities, true_classes, weights)
        baseline_score = _score(metric_name, baseline, true_classes, weights)
        rows.append([title, f"{model_score:.4f}", f"{baseline_score:.4f}", "lower"])
    balancing_weights = METRICS["balanced_error"].weights(true_classes[:, None], weights)
    balanced_accuracy = np.average(predicted_classes == true_classes, weights=balancing_weights)
    n_classes_present = len(np.unique(true_classes))
    rows.append(["Balanced accuracy", f"{balanced_accuracy:.1%}", f"{1 / n_classes_present:.1%}", "higher"])
    caption = note("The baseline knows only how common each class is.")
    return figure("Scores", table(rows, ["", "Model", "Baseline", "Better is"]), caption)


def _curve_points(sweep: ThresholdSweep) -> tuple[np.ndarray, np.ndarray]:
    """Return some numbers of rows flagged, in ascending order up to all the rows, and the hits at each.

    The hits among rows with tied scores are interpolated, as if those rows were flagged in random order.
    """
    flagged = np.append(0, sweep.flagged)
    hits = np.append(0, sweep.hits)
    n_rows = flagged[-1]
    n_positive = hits[-1]
    steps = np.linspace(0, 1, _CURVE_STEPS)
    at_steps_of_recall = flagged[np.searchsorted(hits, steps * n_positive)]
    n_flagged = np.union1d(steps * n_rows, at_steps_of_recall)
    fewest_flagged = min(n_positive / 20, 20)  # The precision of the first few rows is mostly noise.
    n_flagged = n_flagged[n_flagged >= fewest_flagged]
    return n_flagged, np.interp(n_flagged, flagged, hits)


def _ranking_figures(sweeps: dict[int, ThresholdSweep], names: Sequence[str]) -> list[Markup]:
    """Draw the precision-recall curve and the lift curve of each class that has a sweep."""
    colours = series_colours(list(sweeps))
    legend = [legend_entry("●", colours[code], names[code]) for code in sweeps]
    legend_with_chance = [*legend, dashed_key("by chance")]

    precision_chart = Chart(_FULL_PERCENT_SCALE, _FULL_PERCENT_SCALE)
    flagged_shares = {}
    lifts = {}
    for code, sweep in sweeps.items():
        n_flagged, hits = _curve_points(sweep)
        recall = hits / hits[-1]
        precision = hits / n_flagged
        precision_chart.line(recall, precision, colours[code])
        flagged_shares[code] = n_flagged / n_flagged[-1]
        lifts[code] = recall / flagged_shares[code]
    precision_legend = legend
    if len(sweeps) == 1:  # The precision by chance is the class's share of the rows, so it is drawn only for one.
        prevalence = precision[-1]
        precision_chart.line([0, 1], [prevalence, prevalence], LINE, DASHED)
        precision_legend = legend_with_chance

    lift_chart = Chart(_FULL_PERCENT_SCALE, scale_for(np.concatenate([[0.0], *lifts.values()])))
    lift_chart.line([0, 1], [1, 1], LINE, DASHED)
    for code in sweeps:
        lift_chart.line(flagged_shares[code], lifts[code], colours[code])
    return [
        figure("Precision against recall", precision_chart.draw(), legend_of(precision_legend)),
        figure("Lift against the share of rows flagged", lift_chart.draw(), legend_of(legend_with_chance)),
    ]


def _calibration_bins(probabilities: np.ndarray, is_true: np.ndarray) -> np.ndarray:
    """Return each row's bin. No bin is empty, and rows with the same probability share one.

    The bins have about equal *mass*. Half of the mass is spread evenly over the rows, and half goes by the probability
    of the rarer outcome, so that a rare class's few high probabilities get some bins.
    """
    distinct, distinct_of_row, counts = np.unique(probabilities, return_inverse=True, return_counts=True)
    rare_probability = distinct if is_true.mean() < 0.5 else 1 - distinct
    expected_rare = counts * rare_probability
    mass = counts / counts.sum() + expected_rare / (expected_rare.sum() or 1.0)
    n_rare = min(is_true.sum(), (~is_true).sum())
    n_bins = np.clip(n_rare // _RARE_ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS)
    mass_quantiles = (np.cumsum(mass) - mass / 2) / mass.sum()
    _, bin_of_distinct = np.unique((mass_quantiles * n_bins).astype(int), return_inverse=True)
    return bin_of_distinct[distinct_of_row]


def _calibration_figure(
    probabilities: np.ndarray, is_true: np.ndarray, weights: np.ndarray, label: str, colour: str
) -> Markup:
    """Draw a reliability diagram: each bin's observed frequency against its mean predicted probability."""
    bins = _calibration_bins(probabilities, is_true)
    bin_weights = np.bincount(bins, weights)
    predicted = np.bincount(bins, probabilities * weights) / bin_weights
    observed = np.bincount(bins, is_true * weights) / bin_weights
    ends = np.array([min(predicted.min(), observed.min()), max(predicted.max(), observed.max())])
    chart = Chart(percent_scale(ends), percent_scale(ends))
    chart.line(ends, ends, LINE, DASHED)
    chart.line(predicted, observed, colour)
    chart.dots(predicted, observed, colour)
    legend = [legend_entry("●", colour, label), dashed_key("if it could be believed")]
    return figure("Calibration: how often it was so, against the probability", chart.draw(), legend_of(legend))


def _rounded_probability(probability: float) -> float:
    """Keep two significant digits of the distance to the nearer of 0 and 1."""
    if probability < 0.5:
        return float(f"{probability:.2g}")
    return round(1 - float(f"{1 - probability:.2g}"), 6)


def _thresholds_figure(
    probabilities: np.ndarray,
    is_positive: np.ndarray,
    weights: np.ndarray,
    name: str,
    threshold_in_use: float,
    is_predicted: np.ndarray,
) -> Markup:
    """Tabulate what some round thresholds on the positive class's probability would do, and what the model's does."""
    choices: dict[float, tuple[str, np.ndarray]] = {}  # For each threshold, its label and whether it flags each row.
    quantiles = np.quantile(probabilities, 1 - np.array(_FLAGGED_SHARES), method="higher").tolist()
    for threshold in map(_rounded_probability, quantiles):
        if threshold > 0:
            choices[threshold] = (f"{threshold:g}", probabilities >= threshold)
    choices[threshold_in_use] = (legend_entry("●", HIGHLIGHT, f"{threshold_in_use:.3g} in use"), is_predicted)

    n_positive = weights[is_positive].sum()
    rows = []
    for threshold in sorted(choices, reverse=True):
        label, is_flagged = choices[threshold]
        n_flagged = weights[is_flagged].sum()
        n_hits = weights[is_flagged & is_positive].sum()
        precision = f"{n_hits / n_flagged:.1%}" if n_flagged else ""
        recall = n_hits / n_positive
        f1 = 2 * n_hits / (n_flagged + n_positive)
        rows.append([label, f"{n_flagged / len(weights):.1%}", precision, f"{recall:.1%}", f"{f1:.3f}"])
    listing = table(rows, ["Threshold", "Flagged", "Precision", "Recall", "F1"])
    return figure("Thresholds", note(f"A row is flagged from this probability of {name}."), listing)


def _abstention_figure(confidence: np.ndarray, is_correct: np.ndarray, weights: np.ndarray) -> Markup:
    """Tabulate the share of rows answered, and their accuracy, if the model abstained below some confidences."""
    rows = []
    for threshold in _CONFIDENCE_THRESHOLDS:
        is_answered = confidence >= threshold
        if is_answered.any():
            share = np.average(is_answered, weights=weights)
            accuracy = np.average(is_correct, weights=weights * is_answered)
            rows.append([f"{threshold:g}", f"{share:.1%}", f"{accuracy:.1%}"])
    caption = note("If a row is answered only from this probability of its class.")
    return figure("Thresholds", caption, table(rows, ["Threshold", "Answered", "Accuracy"]))


def binary_figures(
    probabilities: np.ndarray,
    true_classes: np.ndarray,
    predicted_classes: np.ndarray,
    weights: np.ndarray,
    names: Sequence[str],
    positive: int,
    threshold: float,
) -> Markup:
    """Draw the figures for the positive one of two classes. `threshold` is the model's, on that class."""
    scores = probabilities[:, positive]
    is_positive = true_classes == positive
    name = names[positive]
    return chart_grid(
        [
            *_ranking_figures({positive: ThresholdSweep.of(scores, is_positive, weights)}, names),
            _calibration_figure(scores, is_positive, weights, name, class_colour(positive)),
            _thresholds_figure(scores, is_positive, weights, name, threshold, predicted_classes == positive),
        ]
    )


def multiclass_figures(
    probabilities: np.ndarray,
    true_classes: np.ndarray,
    predicted_classes: np.ndarray,
    weights: np.ndarray,
    names: Sequence[str],
) -> Iterator[Markup]:
    """Draw one-against-the-rest curves for the classes with most rows missed, and figures on the predicted class."""
    is_correct = predicted_classes == true_classes
    is_known = true_classes >= 0
    present = np.flatnonzero(np.bincount(true_classes[is_known]))
    n_missed = np.bincount(true_classes[is_known], ~is_correct[is_known])[present]
    most_missed_first = present[np.argsort(-n_missed, kind="stable")]
    drawn = np.sort(most_missed_first[:MOST_CURVES]).tolist()
    if len(drawn) < len(present):
        yield note(f"The curves are for the {len(drawn)} classes with the most rows missed, each against the rest.")

    sweeps = {code: ThresholdSweep.of(probabilities[:, code], true_classes == code, weights) for code in drawn}
    confidence = probabilities[np.arange(len(predicted_classes)), predicted_classes]
    yield chart_grid(
        [
            *_ranking_figures(sweeps, names),
            _calibration_figure(confidence, is_correct, weights, "the class named", HIGHLIGHT),
            _abstention_figure(confidence, is_correct, weights),
        ]
    )
