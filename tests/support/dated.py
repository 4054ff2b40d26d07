"""A table whose target depends on every feature that two dates give."""

import numpy as np
import pandas as pd

PARTS = [f"opened ({words})" for words in ("time of day", "weekday", "day of the month", "season")]
GAP = "days from opened to closed"


def tickets(n_rows=500, seed=0, zone=None, gaps=0.0):
    rng = np.random.default_rng(seed)
    opened = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 1400 * 86_400, n_rows), "s"))
    if zone:
        opened = opened.dt.tz_localize("UTC").dt.tz_convert(zone)
    days = rng.uniform(0, 6, n_rows)
    X = pd.DataFrame({"opened": opened, "closed": opened + pd.to_timedelta(days, "D").round("s")})
    X["noise"] = rng.normal(size=n_rows)
    on = opened.dt
    y = 4 * (on.hour >= 17) + 3 * (on.day_of_week >= 5) + (on.day > 15) + 2 * on.month.between(4, 8) + 3 * (days > 3)
    y = y + (on.year >= 2023) + rng.normal(0, 0.2, n_rows)
    return X.mask(rng.random(X.shape) < gaps), y.rename("cost")
