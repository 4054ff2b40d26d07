"""Right-censored times: how they are encoded, and the Nelson-Aalen and Kaplan-Meier estimates from them.

A row's encoded target is one float: its time if it had the event then, and minus its time if it was still waiting. The
sign bit tells which, even at time 0. So the code that copies, orders and stores targets needs no second column.
"""

from typing import NamedTuple

import numpy as np


def signed_times(events: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Encode booleans and times that are not negative."""
    return np.copysign(times, np.where(events, 1.0, -1.0))


def events_of(y: np.ndarray) -> np.ndarray:
    """Return which of the encoded targets are events."""
    return ~np.signbit(y)


class LifeTable(NamedTuple):
    """Some rows' events and hazards, at each of their distinct times."""

    times: np.ndarray  # ascending
    events: np.ndarray  # the weight of the rows that have their event at that time
    hazards: np.ndarray  # That, over the weight at risk. A row is at risk up to and including its own time.
    places: np.ndarray  # for each row, the position of its time
    had_event: np.ndarray  # for each row

    @classmethod
    def of(cls, y: np.ndarray, weights: np.ndarray | None = None) -> "LifeTable":
        """`y` has an encoded target for each row."""
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        had_event = events_of(y)
        times, places = np.unique(np.abs(y), return_inverse=True)
        events = np.bincount(places, weights * had_event)
        at_risk = np.cumsum(np.bincount(places, weights)[::-1])[::-1]
        hazards = np.divide(events, at_risk, out=np.zeros(len(times)), where=events > 0)
        return cls(times, events, hazards, places, had_event)

    def survival(self, times: np.ndarray) -> np.ndarray:
        """Return Kaplan and Meier's estimate of the share that has had no event by each of these times."""
        steps = np.append(1.0, np.cumprod(1 - self.hazards))
        return steps[self.times.searchsorted(times, "right")]

    def expected_events(self, emphasis: np.ndarray | float = 1.0) -> np.ndarray:
        """Return each row's Nelson-Aalen cumulative hazard at its own time. `emphasis` weighs each time's hazard."""
        return np.cumsum(emphasis * self.hazards)[self.places]

    def log_rank_scores(self, emphasis: np.ndarray | None = None) -> np.ndarray:
        """Return each row's events less its expected events, in which each time counts by its `emphasis`.

        Their sum over some rows is the weighted log-rank statistic of those rows against the rest.
        """
        if emphasis is None:
            return self.had_event - self.expected_events()
        return emphasis[self.places] * self.had_event - self.expected_events(emphasis)
