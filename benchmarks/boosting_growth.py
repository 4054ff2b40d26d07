"""How the default booster's time grows with the rows, the columns and the classes, and its memory with the rows."""

import numpy as np

from benchmarks.boosting_accuracy import ours
from benchmarks.common import arguments, in_new_process, peak_megabytes, print_table, seconds
from benchmarks.shapes import classes, waves

SEEDS = range(3)  # The seed decides which preset wins and where it stops, and so moves the time.
# The search has a fold fewer from each of 625, 1,250, 2,500 and 5,000 rows, so both sides of those are timed.
ROWS = [300, 600, 650, 1200, 1300, 2400, 2600, 4900, 5100, 9500, 10_500, 20_000]
SWEEPS = {
    "rows, 10 columns": (ROWS, lambda size: classes(size, 10, 8, n_clusters=8)),
    "rows, ten classes": (ROWS, lambda size: classes(size, 16, 12, n_classes=10)),
    "columns, 7,500 rows": ([12, 25, 50, 100, 200, 400, 1000], lambda size: classes(7500, size, 10, n_clusters=4)),
    "classes, 9,375 rows": ([2, 3, 5, 10, 20, 50], lambda size: classes(9375, 30, 20, size, n_clusters=1)),
}
LONG = {"two classes": lambda size: classes(size, 28, 20, n_clusters=8), "waves": waves}


def default_for(X, y, seed=0):
    return ours(X, y.dtype.kind == "i")[0].set_params(random_state=seed)


def mean_seconds(X, y):
    return float(np.mean([seconds(lambda seed=seed: default_for(X, y, seed).fit(X, y), 1) for seed in SEEDS]))


def long_fit(name, n_rows):
    """Return the seconds of a fit, and the most megabytes that it adds."""
    X, y = LONG[name](n_rows)
    default_for(X, y).fit(X[:2000], y[:2000])  # This loads the kernels.
    return peak_megabytes(lambda: default_for(X, y).fit(X, y))[1:]


def main():
    options = arguments(__doc__).parse_args()
    for name, (sizes, generate) in list(SWEEPS.items())[: 1 if options.quick else None]:
        sizes = sizes[: 1 if options.quick else None]
        mean_seconds(*generate(sizes[0]))  # This loads the kernels.
        print_table([{name: "seconds"} | {f"{size:,}": mean_seconds(*generate(size)) for size in sizes}])
    n_rows = 300 if options.quick else 200_000
    for name in list(LONG)[: 1 if options.quick else None]:
        short, long = (in_new_process(long_fit, name, size) for size in (n_rows, 10 * n_rows))
        row = {"table": name, "rows": n_rows, "seconds": short[0], "MB": short[1]}
        print_table([row | {"ten times the rows: time": long[0] / short[0], "memory": long[1] / max(short[1], 1)}])


if __name__ == "__main__":
    main()
