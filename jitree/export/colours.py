"""The colours that every picture shares."""

import colorsys
from collections.abc import Sequence

INK, FAINT, PAPER, SHADE, LINE, MARK = "#1f2933", "#52606d", "#ffffff", "#eef1f5", "#8b96a5", "#e0367a"
_FIRST = ("#2f7fd1", "#f08a24", "#27a47a", "#9b6bd6", "#d6b117", "#3cbcd4", "#a9684a", "#8db33a")


def class_colour(code: int) -> str:
    if code < len(_FIRST):
        return _FIRST[code]
    # Steps of the golden ratio keep any number of hues far apart.
    channels = colorsys.hls_to_rgb(code * 0.618034 % 1, (0.42, 0.55, 0.68)[code % 3], 0.55)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def series_colours(codes: Sequence[int]) -> dict[int, str]:
    """A few of many classes keep their own colours only if those are among the most distinct."""
    return {code: class_colour(code if max(codes) < len(_FIRST) else place) for place, code in enumerate(codes)}


def tint(colour: str, strength: float) -> str:
    """From white at strength 0 to the colour at 1."""
    return "#" + "".join(f"{round(255 - strength * (255 - channel)):02x}" for channel in bytes.fromhex(colour[1:]))
