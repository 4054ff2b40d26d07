import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

import jitree
from tests.support import samples
from tests.support.decisions import loans, uneven_noise
from tests.support.everyone import make


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_a_classifiers_quality_is_out_of_bag(tmp_path):
    X, y, _ = samples.messy()
    X = X.assign(noise=np.random.default_rng(0).random(len(X)))
    forest = jitree.RandomForestClassifier(40, oob_score=True, column_types={"joined": "instant"}, random_state=0)
    forest.fit(X, y)
    page = jitree.report(forest, X, y, tmp_path / "report.html")
    (a, b), (c, d) = metrics.confusion_matrix(y, forest.classes_[forest.oob_decision_function_.argmax(axis=1)])
    assert f"{forest.oob_score_:.1%} accuracy" in words(page)
    assert f"high {a} {b} {a / (a + b):.1%} low {c} {d} {d / (c + d):.1%}" in words(page)
    ranking = jitree.oob_importance(forest, X, y, metric="brier")["mean"].sort_values(ascending=False)
    assert re.findall(r"(\w+) \S+ ± \d", words(page)) == ranking.index.tolist()
    effects = words(page).partition("Strongest effects")[2].partition("Columns as understood")[0]
    assert {name for name in X if name in effects} <= set(ranking.index[:-1]) - {"noise"}
    assert ranking.index[0] in effects
    assert (tmp_path / "report.html").read_text("utf-8") == page
    assert page.startswith("<!doctype html>") and page._repr_html_().startswith("<div")


def test_a_regressors_quality_and_the_columns():
    X, _, y = samples.messy()
    X = X.assign(waited=X.joined - X.joined.min(), empty=np.nan, one=1)
    forest = jitree.RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, y)
    text = words(jitree.report(forest, X, y))
    rmse = metrics.root_mean_squared_error(y, forest.oob_prediction_)
    assert f"{forest.oob_score_:.3f} R² {rmse:.4g} root mean" in text and "Residuals" in text
    assert f"age number {X.age.isna().sum()} 18 to 79" in text
    assert f"joined date {X.joined.min():%Y-%m-%d} to {X.joined.max():%Y-%m-%d}" in text
    for row in ("size ordered S < M < L < XL", "waited duration 0 days", "empty ignored it is empty", "always 1"):
        assert row in text


@pytest.mark.parametrize("n", [300, 100])
def test_other_rows_are_never_called_out_of_bag(n):
    forest = jitree.RandomForestClassifier(5, random_state=0).fit(*samples.messy()[:2])
    X, y, _ = samples.messy(n, seed=1)
    y.iloc[0] = "unheard of"
    text = words(jitree.report(forest, X, y))
    assert f"Quality on the {n} rows given" in text and "Out-of-bag quality" not in text
    assert f"{forest.score(X, y):.1%} accuracy" in text and "(others)" in text
    assert "oob_importance" not in text and "X has" not in text


@pytest.mark.parametrize("kind", ["RandomForestClassifier", "BoostedTreesClassifier", "DecisionTreeClassifier"])
def test_it_says_which_table_it_has(kind):
    X, y = loans(1200)
    model = make(kind, pruning="reduced_error", pruning_metric="brier").fit(X[:600], y[:600])
    for rows, expected in [
        (slice(600), "Training table"),
        (slice(599, None, -1), "so these figures flatter it"),
        (slice(600, None), "Test table: not the 600 rows"),
        (slice(None), "about 50% of these rows equal training rows"),
    ]:
        assert expected in words(jitree.report(model, X[rows], y[rows]))


@pytest.mark.parametrize("kind", ["RandomForestClassifier", "BoostedTreesClassifier"])
@pytest.mark.filterwarnings("error")
def test_a_rare_class_on_a_test_table(kind):
    model, (X, y) = make(kind, n_estimators=40, learning_rate=0.1, min_samples_leaf=20).fit(*loans()), loans(seed=1)
    model = jitree.calibrate(model, *loans(seed=2), threshold={"default": 8})
    text = words(jitree.report(model, X, y, class_names={"default": "<written off>"}))
    probabilities = model.predict_proba(X)[:, 0]
    is_rare = y == "default"
    assert f"AUC {metrics.roc_auc_score(is_rare, probabilities):.3f} 0.500" in text
    assert f"Brier score {metrics.brier_score_loss(is_rare, probabilities):.4f} {is_rare.var():.4f}" in text
    assert f"Log loss {metrics.log_loss(is_rare, probabilities):.4f}" in text
    listed = re.findall(r"(0\.\d+)( in use)? (\S+%) (\S+%) (\S+%) (0\.\d+)", text.partition("Thresholds")[2])
    assert len(listed) > 5 and [each[0] for each in listed if each[1]] == ["0.111"]
    for threshold, in_use, *figures in listed:
        flagged = model.predict(X) == "default" if in_use else probabilities >= float(threshold)
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(is_rare, flagged, average="binary")
        assert figures == [f"{flagged.mean():.1%}", f"{precision:.1%}", f"{recall:.1%}", f"{f1:.3f}"]
    effects = text.partition("on one scale.")[2].partition("Columns as understood")[0]
    assert effects.split()[0] == "rate" and "noise" not in effects and "probability of <written off>" in effects


