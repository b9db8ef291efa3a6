"""The records that a study is made of."""

import hashlib
import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from pydantic import Field

from .. import __version__
from ..base.errors import IsostainError
from ..base.values import Value
from ..focus.blur import FocusSettings
from ..scoring.area.scores import Thresholds
from ..scoring.clinical.scores import MARKERS, Scoring, marker_named
from ..scoring.her2.rules import Her2Settings
from ..scoring.nuclei.detectors import Detection
from ..scoring.nuclei.grading import Grading
from ..slides.regions import Regions
from ..stains.curves import Fit
from ..stains.fitting import ProfileSettings
from ..stains.profile import Profile
from ..stains.transform import Transform
from ..tma.grid import Grid

Kind = Literal["focus", "tissue", "area", "area before", "cells", "her2", "texture"]
PIECE, PIECES = 1 << 18, 64


class File(Value):
    """A file that a study refers to. The path is absolute in memory and relative in the saved study."""

    path: str
    fingerprint: str = ""

    @classmethod
    def of(cls, path: Any) -> Self:
        path = Path(path).expanduser().absolute()
        return cls(path=str(path), fingerprint=fingerprint(path))

    @property
    def missing(self) -> bool:
        return not (self.path and Path(self.path).exists())

    def refreshed(self) -> Self:
        """With today's fingerprint. A missing file keeps its last one, so that its results stay valid."""
        return self if self.missing else self.of(self.path)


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
        listing = sorted(
            (each.relative_to(path).as_posix(), each.stat().st_size) for each in path.rglob("*") if each.is_file()
        )
        return hashlib.sha256(repr(listing).encode()).hexdigest()[:24]
    summary = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(PIECE, size // PIECES)):
            file.seek(start)
            summary.update(file.read(PIECE))
    return summary.hexdigest()[:24]


Marks = tuple[tuple[float, float, str], ...]  # y, x and class


class Examples(Value):
    """What the user has marked on a slide to teach from. A region's name is its class."""

    nuclei: Marks = ()
    fields: Regions | None = None  # where every nucleus is marked
    grades: Marks = ()
    tissue: Regions | None = None
    her2: Regions | None = None


class Entry(Value):
    """A slide of a study, with what the user has drawn on it.

    `reference` outlines a piece of the reference block on a slide that holds other tissue too. `transform` serves a
    slide that is in no batch.
    """

    name: str
    file: File
    batch: str = ""
    marker: str = ""
    control: bool = False
    case: str = ""
    mpp: float | None = Field(None, gt=0)
    reference: Regions | None = None
    grid: Grid | None = None
    use_grid: bool = True  # False scores the drawn regions, or all the tissue, though there are cores
    regions: Regions | None = None
    transform: Transform | None = None
    segmentation: File | None = None  # nuclei from another tool, in place of our detector
    examples: Examples = Examples()
    drawn_on: str = ""  # the fingerprint of the file that the drawings were made on, if it has since been replaced

    def with_file(self, file: File) -> Self:
        """A rescan may lie elsewhere on the glass. Cores that nobody edited are found again; the rest need a look."""
        if self.file.fingerprint in ("", file.fingerprint):
            return self.replace(file=file)
        cores = self.grid.cores + self.grid.deleted if self.grid else ()
        edited = any(c.edited or c.excluded or c.case or c.tissue or c.label for c in cores)
        grid = self.grid if edited or not self.control else None
        drawn_on = (self.drawn_on or self.file.fingerprint) if grid or self.regions or self.reference else ""
        return self.replace(file=file, grid=grid, drawn_on="" if drawn_on == file.fingerprint else drawn_on)

    def check_drawings(self) -> None:
        if self.drawn_on:
            raise IsostainError(
                f"The file of {self.name} was replaced after its cores or regions were drawn. Correct them, or if they "
                "still fit, confirm that by locating the slide again."
            )

    @property
    def is_control(self) -> bool:
        return self.control or self.reference is not None

    @cached_property
    def exclusions(self) -> Regions | None:
        items = tuple(each for each in self.regions.items if each.excluded) if self.regions else ()
        return Regions(items=items) if items else None


class Marker(ProfileSettings):
    """How the slides of one marker are normalised and scored. An analysis that is None is not run."""

    name: str = ""
    target: str = ""
    fit: Fit = "auto"
    tma: bool = False  # find cores on every slide, not on the controls alone
    thresholds: Thresholds = Thresholds()
    focus: FocusSettings | None = FocusSettings()
    exclude_blurred: bool = False
    region_model: File | None = None
    region_network: dict[str, Any] | None = None  # what an ONNX file does not state: see `Network`
    region_classes: tuple[str, ...] = ()
    cells: Scoring | None = None
    detection: Detection = Detection()
    grading: Grading = Grading()
    nucleus_model: File | None = None
    grader: File | None = None
    her2: Her2Settings | None = None
    her2_model: File | None = None
    texture_model: File | None = None

    @classmethod
    def named(cls, name: str, **fields: Any) -> Self:
        """A marker with the analyses that its name calls for: cells for Ki67, ER, PR and p53; membranes for HER2."""
        usual: dict[str, Any] = {"her2": Her2Settings()} if (known := marker_named(name)) == "HER2" else {}
        if known in MARKERS:
            usual = {"cells": Scoring(marker=known), "thresholds": Thresholds(mode="nuclear")}
        return cls(name=name, **usual | fields)


class Batch(Value):
    """What was measured of one batch of one marker, with digests of what it was measured from."""

    marker: str = ""
    name: str
    correction: Literal["auto", "none", "colour", "fit"] = "auto"
    profile: Profile | None = None
    controls: bool = False  # the profile comes from sections of the reference block
    profiled_from: str = ""
    transform: Transform | None = None
    matched_from: str = ""
    problem: str = ""


class Scores(Value):
    """The table of one analysis of one slide. `saved` holds its objects, such as nuclei, where they are kept."""

    slide: str
    kind: Kind
    inputs: str
    version: str = __version__  # of the release that made them
    columns: dict[str, list[bool | int | float | str | None]] = Field(default_factory=dict)
    summary: dict[str, bool | int | float | str | None] = Field(default_factory=dict)
    saved: File | None = None
    found_from: str = ""  # a digest of what decided those objects, whatever their grades
    problem: str = ""

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns)


def same_name(name: str, column: str = "batch") -> str:
    """What counts in a name: lot A is Lot  a, and Ki-67 is ki67; but batches 1-11 and 11-1, or CD4+ and CD4, differ."""
    name = "".join(name.casefold().split())
    return name.replace("-", "") if column == "marker" else name


def plain_columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    """A table as JSON values, with None for no value."""
    return {
        str(name): [
            None if pd.isna(value) else getattr(value, "item", lambda value=value: value)() for value in column.tolist()
        ]
        for name, column in table.items()
    }


def with_paths(saved: Any, change: Any) -> Any:
    """A saved form with `change(path, fingerprint)` in place of each `File`'s path."""
    if isinstance(saved, dict):
        if saved.keys() == {"path", "fingerprint"} and isinstance(saved["path"], str):
            return saved | {"path": change(saved["path"], saved["fingerprint"]) if saved["path"] else ""}
        return {
            key: value if key in ("geometry", "columns") else with_paths(value, change) for key, value in saved.items()
        }
    return [with_paths(each, change) for each in saved] if isinstance(saved, list) else saved


def compact_json(saved: Any) -> str:
    return json.dumps(saved, ensure_ascii=False, separators=(",", ":")) + "\n"
