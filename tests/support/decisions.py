"""Tables on which an error rate, or rows taken to be independent, mislead."""

import numpy as np
import pandas as pd
from scipy.special import expit


def loans(n_rows=6000, seed=0, base=-3.3):
    """About 5% default. The rate drives that, the grade follows the rate, and the rest is noise."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=n_rows)
    X = pd.DataFrame(
        {"rate": (12 + 4 * risk).round(1), "grade": np.digitize(risk + rng.normal(size=n_rows), [-1, 0, 1])}
    )
    X = X.assign(**{f"noise {number}": rng.normal(size=n_rows).round(2) for number in range(5)})
    X["purpose"] = rng.choice(["car", "house", "study", "travel"], n_rows)
    return X, np.where(rng.random(n_rows) < expit(base + risk), "default", "paid")


def customers(n_customers=500, seed=0):
    """Four near-copies of each, in no order; and whose each row is."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_customers, 5))
    y, owners = X[:, 0] + 0.8 * rng.normal(size=n_customers) > 0, rng.permutation(np.arange(4 * n_customers) // 4)
    return X[owners] + 0.01 * rng.normal(size=(len(owners), 5)), y[owners], np.char.add("c", owners.astype(str))


def uneven_noise(n_rows, seed=0):
    """Column 1 says nothing about the target's mean, and everything about its spread."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 10 * X[:, 0] + (0.2 + 3 * X[:, 1]) * rng.normal(size=n_rows)
