"""Draws a tree's cards, the edges and labels between them, and the legend, as shapes.

All text lies on opaque boxes and the lines are mid-grey, so that the picture suits light and dark pages alike.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitree._cached import cached_property
from jitree.export.colours import FAINT, HIGHLIGHT, LINE, PAPER, SHADE, class_colour, tint
from jitree.export.describe import Description, commonest_classes, counted
from jitree.export.layout import Block, Place, arrange, route
from jitree.export.shapes import Box, Drawing, Edge, Group, Words

MAX_OUTPUTS_SHOWN = 4  # A card has a bar for each output, up to this many.
SPREAD_COLOUR = tint(class_colour(0), 0.6)  # For the part of a regression node's bar that its spread covers.

# These sizes are in pixels.
_MARGIN = 8.0  # Around the picture.
_CARD_PADDING = 7.0  # To the left and right of a card's contents.
_MIN_CONTENT_WIDTH = 64.0
_BAR_HEIGHT = 6.0
_BAR_PITCH = _BAR_HEIGHT + 2  # From the top of one bar to the top of the next.
_MARKER_WIDTH = 2.0  # Of the line that marks a regression node's value on its bar.
_MIN_LEGEND_WIDTH = 480.0  # The legend wraps at the tree's width, or at this if the tree is narrower.


class Card(NamedTuple):
    """The text of one node's card, and of the label on the branch that leads to it."""

    node: int | None  # It is None for a card that stands for many light branches.
    parent: int  # The index of the parent's card, or -1 for the root.
    depth: int
    head: Block  # The text above the bars.
    foot: Block  # The text below them.
    label: Block
    tooltip: str
    is_truncated: bool  # The card stands for nodes that are not drawn, and so has a dashed outline.


class LegendEntry(NamedTuple):
    text: str
    colour: str | None = None  # The colour of its swatch, if it has one.


