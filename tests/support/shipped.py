"""An awkward table and a model of each kind fitted on it, for the tests of files and exports."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.base import is_classifier

import jitree
from jitree.model.stages import Offset
from tests.support.everyone import inside

SIZES = pd.CategoricalDtype(["small", "medium", "large", "huge"], ordered=True)
WORDS = ["O'Hara", 'say "no"', "back\\slash", "纹理", "NULL", "a;--", "plain"]
KINDS = {
    "tree": ("DecisionTreeClassifier", {}),
    "regression tree": ("DecisionTreeRegressor", {"min_samples_leaf": 2}),
    "median tree": ("DecisionTreeRegressor", {"criterion": "absolute_error", "max_leaf_nodes": 20}),
    "cross-validated tree": ("ExtraTreeRegressor", {"pruning": "cost_complexity", "cv": 3}),
    "pruned tree": ("DecisionTreeClassifier", {"pruning": "reduced_error", "categorical_split": "one_vs_rest"}),
    "surrogate tree": ("DecisionTreeClassifier", {"missing": "surrogate"}),
    "extra tree": ("ExtraTreeClassifier", {}),
    "id3": ("ID3Classifier", {}),
    "c45": ("C45Classifier", {}),
    "oblique tree": ("ObliqueTreeClassifier", {}),
    "oblique regression tree": ("ObliqueTreeRegressor", {"max_depth": 4}),
    "forest": ("RandomForestClassifier", {"oob_score": True, "class_weight": {"it's": 2.0}, "min_samples_leaf": 2}),
    "voting forest": ("ExtraTreesClassifier", {"voting": "hard", "min_samples_leaf": 3}),
    "c45 forest": ("RandomForestClassifier", {"algorithm": "c45"}),
    "quantile forest": ("RandomForestRegressor", {"quantiles": True, "min_samples_leaf": 3}),
    "extra trees": ("ExtraTreesRegressor", {"min_samples_leaf": 3}),
    "oblique forest": ("ObliqueForestClassifier", {"min_samples_leaf": 3}),
    "oblique regression forest": ("ObliqueForestRegressor", {"max_depth": 3}),
    "two outputs": ("RandomForestClassifier", {"min_samples_leaf": 3}),
    "imported": ("RandomForestRegressor", {"min_samples_leaf": 3}),
    "boosted classes": ("BoostedTreesClassifier", {"n_estimators": 4, "max_leaf_nodes": 9, "class_weight": "balanced"}),
    "boosted odds": ("BoostedTreesClassifier", {"learning_rate": 0.8}),
    "boosted means": ("BoostedTreesRegressor", {"n_estimators": 8, "max_leaf_nodes": 12}),
    "boosted counts": ("BoostedTreesRegressor", {"n_estimators": 6, "loss": "tweedie", "power": 1.2}),
    "grouped forest": ("RandomForestClassifier", {"replace": False, "class_weight": "balanced"}),
}
# Each is one of those kinds, with two classes if its name says so, and then calibrated.
CALIBRATIONS = {
    "calibrated two-class forest": ("forest", {"threshold": "f1"}),
    "calibrated votes": ("voting forest", {"method": "isotonic", "threshold": {"low": 3}}),
    "calibrated two-class tree": ("pruned tree", {"method": "isotonic", "threshold": 0.4, "positive_class": "low"}),
    "calibrated boosted classes": ("boosted classes", {}),
    "calibrated two-class boosting": ("boosted odds", {"method": "isotonic"}),
    "calibrated costs": ("boosted classes", {"method": None, "threshold": "balanced_accuracy"}),
    "calibrated intervals": ("quantile forest", {}),
}
KINDS |= {kind: KINDS[plain] for kind, (plain, _) in CALIBRATIONS.items()}
KINDS["boosted vector leaves"] = ("BoostedTreesClassifier", {"style": "deep", "n_estimators": 5, "max_leaf_nodes": 9})
EXTREMES = [
    [-np.inf, -1e300, 3, 1e300, np.inf, np.nan],
    [7, np.nan],
    [0.1, np.nextafter(0.1, 1), 1e-9, 2e-9, 1_700_000_000, 1_700_000_001],
]
NUMBERS = ["it's", 'a "b"', "count"]


def awkward(n_rows=150, seed=0, gaps=0.08):
    """Every kind of column, with gaps, and a score that depends on them all."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "it's": rng.normal(size=n_rows),
            'a "b"': rng.integers(-40, 40, n_rows) * 0.1,
            "count": pd.array(rng.integers(0, 6, n_rows), "Int64"),
            "select": rng.choice(WORDS, n_rows),
            "flag": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "size": pd.Categorical.from_codes(rng.integers(0, 4, n_rows), dtype=SIZES),
            "grade": pd.Categorical(rng.choice([10, 20, 35], n_rows)),
            "when": pd.Timestamp("2024-02-27") + pd.to_timedelta(rng.integers(0, 200, n_rows) * 2501, "s"),
        }
    )
    score = (
        X["it's"] + X['a "b"'] / 3 + X["count"] / 3 + X["select"].isin(WORDS[::2]) * 2 + X["flag"] + X["size"].cat.codes
    ).to_numpy(float)
    score = score + (X["grade"] == 20) * 2 + (X["when"].dt.day == 29) * 2 + rng.normal(size=n_rows) / 2
    return X.mask(rng.random(X.shape) < gaps), score.to_numpy()


