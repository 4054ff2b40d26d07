"""The pieces of layout that several sections of the report share."""

from collections.abc import Iterable

from jitree.export.describe import counted
from jitree.export.markup import Markup, tag
from jitree.export.summary import legend_entry, note, side_by_side

MOST_CURVES = 6  # A chart has no more curves than this, one for each class or output.
DASHED = "2 4"  # An SVG dash array.


def headline(figures: dict[str, str]) -> Markup:
    """Show each figure in large type, above its name."""
    large = "font-size:22px;font-weight:bold"
    return side_by_side(tag("div", tag("div", value, style=large), note(name)) for name, value in figures.items())


def dashed_key(words: str) -> Markup:
    """Return a legend's entry for a dashed line."""
    return legend_entry("┄", "inherit", words)


def chart_grid(figures: Iterable[Markup]) -> Markup:
    """Lay out figures side by side, each narrow enough that two fit across the page."""
    return side_by_side(figures, "min(390px,100%)")


def omitted_columns_note(n_columns: int, n_shown: int) -> list[Markup]:
    """Return a note of how many columns a table leaves out, or nothing if it has them all."""
    if n_columns <= n_shown:
        return []
    words = counted(n_columns - n_shown, "less important column is", "less important columns are")
    return [note(f"{words} not shown.")]
