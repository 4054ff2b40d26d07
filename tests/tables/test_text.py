"""Free text: which columns are taken for it, what is learnt from it, and that every reader agrees."""

import pickle
import threading
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitree
from jitree.data import texts
from jitree.explain.oob_evaluation import OutOfBagEvaluation
from tests.support.everyone import NAMES, answers, classifies, each, make
from tests.support.reviews import FILLERS, noise, reviews, with_word
from tests.support.tables import DATA, read_json
from tests.tables.support import NO_WARNINGS, assert_every_reader_predicts, column, through_csv, type_of

pytestmark = NO_WARNINGS


def forest(**parameters):
    return jitree.RandomForestClassifier(**{"n_estimators": 30, "random_state": 0} | parameters)


def features_of(model, name="review"):
    return [feature.removeprefix(name).strip(" ()") for feature in model.columns_.loc[name, "features"]]


def stored_bytes(model, tmp_path):
    return pickle.dumps(model) + pickle.dumps(jitree.load(saved(model, tmp_path)))


def saved(model, tmp_path):
    jitree.save(model, tmp_path / "model.jitree")
    return tmp_path / "model.jitree"


# What is text


def test_what_is_taken_for_text(rng):
    numbers = range(300)
    chinese = ["".join(rng.choice([*"质量很好差物流快慢包装坏了"], 8)) for _ in numbers]
    kinds = {
        "text": [noise(rng, 300), noise(rng, 300, 2), chinese, [text.replace(" ", "|") for text in noise(rng, 300, 3)]],
        "category": [
            rng.choice(noise(rng, 40, 2), 300),  # labels
            rng.choice(noise(rng, 12, 10), 300),  # a survey's long answers
            pd.Categorical(noise(rng, 300)),
        ],
        "ignore": [
            [f"Customer {number}" for number in numbers],
            [f"ann.lee{number}@example.org" for number in numbers],
            [f"C-{number:06d}" for number in numbers],
            [f"https://example.org/some/page-{number}" for number in numbers],
        ],
        "date": [pd.date_range("2024-01-01", periods=300).strftime("%A, %d %B %Y")],
    }
    for kind, columns in kinds.items():
        assert [type_of(values) for values in columns] == [kind] * len(columns)


def test_sentences_are_text_even_if_they_repeat_or_are_mostly_missing(rng):
    assert type_of(noise(rng, 150, 10) * 10) == "text"
    assert type_of(noise(rng, 100, 3) + ["no comment"] * 900) == "text"
    assert type_of(noise(rng, 100, 3) + [None] * 900) == "text"


def test_column_types_has_the_last_word(rng):
    X, y = reviews(rng)
    assert forest(column_types={"review": "category"}).fit(X, y).columns_.loc["review", "type"] == "category"
    labels = column(rng.choice(["red box", "red bag", "blue box", "blue bag"], 200), "review")
    tree = jitree.DecisionTreeClassifier(column_types={"review": "text"}).fit(labels, labels["review"].str[0] == "r")
    assert tree.predict_one({"review": "Red tin"})


@pytest.mark.parametrize("column_types", [None, {"review": "text"}])
def test_models_without_a_target_ignore_text(column_types, rng):
    X, _ = reviews(rng)
    for model in jitree.IsolationForest(5), jitree.ForestImputer(5):
        assert model.set_params(column_types=column_types).fit(X).columns_.loc["review", "type"] == "ignore"


def test_the_real_tables_text_columns():
    for name, about in read_json("more/datasets.json").items():
        X = pd.read_csv(DATA / "more" / about["file"], nrows=6000)
        y = X.pop(about["target"])
        kind = jitree.DecisionTreeClassifier if about["task"] == "classification" else jitree.DecisionTreeRegressor
        types = kind(max_depth=1).fit(X, y).columns_["type"]
        assert types.index[types == "text"].tolist() == about.get("text", []), name


# What is learnt


@each(among=NAMES)
def test_every_estimator_learns_the_words(kind, rng):
    X, y = reviews(rng, 700)
    y = y if classifies(kind) else y.astype(float)
    model = make(kind, n_estimators=20).fit(through_csv(X[:500]), y[:500])
    assert {'has "broken"', 'has "late"'} <= set(features_of(model))
    assert np.mean((model.predict(X[500:]) > 0.5) == y[500:]) > 0.9
    assert ("word score" in " ".join(features_of(model))) == hasattr(model, "n_estimators")


