"""Progress and cancelling, for every long job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, int, int], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watch(callback: Watcher) -> Iterator[None]:
    """Call ``callback(task, done, total)`` as the jobs inside the block advance.

    The callback stops a job by raising `Cancelled`.

    >>> with iso.watch(lambda task, done, total: print(task, done, total)):
    ...     iso.write_slide(slide, "out.ome.tif")
    """
    token = _watcher.set(callback)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(task: str, done: int, total: int) -> None:
    """Tell the current watcher, if there is one, how far a task has come."""
    if callback := _watcher.get():
        callback(task, done, total)
