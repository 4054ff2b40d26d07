"""Every pruning method on every kind of single tree, against plain twins that score whole trees by `predict`."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import tree as sklearn_tree
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold

import jitree
from jitree.model.ensemble import Ensemble
from tests.support.everyone import flat_trees, inside
from tests.support.random_tables import categories, target

KINDS = {
    "id3": jitree.ID3Classifier(max_depth=3),
    "c45": jitree.C45Classifier(pruning=None, subtree_raising=False, min_samples_leaf=1, max_depth=6),
    "cart": jitree.DecisionTreeClassifier(max_depth=5),
    "random cuts": jitree.ExtraTreeClassifier(max_depth=5),
    "squared error": jitree.DecisionTreeRegressor(max_depth=5),
    "absolute error": jitree.DecisionTreeRegressor(max_depth=4, criterion="absolute_error"),
    "best first": jitree.DecisionTreeClassifier(max_leaf_nodes=25, categorical_split="one_vs_rest"),
    "surrogates": jitree.DecisionTreeClassifier(max_depth=5, missing="surrogate"),
    "oblique": jitree.ObliqueTreeClassifier(max_depth=5),
    "oblique regression": jitree.ObliqueTreeRegressor(max_depth=4),
}
CLASSIFIERS = [kind for kind, model in KINDS.items() if is_classifier(model)]


def make(kind, **parameters):
    metric = "error" if kind in CLASSIFIERS else None  # as in the textbooks
    return clone(KINDS[kind]).set_params(random_state=0, pruning_metric=metric, **parameters)


def problem(kind, n_rows=300):
    rng = np.random.default_rng(1)
    X = categories(rng, n_rows, (2, 3, 4), missing=0.15).assign(z=rng.normal(size=n_rows))
    n_classes = 3 if kind in CLASSIFIERS else 0
    return X, target(rng, X, ("", n_classes, 1), noise=0.7), rng.uniform(1, 3, n_rows)


class Case:
    """A grown tree and its validation rows."""

    def __init__(self, kind):
        self.kind = kind
        rows = problem(kind)
        self.training, self.validation = ([part[half] for part in rows] for half in (slice(180), slice(180, None)))
        self.grown = make(kind).fit(*self.training)
        self.splits = np.flatnonzero(self.grown.tree_.children[:, 1]).tolist()

    def pruned(self, method):
        held = dict(zip(("X_val", "y_val", "sample_weight_val"), self.validation, strict=True))
        return make(self.kind, pruning=method).fit(*self.training, **held)

    def closed(self, nodes):
        """Return a copy of the grown model in which these nodes are leaves."""
        model = copy.copy(self.grown)
        tree = flat_trees(self.grown)[0]
        pruned = tree.pruned(np.isin(np.arange(tree.node_count), list(nodes)))[0]
        model._adopt(replace(inside(model), ensemble=Ensemble([pruned])))
        return model

    def loss(self, model):
        X, y, weights = self.validation
        return np.average(row_losses(model, X, y), weights=weights)

    def score(self, loss):
        return 1 - loss if self.kind in CLASSIFIERS else loss


def row_losses(model, X, y):
    if is_classifier(model):
        return 1.0 * (model.predict(X) != y)
    return np.abs(model.predict(X) - y) ** (1 if model.criterion == "absolute_error" else 2)


def assert_same_tree(one, other):
    for field in ("feature", "threshold", "value"):
        np.testing.assert_allclose(getattr(one.tree_, field), getattr(other.tree_, field))


@pytest.mark.parametrize("method", ["pre", "reduced_error"])
@pytest.mark.parametrize("kind", KINDS)
def test_validation_acts_only_on_strict_improvement(kind, method):
    case = Case(kind)
    top_down = method == "pre"
    closed = set(case.splits if top_down else ())
    parents = flat_trees(case.grown)[0].parents()
    expected = []
    now = case.loss(case.closed(closed))
    for node in case.splits if top_down else case.splits[::-1]:
        if parents[node] not in closed:
            then = case.loss(case.closed(closed ^ {node}))
            if then < now - 1e-12:
                closed ^= {node}
            expected.append([node, case.score(now), case.score(then), node in closed])
            now = min(now, then)
    model = case.pruned(method)
    assert list(model.pruning_log_) == ["node", "test", "before", "after", "pruned"]
    np.testing.assert_allclose(model.pruning_log_.drop(columns="test").to_numpy(float), expected)
    assert_same_tree(model, case.closed(closed))
    assert model.get_n_leaves() < case.grown.get_n_leaves()
    last = model.pruning_curve_.query("chosen")[["leaves", "score"]].to_numpy()[0]
    assert last == pytest.approx([model.get_n_leaves(), case.score(now)])


def least_cost(tree, alpha, node=0):
    """Return (impurity + alpha * leaves, leaves) for the cheapest way to prune the subtree under this node."""
    share = tree.weighted_n_node_samples[node] / tree.weighted_n_node_samples[0]
    first, count = tree.children[node]
    as_leaf = (share * tree.impurity[node] + alpha, 1)
    if not count:
        return as_leaf
    costs, leaves = zip(*(least_cost(tree, alpha, child) for child in range(first, first + count)), strict=True)
    return min(as_leaf, (sum(costs), sum(leaves)))


@pytest.mark.parametrize("kind", KINDS)
def test_ccp_alpha_gives_the_subtree_of_least_cost(kind):
    case = Case(kind)
    path = make(kind).cost_complexity_pruning_path(*case.training)
    assert (np.diff(path.ccp_alphas) >= 0).all()
    assert path.impurities[-1] == pytest.approx(case.grown.tree_.impurity[0])
    for alpha in path.ccp_alphas[:0:-3] * (1 + 1e-6) + 1e-9:
        model = make(kind, ccp_alpha=alpha).fit(*case.training)
        cost, leaves = least_cost(case.grown.tree_, alpha)
        assert model.get_n_leaves() == leaves
        assert model.pruning_log_.query("pruned")["after"].iloc[-1] + alpha * leaves == pytest.approx(cost)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_the_path_is_scikit_learns(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4)).astype(np.float32)
    weights = rng.uniform(0.5, 2, 400)
    y = target(rng, X, "five classes" if name.endswith("Classifier") else "squared error")
    ours, theirs = (getattr(library, name)(min_samples_leaf=5, random_state=0) for library in (jitree, sklearn_tree))
    path, expected = (model.cost_complexity_pruning_path(X, y, weights) for model in (ours, theirs))
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(path.impurities, expected.impurities, atol=1e-12)
    for alpha in expected.ccp_alphas[::7]:
        own, other = (model.set_params(ccp_alpha=alpha).fit(X, y, weights) for model in (ours, theirs))
        assert own.get_n_leaves() == other.get_n_leaves()
        np.testing.assert_allclose(own.predict(X), other.predict(X))


@pytest.mark.parametrize("kind", KINDS)
def test_validation_rows_choose_the_smallest_best_subtree(kind):
    case = Case(kind)
    model = case.pruned("cost_complexity")
    curve = model.pruning_curve_
    order = model.pruning_log_["node"].tolist()
    subtrees = {tree.get_n_leaves(): tree for tree in (case.closed(order[:step]) for step in range(len(order) + 1))}
    losses = np.array([case.loss(subtrees[leaves]) for leaves in curve["leaves"]])
    np.testing.assert_allclose(curve["score"], case.score(losses))
    assert model.get_n_leaves() == curve["leaves"][losses <= losses.min() + 1e-12].min()
    assert_same_tree(model, make(kind, ccp_alpha=model.ccp_alpha_).fit(*case.training))


@pytest.mark.filterwarnings("ignore::jitree.DataWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_cross_validation_keeps_to_one_standard_error(kind):
    X, y, _ = problem(kind)
    splitter = KFold(3)
    model = make(kind, pruning="cost_complexity", cv=splitter, max_depth=3).fit(X, y)
    curve = model.pruning_curve_
    losses = []
    for alpha in [*np.sqrt(curve["alpha"] * curve["alpha"].shift(-1))[:-1], 1e9]:
        fold = make(kind, ccp_alpha=alpha, max_depth=3)
        pairs = splitter.split(X)
        losses.append([row_losses(fold.fit(X.iloc[a], y[a]), X.iloc[b], y[b]) for a, b in pairs])
    mean = np.mean(losses, axis=(1, 2))
    error = np.std(losses, axis=(1, 2)) / np.sqrt(len(y))
    np.testing.assert_allclose(curve["score"], 1 - mean if kind in CLASSIFIERS else mean)
    np.testing.assert_allclose(curve["std_error"], error)
    assert model.get_n_leaves() == curve["leaves"][mean <= mean.min() + error[mean.argmin()]].min()


def estimated_errors(weight, errors, confidence):
    if weight == 0:
        return 0
    if errors < 1:
        none = weight * (1 - confidence ** (1 / weight))
        return none + errors * (estimated_errors(weight, 1, confidence) - none)
    rate = (errors + 0.5) / weight
    z = norm.isf(confidence)
    if rate >= 1:
        return max(weight, errors)
    # The upper Wilson bound is the larger root of (p - rate)² = z² p (1 - p) / weight.
    return weight * np.roots([1 + z * z / weight, -2 * rate - z * z / weight, rate**2]).max()


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_error_based_pruning(kind):
    case = Case(kind)
    closed = set()
    tree = case.grown.tree_

    def prune(node):
        weight = tree.weighted_n_node_samples[node]
        first, count = tree.children[node]
        as_leaf = estimated_errors(weight, weight * (1 - tree.value[node].max()), 0.05)
        as_tree = sum(map(prune, range(first, first + count)))
        if count and as_leaf > as_tree + 0.1:
            return as_tree
        closed.add(node)
        return as_leaf

    total = prune(0)
    model = make(kind, pruning="error_based", confidence=0.05).fit(*case.training)
    assert_same_tree(model, case.closed(closed))
    assert set(model.pruning_log_.query("pruned")["node"]) == closed & set(case.splits) != set()
    assert model.pruning_curve_["score"].iloc[-1] == pytest.approx(total)


@pytest.mark.parametrize("method", ["pre", "reduced_error", "cost_complexity"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_tree_sets_its_own_rows_aside(kind, method):
    X, y, _ = problem(kind, 200)
    model, again = (make(kind, pruning=method, validation_fraction=0.3, cv=4).fit(X, y) for _ in range(2))
    assert model.tree_.n_node_samples[0] == (200 if method == "cost_complexity" else 140)
    assert model.pruning_log_["pruned"].any()
    assert_same_tree(model, again)


@pytest.mark.parametrize("method", ["pre", "reduced_error", "cost_complexity", "error_based"])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_lone_leaf_has_nothing_to_prune(kind, method):
    model = make(kind, pruning=method).fit(np.arange(8.0)[:, None], ["a"] * 8)
    assert (model.get_n_leaves(), len(model.pruning_log_)) == (1, 0)


@pytest.mark.parametrize(("class_weight", "accuracy"), [(None, 2 / 3), ("balanced", 3 / 4), ({1: 3}, 4 / 7)])
def test_class_weights_apply_to_the_validation_rows(class_weight, accuracy):
    model = make("cart", pruning="reduced_error", class_weight=class_weight)
    model.fit(np.arange(8.0)[:, None], [0] * 6 + [1] * 2, X_val=[[0], [0], [7]], y_val=[0, 1, 1])
    assert model.pruning_log_.loc[0, "before"] == pytest.approx(accuracy)


def test_bad_requests():
    X, y, _ = problem("cart", 40)
    for model, held, message in [
        (make("squared error", pruning="error_based"), {}, "classifiers only"),
        (make("squared error"), {"X_val": X, "y_val": y}, "pruning=None would not use them"),
        (make("c45", pruning="error_based"), {"X_val": X, "y_val": y}, "'error_based' would not use them"),
        (make("cart", pruning="post"), {}, "'pruning' parameter"),
        (make("cart", pruning="pre"), {"X_val": X}, "both X_val and y_val"),
        (make("cart", pruning="pre"), {"X_val": X, "y_val": y[:5]}, "In the validation rows"),
        (make("cart", pruning="pre"), {"X_val": X, "y_val": y + 10}, "none of the classes"),
        (make("cart", pruning="cost_complexity", cv=[]), {}, "at least one fold"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, **held)


@pytest.mark.parametrize("power", [266, -266, 996, -996])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("pruning", ["cost_complexity", "reduced_error", "pre"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_size_of_the_targets_does_not_change_what_is_pruned(pruning, criterion, power):
    """These powers of two are near 1e80 and 1e300, and change no digit."""
    X = np.random.default_rng(0).normal(size=(120, 3))
    y = 8 + 2 * np.sign(X[:, 0]) + np.sign(X[:, 1]) + np.random.default_rng(1).normal(size=120)
    size = 2.0**power
    options = {"criterion": criterion, "pruning": pruning, "cv": 3, "min_samples_leaf": 3, "random_state": 0}
    plain, model = (jitree.DecisionTreeRegressor(**options).fit(X, y * own) for own in (1, size))
    assert 1 < model.get_n_leaves() == plain.get_n_leaves() < 30
    assert model.predict(X) / size == pytest.approx(plain.predict(X))
    if abs(power) < 500:
        figures = model.pruning_curve_.filter(["score", "std_error"])
        scaled = figures / size ** (1 if criterion == "absolute_error" else 2)
        pd.testing.assert_frame_equal(scaled, plain.pruning_curve_[figures.columns])
    if abs(power) < 500 and pruning == "cost_complexity":
        same = jitree.DecisionTreeRegressor(**options | {"pruning": None, "ccp_alpha": model.ccp_alpha_})
        assert same.fit(X, y * size).get_n_leaves() == model.get_n_leaves()
