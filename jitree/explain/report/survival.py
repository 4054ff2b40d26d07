"""The report's figures on a survival forest: its concordance, and its curves against the observed ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitree.data.censoring import LifeTable, events_of
from jitree.explain.report.deviance import equal_groups
from jitree.explain.report.layout import DASHED, chart_grid, dashed_key, headline
from jitree.explain.report.rows import PredictedRows
from jitree.export.charts import Chart, percent_scale, scale_for
from jitree.export.colours import class_colour
from jitree.export.conditions import brief
from jitree.export.markup import Markup
from jitree.export.summary import figure, legend_entry, legend_of, note, table
from jitree.metrics import CONCORDANCE
from jitree.model.fitted import FittedModel
from jitree.model.survival_curves import axis_unit, curves, horizon, out_of_bag_survival

_N_GROUPS = 4
_N_TIMES = 120
_MOST_ROWS = 10_000  # The predicted curves are means over a sample of this many rows.


class _RiskGroup(NamedTuple):
    name: str
    rows: np.ndarray
    n_times: int  # how many of the times its curves reach
    predicted: np.ndarray
    observed: np.ndarray


def _predicted_curves(predicted: PredictedRows, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the survival of these rows of `predicted.y`."""
    evaluation = predicted.out_of_bag
    if evaluation is None:
        return curves(predicted.model, predicted.model.features.apply(predicted.inputs[rows]), times)
    assert predicted.table_rows is not None
    return out_of_bag_survival(evaluation.forest, evaluation.X, evaluation.y, predicted.table_rows[rows], times)


def _round_times(model: FittedModel, last: float) -> np.ndarray:
    """Return encoded times from 0 to at least `last`, whose step has one digit as the chart shows it."""
    unit, _ = axis_unit(model)
    step = float(f"{last / unit / _N_TIMES:.0e}") or 1.0
    return np.arange(2 * _N_TIMES) * step * unit


def _risk_groups(predicted: PredictedRows, times: np.ndarray) -> Iterator[_RiskGroup]:
    y = predicted.y[:, 0]
    weights = predicted.weights
    risks = predicted.values[:, 0, 0]
    groups = equal_groups(risks, weights, _N_GROUPS)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    random = np.random.default_rng(0)
    samples = [random.permutation(rows)[: _MOST_ROWS // _N_GROUPS] for rows in members]
    survival = _predicted_curves(predicted, np.concatenate(samples), times)
    by_group = np.split(survival, np.cumsum(list(map(len, samples)))[:-1])
    for rows, sample, own in zip(members, samples, by_group, strict=True):
        yield _RiskGroup(
            name=f"{risks[rows].min():.2f} to {risks[rows].max():.2f}",
            rows=rows,
            n_times=int(times.searchsorted(horizon(y[rows]), "right")),
            predicted=np.average(own, axis=0, weights=weights[sample]),
            observed=LifeTable.of(y[rows], weights[rows]).survival(times),
        )


def _curves_figure(groups: list[_RiskGroup], times: np.ndarray, axis_name: str) -> Markup:
    lowest = min(min(group.predicted[group.n_times - 1], group.observed[group.n_times - 1]) for group in groups)
    n_times = max(group.n_times for group in groups)
    chart = Chart(scale_for(times[:n_times]), percent_scale(np.array([lowest, 1.0])), height=260)
    for code, group in enumerate(groups):
        shown = slice(group.n_times)
        chart.line(times[shown], group.predicted[shown], class_colour(code))
        chart.line(times[shown], group.observed[shown], class_colour(code), DASHED)
    keys = [legend_entry("━", class_colour(code), f"risk {group.name}") for code, group in enumerate(groups)]
    legend = legend_of([*keys, dashed_key("observed (Kaplan-Meier)")])
    return figure(f"Predicted and observed survival against {axis_name}", chart.draw(), legend)


def _groups_figure(groups: list[_RiskGroup], y: np.ndarray, times: np.ndarray, axis_name: str) -> Markup:
    """Tabulate the groups halfway along the shortest one's curves."""
    place = min(group.n_times for group in groups) // 2
    lines = []
    for group in groups:
        counts = f"{len(group.rows):,}", f"{events_of(y[group.rows]).sum():,}"
        lines.append([group.name, *counts, f"{group.predicted[place]:.1%}", f"{group.observed[place]:.1%}"])
    time = brief(float(times[place]))
    caption = f"Survival at time {time}" if axis_name == "time" else f"Survival at {time} {axis_name}"
    return figure(caption, table(lines, ["Risk", "Rows", "Events", "Predicted", "Observed"]))


def survival_quality(predicted: PredictedRows) -> Iterator[Markup]:
    y = predicted.y[:, 0]
    CONCORDANCE.check_rows(predicted.y, predicted.weights, "y")
    concordance = 1 - CONCORDANCE.of(predicted.values, predicted.y, predicted.weights)
    event_share = np.average(events_of(y), weights=predicted.weights)
    yield headline({"concordance (chance is 0.5)": f"{concordance:.3f}", "had the event": f"{event_share:.1%}"})

    times = _round_times(predicted.model, horizon(y))
    groups = list(_risk_groups(predicted, times))
    unit, axis_name = axis_unit(predicted.model)
    axis = times / unit, axis_name
    yield chart_grid([_curves_figure(groups, *axis), _groups_figure(groups, y, *axis)])
    yield note("The groups are of about equal size, by relative risk, which is 1 for the training table as a whole.")
