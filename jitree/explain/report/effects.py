"""Which columns matter, and what the strongest do."""

from typing import Any, NamedTuple

import numpy as np

from jitree._progress import in_slices
from jitree.explain import dependence
from jitree.explain.report.rows import Judged
from jitree.export.charts import Chart, Scale, column_scale, dot_chart, percent_scale, scale_for
from jitree.export.colours import series_colours
from jitree.export.describe import counted
from jitree.export.markup import Markup
from jitree.export.summary import bar, figure, key, keys, note, section, side_by_side, table
from jitree.metrics import Metric, check_movable
from jitree.model.fitted import FittedModel
from jitree.model.units import exact_unit

_MOST_RANKED = 20
_MOST_EFFECTS = 6
_MOST_CURVES = 6
_MOST_SHUFFLED, _SHUFFLED_ROWS = 60, 20_000  # a smaller table is shuffled several times
_CANDIDATES = 12
_CLEAR = 2.5  # standard errors
_FAINT = 0.01  # of the top importance


class Importances(NamedTuple):
    """By column."""

    means: np.ndarray
    spreads: np.ndarray
    doubts: np.ndarray  # standard errors
    meaning: str

    @property
    def ranked(self) -> np.ndarray:
        return np.argsort(-self.means, kind="stable")


def _shuffled(judged: Judged, metric: Metric) -> Importances:
    """On the rows given, for the columns that the trees use most."""
    model = judged.model.quiet()
    X, rows = dependence.sample_rows(judged.inputs, _SHUFFLED_ROWS)
    n_columns = judged.inputs.shape[1]
    y = judged.y[rows]
    gains = model.importances()
    rises = np.zeros((n_columns, 2))
    random = np.random.default_rng(0)
    columns = np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains), _MOST_SHUFFLED)]

    def losses() -> np.ndarray:
        values = model.values(model.features.apply(X))
        if metric.classifies and not metric.needs_probabilities:  # the model may have a threshold
            values = model.classes_from(values)[:, :, None] == np.arange(values.shape[2])
        return metric.losses(values, y)

    metric.check_rows(y, None, "y")
    if not model.calibration:
        check_movable(metric, model.target, judged.values[(known := judged.y[:, 0] >= 0)], judged.y[known], None)
    before = losses()
    n_repeats = min(_SHUFFLED_ROWS // len(y), 5)
    for step in in_slices(len(columns), 1, "shuffling columns", "column", judged.model.verbose):
        own, added = X[:, (column := columns[step.start])].copy(), np.zeros(len(y))
        for _ in range(n_repeats):
            X[:, column] = random.permutation(own)
            added += losses() - before
        X[:, column], rises[column] = own, metric.rise(added / n_repeats, y, None)
    where = f"on {'these rows' if len(y) == len(judged.y) else f'{len(y):,} of these rows'}"
    meaning = f"The rise in {metric.title} {where} when a column is shuffled, ± its standard error"
    return Importances(rises[:, 0], rises[:, 1], rises[:, 1], meaning)


def importances(judged: Judged, metric: Metric) -> Importances:
    if judged.bags is None:
        return _shuffled(judged, metric)
    means, spreads = judged.bags.importance(metric, 0).to_numpy().T
    if metric.needs_probabilities:
        meaning = f"The rise in the out-of-bag {metric.title} when a column is shuffled, ± its standard error"
        return Importances(means, spreads, spreads, meaning)
    meaning = f"The rise in a tree's out-of-bag {metric.title} when a column is shuffled: mean ± sd over the trees"
    return Importances(means, spreads, spreads / np.sqrt(len(judged.model.trees)), meaning)


def left_out(n_columns: int, n_shown: int) -> list[Markup]:
    words = counted(n_columns - n_shown, "less important column is", "less important columns are")
    return [note(f"{words} not shown.")] * (n_columns > n_shown)


def importance_section(judged: Judged, found: Importances) -> Markup:
    means, spreads, _, meaning = found
    names = judged.model.schema.names
    ranked = found.ranked
    largest = np.abs(means).max() or 1.0
    digits = 2 - int(np.floor(np.log10(largest)))
    form = "z.3g"
    if 1e-9 < largest < 1e15:
        means = means.round(digits)
        spreads = spreads.round(digits)
        form = f"z,.{max(digits, 0)}f"
    rows = [
        [names[column], f"{means[column]:{form}} ± {spreads[column]:{form}}", bar(means[column] / largest)]
        for column in ranked[found.means[ranked] != 0][:_MOST_RANKED]
    ]
    return section("Importance", note(f"{meaning}{judged.in_units}."), table(rows), *left_out(len(names), len(rows)))


def _size(effect: dependence.Dependence, values: np.ndarray, unit: float) -> float:
    """How far the effect is from its mean, on average over the rows."""
    grid = effect.grid
    places = np.searchsorted(effect.grid, values).clip(max=len(effect.grid) - 1)
    shown = (grid[places] == values) | np.isnan(values) | (not effect.column.is_coded)
    shares = np.bincount(places[shown], minlength=len(grid))[:, None] / len(values)
    means = effect.answers / unit
    return float(np.sum(shares * np.abs(means - np.sum(shares * means, axis=0) / shares.sum())))


def _chart(effect: dependence.Dependence, series: list[int], scale: Scale) -> Markup:
    column, grid, means = effect
    known = ~np.isnan(effect.grid)
    if column.is_coded or known.sum() < 2:
        has_order = column.kind != "category"
        order = np.arange(len(grid)) if has_order else np.argsort(-means[:, series[0]], kind="stable")
        return dot_chart([column.format(value) for value in grid[order]], means[order], series, scale)
    across = column_scale(column, grid[known])
    chart = Chart(across, scale)
    for code, colour in series_colours(series).items():
        chart.line(grid[known], means[known, code], colour)
        for mean in means[~known, code]:
            chart.line([across.low, across.high], [mean, mean], colour, dash="2 4")
    return chart.draw()


def _strongest(model: FittedModel, X: Any, found: Importances) -> dict[int, dependence.Dependence]:
    """Of the columns whose importance is clear, by the size of their effects."""
    means = found.means
    ranked = found.ranked
    unit = exact_unit(model.typical_values)
    clear = ranked[(means > np.maximum(_CLEAR * found.doubts, _FAINT * means.max()))[ranked]][:_CANDIDATES].tolist()
    steps = in_slices(len(clear), 1, "effects", "column", model.verbose)
    effects = {(column := clear[step.start]): dependence.partial_dependence(model, X, column) for step in steps}
    sizes = {column: _size(effect, dependence.values_of(X, column), unit) for column, effect in effects.items()}
    return {column: effects[column] for column in sorted(sizes, key=lambda own: -sizes[own])[:_MOST_EFFECTS]}


def effects_section(model: FittedModel, X: Any, found: Importances, sought: int | None, class_names: Any) -> Markup:
    """`sought` is the class to draw, if there are two."""
    if not (effects := _strongest(model, X, found)):
        return section("Strongest effects", note("No column has a clear effect."))
    every = np.vstack([effect.answers for effect in effects.values()])
    series = dependence.leading_answers(model, every, _MOST_CURVES) if sought is None else [sought]
    scale = (percent_scale if model.classifies else scale_for)(every[:, series])
    charts = []
    names = dependence.answer_names(model, class_names)
    words = [names[code] for code in series] if series[1:] else [dependence.answer_title(model, series[0], class_names)]
    legend = [key("●", colour, name) for colour, name in zip(series_colours(series).values(), words, strict=True)]
    for column, effect in effects.items():
        has_gaps = np.isnan(effect.grid[-1]) and len(effect.grid) > 2 and not effect.column.is_coded
        own_keys = keys(legend + [key("┄", "inherit", "when missing")] * bool(has_gaps))
        charts.append(figure(model.schema.names[column], note(effect.caveat), _chart(effect, series, scale), own_keys))
    meaning = (
        f"Partial dependence: the mean {'probability' if model.classifies else 'prediction'} when one column is set to "
        "each value, and the rest are kept. The largest effects come first, and all are on one scale."
    )
    return section("Strongest effects", note(meaning), side_by_side(charts, "min(390px,100%)"))
