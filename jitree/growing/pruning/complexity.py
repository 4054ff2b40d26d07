"""Cost-complexity pruning, as in CART.

A subtree costs risk + alpha * leaves, and as alpha rises, the cheapest subtrees form a nested sequence. One of them is
picked by a given alpha, by its loss on validation rows, or by cross-validation.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jitree.criteria import RegressionCriterion
from jitree.growing.pruning.outcome import Pruned, PruningCurve, PruningLog
from jitree.growing.pruning.validation_loss import ValidationLoss, unit_for
from jitree.growing.training import Training
from jitree.kernels.pruning.validation import CLOSE
from jitree.kernels.pruning.weakest_link import NEVER, WeakestLinks, find_weakest_links
from jitree.metrics import Metric
from jitree.model.flat_tree import FlatTree
from jitree.model.units import unscaled

_TIE_RATIO = 1 + 1e-10  # Two alphas, or two losses, within this ratio differ only by rounding.


class PruningPath(NamedTuple):
    """The nested subtrees. Step 0 is the whole tree, and each later step closes one split."""

    tree: FlatTree
    closed_at: np.ndarray  # for each split, the step at which it or an ancestor is closed; NEVER for a leaf
    unit: float  # "Scaled" figures are for the targets divided by this, which keeps extreme ones within float64.
    # These have an element for each step.
    node: np.ndarray  # the split that it closes
    scaled_alpha: np.ndarray
    scaled_risk: np.ndarray
    leaves: np.ndarray

    @property
    def alpha(self) -> np.ndarray:
        return unscaled(self.scaled_alpha, self.unit, _impurity_power(self.tree))

    @property
    def risk(self) -> np.ndarray:
        return unscaled(self.scaled_risk, self.unit, _impurity_power(self.tree))

    def step_for(self, scaled_alpha: np.ndarray | float) -> np.ndarray:
        """Return the step of the smallest subtree that is best at each alpha. As in scikit-learn, 0 prunes nothing."""
        last_step = np.searchsorted(self.scaled_alpha, scaled_alpha * _TIE_RATIO, side="right") - 1
        return np.where(scaled_alpha > 0, last_step, 0)

    def candidates(self) -> np.ndarray:
        """Return the steps that some alpha selects. Of several steps with the same alpha, that is only the last."""
        return np.unique(self.step_for(self.scaled_alpha))

    def losses(self, validation: ValidationLoss) -> np.ndarray:
        """Return the validation loss after each step. This closes every split in `validation`."""
        children_first = np.flatnonzero(self.closed_at != NEVER)[::-1]
        order = children_first[np.argsort(self.closed_at[children_first], kind="stable")]
        change_by_step = np.bincount(self.closed_at[order], validation.decide(order, CLOSE), len(self.node))
        return np.maximum(validation.first_loss + np.cumsum(change_by_step), 0.0)

    def pruned_at(self, step: int, measure: str, scores: np.ndarray, std_error: np.ndarray | None = None) -> Pruned:
        """Return the subtree after this step. `scores` and `std_error` have an element for each step."""
        tree, _ = self.tree.pruned(self.closed_at <= step)
        is_taken = np.arange(1, len(scores)) <= step
        log = PruningLog(self.tree, self.node[1:], before=scores[:-1], after=scores[1:], pruned=is_taken)
        shown = np.union1d(self.candidates(), step)
        curve = PruningCurve(
            measure,
            leaves=self.leaves[shown],
            score=scores[shown],
            chosen=int(np.sum(shown < step)),
            alpha=self.alpha[shown],
            std_error=None if std_error is None else std_error[shown],
        )
        return Pruned(tree, log, curve)


def _impurity_power(tree: FlatTree) -> int:
    """Return the power of the targets' scale by which the tree's impurities grow, such as 2 for squared error."""
    return tree.criterion.scale_power if isinstance(tree.criterion, RegressionCriterion) else 1


def weakest_links(tree: FlatTree, unit: float | None = None) -> PruningPath:
    """Return the tree's cost-complexity path, computed for its targets divided by `unit` (by default, its own)."""
    unit = unit or tree.unit
    scaled = tree.in_unit(unit)
    weight = scaled.weighted_n_node_samples
    links = WeakestLinks.with_scratch(
        {"nodes": tree.node_count},
        parent=tree.parents().astype(np.int32),
        first_child=tree.splits.link,
        n_children=tree.splits.child_counts(),
        risk=weight / weight[0] * scaled.impurity,
        closed_at=np.full(tree.node_count, NEVER, np.int32),
    )
    find_weakest_links(links)
    n_steps = links.n_steps
    return PruningPath(
        tree,
        links.closed_at,
        unit,
        node=links.step_node[:n_steps],
        scaled_alpha=links.step_alpha[:n_steps],
        scaled_risk=links.step_risk[:n_steps],
        leaves=links.step_leaves[:n_steps],
    )


