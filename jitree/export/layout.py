"""The layout of a tree's picture: where each node's card and each branch's label goes, and the edges between them.

The layout is computed for a tree that grows from left to right. A top-down tree is transposed before and after.

- Horizontally, each depth has a strip for its branches' labels, followed by a strip for its cards.
- Vertically, each subtree has a *band* of its own, within its parent's band.

So nothing overlaps, however long the labels are and however many branches a node has.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from jitree.export.colours import INK
from jitree.export.markup import text_width, wrapped
from jitree.export.shapes import Point, Words

# These four are in pixels.
_FORK_WIDTH = 26.0  # The room between a card and its branches' labels, in which the edges fan out.
_STEM_WIDTH = 10.0  # The room between a label and the card that it leads to.
_BAND_GAP = 7.0
_CORNER_RADIUS = 8  # The most by which an edge's corner is rounded.

_LINE_SPACING = 1.3  # The height of a line of text, as a multiple of its font size.
_BOLD_WIDENING = 1.08  # Bold text is this many times as wide.


class Line(NamedTuple):
    """A line of text that has no position yet."""

    text: str
    size: float
    colour: str
    bold: bool

    @property
    def width(self) -> float:
        return text_width(self.text, self.size * _BOLD_WIDENING if self.bold else self.size)


@dataclass
class Block:
    """Lines of text, one under another."""

    lines: list[Line] = field(default_factory=list)

    def add(self, text: str, size: float, width: float, max_lines: int, colour: str = INK, bold: bool = False) -> None:
        """Append `text` in font size `size`, wrapped at `width` and shortened to at most `max_lines`."""
        self.lines += [Line(line, size, colour, bold) for line in wrapped(text, size, width, max_lines)]

    @property
    def width(self) -> float:
        return max((line.width for line in self.lines), default=0.0)

    @property
    def height(self) -> float:
        return _LINE_SPACING * sum(line.size for line in self.lines)

    def draw(self, x: float, top: float, centred: bool = False) -> list[Words]:
        """Give each line its position. `x` is the block's left edge, or its middle if it is `centred`."""
        shapes = []
        for line in self.lines:
            baseline = top + line.size
            shapes.append(Words(x, baseline, line.text, line.size, line.colour, line.bold, centred))
            top += _LINE_SPACING * line.size
        return shapes


@dataclass
class Place:
    """The size and position of one node's card, and of the label on the branch that leads to it."""

    parent: int  # The parent's index in the list of places, or -1 for the root.
    depth: int
    card_width: float
    card_height: float
    label_width: float
    label_height: float
    # `arrange` sets the centre of the card, and the centre of the label.
    x: float = 0.0
    y: float = 0.0
    label_x: float = 0.0
    label_y: float = 0.0

    def transpose(self) -> None:
        """Swap the horizontal and the vertical."""
        self.card_width, self.card_height = self.card_height, self.card_width
        self.label_width, self.label_height = self.label_height, self.label_width
        self.x, self.y = self.y, self.x
        self.label_x, self.label_y = self.label_y, self.label_x


def arrange(places: list[Place], left: float, top: float, top_down: bool) -> Point:
    """Position the places, which list each parent before its children. Return the tree's right and bottom edges."""
    if not top_down:
        return _arrange_strips(places, left), _arrange_bands(places, top)
    for place in places:
        place.transpose()
    bottom = _arrange_strips(places, top)
    right = _arrange_bands(places, left)
    for place in places:
        place.transpose()
    return right, bottom


def _arrange_strips(places: list[Place], left: float) -> float:
    """Set every x, and widen the cards of each depth to the widest of them. Return the tree's right edge."""
    by_depth: dict[int, list[Place]] = {}
    for place in places:
        by_depth.setdefault(place.depth, []).append(place)

    right = left  # The right edge of the depths that are arranged so far.
    for depth, level in by_depth.items():
        label_width = max(place.label_width for place in level)
        card_width = max(place.card_width for place in level)
        branch_width = _FORK_WIDTH + label_width + _STEM_WIDTH if depth else 0.0  # No branch leads to the root.
        card_left = right + branch_width
        for place in level:
            place.x = card_left + card_width / 2
            place.card_width = card_width
            place.label_x = right + _FORK_WIDTH + label_width / 2
        right = card_left + card_width
    return right


def _arrange_bands(places: list[Place], top: float) -> float:
    """Set every y. Return the tree's bottom edge."""
    # From the leaves up: a band is as tall as its own node, or as its children's bands together if that is more.
    own_height = [max(place.card_height, place.label_height) + _BAND_GAP for place in places]
    children_height = [0.0] * len(places)
    for index in reversed(range(1, len(places))):
        children_height[places[index].parent] += max(own_height[index], children_height[index])
    band_height = list(map(max, own_height, children_height))

    # From the root down: the children's bands are stacked in the middle of their parent's band.
    band_top = [top] * len(places)
    next_child_top = [top] * len(places)
    for index, place in enumerate(places):
        if index > 0:
            band_top[index] = next_child_top[place.parent]
            next_child_top[place.parent] += band_height[index]
        next_child_top[index] = band_top[index] + (band_height[index] - children_height[index]) / 2

    # From the leaves up: a node goes midway between its outermost children, as far as its own band allows.
    ys_of_children: list[list[float]] = [[] for _ in places]
    for index in reversed(range(len(places))):
        place = places[index]
        child_ys = ys_of_children[index]
        wanted_y = (child_ys[0] + child_ys[-1]) / 2 if child_ys else band_top[index]
        min_y = band_top[index] + own_height[index] / 2
        max_y = band_top[index] + band_height[index] - own_height[index] / 2
        place.y = min(max(wanted_y, min_y), max_y)
        place.label_y = place.y
        if index > 0:
            ys_of_children[place.parent].append(place.y)
    return top + band_height[0]


def route(parent: Place, child: Place, top_down: bool) -> list[Point]:
    """Return the points of the `Edge` from a parent's card to its child's."""
    if top_down:
        start = (parent.y + parent.card_height / 2, parent.x)
        end = (child.y - child.card_height / 2, child.x)
        return [(y, x) for x, y in _sideways_route(start, end)]
    start = (parent.x + parent.card_width / 2, parent.y)
    end = (child.x - child.card_width / 2, child.y)
    return _sideways_route(start, end)


def _sideways_route(start: Point, end: Point) -> list[Point]:
    """Go right to a vertical trunk that all the parent's edges share, along it to the child's height, and right."""
    start_x, start_y = start
    _, end_y = end
    trunk_x = start_x + _FORK_WIDTH / 2 - 2
    # Each corner takes at most half of the vertical distance. `bend` is negative if the edge goes up.
    bend = min(max((end_y - start_y) / 2, -_CORNER_RADIUS), _CORNER_RADIUS)
    radius = abs(bend)
    first_corner = [(trunk_x - radius, start_y), (trunk_x, start_y), (trunk_x, start_y + bend)]
    second_corner = [(trunk_x, end_y - bend), (trunk_x, end_y), (trunk_x + radius, end_y)]
    return [start, *first_corner, *second_corner, end]
