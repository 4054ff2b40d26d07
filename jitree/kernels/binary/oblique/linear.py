"""The search of single oblique trees: fit a linear model to the node's rows, and cut its predictions like a column.

The terms that are most correlated with the target enter a ridge regression. The node has a *response* for each of its
sums: a numeric output, or the indicator of a class. With several responses, the regression is of the mixture of them
that the terms explain best, which is reduced-rank regression of rank one.

Classification with one output tries a second projection too. The classes are put in two groups, by whether their mean
prediction is above the node's, and a logistic regression separates the groups. That follows the boundary between the
classes, where least squares follows their centres.
"""

import numpy as np

from jitree.kernels.binary.categorical.totals import (
    MISSING_CATEGORY,
    CategoryScratch,
    add_to_totals,
    read_categories,
    zeroed_totals,
)
from jitree.kernels.binary.node import Node, contribution, target
from jitree.kernels.binary.oblique import projections
from jitree.kernels.binary.oblique.ridge import Ridge, dot_with_term, factorise, predict, solve
from jitree.kernels.binary.oblique.terms import NUMERIC, CentredTerm, centre_term, read_column
from jitree.kernels.binary.search.column_draw import ColumnDraw, draw_columns, put_back_columns
from jitree.kernels.binary.worker import Worker
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.logarithm import LOG_FLOOR
from jitree.kernels.runtime.scratch_layout import Sizes, scratch_field
from jitree.kernels.runtime.simd import broadcast, store
from jitree.kernels.runtime.spans import F64, I32
from jitree.kernels.runtime.structs import Struct, view_as
from jitree.kernels.table.ranking import CATEGORICAL

# A category is *common*, and may be a term, if it has more than this share of the node's weight. Rarer ones are left to
# the tests on subsets.
MIN_CATEGORY_SHARE = 0.02
# A term is dropped unless its coefficient is over this share of the largest, since it would only lengthen the test.
MIN_COEFFICIENT_SHARE = 0.02
POWER_STEPS = 12  # the steps of power iteration that find the mixture of responses
NEWTON_STEPS = 5  # the steps that fit the logistic regression
LOGISTIC_PENALTY = 0.02  # as a share of the ridge's, because the logistic loss curves far less than the squared error
MIN_CURVATURE = 1e-6  # the least that p (1 - p) may be in a Newton step
# A number is the larger of two only if it is over this multiple of the other, so that rounding never decides a tie.
_TIE_FACTOR = 1 + 1e-9


class LinearSearch(Struct):
    # its terms are the best so far, in order of merit, and then a spare one for the next to try
    ridge: Ridge = scratch_field()
    regularization: float  # the ridge penalty
    merits: F64 = scratch_field("terms")  # how much of the responses each term explains on its own
    # (terms, responses): between each standardised term and each response
    covariances: F64 = scratch_field("terms", "sums")
    common_codes: I32 = scratch_field(int(1 / MIN_CATEGORY_SHARE))  # the codes of one column's common categories
    mixture: F64 = scratch_field("sums")  # the weight of each response in the one that is regressed
    least_squares: F64 = scratch_field("terms")  # the coefficients of the ridge regression
    logistic: F64 = scratch_field("terms")  # and of the logistic regression
    newton_step: F64 = scratch_field("terms")
    # each row's linear prediction, which a Newton step then turns into its residual
    predictions: F64 = scratch_field("rows")
    # each class's Σ w * least-squares prediction, whose sign gives its group
    class_predictions: F64 = scratch_field("sums")


_as_linear_search = view_as(LinearSearch)


def new_linear_search(sizes: Sizes, max_terms: int, regularization: float) -> LinearSearch:
    """Allocate a worker's search."""
    return LinearSearch.with_scratch({**sizes, "terms": max_terms + 1, "projections": 1}, regularization=regularization)


# Choosing the terms.


@kernel
def _store_covariances(node: Node, term: CentredTerm, covariances: F64) -> float:
    """Store the standardised term's covariance with each response, and return the sum of their squares."""
    covariances[: node.n_sums] = 0.0
    scale = 1 / term.spread
    for output in range(node.targets.n_outputs):
        for i in range(node.n):
            j, amount = contribution(node, i, output)
            covariances[j] += amount * (term.centred[i] * scale)
    squares = 0.0
    for j in range(node.n_sums):
        covariances[j] /= node.weight
        squares += covariances[j] ** 2
    return squares


