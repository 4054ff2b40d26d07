"""The tasks of one fit on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any
from weakref import WeakSet

from distributed import Client, Future, as_completed, futures_of

from jitree.dask._cluster import new_key, shared


class Job:
    """Submits a fit's tasks, so that `close` can end them all, even after an error or Ctrl-C.

    Dask drops a task once no future refers to it, but a traceback keeps its futures alive. `close` releases them.

    It must not use `Client.cancel`. That fails in the scheduler if a dependent task has no future of its own, and the
    client then loses its connection, with all that the user had persisted.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        # Weak references, so that a result which the fit is done with is freed at once.
        self._futures: WeakSet[Future] = WeakSet()

    def close(self) -> None:
        for future in list(self._futures):
            future.release()

    def _own(self, futures: list[Future]) -> list[Future]:
        self._futures.update(futures)
        return futures

    def share(self, value: Any, what: str) -> Future:
        """Send a value to the cluster, as `shared` does."""
        (future,) = self._own(futures_of(shared(value, what, self.client)))
        return future

    def submit(self, what: str, task: Callable[..., Any], *arguments: Any) -> Future:
        (future,) = self._own([self.client.submit(task, *arguments, key=new_key(what))])
        return future

    def map(self, what: str, task: Callable[..., Any], *own: Sequence[Any], **common: Any) -> list[Future]:
        """Submit a task for each position in the `own` arguments. Every task also gets the `common` ones."""
        name = new_key(what)
        keys = [(name, position) for position in range(len(own[0]))]
        return self._own(self.client.map(task, *own, key=keys, **common))

    def start(self, tasks: list[Any]) -> list[Future]:
        """Submit these delayed values."""
        return self._own(self.client.compute(tasks))

    def finished(self, submissions: Iterable[Future], window: int) -> Iterator[tuple[int, Any]]:
        """Yield each future's position and result, in the order in which they finish.

        If `submissions` is lazy, at most `window` futures are submitted but unread at any time.
        """
        waiting = enumerate(submissions)
        running = as_completed(loop=self.client.loop)
        unread: dict[Future, int] = {}
        while True:
            for position, future in islice(waiting, window - len(unread)):
                unread[future] = position
                running.add(future)
            if not unread:
                return
            future = next(running)
            yield unread.pop(future), future.result()
