"""The tile runner: map a function over the parts of a slide, in order and in bounded memory."""

import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..base.errors import IsostainError
from ..base.progress import report
from .level import Level, Window

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS = min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
MOST_IN_A_BATCH = 128
PATIENCE = 30  # seconds to wait for a scheduler
_client: ContextVar[Any] = ContextVar("client", default=None)
_on_one_thread: ContextVar[bool] = ContextVar("on one thread", default=False)


class DaskCluster(Protocol):
    """A cluster object of ``dask.distributed`` or ``dask_jobqueue``."""

    @property
    def scheduler_address(self) -> str: ...


Scheduler = str | DaskCluster


def run_tiles(
    function: Callable[[Item], Result], items: Iterable[Item], total: int, task: str | None = None, local: bool = False
) -> Iterator[Result]:
    """Yield ``function(item)`` for each item, working only a little ahead.

    Progress is reported as `task`. If a watcher cancels or the function fails, no further batch starts. Inside
    `cluster`, a named task runs on the workers, unless it is `local` because its results are the pixels themselves.
    """
    if _on_one_thread.get():
        yield from map(function, items)
        return
    client = _client.get() if task and not local else None
    waiting: deque[Any] = deque()
    with _on_cluster(client, function) if client else _on_threads(function) as pool:
        done = 0
        size = 1
        remaining = iter(items)
        if task:
            report(task, done, total)
        while True:
            while len(waiting) < pool.ahead and (batch := list(islice(remaining, size))):
                waiting.append(pool.submit(batch))
            if not waiting:
                return
            results, seconds = waiting.popleft().result()
            size = max(1, min(int(pool.seconds / seconds * len(results)), total // pool.ahead, MOST_IN_A_BATCH))
            for result in results:
                done += 1
                if task:  # before the result, for the consumer of the last may never ask again
                    report(task, done, total)
                yield result


def run_slides(
    function: Callable[[Item], Result], items: Sequence[Item], if_lost: Callable[[Item], Result] | None = None
) -> Iterator[Result]:
    """Yield ``function(item)`` for each item, where an item is a large piece of work such as a whole slide.

    Inside `cluster`, each item is a task that takes one thread of a worker, tiles and all. Otherwise they run here,
    one after the other. `if_lost` gives the result of an item on which worker after worker has died.
    """
    client = _client.get()
    if client is None or not items:
        yield from map(function, items)
        return
    import cloudpickle
    from distributed import KilledWorker

    shared = client.submit(_Shared, cloudpickle.dumps(function), pure=False)
    tasks = deque(client.map(_whole_slide, [_Opaque(item) for item in items], shared=shared, pure=False))
    for item in items:
        try:
            yield tasks.popleft().result()
        except KilledWorker:
            if if_lost is None:
                raise
            yield if_lost(item)


def _whole_slide(item: "_Opaque", shared: "_Shared") -> Any:
    token = _on_one_thread.set(True)
    try:
        return shared.function(item.value)
    finally:
        _on_one_thread.reset(token)


def cluster_threads() -> int:
    """The threads of the current cluster, which is taken to have at least two; 0 outside `cluster`."""
    client = _client.get()
    return max(2, sum(client.nthreads().values())) if client else 0


def on_every_worker(function: Callable[[], Result]) -> list[Result]:
    """A quick function's answer from each worker of the current cluster, once the first has started."""
    client = _client.get()
    if client is None:
        return []
    client.wait_for_workers(1)
    tasks = [
        client.submit(function, workers=[each], allow_other_workers=True, pure=False) for each in client.nthreads()
    ]
    return list(client.gather(tasks))


class _Pool(NamedTuple):
    """Items go out in batches of about `seconds` of work, which outweigh what it costs to hand one over."""

    submit: Callable[[list[Any]], Any]
    ahead: int
    seconds: float


def _timed(function: Callable[[Any], Any], batch: list[Any]) -> tuple[list[Any], float]:
    start = time.perf_counter()
    return [function(item) for item in batch], time.perf_counter() - start + 1e-6


@contextmanager
def _on_threads(function: Callable[[Any], Any]) -> Iterator[_Pool]:
    threads = ThreadPoolExecutor(THREADS, "isostain")
    try:
        yield _Pool(lambda batch: threads.submit(_timed, function, batch), 3 * THREADS, 0.01)
    finally:
        threads.shutdown(cancel_futures=True)


@contextmanager
def _on_cluster(client: Any, function: Callable[[Any], Any]) -> Iterator[_Pool]:
    """The function travels once, as a task that any worker can redo; its levels travel as paths."""
    import cloudpickle

    shared = client.submit(_Shared, cloudpickle.dumps(function), pure=False)
    ahead = 3 * cluster_threads()
    yield _Pool(lambda batch: client.submit(_Shared.call, shared, _Opaque(batch), pure=False), ahead, 0.3)


class _Shared:
    """A function that is unpickled, and so opens its slide, once on each worker."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled
        self.function = pickle.loads(pickled)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self.pickled,)

    def call(self, batch: "_Opaque") -> Any:
        return _timed(self.function, batch.value)


class _Opaque:
    """Keeps dask from reading tuples as keys or tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


@contextmanager
def cluster(scheduler: Scheduler | None) -> Iterator[None]:
    """Run the tiles of every job inside the block on a ``dask.distributed`` cluster.

    The workers open the slides themselves, so they need the same paths and this package. Results come straight from
    them, not through the scheduler.

    Parameters
    ----------
    scheduler : str, cluster or None
        An address such as ``tcp://head-node:8786``, or a cluster object. None leaves the work on this machine.

    Examples
    --------
    >>> from distributed import LocalCluster
    >>> options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    >>> with LocalCluster(n_workers=1, processes=False, **options) as workers, iso.cluster(workers):
    ...     scores = iso.score_area("Ki67/case-02_a.ome.tif")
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
        raise IsostainError("Worker after worker died on one task. Give the workers more memory.") from error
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
