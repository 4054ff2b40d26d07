"""The split criteria. Each has one record, whose fields the rest of jitree reads instead of comparing names.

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
class _BaseCriterion:
    name: str  # as model files store it
    aliases: tuple[str, ...] = ()  # other names that `criterion` accepts
    centre: Literal["shares", "mean", "median"]  # what a node predicts: its class shares, or this of its targets
    formula: int  # which branch of the kernels' formulas scores a split
    positive: bool = False  # Predictions must be above zero, so the targets cannot be shifted by a constant.

    def __post_init__(self) -> None:
        suits_centre = (self.formula == formulas.MEDIANS) == (self.centre == "median")
        if self.formula not in formulas.FORMULAS or not suits_centre:
            raise ValueError(f"The kernels have no formula {self.formula} for {self.name!r}, about the {self.centre}.")

    @property
    def quadratic(self) -> bool:
        """Whether a split gains what squared error would, on the targets or (for Gini) on the one-hot classes."""
        return self.formula == formulas.SQUARES

    @property
    def classifies(self) -> bool:
        return self.centre == "shares"

    def check_targets(self, y: np.ndarray) -> None:
        """Refuse targets that the criterion cannot measure."""

    def __reduce__(self) -> tuple[Callable[[str], "Criterion"], tuple[str]]:
        """Pickle by name, since the fields hold lambdas and records are compared by identity."""
        return criterion_named, (self.name,)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassCriterion(_BaseCriterion):
    centre: Literal["shares"] = "shares"
    # Each node's impurity, averaged over the outputs, from class shares shaped (nodes, outputs, classes).
    impurity: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionCriterion(_BaseCriterion):
    centre: Literal["mean", "median"] = "mean"
    # The loss of a target, given a prediction. Terms in (target - mean) sum to zero in a node, so may be left out.
    divergence: Callable[[np.ndarray, np.ndarray], np.ndarray]
    scale_power: int  # Multiplying the targets by c multiplies the impurity by c to this power.
    spread_name: str  # the label under which pictures and rules show a node's spread
    spread: Callable[[np.ndarray], np.ndarray] = np.asarray  # converts an impurity to that spread
    # Error messages, each with a test that is true of the targets that it refuses.
    refusals: dict[str, Callable[[np.ndarray], np.bool_]] = field(default_factory=dict)

    def check_targets(self, y: np.ndarray) -> None:
        for message, applies in self.refusals.items():
            if applies(y):
                raise ValueError(message)


Criterion = ClassCriterion | RegressionCriterion


def _gini(shares: np.ndarray) -> np.ndarray:
    """Return 1 - sum(p²) for each node, averaged over the outputs."""
    n_outputs = shares.shape[1]
    sum_of_squares = np.einsum("nok,nok->n", shares, shares)
    return np.maximum(1 - sum_of_squares / n_outputs, 0.0)  # Rounding could otherwise make it negative.


def _entropy(shares: np.ndarray) -> np.ndarray:
    """Return -sum(p log2 p) for each node, averaged over the outputs."""
    n_outputs = shares.shape[1]
    nats = np.abs(xlogy(shares, shares).sum(axis=(1, 2)))  # Unlike negation, abs never gives -0.0.
    return nats / (n_outputs * np.log(2))


GINI = ClassCriterion(name="gini", formula=formulas.SQUARES, impurity=_gini)
ENTROPY = ClassCriterion(name="entropy", aliases=("log_loss",), formula=formulas.LOGS, impurity=_entropy)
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

# The criterion of a boosted tree, which no estimator takes as a parameter. Such a tree's leaves record no impurity, so
# a node's impurity is the variance of the steps in the leaves below it.
STEP = replace(SQUARED_ERROR, name="step", aliases=(), spread_name="")

# The criteria that estimators take, by name and by alias.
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
