"""One small fitted model of each kind, on a table with categories and missing values."""

from functools import cache

import numpy as np
import pandas as pd

import jitree

TREES = {
    "tree of classes": ("DecisionTreeClassifier", {}),
    "pruned tree": ("DecisionTreeRegressor", {"ccp_alpha": 0.01}),
    "id3": ("ID3Classifier", {}),
    "c45": ("C45Classifier", {}),
    "oblique tree": ("ObliqueTreeClassifier", {}),
    "surrogates": ("DecisionTreeRegressor", {"missing": "surrogate"}),
}
FORESTS = {
    "forest": ("RandomForestRegressor", {"quantiles": True}),
    "forest of classes": ("RandomForestClassifier", {"class_weight": "balanced_subsample"}),
    "one against the rest": ("RandomForestClassifier", {"categorical_split": "one_vs_rest", "max_samples": 0.6}),
    "votes": ("RandomForestClassifier", {"voting": "hard", "min_samples_leaf": 5}),
    "id3 forest": ("RandomForestClassifier", {"algorithm": "id3"}),
    "c45 votes": ("RandomForestClassifier", {"algorithm": "c45", "voting": "hard"}),
    "extra trees": ("ExtraTreesRegressor", {"bootstrap": True, "quantiles": True, "ccp_alpha": 0.001}),
    "oblique forest": ("ObliqueForestRegressor", {"quantiles": True}),
    "forest with surrogates": ("RandomForestClassifier", {"missing": "surrogate"}),
    "binned": ("RandomForestRegressor", {"max_bins": 8, "quantiles": True}),
}
BOOSTED = {
    "boosted classes": ("BoostedTreesClassifier", {"n_estimators": 12}),
    "vector leaves": ("BoostedTreesClassifier", {"style": "deep", "n_estimators": 12}),
    "boosted means": ("BoostedTreesRegressor", {"n_estimators": 30}),
}
MODELS = TREES | FORESTS | BOOSTED


def messy_table(n_rows=400, seed=0):
    """Only the first two columns matter."""
    rng = np.random.default_rng(seed)
    size, colour = rng.normal(size=n_rows), rng.choice(["red", "green", "blue", "grey"], n_rows)
    y = size + 2 * np.isin(colour, ["red", "grey"]) - 1 + rng.normal(size=n_rows) / 3
    X = pd.DataFrame({"size": size, "colour": colour, "id": rng.permutation(n_rows), "flag": rng.random(n_rows) < 0.5})
    X[["size", "colour"]] = X[["size", "colour"]].mask(rng.random((n_rows, 2)) < 0.08)
    return X.assign(constant=1.0), y


@cache
def fit(name):
    X, y = messy_table()
    kind, parameters = MODELS[name]
    if "Classifier" in kind:
        y = np.array(["low", "middle", "high"])[np.digitize(y, [-0.7, 0.7])]
    if name in FORESTS:
        parameters = parameters | {"n_estimators": 30, "oob_score": True}
    return getattr(jitree, kind)(random_state=0, **parameters).fit(X, y), X, y
