"""Write each estimator's Parameters and Attributes into its docstring, and then the reference page.

    uv run python -m tools.docstrings

Editors show only what is in the source, so each docstring repeats the text. Edit it only in parameters.toml.
"""

import inspect
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from sklearn.base import BaseEstimator

import jitree

TEXTS = tomllib.loads(Path(__file__).with_name("parameters.toml").read_text(encoding="utf-8"))
_PUBLIC = [getattr(jitree, name) for name in jitree.__all__]
ESTIMATORS = [kind for kind in _PUBLIC if inspect.isclass(kind) and issubclass(kind, BaseEstimator)]
PREDICTORS = [kind for kind in ESTIMATORS if kind.__name__.endswith(("Classifier", "Regressor"))]

_INDENT = "    "
_TEXT_WIDTH = 120 - 2 * len(_INDENT)  # A description is indented once for its class, and once under its name.


def _as_source(value: Any) -> str:
    """Return a value as Python source, with double quotes around a string."""
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _type_in_words(hint: Any) -> str:
    """Return an annotation as numpydoc spells it, such as `int, {"sqrt", "log2"} or None`."""
    if get_origin(hint) is Literal:
        return "{" + ", ".join(map(_as_source, get_args(hint))) + "}"
    if get_origin(hint) in (Union, UnionType):
        none_last = sorted(get_args(hint), key=lambda part: part is NoneType)
        *first, last = map(_type_in_words, none_last)
        return f"{', '.join(first)} or {last}"
    return "None" if hint is NoneType else hint.__name__


def _text_for(kind: type, entry: dict[str, str]) -> str:
    """Return the entry's text under the first pattern that the estimator's name matches, or else its general text."""
    for key, text in entry.items():
        is_pattern = key[0].isupper()
        if is_pattern and re.search(key, kind.__name__):
            return text
    return entry["text"]


def _entry_lines(kind: type, name: str, entry: str | dict[str, str], hint: Any = None, suffix: str = "") -> list[str]:
    """Return the docstring's lines for one entry of parameters.toml. `suffix` follows the type."""
    if isinstance(entry, str):
        entry = {"text": entry}
    type_words = entry.get("type") or _type_in_words(hint)
    description = textwrap.wrap(_text_for(kind, entry), _TEXT_WIDTH, break_on_hyphens=False)
    return [f"{name} : {type_words}{suffix}", *(_INDENT + line for line in description)]


def sections(kind: type) -> str:
    """Return an estimator's Parameters and Attributes sections, indented for its docstring."""
    lines = ["Parameters", "----------"]
    for name, parameter in inspect.signature(kind).parameters.items():
        default = f", default={_as_source(parameter.default)}"
        lines += _entry_lines(kind, name, TEXTS["parameters"][name], parameter.annotation, default)

    declared = set()
    for base in kind.__mro__:
        declared.update(vars(base), inspect.get_annotations(base))
    lines += ["", "Attributes", "----------"]
    for name, entry in TEXTS["attributes"].items():
        if name in declared:
            lines += _entry_lines(kind, name, entry)
    return textwrap.indent("\n".join(lines), _INDENT) + "\n\n"


def rewritten() -> dict[Path, str]:
    """Return the text that each file of estimators should have."""
    files: dict[Path, str] = {}
    for kind in ESTIMATORS:
        path = Path(inspect.getfile(kind))
        source = files.get(path) or path.read_text(encoding="utf-8")
        # The group runs from Parameters to See Also. It is empty in a docstring that does not have the sections yet.
        pattern = rf"^class {kind.__name__}\(.*?^((?:    Parameters\n.*?)?)    See Also\n"
        found = re.search(pattern, source, re.MULTILINE | re.DOTALL)
        assert found, f"{kind.__name__}'s docstring needs a See Also section"
        files[path] = source[: found.start(1)] + sections(kind) + source[found.end(1) :]
    return files


if __name__ == "__main__":
    for file, text in rewritten().items():
        file.write_text(text, encoding="utf-8")
    # This process has imported the old docstrings, so a new one writes the reference page.
    subprocess.run([sys.executable, "-m", "tools.reference"], check=True)
