"""Progress bars and the compilation notice, as the parameter `verbose` controls them.

With None, a bar shows on long work in a terminal or notebook. With 1 or more, a bar always shows. With 0 there is no
bar, and no notice that kernels are compiling.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from jitree.kernels.runtime.compile import quiet

LONG_WORK_SECONDS = 1.0  # With verbose=None, a bar appears only once the work has taken this long.


class Advance(Protocol):
    """A function that moves a progress bar on by an amount of work, and shows a note beside it."""

    def __call__(self, amount: float, note: str = "") -> None: ...


class notices:
    """A context manager that suppresses the compilation notice if `verbose` is 0 here or in an enclosing context.

    It is a class because `contextlib.contextmanager` would take a tenth of the time that predicting one row takes.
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
    """Show a bar labelled `what`, if `verbose` calls for one, and yield the function that advances it."""
    is_interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    shows_bar = is_interactive if verbose is None else verbose
    with notices(verbose):
        if not shows_bar:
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
    """Yield slices of up to `step` items that cover `range(total)`, and advance a progress bar after each.

    Python cannot interrupt a kernel, so working slice by slice is also what lets Ctrl-C through.
    """
    with progress(total, what, unit, verbose) as advance:
        for start in range(0, total, step):
            end = min(start + step, total)
            yield slice(start, end)
            advance(end - start)
