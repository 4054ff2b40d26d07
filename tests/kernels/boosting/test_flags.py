"""The tests of significance that screening uses, against SciPy and plain NumPy."""

import numpy as np
import pytest
from scipy import sparse, stats

from jitree.growing.boosting.flags import Flags, discoveries, levels_of, packed
from jitree.kernels.boosting.flag_pairs import PartnerSearch, find_partner
from jitree.kernels.runtime.launch import launch


@pytest.mark.parametrize("sizes", [(20, 64), (65, 200)])
def test_each_column_gets_the_partner_whose_correlation_differs_most(sizes):
    rng = np.random.default_rng(0)
    sides = [rng.random((n_rows, 12)) < np.linspace(0.3, 0.7, 12) for n_rows in sizes]
    sides[0][:, 4] = True
    with np.errstate(invalid="ignore"):
        high, low = (np.nan_to_num(np.corrcoef(side.T)) for side in sides)
    expected = np.abs(high - low) * (1 - np.eye(12))
    job = PartnerSearch(too_high=packed(sides[0]), too_low=packed(sides[1]))
    job.partners = np.zeros(12, np.int32)
    job.differences = np.zeros(12)
    launch(find_partner, job, range(12), 1)
    assert job.partners.tolist() == expected.argmax(axis=1).tolist()
    assert np.allclose(job.differences, expected.max(axis=1))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_p_values_are_those_of_a_table_of_classes_by_sides_of_the_median(storage):
    rng = np.random.default_rng(0)
    classes = rng.integers(0, 3, 301)
    shifted = rng.normal(size=301) + classes / 4
    X = np.column_stack([shifted + 9, shifted - 9, shifted > 2, shifted > -1, -1.0 * (shifted > 1), np.ones(301)])
    above = [shifted > np.median(shifted)] * 2 + [shifted > 2, shifted > -1, shifted > 1]
    expected = [stats.chi2_contingency(stats.contingency.crosstab(classes, own).count) for own in above]
    rows = np.arange(301)
    found = Flags(storage(X), rows).dependence_on(classes, rows)
    assert np.allclose(found.p_values, [*(own.pvalue for own in expected), 1], atol=0)
    assert np.allclose(found.z_scores, [*((own.statistic - 2) / 2 for own in expected), 0])


def test_missing_values_are_evidence():
    classes = np.arange(100) % 2
    rows = np.arange(100)
    assert Flags(np.where(classes, np.nan, 3.0)[:, None], rows).dependence_on(classes, rows).p_values < 1e-20


def test_discoveries_are_those_of_benjamini_and_hochberg():
    p_values = np.random.default_rng(0).random(200) ** 3
    assert np.array_equal(discoveries(p_values), stats.false_discovery_control(p_values) <= 0.1)
    assert not discoveries(np.full(5, 0.5)).any()


@pytest.mark.parametrize("usual", [0, 1])
def test_a_target_that_is_nearly_constant_still_has_two_levels(usual):
    levels = levels_of(np.array([usual] * 19 + [1 - usual], float))
    assert len(set(levels[:19])) == 1 and levels[19] != levels[0]


def test_noise_seldom_gives_a_pair():
    rng = np.random.default_rng(0)
    rows = np.arange(500)
    flags = Flags(rng.normal(size=(500, 60)), rows)
    found = [len(flags.pairs_in(rng.normal(size=(1, 500)), rows, np.zeros(60), 1)) > 0 for _ in range(40)]
    assert np.mean(found) < 0.35
