"""Scoring a table in chunks of rows, one tree at a time, so that the tree stays in cache."""

from jitree.kernels.runtime.compile import inline, routine
from jitree.kernels.runtime.spans import F64, I64, fetch_add
from jitree.kernels.runtime.structs import Struct, call
from jitree.kernels.runtime.words import choose, high_bits
from jitree.kernels.scoring.batch import Scorer
from jitree.kernels.scoring.packing import LOW_HALF

LOOKS = 16  # at the vote, over a whole forest
SURE = 1e-6  # more than rounding can add to a lead


class Chunks(Struct):
    scorers: list[Scorer]  # one for each thread
    rows_per_chunk: int
    next_row: I64
    end_row: int


@routine
def add_numbers(scorer: Scorer, number: int) -> None:
    values, totals, ends, width = scorer.trees[number].nodes.value_amount, scorer.totals, scorer.ends, scorer.width
    for output in range(width):
        for row in range(scorer.n_rows):
            totals[row * width + output] += values[(ends[row] & LOW_HALF) * width + output]


@routine
def add_classes(scorer: Scorer, number: int) -> None:
    """Leaves of one class, which are most, need nothing but their word."""
    totals, ends, width, n_labels = scorer.totals, scorer.ends, scorer.width, scorer.n_labels
    rows, mixed, n_mixed, nodes = scorer.open_rows, scorer.waiting, 0, scorer.trees[number].nodes
    for i in range(scorer.n_open):
        row = mixed[n_mixed] = rows[i]
        label = ends[row] & LOW_HALF
        totals[choose(label < n_labels, row * width + label, scorer.n_rows * width + (i & 7))] += 1.0
        n_mixed += label >= n_labels
    starts, columns, amounts = nodes.value_start, nodes.value_column, nodes.value_amount
    for i in range(n_mixed):
        leaf, own = (ends[mixed[i]] & LOW_HALF) - n_labels, totals[mixed[i] * width :]
        entry, end = starts[leaf], starts[leaf + 1]
        while entry < end:
            own[columns[entry]] += amounts[entry]
            entry += 1


@routine
def note_leaves(scorer: Scorer, number: int) -> None:
    n_trees = len(scorer.trees)
    for row in range(scorer.n_rows):
        scorer.leaves[(scorer.first_row + row) * n_trees + number] = high_bits(scorer.ends[row], 33 + scorer.place_bits)


@inline
def _leader(totals: F64, width: int, n_trees: int) -> int:
    """The first class with the highest mean, divided as `predict_proba` has it."""
    winner, best = 0, totals[0] / n_trees
    for label in range(1, width):
        share = totals[label] / n_trees
        winner, best = choose(share > best, label, winner), share if share > best else best
    return winner


@inline
def _close_decided(scorer: Scorer, n_cast: int) -> None:
    """Drop the rows whose leading class the remaining trees cannot overtake, and note that class."""
    rows, totals, width, winners = scorer.open_rows, scorer.totals, scorer.width, scorer.winners[scorer.first_row :]
    needed, n_kept = len(scorer.trees) - n_cast + SURE, 0
    for i in range(scorer.n_open):
        row = rows[n_kept] = rows[i]
        winner, best, second = 0, totals[row * width], 0.0
        for label in range(1, width):
            total = totals[row * width + label]
            lower = total if total < best else best
            winner, best = choose(total > best, label, winner), total if total > best else best
            second = lower if lower > second else second
        winners[row] = winner
        n_kept += best - second <= needed
    scorer.n_open = n_kept


@inline
def _open_chunk(scorer: Scorer) -> None:
    run = scorer.table.n_columns + 1
    scorer.stride, scorer.place_mask = run, (1 << scorer.place_bits) - 1
    if not scorer.saw_missing:  # if the last chunk had none, this one is unlikely to
        call(scorer.read_keys, scorer, 1)
    if scorer.saw_missing:
        scorer.stride, scorer.place_mask = (1 << scorer.place_bits) + run, (2 << scorer.place_bits) - 1
        call(scorer.read_keys, scorer, 2)
    rows, totals, scorer.n_open = scorer.open_rows, scorer.totals, scorer.n_rows
    for row in range(scorer.n_rows):
        rows[row] = row
    for cell in range(scorer.n_rows * scorer.width):
        totals[cell] = 0.0


@inline
def _score_chunk(scorer: Scorer) -> None:
    n_trees, width, totals, wants_winners = len(scorer.trees), scorer.width, scorer.totals, len(scorer.winners) > 0
    next_look, between = n_trees // 2 + 1 + n_trees // LOOKS, 1 + n_trees // LOOKS + width // LOOKS
    for number in range(n_trees):
        if wants_winners and number == next_look:
            _close_decided(scorer, number)
            next_look += between
        call(scorer.descend, scorer, number)
        call(scorer.add_leaves, scorer, number)
    if wants_winners:
        for i in range(scorer.n_open):
            row = scorer.open_rows[i]
            scorer.winners[scorer.first_row + row] = _leader(totals[row * width :], width, n_trees)
    elif len(scorer.means):
        means = scorer.means[scorer.first_row * width :]
        for cell in range(scorer.n_rows * width):
            means[cell] = totals[cell] / n_trees


@routine
def score_chunks(job: Chunks, thread: int) -> None:
    scorer = job.scorers[thread]
    while True:
        scorer.first_row = fetch_add(job.next_row, 0, job.rows_per_chunk)
        scorer.n_rows = min(job.rows_per_chunk, job.end_row - scorer.first_row)
        if scorer.n_rows <= 0:
            return
        _open_chunk(scorer)
        _score_chunk(scorer)
