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
from jitree.model.fitted import Estimator, FittedModel, fitted_tree

Snipped = TypeVar("Snipped", bound=Estimator)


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
    twin: Any = copy(model)
    taken = fitted_tree(twin, "snip")
    given = list(nodes) if isinstance(nodes, Iterable) else [nodes]
    tree = taken.trees[0]
    is_node = [
        isinstance(node, Integral) and not isinstance(node, bool) and 0 <= node < tree.node_count for node in given
    ]
    if not all(is_node):
        wrong = examples(node for node, is_right in zip(given, is_node, strict=True) if not is_right)
        raise ValueError(f"nodes must be numbers from 0 to {tree.node_count - 1:,}; got {wrong}.")
    tree = tree.pruned(np.isin(np.arange(tree.node_count), given))[0]
    snipped = FittedModel.averaging(taken.features, taken.target, Ensemble([tree]), notes=taken.notes)  # uncalibrated
    return adopt(twin, snipped, **Pruned(tree).attributes(taken.features.schema, taken.notes))
