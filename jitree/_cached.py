"""`functools.cached_property` as it is from Python 3.12 on."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):  # noqa: TID251
    """A cached property that takes no lock.

    In Python 3.11, `functools.cached_property` has one lock for all instances. If the process forks while another
    thread holds that lock, it stays taken for ever in the child.
    """

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()
