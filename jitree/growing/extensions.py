"""Oblique and surrogate splits. Each wraps the plan's `find_split`, and gives every worker scratch of its own."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jitree.growing.settings import LinearTests, RandomTests, Settings
from jitree.growing.training import Training
from jitree.growing.workspace import new_worker
from jitree.kernels import nodes
from jitree.kernels.growth import agreement, linear, projections, random_projections, ridge, state, surrogates
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.runtime.structs import Struct

_FEWEST_SAMPLED = 8  # columns that a batch of random projections draws its terms from


class Extended(NamedTuple):
    equip: Callable[[state.Worker], None]
    more_details: int  # that one node may write


def _floats(size: int) -> np.ndarray:
    return scratch(size, np.float64)


def _projector(plan: state.Plan, usual: Routine, n_terms: int, n_formulas: int) -> projections.Projector:
    return projections.Projector(
        search_columns=usual,
        terms=[projections.Term(centred=_floats(plan.table.n_rows)) for _ in range(n_terms)],
        formulas=[
            projections.Formula(places=scratch(n_terms, np.int32), weights=_floats(n_terms)) for _ in range(n_formulas)
        ],
        best=_floats(nodes.HEADER + nodes.TERM * n_terms),
    )


def _random_search(plan: state.Plan, usual: Routine, tests: RandomTests) -> Struct:
    in_batch = min(tests.n_projections, random_projections.BATCH)
    n_terms = min(max(in_batch, tests.max_terms, _FEWEST_SAMPLED), plan.n_candidates)
    projector = _projector(plan, usual, n_terms, in_batch)
    return random_projections.RandomSearch(projector=projector, shuffled=scratch(n_terms, np.int32), **tests._asdict())


def _linear_search(plan: state.Plan, usual: Routine, tests: LinearTests) -> Struct:
    size, n_rows, width = tests.max_terms, plan.table.n_rows, plan.n_outputs * max(plan.n_classes, 1)
    model = ridge.Ridge(projector=_projector(plan, usual, size + 1, 1), means=_floats(size), factor=_floats(size**2))
    model.shares, model.scaled = _floats(n_rows), _floats(n_rows)
    return linear.LinearSearch(
        ridge=model,
        regularization=tests.regularization,
        merits=_floats(size + 1),
        cross=_floats(size * width),
        categories=scratch(int(1 / linear.RAREST_CATEGORY), np.int32),
        mixture=_floats(width),
        coefficients=_floats(size),
        step=_floats(size),
        scores=_floats(n_rows),
        positive=_floats(width),
    )


def _surrogate_search(plan: state.Plan, usual: Routine, most_categories: int, room: int) -> Struct:
    arrays = {"feature": np.int32, "threshold": np.float64, "rule": np.uint8, "detail": np.int32}
    draft = {name: np.zeros(2, dtype) for name, dtype in arrays.items()} | {"details": _floats(2 * room)}
    scout = new_worker(plan, state.Sapling(counters=scratch(3, np.int64), **draft), most_categories)
    narrow = scout.plan = state.Plan.from_buffer_copy(plan)  # it points at the arrays that `plan` keeps alive
    narrow.find_split, narrow.n_candidates, narrow.max_features, narrow.shuffle = usual, 1, 1, False
    n_rows = plan.table.n_rows
    scout.rows, scout.pairs, scout.residuals = scratch(n_rows, np.int32), _floats(2 * n_rows), _floats(2 * n_rows)
    scout.lower, scout.upper = -np.inf, np.inf
    split = {"sides": scratch(n_rows, np.uint8), "leans": _floats(n_rows)}
    mimics = [
        agreement.Mimic(record=_floats(nodes.SURROGATE_HEADER + most_categories), **split)
        for _ in range(surrogates.MOST_SURROGATES + 1)
    ]
    return surrogates.SurrogateSearch(scout=scout, draft=nodes.Nodes(**draft), room=room, mimics=mimics)


def extend(plan: state.Plan, training: Training, settings: Settings) -> Extended:
    """Put the `find_split` that the settings ask for in the plan."""
    tests, usual = settings.oblique, plan.find_split
    if tests is None and settings.missing != "surrogate":
        return Extended(lambda worker: None, 0)
    if plan.table.is_sparse:
        asked = "Oblique splits need" if tests else "missing='surrogate' needs"
        raise TypeError(f"{asked} dense data, but X is sparse. Use X.toarray().")
    if isinstance(tests, RandomTests):
        plan.find_split, new_search = random_projections.find_random_split, partial(_random_search, plan, usual, tests)
    elif isinstance(tests, LinearTests):
        plan.find_split, new_search = linear.find_linear_split, partial(_linear_search, plan, usual, tests)
    elif settings.monotonic is not None:
        raise ValueError("missing='surrogate' cannot be used with monotonic_cst: a surrogate could break the order.")
    if tests:
        details = nodes.HEADER + nodes.TERM * tests.max_terms
    else:
        most = int(training.schema.n_categories.max())
        details = nodes.HEADER + most + surrogates.MOST_SURROGATES * (nodes.SURROGATE_HEADER + most)
        plan.find_split, new_search = (
            surrogates.find_surrogate_split,
            partial(_surrogate_search, plan, usual, most, details),
        )
    return Extended(lambda worker: setattr(worker, "extension", new_search()), details)
