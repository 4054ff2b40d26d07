"""Write docs/reference.md from the docstrings: `uv run python -m tools.reference`."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString

import jitree
from tools.docstrings import ESTIMATORS, PREDICTORS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
MODULES = ("plot", "dask", "impurity", "datasets")
_INTRODUCTION = """# Reference

Every public name. `help()` shows the same text, with an example. This page is written from the docstrings by
`python -m tools.docstrings`.

[Estimators](#estimators) · [their parameters](#parameters), [attributes](#attributes) and [methods](#methods) ·
[functions](#functions) · [results](#results) · [modules](#modules)"""


def public_names() -> dict[str, Any]:
    """Every public function and class, by the name under `jitree` that users write."""
    found = {name: getattr(jitree, name) for name in jitree.__all__}
    for name in MODULES:
        module = import_module(f"jitree.{name}")
        found |= {f"{name}.{own}": getattr(module, own) for own in module.__all__}
    return {name: value for name, value in found.items() if callable(value)}


def members(kind: type) -> dict[str, Any]:
    """The public methods and properties that jitree defines for a class."""
    found = {name: inspect.getattr_static(kind, name) for name in dir(kind) if not name.startswith("_")}
    functions = {name: getattr(value, "fget", None) or getattr(value, "func", value) for name, value in found.items()}
    return {
        name: found[name]
        for name, function in functions.items()
        if inspect.isfunction(function) and function.__module__.startswith("jitree")
    }


def parsed(documented: Any) -> NumpyDocString:
    return NumpyDocString(inspect.cleandoc(documented.__doc__ or ""))


def _text(lines: Iterable[str]) -> str:
    return re.sub(r"\s+", " ", " ".join(lines)).replace("``", "`").replace("|", "\\|").strip()


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def _entries(doc: NumpyDocString, section: str) -> Iterator[str]:
    for name, kind, description in doc[section]:
        label = f"`{name}`" if section != "Returns" else f"Returns `{name}`" if name else "Returns"
        yield f"- {label} ({_text([kind])}): {_text(description)}"


def _described(title: str, documented: Any, name: str) -> str:
    doc = parsed(documented)
    entries = [line for section in ("Parameters", "Attributes", "Returns") for line in _entries(doc, section)]
    own = members(documented) if inspect.isclass(documented) else {}
    for member, value in own.items():
        label = _call(member, value) if inspect.isfunction(value) else f"`{member}`"
        entries.append(f"- {label}: {_text(parsed(value)['Summary'])}")
    call = "" if inspect.isclass(documented) else _call(name, documented)
    parts = [f"### {title}", call, _text(doc["Summary"] + doc["Extended Summary"]), "\n".join(entries)]
    return "\n\n".join(filter(None, parts))


def _which(kinds: list[type]) -> str:
    """A set of estimators in few words."""
    if (others := [kind for kind in kinds if kind not in PREDICTORS]) and len(kinds) < len(ESTIMATORS):
        rest = [_which(own)] if (own := [kind for kind in kinds if kind in PREDICTORS]) else []
        return "; ".join([*rest, *(f"`{kind.__name__}`" for kind in others)])
    if others:
        return "all"
    names = {kind.__name__ for kind in kinds}
    every = [kind.__name__ for kind in PREDICTORS]
    groups = {"predictors": "", "classifiers": "Classifier", "regressors": "Regressor", "forests": "Forest|Trees"}
    groups |= {"single trees": "Tree[CR]|ID3|C45", "classification forests": "(Forest|Trees)C"}
    groups |= {"regression forests": "(Forest|Trees)R", "single classification trees": "TreeC|ID3|C45"}
    groups |= {"single regression trees": "TreeR"}
    for words, pattern in groups.items():
        if names == {name for name in every if re.search(pattern, name)}:
            return words
    if 2 * len(names) > len(every):
        return "predictors but " + _which([kind for kind in PREDICTORS if kind not in kinds])
    families = {name: re.sub("Classifier|Regressor", "", name) for name in sorted(names)}
    whole = {family for family in families.values() if {family + "Classifier", family + "Regressor"} <= names}
    return ", ".join(dict.fromkeys(f"`{own}…`" if own in whole else f"`{name}`" for name, own in families.items()))


def _shared(section: str) -> str:
    """An entry stands once, with the estimators that have it."""
    owners: dict[str, dict[tuple[str, str], list[type]]] = defaultdict(lambda: defaultdict(list))
    for kind in sorted(ESTIMATORS, key=lambda kind: not kind.__name__.startswith("Random")):
        for name, words, description in parsed(kind)[section]:
            owners[name][words, _text(description)].append(kind)
    rows = [
        [f"`{name}`", words, _which(kinds), text]
        for name, variants in owners.items()
        for (words, text), kinds in variants.items()
    ]
    return _table(["name", "type", "in", "meaning"], rows)


def _methods() -> str:
    owners = defaultdict(list)
    for kind in ESTIMATORS:
        for name, value in members(kind).items():
            owners[name, value] += [kind] * inspect.isfunction(value)
    rows = [
        [_call(name, method), _which(kinds), _text(parsed(method)["Summary"])]
        for (name, method), kinds in sorted(owners.items(), key=lambda item: item[0][0])
        if kinds
    ]
    return _table(["method", "in", "does or gives"], rows)


def page() -> str:
    others = {name: value for name, value in public_names().items() if value not in ESTIMATORS}
    summaries = ([f"`{kind.__name__}`", _text(parsed(kind)["Summary"])] for kind in ESTIMATORS)
    parts = [_INTRODUCTION, "## Estimators", _table(["estimator", "is"], summaries)]
    parts += ["Below, *predictors* are the classifiers and regressors."]
    parts += ["### Parameters", _shared("Parameters"), "### Attributes", _shared("Attributes")]
    parts += ["### Methods", "They also have scikit-learn's `get_params` and `set_params`.", _methods()]
    groups: dict[str, list[str]] = {"Functions": [], "Results": [], "Modules": []}
    for name, value in others.items():
        group = "Modules" if "." in name else "Results" if inspect.isclass(value) else "Functions"
        groups[group].append(_described(name, value, f"jitree.{name}"))
    for title, entries in groups.items():
        parts += [f"## {title}", *entries]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
