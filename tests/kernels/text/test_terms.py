"""The tokenizer and the term tables, against a plain tokenizer in Python."""

from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jitree.data.features import FeatureMap
from jitree.data.lexicon import Lexicon
from jitree.data.schema import Schema
from jitree.data.targets import Target
from jitree.data.texts import TextValues, character_classes, utf8_of
from jitree.growing.text import corpus
from jitree.growing.training import Training
from jitree.kernels.text.words import ALONE, BATCH, BREAK, LETTER

PIECES = ["ab", "AB", "Abcdefg", "@[`{/:", *"c7éÉß好坏𠀀😀°'\N{RIGHT SINGLE QUOTATION MARK}  -\n,。\0"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=6)


def plain_words(text):
    """Return the words in order, with None where punctuation parts two."""
    text = utf8_of(text).lower().decode()
    classes = [character_classes()[ord(character)] for character in text] + [BREAK]
    words = []
    is_open = False
    for place, character in enumerate(text):
        is_inner_apostrophe = character == "'" and is_open and classes[place + 1] == LETTER
        is_letter = classes[place] == LETTER or is_inner_apostrophe
        if is_letter and is_open:
            words[-1] += character
        elif is_letter or classes[place] == ALONE:
            words.append(character)
        elif classes[place] == BREAK:
            words.append(None)
        is_open = is_letter
    return words


def plain_terms(text):
    words = plain_words(text)
    pairs = {pair for pair in zip(words, words[1:], strict=False) if all(pair)}  # noqa: RUF007
    return {(word,) for word in words if word} | pairs


def terms_of(lexicon):
    return [tuple(lexicon.words[word] for word in lexicon.words_of(term)) for term in range(lexicon.n_terms)]


def terms_by_text(lexicon, utf8, n_threads=1):
    terms, starts, ends, _ = lexicon.terms_in(utf8, n_threads)
    return [terms[start:end].tolist() for start, end in zip(starts, ends, strict=True)]


def vocabulary(values, repeats, most_terms=1000):
    codes = np.repeat(np.arange(len(values), dtype=float), repeats)
    table = Training(FeatureMap(Schema(1)), Target(None, 1), codes[:, None], codes[:, None], None)
    return corpus.vocabulary(table, TextValues("x", values), codes, most_terms)


def test_words_as_people_count_them():
    assert plain_words("Don't re-use IT, 'ok'?") == ["don't", "re", "use", "it", None, None, "ok", None, None]
    assert plain_words("质量很差iPhone") == ["质", "量", "很", "差", "iphone"]
    assert plain_words("Straße ＡＢ किताब") == ["strasse", "ab", "किताब"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(TEXTS, st.integers(1, 6)), min_size=1, max_size=8))
def test_the_vocabulary_has_the_terms_of_five_rows(rows):
    values, repeats = map(list, zip(*rows, strict=True))
    counts = Counter()
    for text, n_rows in rows:
        counts.update(dict.fromkeys(plain_terms(text), n_rows))
    found = terms_of(vocabulary(values, repeats))
    assert sorted(found) == sorted(term for term, n_rows in counts.items() if n_rows >= 5)
    fewer = terms_of(vocabulary(values, repeats, most_terms=3))
    assert sorted(map(counts.get, fewer)) == sorted(map(counts.get, found))[-3:]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(TEXTS, min_size=1, max_size=8), st.lists(TEXTS, max_size=8))
def test_summaries(learnt, others):
    known = vocabulary(learnt, 5)
    rng = np.random.default_rng(0)
    flagged = rng.permutation(known.n_terms)[:3].astype(np.int32)
    idf_squared = rng.uniform(1, 9, known.n_terms).astype(np.float32)
    weights = rng.normal(size=(known.n_terms, 2)).astype(np.float32)
    lexicon = Lexicon(known.words, known.pairs, flagged, idf_squared, weights)

    texts = learnt + others
    utf8 = TextValues("x", texts).utf8
    summaries = zip(*lexicon.summaries(utf8, 2), strict=True)
    for text, listed, summary in zip(texts, terms_by_text(lexicon, utf8), summaries, strict=False):
        has = np.array([term in plain_terms(text) for term in terms_of(lexicon)], bool)
        assert sorted(listed) == np.flatnonzero(has).tolist()
        scores = weights[has].sum(axis=0) / np.sqrt(idf_squared[has].sum() or 1)
        assert summary[:2] == (sum(map(bool, plain_words(text))), has[flagged] @ 2 ** np.arange(len(flagged)))
        assert_allclose(summary[2], scores, atol=1e-5)
        n_words, flags, scores = lexicon.summary(utf8_of(text))
        assert (n_words, scores) == (summary[0], summary[2].tolist())
        assert flags.tolist() == [int(summary[1]) >> bit & 1 for bit in range(64)]


def test_arrow_chunks_and_threads_change_nothing(monkeypatch, rng):
    values = ["".join(rng.choice(PIECES, rng.integers(0, 30))) for _ in range(300)]
    lexicon = vocabulary(values, 1)
    whole = terms_by_text(lexicon, TextValues("x", values).utf8)
    monkeypatch.setattr("jitree.data.lexicon._CHUNK_BYTES", 50)
    monkeypatch.setattr("jitree.data.lexicon._CHUNKS_PER_LAUNCH", 7)
    for same in values, pa.array(["dropped", *values])[1:]:
        assert terms_by_text(lexicon, TextValues("x", same).utf8, n_threads=2) == whole


def test_a_pair_spans_two_batches_of_words():
    text = " ".join(f"w{number}" for number in range(3 * BATCH))
    lexicon = vocabulary([text], 5)
    assert set(terms_of(lexicon)) == plain_terms(text)
    assert len(terms_by_text(lexicon, TextValues("x", [text]).utf8)[0]) == 6 * BATCH - 1


def test_a_full_table_counts_no_further_terms(monkeypatch):
    monkeypatch.setattr(corpus, "MOST_TERMS", 4)
    assert terms_of(vocabulary(["a b c d a b"], 5)) == [("a",), ("b",), ("c",), ("a", "b")]
