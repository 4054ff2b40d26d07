"""What turns regression trees into survival trees: the labels that they grow on, and the risks in their leaves."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from jitree.growing.training import Training
from jitree.kernels.runtime.launch import launch
from jitree.kernels.sampling import Draw, draw_rows
from jitree.kernels.survival import LeafRisks, find_risks
from jitree.model.bootstrap import Bootstrap
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel
from jitree.model.leafmates import member_rows, record_rows

# The test for effects that change over time reads a sample of the table, within these limits.
_MOST_ROWS = 20_000
_MOST_CELLS = 1 << 20
_N_BINS = 4
_SIGNIFICANCE = 0.01
_TILT = 1.25  # At 1, one set would ignore the first events and the other the last.
_TINY = 1e-100

_ROWS_PER_LAUNCH = 1 << 23  # times trees, for each thread
_PRIOR_EVENTS = 1.0  # This is added to a leaf's events and to its expected events, so that few rows give a risk near 1.


def _chi_squares(training: Training, scores: np.ndarray) -> np.ndarray:
    """Return how strongly each feature bears on each set of scores, shaped (sets, features).

    A feature sorts a sample of the rows into equal bins. By chance, the squares of the bins' standardised sums add up
    to a chi-squared variable.
    """
    n_features = training.X.shape[1]
    bin_rows = min(training.n_weighted, _MOST_ROWS, _MOST_CELLS // n_features) // _N_BINS
    if not bin_rows:
        return np.zeros((len(scores), n_features))
    rows = np.random.default_rng(0).choice(np.flatnonzero(training.has_weight), bin_rows * _N_BINS, replace=False)
    sample = training.take(rows)
    scores = scores[:, rows] * (1.0 if sample.weights is None else sample.weights / sample.weights.max())
    scores -= scores.mean(axis=1, keepdims=True)
    scores /= np.maximum(scores.std(axis=1, keepdims=True), _TINY)
    X = sample.X if isinstance(sample.X, np.ndarray) else sample.X.toarray()
    bins = np.argsort(X.T, axis=1, kind="stable").reshape(n_features, _N_BINS, bin_rows)
    return np.square(scores[:, bins].sum(axis=3)).sum(axis=2) / bin_rows


def tree_labels(training: Training) -> list[np.ndarray]:
    """Return the one or two sets of log-rank scores that the trees are to share out.

    An effect that changes its sign over time cancels out in the plain score, or *level*. It shows in the *trend* score,
    which sets late events against early ones. If the level misses more than it sees, one set adds the trend to it and
    the other subtracts it. Every tree then sees both kinds of effect, and none cancels out in both sets.
    """
    table = training.life_table
    if not table.events.any():
        raise ValueError("y has no event in any row that has weight. In its event column, True or 1 marks one.")
    share_of_events = (np.cumsum(table.events) - table.events / 2) / table.events.sum()
    level = table.log_rank_scores()
    trend = table.log_rank_scores(2 * share_of_events - 1)
    in_level, in_trend = _chi_squares(training, np.array([level, trend]))
    by_chance = chdtri(_N_BINS - 1, _SIGNIFICANCE / len(in_trend))  # with Bonferroni's correction
    missed = np.sum(in_trend - in_level, where=in_trend - in_level > by_chance)
    if missed <= in_level.sum():  # The trend is then not worth the noise that it adds.
        return [level]
    return [level - _TILT * trend, level + _TILT * trend]


def _kept_weights(training: Training, bootstrap: Bootstrap | None) -> np.ndarray:
    """Return the weights that multiply the rows' numbers of draws, on a scale at which a row weighs about 1."""
    weights = bootstrap.kept_weights if bootstrap else training.weights
    if weights is None:
        return np.ones(training.n_rows)
    weights = weights / weights.max()
    return weights / weights[weights > 0].mean()


def _leaf_risks(
    forest: FittedModel, first_tree: int, training: Training, bootstrap: Bootstrap | None
) -> list[np.ndarray]:
    """Return its leaves' events over their expected events, for each tree from `first_tree` on."""
    kept = forest.leaf_rows
    assert kept is not None
    table = training.life_table
    rows = member_rows(training.y, training.weights)
    events = np.column_stack([table.had_event, table.expected_events()]) * _kept_weights(training, bootstrap)[:, None]
    first_leaves = np.cumsum([0, *(tree.n_leaves for tree in forest.trees)], dtype=np.int64)
    risks = np.empty(first_leaves[-1])
    fields = {"starts": kept["starts"], "members": kept["members"], "first_member": len(kept["weights"]) - len(rows)}
    fields |= {"first_leaves": first_leaves, "seeds": forest.sampling.seeds, "rows": rows, "events": events[rows]}
    jobs = []
    for _ in range(forest.n_threads):
        counts = np.ones(training.n_rows, np.uint32)
        job = LeafRisks.with_scratch({"members": len(rows)}, prior=_PRIOR_EVENTS, risks=risks, **fields)
        job.draw = bootstrap.draw(counts) if bootstrap else Draw(counts=counts)
        job.draw_rows = draw_rows
        job.has_bootstrap = bootstrap is not None
        jobs.append(job)
    trees_per_launch = len(jobs) * max(_ROWS_PER_LAUNCH // len(rows), 1)
    for start in range(first_tree, len(forest.trees), trees_per_launch):
        launch(find_risks, jobs, range(start, min(start + trees_per_launch, len(forest.trees))), len(jobs))
    return np.split(risks, first_leaves[1:-1])[first_tree:]


def with_rows_and_risks(
    forest: FittedModel, earlier: FittedModel | None, training: Training, bootstrap: Bootstrap | None
) -> FittedModel:
    """Return the forest with the training rows listed in its new trees' leaves, and with risks as those leaves' values.

    Unlike a mean score, a ratio of events to expected events does not shrink where rows are censored early.
    """
    trees = list(earlier.trees) if earlier else []
    first_tree = len(trees)
    # The rows go by their cross-fitted word scores. By its own, each would be among rows with times too like its own.
    kept = record_rows(
        earlier.leaf_rows if earlier else None, forest, first_tree, training.X, training.y, training.weights
    )
    forest = replace(forest, leaf_rows=kept)
    for tree, risks in zip(
        forest.trees[first_tree:], _leaf_risks(forest, first_tree, training, bootstrap), strict=True
    ):
        trees.append(replace(tree, leaves=tree.leaves._replace(value_amount=risks), recorded=None))
    return replace(forest, ensemble=Ensemble(trees))
