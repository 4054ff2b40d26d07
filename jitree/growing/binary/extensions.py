"""Oblique and surrogate splits. Each wraps the plan's `find_split`, and gives every worker scratch of its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitree.growing.binary.settings import LinearTests, RandomTests, Settings
from jitree.growing.binary.workspace import new_worker
from jitree.growing.training import Training
from jitree.kernels.binary import worker as state
from jitree.kernels.binary.oblique import linear, projections, random_projections, ridge
from jitree.kernels.binary.surrogates import agreement
from jitree.kernels.binary.surrogates import ranked as surrogates
from jitree.kernels.runtime.compile import Routine
from jitree.kernels.runtime.spans import scratch
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.tree import nodes

_FEWEST_SAMPLED = 8  # columns that a batch of random projections draws its terms from
_TERM_COST, _SURROGATE_COST = 4, 8  # of trying a column as either, in plain searches of it


class Extended(NamedTuple):
    equip: Callable[[state.Worker], None]
    details: int  # that one node may write, beyond a plain test's
    visits: int  # roughly what a row costs, in columns searched, beyond the plain search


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


def _equipping(new_search: Callable[..., Struct], *arguments: Any) -> Callable[[state.Worker], None]:
    return lambda worker: setattr(worker, "extension", new_search(*arguments))


def _with_oblique(plan: state.Plan, tests: LinearTests | RandomTests) -> Extended:
    usual, details = plan.find_split, nodes.HEADER + nodes.TERM * tests.max_terms
    if isinstance(tests, RandomTests):
        plan.find_split = random_projections.find_random_split
        return Extended(_equipping(_random_search, plan, usual, tests), details, tests.max_terms * tests.n_projections)
    plan.find_split = linear.find_linear_split
    visits = _TERM_COST * plan.max_features + tests.max_terms**2
    return Extended(_equipping(_linear_search, plan, usual, tests), details, visits)


def _with_surrogates(plan: state.Plan, most_categories: int) -> Extended:
    usual, plan.find_split = plan.find_split, surrogates.find_surrogate_split
    room = nodes.HEADER + most_categories + surrogates.MOST_SURROGATES * (nodes.SURROGATE_HEADER + most_categories)
    equip = _equipping(_surrogate_search, plan, usual, most_categories, room)
    return Extended(equip, room, _SURROGATE_COST * plan.n_candidates)


def extend(plan: state.Plan, training: Training, settings: Settings) -> Extended:
    """Put the `find_split` that the settings ask for in the plan."""
    if settings.oblique is None and settings.missing != "surrogate":
        return Extended(lambda worker: None, 0, 0)
    if plan.table.is_sparse:
        asked = "Oblique splits need" if settings.oblique else "missing='surrogate' needs"
        raise TypeError(f"{asked} dense data, but X is sparse. Use X.toarray().")
    if settings.oblique:
        return _with_oblique(plan, settings.oblique)
    if settings.monotonic is not None:
        raise ValueError("missing='surrogate' cannot be used with monotonic_cst: a surrogate could break the order.")
    return _with_surrogates(plan, int(training.schema.n_categories.max()))
