"""The targets of a fit, checked and turned into an array of numbers."""

import sys
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from jitree.data.cells import Coded, Plain, as_coded, from_arrow, from_numpy, from_pandas
from jitree.data.censoring import LifeTable
from jitree.data.evidence import Evidence
from jitree.data.folding import LooseIndex
from jitree.data.limits import MAX_CLASSES, examples
from jitree.data.outputs import (
    as_labels,
    as_numbers,
    label_array,
    learn_classes,
    missing_cells,
    require_finite,
    strata_of,
)
from jitree.data.survival_targets import EVENT_NAME, TimeKind, read_survival
from jitree.data.table import as_array, open_frame
from jitree.data.values import DAMAGE, distinct_from_plain, from_plain, native, to_plain

_RARE_SHARE = 0.2  # Of two classes, one with less than this share of the rows is rare.
_AFFIRMATIVE = frozenset({"yes", "y", "true", "t", "1", "positive", "pos"})  # Each sorts after its opposite.


class Outputs(NamedTuple):
    """The columns of a user's y, read but not yet encoded."""

    cells: list[Plain | Coded]
    names: tuple[Hashable, ...] | None  # Their labels, if y has any.
    text_dtype: np.dtype | None  # y's dtype, if that is one of NumPy's for text.
    times: TimeKind | None = None  # This is set for a survival target, whose one output has `signed_times`.

    def missing_rows(self) -> np.ndarray:
        """Which rows have no target at all."""
        return reduce(np.logical_and, map(missing_cells, self.cells))

    def take(self, rows: np.ndarray) -> "Outputs":
        return self._replace(cells=[cells.take(rows) for cells in self.cells])

    def evidence(self, are_classes: bool) -> Evidence:
        if self.times:
            return Evidence(partial(_survival_strata, self.cells[0]), are_classes)
        return Evidence(partial(strata_of, self.cells[0], are_classes), are_classes)


def _survival_strata(cells: Any) -> np.ndarray:
    """Do as `strata_of`, by the rows' log-rank scores."""
    is_known = ~missing_cells(cells)
    scores = np.full(len(is_known), np.nan)
    scores[is_known] = LifeTable.of(cells.values[is_known]).log_rank_scores()
    return strata_of(Plain(scores), are_classes=False)


