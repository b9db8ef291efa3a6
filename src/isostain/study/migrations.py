"""The steps from each format version of a study, and of a run's results, to the next."""

from ..base.values import Migration
from ..scoring.presets import preset_for
from .version_1 import UNEDITED_MARKER, Json, unedited_marker

FIRST_METHOD = 1


def _study_from_version_1(saved: Json) -> Json:
    batches = [batch | {"method": FIRST_METHOD} for batch in saved.get("batches", [])]
    markers = {marker["name"]: marker for marker in saved["markers"]}
    for slide in saved["slides"]:
        markers.setdefault(slide["marker"], unedited_marker(slide["marker"]))
    slides = [slide | {"upright": False} for slide in saved["slides"]]  # see upright.py, which needs their files
    updated = [_with_preset_grading(_with_network(each)) for each in markers.values()]
    changed = {"slides": slides, "batches": batches, "markers": updated}
    return _scores_from_version_1(saved) | changed


def _with_network(marker: Json) -> Json:
    """The rings were the default detector, so a marker that has them gets today's default."""
    if marker["detection"]["method"] != "rings":
        return marker
    return marker | {"detection": marker["detection"] | {"method": "network"}}


def _with_preset_grading(marker: Json) -> Json:
    """All markers shared one grading. PD-L1 now counts faint and partial membranes, unless the user set the cuts."""
    preset = preset_for(marker["cells"]["marker"]) if marker["cells"] else None
    if preset is None:
        return marker
    chosen = {} if marker["grading"] == UNEDITED_MARKER["grading"] else marker["grading"]
    return marker | {"grading": preset.grading.model_dump() | chosen}


def _results_from_version_1(saved: Json) -> Json:
    return _scores_from_version_1(saved) | {"grid": saved["grid"] and saved["grid"] | {"upright": False}}


def _scores_from_version_1(saved: Json) -> Json:
    return saved | {"scores": [scores | {"method": str(FIRST_METHOD)} for scores in saved.get("scores", [])]}


STUDY_MIGRATIONS: dict[int, Migration] = {1: _study_from_version_1}
RESULTS_MIGRATIONS: dict[int, Migration] = {1: _results_from_version_1}
