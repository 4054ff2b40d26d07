"""A table as people save it, with columns that a model ignores, forgets and reads from text."""

import numpy as np
import pandas as pd

SECRET = "secret"  # It is in every value of the columns that a model must not keep.
SPELT = ["price", "ordered", "at", "member"]


def saved_table(n_rows=500):
    """Return X and its classes. No tree of a few levels tests `team`, and `email` and `id` are identifiers."""
    rng = np.random.default_rng(0)
    price = rng.integers(500, 3000, n_rows)
    region = rng.choice(["North", "South", "Zürich"], n_rows)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=n_rows), "D")
    X = pd.DataFrame(
        {
            "email": [f"{SECRET}{row}@example.com" for row in range(n_rows)],
            "team": f"{SECRET} team",
            "age": rng.integers(18, 80, n_rows),
            "id": np.arange(n_rows),
            "price": np.where(rng.random(n_rows) < 0.02, "?", [f"${each:,}" for each in price]),
            "region": np.where(rng.random(n_rows) < 0.2, np.char.upper(region), region),
            "ordered": days.strftime("%d/%m/%Y"),
            "at": [f"{minute // 60:02}:{minute % 60:02}" for minute in rng.integers(1440, size=n_rows)],
            "member": rng.choice(["TRUE", "true", "False"], n_rows),
            "Unnamed: 9": np.nan,
        }
    )
    score = (X["age"] > 45) * 1 + (region == "North") + (price > 1800) + (days.month > 5)
    return X, np.where(score >= 2, "stays", "leaves")
