"""`report`: a fitted model and a table as one HTML page, with no script, style sheet or outside file."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree._hints import ArrayLike, FilePath, TableLike
from jitree._progress import in_slices, notices
from jitree.data.column import Column
from jitree.explain import dependence
from jitree.explain.out_of_bag import OutOfBag
from jitree.explain.quality import in_units, quality
from jitree.export.charts import Chart, column_scale, dot_chart, scale_for
from jitree.export.colours import class_colour, series_colours
from jitree.export.conditions import category_name, readable
from jitree.export.describe import counted
from jitree.export.files import check_ending
from jitree.export.markup import Markup, joined, tag
from jitree.export.summary import KINDS, TEXT, bar, facts, figure, heading, note, side_by_side, table
from jitree.export.svg import picture_of
from jitree.model.fitted import Estimator, FittedModel, fitted
from jitree.model.units import decimal_unit

_MOST_RANKED, _MOST_EFFECTS, _MOST_CURVES, _MOST_COLUMNS = 20, 6, 6, 200
_FAINT = 0.01  # of the top importance; below this, a chart on its own scale would pass noise off as an effect


class Report(Markup):
    """An HTML document, as `report` gives it.

    It is a ``str``. A notebook shows its body, in the notebook's own colours.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> jitree.report(forest, X, y).save("tennis.html")[:15]
    '<!doctype html>'
    """

    def _repr_html_(self) -> str:
        return self[self.index("<body>") + len("<body>") : self.rindex("</body>")]


def _section(title: str, *content: Markup) -> Markup:
    rule = "font-size:17px;margin:22px 0 6px;padding-bottom:3px;border-bottom:1px solid #8b96a566"
    return tag("section", tag("h2", title, style=rule), *content)


def _shuffled(model: FittedModel, X: Any, y: Any) -> tuple[OutOfBag, pd.DataFrame] | str:
    """Out-of-bag importance; or, if these rows cannot be judged out of bag, what the reader must know instead."""
    caution = "If the model was fitted on these rows, the figures flatter it."
    if model.sampling.bootstrap is None:
        return f"This model has no out-of-bag rows. {caution}"
    try:
        return (bags := OutOfBag(model, X, y, "oob_importance")), bags.importance(0)
    except ValueError:
        return f"Out-of-bag figures need the training table, in its order, and rows that the trees left out. {caution}"


def _out_of_bag_section(forest: FittedModel, X: Any, y: np.ndarray, errors: pd.Series, unit: float) -> Markup:
    values, scored = forest.out_of_bag(X)
    answers = values[scored].argmax(axis=2) if forest.classifies else values[scored, :, 0]
    errors = errors.dropna()
    chart = Chart(scale_for(errors.index.to_numpy(), whole=True), scale_for(errors.to_numpy()))
    chart.line(errors.index.to_numpy(), errors.to_numpy(), class_colour(0))
    measure = "Error rate" if forest.classifies else "Mean squared error"
    curve = figure(f"{measure} by number of trees{in_units(unit)}", chart.draw())
    return _section(
        "Out-of-bag quality",
        note(f"Each of {scored.sum():,} training rows is answered only by the trees that did not see it."),
        side_by_side([joined(quality(forest, y[scored], answers, unit)), curve], align="end"),
    )


def _importance_section(model: FittedModel, scores: np.ndarray, ranked: np.ndarray, spread: Any, unit: float) -> Markup:
    rows, largest = [], np.abs(scores).max() or 1.0
    form = f"z,.{max(2 - int(np.floor(np.log10(largest))), 0)}f" if 1e-9 < largest < 1e15 else "z.3g"
    for position in ranked[scores[ranked] != 0][:_MOST_RANKED]:
        score = scores[position]
        words = f"{score:.1%}" if spread is None else f"{score:{form}} ± {spread[position]:{form}}"
        rows.append([model.schema.names[position], words, bar(score / largest)])
    if spread is None:
        meaning = "Each column's share of the impurity removed in training. This flatters columns with many values."
    else:
        measure = "error rate" if model.classifies else "mean squared error"
        meaning = f"The rise in a tree's out-of-bag {measure} when a column is shuffled: mean ± sd over the trees"
        meaning += f"{in_units(unit)}."
    return _section("Importance", note(meaning), table(rows), *_left_out(len(ranked), len(rows)))


def _left_out(n_columns: int, n_shown: int) -> list[Markup]:
    words = counted(n_columns - n_shown, "less important column is", "less important columns are")
    return [note(f"{words} not shown.")] * (n_columns > n_shown)


def _key(mark: str, colour: str, words: str) -> Markup:
    style = "display:inline-block;max-width:100%;margin-right:14px"
    return tag("span", tag("span", mark, style=f"color:{colour}"), Markup("&nbsp;"), words, style=style)


def _effect(model: FittedModel, X: Any, position: int) -> Markup:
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
    return figure(model.schema.names[position], note(effect.caveat), drawing, note(joined(keys)))


def _effects_section(model: FittedModel, X: Any, positions: np.ndarray) -> Markup:
    steps = in_slices(len(positions), 1, "effects", "column", model.verbose)
    charts = [_effect(model, X, positions[step.start]) for step in steps]
    answer = "probability" if model.classifies else "prediction"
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
        landmarks = np.sort(known)[[0, (len(known) - 1) // 2, -1]].tolist()
        is_short = column.kind == "number" and len(set(map(readable, landmarks))) == len(set(landmarks))
        low, middle, high = map(readable if is_short else column.format, landmarks)
        return f"{low} to {high}; median {middle}" if known.min() < known.max() else f"always {low}"
    if column.kind == "ordered":
        levels = [category_name(column, code) for code in range(len(column.categories))]
        return " < ".join(levels if len(levels) <= 8 else [*levels[:4], "…", *levels[-2:]])
    counts = np.bincount(known.astype(np.intp))
    commonest = [code for code in np.argsort(-counts, kind="stable")[:4].tolist() if counts[code]]
    shares = [f"{category_name(column, code)} {counts[code] / len(known):.0%}" for code in commonest]
    n_categories = len(column.categories)
    return f"{counted(n_categories, 'value', 'values')}: {', '.join(shares)}{', …' * (n_categories > len(shares))}"


def _columns_section(model: FittedModel, X: Any, ranked: np.ndarray) -> Markup:
    rows = []
    for position in np.sort(ranked[:_MOST_COLUMNS]):
        column, values = model.schema.columns[position], dependence.values_of(X, position)
        known = values[~np.isnan(values)]
        missing = f"{len(values) - len(known):,}" if len(known) < len(values) else ""
        rows.append([model.schema.names[position], KINDS[column.kind], missing, _values(column, known)])
    listing = table(rows, ["Column", "Read as", "Missing", "Values"])
    return _section("Columns as understood", listing, *_left_out(len(ranked), _MOST_COLUMNS))


def _sections(model: FittedModel, estimator: Estimator, X: Any, y: Any) -> Iterator[Markup]:
    encoded: Any = model.encode(X)
    targets = model.target.encode(y, encoded.shape[0])
    yield joined([heading(estimator), table(facts(model, estimator))])
    if model.is_single:
        yield _section("The tree", picture_of(model))

    unit = decimal_unit(np.concatenate([targets.ravel(), model.ensemble.landmarks]))
    scaled, targets = model.in_unit(unit), targets / unit
    judged = _shuffled(scaled, X, y if unit == 1 else targets)
    if isinstance(judged, str):
        answers = model.winners(encoded) if model.classifies else scaled.values(encoded)[:, :, 0]
        title = f"Quality on the {counted(len(answers), 'row', 'rows')} given"
        yield _section(title, note(judged), *quality(model, targets, answers, unit))
        scores, spread = model.importances(), None
    else:
        bags, shuffled = judged
        yield _out_of_bag_section(scaled, encoded, targets, bags.curve(), unit)
        scores, spread = shuffled["mean"].to_numpy(), shuffled["std"].to_numpy()

    ranked, by_column = np.argsort(-scores, kind="stable"), encoded.tocsc() if sparse.issparse(encoded) else encoded
    yield _importance_section(model, scores, ranked, spread, unit)
    yield _effects_section(model, by_column, ranked[scores[ranked] > _FAINT * np.abs(scores).max()][:_MOST_EFFECTS])
    yield _columns_section(model, by_column, ranked)


def report(model: Estimator, X: TableLike, y: ArrayLike, path: FilePath | None = None) -> Report:
    """A model's quality, important columns and strongest effects, as one self-contained HTML page.

    Given a bagged forest's training table, quality and importance are measured out of bag. Given other rows or another
    model, quality is measured on those rows, importance is by impurity, and the page says so. It also lists the columns
    as they were understood.

    Parameters
    ----------
    model : a fitted jitree model
        Convert another library's with `jitree.from_sklearn`, `from_lightgbm` or `from_xgboost`.
    X, y : as in ``fit``
        The rows to judge the model on. They count equally.
    path : path, optional
        Also write the page to this file, as HTML. Another format's ending, such as ``.pdf``, raises ValueError.

    Returns
    -------
    Report
        HTML text, which a notebook shows inline.

    Examples
    --------
    >>> import jitree
    >>> X, y = jitree.datasets.load("play_tennis")
    >>> forest = jitree.RandomForestClassifier(100, random_state=0).fit(X, y)
    >>> "Out-of-bag quality" in jitree.report(forest, X, y, "tennis.html")
    True
    """
    taken = fitted(model := copy(model), "report")
    check_ending(path, "HTML")  # before the work, which can be long
    with notices(taken.verbose):
        body = tag("div", *_sections(taken, model, X, y), style=f"{TEXT};max-width:860px;margin:0 auto")
    metas = Markup(
        '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        '<meta name="viewport" content="width=device-width">'
    )
    head = tag("head", metas, tag("title", f"{taken.name} report"))
    page = Report(f"<!doctype html>{tag('html', head, tag('body', body), lang='en')}")
    return page if path is None else page.save(path)
