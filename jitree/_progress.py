"""What `verbose` means: None shows a bar on long work in a terminal or notebook, 0 is silent, more always shows it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from jitree.kernels.runtime.compile import quiet

LONG_WORK_SECONDS = 1.0


class Advance(Protocol):
    def __call__(self, amount: float, note: str = "") -> None: ...


class notices:
    """Hold back the line that announces compilation when the user asked for silence.

    As a generator, this would be a tenth of the time for one row.
    """

    __slots__ = ("_token", "_verbose")

    def __init__(self, verbose: int | None) -> None:
        self._verbose = verbose

    def __enter__(self) -> None:
        self._token = quiet.set(quiet.get() or self._verbose == 0)

    def __exit__(self, *error: object) -> None:
        quiet.reset(self._token)


@contextmanager
def progress(total: float | None, what: str, unit: str, verbose: int | None) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done, and perhaps a note to show."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    with notices(verbose):
        if not (verbose or (verbose is None and watched)):
            yield lambda amount, note="": None
            return
        from tqdm import tqdm

        delay = 0.0 if verbose else LONG_WORK_SECONDS
        with tqdm(total=total, desc=what, unit=unit, delay=delay, leave=bool(verbose)) as bar:

            def advance(amount: float, note: str = "") -> None:
                bar.set_postfix_str(note, refresh=False)
                bar.update(amount)

            yield advance


def in_slices(total: int, step: int, what: str, unit: str, verbose: int | None) -> Iterator[slice]:
    """Long work as slices of `step`, with a bar that advances after each. Ctrl-C gets through between them."""
    with progress(total, what, unit, verbose) as advance:
        for start in range(0, total, step):
            yield slice(start, min(start + step, total))
            advance(min(step, total - start))
