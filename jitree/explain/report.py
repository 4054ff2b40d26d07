"""`report`: a fitted model and a table as one HTML page, with no script, style sheet or outside file."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._progress import notices, progress
from jitree.data.column import Column
from jitree.estimators.base import Model
from jitree.estimators.forest_base import Forest
from jitree.estimators.tree_base import SingleTree
from jitree.explain import dependence
from jitree.explain.out_of_bag import oob_curve, oob_importance
from jitree.explain.quality import out_of_bag_answers, quality
from jitree.export.charts import Chart, column_scale, dot_chart, scale_for
from jitree.export.colours import class_colour, series_colours
from jitree.export.conditions import category_name, readable
from jitree.export.describe import counted, fitted
from jitree.export.markup import Markup, joined, tag
from jitree.export.summary import KINDS, TEXT, bar, facts, figure, heading, note, side_by_side, table
from jitree.export.svg import export_svg

_MOST_RANKED, _MOST_EFFECTS, _MOST_CURVES, _MOST_COLUMNS = 20, 6, 6, 200
_FAINT = 0.01  # of the top importance; below this, a chart on its own scale would pass noise off as an effect


class Report(Markup):
    """An HTML document. A notebook shows its body, in the notebook's own colours."""

    def _repr_html_(self) -> str:
        return self[self.index("<body>") + len("<body>") : self.rindex("</body>")]


def _section(title: str, *content: Markup) -> Markup:
    rule = "font-size:17px;margin:22px 0 6px;padding-bottom:3px;border-bottom:1px solid #8b96a566"
    return tag("section", tag("h2", title, style=rule), *content)


def _shuffled(model: Model, X: Any, y: Any) -> tuple[pd.DataFrame | None, str]:
    """Out-of-bag importance; or, if these rows cannot be judged out of bag, what the reader must know instead."""
    caution = "If the model was fitted on these rows, the figures flatter it."
    if not isinstance(model, Forest) or model._bootstrap is None:
        return None, f"This model has no out-of-bag rows. {caution}"
    try:
        return oob_importance(model, X, y), ""
    except ValueError as refusal:
        return None, f"They are not out of bag: {refusal} {caution}"


def _out_of_bag_section(forest: Any, X: Any, y: np.ndarray, errors: pd.Series) -> Markup:
    rows, values = out_of_bag_answers(forest, X)
    errors = errors.dropna()
    chart = Chart(scale_for(errors.index.to_numpy(), whole=True), scale_for(errors.to_numpy()))
    chart.line(errors.index.to_numpy(), errors.to_numpy(), class_colour(0))
    curve = figure(f"{'Error rate' if forest._classifies else 'Mean squared error'} by number of trees", chart.draw())
    return _section(
        "Out-of-bag quality",
        note(f"Each of {len(rows):,} training rows is answered only by the trees that did not see it."),
        side_by_side([joined(quality(forest, y[rows], values)), curve], align="end"),
    )


def _importance_section(model: Model, scores: np.ndarray, ranked: np.ndarray, spread: Any) -> Markup:
    rows, largest = [], np.abs(scores).max() or 1.0
    places = max(2 - int(np.floor(np.log10(largest))), 0)
    for position in ranked[scores[ranked] != 0][:_MOST_RANKED]:
        score = scores[position]
        words = f"{score:.1%}" if spread is None else f"{score:z,.{places}f} ± {spread[position]:,.{places}f}"
        rows.append([model._schema.names[position], words, bar(score / largest)])
    if spread is None:
        meaning = "Each column's share of the impurity removed in training. This flatters columns with many values."
    else:
        measure = "error rate" if model._classifies else "mean squared error"
        meaning = f"The rise in a tree's out-of-bag {measure} when a column is shuffled: mean ± sd over the trees."
    return _section("Importance", note(meaning), table(rows), *_left_out(len(ranked), len(rows)))


def _left_out(n_columns: int, n_shown: int) -> list[Markup]:
    words = counted(n_columns - n_shown, "less important column is", "less important columns are")
    return [note(f"{words} not shown.")] * (n_columns > n_shown)


def _key(mark: str, colour: str, words: str) -> Markup:
    style = "display:inline-block;max-width:100%;margin-right:14px"
    return tag("span", tag("span", mark, style=f"color:{colour}"), Markup("&nbsp;"), words, style=style)


def _effect(model: Model, X: Any, position: int) -> Markup:
    column, grid, means = effect = dependence.partial_dependence(model, X, position)
    series, known = dependence.leading_answers(model, means, _MOST_CURVES), ~np.isnan(grid)
    names, colours = dependence.answer_names(model), series_colours(series)
    words = [names[code] for code in series] if len(series) > 1 else [dependence.answer_title(model, series[0])]
    keys = [_key("●", colours[code], name) for code, name in zip(series, words, strict=True)]
    if column.is_coded or known.sum() < 2:
        drawing = dot_chart([column.format(value) for value in grid], means, series)
    else:
        across = column_scale(column, grid[known])
        chart = Chart(across, scale_for(means[:, series]))
        for code in series:
            chart.line(grid[known], means[known, code], colours[code])
            for mean in means[~known, code]:
                chart.line([across.low, across.high], [mean, mean], colours[code], dash="2 4")
        drawing = chart.draw()
        keys += [_key("┄", "inherit", "when missing")] * (not known.all())
    return figure(model._schema.names[position], note(effect.caveat), drawing, note(joined(keys)))


