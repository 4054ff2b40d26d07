"""The other inputs of a fit: targets, groups and weights. Each is checked and turned into an array of numbers."""

import re
import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data.cells import Cells, Coded, Plain, as_coded, from_arrow, from_numpy, from_pandas
from jitree.data.limits import MAX_CLASSES, examples
from jitree.data.outputs import as_labels, as_numbers, label_array, learn_classes, require_finite
from jitree.data.table import as_array, open_frame
from jitree.data.values import DAMAGE, distinct_from_plain, from_plain, native, to_plain

_EVENT_FIELD = re.compile("event|status|cens", re.I)  # The usual names of a survival target's event indicator.
_RARE_SHARE = 0.2  # Of two classes, one with less than this share of the rows is rare.


@dataclass(frozen=True, eq=False)
class Target:
    """The description of what a model predicts.

    Each column of y is an *output*. A class is encoded as its position among its output's sorted labels, which is
    called its code.
    """

    classes: tuple[np.ndarray, ...] | None  # The sorted labels of each output, or None for regression.
    n_outputs: int
    names: tuple[Hashable, ...] | None = None  # The labels of y's columns, if it had any.

    @classmethod
    def learn(cls, y: Any, n_rows: int, classify: bool) -> tuple["Target", np.ndarray]:
        """Describe the training targets, and encode them as a new float64 array shaped (rows, outputs)."""
        outputs, names, text_dtype = read_outputs(y, n_rows)
        if not classify:
            _refuse_survival_target(y)
            return cls(None, len(outputs), names), np.column_stack([as_numbers(cells) for cells in outputs])
        coded = [as_labels(cells) for cells in outputs]
        # The classes keep y's NumPy dtype, if it has one. Dates with a time zone have none.
        dtypes = [
            cells.values.dtype if isinstance(cells, Plain) and not cells.zone else text_dtype for cells in outputs
        ]
        classes = tuple(map(learn_classes, coded, dtypes))
        target = cls(classes, len(outputs), names)
        return target, target._class_codes(coded)

    def encode(self, y: Any, n_rows: int) -> np.ndarray:
        """Encode further targets as the training targets were. A label that training never saw becomes -1."""
        outputs, _, _ = read_outputs(y, n_rows)
        if len(outputs) != self.n_outputs:
            raise ValueError(f"y has {len(outputs)} outputs, but the model has {self.n_outputs}.")
        if self.classes is None:
            return np.column_stack([as_numbers(cells) for cells in outputs])
        return self._class_codes([as_coded(cells) for cells in outputs])

    def _class_codes(self, outputs: list[Coded]) -> np.ndarray:
        encoded = []
        for classes, cells in zip(self.classes or (), outputs, strict=True):
            code_of = {native(label): code for code, label in enumerate(classes)}
            codes = [np.nan if pd.isna(label) is True else code_of.get(label, -1) for label in cells.values]
            encoded.append(require_finite(cells.to_rows(codes)))
        return np.column_stack(encoded)

    @property
    def n_classes(self) -> np.ndarray:
        """The number of classes of each output. A regression output counts as having one."""
        if not self.classes:
            return np.array([1] * self.n_outputs, np.intp)
        return np.array([len(labels) for labels in self.classes], np.intp)

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """Turn class codes shaped (rows, outputs) into labels. With one output, the result is 1-D."""
        outputs = [classes[output_codes] for classes, output_codes in zip(self.classes or (), codes.T, strict=True)]
        return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)

    def positive_class(self, y: np.ndarray, output: int = 0) -> int:
        """Return the code of a two-class output's positive class, given the rows' codes.

        By convention it is the second class, unless the first is rare. The order of text labels says nothing, so
        there it is the rarer class.
        """
        first_label = (self.classes or ())[output][0]
        min_negative_share = 0.5 if isinstance(first_label, str) else _RARE_SHARE
        first_share = np.mean(y == 0)
        return 1 if first_share >= min_negative_share else 0

    def predictions(self, values: np.ndarray) -> np.ndarray:
        """Reshape values of shape (rows, outputs, 1) as a regressor's `predict` returns them."""
        return values[:, 0, 0] if values.shape[1] == 1 else values[:, :, 0]

    def probabilities(self, values: np.ndarray) -> Any:
        """Reshape values of shape (rows, outputs, most classes) as `predict_proba` returns them."""
        outputs = [values[:, output, : len(labels)] for output, labels in enumerate(self.classes or ())]
        return outputs[0] if len(outputs) == 1 else outputs

    def to_state(self) -> dict[str, Any]:
        """Return the description as data that JSON can hold."""
        return {
            "classes": None if self.classes is None else list(map(_classes_to_state, self.classes)),
            "n_outputs": self.n_outputs,
            "names": None if self.names is None else list(map(to_plain, self.names)),
        }

    @classmethod
    def from_state(cls, state: Any) -> "Target":
        """Invert `to_state`. Raise ValueError if the state is damaged."""
        try:
            n_outputs = state["n_outputs"]
            classes = None if state["classes"] is None else tuple(map(_classes_from_state, state["classes"]))
            names = None if state["names"] is None else tuple(map(from_plain, state["names"]))
            if type(n_outputs) is not int or not 0 < n_outputs < 2**31:
                raise ValueError("the number of outputs is out of range")
            if any(part is not None and len(part) != n_outputs for part in (classes, names)):
                raise ValueError("there is not one entry for each output")
        except DAMAGE as error:
            raise ValueError(f"The stored description of the target is damaged: {error!r}") from None
        return cls(classes, n_outputs, names)


