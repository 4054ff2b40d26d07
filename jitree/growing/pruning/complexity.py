"""Cost-complexity pruning: the nested sequence of subtrees, and three ways to pick one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jitree.criteria import RegressionCriterion
from jitree.growing.pruning.outcome import Log, Pruned, PruningCurve
from jitree.growing.pruning.validation_loss import ValidationLoss, unit_for
from jitree.growing.training import Training
from jitree.kernels.pruning.validation import CLOSE
from jitree.kernels.pruning.weakest_link import NEVER, Links, find_weakest_links
from jitree.metrics import Metric
from jitree.model.flat_tree import FlatTree
from jitree.model.units import unscaled

_SAME = 1 + 1e-10  # alphas and losses in this ratio differ only by rounding


class PruningPath(NamedTuple):
    """One entry for each step. Step 0 is the whole tree, and each later one closes a node."""

    tree: FlatTree
    closed_at: np.ndarray  # by node
    unit: float
    node: np.ndarray
    scaled_alpha: np.ndarray  # this and the next are for the targets divided by `unit`
    scaled_risk: np.ndarray
    leaves: np.ndarray

    @property
    def alpha(self) -> np.ndarray:
        return unscaled(self.scaled_alpha, self.unit, _power(self.tree))

    @property
    def risk(self) -> np.ndarray:
        return unscaled(self.scaled_risk, self.unit, _power(self.tree))

    def step_for(self, alpha: np.ndarray | float) -> np.ndarray:
        """The smallest subtree that is best at this scaled alpha; as in scikit-learn, 0 prunes nothing."""
        return np.where(alpha > 0, np.searchsorted(self.scaled_alpha, alpha * _SAME, side="right") - 1, 0)

    def candidates(self) -> np.ndarray:
        """The steps that some alpha selects."""
        return np.unique(self.step_for(self.scaled_alpha))

    def losses(self, validation: ValidationLoss) -> np.ndarray:
        splits = np.flatnonzero(self.closed_at != NEVER)[::-1]
        order = splits[np.argsort(self.closed_at[splits], kind="stable")]
        by_step = np.bincount(self.closed_at[order], validation.decide(order, CLOSE), len(self.node))
        return np.maximum(validation.first_loss + np.cumsum(by_step), 0.0)

    def cut(self, step: int, measure: str, scores: np.ndarray, std_error: np.ndarray | None = None) -> Pruned:
        shown = np.union1d(self.candidates(), step)
        spread = None if std_error is None else std_error[shown]
        return Pruned(
            self.tree.pruned(self.closed_at <= step)[0],
            Log(self.tree, self.node[1:], scores[:-1], scores[1:], np.arange(1, len(scores)) <= step),
            PruningCurve(
                measure, self.leaves[shown], scores[shown], int(np.sum(shown < step)), self.alpha[shown], spread
            ),
        )


def _power(tree: FlatTree) -> int:
    return tree.criterion.scale_power if isinstance(tree.criterion, RegressionCriterion) else 1


def weakest_links(tree: FlatTree, unit: float | None = None) -> PruningPath:
    unit = unit or tree.unit
    size = tree.node_count
    scaled = tree.in_unit(unit)
    weight = scaled.weighted_n_node_samples
    links = Links.with_room(
        {"nodes": size},
        parent=tree.parents().astype(np.int32),
        first_child=tree.splits.link,
        n_children=tree.splits.child_counts(),
        risk=weight / weight[0] * scaled.impurity,
        closed_at=np.full(size, NEVER, np.int32),
    )
    find_weakest_links(links)
    steps = (part[: links.n_steps] for part in (links.step_node, links.step_alpha, links.step_risk, links.step_leaves))
    return PruningPath(tree, links.closed_at, unit, *steps)


def by_alpha(tree: FlatTree, alpha: float) -> Pruned:
    path = weakest_links(tree)
    scaled = float(alpha) / path.unit / path.unit ** (_power(tree) - 1)
    return path.cut(int(path.step_for(scaled)), "impurity", path.risk)


def _smallest_within(path: PruningPath, losses: np.ndarray, std_error: np.ndarray) -> int:
    """The last candidate whose loss is within one standard error of the least."""
    steps = path.candidates()
    best = steps[losses[steps].argmin()]
    return int(steps[losses[steps] <= (losses[best] + std_error[best]) * _SAME].max())


def by_best_subtree(tree: FlatTree, rows: Training, metric: Metric) -> Pruned:
    path = weakest_links(tree)
    validation = ValidationLoss(tree, rows, metric, unit_for(tree, rows))
    losses = path.losses(validation)
    return path.cut(_smallest_within(path, losses, np.zeros_like(losses)), validation.measure, validation.score(losses))


def by_cross_validation(tree: FlatTree, folds: Iterable[tuple[FlatTree, Training]], metric: Metric) -> Pruned:
    """Each subtree is judged by the folds' trees, pruned at the geometric mean of the range of alphas that picks it."""
    path = weakest_links(tree)
    alpha = path.scaled_alpha
    unit = path.unit
    lowest = alpha[path.step_for(alpha)]
    following = np.append(alpha, np.inf)[np.searchsorted(alpha, lowest * _SAME, side="right")]
    with np.errstate(invalid="ignore"):
        typical = np.where(lowest > 0, np.sqrt(lowest) * np.sqrt(following), 0.0)
    typical[-1] = np.inf
    weight_unit = np.ldexp(1.0, np.frexp(tree.leaves.weight.max())[1] - 1)  # a power of two, so no digit changes
    moments = []
    weights = []
    for grown, rows in folds:
        own_path = weakest_links(grown, unit)
        validation = ValidationLoss(grown, rows, metric, unit)
        losses = squares = own_path.losses(validation)
        if not metric.classifies or (grown.n_outputs > 1 and not metric.needs_probabilities):  # else 0 or 1, or unused
            squares = own_path.losses(ValidationLoss(grown, rows, metric, unit, power=2))
        given = (np.ones(rows.n_rows) if rows.weights is None else rows.weights) / weight_unit
        weights.append(validation.weights * (given.sum() / validation.weights.sum()) if metric.balances else given)
        moments.append(np.array([losses, squares])[:, own_path.step_for(typical)])
    every = np.concatenate(weights)
    mean, square = sum(own.sum() * each for own, each in zip(weights, moments, strict=True)) / every.sum()
    std_error = np.sqrt(np.maximum(square - mean**2, 0.0) * np.sum((every / every.sum()) ** 2))
    if metric.needs_probabilities:  # rows' losses differ mostly by their class, which says nothing about the tree
        std_error = np.std([losses for losses, _ in moments], axis=0) / np.sqrt(max(len(moments) - 1, 1))
    # Probabilities' losses have a clear least, and even one standard error above it the ranking is much worse.
    step = _smallest_within(path, mean, std_error * (not metric.needs_probabilities))
    return path.cut(step, validation.measure, validation.score(mean), validation.unscaled(std_error))