def test_many_weak_words_add_up_in_the_score(rng):
    """No word is telling by itself, so only the score can find them."""
    values = noise(rng, 3000, 12)
    effects = dict(zip(FILLERS, rng.choice([-1.0, 1.0], len(FILLERS)), strict=True))
    y = np.array([sum(map(effects.get, set(text.split()))) for text in values]) * 1e200
    model = jitree.RandomForestRegressor(30, min_samples_leaf=10, random_state=0).fit(column(values[:2500]), y[:2500])
    assert np.corrcoef(model.predict(column(values[2500:])) / 1e200, y[2500:] / 1e200)[0, 1] > 0.9


def test_chinese_with_many_classes(rng):
    topics = {"退货": "returns", "发票": "billing", "快递": "delivery", "密码": "account"}
    words = rng.choice(list(topics), 600)
    characters = [chr(code) for code in range(0x4E00, 0x4E80)]
    values = ["".join(rng.choice(characters, 5)) + word + "".join(rng.choice(characters, 5)) + "。" for word in words]
    X = column(values, "留言")
    y = np.array([topics[word] for word in words])
    tree = jitree.DecisionTreeClassifier().fit(X[:400], y[:400])
    assert sorted(features_of(tree, "留言")[1:]) == sorted(f'has "{word}"' for word in topics)
    for model in tree, forest().fit(X[:400], y[:400]):
        assert model.score(X[400:], y[400:]) == 1


def test_a_pair_of_words_and_a_rare_class(rng):
    kinds = rng.choice(["not good", "good, not", "not, good"], 2000, p=[0.006, 0.5, 0.494])
    X = column(with_word(rng, noise(rng, 2000), [True] * 2000, "@"), "review")
    X["review"] = [text.replace("@", kind) for text, kind in zip(X["review"], kinds, strict=True)]
    tree = jitree.DecisionTreeClassifier().fit(X, kinds == "not good")
    assert 'review has "not good"' in jitree.export_text(tree)
    rows = ["Not  good!", "not-good", "not, good", "good not"]
    assert tree.predict(column(rows, "review")).tolist() == [True, True, False, False]


def test_several_outputs(rng):
    X, _ = reviews(rng)
    y = pd.DataFrame({word: X["review"].str.contains(word) for word in ("broken", "late")})
    model = forest().fit(X, y)
    assert features_of(model)[-2:] == ["word score for broken = True", "word score for late = True"]
    assert model.score(X, y) == 1


def test_that_a_text_is_missing_may_be_what_tells(rng):
    is_missing = rng.random(400) < 0.3
    X = column(np.where(is_missing, None, noise(rng, 300) + FILLERS[:100]), "review")
    tree = jitree.DecisionTreeClassifier().fit(X, is_missing)
    assert "review is empty" in jitree.export_text(tree)
    assert tree.predict(column([None, "", " ", "N/A", "new"], "review")).tolist() == [True] * 4 + [False]


def test_rows_without_weight_take_no_part(rng):
    X, y = reviews(rng)
    weights = np.arange(len(y)) < 300
    expected = forest().fit(X[:300], y[:300])
    model = forest().fit(X, np.where(weights, y, ~y), sample_weight=weights)
    assert_array_equal(model._model.encode(X), expected._model.encode(X))


# Honesty


@pytest.mark.parametrize("n_copies", [1, 5])
def test_noise_has_no_effect_and_is_not_needed(n_copies, rng):
    X = column(noise(rng, 400), "review").assign(size=rng.normal(size=400))
    y = X["size"] + rng.normal(size=400) > 0
    rows = rng.permutation(np.arange(400).repeat(n_copies))
    model = forest().fit(X.iloc[rows], y.iloc[rows])
    assert features_of(model) == []
    without = forest().fit(X[["size"]].iloc[rows], y.iloc[rows])
    assert_array_equal(model.predict_proba(X[["size"]]), without.predict_proba(X[["size"]]))


def test_noise_alone_scores_as_chance(rng):
    model = forest(oob_score=True).fit(column(noise(rng, 1000)), rng.random(1000) < 0.5)
    assert model.oob_score_ < 0.56


