"""Conformal intervals' coverage and width on the regression tables, and what calibration adds to one row's time."""

import warnings
from functools import partial

import numpy as np
from sklearn.model_selection import KFold

import jitree
from benchmarks.accuracy import load
from benchmarks.common import arguments, in_turn, print_table, real_names

COVERAGES = (0.8, 0.9)
HELD = 0.25  # of the training rows, to calibrate a model that has no bags


def calibrated(family, X, y):
    """The model, and its absolute errors on the rows that calibrated it."""
    if family == "forest":
        forest = jitree.RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
        return jitree.calibrate(forest, X, y, oob=True), np.abs(forest.oob_prediction_ - y)
    n_held = int(HELD * len(y))
    model = jitree.BoostedTreesRegressor(learning_rate=0.1, random_state=0).fit(X[n_held:], y[n_held:])
    return jitree.calibrate(model, X[:n_held], y[:n_held]), np.abs(model.predict(X[:n_held]) - y[:n_held])


def interval_row(name, family, X, y):
    """Widths are beside those of plain conformal intervals, which are the same for every row."""
    figures = []
    for train, test in KFold(5).split(y):
        model, errors = calibrated(family, X.iloc[train], y[train])
        ends = [model.predict_interval(X.iloc[test], coverage).T for coverage in COVERAGES]
        covered = [100 * np.mean((low <= y[test]) & (y[test] <= high)) for low, high in ends]
        figures.append([*covered, np.mean(ends[1][1] - ends[1][0]) / 2 / np.quantile(errors, COVERAGES[1])])
    headings = "80% covers", "90% covers", "its width / a constant one"
    return {"table": name, "model": family} | dict(zip(headings, np.mean(figures, axis=0).tolist(), strict=True))


def one_row_costs(X, y):
    row, half = X.iloc[0].to_dict(), len(y) // 2

    def score(model):
        for _ in range(500):
            model.predict_one(row)

    tree = jitree.DecisionTreeClassifier(max_depth=8)
    for model in tree, jitree.RandomForestClassifier(), jitree.BoostedTreesClassifier():
        model.set_params(random_state=0).fit(X[:half], y[:half])
        methods = "sigmoid", "isotonic"
        others = [jitree.calibrate(model, X[half:], y[half:], method=method, threshold="f1") for method in methods]
        plain, *times = in_turn([partial(score, each) for each in (model, *others)], 25)
        ratios = {f"{method} / plain": time / plain for method, time in zip(methods, times, strict=True)}
        yield {"model": type(model).__name__, "one row, µs": plain * 2000} | ratios


def main():
    parser = arguments(__doc__)
    if (options := parser.parse_args()).data is None:
        parser.error("this benchmark needs the data folder")
    warnings.simplefilter("ignore", jitree.DataWarning)  # every fold has categories that its training rows lack
    tables = {name: load(options.data, name, 400 if options.quick else 20_000) for name in real_names(options.data)}
    print_table(list(one_row_costs(*tables["adult"][:2])))
    regressions = {name: table[:2] for name, table in tables.items() if not table[2]}
    print_table(
        [interval_row(name, own, *table) for name, table in regressions.items() for own in ("forest", "boosted")]
    )


if __name__ == "__main__":
    main()
