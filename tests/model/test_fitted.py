"""A call reads one fitted model, whatever happens to the estimator meanwhile."""

import itertools
import pickle
import sys
import threading
from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jitree
from tests.support.everyone import answers, each, make, problem

pytestmark = pytest.mark.filterwarnings("ignore::jitree.DataWarning")


def two_tables(kind):
    """They differ in their categories and their number of classes, so that a mixture of two models shows."""
    rng = np.random.default_rng(0)
    tables = []
    for letters, n_classes in (("abc", 2), ("qponmlkjihgfedcba", 5)):
        X = pd.DataFrame({"c": rng.choice(list(letters), 200), "x": rng.normal(size=200)})
        codes = (X["c"].map(ord) + (X["x"] > 0)) % n_classes
        tables.append((X, codes * 1.5 if kind.endswith("Regressor") else codes.map(f"of {n_classes}: {{}}".format)))
    return tables


CALLS = {
    "predict": lambda model, X: model.predict(X).tolist(),
    "answers": lambda model, X: answers(model, X).tolist(),
    "one": lambda model, X: model.predict_one(X.iloc[0].to_dict()),
    "apply": lambda model, X: model.apply(X).tolist(),
    "shap": lambda model, X: jitree.shap_values(model, X[:3]).values.tolist(),
    "rules": lambda model, X: jitree.export_rules(model).to_csv(),
    "sql": lambda model, X: jitree.export_sql(model, "t", dialect="sqlite"),
    "pickle": lambda model, X: pickle.loads(pickle.dumps(model)).predict(X).tolist(),
}


@each(among=["ID3Classifier", "DecisionTreeClassifier", "RandomForestClassifier", "ObliqueForestRegressor"])
def test_a_refit_at_any_moment_of_a_call_gives_the_old_answer_or_the_new(kind):
    """A profiler swaps the models at every function call in turn, which no real thread could be made to do."""
    old, new = (make(kind, max_depth=2).fit(*table) for table in two_tables(kind))
    X = two_tables(kind)[1][0][:40]
    for name, call in CALLS.items():
        allowed = call(old, X), call(new, X)
        for moment in itertools.count():
            model = copy(old)
            calls = itertools.count()

            def swap(frame, event, _, model=model, calls=calls, moment=moment):
                if "estimators" in frame.f_code.co_filename or "fitted" in frame.f_code.co_filename:
                    model.__dict__ = dict(vars(new)) if next(calls) == moment else vars(model)

            sys.setprofile(swap)
            try:
                found = call(model, X)
            finally:
                sys.setprofile(None)
            assert found in allowed, (name, moment)
            if next(calls) <= moment or moment == 60:
                break
        assert moment > 3


@each(among=["ID3Classifier", "RandomForestClassifier"])
def test_predicting_while_another_thread_refits(kind):
    tables = two_tables(kind)
    stop = threading.Event()
    X = tables[1][0]
    model = make(kind)
    allowed = [model.fit(*table).predict(X).tolist() for table in tables]

    def refit():
        for table in itertools.takewhile(lambda _: not stop.is_set(), itertools.cycle(tables)):
            model.fit(*table)

    thread = threading.Thread(target=refit)
    thread.start()
    try:
        found = [model.predict(X).tolist() for _ in range(150)]
    finally:
        stop.set()
        thread.join()
    assert all(answer in allowed for answer in found)


def test_voting_takes_effect_without_a_refit_and_leaves_a_copy_alone():
    X, y = problem("RandomForestClassifier")
    soft, hard = (make("RandomForestClassifier", min_samples_leaf=9, voting=way).fit(X, y) for way in ("soft", "hard"))
    before = soft.predict_proba(X)
    changed = copy(soft).set_params(voting="hard")
    assert_array_equal(changed.predict_proba(X), hard.predict_proba(X))
    assert_array_equal(jitree.shap_values(changed, X).values, jitree.shap_values(hard, X).values)
    assert_array_equal(soft.predict_proba(X), before)
    assert (before != hard.predict_proba(X)).any()


def test_the_helper_refuses_a_misspelt_parameter():
    with pytest.raises(TypeError, match="max_dpeth"):
        make("DecisionTreeClassifier", max_dpeth=3)
