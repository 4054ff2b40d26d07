"""Calibration curves as SQL expressions. A score is a helper column, so it may be mentioned often."""

from collections.abc import Callable

import numpy as np

from jitree.kernels.scoring.calibrators import WIDEST
from jitree.model.calibrators import Calibrators

Number = Callable[[float], str]


def _sigmoid(terms: np.ndarray, score: str, number: Number) -> str:
    exponent = f"{number(terms[0])} * {score} + {number(terms[1])}"
    low, high = map(number, (-WIDEST, WIDEST))
    within = f"CASE WHEN {exponent} < {low} THEN {low} WHEN {exponent} > {high} THEN {high} ELSE {exponent} END"
    return f"1e0 / (1e0 + EXP({within}))"


def _broken_line(pieces: np.ndarray, score: str, number: Number) -> str:
    cases = [
        f"    WHEN {score} >= {number(knot)} THEN {number(height)}"
        + f" + {number(slope)} * ({score} - ({number(knot)}))" * bool(slope)
        for knot, height, slope in pieces.T[::-1].tolist()
    ]
    return "CASE\n" + "\n".join(cases) + f"\n    ELSE {number(pieces[1, 0])} END"


def curve_expressions(curves: Calibrators, scores: list[str], number: Number) -> list[str]:
    write, terms = (_sigmoid, curves.terms) if curves.method == "sigmoid" else (_broken_line, curves.pieces)
    return [write(own, score, number) for own, score in zip(terms, scores, strict=True)]


def as_shares(heights: list[str]) -> list[str]:
    whole = " + ".join(heights)
    return [f"CASE WHEN {whole} > 0 THEN {height} / ({whole}) ELSE 1e0 / {len(heights)}e0 END" for height in heights]
