"""Small SVG charts for the report. Their text takes the page's own colour, so they suit light and dark pages."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitree.data.column import Column
from jitree.export.colours import LINE, series_colours
from jitree.export.conditions import brief
from jitree.export.markup import Markup, tag, text_width, wrapped
from jitree.model.phrases import Phrased
from jitree.model.units import decimal_unit

# These sizes are in pixels.
_WIDTH = 390.0
_HEIGHT = 210.0
_TOP_MARGIN = 8.0
_BOTTOM_MARGIN = 25
_RIGHT_MARGIN = 12
_FONT_SIZE = 11.0
_ROW_HEIGHT = 19.0  # The height of one row of a dot chart.
_MAX_NAME_WIDTH = 150.0  # The name of such a row is shortened to this width.

_MAX_TICKS = 5

Ticks = list[tuple[float, str]]  # The value and the label of each tick.


class Scale(NamedTuple):
    """The range of values that an axis covers, and its ticks."""

    low: float
    high: float
    ticks: Ticks

    def onto(self, start: float, end: float) -> Callable[[float], float]:
        """Return the linear map from values to pixels that takes `low` to `start` and `high` to `end`."""
        unit = decimal_unit(np.array([self.low, self.high]))  # Without it, `high - low` could overflow.
        low, high = self.low / unit, self.high / unit
        span = high - low or 1.0
        return lambda value: float(start + (end - start) * (value / unit - low) / span)


def scale_for(values: np.ndarray, whole: bool = False) -> Scale:
    """Make a scale a little wider than the values, with up to five round ticks. `whole` keeps them to integers."""
    # Extreme values are divided by a power of ten, so that the arithmetic neither overflows nor underflows.
    unit = decimal_unit(values)
    low, high = _with_margins(float(values.min()) / unit, float(values.max()) / unit)
    step = _round_step(high - low)
    if whole:
        step = max(step, 1.0)
    multiples = np.arange(np.ceil(low / step), high / step) * step

    # Back in the values' own units, ticks may round to the same float, or overflow.
    largest_float = sys.float_info.max
    distinct = dict.fromkeys(multiple * unit for multiple in multiples.tolist())
    ticks = [tick for tick in distinct if abs(tick) <= largest_float]
    labels = [brief(tick) for tick in ticks]
    if len(set(labels)) < len(labels):  # The short labels do not tell the ticks apart.
        labels = [f"{tick:.14g}" for tick in ticks]
    return Scale(
        low=max(low * unit, -largest_float),
        high=min(high * unit, largest_float),
        ticks=list(zip(ticks, labels, strict=True)),
    )


def _with_margins(low: float, high: float) -> tuple[float, float]:
    """Widen a range at each end by 5% of its span or, if it has almost none, by 10% of its value (1 at zero)."""
    if high - low > 1e-12 * abs(high):
        margin = 0.05 * (high - low)
    elif high != 0:
        margin = 0.1 * abs(high)
    else:
        margin = 1.0
    return low - margin, high + margin


def _round_step(span: float) -> float:
    """Return the smallest step of 1, 2 or 5 times a power of ten that fits into `span` under `_MAX_TICKS` times."""
    power_of_ten = 10.0 ** np.floor(np.log10(span / _MAX_TICKS))
    steps = (power_of_ten * factor for factor in (1, 2, 5, 10, 20))
    return next(step for step in steps if span / step < _MAX_TICKS)


def percent_scale(shares: np.ndarray) -> Scale:
    """Make a scale for values from 0 to 1, whose ticks are percentages."""
    low, high, ticks = scale_for(shares)
    return Scale(low, high, [(tick, f"{100 * tick:z.10g}%") for tick, _ in ticks if 0 <= tick <= 1])


def column_scale(column: Column, values: np.ndarray) -> Scale:
    """Make a scale for encoded numbers, dates or durations, or for the `places` of a `Phrased` feature."""
    scale = scale_for(values)
    if isinstance(column, Phrased):
        return scale._replace(ticks=column.ticks(scale.low, scale.high))
    if column.kind != "number":
        return scale._replace(ticks=_time_ticks(column, scale.low, scale.high))
    may_be_years = scale.low > 1000 and scale.high < 2500
    if may_be_years:  # A year has no thousands separator.
        return scale._replace(ticks=[(tick, label.replace(",", "")) for tick, label in scale.ticks])
    return scale


def _time_ticks(column: Column, low: float, high: float) -> Ticks:
    """Return three ticks. Their labels are rounded to the coarsest unit that fits over ten times into the range."""
    ticks = np.linspace(low, high, 7)[1::2].tolist()  # These are 1/6, 1/2 and 5/6 of the way along.
    times = [column.decode(tick) for tick in ticks]
    if column.kind == "datetime":
        times = [time.tz_localize(None) for time in times]
    for unit in ("D", "min", "s", "us", "ns"):
        if high - low > 10 * pd.Timedelta(1, unit).value:
            break
    labels = [str(time.round(unit)).removesuffix(" 00:00:00") for time in times]
    return list(zip(ticks, labels, strict=True))


def _tick_label(label: str, x: float, y: float, anchor: str) -> Markup:
    baseline = y + 4  # This centres the text on `y`.
    return tag("text", label, x=x, y=baseline, text_anchor=anchor, fill="currentColor", font_size=_FONT_SIZE)


def _grid_line(x1: float, y1: float, x2: float, y2: float) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=LINE, stroke_opacity="0.35")


class Chart:
    """A grid with tick labels along the bottom and the left, to which lines and dots are added."""

    def __init__(self, x_scale: Scale, y_scale: Scale, height: float = _HEIGHT) -> None:
        label_widths = [text_width(label, _FONT_SIZE) for _, label in y_scale.ticks]
        left = max([*label_widths, 20.0]) + 10
        right = _WIDTH - _RIGHT_MARGIN
        bottom = height - _BOTTOM_MARGIN
        self._height = height
        self._x_pixel = x_scale.onto(left, right)
        self._y_pixel = y_scale.onto(bottom, _TOP_MARGIN)
        self._elements: list[Markup] = []
        self._add_y_ticks(y_scale.ticks, left, right)
        self._add_x_ticks(x_scale.ticks, bottom)

    def _add_y_ticks(self, ticks: Ticks, left: float, right: float) -> None:
        for value, label in ticks:
            y = self._y_pixel(value)
            self._elements.append(_grid_line(left, y, right, y))
            self._elements.append(_tick_label(label, left - 6, y, "end"))

    def _add_x_ticks(self, ticks: Ticks, bottom: float) -> None:
        """Add a grid line for each tick, and its label unless that would overlap the last one or leave the chart."""
        free_from = 0.0
        for value, label in ticks:
            x = self._x_pixel(value)
            self._elements.append(_grid_line(x, _TOP_MARGIN, x, bottom))
            half_width = text_width(label, _FONT_SIZE) / 2
            if free_from <= x - half_width and x + half_width <= _WIDTH:
                self._elements.append(_tick_label(label, x, bottom + 15, "middle"))
                free_from = x + half_width + 4

    def line(
        self, xs: Sequence[float] | np.ndarray, ys: Sequence[float] | np.ndarray, colour: str, dash: str = "none"
    ) -> None:
        """Add a line through the points. `dash` is an SVG dash array, such as "2 4"."""
        points = " ".join(f"{self._x_pixel(x):.1f},{self._y_pixel(y):.1f}" for x, y in zip(xs, ys, strict=True))
        self._elements.append(
            tag("polyline", points=points, fill="none", stroke=colour, stroke_width=2, stroke_dasharray=dash)
        )

    def dots(self, xs: np.ndarray, ys: np.ndarray, colour: str, size: int = 8, opacity: str = "1") -> None:
        """Add a dot of diameter `size` at each point."""
        # A segment of no length with round caps looks like a dot, so one path can hold them all.
        segments = "".join(f"M{self._x_pixel(x):.1f} {self._y_pixel(y):.1f}h0" for x, y in zip(xs, ys, strict=True))
        self._elements.append(
            tag("path", d=segments, stroke=colour, stroke_width=size, stroke_linecap="round", opacity=opacity)
        )

    def draw(self) -> Markup:
        return tag(
            "svg",
            *self._elements,
            viewBox=f"0 0 {_WIDTH:.0f} {self._height:.0f}",
            width=_WIDTH,
            height=self._height,
            style="max-width:100%;height:auto",
        )


def dot_chart(names: Sequence[str], values: np.ndarray, series: Sequence[int], x_scale: Scale) -> Markup:
    """Draw a row for each name. In row i there is a dot at `values[i, code]` for each class code in `series`."""
    row_ys = -np.arange(len(names), dtype=float)  # They are negative, so that the first name is at the top.
    labels = ["".join(wrapped(name, _FONT_SIZE, _MAX_NAME_WIDTH, max_lines=1)) for name in names]
    y_scale = Scale(row_ys[-1] - 0.5, 0.5, list(zip(row_ys, labels, strict=True)))
    chart = Chart(x_scale, y_scale, height=30 + _ROW_HEIGHT * len(names))
    for code, colour in series_colours(series).items():
        chart.dots(values[:, code], row_ys, colour)
    return chart.draw()
