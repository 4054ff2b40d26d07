"""The names shown for input columns, classes and outputs: the model's own, or those that the user gave instead.

A column or a class has a *key*, which is its label as the model holds it and may be of any type. Its *default name* is
that label as text. A user gives other names in order, or in a dict or Series that goes by key or by default name.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from jitree._hints import ArrayLike
from jitree.data.limits import examples
from jitree.data.values import native
from jitree.export.conditions import printable
from jitree.model.fitted import FittedModel

Names: TypeAlias = ArrayLike | Mapping[Any, Any]


def column_labels(model: FittedModel, given: Any = None) -> list[str]:
    """Return the name of each input column. `given` is the user's `feature_names`."""
    keys = [column.name for column in model.schema.columns]
    defaults = list(map(printable, model.schema.names))
    return _resolve_names(given, keys, defaults, "feature_names")


def class_labels(model: FittedModel, given: Any = None) -> list[list[str]]:
    """Return the classes' names for each output, or an empty list for regression. `given` is `class_names`."""
    classes = model.target.classes
    if not classes:
        return []
    names = []
    for labels, given_names in zip(classes, _given_for_each_output(model, given), strict=True):
        keys = list(map(native, labels))
        defaults = list(map(printable, labels))
        names.append(_resolve_names(given_names, keys, defaults, "class_names"))
    return names


def output_labels(model: FittedModel, class_names: Any = None) -> list[str]:
    """Return the name of each output. Those that have none are called y, or y0, y1 and so on.

    The outputs of a boosted tree with vector leaves stand for classes, so `class_names` applies to them.
    """
    target = model.target
    unnamed = ["y"] if target.n_outputs == 1 else [f"y{output}" for output in range(target.n_outputs)]
    keys = target.names or unnamed
    given = class_names if model.has_vector_leaves and not model.classifies else None
    return _resolve_names(given, keys, list(map(printable, keys)), "class_names")


def _given_for_each_output(model: FittedModel, class_names: Any) -> list[Any]:
    """Split `class_names` by output. For several outputs it is a list, or a dict by their names or positions."""
    target = model.target
    if class_names is None or target.n_outputs == 1:
        return [class_names] * target.n_outputs
    if len(class_names) != target.n_outputs:
        raise ValueError(f"class_names must hold a list or dict of names for each of the {target.n_outputs} outputs.")
    if not isinstance(class_names, Mapping):
        return [class_names[output] for output in range(target.n_outputs)]
    if target.names and class_names.keys() == set(target.names):
        return [class_names[name] for name in target.names]
    return [class_names.get(output, ()) for output in range(target.n_outputs)]


def _resolve_names(given: Any, keys: Sequence[Hashable], defaults: list[str], argument: str) -> list[str]:
    """Return a name for each key. `given` is the value of the user's `argument`."""
    if given is None:
        return defaults
    if _goes_by_key(given, keys, defaults):
        return _names_by_key(dict(given.items()), keys, defaults, argument)
    is_ordered_collection = hasattr(given, "__len__") and not isinstance(given, str | set | frozenset)
    if not is_ordered_collection or len(given) != len(defaults):
        raise ValueError(f"{argument} must contain {len(defaults)} names, in order or in a dict; got {given!r:.80}.")
    return _in_own_order(list(map(printable, given)), defaults)


def _goes_by_key(given: Any, keys: Sequence[Hashable], defaults: list[str]) -> bool:
    """Return whether the given names are looked up by key, and not taken in order.

    A Series is looked up if its index has every key. Having only some is enough unless the index is of integers, which
    may merely number the rows of some table.
    """
    if not isinstance(given, pd.Series):
        return isinstance(given, Mapping)
    index = set(given.index)
    found = [key in index or default in index for key, default in zip(keys, defaults, strict=True)]
    return all(found) or (any(found) and not pd.api.types.is_integer_dtype(given.index))


def _names_by_key(given: dict[Any, Any], keys: Sequence[Hashable], defaults: list[str], argument: str) -> list[str]:
    """Look up each name. The dict may lack some keys or have extra ones, but both at once suggest a misspelt key."""
    pairs = list(zip(keys, defaults, strict=True))
    unnamed = [key for key, default in pairs if key not in given and default not in given]
    has_extra_keys = len(given) != len(keys) - len(unnamed)
    if not (unnamed and has_extra_keys):
        return [printable(given.get(key, given.get(default, default))) for key, default in pairs]

    # An encoder or a vectorizer keeps its dict the other way round, from names to keys.
    inverse = {key: name for name, key in given.items() if isinstance(key, Hashable)}
    if inverse.keys() == set(keys):
        return [printable(inverse[key]) for key in keys]
    unknown = examples(key for key in given if key not in keys and key not in defaults)
    raise ValueError(f"{argument} has no name for {examples(unnamed)}, and has {unknown}, which the model lacks.")


def _in_own_order(names: list[str], defaults: list[str]) -> list[str]:
    """Match a list by name if it holds the default names, since by position another order would mislabel the tree."""
    if sorted(names) == sorted(defaults):
        return defaults
    by_folded = {name.strip().casefold(): name for name in names}
    folded_defaults = [name.strip().casefold() for name in defaults]
    if sorted(by_folded) == sorted(folded_defaults):
        return [by_folded[name] for name in folded_defaults]
    return names
