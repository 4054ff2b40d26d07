"""The Shapley kernel against the definition, on random trees with every kind of node."""

from itertools import combinations, product
from math import factorial

import numpy as np
import pytest

import jitree
from jitree.criteria import GINI, SQUARED_ERROR
from jitree.data.features import FeatureMap
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.kernels.tree import nodes
from jitree.model.ensemble import Ensemble
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree
from jitree.model.splits import Splits
from jitree.model.statistics import Statistics
from tests.support.everyone import flat_trees

N_COLUMNS = 4
N_CODES = 3  # Every column holds 0, 1, 2 or NaN, so that any kind of test can read it.


def random_test(rng, kinds, shares_rows):
    """A node's threshold, rule, number of children and record."""
    kind = int(rng.choice(kinds))
    size = 0
    body = []
    if kind == nodes.SUBSET:
        body = sorted(rng.choice(N_CODES, size := rng.integers(1, N_CODES), replace=False))
    elif kind == nodes.MULTIWAY:
        size = N_CODES
    elif kind == nodes.OBLIQUE:
        for column in rng.choice(N_COLUMNS, size := 2, replace=False):
            body += [column, rng.integers(-1, 2), rng.normal(), rng.random()]
    flags = rng.choice([0, nodes.MISSING_RIGHT] + [nodes.SURROGATES] * (kind != nodes.MULTIWAY))
    flags = nodes.SHARED if shares_rows else flags
    if flags == nodes.SURROGATES:
        body += [rng.integers(N_COLUMNS), 0.5, rng.integers(2), 0.9, 0, 0]
    record = [nodes.HEADER + len(body), size, *body]
    return rng.choice([0.5, 1.5]), kind | flags, N_CODES if kind == nodes.MULTIWAY else 2, record


def random_model(rng, kinds, n_classes, n_splits):
    tests = [None]
    links = [-1]
    weights = [1.0]
    details = []
    shares_rows = rng.random() < 0.3
    for _ in range(n_splits):
        node = rng.choice([node for node, link in enumerate(links) if link < 0 and weights[node] > 0][-4:])
        threshold, rule, n_children, record = random_test(rng, kinds, shares_rows)
        tests[node] = (rng.integers(N_COLUMNS), threshold, rule, len(details))
        links[node] = len(links)
        shares = rng.dirichlet(np.ones(n_children))
        shares[-1] *= n_children == 2 or rng.random() < 0.5  # multiway splits have empty branches
        weights += list(weights[node] * shares / shares.sum())
        tests = tests + [None] * n_children
        links = links + [-1] * n_children
        details = details + record
    feature, threshold, rule, detail = np.array([test or (-2, -2, 0, 0) for test in tests], float).T
    fields = feature.astype(np.int32), threshold.copy(), np.array(links, np.int32), rule.astype(np.uint8)
    splits = Splits(*fields, detail.astype(np.int32), np.array(details, float))
    value = rng.random((len(links), 1, n_classes))
    if n_classes > 1:
        value *= (value == value.max(axis=2, keepdims=True)) | (rng.random(value.shape) < 0.5)
        value /= value.sum(axis=2, keepdims=True)
    statistics = Statistics(np.ones(len(links), np.int64), np.array(weights), np.zeros(len(links)), value)
    criterion = GINI if n_classes > 1 else SQUARED_ERROR
    tree = FlatTree.from_statistics(splits, statistics, N_COLUMNS, np.array([n_classes]), criterion)
    model = jitree.DecisionTreeClassifier() if n_classes > 1 else jitree.DecisionTreeRegressor()
    target = Target((np.arange(n_classes),) if n_classes > 1 else None, 1)
    model._adopt(FittedModel.averaging(FeatureMap(Schema(N_COLUMNS)), target, Ensemble([tree])))
    return model


def pushes(test, row):
    values = [row[term.column] if term.category is None else row[term.column] == term.category for term in test.terms]
    known = [not np.isnan(row[term.column]) for term in test.terms]
    return np.where(known, [t.weight * (value - t.centre) for t, value in zip(test.terms, values, strict=True)], 0)


