"""Chooses the features that a supervised model is fitted on.

An input is one feature as it is, unless it is ignored, is free text or is a date. `growing/text` learns the features of
text. A date also gives calendar parts. Its instant is a trap for an ensemble: neighbours in time are alike, so the
trees lean on it and never learn the season, and every later row then gets the last training day's answer. But where
things drift, the instant is what helps. So small forests try both readings on the latest rows.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from jitree.data.calendar import YearsBefore
from jitree.data.date_features import date_options, time_between_dates
from jitree.data.features import Feature, FeatureMap, without_ignored
from jitree.data.schema import Schema
from jitree.data.transforms import Transform
from jitree.growing.forest import ForestSettings, grow_forest
from jitree.growing.text.learning import learn_text, score_positions, with_scores
from jitree.growing.training import Training
from jitree.growing.tree_parameters import TreeParameters
from jitree.kernels.runtime.launch import thread_count
from jitree.metrics import METRICS

_TRIAL_ROWS = 6000  # The trial takes at most so many rows, from the whole span.
_FEWEST_TRIAL_ROWS = 200
_MOST_TRIAL_CLASSES = 100
_MOST_TRIALS = 3  # Further date columns keep their instants.
_HELD_OUT_SHARE = 0.2  # of the trial's rows
_LATEST_SHARE = 0.05
_TRIAL_SEEDS = np.arange(16)  # one for each tree
# A gain is clear if it is this share of the loss, and this many standard errors.
_CLEAR_SHARE = 0.1
_CLEAR_ERRORS = 2.0
_DRAW = 0.05  # Losses that differ by less than this share are a draw.
_TINY = 1e-100  # This stands for a loss of 0.

_TELLS_NOTHING = "its words tell nothing of the target"

Readings = Mapping[int, list[Transform]]  # the features of some columns of dates or text, by their positions


def choose_features(
    table: Training, constrained: Collection[int], is_single_tree: bool, n_jobs: int | None
) -> Training:
    """Return the table with the features that a model is fitted on, given one whose features are its inputs.

    The `constrained` inputs stay as they are, since no calendar part keeps the order of the dates. A single tree is
    read by people, so it always keeps the instant, because "after 14 March" is a finding, and it has no word scores.
    """
    if table.target.is_survival:
        chosen = choose_features(table.without_censoring(), constrained, is_single_tree, n_jobs)
        return replace(chosen, target=table.target, y=table.y)
    readings, gaps = _date_features(table, constrained, is_single_tree, n_jobs)
    if not table.features.text_columns:
        return _with_features(table, _feature_map(table.features.inputs, readings, gaps))
    return _with_text_features(table, readings, gaps, is_single_tree, thread_count(n_jobs))


def _with_text_features(
    table: Training, readings: Readings, gaps: list[Feature], is_single_tree: bool, n_threads: int
) -> Training:
    """Return the table with the features of its text, beside the dates' `readings` and `gaps`."""
    columns = table.features.text_columns
    learnt = {
        position: learn_text(table, replace(column, n_threads=n_threads), table.X[:, position], not is_single_tree)
        for position, column in columns.items()
    }
    # Text that tells nothing has no effect, like an id, unless there is nothing else to learn from.
    used = {position: own for position, own in learnt.items() if own.is_telling}
    if not used and not without_ignored(table.features.inputs).n_features:
        used = learnt
    described = {
        position: used[position].column if position in used else replace(column.forgotten(), reason=_TELLS_NOTHING)
        for position, column in columns.items()
    }
    all_readings = {**readings, **{position: own.transforms for position, own in used.items()}}
    features = _feature_map(table.features.with_columns(described).inputs, all_readings, gaps)
    uncrossed = features.apply(table.X)
    X = uncrossed
    for position, own in used.items():
        X = with_scores(X, own.rows, score_positions(features, position), own.held_out)
    return replace(table, features=features.without_texts(), X=X, uncrossed=uncrossed)


