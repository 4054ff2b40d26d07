"""`choose_routines` gives a fit every routine that it can reach, and no other."""

from itertools import product

import numpy as np
import pytest

from jitree.criteria import GINI, SQUARED_ERROR
from jitree.growing.binary.routines import TrainingShape, choose_routines
from jitree.growing.binary.settings import LinearTests, RandomTests, Settings
from jitree.kernels.binary.node import Scans
from jitree.kernels.binary.worker import Routines
from jitree.kernels.runtime.compile import Routine
from tests.kernels.binary.plain_losses import RECORDS, name_of

PLAIN = TrainingShape(n_rows=9, n_columns=2, n_outputs=1, n_classes=2, n_categories=0, is_sparse=False, bootstrap=True)
OPTIONS = {
    "splitter": ["best", "random"],
    "categorical_split": ["subset", "one_vs_rest"],
    "monotonic": [None, np.array([1, 0], np.int32)],
    "max_leaf_nodes": [None, 4],
    "exhaustive_subsets": [True, False],
    "discount_subsets": [True, False],
}
WRAPPERS = [{}, {"missing": "surrogate"}, {"oblique": LinearTests(2, 0.1)}, {"oblique": RandomTests(2, 3)}]

# The fields that each routine calls through, as its source has them.
CALLS = {
    "grow_node": {"summarise", "find_split"},
    "grow_best_node": {"summarise", "find_split"},
    "find_sparse_split": {"start_side", "search_axes"},
    "find_linear_split": {"search_axes", "scan"},
    "find_random_split": {"search_axes", "scan"},
    "find_surrogate_split": {"summarise", "search_axes"},
    "search_axes": {"search_group"},
    "search_dense_group": {"scan"},
    "search_random_group": {"scan"},
    "search_sparse_group": {"try_side"},
    "search_random_sparse_group": {"try_side"},
    "search_single_categories": {"start_side", "try_side"},
    "search_subsets": {"order_categories"},
    "search_discounted": {"scan"},
    "scan_category_means": {"write_listed"},
    "scan_single_means": {"write_listed"},
    "scan_category_shares": {"write_listed", "search_categories", "scan"},
    "scan_classes": {"scan_by_sorting"},
    "refine_classes": {"sweep"},
    "scan_by_sorting": {"sweep"},
    "search_large_node": {"gather_part", "scan_part"},
    "partition_large_node": {"move_part"},
}


def configurations(criterion):
    for values, wrapper in product(product(*OPTIONS.values()), WRAPPERS):
        settings = Settings(criterion, 2, **dict(zip(OPTIONS, values, strict=True)), **wrapper)
        for n_outputs, n_classes, kind in product(
            (1, 2), (2, 5) if criterion.classifies else (0,), ("numbers", "categories", "sparse")
        ):
            sizes = 1000**n_outputs, 2, n_outputs, n_classes, 4 * (kind == "categories")
            shape = TrainingShape(*sizes, kind == "sparse", n_outputs == 1)
            constrained = settings.monotonic is not None
            if wrapper and (shape.is_sparse or constrained or settings.splitter == "random"):
                continue
            if not constrained or (n_outputs == 1 and n_classes <= 2):
                yield settings, shape


def reached(settings, shape, routines):
    """The fields that a fit can call through in one kind of node."""
    fields = ["start_tree", "step"] + ["draw_rows"] * shape.bootstrap
    exact = settings.splitter == "best"
    fields += ["partition_large_node"] * shape.is_large
    for field in fields:
        assert field in routines, f"{field} is unset for {settings} and {shape}"
        name = repr(routines[field])
        more = set(CALLS.get(name, ()))
        if name == "search_dense_group":  # it looks whether the first two are set
            more |= {"search_tiny", "scan_category_means"} & routines.keys()
            more |= {"search_categories"} if shape.n_categories else set()
            more |= {"search_large_node"} if shape.is_large else set()
        more |= {"write_subset"} if name == "search_axes" and shape.n_categories else set()
        more |= {"refine"} if name in ("scan_residuals", "scan_classes") and exact else set()  # two keys hide no cut
        more |= {"order_categories"} if name == "search_single_categories" and settings.monotonic is not None else set()
        fields += more - set(fields)
    return set(fields)


@pytest.mark.parametrize("criterion", RECORDS, ids=name_of)
def test_the_routines_chosen_are_those_that_can_be_reached(criterion):
    for settings, shape in configurations(criterion):
        common, for_residuals, for_sums = choose_routines(settings, shape)
        summarise = repr(common["summarise"])
        assert bool(for_sums) == (summarise != "summarise_residuals")
        assert for_residuals or summarise != "summarise_residuals"
        assert not for_residuals or summarise in ("summarise_residuals", "summarise_classes")
        called = set()
        for scans in filter(None, (for_residuals, for_sums)):
            fields = reached(settings, shape, common | scans)
            assert scans.keys() <= fields & Scans.numba_type.members.keys()
            called |= fields
        assert common.keys() - {"search_axes"} <= called & Routines.numba_type.members.keys()


def test_the_choice_is_printable_and_compiles_nothing(monkeypatch):
    monkeypatch.setattr(Routine, "address", property(lambda routine: pytest.fail(f"{routine} was compiled")))
    chosen = choose_routines(Settings(GINI, 2), PLAIN)
    assert (
        str(chosen.for_residuals) == "{'scan': scan_residuals, 'refine': refine_residuals, 'search_tiny': search_tiny}"
    )
    assert repr(chosen.common["find_split"]) == "search_axes" and not chosen.for_sums


@pytest.mark.parametrize(
    ("options", "is_sparse", "message"),
    [
        ({"max_bins": 8, "splitter": "random"}, False, "extra trees"),
        ({"max_bins": 8}, True, "max_bins is not supported with sparse"),
        ({"missing": "surrogate"}, True, "needs dense data"),
        ({"oblique": LinearTests(2, 0.1)}, True, "need dense data"),
        ({"missing": "surrogate", "monotonic": np.ones(2, np.int32)}, False, "could break the order"),
    ],
)
def test_what_no_routine_serves_is_refused(options, is_sparse, message):
    with pytest.raises((ValueError, TypeError), match=message):
        choose_routines(Settings(SQUARED_ERROR, 2, **options), PLAIN._replace(n_classes=0, is_sparse=is_sparse))
