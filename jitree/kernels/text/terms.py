"""Numbering the terms of texts with a hash table, and reading a text as the set of its terms.

A *term* is a word, or a pair of words with only spaces between them. It is known by its 64-bit hash, its *key*. The
table has linear probing and is at least half empty. A bucket holds a key's high bits, with the term's number plus 1 in
the low ones, and 0 if it is empty. The key's own low bits choose the first bucket to try.
"""

import numpy as np

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F32, I32, I64, U8
from jitree.kernels.runtime.structs import Struct
from jitree.kernels.text.words import hash_word, mixed, start_of_word

_NUMBER_MASK = (1 << 22) - 1
MOST_TERMS = 1 << 21
UNKNOWN = -1


class Utf8Texts(Struct):
    utf8: U8
    offsets: I64  # A text is utf8[offsets[text] : offsets[text + 1]].
    classes: U8  # for each code point


@inline
def _pair_key(first: int, second: int) -> int:
    return mixed(mixed(first, -1), second)  # The -1 keeps a pair from hashing as one longer word would.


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
def _put(buckets: I64, bucket: int, key: int, term: int) -> None:
    buckets[bucket] = (key & ~_NUMBER_MASK) | (term + 1)


def empty_buckets(n_terms: int) -> np.ndarray:
    """Return a hash table with room for so many terms."""
    return np.zeros(2 << max(n_terms - 1, 1).bit_length(), np.int64)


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
    utf8 = job.texts.utf8
    classes = job.texts.classes
    for place in range(len(job.order)):
        text = job.order[place]
        end = job.texts.offsets[text + 1]
        start, follows_word = start_of_word(utf8, classes, job.texts.offsets[text], end)
        previous = UNKNOWN
        previous_key = 0
        while start < end:
            key, word_end = hash_word(utf8, classes, start, end)
            word = _count(job, key, text, start, word_end)
            if follows_word and previous != UNKNOWN and word != UNKNOWN:
                _count(job, _pair_key(previous_key, key), text, -1 - previous, -1 - word)
            previous = word
            previous_key = key
            start, follows_word = start_of_word(utf8, classes, word_end, end)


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
            keys[term] = _pair_key(keys[pair[0]], keys[pair[1]])
        _put(job.buckets, _bucket_of(job.buckets, keys[term]), keys[term], term)


# Reading texts with a vocabulary


class Summarising(Struct):
    """One thread's job. A text's *summary* is its number of words, then its flags, and then its scores."""

    texts: Utf8Texts
    chunk_starts: I64  # A task reads the texts from one of these to the next.
    buckets: I64
    flag_of_term: I32  # -1 for a term that has no flag
    idf_squared: F32  # for each term
    weights: F32  # (terms, n_scores)
    n_flags: int
    n_scores: int
    # Scratch.
    is_listed: U8  # for each term; all 0 between texts
    listed: I32  # the terms of one text, with room for one more than there are
    # The results.
    summaries: F32  # (texts, 1 + n_flags + n_scores)
    terms: I32  # If it is not empty, a chunk's terms are written from twice the offset of its first byte on.
    term_counts: I64  # for each text, along with `terms`


@inline
def _list_term(job: Summarising, key: int, n_listed: int) -> int:
    """List the term that has this key, if it is known and not yet listed. Return how many are now listed."""
    term = _number_in(job.buckets, _bucket_of(job.buckets, key))
    if term == UNKNOWN:
        return n_listed
    job.listed[n_listed] = term
    n_listed += 1 - job.is_listed[term]  # branch-free
    job.is_listed[term] = 1
    return n_listed


@inline
def _list_terms(job: Summarising, text: int) -> tuple[int, int]:
    """List a text's known terms, once each. Return their number, and that of all its words."""
    utf8 = job.texts.utf8
    classes = job.texts.classes
    end = job.texts.offsets[text + 1]
    start, follows_word = start_of_word(utf8, classes, job.texts.offsets[text], end)
    n_listed = 0
    n_words = 0
    previous_key = 0
    while start < end:
        key, word_end = hash_word(utf8, classes, start, end)
        n_listed = _list_term(job, key, n_listed)
        if follows_word and n_words:
            n_listed = _list_term(job, _pair_key(previous_key, key), n_listed)
        n_words += 1
        previous_key = key
        start, follows_word = start_of_word(utf8, classes, word_end, end)
    for place in range(n_listed):
        job.is_listed[job.listed[place]] = 0
    return n_listed, n_words


@inline
def _write_scores(job: Summarising, terms: I32, scores: F32) -> None:
    """Write each score: the sum of the terms' weights, over the norm of their inverse document frequencies."""
    squared_norm = 0.0
    for place in range(len(terms)):
        squared_norm += job.idf_squared[terms[place]]
    norm = np.sqrt(squared_norm) if squared_norm else 1.0
    n_scores = job.n_scores
    for score in range(n_scores):
        total = 0.0
        for place in range(len(terms)):
            total += job.weights[terms[place] * n_scores + score]
        scores[score] = total / norm


@inline
def _summarise(job: Summarising, terms: I32, n_words: int, summary: F32) -> None:
    summary[0] = n_words
    flags = summary[1 : 1 + job.n_flags]
    flags[: job.n_flags] = 0
    for place in range(len(terms)):
        flag = job.flag_of_term[terms[place]]
        if flag >= 0:
            flags[flag] = 1
    if job.n_scores:
        _write_scores(job, terms, summary[1 + job.n_flags :])


@routine
def read_texts(job: Summarising, chunk: int) -> None:
    """Summarise one chunk of the texts."""
    width = 1 + job.n_flags + job.n_scores
    first = job.chunk_starts[chunk]
    position = 2 * job.texts.offsets[first]  # A word takes at least one byte, and gives at most two terms.
    for text in range(first, job.chunk_starts[chunk + 1]):
        n_listed, n_words = _list_terms(job, text)
        terms = job.listed[:n_listed]
        _summarise(job, terms, n_words, job.summaries[text * width :])
        if len(job.terms):
            job.terms[position : position + n_listed] = terms
            job.term_counts[text] = n_listed
            position += n_listed
