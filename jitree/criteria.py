"""The criteria: one record for each, which every layer reads in place of testing a name.

The arithmetic that the split search inlines is in `kernels/binary/criteria/formulas.py`. docs/internals.md says how to
add a criterion.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import xlogy

from jitree.kernels.binary.criteria import formulas

# What the estimators' `criterion` accepts. A test holds these equal to the records' names and aliases.
ClassCriterionName = Literal["gini", "entropy", "log_loss"]
RegressionCriterionName = Literal["squared_error", "absolute_error", "poisson", "friedman_mse"]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Named:
    name: str  # as model files store it
    aliases: tuple[str, ...] = ()
    centre: Literal["shares", "mean", "median"]  # what a node answers with
    formula: int  # its arithmetic in the kernels
    positive: bool = False  # answers must be above zero, so the loss depends on where zero is

    def __post_init__(self) -> None:
        if self.formula not in formulas.FORMULAS or (self.formula == formulas.MEDIANS) != (self.centre == "median"):
            raise ValueError(f"The kernels have no formula {self.formula} for {self.name!r}, about the {self.centre}.")

    @property
    def quadratic(self) -> bool:
        """Whether a split gains what squared error would, on the targets or on the classes' indicators."""
        return self.formula == formulas.SQUARES

    @property
    def classifies(self) -> bool:
        return self.centre == "shares"

    def check_targets(self, y: np.ndarray) -> None:
        """Refuse targets that the criterion cannot measure."""

    def __reduce__(self) -> tuple[Callable[[str], "Criterion"], tuple[str]]:
        return criterion_named, (self.name,)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassCriterion(_Named):
    centre: Literal["shares"] = "shares"
    impurity: Callable[[np.ndarray], np.ndarray]  # of shares shaped (nodes, outputs, classes), averaged over outputs


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionCriterion(_Named):
    centre: Literal["mean", "median"] = "mean"
    # The loss of a target about an answer. Terms linear in the target cancel about a mean, and may be left out.
    divergence: Callable[[np.ndarray, np.ndarray], np.ndarray]
    scale_power: int  # multiplying the targets by c multiplies the impurity by c to this power
    spread_name: str  # pictures and rules show a node's impurity under this name,
    spread: Callable[[np.ndarray], np.ndarray] = np.asarray  # and on this scale
    refusals: dict[str, Callable[[np.ndarray], np.bool_]] = field(default_factory=dict)  # message: its test of y

    def check_targets(self, y: np.ndarray) -> None:
        for message, applies in self.refusals.items():
            if applies(y):
                raise ValueError(message)


Criterion = ClassCriterion | RegressionCriterion

GINI = ClassCriterion(
    name="gini",
    formula=formulas.SQUARES,
    impurity=lambda p: np.maximum(1 - np.einsum("nok,nok->n", p, p) / p.shape[1], 0.0),
)
ENTROPY = ClassCriterion(
    name="entropy",
    aliases=("log_loss",),
    formula=formulas.LOGS,
    impurity=lambda p: np.abs(xlogy(p, p).sum(axis=(1, 2))) / (p.shape[1] * np.log(2)),
)
SQUARED_ERROR = RegressionCriterion(
    name="squared_error",
    aliases=("friedman_mse",),
    formula=formulas.SQUARES,
    divergence=lambda y, mean: (y - mean) ** 2,
    scale_power=2,
    spread_name="sd",
    spread=np.sqrt,
)
ABSOLUTE_ERROR = RegressionCriterion(
    name="absolute_error",
    centre="median",
    formula=formulas.MEDIANS,
    divergence=lambda y, median: np.abs(y - median),
    scale_power=1,
    spread_name="mean error",
)
POISSON = RegressionCriterion(
    name="poisson",
    formula=formulas.LOGS,
    divergence=lambda y, mean: xlogy(y, y / mean),
    scale_power=1,
    spread_name="deviance",
    spread=lambda impurity: 2 * impurity,
    positive=True,
    refusals={
        "Some value(s) of y are negative which is not allowed for Poisson regression.": lambda y: (y < 0).any(),
        "Sum of y is not positive which is necessary for Poisson regression.": lambda y: ~(y.sum() > 0),
    },
)

# A boosted tree's, which no estimator takes. Its leaves record no spread, so a node's is that of the steps under it.
STEP = replace(SQUARED_ERROR, name="step", aliases=(), spread_name="")

CRITERIA: dict[str, Criterion] = {
    name: criterion
    for criterion in (GINI, ENTROPY, SQUARED_ERROR, ABSOLUTE_ERROR, POISSON)
    for name in (criterion.name, *criterion.aliases)
}


def criterion_named(name: object) -> Criterion:
    if name == STEP.name:
        return STEP
    if not isinstance(name, str) or name not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(map(repr, CRITERIA))}; got {name!r}.")
    return CRITERIA[name]
