"""ID3 and C4.5: a branch for each category, and rows shared out among the branches where a value is missing."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from jitree.estimators.base import Classifier
from jitree.estimators.parameters import CLASS_CONSTRAINTS, NOT_NEGATIVE, SIZE_CONSTRAINTS, CartOptions
from jitree.estimators.tree_base import SingleTree
from jitree.growing.multiway.learner import grow_multiway
from jitree.growing.training import Training
from jitree.model.flat_tree import FlatTree

_LIMITS = ("max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf", "max_features")


@dataclass(kw_only=True, eq=False, repr=False)
class _Multiway(Classifier, SingleTree):
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    class_weight: Any = None
    confidence: float = 0.25

    _algorithm: ClassVar[str]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SingleTree._parameter_constraints,
        **{name: SIZE_CONSTRAINTS[name] for name in _LIMITS},
        "class_weight": CLASS_CONSTRAINTS["class_weight"],
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags

    def _grow(self, training: Training, seed: int) -> FlatTree:
        return grow_multiway(self._algorithm, vars(self), training, np.array([seed]))[0]


@dataclass(kw_only=True, eq=False, repr=False)
class ID3Classifier(_Multiway):
    """Quinlan's ID3: the test with the highest information gain, and a branch for each category.

    Numbers are cut at midpoints, and a row with a value missing goes down every branch with part of its weight.

    min_gain : float
        A node whose best test gains fewer bits than this is a leaf.
    min_samples_leaf : int or float
        The fewest rows in any branch that has rows at all.

    The other parameters are those of `DecisionTreeClassifier`.
    """

    min_gain: float = 0.0

    _algorithm: ClassVar[str] = "id3"
    _parameter_constraints: ClassVar[dict[str, Any]] = _Multiway._parameter_constraints | {"min_gain": [NOT_NEGATIVE]}


@dataclass(kw_only=True, eq=False, repr=False)
class C45Classifier(_Multiway):
    """Quinlan's C4.5, release 8: gain ratio, fractional missing values and error-based pruning.

    confidence : float
        For error-based pruning; lower prunes more.
    min_samples_leaf : int or float
        A test needs two branches that weigh at least this many cases. A weight counts cases, unless the weights
        average under 1; then they are scaled up to that.
    subtree_raising : bool
        Let error-based pruning put a node's heaviest branch in its place.
    average_gain : bool
        Choose only among the tests with at least the average gain. If False, take the highest ratio outright.
    variant : "release8" or "textbook"
        The textbook form cuts numbers at midpoints, with no penalty, and does not collapse subtrees as it grows.

    The other parameters are those of `DecisionTreeClassifier`.
    """

    min_samples_leaf: int | float = 2
    subtree_raising: bool = True
    average_gain: bool = True
    pruning: str | None = "error_based"
    variant: str = "release8"

    _algorithm: ClassVar[str] = "c45"
    _parameter_constraints: ClassVar[dict[str, Any]] = _Multiway._parameter_constraints | {
        "subtree_raising": ["boolean"],
        "average_gain": ["boolean"],
        "variant": [StrOptions({"release8", "textbook"})],
    }


FAMILIES: dict[str, type[SingleTree]] = {"id3": ID3Classifier, "c45": C45Classifier}


def refuse_cart_options(forest: Any) -> None:
    """Refuse the parameters that a forest of ID3 or C4.5 trees would have to ignore."""
    for option in fields(CartOptions):
        value = getattr(forest, option.name)
        if option.name not in _LIMITS and (value is not None if option.default is None else value != option.default):
            raise ValueError(f"{option.name}={value!r} is not supported with algorithm={forest.algorithm!r}.")
