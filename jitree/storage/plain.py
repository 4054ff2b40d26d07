"""Encodes parameters and fitted attributes as plain data, and decodes them.

Plain data is None, a boolean, an integer, text, a numeric array, or a list of a *tag* and parts, such as
`["dict", key, value, ...]`. Stored models rely on the tags, so those never change. Decoding neither imports nor calls
anything that the data names; it only looks a metric up among scikit-learn's.
"""

from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitree.data.foreign import schema_from_state
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.data.values import from_plain, objects, to_plain
from jitree.model.bootstrap import Bootstrap, CopyBootstrap, ImportedBootstrap, UnitBootstrap, WeightsByTarget

OPAQUE = "object"  # The tag of a value that has no plain form, and that only a pickle can carry.

_MAX_CHARACTERS = 2**26  # The limit for an array of text, in which every item takes the room of the longest.
_EXTENSION_DTYPES = ("str", "string", "boolean", "Int64", "Float64")  # Those of pandas' own dtypes that can be stored.


def is_plain_dtype(dtype: np.dtype) -> bool:
    """Return whether arrays of this type are plain data: booleans, real numbers and times of up to 8 bytes."""
    return dtype.kind in "biufmM" and dtype.itemsize <= 8


# Each `_x_parts` function takes a value apart, and `_make_x` builds it again from those parts.


def _dict_parts(mapping: dict[Any, Any]) -> list[Any]:
    return [part for item in mapping.items() for part in item]


def _make_dict(*parts: Any) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _range_parts(numbers: range) -> list[int]:
    return [numbers.start, numbers.stop, numbers.step]


def _array_parts(array: np.ndarray) -> list[Any]:
    """Take apart an array of objects, text or bytes. Numeric arrays are plain already."""
    if array.dtype.kind not in "OUS":
        raise ValueError(f"arrays of {array.dtype} cannot be stored")
    return [array.dtype.kind, array.shape, *array.ravel().tolist()]


def _make_array(kind: str, shape: tuple[int, ...], *items: Any) -> np.ndarray:
    if kind != "O" and len(items) * max(map(len, items), default=0) > _MAX_CHARACTERS:
        raise ValueError("an array of text is too large")
    dtype = {"O": object, "U": str, "S": bytes}[kind]
    return objects(items).astype(dtype).reshape(shape)


def _column_parts(column: pd.Series | pd.Index) -> list[Any]:
    """Return the name of a pandas column's dtype, or None for one of NumPy's, and its cells as a NumPy array."""
    if isinstance(column.dtype, np.dtype):
        return [None, np.asarray(column)]
    if str(column.dtype) not in _EXTENSION_DTYPES:
        raise ValueError(f"columns of {column.dtype} cannot be stored")
    return [str(column.dtype), column.to_numpy(object, na_value=None)]


def _index_parts(index: pd.Index) -> list[Any]:
    return [index.name, *_column_parts(index)]


def _range_index_parts(index: pd.RangeIndex) -> list[Any]:
    return [index.name, None, range(index.start, index.stop, index.step)]


def _make_index(name: Any, dtype: str | None, cells: np.ndarray | range) -> pd.Index:
    if dtype is not None and (dtype not in _EXTENSION_DTYPES or isinstance(cells, range)):
        raise ValueError("a column has an unknown dtype")
    return pd.Index(cells, dtype or getattr(cells, "dtype", None), name=name, tupleize_cols=False)


def _series_parts(series: pd.Series) -> list[Any]:
    return [series.index, series.name, *_column_parts(series)]


def _make_series(index: pd.Index, name: Any, dtype: str | None, cells: np.ndarray) -> pd.Series:
    values = _make_index(None, dtype, cells)
    return pd.Series(values, index, values.dtype, name)


def _frame_parts(frame: pd.DataFrame) -> list[Any]:
    return [frame.index, frame.columns, *(_column_parts(column) for _, column in frame.items())]


def _make_frame(index: pd.Index, labels: pd.Index, *columns: list[Any]) -> pd.DataFrame:
    if any(len(cells) != len(index) for _, cells in columns) or len(columns) != len(labels):
        raise ValueError("a table's parts do not agree in length")
    by_position = {position: _make_series(index, None, *column) for position, column in enumerate(columns)}
    return pd.DataFrame(by_position, index).set_axis(labels, axis=1)


def _random_state_parts(generator: np.random.RandomState) -> Iterable[Any]:
    if generator.get_state(legacy=False)["bit_generator"] != "MT19937":
        raise ValueError("only NumPy's default RandomState can be stored")
    return generator.get_state()


