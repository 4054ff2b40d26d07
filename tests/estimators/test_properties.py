"""What must hold for any table, weights and parameters, tried on seeded random ones."""

import math
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone

import jitree
from jitree.kernels.runtime.launch import thread_count
from tests.support.everyone import (
    KINDS,
    VARIANTS,
    answers,
    boosts,
    classifies,
    each,
    flat_trees,
    inside,
    learns_a_missing_side,
    make,
    problem,
    shares_missing_rows,
    splits_exactly,
    unrestricted,
)
from tests.support.processes import finish, start
from tests.support.shipped import base_scores

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")

COLUMNS = [
    lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-12, 12),
    lambda rng, n: rng.normal(size=n).astype(np.float32),
    lambda rng, n: 1 + rng.integers(0, 50, n) * 1e-9,  # float32 cannot tell these apart
    lambda rng, n: rng.integers(-2, 3, n),
    lambda rng, n: rng.choice([-np.inf, -1.0, -0.0, 0.0, 1.0, np.inf], n),
    lambda rng, n: np.full(n, 7.0),
    lambda rng, n: rng.random(n) < 0.3,
    lambda rng, n: rng.choice(list("abcde"), n),
    lambda rng, n: pd.Categorical(rng.integers(0, 90, n)),
    lambda rng, n: pd.Categorical(rng.choice(list("xyz"), n), list("zxy"), ordered=True),
    lambda rng, n: pd.to_datetime(rng.integers(0, 10**9, n), unit="s"),
]
OPTIONS = {
    "max_depth": [1, 3, 6],
    "min_samples_split": [5, 0.2],
    "min_samples_leaf": [3, 0.1],
    "min_weight_fraction_leaf": [0.02, 0.2],
    "min_impurity_decrease": [0.005],
    "max_leaf_nodes": [2, 9],
    "max_features": [1, 0.6, None],
    "max_bins": [2, 16],
    "categorical_split": ["one_vs_rest"],
    "missing": ["surrogate"],
    "splitter": ["random"],
    "bootstrap": [True, False],
    "feature_sampling": ["tree"],
    "voting": ["hard"],
    "class_weight": ["balanced"],
    "ccp_alpha": [0.003],
}
CART_ONLY = ("min_impurity_decrease", "max_leaf_nodes", "max_bins", "categorical_split", "missing", "criterion")


def random_table(rng, n_rows):
    chosen = rng.permutation(len(COLUMNS))[: rng.integers(1, 7)]
    X = pd.DataFrame({f"c{index}": COLUMNS[index](rng, n_rows) for index in chosen})
    missing = rng.choice([0, 0.05, 0.4, 1], len(chosen), p=[0.6, 0.2, 0.15, 0.05])
    return X.where(rng.random(X.shape) >= missing)


def random_model(rng, kind):
    criteria = ["entropy"] if classifies(kind) else ["poisson", "absolute_error"]
    fixed = {*VARIANTS.get(kind, ("", ""))[1], *(CART_ONLY if shares_missing_rows(kind) else ())}
    options = {name: values for name, values in (OPTIONS | {"criterion": criteria}).items() if name not in fixed}
    chosen = {name: values[rng.integers(len(values))] for name, values in options.items() if rng.random() < 0.2}
    if boosts(kind) and not classifies(kind):
        chosen["loss"] = str(rng.choice(["squared_error", "absolute_error", "quantile", "poisson", "tweedie"]))
    if "Extra" in kind or "splitter" in chosen:  # random cuts use no bins
        chosen.pop("max_bins", None)
    return make(kind, n_estimators=3, random_state=int(rng.integers(1000)), **chosen)


def random_case(kind, seed, sizes=(1, 3, 20, 60, 150, 400)):
    """An unfitted model, a table, and targets and weights for the table's first half."""
    rng = np.random.default_rng([seed, *kind.encode()])
    n_rows = int(rng.choice(sizes))
    model = random_model(rng, kind)
    X = random_table(rng, 2 * n_rows)
    order = pd.factorize(X.iloc[:n_rows, 0], sort=True)[0] + 1
    two_outputs = model.__sklearn_tags__().target_tags.multi_output and rng.random() < 0.2
    y = (order / (order.max() or 1) + rng.random((2, n_rows) if two_outputs else n_rows)).T
    weights = [np.ones(n_rows), rng.integers(0, 4, n_rows) * 1.0, rng.lognormal(0, 2, n_rows)][rng.integers(3)]
    weights[0] = 1
    y = (y * rng.choice([1, 2, 10])).astype(int) if classifies(kind) else y
    if boosts(kind) and classifies(kind):  # log loss needs two classes that have weight
        X = pd.concat([X[:1], X[:1], X])
        y = np.append([0, 1], y)
        weights = np.append([1, 1], weights)
    return model, X, y, weights


