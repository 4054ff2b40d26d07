"""A motor insurer's policies, and boosted trees of each loss and with an offset, fitted on them."""

from functools import cache

import numpy as np
import pandas as pd

import jitree

OFFSET = "log years"


def policies(n_rows, seed=0):
    """Return the policies, their counts of claims, and the counts that were to be expected."""
    rng = np.random.default_rng(seed)
    zones = rng.integers(0, 20, n_rows)
    X = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, n_rows),
            "zone": np.char.add("zone ", zones.astype(str)).astype(object),
            OFFSET: np.log(rng.uniform(0.05, 3, n_rows)),
            "power": rng.normal(size=n_rows),
        }
    )
    rate = 0.3 * np.exp(np.exp((25 - X["age"]) / 10) / 2 + np.sin(zones) / 2 + 0.3 * X["power"])
    expected = (rate * np.exp(X[OFFSET])).to_numpy()
    return X, rng.poisson(expected).astype(float), expected


def poisson_derivatives(y, margin):
    return np.exp(margin) - y, np.exp(margin)


KINDS = {
    "huber": {"loss": "huber"},
    "gamma": {"loss": "gamma"},
    "shares with an offset": {"loss": "log_loss", "offset": OFFSET},
    "counts with an offset": {"loss": "poisson", "offset": OFFSET},
    "function with an offset": {"loss": poisson_derivatives, "offset": OFFSET},
    "classes with an offset": {"offset": OFFSET},
    "one level": {"loss": "quantile", "quantile": [0.8]},
    "close levels": {"loss": "quantile", "quantile": [0.6, 0.61, 0.62]},
    "many levels with an offset": {"loss": "quantile", "quantile": np.arange(1, 12) / 12, "offset": OFFSET},
}


def problem(kind, n_rows=200, seed=0):
    X, counts, expected = policies(n_rows, seed)
    if kind.startswith("classes"):
        return X, counts > 0
    if kind.startswith("shares"):
        return X, counts / (counts + 1)
    return X, counts if "counts" in kind or "function" in kind else counts + expected


@cache
def fitted(kind):
    options = KINDS[kind]
    estimator = jitree.BoostedTreesRegressor if "loss" in options else jitree.BoostedTreesClassifier
    return estimator(n_estimators=5, learning_rate=0.5, random_state=0, **options).fit(*problem(kind))
