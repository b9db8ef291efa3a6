"""Which results of a study of format version 1 were current. This reads the study's JSON, never today's classes."""

from typing import Any

from pydantic_core import to_json

from ..base.sheets import fold
from ..base.values import digest

Json = dict[str, Any]
# For each kind of digest, the places of the batches or scores in which it is current.
CurrentDigests = dict[str, list[int]]

UNEDITED_MARKER: Json = {
    "stains": "H-DAB",
    "method": "macenko",
    "name": "",
    "target": "",
    "fit": "auto",
    "tma": False,
    "thresholds": {
        "mode": "tissue",
        "dab": 0.2,
        "factor": 1.0,
        "haematoxylin": 0.15,
        "tissue": 0.015,
        "least_tissue": 10.0,
    },
    "focus": {"method": "edge", "quick": False, "tolerance": 1.8, "most_blurred": 10.0},
    "exclude_blurred": False,
    "region_model": None,
    "region_network": None,
    "region_classes": [],
    "cells": None,
    "detection": {"method": "rings", "diameter": 8.0, "sensitivity": 1.0, "nuclear_dab": True},
    "grading": {"weak": 0.2, "moderate": 0.4, "strong": 0.6},
    "nucleus_model": None,
    "grader": None,
    "her2": None,
    "her2_model": None,
    "texture_model": None,
}
UNEDITED_SCORING = {"marker": "Ki67", "classes": [], "least_cells": 100, "ki67_cutoff": None, "hot_spot_cells": 500}
UNEDITED_HER2 = {
    "variant": "breast",
    "biopsy": False,
    "faint": 0.02,
    "moderate": 0.18,
    "intense": 0.4,
    "sensitivity": 1.5,
    "least_cells": 100,
}
NAMED_MARKERS = {
    "ki67": "Ki67",
    "mib1": "Ki67",
    "er": "ER",
    "pr": "PR",
    "pgr": "PR",
    "p53": "p53",
    "tp53": "p53",
    "her2": "HER2",
    "her2neu": "HER2",
    "erbb2": "HER2",
}
SETTINGS = {
    "focus": ["focus"],
    "tissue": ["region_model", "region_network"],
    "area": ["thresholds"],
    "area before": ["thresholds"],
    "cells": ["cells", "detection", "grading", "nucleus_model", "grader"],
    "her2": ["her2", "her2_model"],
    "texture": ["texture_model"],
}
CLASS_NAMES = {
    "focus": "FocusSettings",
    "thresholds": "Thresholds",
    "cells": "Scoring",
    "detection": "Detection",
    "grading": "Grading",
    "her2": "Her2Settings",
    "grid": "Grid",
    "regions": "Regions",
    "reference": "Regions",
    "transform": "Transform",
}


def current_in_version_1(saved: Json) -> CurrentDigests:
    """Version 1 did not list its current results, so their digests are worked out as that version did."""
    current: CurrentDigests = {"profiled_from": [], "matched_from": [], "inputs": [], "found_from": []}
    try:
        study = _Version1(saved)
        for index, record in [*enumerate(saved["batches"]), *enumerate(saved["scores"])]:
            for field, value in study.digests(record).items():
                if record.get(field) == value:
                    current[field].append(index)
    except (AttributeError, KeyError, TypeError):  # reading the study itself says what is damaged
        return {}
    return current


def _part(record: Json, field: str) -> object:
    """A field as it entered a digest."""
    value = record[field]
    if field == "grid" and value:
        value = {key: each for key, each in value.items() if key != "scan"}
    if isinstance(value, list):
        return tuple(value)
    if isinstance(value, dict) and field in CLASS_NAMES:
        return digest(CLASS_NAMES[field], to_json(value).decode())
    if isinstance(value, dict) and "fingerprint" in value:
        return value["fingerprint"]
    return value


