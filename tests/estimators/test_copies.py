"""Copies of a row stay together wherever rows are held out, and natural repeats do not."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import jitree
from jitree.data.copies import find_copies, joined_groups
from jitree.estimators.base import read_training
from jitree.growing.folds import row_pairs
from jitree.storage.checks import check_model
from tests.support.everyone import inside
from tests.support.noisy import noisy


def repeated(X, y, times=5):
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), times))
    return X.iloc[rows].reset_index(drop=True), y[rows]


NEW_X, NEW_Y = noisy(5000, seed=1)
X, y = noisy(400)
X5, y5 = repeated(X, y)


def parity(n_rows=3000):
    cells = np.random.default_rng(0).integers(0, 3, (n_rows, 3))
    return cells, cells.sum(axis=1) % 2


@pytest.mark.parametrize("options", [{}, {"replace": False}])
@pytest.mark.parametrize("form", ["frame", "sparse", "with ids", "weighted"])
def test_the_out_of_bag_score_holds_for_new_rows(form, options):
    table = {"sparse": sparse.csc_array(X5), "with ids": X5.assign(id=np.arange(len(X5)))}.get(form, X5)
    weights = np.random.default_rng(0).integers(0, 3, len(y5)) if form == "weighted" else None
    forest = jitree.RandomForestRegressor(oob_score=True, random_state=0, **options).fit(table, y5, weights)
    alone = jitree.RandomForestRegressor(oob_score=True, random_state=0, **options).fit(X, y)
    assert forest.oob_score_ == pytest.approx(alone.oob_score_, abs=0.07)


def test_a_forest_on_a_table_written_twice_is_that_of_the_table():
    twice = jitree.RandomForestRegressor(5, random_state=0).fit(pd.concat([X, X]), np.tile(y, 2))
    once = jitree.RandomForestRegressor(5, random_state=0).fit(X, y)
    for stored, alone in zip(
        pickle.loads(pickle.dumps(twice)).estimators_samples_, once.estimators_samples_, strict=True
    ):
        np.testing.assert_array_equal(stored, np.append(alone, alone + len(y)))


def test_intervals_from_copies_cover_new_rows():
    forest = jitree.RandomForestRegressor(random_state=0).fit(X5, y5)
    low, high = jitree.calibrate(forest, X5, y5).predict_interval(NEW_X, coverage=0.9).T
    assert 0.86 < np.mean((low <= NEW_Y) & (high >= NEW_Y)) < 0.94


def test_early_stopping_is_not_fooled():
    booster = jitree.BoostedTreesClassifier(random_state=0).fit(X5, y5 > 0)
    assert log_loss(NEW_Y > 0, booster.predict_proba(NEW_X)) < 0.55


@pytest.mark.parametrize(
    "options",
    [
        {"pruning": "cost_complexity"},
        {"pruning": "cost_complexity", "cv": KFold(5)},
        {"pruning": "reduced_error"},
        {"pruning": "pre"},
    ],
)
def test_pruning_is_not_fooled(options):
    assert jitree.DecisionTreeRegressor(random_state=0, **options).fit(X5, y5).score(NEW_X, NEW_Y) > 0.2


@pytest.mark.parametrize("n_new", [0, 300])
def test_validation_rows_that_copy_training_rows_do_not_count(n_new):
    X_val = pd.concat([X5[1500:], NEW_X[:n_new]])
    y_val = np.append(y5[1500:], NEW_Y[:n_new])
    tree = jitree.DecisionTreeRegressor(pruning="cost_complexity", random_state=0)
    assert tree.fit(X5[:1500], y5[:1500], X_val=X_val, y_val=y_val).score(NEW_X, NEW_Y) > 0.35


def test_selection_and_tuning_are_not_fooled():
    forest = jitree.ExtraTreesRegressor(8, min_samples_leaf=5, random_state=0)
    selection = jitree.select_features(forest, X5, y5, n_repeats=19)
    assert selection.index[selection["selected"]].tolist() == ["a"]
    tuned = jitree.tune(
        jitree.RandomForestRegressor(random_state=0), X5[:1000], y5[:1000], grid={"max_depth": [None, 3]}
    )
    assert tuned.max_depth == 3


def test_folds_keep_copies_together_and_stay_stratified():
    labels = y5 > np.quantile(y, 0.975)  # ten rows, five times each
    training = read_training(jitree.RandomForestClassifier(), X5, labels)
    for kept, held in row_pairs(training, 5, 0):
        assert not set(y5[kept]) & set(y5[held])
        assert labels[held].sum() == 10


def test_copies_join_the_users_groups_unless_that_would_leave_too_few():
    originals = np.array([0, 1, 0, 3, 4, 5, 6, 7])
    assert joined_groups(np.repeat(np.arange(4), 2), originals).tolist() == [0, 0, 0, 0, 1, 1, 2, 2]
    assert joined_groups(np.arange(8) // 2 % 2, originals).tolist() == [0, 0, 1, 1, 0, 0, 1, 1]


def test_natural_repeats_keep_their_out_of_bag_score():
    assert jitree.RandomForestClassifier(30, oob_score=True, random_state=0).fit(*parity()).oob_score_ == 1


def natural_tables():
    rng = np.random.default_rng(0)
    cells, labels = parity()
    yield "one-hot", np.eye(3)[cells].reshape(len(cells), -1), labels
    yield "derived columns", np.hstack([cells, np.sqrt(cells), cells > 0, cells[:, :1] + cells[:, 1:]]), labels
    kinds = rng.integers(0, 60, 3000)
    yield "kinds with many traits", rng.integers(0, 4, (60, 15))[kinds], kinds % 2
    grid = rng.integers(0, 10, (3000, 3))
    yield "a formula on a grid", grid, np.sin(grid @ [1, 0.1, 0.01])
    product = rng.integers(0, 500, 3000)
    yield "a code", product[:, None], rng.random(500)[product]
    yield "a wide code", np.eye(500)[product], rng.random(500)[product]
    yield "products' sales", rng.normal(size=(500, 4))[product], rng.random(3000) < rng.beta(1, 9, 500)[product]
    yield "empty rows", rng.normal(size=(3000, 30)) * (rng.random((3000, 1)) < 0.5), np.zeros(3000)


@pytest.mark.parametrize(("table", "labels"), [pytest.param(*rest, id=name) for name, *rest in natural_tables()])
def test_natural_repeats_are_not_copies(table, labels):
    assert find_copies(table.astype(float), labels[:, None].astype(float)) is None


@pytest.mark.parametrize("seed", range(12))
def test_copies_are_found_in_any_kind_of_table(seed):
    rng = np.random.default_rng(seed)
    kinds = [
        rng.normal(size=(300, 1)),
        rng.integers(0, 2, (300, 40)),
        rng.integers(0, 6, (300, 12)),
        np.column_stack([rng.choice(10**6, 300, replace=False), rng.integers(0, 2, 300)]),
        np.where(rng.random((300, 8)) < 0.2, np.nan, rng.normal(size=(300, 8))),
        rng.random((300, 900)) < 0.02,
    ]
    distinct = kinds[seed % 6].astype(float)
    rows = rng.permutation(np.repeat(np.arange(300), rng.choice([1, 1, 2, 5, 30], 300)))
    labels = rng.integers(0, 2, (300, 1)).astype(float)
    table = distinct[rows] if seed < 6 else sparse.csr_array(distinct[rows])
    originals = find_copies(table, labels[rows])
    assert (rows[originals] == rows).all()
    assert np.mean(originals == np.unique(rows, return_index=True)[1][rows]) > 0.97  # Chance may explain a few pairs.


@pytest.mark.parametrize("later", [slice(100, 600), slice(100, 700)])
def test_a_warm_start_on_other_rows_has_no_out_of_bag_score(later):
    X, y = noisy(700)
    forest = jitree.RandomForestRegressor(30, warm_start=True, oob_score=True, random_state=0).fit(X[:500], y[:500])
    with pytest.raises(ValueError, match="out-of-bag rows are not known"):
        forest.set_params(n_estimators=33).fit(X[later], y[later])
    forest.set_params(oob_score=False).fit(X[later], y[later])
    assert not hasattr(forest, "oob_score_")
    with pytest.raises(ValueError, match="does not know which rows"):
        jitree.oob_curve(forest, X[later], y[later])
    with pytest.raises(ValueError, match="was fitted on"):  # Only the first trees have seen these rows.
        jitree.calibrate(forest, X[:100], y[:100])


@pytest.mark.parametrize("times", [1, 2])
def test_a_balanced_forest_answers_out_of_bag_for_its_rare_class(times):
    X, _ = noisy(1000)
    is_rare = np.arange(1000) % 50 == 0
    X["a"] += 3 * is_rare
    table, labels = repeated(X, is_rare, times)
    forest = jitree.RandomForestClassifier(class_weight="balanced", oob_score=True, random_state=0).fit(table, labels)
    answers = forest.oob_decision_function_[:, 1]
    assert np.isfinite(answers).all()
    assert answers[labels].mean() == pytest.approx(
        forest.predict_proba(NEW_X.assign(a=NEW_X.a + 3))[:, 1].mean(), abs=0.15
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda rule: dataclasses.replace(rule, run_lengths=rule.run_lengths + 1),
        lambda rule: dataclasses.replace(rule, factors=-rule.factors),
        lambda rule: dataclasses.replace(rule, rule=rule),
        lambda rule: dataclasses.replace(rule.rule, copies=rule.rule.copies + 9000),
        lambda rule: dataclasses.replace(rule.rule, copies=rule.rule.copies[::-1]),
    ],
)
def test_a_damaged_record_of_copies_or_weights_is_refused(damage):
    forest = jitree.RandomForestClassifier(2, class_weight="balanced").fit(X5, y5 > 1)
    model = inside(pickle.loads(pickle.dumps(forest)))
    check_model(model)
    sampling = model.sampling._replace(bootstrap=damage(model.sampling.bootstrap))
    with pytest.raises(ValueError, match=r"row|unknown kind"):
        check_model(dataclasses.replace(model, sampling=sampling))


def customers(n_rows, columns, seed=0):
    """Whole numbers and categories, of which any one row could well repeat by chance."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(18, 80, n_rows), "city": rng.choice(list("pqrstuv"), n_rows)})
    X = X.assign(children=rng.integers(0, 4, n_rows), member=rng.random(n_rows) < 0.3)
    return X.iloc[:, :columns], (X["age"].to_numpy() - 49) / 18 + rng.normal(size=n_rows)


