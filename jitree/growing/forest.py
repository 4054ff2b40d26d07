"""Fitting a forest: a bootstrap, a tree for each seed, and the `FittedModel` that holds them.

It needs no estimator. Tuning, intervals, feature selection, imputation and Dask all fit their forests here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from jitree.data.weights import class_weights
from jitree.growing import survival
from jitree.growing.binary.learner import BinaryLearner
from jitree.growing.binary.settings import RandomTests
from jitree.growing.folds import independent_rows, row_pairs
from jitree.growing.limits import UNLIMITED, draw_count
from jitree.growing.multiway.learner import MultiwayLearner, MultiwaySettings
from jitree.growing.pruning.complexity import by_alpha
from jitree.growing.training import Learner, Training
from jitree.growing.tree_parameters import TreeParameters
from jitree.kernels.runtime.launch import thread_count
from jitree.model import leafmates
from jitree.model.bootstrap import Bootstrap, CopyBootstrap, UnitBootstrap, WeightsByTarget, target_order
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel, Sampling
from jitree.model.flat_tree import FlatTree
from jitree.model.notes import take_notes
from jitree.model.out_of_bag import OutOfBagRows

Algorithm = Literal["cart", "extra", "oblique", "id3", "c45"]

# Weights can put a class in nearly every bootstrap. If it is out of bag less than this share as often as another
# class, the forest is judged on folds instead.
SELDOM_OUT_OF_BAG = 0.5
N_FOLDS = 3
_MOST_DRAWS = 2**31 - 1
_LARGEST_SUM = 1.79e308  # a little under the largest float, to leave room for rounding


@dataclass(frozen=True)
class ForestSettings:
    """All that shapes a forest but its table and its seeds. Fields without a comment are the estimators' parameters."""

    tree: TreeParameters
    algorithm: Algorithm = "cart"
    max_terms: int = 3
    n_projections: int | None = None
    feature_sampling: str = "node"
    bootstrap: bool = True
    max_samples: Any = None
    replace: bool = True
    class_weight: Any = None  # only "balanced_subsample" is applied here; the rest is in the table's weights
    ccp_alpha: float = 0.0
    votes: bool = False  # voting="hard"
    quantiles: bool = False
    n_jobs: int | None = None
    verbose: int | None = None

    @property
    def balances_samples(self) -> bool:
        return self.bootstrap and _is_balanced_subsample(self.class_weight)


def _is_balanced_subsample(class_weight: Any) -> bool:
    return isinstance(class_weight, str) and class_weight == "balanced_subsample"


def class_weight_of_table(class_weight: Any, bootstrap: bool) -> Any:
    """The part of a forest's `class_weight` that weighs the table's rows, before any tree draws from them."""
    if _is_balanced_subsample(class_weight):
        return None if bootstrap else "balanced"
    return class_weight


def _draw_count(settings: ForestSettings, n_rows: int, n_units: int | None = None) -> int:
    n_draws = draw_count(settings.max_samples, n_rows, settings.replace, n_units)
    if n_draws > _MOST_DRAWS:
        raise ValueError(f"max_samples asks for {n_draws:,} draws; the limit is {_MOST_DRAWS:,}.")
    return n_draws


def _unweighted_rule(training: Training, settings: ForestSettings) -> Bootstrap:
    """The rule by which trees would draw from this table if its rows had no weights, but for the number of draws."""
    common = training.n_rows, training.n_rows, None, settings.balances_samples
    if not settings.replace or training.given_groups is not None:
        return UnitBootstrap(*common, UnitBootstrap.numbered(training.groups, None), settings.replace)
    if training.groups is None:
        return Bootstrap(*common)
    return CopyBootstrap(*common, CopyBootstrap.listed(training.first_in_group))


def bootstrap_for(training: Training, settings: ForestSettings) -> Bootstrap | None:
    """The rule by which each tree draws from this table. None if every tree has all the rows."""
    if not settings.bootstrap:
        return None
    rule = _unweighted_rule(training, settings)
    if training.weights is not None and (training.weights != training.weights[0]).any():
        rule = rule.weighted(np.array(training.weights))
    if training.given_groups is not None and rule.n_units < 2:
        raise ValueError("groups has only one group, so no tree could leave one out. Fit without groups.")
    n_units = len(independent_rows(training)) if isinstance(rule, CopyBootstrap) else rule.n_units
    return replace(rule, n_draws=_draw_count(settings, training.n_rows, n_units))


