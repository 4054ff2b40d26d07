"""Boosting written out slowly in float64, from the formulas of docs/boosting.md."""

import numpy as np
import pandas as pd
from scipy.special import expit, huber, logsumexp, softmax
from scipy.stats import binom

import jitree

LOSSES = {
    "two classes": {"n_classes": 2},
    "four classes": {"n_classes": 4},
    "squared": {"loss": "squared_error"},
    "absolute": {"loss": "absolute_error"},
    "quantile": {"loss": "quantile", "quantile": 0.8},
    "poisson": {"loss": "poisson"},
    "tweedie": {"loss": "tweedie", "power": 1.3},
    "gamma": {"loss": "gamma"},
    "huber": {"loss": "huber", "delta": 3.0},
    "shares": {"loss": "log_loss"},
}
DELTA = LOSSES["huber"]["delta"]


def booster(name, **parameters):
    """An estimator with one of the `LOSSES`."""
    given = {key: value for key, value in LOSSES[name].items() if key != "n_classes"}
    kind = jitree.BoostedTreesRegressor if given else jitree.BoostedTreesClassifier
    return kind(**{"random_state": 0} | given | parameters)


def targets(name, signal, rng):
    """Targets that follow the signal, and are valid under that loss."""
    signal = (signal - signal.mean()) / signal.std()
    if n_classes := LOSSES[name].get("n_classes"):
        return signal.argsort().argsort() * n_classes // len(signal)
    if name in ("poisson", "tweedie"):
        return rng.poisson(3 * np.exp(signal)) * 1.0
    if name == "shares":
        return rng.binomial(5, expit(signal)) / 5
    return 40 * np.exp(signal) if name == "gamma" else 100 + 7 * signal


def level_of(name):
    """The quantile that a pinball loss aims at, or None for another loss."""
    return {"absolute": 0.5, "quantile": 0.8}.get(name)


def power_of(name):
    """The power of a Tweedie loss, or None for another loss."""
    return {"poisson": 1, "gamma": 2}.get(name, LOSSES[name].get("power"))


def row_losses(name, margins, y):
    """Margins are shaped (rows, margins). Terms in y alone are left out."""
    f = margins[:, 0]
    p = power_of(name)
    if name == "four classes":
        return logsumexp(margins, axis=1) - margins[np.arange(len(y)), y.astype(int)]
    if name in ("two classes", "shares"):
        return np.logaddexp(0, f) - y * f
    if name == "huber":
        return huber(DELTA, y - f) - huber(DELTA, y)
    if level := level_of(name):
        return np.maximum(level * (y - f), (level - 1) * (y - f)) - np.maximum(level * y, (level - 1) * y)
    if p:
        mean_term = f if p == 2 else np.exp((2 - p) * f) / (2 - p)
        target_term = f if p == 1 else np.exp((1 - p) * f) / (1 - p)
        return mean_term - y * target_term
    return (f - y) ** 2 / 2


def derivatives(name, margins, y):
    """The gradients and the hessians, each shaped as the margins are."""
    y = y[:, None]
    p = power_of(name)
    if "classes" in name or name == "shares":
        probabilities = softmax(margins, axis=1) if name == "four classes" else expit(margins)
        is_class = y == np.arange(4) if name == "four classes" else y
        return probabilities - is_class, probabilities * (1 - probabilities)
    if p:
        mean_term = np.exp((2 - p) * margins)
        target_term = y * np.exp((1 - p) * margins)
        return mean_term - target_term, (2 - p) * mean_term + (p - 1) * target_term
    errors = margins - y
    if name == "huber":
        return errors.clip(-DELTA, DELTA), DELTA / np.maximum(abs(errors), DELTA)
    level = level_of(name)
    if level:
        errors = np.where(abs(errors) < 1e-11, 0, (errors > 0) - level)
    return errors, np.ones_like(errors)


def gain(g, h, left, l2):
    return (
        g[left].sum() ** 2 / (h[left].sum() + l2)
        + g[~left].sum() ** 2 / (h[~left].sum() + l2)
        - g.sum() ** 2 / (h.sum() + l2)
    )


def left_sides(column, g, h):
    """Every set of rows that a test on this column may send left."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        ratios = (np.bincount(codes + 1, g) / np.maximum(np.bincount(codes + 1, h), 1e-300))[codes + 1]
        return [ratios <= limit for limit in np.unique(ratios)]
    values = column.to_numpy()
    is_missing = np.isnan(values)
    known_sides = [values <= cut for cut in np.unique(values[~is_missing])]
    return known_sides + [left | is_missing for left in known_sides]


def penalised(column, raw_gain, chance_gain):
    """A subset of categories pays for each category beyond two, but keeps a thousandth of its gain."""
    has_subsets = isinstance(column.dtype, pd.CategoricalDtype) and len(column.cat.categories) > 2
    n_extra_categories = max(column.nunique(dropna=False) - 2, 0) if has_subsets else 0
    return max(raw_gain - 0.7 * chance_gain * n_extra_categories, raw_gain / 1000)


def best_gain(X, g, h, l2, min_rows, chance_gain):
    """The largest penalised gain of any split of these rows, by brute force."""
    best = 0.0
    for _, column in X.items():
        allowed = [left for left in left_sides(column, g, h) if min_rows <= left.sum() <= len(g) - min_rows]
        raw_gain = max((gain(g, h, left, l2) for left in allowed), default=0.0)
        best = max(best, penalised(column, raw_gain, chance_gain))
    return best


def quantile_step(residuals, weights, level):
    """The shortest of the steps that have the least pinball loss."""
    steps = np.append(residuals, 0.0)
    errors = residuals - steps[:, None]
    losses = np.maximum(level * errors, (level - 1) * errors) @ weights
    return min(steps[losses <= losses.min() * (1 + 1e-11)], key=abs)


def supported_step(step, residuals, longest_unsupported, far_share):
    """The step, cut short if it is long and too few residuals reach as far."""
    farthest_first = np.sort(residuals * np.sign(step))[::-1]
    chances = binom.sf(np.arange(len(residuals)), len(residuals), far_share)  # Of at least 1, 2, 3... far rows.
    supported = farthest_first[chances < 1e-15].max(initial=0.0)
    return np.sign(step) * min(abs(step), max(supported, longest_unsupported))
