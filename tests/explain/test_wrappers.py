"""The tools take a Pipeline or a fitted search, and give that wrapper's answers."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder

import jitree
from tests.support.noisy import noisy

pytestmark = pytest.mark.filterwarnings("error::jitree.DataWarning")


def shops(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(18, 80, n_rows), "spend": rng.normal(500, 100, n_rows)})
    X["town"] = rng.choice(["Bath", "Hull", "York"], n_rows)
    y = (X["age"] - 49) / 18 + (X["town"] == "York") + rng.normal(size=n_rows)
    return X.set_axis(X.index + 1000), y.to_numpy()


X, y = shops(300, 0)
NEW_X, NEW_Y = shops(1000, 1)


def forest():
    return jitree.RandomForestRegressor(20, random_state=0)


def encoder(**options):
    parts = (StandardScaler(), ["age", "spend"]), (OneHotEncoder(), ["town"])
    return make_column_transformer(*parts, verbose_feature_names_out=False, **options)


def searched(model):
    return GridSearchCV(model, {}, cv=2)


WRAPPERS = {
    "search": searched,
    "no steps": lambda model: Pipeline([("nothing", "passthrough"), ("model", model)]),
    "array": lambda model: make_pipeline(encoder(), model),
    "sparse": lambda model: make_pipeline(encoder(sparse_threshold=1), model),
    "frame": lambda model: make_pipeline(FunctionTransformer(lambda rows: rows.assign(age=-rows["age"])), model),
    "nested": lambda model: searched(make_pipeline(encoder(), searched(make_pipeline(PCA(4), model)))),
}


@pytest.fixture(scope="module", params=WRAPPERS)
def wrapper(request):
    return WRAPPERS[request.param](forest()).fit(X, y)


def test_shap_values_add_up_to_the_wrappers_answers(wrapper):
    result = jitree.shap_values(FrozenEstimator(wrapper), NEW_X[:9])
    assert_allclose(result.base_values + result.values.sum(axis=1), wrapper.predict(NEW_X[:9]))
    assert result.feature_names[0] in ("age", "pca0")
    assert_allclose(jitree.shap_interactions(wrapper, NEW_X[:9]).values.sum(axis=2), result.values, atol=1e-12)


@pytest.mark.parametrize("column", ["age", "spend", "town"])
def test_partial_dependence_goes_by_the_users_own_columns(wrapper, column):
    curve = jitree.partial_dependence(wrapper, X, column, n_points=4)["prediction"]
    assert len(curve) >= 3 and curve.index.isin(X[column]).all()
    assert_allclose(curve, [wrapper.predict(X.assign(**{column: value})).mean() for value in curve.index])


def test_the_training_table_is_known(wrapper):
    assert "Out-of-bag quality" in jitree.report(wrapper, X, y)
    assert jitree.oob_importance(wrapper, X, y)["mean"].max() > 0.3
    assert jitree.oob_curve(wrapper, X, y).iloc[-1] > 0.9
    calibrated = jitree.calibrate(wrapper, X, y)
    assert_array_equal(calibrated.predict(NEW_X), wrapper.predict(NEW_X))
    assert jitree.proximity(wrapper, NEW_X[:5], reference=X).shape == (5, 300)


def test_charts_and_views_name_the_transformers_columns():
    pytest.importorskip("matplotlib").use("agg")
    pipeline = make_pipeline(encoder(), jitree.DecisionTreeRegressor(max_depth=3)).fit(X, y)
    row = X.iloc[0]
    for view in jitree.export_text, jitree.export_graphviz, lambda model: jitree.export_svg(model, highlight=row):
        assert "town_York" in view(pipeline)
    assert jitree.export_rules(pipeline, X, y)["test_rows"].sum() == len(X)
    assert "town_York" in jitree.explain_node(pipeline, X, y).index
    assert "after ColumnTransformer" in jitree.report(pipeline, NEW_X, NEW_Y)
    assert len(set(jitree.snip(pipeline, 0).predict(X))) == 1 < len(set(pipeline.predict(X)))
    assert not hasattr(pipeline[-1], "feature_names_in_") and "feature_0" in jitree.export_text(pipeline[-1])

    assert f"{pipeline.predict(X[:1])[0]:.2f}"[:-1] in jitree.plot.explanation(pipeline, row).get_title()
    assert jitree.plot.importance(pipeline).get_yticklabels()[0].get_text() == "age"
    assert jitree.plot.decision_regions(pipeline, X, y, ["age", "town"]).get_xlim()[1] > 70
    assert jitree.plot.partial_dependence(pipeline, X, "spend").get_xlim()[0] > 100
    assert jitree.plot.pruning_curve(pipeline, X, y).get_title().startswith("Pruning chose")
    pytest.importorskip("matplotlib.pyplot").close("all")


def test_arrays_and_texts():
    table, target = noisy(200)
    pipeline = make_pipeline(StandardScaler(), forest()).fit(table.to_numpy() * 100, target)
    assert jitree.partial_dependence(pipeline, table.to_numpy() * 100, 0).index.max() > 100
    texts = ["good buy", "bad buy", "good", "so bad"] * 5
    pipeline = make_pipeline(CountVectorizer(), jitree.DecisionTreeClassifier()).fit(texts, [1, 0] * 10)
    assert jitree.shap_values(pipeline, texts).reasons(1)["column"].isin(["good", "bad"]).all()


@pytest.mark.parametrize("name", ["search", "no steps"])
def test_exports_and_files_give_the_wrappers_answers(name, tmp_path):
    wrapper = WRAPPERS[name](forest()).fit(X, y)
    jitree.save(wrapper, tmp_path / "model")
    assert_array_equal(jitree.load(tmp_path / "model").predict(X), wrapper.predict(X))
    database = sqlite3.connect(":memory:")
    X.to_sql("shops", database, index=False)
    assert_array_equal(pd.read_sql(jitree.export_sql(wrapper, "shops"), database)["prediction"], wrapper.predict(X))
    database.close()


def test_a_search_goes_to_scikit_learn():
    table, target = noisy(50)
    search = searched(forest()).fit(table, target)
    assert_allclose(jitree.to_sklearn(search).predict(table), search.predict(table))


def test_exports_and_files_refuse_a_transformer_by_name(tmp_path):
    wrapper = searched(make_pipeline(StandardScaler(), forest())).fit(*noisy(50))
    for tool, arguments in (jitree.export_sql, ["t"]), (jitree.save, [tmp_path / "model"]), (jitree.to_sklearn, []):
        with pytest.raises(TypeError, match="cannot include a pipeline's StandardScaler"):
            tool(wrapper, *arguments)


def test_wrappers_without_one_models_answers_are_refused():
    with pytest.raises(NotFittedError):
        jitree.shap_values(searched(forest()), X)
    with pytest.raises(ValueError, match="refit=True"):
        jitree.shap_values(searched(forest()).set_params(refit=False).fit(X, y), X)
    with pytest.raises(TypeError, match=r"not sklearn\.calibration\.CalibratedClassifierCV"):
        jitree.shap_values(make_pipeline(encoder(), CalibratedClassifierCV(jitree.DecisionTreeClassifier())), X)


def test_tune_gives_a_fitted_pipeline():
    pipeline = make_pipeline(encoder(), forest())
    tuned = jitree.tune(pipeline, X, y, grid={"min_samples_leaf": [1, 15]})
    assert tuned[-1].min_samples_leaf == 15 and tuned.score(NEW_X, NEW_Y) > 0.4
    assert not hasattr(pipeline[0], "transformers_")


def test_training_rows_are_known_behind_a_transformer_that_cross_fits():
    table = X.assign(shop=np.random.default_rng(0).integers(0, 100, len(X)))
    steps = make_column_transformer((TargetEncoder(), ["town", "shop"]), remainder="passthrough")
    pipeline = make_pipeline(steps, forest()).fit(table, y)
    with pytest.raises(ValueError, match="the pipeline's training rows"):
        jitree.report(pipeline, table, y)
    assert "Test table" in jitree.report(pipeline, NEW_X[:300].assign(shop=1), NEW_Y[:300])
