"""What a tree's picture shows: which nodes get a card, and what each card says. cards.py makes them into shapes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitree._arguments import check_count
from jitree.export.branches import Branch
from jitree.export.cards import MAX_OUTPUTS_SHOWN, Card, CardPainter
from jitree.export.colours import FAINT
from jitree.export.conditions import Wording, brief
from jitree.export.describe import Description, Visit, commonest_classes, counted, encode_one
from jitree.export.layout import Block
from jitree.export.legend import legend_entries
from jitree.export.shapes import Drawing
from jitree.model.fitted import FittedModel
from jitree.model.flat_tree import FlatTree

_WORDING = Wording(max_categories=8, at_most="≤", unequal="≠", times="×")

# Font sizes, in pixels.
_HEAD_SIZE = 12
_LABEL_SIZE = 11
_SMALL_SIZE = 10

# The widths at which text wraps, in pixels.
_CARD_WIDTH = 170.0
_WIDE_CARD_WIDTH = 250.0  # For an oblique test's terms, and for the line of statistics.
_LABEL_WIDTH = 170.0
_TOP_DOWN_LABEL_WIDTH = 115.0  # It is narrower, because top down the labels lie side by side.

_MAX_BRANCHES = 60  # Beyond this many branches of one split, the lightest share a card.
_MAX_CLASS_COUNTS = 6
_MAX_STEPS = 3  # A vector leaf's card names this many classes, and its tooltip more.
_MAX_TERMS = 6  # Beyond this many terms of an oblique test, the rest are only counted.


class Extras(NamedTuple):
    """The optional lines of a card, as `export_svg` documents them."""

    node_ids: bool = False
    class_counts: bool = False
    impurity: bool = False
    gain: bool = False


def draw_tree(
    model: FittedModel, max_depth: int | None, highlight: Any, names: tuple, orientation: str, extras: Extras
) -> Drawing:
    """Return a tree's picture as shapes. `names` holds `feature_names`, `class_names` and perhaps `show_missing`."""
    check_count("max_depth", max_depth)
    if orientation not in ("sideways", "top_down"):
        raise ValueError(f"orientation must be 'sideways' or 'top_down'; got {orientation!r}.")
    top_down = orientation == "top_down"
    highlighted = set() if highlight is None else _nodes_on_path(model, highlight)
    described = Description(model, _WORDING, *names)
    depth = _default_depth(described.tree, top_down) if max_depth is None else max_depth

    writer = _CardWriter(described, extras, top_down)
    cards = _make_cards(writer, depth, highlighted, expands_highlighted=max_depth is None)
    legend = legend_entries(described, cards, depth, has_highlight=bool(highlighted))
    return CardPainter(described, cards, highlighted, top_down).draw(legend)


def _nodes_on_path(model: FittedModel, row: Any) -> set[int]:
    """Return the nodes that a row passes, from the root to its leaf."""
    model, row = model.with_texts_of(row)
    features = model.features.apply(encode_one(model, row, "highlight"))
    parents = model.trees[0].view().parents()
    node = int(model.ends(features)[0, 0])
    nodes = set()
    while node >= 0:
        nodes.add(node)
        node = int(parents[node])
    return nodes


def _default_depth(tree: FlatTree, top_down: bool) -> int:
    """Return a small tree's own depth. For a larger tree, return the depth from 1 to 4 that best fills a page."""
    if tree.n_leaves <= 24 and tree.max_depth <= 6:
        return tree.max_depth
    # Cut at some depth, the picture ends in the nodes of that depth and the leaves above it.
    depths = tree.depths()
    n_leaves_by_depth = np.bincount(depths, tree.splits.link < 0)
    n_leaves_above = np.append(0, np.cumsum(n_leaves_by_depth)[:-1])
    n_end_cards = np.bincount(depths) + n_leaves_above
    max_end_cards = 16 if top_down else 48
    return max(int(np.sum(n_end_cards[1:5] <= max_end_cards)), 1)


def _make_cards(writer: "_CardWriter", max_depth: int, highlighted: set[int], expands_highlighted: bool) -> list[Card]:
    """Return the cards to draw, each after its parent's. With `expands_highlighted`, that path passes `max_depth`."""
    cards: list[Card] = []
    card_of_node = {-1: -1}
    hidden: set[int] = set()  # The children that share a card.
    shared_cards = []

    def expands(node: int, depth: int) -> bool:
        return node not in hidden and (depth < max_depth or (expands_highlighted and node in highlighted))

    for visit in writer.described.walk(expands):
        if visit.node in hidden:
            continue
        card_of_node[visit.node] = len(cards)
        cards.append(writer.node_card(visit, parent=card_of_node[visit.parent]))
        if len(visit.branches) > _MAX_BRANCHES + 1:  # A shared card for one branch would save nothing.
            lightest = _lightest_children(writer.tree, visit.node) - highlighted
            hidden.update(lightest)
            shared_cards.append(writer.shared_card(list(lightest), card_of_node[visit.node], visit.depth + 1))
    return cards + shared_cards


