"""A slide's pictures in one file, from which each case's page takes its own."""

import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

from ...base.errors import IsostainError
from ...base.files import staged
from ...base.values import Value, digest
from ...plots.lettering import LegendEntry

UNREADABLE = (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile, IsostainError)


class FieldPictures(Value):
    """A field at full resolution. Pictures are JPEG in base 64, and `outlined` is empty if nothing was counted."""

    caption: str
    plain: str
    outlined: str


class CasePictures(Value):
    """What one slide shows of one case."""

    case: str
    overview: str
    is_blank: bool
    is_hatched: bool  # something was left out
    fields: tuple[FieldPictures, ...]
    legend: tuple[LegendEntry, ...]
    hot_spot: float | None  # percent
    excluded: str  # the size of the drawn exclusions, with its unit
    corrections: dict[str, int]  # how many cells were regraded, added and so on


def save_pictures(path: Path, cases: Iterable[CasePictures], made_from: str) -> None:
    """Only one case is in memory at a time, and the same pictures give the same bytes."""
    with staged(path, overwrite=True) as part, zipfile.ZipFile(part, "w") as archive:
        for pictures in cases:
            archive.writestr(zipfile.ZipInfo(digest(pictures.case)), pictures.model_dump_json())
        archive.comment = made_from.encode()


def holds_pictures(path: Path, made_from: str) -> bool:
    """Whether a file has the pictures that were made from these inputs."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == made_from.encode()
    except UNREADABLE:
        return False


def load_pictures(path: Path, case: str, made_from: str) -> CasePictures | None:
    """None if the file is missing, damaged or stale. It is only a cache, and is made again by the next run."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.comment != made_from.encode():
                return None
            return CasePictures(**json.loads(archive.read(digest(case))))
    except UNREADABLE:
        return None