def branch(test, row):
    """The child that takes the row, read from the published test; None for all of them."""
    x = row[test.column]
    if test.kind == "oblique":
        x = 0.0
        for column, category, weight, centre, _ in (term for term in test.terms if not math.isnan(row[term.column])):
            x += weight * ((row[column] if category is None else row[column] == category) - centre)
    if not math.isnan(x):
        return {"subset": x not in test.categories, "multiway": x}.get(test.kind, x > test.threshold)
    for surrogate in test.surrogates:
        x = row[surrogate.column]
        listed = surrogate.left + surrogate.right
        if x in listed:
            return x in surrogate.right
        if not listed and not math.isnan(x):
            return (x > surrogate.threshold) != surrogate.flipped
    return test.missing_branch


def plain_walk(tree, rows):
    """Each row's value, and its last node when a shared row follows the heaviest branch."""
    tests = {node: tree.splits.test(node) for node in np.flatnonzero(tree.feature >= 0)}

    def walk(node, row):
        if node not in tests:
            return tree.value[node], node
        children = tests[node].children
        taken = branch(tests[node], row)
        if taken is not None:
            return walk(children[int(taken)], row)
        weights = tree.weighted_n_node_samples[children]
        values, ends = zip(*(walk(child, row) for child in children), strict=True)
        return sum(map(np.multiply, values, weights)) / weights.sum(), ends[weights.argmax()]

    return tuple(map(np.array, zip(*(walk(0, row) for row in rows), strict=True)))


def side_by_side(answer):
    return np.column_stack(answer) if isinstance(answer, list) else answer.reshape(len(answer), -1)


def linked(model, steps):
    """Boosted trees' answers, from each tree's step for each row."""
    starts = base_scores(model)
    margins = starts + steps.reshape(-1, len(starts), steps.shape[1]).sum(axis=0).T
    if model.loss == "log_loss":
        return softmax(np.pad(margins, ((0, 0), (int(len(starts) == 1), 0))), axis=1)
    return np.exp(margins) if model.loss in ("poisson", "tweedie") else margins


def check_scorer(model, X):
    rows = np.asarray(inside(model).encode(X), float).tolist()
    values, ends = map(np.array, zip(*(plain_walk(tree, rows) for tree in flat_trees(model)), strict=True))
    assert_array_equal(model.apply(X).reshape(len(X), -1), ends.T)
    found = side_by_side(answers(model, X))
    if inside(model).is_boosted:
        mean = linked(model, values[:, :, 0, 0])[:, None]
    elif getattr(model, "voting", "soft") == "soft":
        mean = values.mean(axis=0)
    elif any(tree.shares_rows for tree in flat_trees(model)):  # rounding may settle a tied vote either way
        return
    else:
        mean = (values.argmax(axis=3)[..., None] == np.arange(values.shape[3])).mean(axis=0)
    widths = mean.shape[2:] if inside(model).is_boosted else flat_trees(model)[0].n_classes
    assert_allclose(found, np.hstack([mean[:, output, :width] for output, width in enumerate(widths)]), atol=1e-12)
    # Large batches and single rows may take other paths.
    many = X.iloc[np.arange(3000) % len(X)]
    assert_allclose(side_by_side(answers(model, many))[-1], found[2999 % len(X)], atol=1e-12)
    assert_allclose(side_by_side(answers(model, X[-1:]))[0], found[-1], atol=1e-12)


def check_limits(model, tree, n_rows):
    def rows(limit):
        return limit if isinstance(limit, int) else math.ceil(limit * n_rows)

    leaves = tree.feature < 0
    weight = tree.weighted_n_node_samples
    assert tree.max_depth <= (model.max_depth or np.inf)
    assert leaves.sum() <= (getattr(model, "max_leaf_nodes", None) or np.inf)
    assert_allclose(weight[leaves].sum(), weight[0])
    assert np.isfinite(tree.value).all() and (tree.impurity >= 0).all()
    if tree.node_count > 1 and inside(model).is_boosted:
        assert tree.n_node_samples[leaves].min() >= rows(model.min_samples_leaf or 1)
    if tree.node_count == 1 or not hasattr(model, "min_impurity_decrease") or getattr(model, "algorithm", "") == "id3":
        return
    assert tree.n_node_samples[leaves].min() >= rows(model.min_samples_leaf)
    assert tree.n_node_samples[~leaves].min() >= rows(model.min_samples_split)
    assert weight[leaves].min() >= model.min_weight_fraction_leaf * weight[0] * (1 - 1e-9)
    if getattr(model, "missing", None) == "surrogate":  # its gains are those among the rows with the value known
        return
    loss = weight * tree.impurity / weight[0]
    left = tree.children[~leaves, 0]
    assert (loss[~leaves] - loss[left] - loss[left + 1]).min() >= model.min_impurity_decrease - 1e-9


