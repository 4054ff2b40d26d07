"""The oblique forests' tests: sums of a few random terms with random weights, tried beside the usual columns."""

import numpy as np

from jitree.kernels.binary.extension import draw_places, view_as
from jitree.kernels.binary.oblique.projections import (
    Formula,
    Projector,
    centre_term,
    read_column,
    refine_formulas,
    scan_formula,
    search_axes,
    write_best_formula,
)
from jitree.kernels.binary.search.draw import put_back_columns
from jitree.kernels.binary.worker import KEPT, Worker
from jitree.kernels.random import STEP, below, uniform
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.table.ranking import CATEGORICAL

BATCH = KEPT  # projections that share one sample of terms, and are all scanned before any is refined
FEWEST_ROWS = 10  # in smaller nodes, projections cost most of the time and memory and gain no accuracy
LIGHTEST = 0.25  # the size of a weight is uniform between this and 1 more


class RandomSearch(Struct):
    projector: Projector
    n_projections: int
    max_terms: int
    shuffled: I32  # the places of the terms


_own = view_as(RandomSearch)


@inline
def _draw(worker: Worker, limit: int) -> int:
    worker.state += STEP
    return below(worker.state, limit)


@kernel
def _load_terms(worker: Worker, search: RandomSearch) -> int:
    """Read a sample of the columns, and return how many of them vary. A random row chooses a column's category."""
    terms, count = search.projector.terms, 0
    draw_places(worker, 0, len(terms))
    for place in range(len(terms)):
        column, term, category = worker.columns[place], terms[count], -1
        read_column(worker, column, term.centred)
        if worker.plan.traits[column] & CATEGORICAL:
            value = term.centred[_draw(worker, worker.n)]
            category = 0 if np.isnan(value) else int(value)
        search.shuffled[count] = count
        count += centre_term(worker, term, column, category)
    put_back_columns(worker)
    return count


@inline
def _draw_formula(worker: Worker, search: RandomSearch, n_terms: int, formula: Formula) -> None:
    shuffled = search.shuffled
    formula.size = 2 + _draw(worker, min(search.max_terms, n_terms) - 1)
    for k in range(formula.size):
        drawn = _draw(worker, 2 * (n_terms - k))
        other = k + (drawn >> 1)
        shuffled[k], shuffled[other] = shuffled[other], shuffled[k]
        worker.state += STEP
        formula.places[k], sign = shuffled[k], 1 - 2 * (drawn & (k > 0))
        formula.weights[k] = sign * (LIGHTEST + uniform(worker.state))


@routine
def find_random_split(worker: Worker, unused: int) -> None:
    search = _own(worker.extension)
    projector, n_terms = search.projector, 0
    if not search_axes(worker, projector) or worker.n < FEWEST_ROWS:
        return
    for first in range(0, search.n_projections, BATCH):
        if first == 0 or len(projector.terms) < worker.plan.n_candidates:
            n_terms = _load_terms(worker, search)
        count = min(BATCH, search.n_projections - first) if n_terms > 1 else 0
        for number in range(count):
            _draw_formula(worker, search, n_terms, projector.formulas[number])
            scan_formula(worker, projector, number)
        refine_formulas(worker, projector, count)
    write_best_formula(worker, projector)
