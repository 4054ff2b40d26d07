from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.lib.recfunctions import append_fields
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.exceptions import NotFittedError

import jitree
from jitree.deploy.imports.sklearn_trees import unrounded
from tests.support.versions import OLD_SKLEARN

MODELS = [
    tree.DecisionTreeClassifier(),
    tree.DecisionTreeClassifier(criterion="log_loss", max_leaf_nodes=12),
    tree.DecisionTreeRegressor(criterion="absolute_error"),
    tree.ExtraTreeClassifier(),
    tree.ExtraTreeRegressor(),
    ensemble.RandomForestClassifier(5, min_samples_leaf=3, class_weight="balanced"),
    ensemble.RandomForestRegressor(5, criterion="poisson"),
    ensemble.RandomForestRegressor(5, max_samples=0.5),
    ensemble.ExtraTreesClassifier(5, criterion="entropy"),
    ensemble.ExtraTreesRegressor(5),
]


def data(classify, n_outputs=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4)) * [1, 1e-3, 1e6, 10]
    y = np.abs(X[:, :n_outputs] / X[:, :n_outputs].std(axis=0) + rng.normal(size=(200, n_outputs))) + 0.1
    X[rng.random(X.shape) < [0.2, 0.1, 0, 0]] = np.nan
    return X, (np.array(["a", "b", "c"])[np.minimum(y.astype(int), 2)] if classify else y).squeeze()


def rows_at_thresholds(X, source):
    """Rows a hair either side of where float32 rounding takes a value across a threshold, and rows with gaps."""
    rng = np.random.default_rng(1)
    rows = np.tile(X, (6, 1))
    splits = np.flatnonzero((source.feature >= 0) & np.isfinite(source.threshold))
    for row in rows:
        for node in rng.choice(splits, 3):
            edge = rng.choice([source.threshold[node], unrounded(source.threshold)[node]])
            row[source.feature[node]] = rng.choice([edge, np.nextafter(edge, np.inf), np.nextafter(edge, -np.inf)])
    rows[rng.random(rows.shape) < 0.05] = np.nan
    return rows


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("original", MODELS, ids=lambda model: type(model).__name__)
def test_answers_are_the_originals(original, n_outputs):
    classify = hasattr(original, "predict_proba")
    X, y = data(classify, n_outputs)
    no_gaps = OLD_SKLEARN and original.criterion in ("absolute_error", "poisson")
    X = np.nan_to_num(X) if no_gaps else X
    original.set_params(random_state=0).fit(X, y)
    model = jitree.from_sklearn(original)
    first = getattr(original, "estimators_", [original])[0].tree_
    rows = rows_at_thresholds(X, first)
    rows = np.nan_to_num(rows) if no_gaps else rows
    assert type(model).__name__ == type(original).__name__
    assert_array_equal(model.predict(rows), original.predict(rows))
    if classify:
        assert_array_equal(model.predict_proba(rows), original.predict_proba(rows))
    ours = getattr(model, "estimators_", [model])[0].tree_
    assert_allclose(np.sort(ours.impurity), np.sort(first.impurity), atol=1e-9)
    assert_array_equal(np.sort(ours.n_node_samples), np.sort(first.n_node_samples))
    if original.criterion != "absolute_error":
        assert_allclose(model.feature_importances_, original.feature_importances_, atol=1e-9)


def test_rounding_is_folded_exactly():
    rng = np.random.default_rng(2)
    thresholds = np.append(rng.normal(size=2000) * 10.0 ** rng.integers(-46, 37, 2000), [0.0, 1.0, -1.0, 2.0**24])
    moved = unrounded(thresholds)
    assert (moved.astype(np.float32) <= thresholds).all()
    assert (np.nextafter(moved, np.inf).astype(np.float32) > thresholds).all()
    assert unrounded(np.array([np.inf]))[0] == np.inf


@pytest.mark.parametrize("weighted", [False, True])
def test_a_forest_keeps_names_samples_and_out_of_bag_answers(weighted):
    X, y = data(classify=True)
    frame = pd.DataFrame(X, columns=list("pqrs"))
    original = ensemble.RandomForestClassifier(40, oob_score=True, random_state=0)
    model = jitree.from_sklearn(original.fit(frame, y, np.linspace(1, 2, len(y)) if weighted else None))
    assert_array_equal(model.predict(frame[list("srqp")]), original.predict(frame))
    assert_array_equal(model.estimators_samples_, np.sort(original.estimators_samples_))
    assert model.oob_score_ == original.oob_score_


def test_sparse_rows():
    X = sparse.random(100, 8, 0.3, format="csr", random_state=0)
    original = tree.DecisionTreeRegressor(random_state=0).fit(X, np.arange(100.0))
    assert_array_equal(jitree.from_sklearn(original).predict(X), original.predict(X))


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="AdaBoostRegressor"):
        jitree.from_sklearn(ensemble.AdaBoostRegressor())
    with pytest.raises(NotFittedError):
        jitree.from_sklearn(tree.DecisionTreeClassifier())


def with_nodes(model, change):
    """The model, as if a later scikit-learn had made this change to its nodes."""
    source = model.tree_
    state = model.tree_.__getstate__()
    state["nodes"] = change(state["nodes"].copy())
    model.tree_ = SimpleNamespace(node_count=source.node_count, __getstate__=lambda: state)
    return model


