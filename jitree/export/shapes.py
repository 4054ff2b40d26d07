"""The shapes that make up a tree's picture, which the SVG and Matplotlib back ends both draw.

Units are pixels, and y grows downwards.
"""

from typing import NamedTuple

Point = tuple[float, float]


class Box(NamedTuple):
    """A rectangle whose top left corner is at (x, y)."""

    x: float
    y: float
    width: float
    height: float
    fill: str
    radius: int = 0  # The radius of its rounded corners.
    outline: str | None = None  # The outline's colour, if it has one. The next two fields also describe the outline.
    thickness: int = 1
    dashed: bool = False


class Words(NamedTuple):
    """One line of text."""

    x: float  # Its left end, or its middle if it is `centred`.
    y: float  # Its baseline.
    text: str
    size: float  # The font size.
    colour: str
    bold: bool
    centred: bool


class Edge(NamedTuple):
    """The line from a node to its child: three straight segments, joined by two rounded corners.

    Each corner is a quadratic Bézier curve. So the eight points are the start, the first segment's end, a corner's
    control point and end, the second segment's end, the other corner's control point and end, and the end.
    """

    points: list[Point]
    colour: str
    thickness: float


class Group(NamedTuple):
    """Shapes that belong together: a node's card, a branch's label, or one entry of the legend."""

    kind: str  # It becomes the group's class in SVG.
    tooltip: str | None
    shapes: list[Box | Words]


class Drawing(NamedTuple):
    """A whole picture."""

    width: int
    height: int
    edges: list[Edge]
    groups: list[Group]  # They are drawn over the edges.
    description: str  # For screen readers.