def _follow_targets(weights: np.ndarray, y: np.ndarray, classifies: bool) -> bool:
    """Whether each class has one weight or, for numbers, the weights only rise or only fall with the target."""
    order = target_order(y)
    steps = np.diff(weights[order])
    is_tie = (y[order[1:]] == y[order[:-1]]).all(axis=1)
    return not steps[is_tie].any() and (classifies or steps.min() >= 0 or steps.max() <= 0)


def _weights_by_target(training: Training, settings: ForestSettings, n_draws: int) -> WeightsByTarget | None:
    """The form in which to store a weighted bootstrap, if its weights would give away the rows' targets."""
    assert training.weights is not None
    y = training.y
    rule = replace(_unweighted_rule(training, settings), n_draws=n_draws)
    # These forests keep each target's weight, which would lead from the row of that weight to its target.
    keeps_targets = settings.quantiles or training.target.is_survival
    if keeps_targets or _follow_targets(training.weights, y, training.target.classes is not None):
        return WeightsByTarget.from_rows(rule, training.weights, y)
    class_weight = class_weight_of_table(settings.class_weight, settings.bootstrap)
    if class_weight is None:
        return None
    factors = class_weights(class_weight, training.target, y, training.sample_weights)
    return WeightsByTarget.from_rows(replace(rule, weights=training.sample_weights), factors, y)


def continues(earlier: FittedModel, training: Training, bootstrap: Bootstrap | None) -> bool:
    """Whether a warm start has the earlier forest's rows, in their order, and draws from them as that did."""
    old = earlier.sampling.bootstrap
    if old is None or bootstrap is None or old.n_rows != training.n_rows:
        return False
    fingerprint = earlier.notes.fingerprint
    has_same_rows = fingerprint is None or fingerprint.is_table_in_order(training.as_scored, training.y)
    return has_same_rows and old.given(training.y).draws_as(bootstrap)


def _learner(training: Training, settings: ForestSettings, bootstrap: Bootstrap | None) -> Learner:
    n_threads = thread_count(settings.n_jobs)
    n_features = training.features.n_features
    varied: dict[str, Any] = {"feature_sampling": settings.feature_sampling, "shuffle_columns": True}
    if settings.algorithm == "id3" or settings.algorithm == "c45":
        limits = settings.tree.limits(training.n_weighted, n_features)
        multiway = MultiwaySettings(settings.algorithm, **varied, **limits)
        return MultiwayLearner(training, multiway, bootstrap, n_threads, settings.verbose)

    if settings.algorithm == "extra":
        varied["splitter"] = "random"
    if settings.algorithm == "oblique":
        n_projections = min(int(settings.n_projections or 3 * n_features**0.5), UNLIMITED)
        varied["oblique"] = RandomTests(int(settings.max_terms), n_projections)
    # A lone tree wants the best split. A forest wants its trees quick, and not taken in by rare categories.
    binary = settings.tree.binary_settings(
        training, **varied, stable_ties=False, exhaustive_subsets=False, discount_subsets=True
    )
    return BinaryLearner(training, binary, bootstrap, n_threads, settings.verbose)


def grow_trees(
    training: Training, settings: ForestSettings, bootstrap: Bootstrap | None, seeds: np.ndarray
) -> list[FlatTree]:
    """A tree for each seed, grown on this machine and pruned by `ccp_alpha`."""
    if training.target.is_survival:
        return _grow_survival_trees(training, settings, bootstrap, seeds)
    trees = _learner(training, settings, bootstrap).grow(seeds)
    if not settings.ccp_alpha:
        return trees
    return [by_alpha(tree.view(), float(settings.ccp_alpha)).tree for tree in trees]


def _grow_survival_trees(
    training: Training, settings: ForestSettings, bootstrap: Bootstrap | None, seeds: np.ndarray
) -> list[FlatTree]:
    """Grow regression trees on log-rank scores. A tree's seed picks its labels."""
    label_sets = survival.tree_labels(training)
    shared = replace(training, codes={}) if training.codes is None else training  # The table is then coded only once.
    by_position: dict[int, FlatTree] = {}
    for index, labels in enumerate(label_sets):
        own = np.flatnonzero(seeds % len(label_sets) == index)
        if len(own):
            grown = grow_trees(shared.with_labels(labels), settings, bootstrap, seeds[own])
            by_position |= zip(own.tolist(), grown, strict=True)
    return [by_position[position] for position in range(len(seeds))]


