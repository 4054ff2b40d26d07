"""A table on which a model's answers for its own rows are far better than those for new ones."""

import numpy as np
import pandas as pd


def noisy(n_rows, seed=0):
    """Return standard normal columns a to e, and y = a + N(0, 1)."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    return X, X["a"].to_numpy() + rng.normal(size=n_rows)
