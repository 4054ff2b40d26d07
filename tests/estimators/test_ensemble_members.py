"""An ensemble as a sequence of its trees."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitree
from tests.support.everyone import each_estimator, has, imputes, make, problem


def has_members(kind):
    return has("n_estimators")(kind) and not imputes(kind)


@each_estimator(has_members)
def test_a_slice_gives_those_trees(kind):
    X, y = problem(kind)
    model = make(kind).fit(X, y)
    assert len(model) == 4
    for sliced, position in zip(model.estimators_[::-2], (3, 1), strict=True):
        assert_array_equal(sliced.tree_.threshold, model[position].tree_.threshold)
        assert_array_equal(sliced.predict(X), model[position].predict(X))
    with pytest.raises(IndexError):
        model[4]


@each_estimator(has_members)
def test_an_unfitted_ensemble_is_true(kind):
    """Code such as `model or default` must not ask an unfitted ensemble for its length."""
    assert bool(make(kind))


def test_boosted_trees_are_counted_and_not_listed():
    model = jitree.BoostedTreesClassifier(n_estimators=2).fit(np.arange(9.0)[:, None], np.arange(9) % 3)
    assert re.fullmatch(r"<6 \w+ trees>", repr(model.estimators_))
