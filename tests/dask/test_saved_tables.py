"""A messy CSV that Dask reads gives what it gives in memory, whatever its partitions."""

import pickle
import warnings
from dataclasses import replace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import jitree
import jitree.dask
from jitree import DataWarning, RandomForestClassifier, RandomForestRegressor
from jitree.dask import _fitting
from tests.support.everyone import inside
from tests.support.reviews import reviews

pytestmark = [pytest.mark.processes, pytest.mark.filterwarnings("error::jitree.DataWarning")]

N_ROWS = 3000
SAMPLED = 300


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """The table is many times the sample from which its columns are learnt, and scoring needs no cluster."""
    monkeypatch.setattr("jitree.dask._row_sample._MOST_SAMPLED_ROWS", SAMPLED)
    monkeypatch.setattr("jitree.dask._learning._IDS_TALLIED", SAMPLED)
    with dask.config.set(scheduler="synchronous"):
        yield


def messy(seed=0):
    rng = np.random.default_rng(seed)
    amount = rng.integers(100, 300_000, N_ROWS) / 100
    days = pd.to_datetime({"year": 2024, "month": rng.integers(1, 13, N_ROWS), "day": rng.integers(1, 13, N_ROWS)})
    region = rng.choice(["North", "South"], N_ROWS)
    buys = (amount > 1000) & (days < "2024-09-01") | (region == "North") & (amount > 500)
    table = pd.DataFrame(
        {
            "Unnamed: 0": np.arange(N_ROWS),
            "email": [f"person{number}@example.org" for number in rng.permutation(N_ROWS)],
            "amount": np.where(rng.random(N_ROWS) < 0.02, "?", [f"${value:,.2f}" for value in amount]),
            "day": days.dt.strftime("%d/%m/%Y"),
            "region": np.where(rng.random(N_ROWS) < 0.2, np.char.add(np.char.upper(region), " "), region),
            "member": rng.choice(["TRUE", "false", " True"], N_ROWS),
            "share": rng.random(N_ROWS).round(3),
            "site": "Ouagadougou",
            "nothing": np.nan,
            "buys": np.where(buys, rng.choice(["Yes", "Yes", "yes ", "YES"], N_ROWS), "No"),
        }
    )
    table.loc[N_ROWS - 5, "day"] = "25/03/2024"  # Only this row shows that the day comes first.
    table.loc[1234, "region"] = "East"
    return table


