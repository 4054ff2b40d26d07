"""The search of oblique forests: sparse random projections, which are tried after the usual single columns.

Each projection is a sum of a few random terms with random weights. Reading and centring a column costs more than adding
it to a sum, so the projections are made in *batches*, each of which draws its terms from one sample of the columns.
"""

import numpy as np

from jitree.kernels.binary.node import Node
from jitree.kernels.binary.oblique import projections
from jitree.kernels.binary.oblique.terms import NUMERIC, centre_term, read_column
from jitree.kernels.binary.search.column_draw import ColumnDraw, draw_columns, next_state, put_back_columns
from jitree.kernels.binary.search.split_keys import KEPT
from jitree.kernels.binary.worker import Worker
from jitree.kernels.random import random_below, uniform
from jitree.kernels.runtime.compile import inline, kernel, routine
from jitree.kernels.runtime.scratch_layout import Sizes, scratch_field
from jitree.kernels.runtime.spans import I32
from jitree.kernels.runtime.structs import Struct, view_as
from jitree.kernels.table.ranking import CATEGORICAL

BATCH_SIZE = KEPT  # a whole batch is scanned before any is refined, so each projection needs its own split keys
FEWEST_SAMPLED_COLUMNS = 8  # a batch samples at least this many, if the tree has them
FEWEST_ROWS = 10  # in smaller nodes, projections cost most of the time and memory and gain no accuracy
SMALLEST_WEIGHT = 0.25  # the absolute value of a weight is uniform between this and 1 more


class RandomSearch(Struct):
    projector: projections.Projector = scratch_field()
    n_projections: int  # tried in each node
    max_terms: int  # in one projection
    # the places of the batch's terms; each projection shuffles its own to the front
    shuffled: I32 = scratch_field("terms")


_as_random_search = view_as(RandomSearch)


def new_random_search(sizes: Sizes, n_candidates: int, max_terms: int, n_projections: int) -> RandomSearch:
    """Allocate a worker's search, for trees that may each use `n_candidates` columns."""
    batch_size = min(n_projections, BATCH_SIZE)
    n_sampled_columns = min(max(batch_size, max_terms, FEWEST_SAMPLED_COLUMNS), n_candidates)
    sizes = {**sizes, "terms": n_sampled_columns, "projections": batch_size}
    return RandomSearch.with_scratch(sizes, max_terms=max_terms, n_projections=n_projections)


@kernel
def _sample_terms(node: Node, draw: ColumnDraw, search: RandomSearch) -> int:
    """Make a term of each column in a random sample. Keep those that vary, and return their number.

    A categorical column's term indicates the category of a random row, or the first category if that row has none.
    """
    terms = search.projector.terms
    n_terms = 0
    draw_columns(draw, 0, len(terms))
    for place in range(len(terms)):
        column = draw.columns[place]
        term = terms[n_terms]
        read_column(node, column, term.centred)
        category = NUMERIC
        if node.table.traits[column] & CATEGORICAL:
            value = term.centred[random_below(next_state(draw), node.n)]
            category = 0 if np.isnan(value) else int(value)
        search.shuffled[n_terms] = n_terms
        varies = centre_term(node, term, column, category)
        n_terms += varies  # branch-free: the next term overwrites one that does not vary
    put_back_columns(draw)
    return n_terms


@inline
def _draw_projection(draw: ColumnDraw, search: RandomSearch, n_terms: int, projection: projections.Projection) -> None:
    """Draw from 2 to `max_terms` of the batch's terms, by a partial Fisher-Yates shuffle, and a weight for each."""
    shuffled = search.shuffled
    most_terms = min(search.max_terms, n_terms)
    projection.n_terms = 2 + random_below(next_state(draw), most_terms - 1)
    for k in range(projection.n_terms):
        # One draw chooses the term and, by its lowest bit, the sign. The first weight is always positive, since
        # negating a whole projection gives the same splits.
        drawn = random_below(next_state(draw), 2 * (n_terms - k))
        other = k + (drawn >> 1)
        is_negative = drawn & (k > 0)
        sign = 1 - 2 * is_negative
        shuffled[k], shuffled[other] = shuffled[other], shuffled[k]
        weight = sign * (SMALLEST_WEIGHT + uniform(next_state(draw)))
        projection.places[k] = shuffled[k]
        projection.weights[k] = weight


@routine
def find_random_split(worker: Worker, unused: int) -> None:
    """Write the test of the best split on a single column or on a random projection."""
    search = _as_random_search(worker.extension)
    projector = search.projector
    if not projections.search_axes_first(worker, projector) or worker.node.n < FEWEST_ROWS:
        return
    n_terms = 0
    for first in range(0, search.n_projections, BATCH_SIZE):
        # If a sample holds every column that the tree may use, the first batch's serves them all.
        if first == 0 or len(projector.terms) < worker.draw.n_candidates:
            n_terms = _sample_terms(worker.node, worker.draw, search)
        batch_size = min(BATCH_SIZE, search.n_projections - first) if n_terms > 1 else 0
        for number in range(batch_size):
            _draw_projection(worker.draw, search, n_terms, projector.projections[number])
            projections.scan_projection(worker, projector, number)
        projections.refine_projections(worker, projector, batch_size)
    projections.write_best_projection(worker, projector)