class _Version1:
    def __init__(self, saved: Json) -> None:
        self.slides = {each["name"]: each for each in saved["slides"]}
        self.markers = {each["name"]: each for each in saved["markers"]}
        self.corrections = {(each["marker"], each["name"]): each["correction"] for each in saved["batches"]}
        groups: dict[tuple[str, str], list[Json]] = {}
        for slide in saved["slides"]:
            if slide["batch"]:
                groups.setdefault((slide["marker"], slide["batch"]), []).append(slide)
        self.profiled = {key: list(filter(_is_control, slides)) or slides for key, slides in groups.items()}
        self.profile_inputs = {key: self._profile_inputs(*key) for key in groups}

    def marker(self, name: str) -> Json:
        return self.markers.get(name) or unedited_marker(name)

    def digests(self, record: Json) -> dict[str, str]:
        if "kind" not in record:
            key = record["marker"], record["name"]
            if key not in self.profiled:
                return {}
            return {"profiled_from": self.profile_inputs[key], "matched_from": self._match_inputs(*key)}
        if record["slide"] not in self.slides:
            return {}
        slide = self.slides[record["slide"]]
        marker = self.marker(slide["marker"])
        ungraded = marker | {"cells": None, "grading": UNEDITED_MARKER["grading"], "grader": None}
        return {
            "inputs": self._score_inputs(slide, marker, record["kind"]),
            "found_from": self._score_inputs(slide, ungraded, "cells"),
        }

    def _profile_inputs(self, marker_name: str, batch: str) -> str:
        slides = []
        for slide in self.profiled[marker_name, batch]:
            excluded = [each for each in (slide["regions"] or {}).get("items", []) if each["excluded"]]
            exclusions = _part({"regions": {"items": excluded, "within": None}}, "regions") if excluded else None
            cores = slide["control"] and slide["grid"]
            if cores:
                used = [core for core in cores["cores"] if not (core["missing"] or core["excluded"])]
                cores = [(core["y"], core["x"], core["radius"]) for core in used]
            parts = _part(slide, "file"), _is_control(slide), slide["mpp"], _part(slide, "reference"), exclusions
            slides.append((*parts, cores))
        marker = self.marker(marker_name)
        return digest(slides, marker["stains"], marker["method"], marker["exclude_blurred"] and _part(marker, "focus"))

    def _match_inputs(self, marker_name: str, batch: str) -> str:
        marker = self.marker(marker_name)
        if (marker_name, marker["target"]) not in self.profiled:
            return ""
        profiles = self.profile_inputs[marker_name, batch], self.profile_inputs[marker_name, marker["target"]]
        correction = self.corrections.get((marker_name, batch), "auto")
        return digest(*profiles, batch == marker["target"], marker["fit"], correction)

    def _score_inputs(self, slide: Json, marker: Json, kind: str) -> str:
        parts = [_part(slide, "file"), slide["mpp"], _part(slide, "grid") if slide["use_grid"] else None]
        parts += [_part(slide, "regions"), _part(slide, "reference"), slide["control"]]
        if kind != "focus" and slide["batch"]:
            parts.append(self._match_inputs(slide["marker"], slide["batch"]))
        elif kind != "focus":
            parts.append(_part(slide, "transform"))
        target = slide["marker"], marker["target"]
        has_reference = slide["batch"] and target in self.profiled and self.profiled[target][0] is not slide
        if has_reference and (kind == "focus" or marker["exclude_blurred"]):
            parts.append(self.profile_inputs[target])
        parts += [_part(marker, field) for field in _settings_of(kind, marker)]
        if kind == "cells":
            parts.append(_part(slide, "segmentation"))
        return digest(kind, parts)


def _settings_of(kind: str, marker: Json) -> list[str]:
    fields = list(SETTINGS[kind])
    if kind in ("focus", "tissue"):
        return fields
    fields.append("exclude_blurred")
    if marker["exclude_blurred"]:
        fields.append("focus")
    fields.append("region_classes")
    if marker["region_classes"]:
        fields += SETTINGS["tissue"]
    return fields


def _is_control(slide: Json) -> bool:
    return slide["control"] or slide["reference"] is not None


def unedited_marker(name: str) -> Json:
    """A marker that nobody had edited was not saved. These are the settings that it had."""
    known = NAMED_MARKERS.get(fold(name.partition("(")[0]))
    marker: Json = UNEDITED_MARKER | {"name": name}
    if known == "HER2":
        return marker | {"her2": UNEDITED_HER2}
    if known:
        thresholds = marker["thresholds"] | {"mode": "nuclear"}
        return marker | {"cells": UNEDITED_SCORING | {"marker": known}, "thresholds": thresholds}
    return marker
