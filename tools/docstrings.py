"""Write each estimator's Parameters and Attributes into its docstring, and then the reference page.

    uv run python -m tools.docstrings

Editors show only what is in the source, so the text is repeated there. Its one home is parameters.toml.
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
ESTIMATORS = [
    kind
    for kind in (getattr(jitree, name) for name in jitree.__all__)
    if inspect.isclass(kind) and issubclass(kind, BaseEstimator)
]
PREDICTORS = [kind for kind in ESTIMATORS if kind.__name__.endswith(("Classifier", "Regressor"))]


def _spelt(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _in_words(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return "{" + ", ".join(map(_spelt, get_args(hint))) + "}"
    if get_origin(hint) in (Union, UnionType):
        *first, last = map(_in_words, sorted(get_args(hint), key=lambda part: part is NoneType))
        return f"{', '.join(first)} or {last}"
    return "None" if hint is NoneType else hint.__name__


def _entry(kind: type, name: str, about: str | dict[str, str], hint: Any = None, default: str = "") -> list[str]:
    about = {"text": about} if isinstance(about, str) else about
    own = (text for pattern, text in about.items() if pattern[0].isupper() and re.search(pattern, kind.__name__))
    text = textwrap.wrap(next(own, about["text"]), 112, break_on_hyphens=False)
    return [f"{name} : {about.get('type') or _in_words(hint)}{default}", *(f"    {line}" for line in text)]


def sections(kind: type) -> str:
    lines = ["Parameters", "----------"]
    for name, parameter in inspect.signature(kind).parameters.items():
        default = f", default={_spelt(parameter.default)}"
        lines += _entry(kind, name, TEXTS["parameters"][name], parameter.annotation, default)
    declared = {name for base in kind.__mro__ for name in [*vars(base), *inspect.get_annotations(base)]}
    lines += ["", "Attributes", "----------"]
    for name, about in TEXTS["attributes"].items():
        lines += _entry(kind, name, about) if name in declared else []
    return textwrap.indent("\n".join(lines), "    ") + "\n\n"


def rewritten() -> dict[Path, str]:
    """The estimators' files as they should be. The two sections end where See Also starts."""
    files: dict[Path, str] = {}
    for kind in ESTIMATORS:
        path = Path(inspect.getfile(kind))
        source = files.get(path) or path.read_text(encoding="utf-8")
        found = re.search(rf"^class {kind.__name__}\(.*?^((?:    Parameters\n.*?)?)    See Also\n", source, re.M | re.S)
        assert found, f"{kind.__name__}'s docstring needs a See Also section"
        files[path] = source[: found.start(1)] + sections(kind) + source[found.end(1) :]
    return files


if __name__ == "__main__":
    for file, text in rewritten().items():
        file.write_text(text, encoding="utf-8")
    subprocess.run([sys.executable, "-m", "tools.reference"], check=True)  # a new process sees the new docstrings
