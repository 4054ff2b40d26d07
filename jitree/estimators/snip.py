"""`snip`: pruning a tree by hand."""

from collections.abc import Iterable
from copy import copy
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from jitree.data.limits import examples
from jitree.estimators.base import adopt
from jitree.growing.pruning.outcome import Pruned
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel, ModelLike, fitted_tree
from jitree.model.forgetting import without_unused_values
from jitree.model.wrappers import opened, with_estimator

Snipped = TypeVar("Snipped", bound=ModelLike)


def snip(model: Snipped, nodes: int | Iterable[int]) -> Snipped:
    """A copy of a single tree in which these nodes are leaves.

    Parameters
    ----------
    model : a fitted jitree tree
        It is left as it is.
    nodes : int or list of int
        Their numbers, as ``export_svg(model, node_ids=True)`` shows them.

    Returns
    -------
    estimator
        Of the same class, with its nodes numbered afresh. A new leaf answers with what its training rows say. Any
        calibration and account of pruning were the old tree's, and are dropped.

    Examples
    --------
    >>> import jitree
    >>> tree = jitree.ID3Classifier().fit(*jitree.datasets.load("play_tennis"))
    >>> tree.get_n_leaves(), jitree.snip(tree, [2]).get_n_leaves()
    (5, 4)
    """
    estimator = copy(opened(model).estimator)
    fitted = fitted_tree(estimator, "snip")
    tree = fitted.trees[0]
    chosen = _checked_nodes(nodes, tree.node_count)
    becomes_leaf = np.isin(np.arange(tree.node_count), chosen)
    tree = tree.pruned(becomes_leaf)[0]
    # Building a new model, rather than replacing the old one's tree, drops any calibration.
    snipped = FittedModel.averaging(fitted.features, fitted.target, Ensemble([tree]), notes=fitted.notes)
    adopt(estimator, without_unused_values(snipped), **Pruned(tree).attributes(fitted.features.schema, fitted.notes))
    return with_estimator(model, estimator)


def _checked_nodes(nodes: int | Iterable[int], n_nodes: int) -> list[int]:
    """Return the nodes as a list, after checking that each is the number of one of the tree's nodes."""

    def is_node(node: Any) -> bool:
        return isinstance(node, Integral) and not isinstance(node, bool) and 0 <= int(node) < n_nodes

    given = list(nodes) if isinstance(nodes, Iterable) else [nodes]
    wrong = [node for node in given if not is_node(node)]
    if wrong:
        raise ValueError(f"nodes must be numbers from 0 to {n_nodes - 1:,}; got {examples(wrong)}.")
    return given
