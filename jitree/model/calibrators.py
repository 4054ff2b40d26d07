"""The curves that turn a classifier's scores into calibrated probabilities. SQL and ONNX follow their arithmetic."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from jitree.kernels.runtime.launch import launch
from jitree.kernels.scoring.calibrators import ROWS_PER_TASK, Calibrating, calibrate_rows

Method = Literal["sigmoid", "isotonic"]


class Calibrators:
    """One for the second of two classes; or one for each of more, whose heights are then divided by their sum.

    A curve takes a *score*: the class's probability or, in boosted trees, its margin. A sigmoid's terms (a, b) give
    1 / (1 + exp(a score + b)). An isotonic curve's are its knots and their heights, and it is level beyond its ends.
    """

    def __init__(self, method: Method, terms: Sequence[np.ndarray]) -> None:
        self.method, self.terms, self.n_classes = method, list(terms), max(len(terms), 2)
        self._idle: list[tuple[Calibrating, np.ndarray, np.ndarray]] = []

    def __reduce__(self) -> tuple[type, tuple]:
        return Calibrators, (self.method, self.terms)

    @property
    def pieces(self) -> list[np.ndarray]:
        """Each isotonic curve's knots, their heights and the slopes after them, which rounding cannot take past 1."""
        slopes = (np.append(np.diff(heights) / np.diff(knots) * (1 - 2.0**-50), 0.0) for knots, heights in self.terms)
        return [np.vstack(pair) for pair in zip(self.terms, slopes, strict=True)]

    def job(self, scores: np.ndarray, values: np.ndarray | None = None) -> Calibrating:
        """The values may be written over the scores."""
        terms = [each.ravel() for each in (self.terms if self.method == "sigmoid" else self.pieces)]
        job = Calibrating(is_sigmoid=self.method == "sigmoid", terms=np.concatenate(terms), n_scores=scores.shape[-1])
        job.starts = np.cumsum([0, *map(len, terms)], dtype=np.int64)
        job.scores = np.ascontiguousarray(scores)
        job.values = np.empty((len(scores), 1, self.n_classes)) if values is None else values
        return job

    def of(self, scores: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """The rows' values."""
        launch(calibrate_rows, job := self.job(scores), range(-(-len(scores) // ROWS_PER_TASK)), n_threads)
        return job.values

    def of_row(self, scores: np.ndarray) -> np.ndarray:
        """Jobs are kept for reuse, one for each Python thread that is scoring at once."""
        try:
            job, given, values = kept = self._idle.pop()
        except IndexError:
            job = self.job(scores.copy())
            job, given, values = kept = job, job.scores, job.values
        given[...] = scores
        calibrate_rows(job)
        answer = values.copy()
        self._idle.append(kept)
        return answer
