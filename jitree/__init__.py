"""Decision trees, random forests and boosted trees, compiled by Numba, on the DataFrame as it is.

Start with `RandomForestClassifier` for a good answer soonest, `BoostedTreesClassifier` for the most accurate one, or
`DecisionTreeClassifier` for one tree to read. Each has a regressor beside it.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

from jitree.kernels.runtime.garbage import not_collected as _not_collected

__version__ = "0.3.0"

# Names resolve on first use, so that a program pays only for the parts that it touches.
_HOMES = {
    alias.name: line.module
    for line in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom) and line.module
    for alias in line.names
    if alias.asname
}

__all__ = sorted(name for name, home in _HOMES.items() if home != __name__)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jitree' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return import_module(f"jitree.{name}")
    try:
        with _not_collected():
            globals()[name] = getattr(import_module(_HOMES[name]), name)
    except AttributeError as error:  # which Python would report as a name that jitree lacks
        raise ImportError(f"jitree.{name} failed to load: {error}") from error
    return globals()[name]


def __dir__() -> list[str]:
    return list(_HOMES)


def _blank(name: str) -> Any:
    """An estimator for a pickle to fill. Every stored pickle calls this function by name."""
    return object.__new__(__getattr__(name))
