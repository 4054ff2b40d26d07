"""Boosted trees on sparse matrices: the dense table's model, in memory that follows the stored values."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss

import jitree
from jitree import BoostedTreesClassifier, BoostedTreesRegressor
from jitree.growing.boosting import jobs
from tests.support.engines import connected
from tests.support.tables import DATA


def mostly_zeros(rng, n_rows, n_columns):
    """Flags, counts, signed numbers and numbers near 0, in columns from empty to full; and a target."""
    kinds = [
        lambda: np.ones(n_rows),
        lambda: rng.poisson(2, n_rows),
        lambda: rng.normal(size=n_rows),
        lambda: -rng.poisson(1, n_rows),
        lambda: rng.exponential(size=n_rows) ** 4,
    ]
    shares = rng.choice([0, 0.003, 0.02, 0.1, 0.5, 1], n_columns)
    X = np.column_stack([rng.choice(kinds)() * (rng.random(n_rows) < share) for share in shares])
    signs = np.sign(X[:, np.argsort(-shares)[: n_columns // 2]])
    return X, signs @ rng.normal(size=signs.shape[1]) + signs[:, 0] * signs[:, -1] + rng.normal(size=n_rows)


def assert_same_trees(model, other):
    assert len(model) == len(other)
    for tree, twin in zip(model._fitted().trees, other._fitted().trees, strict=True):
        assert_array_equal(tree.feature, twin.feature)
        assert_array_equal(tree.threshold, twin.threshold)
        assert_array_equal(tree.splits.rule, twin.splits.rule)
        assert_array_equal(tree.leaves.value_amount, twin.leaves.value_amount)


def random_parameters(rng, n_columns):
    choices = {
        "style": ["plain", "deep", "smooth", "sparing", "varied"],
        "max_leaf_nodes": [2, 9, 40],
        "max_depth": [None, None, 3],
        "min_samples_leaf": [1, 1, 4, 20],
        "l2_regularization": [0.0, 1.0, 1000.0],
        "max_samples": [0.4, 1.0],
        "max_bins": [2, 20, 255],
        "learning_rate": [0.1, 0.7],
        "interaction_cst": [None, None, "pairwise", [range(0, n_columns, 2)]],
        "n_jobs": [1, 2],
    }
    return {name: values[rng.integers(len(values))] for name, values in choices.items()}


@pytest.mark.parametrize("seed", range(40))
def test_sparse_equals_dense(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    if seed % 2:  # Leaves then lose their histograms to others.
        monkeypatch.setattr(jobs, "_MIN_SPARSE_CELLS", 0)
        monkeypatch.setattr(jobs, "_MIN_SPARSE_HISTOGRAMS", 2)
    n_rows = 9000 if seed < 3 else rng.choice([30, 700])
    X, y = mostly_zeros(rng, n_rows, rng.choice([3, 20, 90]))
    X = X.astype(rng.choice([np.float32, np.float64]))
    parameters = random_parameters(rng, X.shape[1]) | {"n_estimators": 6, "random_state": seed}
    kind = BoostedTreesClassifier if seed % 3 == 0 else BoostedTreesRegressor
    if kind is BoostedTreesClassifier:
        y = np.digitize(y, np.quantile(y, [0.3, 0.8][: 1 + seed % 2]))
    elif seed % 3 == 1:
        parameters["monotonic_cst"] = rng.integers(-1, 2, X.shape[1])
    weights = rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.9) if seed % 4 == 0 else None
    matrix = sparse.coo_array(X).asformat(rng.choice(["csr", "csc", "coo"]))
    model = kind(**parameters).fit(matrix, y, weights)
    assert_same_trees(model, kind(**parameters).fit(X, y, weights))
    assert_array_equal(model.apply(matrix), model.apply(X))
    assert_array_equal(model.predict(matrix), model.predict(X))


def test_so_it_does_where_a_sample_decides_the_cuts(rng):
    X, y = mostly_zeros(rng, 140_000, 3)
    X = np.column_stack([X, rng.normal(size=(len(y), 3)) * (rng.random((len(y), 3)) < [2e-5, 0.003, 0.9])])
    y += 30 * X[:, 3:].sum(axis=1)
    model = BoostedTreesRegressor(n_estimators=2, max_leaf_nodes=200, random_state=0)
    assert_same_trees(BoostedTreesRegressor(**model.get_params()).fit(X, y), model.fit(sparse.csr_array(X), y))


def squared(y, margin):
    return margin - y, np.ones(len(y))


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": None, "learning_rate": 0.5},
        {"loss": "poisson", "offset": 0},
        {"loss": "huber"},
        {"loss": "quantile", "quantile": [0.2, 0.8], "offset": 0},
        {"loss": squared},
    ],
    ids=["search", "offset", "huber", "quantiles", "function"],
)
def test_so_it_does_in_the_search_and_under_other_losses(rng, parameters):
    X, y = mostly_zeros(rng, 300, 12)
    X[:, 0] = rng.random(300)
    models = [BoostedTreesRegressor(**{"n_estimators": 6} | parameters, random_state=0) for _ in range(2)]
    expected = models[0].fit(X, np.abs(y)).predict(X)
    assert_array_equal(models[1].fit(sparse.csr_array(X), np.abs(y)).predict(sparse.csc_array(X)), expected)


def test_validation_rows_may_be_of_either_kind_and_stored_zeros_are_zeros(rng):
    X, y = mostly_zeros(rng, 600, 12)
    with_gaps = np.where(rng.random((200, 12)) < 0.1, np.nan, X[400:])
    stored = sparse.csc_array(X[:400] + 1e9)
    stored.data[:] = X[:400].ravel("F")

    def fit(X, X_val):
        return BoostedTreesRegressor(n_estimators=9, random_state=0).fit(X, y[:400], X_val=X_val, y_val=y[400:])

    assert fit(stored, with_gaps).history_.equals(fit(X[:400], with_gaps).history_)
    assert fit(X[:400], sparse.csr_array(X[400:])).history_.equals(fit(stored, sparse.csr_array(X[400:])).history_)
    assert stored.nnz == 400 * 12  # The user's matrix is as it was.


def test_a_matrix_with_nothing_stored_gives_the_mean():
    X = sparse.csr_array((50, 4))
    assert_allclose(BoostedTreesRegressor(n_estimators=2).fit(X, np.arange(50)).predict(X), 24.5)


def test_memory_follows_the_stored_values(rng):
    n_rows, n_columns = 20_000, 500_000  # As a dense table of bytes, it would take 10 GB.
    y = rng.random(n_rows) < 0.5
    columns = np.column_stack([np.where(y, 7, 8), rng.integers(9, n_columns, (n_rows, 4))])
    X = sparse.csr_array((np.ones(columns.size), (np.repeat(np.arange(n_rows), 5), columns.ravel())))
    BoostedTreesClassifier(n_estimators=1).fit(X[:50], y[:50]).predict(X[:50])  # Compiling takes memory too.
    tracemalloc.start()
    score = BoostedTreesClassifier(n_estimators=3).fit(X, y).score(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert score == 1 and peak < 60e6


def test_the_tools_take_such_a_model(rng, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = mostly_zeros(rng, 300, 30)
    matrix = sparse.csr_array(X)
    model = BoostedTreesRegressor(n_estimators=8, random_state=0).fit(matrix, y)
    predictions = model.predict(matrix)
    assert_array_equal(jitree.shap_values(model, matrix).values, jitree.shap_values(model, X).values)
    assert not model.feature_importances_[~X.any(axis=0)].any() and model.feature_importances_.any()
    jitree.save(model, tmp_path / "model")
    assert_array_equal(jitree.load(tmp_path / "model").predict(matrix), predictions)
    session = onnxruntime.InferenceSession(jitree.export_onnx(model).SerializeToString())
    (given,) = session.get_inputs()
    assert_allclose(session.run(None, {given.name: X})[0].ravel(), predictions, 1e-5, 1e-6)
    with connected("sqlite") as engine:
        engine.store("words", pd.DataFrame(X).add_prefix("feature_"))
        engine.check(model, X, "words")


def test_a_classifier_of_words_has_no_higher_loss_than_lightgbm():
    lightgbm = pytest.importorskip("lightgbm")
    path = DATA / "more" / "app_reviews.csv.gz"
    if not path.exists():
        pytest.skip("app_reviews is absent")
    reviews = pd.read_csv(path)
    training, held_out = reviews[::16], reviews[1::4]
    words = CountVectorizer(dtype=float)
    X = words.fit_transform(training["reviewText"])
    X_new = words.transform(held_out["reviewText"])
    models = [BoostedTreesClassifier(random_state=0, n_jobs=1), lightgbm.LGBMClassifier(verbose=-1, n_jobs=1)]
    chances = [model.fit(X, training["Positive"]).predict_proba(X_new) for model in models]
    assert log_loss(held_out["Positive"], chances[0]) < log_loss(held_out["Positive"], chances[1])
    telling = words.get_feature_names_out()[np.argsort(-models[0].feature_importances_)[:10]]
    assert {"great", "love"} <= set(telling)
