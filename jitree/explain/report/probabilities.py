"""How good a classifier's probabilities are: its scores, curves and thresholds."""

from collections.abc import Iterator, Sequence

import numpy as np

from jitree.export.charts import Chart, Scale, percent_scale, scale_for
from jitree.export.colours import LINE, MARK, class_colour, series_colours
from jitree.export.markup import Markup
from jitree.export.summary import figure, key, keys, note, side_by_side, table
from jitree.metrics import METRICS, Sweep

_MOST_CURVES = 6
_MOST_POINTS = 150
_FLAGGED = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)  # the shares of the rows that a table's thresholds aim at
_SCORES = [METRICS[name] for name in ("auc", "brier", "log_loss")]
_ALL = Scale(-0.02, 1.02, [(tick / 4, f"{tick / 4:.0%}") for tick in range(5)])


def scores(chances: np.ndarray, codes: np.ndarray, named: np.ndarray) -> Markup:
    """Beside a baseline that gives every row the classes' shares of these rows."""
    shares = np.bincount(codes[codes >= 0], minlength=chances.shape[1]) / len(codes)
    answers = chances, np.broadcast_to(shares, chances.shape)
    (auc, _), brier, log_loss = ([metric.of(own[:, None], codes[:, None]) for own in answers] for metric in _SCORES)
    rows = [["AUC", f"{1 - auc:.3f}", "0.500", "higher"]] * bool(auc == auc)
    rows += [
        [name, *map("{:.4f}".format, own), "lower"] for name, own in (("Brier score", brier), ("Log loss", log_loss))
    ]
    balanced = np.average(named == codes, weights=METRICS["balanced_error"].weights(codes[:, None]))
    rows.append(["Balanced accuracy", f"{balanced:.1%}", f"{1 / len(np.unique(codes)):.1%}", "higher"])
    meaning = note("The baseline knows only how common each class is.")
    return figure("Scores", table(rows, ["", "Model", "Baseline", "Better is"]), meaning)


