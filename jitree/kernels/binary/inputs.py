"""What holds for a whole tree: its targets and its limits. The table is a `table.code_layout.CodedTable`."""

from jitree.kernels.runtime.compile import inline
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct


class Targets(Struct):
    y: F64  # (rows, outputs)
    n_outputs: int
    n_classes: int  # the most of any output; 0 for regression
    formula: int  # these three are the criterion's: see jitree/criteria.py
    quadratic: bool
    positive: bool


class GrowthLimits(Struct):
    max_depth: int
    max_leaves: int  # 0 unless growth is best first
    min_split: int
    min_leaf: int
    min_weight_fraction: float
    min_decrease: float
    min_weight_leaf: float  # those two, times the weight of the tree's sample
    min_gain: float
    monotonic: I32  # empty without constraints
    one_vs_rest: bool
    discount_subsets: bool  # see `ordered.discount`
    stable_ties: bool  # categories with equal means keep the order of their codes
    favours_light: bool  # see `best_split.strangers_go_left`


@inline
def direction_of(limits: GrowthLimits, column: int) -> int:
    """1 or -1 if the answer may only rise or only fall with the column, else 0."""
    return limits.monotonic[column] if len(limits.monotonic) else 0
