"""Made-up tables with free text."""

import numpy as np
import pandas as pd

# 300 meaningless words of two syllables.
FILLERS = [a + b + c for a in ("ba", "ke", "lo", "mi", "nu") for b in "bdfgklmnpr" for c in "aeiouy"]


def noise(rng, n_rows, n_words=8):
    return [" ".join(rng.choice(FILLERS, n_words)) for _ in range(n_rows)]


def with_word(rng, texts, has_word, word):
    """Put the word at a random place in some of the texts."""
    changed = []
    for text, has in zip(texts, has_word, strict=True):
        words = text.split()
        if has:
            words[rng.integers(len(words))] = word
        changed.append(" ".join(words))
    return changed


def reviews(rng, n_rows=400):
    """Return a table of reviews and prices, and whether each item was sent back: if it was broken, or late and dear."""
    is_broken = rng.random(n_rows) < 0.3
    is_late = rng.random(n_rows) < 0.4
    price = rng.integers(1, 100, n_rows)
    starts = with_word(rng, noise(rng, n_rows, 4), is_broken, "broken")
    ends = with_word(rng, noise(rng, n_rows, 4), is_late, "late")
    X = pd.DataFrame({"review": [f"{start}, {end}." for start, end in zip(starts, ends, strict=True)], "price": price})
    return X, np.asarray(is_broken | (is_late & (price > 20)))
