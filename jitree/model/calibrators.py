"""Calibrators: the curves that turn a classifier's scores into calibrated probabilities."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring.calibrators import ROWS_PER_TASK, CalibrationJob, calibrate_rows
from jitree.model.stages import ValueStage

Method = Literal["sigmoid", "isotonic"]

_JUST_UNDER_ONE = 1 - 2.0**-50  # slopes shrink by this factor, so that rounding cannot take a probability past 1


class Calibrators(ValueStage):
    """An output stage with a curve for each class, whose heights are divided by their sum. Two classes need only one.

    A curve takes a *score*: the class's probability or, in boosted trees, its margin. With two classes, that is the
    last of a row's numbers. A sigmoid (Platt scaling) has the terms (a, b), and gives 1 / (1 + exp(a score + b)). A
    third term s first makes a probability p into the smoothed log-odds log((p + s) / (1 - p + s)). An isotonic curve's
    terms are its knots and their heights. It is straight between knots, and level beyond its ends.
    """

    keeps_order = False

    def __init__(self, method: Method, terms: Sequence[np.ndarray]) -> None:
        self.method = method
        self.terms = list(terms)
        self.n_classes = max(len(terms), 2)
        self._idle_jobs: list[tuple[CalibrationJob, np.ndarray, np.ndarray]] = []

    def __reduce__(self) -> tuple[type, tuple]:
        return Calibrators, (self.method, self.terms)

    @property
    def pieces(self) -> list[np.ndarray]:
        """For each isotonic curve, three rows: its knots, their heights, and the slope after each knot."""
        pieces = []
        for knots, heights in self.terms:
            slopes = np.diff(heights) / np.diff(knots) * _JUST_UNDER_ONE
            pieces.append(np.vstack([knots, heights, np.append(slopes, 0.0)]))
        return pieces

    def job(self, scores: np.ndarray, values: np.ndarray | None = None) -> CalibrationJob:
        """The kernel's job for these rows. `values` may be the scores' own array."""
        is_sigmoid = self.method == "sigmoid"
        terms = [curve.ravel() for curve in (self.terms if is_sigmoid else self.pieces)]
        job = CalibrationJob(is_sigmoid=is_sigmoid, terms=np.concatenate(terms), n_scores=scores.shape[-1])
        job.starts = np.cumsum([0, *map(len, terms)], dtype=np.int64)
        job.scores = np.ascontiguousarray(scores)
        job.values = np.empty((len(scores), 1, self.n_classes)) if values is None else values
        return job

    def apply(self, values: np.ndarray, n_threads: int = 1) -> np.ndarray:
        job = self.job(values)
        n_tasks = math.ceil(len(values) / ROWS_PER_TASK)
        launch(calibrate_rows, job, range(n_tasks), n_threads)
        return job.values

    def apply_to_row(self, values: np.ndarray) -> np.ndarray:
        """Jobs are slow to make, so they are reused: there is one for each Python thread that is scoring at once."""
        try:
            reused = self._idle_jobs.pop()
        except IndexError:
            job = self.job(values.copy())
            reused = job, job.scores, job.values
        job, scores, probabilities = reused
        scores[...] = values
        calibrate_rows(job)
        answer = probabilities.copy()
        self._idle_jobs.append(reused)
        return answer
