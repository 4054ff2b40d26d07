"""The inputs that stay the same for a whole tree: its targets and its limits. The table is a `CodedTable`."""

from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct


class Targets(Struct):
    y: F64  # (rows, outputs)
    n_outputs: int
    n_classes: int  # the most that any output has; 0 for regression
    # These three are copied from the criterion's record: see jitree/criteria.py.
    formula: int
    quadratic: bool
    positive: bool


class GrowthLimits(Struct):
    max_depth: int
    max_leaves: int  # 0 unless growth is best-first (leaf-wise)
    min_split: int  # the fewest rows that a node needs to be split
    min_leaf: int  # the fewest rows in a leaf
    min_weight_fraction: float  # `min_weight_fraction_leaf`
    min_decrease: float  # `min_impurity_decrease`
    min_weight_leaf: float  # `min_weight_fraction` times the weight of the tree's sample
    min_gain: float  # `min_decrease` times the weight of the tree's sample
    monotonic: I32  # each column's direction: 1, -1 or 0; empty without constraints
    one_vs_rest: bool  # a categorical split sets one category against the rest
    discount_subsets: bool  # a subset's gain is reduced for its number of categories: see `ordered.discount`
    stable_ties: bool  # categories with equal means keep the order of their codes
    favours_light: bool  # unseen values take the lighter side: see `best_split.unseen_go_left`


@inline
def direction_of(limits: GrowthLimits, column: int) -> int:
    """Return 1 if the prediction may only rise with the column, -1 if it may only fall, and otherwise 0."""
    return limits.monotonic[column] if len(limits.monotonic) else 0
