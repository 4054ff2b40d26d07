"""Five-fold Brier score or RMSE of default and tuned forests, beside scikit-learn's and YDF's default forests."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.model_selection import KFold

import jitree
from benchmarks.common import arguments, coded, geometric_mean, print_table, real_names, real_table

MOST_ROWS = 20_000


def forest(library, classifies, **options):
    return (library.RandomForestClassifier if classifies else library.RandomForestRegressor)(random_state=0, **options)


def answers(model, X, n_classes):
    """Predictions, or probabilities with a column even for a class that the fold lacked."""
    if not n_classes:
        return model.predict(X)
    shares = np.zeros((len(X), n_classes))
    shares[:, model.classes_] = model.predict_proba(X)
    return shares


def by_sklearn(frame, y, train, test, n_classes):
    X = coded(frame)
    return answers(forest(ensemble, n_classes, n_jobs=-1).fit(X[train], y[train]), X[test], n_classes)


def by_jitree(frame, y, train, test, n_classes):
    return answers(forest(jitree, n_classes).fit(frame.iloc[train], y[train]), frame.iloc[test], n_classes)


def by_tuning(frame, y, train, test, n_classes):
    return answers(jitree.tune(forest(jitree, n_classes), frame.iloc[train], y[train]), frame.iloc[test], n_classes)


def by_ydf(frame, y, train, test, n_classes):
    import ydf

    ydf.verbose(0)
    table = {
        f"x{place}": column.to_numpy() if pd.api.types.is_numeric_dtype(column) else column.fillna("").to_numpy(str)
        for place, (_, column) in enumerate(frame.items())
    }
    task = ydf.Task.CLASSIFICATION if n_classes else ydf.Task.REGRESSION
    learner = ydf.RandomForestLearner(label="y", task=task, compute_oob_performances=False)
    model = learner.train({name: cells[train] for name, cells in table.items()} | {"y": y[train]})
    found = model.predict({name: cells[test] for name, cells in table.items()})
    if not n_classes:
        return found
    shares = np.zeros((len(test), n_classes))
    shares[:, list(map(int, model.label_classes()))] = found if found.ndim == 2 else np.column_stack([1 - found, found])
    return shares


def load(folder, name, most_rows):
    frame, y = real_table(folder, name)
    kept = np.random.default_rng(0).permutation(len(y))[:most_rows]
    frame, y = frame.iloc[kept], y.iloc[kept]
    if pd.api.types.is_numeric_dtype(y):
        return frame, y.to_numpy(np.float64), 0
    codes, labels = pd.factorize(y, sort=True)
    return frame, codes, len(labels)


def cross_validate(method, frame, y, n_classes):
    """The error over all five folds' rows, and the seconds that it took."""
    truth, loss, start = np.eye(n_classes)[y] if n_classes else y, 0.0, time.perf_counter()
    for train, test in KFold(5).split(y):
        loss += ((method(frame, y, train, test, n_classes) - truth[test]) ** 2).sum() / len(y)
    return float(loss if n_classes else np.sqrt(loss)), time.perf_counter() - start


def main():
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", help="the names of the tables to run")
    options = parser.parse_args()
    if options.data is None:
        parser.error("this benchmark needs the data folder")
    warnings.simplefilter("ignore", jitree.DataWarning)  # every fold has categories that its training rows lack
    methods = {"scikit-learn": by_sklearn, "YDF": by_ydf, "jitree": by_jitree, "tuned": by_tuning}
    rows = []
    for name in options.only or real_names(options.data):
        cross_validate(by_tuning, *load(options.data, name, 100))  # compiles
        table = load(options.data, name, 300 if options.quick else MOST_ROWS)
        errors, times = zip(*(cross_validate(method, *table) for method in methods.values()), strict=True)
        ratios = {"jitree / scikit-learn": errors[2] / errors[0], "tuned / better peer": errors[3] / min(errors[:2])}
        ratios["tune time / scikit-learn"] = times[3] / times[0]
        rows.append({"set": name, **dict(zip(methods, errors, strict=True)), **ratios})
    rows.append({"set": "geometric mean"} | {name: geometric_mean(row[name] for row in rows) for name in ratios})
    print_table(rows)


if __name__ == "__main__":
    main()
