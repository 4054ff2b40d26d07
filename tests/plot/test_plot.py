import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import rcParams
from matplotlib.figure import Figure
from sklearn import datasets, inspection

import jitree
from jitree import plot
from jitree.plot.fonts import fallback_families
from tests.support import samples
from tests.support.versions import recent_sklearn


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def forest():
    return jitree.RandomForestClassifier(20, random_state=0).fit(*samples.messy()[:2])


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_regions_are_the_models_predictions(ax):
    X, y = datasets.load_iris(return_X_y=True)
    model = jitree.DecisionTreeClassifier().fit(X[:, :2], y)
    assert plot.decision_regions(model, X[:, :2], y, columns=[1, 0], resolution=31, ax=ax) is ax
    mesh, points = ax.collections
    corners = np.asarray(mesh.get_coordinates())
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    assert np.array_equal(mesh.get_array().ravel(), model.predict(centres[:, ::-1]))
    assert np.array_equal(points.get_offsets(), X[:, [1, 0]])


def test_regions_name_categories_and_dates(ax):
    X, _, y = samples.messy()
    plot.decision_regions(samples.fitted("regression"), X, y, ["joined", "size"], resolution=20, ax=ax)
    assert row_labels(ax) == ["S", "M", "L", "XL"]
    assert "Jan\n2021" in [label.get_text() for label in ax.get_xticklabels()]


def test_pruning_curve_marks_the_chosen_tree(ax):
    X, y, _ = samples.messy()
    model = jitree.DecisionTreeClassifier(pruning="cost_complexity", random_state=0).fit(X, y)
    curve, chosen = plot.pruning_curve(model, ax=ax).lines
    assert np.array_equal(curve.get_xydata(), model.pruning_curve_[["leaves", "score"]])
    assert chosen.get_xdata() == [model.get_n_leaves()]
    from_rows = plot.pruning_curve(samples.fitted("cart"), X, y, ax=Figure().subplots())
    assert np.array_equal(from_rows.lines[0].get_xydata(), curve.get_xydata())
    assert ax.get_ylabel() == "Cross-validated Brier score"


def test_pruning_curve_of_an_unpruned_tree(ax):
    model = samples.fitted("cart")
    points = plot.pruning_curve(model, ax=ax).lines[0].get_xydata()
    assert np.allclose(points[[0, -1]], [[model.get_n_leaves(), 0], [1, model.tree_.impurity[0]]])


def test_importance_and_the_out_of_bag_curve(forest):
    X, y, _ = samples.messy()
    impurity, shuffled, curve = Figure().subplots(3)
    for ax, expected in (
        (plot.importance(forest, top=3, ax=impurity), pd.Series(forest.feature_importances_, X.columns).nlargest(3)),
        (plot.importance(forest, X, y, ax=shuffled), jitree.oob_importance(forest, X, y)["mean"].nlargest(4)),
    ):
        assert row_labels(ax) == expected.index.tolist()
        assert [bar.get_width() for bar in ax.patches] == expected.tolist()
    assert np.array_equal(plot.oob_curve(forest, X, y, ax=curve).lines[0].get_ydata(), jitree.oob_curve(forest, X, y))


@pytest.mark.parametrize("kind", samples.KINDS)
def test_an_explanation_ends_at_the_rows_answer(kind, ax):
    model, row = samples.fitted(kind), samples.messy()[0].iloc[[3]]
    last = plot.explanation(model, row.iloc[0].to_dict(), top=2, ax=ax).patches[-1]
    answer = model.predict(row) if kind == "regression" else model.predict_proba(row).max()
    assert last.get_x() + last.get_width() == pytest.approx(answer)
    assert row_labels(ax)[2:] == ["2 other columns"]


