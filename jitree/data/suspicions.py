"""Every warning that a fit is probably not what its author meant, as one table of rules.

A rule must stay rare, and cheap: a test runs them all on the real tables.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jitree.data import detectors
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


BLANK_LABELS = Suspicion(
    detectors.blank_labels,
    "{0} has the class {1}, which looks like a missing value. If it is one, drop those rows; if not, pass y as a "
    "pandas categorical.",
)
REORDERED = Suspicion(
    detectors.reordered,
    "{0} has X's index in another order (it starts {1}), but rows are matched by position. If the index is what pairs "
    "them, pass {0}.loc[X.index]; if not, pass {0}.to_numpy().",
)
# For the rules below, the caller finds the examples itself, and passes them as the evidence.
PRUNED_AWAY = Suspicion(
    list,
    "{0} counts wrong classes, and has left one leaf, which names {1}: no split makes a rarer class the likeliest. "
    "A DecisionTreeClassifier with pruning='cost_complexity' keeps the splits that make such a class likelier.",
)


def check_order(X: Any, **others: Any) -> None:
    """Warn of each other argument, such as y, whose pandas index is X's in another order."""
    for name, other in others.items():
        REORDERED.check(name, X, other)
