"""Work that runs off the GUI thread, with progress and Cancel."""

import threading
import time
from collections.abc import Callable
from typing import Any, Self

from qtpy.QtCore import QEventLoop, QObject, Qt, Signal
from qtpy.QtWidgets import QApplication

from ...base.errors import Cancelled
from ...base.progress import watch

PAUSE = 0.6  # seconds between reports: each repaints the whole window, which can cost more than the work
_running: set["Job"] = set()  # keeps each job alive until its thread ends, even if its dock has closed


class Job(QObject):
    """Runs a function on a thread. Both signals arrive on the GUI thread."""

    advanced = Signal(str, int, int)
    finished = Signal()
    _advanced = Signal(str, int, int)
    _ended = Signal()

    def __init__(self, work: Callable[[], Any]) -> None:
        super().__init__()
        self.work = work
        self.cancelled = False
        self.reported = time.monotonic()
        self.result: Any = None
        self.error: Exception | None = None
        self._advanced.connect(self._advance, Qt.ConnectionType.QueuedConnection)
        self._ended.connect(self._end, Qt.ConnectionType.QueuedConnection)
        QApplication.instance().aboutToQuit.connect(self.cancel)

    def start(self) -> Self:
        _running.add(self)
        threading.Thread(target=self._run, name="isostain job").start()
        return self

    def cancel(self) -> None:
        self.cancelled = True

    def join(self) -> None:
        """Return when the job has ended. The window stays alive meanwhile."""
        if self in _running:
            loop = QEventLoop()
            self.finished.connect(loop.quit)
            loop.exec()

    def wait(self) -> Any:
        """The result, or its error raised."""
        self.join()
        if self.error:
            raise self.error
        return self.result

    def _run(self) -> None:
        try:
            with watch(self._watch):
                self.result = self.work()
        except Exception as error:
            self.error = error
        self._ended.emit()

    def _watch(self, task: str, done: int, total: int) -> None:
        if self.cancelled:
            raise Cancelled
        if time.monotonic() - self.reported > PAUSE:
            self.reported = time.monotonic()
            self._advanced.emit(task, done, total)

    def _advance(self, task: str, done: int, total: int) -> None:
        self.advanced.emit(task, done, total)

    def _end(self) -> None:
        _running.discard(self)
        self.finished.emit()


class Background(QObject):
    """Work that the user did not ask for and need not wait for, such as a picture. Only its newest job counts."""

    failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.job: Job | None = None
        self._done: Callable[[Any], Any] = id

    def run(self, work: Callable[[], Any], done: Callable[[Any], Any]) -> None:
        if self.job:
            self.job.cancel()
        self.job = Job(work)
        self._done = done
        self.job.finished.connect(self._finish)
        self.job.start()

    def wait(self) -> None:
        while self.job:
            self.job.join()

    def _finish(self) -> None:
        job = self.job
        if job is None or self.sender() is not job:
            return
        self.job = None
        try:
            self._done(job.wait())
        except Exception as error:
            self.failed.emit(error)
