"""The default booster beside CatBoost's on DataFrames: fitting three quarters of a table, and scoring the rest."""

import math
import warnings

import numpy as np
from sklearn.model_selection import train_test_split

import jitree
from benchmarks.accuracy import answers, load
from benchmarks.boosting_accuracy import NEAR_ZERO, catboost, ours
from benchmarks.common import arguments, clean_names, geometric_mean, in_turn, print_table, seconds
from benchmarks.shapes import SHAPES

FEWEST_ROWS = 5000  # of a real table
QUICK_ROWS, QUICK_ROUNDS = 400, 2
FIT, SCORING, ERROR = RATIOS = "fit: CatBoost / ours", "scoring: CatBoost / ours", "error / CatBoost's"


def tables(options):
    """Yield each table's name, frame, targets and number of classes."""
    for name, (n_rows, generate) in SHAPES.items():
        if name in (options.only or SHAPES):
            X, y = generate(QUICK_ROWS if options.quick else math.ceil(n_rows * 4 / 3))
            yield name, X, y, int(y.max()) + 1 if y.dtype.kind == "i" else 0
    for name in clean_names(options.data) if options.data and not options.quick else ():
        if name in (options.only or [name]):
            X, y, n_classes = load(options.data, name, None)
            if len(y) > FEWEST_ROWS:
                yield name, X, y, n_classes


def measure(model, frame, y, n_classes):
    """Return the seconds of a fit, the error on the other rows, and a function that scores those."""
    X_train, X_test, y_train, y_test = train_test_split(frame, y, test_size=0.25, random_state=0)
    took = seconds(lambda: model.fit(X_train, y_train), 1)
    found = answers(model, X_test, n_classes)
    if n_classes:
        error = ((found - np.eye(n_classes)[y_test]) ** 2).sum(axis=1).mean()
    else:
        error = np.sqrt(np.mean((found - y_test) ** 2))
    return took, float(error), lambda: (model.predict_proba if n_classes else model.predict)(X_test)


def compare(name, frame, y, n_classes, is_quick):
    model, _ = ours(frame, n_classes > 0)
    rival, filled = catboost(frame, n_classes > 0)
    if is_quick:
        rival.set_params(iterations=QUICK_ROUNDS)
        model.set_params(n_estimators=QUICK_ROUNDS)
    # The first of our two fits may have to load kernels.
    took, error, score = min((measure(model, frame, y, n_classes) for _ in range(2)), key=lambda found: found[0])
    their_time, their_error, their_score = measure(rival, filled, y, n_classes)
    row = {"table": name, "shape": f"{len(y) * 3 // 4:,} x {frame.shape[1]:,}", "trees": len(model), "our fit, s": took}
    row |= {FIT: their_time / took, SCORING: float(np.divide(*in_turn([their_score, score], 7)))}
    return row | {ERROR: error / their_error} if not n_classes or their_error > NEAR_ZERO else row


def main():
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", help="the names of the tables to run")
    options = parser.parse_args()
    warnings.simplefilter("ignore", jitree.DataWarning)  # The scored rows have categories that the others lack.
    rows = []
    for table in tables(options):
        rows.append(compare(*table, options.quick))
        print_table(rows[-1:])
    means = {name: geometric_mean(row[name] for row in rows if name in row) for name in RATIOS}
    print_table([*rows, {"table": "geometric mean"} | means])


if __name__ == "__main__":
    main()
