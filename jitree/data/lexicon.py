"""`Lexicon`: all that a model knows of one text column's words, and the reading of texts with it."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from jitree._cached import cached_property
from jitree.data.texts import character_classes, is_alone, joined
from jitree.kernels.runtime.launch import launch
from jitree.kernels.runtime.spans import lazy_scratch
from jitree.kernels.text.terms import (
    MOST_TERMS,
    Indexing,
    Summarising,
    Utf8Texts,
    empty_buckets,
    index_terms,
    read_texts,
)

_CHUNK_BYTES = 1 << 17  # A task reads about so much text.
_CHUNKS_PER_LAUNCH = 256
_DTYPES = {"pairs": np.int32, "flagged": np.int32, "idf_squared": np.float32, "weights": np.float32}


@dataclass(frozen=True, eq=False, repr=False)
class Lexicon:
    """A vocabulary of *terms*, which are its words and then its pairs of words, with their flags and scores.

    A text's *summary* is its number of words, a flag for each of the `flagged` terms, and a score for each column of
    `weights`. A score is the sum of the weights of the text's terms, over the square root of their `idf_squared`'s.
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
    def width(self) -> int:
        """The length of a summary."""
        return 1 + len(self.flagged) + self.weights.shape[1]

    def words_of(self, term: int) -> list[int]:
        """Return the positions of a term's one or two words."""
        return [term] if term < len(self.words) else self.pairs[term - len(self.words)].tolist()

    def spelling(self, term: int) -> str:
        words = [self.words[word] for word in self.words_of(term)]
        return ("" if all(is_alone(word[0]) for word in words) else " ").join(words)

    # Reading texts

    def summaries(self, texts: Utf8Texts, n_threads: int) -> np.ndarray:
        """Return the texts' summaries, shaped (texts, width)."""
        summaries = np.empty((len(texts.offsets) - 1, self.width), np.float32)
        self._read(texts, n_threads, summaries=summaries)
        return summaries

    def terms_in(self, texts: Utf8Texts, n_threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return all the texts' terms end to end, each text's number of terms, and the texts' summaries."""
        n_texts = len(texts.offsets) - 1
        terms = lazy_scratch(2 * len(texts.utf8), np.int32)
        counts = np.empty(n_texts, np.int64)
        summaries = np.empty((n_texts, self.width), np.float32)
        chunk_starts = self._read(texts, n_threads, summaries=summaries, terms=terms, term_counts=counts)
        starts = 2 * texts.offsets[chunk_starts[:-1]]
        ends = starts + np.add.reduceat(counts, chunk_starts[:-1])
        return np.concatenate([terms[start:end] for start, end in zip(starts, ends, strict=True)]), counts, summaries

    def _read(self, texts: Utf8Texts, n_threads: int, **results: np.ndarray) -> np.ndarray:
        """Fill the results, chunk by chunk. Return the first text of each chunk, and then the number of texts."""
        n_texts = len(texts.offsets) - 1
        first_texts = np.searchsorted(texts.offsets, np.arange(0, len(texts.utf8) + 1, _CHUNK_BYTES))
        chunk_starts = np.unique(np.append(first_texts, n_texts))
        chunks = range(len(chunk_starts) - 1)
        jobs = [self._job(texts, chunk_starts, **results) for _ in chunks[:n_threads]]
        for first in chunks[::_CHUNKS_PER_LAUNCH]:
            launch(read_texts, jobs, chunks[first : first + _CHUNKS_PER_LAUNCH], n_threads)
        return chunk_starts

    def summary(self, utf8: bytes) -> list[float]:
        """Return the summary of one text, with the least overhead."""
        try:
            job = self._idle_jobs.pop()  # No two threads can pop the same one.
        except IndexError:
            one_text = Utf8Texts(offsets=np.zeros(2, np.int64), classes=character_classes())
            job = self._job(one_text, np.arange(2, dtype=np.int64), summaries=np.empty(self.width, np.float32))
        texts = job.texts
        texts.utf8 = np.frombuffer(utf8, np.uint8)
        texts.offsets[1] = len(utf8)
        read_texts(job)
        summary = job.summaries.tolist()
        self._idle_jobs.append(job)
        return summary

    @cached_property
    def _idle_jobs(self) -> list[Summarising]:
        return []

    def _job(self, texts: Utf8Texts, chunk_starts: np.ndarray, **results: np.ndarray) -> Summarising:
        return Summarising(
            texts=texts,
            chunk_starts=chunk_starts,
            buckets=self._buckets,
            flag_of_term=self._flag_of_term,
            idf_squared=self.idf_squared,
            weights=self.weights,
            n_flags=len(self.flagged),
            n_scores=self.weights.shape[1],
            is_listed=np.zeros(self.n_terms, np.uint8),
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
    def _flag_of_term(self) -> np.ndarray:
        flags = np.full(self.n_terms, -1, np.int32)
        flags[self.flagged] = np.arange(len(self.flagged))
        return flags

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
        n_scored = lexicon.n_terms if lexicon.weights.shape[1] else 0
        if (
            lexicon.n_terms > MOST_TERMS
            or lexicon.pairs.shape[1:] != (2,)
            or not _are_below(lexicon.pairs, len(words))
            or lexicon.flagged.ndim != 1
            or not _are_below(lexicon.flagged, lexicon.n_terms)
            or lexicon.idf_squared.shape != (n_scored,)
            or lexicon.weights.shape[:-1] != (n_scored,)
            or not (np.isfinite(lexicon.weights).all() and (lexicon.idf_squared >= 1).all())
        ):
            raise ValueError("a text column's words contradict themselves")
        return lexicon


def _are_below(positions: np.ndarray, limit: int) -> bool:
    return bool(((positions >= 0) & (positions < limit)).all())
