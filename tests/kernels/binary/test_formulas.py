"""The kernels' own impurity maths against plain NumPy: formulas, gains, and the bounds that keep splits exact."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import xlogy

from jitree import DecisionTreeClassifier, DecisionTreeRegressor
from jitree.criteria import SQUARED_ERROR
from jitree.growing.binary.workspace import Workspace
from jitree.kernels.binary.criteria import formulas
from jitree.kernels.binary.inputs import Targets
from jitree.kernels.runtime.compile import routine
from jitree.kernels.runtime.simd import load, store
from jitree.kernels.runtime.spans import F64, scratch
from jitree.kernels.runtime.structs import Struct
from tests.growing.binary.arguments import learner_arguments
from tests.kernels.binary.plain_losses import RECORDS, gain, loss, name_of

quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)
moderate = st.floats(0.01, 100)


class Formulas(Struct):
    targets: Targets
    sums: F64  # (sums, 8 sides)
    weights: F64
    node_weight: float
    results: F64  # (term, score, gain) of each side: from SIMD vectors, and then from floats


@routine
def evaluate(job: Formulas, n_sums: int) -> None:
    targets = job.targets
    first = load(job.sums, 0, 8)
    weights = load(job.weights, 0, 8)
    terms = formulas.term(targets.formula, first)
    summed = first
    store(job.results, 0, terms)
    for j in range(1, n_sums):
        sums = load(job.sums, 8 * j, 8)
        terms = terms + formulas.term(targets.formula, sums)
        summed = summed + sums
    store(job.results, 8, formulas.side_score(targets, terms, summed, weights))
    store(job.results, 16, formulas.residual_gain(weights, first, job.node_weight))
    for k in range(8):
        side_terms = side_sum = 0.0
        for j in range(n_sums):
            side_terms += formulas.term(targets.formula, job.sums[8 * j + k])
            side_sum += job.sums[8 * j + k]
        job.results[24 + k] = formulas.term(targets.formula, job.sums[k])
        job.results[32 + k] = formulas.side_score(targets, side_terms, side_sum, job.weights[k])
        job.results[40 + k] = formulas.residual_gain(job.weights[k], job.sums[k], job.node_weight)


def evaluated(formula, sums, weights=(1.0,) * 8, node_weight=2.0):
    """Return eight sides' terms, scores and gains. Each has a row from vectors and one from floats."""
    sums = np.array(sums, float).reshape(-1, 8)
    results = np.zeros((2, 3, 8))
    targets = Targets(formula=formula)
    job = Formulas(targets=targets, sums=sums, weights=np.array(weights), node_weight=node_weight, results=results)
    evaluate(job, len(sums))
    return results.swapaxes(0, 1)


def summarised(criterion, y, weights):
    """Return a worker whose node holds these rows and has been summarised, but has no split yet."""
    n = len(y)
    model = (DecisionTreeClassifier if criterion.classifies else DecisionTreeRegressor)(criterion=criterion.name)
    training, resolved, _ = learner_arguments(model, np.zeros((n, 1)), y)
    workspace = Workspace(training, resolved, None, 1)
    worker = workspace.workers(1, 1)[0]
    worker.kept["workspace"] = workspace  # or else it would put the worker back in the cache
    node = worker.node
    node.n = n
    node.rows = scratch(n, np.int32)
    node.pairs = scratch(2 * n, float)
    node.residuals = scratch(2 * n, float)
    node.rows[:n] = np.arange(n)
    node.pairs[: 2 * n] = np.column_stack([weights, training.y[:, 0]]).ravel()
    worker.routines.summarise(worker, 1)
    worker.best.gain = -np.inf
    worker.best.tolerance = node.tolerance
    return worker


class Scanned:
    """One column of a node after its scan. The rows are in the order of their exact values, and may share odd keys."""

    def __init__(self, criterion, keys, weights, y):
        n = len(y)
        order = np.argsort(keys, kind="stable")
        keys = 2 * keys[order] + 1
        weights = weights[order]
        y = y[order]
        worker = summarised(criterion, y, weights)
        self.worker = worker
        assume(not worker.node.pure)
        split_keys = worker.split_keys[0]
        self.split_keys = split_keys
        split_keys.keys[:n] = keys
        split_keys.values[:n] = np.arange(n)
        split_keys.lowest = int(keys[0])
        split_keys.highest = int(keys[-1])
        split_keys.coarse = True
        split_keys.derived = True
        split_keys.min_left = 1
        split_keys.bound = -np.inf
        self.scans = worker.routines.for_residuals if worker.node.has_residuals else worker.routines.for_sums
        self.scans.scan(worker, 0)
        self.bins = (split_keys.keys[:n] - split_keys.lowest) >> split_keys.shift
        self.gains = np.array([gain(criterion, y, weights, np.arange(n) <= i) for i in range(n - 1)])
        self.gains /= worker.node.gain_scale
        self.slack = 100 * worker.node.tolerance

    def check_bounds(self):
        hidden = self.bins[:-1] == self.bins[1:]
        assert self.split_keys.hides_cuts and hidden.any()
        assert (self.split_keys.bounds[self.bins[:-1]] >= self.gains - self.slack)[hidden].all()
        assert self.split_keys.bound >= self.gains[hidden].max() - self.slack


def columns_of(rows, n_classes):
    """Return the keys, weights and targets of these rows. The targets become classes, unless `n_classes` is 0."""
    keys, weights, y = np.array(rows).T
    return keys.astype(int), weights, (y * 100).astype(int) % n_classes if n_classes else y


