"""A batch of trees: the rounds that are grown between two visits to the blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jitree.growing.boosting.plan import Plan

_MOST_TREES = 32  # A batch has at least one round, however many trees that is.
# The most that its learning rates add up to. The further the trees follow one sample, the more they follow its noise.
_LONGEST_DISTANCE = 1.25


@dataclass(frozen=True, eq=False)
class TreeBatch:
    """Some whole rounds. Their tests read the lines of a block's bins."""

    nodes: np.ndarray  # of `FINISHED_NODE`: the trees, end to end
    starts: np.ndarray  # where each tree starts, and then where the last one ends
    trees_per_round: int
    values: np.ndarray | None = None  # shaped (margins of one tree, nodes); None until all the rows have set them

    def __sizeof__(self) -> int:
        return self.nodes.nbytes + (0 if self.values is None else self.values.nbytes)

    @property
    def n_rounds(self) -> int:
        return (len(self.starts) - 1) // self.trees_per_round

    def rounds(self) -> Iterator[tuple[slice, "TreeBatch"]]:
        """Yield where each round's nodes are, and a batch of only their shapes."""
        for first_tree in range(0, len(self.starts) - 1, self.trees_per_round):
            starts = self.starts[first_tree : first_tree + self.trees_per_round + 1]
            own = slice(starts[0], starts[-1])
            yield own, replace(self, nodes=self.nodes[own], starts=starts - starts[0], values=None)


def rates_by_batch(plan: Plan, trees_per_round: int) -> Iterator[np.ndarray]:
    """Yield the learning rates of each batch's rounds."""
    rates = plan.learning_rates()
    while len(rates):
        distances = np.cumsum(rates[: _MOST_TREES // trees_per_round])
        n_rounds = max(int(np.count_nonzero(distances <= _LONGEST_DISTANCE)), 1)
        yield rates[:n_rounds]
        rates = rates[n_rounds:]