def check_training_rows_reach_their_leaves(model, X, weights):
    if inside(model).is_boosted and inside(model).features.n_categories.max() > 12:
        return  # such a row trains where the other rows of its category send it
    samples = getattr(model, "estimators_samples_", [np.arange(len(X))] * len(inside(model).trees))
    for tree, ends, drawn in zip(flat_trees(model), model.apply(X).reshape(len(X), -1).T, samples, strict=True):
        used = np.intersect1d(drawn, np.flatnonzero(weights))
        leaves = tree.feature < 0
        assert_array_equal(np.bincount(ends[used], minlength=tree.node_count)[leaves], tree.n_node_samples[leaves])


def check(kind, seed):
    model, X, y, weights = random_case(kind, seed)
    check_scorer(model.fit(X[: len(y)], y, weights), X[:: len(X) // 150 + 1])
    for tree in flat_trees(model):
        check_limits(model, tree, len(y))
    if not shares_missing_rows(kind):
        check_training_rows_reach_their_leaves(model, X[: len(y)], weights)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(side_by_side(answers(copy, X)), side_by_side(answers(model, X)))
    assert_array_equal(copy.feature_importances_, model.feature_importances_)
    assert copy.get_params() == model.get_params()


def check_threads(kind, seed, sizes=(12_000,), n_threads=2):
    model, X, y, weights = random_case(kind, seed, sizes)
    one, two = (clone(model).set_params(n_jobs=n_jobs).fit(X[: len(y)], y, weights) for n_jobs in (1, n_threads))
    assert_array_equal(side_by_side(answers(one, X)), side_by_side(answers(two, X)))
    for tree, twin in zip(flat_trees(one), flat_trees(two), strict=True):
        check_limits(one, tree, len(y))
        for field in ("feature", "threshold", "children", "value", "impurity", "weighted_n_node_samples"):
            assert_array_equal(getattr(tree, field), getattr(twin, field), err_msg=field)
    if not shares_missing_rows(kind):
        check_training_rows_reach_their_leaves(two, X[: len(y)], weights)


def check_separation(kind, seed):
    """An unrestricted tree gives back the target of any row with features of its own, however light the row."""
    rng = np.random.default_rng([seed, *kind.encode()])
    X = random_table(rng, 200)
    X = X[~X.duplicated()]
    y = rng.integers(0, rng.choice([2, 5]), len(X)) + rng.choice([1, 10**12])
    weights = 10 ** rng.uniform(-rng.choice([0, 3, 30]), 0, len(X))
    assert_allclose(unrestricted(kind, n_estimators=1).fit(X, y, weights).predict(X), y, rtol=0, atol=1e-3)


def for_seeds(checker, kind, n_seeds):
    for seed in range(n_seeds):
        try:
            checker(kind, seed)
        except Exception as error:
            error.add_note(f"in {checker.__name__}({kind!r}, {seed})")
            raise


@each()
def test_scorer_limits_and_pickles(kind):
    for_seeds(check, kind, 10)


@each()
def test_two_threads_grow_the_same_trees_as_one(kind):
    for_seeds(check_threads, kind, 1)


def check_many_threads(n_threads):
    assert thread_count(n_threads) == n_threads
    for number, kind in enumerate(KINDS):
        check_threads(kind, 1, (30_000,) if number % 4 == 2 else (6_000,), n_threads)
    X, y = problem("RandomForestClassifier", 5_000)
    forests = [make("RandomForestClassifier", n_estimators=37, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, n_threads)]
    for ask in (
        lambda m: m.predict_proba(X),
        lambda m: jitree.shap_values(m, X[:70]).values,
        lambda m: jitree.oob_curve(m, X, y),
    ):
        assert_array_equal(*map(ask, forests))


@pytest.mark.processes
def test_more_threads_than_cores_change_no_bit():
    n_threads = 2 * os.cpu_count() + 3
    code = f"import {__name__} as tests; tests.check_many_threads({n_threads})"
    finish(start(code, NUMBA_NUM_THREADS=str(n_threads)))


@each(lambda kind: learns_a_missing_side(kind) and splits_exactly(kind))
def test_distinct_rows_are_separated(kind):
    for_seeds(check_separation, kind, 4)
