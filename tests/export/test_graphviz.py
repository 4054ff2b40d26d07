import inspect
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from sklearn import datasets, tree

import jitree
from tests.support import samples

CHANGES = {
    "max_depth": 1,
    "feature_names": list("wxyz"),
    "class_names": True,
    "label": "root",
    "filled": True,
    "leaves_parallel": True,
    "impurity": False,
    "node_ids": True,
    "proportion": True,
    "rotate": True,
    "rounded": True,
    "special_characters": True,
    "precision": 1,
    "fontname": "serif",
}


def test_no_keyword_of_scikit_learn_is_ignored():
    theirs = set(inspect.signature(tree.export_graphviz).parameters)
    assert {"decision_tree", "out_file", *CHANGES} == theirs - {"fill_colors"}  # from 1.10, and tested below
    model = samples.fitted("cart")
    sources = {jitree.export_graphviz(model, **{name: value}) for name, value in CHANGES.items()}
    assert len(sources | {jitree.export_graphviz(model)}) == len(CHANGES) + 1


@pytest.mark.parametrize("keywords", [{}, {"proportion": True}, {"label": "none"}, {"impurity": False, "max_depth": 1}])
def test_boxes_say_what_scikit_learns_say(keywords):
    theirs = tree.DecisionTreeClassifier(random_state=0).fit(*datasets.load_iris(return_X_y=True))
    keywords = keywords | {"class_names": ["a", "b", "c"]}
    sources = jitree.export_graphviz(jitree.from_sklearn(theirs), **keywords), tree.export_graphviz(theirs, **keywords)
    ours, expected = (re.findall(r'^\d+ \[label="(.*?)"', source, re.MULTILINE) for source in sources)
    assert ours == expected


def test_chosen_colours_fill_pure_leaves():
    model = jitree.DecisionTreeClassifier().fit(*datasets.load_iris(return_X_y=True))
    source = jitree.export_graphviz(model, filled=True, fill_colors=["red", "#00ff00", (0, 0, 1)])
    found = set(re.findall(r'gini = 0.0\\n.*class = (\d)", fillcolor="(.*?)"', source))
    assert found == {("0", "#ff0000"), ("1", "#00ff00"), ("2", "#0000ff")}
    with pytest.raises(ValueError, match="1 colours for 3 classes"):
        jitree.export_graphviz(model, filled=True, fill_colors=["red"])


def test_out_file(tmp_path):
    model = jitree.ID3Classifier().fit(*samples.many_ways())
    stream = io.StringIO()
    assert jitree.export_graphviz(model, tmp_path / "tree.dot") is jitree.export_graphviz(model, stream) is None
    assert (tmp_path / "tree.dot").read_text("utf-8") == stream.getvalue() == jitree.export_graphviz(model)


def test_names_leave_strings_balanced():
    source = jitree.export_graphviz(jitree.ID3Classifier().fit(*samples.awkward()), fontname='a"b\\')
    outside = re.sub(r'"(?:[^"\\\n]|\\.)*"', "", source)
    assert not re.search(r'["\\<]|when|slash', outside)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.parametrize("special_characters", [False, True])
def test_graphviz_draws_names_as_written(special_characters):
    model = jitree.ID3Classifier().fit(*samples.awkward())
    source = jitree.export_graphviz(model, special_characters=special_characters, filled=True, leaves_parallel=True)
    drawn = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True).stdout
    assert set(samples.AWKWARD_NAMES[:4]) < set(ElementTree.fromstring(drawn).itertext())


def test_a_leaf_without_rows_has_no_entropy():
    model = jitree.ID3Classifier().fit(*jitree.datasets.load("watermelon_2.0"))
    (empty,) = (line for line in jitree.export_graphviz(model).splitlines() if "samples = 0" in line)
    assert "entropy" not in empty
    assert model.tree_.impurity[model.tree_.n_node_samples == 0].tolist() == [0]
    assert jitree.export_svg(model, impurity=True).count(">entropy ") == model.tree_.node_count - 1
