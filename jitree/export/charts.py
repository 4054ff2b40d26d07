"""Small SVG charts for the report. Text and axes take the page's colour, so they suit light and dark pages."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitree.data.column import Column
from jitree.export.colours import LINE, series_colours
from jitree.export.conditions import brief
from jitree.export.markup import Markup, tag, text_width, wrapped
from jitree.model.units import decimal_unit

_WIDTH = 390.0
_HEIGHT = 210.0
_FONT = 11.0
_ROW = 19.0
_NAMES = 150.0  # the most room that a row's name gets

Ticks = list[tuple[float, str]]


class Scale(NamedTuple):
    low: float
    high: float
    ticks: Ticks

    def onto(self, start: float, end: float) -> Callable[[float], float]:
        unit = decimal_unit(np.array([self.low, self.high]))
        low, high = self.low / unit, self.high / unit
        return lambda value: float(start + (end - start) * (value / unit - low) / (high - low or 1.0))


def scale_for(values: np.ndarray, whole: bool = False) -> Scale:
    """A little wider than the values, with up to five round ticks; if `whole`, only whole numbers."""
    size = decimal_unit(values)
    limit = sys.float_info.max
    low, high = float(values.min()) / size, float(values.max()) / size
    margin = 0.05 * (high - low) if high - low > 1e-12 * abs(high) else 0.1 * abs(high) or 1.0
    low, high = low - margin, high + margin
    unit = 10.0 ** np.floor(np.log10((high - low) / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (unit * factor) < 5)
    step = max(step, 1.0) if whole else step
    ticks = [tick * size for tick in (np.arange(np.ceil(low / step), high / step) * step).tolist()]
    ticks = [tick for tick in dict.fromkeys(ticks) if abs(tick) <= limit]
    texts = [brief(tick) for tick in ticks]
    if len(set(texts)) < len(texts):
        texts = [f"{tick:.14g}" for tick in ticks]
    return Scale(max(low * size, -limit), min(high * size, limit), list(zip(ticks, texts, strict=True)))


def percent_scale(shares: np.ndarray) -> Scale:
    low, high, ticks = scale_for(shares)
    return Scale(low, high, [(tick, f"{100 * tick:z.10g}%") for tick, _ in ticks if 0 <= tick <= 1])


def column_scale(column: Column, values: np.ndarray) -> Scale:
    """A scale for a column's encoded values. Dates get three ticks, to the day if that tells them apart."""
    scale = scale_for(values)
    if column.kind == "number":
        may_be_years = scale.low > 1000 and scale.high < 2500
        return scale._replace(
            ticks=[(tick, text.replace(",", "") if may_be_years else text) for tick, text in scale.ticks]
        )
    ticks = np.linspace(scale.low, scale.high, 7)[1::2].tolist()
    times = [column.decode(tick) for tick in ticks]
    for unit in ("D", "min", "s", "us", "ns"):
        if scale.high - scale.low > 10 * pd.Timedelta(1, unit).value:
            break
    if column.kind == "datetime":
        times = [time.tz_localize(None) for time in times]
    texts = [str(time.round(unit)).removesuffix(" 00:00:00") for time in times]
    return Scale(scale.low, scale.high, list(zip(ticks, texts, strict=True)))


def _text(words: str, x: float, y: float, anchor: str) -> Markup:
    return tag("text", words, x=x, y=y + 4, text_anchor=anchor, fill="currentColor", font_size=_FONT)


def _rule(x1: float, y1: float, x2: float, y2: float) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=LINE, stroke_opacity="0.35")


class Chart:
    """A grid with ticks along the bottom and left. `x` and `y` turn values into positions."""

    def __init__(self, across: Scale, up: Scale, height: float = _HEIGHT) -> None:
        left = max([text_width(words, _FONT) for _, words in up.ticks] + [20.0]) + 10
        self.height = height
        bottom = height - 25
        right = _WIDTH - 12
        self.x, self.y = across.onto(left, right), up.onto(bottom, 8.0)
        self.parts = []
        for value, words in up.ticks:
            self.parts += [
                _rule(left, self.y(value), right, self.y(value)),
                _text(words, left - 6, self.y(value), "end"),
            ]
        taken = 0.0
        for value, words in across.ticks:
            x = self.x(value)
            half = text_width(words, _FONT) / 2
            self.parts.append(_rule(x, 8.0, x, bottom))
            if taken <= x - half and x + half <= _WIDTH:
                self.parts.append(_text(words, x, bottom + 15, "middle"))
                taken = x + half + 4

    def line(
        self, xs: Sequence[float] | np.ndarray, ys: Sequence[float] | np.ndarray, colour: str, dash: str = "none"
    ) -> None:
        points = " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in zip(xs, ys, strict=True))
        self.parts.append(
            tag("polyline", points=points, fill="none", stroke=colour, stroke_width=2, stroke_dasharray=dash)
        )

    def dots(self, xs: np.ndarray, ys: np.ndarray, colour: str, size: int = 8, opacity: str = "1") -> None:
        marks = "".join(f"M{self.x(x):.1f} {self.y(y):.1f}h0" for x, y in zip(xs, ys, strict=True))
        self.parts.append(
            tag("path", d=marks, stroke=colour, stroke_width=size, stroke_linecap="round", opacity=opacity)
        )

    def draw(self) -> Markup:
        frame = {"viewBox": f"0 0 {_WIDTH:.0f} {self.height:.0f}", "width": _WIDTH, "height": self.height}
        return tag("svg", *self.parts, **frame, style="max-width:100%;height:auto")


def dot_chart(names: Sequence[str], values: np.ndarray, series: Sequence[int], across: Scale) -> Markup:
    """A row for each name, with a dot for each of these columns of `values`."""
    rows = -np.arange(len(names), dtype=float)
    ticks = [(row, "".join(wrapped(name, _FONT, _NAMES, 1))) for row, name in zip(rows, names, strict=True)]
    chart = Chart(across, Scale(rows[-1] - 0.5, 0.5, ticks), 30 + _ROW * len(names))
    for code, colour in series_colours(series).items():
        chart.dots(values[:, code], rows, colour)
    return chart.draw()