def test_effects_go_by_size_on_one_scale_with_sorted_categories(rng):
    X = pd.DataFrame({"weak": rng.choice(list("abc"), 2000), "strong": rng.choice(list("pqrs"), 2000)})
    y = X["weak"].map({"a": 1, "b": 7, "c": 4}) + X["strong"].map({"p": 10, "q": 0, "r": 30, "s": 20})
    effects = words(jitree.report(make("RandomForestRegressor").fit(X, y), X, y)).partition("on one scale.")[2]
    assert effects.startswith(" strong r s p q 10 20 30 ● y weak b c a 10 20 30 ● y")


def test_a_regressors_intervals_are_checked():
    model = jitree.calibrate(make("RandomForestRegressor").fit(*uneven_noise(400)), *uneven_noise(400, 1))
    X, y = uneven_noise(400, 2)
    low, high = model.predict_interval(X).T
    assert f"90% {np.mean((low <= y) & (y <= high)):.1%} {np.mean(high - low):.4g}" in words(jitree.report(model, X, y))


@pytest.mark.parametrize("kind", samples.KINDS)
def test_a_single_tree_is_drawn(kind):
    model, (X, label, amount) = samples.fitted(kind), samples.messy()
    page = jitree.report(model, X, amount if kind == "regression" else label)
    assert jitree.export_svg(model) in page and "no out-of-bag rows" in page


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_several_outputs(name):
    X, _, amount = samples.messy()
    y = pd.DataFrame({"first": amount > 4, "second": amount // 2}).astype(int)
    page = jitree.report(getattr(jitree, name)(5, random_state=0).fit(X, y), X, y)
    assert re.findall("<h3>(.*?)</h3>", page) == ["first", "second"]


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0.0]], [1]),
        ([[0.0], [1.0], [2.0]], [5, 5, 5]),
        ([[-np.inf], [1.0], [np.inf], [np.nan]] * 3, [0, 1, 2, 3] * 3),
        (1.7e18 + 1024 * np.arange(12.0)[:, None], [0] * 6 + [1] * 6),
        (np.arange(90.0)[:, None], np.arange(90) // 3),
        (sparse.csr_array(np.eye(3).repeat(4, axis=0)), np.arange(12) // 4),
    ],
)
@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_odd_tables_have_finite_charts(name, X, y):
    page = jitree.report(getattr(jitree, name)(4, random_state=0).fit(X, y), X, y)
    assert "Columns as understood" in page
    assert not re.search(r"\b(nan|inf)", "".join(re.findall("<[^>]*>", page)))


@pytest.mark.parametrize("column", samples.EXTREMES)
@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestRegressor"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_columns_have_finite_charts(name, column):
    X, y = samples.extreme(column)
    page = jitree.report(make(name).fit(X, y), X, y)
    assert "<polyline" in page.partition("Strongest effects")[2] and not re.search(r"\b(nan|inf)\b", page)


@pytest.mark.parametrize("size", [1e80, 1e-80, 1e300, 1e-300])
@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "RandomForestRegressor"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_targets_score_as_ordinary_ones(name, size):
    X, _, y = samples.messy()
    plain, model = (make(name, max_depth=3).fit(X, y * own) for own in (1, size))
    page = jitree.report(model, X, y * size)
    assert re.search(r"\S+ R²", words(jitree.report(plain, X, y)))[0] in words(page)
    assert not re.search(r"\b(nan|inf)\b|[\d,]{30}", page)
    assert model.feature_importances_ == pytest.approx(plain.feature_importances_)


def test_a_narrow_range_keeps_its_digits():
    X, y = pd.DataFrame({"lon": [151.20929, 151.20933, 151.20944]}), [0, 0, 1]
    page = jitree.report(jitree.DecisionTreeClassifier().fit(X, y), X, y)
    assert "151.20929 to 151.20944; median 151.20933" in page
