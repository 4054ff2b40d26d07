"""The report's section on the strongest effects: partial dependence charts of the features that clearly matter."""

from typing import Any

import numpy as np

from jitree._progress import in_slices
from jitree.explain.answers import answer_names, answer_title, answers_to_draw
from jitree.explain.dependence import Dependence, dependence_for_chart
from jitree.explain.feature_views import choice_of_feature, ready_to_vary
from jitree.explain.inputs import column_values
from jitree.explain.report.importance import Importances
from jitree.explain.report.layout import DASHED, MOST_CURVES, chart_grid, dashed_key
from jitree.export.charts import Chart, Scale, column_scale, dot_chart, percent_scale, scale_for
from jitree.export.colours import series_colours
from jitree.export.markup import Markup
from jitree.export.summary import figure, legend_entry, legend_of, note, section
from jitree.model.fitted import FittedModel
from jitree.model.phrases import Phrased
from jitree.model.units import exact_unit

_MOST_CANDIDATES = 12  # The partial dependence is computed for this many features,
_MOST_CHARTS = 6  # and drawn for this many of those.

# An importance is clear if it is above both this many of its standard errors, and this share of the top importance.
_CLEAR_STANDARD_ERRORS = 2.5
_CLEAR_SHARE_OF_TOP = 0.01


def _clearly_important(importances: Importances) -> list[int]:
    """Return the positions of the features whose importance is clear, with the most important first."""
    means = importances.means
    is_clear = means > np.maximum(
        _CLEAR_STANDARD_ERRORS * importances.standard_errors, _CLEAR_SHARE_OF_TOP * means.max()
    )
    ranked = importances.ranked
    return ranked[is_clear[ranked]].tolist()


def _effect_size(effect: Dependence, values: np.ndarray, unit: float) -> float:
    """Return the mean absolute deviation of the partial dependence, over rows with these values of its column.

    A row counts at the first grid point that is not below it, or at the last. A category that the grid lacks counts as
    no deviation. The deviations of all the answers are added up.
    """
    grid = effect.grid
    points = np.searchsorted(grid, values).clip(max=len(grid) - 1)
    if effect.column.is_coded:
        is_on_grid = (grid[points] == values) | np.isnan(values)
        points = points[is_on_grid]
    row_shares = np.bincount(points, minlength=len(grid))[:, None] / len(values)
    answers = effect.answers / unit
    mean_answers = np.sum(row_shares * answers, axis=0) / row_shares.sum()
    return float(np.sum(row_shares * np.abs(answers - mean_answers)))


def _strongest_effects(model: FittedModel, inputs: Any, importances: Importances) -> dict[int, Dependence]:
    """Return the partial dependence on some clearly important features, by position, with the largest effect first."""
    candidates = _clearly_important(importances)[:_MOST_CANDIDATES]
    unit = exact_unit(model.typical_values)
    effects = {}
    sizes = {}
    for step in in_slices(len(candidates), 1, "effects", "column", model.verbose):
        position = candidates[step.start]
        view, table, (varied,) = ready_to_vary(model, inputs, [choice_of_feature(model, position)])
        effects[position] = dependence_for_chart(view, table, varied)
        sizes[position] = _effect_size(effects[position], column_values(table, varied), unit)
    largest_first = sorted(candidates, key=lambda position: -sizes[position])
    return {position: effects[position] for position in largest_first[:_MOST_CHARTS]}


def _chart(effect: Dependence, answers: list[int], scale: Scale) -> Markup:
    """Draw dots for categories or a lone value. Otherwise draw curves, with a dashed level for a missing value."""
    column, grid, means, _ = effect
    is_known = ~np.isnan(grid)
    if column.is_coded or is_known.sum() < 2:
        has_order = column.kind != "category" or isinstance(column, Phrased)
        order = np.arange(len(grid)) if has_order else np.argsort(-means[:, answers[0]], kind="stable")
        return dot_chart([column.format(value) for value in grid[order]], means[order], answers, scale)
    places = column.places(grid[is_known]) if isinstance(column, Phrased) else grid[is_known]
    x_scale = column_scale(column, places)
    chart = Chart(x_scale, scale)
    for answer, colour in series_colours(answers).items():
        chart.line(places, means[is_known, answer], colour)
        for mean in means[~is_known, answer]:
            chart.line([x_scale.low, x_scale.high], [mean, mean], colour, dash=DASHED)
    return chart.draw()


def _legend(model: FittedModel, answers: list[int], class_names: Any) -> list[Markup]:
    if len(answers) == 1:
        labels = [answer_title(model, answers[0], class_names)]
    else:
        names = answer_names(model, class_names)
        labels = [names[answer] for answer in answers]
    colours = series_colours(answers).values()
    return [legend_entry("●", colour, label) for colour, label in zip(colours, labels, strict=True)]


def effects_section(
    model: FittedModel, inputs: Any, importances: Importances, positive_class: int | None, class_names: Any
) -> Markup:
    """Draw the strongest effects on one scale, given the features' importances.

    `positive_class` is the class to draw if there are two, or else None.
    """
    effects = _strongest_effects(model, inputs, importances)
    if not effects:
        return section("Strongest effects", note("No column has a clear effect."))
    all_means = np.vstack([effect.answers for effect in effects.values()])
    answers = answers_to_draw(model, all_means, MOST_CURVES) if positive_class is None else [positive_class]
    drawn_means = all_means[:, answers]
    scale = percent_scale(drawn_means) if model.classifies else scale_for(drawn_means)
    legend = _legend(model, answers, class_names)

    figures = []
    for position, effect in effects.items():
        has_missing_line = np.isnan(effect.grid[-1]) and len(effect.grid) > 2 and not effect.column.is_coded
        entries = [*legend, dashed_key("when missing")] if has_missing_line else legend
        chart = _chart(effect, answers, scale)
        figures.append(figure(model.features.schema.names[position], note(effect.caveat), chart, legend_of(entries)))
    quantity = "probability" if model.classifies else "prediction"
    caption = (
        f"Partial dependence: the mean {quantity} when one column is set to each value, and the rest are kept. The "
        "largest effects come first, and all are on one scale."
    )
    return section("Strongest effects", note(caption), chart_grid(figures))