def test_one_of_several_outputs(ax):
    X, label, amount = samples.messy()
    model = jitree.DecisionTreeClassifier(max_depth=3).fit(X, pd.DataFrame({"p": label, "q": (amount // 2).map(str)}))
    last = plot.explanation(model, X.iloc[[3]], target=("q", "2.0"), ax=ax).patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(model.predict_proba(X.iloc[[3]])[1][0, 2])
    assert "town = E" in row_labels(ax) and ax.get_xlabel() == "probability of q = 2.0"


@recent_sklearn
def test_partial_dependence_equals_scikit_learns(ax):
    X, y = datasets.load_diabetes(return_X_y=True)
    model = jitree.RandomForestRegressor(5, random_state=0).fit(X, y)
    grid, means = plot.partial_dependence(model, X, 2, ax=ax).lines[0].get_data()
    assert np.allclose(means, inspection.partial_dependence(model, X, [2], custom_values={2: grid}).average[0])


def test_partial_dependence_on_categories(forest, ax):
    X = samples.messy()[0]
    means = plot.partial_dependence(forest, X, "town", target="high", ax=ax).lines[0].get_xdata()
    assert row_labels(ax) == [*"ABCDEFGHIJKL", "missing"]
    assert np.allclose(means[[0, -1]], [forest.predict_proba(X.assign(town=town))[:, 0].mean() for town in ("A", None)])


@pytest.mark.filterwarnings("error")
def test_chinese_and_dollars_are_drawn_as_written():
    if not fallback_families(frozenset("纹")):
        pytest.skip("no Chinese font is installed")
    X, y = pd.DataFrame({"纹理 $x^{$": ["清晰", "$模糊^{$"] * 9, "密度": range(18)}), ["是", "否"] * 9
    model, figure, families = jitree.ID3Classifier().fit(X, y), Figure(), list(rcParams["font.family"])
    axes = figure.subplots(4)
    plot.decision_regions(model, X, y, resolution=5, ax=axes[0])
    plot.importance(model, ax=axes[1])
    plot.explanation(model, X.iloc[0], ax=axes[2])
    plot.partial_dependence(model, X, 0, ax=axes[3])
    figure.draw_without_rendering()  # warns of any missing glyph, and raises on a bad formula
    assert rcParams["font.family"] == families


def test_bad_arguments_are_named(forest):
    X, y, _ = samples.messy()
    for message, call in {
        "no column 'agee'": lambda: plot.partial_dependence(forest, X, "agee"),
        "one of high, low": lambda: plot.partial_dependence(forest, X, "age", target="middling"),
        "two different columns": lambda: plot.decision_regions(forest, X, y, ["age"]),
        "one row": lambda: plot.explanation(forest, X),
        "both X and y": lambda: plot.importance(forest, X),
        "estimators_": lambda: plot.pruning_curve(forest),
    }.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.parametrize("column", samples.EXTREMES)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_columns_and_targets_are_drawn(column):
    X, y = samples.extreme(column)
    model, (left, right) = jitree.DecisionTreeRegressor().fit(X, y * 1e308), Figure().subplots(1, 2)
    plot.partial_dependence(model, X, "x", ax=left)
    plot.decision_regions(model, X, y * 1e308, resolution=20, ax=right).figure.draw_without_rendering()
    assert left.lines[0].get_ydata() == pytest.approx([0, 0, 1]) and "× 1e+308" in left.get_ylabel()
    assert np.isfinite([*left.get_xlim(), *right.get_xlim()]).all()
    assert ("×" in left.get_xlabel()) == (column != "all dates")


@pytest.mark.parametrize("orientation", ["sideways", "top_down"])
@pytest.mark.parametrize("inches", [5, 14])
def test_a_tree_has_the_svgs_text_inside_its_boxes(orientation, inches):
    model = jitree.ID3Classifier().fit(*jitree.datasets.load("play_tennis"))
    options = {"orientation": orientation, "gain": True, "class_names": ["$no$", "yes"]}
    ax = plot.tree(model, ax=Figure((inches, inches)).add_subplot(), **options)
    ax.figure.savefig(io.BytesIO(), format="png")
    assert [text.get_text() for text in ax.texts] == re.findall(">([^<]*)</text>", jitree.export_svg(model, **options))
    boxes = [patch.get_window_extent().padded(1) for patch in ax.patches if patch.get_fill()]
    for text in ax.texts:
        (left, bottom), (right, top) = text.get_window_extent().get_points()
        assert any(box.contains(left, bottom) and box.contains(right, top) for box in boxes), text


def test_regions_spread_their_colours_over_a_skewed_target(rng):
    X = rng.random((2000, 2))
    y = np.exp(2 * X.sum(axis=1) + rng.normal(size=2000))
    ax = plot.decision_regions(
        jitree.DecisionTreeRegressor(max_depth=3, min_samples_leaf=99).fit(X, y), X, y, ax=Figure().add_subplot()
    )
    mesh = ax.collections[0]
    assert np.ptp(mesh.norm(mesh.get_array().ravel())) > 0.6 > 6 * np.ptp(mesh.get_array()) / np.ptp(y) / 2
