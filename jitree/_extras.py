"""Imports of the packages that only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(f"This part of jitree needs {error.name}: pip install 'jitree[{name}]'") from error
