"""The errors that users see."""


class IsostainError(Exception):
    """A refusal. The message names the cause and the remedy."""


class Cancelled(IsostainError):
    """Raised by a progress callback to stop a job."""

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
