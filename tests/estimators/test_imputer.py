import datetime as dt
import pickle
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import jitree
from jitree.growing import imputing
from jitree.storage import container


def related(n_rows=400, seed=0):
    """Every kind of column follows one hidden number. Returns the table whole, and with gaps."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 100, n_rows)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(x, "D")
    X = pd.DataFrame(
        {
            "double": x + rng.normal(size=n_rows),
            "single": (x / 7).astype(np.float32),
            "whole": pd.array(x * 3, "Int32"),
            "text": np.where(x < 40, "low", "high"),
            "flag": pd.array(x > 70, "boolean"),
            "grade": pd.Categorical.from_codes(x // 34, ["S", "M", "L"], ordered=True),
            "day": days.as_unit("s"),
            "zoned": days.tz_localize("Europe/Paris"),
            "date": days.date,
            "wait": pd.to_timedelta(x, "min"),
            "clock": [dt.time(own // 10, 30) for own in x.tolist()],
            7: x // 25 * 1.0,
        }
    ).set_axis(np.arange(n_rows)[::-1] // 2)
    return X, X.mask(rng.random(X.shape) < 0.15)


def imputer(**options):
    return jitree.ForestImputer(10, random_state=0, **options)


@parametrize_with_checks([jitree.ForestImputer(3)])
@pytest.mark.filterwarnings("ignore::jitree.DataWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_keeps_types_index_and_known_cells_and_fills_new_rows_well():
    model = imputer().fit(related()[1])
    truth, X = related(seed=1)
    before = X.copy()
    filled = pickle.loads(pickle.dumps(model)).transform(X)
    assert_frame_equal(X, before)
    assert_frame_equal(filled.mask(X.isna()), X)
    assert filled.notna().all().all() and (filled["day"] == filled["day"].dt.normalize()).all()
    assert {type(cell) for cell in filled["date"]} == {dt.date} and {type(cell) for cell in filled["clock"]} == {
        dt.time
    }
    for name in "text", "flag", "grade":
        assert (filled[name] != truth[name]).mean() < 0.01
    for name in "double", "single", "whole", "day", "zoned", "wait":
        assert (filled[name] - truth[name]).abs().max() < (truth[name].max() - truth[name].min()) / 8
    assert_frame_equal(imputer(n_jobs=1).fit(related()[1]).transform(X), filled)
    assert (
        model.oob_error_.index.tolist() == list(X)
        and (model.oob_error_["error"] < 0.2 * model.oob_error_["baseline"]).all()
    )


def test_the_out_of_bag_error_is_that_of_the_filled_cells(rng):
    truth = pd.DataFrame(rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 3)), columns=list("abc"))
    X = truth.assign(d=np.where(truth["a"] > 0, "up", "down")).mask(rng.random((3000, 4)) < 0.3)
    filled = (model := jitree.ForestImputer(40, random_state=0)).fit_transform(X)
    actual = np.sqrt(((filled[list("abc")] - truth)[X.isna()] ** 2).mean())
    np.testing.assert_allclose(model.oob_error_["error"][:3], actual, rtol=0.1)


def test_new_rows_may_differ():
    model = imputer().fit(related()[0])
    X = related(20, 1)[1].iloc[:, ::-1].assign(extra=None, double=np.nan, text="new")
    X["grade"] = pd.Categorical([None] * 20, ["S"])
    with pytest.warns(jitree.DataWarning, match="unseen"):
        filled = model.transform(X)
    assert list(filled) == list(X) and filled.drop(columns="extra").notna().all().all()
    assert (filled["text"] == "new").all() and filled["extra"].isna().all() and filled["grade"].nunique() == 3
    row = pd.DataFrame([dict.fromkeys(related()[0], np.nan) | {"double": 3.0}])
    assert model.transform(row).notna().all().all()


def test_ignored_columns_pass_through_and_inform_no_other():
    X = related(100)[1].reset_index(drop=True)
    others = pd.DataFrame(
        {"empty": np.nan, "email": [f"{row}@example.org" for row in X.index], "copy": X["double"] * 2}
    )
    others.loc[3, "email"] = "?"
    model = imputer(column_types={"copy": "ignore"})
    filled = model.fit_transform(others.join(X))
    assert_frame_equal(filled[list(others)], others, check_column_type=False)
    assert_frame_equal(filled[list(X)], imputer().fit_transform(X), check_column_type=False)
    assert_frame_equal(model.transform(X), filled[list(X)], check_column_type=False)
    assert model.columns_["type"].tolist()[:4] == ["ignore", "ignore", "ignore", "number"]
    assert model.oob_error_[:3].isna().all().all() and b"example.org" not in pickle.dumps(model)


def spelt(n_rows=200, seed=0):
    """Returns a clean table with gaps, and the same as people save it."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 100, n_rows)
    days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(x, "D")).dt.as_unit("us")
    clean = pd.DataFrame(
        {
            "amount": x * 25.5,
            "day": days,
            "zoned": (days + pd.Timedelta("1.25s")).dt.as_unit("us").dt.tz_localize("UTC"),
            "clock": [dt.time(own // 10, 30) for own in x.tolist()],
            "wait": pd.to_timedelta(x, "h").as_unit("us"),
            "region": np.where(x < 40, "North", "South"),
            "member": x > 70,
        }
    )
    text = clean.astype(str).assign(
        amount=clean["amount"].map("${:,.2f}".format),
        day=days.dt.strftime("%d/%m/%Y"),
        region=clean["region"].where(rng.random(n_rows) < 0.8, clean["region"].str.lower() + " "),
        member=np.where(x > 70, "TRUE", "FALSE"),
    )
    gaps = rng.random(clean.shape) < 0.1
    return clean.mask(gaps), text.mask(
        gaps, pd.DataFrame(rng.choice(["?", "N/A ", " ", None], gaps.shape), None, list(text))
    )


FRAMES = {"pandas": lambda X: X, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}


@pytest.mark.filterwarnings("error::jitree.DataWarning")
@pytest.mark.parametrize("library", FRAMES)
def test_spelt_numbers_and_times_come_back_clean_and_filled(library, tmp_path):
    fitted = imputer().fit(FRAMES[library](spelt()[1]))
    jitree.save(fitted, tmp_path / "imputer.jitree")
    clean, text = spelt(seed=1)
    expected = imputer().fit(spelt()[0]).transform(clean)
    for model in fitted, jitree.load(tmp_path / "imputer.jitree"), pickle.loads(pickle.dumps(fitted)):
        given = FRAMES[library](text.iloc[:, ::-1].rename(columns=" {}".format).rename(columns=str.upper))
        filled = model.transform(given)
        assert type(filled) is type(given)
        filled = filled if library == "pandas" else filled.to_pandas()
        filled = filled.iloc[:, ::-1].set_axis(list(text), axis=1)
        assert_frame_equal(filled.iloc[:, :5], expected.iloc[:, :5])
        assert filled["region"].equals(text["region"].where(clean["region"].notna(), expected["region"]))
        assert filled["member"].tolist() == [str(flag).upper() for flag in expected["member"]]
        assert model.columns_["spelling"].tolist()[:2] == ["$1,234.5", "%d/%m/%Y"]


def test_a_spelt_column_has_one_dtype_in_any_batch():
    _, text = spelt()
    text.loc[0, "day"] = "31/12/9999"
    model = imputer().fit(text)
    filled = model.transform(text)
    assert filled.loc[0, "day"] == pd.Timestamp("9999-12-31")
    for rows in text.dropna().iloc[:1], text.iloc[:1].mask([[True] * 7]):
        assert model.transform(rows).dtypes.equals(filled.dtypes) and model.transform(rows).notna().all().all()
    array = np.array([["1.5", "?"], ["2.5", "long"], ["?", "long"]])
    assert imputer().fit_transform(array)[:2].tolist() == [[1.5, "long"], [2.5, "long"]]


def test_a_lone_row_gets_times_of_the_training_tables_kind():
    _, text = spelt()
    filled = imputer().fit(text).transform(text.iloc[:1].assign(day="?", clock="?", wait="?")).iloc[0]
    assert filled["day"] == filled["day"].normalize() and isinstance(filled["clock"], dt.time)
    assert abs(filled["wait"] - spelt()[0]["wait"][0]) < pd.Timedelta("6h")


@pytest.mark.parametrize("library", FRAMES)
def test_a_column_comes_back_as_its_declared_type(library):
    X = pd.DataFrame({"day": [20240101, None, 20240101], "flag": pd.array([True, None, True]), "x": [1.0, 2.0, 5.0]})
    filled = imputer(column_types={"day": "%Y%m%d", "flag": "number"}).fit_transform(FRAMES[library](X))
    assert nw.from_native(filled).rows()[1] == (dt.datetime(2024, 1, 1), 1.0, 2.0)


def test_stray_text_is_filled_with_one_counted_warning():
    _, text = spelt()
    text.loc[[4, 9], "amount"] = "about 300"
    model = imputer()
    for fill in model.fit_transform, model.transform:
        with pytest.warns(jitree.DataWarning, match="'amount' has 2 cells .*'about 300'") as heard:
            assert fill(text)["amount"].notna().all()
        assert len(heard) == 1


def test_a_declared_category_has_no_placeholders():
    _, text = spelt()
    filled = imputer(column_types={"region": "category"}).fit_transform(text)
    assert filled["region"].mask(text["region"].isna()).equals(text["region"]) and (filled["region"] == "?").any()


@pytest.mark.parametrize(
    "convert",
    [lambda X: X, pl.from_arrow, lambda X: X.to_pandas(), lambda X: X.to_pandas(types_mapper=pd.ArrowDtype)],
    ids=["arrow", "polars", "objects", "pandas arrow"],
)
def test_decimals_are_filled_with_decimals(convert):
    prices = [None if row % 9 == 0 else Decimal(row * 7) / 100 for row in range(60)]
    X = pa.table({"x": np.arange(60.0), "price": pa.array(prices, pa.decimal128(6, 2))})
    model = imputer().fit(X)
    for rows in X, X.slice(0, 2):
        filled = list(nw.from_native(model.transform(convert(rows)))["price"].to_list())
        assert {price.as_tuple().exponent for price in filled} == {-2}
        assert all(abs(price - Decimal(row * 7) / 100) < 0.3 for row, price in enumerate(filled))
    assert model.transform(X.slice(0, 1)).schema == X.schema


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, lambda X: pa.Table.from_pandas(X, preserve_index=False)], ids=["polars", "arrow"]
)
def test_other_frames_keep_their_kind(convert):
    X = related(100)[1].drop(columns=[7, "clock"]).reset_index(drop=True).rename(columns=str)
    filled = imputer().fit_transform(given := convert(X))
    assert type(filled) is type(given) and list(filled.schema) == list(given.schema)
    assert filled.to_pandas().notna().all().all()
    assert_frame_equal(
        filled.to_pandas()[["double", "text"]].mask(X.isna()), X[["double", "text"]], False, False, False
    )


