"""Where the boxes of a tree's picture go.

The tree grows from left to right, so that labels of any length, and any number of branches, stack without meeting.
Each depth has a column for its branches' labels and one for its cards, and each subtree has a band of its own.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jitree.export.colours import INK
from jitree.export.markup import Markup, joined, tag, text_width, wrapped

FORK = 26.0  # the room in which a node's branches fan out
STEM = 10.0  # the line between a label and its card
GAP = 7.0  # between bands
_LEADING = 1.3


class Line(NamedTuple):
    text: str
    size: float
    colour: str
    bold: bool

    @property
    def width(self) -> float:
        return text_width(self.text, self.size * (1.08 if self.bold else 1.0))


@dataclass
class Block:
    """Lines of text, one under another."""

    lines: list[Line] = field(default_factory=list)

    def add(self, text: str, size: float, width: float, max_lines: int, colour: str = INK, bold: bool = False) -> None:
        self.lines += [Line(line, size, colour, bold) for line in wrapped(text, size, width, max_lines)]

    @property
    def width(self) -> float:
        return max((line.width for line in self.lines), default=0.0)

    @property
    def height(self) -> float:
        return _LEADING * sum(line.size for line in self.lines)

    def draw(self, x: float, top: float, **attributes: Any) -> Markup:
        parts = []
        for line in self.lines:
            style = attributes | ({"font_weight": "bold"} if line.bold else {})
            parts.append(tag("text", line.text, x=x, y=top + line.size, font_size=line.size, fill=line.colour, **style))
            top += _LEADING * line.size
        return joined(parts)


@dataclass
class Place:
    """One node's card, and the label of the branch that leads to it."""

    parent: int  # its position in the list; -1 for the root
    depth: int
    card_width: float
    card_height: float
    label_width: float
    label_height: float
    x: float = 0.0  # the card's left edge
    y: float = 0.0  # its middle, and the label's
    label_x: float = 0.0  # the label's middle


def arrange(places: list[Place], left: float, top: float) -> tuple[float, float]:
    """Set the positions of places given depth first; return the right and bottom edges."""
    return _across(places, left), _down(places, top)


def _across(places: list[Place], edge: float) -> float:
    levels: dict[int, list[Place]] = {}
    for place in places:
        levels.setdefault(place.depth, []).append(place)
    for depth, level in levels.items():
        labels, cards = max(place.label_width for place in level), max(place.card_width for place in level)
        x = edge + (FORK + labels + STEM if depth else 0.0)
        for place in level:
            place.x, place.card_width, place.label_x = x, cards, edge + FORK + labels / 2
        edge = x + cards
    return edge


def _down(places: list[Place], top: float) -> float:
    own = [max(place.card_height, place.label_height) + GAP for place in places]
    below = [0.0] * len(places)
    for index in range(len(places) - 1, 0, -1):
        below[places[index].parent] += max(own[index], below[index])
    band = list(map(max, own, below))

    starts, free = [top] * len(places), [top] * len(places)
    for index, place in enumerate(places):
        if index:
            starts[index] = free[place.parent]
            free[place.parent] += band[index]
        free[index] = starts[index] + (band[index] - below[index]) / 2

    heights: list[list[float]] = [[] for _ in places]  # of each place's children, last first
    for index in range(len(places) - 1, -1, -1):
        children, start = heights[index], starts[index]
        middle = (children[0] + children[-1]) / 2 if children else start
        places[index].y = min(max(middle, start + own[index] / 2), start + band[index] - own[index] / 2)
        heights[places[index].parent].append(places[index].y)
    return top + band[0]
