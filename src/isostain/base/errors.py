"""The errors that users see."""


class IsostainError(Exception):
    """A refusal. The message names the cause and the remedy.

    Examples
    --------
    >>> try:
    ...     iso.open_slide("absent.svs")
    ... except iso.IsostainError as error:
    ...     print("absent.svs" in str(error))
    True
    """


class Cancelled(IsostainError):
    """Raised by a progress callback to stop a job.

    Examples
    --------
    >>> def stop(task, done, total):
    ...     raise iso.Cancelled
    >>> try:
    ...     with iso.watch(stop):
    ...         iso.write_slide("Ki67/case-02_a.ome.tif", "never.ome.tif")
    ... except iso.Cancelled:
    ...     print("Stopped, and nothing was written.")
    Stopped, and nothing was written.
    """

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)


class Refusal:
    """A block whose refusal ends only the block. `message` then says why; cancelling still passes through."""

    message = ""

    def __enter__(self) -> "Refusal":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, IsostainError) and not isinstance(error, Cancelled):
            self.message = str(error)
            return True
        return False
