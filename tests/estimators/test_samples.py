"""What a forest's trees draw: whole groups, and rows without replacement."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import GroupKFold, cross_val_score

import jitree
from tests.support.decisions import customers
from tests.support.everyone import answers, each, flat_trees, inside, is_forest, make, problem


def test_groups_make_the_out_of_bag_score_honest():
    X, y, owners = customers()
    forest = jitree.RandomForestClassifier(60, oob_score=True, random_state=0)
    assert forest.fit(X, y).oob_score_ > 0.98
    forest.fit(X, y, groups=owners)
    assert forest.oob_score_ == pytest.approx(forest.score(*customers(2000, 1)[:2]), abs=0.04)
    assert jitree.oob_curve(forest, X, y)[60] == pytest.approx(1 - forest.oob_score_)
    assert (jitree.oob_importance(forest, X, y)["mean"][1:].abs() < 0.02).all()


@each(is_forest)
@pytest.mark.parametrize("replace", [True, False])
def test_a_tree_draws_whole_groups_and_keeps_the_weights(kind, replace, rng):
    X, y = problem(kind)
    groups = rng.integers(30, size=120)
    weights = rng.integers(0, 4, 120)
    forest = make(kind, bootstrap=True, replace=replace, max_depth=1).fit(X, y, weights, groups=groups)
    n_groups = len(set(groups[weights > 0]))
    for tree, rows in zip(flat_trees(forest), forest.estimators_samples_, strict=True):
        counts = np.bincount(rows, minlength=120)
        by_group = {(group, count) for group, count in zip(groups[weights > 0], counts[weights > 0], strict=True)}
        assert len(by_group) == n_groups and not counts[weights == 0].any()
        assert sum(count for _, count in by_group) == (n_groups if replace else int(0.632 * n_groups))
        assert replace or counts.max() == 1
        assert tree.weighted_n_node_samples[0] == pytest.approx(counts @ weights / weights[weights > 0].mean())
    same = make(kind, bootstrap=True, replace=replace, max_depth=1, n_jobs=1).fit(X, y, weights, groups=groups)
    np.testing.assert_array_equal(answers(same, X), answers(forest, X))


@pytest.mark.parametrize(("max_samples", "expected"), [(None, 75), (0.5, 60), (7, 7), (1.0, 120)])
def test_without_replacement_every_row_is_as_likely(max_samples, expected):
    forest = jitree.RandomForestRegressor(400, replace=False, max_samples=max_samples, max_depth=1, random_state=0)
    samples = forest.fit(*problem("RandomForestRegressor")).estimators_samples_
    assert {(len(rows), len(set(rows))) for rows in samples} == {(expected, expected)}
    np.testing.assert_allclose(np.bincount(np.concatenate(samples)) / 400, expected / 120, atol=0.1)


@pytest.mark.parametrize("algorithm", ["cart", "c45"])
def test_balanced_subsamples_are_balanced_under_weights(algorithm, rng):
    X, y, owners = customers(60)
    forest = make("RandomForestClassifier", class_weight="balanced_subsample", algorithm=algorithm)
    forest.fit(X, y, rng.random(240), groups=owners)
    np.testing.assert_allclose([tree.value[0, 0] for tree in flat_trees(forest)], 0.5)


def test_a_warm_start_with_groups_equals_one_fit():
    X, y, owners = customers(60)
    grown = make("RandomForestClassifier", warm_start=True).fit(X, y, groups=owners)
    grown.set_params(n_estimators=9).fit(X, y, groups=owners)
    whole = make("RandomForestClassifier", n_estimators=9).fit(X, y, groups=owners)
    np.testing.assert_array_equal(grown.predict_proba(X), whole.predict_proba(X))
    assert inside(grown).sampling.bootstrap.draws_as(inside(whole).sampling.bootstrap)


def test_groups_for_a_splitter_are_not_routed_to_the_forest():
    X, y, owners = customers(60)
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(make("RandomForestClassifier"), X, y, cv=GroupKFold(2), params={"groups": owners})
    assert scores.max() < 0.95


@pytest.mark.parametrize(
    ("parameters", "groups", "cause"),
    [
        ({}, ["a"] * 120, "only one group"),
        ({}, range(119), "one label for each of the 120 rows"),
        ({}, [None, *range(119)], "no label at row 0"),
        ({"bootstrap": False}, range(120), "groups needs bootstrap=True"),
        ({"bootstrap": False, "replace": False}, None, "replace=False needs bootstrap=True"),
        ({"replace": False, "max_samples": 1.5}, None, "more than the 120 rows"),
    ],
)
def test_what_cannot_be_drawn_is_refused(parameters, groups, cause):
    with pytest.raises(ValueError, match=cause):
        make("RandomForestRegressor", **parameters).fit(*problem("RandomForestRegressor"), groups=groups)
