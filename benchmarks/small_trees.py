"""Trees that look ahead: at depth 4 beside greedy CART, and at depth 3 beside the exact solver pycontree."""

import warnings
from functools import partial

import numpy as np
from sklearn.model_selection import KFold

import jitree
from benchmarks.accuracy import load
from benchmarks.common import (
    arguments,
    coded,
    geometric_mean,
    in_new_process,
    in_turn,
    peak_megabytes,
    print_table,
    real_names,
    seconds,
)
from benchmarks.workloads import load as load_workload

LARGE, NEAR_ZERO = 5000, 0.002
EXACT = ["spambase", "satellite", "dry_bean", "letter"]  # tables of numbers alone
SECONDS_FOR_EXACT = 30


def tree(n_classes, depth, lookahead):
    kind = jitree.DecisionTreeClassifier if n_classes else jitree.DecisionTreeRegressor
    return kind(max_depth=depth, lookahead=lookahead, random_state=0)


def error(model, X, y, n_classes):
    """The share of wrong classes, or the mean squared error."""
    return float(np.mean(model.predict(X) != y if n_classes else (model.predict(X) - y) ** 2))


def beside_greedy(name, X, y, n_classes):
    models, errors = [tree(n_classes, 4, lookahead) for lookahead in (False, True)], []
    for train, test in list(KFold(5).split(y))[: 1 if len(y) > 60_000 else 5]:
        fits = [partial(model.fit, X.iloc[train], y[train]) for model in models]
        errors.append([error(fit(), X.iloc[test], y[test], n_classes) for fit in fits])
    (greedy, ours), times = np.mean(errors, axis=0).tolist(), in_turn(fits, 1 if len(y) > 60_000 else 3).tolist()
    row = {"table": name, "rows": len(y), "greedy error": greedy, "error / greedy": ours / greedy}
    return row | {"fit, s": times[1], "time / greedy": times[1] / times[0]}


def beside_exact(name, X, y, n_classes):
    """pycontree minimises the training error rate itself, and stops at a time limit with its best tree so far."""
    from pycontree import ConTree

    X, n_tested = coded(X).astype(np.float64), len(y) // 5
    models = {"greedy": tree(n_classes, 3, False), "lookahead": tree(n_classes, 3, True)}
    for title, model in (models | {"pycontree": ConTree(max_depth=3, time_limit=SECONDS_FOR_EXACT)}).items():
        spent = seconds(partial(model.fit, X[n_tested:], y[n_tested:]), 1 if title == "pycontree" else 3)
        row = {"table": name, "tree": title, "training error": error(model, X[n_tested:], y[n_tested:], n_classes)}
        yield row | {"test accuracy": 1 - error(model, X[:n_tested], y[:n_tested], n_classes), "fit, s": spent}


def growth(scale):
    work = load_workload("friedman", scale=scale)
    tree(0, 4, True).fit(work.X[:5000], work.y[:5000])  # loads the code
    _, spent, megabytes = peak_megabytes(partial(tree(0, 4, True).fit, work.X, work.y))
    return {"rows": len(work.y), "fit, s": spent, "peak MB": megabytes}


def main():
    parser = arguments(__doc__)
    if (options := parser.parse_args()).data is None:
        parser.error("this benchmark needs the data folder")
    warnings.simplefilter("ignore", jitree.DataWarning)  # every fold has categories that its training rows lack
    tables = {name: load(options.data, name, 300 if options.quick else None) for name in real_names(options.data)}
    rows = [beside_greedy(name, *table) for name, table in tables.items()]
    for title, is_large in ("large", True), ("small", False):
        own = [row for row in rows if (row["rows"] > LARGE) == is_large]
        counted = [row for row in own if row["greedy error"] * row["error / greedy"] > NEAR_ZERO]
        means = {name: geometric_mean(row[name] for row in counted) for name in ("error / greedy", "time / greedy")}
        print_table([*own, {"table": f"geometric mean, {title}"} | means])
    scales = (0.01,) if options.quick else (1, 4)
    growth(scales[0])  # compiles the kernels of large tables here, where the compiler's memory is not counted
    print_table([in_new_process(growth, scale) for scale in scales])
    print_table([row for name in EXACT for row in beside_exact(name, *tables[name])])


if __name__ == "__main__":
    main()
