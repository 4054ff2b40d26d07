"""A forest's `algorithm`, `voting` and `feature_sampling`."""

import numpy as np
import pytest

from jitree import C45Classifier, DecisionTreeClassifier, ID3Classifier, RandomForestClassifier
from tests.support.random_tables import categories, target

FAMILIES = {"cart": DecisionTreeClassifier, "id3": ID3Classifier, "c45": C45Classifier}
each_algorithm = pytest.mark.parametrize("algorithm", FAMILIES)


def problem(missing=0.1):
    rng = np.random.default_rng(0)
    X = categories(rng, 200, (2, 3, 3, 4, 5), missing)
    return X, target(rng, X, ("", 3, 1))


def forest(algorithm, **parameters):
    return RandomForestClassifier(8, algorithm=algorithm, random_state=0, **parameters)


@each_algorithm
def test_each_tree_is_the_algorithms_on_its_own_sample(algorithm):
    X, y = problem()
    model = forest(algorithm, max_features=None, max_depth=1).fit(X, y)
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert type(tree) is FAMILIES[algorithm]
        alone = FAMILIES[algorithm](max_depth=1, min_samples_leaf=1, pruning=None)
        alone.fit(X, y, np.bincount(rows, minlength=len(y)))
        np.testing.assert_allclose(tree.predict_proba(X), alone.predict_proba(X))


@each_algorithm
def test_soft_voting_averages_and_hard_voting_counts(algorithm):
    X, y = problem()
    soft, hard = (forest(algorithm, voting=voting, max_depth=3).fit(X, y) for voting in ("soft", "hard"))
    answers = np.array([tree.predict_proba(X) for tree in soft])
    votes = np.eye(3)[answers.argmax(axis=2)].mean(axis=0)
    np.testing.assert_allclose(soft.predict_proba(X), answers.mean(axis=0))
    np.testing.assert_allclose(hard.predict_proba(X), votes)
    assert np.array_equal(hard.predict(X), votes.argmax(axis=1))
    assert (hard.predict(X) != soft.predict(X)).any()


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@each_algorithm
def test_out_of_bag_answers_follow_the_voting(algorithm):
    X, y = problem()
    model = forest(algorithm, voting="hard", max_depth=3, oob_score=True).fit(X, y)
    votes = np.zeros((len(y), 3))
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        votes += np.eye(3)[tree.predict(X)] * ~np.isin(np.arange(len(y)), rows)[:, None]
    scored = votes.any(axis=1)
    np.testing.assert_allclose(model.oob_decision_function_[scored], votes[scored] / votes[scored].sum(axis=1)[:, None])


@each_algorithm
def test_columns_are_drawn_for_each_node_or_once_for_each_tree(algorithm):
    X, y = problem()
    by_node, by_tree = (
        [frozenset(tree.tree_.feature) - {-2} for tree in forest(algorithm, feature_sampling=scope).fit(X, y)]
        for scope in ("node", "tree")
    )
    assert max(map(len, by_tree)) == 2 < min(map(len, by_node))
    assert len(set(by_tree)) > 2


@pytest.mark.parametrize("algorithm", ["id3", "c45"])
def test_threads_change_no_bit(algorithm):
    X, y = problem()
    one, two = (forest(algorithm, n_jobs=n_jobs).fit(X, y).predict_proba(X) for n_jobs in (1, 2))
    assert np.array_equal(one, two)


@pytest.mark.parametrize("option", [{"max_leaf_nodes": 4}, {"missing": "surrogate"}, {"max_bins": 8}])
def test_cart_options_are_refused_by_name(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}=.* not supported with algorithm='id3'"):
        forest("id3", **option).fit(*problem())
