"""Single values (categories, class labels, column labels): their order, and their form in a stored model."""

import datetime as dt
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

# What a damaged stored state can raise on its way in.
DAMAGE = (ArithmeticError, AttributeError, LookupError, NotImplementedError, RecursionError, TypeError, ValueError)


def is_number(value: object) -> bool:
    return isinstance(value, (float, int, Decimal, Real)) and not isinstance(value, (bool, np.timedelta64))


def is_missing(value: object) -> bool:
    return value is None or (type(value) is not str and pd.isna(value) is True)


def native(value: Any) -> Any:
    """The Python or pandas twin of a NumPy scalar, so that equal values hash and print alike."""
    if not isinstance(value, np.generic):
        return value
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    return pd.Timedelta(value) if isinstance(value, np.timedelta64) else value.item()


def in_order(values: Iterable[Any]) -> list[Any]:
    """Sorted; where types cannot be compared, numbers come first and the rest go by type and text."""
    values = list(values)
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda v: ("", v) if is_number(v) else (type(v).__name__, str(v)))


def objects(values: Iterable[Any]) -> np.ndarray:
    """A 1-D object array, even of tuples."""
    return np.fromiter(values, dtype=object)


def zone_name(zone: dt.tzinfo | None) -> str | None:
    """A name that pandas reads back; UTC for a zone that has none."""
    if zone is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or str(dt.timezone(zone.utcoffset(None) or dt.timedelta()))


def _stamp_parts(stamp: pd.Timestamp) -> list[Any]:
    return [int(stamp.asm8.view("i8")), stamp.unit, zone_name(stamp.tz)]


def _stamp(ticks: int, unit: Any, zone: str | None) -> pd.Timestamp:
    stamp = pd.Timestamp(np.datetime64(ticks, unit))
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


# tag: (type, value -> parts, parts -> value). Subclasses come before their bases. Stored models rely on the tags.
_TAGGED: dict[str, tuple[type, Callable[[Any], Iterable[Any]], Callable[..., Any]]] = {
    "float": (float, lambda v: [repr(v)], float),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "tuple": (tuple, list, lambda *parts: parts),
    "frozenset": (frozenset, in_order, lambda *parts: frozenset(parts)),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "uuid": (UUID, lambda v: [v.hex], UUID),
    "timestamp": (pd.Timestamp, _stamp_parts, _stamp),
    "datetime": (dt.datetime, lambda v: _stamp_parts(pd.Timestamp(v)), lambda *parts: _stamp(*parts).to_pydatetime()),
    "date": (dt.date, lambda v: [v.isoformat()], dt.date.fromisoformat),
    "time": (dt.time, lambda v: [v.isoformat()], dt.time.fromisoformat),
    "duration": (pd.Timedelta, lambda v: [v.asm8.view("i8"), v.unit], lambda n, u: pd.Timedelta(np.timedelta64(n, u))),
    "timedelta": (dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], dt.timedelta),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "period": (pd.Period, lambda v: [v.ordinal, v.freqstr], lambda n, freq: pd.Period(ordinal=n, freq=freq)),
}


def to_plain(value: Any) -> Any:
    """`value` as JSON holds it: itself, or a list of a type tag and parts."""
    value = native(value)
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    for tag, (kind, parts, _) in _TAGGED.items():
        if isinstance(value, kind):
            return [tag, *map(to_plain, parts(value))]
    raise ValueError(f"The value {value!r}, of type {type(value).__name__}, cannot be stored; convert it to text.")


def from_plain(plain: Any) -> Any:
    """The inverse of `to_plain`. Damaged input raises one of `DAMAGE`."""
    if plain is None or isinstance(plain, str | int | float):
        return plain
    tag, *parts = plain
    return _TAGGED[tag][2](*map(from_plain, parts))


def distinct_from_plain(plain: Any) -> tuple[Any, ...]:
    """A stored list of values that must all differ."""
    values = tuple(map(from_plain, plain))
    if not isinstance(plain, list) or len(set(values)) != len(values):
        raise ValueError("expected a list of distinct values")
    return values
