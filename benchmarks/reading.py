"""The time to read a column of spelt numbers or dates, as a multiple of a careful user's own conversion with pandas."""

import io

import numpy as np
import pandas as pd

from benchmarks.common import arguments, in_turn, print_table
from jitree.data.learning import learn_schema

DAYS = pd.date_range("2015-01-01", "2024-12-31")
SECONDS = pd.date_range("2015-01-01", periods=24 * 60 * 60, freq="s")


def amounts(rng, n_rows):
    return pd.Series(rng.lognormal(7, 1.5, n_rows))


def dollars(rng, n_rows):
    return amounts(rng, n_rows).map("${:,.2f}".format)


def decimal_commas(rng, n_rows):
    return amounts(rng, n_rows).map("{:.2f}".format).str.replace(".", ",")


def with_question_marks(rng, n_rows):
    return amounts(rng, n_rows).map("{:.2f}".format).mask(rng.random(n_rows) < 0.01, "?")


def dates(day_format, clock_format=""):
    """Return a maker of such dates. Formatting each day and each second once is far quicker than each row."""

    def make(rng, n_rows):
        texts = rng.choice(DAYS.strftime(day_format).to_numpy(object), n_rows)
        if clock_format:
            texts += rng.choice(SECONDS.strftime(clock_format).to_numpy(object), n_rows)
        return pd.Series(texts)

    return make


def from_dollars(texts):
    return pd.to_numeric(texts.str.replace("$", "").str.replace(",", ""))


def from_format(form):
    return lambda texts: pd.to_datetime(texts, format=form)


# For each kind of column, how to make its texts and how a user would convert them.
COLUMNS = {
    "$1,234.50": (dollars, from_dollars),
    "1234,50": (decimal_commas, lambda texts: pd.to_numeric(texts.str.replace(",", "."))),
    "1234.50, with 1% ?": (with_question_marks, lambda texts: pd.to_numeric(texts, errors="coerce")),
    "2024-03-25 14:30:15": (dates("%Y-%m-%d", " %H:%M:%S"), from_format("%Y-%m-%d %H:%M:%S")),
    "25/03/2024": (dates("%d/%m/%Y"), from_format("%d/%m/%Y")),
    "25/03/2024 14:30": (dates("%d/%m/%Y", " %H:%M"), from_format("%d/%m/%Y %H:%M")),
}


def as_read_csv_leaves(texts):
    return pd.read_csv(io.StringIO('value\n"' + '"\n"'.join(texts.tolist()) + '"\n'))


def require_same_values(column, encoded, converted):
    """A reading that is quick because it is wrong must not be timed."""
    if column.kind == "datetime":
        converted = (converted - pd.Timestamp(column.origin, unit="s")) / pd.Timedelta(1, "ns")
    np.testing.assert_allclose(encoded, converted, rtol=1e-12)


def times(frame, convert, rounds):
    """Return the seconds of the user's conversion, of the reading at fit, and of the reading at prediction."""
    results = {}
    seconds = in_turn(
        [
            lambda: results.update(converted=convert(frame["value"])),
            lambda: results.update(schema=learn_schema(frame)[0]),
            lambda: results.update(encoded=results["schema"].encode(frame)),
        ],
        rounds,
    )
    require_same_values(results["schema"].columns[0], results["encoded"][:, 0], results["converted"])
    return seconds


def measure(name, n_rows):
    make, convert = COLUMNS[name]
    texts = make(np.random.default_rng(0), n_rows)
    few = times(as_read_csv_leaves(texts[: n_rows // 10]), convert, rounds=3)
    many = times(as_read_csv_leaves(texts), convert, rounds=2)
    row = {"column": name}
    for size, (own, fit, prediction) in {n_rows // 10: few, n_rows: many}.items():
        row[f"{size:,} rows: fit / pandas"] = fit / own
        row[f"{size:,} rows: prediction / pandas"] = prediction / own
    _, fit_growth, prediction_growth = many / few
    return row | {"10 times the rows: fit": fit_growth, "10 times the rows: prediction": prediction_growth}


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    print_table([measure(name, 10_000 if options.quick else 1_000_000) for name in COLUMNS])
