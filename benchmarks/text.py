"""The speed and memory of reading free text, beside scikit-learn's CountVectorizer; and the cost to one row."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

import jitree
from benchmarks.common import arguments, in_new_process, in_turn, peak_megabytes, print_table
from jitree.data.features import FeatureMap
from jitree.data.learning import learn_schema
from jitree.data.targets import Target, read_outputs
from jitree.growing.text.corpus import vocabulary
from jitree.growing.training import Training


def many_reviews(folder, n_rows):
    """Return reviews that nearly all differ: each joins the halves of two real ones of the same class."""
    real = pd.read_csv(folder / "more" / "app_reviews.csv.gz")
    rng = np.random.default_rng(0)
    reviews = []
    labels = []
    for label, texts in real.groupby("Positive")["reviewText"]:
        words = texts.str.split().tolist()
        for first, second in rng.integers(len(words), size=(n_rows * len(words) // len(real), 2)):
            reviews.append(" ".join(words[first][: len(words[first]) // 2] + words[second][len(words[second]) // 2 :]))
            labels.append(label)
    order = rng.permutation(len(labels))
    return pd.DataFrame({"review": reviews}).iloc[order].reset_index(drop=True), np.array(labels)[order]


def our_matrix(X, y):
    """Do what CountVectorizer's `fit_transform` does: find the vocabulary, and list each text's terms."""
    schema, inputs = learn_schema(X, evidence=read_outputs(y, len(y)).evidence(True))
    table = Training(FeatureMap(schema), Target(None, 1), inputs, y[:, None], None)
    texts = schema.columns[0].texts
    return vocabulary(table, texts, inputs[:, 0], 1 << 18).terms_in(texts.utf8, n_threads=2)


def jobs(X, y):
    """Return jitree's jobs, each with the step of CountVectorizer's that it is compared with."""
    tree = jitree.DecisionTreeClassifier(max_depth=4)
    stump = jitree.RandomForestClassifier(1, max_depth=1, max_features=None)
    return {
        "vocabulary and matrix": (partial(our_matrix, X, y), "fit_transform"),
        "a depth-4 tree's whole fit": (partial(tree.fit, X, y), "fit_transform"),
        "a one-split forest's whole fit, with the cross-fitted score": (partial(stump.fit, X, y), "fit_transform"),
        "its predict": (partial(stump.predict, X), "transform"),
    }


def megabytes(folder, n_rows, job):
    X, y = many_reviews(folder, n_rows)
    for work, _ in jobs(X[:25_000], y[:25_000]).values():
        work()  # This loads the kernels.
    ours = jobs(X, y)
    if job == "its predict":
        list(ours.values())[-2][0]()
    return peak_megabytes(ours[job][0] if job in ours else partial(CountVectorizer().fit_transform, X["review"]))[2]


def batches(folder, n_rows):
    X, y = many_reviews(folder, n_rows)
    print(f"{len(y):,} reviews, {X['review'].str.len().sum() / 1e6:.0f} MB", end="\n\n")
    vectorizer = CountVectorizer()
    theirs = {step: partial(getattr(vectorizer, step), X["review"]) for step in ("fit_transform", "transform")}
    ours = jobs(X, y)
    works = theirs | {job: work for job, (work, _) in ours.items()}
    took = dict(zip(works, in_turn(list(works.values()), rounds=3), strict=True))
    rows = [{"job": f"CountVectorizer's {step}", "seconds": took[step]} for step in theirs]
    rows[0]["added MB"] = in_new_process(megabytes, folder, n_rows, "theirs")
    for job, (_, step) in ours.items():
        memory = in_new_process(megabytes, folder, n_rows, job)
        rows.append({"job": job, "seconds": took[job], "added MB": memory, "times as fast": took[step] / took[job]})
    print_table(rows)


def one_row(folder, name, column, plain_type):
    """Return the time of `predict_one`, over that of a model which reads the column as an instant or categories."""
    X = pd.read_csv(folder / "more" / f"{name}.csv.gz")[-10_000:]
    y = X.pop(X.columns[-1])
    rows = X[:300].to_dict("records")
    result = {"table": name}
    for label, model in ("forest", jitree.RandomForestRegressor), ("boosted", jitree.BoostedTreesRegressor):
        models = [model(random_state=0, column_types=types).fit(X, y) for types in (None, {column: plain_type})]
        took = in_turn([lambda own=own: list(map(own.predict_one, rows)) for own in models], rounds=20)
        result |= {f"{label}, µs": took[0] / len(rows) * 1e6, f"{label} / plain": took[0] / took[1]}
    return result


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    if options.data:
        batches(options.data, 25_000 if options.quick else 200_000)
        cases = [("metro_traffic", "date_time", "instant"), ("app_reviews", "reviewText", "category")]
        print_table([one_row(options.data, *case) for case in [*cases, ("videogame_sales", "Name", "category")]])
