"""Brier score or RMSE of boosted trees beside CatBoost, LightGBM and XGBoost, all at their defaults."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import jitree
from benchmarks.accuracy import answers, load
from benchmarks.common import arguments, clean_names, geometric_mean, print_table

LARGE = 10_000  # rows. A larger table is tested on one fifth, and a smaller on each of five
MANY_CLASSES = 15  # so is a table with more: CatBoost takes a quarter of an hour for each fit on soybean
NEAR_ZERO = 0.002  # ratios of smaller Brier scores mean nothing


def text_columns(frame):
    return [name for name, column in frame.items() if not pd.api.types.is_numeric_dtype(column)]


def as_categories(frame):
    """As LightGBM and XGBoost need it: typed categories, and plain names."""
    return frame.astype(dict.fromkeys(text_columns(frame), "category")).set_axis(range(frame.shape[1]), axis=1)


def ours(frame, classifies, kinds=(jitree.BoostedTreesRegressor, jitree.BoostedTreesClassifier)):
    return kinds[classifies](random_state=0), frame


def catboost(frame, classifies):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind, text = CatBoostClassifier if classifies else CatBoostRegressor, text_columns(frame)
    return kind(cat_features=text, verbose=0, allow_writing_files=False), frame.fillna(dict.fromkeys(text, ""))


def lightgbm(frame, classifies):
    from lightgbm import LGBMClassifier, LGBMRegressor

    return (LGBMClassifier if classifies else LGBMRegressor)(verbose=-1), as_categories(frame)


def xgboost(frame, classifies):
    from xgboost import XGBClassifier, XGBRegressor

    return (XGBClassifier if classifies else XGBRegressor)(enable_categorical=True), as_categories(frame)


METHODS = {
    "CatBoost": catboost,
    "jitree": ours,
    "LightGBM": lightgbm,
    "XGBoost": xgboost,
    "forest": partial(ours, kinds=(jitree.RandomForestRegressor, jitree.RandomForestClassifier)),
}


def trial(method, frame, y, n_classes):
    """The error on the rows that were held out."""
    model, frame = method(frame, n_classes > 0)
    truth, losses = np.eye(n_classes)[y] if n_classes else y[:, None], []
    is_slow = len(y) > LARGE or n_classes > MANY_CLASSES
    for train, test in list(KFold(5).split(y))[: 1 if is_slow else 5]:
        seen, codes = np.unique(y[train], return_inverse=True)  # XGBoost needs classes with no gap
        model.fit(frame.iloc[train], codes if n_classes else y[train])
        found = np.zeros_like(truth[test])
        found[:, seen if n_classes else 0] = answers(model, frame.iloc[test], n_classes and len(seen))
        losses.extend(((found - truth[test]) ** 2).sum(axis=1))
    return float(np.mean(losses) ** (1 if n_classes else 0.5))


def main():
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", help="the names of the tables to run")
    options = parser.parse_args()
    if options.data is None:
        parser.error("this benchmark needs the data folder")
    warnings.simplefilter("ignore", jitree.DataWarning)  # every fold has categories that its training rows lack
    rows, others = [], list(METHODS)[1:]
    for name in options.only or clean_names(options.data)[: 2 if options.quick else None]:
        table = load(options.data, name, 100 if options.quick else None)
        errors = [trial(method, *table) for method in METHODS.values()]
        row = {"set": name, "rows": len(table[1]), "CatBoost's error": errors[0]}
        row |= {other: error / errors[0] for other, error in zip(others, errors[1:], strict=True)}
        rows.append(row)
        print_table(rows[-1:])
    counted = [row for row in rows if row["CatBoost's error"] > NEAR_ZERO]
    means = {name: geometric_mean(row[name] for row in counted) for name in others}
    print_table([*rows, {"set": "geometric mean"} | means])


if __name__ == "__main__":
    main()
