"""The fields of a study's records, from the forms that users have them in."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..base.values import Value
from ..learning.model_file import Model
from ..scoring.area.scores import Thresholds
from ..scoring.clinical.scores import Scoring
from ..slides.readers import ListedScan, list_scans
from ..slides.readers.opening import scan_name
from ..slides.region_sources import as_regions
from ..slides.regions import Regions
from ..slides.scan import SceneChoice
from ..slides.slide import Slide
from ..tma.grid import Grid
from .files import File
from .records import Marker

FILES = ("region_model", "nucleus_model", "grader", "her2_model", "texture_model", "segmentation", "blank")
DRAWINGS = ("regions", "reference", "within")
Settings = TypeVar("Settings", bound=Value)


def chosen_scans(
    paths: Sequence[PathLike], scene: SceneChoice | None = None, has_drawings: bool = False
) -> list[ListedScan]:
    """Every scan of some files or folders, or one `scene` of each file. Drawings fit only one scan of a file."""
    scans = list_scans(*paths)
    if paths and not scans:
        raise IsostainError(f"The folder {Path(paths[0]).name} holds no slides. Check the path.")
    several = [scan for scan in scans if scan.scene is not None]
    if scene is None:
        if several and has_drawings:
            raise IsostainError(f"{several[0].path.name} holds several scans. Say which scene the drawings are of.")
        return scans
    chosen = []
    for scan in {scan.path: scan for scan in scans}.values():
        if scan.scene is None and scene in (0, "all") and not scan.problem:
            chosen.append(scan)
        else:  # a scene that the file lacks is refused when the slide is opened
            chosen.append(replace(scan, scene=scene, name=scan_name(scan.path, scene)))
    return chosen


def entry_fields(fields: Mapping[str, Any], slide: Callable[[], Slide]) -> dict[str, Any]:
    """A grid may be a saved one, and drawings any form of regions."""
    found = _with_files(fields)
    if isinstance(found.get("grid"), str | os.PathLike):
        found["grid"] = Grid.load(found["grid"]).on(slide())
    if isinstance(found.get("grid"), Grid) and not found["grid"].upright:
        found["grid"] = found["grid"].on(slide())
    for name in found.keys() & DRAWINGS:
        if not isinstance(found[name], Regions | Mapping | None):
            found[name] = as_regions(found[name], slide())
    return found


def marker_fields(fields: Mapping[str, Any], marker: Marker) -> dict[str, Any]:
    """Settings keep what makes them this marker's unless they name it, so that ER is not scored on Ki67's scale."""
    found = _with_files(fields)
    scoring = marker.cells or (Scoring(marker=marker.name) if marker.name else Scoring())
    scoring = Scoring(marker=scoring.marker, compartment=scoring.compartment, scale=scoring.scale)
    if found.get("cells") is not None:
        scoring = found["cells"] = _filled_from(scoring, found["cells"])
        if scoring.marker != (marker.cells or scoring).marker:  # the old marker's compartment and scale go with it
            scoring = found["cells"] = _filled_from(Scoring(), fields["cells"])
    for name, usual in (("thresholds", Thresholds(mode=marker.thresholds.mode)), ("grading", scoring.preset.grading)):
        if name in found:
            found[name] = _filled_from(usual, found[name])
    return found


def _filled_from(usual: Settings, given: object) -> Settings:
    """Settings, or a dict of them, with the usual value of each field that they leave out."""
    if isinstance(given, type(usual)):
        given = given.model_dump(exclude_unset=True)
    if not isinstance(given, Mapping):
        raise IsostainError(f"{given!r} is no {type(usual).__name__}. Give one, or a dict of its fields.")
    return usual.replace(**given)


def _with_files(fields: Mapping[str, Any]) -> dict[str, Any]:
    found = dict(fields)
    for name in found.keys() & FILES:
        if isinstance(found[name], Model):
            raise IsostainError(f"A study refers to its {name} by file. Save the model, and give its path.")
        if isinstance(found[name], str | os.PathLike):
            found[name] = given_file(name, found[name])
    return found


def given_file(field: str, path: PathLike) -> File:
    file = File.of(path)
    if file.missing:
        raise IsostainError(f"The {field} {path} was not found. Check the path.")
    return file
