"""The tile runner: map a function over the parts of a slide, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ..base.progress import report
from .level import Level, Window

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS = min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def run_tiles(
    function: Callable[[Item], Result], items: Iterable[Item], total: int, task: str | None = None
) -> Iterator[Result]:
    """Yield ``function(item)`` for each item, working only a few items ahead.

    Progress is reported as `task`. If a watcher cancels or the function fails, no further item starts, and none is
    still running when the error arrives.
    """
    pool = ThreadPoolExecutor(THREADS, "isostain")
    waiting: deque[Future[Result]] = deque()
    done = 0

    def finish() -> Result:
        nonlocal done
        result = waiting.popleft().result()
        done += 1
        if task:
            report(task, done, total)
        return result

    try:
        if task:
            report(task, 0, total)
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 3 * THREADS:
                yield finish()
        while waiting:
            yield finish()
    finally:
        pool.shutdown(cancel_futures=True)


def read_window(level: Level, window: Window, task: str | None = None) -> np.ndarray:
    """A large window, decoded on all threads."""
    side = level.aligned(512)
    parts = [tile.overlap(window) for *_, tile in window.tiles(side, side)]
    pixels = np.empty((*window.shape, *level.bands), level.dtype)
    for part, read in zip(parts, run_tiles(level.read, parts, len(parts), task), strict=True):
        pixels[part.within(window)] = read
    return pixels
