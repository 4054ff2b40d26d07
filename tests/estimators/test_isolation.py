import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.ensemble._iforest import _average_path_length
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import jitree
from tests.support.everyone import flat_trees
from tests.support.shipped import awkward


def cloud(rng, n_rows=1000):
    """The first 20 rows are scattered widely."""
    return np.vstack([rng.uniform(-5, 5, (20, 4)), rng.normal(size=(n_rows - 20, 4))])


@parametrize_with_checks([jitree.IsolationForest(10)])
@pytest.mark.filterwarnings("ignore::jitree.DataWarning")
def test_scikit_learns_checks(estimator, check):
    if "sample_weight_equivalence" in repr(check):
        pytest.skip("a weight is not a repeat in a sample of rows, as in scikit-learn's own")
    check(estimator)


def test_it_has_scikit_learns_parameters_and_much_its_scores(rng):
    X = cloud(rng)
    ours = jitree.IsolationForest(400, random_state=0)
    theirs = ensemble.IsolationForest(n_estimators=400, random_state=0)
    assert theirs.get_params().items() - ours.get_params().items() == {("verbose", 0)}
    assert_allclose(ours.fit(X).score_samples(X), theirs.fit(X).score_samples(X), atol=0.04)
    assert roc_auc_score(np.arange(1000) >= 20, ours.decision_function(X)) > 0.97
    assert (ours.offset_, ours.max_samples_, len(ours.estimators_)) == (-0.5, 256, 400)
    assert np.mean(ours.set_params(contamination=0.05).fit_predict(X) == -1) == 0.05


@pytest.mark.parametrize(
    "options", [{}, {"max_samples": 0.9, "bootstrap": True}, {"max_samples": 2}, {"max_features": 2}], ids=str
)
def test_a_score_is_the_mean_path_length(options, rng):
    X = awkward(600)[0]
    forest = jitree.IsolationForest(7, random_state=0, **options).fit(X)
    lengths = [
        tree.decision_path(X).sum(axis=1).A1
        - 1
        + _average_path_length(tree.tree_.weighted_n_node_samples[tree.apply(X)])
        for tree in forest
    ]
    assert_allclose(
        forest.score_samples(X), -(2 ** (-np.mean(lengths, axis=0) / _average_path_length([forest.max_samples_])))
    )
    for tree in flat_trees(forest):
        assert tree.weighted_n_node_samples[0] == forest.max_samples_ and tree.max_depth <= np.ceil(
            np.log2(forest.max_samples_)
        )
        assert len(set(tree.feature) - {-2}) <= options.get("max_features", 8)
    assert_array_equal(
        jitree.IsolationForest(7, random_state=0, n_jobs=1, **options).fit(X).score_samples(X), forest.score_samples(X)
    )


@pytest.mark.filterwarnings("ignore:Categories unseen")
def test_a_rare_or_new_category_or_gap_is_odd_and_shap_says_so(rng):
    X = pd.DataFrame(rng.normal(size=(5000, 2)), columns=["a", "b"]).assign(
        c=rng.choice(list("pqrst"), 5000, p=[0.6, 0.2, 0.1, 0.099, 0.001])
    )
    forest = jitree.IsolationForest(random_state=0).fit(X)
    rows = pd.DataFrame({"a": [0, 0, 0, np.nan, 0], "b": [0, 0, 0, 0, 6], "c": ["p", "t", "new", "p", "p"]})
    usual, *odd = forest.score_samples(rows)
    assert max(odd) < usual - 0.1
    result = jitree.shap_values(forest, rows)
    assert result.reasons(1)["column"].tolist()[1:] == ["c", "c", "a", "b"] and result.scale == "path length"
    assert_allclose(
        result.base_values + result.values.sum(axis=1), np.mean([tree.predict(rows) for tree in forest], axis=0)
    )


def test_it_saves_and_scores_parquet_dask_and_sparse_tables(rng, tmp_path):
    X = awkward(300)[0]
    jitree.save(forest := jitree.IsolationForest(20, contamination=0.1).fit(X), tmp_path / "model")
    X.to_parquet(tmp_path / "rows")
    jitree.score_parquet(jitree.load(tmp_path / "model"), tmp_path / "rows", tmp_path / "scored")
    scored = pd.read_parquet(tmp_path / "scored")
    assert scored.to_dict("list") == {
        "prediction": forest.predict(X).tolist(),
        "score": forest.score_samples(X).tolist(),
    }
    assert_array_equal(jitree.dask.predict(forest, dd.from_pandas(X, 2)).compute(scheduler="sync"), forest.predict(X))
    forest.offset_ = 0.0
    assert (forest.predict(X) == -1).all() and "20 trees" in forest._repr_html_()
    X = sparse.csr_array(np.maximum(cloud(rng), 0))
    assert_array_equal(forest.fit(X).score_samples(X), forest.score_samples(X.toarray()))