def by_alpha(tree: FlatTree, alpha: float) -> Pruned:
    """Prune to the smallest subtree that is best at this `ccp_alpha`."""
    path = weakest_links(tree)
    scaled_alpha = float(alpha) / path.unit / path.unit ** (_impurity_power(tree) - 1)  # unit ** 2 could overflow.
    return path.pruned_at(int(path.step_for(scaled_alpha)), "impurity", path.risk)


def _smallest_within(path: PruningPath, losses: np.ndarray, std_error: np.ndarray | None = None) -> int:
    """Return the last candidate step whose loss is the least or, given `std_error`, within one of that."""
    steps = path.candidates()
    best = steps[losses[steps].argmin()]
    limit = losses[best] if std_error is None else losses[best] + std_error[best]
    return int(steps[losses[steps] <= limit * _TIE_RATIO].max())


def by_best_subtree(tree: FlatTree, rows: Training, metric: Metric) -> Pruned:
    """Prune to the subtree on the path that does best on these validation rows, and the smallest on a tie."""
    path = weakest_links(tree)
    validation = ValidationLoss(tree, rows, metric, unit_for(tree, rows))
    losses = path.losses(validation)
    return path.pruned_at(_smallest_within(path, losses), validation.measure, validation.score(losses))


def _typical_alphas(path: PruningPath) -> np.ndarray:
    """Return, for each step, the geometric mean of the range of scaled alphas that its own alpha falls in."""
    alpha = path.scaled_alpha
    low = alpha[path.step_for(alpha)]
    high = np.append(alpha, np.inf)[np.searchsorted(alpha, low * _TIE_RATIO, side="right")]
    with np.errstate(invalid="ignore"):
        typical = np.where(low > 0, np.sqrt(low) * np.sqrt(high), 0.0)
    typical[-1] = np.inf  # The last step leaves only the root, so the folds' trees must too.
    return typical


def _loss_moments(path: PruningPath, validation: ValidationLoss, rows: Training, metric: Metric) -> np.ndarray:
    """Return a fold's mean loss and mean squared loss after each step of its path, shaped (2, steps)."""
    losses = path.losses(validation)
    loss_is_0_or_1 = metric.classifies and path.tree.n_outputs == 1
    if loss_is_0_or_1 or metric.needs_probabilities:  # A metric of probabilities makes no use of the squares.
        return np.array([losses, losses])
    squares = path.losses(ValidationLoss(path.tree, rows, metric, path.unit, power=2))
    return np.array([losses, squares])


def _pooled_weights(validation: ValidationLoss, rows: Training, metric: Metric, weight_unit: float) -> np.ndarray:
    """Return the weights of a fold's validation rows, on a scale that all the folds share."""
    weights = (np.ones(rows.n_rows) if rows.weights is None else rows.weights) / weight_unit
    if metric.balances_classes:
        return validation.weights * (weights.sum() / validation.weights.sum())
    return weights


def _mean_and_error(
    moments: list[np.ndarray], weights: list[np.ndarray], metric: Metric
) -> tuple[np.ndarray, np.ndarray]:
    """Pool the folds' `_loss_moments`. Return each step's mean loss, and the standard error of that mean."""
    all_weights = np.concatenate(weights)
    totals = sum(fold_weights.sum() * fold for fold_weights, fold in zip(weights, moments, strict=True))
    mean, mean_square = totals / all_weights.sum()
    if metric.needs_probabilities:
        # The rows' losses differ mostly by their class, which says nothing about the tree, so compare the folds.
        fold_losses = [losses for losses, _ in moments]
        return mean, np.std(fold_losses, axis=0) / np.sqrt(max(len(moments) - 1, 1))
    variance = np.maximum(mean_square - mean**2, 0.0)
    return mean, np.sqrt(variance * np.sum((all_weights / all_weights.sum()) ** 2))


def by_cross_validation(tree: FlatTree, folds: Iterable[tuple[FlatTree, Training]], metric: Metric) -> Pruned:
    """Prune by cross-validation, with the one-standard-error rule. Each fold is a tree and its validation rows.

    A subtree is judged by the folds' trees, pruned at the geometric mean of the range of alphas that selects it.
    """
    path = weakest_links(tree)
    alphas = _typical_alphas(path)
    # This is a power of two near the heaviest leaf's weight. Dividing by it changes no digit, and keeps sums in range.
    weight_unit = np.ldexp(1.0, np.frexp(tree.leaves.weight.max())[1] - 1)
    moments = []
    weights = []
    for fold_tree, rows in folds:
        fold_path = weakest_links(fold_tree, path.unit)
        validation = ValidationLoss(fold_tree, rows, metric, path.unit)
        moments.append(_loss_moments(fold_path, validation, rows, metric)[:, fold_path.step_for(alphas)])
        weights.append(_pooled_weights(validation, rows, metric, weight_unit))
    mean, std_error = _mean_and_error(moments, weights, metric)
    # A loss of probabilities has a clear minimum, and even one standard error above it the tree ranks rows much worse.
    step = _smallest_within(path, mean, None if metric.needs_probabilities else std_error)
    return path.pruned_at(step, validation.measure, validation.score(mean), validation.unscaled(std_error))
