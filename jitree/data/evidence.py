"""Statistical tests on the targets, which decide between two ways to read a column's values."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtrc, xlogy

from jitree._cached import cached_property
from jitree.data.cells import Coded

N_QUANTILES = 4  # a regression target is cut into this many strata
_SIGNIFICANCE = 1e-4  # the chance of keeping apart some spellings of one column that mean the same
_CLEAR_SIGNAL = 4.0  # standard deviations
_ROUGH = 0.3  # below this correlation between neighbouring values' effects, their order says little


class Evidence:
    """The training rows' targets as *strata*: classes or quantiles, numbered from 0, and -1 where there is none.

    They are worked out only if a column raises a question, which clean ones do not.
    """

    def __init__(self, find_strata: Callable[[], np.ndarray], are_classes: bool) -> None:
        self._find_strata = find_strata
        self.are_classes = are_classes

    @cached_property
    def strata(self) -> np.ndarray:
        return self._find_strata()

    @property
    def is_sorted_by_class(self) -> bool:
        known = self.strata[self.strata >= 0]
        return self.are_classes and 0 < int(np.count_nonzero(np.diff(known))) < len(np.unique(known))

    def spellings_test(self, cells: Coded) -> Callable[[list[list[str]], int], bool]:
        """Return the test for `usual_spellings` of whether rows with different spellings have different targets."""
        strata_by_value: dict[str, list[np.ndarray]] = {}

        def differ(candidates: list[list[str]], n_tests: int) -> bool:
            if not strata_by_value:
                order = np.argsort(cells.codes, kind="stable")
                ends = np.searchsorted(cells.codes[order], np.arange(len(cells.values) + 1))
                for value, strata in zip(cells.values, np.split(self.strata[order], ends)[1:], strict=False):
                    strata_by_value.setdefault(value, []).append(strata[strata >= 0])
            samples = [np.concatenate([part for text in own for part in strata_by_value[text]]) for own in candidates]
            return _samples_differ(samples, n_tests)

        return differ

    def order_is_arbitrary(self, numbers: np.ndarray) -> bool:
        """Return whether a column's values clearly bear on the target, while neighbouring values are no more alike.

        That is the mark of codes. With z the standardised sum of each value's residuals, the signal is the sum of
        z² - 1, and the part of it that is smooth is the sum of the products of neighbouring z.
        """
        is_known = (self.strata >= 0) & ~np.isnan(numbers)
        strata = self.strata[is_known]
        if not len(strata):
            return False
        # Classes have no order, so a row's score is whether it has the commonest one.
        scores = (strata == np.bincount(strata).argmax()) if self.are_classes else strata
        residuals = (scores - scores.mean()) / (scores.std() or 1.0)
        _, codes, counts = np.unique(numbers[is_known], return_inverse=True, return_counts=True)
        z = np.bincount(codes, residuals) / np.sqrt(counts)
        signal = np.sum(z**2 - 1)
        is_clear = signal > _CLEAR_SIGNAL * np.sqrt(2 * len(z))
        return bool(is_clear and np.sum(z[1:] * z[:-1]) < _ROUGH * signal)


def _samples_differ(samples: list[np.ndarray], n_tests: int) -> bool:
    """Return whether samples of strata differ in distribution, by a G-test with Bonferroni's correction."""
    samples = [sample for sample in samples if len(sample) > 1]
    if len(samples) < 2:
        return False
    strata = np.unique(np.concatenate(samples))
    table = np.array([np.bincount(strata.searchsorted(sample), minlength=len(strata)) for sample in samples])
    if n_tests <= 2 and len(strata) == np.count_nonzero(table) == len(samples):
        return True  # each spelling has a target of its own, which is all the evidence that a small table can give
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    g = 2 * xlogy(table, table / expected).sum()
    degrees = (len(samples) - 1) * (len(strata) - 1)
    return bool(degrees and chdtrc(degrees, max(g, 0.0)) < _SIGNIFICANCE / n_tests)