def _effects_section(model: Model, X: Any, positions: np.ndarray) -> Markup:
    charts = []
    with progress(len(positions), "effects", "column", model.verbose) as advance:
        for position in positions:
            charts.append(_effect(model, X, position))
            advance(1)
    answer = "probability" if model._classifies else "prediction"
    meaning = f"Partial dependence: the mean {answer} when one column is set to each value, and the rest are kept."
    return _section(
        "Strongest effects",
        note(meaning if charts else "No column has an effect."),
        side_by_side(charts, "min(390px,100%)"),
    )


def _values(column: Column, known: np.ndarray) -> str:
    if not len(known):
        return "none"
    if not column.is_coded:
        spell = readable if column.kind == "number" else column.format
        low, middle, high = (spell(float(value)) for value in np.sort(known)[[0, (len(known) - 1) // 2, -1]])
        return f"{low} to {high}; median {middle}" if known.min() < known.max() else f"always {low}"
    if column.kind == "ordered":
        levels = [category_name(column, code) for code in range(len(column.categories))]
        return " < ".join(levels if len(levels) <= 8 else [*levels[:4], "…", *levels[-2:]])
    counts = np.bincount(known.astype(np.intp))
    commonest = [code for code in np.argsort(-counts, kind="stable")[:4].tolist() if counts[code]]
    shares = [f"{category_name(column, code)} {counts[code] / len(known):.0%}" for code in commonest]
    n_categories = len(column.categories)
    return f"{counted(n_categories, 'value', 'values')}: {', '.join(shares)}{', …' * (n_categories > len(shares))}"


def _columns_section(model: Model, X: Any, ranked: np.ndarray) -> Markup:
    rows = []
    for position in np.sort(ranked[:_MOST_COLUMNS]):
        column, values = model._schema.columns[position], dependence.values_of(X, position)
        known = values[~np.isnan(values)]
        missing = f"{len(values) - len(known):,}" if len(known) < len(values) else ""
        rows.append([model._schema.names[position], KINDS[column.kind], missing, _values(column, known)])
    listing = table(rows, ["Column", "Read as", "Missing", "Values"])
    return _section("Columns as understood", listing, *_left_out(len(ranked), _MOST_COLUMNS))


def _sections(model: Model, X: Any, y: Any) -> Iterator[Markup]:
    encoded: Any = model._encode(X)
    targets = model._target.encode(y, encoded.shape[0])
    yield joined([heading(model), table(facts(model))])
    if isinstance(model, SingleTree):
        yield _section("The tree", Markup(export_svg(model)._repr_html_()))

    shuffled, caution = _shuffled(model, X, y)
    if shuffled is None:
        values = model._ensemble.mean(encoded, model._n_threads, model.verbose, model._votes)
        title = f"Quality on the {counted(len(values), 'row', 'rows')} given"
        yield _section(title, note(caution), *quality(model, targets, values))
        scores, spread = model.feature_importances_, None
    else:
        yield _out_of_bag_section(model, encoded, targets, oob_curve(model, X, y))
        scores, spread = shuffled["mean"].to_numpy(), shuffled["std"].to_numpy()

    ranked, by_column = np.argsort(-scores, kind="stable"), encoded.tocsc() if sparse.issparse(encoded) else encoded
    yield _importance_section(model, scores, ranked, spread)
    yield _effects_section(model, by_column, ranked[scores[ranked] > _FAINT * np.abs(scores).max()][:_MOST_EFFECTS])
    yield _columns_section(model, by_column, ranked)


def report(model: Any, X: Any, y: Any, path: str | os.PathLike[str] | None = None) -> Report:
    """One self-contained HTML page, which a notebook shows inline. It is also written to `path`, if given.

    It has the model's quality, the columns' importance, the strongest effects and the columns as they were understood.
    Given a bagged forest's training table, quality and importance are measured out of bag. Given other rows or another
    model, quality is measured on those rows, importance is by impurity, and the page says so. Rows count equally.
    """
    model = fitted(model, "report")
    with notices(model.verbose):
        body = tag("div", *_sections(model, X, y), style=f"{TEXT};max-width:860px;margin:0 auto")
    metas = Markup(
        '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        '<meta name="viewport" content="width=device-width">'
    )
    head = tag("head", metas, tag("title", f"{type(model).__name__} report"))
    page = Report(f"<!doctype html>{tag('html', head, tag('body', body), lang='en')}")
    return page if path is None else page.save(path)
