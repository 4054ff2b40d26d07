"""Boosting 100 trees of 31 leaves on sparse matrices of words, beside LightGBM: fitting, memory, loss and scoring.

Each library has its own default for the fewest rows in a leaf, and jitree is also run with LightGBM's, which is 20.
"""

import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import jitree
from benchmarks.common import arguments, in_new_process, peak_megabytes, print_table, seconds
from benchmarks.options import texts

TREES, LEAVES, RATE = 100, 31, 0.1
LIGHTGBM_LEAF_ROWS = 20


def ours(n_trees, **more):
    size = {"n_estimators": n_trees, "max_leaf_nodes": LEAVES, "learning_rate": RATE}
    return jitree.BoostedTreesClassifier(**size, **more, random_state=0)


def ours_with_large_leaves(n_trees):
    return ours(n_trees, min_samples_leaf=LIGHTGBM_LEAF_ROWS)


def lightgbm(n_trees):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=n_trees, num_leaves=LEAVES, learning_rate=RATE, verbose=-1)


def measure(library, X, y, n_trees, n_repeats):
    """Return a fit's seconds and megabytes, and the log loss and the seconds of scoring a quarter that was held out."""
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    library(2).fit(X[:500], y[:500]).predict_proba(X[:500])  # loads the code
    fits = [peak_megabytes(lambda: library(n_trees).fit(X, y)) for _ in range(n_repeats)]
    model = fits[0][0]
    loss = log_loss(y_test, model.predict_proba(X_test))
    return min(fit[1] for fit in fits), fits[0][2], loss, seconds(lambda: model.predict_proba(X_test), n_repeats)


def compare(name, X, y, n_trees, n_repeats):
    libraries = (ours, ours_with_large_leaves, lightgbm)
    plain, large, peer = (in_new_process(measure, library, X, y, n_trees, n_repeats) for library in libraries)
    row = {"matrix": name, "shape": f"{X.shape[0]:,} × {X.shape[1]:,}", "stored": f"{X.nnz:,}", "fit, s": plain[0]}
    row |= {"LightGBM / ours": peer[0] / plain[0], "with leaves of 20 rows": peer[0] / large[0]}
    row |= {"MB": plain[1], "LightGBM's MB": peer[1], "log loss / LightGBM's": plain[2] / peer[2]}
    return row | {"LightGBM's scoring / ours": peer[3] / plain[3]}


def matrices(folder, is_quick):
    if folder:
        reviews = pd.read_csv(folder / "more" / "app_reviews.csv.gz", nrows=1000 if is_quick else None)
        text = reviews["reviewText"].fillna("")
        y = reviews["Positive"].to_numpy()
        yield "reviews, counts", CountVectorizer(dtype=float).fit_transform(text), y
        yield "reviews, tf-idf", TfidfVectorizer().fit_transform(text), y
        yield "reviews, word pairs", CountVectorizer(dtype=float, ngram_range=(1, 2)).fit_transform(text), y
    X, y = texts(1000 if is_quick else 50_000, 50_000, 2)
    yield "generated, tf-idf", X, y
    yield "generated, flags", X.sign(), y


def main():
    options = arguments(__doc__).parse_args()
    n_trees, n_repeats = (3, 1) if options.quick else (TREES, 2)
    print_table([compare(*matrix, n_trees, n_repeats) for matrix in matrices(options.data, options.quick)])


if __name__ == "__main__":
    main()
