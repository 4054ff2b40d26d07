"""`Lexicon`: all that a model knows of one text column's words, and the reading of texts with it."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from jitree._cached import cached_property
from jitree.data.texts import SPARE_BYTES, character_classes, is_alone, joined
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import lazy_scratch
from jitree.kernels.text.terms import (
    MOST_TERMS,
    Indexing,
    Summarising,
    empty_buckets,
    index_terms,
    read_texts,
)
from jitree.kernels.text.words import Utf8Texts, empty_words

MOST_FLAGS = 64  # They are the bits of one word.
_CHUNK_BYTES = 1 << 17  # A task reads about so much text.
_CHUNKS_PER_LAUNCH = 256
_DTYPES = {"pairs": np.int32, "flagged": np.int32, "idf_squared": np.float32, "weights": np.float32}


class Summaries(NamedTuple):
    """What a lexicon makes of some texts. For one text, they are an integer, an array of all its bits and a list."""

    n_words: Any
    flags: Any  # a bit for each
    scores: Any  # (texts, scores)


class ListedTerms(NamedTuple):
    """A text's terms are terms[starts[text] : ends[text]]."""

    terms: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    n_words: np.ndarray  # in each text, known or not


class _OneTextReader:
    """A job for one text at a time. It keeps its arrays at hand, since to point it at new ones costs microseconds."""

    def __init__(self, job: Summarising) -> None:
        self._job = job
        self._buffer = bytearray()
        self._offsets = job.texts.offsets
        self._n_words = job.n_words
        self._flag_bytes = job.flags.view(np.uint8)
        self._scores = job.scores[0]

    def read(self, utf8: bytes) -> Summaries:
        padded = utf8 + SPARE_BYTES
        if len(padded) > len(self._buffer):
            self._buffer = bytearray(len(padded))
            self._job.texts.utf8 = np.frombuffer(self._buffer, np.uint8)
        self._buffer[: len(padded)] = padded
        self._offsets[1] = len(utf8)
        read_texts(self._job)
        flags = np.unpackbits(self._flag_bytes, bitorder="little")
        return Summaries(self._n_words.item(), flags, self._scores.tolist())


