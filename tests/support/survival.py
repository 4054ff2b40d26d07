"""Made-up censored times, and the estimates from them by plain loops."""

import numpy as np
import pandas as pd


def target(events, times):
    return pd.DataFrame({"event": events, "time": times})


def customers(rng, n_rows=400):
    """Return a table in which `plan` and `usage` bear on the hazard, and times that have ties."""
    X = pd.DataFrame({"plan": rng.choice(["monthly", "yearly"], n_rows), "usage": rng.normal(size=n_rows)})
    X["noise"] = rng.normal(size=n_rows)
    ends = np.ceil(rng.exponential(20, n_rows) * np.exp(X["usage"] - (X["plan"] == "monthly")))
    followed = np.ceil(rng.uniform(0, 60, n_rows))
    return X, target(ends <= followed, np.minimum(ends, followed))


def plain_curves(events, times, weights, asked):
    """Return Kaplan-Meier's survival and Nelson-Aalen's cumulative hazard at each of the times asked."""
    events, times, weights = map(np.asarray, (events, times, weights))
    hazards = {}
    for time in np.unique(times[events & (weights > 0)]):
        hazards[time] = weights[events & (times == time)].sum() / weights[times >= time].sum()
    survival = [np.prod([1 - hazard for time, hazard in hazards.items() if time <= end]) for end in asked]
    cumulative = [sum(hazard for time, hazard in hazards.items() if time <= end) for end in asked]
    return np.array(survival), np.array(cumulative)


def plain_concordance(events, times, risks, weights=None):
    events, times, risks = (np.asarray(each).tolist() for each in (events, times, risks))
    weights = [1.0] * len(times) if weights is None else list(weights)
    comparable = 0.0
    concordant = 0.0
    for first in range(len(times)):
        for second in range(len(times)):
            outlasts = times[second] > times[first] or (times[second] == times[first] and not events[second])
            if events[first] and outlasts:
                weight = weights[first] * weights[second]
                comparable += weight
                concordant += weight * ((risks[first] > risks[second]) + (risks[first] == risks[second]) / 2)
    return concordant / comparable
