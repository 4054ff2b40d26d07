"""Checks on the arguments of public functions."""

from numbers import Integral
from typing import Any


def check_count(name: str, value: Any, least: int = 0, optional: bool = True) -> None:
    """Raise ValueError unless `value` is an integer of at least `least`, or is None and `optional`."""
    if optional and value is None:
        return
    if not isinstance(value, Integral) or int(value) < least:
        or_none = ", or None" if optional else ""
        raise ValueError(f"{name} must be a whole number, at least {least}{or_none}; got {value!r}.")
