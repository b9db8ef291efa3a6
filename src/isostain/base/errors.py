"""The errors that users see."""


class IsostainError(Exception):
    """A refusal. The message names the cause and the remedy."""


class Cancelled(IsostainError):
    """Raised by a progress callback to stop a job."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)
