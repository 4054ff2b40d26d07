"""Numbering the terms of texts with a hash table, and reading a text as the set of its terms.

A *term* is a word, or a pair of words with only spaces between them. It is known by its 64-bit hash, its *key*. The
table has linear probing and is at least three quarters empty. A bucket holds a key's high bits, with the term's number
plus 1 in the low ones, and 0 if it is empty. The key's own low bits choose the first bucket to try.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F32, I32, I64, U8, prefetch
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.text.words import NO_KEY, Utf8Texts, WordBatch, hash_word, next_words, open_text, pair_key

_NUMBER_MASK = (1 << 22) - 1
MOST_TERMS = 1 << 20
UNKNOWN = -1


@inline
def _bucket_of(buckets: I64, key: int) -> int:
    """Return the bucket that holds this key, or else the empty one where it belongs."""
    last = len(buckets) - 1  # The size is a power of 2.
    bucket = key & last
    while buckets[bucket] and (buckets[bucket] ^ key) & ~_NUMBER_MASK:
        bucket = (bucket + 1) & last
    return bucket


@inline
def _number_in(buckets: I64, bucket: int) -> int:
    """Return the number of the term in a bucket, or UNKNOWN if it is empty."""
    return (buckets[bucket] & _NUMBER_MASK) - 1


@inline
def _next_keys(words: WordBatch, texts: Utf8Texts, text: int, buckets: I64) -> I64:
    """Return the keys of a text's next words and pairs, whose buckets are then on their way into the cache."""
    keys = words.keys[: 2 * next_words(words, texts, text)]
    for place in range(len(keys)):
        prefetch(buckets, keys[place] & (len(buckets) - 1))
    return keys


@inline
def _put(buckets: I64, bucket: int, key: int, term: int) -> None:
    buckets[bucket] = (key & ~_NUMBER_MASK) | (term + 1)


def empty_buckets(n_terms: int) -> np.ndarray:
    """Return a hash table with room for so many terms."""
    return np.zeros(4 << max(n_terms - 1, 1).bit_length(), np.int64)


# Counting the terms of training texts

# These are the fields of a term's record. `SOURCE` has two: a word's start and end in the UTF-8, or, for a pair, the
# numbers of its two words as -1 - number.
N_ROWS = 0
_LAST_TEXT = 1
SOURCE = 2
RECORD_SIZE = 4


class Counting(Struct):
    texts: Utf8Texts
    order: I64  # the texts to count
    rows_by_text: I64
    buckets: I64
    most_terms: int  # Any further terms are not counted.
    words: WordBatch
    # The result.
    records: I64  # (terms, RECORD_SIZE)
    n_terms: int


@inline
def _count(job: Counting, key: int, text: int, first_source: int, second_source: int) -> int:
    """Count the text's rows for a term, unless they have been counted already. Return the term's number."""
    bucket = _bucket_of(job.buckets, key)
    term = _number_in(job.buckets, bucket)
    if term == UNKNOWN:
        if job.n_terms == job.most_terms:
            return UNKNOWN
        term = job.n_terms
        job.n_terms += 1
        _put(job.buckets, bucket, key, term)
        job.records[RECORD_SIZE * term + _LAST_TEXT] = -1
        job.records[RECORD_SIZE * term + SOURCE] = first_source
        job.records[RECORD_SIZE * term + SOURCE + 1] = second_source
    record = job.records[RECORD_SIZE * term :]
    if record[_LAST_TEXT] != text:
        record[_LAST_TEXT] = text
        record[N_ROWS] += job.rows_by_text[text]
    return term


