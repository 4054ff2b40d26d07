"""A table in which some users like some items, whatever either does on average."""

from functools import cache

import numpy as np
import pandas as pd

import jitree

N_IDS = 100


def ratings(n_rows=3000, seed=0, pair_effect=2.0, gaps=0.03):
    """Return the table and a score. Most rows have one of 300 usual pairs, and the others have any."""
    fixed = np.random.default_rng(0)
    usual = fixed.integers(N_IDS, size=(300, 2))
    liking = pair_effect * fixed.normal(size=(N_IDS, N_IDS))
    rng = np.random.default_rng(seed + 1)
    is_usual = rng.random((n_rows, 1)) < 0.8
    user, item = np.where(is_usual, rng.choice(usual, n_rows), rng.integers(N_IDS, size=(n_rows, 2))).T
    X = pd.DataFrame({"price": rng.normal(size=n_rows), "user": [f"u{n}" for n in user], "item": pd.Categorical(item)})
    score = liking[user, item] - X["price"] + user % 2 + rng.normal(size=n_rows) / 2
    return X.mask(rng.random(X.shape) < gaps), score.to_numpy()


def new_rows():
    """Return rows with usual and new pairs, many gaps, and ids that training lacked."""
    X, _ = ratings(200, seed=1, gaps=0.15)
    return X.assign(
        user=X["user"].mask(X.index % 11 == 0, "nobody"), item=X["item"].astype(float).mask(X.index % 13 == 0, -7)
    )


@cache
def paired(n_classes=0):
    """Return a small booster that has the pair of user and item."""
    X, score = ratings()
    kind = jitree.BoostedTreesClassifier if n_classes else jitree.BoostedTreesRegressor
    y = pd.qcut(score, n_classes, labels=False) if n_classes else score
    return kind(n_estimators=8, max_leaf_nodes=8, category_pairs=[("user", "item")], random_state=0).fit(X, y)
