"""Targets and weights, checked and turned into float64."""

import re
import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data.cells import Cells, Coded, Plain, as_coded, from_arrow, from_numpy, from_pandas, present
from jitree.data.column import Column
from jitree.data.limits import MAX_CLASSES, examples, refuse_above, warn
from jitree.data.suspicions import check_classes
from jitree.data.table import as_array, open_frame
from jitree.data.values import DAMAGE, distinct_from_plain, from_plain, in_order, is_number, native, objects, to_plain

_MANY_CLASSES = 1000  # up to here, even one row for each class is cheap to fit
_EVENT = re.compile("event|status|cens", re.I)


@dataclass(frozen=True, eq=False)
class Target:
    """What a model predicts."""

    classes: tuple[np.ndarray, ...] | None  # sorted labels for each output; None for regression
    n_outputs: int
    names: tuple[Hashable, ...] | None = None  # the labels of y's columns, if it had any

    @classmethod
    def learn(cls, y: Any, n_rows: int, classify: bool) -> tuple["Target", np.ndarray]:
        """The target's description, and a new (n_rows, n_outputs) array of its values or class codes."""
        outputs, names, dtype = read_outputs(y, n_rows)
        if not classify:
            _refuse_survival_target(y)
            return cls(None, len(outputs), names), np.column_stack([_numbers(cells) for cells in outputs])
        labelled = [_labelled(cells) for cells in outputs]
        dtypes = [cells.values.dtype if isinstance(cells, Plain) and not cells.zone else dtype for cells in outputs]
        target = cls(tuple(map(_classes, labelled, dtypes)), len(outputs), names)
        return target, target._codes(labelled)

    def encode(self, y: Any, n_rows: int) -> np.ndarray:
        """More targets, encoded alike. A label that training never saw becomes -1."""
        outputs = read_outputs(y, n_rows)[0]
        if len(outputs) != self.n_outputs:
            raise ValueError(f"y has {len(outputs)} outputs, but the model has {self.n_outputs}.")
        if self.classes is None:
            return np.column_stack([_numbers(cells) for cells in outputs])
        return self._codes([as_coded(cells) for cells in outputs])

    @property
    def n_classes(self) -> np.ndarray:
        """For each output; ones for regression."""
        return np.array([len(labels) for labels in self.classes] if self.classes else [1] * self.n_outputs, np.intp)

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """The classes for codes shaped (rows, outputs)."""
        outputs = [labels[own] for labels, own in zip(self.classes or (), codes.T, strict=True)]
        return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)

    def sought(self, y: np.ndarray, output: int = 0) -> int:
        """Of two classes, the one that people look for: the second, unless the first is rare, or is rarer text."""
        is_text = isinstance((self.classes or ())[output][0], str)
        return int(np.mean(y == 0) >= (0.5 if is_text else 0.2))

    def predictions(self, values: np.ndarray) -> np.ndarray:
        """What a regressor's `predict` gives, from values shaped (rows, outputs, 1)."""
        return values[:, 0, 0] if values.shape[1] == 1 else values[:, :, 0]

    def probabilities(self, values: np.ndarray) -> Any:
        """What `predict_proba` gives, from values shaped (rows, outputs, most classes)."""
        outputs = [values[:, output, : len(labels)] for output, labels in enumerate(self.classes or ())]
        return outputs[0] if len(outputs) == 1 else outputs

    def _codes(self, outputs: list[Coded]) -> np.ndarray:
        encoded = []
        for classes, cells in zip(self.classes or (), outputs, strict=True):
            codes = {native(label): code for code, label in enumerate(classes)}
            table = [np.nan if pd.isna(label) is True else codes.get(label, -1) for label in cells.values]
            encoded.append(_finite(cells.spread(table)))
        return np.column_stack(encoded)

    def to_state(self) -> dict[str, Any]:
        """Plain data that JSON can hold."""
        return {
            "classes": None if self.classes is None else list(map(_labels_state, self.classes)),
            "n_outputs": self.n_outputs,
            "names": None if self.names is None else list(map(to_plain, self.names)),
        }

    @classmethod
    def from_state(cls, state: Any) -> "Target":
        """The inverse of `to_state`; ValueError if the state is damaged."""
        try:
            n_outputs = state["n_outputs"]
            classes = None if state["classes"] is None else tuple(map(_stored_labels, state["classes"]))
            names = None if state["names"] is None else tuple(map(from_plain, state["names"]))
            if type(n_outputs) is not int or not 0 < n_outputs < 2**31:
                raise ValueError("the number of outputs is out of range")
            if any(part is not None and len(part) != n_outputs for part in (classes, names)):
                raise ValueError("there is not one entry for each output")
        except DAMAGE as error:
            raise ValueError(f"The stored description of the target is damaged: {error!r}") from None
        return cls(classes, n_outputs, names)


