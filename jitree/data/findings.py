"""Gathers the unseen categories and unreadable cells of a table, for one warning of each kind."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from jitree.data.limits import examples, warn

_MOST_KEPT = 10  # values for each column; more than a warning shows


class Findings:
    """The unseen categories and unreadable cells met so far. Only a few examples are kept, so memory stays small."""

    def __init__(self) -> None:
        self.unseen: dict[Hashable, list[Any]] = {}  # by column, categories that training never saw
        self.unread: dict[Hashable, list[Any]] = {}  # by column, text that is no number or date
        self.n_unread: Counter[Hashable] = Counter()  # the cells that hold such text

    def add_unseen(self, column: Hashable, value: Any) -> None:
        _keep(self.unseen.setdefault(column, []), value)

    def add_unread(self, column: Hashable, text: str, n_cells: int) -> None:
        _keep(self.unread.setdefault(column, []), text)
        self.n_unread[column] += n_cells

    def update(self, other: "Findings") -> None:
        """Add the unread cells of other columns."""
        self.unread |= other.unread
        self.n_unread += other.n_unread

    @classmethod
    def merged(cls, parts: Iterable["Findings"]) -> "Findings":
        """Return the findings of several parts of one table."""
        whole = cls()
        for part in parts:
            for name, values in part.unseen.items():
                for value in values:
                    whole.add_unseen(name, value)
            for name, texts in part.unread.items():
                for text in texts:
                    whole.add_unread(name, text, 0)
            whole.n_unread += part.n_unread
        return whole

    def report(self, say: Callable[[str], None] = warn) -> None:
        if self.unseen:
            found = "; ".join(f"{examples(values, 5)} in column {name!r}" for name, values in self.unseen.items())
            say(
                f"Categories unseen in training get no effect of their own: {found}. If those are known categories "
                "under other names, rename them. This is said once for each column."
            )
        for name, texts in self.unread.items():
            count = self.n_unread[name]
            cells = "1 cell" if count == 1 else f"{count:,} cells"
            say(
                f"Column {name!r} has {cells} that cannot be read as the rest are ({examples(texts)}), and "
                f"{'it is' if count == 1 else 'they are'} treated as missing. To read all its values as categories, "
                f"fit with column_types={{{name!r}: 'category'}}."
            )


def _keep(values: list[Any], value: Any) -> None:
    if len(values) < _MOST_KEPT and value not in values:
        values.append(value)
