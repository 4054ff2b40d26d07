"""Tables with dates or free text as `read_csv` leaves them, beside skrub's pipeline and CatBoost with some help."""

import json
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import jitree
from benchmarks.common import arguments, geometric_mean, print_table

MOST_ROWS = 24_000
MODELS = {
    "boosted": ("BoostedTrees", {}),
    "forest": ("RandomForest", {}),
    "depth 4": ("DecisionTree", {"max_depth": 4}),
}


class RawTable(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    classifies: bool
    dates: list
    text: list

    def shuffled(self):
        order = np.random.default_rng(0).permutation(len(self.y))
        return self._replace(X=self.X.iloc[order], y=self.y[order])


def raw_tables(folder, most_rows):
    """Return the last rows of each table, by name. The dated ones are in time order, and the others are shuffled."""
    tables = {}
    for name, about in json.loads((folder / "more" / "datasets.json").read_bytes()).items():
        if "dates" in about:
            X = pd.read_csv(folder / "more" / about["file"])[-most_rows:]
            y = X.pop(about["target"]).to_numpy()
            tables[name] = RawTable(X, y, about["task"] == "classification", about["dates"], about["text"])
    return tables


def error_and_seconds(model, table):
    """Fit on the first three quarters. Return the Brier score or root mean squared error on the rest, and the time."""
    X, y = table[:2]
    n_training = len(y) * 3 // 4
    start = time.perf_counter()
    model.fit(X[:n_training], y[:n_training])
    took = time.perf_counter() - start
    if table.classifies:
        errors = model.predict_proba(X[n_training:]) - (y[n_training:, None] == model.classes_)
        return np.mean(np.sum(errors**2, axis=1)), took
    return np.sqrt(np.mean((model.predict(X[n_training:]) - y[n_training:]) ** 2)), took


def skrub_result(table):
    from skrub import tabular_pipeline

    return error_and_seconds(tabular_pipeline("classifier" if table.classifies else "regressor"), table)


def catboost_result(table):
    """CatBoost gets calendar parts that are made by hand, and is told which columns are text or categories."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    X = table.X.drop(columns=table.dates)
    for name in table.dates:
        dates = pd.to_datetime(table.X[name]).dt
        hours = dates.hour + dates.minute / 60
        X = X.assign(hour=hours, weekday=dates.day_of_week, day=dates.day, season=dates.day_of_year, year=dates.year)
    strings = X.select_dtypes(exclude="number").columns.tolist()
    X[strings] = X[strings].fillna("")
    kind = CatBoostClassifier if table.classifies else CatBoostRegressor
    categories = [name for name in strings if name not in table.text]
    model = kind(cat_features=categories, text_features=table.text or None, verbose=0, allow_writing_files=False)
    return error_and_seconds(model, table._replace(X=X))


def our_result(table, family="BoostedTrees", **parameters):
    kind = getattr(jitree, family + ("Classifier" if table.classifies else "Regressor"))
    return error_and_seconds(kind(random_state=0, verbose=0, **parameters), table)


def beside_peers(table):
    our_result(table._replace(X=table.X[:1000], y=table.y[:1000]))  # This loads the kernels.
    error, took = our_result(table)
    skrub_error, skrub_took = skrub_result(table)
    catboost_error, _ = catboost_result(table)
    return {
        "error": error,
        "/ skrub's": error / skrub_error,
        "/ CatBoost's": error / catboost_error,
        "fit, s": took,
        "fit / skrub's": took / skrub_took,
    }


def beside_plain_reading(table):
    """Return each model's error, over that with the dates as instants and the texts as categories."""
    plain = dict.fromkeys(table.dates, "instant") | dict.fromkeys(table.text, "category")
    ratios = {}
    for label, (family, parameters) in MODELS.items():
        plain_error, _ = our_result(table, family, column_types=plain, **parameters)
        ratios[label] = our_result(table, family, **parameters)[0] / plain_error
    return ratios


def print_for_each(title, measure, tables):
    rows = [{"table": name} | measure(table) for name, table in tables.items()]
    means = {key: geometric_mean(row[key] for row in rows) for key in rows[0] if key not in ("table", "error")}
    print(title, end="\n\n")
    print_table([*rows, {"table": "geometric mean"} | means])


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    warnings.simplefilter("ignore")  # Later rows bring new categories.
    if options.data:
        tables = raw_tables(options.data, 1000 if options.quick else MOST_ROWS)
        print_for_each("The default booster, on the last quarter", beside_peers, tables)
        print_for_each("Error over that of instants and categories, on the last quarter", beside_plain_reading, tables)
        shuffled = {name: table.shuffled() for name, table in tables.items() if table.dates}
        print_for_each("The same, on a random quarter", beside_plain_reading, shuffled)
