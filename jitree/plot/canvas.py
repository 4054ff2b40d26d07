"""What the charts share: axes, labels that stay as written, and fonts that have their characters."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.text import Text

from jitree.data.column import NANOSECONDS, Column
from jitree.export.conditions import printable
from jitree.export.markup import wrapped

# By the ticks' step, from years to seconds. Days carry their year: one in the corner misleads if the axis spans two.
_TICKS = ["%Y", "%b\n%Y", "%d %b\n%Y", "%H:%M\n%d %b", "%H:%M", "%S.%f"]
_DATES = np.array(["0001-01-02", "9999-12-31"], "M8[us]")  # the first and last that Matplotlib can label
_CORNERS = ["", "", "", "%Y", "%Y-%m-%d", "%Y-%m-%d %H:%M"]


def axes(ax: Axes | None, height: float = 4.2, width: float = 6.8) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(label: object, ems: float = 22, max_lines: int = 2) -> str:
    """A user's label, wrapped, and safe from being read as a formula."""
    return "\n".join(wrapped(printable(label), 1.0, ems, max_lines)).replace("$", r"\$")


def drawn_values(column: Column, values: np.ndarray, unit: float) -> np.ndarray:
    """Encoded numbers as an axis should show them: dates as dates, in their own zone; durations in days.

    Matplotlib overflows near the limits of float64, so numbers are divided by their `decimal_unit`.
    """
    if column.kind not in ("datetime", "duration"):
        return values / unit
    seconds = values / NANOSECONDS + column.origin
    if column.kind == "duration":
        return seconds / 86_400
    offset = column.decode(0.0).utcoffset()
    microseconds = (seconds + (offset.total_seconds() if offset else 0.0)) * 1e6
    return np.clip(microseconds, *_DATES.astype(np.int64)).astype("M8[us]")


def in_unit(words: str, unit: float) -> str:
    return words + f" (× {unit:g})" * (unit != 1)


def name_axis(axis: Any, column: Column, name: str, unit: float) -> None:
    axis.set_label_text(in_unit(literal(name, 32), unit) + " (days)" * (column.kind == "duration"))
    if column.kind == "datetime":
        view = axis.get_view_interval()
        if ((labelled := np.clip(view, *date2num(_DATES))) != view).any():
            axis.axes.set(**{f"{axis.axis_name}lim": labelled})
        locator = AutoDateLocator(minticks=3, maxticks=8)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator, None, _TICKS, _CORNERS, _TICKS))


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[str], title: str | None = None) -> None:
    """Beside the axes, where it hides nothing."""
    texts = [literal(label, 14) for label in labels]
    place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1.0)}
    ax.legend(handles, texts, title=title and literal(title, 14), frameon=False, **place)  # type: ignore[call-overload]


def _characters(path: str) -> set[str]:
    return set(map(chr, font_manager.get_font(path).get_charmap()))


@cache
def _installed() -> list[font_manager.FontEntry]:
    """Upright fonts, plain sans-serif ones first. Matplotlib's own list lacks any installed since it was made."""
    known = {entry.fname for entry in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        try:
            font_manager.fontManager.addfont(path)
        except (OSError, RuntimeError):  # a bitmap or damaged font
            continue
    entries = [e for e in font_manager.fontManager.ttflist if e.style == "normal" and "Last Resort" not in e.name]
    return sorted(entries, key=lambda e: (e.weight != 400, "Sans" not in e.name, "Mono" in e.name, " SC" not in e.name))


@cache
def _fallbacks(lacking: frozenset[str]) -> list[str]:
    families = []
    for entry in _installed():
        if not lacking:
            break
        if found := lacking & _characters(entry.fname):
            families.append(entry.name)
            lacking -= found
    return families


def finished(ax: Axes) -> Axes:
    """Give the chart's text whatever other fonts it needs, leaving Matplotlib's settings alone."""
    texts = ax.findobj(Text)
    used = frozenset("".join(text.get_text() for text in texts)) - {"\n"}
    if lacking := used - _characters(font_manager.findfont(font_manager.FontProperties())):
        families = [*mpl.rcParams["font.family"], *_fallbacks(lacking)]
        ax.tick_params(labelfontfamily=families)
        for text in texts:
            text.set_fontfamily(families)
    return ax