def test_out_of_bag_scores_are_those_of_new_rows(rng):
    """Scores that had seen the rows' own targets would make the out-of-bag score about 0.8."""
    words = [first + second for first in FILLERS[:40] for second in FILLERS[:40]]
    is_broken = rng.random(3000) < 0.5
    X = column(with_word(rng, [" ".join(rng.choice(words, 20)) for _ in is_broken], is_broken, "broken"), "review")
    y = rng.random(3000) < np.where(is_broken, 0.65, 0.35)
    model = forest(oob_score=True, min_samples_leaf=20).fit(X[:1000], y[:1000])
    assert "word score for True" in features_of(model)
    assert model.oob_score_ == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.05)
    assert jitree.oob_curve(model, X[:1000], y[:1000]).iloc[-1] == pytest.approx(1 - model.oob_score_)
    model.set_params(n_estimators=90, warm_start=True).fit(X[:1000], y[:1000])
    assert model.oob_score_ == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.05)


def test_copies_of_a_text_stay_together(rng):
    X, y = reviews(rng, 300)
    y = y ^ (rng.random(300) < 0.3)
    rows = rng.permutation(np.arange(300).repeat(5))
    assert forest(oob_score=True).fit(X[["review"]].iloc[rows], y[rows]).oob_score_ < 0.75


def test_words_that_only_name_a_group_teach_nothing(rng):
    groups = np.arange(60).repeat(20)
    y = (rng.random(60) < 0.5)[groups]
    X = column([f"{text} author{group}" for text, group in zip(noise(rng, 1200), groups, strict=True)], "review")
    assert forest(oob_score=True).fit(X, y).oob_score_ > 0.95
    assert forest(oob_score=True).fit(X, y, groups=groups).oob_score_ < 0.65


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"replace": False, "max_samples": 0.6}])
@pytest.mark.parametrize("n_copies", [1, 3])
def test_a_stored_forest_gets_its_training_scores_again(n_copies, options, rng):
    X, y = reviews(rng, 200)
    y = y ^ (rng.random(200) < 0.2)
    rows = rng.permutation(np.arange(200).repeat(n_copies))
    weights = rng.choice([0, 2, 3], len(rows), p=[0.1, 0.45, 0.45])
    model = forest(oob_score=True, n_estimators=80, **options).fit(X.iloc[rows], y[rows], sample_weight=weights)
    stored = pickle.loads(pickle.dumps(model))
    rows, values, _ = OutOfBagEvaluation.from_arguments(stored, X.iloc[rows], y[rows], "this test").predictions
    assert_allclose(values[:, 0], model.oob_decision_function_[rows])


def test_a_few_large_groups_still_get_flags(rng):
    X, y = reviews(rng, 800)
    groups = rng.choice([*"zyxwv"], 800)
    model = forest(oob_score=True, n_estimators=60).fit(X, y, groups=groups)
    assert 'has "broken"' in features_of(model)
    assert jitree.oob_curve(model, X, y).iloc[-1] == pytest.approx(1 - model.oob_score_)


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "RandomForestClassifier", "BoostedTreesClassifier"])
def test_no_rare_word_is_stored(kind, rng, tmp_path):
    X, y = reviews(rng)
    X.loc[np.flatnonzero(y)[:4], "review"] += " zebulon"
    content = stored_bytes(make(kind).fit(X, y), tmp_path)
    assert b"broken" in content
    assert b"zebulon" not in content
    assert X["review"][0].encode() not in content


def test_text_that_no_tree_tests_is_forgotten(rng, tmp_path):
    X, y = reviews(rng)
    X["price"] = y
    tree = jitree.DecisionTreeClassifier(max_depth=1).fit(X, y)
    assert b"broken" not in stored_bytes(tree, tmp_path)
    assert_array_equal(tree.predict(X[["price"]]), y)
    assert tree.predict_one({"price": True})
    assert not jitree.shap_values(tree, X).values[:, 0].any()


# Every reader


@pytest.mark.parametrize("kind", ["DecisionTreeRegressor", "RandomForestRegressor", "BoostedTreesRegressor"])
def test_every_scorer_agrees(kind, rng, tmp_path):
    X, y = reviews(rng)
    X["opened"] = pd.date_range("2024-01-01", periods=len(X), freq="5h")
    X.loc[::9, "review"] = None
    X.loc[1::9, "review"] += " Größe 质量"
    model = make(kind).fit(X, y + rng.normal(0, 0.1, len(y)))
    expected = model.predict(X)
    assert_every_reader_predicts(model, X, expected)
    assert_array_equal(model.predict(X.assign(review=X["review"].str.upper().astype("category"))), expected)
    assert model.predict(X.iloc[1].to_dict()) == model.predict_one(X.iloc[1].tolist()) == expected[1]
    assert model.predict_one(X.iloc[0].drop("review")) == expected[0]
    for restored in pickle.loads(pickle.dumps(model)), jitree.load(saved(model, tmp_path)):
        assert_array_equal(restored.predict(X), expected)
        assert restored._model.schema == model._model.schema
    X.to_parquet(tmp_path / "rows.parquet")
    jitree.score_parquet(model, tmp_path / "rows.parquet", tmp_path / "scores.parquet")
    assert_array_equal(pd.read_parquet(tmp_path / "scores.parquet")["prediction"], expected)
    partitioned = jitree.dask.predict(model, dd.from_pandas(X, npartitions=3))
    assert_array_equal(partitioned.compute(scheduler="synchronous"), expected)


