"""Checks on the arguments of public functions."""

from numbers import Integral
from typing import Any


def check_count(name: str, value: Any, least: int = 0, optional: bool = True) -> None:
    if not ((optional and value is None) or (isinstance(value, Integral) and int(value) >= least)):
        raise ValueError(f"{name} must be a whole number, at least {least}{', or None' * optional}; got {value!r}.")
