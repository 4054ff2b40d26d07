"""Boosted trees on wide tables: which columns screening keeps, and how that fits with the other options."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss, roc_auc_score

import jitree
from jitree import BoostedTreesClassifier, BoostedTreesRegressor
from jitree.estimators.base import read_training
from jitree.estimators.boosting_base import boosting_learner, given_hyperparameters
from jitree.explain.cross_fitting import cross_fitted_margins
from jitree.growing.boosting import screening
from jitree.growing.boosting.learner import BoostingLearner
from jitree.growing.boosting.options import BoostingProblem
from jitree.growing.boosting.plan import Plan
from jitree.growing.boosting.quick_runs import QuickRuns
from jitree.growing.boosting.runs import Runner
from jitree.growing.boosting.trees import trees_of
from jitree.growing.folds import row_pairs
from jitree.losses import SquaredError
from jitree.model.fitted import fitted

QUICK = {"style": "sparing", "learning_rate": 0.3, "random_state": 0, "n_jobs": 1}
USEFUL = [61, 77, 93]  # They come late, since the first columns win a tie.


def noise(n_rows, n_columns=100, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, n_columns)), rng.normal(size=n_rows)


def three_useful(n_rows=400, seed=0):
    X, errors = noise(n_rows, seed=seed)
    return X, X[:, USEFUL].sum(axis=1) + errors / 2


def kept(model):
    return model.settings_["kept_columns"]


def columns_tested(model):
    return set(np.flatnonzero(model.feature_importances_).tolist())


def screened(model, X, y):
    """The columns that a fit would keep, without the fit."""
    mask = boosting_learner(model, read_training(model, X, y), ()).options.kept_features
    return set(range(X.shape[1]) if mask is None else np.flatnonzero(mask.any(axis=0)).tolist())


@pytest.fixture(scope="module")
def regressor():
    return BoostedTreesRegressor(**QUICK).fit(*three_useful())


def test_useless_columns_are_dropped(regressor):
    assert set(USEFUL) <= columns_tested(regressor) <= set(kept(regressor))
    assert 32 <= len(kept(regressor)) < 60
    unscreened = BoostedTreesRegressor(kept_columns="all", **QUICK).fit(*three_useful())
    assert columns_tested(unscreened) - set(kept(regressor)) and kept(unscreened) == "all"


def test_the_error_falls_where_useless_columns_hide_interactions():
    X, y = make_classification(3500, 150, n_informative=8, n_redundant=0, n_clusters_per_class=6, random_state=0)
    models = [
        BoostedTreesClassifier(kept_columns=which, random_state=0).fit(X[:1500], y[:1500]) for which in (None, "all")
    ]
    with_screening, without = (1 - model.score(X[1500:], y[1500:]) for model in models)
    assert with_screening < 0.95 * without


def test_narrow_tables_related_columns_and_given_rounds_cost_no_quick_run(monkeypatch):
    monkeypatch.setattr(screening, "QuickRuns", None)
    X, y = three_useful()
    assert "kept_columns" not in BoostedTreesRegressor(**QUICK).fit(X[:, 61:], y).settings_
    assert "kept_columns" not in BoostedTreesRegressor(n_estimators=2).fit(X, y).settings_
    assert len(screened(BoostedTreesRegressor(), X + y[:, None], y)) == 100


def test_columns_that_each_matter_a_little_are_kept():
    X, _ = noise(1500)
    assert len(screened(BoostedTreesRegressor(**QUICK), X, X.sum(axis=1))) >= 95


def test_faint_effects_are_kept_where_held_out_rows_are_too_few_to_tell(monkeypatch):
    monkeypatch.setattr(screening, "QuickRuns", None)
    X, errors = noise(120, 600)
    y = errors > 0
    X[y, 300:] += 0.3
    assert len(screened(BoostedTreesClassifier(), X, y)) == 600


def test_related_columns_go_if_the_others_do_better_without_them():
    X, shared = noise(800, 400)
    X += shared[:, None]
    columns = screened(BoostedTreesRegressor(**QUICK), X, X[:, USEFUL].sum(axis=1))
    assert set(USEFUL) <= columns and 128 <= len(columns) < 250


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_columns_that_matter_only_together_come_back(n_classes):
    X, errors = noise(600, 300)
    product = X[:, 211] * X[:, 287]
    if n_classes:
        model, y = BoostedTreesClassifier(**QUICK), (product > 0) + (n_classes - 2) * (X[:, 5] > 0)
    else:
        model, y = BoostedTreesRegressor(**QUICK), 2 * X[:, 5] + product + errors / 4
    columns = screened(model, X, y)
    assert {211, 287} <= columns and len(columns) < 200


def test_a_quantile_keeps_a_column_that_sets_only_the_spread():
    X, errors = noise(1000, 300)
    y = 5 * X[:, 5] + errors * np.where(X[:, 211] > 0, 2.0, 0.5)
    columns = screened(BoostedTreesRegressor(loss="quantile", quantile=[0.1, 0.9], **QUICK), X, y)
    assert {5, 211} <= columns and len(columns) < 200


def test_early_stopping_is_not_fooled_by_chosen_noise():
    X, errors = noise(2150, 1000)
    y = errors > 0
    model = BoostedTreesClassifier(random_state=0).fit(X[:150], y[:150])
    assert model.history_["validation_loss"].min() > 0.66
    assert log_loss(y[150:], model.predict_proba(X[150:])) < 0.72


@pytest.mark.parametrize("constraint", [None, "pairwise"])
def test_a_fold_of_the_search_tests_only_its_own_columns(constraint):
    X, y = three_useful()
    model = BoostedTreesRegressor(interaction_cst=constraint, **QUICK)
    training = read_training(model, X, y)
    learner = boosting_learner(model, training, row_pairs(training, 3, seed=0))
    by_fold = learner.options.kept_features
    assert len(by_fold) == 3 and (by_fold[0] != by_fold[1]).any()
    runs = learner.runs_for_screening(learner.candidates({}, stops_early=False)[0], will_cross_fit=False)
    Runner(runs, 1).advance(runs, 30)
    for run, is_own in zip(runs, by_fold, strict=True):
        tested = set().union(*(tree.splits.tested_features() for tree in trees_of([run], 30, 100, 1.0, 1.0)))
        assert len(tested) > 3 and is_own[list(tested)].all()


def test_the_cross_fitting_of_quantiles_gains_nothing_from_chosen_noise():
    X, y = noise(1300, 1000)
    model = BoostedTreesRegressor(loss="quantile", **QUICK)
    training = read_training(model, X, y)
    learner = BoostingLearner(BoostingProblem(training, SquaredError(), boosting_learner(model, training, ()).options))
    assert learner.options.kept_features is not None
    cross_fitted = learner.cross_fitted_sums(Plan(learner.candidates({}, stops_early=False)[0], 20))
    assert np.corrcoef(cross_fitted, y)[0, 1] < 0.07


def test_rare_flags_that_each_matter_a_little_are_kept():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((6000, 2000), np.float32) < 0.002, dtype=float)
    y = X @ rng.normal(size=2000) / 4 + rng.normal(size=6000)
    assert len(screened(BoostedTreesRegressor(**QUICK), X, y)) == 2000


def test_cross_fitted_calibration_screens_each_fold_afresh():
    X, errors = noise(100, 200, seed=1)
    y = errors > 0
    model = BoostedTreesClassifier(**QUICK).fit(X, y)
    model.settings_["n_estimators"] = 20  # So many would learn the chance agreement of the kept columns with y.
    margins, _ = cross_fitted_margins(model, fitted(model, "calibrate"), X, y[:, None].astype(float))
    assert roc_auc_score(y, margins.ravel()) < 0.62


def test_threads_and_sparse_storage_do_not_change_the_model():
    X, errors = noise(400)
    X[:, ::3] *= np.abs(X[:, ::3]) > 1.7
    X[:, 1::3] = np.minimum(X[:, 1::3], 0.5)
    y = X[:, USEFUL].sum(axis=1) + X[:, 20] * X[:, 50] / 2 + errors / 4
    dense = BoostedTreesRegressor(**QUICK).fit(X, y)
    for table, n_jobs in (X, 2), (sparse.csc_matrix(X), 1):
        other = BoostedTreesRegressor(**QUICK | {"n_jobs": n_jobs}).fit(table, y)
        assert kept(other) == kept(dense) and np.array_equal(other.predict(X), dense.predict(X))


def test_the_settings_give_a_like_model_and_are_stored(regressor, tmp_path):
    X, y = three_useful()
    jitree.save(regressor, tmp_path / "model.jitree")
    settings = jitree.load(tmp_path / "model.jitree").settings_
    assert settings == regressor.settings_ and settings["max_features"] < len(kept(regressor))
    like = BoostedTreesRegressor(**settings, random_state=1).fit(sparse.csr_array(X), y)
    assert like.settings_ == settings and columns_tested(like) <= set(kept(regressor))
    assert abs(like.score(*three_useful(2000, seed=1)) - regressor.score(*three_useful(2000, seed=1))) < 0.04


def test_max_features_counts_among_the_kept_columns():
    X, y = three_useful()
    for max_features, count in (7, 7), (0.5, 10), (50, 20):
        model = BoostedTreesRegressor(n_estimators=1, max_features=max_features, kept_columns=range(20))
        learner = boosting_learner(model, training := read_training(model, X, y), ())
        assert given_hyperparameters(model, training, learner)["max_features"] == count / 20


def test_a_frame_keeps_its_offset_its_constraints_and_whole_columns():
    X, y = three_useful()
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(X).add_prefix("x")
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, len(y)), "D")
    frame["town"] = rng.choice(list("abcdefghijklmnop"), len(y))
    frame.loc[::7, "x77"] = np.nan
    y = y + X[:, 0] + 2 * (frame["day"].dt.day_of_week > 4) + 2 * frame["town"].isin(list("bfgkp"))
    model = BoostedTreesRegressor(offset="x0", monotonic_cst={"x61": 1, "x2": -1}, **QUICK)
    model.fit(frame, y, sample_weight=rng.integers(0, 4, len(y)), groups=np.arange(len(y)) // 2)
    assert {"x61", "x77", "x93", "day", "town"} <= set(kept(model)) and "x0" not in kept(model)
    assert len(kept(model)) < 70
    assert (model.predict(frame.assign(x61=X[:, 61] + 1)) >= model.predict(frame)).all()
    assert np.allclose(model.predict(frame.assign(x0=X[:, 0] + 1)), model.predict(frame) + 1)


def test_two_ids_that_tell_nothing_apart_are_still_paired():
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.permutation(np.arange(4500) % 900), 30)
    frame = pd.DataFrame(noise(4500, 50)[0]).add_prefix("x").assign(user=users, item=items)
    model = BoostedTreesRegressor(categorical_features=["user", "item"], **QUICK)
    model.fit(frame, rng.normal(size=(30, 30))[users, items])
    assert model.settings_["category_pairs"] == [("user", "item")] and {"user", "item"} <= set(kept(model))


@pytest.mark.parametrize("loss", ["huber", "quantile", "poisson", lambda y, margin: (margin - y, 1)])
def test_every_loss_screens_once(loss, monkeypatch):
    starts = []
    monkeypatch.setattr(screening, "QuickRuns", lambda *arguments: starts.append(1) or QuickRuns(*arguments))
    monkeypatch.setattr(screening, "_TOLERANCE", 0.3)  # On so few rows, chance might keep every column.
    X, y = three_useful(300)
    y = np.exp(y / 3)
    y[0] = 1e9 if loss in ("huber", "quantile") else y[0]
    model = BoostedTreesRegressor(loss=loss, **QUICK).fit(X[:240], y[:240], X_val=X[240:], y_val=y[240:])
    assert len(starts) == 1 and set(USEFUL) <= set(kept(model)) and len(kept(model)) < 60


@pytest.mark.parametrize("options", [{}, {"loss": "quantile", "quantile": [0.2, 0.8]}])
def test_a_warm_start_can_take_up_a_column_that_was_dropped(options):
    model = BoostedTreesRegressor(warm_start=True, **options, **QUICK).fit(*three_useful(300))
    earlier = columns_tested(model)
    dropped = max(set(range(100)) - set(kept(model)))
    X, y = three_useful(300, seed=1)
    model.fit(X, y + 2 * X[:, dropped])
    assert earlier | {dropped} <= columns_tested(model) <= set(kept(model))


def test_select_features_tests_even_the_columns_that_are_not_kept():
    X, _ = noise(300, 3)
    model = BoostedTreesRegressor(n_estimators=10, kept_columns=[0], random_state=0)
    found = jitree.select_features(model, X, X[:, 1], n_repeats=19)
    assert found["selected"].sort_index().tolist() == [False, True, False]


def test_tune_searches_among_the_kept_columns():
    tuned = jitree.tune(BoostedTreesRegressor(**QUICK), *three_useful(200), cv=2)
    assert set(USEFUL) <= set(kept(tuned)) and tuned.tuning_["max_features"].max() <= len(kept(tuned)) < 60


@pytest.mark.parametrize("n_rows", [1, 2, 3, 12])
def test_a_few_rows_or_a_constant_target_still_fit(n_rows):
    X, y = noise(n_rows)
    assert np.isfinite(BoostedTreesRegressor(**QUICK).fit(X, y).predict(X)).all()
    assert np.allclose(BoostedTreesRegressor(**QUICK).fit(X, np.ones(n_rows)).predict(X), 1)
    assert np.allclose(BoostedTreesRegressor(**QUICK).fit(X * 0, y).predict(X), y.mean(), atol=0.1)


def test_the_bar_says_that_it_is_screening(capsys):
    BoostedTreesRegressor(verbose=1, **QUICK).fit(*three_useful(100))
    assert "screening" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kept_columns": "some"}, "The 'kept_columns' parameter"),
        ({"kept_columns": ["size"]}, "kept_columns has 'size', which is not one of the 3 columns"),
        ({"kept_columns": [True, False, True]}, "not as a mask"),
        ({"kept_columns": []}, "no column that a tree could test"),
        ({"kept_columns": ["area"], "offset": "area"}, "no column that a tree could test"),
        ({"kept_columns": ["town"], "category_pairs": [("town", "kind")]}, "'kind', which kept_columns leaves out"),
    ],
)
def test_bad_columns_are_refused(options, message):
    frame = pd.DataFrame({"area": [1.0, 2.0, 3.0, 4.0], "town": list("abab"), "kind": list("ccdd")})
    with pytest.raises(ValueError, match=message):
        BoostedTreesRegressor(**options).fit(frame, [1.0, 2.0, 3.0, 5.0])
