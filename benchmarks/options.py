"""The less usual fits, on one thread: sparse text, other criteria and limits, tiny tables, and awkward ones."""

from functools import partial

import numpy as np
import sklearn.ensemble
import sklearn.tree
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import GridSearchCV

import jitree
from benchmarks.common import arguments, in_turn, print_table, seconds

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


def by_category(n_rows, n_categories):
    """One column, whose categories a tree has to take off one at a time."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, n_categories, n_rows)
    return codes[:, None], rng.normal(size=n_categories)[codes] + rng.normal(size=n_rows)


def cases(scale):
    for n_topics in (2, 20):
        table, name = texts(20_000 // scale, 50_000 // scale, n_topics), f"text, {n_topics} classes"
        yield name, table, "DecisionTreeClassifier", {}
        yield name, table, "RandomForestClassifier", {"n_estimators": 10}
        yield name, table, "ExtraTreesClassifier", {"n_estimators": 10}
    table = make_friedman1(50_000 // scale, 10, noise=1, random_state=0)
    yield "friedman", table, "DecisionTreeRegressor", {"criterion": "absolute_error"}
    yield "friedman", table, "DecisionTreeRegressor", {"max_leaf_nodes": 200}
    yield "friedman", table, "DecisionTreeRegressor", {"monotonic_cst": [0, 0, 0, 1, 1, 0, 0, 0, 0, 0]}
    yield "100 × 10", make_classification(100, 10, random_state=0), "DecisionTreeClassifier", {}


def beside(name, model, ours, theirs):
    """In turn, as often as about two seconds allow."""
    first = in_turn([ours, theirs], 1)
    rounds = min(int(2 / first.sum()), 500)
    own, other = np.minimum(first, in_turn([ours, theirs], rounds) if rounds else [seconds(ours, 2), np.inf]).tolist()
    return {"table": name, "model": model, "jitree, s": own, "scikit-learn, s": other, "times as fast": other / own}


def compare(name, table, kind, parameters):
    ours = getattr(jitree, kind)(random_state=0, n_jobs=1, verbose=0, **parameters)
    theirs = getattr(sklearn.tree if "Decision" in kind else sklearn.ensemble, kind)(random_state=0, **parameters)
    model = f"{kind}({', '.join(f'{key}={value!r}' for key, value in parameters.items())})"
    return beside(name, model, partial(ours.fit, *table), partial(theirs.fit, *table))


def wrappers():
    """scikit-learn's own tools, around either library's tree."""
    X, y = make_classification(100, 10, flip_y=0.2, random_state=0)
    tools = {
        "AdaBoostClassifier": partial(sklearn.ensemble.AdaBoostClassifier, random_state=0),
        "GridSearchCV": partial(GridSearchCV, param_grid={"max_depth": [1, 3, 5]}),
    }
    for name, tool in tools.items():
        fits = [partial(tool(each.DecisionTreeClassifier(max_depth=1)).fit, X, y) for each in (jitree, sklearn.tree)]
        yield beside("100 × 10", name, *fits)


def one_against_the_rest(scale):
    model = jitree.DecisionTreeRegressor(categorical_split="one_vs_rest", categorical_features=[0], n_jobs=1, verbose=0)
    for n_categories in (250, 1000, 4000):
        took = seconds(partial(model.fit, *by_category(10_000 // scale, n_categories // scale)))
        yield {"one against the rest: categories": n_categories, "fit, s": took, "depth": model.get_depth()}


def orders_of_rows(scale):
    """Interleaved rows come from several sources in turn, each with values of its own."""
    X, y = make_friedman1(262_144 // scale, 10, noise=1, random_state=0)
    X, rows = X + np.arange(len(y))[:, None] % 8, np.arange(len(y))
    orders = {"shuffled": np.random.default_rng(0).permutation(rows), "interleaved": rows, "sorted": X[:, 0].argsort()}
    forest = jitree.RandomForestRegressor(4, max_features=3, random_state=0, n_jobs=1, verbose=0)
    times = in_turn([partial(forest.fit, X[order], y[order]) for order in orders.values()], 3)
    return [
        {"order of rows": name, "fit / shuffled": float(took / times[0])}
        for name, took in zip(orders, times, strict=True)
    ]


if __name__ == "__main__":
    scale = 20 if arguments(__doc__).parse_args().quick else 1
    print_table([compare(*case) for case in cases(scale)] + list(wrappers()))
    print_table(list(one_against_the_rest(scale)))
    print_table(orders_of_rows(scale))