@kernel
def _offer_term(node: Node, search: LinearSearch, column: int, category: int) -> None:
    """Keep the term if it is among the best by merit, which is Σ covariance² / (its variance + the penalty)."""
    ridge = search.ridge
    merits = search.merits
    terms = ridge.projector.terms
    place = ridge.n_terms
    term = terms[place]
    read_column(node, column, term.centred)
    if not centre_term(node, term, column, category):
        return
    scale = 1 / term.spread
    variance = 0.0
    for i in range(node.n):
        variance += ridge.row_weights[i] * (term.centred[i] * scale) ** 2
    merit = _store_covariances(node, term, search.covariances) / (variance + ridge.penalty)

    # One step of insertion sort, in which a tie goes to the earlier term. In a full list, the last becomes the spare.
    while place > 0 and merit > merits[place - 1] * _TIE_FACTOR:
        merits[place] = merits[place - 1]
        terms[place] = terms[place - 1]
        place -= 1
    terms[place] = term
    merits[place] = merit
    ridge.n_terms = min(ridge.n_terms + 1, len(terms) - 1)


@inline
def _insert_in_order(codes: I32, count: int, code: int) -> None:
    """Add a new code to the `count` ascending codes."""
    place = count
    while place > 0 and codes[place - 1] > code:
        codes[place] = codes[place - 1]
        place -= 1
    codes[place] = code


@inline
def _list_common_categories(node: Node, categories: CategoryScratch, column: int, common_codes: I32) -> int:
    """List the codes of the column's common categories in ascending order, and return how many to make terms of.

    If the node has only two categories, one is enough, since the other's indicator would say the same.
    """
    of_row = read_categories(node, categories, column)
    listed = categories.listed
    totals = zeroed_totals(categories.totals, of_row, node.n)
    n_listed = 0
    for i in range(node.n):
        n_listed = add_to_totals(totals, listed, n_listed, of_row[i], node.pairs[2 * i], 0.0)
    n_present = 0
    n_common = 0
    for place in range(n_listed):
        category = listed[place]
        share = totals[2 * category] / node.weight
        is_known = category > MISSING_CATEGORY
        n_present += is_known and share > 0
        if is_known and share > MIN_CATEGORY_SHARE * _TIE_FACTOR:
            _insert_in_order(common_codes, n_common, category - 1)
            n_common += 1
    return min(n_common, 1) if n_present == 2 else n_common


@inline
def _choose_terms(node: Node, draw: ColumnDraw, categories: CategoryScratch, search: LinearSearch) -> None:
    """Set up the ridge regression, with the best terms of the `max_features` columns that the node draws."""
    ridge = search.ridge
    ridge.n_rows = node.n
    ridge.n_terms = 0
    ridge.penalty = search.regularization
    for i in range(node.n):
        ridge.row_weights[i] = node.pairs[2 * i] / node.weight
    store(ridge.row_weights, node.n, broadcast(0.0, np.float64, 8))
    draw_columns(draw, 0, draw.max_features)
    for place in range(draw.max_features):
        column = draw.columns[place]
        if node.table.traits[column] & CATEGORICAL:
            n_common = _list_common_categories(node, categories, column, search.common_codes)
            for k in range(n_common):
                _offer_term(node, search, column, search.common_codes[k])
        else:
            _offer_term(node, search, column, NUMERIC)
    put_back_columns(draw)


# Fitting the two models.


@kernel
def _fit_least_squares(node: Node, search: LinearSearch) -> None:
    """Set `least_squares` by power iteration, starting from the best term alone.

    Each step takes as the mixture the responses' covariances with the current prediction, and regresses that mixture.
    """
    ridge = search.ridge
    covariances = search.covariances
    mixture = search.mixture
    n_responses = node.n_sums
    coefficients = search.least_squares
    factorise(ridge, 1.0)
    for a in range(ridge.n_terms):
        _store_covariances(node, ridge.projector.terms[a], covariances[a * n_responses :])
        coefficients[a] = 1.0 if a == 0 else 0.0
    n_steps = POWER_STEPS if n_responses > 1 else 1
    for _ in range(n_steps):
        max_norm = LOG_FLOOR  # dividing the mixture by this keeps the iteration from overflowing or vanishing
        for j in range(n_responses):
            mixture[j] = 0.0
            for a in range(ridge.n_terms):
                mixture[j] += covariances[a * n_responses + j] * coefficients[a]
            max_norm = max(max_norm, abs(mixture[j]))
        for a in range(ridge.n_terms):
            coefficients[a] = 0.0
            for j in range(n_responses):
                coefficients[a] += covariances[a * n_responses + j] * (mixture[j] / max_norm)
        solve(ridge, coefficients)


