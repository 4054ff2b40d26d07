"""Dated tables as `read_csv` leaves them: what calendar features gain, beside CatBoost with hand-made parts."""

import json
import time
import warnings

import numpy as np
import pandas as pd

import jitree
from benchmarks.common import arguments, geometric_mean, print_table

DATE_COLUMNS = {"metro_traffic": "date_time", "air_quality": "time", "occupancy": "date"}
MOST_ROWS = 24_000
MODELS = {
    "boosted": ("BoostedTrees", {}),
    "forest": ("RandomForest", {}),
    "depth 4": ("DecisionTree", {"max_depth": 4}),
}


def dated_table(folder, name, most_rows):
    """Return the latest rows as (X, y), in time order, and whether y holds classes."""
    about = json.loads((folder / "more" / "datasets.json").read_bytes())[name]
    X = pd.read_csv(folder / "more" / f"{name}.csv.gz")[-most_rows:]
    return X, X.pop(about["target"]).to_numpy(), about["task"] == "classification"


def error_and_seconds(model, X, y, classifies):
    """Fit on the first three quarters. Return the Brier score or root mean squared error on the rest, and the time."""
    n_training = len(y) * 3 // 4
    start = time.perf_counter()
    model.fit(X[:n_training], y[:n_training])
    took = time.perf_counter() - start
    if classifies:
        return 2 * np.mean((model.predict_proba(X[n_training:])[:, 1] - y[n_training:]) ** 2), took
    return np.sqrt(np.mean((model.predict(X[n_training:]) - y[n_training:]) ** 2)), took


def catboost_result(X, y, classifies, date_column):
    from catboost import CatBoostClassifier, CatBoostRegressor

    dates = pd.to_datetime(X[date_column]).dt
    by_hand = X.drop(columns=date_column).assign(
        hour=dates.hour + dates.minute / 60,
        weekday=dates.day_of_week,
        day=dates.day,
        day_of_year=dates.day_of_year,
        year=dates.year,
    )
    words = by_hand.select_dtypes(exclude="number").columns.tolist()
    kind = CatBoostClassifier if classifies else CatBoostRegressor
    return error_and_seconds(kind(cat_features=words, verbose=0, allow_writing_files=False), by_hand, y, classifies)


def measure(folder, name, is_shuffled, most_rows):
    X, y, classifies = dated_table(folder, name, most_rows)
    if is_shuffled:
        order = np.random.default_rng(0).permutation(len(y))
        X = X.iloc[order]
        y = y[order]
    results = {}
    row = {"table": name}
    for label, (family, parameters) in MODELS.items():
        kind = getattr(jitree, family + ("Classifier" if classifies else "Regressor"))
        as_instant = kind(column_types={DATE_COLUMNS[name]: "instant"}, random_state=0, verbose=0, **parameters)
        instant_error, _ = error_and_seconds(as_instant, X, y, classifies)
        results[label] = error_and_seconds(kind(random_state=0, verbose=0, **parameters), X, y, classifies)
        row[f"{label} / as an instant"] = results[label][0] / instant_error
    error, took = results["boosted"]
    peer_error, peer_took = catboost_result(X, y, classifies, DATE_COLUMNS[name])
    return row | {"boosted / CatBoost": error / peer_error, "its fit / CatBoost's": took / peer_took}


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    warnings.simplefilter("ignore", jitree.DataWarning)  # Later rows bring new categories.
    for is_shuffled in (False, True) if options.data else ():
        rows = [measure(options.data, name, is_shuffled, 3000 if options.quick else MOST_ROWS) for name in DATE_COLUMNS]
        means = {key: geometric_mean(row[key] for row in rows) for key in list(rows[0])[1:]}
        print("A random quarter" if is_shuffled else "The last quarter", end="\n\n")
        print_table([*rows, {"table": "geometric mean"} | means])