def _labels_state(labels: np.ndarray) -> dict[str, Any]:
    # Text is stored without its width, so that a damaged file cannot ask for a huge array.
    dtype = labels.dtype.kind if labels.dtype.kind in "OUS" else labels.dtype.name
    return {"dtype": dtype, "labels": list(map(to_plain, labels))}


def _stored_labels(state: dict[str, Any]) -> np.ndarray:
    labels = distinct_from_plain(state["labels"])
    if state["dtype"] not in ("O", "U", "S") and np.dtype(str(state["dtype"])).kind not in "biufmM":
        raise ValueError("the labels have an unknown dtype")
    array = _label_array(list(labels), np.dtype(state["dtype"]))
    if not 0 < len(labels) <= MAX_CLASSES or tuple(map(native, array)) != labels:
        raise ValueError("the labels do not fit their dtype")
    return array


def _label_array(labels: list[Any], dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "O":
        return objects(labels)
    return np.array([label.asm8 for label in labels] if dtype.kind in "mM" else labels, dtype)


def read_outputs(y: Any, n_rows: int) -> tuple[list[Cells], tuple[Hashable, ...] | None, np.dtype | None]:
    """y's columns, their labels, and its dtype if that is one of NumPy's for text."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("A sparse y is not supported; pass y.toarray().")
    names = None
    dtype = None
    arrow = sys.modules.get("pyarrow")
    if isinstance(y, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        series = pd.Series(y)
        length = len(y)
        outputs = [from_pandas(series, "y")]
        names = None if series.name is None else (series.name,)
    elif arrow is not None and isinstance(y, arrow.Array | arrow.ChunkedArray):
        length = len(y)
        outputs = [from_arrow(y, "y")]
    elif (frame := open_frame(y)) is not None:
        length = frame.shape[0]
        outputs = list(frame.columns())
        names = tuple(frame.labels or ())
    else:
        array = as_array(y)
        if array.ndim not in (1, 2):
            raise ValueError(f"y should be a 1d array, or 2d with a column for each output; got shape {array.shape}.")
        length = len(array)
        dtype = array.dtype if array.dtype.kind in "US" else None
        outputs = [from_numpy(column, "y") for column in np.atleast_2d(array.T)]
    if length != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {n_rows} rows and y has {length}.")
    if not outputs:
        raise ValueError("y has no columns.")
    return outputs, names, dtype


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        row = int(bad.argmax())
        what = "NaN (a missing target)" if np.isnan(values[row]) else "infinity"
        raise ValueError(f"Input y contains {what}, first at row {row}. Drop the {bad.sum()} row(s) with no target.")
    return values


def _numbers(cells: Cells) -> np.ndarray:
    try:
        values = Column("y").encode(cells, {})
    except ValueError:
        found = examples(value for value in present(as_coded(cells)) if not is_number(value))
        raise ValueError(f"A regressor needs numbers, but y has {found}. Convert y, or use a classifier.") from None
    return _finite(values.astype(np.float64, copy=False))


def _labelled(cells: Cells) -> Coded:
    """The usual classes, a few small integers, are their own codes."""
    if isinstance(cells, Plain) and cells.values.dtype.kind in "iu" and cells.missing is None:
        lowest, highest = cells.values.min(), int(cells.values.max())
        if lowest >= 0 and highest < _MANY_CLASSES:
            return Coded(list(range(highest + 1)), cells.values.astype(np.intp, copy=False))
    _refuse_regression_target(cells)
    return as_coded(cells)


def _classes(cells: Coded, dtype: np.dtype | None) -> np.ndarray:
    """The sorted labels: in `dtype`, or else in the dtype that NumPy has for them."""
    counts = present(cells)
    n_rows = len(cells.codes)
    if sum(counts.values()) < n_rows:
        _finite(cells.spread([0 if label in counts else np.nan for label in cells.values]))
    refuse_above(len(counts), MAX_CLASSES, "classes", "y")
    if n_rows > 20 and len(counts) > round(n_rows / 2):
        warn(
            f"The number of unique classes is greater than 50% of the number of samples ({len(counts)} in {n_rows} "
            "rows). If y is a quantity, use a regressor."
        )
    labels = in_order(counts)
    check_classes({label: counts[label] for label in labels})
    if dtype is None:
        simple = {type(label) for label in labels} in ({bool}, {int}, {float}, {int, float})
        dtype = np.array(labels).dtype if simple else np.dtype(object)
    return _label_array(labels, dtype)


def _refuse_regression_target(cells: Cells) -> None:
    """Fractions are not classes; nor are very many whole numbers of which a good share occur only once."""
    if isinstance(cells, Plain) and cells.values.dtype.kind not in "iuf":
        return
    if isinstance(cells, Coded) and (cells.declared or not all(map(is_number, cells.values))):
        return
    distinct, counts = np.unique(_numbers(cells), return_counts=True)
    remedy = "Use a regressor; or, if these are classes, pass them as text or as a pandas categorical."
    if fractions := distinct[distinct != np.floor(distinct)][:4].tolist():
        raise ValueError(f"Unknown label type: continuous. y has values such as {examples(fractions)}. {remedy}")
    n_single = np.count_nonzero(counts == 1)
    if len(counts) > _MANY_CLASSES and n_single > len(counts) / 5:
        raise ValueError(
            f"y looks like a continuous regression target: {len(counts):,} different numbers in {counts.sum():,} "
            f"rows, {n_single:,} of them seen once. {remedy}"
        )


def _refuse_survival_target(y: Any) -> None:
    """Survival libraries hold (event, time) as a structured array. Its censored times are no outputs to average."""
    fields = y.dtype.names or () if isinstance(y, np.ndarray) else ()
    events = [name for name in fields if _EVENT.search(name) or np.isin(y[name], (0, 1)).all()]
    if 0 < len(events) < len(fields):
        raise ValueError(
            f"y is a structured array with the fields {examples(fields)}, like a survival target with the event "
            f"{events[0]!r}. jitree has no survival trees. If the fields are separate outputs, pass pd.DataFrame(y)."
        )


def group_codes(groups: Any, n_rows: int) -> np.ndarray | None:
    """A number for each row, the same for those with the same label."""
    if groups is None:
        return None
    labels = as_array(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has shape {labels.shape}, but needs one label for each of the {n_rows} rows.")
    codes = pd.factorize(labels.ravel())[0]
    if (codes < 0).any():
        raise ValueError(
            f"groups has no label at row {codes.argmin()}. Give such rows a group, each its own if need be."
        )
    return codes


def row_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """A checked float64 copy of the weights."""
    if sample_weight is None:
        return None
    try:
        weights = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold a number for each row: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}: one weight for each row.")
    return _usable(weights, "sample_weight")


def training_weights(
    sample_weight: Any, class_weight: Any, target: Target, y: np.ndarray, balances_weights: bool = False
) -> np.ndarray | None:
    """Both kinds of weight together. "balanced" gives each class the same number of rows, or else the same weight."""
    weights = row_weights(sample_weight, len(y))
    if class_weight is None:
        return weights
    by_class = class_weights(class_weight, target, y, weights if balances_weights else None)
    return row_weights(by_class if weights is None else by_class * weights, len(y))


def _usable(weights: np.ndarray, source: str) -> np.ndarray:
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{source} must be finite and not negative, but gives row {row} the weight {weights[row]}.")
    if not weights.any():
        raise ValueError(f"{source} gives every row a weight of zero; at least one must be positive.")
    return weights


def class_weights(
    class_weight: Any, target: Target, y_codes: np.ndarray, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """Each row's class weight, multiplied over the outputs. The caller multiplies it by the row's own weight.

    `sample_weight` only decides what "balanced" balances: the classes' total weights, or without it their rows.
    """
    weights = np.ones(len(y_codes))
    if class_weight is None or target.classes is None:
        return weights
    per_output = class_weight if isinstance(class_weight, list) else [class_weight] * target.n_outputs
    if target.n_outputs > 1 and isinstance(class_weight, Mapping):
        raise ValueError("For multi-output, class_weight should be a list of dicts, or the string 'balanced'.")
    if len(per_output) != target.n_outputs:
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs. "
            f"Got {len(per_output)} for {target.n_outputs}."
        )
    for given, classes, codes in zip(per_output, target.classes, y_codes.T.astype(np.intp), strict=True):
        if isinstance(given, Mapping):
            by_class = _given_weights(given, classes)
        elif isinstance(given, str) and given == "balanced":
            totals = np.bincount(codes + 1, sample_weight, len(classes) + 1)[1:]
            by_class = np.divide(totals.mean(), totals, out=np.zeros(len(classes)), where=totals > 0)
        else:
            raise ValueError(f"class_weight must be 'balanced', a dict or a list of dicts; got {class_weight!r}.")
        weights *= np.append(by_class, 1.0)[codes]  # a validation row may have a class, -1, that training lacked
    _usable(weights if sample_weight is None else weights * (sample_weight > 0), "class_weight")
    return weights


def _given_weights(given: Mapping[Any, float], classes: np.ndarray) -> np.ndarray:
    """A class may be left out (weight 1), or a key match no class, but both together mean a misspelt key."""
    labels = list(map(native, classes))
    unweighted = [label for label in labels if label not in given]
    if unweighted and len(labels) - len(unweighted) != len(given):
        unknown = examples(key for key in given if key not in labels)
        raise ValueError(f"The classes, [{examples(unweighted, 10)}], are not in class_weight, which has {unknown}.")
    return np.array([given.get(label, 1.0) for label in labels], dtype=np.float64)
