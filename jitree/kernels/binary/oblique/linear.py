"""The oblique trees' tests: a linear model of the node's rows, whose scores are then cut like a column.

The terms most correlated with the target enter a ridge regression. With several classes or outputs, it regresses the
mixture of them that the terms explain best. For classes, a logistic regression between those that score above and
below average gives a second projection, which follows the boundary and not the classes' centres.
"""

import numpy as np

from jitree.kernels.binary.categorical.totals import CategoryScratch, add_to_totals, read_categories, zeroed_totals
from jitree.kernels.binary.node import Node, contribution, target
from jitree.kernels.binary.oblique import projections
from jitree.kernels.binary.oblique.ridge import Ridge, covariance_with, factorise, predict, solve
from jitree.kernels.binary.oblique.terms import CentredTerm, centre_term, read_column
from jitree.kernels.binary.search.column_draw import ColumnDraw, draw_columns, put_back_columns
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import Sizes, room
from jitree.kernels.runtime.simd import repeated, store
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct, view_as
from jitree.kernels.table.ranking import CATEGORICAL

RAREST_CATEGORY = 0.02  # as a share of the node; rarer ones are left to the tests on subsets
FAINTEST_TERM = 0.02  # as a share of the largest coefficient; fainter ones only lengthen the projection
POWER_STEPS = 12
NEWTON_STEPS = 5
LOGISTIC_PENALTY = 0.02  # as a share of the ridge's, because the logistic loss curves far less than the squared error


class LinearSearch(Struct):
    ridge: Ridge = room()  # its terms are the best so far, in order, and one more to try the next in
    regularization: float
    merits: F64 = room("terms")
    cross: F64 = room("terms", "sums")  # the terms' covariances with the node's responses
    common: I32 = room(int(1 / RAREST_CATEGORY))  # one column's common categories
    mixture: F64 = room("sums")  # of the responses
    least_squares: F64 = room("terms")  # the two models' coefficients
    logistic: F64 = room("terms")
    step: F64 = room("terms")
    scores: F64 = room("rows")  # Newton's method turns each into its gradient
    positive: F64 = room("sums")  # for each class


_own = view_as(LinearSearch)


def new_linear_search(sizes: Sizes, max_terms: int, regularization: float) -> LinearSearch:
    return LinearSearch.with_room({**sizes, "terms": max_terms + 1, "projections": 1}, regularization=regularization)


@kernel
def _cross(node: Node, term: CentredTerm, cross: F64) -> float:
    """Store the term's covariances with the responses, and return their sum of squares."""
    cross[: node.n_sums] = 0.0
    unit = 1 / term.spread
    squares = 0.0
    for output in range(node.targets.n_outputs):
        for i in range(node.n):
            j, amount = contribution(node, i, output)
            cross[j] += amount * (term.centred[i] * unit)
    for j in range(node.n_sums):
        cross[j] /= node.weight
        squares += cross[j] ** 2
    return squares


@kernel
def _offer_term(node: Node, search: LinearSearch, column: int, category: int) -> None:
    """Keep the term if it is among those that explain most on their own."""
    ridge = search.ridge
    merits = search.merits
    terms = ridge.projector.terms
    place = ridge.size
    term = terms[place]
    variance = 0.0
    read_column(node, column, term.centred)
    if not centre_term(node, term, column, category):
        return
    unit = 1 / term.spread
    for i in range(node.n):
        variance += ridge.shares[i] * (term.centred[i] * unit) ** 2
    merit = _cross(node, term, search.cross) / (variance + ridge.penalty)
    while place > 0 and merit > merits[place - 1] * (1 + 1e-9):  # a tie goes to the first, whatever the rounding
        terms[place], merits[place] = terms[place - 1], merits[place - 1]
        place -= 1
    terms[place] = term
    merits[place] = merit
    ridge.size = min(ridge.size + 1, len(terms) - 1)


@inline
def _list_common(node: Node, categories: CategoryScratch, column: int, common: I32) -> int:
    """List the column's common categories in order; just one if it is all that two need."""
    of_row = read_categories(node, categories, column)
    listed = categories.listed
    n_listed = 0
    n_present = 0
    count = 0
    totals = zeroed_totals(categories.totals, of_row, node.n)
    for i in range(node.n):
        n_listed = add_to_totals(totals, listed, n_listed, of_row[i], node.pairs[2 * i], 0.0)
    for j in range(n_listed):
        category = listed[j]
        share = totals[2 * listed[j]] / node.weight
        n_present += category > 0 and share > 0
        if category > 0 and share > RAREST_CATEGORY * (1 + 1e-9):
            place = count
            count = count + 1
            while place > 0 and common[place - 1] >= category:
                common[place] = common[place - 1]
                place = place - 1
            common[place] = category - 1
    return min(count, 1) if n_present == 2 else count


