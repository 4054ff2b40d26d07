"""Imported models read their input as their libraries do, in every scorer, file and export."""

import json
import pickle
import re
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import get_scorer

import jitree
from jitree.deploy.imports import ubjson
from jitree.storage import container
from tests.support.versions import is_before

pytestmark = pytest.mark.filterwarnings("error::jitree.DataWarning")
ROW = np.arange(240)
XGBOOST = {"n_estimators": 5, "learning_rate": 1, "n_jobs": 1, "tree_method": "hist"}
LIGHTGBM = {"n_estimators": 5, "learning_rate": 1, "n_jobs": 1, "verbose": -1, "cat_smooth": 0}
LIGHTGBM |= {"min_child_samples": 1, "min_data_in_bin": 1, "min_data_per_group": 1}
ODD_CODES = [-1, -0.5, -1e-30, -1e-60, 0, 0.3, 0.5, 1 - 1e-12, 1.5, 2.9, 3, 7, 66.5, 5000, 2**24, 3e9, 1e30, np.nan]


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments, **options)


def assert_predicts(ours, X, expected):
    assert_allclose(ours.predict(X), expected, rtol=1e-5, atol=1e-4)


def column(*values, times=1):
    return np.tile(np.array(values, float), times)[:, None]


def frame(seed, n_rows=300):
    """A column of codes and one of numbers, with gaps and with -999, and a target that tells them all apart."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"code": rng.choice([0, 1, 2, 3, 5, np.nan], n_rows), "x": rng.choice([-999, 0, 1, 2.5], n_rows)})
    effects = rng.normal(size=(2, 7)) * 10
    return X, effects[0, X["code"].fillna(6).astype(int)] + effects[1, X["x"].clip(-1).astype(int)]


def odd_rows():
    numbers = [-999, -999.00001, -999.001, -998.99996, 0, 1, np.nan]
    return pd.DataFrame([(code, x) for code in [*ODD_CODES, -999] for x in numbers], columns=["code", "x"])


@pytest.fixture(params=["xgboost", "xgboost one-hot", "lightgbm"])
def pair(request):
    """A model with a column of unnamed codes, and for XGBoost a sentinel; and its import."""
    X, y = frame(0)
    if request.param == "lightgbm":
        theirs = request.getfixturevalue("lightgbm").LGBMRegressor(**LIGHTGBM).fit(X, y, categorical_feature=[0])
        return theirs, jitree.from_lightgbm(theirs)
    options = {"enable_categorical": True, "feature_types": ["c", "q"], "missing": -999}
    options["max_cat_to_onehot"] = 99 if "one-hot" in request.param else 1
    theirs = request.getfixturevalue("xgboost").XGBRegressor(**XGBOOST, **options).fit(X, y)
    return theirs, jitree.from_xgboost(theirs, X)


def test_every_scorer_and_file_reads_codes_and_sentinels(pair, tmp_path):
    theirs, ours = pair
    X = odd_rows()
    expected = theirs.predict(X)
    jitree.save(ours, tmp_path / "model")
    for model in ours, jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(ours)):
        assert_predicts(model, X, expected)
    answers = ours.predict(X)
    assert_array_equal(X, odd_rows())
    assert_array_equal([ours.predict_one(row) for row in X.to_dict("records")], answers)
    assert_array_equal([ours.predict_one(row) for row in X.to_numpy()], answers)
    assert_array_equal(ours.predict(X.astype(object)), answers)
    shap = jitree.shap_values(ours, X)
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, answers)
    X.to_parquet(tmp_path / "rows.parquet")
    jitree.score_parquet(ours, tmp_path / "rows.parquet", tmp_path / "scores.parquet")
    assert_array_equal(pd.read_parquet(tmp_path / "scores.parquet")["prediction"], answers)


def test_dask_reads_codes_and_sentinels(pair):
    dask_frames = pytest.importorskip("dask.dataframe")
    import jitree.dask

    _, ours = pair
    X = odd_rows()
    lazy = jitree.dask.predict(ours, dask_frames.from_pandas(X, npartitions=2))
    assert_array_equal(lazy.compute(scheduler="synchronous"), ours.predict(X))


@pytest.mark.parametrize("name", ["sqlite", "duckdb", "postgres", "mysql"])
def test_sql_reads_codes_and_sentinels(pair, name):
    engines = pytest.importorskip("tests.support.engines")
    with engines.connected(name) as engine:
        engine.agrees(pair[1], odd_rows())


@pytest.mark.parametrize("name", ["sqlite", "duckdb", "postgres", "mysql"])
def test_sql_reads_them_from_text_cells_too(pair, name):
    engines = pytest.importorskip("tests.support.engines")
    cells = ["0", " 1.5 ", "2.9", "-0.5", "+3", "5e3", "-999", "-999.00001", "", "nan", None]
    X = pd.DataFrame([(code, x) for code in cells for x in cells], columns=["code", "x"], dtype=object)
    with engines.connected(name) as engine:
        engine.agrees(pair[1], X)
        engine.store(engines.TABLE, X.assign(code="many"))
        with pytest.raises(Exception, match=r"Column .?code.? needs a plain number"):
            engine.check(pair[1], X)


def onnx_answers(model, X):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(jitree.export_onnx(model).SerializeToString())
    names = [each.name for each in session.get_inputs()]
    feed = {"X": X} if names == ["X"] else {name: X[[name]].to_numpy(float) for name in names}
    return session.run(["prediction"], feed)[0].ravel()


def test_onnx_reads_codes_and_sentinels(pair):
    _, ours = pair
    assert_allclose(onnx_answers(ours, odd_rows()), ours.predict(odd_rows()), 1e-12)


def test_onnx_reads_a_sentinel_in_a_matrix(xgboost):
    X = column(-999, 1, 2, 3, times=60)
    ours = jitree.from_xgboost(xgboost.XGBRegressor(**XGBOOST, missing=-999).fit(X, np.tile([10, 0, 5, 10], 60)))
    assert_allclose(onnx_answers(ours, X[:4]), [10, 0, 5, 10], atol=1e-3)


@pytest.mark.parametrize(
    "damage", [{"library": "other"}, {"tested": [2]}, {"tested": [1, 0]}, {"codes": [1]}, {"sentinel": "a"}], ids=str
)
def test_damaged_conventions_are_refused(lightgbm, damage, tmp_path):
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(*frame(0), categorical_feature=[0])
    jitree.save(jitree.from_lightgbm(theirs), path := tmp_path / "model")
    with path.open("rb") as file:
        state = container.read_state(file)
    state["schema"][1]["conventions"] |= damage
    path.write_bytes(container.to_bytes(state))
    with pytest.raises(ValueError, match=r"conventions .* are damaged"):
        jitree.load(path)


def test_codes_lose_their_fractions(xgboost, lightgbm):
    X = column(0, 1, 2, 3, np.nan, times=48)
    y = np.tile([0, 10, 20, 30, 40], 48)
    theirs = xgboost.XGBRegressor(**XGBOOST, enable_categorical=True, feature_types=["c"]).fit(X, y)
    assert_array_equal(jitree.from_xgboost(theirs).predict(column(0.5, 1.5, 2.9)).round(), [0, 10, 20])
    assert_predicts(jitree.from_xgboost(theirs), column(*ODD_CODES), theirs.predict(column(*ODD_CODES)))
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X, y, categorical_feature=[0])
    assert_array_equal(jitree.from_lightgbm(theirs).predict(column(-0.5, 0.5, 1.5, 2.9)).round(), [0, 0, 10, 20])


# XGBoost


@pytest.mark.parametrize("options", [{}, {"booster": "dart"}], ids=str)
def test_dropped_trees_keep_their_weights(xgboost, options):
    rows = xgboost.DMatrix(column(*range(8)), [0, 0, 1, 1, 4, 4, 9, 9])
    options = options | {"rate_drop": 0.5, "one_drop": 1, "max_depth": 1, "eta": 1, "verbosity": 0}
    theirs = quietly(xgboost.train, options, rows, 3)
    assert_predicts(jitree.from_xgboost(theirs), column(*range(8)), theirs.predict(rows))


def test_absent_entries_are_missing_but_zeros_are_not(xgboost):
    dense = np.column_stack([ROW % 2, ROW % 3]).astype(float)
    X = sparse.csr_matrix(dense)
    theirs = xgboost.XGBClassifier(**XGBOOST).fit(X, ROW % 2)
    ours = jitree.from_xgboost(theirs)
    assert ours.score(X, ROW % 2) == 1
    stored_zeros = sparse.csr_matrix(dense + 1)
    stored_zeros.data -= 1
    for table in X, dense, stored_zeros:
        assert_allclose(ours.predict_proba(table), theirs.predict_proba(table), atol=1e-5)


@pytest.mark.parametrize(("n_columns", "missing"), [(4, np.nan), (4, 2), (3000, np.nan), (3000, 2)])
def test_random_sparse_matrices(xgboost, n_columns, missing):
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(np.pad(rng.integers(0, 4, (300, 4)), ((0, 0), (n_columns - 4, 0))).astype(float))
    X.data[::5] = 0
    theirs = xgboost.XGBRegressor(**XGBOOST, missing=missing).fit(X, rng.normal(size=300))
    ours = jitree.from_xgboost(theirs)
    for table in X, X.tocsc(), X.tocoo().astype(int):
        assert_predicts(ours, table, theirs.predict(X))
    assert sparse.issparse(ours._fitted().encode(X)) == (n_columns > 4)
    shap = jitree.shap_values(ours, X[:20])
    assert_allclose(np.ravel(shap.values.sum(axis=1)) + shap.base_values, ours.predict(X[:20]))


@pytest.mark.parametrize("missing", [-999, 0, 0.1, np.inf])
def test_a_sentinel_comes_from_the_estimator_its_old_file_or_the_user(xgboost, missing, tmp_path):
    X = column(missing, 1, 2, 3, times=60)
    theirs = xgboost.XGBRegressor(**XGBOOST, missing=missing).fit(X, np.tile([5, 0, 5, 10], 60))
    assert_predicts(jitree.from_xgboost(theirs), X, theirs.predict(X))
    assert_predicts(jitree.from_xgboost(theirs.get_booster(), missing=missing), X, theirs.predict(X))
    stored = json.loads(theirs.get_booster().save_raw("json"))
    stored["learner"]["attributes"]["scikit_learn"] = json.dumps({"missing": missing})
    assert_predicts(jitree.from_xgboost(json.dumps(stored)), X, theirs.predict(X))
    if is_before(xgboost, "2"):
        quietly(theirs.save_model, tmp_path / "model.json")
        assert_predicts(jitree.from_xgboost(tmp_path / "model.json"), X, theirs.predict(X))


def towns(names):
    return pd.DataFrame({"n": ROW % 5 * 1.0, "town": pd.Categorical.from_codes(ROW % 4, names)})


def test_a_sentinel_that_is_a_named_categorys_code_is_refused(xgboost):
    X = towns(list("abcd"))
    theirs = xgboost.XGBRegressor(**XGBOOST, enable_categorical=True, missing=0).fit(X, ROW % 4)
    with pytest.raises(ValueError, match="missing=0, which is also a code in 'town'"):
        jitree.from_xgboost(theirs, X)


def test_binary_files_need_no_xgboost(xgboost, tmp_path, monkeypatch):
    X = towns([10, 20, 30, 40])
    theirs = xgboost.XGBClassifier(**XGBOOST, enable_categorical=True).fit(X, ROW % 4)
    quietly(theirs.save_model, tmp_path / "model.ubj")
    expected = theirs.predict_proba(X)
    raw = theirs.get_booster().save_raw("ubj")
    monkeypatch.setitem(sys.modules, "xgboost", None)
    for source in tmp_path / "model.ubj", raw:
        assert_allclose(jitree.from_xgboost(source, X).predict_proba(X), expected, atol=1e-5)
    for length in range(0, len(raw), len(raw) // 20):
        with pytest.raises(ValueError, match="not a whole XGBoost model"):
            jitree.from_xgboost(raw[:length], X)


def test_ubjson_in_the_forms_that_xgboost_does_not_write():
    assert ubjson.loads(b"[ZTFi\xffU\xffI\x01\x00SU\x02\xc3\xa9{#i\x01i\x01a[]]") == [
        *(None, True, False, -1, 255, 256, "é"),
        {"a": []},
    ]
    for greedy in b"[$d#l\x7f\xff\xff\xff", b"[#l\x7f\xff\xff\xffZ", b"[$Z#l\x7f\xff\xff\xff", b"Si\xff", b"[" * 10**5:
        with pytest.raises(ValueError, match="not a whole XGBoost model"):
            jitree.from_xgboost(greedy)


@pytest.mark.parametrize("objective", ["reg:logistic", "binary:logistic"])
def test_a_logistic_regressor(xgboost, objective, tmp_path):
    X, y = frame(0)
    theirs = xgboost.XGBRegressor(**XGBOOST, objective=objective).fit(X, (y - y.min()) / np.ptp(y))
    quietly(theirs.save_model, tmp_path / "model.json")
    sources = [theirs, tmp_path / "model.json"] + [theirs.get_booster()] * (objective == "reg:logistic")
    for source in sources:
        jitree.save(jitree.from_xgboost(source), tmp_path / "model")
        assert_allclose(jitree.load(tmp_path / "model").predict(X), theirs.predict(X), atol=1e-6)


def test_a_logistic_regressor_in_sql_and_onnx(xgboost):
    engines = pytest.importorskip("tests.support.engines")
    X, y = frame(0)
    ours = jitree.from_xgboost(xgboost.XGBRegressor(**XGBOOST, objective="reg:logistic").fit(X, y > np.median(y)))
    assert_allclose(onnx_answers(ours, X), ours.predict(X), 1e-12)
    with engines.connected("sqlite") as engine:
        engine.agrees(ours, X)


def test_names_outside_ascii(xgboost):
    X = towns(["Köln", "Lyon", "Zürich", "東京"])
    theirs = xgboost.XGBRegressor(**XGBOOST, enable_categorical=True).fit(X, ROW % 4)
    assert_predicts(jitree.from_xgboost(theirs, X), X.astype({"town": object}), theirs.predict(X))
    if not is_before(xgboost, "3.4"):
        assert_predicts(jitree.from_xgboost(theirs), X.astype({"town": object}), theirs.predict(X))
    elif not is_before(xgboost, "3.1"):
        with pytest.raises(ValueError, match="cannot match the categories of column 'town'"):
            jitree.from_xgboost(theirs)


@pytest.mark.parametrize("names", [list("dcba"), [10, 20, 30, 40], [1, 2, 3, 4]], ids=str)
def test_a_model_without_the_names_of_its_categories(xgboost, names):
    X = towns(names)
    theirs = xgboost.XGBRegressor(**XGBOOST, enable_categorical=True).fit(X, ROW % 4)
    stored = json.loads(theirs.get_booster().save_raw("json"))
    stored["learner"]["gradient_booster"]["model"].pop("cats", None)
    assert_predicts(jitree.from_xgboost(json.dumps(stored), X[:0]), X, theirs.predict(X))
    with pytest.warns(jitree.DataWarning, match="does not name the categories of 'town'"):
        ours = jitree.from_xgboost(json.dumps(stored))
    assert_predicts(ours, X.assign(town=X["town"].cat.codes), theirs.predict(X))
    with pytest.raises(ValueError, match=r"Column 'town' has the categories .* as X to from_xgboost"):
        ours.predict(X)


@pytest.mark.parametrize(
    "labels",
    [[10, 20], [1, 0], [0, 1], ["a", 7], ["floor area", "b"], pd.MultiIndex.from_tuples(["ax", "ay"])],
    ids=str,
)
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_labels_that_the_library_respells(library, labels, request):
    X = pd.DataFrame(np.column_stack([ROW % 2, ROW % 3]) * 1.0, columns=labels)
    y = ROW % 2 * 10 + ROW % 3
    if library == "xgboost":
        theirs = request.getfixturevalue(library).XGBRegressor(**XGBOOST).fit(X, y)
    elif isinstance(labels, pd.MultiIndex):
        pytest.skip("LightGBM refuses these labels")
    else:
        theirs = request.getfixturevalue(library).LGBMRegressor(**LIGHTGBM).fit(X, y)
    ours = getattr(jitree, f"from_{library}")(theirs)
    expected = theirs.predict(X)
    swapped = X.iloc[:, ::-1]
    for table in X, swapped:
        assert_predicts(ours, table, expected)
        assert_allclose([ours.predict_one(table.iloc[1]), ours.predict_one(table.iloc[1].to_dict())], expected[1], 1e-5)
    assert [len(jitree.partial_dependence(ours, swapped, label)) for label in labels] == [2, 3]


# LightGBM


def sizes(ordered=False, constant=False):
    codes = ROW % 3 * (not constant)
    return pd.DataFrame({"size": pd.Categorical.from_codes(codes, [10, 20, 30, 40], ordered), "shop": ROW // 3 % 4})


@pytest.mark.parametrize(
    ("X", "declared"), [(sizes(ordered=True), "auto"), (sizes(), ["shop"]), (sizes(constant=True), ["shop"])]
)
def test_categories_that_could_be_another_columns(lightgbm, X, declared):
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X, ROW % 3 * 10 + X["shop"], categorical_feature=declared)
    with pytest.raises(ValueError, match=r"the categories 10, 20, 30.* training frame as X"):
        jitree.from_lightgbm(theirs).predict(X)
    assert_predicts(jitree.from_lightgbm(theirs, X), X, theirs.predict(X))
    with pytest.raises(ValueError, match="0 columns of categories where training had 1"):
        jitree.from_lightgbm(theirs, X.astype(int))


def test_integers_beside_an_ordinary_category(lightgbm):
    X = sizes()
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X, ROW % 3 * 10 + X["shop"])
    for table in X, X.astype(int):
        assert_predicts(jitree.from_lightgbm(theirs), table, theirs.predict(X))


@pytest.mark.parametrize("n_kept", [3, 1])
def test_a_continued_model_keeps_its_earlier_codes(lightgbm, n_kept):
    X = np.column_stack([ROW % 6, ROW % 5]) * 1.0
    first = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X, 10 * X[:, 0], categorical_feature=[0])
    later = X[X[:, 0] < n_kept]
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(later, 11 * later[:, 0], categorical_feature=[0], init_model=first)
    assert_predicts(jitree.from_lightgbm(theirs), X, theirs.predict(X))


def test_integer_arrays_are_rounded_but_frames_are_not(lightgbm):
    X = (1_700_000_000 + 10 * ROW)[:, None]
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X, ROW)
    ours = jitree.from_lightgbm(theirs)
    assert (theirs.predict(X) != theirs.predict(X * 1.0)).any()
    for table in X, X.astype(np.int32), X.tolist(), X * 1.0, pd.DataFrame(X):
        assert_predicts(ours, table, theirs.predict(table))
    for rows in X, X.tolist():
        assert_allclose([ours.predict_one(row) for row in rows], theirs.predict(X))


# Any library


def test_a_margin_of_zero_is_scikit_learns_second_class():
    X = column(0, 0, 1, 1)
    ours = jitree.from_sklearn(GradientBoostingClassifier().fit(X, list("abab")))
    assert [*ours.predict(X), ours.predict_one(X[0])] == ["b"] * 5


def test_two_classes_with_a_margin_each_have_one_log_odds(xgboost, lightgbm):
    X, signal = frame(0)
    y = (signal + np.random.default_rng(0).normal(0, 10, len(X)) > np.median(signal)).astype(int)
    for ours in (
        jitree.from_xgboost(xgboost.train({"objective": "multi:softprob", "num_class": 2}, xgboost.DMatrix(X, y), 3)),
        jitree.from_lightgbm(lightgbm.LGBMClassifier(**LIGHTGBM, objective="multiclass", num_class=2).fit(X, y)),
    ):
        assert_allclose(ours.decision_function(X), np.diff(ours.predict_log_proba(X))[:, 0], atol=1e-9)
        assert get_scorer("roc_auc")(ours, X, y) > 0.7


@pytest.mark.parametrize("key", ["num_feature", "num_class", "categories", "categories_sizes"])
def test_xgboosts_huge_counts_are_refused(xgboost, key):
    X, y = frame(0)
    theirs = xgboost.XGBRegressor(**XGBOOST, enable_categorical=True, feature_types=["c", "q"]).fit(X.to_numpy(), y)
    text = theirs.get_booster().save_raw("json").decode()
    with pytest.raises(ValueError, match=r"out of range|overlap"):
        jitree.from_xgboost(re.sub(rf'("{key}":["\[])\d+', r"\g<1>2000000000", text))


def test_lightgbms_huge_counts_are_refused_or_cost_nothing(lightgbm):
    X, y = frame(0)
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X, y, categorical_feature=[0])
    text = theirs.booster_.model_to_string()
    with pytest.raises(ValueError, match="trees in a round, 2,000,000,000, is out of range"):
        jitree.from_lightgbm(text.replace("num_tree_per_iteration=1", "num_tree_per_iteration=2000000000"))
    ours = jitree.from_lightgbm(text.replace("feature_infos=", "feature_infos=2000000000:"))
    assert_predicts(ours, X, theirs.predict(X))