def _make_random_state(*state: Any) -> np.random.RandomState:
    key = state[1]
    position = state[2]
    if not 0 <= position <= len(key):  # NumPy reads the key at this position without checking it.
        raise ValueError("a random generator's position is out of range")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _metric_parts(function: Any) -> list[str]:
    """Name one of scikit-learn's metrics. No other function can be stored."""
    is_sklearns = str(function.__module__).startswith("sklearn.metrics")
    if not is_sklearns or _make_metric(function.__name__) is not function:
        raise ValueError("functions cannot be stored")
    return [function.__name__]


def _make_metric(name: str) -> Any:
    from sklearn import metrics

    if name not in metrics.__all__:
        raise ValueError(f"{name!r} is not one of scikit-learn's metrics")
    return getattr(metrics, name)


def _bootstrap_parts(bootstrap: Bootstrap) -> list[Any]:
    return [int(bootstrap.n_rows), int(bootstrap.n_draws), bootstrap.weights, bool(bootstrap.balanced)]


def _unit_bootstrap_parts(bootstrap: UnitBootstrap) -> list[Any]:
    return [*_bootstrap_parts(bootstrap), bootstrap.units, bool(bootstrap.replace)]


def _copy_bootstrap_parts(bootstrap: CopyBootstrap) -> list[Any]:
    return [*_bootstrap_parts(bootstrap), bootstrap.copies]


def _weights_by_target_parts(bootstrap: WeightsByTarget) -> list[Any]:
    return [bootstrap.rule, bootstrap.factors, bootstrap.run_lengths]


class _TaggedType(NamedTuple):
    """How one type is stored. Its parts are encoded in their turn."""

    value_type: type  # A subclass does not match.
    parts: Callable[[Any], Iterable[Any]]
    make: Callable[..., Any]


_TAGGED_TYPES = {
    "list": _TaggedType(list, list, lambda *parts: list(parts)),
    "tuple": _TaggedType(tuple, list, lambda *parts: parts),
    "set": _TaggedType(set, list, lambda *parts: set(parts)),
    "dict": _TaggedType(dict, _dict_parts, _make_dict),
    "range": _TaggedType(range, _range_parts, range),
    "array": _TaggedType(np.ndarray, _array_parts, _make_array),
    "index": _TaggedType(pd.Index, _index_parts, _make_index),
    "range_index": _TaggedType(pd.RangeIndex, _range_index_parts, _make_index),
    "series": _TaggedType(pd.Series, _series_parts, _make_series),
    "frame": _TaggedType(pd.DataFrame, _frame_parts, _make_frame),
    "random_state": _TaggedType(np.random.RandomState, _random_state_parts, _make_random_state),
    "metric": _TaggedType(FunctionType, _metric_parts, _make_metric),
    "bootstrap": _TaggedType(Bootstrap, _bootstrap_parts, Bootstrap),
    "imported_bootstrap": _TaggedType(ImportedBootstrap, _bootstrap_parts, ImportedBootstrap),
    "unit_bootstrap": _TaggedType(UnitBootstrap, _unit_bootstrap_parts, UnitBootstrap),
    "copy_bootstrap": _TaggedType(CopyBootstrap, _copy_bootstrap_parts, CopyBootstrap),
    "weights_by_target": _TaggedType(WeightsByTarget, _weights_by_target_parts, WeightsByTarget.of),
}
_TAG_OF_TYPE = {tagged.value_type: tag for tag, tagged in _TAGGED_TYPES.items()}

# Each of the other tags has one part, which its decoder takes as it is.
_ONE_PART_DECODERS: dict[str, Callable[[Any], Any]] = {
    "schema": schema_from_state,
    "target": Target.from_state,
    "scalar": lambda array: array[()],
    "value": from_plain,
    OPAQUE: lambda value: value,
}


def encode(value: Any, strict: bool) -> Any:
    """Return the value as plain data. One that has no plain form raises ValueError if `strict`, or else is `OPAQUE`."""
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) in (np.ndarray, np.memmap) and is_plain_dtype(value.dtype):
        return np.asarray(value)
    try:
        if isinstance(value, np.generic) and is_plain_dtype(value.dtype):
            return ["scalar", np.asarray(value)]
        tag = _TAG_OF_TYPE.get(type(value))
        if tag:
            return [tag, *(encode(part, strict) for part in _TAGGED_TYPES[tag].parts(value))]
        if isinstance(value, Schema | Target):
            return ["schema" if isinstance(value, Schema) else "target", value.to_state()]
        if strict or type(value) is float:  # A pickle keeps any other value as it is, with its exact type.
            return ["value", to_plain(value)]
    except ValueError:
        if strict:
            raise
    return [OPAQUE, value]


def decode(plain: Any) -> Any:
    """Invert `encode`. Damaged input raises one of the exceptions in `data.values.DAMAGE`."""
    if not isinstance(plain, list):
        return plain
    tag, *parts = plain
    if tag in _TAGGED_TYPES:
        return _TAGGED_TYPES[tag].make(*map(decode, parts))
    (part,) = parts
    return _ONE_PART_DECODERS[tag](part)
