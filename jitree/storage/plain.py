"""Parameters and fitted attributes as plain data: JSON's scalars, numeric arrays, and lists of a tag and parts.

Stored models rely on the tags. Nothing here imports or calls what the data names, apart from a metric's look-up.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.data.values import from_plain, objects, to_plain
from jitree.model.bootstrap import Bootstrap, ImportedBootstrap, UnitBootstrap

NUMERIC_KINDS = "biufmM"
_MOST_CHARACTERS = 2**26  # in an array of text, where every item takes the room of the longest
OPAQUE = "object"  # the tag of a value that only a pickle can carry


def _flat(mapping: dict[Any, Any]) -> list[Any]:
    return [part for item in mapping.items() for part in item]


def _mapping(*parts: Any) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _array_parts(array: np.ndarray) -> list[Any]:
    if array.dtype.kind not in "OUS":
        raise ValueError(f"arrays of {array.dtype} cannot be stored")
    return [array.dtype.kind, array.shape, *array.ravel().tolist()]


def _array(kind: str, shape: tuple[int, ...], *items: Any) -> np.ndarray:
    if kind != "O" and len(items) * max(map(len, items), default=0) > _MOST_CHARACTERS:
        raise ValueError("an array of text is too large")
    return objects(items).astype({"O": object, "U": str, "S": bytes}[kind]).reshape(shape)


_EXTENSIONS = ("str", "string", "boolean", "Int64", "Float64")


def _cells(column: pd.Series | pd.Index) -> list[Any]:
    """A pandas column as its dtype's name and a NumPy array."""
    if isinstance(column.dtype, np.dtype):
        return [None, np.asarray(column)]
    if str(column.dtype) not in _EXTENSIONS:
        raise ValueError(f"columns of {column.dtype} cannot be stored")
    return [str(column.dtype), column.to_numpy(object, na_value=None)]


def _index(name: Any, dtype: str | None, cells: np.ndarray | range) -> pd.Index:
    if dtype is not None and (dtype not in _EXTENSIONS or isinstance(cells, range)):
        raise ValueError("a column has an unknown dtype")
    return pd.Index(cells, dtype or getattr(cells, "dtype", None), name=name, tupleize_cols=False)


def _frame(index: pd.Index, columns: pd.Index, *cells: list[Any]) -> pd.DataFrame:
    if any(len(values) != len(index) for _, values in cells) or len(cells) != len(columns):
        raise ValueError("a table's parts do not agree in length")
    series = {position: _series(index, None, *column) for position, column in enumerate(cells)}
    return pd.DataFrame(series, index).set_axis(columns, axis=1)


def _series(index: pd.Index, name: Any, dtype: str | None, cells: np.ndarray) -> pd.Series:
    values = _index(None, dtype, cells)
    return pd.Series(values, index, values.dtype, name)


def _generator(*state: Any) -> np.random.RandomState:
    generator = np.random.RandomState(0)
    if not 0 <= state[2] <= len(state[1]):  # NumPy reads its key at this position unchecked
        raise ValueError("a random generator's position is out of range")
    generator.set_state(state)
    return generator


def _generator_parts(generator: np.random.RandomState) -> Iterable[Any]:
    if generator.get_state(legacy=False)["bit_generator"] != "MT19937":
        raise ValueError("only NumPy's default RandomState can be stored")
    return generator.get_state()


def _metric(name: str) -> Any:
    from sklearn import metrics

    if name not in metrics.__all__:
        raise ValueError(f"{name!r} is not one of scikit-learn's metrics")
    return getattr(metrics, name)


def _metric_parts(function: Any) -> list[str]:
    if not str(function.__module__).startswith("sklearn.metrics") or _metric(function.__name__) is not function:
        raise ValueError("functions cannot be stored")
    return [function.__name__]


def _bootstrap_parts(bootstrap: Bootstrap) -> list[Any]:
    return [int(bootstrap.n_rows), int(bootstrap.n_draws), bootstrap.weights, bool(bootstrap.balanced)]


# tag: (exact type, value -> parts, parts -> value)
_TAGGED: dict[str, tuple[type, Callable[[Any], Iterable[Any]], Callable[..., Any]]] = {
    "list": (list, list, lambda *parts: list(parts)),
    "tuple": (tuple, list, lambda *parts: parts),
    "set": (set, list, lambda *parts: set(parts)),
    "dict": (dict, _flat, _mapping),
    "range": (range, lambda v: [v.start, v.stop, v.step], range),
    "array": (np.ndarray, _array_parts, _array),
    "index": (pd.Index, lambda v: [v.name, *_cells(v)], _index),
    "range_index": (pd.RangeIndex, lambda v: [v.name, None, range(v.start, v.stop, v.step)], _index),
    "series": (pd.Series, lambda v: [v.index, v.name, *_cells(v)], _series),
    "frame": (pd.DataFrame, lambda v: [v.index, v.columns, *(_cells(column) for _, column in v.items())], _frame),
    "random_state": (np.random.RandomState, _generator_parts, _generator),
    "metric": (type(_metric), _metric_parts, _metric),
    "bootstrap": (Bootstrap, _bootstrap_parts, Bootstrap),
    "imported_bootstrap": (ImportedBootstrap, _bootstrap_parts, ImportedBootstrap),
    "unit_bootstrap": (UnitBootstrap, lambda v: [*_bootstrap_parts(v), v.units, bool(v.replace)], UnitBootstrap),
}
_TAGS = {kind: tag for tag, (kind, _, _) in _TAGGED.items()}
_DESCRIBED: dict[str, Any] = {"schema": Schema, "target": Target}


def encode(value: Any, strict: bool) -> Any:
    """`value` as plain data. What has no plain form raises ValueError if `strict`, and otherwise stays as it is."""
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in NUMERIC_KINDS and value.itemsize <= 8:
        return np.asarray(value)
    try:
        if isinstance(value, np.generic) and value.dtype.kind in NUMERIC_KINDS and value.itemsize <= 8:
            return ["scalar", np.asarray(value)]
        if tag := _TAGS.get(type(value)):
            return [tag, *(encode(part, strict) for part in _TAGGED[tag][1](value))]
        if isinstance(value, Schema | Target):
            return ["schema" if isinstance(value, Schema) else "target", value.to_state()]
        if strict or type(value) is float:
            return ["value", to_plain(value)]
    except ValueError:
        if strict:
            raise
    return [OPAQUE, value]


def decode(plain: Any) -> Any:
    """The inverse of `encode`. Damaged input raises one of `data.values.DAMAGE`."""
    if not isinstance(plain, list):
        return plain
    tag, *parts = plain
    if tag in _TAGGED:
        return _TAGGED[tag][2](*map(decode, parts))
    (part,) = parts
    if tag in _DESCRIBED:
        return _DESCRIBED[tag].from_state(part)
    return {"scalar": lambda array: array[()], "value": from_plain, OPAQUE: lambda value: value}[tag](part)