@routine
def count_terms(job: Counting, task: int) -> None:
    """Number the terms in order of appearance, and count the rows that have each."""
    words = job.words
    for place in range(len(job.order)):
        text = job.order[place]
        previous = UNKNOWN
        open_text(words, job.texts, text)
        while words.position < job.texts.offsets[text + 1]:
            keys = _next_keys(words, job.texts, text, job.buckets)
            for own in range(len(keys) // 2):
                word = _count(job, keys[2 * own], text, words.starts[own], words.ends[own])
                key_of_pair = keys[2 * own + 1]
                if key_of_pair != NO_KEY and previous != UNKNOWN and word != UNKNOWN:
                    _count(job, key_of_pair, text, -1 - previous, -1 - word)
                previous = word


# The hash table of a vocabulary


class Indexing(Struct):
    words: Utf8Texts  # one word in each text
    pairs: I32  # (pairs, 2), the numbers of their words
    keys: I64  # scratch, for each word and then each pair
    buckets: I64  # the result


@routine
def index_terms(job: Indexing, task: int) -> None:
    """Put the words, and then the pairs, into an empty hash table."""
    words = job.words
    keys = job.keys
    n_words = len(words.offsets) - 1
    for term in range(len(keys)):
        if term < n_words:
            keys[term] = hash_word(words.utf8, words.classes, words.offsets[term], words.offsets[term + 1])[0]
        else:
            pair = job.pairs[2 * (term - n_words) :]
            keys[term] = pair_key(keys[pair[0]], keys[pair[1]])
        _put(job.buckets, _bucket_of(job.buckets, keys[term]), keys[term], term)


# Reading texts with a vocabulary


class Summarising(Struct):
    """One thread's job."""

    texts: Utf8Texts
    chunk_starts: I64  # A task reads the texts from one of these to the next.
    buckets: I64
    flag_bits: I64  # for each term, the bit of its flag, or 0
    idf_squared: F32  # for each term
    weights: F32  # (terms, n_scores)
    n_scores: int
    # Scratch.
    words: WordBatch
    is_listed: U8  # for UNKNOWN, and then for each term
    listed: I32  # the terms of one text, with room for one more than there are
    # The results, for each text.
    n_words: I64
    flags: I64
    scores: F32  # (texts, n_scores)
    terms: I32  # If it is not empty, a chunk's terms are written from twice the offset of its first byte on.
    term_counts: I64  # along with `terms`


@inline
def _list_terms(job: Summarising, text: int) -> I32:
    """Count a text's words, and return its known terms, once each."""
    words = job.words
    buckets = job.buckets
    listed = job.listed
    is_listed = job.is_listed
    is_listed[UNKNOWN + 1] = 1
    n_listed = 0
    job.n_words[text] = 0
    open_text(words, job.texts, text)
    while words.position < job.texts.offsets[text + 1]:
        keys = _next_keys(words, job.texts, text, buckets)
        job.n_words[text] += len(keys) // 2
        for place in range(len(keys)):
            term = _number_in(buckets, _bucket_of(buckets, keys[place]))
            listed[n_listed] = term
            n_listed += 1 - is_listed[term + 1]  # branch-free
            is_listed[term + 1] = 1
    for place in range(n_listed):
        is_listed[listed[place] + 1] = 0
    return listed[:n_listed]


@inline
def _write_scores(job: Summarising, terms: I32, scores: F32) -> None:
    """Write each score: the sum of the terms' weights, over the norm of their inverse document frequencies."""
    n_scores = job.n_scores
    for score in range(n_scores):
        total = 0.0
        squared_norm = 0.0
        for place in range(len(terms)):
            total += job.weights[terms[place] * n_scores + score]
            squared_norm += job.idf_squared[terms[place]]
        scores[score] = total / np.sqrt(squared_norm) if squared_norm else 0.0


@routine
def read_texts(job: Summarising, chunk: int) -> None:
    """Summarise one chunk of the texts."""
    first = job.chunk_starts[chunk]
    position = 2 * job.texts.offsets[first]  # A word takes at least one byte, and gives at most two terms.
    for text in range(first, job.chunk_starts[chunk + 1]):
        terms = _list_terms(job, text)
        flags = 0
        for place in range(len(terms)):
            flags |= job.flag_bits[terms[place]]
        job.flags[text] = flags
        _write_scores(job, terms, job.scores[text * job.n_scores :])
        if len(job.terms):
            job.terms[position : position + len(terms)] = terms
            job.term_counts[text] = len(terms)
            position += len(terms)
