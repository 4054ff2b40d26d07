"""What the default booster loses without each heuristic in `VARIANTS`, on tables that had no part in choosing it."""

import warnings
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd

import jitree
from benchmarks.common import arguments, print_table, real_names, real_table
from jitree.growing.boosting import plan

SIZES = 300, 1500, 15_000  # training rows, at most
MOST_TEST_ROWS = 8000
SEEDS = range(3)

VARIANTS = {
    "default": nullcontext,
    "a constant rate": lambda: patch.object(plan, "_RATE_SWING", 0.0),
}


def error(X, y, n_rows, seed):
    """The Brier score or RMSE on other rows, drawn at random. The seed changes only the model."""
    rows = np.random.default_rng(0).permutation(len(y))
    n_training = min(n_rows, len(y) * 3 // 4)
    training, test = rows[:n_training], rows[n_training:][:MOST_TEST_ROWS]
    classifies = not pd.api.types.is_numeric_dtype(y)
    kind = jitree.BoostedTreesClassifier if classifies else jitree.BoostedTreesRegressor
    model = kind(random_state=seed).fit(X.iloc[training], y.iloc[training])
    truth = y.to_numpy()[test]
    if classifies:
        return np.mean(((model.predict_proba(X.iloc[test]) - (truth[:, None] == model.classes_)) ** 2).sum(axis=1))
    return np.sqrt(np.mean((model.predict(X.iloc[test]) - truth) ** 2))


def errors_of(variant, X, y, n_rows):
    with variant():
        return [error(X, y, n_rows, seed) for seed in SEEDS]


def summary(logs):
    """Each variant's error over the default's, given their logarithms, shaped (tables, variants, seeds)."""
    by_seed = logs.mean(axis=0)
    ratios = np.exp(by_seed[1:].mean(axis=1) - by_seed[0].mean())
    noise = np.sqrt(by_seed.var(axis=1, ddof=1).mean())
    cells = {name: f"{ratio:.4f}" for name, ratio in zip(list(VARIANTS)[1:], ratios, strict=True)}
    return cells | {"sd between seeds": f"{noise:.4f}"}


def main():
    parser = arguments(__doc__)
    options = parser.parse_args()
    if options.data is None:
        parser.error("this benchmark needs the data folder")
    warnings.simplefilter("ignore", jitree.DataWarning)  # The test rows have categories that the training rows lack.
    names = real_names(options.data, "more")[: 1 if options.quick else None]
    for n_rows in [100] if options.quick else SIZES:
        tables = (real_table(options.data, name) for name in names)
        logs = np.log([[errors_of(variant, *table, n_rows) for variant in VARIANTS.values()] for table in tables])
        rows = [{"table": name} | summary(own[None]) for name, own in zip(names, logs, strict=True)]
        print(f"Up to {n_rows:,} training rows")
        print_table([*rows, {"table": "geometric mean"} | summary(logs)])


if __name__ == "__main__":
    main()