def test_a_fit_does_not_depend_on_the_library_the_spelling_or_the_threads(rng):
    X, y = reviews(rng)
    expected = forest(n_jobs=1).fit(X, y).predict_proba(X)
    shouted = X.assign(review=[text.upper() if row % 2 else f" {text}" for row, text in enumerate(X["review"])])
    for table in pl.from_pandas(X), X.astype(object), shouted:
        assert_array_equal(forest(n_jobs=2).fit(table, y).predict_proba(X), expected)
    assert_array_equal(forest().fit(X.to_numpy(), y).predict_proba(X.to_numpy()), expected)


def test_a_long_arrow_column(rng):
    X, y = reviews(rng, 21_000)
    X.loc[::7, "review"] = None
    X.loc[1::7, "review"] += " BRÖKEN"
    X.loc[2::700, "review"] = "n/a"
    model = forest(n_estimators=3).fit(X.astype({"review": "string[pyarrow]"}), y)
    assert_array_equal(
        answers(model, X.astype({"review": "string[pyarrow]"})[5:]), answers(model, X.astype(object))[5:]
    )
    assert_array_equal(answers(model, X), answers(forest(n_estimators=3).fit(X.astype(object), y), X))


def test_validation_rows(rng):
    X, y = reviews(rng, 600)
    model = jitree.BoostedTreesClassifier(random_state=0).fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    assert model.score(X[400:], y[400:]) > 0.95


def test_rows_from_many_threads(rng):
    X, y = reviews(rng)
    model = jitree.RandomForestRegressor(10, random_state=0).fit(X, y + rng.random(len(y)))
    rows = X.to_dict("records")
    results = {}
    threads = [
        threading.Thread(target=lambda own=own: results.update({own: list(map(model.predict_one, rows[own::4]))}))
        for own in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {own: model.predict(X)[own::4].tolist() for own in range(4)}


def test_odd_cells(rng):
    X, y = reviews(rng)
    model = forest().fit(X, y)
    cells = [b"it is broken", "broken \ud800", "broken" + " x" * 10**5, "broken " + "\u0301\u0323" * 10**5, 7, np.nan]
    rows = pd.DataFrame({"review": pd.Series(cells, dtype=object), "price": 5})
    assert model.predict(rows).tolist() == [True] * 4 + [False] * 2
    assert [model.predict_one(row) for row in rows.to_dict("records")] == [True] * 4 + [False] * 2
    assert not model.predict(X.assign(review=np.nan, price=5)).any()
    with pytest.raises(TypeError, match="'review' needs a single value"):
        model.predict_one({"review": ["broken"], "price": 5})
    with pytest.raises(ValueError, match="review"):
        model.predict(X[["price"]])


def test_the_limit_on_a_cell(rng):
    X, y = reviews(rng)
    model = forest().fit(X, y)
    X.loc[0, "review"] = "a " * (texts.MAX_CHARACTERS // 2 + 1)
    for call in lambda: model.predict(X), lambda: model.predict_one(X.iloc[0]), lambda: forest().fit(X, y):
        with pytest.raises(ValueError, match=r"'review' has a text of 10,000,002 characters; the limit is 10,000,000"):
            call()


@pytest.mark.parametrize("export", [partial(jitree.export_sql, table="t"), jitree.export_onnx, jitree.to_sklearn])
def test_exports_refuse_text_by_name_unless_no_tree_tests_it(export, rng):
    X, y = reviews(rng)
    with pytest.raises(ValueError, match="review"):
        export(forest().fit(X, y))
    assert export(jitree.DecisionTreeClassifier(max_depth=1).fit(X.assign(price=y * 1.0), y)) is not None


def test_a_constraint_on_text_is_refused(rng):
    X, y = reviews(rng)
    with pytest.raises(ValueError, match="review"):
        forest(monotonic_cst={"review": 1}).fit(X, y)
    assert 'has "broken"' in features_of(forest(monotonic_cst={"price": 1}).fit(X, y))
