"""Writing objects as GeoJSON that QuPath imports."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import shapely
from shapely.geometry import mapping

from ..base.errors import IsostainError
from ..base.files import PathLike, staged
from .regions import Region, Regions

if TYPE_CHECKING:
    import pandas as pd

# This member says that the coordinates are those of a slide as we show it, upright and with square pixels.
UPRIGHT_KEY = "isostain"
GREY = (160, 160, 160)


class HasFeatures(Protocol):
    """A result with outlines: a grid, scores or nuclei."""

    def features(self) -> Iterable[dict[str, object]]: ...


def feature(
    geometry: shapely.Geometry,
    name: str | None = None,
    kind: str = "annotation",
    classification: tuple[str, tuple[int, int, int]] | None = None,
    values: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """One QuPath object. Numbers among `values` become its measurements, and text its metadata."""
    values = values or {}
    properties = {
        "objectType": kind,
        "name": name,
        "classification": classification and {"name": classification[0], "color": list(classification[1])},
        "measurements": {key: float(v) for key, v in values.items() if isinstance(v, Real) and math.isfinite(v)},
        "metadata": {key: value for key, value in values.items() if isinstance(value, str) and value},
    }
    return {
        "type": "Feature",
        "geometry": mapping(shapely.transform(geometry, lambda xy: xy.round(2))),
        "properties": {key: value for key, value in properties.items() if value},
    }


def write_geojson(
    result: HasFeatures | Regions | Sequence[HasFeatures | Regions],
    path: PathLike,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> Path:
    """Write a result's cores, regions or nuclei, with their scores, for QuPath's *Import objects from file*.

    Parameters
    ----------
    result : Grid, Regions, scores or nuclei, or a list of these
        A list, such as ``[scores, nuclei]``, goes into one file.
    path : path
        The file to write, such as ``cells.geojson``.
    overwrite : bool
        Replace an existing file.
    inputs : list of Path
        Files that must not be replaced, even so.

    Returns
    -------
    Path
        The file. Its coordinates are the slide's level-0 pixels.

    Examples
    --------
    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif")
    >>> iso.write_geojson([iso.score_nuclei(nuclei, "Ki67"), nuclei], "cells.geojson").name
    'cells.geojson'
    """
    results = list(result) if isinstance(result, Sequence) else [result]
    for each in results:
        if not (isinstance(each, Regions) or hasattr(each, "features")):
            raise IsostainError(f"A {type(each).__name__} has no outlines. Give a grid, regions, scores or nuclei.")
    slide = next((slide for each in results if (slide := getattr(each, "slide", None))), None)
    about = json.dumps({"pixels": "upright", **(slide.scan.as_note() if slide else {})})
    with staged(path, overwrite, inputs) as part, part.open("w", encoding="utf-8") as file:
        file.write(f'{{"type": "FeatureCollection", "{UPRIGHT_KEY}": {about}, "features": [')
        separator = "\n"
        for each in results:
            for found in region_features(each) if isinstance(each, Regions) else each.features():
                file.write(separator + json.dumps(found, ensure_ascii=False, allow_nan=False))
                separator = ",\n"
        file.write("\n]}\n")
    return Path(path).expanduser()


def region_features(regions: Regions) -> Iterator[dict[str, Any]]:
    """Each region as an annotation that carries its details. Those to use are cut to the limit, if there is one."""
    used = regions.rows_in(regions.image) if regions.within else [each for each in regions.items if not each.excluded]
    for region in [*used, *(each for each in regions.items if each.excluded)]:
        if not region.geometry.is_empty:
            yield feature(region.geometry, region.name, classification=_class_of(region), values=region.details)


def scored_features(rows: Iterable[Region], table: "pd.DataFrame") -> Iterator[dict[str, Any]]:
    """Each region as an annotation that carries its row of a table."""
    for region, values in zip(rows, table.drop(columns="region").to_dict("records"), strict=True):
        if not region.geometry.is_empty:
            yield feature(region.geometry, region.name, classification=_class_of(region), values=values)


def _class_of(region: Region) -> tuple[str, tuple[int, int, int]] | None:
    """An exclusion, or a missing or excluded core, is classed so, and stays unscored when it is read back."""
    if region.overrules:
        return region.name, GREY
    if region.excluded:
        return "Ignore*", GREY
    return (region.problem, GREY) if region.problem else None
