"""What a tree's picture is made of, for SVG and Matplotlib alike. Units are pixels, and y grows downwards."""

from typing import NamedTuple

Point = tuple[float, float]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str
    radius: int = 0
    outline: str | None = None
    thickness: int = 1
    dashed: bool = False


class Words(NamedTuple):
    x: float
    y: float  # of the baseline
    text: str
    size: float
    colour: str
    bold: bool
    centred: bool


class Edge(NamedTuple):
    """Eight points: a line, a quadratic curve, a line, another curve, and a last line."""

    points: list[Point]
    colour: str
    thickness: float


class Group(NamedTuple):
    kind: str
    tooltip: str | None
    shapes: list[Box | Words]


class Drawing(NamedTuple):
    width: int
    height: int
    edges: list[Edge]
    groups: list[Group]  # over the edges
    about: str
