"""Fit times beside scikit-learn's for sparse text, absolute error and best-first growth."""

import numpy as np
import sklearn.ensemble
import sklearn.tree
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.feature_extraction.text import TfidfTransformer

import jitree
from benchmarks.common import arguments, print_table, seconds

WORDS_PER_TEXT = 120


def texts(n_rows, n_words, n_topics):
    """Tf-idf of words drawn by Zipf's law, a fifth of them from the topic's own ranking; and each row's topic."""
    rng = np.random.default_rng(0)
    topics, odds = rng.integers(0, n_topics, n_rows), 1 / np.arange(10, n_words + 10)
    words = rng.choice(n_words, (n_rows, WORDS_PER_TEXT), p=odds / odds.sum())
    rankings = np.array([rng.permutation(n_words) for _ in range(n_topics)])
    words = np.where(rng.random(words.shape) < 0.2, rankings[topics[:, None], words], words)
    cells = (np.repeat(np.arange(n_rows, dtype=np.int32), WORDS_PER_TEXT), words.ravel().astype(np.int32))
    counts = sparse.csr_matrix((np.ones(words.size, np.float32), cells), shape=(n_rows, n_words))
    return TfidfTransformer().fit_transform(counts), topics


def cases(scale):
    for n_topics in (2, 20):
        table, name = texts(20_000 // scale, 50_000 // scale, n_topics), f"text, {n_topics} classes"
        yield name, table, "DecisionTreeClassifier", {}
        yield name, table, "RandomForestClassifier", {"n_estimators": 10}
        yield name, table, "ExtraTreesClassifier", {"n_estimators": 10}
    table = make_friedman1(50_000 // scale, 10, noise=1, random_state=0)
    yield "friedman", table, "DecisionTreeRegressor", {"criterion": "absolute_error"}
    yield "friedman", table, "DecisionTreeRegressor", {"max_leaf_nodes": 200}


def compare(name, table, kind, parameters):
    """On one thread."""
    ours = getattr(jitree, kind)(random_state=0, n_jobs=1, verbose=0, **parameters)
    theirs = getattr(sklearn.tree if "Decision" in kind else sklearn.ensemble, kind)(random_state=0, **parameters)
    ours.fit(*(part[:300] for part in table))  # compiles
    own, other = seconds(lambda: ours.fit(*table), 1), seconds(lambda: theirs.fit(*table), 1)
    model = f"{kind}({', '.join(f'{key}={value!r}' for key, value in parameters.items())})"
    return {"table": name, "model": model, "jitree, s": own, "scikit-learn, s": other, "times as fast": other / own}


if __name__ == "__main__":
    print_table([compare(*case) for case in cases(20 if arguments(__doc__).parse_args().quick else 1)])
