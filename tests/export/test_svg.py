from xml.etree import ElementTree

import numpy as np
import pytest
import sklearn
from sklearn.pipeline import make_pipeline

import jitree
from tests.support import samples


def cards(picture, kind="node"):
    return [group for group in ElementTree.fromstring(picture) if kind in group.get("class", "").split()]


def numbers(groups):
    return [int(group[0].text.split()[1]) for group in groups]


@pytest.mark.parametrize("kind", samples.KINDS)
def test_every_node_is_drawn_and_a_rows_path_is_marked(kind):
    model = samples.fitted(kind)
    X = samples.messy()[0]
    assert sorted(numbers(cards(jitree.export_svg(model, max_depth=100)))) == list(range(model.tree_.node_count))
    for row in (X.iloc[[3]], X.iloc[3], X.iloc[3].to_dict(), X.iloc[3].to_numpy()):
        path = numbers(cards(jitree.export_svg(model, highlight=row), "path"))
        assert path == model.decision_path(X.iloc[[3]]).indices.tolist()
    with pytest.raises(ValueError, match="one row"):
        jitree.export_svg(model, highlight=X)


def test_a_big_tree_is_cut_with_a_note():
    picture = jitree.export_svg(samples.deep())
    assert len(cards(picture)) == 9
    assert "Cut at depth 4 of 5,000" in picture and "4,997 leaves below" in picture


def test_the_lightest_of_very_many_branches_share_a_card():
    X, y = samples.many_ways(200)
    picture = jitree.export_svg(jitree.ID3Classifier().fit(X.astype("category"), y), highlight=X.iloc[199])
    assert len(cards(picture)) == 1 + 60 + 1 + 1
    assert "139 lighter branches" in picture


def test_cards_count_shared_rows_in_part_and_never_round_up_to_pure():
    shared = jitree.export_svg(jitree.ID3Classifier().fit([[0], [0], [0], [1], [np.nan]], [0, 0, 0, 1, 0]))
    assert [card[-1].text for card in cards(shared)] == ["5 rows", "100% · 3.75 rows", "80% · 1.25 rows"]
    assert "&gt;99% · 500 rows" in jitree.export_svg(jitree.ID3Classifier().fit([[0]] * 500, [0] * 499 + [1]))


def test_names_stay_text(tmp_path):
    jitree.export_svg(jitree.ID3Classifier().fit(*samples.awkward()), tmp_path / "tree.svg", max_depth=5)
    root = ElementTree.parse(tmp_path / "tree.svg").getroot()
    assert {element.tag.split("}")[1] for element in root.iter()} == {"svg", "g", "rect", "path", "text", "title"}
    assert all(name in "".join(root.itertext()) for name in samples.AWKWARD_NAMES[:4])


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("y", [[3, 3, 3, 3], [1, 2, 5, 9], [[1, 2], [2, 2], [5, 2], [9, 2]]])
def test_regression_has_finite_geometry(criterion, y):
    model = jitree.DecisionTreeRegressor(criterion=criterion, max_depth=1).fit(np.arange(4)[:, None], y)
    picture = jitree.export_svg(model)
    assert len(cards(picture)) == model.tree_.node_count
    assert "nan" not in picture and "inf" not in picture


def test_notebook_display():
    X, y, _ = samples.messy()
    tree = samples.fitted("cart")
    forest = jitree.RandomForestClassifier(30, oob_score=True, random_state=0)
    assert jitree.export_svg(tree) in tree._repr_mimebundle_()["text/html"] == tree._repr_html_()
    assert "sk-container" in forest._repr_html_() and "sk-container" in make_pipeline(tree)._repr_html_()
    summary = forest.fit(X, y)._repr_html_()
    assert all(text in summary for text in ("30 trees", "300 rows", "high, low", "town", f"{forest.oob_score_:.4f}"))
    with sklearn.config_context(display="text"):
        assert list(tree._repr_mimebundle_()) == ["text/plain"]


def test_a_textbook_picture_has_the_textbooks_figures():
    tree = jitree.ID3Classifier().fit(*jitree.datasets.load("play_tennis"))
    extras = dict.fromkeys(("node_ids", "class_counts", "impurity", "gain"), True)
    root, *others = ElementTree.fromstring(jitree.export_svg(tree, orientation="top_down", **extras)).findall(
        "{*}g[@class='node']"
    )
    texts = [text.text for text in root.findall("{*}text")]
    assert texts == ["node 0", "outlook", "14 rows", "no: 5 · yes: 9", "entropy 0.94 · gain 0.247"]
    tops = [float(card.find("{*}rect").get("y")) for card in (root, *others)]
    assert len(set(tops)) == 3 and min(tops) == tops[0]
    with pytest.raises(ValueError, match="orientation must be"):
        jitree.export_svg(tree, orientation="down")
