"""What views call the columns, classes and outputs: the model's own names, or those that the user gave."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from jitree._hints import ArrayLike
from jitree.data.limits import examples, warn
from jitree.data.values import native
from jitree.export.conditions import printable
from jitree.model.fitted import FittedModel

Names: TypeAlias = ArrayLike | Mapping[Any, Any]


def _is_keyed(given: Any, keys: Sequence[Hashable], own: list[str]) -> bool:
    """A Series goes by position if its index only numbers some table's rows, or has nothing to do with the keys."""
    if not isinstance(given, pd.Series):
        return isinstance(given, Mapping)
    index = set(given.index)
    found = [key in index or name in index for key, name in zip(keys, own, strict=True)]
    return all(found) or (any(found) and not pd.api.types.is_integer_dtype(given.index))


def _by_key(given: dict[Any, Any], keys: Sequence[Hashable], own: list[str], what: str) -> list[str]:
    """A key may be left out, or match nothing, but both together mean a misspelt key."""
    unnamed = [key for key, name in zip(keys, own, strict=True) if key not in given and name not in given]
    if not unnamed or len(keys) - len(unnamed) == len(given):
        return [printable(given.get(key, given.get(name, name))) for key, name in zip(keys, own, strict=True)]
    inverse = {key: name for name, key in given.items() if isinstance(key, Hashable)}
    if inverse.keys() == set(keys):  # names to labels, as an encoder or a vectorizer keeps them
        return [printable(inverse[key]) for key in keys]
    unknown = examples(key for key in given if key not in keys and key not in own)
    raise ValueError(f"{what} has no name for {examples(unnamed)}, and has {unknown}, which the model lacks.")


def _warn_if_reordered(names: list[str], own: list[str], what: str) -> None:
    given, known = ([name.strip().casefold() for name in each] for each in (names, own))
    if given != known and sorted(given) == sorted(known):
        first = next(place for place, name in enumerate(given) if name != known[place])
        warn(
            f"{what} holds the model's own names in another order, so {own[first]!r} is shown as {names[first]!r}. "
            f"A list goes by position, which is {examples(own, 6)}. Leave {what} out, or pass a dict."
        )


def _names(given: Any, keys: Sequence[Hashable], own: list[str], what: str) -> list[str]:
    """`keys` are the labels that a dict would go by, and `own` is how they are printed."""
    if given is None:
        return own
    if _is_keyed(given, keys, own):
        return _by_key(dict(given.items()), keys, own, what)
    if isinstance(given, str | set | frozenset) or not hasattr(given, "__len__") or len(given) != len(own):
        raise ValueError(f"{what} must contain {len(own)} names, in order or in a dict; got {given!r:.80}.")
    names = list(map(printable, given))
    _warn_if_reordered(names, own, what)
    return names


def column_labels(model: FittedModel, given: Any = None) -> list[str]:
    keys = [column.name for column in model.schema.columns]
    return _names(given, keys, list(map(printable, model.schema.names)), "feature_names")


def class_labels(model: FittedModel, given: Any = None) -> list[list[str]]:
    """The classes' names for each output; empty for regression."""
    classes = model.target.classes or ()
    given = [given] * len(classes) if given is None or len(classes) == 1 else given
    if classes and len(given) != len(classes):
        raise ValueError(f"class_names must hold a list or dict of names for each of the {len(classes)} outputs.")
    if classes and isinstance(given, Mapping):
        outputs = model.target.names if given.keys() == set(model.target.names or ()) else range(len(classes))
        given = [given.get(output, ()) for output in outputs or ()]
    return [
        _names(given[output], list(map(native, own)), list(map(printable, own)), "class_names")
        for output, own in enumerate(classes)
    ]


def output_labels(model: FittedModel) -> list[str]:
    target = model.target
    unnamed = ["y"] if target.n_outputs == 1 else [f"y{output}" for output in range(target.n_outputs)]
    return list(map(printable, target.names or unnamed))
