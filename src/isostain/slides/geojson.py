"""Writing objects as GeoJSON that QuPath imports."""

import json
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry import mapping

from ..base.errors import IsostainError
from ..base.files import PathLike, staged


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


def write_geojson(result: Any, path: PathLike, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Path:
    """Write a result's cores, regions or nuclei, with their scores, for QuPath's *Import objects from file*.

    A list of results, such as ``[scores, nuclei]``, goes into one file.
    """
    results = result if isinstance(result, list) else [result]
    for each in results:
        if not hasattr(each, "features"):
            raise IsostainError(f"A {type(each).__name__} has no outlines. Give a grid, regions, scores or nuclei.")
    with staged(path, overwrite, inputs) as part, part.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, each in enumerate(found for one in results for found in one.features()):
            file.write(",\n"[not index :] + json.dumps(each, ensure_ascii=False, allow_nan=False))
        file.write("\n]}\n")
    return Path(path).expanduser()


def scored_features(rows: Iterable[Any], table: Any) -> Iterable[dict[str, Any]]:
    """Each region as an annotation that carries its row of a table."""
    for region, values in zip(rows, table.drop(columns="region").to_dict("records"), strict=True):
        if not region.geometry.is_empty:
            yield feature(region.geometry, region.name, classification=problem_class(region), values=values)


def problem_class(region: Any) -> tuple[str, tuple[int, int, int]] | None:
    """A missing or excluded core is classed so, and stays unscored when it is read back."""
    return (region.problem, (160, 160, 160)) if region.problem else None