def _points(sweep: Sweep) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of rows flagged, and their hits. Tied rows are taken at random, and the first few say too little."""
    flagged = np.append(0, sweep.flagged)
    hits = np.append(0, sweep.hits)
    steps = np.linspace(0, 1, _MOST_POINTS)
    counts = np.union1d(steps * flagged[-1], flagged[np.searchsorted(hits, steps * hits[-1])])
    counts = counts[counts >= min(hits[-1] / 20, 20)]
    return counts, np.interp(counts, flagged, hits)


def _ranking(sweeps: dict[int, Sweep], names: Sequence[str]) -> Iterator[Markup]:
    colours = series_colours(list(sweeps))
    points = {code: _points(sweep) for code, sweep in sweeps.items()}
    lifts = {code: hits / hits[-1] / (counts / counts[-1]) for code, (counts, hits) in points.items()}
    precision = Chart(_ALL, _ALL)
    lift = Chart(_ALL, scale_for(np.concatenate([[0.0], *lifts.values()])))
    lift.line([0, 1], [1, 1], LINE, "2 4")
    for code, (counts, hits) in points.items():
        precision.line(hits / hits[-1], hits / counts, colours[code])
        lift.line(counts / counts[-1], lifts[code], colours[code])
    legend = [key("●", colours[code], names[code]) for code in sweeps]
    chance = [key("┄", "inherit", "by chance")]
    if len(sweeps) == 1:
        precision.line([0, 1], [hits[-1] / counts[-1]] * 2, LINE, "2 4")
    yield figure("Precision against recall", precision.draw(), keys(legend + chance * (len(sweeps) == 1)))
    yield figure("Lift against the share of rows flagged", lift.draw(), keys(legend + chance))


def _calibration(chances: np.ndarray, is_true: np.ndarray, what: str, colour: str) -> Markup:
    """A bin's width is half by rows and half by doubt, so that a rare class's few high chances get some."""
    distinct, places, counts = np.unique(chances, return_inverse=True, return_counts=True)
    doubt = counts * (distinct if is_true.mean() < 0.5 else 1 - distinct)
    mass = counts / counts.sum() + doubt / (doubt.sum() or 1.0)
    n_bins = np.clip(min(is_true.sum(), (~is_true).sum()) // 10, 3, 10)
    bins = np.unique(((np.cumsum(mass) - mass / 2) / mass.sum() * n_bins).astype(int), return_inverse=True)[1][places]
    said, seen = (np.bincount(bins, own) / np.bincount(bins) for own in (chances, is_true))
    ends = np.array([min(said.min(), seen.min()), max(said.max(), seen.max())])
    chart = Chart(percent_scale(ends), percent_scale(ends))
    chart.line(ends, ends, LINE, "2 4")
    chart.line(said, seen, colour)
    chart.dots(said, seen, colour)
    legend = [key("●", colour, what), key("┄", "inherit", "if it could be believed")]
    return figure("Calibration: how often it was so, against the probability", chart.draw(), keys(legend))


def _round_thresholds(chances: np.ndarray) -> list[float]:
    """Two digits from the nearer of 0 and 1, descending."""
    exact = np.quantile(chances, 1 - np.array(_FLAGGED), method="higher").tolist()
    near = (float(f"{own:.2g}") if own < 0.5 else round(1 - float(f"{1 - own:.2g}"), 6) for own in exact)
    return sorted(set(near), reverse=True)


def _thresholds(chances: np.ndarray, is_sought: np.ndarray, name: str, in_use: tuple[float, np.ndarray]) -> Markup:
    choices = {own: (f"{own:g}", chances >= own) for own in _round_thresholds(chances) if own > 0}
    choices[in_use[0]] = key("●", MARK, f"{in_use[0]:.3g} in use"), in_use[1]
    rows = []
    for _, (words, flagged) in sorted(choices.items(), reverse=True):
        hits = np.sum(flagged & is_sought)
        n_flagged = flagged.sum()
        n_sought = is_sought.sum()
        precision = f"{hits / n_flagged:.1%}" if n_flagged else ""
        f1 = 2 * hits / (n_flagged + n_sought)
        rows.append([words, f"{flagged.mean():.1%}", precision, f"{hits / n_sought:.1%}", f"{f1:.3f}"])
    listing = table(rows, ["Threshold", "Flagged", "Precision", "Recall", "F1"])
    return figure("Thresholds", note(f"A row is flagged from this probability of {name}."), listing)


def _confidences(confidence: np.ndarray, is_right: np.ndarray) -> Markup:
    kept = {own: confidence >= own for own in (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.0)}
    rows = [[f"{own:g}", f"{its.mean():.1%}", f"{is_right[its].mean():.1%}"] for own, its in kept.items() if its.any()]
    meaning = note("If a row is answered only from this probability of its class.")
    return figure("Thresholds", meaning, table(rows, ["Threshold", "Answered", "Accuracy"]))


def of_two(
    chances: np.ndarray, codes: np.ndarray, named: np.ndarray, names: Sequence[str], sought: int, threshold: float
) -> Markup:
    own = chances[:, sought]
    is_sought = codes == sought
    name = names[sought]
    parts = [
        *_ranking({sought: Sweep.of(own, is_sought)}, names),
        _calibration(own, is_sought, name, class_colour(sought)),
    ]
    parts.append(_thresholds(own, is_sought, name, (threshold if sought else 1 - threshold, named == sought)))
    return side_by_side(parts, "min(390px,100%)")


def of_many(chances: np.ndarray, codes: np.ndarray, named: np.ndarray, names: Sequence[str]) -> Iterator[Markup]:
    """The curves are for the classes in which most rows are missed."""
    known = codes >= 0
    present = np.flatnonzero(np.bincount(codes[known]))
    n_missed = np.bincount(codes[known], (codes != named)[known])[present]
    shown = np.sort(present[np.argsort(-n_missed, kind="stable")[:_MOST_CURVES]]).tolist()
    confidence = chances[np.arange(len(named)), named]
    is_right = named == codes
    parts = [*_ranking({code: Sweep.of(chances[:, code], codes == code) for code in shown}, names)]
    parts += [_calibration(confidence, is_right, "the class named", MARK), _confidences(confidence, is_right)]
    if len(shown) < len(present):
        yield note(f"The curves are for the {len(shown)} classes with the most rows missed, each against the rest.")
    yield side_by_side(parts, "min(390px,100%)")
