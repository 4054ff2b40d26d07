"""The oblique forests' tests: sums of a few random terms with random weights, tried beside the usual columns."""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.binary.oblique import projections
from jitree.kernels.binary.oblique.terms import centre_term, read_column
from jitree.kernels.binary.search.column_draw import ColumnDraw, draw_columns, next_state, put_back_columns
from jitree.kernels.binary.search.split_keys import KEPT
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import below, uniform
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.rooms import Sizes, room
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import Struct, view_as
from jitree.kernels.table.ranking import CATEGORICAL

BATCH = KEPT  # projections that share one sample of terms, and are all scanned before any is refined
FEWEST_SAMPLED = 8  # columns that a batch draws its terms from
FEWEST_ROWS = 10  # in smaller nodes, projections cost most of the time and memory and gain no accuracy
LIGHTEST = 0.25  # the size of a weight is uniform between this and 1 more


class RandomSearch(Struct):
    projector: projections.Projector = room()
    n_projections: int
    max_terms: int
    shuffled: I32 = room("terms")  # the places of the terms


_own = view_as(RandomSearch)


def new_random_search(sizes: Sizes, n_candidates: int, max_terms: int, n_projections: int) -> RandomSearch:
    in_batch = min(n_projections, BATCH)
    sizes = {**sizes, "terms": min(max(in_batch, max_terms, FEWEST_SAMPLED), n_candidates), "projections": in_batch}
    return RandomSearch.with_room(sizes, max_terms=max_terms, n_projections=n_projections)


@kernel
def _load_terms(node: Node, draw: ColumnDraw, search: RandomSearch) -> int:
    """Read a sample of the columns, and return how many of them vary. A random row chooses a column's category."""
    terms = search.projector.terms
    count = 0
    draw_columns(draw, 0, len(terms))
    for place in range(len(terms)):
        column = draw.columns[place]
        term = terms[count]
        category = -1
        read_column(node, column, term.centred)
        if node.table.traits[column] & CATEGORICAL:
            value = term.centred[below(next_state(draw), node.n)]
            category = 0 if np.isnan(value) else int(value)
        search.shuffled[count] = count
        count += centre_term(node, term, column, category)
    put_back_columns(draw)
    return count


@inline
def _draw_projection(draw: ColumnDraw, search: RandomSearch, n_terms: int, projection: projections.Projection) -> None:
    shuffled = search.shuffled
    projection.size = 2 + below(next_state(draw), min(search.max_terms, n_terms) - 1)
    for k in range(projection.size):
        drawn = below(next_state(draw), 2 * (n_terms - k))
        other = k + (drawn >> 1)
        sign = 1 - 2 * (drawn & (k > 0))
        shuffled[k], shuffled[other] = shuffled[other], shuffled[k]
        projection.places[k], projection.weights[k] = shuffled[k], sign * (LIGHTEST + uniform(next_state(draw)))


@routine
def find_random_split(worker: Worker, unused: int) -> None:
    search = _own(worker.extension)
    projector = search.projector
    n_terms = 0
    if not projections.search_axes_first(worker, projector) or worker.node.n < FEWEST_ROWS:
        return
    for first in range(0, search.n_projections, BATCH):
        if first == 0 or len(projector.terms) < worker.draw.n_candidates:
            n_terms = _load_terms(worker.node, worker.draw, search)
        count = min(BATCH, search.n_projections - first) if n_terms > 1 else 0
        for number in range(count):
            _draw_projection(worker.draw, search, n_terms, projector.projections[number])
            projections.scan_projection(worker, projector, number)
        projections.refine_projections(worker, projector, count)
    projections.write_best_projection(worker, projector)
