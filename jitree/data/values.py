"""Helpers for single values, such as categories and labels: their types, their order, and how a model stores them."""

import datetime as dt
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd

# The exceptions that reading a damaged stored model can raise.
DAMAGE = (ArithmeticError, AttributeError, LookupError, NotImplementedError, RecursionError, TypeError, ValueError)


def is_number(value: object) -> bool:
    return isinstance(value, (float, int, Decimal, Real)) and not isinstance(value, (bool, np.timedelta64))


def is_missing(value: object) -> bool:
    return value is None or (type(value) is not str and pd.isna(value) is True)


def native(value: Any) -> Any:
    """Convert a NumPy scalar to its Python or pandas equivalent, so that equal values hash and print alike."""
    if not isinstance(value, np.generic):
        return value
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, np.timedelta64):
        return pd.Timedelta(value)
    return value.item()


def sorted_values(values: Iterable[Any]) -> list[Any]:
    """Sort the values. If their types cannot be compared, numbers come first and the rest go by type name and text."""
    values = list(values)
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=_mixed_type_key)


def _mixed_type_key(value: Any) -> tuple[str, Any]:
    return ("", value) if is_number(value) else (type(value).__name__, str(value))


def objects(values: Iterable[Any]) -> np.ndarray:
    """Make a 1-D object array, even from tuples, which `np.array` would turn into a second dimension."""
    return np.fromiter(values, dtype=object)


def zone_name(zone: dt.tzinfo | None) -> str | None:
    """Return a name for the zone that pandas can read back: its IANA name, else its fixed offset, else UTC."""
    if zone is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo has `key`, and pytz has `zone`.
    if name:
        return name
    offset = zone.utcoffset(None) or dt.timedelta()
    return str(dt.timezone(offset))


def _timestamp_parts(timestamp: pd.Timestamp) -> list[Any]:
    return [int(timestamp.asm8.view("i8")), timestamp.unit, zone_name(timestamp.tz)]


def _timestamp_from_parts(ticks: int, unit: Any, zone: str | None) -> pd.Timestamp:
    timestamp = pd.Timestamp(np.datetime64(ticks, unit))
    return timestamp if zone is None else timestamp.tz_localize("UTC").tz_convert(zone)


class _Codec(NamedTuple):
    """How values of a type that JSON lacks are taken apart for storage, and put together again."""

    value_type: type
    to_parts: Callable[[Any], Iterable[Any]]
    from_parts: Callable[..., Any]


# The keys are the type tags in stored models, so they must never change. The first codec whose type matches a value
# is used, so subclasses come before their bases.
_CODECS = {
    "float": _Codec(float, lambda value: [repr(value)], float),  # Only infinities and NaN need this.
    "bytes": _Codec(bytes, lambda value: [value.hex()], bytes.fromhex),
    "tuple": _Codec(tuple, list, lambda *parts: parts),
    "frozenset": _Codec(frozenset, sorted_values, lambda *parts: frozenset(parts)),
    "decimal": _Codec(Decimal, lambda value: [str(value)], Decimal),
    "uuid": _Codec(UUID, lambda value: [value.hex], UUID),
    "timestamp": _Codec(pd.Timestamp, _timestamp_parts, _timestamp_from_parts),
    "datetime": _Codec(
        dt.datetime,
        lambda value: _timestamp_parts(pd.Timestamp(value)),
        lambda *parts: _timestamp_from_parts(*parts).to_pydatetime(),
    ),
    "date": _Codec(dt.date, lambda value: [value.isoformat()], dt.date.fromisoformat),
    "time": _Codec(dt.time, lambda value: [value.isoformat()], dt.time.fromisoformat),
    "duration": _Codec(
        pd.Timedelta,
        lambda value: [value.asm8.view("i8"), value.unit],
        lambda ticks, unit: pd.Timedelta(np.timedelta64(ticks, unit)),
    ),
    "timedelta": _Codec(dt.timedelta, lambda value: [value.days, value.seconds, value.microseconds], dt.timedelta),
    "interval": _Codec(pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval),
    "period": _Codec(
        pd.Period,
        lambda value: [value.ordinal, value.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
}


def to_plain(value: Any) -> Any:
    """Return the value in a form that JSON can hold: either itself, or a list of a type tag and its parts."""
    value = native(value)
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    for tag, codec in _CODECS.items():
        if isinstance(value, codec.value_type):
            return [tag, *map(to_plain, codec.to_parts(value))]
    raise ValueError(f"The value {value!r}, of type {type(value).__name__}, cannot be stored; convert it to text.")


def from_plain(plain: Any) -> Any:
    """Invert `to_plain`. Damaged input raises one of the exceptions in `DAMAGE`."""
    if plain is None or isinstance(plain, str | int | float):
        return plain
    tag, *parts = plain
    return _CODECS[tag].from_parts(*map(from_plain, parts))


def distinct_from_plain(plain: Any) -> tuple[Any, ...]:
    """Read a stored list of values, and check that they all differ."""
    values = tuple(map(from_plain, plain))
    if not isinstance(plain, list) or len(set(values)) != len(values):
        raise ValueError("expected a list of distinct values")
    return values
