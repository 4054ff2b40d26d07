"""The oblique trees' tests: a linear model of the node's rows, whose scores are then cut like a column.

The terms most correlated with the target enter a ridge regression. With several classes or outputs, it regresses the
mixture of them that the terms explain best. For classes, a logistic regression between those that score above and
below average gives a second formula, which follows the boundary and not the classes' centres.
"""

import numpy as np

from jitree.kernels.binary.categorical.ordered import read_categories
from jitree.kernels.binary.criteria.summaries import target
from jitree.kernels.binary.criteria.sums import contribution
from jitree.kernels.binary.extension import draw_places, view_as
from jitree.kernels.binary.oblique.projections import (
    Term,
    centre_term,
    read_column,
    refine_formulas,
    scan_formula,
    search_axes,
    write_best_formula,
)
from jitree.kernels.binary.oblique.ridge import Ridge, covariance_with, factorise, predict, solve
from jitree.kernels.binary.search.draw import put_back_columns
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.lanes import repeated, store
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.ranking import CATEGORICAL

RAREST_CATEGORY = 0.02  # as a share of the node; rarer ones are left to the tests on subsets
FAINTEST_TERM = 0.02  # as a share of the largest coefficient; fainter ones only lengthen the formula
POWER_STEPS = 12
NEWTON_STEPS = 5
LOGISTIC_PENALTY = 0.02  # as a share of the ridge's, because the logistic loss curves far less than the squared error


class LinearSearch(Struct):
    ridge: Ridge  # its terms are the best so far, in order, and one more to try the next in
    regularization: float
    merits: F64  # for each term
    cross: F64  # (width,) for each term: its covariances with the node's responses
    categories: I32
    mixture: F64  # of the responses
    coefficients: F64
    step: F64
    scores: F64  # for each row
    positive: F64  # for each class


_own = view_as(LinearSearch)


@kernel
def _cross(worker: Worker, term: Term, cross: F64) -> float:
    """Store the term's covariances with the responses, and return their sum of squares."""
    for j in range(worker.width):
        cross[j] = 0.0
    unit, squares = 1 / term.spread, 0.0
    for output in range(worker.plan.n_outputs):
        for i in range(worker.n):
            j, amount = contribution(worker, i, output)
            cross[j] += amount * (term.centred[i] * unit)
    for j in range(worker.width):
        cross[j] /= worker.weight
        squares += cross[j] ** 2
    return squares


@kernel
def _offer_term(worker: Worker, search: LinearSearch, column: int, category: int) -> None:
    """Keep the term if it is among those that explain most on their own."""
    ridge, merits = search.ridge, search.merits
    terms, place = ridge.projector.terms, ridge.size
    term, variance = terms[place], 0.0
    read_column(worker, column, term.centred)
    if not centre_term(worker, term, column, category):
        return
    unit = 1 / term.spread
    for i in range(worker.n):
        variance += ridge.shares[i] * (term.centred[i] * unit) ** 2
    merit = _cross(worker, term, search.cross) / (variance + ridge.penalty)
    while place > 0 and merit > merits[place - 1] * (1 + 1e-9):  # a tie goes to the first, whatever the rounding
        terms[place], merits[place] = terms[place - 1], merits[place - 1]
        place -= 1
    terms[place], merits[place] = term, merit
    ridge.size = min(ridge.size + 1, len(terms) - 1)


@inline
def _list_categories(worker: Worker, column: int, common: I32) -> int:
    """List the column's common categories in order; just one if it is all that two need."""
    categories, sums = read_categories(worker, column), worker.category_sums
    n_present = count = 0
    for i in range(worker.n):
        sums[categories[i]] += worker.pairs[2 * i]
    for i in range(worker.n):
        category, share = categories[i], sums[categories[i]] / worker.weight
        sums[category] = 0.0
        n_present += category > 0 and share > 0
        if category > 0 and share > RAREST_CATEGORY * (1 + 1e-9):
            place, count = count, count + 1
            while place > 0 and common[place - 1] >= category:
                common[place], place = common[place - 1], place - 1
            common[place] = category - 1
    return min(count, 1) if n_present == 2 else count