def _date_features(
    table: Training, constrained: Collection[int], is_single_tree: bool, n_jobs: int | None
) -> tuple[Readings, list[Feature]]:
    """Return the features of each date column, and those of the time between two."""
    schema = table.features.inputs
    dates = [
        position
        for position, column in schema.special.items()
        if column.has_calendar and column.is_read and position not in constrained
    ]
    if not dates:
        return {}, []
    assert isinstance(table.X, np.ndarray)
    inputs = table.X if table.n_weighted == table.n_rows else table.X[table.has_weight]
    all_options = {position: date_options(schema, position, inputs[:, position]) for position in dates}
    options = {position: own for position, own in all_options.items() if own}
    gaps = list(time_between_dates(schema, dates, inputs))

    readings = {position: own.with_instant for position, own in options.items()}
    dates_to_try = [] if is_single_tree else list(options)[:_MOST_TRIALS]
    for position in dates_to_try:
        candidate = readings | {position: options[position].without_instant}
        with_instant = _feature_map(schema, readings, gaps)
        without_instant = _feature_map(schema, candidate, gaps)
        if _does_better_without_instant(table, position, with_instant, without_instant, n_jobs):
            readings = candidate
    return readings, gaps


def _with_features(table: Training, features: FeatureMap) -> Training:
    return table if features.is_identity else replace(table, features=features, X=features.apply(table.X))


def _feature_map(schema: Schema, readings: Readings, gaps: list[Feature]) -> FeatureMap:
    """Return the map of the plain inputs, the others' `readings`, and the `gaps` of time between dates."""
    plain = without_ignored(schema)
    if not readings and not gaps:
        return plain
    transforms = {sources[0]: [transform] for sources, transform in plain} | dict(readings)
    features = [Feature((position,), own) for position in sorted(transforms) for own in transforms[position]]
    return FeatureMap(schema, features + gaps)


def _does_better_without_instant(
    table: Training, position: int, with_instant: FeatureMap, without_instant: FeatureMap, n_jobs: int | None
) -> bool:
    """Return whether to drop a date's instant: if that clearly helps on later rows, or if nothing speaks for it."""
    rows = np.flatnonzero(~np.isnan(table.X[:, position]) & table.has_weight)
    if len(rows) < _FEWEST_TRIAL_ROWS or table.n_classes.sum() > _MOST_TRIAL_CLASSES:
        return False
    sample = table.take(np.random.default_rng(0).choice(rows, min(len(rows), _TRIAL_ROWS), replace=False))
    dates = sample.X[:, position]
    is_late = dates > np.quantile(dates, 1 - _HELD_OUT_SHARE)
    is_latest = dates > np.quantile(dates, 1 - _LATEST_SHARE)
    is_drawn = np.arange(len(dates)) < _HELD_OUT_SHARE * len(dates)  # The rows are in random order.
    if not is_late.any():
        return False

    def gains(rival: FeatureMap, is_held_out: np.ndarray) -> np.ndarray:
        """Return what each held-out row gains without the instant, as a share of the rival's mean loss."""
        losses = _losses(sample, rival, is_held_out, n_jobs)
        return (losses - _losses(sample, without_instant, is_held_out, n_jobs)) / (losses.mean() or _TINY)

    late_gains = gains(with_instant, is_late)
    if late_gains.mean() > max(_CLEAR_SHARE, _CLEAR_ERRORS * late_gains.std() / np.sqrt(len(late_gains))):
        # Inside the span, it must do at least as well as the instant alone would.
        return bool(gains(without_ignored(table.features.inputs), is_drawn).mean() >= 0)

    # Boosted trees follow the last days' whims more than this forest does, so a draw goes against the instant. That
    # needs whole years to stand in for it. A recent change would show in the latest rows, and any other in the drawn.
    has_years = any(own.sources == (position,) and isinstance(own.transform, YearsBefore) for own in without_instant)
    if not (has_years and is_latest.any() and late_gains.mean() > -_DRAW):
        return False
    return all(gains(with_instant, is_held_out).mean() > -_DRAW for is_held_out in (is_drawn, is_latest))


def _losses(sample: Training, features: FeatureMap, is_held_out: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Fit a small forest on the other rows, and return each held-out row's squared error or Brier score."""
    table = _with_features(sample, features)
    held_out = table.take(np.flatnonzero(is_held_out))
    training = replace(table.take(np.flatnonzero(~is_held_out)), groups=None)
    classifies = table.target.classes is not None
    tree = TreeParameters("gini" if classifies else "squared_error", min_samples_leaf=3, max_features=0.5)
    forest = grow_forest(training, ForestSettings(tree, n_jobs=n_jobs, verbose=0), _TRIAL_SEEDS)

    metric = METRICS["brier" if classifies else "squared_error"]
    unit = 1.0 if classifies else np.abs(table.y).max() or 1.0  # Huge targets would overflow when squared.
    losses = metric.losses(forest.values(held_out.X) / unit, held_out.y / unit)
    return losses if held_out.weights is None else losses * (held_out.weights / held_out.weights.max())