def test_arrays_and_pipelines():
    truth, X = related()
    numbers = X[["double", "single"]].to_numpy(np.float32)
    mixed = X[["double", "text"]].to_numpy(object)
    for given in numbers, mixed:
        filled = imputer().fit_transform(given)
        assert filled.dtype == given.dtype and pd.notna(filled).all() and (filled == given)[pd.notna(given)].all()
    pipeline = make_pipeline(imputer(), LinearRegression()).set_output(transform="pandas")
    assert (
        pipeline.fit(X[["double", "single", "whole"]], truth["double"]).score(
            X[["double", "single", "whole"]], truth["double"]
        )
        > 0.98
    )


def test_a_saved_imputer_fills_the_same_gaps(tmp_path):
    X = related()[1]
    imputer = jitree.ForestImputer(5, random_state=0).fit(X)
    jitree.save(imputer, tmp_path / "imputer.jitree")
    loaded = jitree.load(tmp_path / "imputer.jitree")
    new = related(seed=1)[1]
    assert_frame_equal(loaded.transform(new), imputer.transform(new))
    assert_frame_equal(loaded.oob_error_, imputer.oob_error_)
    assert (loaded.get_params(), loaded.n_iter_) == (imputer.get_params(), imputer.n_iter_)


@pytest.mark.parametrize(
    ("column", "cause"), [(12, "column is out of range"), (-1, "column is out of range"), (3, "not fit its column")]
)
def test_a_stored_forest_must_fit_the_column_that_it_fills(column, cause, tmp_path):
    path = tmp_path / "imputer.jitree"
    jitree.save(jitree.ForestImputer(2, random_state=0).fit(related()[1]), path)
    with path.open("rb") as file:
        state = container.read_state(file)
    forest = next(forest for forest in state["rounds"][0] if forest["column"] == 0)
    state["rounds"] = [[forest | {"column": column}]]
    path.write_bytes(container.to_bytes(state))
    with pytest.raises(ValueError, match=cause):
        jitree.load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_passes": 10**9}, "passes is out of range"),
        ({"levels": [{"column": 3, "values": np.arange(2.0)}]}, "not of a column of numbers"),
        ({"levels": [{"column": 0, "values": np.array([2.0, 1.0])}]}, "out of order"),
        ({"levels": [{"column": 0, "values": np.array([np.nan])}]}, "not numbers"),
    ],
)
def test_stored_passes_and_levels_are_checked(change, cause, tmp_path):
    path = tmp_path / "imputer.jitree"
    jitree.save(jitree.ForestImputer(1, random_state=0).fit(related(50)[1]), path)
    with path.open("rb") as file:
        state = container.read_state(file)
    path.write_bytes(container.to_bytes(state | change))
    with pytest.raises(ValueError, match=cause):
        jitree.load(path)