def test_what_is_unknown_is_refused_by_name():
    def grown(kind=tree.DecisionTreeClassifier):
        return kind(max_depth=2, random_state=0).fit(*data(classify=True))

    novel = grown()
    forest = grown(ensemble.ExtraTreesClassifier)
    novel.leaf_models_ = forest.estimators_[-1].offsets_ = []
    slanted = with_nodes(grown(), lambda nodes: append_fields(nodes[["feature"]], "slant", nodes["threshold"]))
    cases = {"leaf_models_": novel, "offsets_": forest, "slant": slanted}
    for name, model in (cases | {"hellinger": grown().set_params(criterion="hellinger")}).items():
        with pytest.raises(ValueError, match=f"does not know the .* '{name}'"):
            jitree.from_sklearn(model)
    noted = grown()
    noted.trained_by = "me"
    assert jitree.from_sklearn(noted).get_n_leaves() == noted.get_n_leaves()


categorical = pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeClassifier().get_params(), reason="needs scikit-learn 1.10"
)
KINDS = [tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, tree.ExtraTreeClassifier, tree.ExtraTreeRegressor]
KINDS += [ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor]


def towns(rng, n_towns, gaps, n_rows=900):
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "town": [f"t{n}" for n in rng.integers(0, n_towns, n_rows)]})
    X = X.assign(zip=rng.integers(-3, 40, n_rows) * 2.5, flag=rng.random(n_rows) < 0.5)
    X[["x", "town", "zip"]] = X[["x", "town", "zip"]].mask(rng.random((n_rows, 3)) < gaps)
    return X, rng.normal(size=n_rows) + X["town"].isna() + X["flag"]


def assert_same_answers(model, original, X):
    answer = "predict_proba" if hasattr(original, "predict_proba") else "predict"
    for rows in (X, X[:7]):  # few rows take another scorer
        assert_array_equal(getattr(model, answer)(rows), getattr(original, answer)(rows))


@categorical
@pytest.mark.filterwarnings("ignore::jitree.DataWarning", "ignore:X does not have valid feature names")
@pytest.mark.parametrize("form", ["text", "categorical", "array", "polars"])
@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_categorical_splits_give_the_originals_answers(kind, gaps, form, rng, tmp_path):
    def formed(X):
        if form == "array":
            return X.assign(town=X["town"].str[1:]).to_numpy(float)
        if form == "polars":
            return pytest.importorskip("polars").from_pandas(X.fillna({"town": "none"}), nan_to_null=False)
        return X.astype(dict.fromkeys(["town", "zip", "flag"], "category")) if form == "categorical" else X

    n_towns = 2000 if kind.__name__.startswith("Extra") else 240
    X, y = towns(rng, n_towns, gaps)
    others = towns(rng, n_towns + 50, 0.2)[0]
    chosen = {"text": ["town", "zip", "flag"], "categorical": "from_dtype"}.get(form, [1, 2, 3])
    original = kind(categorical_features=chosen, random_state=0)
    original.set_params(**dict.fromkeys(original.get_params().keys() & {"n_estimators"}, 3))
    original.fit(formed(X), y > 0.5 if hasattr(kind, "predict_proba") else y)
    jitree.save(jitree.from_sklearn(original), tmp_path / "model")
    for rows in (X, others):
        assert_same_answers(jitree.load(tmp_path / "model"), original, formed(rows))


@categorical
def test_a_hash_of_many_categories_is_stored_as_those_that_reach_each_node(rng):
    X, y = towns(rng, 5000, 0, 5000)
    original = tree.ExtraTreeRegressor(categorical_features=[0], random_state=0).fit(X[["town"]], y)
    ours = jitree.from_sklearn(original).tree_
    tests = filter(None, map(ours.test, range(ours.node_count)))
    assert sum(len(test.categories) for test in tests) < X["town"].nunique() * ours.max_depth


@categorical
def test_a_forests_own_tree_takes_codes(rng):
    X = rng.integers(0, 9, (200, 2)).astype(np.float32)
    forest = ensemble.RandomForestRegressor(2, categorical_features=[0], random_state=0).fit(X, rng.normal(size=200))
    assert_array_equal(jitree.from_sklearn(forest[0]).predict(X), forest[0].predict(X, check_input=False))


@categorical
def test_none_as_a_category_keeps_its_answer_or_is_refused():
    X = pd.DataFrame({"c": pd.Series(["a", "a", "b", None, np.nan], dtype=object)})
    y = np.array([1.0, 1, 2, 3, 4])
    original = tree.DecisionTreeRegressor(categorical_features=["c"]).fit(X[:4], y[:4])
    with pytest.warns(jitree.DataWarning, match="None for a category in 'c'"):
        assert_array_equal(jitree.from_sklearn(original).predict(X[:4]), y[:4])
    with pytest.raises(ValueError, match="None from NaN in column 'c'"):
        jitree.from_sklearn(original.fit(X, y))


@categorical
def test_an_unknown_kind_of_split_or_encoder_is_refused():
    def grown():
        return tree.DecisionTreeRegressor(categorical_features=[0]).fit(np.arange(3)[:, None], [0, 1, 0])

    def novel(nodes):
        nodes["split_kind"][0] = 7
        return nodes

    with pytest.raises(ValueError, match="split_kind 7"):
        jitree.from_sklearn(with_nodes(grown(), novel))
    (model := grown())._categorical_encoder.set_params(max_categories=2)
    with pytest.raises(ValueError, match="max_categories"):
        jitree.from_sklearn(model)
