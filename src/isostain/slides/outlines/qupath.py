"""GeoJSON, as QuPath and we write it."""

import json
import re
from typing import Any

from ...base.errors import IsostainError
from ...base.sheets import fold
from ..geojson import UPRIGHT_KEY
from ..regions import Region
from .shapes import check_count, labelled_region, plain_text

CASE_KEYS = ("caseid", "case", "uniqueid", "patientid")
DETECTIONS = ("detection", "tile")


def geojson_regions(data: bytes, file_name: str) -> tuple[list[Region], bool]:
    """The annotations and TMA cores, and whether they are in a slide's upright pixels and not its stored ones.

    With nothing selected, QuPath exports every object. Cells are never regions, and other detections only if alone.
    """
    try:
        saved = json.loads(data)
    except json.JSONDecodeError as error:
        raise IsostainError(
            f"{file_name} is not valid JSON ({error.msg}, line {error.lineno}). Export the regions again."
        ) from None
    features = saved.get("features", [saved]) if isinstance(saved, dict) else saved
    if not isinstance(features, list) or not all(isinstance(each, dict) and "type" in each for each in features):
        raise IsostainError(f"{file_name} is not GeoJSON. Export the regions as GeoJSON again.")
    not_cells = [each for each in features if _object_type(each) != "cell"]
    if features and not not_cells:
        raise IsostainError(f"{file_name} holds only cells. Export the annotations or TMA cores that are to be scored.")
    chosen = [each for each in not_cells if _object_type(each) not in DETECTIONS] or not_cells
    check_count(len(chosen), file_name)
    regions = [_region(each, index) for index, each in enumerate(chosen) if _geometry(each)]
    hot_spots = {f"{region.name} hot spot" for region in regions}  # our own exports show these beside their regions
    is_upright = isinstance(saved, dict) and UPRIGHT_KEY in saved
    return [region for region in regions if region.name not in hot_spots], is_upright


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _geometry(feature: dict[str, Any]) -> Any:
    """A file may also list bare geometries."""
    return feature.get("geometry") if feature["type"] == "Feature" else feature.get("geometry", feature)


def _object_type(feature: dict[str, Any]) -> str:
    """Such as annotation, cell or tmacore. Older QuPaths wrote object_type, or an ID such as PathCellObject."""
    properties = _mapping(feature.get("properties"))
    if "nucleusGeometry" in feature:
        return "cell"
    stated = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return fold(str(stated)).removeprefix("path").removesuffix("object")


def _region(feature: dict[str, Any], index: int) -> Region:
    properties = _mapping(feature.get("properties"))
    details = _details(properties, _object_type(feature) == "tmacore", index)
    return labelled_region(
        _geometry(feature),
        properties.get("name"),
        _class_name(properties.get("classification")),
        details=details,
        problem="missing core" if properties.get("isMissing") is True else "",
    )


def _class_name(classification: Any) -> Any:
    if not isinstance(classification, dict):
        return classification
    if isinstance(names := classification.get("names"), list):
        return ": ".join(map(str, names))
    return classification.get("name")


def _details(properties: dict[str, Any], is_qupath_core: bool, index: int) -> dict[str, Any]:
    """A core's place, case and tissue. Our own cores are annotations, with their place among their measurements."""
    metadata = {
        fold(key): plain_text(str(value)) for key, value in _mapping(properties.get("metadata")).items() if value
    }
    case = next((metadata[key] for key in CASE_KEYS if metadata.get(key)), "")
    texts = {"case": case, "tissue": metadata.get("tissue", "")}
    place = [_mapping(properties.get("measurements")).get(key) for key in ("row", "column")]
    if all(isinstance(number, int | float) and 0 <= number < 1e6 for number in place):
        return {"row": int(place[0]), "column": int(place[1]), **texts}  # type: ignore[arg-type]
    if is_qupath_core:
        row, column = _place_from_name(str(properties.get("name"))) or (0, index)
        return {"row": row, "column": column, **texts}
    return {key: text for key, text in texts.items() if text}


def _place_from_name(name: str) -> tuple[int, int] | None:
    """QuPath names a core by the labels of its row and column, such as B-3."""
    labels = re.fullmatch(r"([A-Z]|[0-9]{1,4})-([A-Z]|[0-9]{1,4})", name)
    if labels is None:
        return None
    row, column = (int(label) - 1 if label.isdigit() else ord(label) - ord("A") for label in labels.groups())
    return row, column
