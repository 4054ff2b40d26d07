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

# Groups of predictors that the page names in words, each with a pattern that matches its members' class names.
_GROUP_PATTERNS = {
    "predictors": "",
    "classifiers": "Classifier",
    "regressors": "Regressor",
    "forests": "Forest|Trees",
    "single trees": "Tree[CR]|ID3|C45",
    "classification forests": "(Forest|Trees)C",
    "regression forests": "(Forest|Trees)R",
    "single classification trees": "TreeC|ID3|C45",
    "single regression trees": "TreeR",
}


def public_names() -> dict[str, Any]:
    """Return every public function and class, by the name under `jitree` that users write."""
    found = {name: getattr(jitree, name) for name in jitree.__all__}
    for module_name in MODULES:
        module = import_module(f"jitree.{module_name}")
        found |= {f"{module_name}.{name}": getattr(module, name) for name in module.__all__}
    return {name: value for name, value in found.items() if callable(value)}


def members(kind: type) -> dict[str, Any]:
    """Return the public methods and properties that jitree defines for a class."""
    found = {}
    for name in dir(kind):
        if name.startswith("_"):
            continue
        member = inspect.getattr_static(kind, name)
        # A property keeps its function in `fget`, and a cached property in `func`.
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if inspect.isfunction(function) and function.__module__.startswith("jitree"):
            found[name] = member
    return found


def parsed(documented: Any) -> NumpyDocString:
    return NumpyDocString(inspect.cleandoc(documented.__doc__ or ""))


def _markdown(lines: Iterable[str]) -> str:
    """Join a docstring's lines into one line of Markdown, which is safe in a table's cell."""
    text = re.sub(r"\s+", " ", " ".join(lines))
    return text.replace("``", "`").replace("|", "\\|").strip()


def _summary(documented: Any) -> str:
    return _markdown(parsed(documented)["Summary"])


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    rule = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _signature(name: str, function: Any) -> str:
    """Return the function's signature as Markdown code, without annotations or `self`."""
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def _bullets(doc: NumpyDocString) -> Iterator[str]:
    """Yield a bullet for each parameter, attribute and result in a docstring."""
    for section in ("Parameters", "Attributes", "Returns"):
        for name, type_words, description in doc[section]:
            label = f"`{name}`" if name else ""
            if section == "Returns":
                label = f"Returns {label}".strip()
            yield f"- {label} ({_markdown([type_words])}): {_markdown(description)}"


def _article(name: str, documented: Any) -> str:
    """Return the page's subsection for a function, or for a class that is not an estimator."""
    doc = parsed(documented)
    bullets = list(_bullets(doc))
    parts = [f"### {name}"]
    if inspect.isclass(documented):
        for member_name, member in members(documented).items():
            label = _signature(member_name, member) if inspect.isfunction(member) else f"`{member_name}`"
            bullets.append(f"- {label}: {_summary(member)}")
    else:
        parts.append(_signature(f"jitree.{name}", documented))
    parts.append(_markdown(doc["Summary"] + doc["Extended Summary"]))
    parts.append("\n".join(bullets))
    return "\n\n".join(part for part in parts if part)


def _estimators_in_words(kinds: list[type]) -> str:
    """Name a set of estimators briefly."""
    if len(kinds) == len(ESTIMATORS):
        return "all"
    predictors = [kind for kind in kinds if kind in PREDICTORS]
    phrases = [_predictors_in_words(predictors)] if predictors else []
    phrases += [f"`{kind.__name__}`" for kind in kinds if kind not in PREDICTORS]
    return "; ".join(phrases)


def _predictors_in_words(kinds: list[type]) -> str:
    """Name a set of predictors as a known group, by those that it lacks if it has most, or else one by one."""
    names = {kind.__name__ for kind in kinds}
    all_names = [kind.__name__ for kind in PREDICTORS]
    for words, pattern in _GROUP_PATTERNS.items():
        if names == {name for name in all_names if re.search(pattern, name)}:
            return words
    if 2 * len(names) > len(all_names):
        return "predictors but " + _predictors_in_words([kind for kind in PREDICTORS if kind not in kinds])

    labels = []
    for name in sorted(names):
        family = re.sub("Classifier|Regressor", "", name)
        has_both = {family + "Classifier", family + "Regressor"} <= names
        labels.append(f"`{family}…`" if has_both else f"`{name}`")
    return ", ".join(dict.fromkeys(labels))


def _section_table(section: str) -> str:
    """Return a table of the estimators' Parameters or Attributes. Each wording stands once, with those that have it."""
    # The estimators that have each name, by its type and meaning.
    owners: dict[str, dict[tuple[str, str], list[type]]] = defaultdict(lambda: defaultdict(list))
    random_forests_first = sorted(ESTIMATORS, key=lambda kind: not kind.__name__.startswith("Random"))
    for kind in random_forests_first:
        for name, type_words, description in parsed(kind)[section]:
            owners[name][type_words, _markdown(description)].append(kind)
    rows = []
    for name, wordings in owners.items():
        for (type_words, meaning), kinds in wordings.items():
            rows.append([f"`{name}`", type_words, _estimators_in_words(kinds), meaning])
    return _table(["name", "type", "in", "meaning"], rows)


def _methods_table() -> str:
    """Return a table of the estimators' methods. Each definition stands once, with the estimators that inherit it."""
    owners = defaultdict(list)
    for kind in ESTIMATORS:
        for name, member in members(kind).items():
            if inspect.isfunction(member):
                owners[name, member].append(kind)
    rows = []
    for name, method in sorted(owners, key=lambda name_and_method: name_and_method[0]):
        rows.append([_signature(name, method), _estimators_in_words(owners[name, method]), _summary(method)])
    return _table(["method", "in", "does or gives"], rows)


def _other_sections() -> list[str]:
    """Return the headings and subsections for every public name that is not an estimator."""
    articles: dict[str, list[str]] = {"Functions": [], "Results": [], "Modules": []}
    for name, value in public_names().items():
        if value in ESTIMATORS:
            continue
        if "." in name:
            title = "Modules"
        elif inspect.isclass(value):
            title = "Results"
        else:
            title = "Functions"
        articles[title].append(_article(name, value))
    parts = []
    for title, texts in articles.items():
        parts += [f"## {title}", *texts]
    return parts


def page() -> str:
    """Return the whole text of the reference page."""
    summaries = [[f"`{kind.__name__}`", _summary(kind)] for kind in ESTIMATORS]
    parts = [
        _INTRODUCTION,
        "## Estimators",
        _table(["estimator", "is"], summaries),
        "Below, *predictors* are the classifiers and regressors.",
        "### Parameters",
        _section_table("Parameters"),
        "### Attributes",
        _section_table("Attributes"),
        "### Methods",
        "They also have scikit-learn's `get_params` and `set_params`.",
        _methods_table(),
        *_other_sections(),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