@inline
def _choose_terms(worker: Worker, search: LinearSearch) -> None:
    plan, ridge = worker.plan, search.ridge
    ridge.n, ridge.size, ridge.penalty = worker.n, 0, search.regularization
    for i in range(worker.n):
        ridge.shares[i] = worker.pairs[2 * i] / worker.weight
    store(ridge.shares, worker.n, repeated(0.0, np.float64, 8))
    if plan.shuffle:
        draw_places(worker, 0, plan.max_features)
    for place in range(plan.max_features):
        column = worker.columns[place]
        if plan.traits[column] & CATEGORICAL:
            for k in range(_list_categories(worker, column, search.categories)):
                _offer_term(worker, search, column, search.categories[k])
        else:
            _offer_term(worker, search, column, -1)
    if plan.shuffle:
        put_back_columns(worker)


@kernel
def _fit_least_squares(worker: Worker, search: LinearSearch) -> None:
    """Reduced-rank regression, by power iteration from the mixture that the best term explains."""
    ridge, cross, mixture, coefficients, width = search.ridge, search.cross, search.mixture, search.step, worker.width
    factorise(ridge, 1.0)
    for a in range(ridge.size):
        _cross(worker, ridge.projector.terms[a], cross[a * width :])
        coefficients[a] = a == 0
    for _ in range(POWER_STEPS if width > 1 else 1):
        longest = 1e-300
        for j in range(width):
            mixture[j] = 0.0
            for a in range(ridge.size):
                mixture[j] += cross[a * width + j] * coefficients[a]
            longest = max(longest, abs(mixture[j]))
        for a in range(ridge.size):
            coefficients[a] = 0.0
            for j in range(width):
                coefficients[a] += cross[a * width + j] * (mixture[j] / longest)
        solve(ridge, coefficients)


@kernel
def _fit_logistic(worker: Worker, search: LinearSearch) -> None:
    """Newton's method, to tell the classes whose mean least-squares score is positive from the others."""
    ridge, coefficients, step, scores, n = search.ridge, search.coefficients, search.step, search.scores, worker.n
    positive, intercept = search.positive, 0.0
    predict(ridge, step, 0.0, scores)
    for i in range(n):
        positive[int(target(worker, i, 0))] = 0.0
    for i in range(n):
        positive[int(target(worker, i, 0))] += worker.pairs[2 * i] * scores[i]
    for a in range(ridge.size):
        coefficients[a] = 0.0
    ridge.penalty = search.regularization * LOGISTIC_PENALTY
    for _ in range(NEWTON_STEPS):
        predict(ridge, coefficients, intercept, scores)
        curvature = slope = 0.0
        for i in range(n):
            share, chance = worker.pairs[2 * i] / worker.weight, 1 / (1 + np.exp(-scores[i]))
            ridge.shares[i] = share * max(chance * (1 - chance), 1e-6)
            scores[i] = share * ((positive[int(target(worker, i, 0))] > 0) - chance)
            curvature, slope = curvature + ridge.shares[i], slope + scores[i]
        factorise(ridge, curvature)
        for a in range(ridge.size):
            step[a] = covariance_with(ridge, a, scores) - ridge.means[a] * slope - ridge.penalty * coefficients[a]
        solve(ridge, step)
        intercept += slope / curvature
        for a in range(ridge.size):
            coefficients[a] += step[a]
            intercept -= ridge.means[a] * step[a]


@kernel
def _try_formula(worker: Worker, ridge: Ridge, coefficients: F64) -> None:
    """Write the formula for a reader, with its largest term first, and offer its cuts."""
    projector, leading = ridge.projector, 0
    formula = projector.formulas[0]
    for a in range(ridge.size):
        leading = a if abs(coefficients[a]) > abs(coefficients[leading]) * (1 + 1e-9) else leading
    formula.size, formula.places[0], formula.weights[0] = 1, leading, 1.0
    for a in range(ridge.size):
        weight = coefficients[a] / coefficients[leading]
        if a != leading and FAINTEST_TERM < abs(weight) < np.inf:
            formula.places[formula.size], formula.weights[formula.size] = a, weight
            formula.size += 1
    if formula.size > 1:
        scan_formula(worker, projector, 0)
        refine_formulas(worker, projector, 1)


@routine
def find_linear_split(worker: Worker, unused: int) -> None:
    search = _own(worker.extension)
    ridge = search.ridge
    if not search_axes(worker, ridge.projector):
        return
    _choose_terms(worker, search)
    if ridge.size < 2:
        return
    _fit_least_squares(worker, search)
    _try_formula(worker, ridge, search.step)
    if worker.plan.n_classes and worker.plan.n_outputs == 1:
        _fit_logistic(worker, search)
        _try_formula(worker, ridge, search.coefficients)
    write_best_formula(worker, ridge.projector)
