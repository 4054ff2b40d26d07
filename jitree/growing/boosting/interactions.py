"""Interaction constraints: from the user's sets of columns to the binned features that may share a path of a tree."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jitree.data.features import FeatureMap
from jitree.kernels.boosting.interactions import allow_by_count, allow_by_sets
from jitree.kernels.boosting.state import Interactions
from jitree.kernels.runtime.compile import Routine

# The sets of inputs, one of which must hold all that a path tests; or else the most inputs on a path, 1 or 2.
InteractionConstraint = Sequence[Collection[int]] | int


class PathRule(NamedTuple):
    """A constraint as the kernels apply it."""

    routine: Routine
    interactions: Interactions


def may_interact(constraint: InteractionConstraint | None, first: int, second: int) -> bool:
    """Return whether one path may test both of these inputs."""
    if constraint is None or isinstance(constraint, int):
        return constraint != 1
    are_unlisted = not any(first in own or second in own for own in constraint)
    return are_unlisted or any(first in own and second in own for own in constraint)


def _sources(features: FeatureMap) -> np.ndarray:
    """Each feature's two inputs, or its one input twice."""
    if features.is_identity:
        return np.repeat(np.arange(features.n_features), 2).reshape(-1, 2)
    assert all(len(feature.sources) <= 2 for feature in features)
    return np.array([(feature.sources[0], feature.sources[-1]) for feature in features])


def _membership(sets: Sequence[Collection[int]], n_inputs: int) -> sparse.csr_array:
    """Return a matrix of (inputs, sets). The inputs that no set lists are one more set, and the last row is in none."""
    listed = [np.fromiter(own, np.intp) for own in sets]
    listed.append(np.setdiff1d(np.arange(n_inputs), np.concatenate([np.empty(0, np.intp), *listed])))
    inputs = np.concatenate(listed)
    set_indices = np.repeat(np.arange(len(listed)), list(map(len, listed)))
    return sparse.csr_array((np.ones(len(inputs), bool), (inputs, set_indices)), (n_inputs + 1, len(listed)))


def path_rule(constraint: InteractionConstraint, features: FeatureMap, columns: np.ndarray) -> PathRule:
    """Restate a constraint for the binned features that come from these `columns` of features, where -1 is padding.

    A feature that has two inputs counts as a test of both.
    """
    sources = np.where(columns[:, None] >= 0, _sources(features)[columns], -1)
    if isinstance(constraint, int):
        return PathRule(allow_by_count, Interactions(max_inputs=constraint, sources=sources.astype(np.int32)))
    membership = _membership(constraint, features.inputs.n_columns)
    by_feature = membership[sources[:, 0]].multiply(membership[sources[:, 1]]).tocsr().sorted_indices()
    by_set = by_feature.tocsc()
    interactions = Interactions(
        set_starts=by_set.indptr.astype(np.int32),
        set_features=by_set.indices.astype(np.int32),
        feature_starts=by_feature.indptr.astype(np.int32),
        feature_sets=by_feature.indices.astype(np.int32),
    )
    return PathRule(allow_by_sets, interactions)
