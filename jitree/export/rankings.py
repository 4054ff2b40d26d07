"""Finds the orders of a column's categories in which many of a model's sets are cuts.

Boosted trees put a column's categories in a few orders, and cut those again and again. An export that listed each set
would grow with the trees times the categories. So it stores each category's rank once, and tests `rank <= last`.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from jitree.kernels.tree import nodes
from jitree.model.fitted import FittedModel

Codes = tuple[int, ...]  # The categories that a test sends left.

_RANK_COST = 5  # A category's rank takes about as much room as this many codes in lists.
_RANKINGS_PER_MARGIN = 4  # No more are tried for a feature, since each set is compared with every one.


class CategoryOrder(NamedTuple):
    feature: int
    ranks: np.ndarray  # by code


class Cut(NamedTuple):
    """The categories whose rank is at most `last` go to one side, and the others to the other."""

    ranking: int  # Its position in `Rankings.orders`.
    last: int
    low_side: int  # Where the low ranks go: 0 is left, and 1 is right.


class Rankings:
    """`cuts` has the sets that an export should write as cuts, by their feature and codes.

    Every set of a feature in `required` is among them, whether or not that saves room.
    """

    def __init__(self, model: FittedModel, required: Collection[int] = ()) -> None:
        self.orders: list[CategoryOrder] = []
        self.cuts: dict[tuple[int, Codes], Cut] = {}
        for feature, uses in _uses_of_sets(model, required).items():
            n_codes = model.features.schema.columns[feature].n_codes
            most = len(uses) if feature in required else _RANKINGS_PER_MARGIN * model.ensemble.shape[1]
            for chain in _chains(uses, n_codes, most):
                listed = sum(uses[codes] * _shorter_list(codes, n_codes) for codes in chain.low_sides)
                if feature in required or listed > _RANK_COST * n_codes:
                    self._add(feature, chain)

    def _add(self, feature: int, chain: "_Chain") -> None:
        for codes, side in chain.low_sides.items():
            last = chain.ranks[chain.goes_to(codes, side)].max(initial=-1)
            self.cuts[feature, codes] = Cut(len(self.orders), int(last), side)
        self.orders.append(CategoryOrder(feature, chain.ranks))


class _Chain:
    """Sets that are all cuts of one order. Categories that none of them parts have the same rank."""

    def __init__(self, n_codes: int) -> None:
        self.ranks = np.zeros(n_codes, np.int64)
        self.low_sides: dict[Codes, int] = {}

    def goes_to(self, codes: Codes, side: int) -> np.ndarray:
        """Return which categories a set sends to this side."""
        mask = np.full(len(self.ranks), side == 1)
        mask[list(codes)] = side == 0
        return mask

    def try_to_add(self, codes: Codes) -> bool:
        """Add a set, and part the categories of one rank if need be. Return False if it is no cut of this order."""
        goes_left = self.goes_to(codes, 0)
        for side, is_low in enumerate([goes_left, ~goes_left]):
            if self.ranks[is_low].max(initial=0) <= self.ranks[~is_low].min(initial=len(self.ranks)):
                self.ranks = np.unique(2 * self.ranks + ~is_low, return_inverse=True)[1]
                self.low_sides[codes] = side
                return True
        return False


def _uses_of_sets(model: FittedModel, required: Collection[int]) -> dict[int, Counter[Codes]]:
    """Return how often each set is tested, by feature. Only boosted trees repeat an order, so others are skipped."""
    uses: dict[int, Counter[Codes]] = {}
    for tree in model.trees if model.has_margins or required else ():
        splits = tree.splits
        is_wanted = model.has_margins | np.isin(splits.feature, list(required))
        for node in np.flatnonzero(is_wanted & (splits.rule & nodes.KIND == nodes.SUBSET)).tolist():
            test = splits.test(node)
            uses.setdefault(test.column, Counter())[test.categories] += tree.n_outputs  # SQL repeats a tree for each.
    return uses


def _shorter_list(codes: Codes, n_codes: int) -> int:
    return min(len(codes), n_codes - len(codes))


def _chains(sets: Collection[Codes], n_codes: int, most: int) -> list[_Chain]:
    """Put each set in the first chain that takes it. Even splits come first, since they fit no order by chance."""
    chains: list[_Chain] = []
    for codes in sorted(sets, key=lambda codes: -_shorter_list(codes, n_codes)):
        if not any(chain.try_to_add(codes) for chain in chains) and len(chains) < most:
            chains.append(_Chain(n_codes))
            chains[-1].try_to_add(codes)
    return chains
