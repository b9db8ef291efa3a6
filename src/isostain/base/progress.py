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

    Parameters
    ----------
    callback : callable
        It takes the name of the task, the steps that are done, and the steps in all.

    Examples
    --------
    >>> steps = []
    >>> with iso.watch(lambda task, done, total: steps.append(done / total)):
    ...     path = iso.write_slide("Ki67/case-02_a.ome.tif", "watched.ome.tif")
    >>> steps[-1]
    1.0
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
