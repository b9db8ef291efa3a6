"""Writing files so that no failure leaves a partial one under its final name."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import IsostainError

PathLike = str | os.PathLike[str]
LONGEST_NAME = 255  # bytes, on all common file systems


def file_name(stem: str, suffix: str) -> str:
    """``stem + suffix``. A stem that would make the name too long is cut, and ends in a digest that keeps it unique."""
    if len(os.fsencode(stem + suffix)) <= LONGEST_NAME:
        return stem + suffix
    ending = f"~{hashlib.sha256(os.fsencode(stem)).hexdigest()[:8]}{suffix}"
    return _first_bytes(stem, LONGEST_NAME - len(os.fsencode(ending))) + ending


def _first_bytes(text: str, count: int) -> str:
    return os.fsencode(text)[:count].decode(errors="ignore")


def is_there(path: PathLike) -> bool:
    """Whether a file or folder exists. Unlike `Path.exists`, it says no to a name that no file could have."""
    return os.path.exists(path)  # noqa: PTH110


def check_output(path: PathLike, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that exists, unless asked to replace it, and any that would damage an input."""
    path = Path(path).expanduser()
    if any(len(os.fsencode(part)) > LONGEST_NAME for part in path.parts):
        raise IsostainError(f"The name {path.name[:40]}… is over the limit of {LONGEST_NAME} bytes. Shorten it.")
    final = path.resolve()
    for source in (each.resolve() for each in inputs):
        same = final.exists() and is_there(source) and final.samefile(source)
        if same or final.is_relative_to(source) or source.is_relative_to(final):
            raise IsostainError(f"Writing {path.name} would overwrite the input {source.name}. Choose another name.")
    if final.exists() and not overwrite:
        raise IsostainError(f"{path.name} already exists. Choose another name, or ask to overwrite it.")


@contextmanager
def staged(path: PathLike, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary name beside `path`, for a file or a folder, and rename it if the block succeeds."""
    path = Path(path).expanduser()
    check_output(path, overwrite, inputs)
    part = path.with_name(f".{_first_bytes(path.name, 80)}.{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield part
        check_output(path, overwrite)
        _replace(part, path)
    except OSError as error:
        raise IsostainError(
            f"Cannot write {path.name}: {error.strerror or error}. Check the folder and the free space."
        ) from error
    finally:
        _remove(part)


def write_text(path: PathLike, text: str, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Path:
    with staged(path, overwrite, inputs) as part:
        part.write_text(text, "utf-8", newline="")
    return Path(path).expanduser()


def read_text(path: PathLike) -> str:
    path = Path(path).expanduser()
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise IsostainError(f"Cannot read {path.name}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise IsostainError(f"{path.name} is not UTF-8 text. Check the file, or save it as UTF-8.") from error


def _replace(part: Path, path: Path) -> None:
    if not (part.is_dir() and path.is_dir()):
        part.replace(path)
        return
    old = path.rename(part.with_suffix(".old"))  # a folder cannot be replaced in one step
    try:
        part.rename(path)
    except OSError:
        old.rename(path)
        raise
    _remove(old)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink()


def remove_unfinished(folder: Path) -> None:
    """Remove what a killed process left under temporary names. Nothing else may be writing to the folder."""
    for part in folder.glob(".*.????????.part"):
        _remove(part)
