"""Every warning that a fit is probably not what its author meant, as one table of rules.

A rule must stay rare, and cheap: a test runs them all on the real tables, and a benchmark times them.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitree.data import disguises
from jitree.data.limits import examples, warn


class Suspicion(NamedTuple):
    """A rule: a detector, and the warning to give if it finds something."""

    find: Callable[..., Sequence[Any]]  # It returns examples of the problem, or an empty sequence.
    message: str  # A format string, in which {0} is the subject and {1} is the examples.

    def check(self, subject: str, *evidence: Any) -> bool:
        """Warn about `subject` if `find(*evidence)` has examples, and say whether it had."""
        found = self.find(*evidence)
        if found:
            warn(self.message.format(subject, examples(found, 4)))
        return bool(found)


_UNORDERED = "so it is treated as categories, in no order"
_KEEP = "or name it in categorical_features to keep it as it is"

DATES = Suspicion(
    disguises.dates,
    f"{{0}} is text that looks like dates ({{1}}), {_UNORDERED}. Convert it with pandas.to_datetime, {_KEEP}.",
)
NUMBERS = Suspicion(
    disguises.numbers,
    f"{{0}} is nearly all numbers but has text ({{1}}), {_UNORDERED}. Convert it with pandas.to_numeric or read_csv's "
    f"na_values, decimal and thousands, {_KEEP}.",
)
MEASURES = Suspicion(
    disguises.measures,
    f"{{0}} is numbers with a unit ({{1}}), {_UNORDERED}. Take the unit off and use pandas.to_numeric, {_KEEP}.",
)
IDENTIFIERS = Suspicion(
    disguises.identifiers,
    "{0} has a different text in nearly every row ({1}), like an identifier. A tree can memorise it but learns nothing "
    "from it: drop the column.",
)
PLACEHOLDERS = Suspicion(
    disguises.placeholders,
    "{0} has {1}, which looks like a missing value but is treated as a category of its own. If it is one, replace it "
    "with None, as with Series.replace or read_csv's na_values.",
)
TWINS = Suspicion(
    disguises.twins,
    "{0} that differ only in case or spaces, or in how accents and other Unicode forms are stored ({1}), and they are "
    "kept apart. If they are the same, merge them, as with .str.normalize('NFKC').str.strip().str.lower().",
)
ROUNDED = Suspicion(
    disguises.rounded,
    "{0} has integers too large for float64 to tell from their neighbours ({1}). Subtract an offset, or name it in "
    "categorical_features; drop it if it is an identifier.",
)
ROW_NUMBERS = Suspicion(
    disguises.row_numbers,
    "Column {1} of {0} numbers the rows, like an identifier. If the table was sorted, a tree will learn that order and "
    "nothing else: drop the column, or pass index_col to read_csv.",
)
REORDERED = Suspicion(
    disguises.reordered,
    "{0} has X's index in another order (it starts {1}), but rows are matched by position. If the index is what pairs "
    "them, pass {0}.loc[X.index]; if not, pass {0}.to_numpy().",
)
# For the rules below, the caller finds the examples itself, and passes them as the evidence.
CROWDED = Suspicion(
    list,
    "{0} cuts only between values that are more than 1e-5 apart, and that rules out a good cut of column {1}. Scale "
    "the column up or round it, or use variant='textbook' or a CART tree.",
)
NARROWED = Suspicion(
    list,
    "{0} has thresholds that are training values, and in float32 some values of column {1} round to just above one, so "
    "they take the other branch. Pass the columns in float64, as at fit.",
)
ALWAYS_DRAWN = Suspicion(
    list,
    "{0} hardly sees the class {1}: its rows weigh so much that nearly every tree drew them, and more trees will not "
    "help. Use class_weight='balanced_subsample', which draws rows evenly and weighs them afterwards; or oob_curve, "
    "which judges such a forest on folds.",
)
RARE_VALUES = Suspicion(
    list,
    "{0} splits on column {1} by values that have only a few rows each, which fits noise. Drop the column, or pass "
    'categorical_split="discounted".',
)
WHOLLY_MISSING = Suspicion(list, "{0} cannot fill column {1}, which has no known value, and leaves it as it is.")
STUCK = Suspicion(
    list,
    'The model nearly always names the class {1}, so its error rate cannot move and says little. Pass {0}="brier", '
    "which judges its probabilities.",
)
TRAINED_ON = Suspicion(
    list,
    "{0} was given the {1} rows that the model was fitted on, whose answers are too good, so the result will be "
    "overconfident. Pass rows that the model has not seen or, for a forest, oob=True.",
)
FALLING_QUANTILES = Suspicion(
    list,
    "{0} come from the training targets, so they need not follow monotonic_cst in column {1}. Only predict does.",
)


def check_categories(name: Hashable, counts: disguises.Counts, declared: bool, chosen: bool = False) -> None:
    """Give at most one warning about a categorical column.

    A column is `chosen` if `categorical_features` names it, and `declared` if it is chosen or has a categorical dtype.
    """
    if not disguises.texts(counts):
        return
    rules = [] if declared else [DATES, NUMBERS, MEASURES]
    rules.append(IDENTIFIERS)
    if not chosen:
        rules.append(PLACEHOLDERS)
    if not any(rule.check(f"Column {name!r}", counts) for rule in rules):
        TWINS.check(f"Column {name!r} has categories", counts)


def check_classes(counts: disguises.Counts) -> None:
    if not PLACEHOLDERS.check("y", counts):
        TWINS.check("y has classes", counts)


def check_integers(name: Hashable, integers: np.ndarray | list[int]) -> None:
    ROUNDED.check(f"Column {name!r}", integers)


def check_order(X: Any, **others: Any) -> None:
    """Warn of each other argument, such as y, whose pandas index is X's in another order."""
    for name, other in others.items():
        REORDERED.check(name, X, other)