def table_for(kind, n_rows=150, seed=0):
    X, score = awkward(n_rows, seed)
    return X[NUMBERS].astype(float) if kind == "imported" else X, score


@cache
def fitted(kind, n_rows=150, dates=True):
    name, options = KINDS[kind]
    if name.startswith(("RandomForest", "ExtraTrees", "ObliqueForest")):
        options = options | {"n_estimators": 4}
    model = getattr(ensemble if kind == "imported" else jitree, name)(random_state=0, **options)
    X, y = _problem(kind, n_rows, 0, dates)
    groups = {"groups": np.arange(n_rows) % 25} if kind == "grouped forest" else {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # so few trees leave rows never out of bag
        model.fit(X, np.column_stack([y, np.where(y == "low", "no", "yes")]) if kind == "two outputs" else y, **groups)
    if kind in CALIBRATIONS:
        return jitree.calibrate(model, *_problem(kind, n_rows, 2, dates), **CALIBRATIONS[kind][1])
    return jitree.from_sklearn(model) if kind == "imported" else model


def _problem(kind, n_rows, seed, dates):
    X, y = table_for(kind, n_rows, seed)
    if KINDS[kind][0].endswith("Classifier"):
        has_two = kind == "boosted odds" or "two-class" in kind
        y = np.array(["low", "it's", "高"])[np.digitize(y, [5] if has_two else [4, 6])]
    return X if dates else X.drop(columns="when"), np.maximum(y, 0) if kind == "boosted counts" else y


def base_scores(model):
    """Where boosted trees' margins start. Other models have none."""
    offset = inside(model).output.find(Offset)
    return offset.base_scores if offset else ()


def answers(model, X):
    """Probabilities or values, as one array."""
    if not is_classifier(model):
        return model.predict(X)
    probabilities = model.predict_proba(X)
    return np.hstack(probabilities) if isinstance(probabilities, list) else probabilities


def hard_rows(model, n_rows=300):
    """New rows with many gaps, unseen categories, and numbers at and beside the model's thresholds."""
    rng, X = np.random.default_rng(0), awkward(n_rows, seed=1, gaps=0.2)[0]
    X.loc[::11, "select"] = "unseen"
    X["grade"] = X["grade"].astype(float).mask(X.index % 13 == 0, 99)
    for position, name in enumerate(NUMBERS):
        cuts = np.concatenate([[0.0], *(tree.threshold[tree.feature == position] for tree in inside(model).trees)])
        near = rng.choice(cuts[np.isfinite(cuts)], n_rows)
        near = np.nextafter(near, near + rng.integers(-1, 2, n_rows))
        X[name] = X[name].astype(float).mask(rng.random(n_rows) < 0.5, near)
    return X[model.feature_names_in_]