@dataclass(frozen=True, eq=False)
class Target:
    """The description of what a model predicts.

    Each column of y is an *output*. A class is encoded as its position among its output's sorted labels, which is
    called its code.
    """

    classes: tuple[np.ndarray, ...] | None  # The sorted labels of each output, or None for regression.
    n_outputs: int
    names: tuple[Hashable, ...] | None = None  # The labels of y's columns, if it had any.
    is_loose: bool = False  # Labels match whatever their case, outer spaces or Unicode form.
    # The code of each output's positive class, which means something only for two classes. It is None for regression,
    # and for a model whose training rows were never counted, such as an imported one.
    positives: tuple[int, ...] | None = None
    # For a survival target, whether its times are numbers or durations. Its one output is encoded as `signed_times`,
    # and what the model predicts is a risk.
    times: TimeKind | None = None

    @property
    def is_survival(self) -> bool:
        return self.times is not None

    @property
    def as_regression(self) -> "Target":
        """This description without any survival times, for trees that predict a plain number in their place."""
        return replace(self, times=None)

    @classmethod
    def learn(cls, y: Any, n_rows: int, classify: bool) -> tuple["Target", np.ndarray]:
        """Describe the training targets, and encode them as a new float64 array shaped (rows, outputs)."""
        outputs, names, text_dtype, times = read_outputs(y, n_rows, is_regression=not classify)
        if not classify:
            return cls(None, len(outputs), names, times=times), np.column_stack(
                [as_numbers(cells) for cells in outputs]
            )
        coded = [as_labels(cells) for cells in outputs]
        # The classes keep y's NumPy dtype, if it has one. Dates with a time zone have none.
        dtypes = [
            cells.values.dtype if isinstance(cells, Plain) and not cells.zone else text_dtype for cells in outputs
        ]
        classes = tuple(map(learn_classes, coded, dtypes))
        target = cls(classes, len(outputs), names, is_loose=True)
        codes = target._class_codes(coded)
        return target.with_positives(np.mean(codes == 0, axis=0)), codes

    def encode(self, y: Any, n_rows: int) -> np.ndarray:
        """Encode further targets as the training targets were. A label that training never saw becomes -1."""
        outputs, _, _, times = read_outputs(y, n_rows, is_survival=self.is_survival)
        if times != self.times:
            raise ValueError(f"y's times are {times}s, but the model was fitted on {self.times}s.")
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
            if self.is_loose and -1 in codes:
                codes = _loose_codes(cells.values, codes, code_of)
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

    def has_conventional_order(self, output: int = 0) -> bool:
        """Say whether the second label is positive by convention, as 1, True and "yes" are. Other text says nothing."""
        last_label = (self.classes or ())[output][-1]
        return not isinstance(last_label, str) or last_label.strip().casefold() in _AFFIRMATIVE

    def _positive_by_share(self, first_share: float, output: int) -> int:
        """Return the code of the rarer class or, if the order is conventional, the second unless the first is rare."""
        least_negative_share = _RARE_SHARE if self.has_conventional_order(output) else 0.5
        return 1 if first_share >= least_negative_share else 0

    def with_positives(self, first_shares: Iterable[float]) -> "Target":
        """Return this description with its positive classes, given the share of each output's first class."""
        positives = tuple(self._positive_by_share(share, output) for output, share in enumerate(first_shares))
        return replace(self, positives=positives)

    def positive_class(self, codes: np.ndarray | None = None, output: int = 0) -> int:
        """Return the code of a two-class output's positive class. If the fit left none, any rows' `codes` decide."""
        if self.positives:
            return self.positives[output]
        return 1 if codes is None else self._positive_by_share(float(np.mean(codes == 0)), output)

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
            "loose": self.is_loose,
            "positives": None if self.positives is None else list(self.positives),
            "times": self.times,
        }

    @classmethod
    def from_state(cls, state: Any) -> "Target":
        """Invert `to_state`. Raise ValueError if the state is damaged."""
        try:
            n_outputs = state["n_outputs"]
            classes = None if state["classes"] is None else tuple(map(_classes_from_state, state["classes"]))
            names = None if state["names"] is None else tuple(map(from_plain, state["names"]))
            positives = None if state.get("positives") is None else tuple(state["positives"])
            if any(type(code) is not int or code not in (0, 1) for code in positives or ()):
                raise ValueError("a positive class is out of range")
            if type(n_outputs) is not int or not 0 < n_outputs < 2**31:
                raise ValueError("the number of outputs is out of range")
            if any(part is not None and len(part) != n_outputs for part in (classes, names, positives)):
                raise ValueError("there is not one entry for each output")
            times = state.get("times")
            if times is not None and (times not in get_args(TimeKind) or classes is not None or n_outputs != 1):
                raise ValueError("the survival times do not fit the outputs")
        except DAMAGE as error:
            raise ValueError(f"The stored description of the target is damaged: {error!r}") from None
        return cls(classes, n_outputs, names, state.get("loose") is True, positives, times)


def _loose_codes(labels: list[Any], codes: list[Any], code_of: dict[Any, int]) -> list[Any]:
    """The codes, with those of -1 looked up again whatever their case and spaces. True is spelt as "True" for this."""

    def spelt(label: Any) -> Any:
        return str(label) if isinstance(label, bool) else label

    loosely = LooseIndex((spelt(label), code) for label, code in code_of.items())
    found = (loosely.find(spelt(label)) if code == -1 else code for label, code in zip(labels, codes, strict=True))
    return [-1 if code is None else code for code in found]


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


def read_outputs(y: Any, n_rows: int, is_regression: bool = False, is_survival: bool = False) -> Outputs:
    if isinstance(y, Outputs):
        return y
    if is_survival:
        return _read_survival_outputs(y, n_rows)
    if is_regression:
        _refuse_survival_target(y)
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
    return Outputs([cells if isinstance(cells, Plain) else as_coded(cells) for cells in outputs], names, text_dtype)


def _read_survival_outputs(y: Any, n_rows: int) -> Outputs:
    if isinstance(y, np.ndarray) and y.dtype.names:
        y = pd.DataFrame({name: as_array(y[name]) for name in y.dtype.names})
    columns = read_outputs(y, n_rows)
    encoded, times = read_survival(columns.cells, columns.names)
    return Outputs([Plain(encoded)], ("risk",), None, times)


def _refuse_survival_target(y: Any) -> None:
    """Refuse a structured array of (event, time), as survival libraries use. Censored times must not be averaged."""
    if not isinstance(y, np.ndarray) or not y.dtype.names:
        return
    fields = y.dtype.names
    events = [name for name in fields if EVENT_NAME.search(name) or np.isin(y[name], (0, 1)).all()]
    if 0 < len(events) < len(fields):
        raise ValueError(
            f"y is a structured array with the fields {examples(fields)}, like a survival target with the event "
            f"{events[0]!r}. Use RandomSurvivalForest; or, if the fields are separate outputs, pass pd.DataFrame(y)."
        )
