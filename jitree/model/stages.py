"""Output stages: all that follows the sum of the leaves, as data.

    forest          Divide(n_trees), Argmax
    boosted trees   Divide(1), Offset(base scores), Softmax, Argmax
    calibrated      Divide(1), Offset(base scores), Calibrators, Threshold(t)
    quantiles       Divide(1), Offset(base scores), Levels
    isolation       Divide(n_trees), AnomalyScore(n_samples), Below(offset)

The leading *linear* stages make the sums into margins. *Links* then make those into the model's values, and a
*decision* names a class. Margins and values are shaped (rows, outputs, numbers for each output).

Each stage applies itself here. SQL, ONNX and files each have one table from a stage's type to its code, and refuse a
stage that is not in it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitree._cached import cached_property
from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring import links
from jitree.losses import Link


class ValueStage:
    """A stage from numbers to numbers. It may write over its input."""

    input_scale: str | None = None  # what its input is called; SHAP values are on the scale of the first link's
    keeps_order = True  # whether the largest of a row's numbers stays the largest

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        raise NotImplementedError

    def apply_to_row(self, values: np.ndarray) -> np.ndarray:
        """The same for one row, with the least overhead."""
        return self.apply(values)


class Decision:
    """The last stage, which gives a code for each row and output."""

    def apply(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def apply_to_row(self, values: np.ndarray) -> Any:
        """The code for one row of one output, with the least overhead."""
        return self.apply(values)[0, 0]


Stage = ValueStage | Decision


@dataclass(frozen=True)
class Divide(ValueStage):
    """Multiplying by a reciprocal instead would change the last bit, and with it the class of a tied row."""

    divisor: int

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        return np.divide(values, self.divisor, out=values)


@dataclass(frozen=True)
class Offset(ValueStage):
    """Add each margin's base score."""

    base_scores: tuple[float, ...]

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        return np.add(values, self.base_scores, out=values)


def _exponentiated(margins: np.ndarray, width: int, n_threads: int) -> np.ndarray:
    values = np.empty((len(margins), 1, width))
    job = links.InverseLinkJob(margins=margins, n_margins=margins.shape[-1], width=width, values=values)
    n_tasks = math.ceil(len(margins) / links.ROWS_PER_TASK)
    launch(links.exponentiate, job, range(n_tasks), n_threads)
    return values


@dataclass(frozen=True)
class Exp(ValueStage):
    """The inverse of the log link."""

    input_scale = "log"

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        return _exponentiated(values, 1, n_threads)


@dataclass(frozen=True)
class Softmax(ValueStage):
    """Probabilities in proportion to exp(margin). A lone margin is the second class's, and the first class's is 0."""

    input_scale = "log-odds"

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        return _exponentiated(values, max(values.shape[-1], 2), n_threads)


@dataclass(frozen=True)
class Logistic(ValueStage):
    """The inverse of the logit link, for a regressor that predicts a share."""

    input_scale = "log-odds"

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        return np.ascontiguousarray(_exponentiated(values, 2, n_threads)[:, :, 1:])


@dataclass(frozen=True)
class Levels(ValueStage):
    """Make each margin an output, which is one of a list of quantiles. Sorting keeps those from crossing."""

    sorts: bool = True  # An imported model's may cross, as in its own library.

    def order(self, margins: np.ndarray) -> np.ndarray:
        """Return which of a row's margins each output is."""
        if self.sorts:
            return margins.argsort(axis=2, kind="stable")
        return np.broadcast_to(np.arange(margins.shape[2]), margins.shape)

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        if self.sorts:
            values.sort(axis=2)
        return values.reshape(len(values), values.shape[2], 1)


@dataclass(frozen=True)
class LogOdds(ValueStage):
    """The second class's margin less the first's, for calibrating an imported model that has one for each."""

    keeps_order = False

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        return np.diff(values)


def average_path_length(n_rows: Any) -> np.ndarray:
    """The mean depth at which random cuts isolate one of n rows: 2 (ln(n - 1) + γ) - 2 (n - 1) / n, for n above 2."""
    n = np.asarray(n_rows, np.float64)
    safe = np.maximum(n, 3.0)
    length = 2 * (np.log(safe - 1) + np.euler_gamma) - 2 * (safe - 1) / safe
    # Rounding keeps the last bit of one platform's logarithm out of the trees.
    return np.where(n > 2, length.round(12), np.where(n > 1, 1.0, 0.0))


@dataclass(frozen=True)
class AnomalyScore(ValueStage):
    """An isolation forest's score, -2^(-path length / average path length): from -1, for the oddest row, to 0."""

    n_samples: int  # the rows that each tree grew on
    input_scale = "path length"

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        average = average_path_length(self.n_samples)
        return -np.exp2(-values / average) if average else np.full(values.shape, -0.5)


