"""Where the boxes of a tree's picture go.

The tree grows from left to right, or from the top down. Each depth has a strip for its branches' labels and one for its
cards, and each subtree has a band of its own, so that labels of any length, and any number of branches, never meet.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from jitree.export.colours import INK
from jitree.export.markup import text_width, wrapped
from jitree.export.shapes import Point, Words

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

    def draw(self, x: float, top: float, centred: bool = False) -> list[Words]:
        parts = []
        for line in self.lines:
            parts.append(Words(x, top + line.size, *line, centred))
            top += _LEADING * line.size
        return parts


@dataclass
class Place:
    """One node's card, and the label of the branch that leads to it."""

    parent: int  # its position in the list; -1 for the root
    depth: int
    card_width: float
    card_height: float
    label_width: float
    label_height: float
    x: float = 0.0  # these are middles
    y: float = 0.0
    label_x: float = 0.0
    label_y: float = 0.0

    def turn(self) -> None:
        """Exchange across and down."""
        self.card_width, self.card_height = self.card_height, self.card_width
        self.label_width, self.label_height = self.label_height, self.label_width
        self.x, self.y, self.label_x, self.label_y = self.y, self.x, self.label_y, self.label_x


def arrange(places: list[Place], left: float, top: float, top_down: bool) -> Point:
    """Set the positions of places given depth first; return the right and bottom edges."""
    if not top_down:
        return _across(places, left), _down(places, top)
    for place in places:
        place.turn()
    bottom, right = arrange(places, top, left, False)
    for place in places:
        place.turn()
    return right, bottom


def route(parent: Place, child: Place, top_down: bool) -> list[Point]:
    """The points of an `Edge` between two cards."""
    (start, y), (end, level) = (
        (own.y + sign * own.card_height / 2, own.x) if top_down else (own.x + sign * own.card_width / 2, own.y)
        for own, sign in ((parent, 1), (child, -1))
    )
    trunk = start + FORK / 2 - 2
    bend = min(max((level - y) / 2, -8), 8)
    points = [(start, y), (trunk - abs(bend), y), (trunk, y), (trunk, y + bend)]
    points += [(trunk, level - bend), (trunk, level), (trunk + abs(bend), level), (end, level)]
    return [(y, x) for x, y in points] if top_down else points


def _across(places: list[Place], edge: float) -> float:
    levels: dict[int, list[Place]] = {}
    for place in places:
        levels.setdefault(place.depth, []).append(place)
    for depth, level in levels.items():
        labels = max(place.label_width for place in level)
        cards = max(place.card_width for place in level)
        x = edge + (FORK + labels + STEM if depth else 0.0)
        for place in level:
            place.x = x + cards / 2
            place.card_width = cards
            place.label_x = edge + FORK + labels / 2
        edge = x + cards
    return edge


def _down(places: list[Place], top: float) -> float:
    own = [max(place.card_height, place.label_height) + GAP for place in places]
    below = [0.0] * len(places)
    for index in range(len(places) - 1, 0, -1):
        below[places[index].parent] += max(own[index], below[index])
    band = list(map(max, own, below))

    starts = [top] * len(places)
    free = [top] * len(places)
    for index, place in enumerate(places):
        if index:
            starts[index] = free[place.parent]
            free[place.parent] += band[index]
        free[index] = starts[index] + (band[index] - below[index]) / 2

    heights: list[list[float]] = [[] for _ in places]  # of each place's children, last first
    for index in range(len(places) - 1, -1, -1):
        children = heights[index]
        start = starts[index]
        middle = (children[0] + children[-1]) / 2 if children else start
        places[index].y = min(max(middle, start + own[index] / 2), start + band[index] - own[index] / 2)
        places[index].label_y = places[index].y
        heights[places[index].parent].append(places[index].y)
    return top + band[0]
