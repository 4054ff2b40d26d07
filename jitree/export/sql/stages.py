"""A model's output stages as SQL. Each takes an expression for each of a row's numbers, and gives the next ones."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jitree.export.sql.steps import QuerySteps
from jitree.kernels.runtime.logarithm import EXP_LIMIT
from jitree.kernels.scoring.calibrators import MAX_EXPONENT
from jitree.model.calibrators import Calibrators
from jitree.model.stages import (
    Argmax,
    Decision,
    Divide,
    Exp,
    Levels,
    Logistic,
    LogOdds,
    Offset,
    Softmax,
    Threshold,
    ValueStage,
    code_for,
)

_MAX_ARGUMENTS = 100  # SQLite lets a function take this many.
_MAX_LEVELS_WITHOUT_HELPERS = 9  # Without helper columns for their ranks, sorting k levels takes k cubed comparisons.


def _divide(stage: Divide, sums: list[str], steps: QuerySteps) -> list[str]:
    return sums if stage.divisor == 1 else [f"({total}) / {stage.divisor}e0" for total in sums]


def _offset(stage: Offset, sums: list[str], steps: QuerySteps) -> list[str]:
    return [f"({total} + {steps.number(score)})" for total, score in zip(sums, stage.base_scores, strict=True)]


def _exponential(exponent: str, steps: QuerySteps) -> str:
    """Write EXP, with the exponent clipped as `predict` clips it. Some engines refuse to overflow or underflow."""
    low = steps.number(-EXP_LIMIT)
    high = steps.number(EXP_LIMIT)
    return f"EXP(CASE WHEN {exponent} < {low} THEN {low} WHEN {exponent} > {high} THEN {high} ELSE {exponent} END)"


def _exp(stage: Exp, margins: list[str], steps: QuerySteps) -> list[str]:
    return [_exponential(margin, steps) for margin in steps.once(margins, "margin")]


def _softmax(stage: Softmax, margins: list[str], steps: QuerySteps) -> list[str]:
    """The largest margin is taken from each, so that no exponential is over 1."""
    scores = ["0e0"] * (len(margins) == 1) + steps.once(margins, "margin")
    function = steps.dialect.greatest
    largest = _greatest(function, scores) if function else _compared_in_pairs(scores, scores)
    largest = steps.layers.once(largest, "largest")
    powers = [_exponential(f"{score} - {largest}", steps) for score in scores]
    total = steps.layers.once(" + ".join(powers), "total")
    return [f"{power} / {total}" for power in powers]


def _logistic(stage: Logistic, margins: list[str], steps: QuerySteps) -> list[str]:
    return _softmax(Softmax(), margins, steps)[1:]


def _rank(margins: list[str], own: int) -> str:
    """Write how many of the margins come before this one. Of equal ones, the first comes first."""
    others = [(other, "<=" if index < own else "<") for index, other in enumerate(margins) if index != own]
    return " + ".join(f"CASE WHEN {other} {sign} {margins[own]} THEN 1 ELSE 0 END" for other, sign in others)


def _levels(stage: Levels, margins: list[str], steps: QuerySteps) -> list[str]:
    """Each level is the margin that has its rank."""
    if not stage.sorts or len(margins) == 1:
        return margins
    has_helpers = len(margins) > _MAX_LEVELS_WITHOUT_HELPERS
    margins = steps.later_helpers(margins, "margin") if has_helpers else steps.once(margins, "margin")
    ranks = [_rank(margins, own) for own in range(len(margins))]
    if has_helpers:
        ranks = steps.later_helpers(ranks, "rank")
    cases = "".join(f"    WHEN {rank} THEN {margin}\n" for rank, margin in zip(ranks, margins, strict=True))
    return [f"CASE {level}\n{cases}    END" for level in range(len(margins))]


def _log_odds(stage: LogOdds, margins: list[str], steps: QuerySteps) -> list[str]:
    return [f"{margins[1]} - {margins[0]}"]


def _sigmoid(terms: np.ndarray, score: str, number: Callable[[float], str]) -> str:
    """The exponent is clipped, since engines refuse to overflow."""
    if len(terms) > 2:
        score = f"LN(({score} + {number(terms[2])}) / (1e0 - {score} + {number(terms[2])}))"
    exponent = f"{number(terms[0])} * {score} + {number(terms[1])}"
    low, high = number(-MAX_EXPONENT), number(MAX_EXPONENT)
    clipped = f"CASE WHEN {exponent} < {low} THEN {low} WHEN {exponent} > {high} THEN {high} ELSE {exponent} END"
    return f"1e0 / (1e0 + EXP({clipped}))"


def _isotonic(pieces: np.ndarray, score: str, number: Callable[[float], str]) -> str:
    """A case for each straight piece, from the highest knot down."""
    cases = []
    for knot, height, slope in pieces.T[::-1].tolist():
        rise = f" + {number(slope)} * ({score} - ({number(knot)}))" if slope else ""
        cases.append(f"    WHEN {score} >= {number(knot)} THEN {number(height)}{rise}\n")
    return f"CASE\n{''.join(cases)}    WHEN {score} IS NOT NULL THEN {number(pieces[1, 0])} END"


def _calibrators(stage: Calibrators, scores: list[str], steps: QuerySteps) -> list[str]:
    """A curve mentions its score many times, so the scores are helper columns in every dialect."""
    write, curves = (_sigmoid, stage.terms) if stage.method == "sigmoid" else (_isotonic, stage.pieces)
    scores = steps.later_helpers(scores[-len(curves) :], "score")
    heights = [write(curve, score, steps.number) for curve, score in zip(curves, scores, strict=True)]
    heights = steps.later_helpers(heights, "height")
    if len(heights) == 1:
        return [f"1e0 - {heights[0]}", heights[0]]
    total = " + ".join(heights)
    even_share = f"1e0 / {len(heights)}e0"
    shares = [f"CASE WHEN {total} > 0 THEN {height} / ({total}) ELSE {even_share} END" for height in heights]
    return steps.later_helpers(shares, "share")


def _compared_in_pairs(scores: list[str], labels: list[str]) -> str:
    """The first label whose score no later one beats. Of k scores, each is written k - 1 times."""
    cases = [
        f"    WHEN {' AND '.join(f'{score} >= {later}' for later in scores[code + 1 :])} THEN {labels[code]}\n"
        for code, score in enumerate(scores[:-1])
    ]
    return f"CASE\n{''.join(cases)}    ELSE {labels[-1]} END" if cases else labels[0]


def _greatest(function: str, scores: list[str]) -> str:
    """Calls are nested where one would have too many arguments."""
    while len(scores) > _MAX_ARGUMENTS:
        scores = [*scores[_MAX_ARGUMENTS:], f"{function}({', '.join(scores[:_MAX_ARGUMENTS])})"]
    return f"{function}({', '.join(scores)})"


def _argmax(stage: Argmax, values: list[str], labels: list[str], steps: QuerySteps) -> str:
    scores = ["0e0"] * (len(labels) - len(values)) + values  # With a lone margin, the first class's is 0.
    if stage.costs is not None:
        scores = [f"{score} * {steps.number(cost)}" for score, cost in zip(scores, stage.costs, strict=True)]
    function = steps.dialect.greatest
    if len(labels) <= 2 or function is None:
        return _compared_in_pairs(scores, labels)
    cases = "".join(f"    WHEN {score} THEN {label}\n" for score, label in zip(scores[:-1], labels, strict=False))
    return f"CASE {_greatest(function, scores)}\n{cases}    ELSE {labels[-1]} END"


def _threshold(stage: Threshold, values: list[str], labels: list[str], steps: QuerySteps) -> str:
    is_positive = f"{values[stage.positive]} >= {steps.number(stage.threshold)}"
    return f"CASE WHEN {is_positive} THEN {labels[stage.positive]} ELSE {labels[1 - stage.positive]} END"


_WRITERS: dict[type, Callable[..., Any]] = {
    Divide: _divide,
    Offset: _offset,
    Exp: _exp,
    Softmax: _softmax,
    Logistic: _logistic,
    Levels: _levels,
    LogOdds: _log_odds,
    Calibrators: _calibrators,
    Argmax: _argmax,
    Threshold: _threshold,
}


def write_stages(stages: Iterable[ValueStage], values: list[str], steps: QuerySteps) -> list[str]:
    for stage in stages:
        values = code_for(stage, _WRITERS, "SQL")(stage, values, steps)
    return values


def write_decision(decision: Decision, values: list[str], labels: list[str], steps: QuerySteps) -> str:
    """An expression for the label of the class that the model names."""
    return code_for(decision, _WRITERS, "SQL")(decision, values, labels, steps)
