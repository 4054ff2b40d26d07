"""Matplotlib charts of fitted models. Each draws on `ax`, or on a new figure, and returns the axes."""

from jitree._extras import extra

with extra("plot"):
    import matplotlib  # noqa: F401

from jitree.plot.dependence import partial_dependence
from jitree.plot.effects import explanation, importance
from jitree.plot.regions import decision_regions
from jitree.plot.size_curves import oob_curve, pruning_curve
from jitree.plot.survival_curves import survival
from jitree.plot.trees import tree

__all__ = [
    "decision_regions",
    "explanation",
    "importance",
    "oob_curve",
    "partial_dependence",
    "pruning_curve",
    "survival",
    "tree",
]