class CardPainter:
    """Lays out the cards, which list each parent before its children, and makes their shapes."""

    def __init__(self, described: Description, cards: list[Card], highlighted: set[int], top_down: bool) -> None:
        self._described = described
        self._tree = described.tree
        self._cards = cards
        self._highlighted = highlighted
        self._top_down = top_down
        self._n_bars = 1 if self._tree.has_vector_leaves else min(self._tree.n_outputs, MAX_OUTPUTS_SHOWN)
        self._places = [self._measure(card) for card in cards]

    def draw(self, legend: list[LegendEntry]) -> Drawing:
        # The legend wraps at the tree's width and the tree starts below the legend, so the tree is arranged twice.
        tree_right, _ = arrange(self._places, _MARGIN, 0.0, self._top_down)
        legend_groups, legend_right, tree_top = _draw_legend(legend, max(tree_right, _MIN_LEGEND_WIDTH))
        tree_right, tree_bottom = arrange(self._places, _MARGIN, tree_top, self._top_down)

        placed = list(zip(self._cards, self._places, strict=True))
        below_root = placed[1:]
        highlighted_last = sorted(below_root, key=lambda pair: pair[0].node in self._highlighted)  # So they are on top.
        labels = [self._draw_label(card, place) for card, place in below_root]
        cards = [self._draw_card(card, place) for card, place in placed]
        return Drawing(
            width=round(max(tree_right, legend_right) + _MARGIN),
            height=round(tree_bottom + _MARGIN / 2),
            edges=[self._draw_edge(card, place) for card, place in highlighted_last],
            groups=legend_groups + labels + cards,
            description=f"A decision tree with {counted(self._tree.n_leaves, 'leaf', 'leaves')}",
        )

    def _measure(self, card: Card) -> Place:
        """Return the sizes of a card and its label, padding included."""
        return Place(
            card.parent,
            card.depth,
            card_width=max(card.head.width, card.foot.width, _MIN_CONTENT_WIDTH) + 2 * _CARD_PADDING,
            card_height=card.head.height + card.foot.height + self._n_bars * _BAR_PITCH + 11,
            label_width=card.label.width + 12,
            label_height=card.label.height + 6,
        )

    def _draw_card(self, card: Card, place: Place) -> Group:
        left = place.x - place.card_width / 2
        top = place.y - place.card_height / 2
        is_highlighted = card.node in self._highlighted
        box = Box(left, top, place.card_width, place.card_height, self._fill(card), radius=6, dashed=card.is_truncated)
        box = box._replace(outline=HIGHLIGHT, thickness=2) if is_highlighted else box._replace(outline=LINE)

        content_left = left + _CARD_PADDING
        shapes: list[Box | Words] = [box, *card.head.draw(content_left, top + 4)]
        top += card.head.height + 7
        for output in range(self._n_bars):
            if card.node is not None:
                shapes += self._draw_bar(card.node, output, content_left, top, place.card_width - 2 * _CARD_PADDING)
            top += _BAR_PITCH
        shapes += card.foot.draw(content_left, top)
        return Group("node path" if is_highlighted else "node", card.tooltip, shapes)

    def _fill(self, card: Card) -> str:
        """Tint a card that shows a prediction: in the colour of its class if it has just one, and otherwise grey."""
        shows_prediction = card.head.lines and card.head.lines[-1].bold
        if card.node is None or not shows_prediction:
            return PAPER
        if len(self._described.classes) != 1:
            return SHADE
        return tint(class_colour(int(self._described.predicted_codes[card.node, 0])), 0.16)

    def _draw_bar(self, node: int, output: int, x: float, y: float, width: float) -> Iterator[Box]:
        """Draw the classes' shares or positive steps side by side, or a regression node's value amid its spread."""
        yield Box(x, y, width, _BAR_HEIGHT, tint(LINE, 0.3))
        described = self._described
        if described.classes or self._tree.has_vector_leaves:
            shares = described.class_shares(node)[output] if described.classes else described.rises[node]
            for code in sorted(commonest_classes(shares)):
                yield Box(x, y, width * shares[code], _BAR_HEIGHT, class_colour(code))
                x += width * shares[code]
            return
        lows, highs = self._spread_ends
        left = x + (width - _MARKER_WIDTH) * float(lows[node, output])
        right = x + (width - _MARKER_WIDTH) * float(highs[node, output])
        yield Box(left, y, right - left + _MARKER_WIDTH, _BAR_HEIGHT, SPREAD_COLOUR)
        yield Box((left + right) / 2, y - 1, _MARKER_WIDTH, _BAR_HEIGHT + 2, FAINT)

    @cached_property
    def _spread_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each regression node's value minus and plus its spread, shaped (nodes, outputs).

        Each output is scaled so that the drawn nodes span 0 to 1.
        """
        unit = self._tree.unit  # Dividing by it keeps extreme values from overflowing.
        lows = highs = self._tree.in_unit(unit).value[:, :, 0]
        # A deviance is not a distance along the bar, and several outputs have only a pooled spread.
        if self._described.spread_name not in ("deviance", "") and self._tree.n_outputs == 1:
            spreads = np.nan_to_num(self._described.spreads[:, None], posinf=0.0) / unit
            lows, highs = lows - spreads, highs + spreads
        drawn = [card.node for card in self._cards if card.node is not None]
        lowest = lows[drawn].min(axis=0)
        highest = highs[drawn].max(axis=0)
        span = np.where(highest > lowest, highest - lowest, 1.0)
        return (lows - lowest) / span, (highs - lowest) / span

    def _draw_edge(self, card: Card, place: Place) -> Edge:
        """Draw the edge that leads to a card. Its thickness shows the node's share of the training weight."""
        weights = self._tree.weighted_n_node_samples
        share = 0.0 if card.node is None else float(weights[card.node] / weights[0])
        thickness = 1.0 + 5 * share
        points = route(self._places[place.parent], place, self._top_down)
        if card.node in self._highlighted:
            return Edge(points, HIGHLIGHT, max(thickness, 2.5))
        return Edge(points, LINE, thickness)

    def _draw_label(self, card: Card, place: Place) -> Group:
        left = place.label_x - place.label_width / 2
        top = place.label_y - place.label_height / 2
        box = Box(left, top, place.label_width, place.label_height, SHADE, radius=9)
        if card.node in self._highlighted:
            box = box._replace(outline=HIGHLIGHT, thickness=2)
        return Group("branch", card.tooltip, [box, *card.label.draw(place.label_x, top + 3, centred=True)])


def _draw_legend(entries: list[LegendEntry], max_right: float) -> tuple[list[Group], float, float]:
    """Set the entries in rows that wrap at `max_right`. Return their shapes, and the right and bottom edges."""
    groups = []
    x = y = _MARGIN
    right = 0.0
    for entry in entries:
        text = Block()
        text.add(entry.text, size=11, width=420.0, max_lines=1)
        indent = 20.0 if entry.colour else 8.0
        width = indent + text.width + 8
        if x > _MARGIN and x + width > max_right:  # Start a new row.
            x = _MARGIN
            y += 24
        box = Box(x, y, width, 20.0, SHADE, radius=6)
        swatch = [Box(x + 6, y + 5, 10.0, 10.0, entry.colour, radius=2)] if entry.colour else []
        groups.append(Group("key", None, [box, *swatch, *text.draw(x + indent, y + 3)]))
        right = max(right, x + width)
        x = x + width + 5
    return groups, right, y + 26
