"""The base of the single trees: `fit`, the choice of a pruning method, and the methods that read the tree.

Each family of trees (CART, ID3 and C4.5, oblique) supplies only `_learner`, which grows an unpruned tree.
"""

from abc import abstractmethod
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch

from jitree._cached import cached_property
from jitree._hints import ArrayLike, TableLike
from jitree._progress import notices
from jitree.data.suspicions import PRUNED_AWAY
from jitree.estimators.base import NOT_METADATA, Predictor
from jitree.estimators.parameters import ClassWeights, PruningOptions, parameters
from jitree.estimators.prediction import Classifier
from jitree.growing.limits import feature_count
from jitree.growing.pruning.complexity import by_alpha, by_best_subtree, by_cross_validation, weakest_links
from jitree.growing.pruning.error_based import by_estimated_errors
from jitree.growing.pruning.outcome import Pruned, empty_log
from jitree.growing.pruning.validation import by_validation, folds, hold_out
from jitree.growing.seeds import draw_seeds
from jitree.growing.training import Learner, Training
from jitree.metrics import Metric, metric_for
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.forgetting import without_unused_values
from jitree.model.many_classes import FEW_CLASSES
from jitree.model.notes import take_notes
from jitree.model.phrases import phrased_schema
from jitree.model.tree import Tree

VALIDATING = ("pre", "reduced_error", "cost_complexity")  # the pruning methods that judge a tree on validation rows
_LARGE_MAJORITY = 0.8  # If one class has this share of the weight, a useful tree may still name it for every row.


def _warn_if_pruned_away(pruned: Pruned, training: Training) -> None:
    """Warn if error-based pruning has left one leaf, because one class is the likeliest nearly everywhere."""
    shares = pruned.tree.value_at(0)[0]
    if pruned.tree.n_leaves == 1 < pruned.grown.n_leaves and shares.max() >= _LARGE_MAJORITY:
        labels = (training.target.classes or ())[0].tolist()
        PRUNED_AWAY.check("pruning='error_based'", [labels[shares.argmax()]])


