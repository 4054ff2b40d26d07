"""What the charts share: new axes, labels that are drawn as written, axes of dates, and legends."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from jitree.data.calendar import SECONDS_IN_DAY
from jitree.data.column import NANOSECONDS, Column
from jitree.export.conditions import printable, readable
from jitree.export.markup import wrapped
from jitree.model.phrases import Phrased

_WIDTH = 6.8  # A figure's default size, in inches.
_HEIGHT = 4.2
MAP_HEIGHT = 4.8  # The height of a chart that has a column on each axis.

_DATE_LIMITS = np.array(["0001-01-02", "9999-12-31"], "M8[us]")  # The first and last that Matplotlib can label.

# These have a format for each step between ticks: years, months, days, hours, minutes and seconds. The offset is the
# text in the axis's corner. Days carry their own year, because one in the corner misleads if the axis spans two.
_TICK_FORMATS = ["%Y", "%b\n%Y", "%d %b\n%Y", "%H:%M\n%d %b", "%H:%M", "%S.%f"]
_OFFSET_FORMATS = ["", "", "", "%Y", "%Y-%m-%d", "%Y-%m-%d %H:%M"]


def given_or_new_axes(ax: Axes | None, height: float = _HEIGHT, width: float = _WIDTH) -> Axes:
    """Return the user's axes, or else those of a new figure of this size in inches."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def axes_with_rows(ax: Axes | None, labels: list[str], has_legend: bool = False) -> Axes:
    """Return axes that have a row for each label, with the first on top. A new figure is sized to fit them."""
    has_wrapped_label = any("\n" in label for label in labels)
    row_height = 0.42 if has_wrapped_label else 0.3
    n_widenings = [has_wrapped_label, has_legend].count(True)
    ax = given_or_new_axes(ax, height=1.3 + row_height * len(labels), width=_WIDTH + 1.5 * n_widenings)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return ax


def safe_label(label: object, ems: float = 22, max_lines: int = 2) -> str:
    """Wrap a user's label to a width, and escape it so that Matplotlib does not read it as a formula."""
    lines = wrapped(printable(label), 1.0, ems, max_lines)
    return "\n".join(lines).replace("$", r"\$")


def value_text(column: Column, value: float) -> str:
    """Write an encoded value as the user knows it. A number is rounded for reading."""
    if column.kind == "number" and not isinstance(column, Phrased) and not np.isnan(value):
        return readable(value)
    return column.format(value)


def with_unit(label: str, unit: float) -> str:
    """Add to a label the unit by which its numbers were divided, unless that is 1."""
    return label if unit == 1 else f"{label} (× {unit:g})"


def axis_values(column: Column, values: np.ndarray, unit: float) -> np.ndarray:
    """Convert encoded values for drawing: dates to dates in their own time zone, and durations to days.

    Matplotlib overflows near the limits of float64, so numbers are divided by `unit`, which is their `decimal_unit`.
    """
    if isinstance(column, Phrased):
        return column.places(values)
    if column.kind not in ("datetime", "duration"):
        return values / unit
    seconds = values / NANOSECONDS + column.origin
    if column.kind == "duration":
        return seconds / SECONDS_IN_DAY
    utc_offset = column.decode(0.0).utcoffset()
    offset_seconds = utc_offset.total_seconds() if utc_offset else 0.0
    microseconds = (seconds + offset_seconds) * 1e6
    return np.clip(microseconds, *_DATE_LIMITS.astype(np.int64)).astype("M8[us]")


def label_axis(axis: Any, column: Column, name: str, unit: float) -> None:
    """Label an axis on which a column's `axis_values` are drawn, and format its ticks if they are of dates."""
    label = with_unit(safe_label(name, ems=32), unit)
    if column.kind == "duration":
        label += " (days)"
    axis.set_label_text(label)
    if column.kind == "datetime":
        _format_dates(axis)
    elif isinstance(column, Phrased) and not column.is_coded:
        ticks = column.ticks(*axis.get_view_interval())
        axis.set_ticks([place for place, _ in ticks], [text for _, text in ticks])


def _format_dates(axis: Any) -> None:
    view = axis.get_view_interval()
    clipped_view = np.clip(view, *date2num(_DATE_LIMITS))
    if (clipped_view != view).any():
        axis.axes.set(**{f"{axis.axis_name}lim": clipped_view})
    locator = AutoDateLocator(minticks=3, maxticks=8)
    axis.set_major_locator(locator)
    formatter = ConciseDateFormatter(
        locator, formats=_TICK_FORMATS, offset_formats=_OFFSET_FORMATS, zero_formats=_TICK_FORMATS
    )
    axis.set_major_formatter(formatter)


def add_legend(ax: Axes, handles: Sequence[Any], labels: Iterable[str], title: str | None = None) -> None:
    """Put a legend beside the axes, where it hides nothing."""
    texts = [safe_label(label, ems=14) for label in labels]
    if title:
        title = safe_label(title, ems=14)
    ax.legend(handles, texts, title=title, frameon=False, loc="upper left", bbox_to_anchor=(1.01, 1.0))
