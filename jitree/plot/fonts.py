"""Fallback fonts for characters that Matplotlib's default font lacks, such as those of Chinese column names."""

from functools import cache

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text

_REGULAR_WEIGHT = 400


def _characters_in(font_path: str) -> set[str]:
    return set(map(chr, font_manager.get_font(font_path).get_charmap()))


def _preference(font: font_manager.FontEntry) -> tuple[bool, ...]:
    """Return a sort key. It prefers, in this order: regular weight, sans-serif, proportional, Simplified Chinese."""
    return font.weight != _REGULAR_WEIGHT, "Sans" not in font.name, "Mono" in font.name, " SC" not in font.name


@cache
def _installed_fonts() -> list[font_manager.FontEntry]:
    """Return the upright fonts, with the preferred ones first."""
    manager = font_manager.fontManager
    # Matplotlib caches its list of fonts, which therefore lacks any that were installed later.
    listed_paths = {font.fname for font in manager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - listed_paths):
        try:
            manager.addfont(path)
        except (OSError, RuntimeError):  # It is a bitmap font, or damaged.
            continue
    # The Last Resort font claims every character, but draws only placeholders.
    usable = [font for font in manager.ttflist if font.style == "normal" and "Last Resort" not in font.name]
    return sorted(usable, key=_preference)


@cache
def fallback_families(lacking: frozenset[str]) -> list[str]:
    """Return font families that together have as many of these characters as the installed fonts do."""
    families = []
    for font in _installed_fonts():
        if not lacking:
            break
        supplied = lacking & _characters_in(font.fname)
        if supplied:
            families.append(font.name)
            lacking -= supplied
    return families


def with_fallback_fonts(ax: Axes) -> Axes:
    """Give a finished chart's text whatever other fonts it needs, leaving Matplotlib's own settings alone."""
    texts = ax.findobj(Text)
    used = frozenset("".join(text.get_text() for text in texts)) - {"\n"}
    default_font = font_manager.findfont(font_manager.FontProperties())
    lacking = used - _characters_in(default_font)
    if lacking:
        families = [*mpl.rcParams["font.family"], *fallback_families(lacking)]
        ax.tick_params(labelfontfamily=families)
        for text in texts:
            text.set_fontfamily(families)
    return ax
