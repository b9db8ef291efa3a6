"""The tile runner: map a function over the parts of a slide, in order and in bounded memory."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from ..base.errors import IsostainError
from ..base.progress import report
from .level import Level, Window

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS = min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
PATIENCE = 30  # seconds to wait for a scheduler
_client: ContextVar[Any] = ContextVar("client", default=None)


def run_tiles(
    function: Callable[[Item], Result], items: Iterable[Item], total: int, task: str | None = None, local: bool = False
) -> Iterator[Result]:
    """Yield ``function(item)`` for each item, working only a few items ahead.

    Progress is reported as `task`. If a watcher cancels or the function fails, no further item starts. Inside
    `cluster`, a named task runs on the workers, unless it is `local` because its results are the pixels themselves.
    """
    client = _client.get() if task and not local else None
    waiting: deque[Any] = deque()
    with _on_cluster(client, function) if client else _on_threads(function) as (submit, ahead):
        done, remaining = 0, iter(items)
        while True:
            if task:
                report(task, done, total)
            while len(waiting) < ahead and (item := next(remaining, remaining)) is not remaining:
                waiting.append(submit(item))
            if not waiting:
                return
            result, done = waiting.popleft().result(), done + 1
            if task and done == total:  # the consumer may never ask again
                report(task, done, total)
                task = None
            yield result


@contextmanager
def _on_threads(function: Callable[[Any], Any]) -> Iterator[tuple[Callable[[Any], Any], int]]:
    pool = ThreadPoolExecutor(THREADS, "isostain")
    try:
        yield (lambda item: pool.submit(function, item)), 3 * THREADS
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _on_cluster(client: Any, function: Callable[[Any], Any]) -> Iterator[tuple[Callable[[Any], Any], int]]:
    """The function travels once, as a task that any worker can redo; its levels travel as paths."""
    import cloudpickle

    shared = client.submit(_Shared, cloudpickle.dumps(function), pure=False)
    ahead = 4 * max(2, sum(client.nthreads().values()))
    yield (lambda item: client.submit(_Shared.call, shared, _Opaque(item), pure=False)), ahead


class _Shared:
    """A function that is unpickled, and so opens its slide, once on each worker."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled, self.function = pickled, pickle.loads(pickled)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self.pickled,)

    def call(self, item: "_Opaque") -> Any:
        return self.function(item.value)


class _Opaque:
    """Keeps dask from reading tuples as keys or tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


@contextmanager
def cluster(scheduler: Any) -> Iterator[None]:
    """Run the tiles of every job inside the block on a ``dask.distributed`` cluster.

    The workers open the slides themselves, so they need the same paths and this package. Results come straight from
    them, not through the scheduler.

    Parameters
    ----------
    scheduler : str, cluster or None
        An address such as ``tcp://head-node:8786``, or a cluster object. None leaves the work on this machine.
    """
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise IsostainError("A cluster needs dask.distributed. Install this package with its cluster extra.") from None
    try:
        client = Client(scheduler, timeout=PATIENCE, direct_to_workers=True, set_as_default=False)
    except (OSError, ValueError) as error:
        raise IsostainError(f"No scheduler answers at {scheduler}: {error}. Check the address.") from None
    token = _client.set(client)
    try:
        yield
    except KilledWorker as error:
        raise IsostainError("Worker after worker died on one tile. Give the workers more memory.") from error
    finally:
        _client.reset(token)
        client.close()


def read_window(level: Level, window: Window, task: str | None = None) -> np.ndarray:
    """A large window, decoded on all threads."""
    side = level.aligned(512)
    parts = [tile.overlap(window) for *_, tile in window.tiles(side, side)]
    pixels = np.empty((*window.shape, *level.bands), level.dtype)
    for part, read in zip(parts, run_tiles(level.read, parts, len(parts), task, local=True), strict=True):
        pixels[part.within(window)] = read
    return pixels