def eight(values):
    return st.lists(values, min_size=8, max_size=8)


@quick
@given(eight(st.one_of(st.just(0.0), st.floats(1e-290, 1e290), st.floats(0.5, 2))))
def test_x_log_x(x):
    for found in evaluated(formulas.LOGS, x)[0]:
        assert_allclose(found, xlogy(x, x), rtol=1e-15, atol=0)


@pytest.mark.parametrize("criterion", [record for record in RECORDS if record.centre != "median"], ids=name_of)
@quick
@given(st.lists(st.tuples(st.integers(0, 2), moderate, moderate, moderate), min_size=9, max_size=9))
def test_a_split_gains_its_sides_scores_less_the_nodes(criterion, rows):
    labels, weights, *outputs = np.array(rows).T
    y = labels if criterion.classifies else np.column_stack(outputs)
    assume(len(set(labels)) == 3)
    amounts = (labels[:, None] == np.arange(3) if criterion.classifies else y) * weights[:, None]
    lefts = np.arange(9) <= np.arange(8)[:, None]
    left, right, node = (
        evaluated(criterion.formula, (sides @ amounts).T.copy(), sides @ weights)[1]
        for sides in (lefts, ~lefts, lefts | True)
    )
    gain_scale = summarised(criterion, y, weights).node.gain_scale
    wanted = np.array([gain(criterion, y, weights, side) for side in lefts]) / gain_scale
    assert_allclose(left + right - node, [wanted] * 2, atol=1e-11 * (1 + abs(node).max()))


@quick
@given(eight(moderate), eight(st.floats(-100, 100)), moderate)
def test_the_gain_of_residuals(left, sums, rest):
    node_weight = max(left) + rest
    left = np.array(left)
    sums = np.array(sums)
    from_vectors, from_floats = evaluated(formulas.SQUARES, sums, left, node_weight)[2]
    assert_allclose(from_vectors, sums**2 / left + sums**2 / (node_weight - left), rtol=1e-12, atol=1e-300)
    assert (from_vectors == from_floats).all()


@pytest.mark.parametrize("formula", [formulas.MEDIANS, len(formulas.FORMULAS)])
def test_a_formula_without_a_score_is_not_given_anothers(formula):
    assert np.isnan(evaluated(formula, np.arange(1, 17))[:2]).all()


rows = st.lists(st.tuples(st.integers(0, 4), moderate, moderate), min_size=6, max_size=16)
every_task = pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [(record, n_classes) for record in RECORDS for n_classes in ((2, 4) if record.classifies else (0,))],
    ids=lambda value: getattr(value, "name", value),
)
with_histograms = pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [(SQUARED_ERROR, 0)] + [(record, n_classes) for record in RECORDS if record.classifies for n_classes in (2, 4)],
    ids=lambda value: getattr(value, "name", value),
)


@every_task
@quick
@given(rows)
def test_the_search_finds_the_best_gain_however_near_the_one_to_beat(criterion, n_classes, rows):
    """The bounds on bins and within keys may rule out only cuts that cannot win."""
    scanned = Scanned(criterion, *columns_of(rows, n_classes))
    best = scanned.worker.best
    wanted = scanned.gains.max()
    best.gain = max(best.gain, wanted - 3 * scanned.slack)
    if scanned.split_keys.bound > -np.inf:
        scanned.scans.refine(scanned.worker, 0)
    assert abs(best.gain - wanted) <= scanned.slack


@pytest.mark.parametrize("criterion", [record for record in RECORDS if not record.classifies], ids=name_of)
@quick
@given(rows, st.booleans())
def test_a_nodes_impurity(criterion, rows, two_outputs):
    _, weights, y = columns_of(rows, 0)
    y = np.column_stack([y, y[::-1] ** 2]) if two_outputs else y
    node = summarised(criterion, y, weights).node
    assert abs(node.weight * node.impurity - loss(criterion, y, weights)) <= 1e-12 * weights.sum() * (1 + y.max() ** 2)


@pytest.mark.parametrize("criterion", [record for record in RECORDS if record.classifies], ids=name_of)
def test_the_loss_of_classes_that_a_forest_discounts_by(rng, criterion):
    y = rng.permutation(30) % 4
    weights = rng.uniform(0.1, 3, 30)
    worker = summarised(criterion, y, weights)
    worker.node.limits.discount_subsets = True
    worker.routines.summarise(worker, 1)
    assert worker.node.loss * worker.node.gain_scale == pytest.approx(loss(criterion, y, weights), rel=1e-12)


@with_histograms
@settings(quick, max_examples=30)
@given(rows)
def test_a_bins_bound_is_never_below_a_cut_hidden_in_it(criterion, n_classes, rows):
    Scanned(criterion, *columns_of(rows, n_classes)).check_bounds()


@with_histograms
@settings(quick, max_examples=3)
@given(st.integers(0, 2**32), st.floats(0, 2))
def test_bounds_hold_with_many_keys_to_a_bin(criterion, n_classes, seed, weights_spread):
    rng = np.random.default_rng(seed)
    keys = rng.integers(0, 30_000, 120)
    weights = 10 ** rng.uniform(-weights_spread, weights_spread, 120)
    y = np.sin(keys / 3000) + rng.normal(size=120)
    scanned = Scanned(criterion, keys, weights, (2 * y).astype(int) % n_classes if n_classes else y)
    assert scanned.split_keys.shift > 1
    scanned.check_bounds()