@dataclass(frozen=True, eq=False, repr=False)
class Lexicon:
    """A vocabulary of *terms*, which are its words and then its pairs of words, with their flags and scores.

    A text has a flag for each of the `flagged` terms, and a score for each column of `weights`. A score is
    the sum of the weights of the text's terms, over the square root of their `idf_squared`'s.
    """

    words: tuple[str, ...]
    pairs: np.ndarray  # (pairs, 2), positions in `words`
    flagged: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # positions among the terms
    idf_squared: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))  # for each term, given scores
    weights: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))  # (terms, scores)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lexicon, tuple(getattr(self, own.name) for own in fields(self))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Lexicon) or self.words != other.words:
            return False
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in _DTYPES)

    def __hash__(self) -> int:
        return hash(self.words)

    @property
    def n_terms(self) -> int:
        return len(self.words) + len(self.pairs)

    @property
    def n_scores(self) -> int:
        return int(self.weights.shape[1])

    def words_of(self, term: int) -> list[int]:
        """Return the positions of a term's one or two words."""
        return [term] if term < len(self.words) else self.pairs[term - len(self.words)].tolist()

    def spelling(self, term: int) -> str:
        words = [self.words[word] for word in self.words_of(term)]
        return ("" if all(is_alone(word[0]) for word in words) else " ").join(words)

    # Reading texts

    def summaries(self, texts: Utf8Texts, n_threads: int) -> Summaries:
        summaries = self._blank_summaries(len(texts.offsets) - 1)
        self._read(texts, n_threads, **summaries._asdict())
        return summaries

    def _blank_summaries(self, n_texts: int) -> Summaries:
        scores = np.empty((n_texts, self.n_scores), np.float32)
        return Summaries(np.empty(n_texts, np.int64), np.empty(n_texts, np.int64), scores)

    def terms_in(self, texts: Utf8Texts, n_threads: int) -> ListedTerms:
        n_texts = len(texts.offsets) - 1
        terms = lazy_scratch(2 * len(texts.utf8), np.int32)  # Only the pages that are written take memory.
        counts = np.empty(n_texts, np.int64)
        summaries = self._blank_summaries(n_texts)
        chunk_starts = self._read(texts, n_threads, terms=terms, term_counts=counts, **summaries._asdict())
        # Within a chunk, the texts' terms lie end to end.
        first_of_chunk = chunk_starts[:-1].repeat(np.diff(chunk_starts))
        n_before = np.cumsum(counts) - counts
        starts = 2 * texts.offsets[first_of_chunk] + n_before - n_before[first_of_chunk]
        return ListedTerms(terms, starts, starts + counts, summaries.n_words)

    def _read(self, texts: Utf8Texts, n_threads: int, **results: np.ndarray) -> np.ndarray:
        """Fill the results, chunk by chunk. Return the first text of each chunk, and then the number of texts."""
        n_texts = len(texts.offsets) - 1
        first_texts = np.searchsorted(texts.offsets, np.arange(0, texts.offsets[-1] + 1, _CHUNK_BYTES))
        chunk_starts = np.unique(np.append(first_texts, n_texts))
        chunks = range(len(chunk_starts) - 1)
        jobs = [self._job(texts, chunk_starts, **results) for _ in chunks[:n_threads]]
        for first in chunks[::_CHUNKS_PER_LAUNCH]:
            launch(read_texts, jobs, chunks[first : first + _CHUNKS_PER_LAUNCH], n_threads)
        return chunk_starts

    def summary(self, utf8: bytes) -> Summaries:
        """Return the summary of one text, with the least overhead."""
        try:
            reader = self._idle_readers.pop()  # No two threads can pop the same one.
        except IndexError:
            one_text = Utf8Texts(offsets=np.zeros(2, np.int64), classes=character_classes())
            job = self._job(one_text, np.arange(2, dtype=np.int64), **self._blank_summaries(1)._asdict())
            reader = _OneTextReader(job)
        summary = reader.read(utf8)
        self._idle_readers.append(reader)
        return summary

    @cached_property
    def _idle_readers(self) -> list[_OneTextReader]:
        return []

    def _job(self, texts: Utf8Texts, chunk_starts: np.ndarray, **results: np.ndarray) -> Summarising:
        return Summarising(
            texts=texts,
            chunk_starts=chunk_starts,
            buckets=self._buckets,
            flag_bits=self._flag_bits,
            idf_squared=self.idf_squared,
            weights=self.weights,
            n_scores=self.n_scores,
            words=empty_words(),
            is_listed=np.zeros(self.n_terms + 1, np.uint8),
            listed=np.empty(self.n_terms + 1, np.int32),
            **results,
        )

    @cached_property
    def _buckets(self) -> np.ndarray:
        words = joined([word.encode() for word in self.words])
        keys = np.empty(self.n_terms, np.int64)
        job = Indexing(words=words, pairs=self.pairs, keys=keys, buckets=empty_buckets(self.n_terms))
        index_terms(job)
        return job.buckets

    @cached_property
    def _flag_bits(self) -> np.ndarray:
        bits = np.zeros(self.n_terms, np.int64)
        bits[self.flagged] = 1 << np.arange(len(self.flagged), dtype=np.int64)
        return bits

    # Storage

    def to_state(self) -> dict[str, Any]:
        return {"words": " ".join(self.words)} | {name: getattr(self, name) for name in _DTYPES}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Lexicon":
        """Invert `to_state`. A damaged state raises one of `values.DAMAGE`, since the kernels check no bounds."""
        words = tuple(state["words"].split())
        state["words"].encode()  # This refuses a lone surrogate.
        arrays = {name: np.array(state[name], dtype, order="C") for name, dtype in _DTYPES.items()}
        lexicon = cls(words, **arrays)
        n_scored = lexicon.n_terms if lexicon.n_scores else 0
        if (
            lexicon.n_terms > MOST_TERMS
            or lexicon.pairs.shape[1:] != (2,)
            or not _are_below(lexicon.pairs, len(words))
            or lexicon.flagged.ndim != 1
            or len(lexicon.flagged) > MOST_FLAGS
            or not _are_below(lexicon.flagged, lexicon.n_terms)
            or lexicon.idf_squared.shape != (n_scored,)
            or lexicon.weights.shape[:-1] != (n_scored,)
            or not (np.isfinite(lexicon.weights).all() and (lexicon.idf_squared >= 1).all())
        ):
            raise ValueError("a text column's words contradict themselves")
        return lexicon


def _are_below(positions: np.ndarray, limit: int) -> bool:
    return bool(((positions >= 0) & (positions < limit)).all())
