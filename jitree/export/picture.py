"""A tree's picture, as shapes. All text lies on opaque boxes and the lines are mid-grey, so it suits any page."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jitree._arguments import check_count
from jitree._cached import cached_property
from jitree.export.colours import FAINT, LINE, MARK, PAPER, SHADE, class_colour, tint
from jitree.export.conditions import Wording, brief
from jitree.export.describe import MOST_CLASSES, Description, Visit, commonest, counted, encode_one
from jitree.export.layout import Block, Place, arrange, route
from jitree.export.shapes import Box, Drawing, Edge, Group, Words
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree

_WORDING = Wording(max_categories=8, at_most="≤", unequal="≠", times="×")
_MARGIN = 8.0
_PAD = 7.0
_BAR = 6.0
_CARD_TEXT, _FORMULA_TEXT, _LABEL_TEXT = 170.0, 250.0, 170.0  # the widths at which text wraps
_NARROW_LABEL = 115.0  # top down, where labels lie side by side
_MOST_BRANCHES = 60  # of one split; the lightest beyond these share a card
_MOST_OUTPUTS = 4
_MOST_COUNTS = 6
_MOST_TERMS = 6  # of a formula


class Extras(NamedTuple):
    """What more the cards say."""

    node_ids: bool = False
    class_counts: bool = False
    impurity: bool = False
    gain: bool = False


def _percent(share: float) -> str:
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def _fitting_depth(tree: FlatTree, top_down: bool) -> int:
    """A small tree's own depth; for a larger one, as many levels as a page holds."""
    if tree.n_leaves <= 24 and tree.max_depth <= 6:
        return tree.max_depth
    depths = tree.depths()
    ends = np.bincount(depths) + np.append(0, np.cumsum(np.bincount(depths, tree.splits.link < 0))[:-1])
    return max(int(np.sum(ends[1:5] <= (16 if top_down else 48))), 1)


@dataclass
class _Item:
    """A card, and the label on the branch to it. `node` is None for the card that stands for many branches."""

    node: int | None
    head: Block
    foot: Block
    label: Block
    tooltip: str
    is_cut: bool


