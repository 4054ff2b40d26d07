"""Interaction constraints: which features a node may test, given those that are tested on the path to it.

Each routine writes its answer to `drawn_features(job, which)`, and the grower then draws among those features.
"""

from jitree.kernels.boosting.state import BoostingJob, Interactions, drawn_features
from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.table.matrix import first_at_least


@inline
def _parent_of_searched(job: BoostingJob, which: int) -> int:
    tree = job.tree
    return tree.nodes[tree.derived_node if which else tree.built_node].parent


@inline
def _is_in_set(rules: Interactions, feature: int, set_index: int) -> bool:
    end = rules.feature_starts[feature + 1]
    position = first_at_least(rules.feature_sets, rules.feature_starts[feature], end, set_index)
    return position < end and rules.feature_sets[position] == set_index


@inline
def _holds_path(job: BoostingJob, set_index: int, node: int) -> bool:
    """Whether a set has the features that a node and all its ancestors test."""
    while node >= 0 and _is_in_set(job.interactions, job.tree.splits[node].feature, set_index):
        node = job.tree.nodes[node].parent
    return node < 0


@routine
def allow_by_sets(job: BoostingJob, which: int) -> None:
    """Allow the features of every set that holds the whole path."""
    rules = job.interactions
    is_allowed = drawn_features(job, which)
    parent = _parent_of_searched(job, which)
    if parent < 0:
        for feature in range(len(is_allowed)):
            is_allowed[feature] = rules.feature_starts[feature] < rules.feature_starts[feature + 1]
        return
    is_allowed[:] = 0
    tested = job.tree.splits[parent].feature
    for position in range(rules.feature_starts[tested], rules.feature_starts[tested + 1]):
        set_index = rules.feature_sets[position]
        if _holds_path(job, set_index, parent):
            for member in range(rules.set_starts[set_index], rules.set_starts[set_index + 1]):
                is_allowed[rules.set_features[member]] = 1


@inline
def _inputs_on_path(job: BoostingJob, node: int) -> tuple[int, int]:
    """The two inputs that a node and its ancestors test, with -1 for each that they lack."""
    first = second = -1
    while node >= 0:
        for side in range(2):
            source = job.interactions.sources[2 * job.tree.splits[node].feature + side]
            if first < 0:
                first = source
            elif source != first:
                second = source
        node = job.tree.nodes[node].parent
    return first, second


@routine
def allow_by_count(job: BoostingJob, which: int) -> None:
    """Allow the features that keep the path within `max_inputs`."""
    sources = job.interactions.sources
    is_allowed = drawn_features(job, which)
    first, second = _inputs_on_path(job, _parent_of_searched(job, which))
    n_spare = job.interactions.max_inputs - (first >= 0) - (second >= 0)
    for feature in range(len(is_allowed)):
        one, other = sources[2 * feature], sources[2 * feature + 1]
        one_is_new = (one != first) & (one != second)
        other_is_new = (other != first) & (other != second) & (other != one)
        is_allowed[feature] = (one >= 0) & (int(one_is_new) + int(other_is_new) <= n_spare)
