"""The files that a study refers to."""

import hashlib
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from ..base.errors import IsostainError
from ..base.files import PathLike, is_there
from ..base.values import Value, digest

PIECE_BYTES = 1 << 18
PIECES = 64


class File(Value):
    """A file that a study refers to. The path is absolute in memory and relative in the saved study.

    Attributes
    ----------
    path : str
        Where the file is.
    fingerprint : str
        It changes when the file does, so that stored scores are known to be stale.

    Examples
    --------
    >>> iso.File.of("Ki67/case-02_a.ome.tif").missing
    False
    """

    path: str
    fingerprint: str = ""

    @classmethod
    def of(cls, path: PathLike) -> Self:
        """The record of the file at a path."""
        path = Path(path).expanduser().absolute()
        if str(path) != str(path).encode(errors="replace").decode():
            shown = path.name.encode(errors="replace").decode()
            raise IsostainError(f"The path of {shown} is not UTF-8 text. Rename the file or its folder.")
        return cls(path=str(path), fingerprint=fingerprint(path))

    @property
    def missing(self) -> bool:
        """Whether the file is no longer at its path."""
        return not is_there(self.path)

    def refreshed(self) -> Self:
        """With today's fingerprint. A missing file keeps its last one, so that its results stay valid."""
        return self if self.missing else self.of(self.path)


def model_path(file: File | None) -> str | None:
    """The path of a model that a study uses, if it uses one."""
    if file is None:
        return None
    if file.missing:
        raise IsostainError("A model of this study is missing. Put the study's .files folder beside it again.")
    return file.path


def digest_of(parts: Iterable[object]) -> str:
    """A digest of settings and files. A file counts by its content, so that moving it changes nothing."""
    plain: list[object] = []
    for part in parts:
        if isinstance(part, File):
            plain.append(part.fingerprint)
        elif isinstance(part, Value):
            plain.append(part.token)
        else:
            plain.append(part)
    return digest(plain)


def fingerprint(path: Path) -> str:
    """A digest of a file's size and 16 MB spread over it, or of a folder's listing. Copying does not change it."""
    try:
        status = path.stat()
        return _fingerprint(path, status.st_size, status.st_mtime_ns, status.st_ino)
    except OSError:
        return ""


@lru_cache(maxsize=4096)
def _fingerprint(path: Path, size: int, *_: int) -> str:
    if path.is_dir():
        files = (each for each in path.rglob("*") if each.is_file())
        listing = sorted((each.relative_to(path).as_posix(), each.stat().st_size) for each in files)
        return hashlib.sha256(repr(listing).encode()).hexdigest()[:24]
    summary = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(PIECE_BYTES, size // PIECES)):
            file.seek(start)
            summary.update(file.read(PIECE_BYTES))
    return summary.hexdigest()[:24]


def with_paths(saved: Any, change: Callable[[str, str], str]) -> Any:
    """Saved JSON with ``change(path, fingerprint)`` in place of each `File`'s path."""
    if isinstance(saved, list):
        return [with_paths(each, change) for each in saved]
    if not isinstance(saved, dict):
        return saved
    if saved.keys() == {"path", "fingerprint"} and isinstance(saved["path"], str):
        return saved | {"path": change(saved["path"], saved["fingerprint"])} if saved["path"] else saved
    long_lists = ("geometry", "columns")  # they hold no file
    return {key: value if key in long_lists else with_paths(value, change) for key, value in saved.items()}