class _Picture:
    def __init__(
        self, described: Description, max_depth: int | None, end: int | None, top_down: bool, extras: Extras
    ) -> None:
        self.described = described
        self.tree = described.tree
        self.top_down = top_down
        self.extras = extras
        self.label_text = _NARROW_LABEL if top_down else _LABEL_TEXT
        self.depth = _fitting_depth(self.tree, top_down) if max_depth is None else max_depth
        self.marked: set[int] = set()
        parents = self.tree.parents()
        while end is not None and end >= 0:
            self.marked.add(end)
            end = int(parents[end])
        self.followed = self.marked if max_depth is None else set()
        self.has_part_rows = self.tree.leaves.n_rows.sum() > self.tree.n_node_samples[0]
        self.n_bars = min(self.tree.n_outputs, _MOST_OUTPUTS)
        self.items: list[_Item] = []
        self.places: list[Place] = []
        self._gather()

    def _gather(self) -> None:
        hidden: set[int] = set()
        positions = {-1: -1}
        crowded = []
        for visit in self.described.walk(
            lambda n, depth: n not in hidden and (depth < self.depth or n in self.followed)
        ):
            if visit.node in hidden:
                continue
            positions[visit.node] = len(self.items)
            self._add(self._item(visit), positions[visit.parent], visit.depth)
            if len(visit.branches) > _MOST_BRANCHES + 1:
                children = self.tree.children[visit.node, 0] + np.arange(len(visit.branches))
                by_weight = children[np.argsort(-self.tree.weighted_n_node_samples[children], kind="stable")]
                lightest = set(by_weight[_MOST_BRANCHES:].tolist()) - self.marked
                hidden.update(lightest)
                crowded.append((visit, list(lightest)))
        for visit, children in crowded:
            rest = _Item(None, Block(), Block(), Block(), "", is_cut=True)
            rest.head.add(counted(len(children), "lighter branch", "lighter branches"), 12, _CARD_TEXT, 2)
            rest.foot.add(self._rows(children), 10, _CARD_TEXT, 1, FAINT)
            rest.label.add("others", 11, _LABEL_TEXT, 1)
            self._add(rest, positions[visit.node], visit.depth + 1)

    def _add(self, item: _Item, parent: int, depth: int) -> None:
        width = max(item.head.width, item.foot.width, 64.0) + 2 * _PAD
        height = item.head.height + item.foot.height + self.n_bars * (_BAR + 2) + 11
        self.items.append(item)
        self.places.append(Place(parent, depth, width, height, item.label.width + 12, item.label.height + 6))

    def _rows(self, nodes: list[int]) -> str:
        """A row that missing values shared among branches counts in part on each."""
        counts = self.tree.n_node_samples
        weights = self.tree.weighted_n_node_samples
        if not counts[0]:  # XGBoost records only hessians
            return f"{weights[nodes].sum() / weights[0]:.1%} of weight"
        if not self.has_part_rows:
            return counted(counts[nodes].sum(), "row", "rows")
        count = brief(weights[nodes].sum() / weights[0] * counts[0], 3)
        return f"{count} row{'s' * (count != '1')}"

    def _figure(self, visit: Visit) -> list[str]:
        """How sure an answer is. Several targets have only a pooled spread, which describes none of them."""
        described = self.described
        node = visit.node
        if described.classes:
            shares = (
                _percent(shares[code])
                for shares, code in zip(described.shares(node), described.codes[node][:_MOST_OUTPUTS], strict=False)
            )
            return [] if visit.branches else [", ".join(shares) + " by weight" * described.is_weighted]
        if self.tree.n_outputs > 1:
            return []
        name, spread = described.spread
        value = f"{self._answer(node)} " * bool(visit.branches)
        if not name or not np.isfinite(spread[node]):  # it has none, or its square is beyond float64
            return value.split()
        return [f"{value}{name if name == 'deviance' else '±'} {brief(spread[node], 3)}"]

    def _answer(self, node: int) -> str:
        return " | ".join(self.described.winners(node) or map(brief, self.tree.value[node, :, 0]))

    def _extra_lines(self, node: int) -> Iterator[str]:
        tree = self.tree
        extras = self.extras
        weights = self.tree.weighted_n_node_samples
        for names, shares in zip(
            self.described.classes if extras.class_counts else (), self.described.shares(node), strict=False
        ):
            codes = range(len(names)) if len(names) <= _MOST_COUNTS else commonest(shares)[:_MOST_COUNTS]
            counts = (f"{names[code]}: {round(shares[code] * weights[node], 2):,.10g}" for code in codes)
            yield " · ".join(counts) + " …" * bool(np.count_nonzero(shares) > len(codes))
        measures = [f"{tree.criterion.name.replace('_', ' ')} {brief(abs(tree.impurity[node]), 3)}"] * extras.impurity
        if extras.gain and not self.described.is_leaf(node):
            measures.append(f"gain {brief(self.described.gain(node), 3)}")
        yield " · ".join(measures)

    def _item(self, visit: Visit) -> _Item:
        described = self.described
        node = visit.node
        head = Block()
        foot = Block()
        label = Block()
        if self.extras.node_ids:
            head.add(f"node {node}", 10, _CARD_TEXT, 1, FAINT)
        if visit.branches and (terms := visit.branches[0].terms):
            shown = terms if len(terms) <= _MOST_TERMS + 1 else terms[:_MOST_TERMS]
            for term in shown:
                head.add(term, 12, _FORMULA_TEXT, 2)
            if len(shown) < len(terms):
                head.add(f"… {len(terms) - len(shown):,} more terms", 10, _CARD_TEXT, 1, FAINT)
        elif visit.branches:
            head.add(visit.branches[0].subject, 12, _CARD_TEXT, 3)
        else:
            head.add(self._answer(node), 12, _CARD_TEXT, 3, bold=True)
        foot.add(" · ".join([*self._figure(visit), self._rows([node])]), 10, _FORMULA_TEXT, 2, FAINT)
        for line in self._extra_lines(node):
            foot.add(line, 10, _CARD_TEXT, 4, FAINT)
        is_cut = not visit.branches and not described.is_leaf(node)
        if is_cut:
            foot.add(f"… {described.below[1][node]:,} leaves below", 10, _CARD_TEXT, 1, FAINT)
        if visit.branch:
            label.add(visit.branch.relation, 11, self.label_text, 5 if self.top_down else 4)
            label.add(visit.branch.missing, 10, self.label_text, 4, FAINT)
        return _Item(node, head, foot, label, self._tooltip(visit), is_cut)

    def _tooltip(self, visit: Visit) -> str:
        """What the card may have had to shorten."""
        facts = [f"node {visit.node}"]
        facts += [f"{visit.branch.subject} {visit.branch.label}"] if visit.branch else []
        facts += [f"splits on {visit.branches[0].subject}"] if visit.branches else []
        for names, shares in zip(self.described.classes, self.described.shares(visit.node), strict=True):
            facts.append(", ".join(f"{names[code]} {shares[code]:.1%}" for code in commonest(shares)))
        return " · ".join(facts if self.described.classes else [*facts, self._answer(visit.node)])

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each drawn regression node's value less and plus its spread, on a scale of 0..1 for each output."""
        name, spread = self.described.spread
        values = self.tree.in_unit(self.tree.unit).value[:, :, 0]
        reach = (
            np.nan_to_num(spread[:, None], posinf=0.0)
            / self.tree.unit
            * (name not in ("deviance", "") and self.tree.n_outputs == 1)
        )
        drawn = [item.node for item in self.items if item.node is not None]
        low = (values - reach)[drawn].min(axis=0)
        high = (values + reach)[drawn].max(axis=0)
        span = np.where(high > low, high - low, 1.0)
        return (values - reach - low) / span, (values + reach - low) / span

    def _bar(self, node: int, output: int, x: float, y: float, width: float) -> Iterator[Box]:
        yield Box(x, y, width, _BAR, tint(LINE, 0.3))
        if self.described.classes:
            shares = self.described.shares(node)[output]
            for code in sorted(commonest(shares)):
                yield Box(x, y, width * shares[code], _BAR, class_colour(code))
                x += width * shares[code]
        else:
            low, high = (x + (width - 2) * float(ends[node, output]) for ends in self._ranges)
            yield Box(low, y, high - low + 2, _BAR, tint(class_colour(0), 0.6))
            yield Box((low + high) / 2, y - 1, 2.0, _BAR + 2, FAINT)

    def _card(self, item: _Item, place: Place) -> Group:
        left = place.x - place.card_width / 2
        top = place.y - place.card_height / 2
        fill = PAPER
        if item.node is not None and item.head.lines and item.head.lines[-1].bold:
            one_output = len(self.described.classes) == 1
            fill = tint(class_colour(int(self.described.codes[item.node, 0])), 0.16) if one_output else SHADE
        card = Box(left, top, place.card_width, place.card_height, fill, 6, *self._outline(item), item.is_cut)
        x = left + _PAD
        shapes = list[Box | Words]([card, *item.head.draw(left + _PAD, top + 4)])
        top += item.head.height + 7
        for output in range(self.n_bars):
            if item.node is not None:
                shapes += self._bar(item.node, output, x, top, place.card_width - 2 * _PAD)
            top += _BAR + 2
        return Group(
            "node path" if item.node in self.marked else "node", item.tooltip, [*shapes, *item.foot.draw(x, top)]
        )

    def _outline(self, item: _Item) -> tuple[str, int]:
        return (MARK, 2) if item.node in self.marked else (LINE, 1)

    def _edge(self, item: _Item, place: Place) -> Edge:
        """As thick as its share of the training weight."""
        weights = self.tree.weighted_n_node_samples
        thickness = 1.0 + (0.0 if item.node is None else 5 * float(weights[item.node] / weights[0]))
        colour, thickness = (MARK, max(thickness, 2.5)) if item.node in self.marked else (LINE, thickness)
        return Edge(route(self.places[place.parent], place, self.top_down), colour, thickness)

    def _label(self, item: _Item, place: Place) -> Group:
        left = place.label_x - place.label_width / 2
        top = place.label_y - place.label_height / 2
        box = Box(left, top, place.label_width, place.label_height, SHADE, 9)
        box = box._replace(outline=MARK, thickness=2) if item.node in self.marked else box
        return Group("branch", item.tooltip, [box, *item.label.draw(place.label_x, top + 3, centred=True)])

    def _class_keys(self, output: int) -> Iterator[tuple[str | None, str]]:
        """Of many classes, those that the picture answers most often."""
        names = self.described.classes[output]
        overall = self.described.shares(0)[output]
        answers = Counter(int(self.described.codes[item.node, output]) for item in self.items if item.node is not None)
        ranked = sorted(range(len(names)), key=lambda code: (-answers[code], -overall[code]))
        if self.described.names_outputs:
            yield None, f"{self.described.outputs[output]}:"
        yield from ((class_colour(code), names[code]) for code in sorted(ranked[:MOST_CLASSES]))
        if len(names) > MOST_CLASSES:
            yield None, counted(len(names) - MOST_CLASSES, "more class", "more classes")

    def _keys(self) -> Iterator[tuple[str | None, str]]:
        """The legend's colours and words."""
        described = self.described
        tree = self.tree
        if tree.n_outputs > 1:
            yield None, f"One bar for each of {', '.join(described.outputs[:_MOST_OUTPUTS])}"
        if described.classes:
            for output in range(self.n_bars):
                yield from self._class_keys(output)
        elif tree.n_outputs == 1:
            name = described.spread[0]
            shown = tree.criterion.centre + f" ± {name}" * (name != "deviance") if name else tree.criterion.name
            yield tint(class_colour(0), 0.6), f"{described.outputs[0]}: {shown}"
        if described.is_weighted:
            yield None, described.weight_note
        if described.calibration_note:
            yield None, described.calibration_note
        if self.marked:
            yield MARK, "the row's path"
        if any(item.is_cut and item.node is not None for item in self.items):
            yield None, f"Cut at depth {self.depth} of {tree.max_depth:,}; the tree has {tree.n_leaves:,} leaves"

    def _legend(self, room: float) -> tuple[list[Group], float, float]:
        """The legend, and its right and bottom edges."""
        parts = []
        x = _MARGIN
        y = _MARGIN
        right = 0.0
        for colour, words in self._keys():
            text = Block()
            indent = 20.0 if colour else 8.0
            text.add(words, 11, 420.0, 1)
            width = indent + text.width + 8
            if x > _MARGIN and x + width > room:
                x, y = _MARGIN, y + 24
            swatch = [Box(x + 6, y + 5, 10.0, 10.0, colour, radius=2)] if colour else []
            box = Box(x, y, width, 20.0, SHADE, radius=6)
            parts.append(Group("key", None, [box, *swatch, *text.draw(x + indent, y + 3)]))
            x, right = x + width + 5, max(right, x + width)
        return parts, right, y + 26

    def draw(self) -> Drawing:
        legend, legend_right, top = self._legend(max(arrange(self.places, _MARGIN, 0.0, self.top_down)[0], 480.0))
        right, bottom = arrange(self.places, _MARGIN, top, self.top_down)
        width = round(max(right, legend_right) + _MARGIN)
        height = round(bottom + _MARGIN / 2)
        pairs = list(zip(self.items, self.places, strict=True))
        edges = [self._edge(*pair) for pair in sorted(pairs[1:], key=lambda pair: pair[0].node in self.marked)]
        boxes = [self._label(*pair) for pair in pairs[1:]] + [self._card(*pair) for pair in pairs]
        about = f"A decision tree with {counted(self.tree.n_leaves, 'leaf', 'leaves')}"
        return Drawing(width, height, edges, legend + boxes, about)


def draw_tree(
    model: FittedModel, max_depth: int | None, highlight: Any, names: tuple, orientation: str, extras: Extras
) -> Drawing:
    """`names` are the last arguments of a `Description`."""
    check_count("max_depth", max_depth)
    if orientation not in ("sideways", "top_down"):
        raise ValueError(f"orientation must be 'sideways' or 'top_down'; got {orientation!r}.")
    end = (
        None
        if highlight is None
        else int(model.ends(model.features.apply(encode_one(model, highlight, "highlight")))[0, 0])
    )
    return _Picture(Description(model, _WORDING, *names), max_depth, end, orientation == "top_down", extras).draw()
