"""Boosted 5%, 50% and 95% quantiles beside LightGBM's, at their defaults: coverage, pinball loss and time."""

import time

import numpy as np
from lightgbm import LGBMRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import train_test_split

import jitree
from benchmarks.boosting_accuracy import as_categories
from benchmarks.common import arguments, print_table, real_table

TABLES = ("ames", "california_housing", "diamonds", "king_county")
LEVELS = [0.05, 0.5, 0.95]


def ours(X, y, X_new):
    return jitree.BoostedTreesRegressor(loss="quantile", quantile=LEVELS, random_state=0).fit(X, y).predict(X_new)


def lightgbm(X, y, X_new):
    models = [LGBMRegressor(objective="quantile", alpha=level, verbose=-1).fit(X, y) for level in LEVELS]
    return np.column_stack([model.predict(X_new) for model in models])


def measured(method, X, y):
    """The share of new rows within the outer levels, the share whose levels cross, the mean loss, and the seconds."""
    X_train, X_new, y_train, y_new = train_test_split(X, y.to_numpy(), test_size=0.25, random_state=0)
    start = time.perf_counter()
    quantiles = method(X_train, y_train, X_new)
    seconds = time.perf_counter() - start
    covered = np.mean((quantiles[:, 0] <= y_new) & (y_new <= quantiles[:, -1]))
    crossed = np.mean((np.diff(quantiles) < 0).any(axis=1))
    losses = [mean_pinball_loss(y_new, own, alpha=level) for own, level in zip(quantiles.T, LEVELS, strict=True)]
    return float(covered), float(crossed), float(np.mean(losses)), seconds


def table_row(folder, name, is_quick):
    X, y = real_table(folder, name)
    if is_quick:
        X, y = X[::20], y[::20]
    covered, _, loss, seconds = measured(ours, X, y)
    their_covered, their_crossed, their_loss, their_seconds = measured(lightgbm, as_categories(X), y)
    return {
        "table": name,
        "% covered": 100 * covered,
        "by LightGBM": 100 * their_covered,
        "% crossed in LightGBM": 100 * their_crossed,
        "loss / LightGBM's": loss / their_loss,
        "time / LightGBM's": seconds / their_seconds,
    }


if __name__ == "__main__":
    given = arguments(__doc__).parse_args()
    ours(np.arange(200.0)[:, None], np.arange(200.0), [[0.0]])  # This loads the kernels.
    print_table([table_row(given.data, name, given.quick) for name in TABLES])