@inline
def _class_of(node: Node, i: int) -> int:
    return int(target(node, i, 0))


@inline
def _linearise(node: Node, ridge: Ridge, class_predictions: F64, log_odds: F64, n: int) -> tuple[float, float]:
    """Set up a Newton step of the logistic loss as weighted least squares, and return the Σ weight and Σ residual.

    A row with share s of the node's weight and probability p weighs s p (1 - p). Its residual is s (y - p), which takes
    the place of its log-odds.
    """
    total_weight = 0.0
    total_residual = 0.0
    for i in range(n):
        share = node.pairs[2 * i] / node.weight
        probability = 1 / (1 + np.exp(-log_odds[i]))
        ridge.row_weights[i] = share * max(probability * (1 - probability), MIN_CURVATURE)
        y = class_predictions[_class_of(node, i)] > 0
        residual = share * (y - probability)
        log_odds[i] = residual
        total_weight += ridge.row_weights[i]
        total_residual += residual
    return total_weight, total_residual


@kernel
def _fit_logistic(node: Node, search: LinearSearch) -> None:
    """Set `logistic` by Newton's method, to tell apart the classes with positive and negative mean predictions."""
    ridge = search.ridge
    coefficients = search.logistic
    step = search.newton_step
    predictions = search.predictions
    n = node.n
    class_predictions = search.class_predictions
    predict(ridge, search.least_squares, 0.0, predictions)
    for i in range(n):
        class_predictions[_class_of(node, i)] = 0.0
    for i in range(n):
        class_predictions[_class_of(node, i)] += node.pairs[2 * i] * predictions[i]

    intercept = 0.0
    coefficients[: ridge.n_terms] = 0.0
    ridge.penalty = search.regularization * LOGISTIC_PENALTY
    for _ in range(NEWTON_STEPS):
        predict(ridge, coefficients, intercept, predictions)
        total_weight, total_residual = _linearise(node, ridge, class_predictions, predictions, n)
        residuals = predictions
        factorise(ridge, total_weight)
        for a in range(ridge.n_terms):  # minus the gradient of the penalised loss, with the term centred on its mean
            covariance = dot_with_term(ridge, a, residuals) - ridge.means[a] * total_residual
            step[a] = covariance - ridge.penalty * coefficients[a]
        solve(ridge, step)
        intercept += total_residual / total_weight
        for a in range(ridge.n_terms):
            coefficients[a] += step[a]
            intercept -= ridge.means[a] * step[a]


@kernel
def _try_projection(worker: Worker, ridge: Ridge, coefficients: F64) -> None:
    """Offer the cuts of the projection that has these coefficients, unless it comes down to one term.

    So that the test is easy to read, its largest term comes first with a weight of 1, and its faintest are dropped.
    """
    projector = ridge.projector
    projection = projector.projections[0]
    leading = 0
    for a in range(ridge.n_terms):
        if abs(coefficients[a]) > abs(coefficients[leading]) * _TIE_FACTOR:
            leading = a
    projection.n_terms = 1
    projection.places[0] = leading
    projection.weights[0] = 1.0
    for a in range(ridge.n_terms):
        weight = coefficients[a] / coefficients[leading]
        if a != leading and MIN_COEFFICIENT_SHARE < abs(weight) < np.inf:
            projection.places[projection.n_terms] = a
            projection.weights[projection.n_terms] = weight
            projection.n_terms += 1
    if projection.n_terms > 1:
        projections.scan_projection(worker, projector, 0)
        projections.refine_projections(worker, projector, 1)


@routine
def find_linear_split(worker: Worker, unused: int) -> None:
    """Write the test of the best split on a single column or on a linear model's predictions."""
    search = _as_linear_search(worker.extension)
    node = worker.node
    ridge = search.ridge
    if not projections.search_axes_first(worker, ridge.projector):
        return
    _choose_terms(node, worker.draw, worker.categories, search)
    if ridge.n_terms < 2:
        return
    _fit_least_squares(node, search)
    _try_projection(worker, ridge, search.least_squares)
    if node.targets.n_classes and node.targets.n_outputs == 1:
        _fit_logistic(node, search)
        _try_projection(worker, ridge, search.logistic)
    projections.write_best_projection(worker, ridge.projector)
