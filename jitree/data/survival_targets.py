"""Reads the two columns of a survival target: which is the event and which the time, and whether they are valid."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from jitree.data.cells import Coded, Plain, as_coded, value_counts
from jitree.data.censoring import signed_times
from jitree.data.limits import examples
from jitree.data.outputs import missing_cells, numbers_of
from jitree.data.times import as_duration, is_duration, is_instant, is_time_of_day
from jitree.data.values import is_number

TimeKind = Literal["number", "duration"]  # Durations are encoded as seconds.

EVENT_NAME = re.compile("event|status|cens|dead|death|died|churn|fail|relapse|observed", re.I)
_TIME_NAME = re.compile("time|duration|tenure|length|hours|days|weeks|months|years", re.I)
# Under these names, True should mean that there has been no event. But some tables use them the other way round.
_NO_EVENT_NAME = re.compile(r"(?<![a-z])(censored|censoring|alive|survived|active|retained)(?![a-z])", re.I)
_FORMS = "a structured array of (event, time), or a frame of those two columns"


class _Output(NamedTuple):
    """One of y's two columns."""

    cells: Plain | Coded
    name: Hashable

    @property
    def where(self) -> str:
        return f"y's column {self.name!r}"

    @property
    def distinct(self) -> list[Any]:
        return list(value_counts(as_coded(self.cells)))

    def holds(self, dtype_kinds: str, is_such: Any) -> bool:
        """Say whether it is an array of one of these kinds, or has only objects that pass this test."""
        if isinstance(self.cells, Plain):
            return self.cells.values.dtype.kind in dtype_kinds
        return bool(self.distinct) and all(map(is_such, self.distinct))

    @property
    def is_boolean(self) -> bool:
        return self.holds("b", lambda value: isinstance(value, bool))

    @property
    def is_duration(self) -> bool:
        return self.holds("m", is_duration)

    @property
    def is_zero_or_one(self) -> bool:
        if not self.holds("biuf", lambda value: isinstance(value, bool) or is_number(value)):
            return False
        if isinstance(self.cells, Plain):
            return bool(((self.cells.values == 0) | (self.cells.values == 1) | missing_cells(self.cells)).all())
        return set(self.distinct) <= {0, 1}

    def signs_of_event(self) -> tuple[bool, int, bool]:
        """Return what speaks for its being the event, from the strongest sign to the weakest."""
        name = str(self.name)
        # A name such as "time_to_event" or "died_within_5_years" says both, and so nothing.
        by_name = bool(EVENT_NAME.search(name)) - bool(_TIME_NAME.search(name) or self.is_duration)
        return self.is_boolean, by_name, self.is_zero_or_one


def _event_and_time(first: _Output, second: _Output) -> tuple[_Output, _Output]:
    for_first = first.signs_of_event()
    for_second = second.signs_of_event()
    if for_first != for_second:
        return (first, second) if for_first > for_second else (second, first)
    found = "both have only 0 and 1" if first.is_zero_or_one else "neither has only booleans, or only 0 and 1"
    raise ValueError(
        f"Which of y's columns {first.name!r} and {second.name!r} is the event? Their names do not tell, and {found}. "
        "Name them 'event' and 'time'."
    )


def _events(event: _Output) -> np.ndarray:
    if not event.is_zero_or_one:
        raise ValueError(
            f"The event, {event.where}, must have booleans or 0 and 1, but has {examples(event.distinct)}. Convert it, "
            "so that True means that the event happened."
        )
    if _NO_EVENT_NAME.search(str(event.name)):
        raise ValueError(
            f"{event.where} may mark the rows that had no event. Pass a column named 'event', in which True means that "
            "the event happened."
        )
    cells = event.cells
    return cells.values == 1 if isinstance(cells, Plain) else cells.to_rows([value == 1 for value in cells.values]) == 1


def _times(time: _Output) -> tuple[np.ndarray, TimeKind]:
    """Return the times as floats, with NaN for a missing one."""
    cells = time.cells
    if time.is_duration:
        if isinstance(cells, Plain):
            return cells.values / np.timedelta64(1, "s"), "duration"
        durations = pd.TimedeltaIndex([as_duration(value) for value in cells.values])
        return cells.to_rows(durations.to_numpy() / np.timedelta64(1, "s")), "duration"
    wanted = f"The time, {time.where}, must have numbers or durations"
    if time.holds("M", lambda value: is_instant(value) or is_time_of_day(value)):
        raise ValueError(f"{wanted}, not dates or times of day. Subtract each row's start from it.")
    try:
        if not time.is_boolean:
            return numbers_of(cells), "number"
    except ValueError:
        pass
    raise ValueError(f"{wanted}, but has {examples(time.distinct)}.")


def _refuse_rows(is_bad: np.ndarray, what: str) -> None:
    if is_bad.any():
        raise ValueError(f"{what} in {is_bad.sum():,} row(s), first at row {is_bad.argmax()}. Correct or drop them.")


def read_survival(columns: Sequence[Plain | Coded], names: Sequence[Hashable] | None) -> tuple[np.ndarray, TimeKind]:
    """Return y's `signed_times`, with NaN for a row that has neither an event nor a time; and the kind of its times."""
    if len(columns) != 2:
        raise ValueError(f"A survival forest's y must be {_FORMS}; it has {len(columns)} column(s).")
    event, time = _event_and_time(*map(_Output, columns, names or (0, 1)))
    events = _events(event)
    times, kind = _times(time)
    lacks_event = missing_cells(event.cells)
    _refuse_rows(np.isnan(times) & ~lacks_event, f"The time, {time.where}, is missing")
    _refuse_rows(lacks_event & ~np.isnan(times), f"The event, {event.where}, is missing")
    _refuse_rows(times < 0, f"The time, {time.where}, is negative")
    _refuse_rows(np.isinf(times), f"The time, {time.where}, is infinite")
    return signed_times(events, times), kind


def read_times(times: Any, kind: TimeKind) -> tuple[np.ndarray, pd.Index]:
    """Return the times at which a user asks for curves: encoded as the training times were, and as labels."""
    if np.ndim(times) > 1 or not np.size(times):
        raise ValueError(f"times must be one time or a list of them; got the shape {np.shape(times)}.")
    labels = pd.Index(times if np.ndim(times) else [times], name="time").infer_objects()
    if labels.dtype.kind not in ("m" if kind == "duration" else "iuf"):
        raise ValueError(f"times must be {kind}s, as the training times were; got {examples(labels.tolist())}.")
    encoded = (labels / pd.Timedelta(1, "s") if kind == "duration" else labels).to_numpy(np.float64, na_value=np.nan)
    if not (encoded >= 0).all():
        raise ValueError(f"times must not be negative or missing; got {examples(labels[~(encoded >= 0)].tolist())}.")
    return encoded, labels
