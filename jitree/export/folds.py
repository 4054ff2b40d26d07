"""The folds of data/folding.py as tables of characters, for engines that have no Unicode functions of their own.

Two texts fold alike just when their folds decompose alike (NFKD). A fold decomposes one character at a time, so an
export needs only each character's *image*: "Ｅ" has the image "e", and "ﬁ" has "fi". The images of a cell's characters,
joined, are its *form*. A table lists only the images that can be part of a category's form.

One step of decomposing is not by character: it sorts a letter's accents by their combining class, so that a dot below
comes before a circumflex. Where some category has such a letter, an export makes a *pass* over the cell for each of
those classes, and leaves out the accents of the others. No pass then depends on that order. The passes' results,
joined, are the cell's *key*.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from itertools import pairwise

from jitree.data.column import Column
from jitree.data.folding import BLANKS, OVERFLOW, folded, is_blank, trimmed
from jitree.export import spellings
from jitree.export.spellings import MISSING

Fold = Callable[[str], str]

# Decomposing replaces these two characters, so no form has them.
OTHER = "…"  # The image of a character that is not in the table.
BETWEEN_PASSES = "｜"

_END_OF_FOLDED = 0x30000  # No later character has a case or a decomposition.
_IOTA_SUBSCRIPT = "\u0345"  # It is an accent, but its capital is the letter iota.


class Folding:
    """One fold, as far as it takes to recognise some forms.

    `codes` has the code of each form's key, `images` has the characters that matter, and `passes` has a table for
    `str.translate` that drops the accents that a pass leaves out.
    """

    def __init__(self, fold: Fold, codes_by_text: Mapping[str, int]) -> None:
        self.fold = fold
        codes = {form: code for text, code in codes_by_text.items() for form in _forms(text, fold)}
        self.forms = list(codes)
        self.passes = _passes(self.forms)
        self.images = _images(self.forms, fold)
        self.codes = {self._key(form): code for form, code in codes.items()}

    @property
    def finds_blanks(self) -> bool:
        """Whether it is the last to be tried. A form that is only a run of "#", from `OVERFLOW` on, is then a blank."""
        return self.fold is folded

    @property
    def gaps(self) -> list[str]:
        """The images of the white space that a cell may have between two characters."""
        runs = {run for form in self.forms for run in re.findall(r"\s+", form)}
        # The last space may be part of the next character's image, as it is for "´".
        return sorted((runs | {run[:-1] for run in runs}) - {""})

    def _key(self, form: str) -> str:
        return BETWEEN_PASSES.join(form.translate(dropped) for dropped in self.passes)


def foldings(column: Column) -> list[Folding]:
    """Return the foldings to try in turn on a cell of a loose column, as `LooseIndex.find` tries its folds."""
    index = column.loose_codes
    caseless = dict.fromkeys(sorted(BLANKS | {OVERFLOW}), MISSING)
    cased = {}
    if column.is_text:
        caseless |= spellings.known_codes(column, ["false", "true"])
    for text in filter(lambda value: isinstance(value, str), column.codes):
        is_alone = index.coarsest_fold(text) is folded
        if is_alone:
            caseless[text] = int(column.codes[text])
        if not is_alone or _IOTA_SUBSCRIPT in _decomposed(text):
            code = index.find(text)
            otherwise = MISSING if is_blank(text) else spellings.unseen_code(column)
            cased[text] = otherwise if code is None else int(code)
    return [Folding(fold, codes) for fold, codes in ((trimmed, cased), (folded, caseless)) if codes]


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFKD", text)


def _forms(text: str, fold: Fold) -> list[str]:
    """Return the forms of the cells that fold as this text does, once they have lost their outer spaces."""
    form = _decomposed(fold(text))
    # The image of an accent that stands alone, such as "´" or the Greek "ͺ", starts with a space.
    may_follow_space = form and (unicodedata.combining(form[0]) or form[0] == "ι")
    return [form, f" {form}"] if may_follow_space else [form]


def _passes(forms: list[str]) -> list[dict[int, None]]:
    accents = {each for each in set("".join(forms)) if unicodedata.combining(each)}
    classes = map(unicodedata.combining, " ".join(forms) if accents else "")
    mixed = {each for pair in pairwise(classes) if all(pair) and pair[0] != pair[1] for each in pair}
    passes = [
        {ord(accent): None for accent in sorted(accents) if unicodedata.combining(accent) in mixed - {kept}}
        for kept in sorted(mixed)
    ]
    return passes or [{}]


def _images(forms: list[str], fold: Fold) -> dict[str, str]:
    """Return the image of each character that can be in a cell with one of these forms, and of a few more."""
    text = OTHER.join(forms)
    alphabet = set(text) - {OTHER}
    no_accents = {ord(each): None for each in alphabet if unicodedata.combining(each)}
    letters = text.translate(no_accents)
    images = {each: each for each in alphabet}
    for character, image in _changed_characters(fold).items():
        if alphabet.issuperset(image) and image.translate(no_accents) in letters:
            images[character] = image
    return dict(sorted(images.items()))


@cache
def _changed_characters(fold: Fold) -> dict[str, str]:
    """Return the image of every character that is not its own. The digits around it keep a space from being trimmed."""
    characters = map(chr, range(_END_OF_FOLDED))
    changed = (each for each in characters if unicodedata.category(each) not in ("Cn", "Co", "Cs"))
    likely = (each for each in changed if not each.isalpha() or _decomposed(each.casefold()) != each)
    images = ((each, _decomposed(fold(f"0{each}0"))[1:-1]) for each in likely)
    return {character: image for character, image in images if image != character}