def test_flags_grades_and_counts_are_filled_with_values_of_their_kind(rng, tmp_path):
    a = rng.normal(size=400)
    truth = pd.DataFrame({"a": a, "flag": 1.0 * (a + rng.normal(0, 0.3, 400) > 0), "count": np.rint(a * 1e4)})
    truth["grade"] = np.array([1.0, 1.7, 2.3, 5.0])[np.digitize(a, [-1, 0, 1])]
    X = truth.mask(np.arange(400)[:, None] % 10 == np.arange(4))
    jitree.save(jitree.ForestImputer(30, random_state=0).fit(X), tmp_path / "imputer.jitree")
    filled = jitree.load(tmp_path / "imputer.jitree").transform(X)
    assert set(filled["flag"]) == {0, 1} and (filled["flag"] != truth["flag"]).sum() < 8
    assert set(filled["grade"]) == set(truth["grade"]) and (filled["count"] % 1 == 0).all()
    assert not filled["a"][::10].isin(truth["a"]).any()


@pytest.mark.parametrize(("n_columns", "tolerance"), [(3, 0.3), (8, 0.8)])
def test_a_row_with_gaps_that_training_never_had_follows_its_one_known_cell(n_columns, tolerance, rng):
    factors = np.arange(1.0, n_columns + 1)
    model = jitree.ForestImputer(30, random_state=0).fit(rng.normal(size=(300, 1)) * factors)
    filled = model.transform(np.where(np.eye(n_columns), factors, np.nan))
    np.testing.assert_allclose(filled, np.tile(factors, (n_columns, 1)), atol=tolerance)


