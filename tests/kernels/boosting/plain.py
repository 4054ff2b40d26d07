"""Boosting written out slowly in float64, from the formulas of docs/boosting.md."""

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp, softmax

import jitree

LOSSES = {
    "two classes": {"n_classes": 2},
    "four classes": {"n_classes": 4},
    "squared": {"loss": "squared_error"},
    "absolute": {"loss": "absolute_error"},
    "quantile": {"loss": "quantile", "quantile": 0.8},
    "poisson": {"loss": "poisson"},
    "tweedie": {"loss": "tweedie", "power": 1.3},
    "gamma": {"loss": "tweedie", "power": 2},
}


def booster(name, **parameters):
    given = {key: value for key, value in LOSSES[name].items() if key != "n_classes"}
    kind = jitree.BoostedTreesRegressor if given else jitree.BoostedTreesClassifier
    return kind(**{"random_state": 0} | given | parameters)


def targets(name, signal, rng):
    signal = (signal - signal.mean()) / signal.std()
    if n_classes := LOSSES[name].get("n_classes"):
        return signal.argsort().argsort() * n_classes // len(signal)
    if name in ("poisson", "tweedie"):
        return rng.poisson(3 * np.exp(signal)) * 1.0
    return 40 * np.exp(signal) if name == "gamma" else 100 + 7 * signal


def level_of(name):
    return {"absolute": 0.5, "quantile": 0.8}.get(name)


def power_of(name):
    return 1 if name == "poisson" else LOSSES[name].get("power")


def row_losses(name, margins, y):
    """Margins are shaped (rows, margins). Terms in y alone are left out."""
    f, p = margins[:, 0], power_of(name)
    if name == "four classes":
        return logsumexp(margins, axis=1) - margins[np.arange(len(y)), y.astype(int)]
    if name == "two classes":
        return np.logaddexp(0, f) - y * f
    if level := level_of(name):
        return np.maximum(level * (y - f), (level - 1) * (y - f))
    if p:
        return (f if p == 2 else np.exp((2 - p) * f) / (2 - p)) - y * (f if p == 1 else np.exp((1 - p) * f) / (1 - p))
    return (f - y) ** 2 / 2


def derivatives(name, margins, y):
    y, p = y[:, None], power_of(name)
    if "classes" in name:
        chances = expit(margins) if name == "two classes" else softmax(margins, axis=1)
        return chances - (y if name == "two classes" else y == np.arange(4)), chances * (1 - chances)
    if p:
        rising, falling = np.exp((2 - p) * margins), y * np.exp((1 - p) * margins)
        return rising - falling, (2 - p) * rising + (p - 1) * falling
    errors, level = margins - y, level_of(name)
    if level:
        errors = np.where(abs(errors) < 1e-11, 0, (errors > 0) - level)
    return errors, np.ones_like(errors)


def gain(g, h, left, l2):
    return (
        g[left].sum() ** 2 / (h[left].sum() + l2)
        + g[~left].sum() ** 2 / (h[~left].sum() + l2)
        - g.sum() ** 2 / (h.sum() + l2)
    )


def sides(column, g, h):
    """Every set of rows that a test on this column may send left."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        ratios = (np.bincount(codes + 1, g) / np.maximum(np.bincount(codes + 1, h), 1e-300))[codes + 1]
        return [ratios <= limit for limit in np.unique(ratios)]
    values = column.to_numpy()
    gaps = np.isnan(values)
    return [(values <= cut) | (gaps & with_gaps) for cut in np.unique(values[~gaps]) for with_gaps in (False, True)]


def charged(column, raw, variance):
    """Subsets pay for each category beyond two."""
    is_searched = isinstance(column.dtype, pd.CategoricalDtype) and len(column.cat.categories) > 2
    return max(raw - is_searched * 0.7 * variance * max(column.nunique(dropna=False) - 2, 0), raw / 1000)


def best_gain(X, g, h, l2, fewest, variance):
    best = 0.0
    for _, column in X.items():
        allowed = [left for left in sides(column, g, h) if fewest <= left.sum() <= len(g) - fewest]
        best = max(best, charged(column, max((gain(g, h, left, l2) for left in allowed), default=0.0), variance))
    return best


def quantile_step(residuals, weights, level):
    """Of the steps with the least loss, the shortest."""
    steps = np.append(residuals, 0.0)
    errors = residuals - steps[:, None]
    losses = np.maximum(level * errors, (level - 1) * errors) @ weights
    return min(steps[losses <= losses.min() * (1 + 1e-11)], key=abs)
