"""The estimators' parameters, in groups to inherit from. A parameter's type, default and range are each written once.

A signature lists the groups from the last base class to the first, so an estimator names its most important one last.
What each parameter means is in tools/parameters.toml, from which the estimators' docstrings are written.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, TypeVar, dataclass_transform, get_args, get_origin

from sklearn.utils._param_validation import HasMethods, Hidden, Interval, RealNotInt, StrOptions

from jitree._hints import ArrayLike, Seed
from jitree.criteria import ClassCriterionName, RegressionCriterionName
from jitree.losses import CustomLoss
from jitree.metrics import PruningMetricName

Group = TypeVar("Group")
MaxFeatures = int | float | Literal["sqrt", "log2"] | None
ClassWeights = dict[Any, Any] | list[dict[Any, Any]] | None
Pruning = Literal["pre", "reduced_error", "cost_complexity", "error_based"] | None


def _at_least(lowest: int) -> Interval:
    return Interval(Integral, lowest, None, closed="left")


_NOT_NEGATIVE = Interval(Real, 0.0, None, closed="left")
_POSITIVE = Interval(Real, 0.0, None, closed="neither")
_BETWEEN_0_AND_1 = Interval(Real, 0.0, 1.0, closed="neither")
_SHARE = Interval(RealNotInt, 0.0, 1.0, closed="right")  # a float in (0, 1]; an int would be a count

# What each parameter takes besides the strings, booleans and None that its annotation allows. The entries are in the
# form of scikit-learn's parameter constraints, and a value must meet any one of them.
_RANGES: dict[str, list[Any]] = {
    # The size of a tree.
    "max_depth": [_at_least(1)],
    "max_leaf_nodes": [_at_least(2)],
    "min_samples_split": [_at_least(2), _SHARE],
    "min_samples_leaf": [_at_least(1), Interval(RealNotInt, 0.0, 1.0, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "min_impurity_decrease": [_NOT_NEGATIVE],
    "min_gain": [_NOT_NEGATIVE],
    # The search for a split.
    "max_features": [_at_least(1), _SHARE],
    "max_bins": [_at_least(2)],
    "lookahead": [_at_least(1), "array-like"],
    "monotonic_cst": ["array-like", Mapping],
    "interaction_cst": [list, tuple, set],
    "max_terms": [Interval(Integral, 2, 1000, closed="both")],
    "n_projections": [_at_least(1)],
    "regularization": [Interval(Real, 1e-12, 1e12, closed="both")],
    # Pruning.
    "ccp_alpha": [_NOT_NEGATIVE],
    "validation_fraction": [_BETWEEN_0_AND_1],
    "cv": [_at_least(2), HasMethods(["split", "get_n_splits"]), list],
    "confidence": [Interval(Real, 0.0, 0.5, closed="right")],
    # Ensembles.
    "n_estimators": [_at_least(1)],
    "max_samples": [_at_least(1), Interval(RealNotInt, 0.0, None, closed="neither")],
    "oob_score": [callable],
    "learning_rate": [_POSITIVE],
    "l2_regularization": [_NOT_NEGATIVE],
    "loss": [callable, Hidden(StrOptions({CustomLoss.name}))],  # A stored model has that name for its function.
    "quantile": [_BETWEEN_0_AND_1, "array-like"],
    "delta": [_POSITIVE],
    "category_pairs": [list, tuple],
    "kept_columns": ["array-like"],
    "offset": [str, Integral, tuple],
    "power": [Interval(Real, 1.0, 2.0, closed="both")],
    "contamination": [Interval(Real, 0.0, 0.5, closed="right")],
    "max_iter": [_at_least(1)],
    # Common to most estimators.
    "class_weight": [dict, list],
    "categorical_features": ["array-like"],
    "column_types": [Mapping],
    "random_state": ["random_state"],
    "n_jobs": [Interval(Integral, None, -1, closed="right"), _at_least(1)],
    "verbose": ["verbose"],
}


def _constraints_from_hint(hint: Any) -> list[Any]:
    """Return scikit-learn's constraints for the strings, booleans and None that a type annotation allows."""
    if get_origin(hint) is Literal:
        return [StrOptions(set(get_args(hint)))]
    if hint is bool:
        return ["boolean"]
    if hint is type(None):
        return [None]
    constraints = []
    for part in get_args(hint):
        if not isinstance(part, list):  # A list is the argument types of a `Callable`.
            constraints += _constraints_from_hint(part)
    return constraints


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def parameters(group: type[Group]) -> type[Group]:
    """Make the class's annotations its keyword parameters, and tell scikit-learn what each allows."""
    as_dataclass: Any = dataclass(kw_only=True, eq=False, repr=False)(group)
    as_dataclass._parameter_constraints = {
        parameter.name: _RANGES.get(parameter.name, []) + _constraints_from_hint(parameter.type)
        for parameter in fields(as_dataclass)
    }
    return group


@parameters
class ClassLoss:
    criterion: ClassCriterionName = "gini"


@parameters
class RegressionLoss:
    criterion: RegressionCriterionName = "squared_error"


@parameters
class SizeOptions:
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: MaxFeatures = None


@parameters
class BinaryOptions(SizeOptions):
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0


@parameters
class CartOptions(BinaryOptions):
    categorical_split: Literal["subset", "one_vs_rest", "discounted"] = "subset"
    missing: Literal["learned", "surrogate"] = "learned"
    monotonic_cst: ArrayLike | Mapping[Any, int] | None = None
    max_bins: int | None = None


@parameters
class PruningOptions:
    pruning: Pruning = None
    pruning_metric: PruningMetricName | None = None
    ccp_alpha: float = 0.0
    validation_fraction: float = 0.25
    cv: int | Any = 10


@parameters
class BaggingOptions:
    n_estimators: int = field(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: int | float | None = None
    replace: bool = True
    oob_score: bool | Callable[..., Any] = False
    feature_sampling: Literal["node", "tree"] = "node"
    ccp_alpha: float = 0.0
    warm_start: bool = False


@parameters
class CommonOptions:
    categorical_features: Literal["from_dtype", "all"] | ArrayLike | None = "from_dtype"
    column_types: Mapping[Any, str] | None = None
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int | None = None