@dataclass(frozen=True)
class Argmax(Decision):
    """Name the class with the highest probability, or probability times cost. The first wins a tie."""

    costs: tuple[float, ...] | None = None  # of missing each class

    @cached_property
    def _costs(self) -> np.ndarray:
        return np.array(self.costs)

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (values if self.costs is None else values * self._costs).argmax(axis=2)

    def apply_to_row(self, values: np.ndarray) -> Any:
        return (values if self.costs is None else values * self._costs).argmax()


@dataclass(frozen=True)
class Threshold(Decision):
    """Name the positive one of two classes from this probability of it on."""

    threshold: float
    positive: int = 1  # its code

    def apply(self, values: np.ndarray) -> np.ndarray:
        return np.where(values[:, :, self.positive] >= self.threshold, self.positive, 1 - self.positive)

    def apply_to_row(self, values: np.ndarray) -> int:
        return self.positive if values.item(self.positive) >= self.threshold else 1 - self.positive


@dataclass(frozen=True)
class Below(Decision):
    """Call a row an outlier, with code 0, if its score is below the offset; otherwise its code is 1."""

    offset: float

    def apply(self, values: np.ndarray) -> np.ndarray:
        return np.where(values[:, :, 0] < self.offset, 0, 1)


ARGMAX = Argmax()
_INVERSE_LINKS: dict[Link, tuple[Stage, ...]] = {
    "identity": (),
    "exp": (Exp(),),
    "logistic": (Logistic(),),
    "softmax": (Softmax(), ARGMAX),
}


def applied(stages: Iterable[ValueStage], values: np.ndarray, n_threads: int = 1) -> np.ndarray:
    for stage in stages:
        values = stage.apply(values, n_threads)
    return values


class OutputStages:
    """A model's stages in order. The first is always a `Divide`, which the scorers do while the sums are in cache."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = tuple(stages)
        first, *others = self.stages
        last = self.stages[-1]
        self.decision = last if isinstance(last, Decision) else None
        if self.decision:
            others.pop()
        self.after_division = tuple(stage for stage in others if isinstance(stage, ValueStage))
        if not isinstance(first, Divide) or len(self.after_division) < len(others):
            raise ValueError("the output stages are out of order")
        self.divisor = first.divisor
        n_offsets = int(bool(others) and isinstance(others[0], Offset))
        self.linear: tuple[ValueStage, ...] = (first, *self.after_division[:n_offsets])
        self.links = self.after_division[n_offsets:]
        self.has_levels = self.find(Levels) is not None

    @classmethod
    def mean_of(cls, n_trees: int, classifies: bool) -> "OutputStages":
        """The stages of a forest, or of a single tree."""
        return cls([Divide(n_trees), ARGMAX] if classifies else [Divide(n_trees)])

    @classmethod
    def boosted(cls, base_scores: Iterable[float], link: Link, divisor: int = 1) -> "OutputStages":
        return cls([Divide(divisor), Offset(tuple(map(float, base_scores))), *_INVERSE_LINKS[link]])

    @classmethod
    def isolating(cls, n_trees: int, n_samples: int, offset: float) -> "OutputStages":
        return cls([Divide(n_trees), AnomalyScore(n_samples), Below(offset)])

    def find(self, kind: type[Any]) -> Any:
        """The stage of that type, or None."""
        return next((stage for stage in self.stages if isinstance(stage, kind)), None)

    @property
    def names_largest_margin(self) -> bool:
        """Whether the class can be told from the margins alone."""
        return self.decision == ARGMAX and all(stage.keeps_order for stage in self.links)

    def with_links(self, *stages: ValueStage) -> "OutputStages":
        decisions = [self.decision] if self.decision else []
        return OutputStages([*self.linear, *stages, *decisions])

    def shifted(self, shifts: Sequence[float]) -> "OutputStages":
        """Return the stages with these amounts added to the base scores."""
        divide, offset, *others = self.stages
        assert isinstance(offset, Offset)
        return OutputStages([divide, Offset(tuple(np.add(offset.base_scores, shifts).tolist())), *others])

    def with_decision(self, decision: Decision) -> "OutputStages":
        return OutputStages([*self.linear, *self.links, decision])

    def finish_row(self, quotients: np.ndarray) -> np.ndarray:
        """One row's values, from its divided sums."""
        for stage in self.after_division:
            quotients = stage.apply_to_row(quotients)
        return quotients


def code_for(stage: Stage, table: dict[type, Any], language: str) -> Any:
    """The entry for this stage in an exporter's table."""
    if type(stage) not in table:
        raise ValueError(f"{language} cannot express the model's output stage {type(stage).__name__}.")
    return table[type(stage)]