def test_the_forests_stay_within_the_bound_on_leaves(monkeypatch):
    monkeypatch.setattr(imputing, "_MOST_LEAVES", 15_000)
    X = related()[1]

    def leaf_counts(model):
        forests = [forest for each in model.rounds for forest in each.values()]
        return [tree.n_leaves for forest in forests for tree in forest.trees]

    assert (
        sum(leaf_counts(imputer().fit(X)._model))
        <= 15_000
        < sum(leaf_counts(imputer(max_leaf_nodes=999).fit(X)._model))
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lowest", [-1, 0.5])
def test_values_near_the_largest_float_are_filled_as_small_ones_are(lowest, rng):
    X = rng.uniform(lowest, 0.9, (200, 1)) + rng.uniform(0, 0.09, (200, 3))
    X[rng.random(X.shape) < 0.1] = np.nan
    small, huge = imputer(), imputer()
    np.testing.assert_allclose(huge.fit_transform(X * 2.0**1023 * 2) / 2.0**1023 / 2, small.fit_transform(X), atol=0.05)
    np.testing.assert_allclose(huge.oob_error_ / 2.0**1023 / 2, small.oob_error_, 0.2)


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_keeps_labels_with_their_values(output, library):
    X = pd.DataFrame({"id": np.arange(30), "a": np.arange(30.0), "b": np.arange(100.0, 130)})
    model = imputer().set_output(transform=output).fit(X)
    for names in ["b", "a", "id"], ["z", "id", "a", "b"], ["b", "z", "a"]:
        filled = model.transform(FRAMES[library](X.assign(z=-1.0)[names]))
        assert list(filled.columns) == ["id", "a", "b"] == list(model.get_feature_names_out())
        assert list(filled["a"]) == list(X["a"]) and list(filled["b"]) == list(X["b"])


def test_so_does_scikit_learns_global_setting():
    X = pd.DataFrame({"a": np.arange(30.0), "b": np.arange(100.0, 130)})
    with config_context(transform_output="pandas"):
        assert_frame_equal(imputer().fit(X).transform(X[["b", "a"]]), X, check_column_type=False)