def branch(test, row):
    x = pushes(test, row).sum() if test.kind == "oblique" else row[test.column]
    if np.isnan(x):
        usable = [other for other in test.surrogates if not np.isnan(row[other.column])]
        return (
            int((row[usable[0].column] > usable[0].threshold) != usable[0].flipped) if usable else test.missing_branch
        )
    if test.kind == "subset":
        return int(x not in test.categories)
    return int(x) if test.kind == "multiway" else int(x > test.threshold)


def brute_force(tree, row, gives_worth=False):
    """Every coalition of the players, which are the columns and the oblique tests."""
    tests = {node: tree.splits.test(node) for node in np.flatnonzero(tree.feature >= 0)}
    oblique = [node for node, test in tests.items() if test.kind == "oblique"]
    player = {node: N_COLUMNS + oblique.index(node) if node in oblique else tests[node].column for node in tests}
    taken = {node: branch(test, row) for node, test in tests.items()}
    weight = tree.weighted_n_node_samples

    def expected(node, known):
        if node not in tests:
            return tree.value[node, 0]
        children = tests[node].children
        if known[player[node]] and taken[node] is not None:
            return expected(children[taken[node]], known)
        return sum(weight[child] / weight[node] * expected(child, known) for child in children)

    n = N_COLUMNS + len(oblique)
    worth = {known: expected(0, known) for known in product((0, 1), repeat=n)}
    if gives_worth:
        return worth
    values = np.zeros((n, tree.max_n_classes))
    for known, index in product(worth, range(n)):
        if not known[index]:
            gain = worth[(*known[:index], 1, *known[index + 1 :])] - worth[known]
            values[index] += gain * factorial(sum(known)) * factorial(n - sum(known) - 1) / factorial(n)
    for node in oblique:
        towards = np.maximum(pushes(tests[node], row) * (2 * taken[node] - 1), 0)
        shares = towards / towards.sum() if towards.any() else np.full(len(towards), 1 / len(towards))
        for term, share in zip(tests[node].terms, shares, strict=True):
            values[term.column] += share * values[player[node]]
    return values[:N_COLUMNS], worth[(0,) * n]


@pytest.mark.parametrize("n_classes", [1, 2, 4])
@pytest.mark.parametrize("seed", range(12))
def test_values_equal_the_definition(seed, n_classes):
    rng = np.random.default_rng([seed, n_classes])
    kinds = [nodes.CUT, nodes.SUBSET, nodes.MULTIWAY] + [nodes.OBLIQUE] * (seed % 2)
    model = random_model(rng, kinds, n_classes, n_splits=7 if seed % 2 else 2 * seed)
    X = rng.choice([0, 1, 2, np.nan], (5, N_COLUMNS))
    together = jitree.shap_values(model, X)
    for index, row in enumerate(X):
        values, base = brute_force(flat_trees(model)[0], row)
        np.testing.assert_allclose(together.values[index].reshape(values.shape), values, atol=1e-13)
        np.testing.assert_allclose(together.base_values[index], base.squeeze(), atol=1e-13)
        np.testing.assert_array_equal(jitree.shap_values(model, row[None]).values[0], together.values[index])


@pytest.mark.parametrize("n_classes", [1, 2, 4])
@pytest.mark.parametrize("seed", range(8))
def test_interactions_equal_the_definition(seed, n_classes):
    rng = np.random.default_rng([seed, n_classes])
    model = random_model(rng, [nodes.CUT, nodes.SUBSET, nodes.MULTIWAY], n_classes, n_splits=3 * seed)
    X = rng.choice([0, 1, 2, np.nan], (5, N_COLUMNS))
    n = N_COLUMNS
    for row, found in zip(X, jitree.shap_interactions(model, X).values, strict=True):
        worth = brute_force(flat_trees(model)[0], row, gives_worth=True)
        for one, other in combinations(range(n), 2):
            expected = 0.0
            for known, value in worth.items():
                n_others = sum(known) - known[one] - known[other]
                sign = (-1) ** (known[one] + known[other])
                expected += sign * value * factorial(n_others) * factorial(n - n_others - 2) / factorial(n - 1) / 2
            np.testing.assert_allclose(found[one, other], expected.squeeze(), atol=1e-13)
        np.testing.assert_array_equal(jitree.shap_interactions(model, row[None]).values[0], found)
