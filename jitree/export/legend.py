"""What the legend of a tree's picture says: what the colours and bars mean, and what is left out."""

from collections import Counter

import numpy as np

from jitree.export.cards import MAX_OUTPUTS_SHOWN, SPREAD_COLOUR, Card, LegendEntry
from jitree.export.colours import HIGHLIGHT, class_colour
from jitree.export.describe import MAX_CLASSES_SHOWN, Description, counted


def legend_entries(described: Description, cards: list[Card], depth: int, has_highlight: bool) -> list[LegendEntry]:
    """Return the legend for these cards, which show the tree down to `depth`."""
    tree = described.tree
    entries = []
    if tree.has_vector_leaves:
        entries += _step_entries(described, cards)
    elif tree.n_outputs > 1:
        entries.append(LegendEntry(f"One bar for each of {', '.join(described.outputs[:MAX_OUTPUTS_SHOWN])}"))
    if described.classes:
        for output in range(min(tree.n_outputs, MAX_OUTPUTS_SHOWN)):
            entries += _class_entries(described, cards, output)
    elif tree.n_outputs == 1:
        entries.append(LegendEntry(f"{described.outputs[0]}: {_regression_bar_meaning(described)}", SPREAD_COLOUR))

    if described.is_weighted:
        entries.append(LegendEntry(described.weight_note))
    if described.calibration_note:
        entries.append(LegendEntry(described.calibration_note))
    if has_highlight:
        entries.append(LegendEntry("the row's path", HIGHLIGHT))
    if any(card.is_truncated and card.node is not None for card in cards):
        note = f"Cut at depth {depth} of {tree.max_depth:,}; the tree has {tree.n_leaves:,} leaves"
        entries.append(LegendEntry(note))
    return entries


def _class_entries(described: Description, cards: list[Card], output: int) -> list[LegendEntry]:
    """List one output's classes. Of too many, keep those that the most cards predict, and then the commonest."""
    names = described.classes[output]
    root_shares = described.class_shares(0)[output]
    n_cards = Counter(int(described.predicted_codes[card.node, output]) for card in cards if card.node is not None)
    ranked = sorted(range(len(names)), key=lambda code: (-n_cards[code], -root_shares[code]))

    entries = [LegendEntry(f"{described.outputs[output]}:")] if described.shows_output_names else []
    return entries + _swatches(names, ranked)


def _step_entries(described: Description, cards: list[Card]) -> list[LegendEntry]:
    """List the classes of a tree with vector leaves. Of too many, keep those that some card raises most."""
    highest = described.rises[[card.node for card in cards if card.node is not None]].max(axis=0)
    ranked = np.argsort(-highest, kind="stable").tolist()
    meaning = LegendEntry("The largest steps in the classes' margins; bars show the rises")
    return [meaning, *_swatches(described.outputs, ranked)]


def _swatches(names: list[str], ranked: list[int]) -> list[LegendEntry]:
    """Give the colours of the first classes in `ranked`, and count the rest."""
    entries = [LegendEntry(names[code], class_colour(code)) for code in sorted(ranked[:MAX_CLASSES_SHOWN])]
    if len(names) > MAX_CLASSES_SHOWN:
        entries.append(LegendEntry(counted(len(names) - MAX_CLASSES_SHOWN, "more class", "more classes")))
    return entries


def _regression_bar_meaning(described: Description) -> str:
    criterion = described.regression_criterion
    if not criterion.spread_name:
        return criterion.name
    if criterion.spread_name == "deviance":  # The bar does not show it.
        return criterion.centre
    return f"{criterion.centre} ± {criterion.spread_name}"
