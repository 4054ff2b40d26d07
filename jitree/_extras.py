"""Importing optional dependencies, which only an extra such as `jitree[plot]` installs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wrap imports, so that a missing package raises an ImportError that says to install the extra `name`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(f"This part of jitree needs {error.name}: pip install 'jitree[{name}]'") from error