def both_readers(table, tmp_path, **options):
    """Return the table as pandas and as Dask read its file, which has empty rows in the middle and at the end."""
    lines = table.to_csv(index=False).splitlines()
    empty = ["," * (table.shape[1] - 1)]
    path = tmp_path / "table.csv"
    path.write_text("\n".join(lines[:50] + empty + lines[50:] + empty * 4000) + "\n")
    frame = dd.read_csv(path, blocksize=path.stat().st_size // 12, sample=False, assume_missing=True, **options)
    assert frame.npartitions > 8
    return pd.read_csv(path, **options), frame


def fitted_both_ways(client, forest, table, frame, y, max_rows=1500):
    inputs = [name for name in table if name != y]
    local = clone(forest).fit(table[inputs], table[y])
    return local, jitree.dask.fit(forest, frame[inputs], frame[y], max_rows=max_rows, client=client)


def columns_of(forest):
    """The middle of a column of dates is taken from the sample, and changes no answer."""
    return [replace(column, origin=0) for column in inside(forest).schema.columns]


@pytest.mark.parametrize("max_rows", [1500, 10_000], ids=["sampled", "gathered"])
def test_a_messy_file_is_read_as_in_memory(client, tmp_path, max_rows):
    table, frame = both_readers(messy(), tmp_path)
    local, forest = fitted_both_ways(client, RandomForestClassifier(10, random_state=0), table, frame, "buys", max_rows)
    assert columns_of(forest) == columns_of(local)
    assert_frame_equal(forest.columns_, local.columns_)
    assert forest.columns_["type"].tolist()[:5] == ["ignore", "ignore", "number", "date", "category"]
    assert forest.columns_.loc["day", "spelling"] == "%d/%m/%Y"
    assert inside(forest).schema.columns[4].categories == ("East", "North", "South")
    assert forest.classes_.tolist() == ["No", "Yes"]
    assert b"example.org" not in pickle.dumps(forest) and b"Ouagadougou" not in pickle.dumps(forest)

    new = messy(1).drop(columns=["Unnamed: 0", "email", "site", "nothing"]).rename(columns=str.upper)
    new["SHARE"] = [f"{share:.1%}" for share in new["SHARE"]]
    assert forest.score(new, new["BUYS"]) > 0.96
    assert_array_equal(jitree.dask.predict_proba(forest, dd.from_pandas(new, 7)).compute(), forest.predict_proba(new))
    assert_array_equal(jitree.dask.predict(forest, frame).compute(), forest.predict(table))


def test_column_types_and_class_weights_apply_to_the_whole_table(client, tmp_path):
    table = messy().assign(day=lambda table: table["day"].replace("25/03/2024", "05/03/2024"))
    table, frame = both_readers(table, tmp_path)
    with pytest.raises(ValueError, match=r"'day' has dates .* ambiguous"):
        jitree.dask.fit(RandomForestClassifier(2), frame[["day"]], frame["buys"], max_rows=1000, client=client)
    types = {"day": "%m/%d/%Y", "region": "category", "amount": "ignore", "Unnamed: 0": "number"}
    forest = RandomForestClassifier(10, column_types=types, class_weight="balanced", random_state=0)
    local, forest = fitted_both_ways(client, forest, table, frame, "buys")
    assert columns_of(forest) == columns_of(local)
    assert len(inside(forest).schema.columns[4].categories) == 5
    assert_allclose(np.mean([tree.tree_.value[0, 0] for tree in forest], axis=0), 0.5, atol=0.02)


def test_stray_text_gets_one_warning_that_counts_every_cell(client, tmp_path):
    table = messy()
    table.loc[::100, "amount"] = "about 300"
    _, frame = both_readers(table, tmp_path)
    forest = RandomForestClassifier(2, random_state=0)
    with pytest.warns(DataWarning, match="'amount' has 30 cells that cannot be read") as heard:
        jitree.dask.fit(forest, frame[["amount", "region"]], frame["buys"], max_rows=5, client=client)
    assert len(heard) == 1


def test_scoring_warns_once_for_a_column(monkeypatch):
    monkeypatch.setattr("distributed.warn", warnings.warn)
    table = messy()
    tree = jitree.DecisionTreeClassifier().fit(table[["amount", "region"]], table["buys"])
    table.loc[::100, "amount"] = "about 300"
    table["region"] = [f"place {row // 500}" for row in range(N_ROWS)]
    with pytest.warns(DataWarning, match="in one partition") as heard:
        jitree.dask.predict(tree, dd.from_pandas(table, 6)).compute()
    assert len(heard) == 2


def test_what_a_sample_would_get_wrong_is_counted(client):
    rng = np.random.default_rng(0)
    rows = np.arange(N_ROWS)
    table = pd.DataFrame(
        {
            "customer": [f"C-{number}" for number in rng.permutation(N_ROWS) // 2],  # A sample has few repeats.
            "order_id": rng.permutation(N_ROWS) // 2,
            "rare": np.where(rows % 1000 == 7, rows, np.nan),
            "remark": pd.Series([f"note {row}" for row in rows]).where(rows % 50 == 1),
            "line": rows + 1,
            "iso": pd.date_range("2020", periods=N_ROWS).strftime("%Y-%m-%d").where(rows != 2000, "?"),
            "code": rng.choice(["ab", "AB"], N_ROWS, p=[0.5, 0.5]),
            "y": rows >= N_ROWS // 2,
        }
    )
    table.loc[table["y"], "code"] = "ab"
    forest = RandomForestClassifier(30, max_features=1, random_state=0)
    with pytest.warns(DataWarning, match="'line' counts the rows") as heard:
        local, forest = fitted_both_ways(client, forest, table, dd.from_pandas(table, 10), "y")
    assert len(heard) == 2  # one for each fit
    assert columns_of(forest) == columns_of(local)
    assert forest.columns_["type"].tolist() == ["category", "number", "number", "ignore", "ignore", "date", "category"]
    assert [len(column.categories) for column in columns_of(forest)] == [N_ROWS // 2, 0, 0, 0, 0, 0, 2]


def test_a_spelt_target_has_one_spelling(client):
    table = pd.DataFrame({"x": np.arange(N_ROWS) * 0.5})
    table["y"] = ["2,5"] * (N_ROWS // 2) + ["1,250"] * (N_ROWS // 2)  # Alone, the second half would be thousands.
    local, forest = fitted_both_ways(client, RandomForestRegressor(3), table, dd.from_pandas(table, 4), "y")
    ends = table.iloc[[0, -1]]
    assert forest.predict(ends).tolist() == local.predict(ends).tolist() == [2.5, 1.25]


def test_empty_rows_need_no_weight_but_other_rows_need_a_target(client, tmp_path):
    _, frame = both_readers(messy(), tmp_path)
    X = frame[["amount", "region"]]
    forest = RandomForestClassifier(2, bootstrap=False)
    jitree.dask.fit(forest, X, frame["buys"], frame["share"] + 1, max_rows=5000, client=client)
    assert forest.n_rows_per_tree_ == N_ROWS
    with pytest.raises(ValueError, match=r"missing target.* of partition"):
        jitree.dask.fit(forest, X, frame["buys"].where(frame["region"] != "East"), max_rows=10, client=client)


@pytest.mark.parametrize("form", [None, "%Y-%m-%d"], ids=["dates", "ISO text"])
def test_one_partition_settles_the_order_of_day_and_month_for_all(form):
    days = pd.Series(pd.to_datetime(messy()["day"], format="%d/%m/%Y"))
    tree = jitree.DecisionTreeRegressor().fit((days.dt.strftime(form) if form else days).to_frame(), days.dt.month)
    X = days.dt.strftime("%d.%m.%Y").to_frame()
    assert_array_equal(jitree.dask.predict(tree, dd.from_pandas(X, 10)).compute(), days.dt.month)
    X.loc[0, "day"] = "03.25.2024"
    with pytest.raises(ValueError, match=r"Column 'day' .* (first|ambiguous)"):
        jitree.dask.predict(tree, dd.from_pandas(X, 10)).compute()


def test_partitions_may_not_have_different_units():
    tree = jitree.DecisionTreeRegressor().fit(pd.DataFrame({"mass": [5.0, 300.0]}), [0, 1])
    assert jitree.dask.predict(tree, dd.from_dict({"mass": ["5 g", "300 g"]}, 2)).compute().tolist() == [0, 1]
    with pytest.raises(ValueError, match="'mass' has numbers in more than one unit"):
        jitree.dask.predict(tree, dd.from_dict({"mass": ["5 kg", "300 g"]}, 2)).compute()


def test_a_model_that_reads_no_column_answers_every_row():
    X = pd.DataFrame({"site": ["a", "a", "a"]})
    tree = jitree.DecisionTreeRegressor().fit(X, [1, 2, 3])
    assert jitree.dask.predict(tree, dd.from_pandas(X, 2)).compute().tolist() == [2, 2, 2]


def test_free_text_is_learnt_from_the_sample_whose_own_scores_are_cross_fitted(client, monkeypatch):
    X, y = reviews(np.random.default_rng(0), 900)
    table = X.assign(y=y)
    samplers = []
    learn = _fitting.learn_sampler
    monkeypatch.setattr(_fitting, "learn_sampler", lambda *given: samplers.append(learn(*given)) or samplers[0])
    forest = RandomForestClassifier(20, random_state=0)
    _, forest = fitted_both_ways(client, forest, table, dd.from_pandas(table, 3), "y", max_rows=500)
    assert forest.columns_.loc["review", "features"][-1] == "review (word score for True)"
    assert forest.score(*reviews(np.random.default_rng(1))) > 0.95
    assert X["review"][0].encode() not in pickle.dumps(forest)

    (sampler,) = samplers
    pool = sampler.pool(X[600:], table["y"][600:], None, 2, np.array([0]), np.array([10**5]))  # It draws every row.
    is_changed = (inside(forest).encode(X[600:]) != pool.rows.X).any(axis=1)
    sampled = sampler.held_out_scores.rows
    assert_array_equal(600 + np.flatnonzero(is_changed), sampled[sampled >= 600])
