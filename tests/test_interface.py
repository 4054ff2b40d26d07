"""The public names as `help()`, editors and type checkers see them."""

import doctest
import inspect
import json
import re
import subprocess
import sys
from typing import Any, Literal, get_args, get_origin

import pytest
from sklearn.utils._param_validation import InvalidParameterError

import jitree
from tests.support.processes import ROOT
from tools import docstrings, reference

PUBLIC = reference.public_names()
MEMBERS = {
    value: f"{name}.{member}"
    for name, kind in PUBLIC.items()
    if inspect.isclass(kind)
    for member, value in reference.members(kind).items()
}
DOCUMENTED = PUBLIC | {name: value for value, name in MEMBERS.items()}
FUNCTIONS = [name for name, value in DOCUMENTED.items() if inspect.isfunction(value) or value in docstrings.ESTIMATORS]
PARTS_OF_A_TEST = ("NodeTest", "Term", "Surrogate")  # `Tree.test` has their example


def options(hint):
    return (
        list(get_args(hint))
        if get_origin(hint) is Literal
        else [word for part in get_args(hint) for word in options(part)]
    )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_typed_and_described_in_order(name):
    signature, doc = inspect.signature(DOCUMENTED[name]), reference.parsed(DOCUMENTED[name])
    entries = {own: entry for entry in doc["Parameters"] for own in entry.name.split(", ")}
    assert list(entries) == [own for own in signature.parameters if own != "self"]
    for own, entry in entries.items():
        hint, default = signature.parameters[own].annotation, signature.parameters[own].default
        assert entry.type and entry.desc and hint is not inspect.Parameter.empty, own
        assert hint is not Any or name.startswith("from_"), own  # other libraries' models
        if entry.type.startswith("{"):
            assert re.findall(r'"(\w+)"', entry.type.partition("default")[0]) == options(hint), own
        if default is not inspect.Parameter.empty and "as in" not in entry.type:
            assert f"default={default!r}".replace("'", '"') in entry.type or (
                default is None and "optional" in entry.type
            )
    if inspect.isfunction(DOCUMENTED[name]):
        assert signature.return_annotation is not inspect.Signature.empty
        assert bool(doc["Returns"]) == (signature.return_annotation is not None)


def test_every_name_has_a_summary_and_every_field_an_entry():
    assert [name for name, value in DOCUMENTED.items() if not any(reference.parsed(value)["Summary"])] == []
    for name, kind in PUBLIC.items():
        if inspect.isclass(kind):
            declared = {
                field
                for base in kind.__mro__
                if base.__module__.startswith("jitree")
                for field in inspect.get_annotations(base)
            }
            doc = reference.parsed(kind)
            listed = {own for entry in doc["Parameters"] + doc["Attributes"] for own in entry.name.split(", ")}
            assert {field for field in declared if not field.startswith("_")} <= listed, name


@pytest.mark.parametrize("kind", docstrings.PREDICTORS)
def test_an_estimator_describes_what_a_fit_sets_and_checks_every_parameter(kind):
    X, y = jitree.datasets.load("regression_10")
    asked = {"oob_score": True, "bootstrap": True, "pruning": "cost_complexity", "random_state": 0}
    model = kind(**{name: asked[name] for name in asked.keys() & kind().get_params()}).fit(X, y > 7)
    assert {name for name in vars(model) if name.endswith("_")} <= {
        e.name for e in reference.parsed(kind)["Attributes"]
    }
    order = list(inspect.signature(kind).parameters)
    assert order.index("max_depth") < 5 and order[-3:] == ["random_state", "n_jobs", "verbose"]
    for name in order:
        with pytest.raises(InvalidParameterError, match=name):
            kind(**{name: object()}).fit(X, y > 7)


@pytest.mark.parametrize(
    "name", [name for name, value in DOCUMENTED.items() if name in PUBLIC or ">>>" in value.__doc__]
)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, {}, name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert not failed and (tried or name in PARTS_OF_A_TEST)


def test_a_tree_describes_its_arrays():
    tree = jitree.ID3Classifier().fit(*jitree.datasets.load("play_tennis")).tree_
    assert {name for name in vars(tree) if name[0] != "_"} == {e.name for e in reference.parsed(tree)["Attributes"]}


def test_the_written_docstrings_and_reference_page_are_current():
    stale = [path for path, text in docstrings.rewritten().items() if path.read_text(encoding="utf-8") != text]
    assert not stale and reference.PAGE.read_text(encoding="utf-8") == reference.page(), (
        "run python -m tools.docstrings"
    )


USERS_SCRIPT = """
import numpy as np
import pandas as pd
import jitree
from jitree import NoSuchThing  # wrong

X, y = jitree.datasets.load("golf")
forest = jitree.RandomForestClassifier(50, max_features="sqrt", class_weight={"no": 2}).fit(X, y)
shares: np.ndarray = forest.predict_proba(np.zeros((2, 4)))[:, 1]
result: jitree.ShapValues = jitree.shap_values(jitree.tune(forest, [[1.0]], [0]), pd.DataFrame({"a": [1]}))
test: jitree.NodeTest | None = jitree.C45Classifier(pruning=None).fit(X, y).tree_.test(0)
bits: float = jitree.impurity.entropy(["a", "b"])
print(forest.predict_one({"outlook": "sunny"}), forest.score(X, y), forest.classes_[0])
print(forest.set_params(n_jobs=1).oob_score_)
jitree.plot.importance(forest, top=5)
jitree.RandomForestClassifier(max_dpeth=3)  # wrong
jitree.RandomForestClassifier(criterion="gin")  # wrong
jitree.DecisionTreeRegressor(criterion="gini")  # wrong
jitree.ObliqueTreeClassifier(max_depth="3")  # wrong
jitree.ID3Classifier(categorical_features="al")  # wrong
jitree.export_text("a tree")  # wrong
jitree.plot.importance(forest, tpo=5)  # wrong
depth: str = forest.estimators_[0].get_depth()  # wrong
"""


@pytest.mark.processes
@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_type_checker_finds_a_users_mistakes_and_nothing_else(checker, tmp_path):
    (script := tmp_path / "script.py").write_text(USERS_SCRIPT)
    own = ["--follow-imports=silent"] if checker == "mypy" else ["--outputjson", "--pythonpath", sys.executable]
    out = subprocess.run([sys.executable, "-m", checker, *own, script], cwd=ROOT, capture_output=True, text=True).stdout
    if checker == "mypy":
        lines = {int(line) for line in re.findall(r"script\.py:(\d+): error", out)}
    else:
        lines = {each["range"]["start"]["line"] + 1 for each in json.loads(out[out.index("{") :])["generalDiagnostics"]}
    assert lines == {number for number, line in enumerate(USERS_SCRIPT.split("\n"), 1) if line.endswith("# wrong")}, out