Grow = Callable[[Training, ForestSettings, Bootstrap | None, np.ndarray], list[FlatTree]]


def grow_forest(
    training: Training,
    settings: ForestSettings,
    seeds: np.ndarray,
    earlier: FittedModel | None = None,
    grow: Grow = grow_trees,
) -> FittedModel:
    """A forest that can predict and be judged out of bag, with a tree for each seed.

    In a warm start, the trees of the `earlier` forest stand for the first seeds. `grow` may do its work elsewhere.
    """
    bootstrap = bootstrap_for(training, settings)
    trees = list(earlier.trees) if earlier else []
    new_seeds = seeds[len(trees) :]
    if len(new_seeds):
        trees += grow(training, settings, bootstrap, new_seeds)
    all_seeds = np.append(earlier.sampling.seeds, new_seeds) if earlier else new_seeds
    has_one_rule = not earlier or continues(earlier, training, bootstrap)  # for the rows that each tree has seen
    forest = FittedModel.averaging(
        training.features,
        training.target,
        Ensemble(trees, settings.votes),
        sampling=Sampling(all_seeds, bootstrap if has_one_rule else None, training.n_rows),
        n_jobs=settings.n_jobs,
        verbose=settings.verbose,
    )
    return survival.with_rows_and_risks(forest, earlier, training, bootstrap) if training.target.is_survival else forest


def refuse_overflow(targets: np.ndarray, n_trees: int) -> None:
    """Refuse targets so large that the sum of the trees' answers, which every scorer and export takes, is infinite."""
    largest = max(float(targets.max()), -float(targets.min()))
    if largest * n_trees > _LARGEST_SUM:
        raise ValueError(
            f"y has values as large as {largest:.3g}, whose sum over {n_trees:,} trees would overflow. "
            f"Divide y by {10 ** len(str(2 * n_trees)):,}, and multiply the predictions by the same."
        )


def fit_forest(
    training: Training,
    settings: ForestSettings,
    seeds: np.ndarray,
    earlier: FittedModel | None = None,
    grow: Grow = grow_trees,
) -> FittedModel:
    """As `grow_forest`, with what a user's forest also keeps: notes for the views, and any rows for quantiles."""
    refuse_overflow(training.y, len(seeds))
    model = grow_forest(training, settings, seeds, earlier, grow)
    rows = training.as_scored, training.y, training.weights
    notes = take_notes(model.trees, training.features.schema, *rows, model.sampling.bootstrap, model.n_threads)
    model = replace(model, notes=earlier.notes.with_more_trees(notes, model.trees, rows[0]) if earlier else notes)
    bootstrap = model.sampling.bootstrap
    if bootstrap and bootstrap.weights is not None:
        bootstrap = replace(bootstrap, by_target=_weights_by_target(training, settings, bootstrap.n_draws))
        model = replace(model, sampling=model.sampling._replace(bootstrap=bootstrap))
    if not settings.quantiles:
        return model
    if earlier and earlier.leaf_rows:  # the old trees keep the rows that they were grown on
        return replace(model, leaf_rows=leafmates.record_rows(earlier.leaf_rows, model, len(earlier.trees), *rows))
    return replace(model, leaf_rows=leafmates.record_rows(None, model, 0, *rows))


def rows_to_judge_by(forest: FittedModel, settings: ForestSettings, X: Any, y: np.ndarray) -> OutOfBagRows:
    """The trees by which to judge a forest on its encoded training table, each with the rows that it did not see.

    If weights put a class in nearly every bootstrap, the forest's own trees cannot do that. Others like them grow on
    folds.
    """
    seeds, bootstrap, _ = forest.sampling
    assert bootstrap is not None
    if not bootstrap.seldom_out_of_bag(forest.target, y, SELDOM_OUT_OF_BAG):
        return OutOfBagRows(forest)
    training = Training(forest.features, forest.target, X, y, bootstrap.weights, groups=bootstrap.units)
    trees = list(forest.trees)
    pairs = row_pairs(training, N_FOLDS, int(seeds[0]))
    for fold, (kept, _) in enumerate(pairs[: len(trees)]):
        part = training.take(kept)
        own = slice(fold, None, len(pairs))  # the trees take the folds in turn
        trees[own] = grow_trees(part, settings, bootstrap_for(part, settings), seeds[own])
    regrown = replace(forest, ensemble=Ensemble(trees, forest.ensemble.votes))
    return OutOfBagRows(regrown, [held for _, held in pairs])