def test_a_warm_start_keeps_its_trees():
    X = awkward(300)[0]
    grown = jitree.IsolationForest(3, warm_start=True, random_state=0).fit(X).set_params(n_estimators=8).fit(X)
    assert_array_equal(grown.score_samples(X), jitree.IsolationForest(8, random_state=0).fit(X).score_samples(X))


@pytest.mark.parametrize("name", ["report", "calibrate", "oob_importance", "export_sql", "export_onnx", "to_sklearn"])
def test_tools_that_need_a_target_refuse_it(name, rng):
    forest = jitree.IsolationForest(2).fit(cloud(rng))
    X = cloud(rng)
    with pytest.raises(TypeError, match="not an IsolationForest"):
        getattr(jitree, name)(
            forest, *{"export_sql": ["t"], "export_onnx": [], "to_sklearn": []}.get(name, [X, X[:, 0]])
        )


def test_a_warm_start_on_a_table_with_no_categories(rng):
    X = rng.normal(size=(400, 5))
    grown = jitree.IsolationForest(3, warm_start=True, random_state=0).fit(X).set_params(n_estimators=8).fit(X)
    whole = jitree.IsolationForest(8, random_state=0).fit(X)
    np.testing.assert_array_equal(grown.score_samples(X), whole.score_samples(X))


def test_a_new_offset_moves_the_verdicts_and_is_stored(rng, tmp_path):
    X = rng.normal(size=(200, 2))
    forest = jitree.IsolationForest(10, random_state=0).fit(X)
    forest.offset_ = np.quantile(forest.score_samples(X), 0.25)
    jitree.save(forest, tmp_path / "forest")
    assert (jitree.load(tmp_path / "forest").predict(X) == -1).sum() == (forest.predict(X) == -1).sum() == 50


@pytest.mark.parametrize("convert", [np.array, np.float32, sparse.csr_array])
def test_a_new_number_in_a_constant_column_is_odd_and_other_rows_score_as_without_it(convert, rng):
    X = np.c_[rng.normal(size=(500, 2)), np.zeros(500), np.full(500, 0.1)]
    forest = jitree.IsolationForest(random_state=0).fit(convert(X))
    rows = np.array([[0, 0, 0, 0.1], [0, 0, 1000, 0.1], [0, 0, -1e-9, 0.1], [0, 0, 0, 0.11], [0, 0, 0, np.nan]])
    for asked in rows, np.float32(rows), np.tile(rows, (20, 1)):
        assert forest.predict(asked)[:5].tolist() == [1, -1, -1, -1, -1]
    without = jitree.IsolationForest(random_state=0).fit(X[:, :2])
    assert np.abs(forest.score_samples(X) - without.score_samples(X[:, :2])).mean() < 0.015


@pytest.mark.filterwarnings("ignore:Categories unseen")
def test_so_is_a_new_category_or_gap_after_a_warm_start_and_saving_and_shap_says_so(rng, tmp_path):
    X = pd.DataFrame({"a": rng.normal(size=300), "kind": rng.choice(list("pq"), 300), "site": "x", "open": True})
    X["fee"] = np.where(rng.random(300) < 0.5, 5.0, np.nan)
    X.loc[0, "fee"] = 7.0
    weights = np.arange(300) > 0
    forest = jitree.IsolationForest(20, warm_start=True, random_state=0).fit(X, sample_weight=weights)
    jitree.save(forest.set_params(n_estimators=40).fit(X, sample_weight=weights), tmp_path / "forest")
    forest = jitree.load(tmp_path / "forest")
    changes = [{"fee": np.nan}, {"site": "y"}, {"site": None}, {"open": False}, {"fee": 7.0}]
    rows = pd.DataFrame([{"a": 0.0, "kind": "p", "site": "x", "open": True, "fee": 5.0} | each for each in changes])
    assert len(forest) == 40 and forest.predict(rows).tolist() == [1, -1, -1, -1, -1]
    whole = jitree.IsolationForest(40, random_state=0).fit(X, sample_weight=weights)
    assert_array_equal(forest.score_samples(rows), whole.score_samples(rows))
    result = jitree.shap_values(forest, rows[1:])
    assert result.reasons(1)["column"].tolist() == ["site", "site", "open", "fee"]
    lengths = np.mean([tree.predict(rows[1:]) for tree in forest], axis=0)
    assert_allclose(result.base_values + result.values.sum(axis=1), lengths)
    assert "site" in jitree.export_text(forest[0]) and "nan" not in jitree.export_svg(forest[0])


def test_a_tree_guards_only_some_of_very_many_constant_columns(rng):
    X = np.c_[rng.normal(size=(100, 2)), np.zeros((100, 60))]
    forest = jitree.IsolationForest(random_state=0).fit(X)
    assert {np.count_nonzero(tree.feature >= 2) for tree in flat_trees(forest)} == {64}
    assert forest.predict(np.eye(62)[2:]).tolist() == [-1] * 60
