"""Decision trees, random forests and boosted trees, compiled by Numba, on the DataFrame as it is.

Start with `RandomForestClassifier` for a good answer soonest, `BoostedTreesClassifier` for the most accurate one, or
`DecisionTreeClassifier` for one tree to read. Each has a regressor beside it.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

from jitree.kernels.runtime.garbage import gc_paused as _not_collected

__version__ = "0.3.0"


def _read_public_names() -> dict[str, str]:
    """Return the module of each public name, from the stub's lines of the form `from module import name as name`."""
    stub = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
    modules = {}
    for statement in stub.body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            modules |= {alias.name: statement.module for alias in statement.names if alias.asname}
    return modules


# For a subpackage such as `plot`, the module is "jitree" itself.
_MODULE_OF = _read_public_names()

__all__ = sorted(name for name, module in _MODULE_OF.items() if module != __name__)


def __getattr__(name: str) -> Any:
    """Import a public name on its first use, so that a program loads only the parts of jitree that it needs."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'jitree' has no attribute {name!r}")
    if _MODULE_OF[name] == __name__:
        return import_module(f"jitree.{name}")
    try:
        with _not_collected():
            value = getattr(import_module(_MODULE_OF[name]), name)
    except AttributeError as error:  # Python would report this as a name that jitree lacks, and hide the cause.
        raise ImportError(f"jitree.{name} failed to load: {error}") from error
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return list(_MODULE_OF)


def _blank(name: str) -> Any:
    """Return an empty estimator for a pickle to fill. Every stored pickle calls this function by name."""
    return object.__new__(__getattr__(name))
