"""A category that training never saw does not inherit what a missing value means."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import jitree
from jitree.data.schema import Schema
from tests.export.test_onnx import assert_agrees, needs_quick_sets
from tests.support import engines
from tests.support.everyone import inside

pytestmark = pytest.mark.filterwarnings("ignore:Categories unseen")
ASKED = pd.DataFrame({"x": ["new", None]})
MODELS = {
    "tree": jitree.DecisionTreeClassifier(),
    "stump": jitree.DecisionTreeClassifier(max_depth=1),
    "one against the rest": jitree.DecisionTreeClassifier(categorical_split="one_vs_rest", min_samples_leaf=20),
    "lookahead": jitree.DecisionTreeClassifier(max_depth=2, lookahead=2),
    "entropy": jitree.DecisionTreeClassifier(criterion="entropy", max_depth=2),
    "forest": jitree.RandomForestClassifier(10),
    "extra trees": jitree.ExtraTreesClassifier(10),
    "oblique tree": jitree.ObliqueTreeClassifier(),
    "oblique forest": jitree.ObliqueForestClassifier(10),
    "boosted": jitree.BoostedTreesClassifier(n_estimators=40, learning_rate=0.2),
}


def telling_gaps(n_categories=4, share=0.1, seed=0, n_rows=2000):
    """Nine in ten of the rows with a gap are true, and one in ten of the others."""
    rng = np.random.default_rng(seed)
    x = pd.Series(rng.choice([f"c{code}" for code in range(n_categories)], n_rows)).mask(rng.random(n_rows) < share)
    return x.to_frame("x"), rng.random(n_rows) < np.where(x.isna(), 0.9, 0.1)


def fit(name, X, y, **parameters):
    return clone(MODELS[name]).set_params(random_state=0, **parameters).fit(X, y)


def assert_told_apart(model, asked=ASKED):
    new, missing = model.predict_proba(asked)[:, 1]
    assert new < 0.3 and missing > 0.8, (new, missing)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("n_categories", "share"), [(4, 0.1), (4, 0.7), (1, 0.3), (1, 0.7), (2, 0.6), (20, 0.6)])
def test_a_new_category_is_not_a_gap(name, n_categories, share):
    assert_told_apart(fit(name, *telling_gaps(n_categories, share)))


@pytest.mark.parametrize(("n_categories", "share"), [(40, 0.01), (63, 0.3), (100, 0.005), (100, 0.6), (3000, 0.3)])
def test_nor_is_it_in_a_boosters_encodings(n_categories, share):
    X, _ = telling_gaps(n_categories, share, n_rows=8000)
    assert_told_apart(fit("boosted", X, X["x"].isna() | (X.index % 20 == 0)))


@pytest.mark.parametrize("seed", range(8))
def test_its_answer_is_the_same_whatever_the_gaps_mean(seed):
    """With one column, a full tree gives it the answer of a known category, among any weights and targets."""
    rng = np.random.default_rng(seed)
    X, _ = telling_gaps(rng.integers(1, 70), rng.uniform(0.05, 0.9), seed, n_rows=300)
    y = pd.factorize(X["x"])[0]
    y = np.where(y < 0, rng.uniform(-80, 150), rng.permutation(y.max() + 1)[y])
    options = {
        "criterion": ["squared_error", "absolute_error"][seed % 2],
        "categorical_split": ["subset", "one_vs_rest"][seed // 2 % 2],
        "splitter": ["best", "random"][seed // 4],
    }
    tree = jitree.DecisionTreeRegressor(random_state=seed, **options).fit(X, y, rng.exponential(size=300))
    new, missing = tree.predict(ASKED)
    assert missing == pytest.approx(y[X["x"].isna()][0])
    assert np.isclose(new, y[X["x"].notna()]).any()


@pytest.mark.parametrize("name", ["tree", "forest", "boosted"])
def test_in_columns_that_are_cut_in_order(name):
    X, y = telling_gaps(share=0.6)
    assert_told_apart(fit(name, X.astype(pd.CategoricalDtype(["c0", "c1", "c2", "c3"], ordered=True)), y))
    X, y = telling_gaps(2, 0.6)
    constrained = fit(name, X, y, monotonic_cst=[1])
    commonest = X.mode()
    assert_array_equal(constrained.predict_proba(ASKED[:1]), constrained.predict_proba(commonest))


@pytest.mark.parametrize(
    "model", [jitree.ID3Classifier(), jitree.C45Classifier(), jitree.DecisionTreeClassifier(missing="surrogate")]
)
def test_where_a_gap_is_only_unknown_so_is_a_new_category(model):
    new, missing = model.fit(*telling_gaps()).predict_proba(ASKED)[:, 1]
    assert new == missing < 0.5


@pytest.fixture(scope="module", params=[("forest", 4), ("boosted", 4), ("boosted", 100)], ids=str)
def model_and_rows(request):
    name, n_categories = request.param
    X, y = telling_gaps(n_categories, 0.3)
    model = fit(name, X, y ^ (X["x"] == "c1"))
    return model, pd.DataFrame({"x": ["new", None, "c0", "?", " C1"] * 60})


def test_every_scorer_and_file_agrees(model_and_rows, tmp_path):
    model, rows = model_and_rows
    expected = model.predict_proba(rows)
    assert expected[0, 1] < 0.3 and expected[1, 1] == expected[3, 1] > 0.8
    assert_array_equal([model.predict_proba_one(row) for row in rows[:5].to_dict("records")], expected[:5])
    jitree.save(model, tmp_path / "model")
    for loaded in jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(loaded.predict_proba(rows), expected)
    rows.to_parquet(tmp_path / "rows.parquet")
    jitree.score_parquet(model, tmp_path / "rows.parquet", tmp_path / "scored.parquet")
    assert_array_equal(pd.read_parquet(tmp_path / "scored.parquet")["prediction"], model.predict(rows))


@pytest.mark.parametrize("name", engines.NAMES)
def test_sql_agrees(model_and_rows, name):
    model, rows = model_and_rows
    with engines.connected(name) as engine:
        engine.agrees(model, rows[:5])


@needs_quick_sets
def test_onnx_agrees(model_and_rows):
    assert_agrees(*model_and_rows)


def test_explanations_call_it_new(model_and_rows):
    model, rows = model_and_rows
    explained = jitree.shap_values(model, rows[:3])
    assert explained.display_data[:, 0].tolist() == ["(a new category)", "missing", "c0"]
    assert explained.reasons(target=True)["value"].tolist() == [None]
    member = model.estimators_[0]
    assert "new" not in jitree.export_text(member)
    assert set(member.tree_.test(0).categories) <= set(inside(model).schema.columns[0].categories)


def test_a_warm_start_learns_from_new_categories():
    X, y = telling_gaps()
    forest = fit("forest", X, y, warm_start=True)
    is_new = X.index % 4 == 0
    forest.set_params(n_estimators=20).fit(X.mask(is_new[:, None], "new"), y & ~is_new)
    assert_told_apart(pickle.loads(pickle.dumps(forest)))
    assert forest.estimators_[-1].predict_proba(ASKED)[0, 1] == 0
    with pytest.raises(ValueError, match="multiway"):
        forest.set_params(n_estimators=21, algorithm="c45").fit(X, y)


def test_to_an_isolation_forest_it_is_odd_where_gaps_are_usual():
    X, _ = telling_gaps(1, 0.5)
    X["z"] = np.random.default_rng(0).normal(size=len(X))
    assert jitree.IsolationForest(random_state=0).fit(X).predict(ASKED.assign(z=0.0)).tolist() == [-1, 1]


def test_the_imputer_keeps_it_and_does_not_read_it_as_a_gap():
    X, _ = telling_gaps(share=0.3, n_rows=400)
    X["z"] = 10.0 * X["x"].isna() + np.random.default_rng(0).normal(size=len(X)) / 10
    filled = jitree.ForestImputer(10, random_state=0).fit(X).transform(ASKED.assign(z=np.nan))
    assert filled["x"][0] == "new"
    assert_allclose(filled["z"], [0, 10], atol=1)


@pytest.mark.parametrize("code", [-1, 5, 1.0, True])
def test_a_stored_code_is_checked(code):
    state = inside(fit("stump", *telling_gaps())).schema.to_state()
    state["columns"][0]["unseen_code"] = code
    with pytest.raises(ValueError, match="damaged"):
        Schema.from_state(state)


def test_a_model_warns_once_for_each_column():
    model = fit("stump", *telling_gaps())
    for _ in range(2):  # Where it is an error, it is so each time.
        with warnings.catch_warnings(action="error"), pytest.raises(jitree.DataWarning):
            model.predict(ASKED)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for number in range(50):
            model.predict(pd.read_csv(io.StringIO(f"x\nnew{number}")))
            model.predict_one({"x": "new"})
    assert [warning.category for warning in caught] == [jitree.DataWarning]


def test_it_is_like_most_categories_and_not_like_the_commonest():
    X = pd.DataFrame({"x": ["large"] * 500 + [None] * 50 + [f"small {code}" for code in range(20)] * 5})
    y = X["x"].map({"large": 10.0}).fillna(0) + 12 * X["x"].isna()
    assert jitree.DecisionTreeRegressor(categorical_split="subset").fit(X, y).predict(ASKED).tolist() == [0, 12]
