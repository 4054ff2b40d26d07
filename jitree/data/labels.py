"""Helpers for matching a table's column labels to those that a model was fitted on."""

import difflib
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

_MOST_LISTED = 5  # An error message lists this many of the columns that a table lacks.
_SIMILARITY_TO_SUGGEST = 0.5  # That message suggests another label if it is at least this similar, from 0 to 1.


def all_text(labels: Iterable[Hashable]) -> bool:
    return all(isinstance(label, str) for label in labels)


def can_match_by_name(labels: Sequence[Hashable], trained_labels: Sequence[Hashable]) -> bool:
    """Return False if one side has text labels and the other has only pandas' default numbering, 0, 1, 2..."""
    for one, other in ((labels, trained_labels), (trained_labels, labels)):
        if all_text(one) and list(other) == list(range(len(other))):
            return False
    return True


@lru_cache(maxsize=256)
def spelling_hint(label: Hashable, candidates: tuple[Hashable, ...], min_similarity: float) -> str:
    """Return a phrase that names the candidate most like `label`, or "" if none is similar enough."""
    by_text = {str(candidate).strip().casefold(): candidate for candidate in candidates}
    text = str(label).strip().casefold()
    nearest = difflib.get_close_matches(text, by_text, n=1, cutoff=min_similarity)
    nearest = nearest or [other for other in by_text if _swaps_two_letters(text, other)]
    return f" (the nearest match is {by_text[nearest[0]]!r})" if nearest else ""


def _swaps_two_letters(text: str, other: str) -> bool:
    """Say whether two neighbours have changed places, as in "aeg". To difflib, short words are then hardly alike."""
    places = (place for place in range(len(text) - 1) if text[place : place + 2].isalpha())
    return any(text[:place] + text[place + 1] + text[place] + text[place + 2 :] == other for place in places)


def absent_columns_error(absent: list[Hashable], unused: tuple[Hashable, ...], owner: str) -> ValueError:
    """Make the error for a table that lacks training columns. Its `unused` labels may be misspellings of them."""
    lines = [f"- {label}{spelling_hint(label, unused, _SIMILARITY_TO_SUGGEST)}\n" for label in absent[:_MOST_LISTED]]
    if len(absent) > _MOST_LISTED:
        lines.append("- ...")
    return ValueError(
        f"X lacks {len(absent)} of the columns that {owner} was fitted on. "
        f"Feature names seen at fit time, yet now missing:\n{''.join(lines)}"
    )