def _lightest_children(tree: FlatTree, node: int) -> set[int]:
    """Return all but the `_MAX_BRANCHES` children that have the most training weight."""
    first_child, n_children = tree.children[node]
    children = first_child + np.arange(n_children)
    heaviest_first = children[np.argsort(-tree.weighted_n_node_samples[children], kind="stable")]
    return set(heaviest_first[_MAX_BRANCHES:].tolist())


def _percent(share: float) -> str:
    """Format a share, which reads 100% only if it is all."""
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def _signed(step: float) -> str:
    return f"{step + 0.0:+.3g}"


class _CardWriter:
    """Writes the text of the cards, and of the labels on the branches that lead to them."""

    def __init__(self, described: Description, extras: Extras, top_down: bool) -> None:
        self.described = described
        self.tree = described.tree
        self._extras = extras
        self._top_down = top_down
        # ID3 and C4.5 share a row with a missing value among branches, so that several leaves count it.
        self._has_fractional_rows = self.tree.leaves.n_rows.sum() > self.tree.n_node_samples[0]

    def node_card(self, visit: Visit, parent: int) -> Card:
        is_truncated = not visit.branches and not self.described.is_leaf(visit.node)
        return Card(
            node=visit.node,
            parent=parent,
            depth=visit.depth,
            head=self._head(visit),
            foot=self._foot(visit, is_truncated),
            label=self._label(visit.incoming),
            tooltip=self._tooltip(visit),
            is_truncated=is_truncated,
        )

    def shared_card(self, nodes: list[int], parent: int, depth: int) -> Card:
        """Make the one card that stands for the lightest branches of a split that has too many."""
        card = Card(None, parent, depth, head=Block(), foot=Block(), label=Block(), tooltip="", is_truncated=True)
        card.head.add(counted(len(nodes), "lighter branch", "lighter branches"), _HEAD_SIZE, _CARD_WIDTH, max_lines=2)
        card.foot.add(self._row_count(nodes), _SMALL_SIZE, _CARD_WIDTH, max_lines=1, colour=FAINT)
        card.label.add("others", _LABEL_SIZE, _LABEL_WIDTH, max_lines=1)
        return card

    def _head(self, visit: Visit) -> Block:
        """Write what the node tests or, if no branches are drawn from it, its prediction in bold."""
        head = Block()
        if self._extras.node_ids:
            head.add(f"node {visit.node}", _SMALL_SIZE, _CARD_WIDTH, max_lines=1, colour=FAINT)
        if not visit.branches and self.tree.has_vector_leaves:
            for name, step in self.described.largest_steps(visit.node, _MAX_STEPS):
                head.add(f"{name}: {_signed(step)}", _HEAD_SIZE, _CARD_WIDTH, max_lines=3, bold=True)
        elif not visit.branches:
            head.add(self._prediction(visit.node), _HEAD_SIZE, _CARD_WIDTH, max_lines=3, bold=True)
        elif visit.branches[0].is_oblique:
            _add_formula(head, visit.branches[0].terms)
        else:
            head.add(visit.branches[0].subject, _HEAD_SIZE, _CARD_WIDTH, max_lines=3)
        return head

    def _foot(self, visit: Visit, is_truncated: bool) -> Block:
        """Write the node's statistics."""
        foot = Block()
        statistic = self._confidence(visit) if self.described.classes else self._value_and_spread(visit)
        row_count = self._row_count([visit.node])
        summary = f"{statistic} · {row_count}" if statistic else row_count
        foot.add(summary, _SMALL_SIZE, _WIDE_CARD_WIDTH, max_lines=2, colour=FAINT)
        for line in self._extra_lines(visit.node):
            foot.add(line, _SMALL_SIZE, _CARD_WIDTH, max_lines=4, colour=FAINT)
        if is_truncated:
            n_leaves = self.described.n_leaves_below(visit.node)
            foot.add(f"… {n_leaves:,} leaves below", _SMALL_SIZE, _CARD_WIDTH, max_lines=1, colour=FAINT)
        return foot

    def _label(self, branch: Branch | None) -> Block:
        label = Block()
        if branch:
            width = _TOP_DOWN_LABEL_WIDTH if self._top_down else _LABEL_WIDTH
            label.add(branch.relation, _LABEL_SIZE, width, max_lines=5 if self._top_down else 4)
            label.add(branch.missing_note, _SMALL_SIZE, width, max_lines=4, colour=FAINT)
        return label

    def _tooltip(self, visit: Visit) -> str:
        """Write in full what the card and its label may have had to shorten."""
        facts = [f"node {visit.node}"]
        if visit.incoming:
            facts.append(f"{visit.incoming.subject} {visit.incoming.label}")
        if visit.branches:
            facts.append(f"splits on {visit.branches[0].subject}")
        for names, shares in zip(self.described.classes, self.described.class_shares(visit.node), strict=True):
            facts.append(", ".join(f"{names[code]} {shares[code]:.1%}" for code in commonest_classes(shares)))
        if not self.described.classes:
            facts.append(self._prediction(visit.node))
        return " · ".join(facts)

    def _prediction(self, node: int) -> str:
        if self.described.classes:
            return " | ".join(self.described.predicted_classes(node))
        if self.tree.has_vector_leaves:
            return self.described.steps_text(node, _signed)
        return " | ".join(map(brief, self.tree.value[node, :, 0]))

    def _row_count(self, nodes: list[int]) -> str:
        """Say how many training rows reached these nodes. A row that was shared among branches counts in part."""
        counts = self.tree.n_node_samples
        weights = self.tree.weighted_n_node_samples
        if not counts[0]:  # A model imported from XGBoost records only sums of hessians.
            return f"{weights[nodes].sum() / weights[0]:.1%} of weight"
        if not self._has_fractional_rows:
            return counted(counts[nodes].sum(), "row", "rows")
        count = brief(weights[nodes].sum() / weights[0] * counts[0], 3)
        return "1 row" if count == "1" else f"{count} rows"

    def _confidence(self, visit: Visit) -> str:
        """Write the share of each predicted class, if the card shows a prediction."""
        if visit.branches:
            return ""
        described = self.described
        codes = described.predicted_codes[visit.node][:MAX_OUTPUTS_SHOWN]
        shares = described.class_shares(visit.node)
        text = ", ".join(_percent(shares[output][code]) for output, code in enumerate(codes))
        return f"{text} by weight" if described.is_weighted else text

    def _value_and_spread(self, visit: Visit) -> str:
        """Write a regression node's spread, after its value unless the card's head shows that."""
        if self.tree.n_outputs > 1:  # The spread is pooled over the outputs, so it describes none of them.
            return ""
        parts = [self._prediction(visit.node)] if visit.branches else []
        name = self.described.spread_name
        spread = self.described.spreads[visit.node]
        if name and np.isfinite(spread):  # It is infinite if the variance overflowed.
            parts += ["deviance" if name == "deviance" else "±", brief(spread, 3)]
        return " ".join(parts)

    def _extra_lines(self, node: int) -> Iterator[str]:
        if self._extras.class_counts:
            for names, shares in zip(self.described.classes, self.described.class_shares(node), strict=True):
                yield _class_counts(names, shares, self.tree.weighted_n_node_samples[node])
        measures = []
        if self._extras.impurity and self.tree.weighted_n_node_samples[node]:  # A leaf without rows has none.
            criterion_name = self.tree.criterion.name.replace("_", " ")
            measures.append(f"{criterion_name} {brief(abs(self.tree.impurity[node]), 3)}")
        if self._extras.gain and not self.described.is_leaf(node):
            measures.append(f"gain {brief(self.described.gain(node), 3)}")
        if measures:
            yield " · ".join(measures)


def _add_formula(head: Block, terms: Sequence[str]) -> None:
    """Add an oblique test's terms, one under another."""
    shown = terms if len(terms) <= _MAX_TERMS + 1 else terms[:_MAX_TERMS]
    for term in shown:
        head.add(term, _HEAD_SIZE, _WIDE_CARD_WIDTH, max_lines=2)
    if len(shown) < len(terms):
        head.add(f"… {len(terms) - len(shown):,} more terms", _SMALL_SIZE, _CARD_WIDTH, max_lines=1, colour=FAINT)


def _class_counts(names: list[str], shares: np.ndarray, node_weight: float) -> str:
    """Write the training weight of each class, or of the commonest if there are many."""
    codes = range(len(names)) if len(names) <= _MAX_CLASS_COUNTS else commonest_classes(shares)[:_MAX_CLASS_COUNTS]
    text = " · ".join(f"{names[code]}: {round(shares[code] * node_weight, 2):,.10g}" for code in codes)
    return f"{text} …" if np.count_nonzero(shares) > len(codes) else text
