"""Parameters that trees and forests have in common, as dataclasses to inherit from, with their allowed values."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from sklearn.utils._param_validation import Hidden, Interval, RealNotInt, StrOptions


def at_least(lowest: int) -> Interval:
    return Interval(Integral, lowest, None, closed="left")


NOT_NEGATIVE = Interval(Real, 0.0, None, closed="left")
SHARE = Interval(RealNotInt, 0.0, 1.0, closed="right")

CLASS_CONSTRAINTS = {
    "criterion": [StrOptions({"gini", "entropy", "log_loss"})],
    "class_weight": [dict, list, StrOptions({"balanced"}), None],
}
REGRESSION_CONSTRAINTS = {
    "criterion": [StrOptions({"squared_error", "absolute_error", "poisson"}), Hidden(StrOptions({"friedman_mse"}))]
}


@dataclass(kw_only=True, eq=False, repr=False)
class SizeLimits:
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0


SIZE_CONSTRAINTS = {
    "max_depth": [at_least(1), None],
    "min_samples_split": [at_least(2), SHARE],
    "min_samples_leaf": [at_least(1), Interval(RealNotInt, 0.0, 1.0, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_features": [at_least(1), SHARE, StrOptions({"sqrt", "log2"}), None],
    "max_leaf_nodes": [at_least(2), None],
    "min_impurity_decrease": [NOT_NEGATIVE],
}


@dataclass(kw_only=True, eq=False, repr=False)
class CartOptions(SizeLimits):
    monotonic_cst: Any = None
    categorical_split: str = "subset"
    missing: str = "learned"
    max_bins: int | None = None


CART_CONSTRAINTS = SIZE_CONSTRAINTS | {
    "monotonic_cst": ["array-like", None],
    "categorical_split": [StrOptions({"subset", "one_vs_rest"})],
    "missing": [StrOptions({"learned", "surrogate"})],
    "max_bins": [at_least(2), None],
}
