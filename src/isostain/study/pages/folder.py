"""The folder of pages: their file names, and which files in it are ours to replace."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ...base.errors import IsostainError
from ...base.files import is_there, write_text
from ...base.values import digest

INDEX = "index.html"
LONGEST_STEM = 60


def opening_of(name: str) -> str:
    """How a page starts. It names its own file, so that a copy which somebody keeps beside it is left alone."""
    return f"<!doctype html>\n<!-- {name}: a case page of napari-isostain, which replaces or removes it -->\n"


def is_our_page(path: Path) -> bool:
    opening = opening_of(path.name).encode(errors="replace")
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(len(opening)) == opening
    return False


def our_pages(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.html") if is_our_page(path)]


def remove_pages(folder: Path, kept: Collection[str] = ()) -> None:
    """Remove our pages, but for those whose names are `kept`."""
    for path in our_pages(folder):
        if path.name not in kept:
            path.unlink()


def check_folder(folder: Path) -> None:
    """Refuse a folder in which the index would replace somebody's file."""
    if is_there(folder) and not folder.is_dir():
        raise IsostainError(f"The case pages need a folder, and {folder.name} is a file. Move it, or write elsewhere.")
    if _is_somebodys(folder / INDEX):
        raise IsostainError(
            f"The folder {folder.name} has an {INDEX} that is no case page. Move it, or write elsewhere."
        )


def _is_somebodys(path: Path) -> bool:
    return (is_there(path) or path.is_symlink()) and not is_our_page(path)


def page_names(folder: Path, titles: Iterable[tuple[str, str]]) -> list[str]:
    """A file name for each kind and name that is safe on any system, and is no other file's in any letter case."""
    taken = {path.name.lower() for path in folder.glob("*") if _is_somebodys(path)}
    names = []
    for kind, title in titles:
        plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", plain).strip("-")[:LONGEST_STEM]
        name = f"{kind}-{stem}.html"
        attempt = 0
        while not stem or name.lower() in taken:
            stem = stem or "x"
            name = f"{kind}-{stem}-{digest(title, attempt)[:6]}.html"
            attempt += 1
        taken.add(name.lower())
        names.append(name)
    return names


def write_page(path: Path, html: str) -> None:
    """A page that is as it should be is not touched."""
    text = opening_of(path.name) + html
    if not (path.is_file() and path.read_bytes() == text.encode()):
        write_text(path, text, overwrite=is_our_page(path))
