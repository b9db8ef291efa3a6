"""The fields of a study's records, from the forms that users have them in."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from ..base.errors import IsostainError
from ..learning.model_file import Model
from ..scoring.area.scores import Thresholds
from ..slides.region_sources import as_regions
from ..slides.regions import Regions
from ..slides.slide import Slide
from ..tma.grid import Grid
from .files import File
from .records import Marker

FILES = ("region_model", "nucleus_model", "grader", "her2_model", "texture_model", "segmentation")
DRAWINGS = ("regions", "reference", "within")


def entry_fields(fields: Mapping[str, Any], slide: Callable[[], Slide]) -> dict[str, Any]:
    """A grid may be a saved one, and drawings any form of regions."""
    found = _with_files(fields)
    if isinstance(found.get("grid"), str | os.PathLike):
        found["grid"] = Grid.load(found["grid"]).on(slide())
    for name in found.keys() & DRAWINGS:
        if not isinstance(found[name], Regions | Mapping | None):
            found[name] = as_regions(found[name], slide())
    return found


def marker_fields(fields: Mapping[str, Any], marker: Marker) -> dict[str, Any]:
    """Thresholds that name no mode keep the marker's, so that LI stays a share of the same thing."""
    found = _with_files(fields)
    given = found.get("thresholds")
    if isinstance(given, Mapping):
        given = Thresholds(**given)
    if isinstance(given, Thresholds) and "mode" not in given.model_fields_set:
        found["thresholds"] = given.replace(mode=marker.thresholds.mode)
    return found


def _with_files(fields: Mapping[str, Any]) -> dict[str, Any]:
    found = dict(fields)
    for name in found.keys() & FILES:
        if isinstance(found[name], Model):
            raise IsostainError(f"A study refers to its {name} by file. Save the model, and give its path.")
        if isinstance(found[name], str | os.PathLike):
            found[name] = File.of(found[name])
            if found[name].missing:
                raise IsostainError(f"The {name} {fields[name]} was not found. Check the path.")
    return found