@pytest.mark.parametrize(("columns", "times"), [(3, 2), (3, 5), (4, np.arange(400) % 7 + 1)], ids=["2", "5", "1 to 7"])
def test_copies_are_found_among_rows_of_few_values(columns, times):
    table = customers(400, columns)
    forest = jitree.RandomForestRegressor(50, oob_score=True, random_state=0)
    assert forest.fit(*repeated(*table, times)).oob_score_ == pytest.approx(forest.fit(*table).oob_score_, abs=0.1)


def test_calibrate_knows_training_rows_of_few_values():
    X, y = customers(1250, 4)
    forest = jitree.RandomForestRegressor(50, random_state=0).fit(X[:1000], y[:1000])
    with pytest.raises(ValueError, match="was fitted on"):
        jitree.calibrate(forest, X[:100], y[:100])
    new_X, new_y = customers(3000, 4, seed=1)
    low, high = jitree.calibrate(forest, X, y).predict_interval(new_X, coverage=0.9).T
    assert 0.86 < np.mean((low <= new_y) & (new_y <= high)) < 0.95


def test_the_imputers_error_is_not_fooled():
    errors = jitree.ForestImputer(10, random_state=0).fit(X5[["a", "b"]].mask(X5 > 1.5)).oob_error_
    assert (errors["error"] > 0.9 * errors["baseline"]).all()
