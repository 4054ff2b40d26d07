"""Which rows a learner holds out: in its search, in cross-fitting, and in its final run."""

from bisect import bisect_right

import numpy as np

from jitree._cached import cached_property
from jitree.growing.boosting.options import BoostingProblem
from jitree.growing.boosting.table import BoostingTable, Fold
from jitree.growing.folds import fold_numbers, n_telling_rows

_N_FOLDS = 5
_HELD_OUT_ROWS = 100_000  # A large table is cut into more than _N_FOLDS parts, so that each has about this many rows.
# From each of these numbers of rows, a search has one fold fewer. Doubling the rows adds more time than a fold saves.
_ROWS_THAT_SAVE_A_FOLD = (625, 1250, 2500, 5000)
_ROWS_THAT_SAVE_A_CROSS_FIT = (10_000, 20_000)  # Likewise for cross-fitting, in which every row must be held out.
_MANY_GROUPS = 50  # With fewer, one fold tells too little, however many rows it has.
_FEWEST_NEW_GROUPS = 20  # A warm start's search needs so many rows, or groups, that the earlier model has not seen.


class Folds:
    """The folds of one table, each made when it is first needed."""

    def __init__(self, table: BoostingTable, problem: BoostingProblem) -> None:
        self._table = table
        self._training = problem.training
        self._has_validation = problem.validation is not None
        self._pairs = problem.pairs
        self._seed = problem.options.seed
        self._head_start = problem.options.head_start

    @cached_property
    def _keys(self) -> np.ndarray:
        """A number for each row, or one for each group of rows, whose remainder chooses its fold."""
        return fold_numbers(self._training, self._seed)

    @cached_property
    def final(self) -> Fold:
        """The fold that trains on the whole training table, and holds out only the validation rows, if any."""
        (fold,) = self._table.folds(lambda: self._keys, [(slice(None), slice(0))])
        return fold

    @cached_property
    def search(self) -> list[Fold]:
        if self._has_validation:
            return [self.final]
        if self._pairs:
            return self._table.folds(lambda: self._keys, self._pairs)
        return self._default_folds()

    def _unseen_keys(self) -> np.ndarray:
        """Return keys like `_keys`, but with -1 for the groups of rows that an earlier model has learnt from."""
        if not (self._head_start and self._head_start.is_seen.any()):
            return self._keys
        is_new = self._training.has_weight & ~np.isin(self._keys, self._keys[self._head_start.is_seen])
        new_keys, ranks = np.unique(self._keys[is_new], return_inverse=True)
        if len(new_keys) < _FEWEST_NEW_GROUPS:
            raise ValueError(
                "warm_start cannot find the number of rounds, because the model has already learnt from (nearly) all "
                "these rows, so none can be held out. Set n_estimators to the total that you want, or pass new rows "
                "as X_val and y_val."
            )
        keys = np.full(self._training.n_rows, -1)
        keys[is_new] = ranks
        return keys

    def _default_folds(self) -> list[Fold]:
        """Cross-validation for a small table, a single held-out part of a large one, and nothing for a single row."""
        keys = self._unseen_keys()
        is_unseen = keys >= 0
        rows = np.flatnonzero(is_unseen & self._training.has_weight)
        n_groups = int(keys.max()) + 1  # Without `groups`, each row is one.
        if n_groups < 2:
            if self._training.groups is not None:
                raise ValueError(
                    "groups has only one group, so none can be held out. Pass n_estimators, or X_val and y_val."
                )
            return []
        n_parts = min(max(_N_FOLDS, len(rows) // _HELD_OUT_ROWS), n_groups)
        n_folds = min(n_parts, _N_FOLDS)
        if n_groups >= _MANY_GROUPS:
            n_folds = _N_FOLDS - bisect_right(_ROWS_THAT_SAVE_A_FOLD, n_telling_rows(self._training, rows))
        pairs = [(slice(None), is_unseen & (keys % n_parts == part)) for part in range(n_folds)]
        return self._table.folds(lambda: self._keys, pairs)

    @property
    def can_cross_fit(self) -> bool:
        return int(self._keys.max()) + 1 >= _N_FOLDS

    @property
    def _n_cross_fits(self) -> int:
        return _N_FOLDS - bisect_right(_ROWS_THAT_SAVE_A_CROSS_FIT, self._training.n_weighted)

    def for_cross_fitting(self) -> list[Fold]:
        keys = self._keys
        n_folds = self._n_cross_fits
        return self._table.folds(lambda: keys, [(slice(None), keys % n_folds == part) for part in range(n_folds)])

    def for_screening(self, will_cross_fit: bool) -> list[Fold]:
        """Return the folds that each need their own choice of columns.

        Those are the search's, and any of cross-fitting that continue them. On a table with fewer of the latter, a
        column's chance agreement with the rows is too slight to matter.
        """
        has_usual_parts = self.can_cross_fit and not (self._pairs or self._head_start)
        takes_all_parts = will_cross_fit and has_usual_parts and self._n_cross_fits == _N_FOLDS
        return self.for_cross_fitting() if takes_all_parts else self.search
