"""The colours that every picture shares."""

import colorsys
from collections.abc import Sequence

INK = "#1f2933"  # Near-black, for the main text.
FAINT = "#52606d"  # Dark grey, for secondary text.
PAPER = "#ffffff"  # White, for the background of a node's card.
SHADE = "#eef1f5"  # Light grey, for the background of labels and legends.
LINE = "#8b96a5"  # Mid-grey, for edges, outlines and grids. It shows on light and dark pages alike.
HIGHLIGHT = "#e0367a"  # Pink, for what is highlighted.

_PALETTE = ("#2f7fd1", "#f08a24", "#27a47a", "#9b6bd6", "#d6b117", "#3cbcd4", "#a9684a", "#8db33a")

# Classes beyond the palette get generated colours. Steps of the golden ratio keep any number of hues far apart.
_HUE_STEP = 0.618034
_LIGHTNESSES = (0.42, 0.55, 0.68)
_SATURATION = 0.55


def class_colour(code: int) -> str:
    if code < len(_PALETTE):
        return _PALETTE[code]
    hue = code * _HUE_STEP % 1
    lightness = _LIGHTNESSES[code % len(_LIGHTNESSES)]
    channels = colorsys.hls_to_rgb(hue, lightness, _SATURATION)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def series_colours(codes: Sequence[int]) -> dict[int, str]:
    """Return a colour for each of the few classes that a chart shows.

    They keep their own colours if all of those are in the palette. Otherwise they take the palette's colours in
    order, because generated colours are harder to tell apart.
    """
    if all(code < len(_PALETTE) for code in codes):
        return {code: class_colour(code) for code in codes}
    return {code: class_colour(position) for position, code in enumerate(codes)}


def tint(colour: str, strength: float) -> str:
    """Blend a "#rrggbb" colour with white. Strength 0 gives white, and 1 gives the colour itself."""
    channels = bytes.fromhex(colour[1:])
    return "#" + "".join(f"{round(255 - strength * (255 - channel)):02x}" for channel in channels)
