"""A random clean table, spelt in random ways and saved as CSV, gives the clean table's predictions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import jitree
from tests.support.everyone import NAMES, answers, classifies, make
from tests.tables.support import NO_WARNINGS, through_csv
from tests.tables.test_numbers import SPELLINGS

pytestmark = NO_WARNINGS
N_ROWS = 400
DATE_FORMATS = ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
CARELESS = [str, str, str, str, str.upper, str.lower, "{} ".format, " {}".format]


def carelessly(texts, rng):
    return [rng.choice(CARELESS)(text) for text in texts]


def random_tables(rng):
    """Return a clean table, the same as people might save it, and a signal in all its columns."""
    spell, limits, decimals = SPELLINGS[rng.choice(list(SPELLINGS))]
    clean = pd.DataFrame(
        {
            "amount": rng.uniform(*limits, N_ROWS).round(decimals),
            "opened": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 900, N_ROWS), "D"),
            "region": rng.choice(["East", "North", "South"], N_ROWS),
            "member": rng.random(N_ROWS) < 0.5,
        }
    )
    signal = clean[["amount", "opened"]].rank(pct=True).sum(axis=1) + (clean.region == "North") + clean.member
    clean.loc[rng.random(N_ROWS) < 0.05, "amount"] = np.nan
    placeholder = rng.choice(["?", "-", "missing", "#DIV/0!"])
    saved = pd.DataFrame(
        {
            "id": np.arange(N_ROWS) + 1,
            "amount": [placeholder if np.isnan(x) else spell(x) for x in clean.amount],
            "opened": clean.opened.dt.strftime(str(rng.choice(DATE_FORMATS))),
            "region": carelessly(clean.region, rng),
            "member": carelessly(clean.member.astype(str), rng),
            "notes": None,
        }
    )
    return clean, through_csv(saved.set_axis(carelessly(saved.columns, rng), axis=1)), signal.to_numpy()


@pytest.mark.parametrize("seed", range(2 * len(NAMES)))
def test_the_same_predictions(seed, tmp_path):
    rng = np.random.default_rng(seed)
    kind = NAMES[seed % len(NAMES)]
    clean, saved, signal = random_tables(rng)
    y = signal > np.median(signal) if classifies(kind) else signal
    expected = answers(make(kind).fit(clean[:300], y[:300]), clean)

    model = make(kind).fit(saved[:300], y[:300])
    jitree.save(model, tmp_path / "model")
    for copy in model, jitree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        for table in saved, clean, pl.from_pandas(saved):
            assert_array_equal(answers(copy, table), expected)
    rows = rng.permutation(N_ROWS)[:5]
    assert_array_equal(np.concatenate([answers(model, saved.iloc[[row]]) for row in rows]), expected[rows])


def test_validation_rows_and_the_explaining_tools_read_it_too(rng):
    clean, saved, y = random_tables(rng)
    models = [
        jitree.BoostedTreesRegressor(random_state=0).fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
        for X in (clean, saved)
    ]
    assert_array_equal(models[1].predict(saved), models[0].predict(clean))
    expected = jitree.shap_values(models[0], clean[:5]).values
    found = jitree.shap_values(models[1], saved[:5]).values
    assert_array_equal(found[:, 1:5], expected)
    assert not found[:, [0, 5]].any()