def _classes_to_state(labels: np.ndarray) -> dict[str, Any]:
    # A text dtype is stored without its width, so that a damaged file cannot ask for a huge array.
    dtype = labels.dtype.kind if labels.dtype.kind in "OUS" else labels.dtype.name
    return {"dtype": dtype, "labels": list(map(to_plain, labels))}


def _classes_from_state(state: dict[str, Any]) -> np.ndarray:
    labels = distinct_from_plain(state["labels"])
    if state["dtype"] not in ("O", "U", "S") and np.dtype(str(state["dtype"])).kind not in "biufmM":
        raise ValueError("the labels have an unknown dtype")
    array = label_array(list(labels), np.dtype(state["dtype"]))
    if not 0 < len(labels) <= MAX_CLASSES or tuple(map(native, array)) != labels:
        raise ValueError("the labels do not fit their dtype")
    return array


def read_outputs(y: Any, n_rows: int) -> tuple[list[Cells], tuple[Hashable, ...] | None, np.dtype | None]:
    """Return y's columns, their labels if it has any, and y's dtype if that is one of NumPy's for text."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("A sparse y is not supported; pass y.toarray().")

    names = None
    text_dtype = None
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
        text_dtype = array.dtype if array.dtype.kind in "US" else None
        outputs = [from_numpy(column, "y") for column in np.atleast_2d(array.T)]

    if length != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {n_rows} rows and y has {length}.")
    if not outputs:
        raise ValueError("y has no columns.")
    return outputs, names, text_dtype


def _refuse_survival_target(y: Any) -> None:
    """Refuse a structured array of (event, time), as survival libraries use. Censored times must not be averaged."""
    if not isinstance(y, np.ndarray) or not y.dtype.names:
        return
    fields = y.dtype.names
    events = [name for name in fields if _EVENT_FIELD.search(name) or np.isin(y[name], (0, 1)).all()]
    if 0 < len(events) < len(fields):
        raise ValueError(
            f"y is a structured array with the fields {examples(fields)}, like a survival target with the event "
            f"{events[0]!r}. jitree has no survival trees. If the fields are separate outputs, pass pd.DataFrame(y)."
        )


def group_codes(groups: Any, n_rows: int) -> np.ndarray | None:
    """Number the groups from 0, and return each row's number."""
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
    """Return a checked float64 copy of `sample_weight`. A single number applies to every row."""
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
    return _checked_weights(weights, "sample_weight")


def training_weights(
    sample_weight: Any, class_weight: Any, target: Target, y: np.ndarray, balances_weights: bool = False
) -> np.ndarray | None:
    """Return each row's sample weight times its class weight, or None if neither is given.

    "balanced" evens out the classes' numbers of rows or, with `balances_weights`, their total sample weights.
    """
    weights = row_weights(sample_weight, len(y))
    if class_weight is None:
        return weights
    from_classes = class_weights(class_weight, target, y, weights if balances_weights else None)
    combined = from_classes if weights is None else from_classes * weights
    return row_weights(combined, len(y))


def class_weights(
    class_weight: Any, target: Target, y_codes: np.ndarray, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's class weight, multiplied over the outputs. The caller multiplies it by the sample weight.

    `sample_weight` only decides what "balanced" balances: the classes' total weights or, without it, their rows.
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
            by_class = _weights_from_dict(given, classes)
        elif isinstance(given, str) and given == "balanced":
            # Each class weighs (mean of the totals) / (its total). Adding 1 puts the code -1 in a bin that is dropped.
            totals = np.bincount(codes + 1, sample_weight, len(classes) + 1)[1:]
            by_class = np.divide(totals.mean(), totals, out=np.zeros(len(classes)), where=totals > 0)
        else:
            raise ValueError(f"class_weight must be 'balanced', a dict or a list of dicts; got {class_weight!r}.")
        # A validation row may have a class that training lacked. Its code, -1, selects the appended weight of 1.
        weights *= np.append(by_class, 1.0)[codes]
    _checked_weights(weights if sample_weight is None else weights * (sample_weight > 0), "class_weight")
    return weights


def _weights_from_dict(given: Mapping[Any, float], classes: np.ndarray) -> np.ndarray:
    """Return the weight of each class. A class that the dict leaves out weighs 1.

    A key may also match no class. But both together suggest a misspelt key, and are refused.
    """
    labels = list(map(native, classes))
    unweighted = [label for label in labels if label not in given]
    n_matched_keys = len(labels) - len(unweighted)
    if unweighted and n_matched_keys != len(given):
        unknown = examples(key for key in given if key not in labels)
        raise ValueError(f"The classes, [{examples(unweighted, 10)}], are not in class_weight, which has {unknown}.")
    return np.array([given.get(label, 1.0) for label in labels], dtype=np.float64)


def _checked_weights(weights: np.ndarray, source: str) -> np.ndarray:
    """Return the weights if all are finite, none is negative and one is positive. `source` names the argument."""
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{source} must be finite and not negative, but gives row {row} the weight {weights[row]}.")
    if not weights.any():
        raise ValueError(f"{source} gives every row a weight of zero; at least one must be positive.")
    return weights