@inline
def _choose_terms(node: Node, draw: ColumnDraw, categories: CategoryScratch, search: LinearSearch) -> None:
    ridge = search.ridge
    ridge.n = node.n
    ridge.size = 0
    ridge.penalty = search.regularization
    for i in range(node.n):
        ridge.shares[i] = node.pairs[2 * i] / node.weight
    store(ridge.shares, node.n, repeated(0.0, np.float64, 8))
    draw_columns(draw, 0, draw.max_features)
    for place in range(draw.max_features):
        column = draw.columns[place]
        if node.table.traits[column] & CATEGORICAL:
            for k in range(_list_common(node, categories, column, search.common)):
                _offer_term(node, search, column, search.common[k])
        else:
            _offer_term(node, search, column, -1)
    put_back_columns(draw)


@kernel
def _fit_least_squares(node: Node, search: LinearSearch) -> None:
    """Reduced-rank regression, by power iteration from the mixture that the best term explains."""
    ridge = search.ridge
    cross = search.cross
    mixture = search.mixture
    width = node.n_sums
    coefficients = search.least_squares
    factorise(ridge, 1.0)
    for a in range(ridge.size):
        _cross(node, ridge.projector.terms[a], cross[a * width :])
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
def _fit_logistic(node: Node, search: LinearSearch) -> None:
    """Newton's method, to tell the classes whose mean least-squares score is positive from the others."""
    ridge = search.ridge
    coefficients = search.logistic
    step = search.step
    scores = search.scores
    n = node.n
    positive = search.positive
    intercept = 0.0
    predict(ridge, search.least_squares, 0.0, scores)
    for i in range(n):
        positive[int(target(node, i, 0))] = 0.0
    for i in range(n):
        positive[int(target(node, i, 0))] += node.pairs[2 * i] * scores[i]
    coefficients[: ridge.size] = 0.0
    ridge.penalty = search.regularization * LOGISTIC_PENALTY
    for _ in range(NEWTON_STEPS):
        predict(ridge, coefficients, intercept, scores)
        curvature = slope = 0.0
        for i in range(n):
            share = node.pairs[2 * i] / node.weight
            chance = 1 / (1 + np.exp(-scores[i]))
            ridge.shares[i] = share * max(chance * (1 - chance), 1e-6)
            scores[i] = share * ((positive[int(target(node, i, 0))] > 0) - chance)
            curvature = curvature + ridge.shares[i]
            slope = slope + scores[i]
        factorise(ridge, curvature)
        for a in range(ridge.size):
            step[a] = covariance_with(ridge, a, scores) - ridge.means[a] * slope - ridge.penalty * coefficients[a]
        solve(ridge, step)
        intercept += slope / curvature
        for a in range(ridge.size):
            coefficients[a] += step[a]
            intercept -= ridge.means[a] * step[a]


@kernel
def _try_projection(worker: Worker, ridge: Ridge, coefficients: F64) -> None:
    """Write the projection for a reader, with its largest term first, and offer its cuts."""
    projector = ridge.projector
    leading = 0
    projection = projector.projections[0]
    for a in range(ridge.size):
        leading = a if abs(coefficients[a]) > abs(coefficients[leading]) * (1 + 1e-9) else leading
    projection.size = 1
    projection.places[0] = leading
    projection.weights[0] = 1.0
    for a in range(ridge.size):
        weight = coefficients[a] / coefficients[leading]
        if a != leading and FAINTEST_TERM < abs(weight) < np.inf:
            projection.places[projection.size] = a
            projection.weights[projection.size] = weight
            projection.size += 1
    if projection.size > 1:
        projections.scan_projection(worker, projector, 0)
        projections.refine_projections(worker, projector, 1)


@routine
def find_linear_split(worker: Worker, unused: int) -> None:
    search = _own(worker.extension)
    node = worker.node
    ridge = search.ridge
    if not projections.search_axes_first(worker, ridge.projector):
        return
    _choose_terms(node, worker.draw, worker.categories, search)
    if ridge.size < 2:
        return
    _fit_least_squares(node, search)
    _try_projection(worker, ridge, search.least_squares)
    if node.targets.n_classes and node.targets.n_outputs == 1:
        _fit_logistic(node, search)
        _try_projection(worker, ridge, search.logistic)
    projections.write_best_projection(worker, ridge.projector)
