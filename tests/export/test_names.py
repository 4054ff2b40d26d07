"""The names that users give to classes and columns, and what views say about weights."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree

import jitree
from tests.export.test_digits import without_notes
from tests.support.everyone import each, make

pytestmark = pytest.mark.filterwarnings("error::jitree.DataWarning")
EXPORTS = pytest.mark.parametrize("export", [jitree.export_text, jitree.export_graphviz, jitree.export_svg])
X = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 0]})


def grown(y=(1, 2, 2, 2), table=X):
    return jitree.DecisionTreeClassifier().fit(table, y)


@EXPORTS
@pytest.mark.parametrize(
    "given",
    [
        {2: "high", 1: "low"},
        {"2": "high", "1": "low"},
        {3: "absent", 2.0: "high", 1.0: "low"},
        {"high": 2, "low": 1},
        pd.Series({2: "high", 1: "low"}),
        pd.Series(["absent", "low", "high"]),
        pd.Series(["low", "high"]),
    ],
)
def test_class_names_go_by_label(export, given):
    assert export(grown(), class_names=given) == export(grown(), class_names=["low", "high"])


@pytest.mark.parametrize("export", [jitree.export_text, jitree.export_graphviz, jitree.export_svg, jitree.export_rules])
def test_feature_names_go_by_column(export):
    expected = str(export(grown(), feature_names=["age", "b"]))
    for given in ({"b": "b", "a": "age"}, {"a": "age"}, pd.Series({"b": "b", "a": "age"}), pd.Series(["age", "b"])):
        assert str(export(grown(), feature_names=given)) == expected
    for given in ({1: "b", 0: "age"}, {"b": 1, "age": 0}):
        assert str(export(grown(table=X.to_numpy()), feature_names=given)) == expected
    assert str(export(grown(), feature_names=["b", "a"])) == str(export(grown()))
    assert str(export(grown(), feature_names=["B", "A"])) == str(export(grown(), feature_names=["A", "B"]))


@EXPORTS
def test_the_labels_in_another_order_are_matched_by_name(export):
    model = grown(["no", "yes", "yes", "yes"])
    for given in (["yes", "no"], pd.Series(["yes", "no"])):
        assert export(model, class_names=given) == export(model)
    assert export(model, class_names=np.array(["Yes", "No"])) == export(model, class_names=["No", "Yes"])
    assert "Yes" in export(model, class_names=["No", "Yes"])


def test_several_outputs_and_names_that_match_nothing():
    model = grown(pd.DataFrame({"p": [1, 2, 2, 2], "q": [5, 5, 6, 6]}))
    p = {2: "high", 1: "low"}
    q = {6: "six"}
    for given in ([p, q], {"q": q, "p": p}):
        assert "class: high, six" in jitree.export_text(model, class_names=given)
    for given in ({1: "low", 3: "high"}, {"low", "high"}):
        with pytest.raises(ValueError, match="class_names"):
            jitree.export_text(grown(), class_names=given)


def says_weighted(model):
    member = getattr(model, "estimators_", [model])[-1]
    views = [jitree.export_svg(member), jitree.export_graphviz(member), model._repr_html_()]
    (said,) = {"weighted" in view for view in [*views, jitree.export_rules(model).to_string()]}
    return said


@each()
def test_views_say_when_shares_are_weighted(kind, rng, tmp_path):
    X = rng.normal(size=(60, 2))
    y = np.arange(60) % 5 // 4
    X[:5] = np.nan
    cases = [({}, None, False), ({}, np.arange(60) % 7 > 0, False), ({}, rng.uniform(1, 2, 60), True)]
    cases += [({"class_weight": "balanced"}, None, True)] * ("class_weight" in make(kind).get_params())
    for parameters, weights, expected in cases:
        jitree.save(model := make(kind, max_depth=2, **parameters).fit(X, y, weights), tmp_path / "model")
        for own in (model, jitree.load(tmp_path / "model"), without_notes(model)):
            assert says_weighted(own) == expected, (parameters, weights)


def test_weights_on_a_card_in_a_report_and_after_an_import():
    X = np.zeros((10, 1))
    y = ["bad"] + ["good"] * 9
    model = jitree.DecisionTreeClassifier(class_weight={"bad": 21}).fit(X, y)
    assert "70% by weight · 10 rows" in jitree.export_svg(model) and "weighted" in jitree.report(model, X, y)
    assert says_weighted(make("RandomForestClassifier", class_weight="balanced_subsample").fit(X, y))
    for kind in (tree.DecisionTreeClassifier, ensemble.RandomForestClassifier):
        for class_weight in (None, "balanced"):
            original = kind(class_weight=class_weight, random_state=0).fit(X, y)
            assert says_weighted(jitree.from_sklearn(original)) == bool(class_weight)