class SingleTree(Predictor, PruningOptions):
    """One tree, which `fit` grows and then prunes."""

    pruning_curve_: pd.DataFrame
    pruning_measure_: str
    ccp_alpha_: float

    __metadata_request__fit = NOT_METADATA

    @cached_property
    def pruning_log_(self) -> pd.DataFrame:
        """One row for each decision of pruning; empty if there was none."""
        # A fit sets this attribute only if the log has rows, because even an empty frame would slow a small fit.
        self._fitted()  # This raises if there has been no fit.
        return empty_log()

    @abstractmethod
    def _learner(self, training: Training) -> Learner:
        """Return this family's learner, set up for the table."""

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.pruning == "error_based" and not self._classifies:
            raise ValueError("pruning='error_based' counts wrong classes, so it is for classifiers only.")
        if self.pruning == "error_based" and self.pruning_metric not in (None, "error"):
            raise ValueError(
                f"pruning='error_based' counts wrong classes; pruning_metric serves {', '.join(VALIDATING)}."
            )

    def _pruning_metric(self, training: Training) -> Metric:
        """Return the metric to prune by. The default is that of the other tools, with two exceptions."""
        name = self.pruning_metric
        if name is None and getattr(self, "criterion", None) == "absolute_error":
            name = "absolute_error"
        if name is None and self.pruning in VALIDATING and training.n_classes.max() > FEW_CLASSES:
            name = "error"  # A probability of every class at every node would dwarf the tree.
        return metric_for(name, training.target)

    def _read_validation(self, training: Training, X: Any, y: Any, sample_weight: Any) -> Training | None:
        if X is not None and self.pruning not in VALIDATING:
            raise ValueError(
                f"X_val and y_val are rows to prune by, but pruning={self.pruning!r} would not use them. Leave them "
                "out, or set pruning to 'cost_complexity', 'reduced_error' or 'pre'."
            )
        return super()._read_validation(training, X, y, sample_weight)

    def _grow_and_prune(self, training: Training, validation: Training | None, metric: Metric, seed: int) -> Pruned:
        """Grow a tree, and prune it by the method that `pruning` names."""

        def grow(rows: Training) -> FlatTree:
            return self._learner(rows).grow_one(seed)

        if self.pruning is None:
            return Pruned(grow(training))
        if self.pruning == "error_based":
            if training.y.shape[1] > 1:
                raise ValueError("pruning='error_based' does not support multiple outputs.")
            return by_estimated_errors(grow(training), training, float(self.confidence), self._uses_subtree_raising())
        if self.pruning == "cost_complexity" and validation is None:
            fold_trees = ((grow(kept), held) for kept, held in folds(training, self.cv, seed))
            return by_cross_validation(grow(training), fold_trees, metric)
        if validation is None:
            training, validation = hold_out(training, float(self.validation_fraction), seed)
        if self.pruning == "cost_complexity":
            return by_best_subtree(grow(training), validation, metric)
        return by_validation(grow(training), validation, metric, top_down=self.pruning == "pre")

    def _uses_subtree_raising(self) -> bool:
        """Say whether error-based pruning may put a node's heaviest branch in its place, as C4.5's does."""
        return False

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | float | None = None,
        check_input: bool = True,
        *,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | float | None = None,
    ) -> Self:
        """Grow the tree, prune it as ``pruning`` says, and then by ``ccp_alpha``.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Numbers, text, categories and dates, with or without missing values.
        y : array-like of shape (rows,) or (rows, outputs)
            The classes or numbers to predict.
        sample_weight : array-like of shape (rows,), optional
            A row with no weight takes no part.
        check_input : bool, default=True
            Accepted as in scikit-learn; input is always checked.
        X_val, y_val, sample_weight_val : as the first three, optional
            Rows to prune by, in place of ``validation_fraction`` and ``cv``. ``pruning`` must be a method that does so.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator stays as it was.
        """
        with notices(self.verbose):
            training = self._read(X, y, sample_weight)
            validation = self._read_validation(training, X_val, y_val, sample_weight_val)
            metric = self._pruning_metric(training)
            seed = int(draw_seeds(self.random_state, 1)[0])
            pruned = self._grow_and_prune(training, validation, metric, seed)
            if self.pruning == "error_based":
                _warn_if_pruned_away(pruned, training)

            if self.ccp_alpha:
                further = by_alpha(pruned.tree, float(self.ccp_alpha))
                # If `pruning` ran, its log and curve are the ones to keep.
                pruned = further if self.pruning is None else pruned._replace(tree=further.tree)

        schema = training.features.schema
        notes = take_notes([pruned.grown], schema, training.X, training.y, training.weights, None, self._n_threads)
        model = FittedModel.averaging(training.features, training.target, Ensemble([pruned.tree]), notes=notes)
        attributes = pruned.attributes(phrased_schema(training.features), notes)
        self._adopt(without_unused_values(model, training.X), **attributes)
        return self

    def cost_complexity_pruning_path(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | float | None = None
    ) -> Bunch:
        """Fit a copy, and find the values of ``ccp_alpha`` at which it loses each weakest link.

        Parameters
        ----------
        X, y, sample_weight : as in `fit`
            The training rows.

        Returns
        -------
        Bunch
            ``ccp_alphas``, ascending, and ``impurities``, the leaves' total after each.
        """
        without_alpha = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        (tree,) = without_alpha._fitted().trees
        with notices(self.verbose):
            path = weakest_links(tree)
        return Bunch(ccp_alphas=path.alpha, impurities=path.risk)

    @property
    def tree_(self) -> Tree:
        """The fitted tree as flat arrays."""
        return self._fitted().public_tree

    @property
    def max_features_(self) -> int:
        """The number of columns that ``max_features`` stands for."""
        return feature_count(self.max_features, self.tree_.n_features)

    def apply(self, X: TableLike, check_input: bool = True) -> np.ndarray:
        """The node at which each row ends. A row that a missing value shares out follows the heaviest branch.

        Parameters
        ----------
        X, check_input : as in `predict`
            The rows.

        Returns
        -------
        ndarray of shape (rows,)
            Positions in the arrays of ``tree_``.
        """
        model = self._fitted()
        return model.ends(model.encode(X))[:, 0]

    def decision_path(self, X: TableLike, check_input: bool = True) -> sparse.csr_matrix:
        """The nodes on each row's path.

        Parameters
        ----------
        X, check_input : as in `predict`
            The rows.

        Returns
        -------
        sparse matrix of shape (rows, nodes)
            1 where the row passes through the node.
        """
        model = self._fitted()
        end_nodes = model.ends(model.encode(X))[:, 0]
        return model.trees[0].paths_to(end_nodes)

    def get_depth(self) -> int:
        """The depth of the tree.

        Returns
        -------
        int
            The most tests on any path from the root.
        """
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The size of the tree.

        Returns
        -------
        int
            The number of leaves.
        """
        return self.tree_.n_leaves


@parameters
class _ClassOptions(PruningOptions):
    confidence: float = 0.25
    class_weight: ClassWeights | Literal["balanced"] = None


class ClassifierTree(Classifier, SingleTree, _ClassOptions):
    """A single classification tree."""
