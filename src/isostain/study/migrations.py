"""The steps from each format version of a study, and of a run's results, to the next."""

from ..base.values import Migration
from .version_1 import Json, unedited_marker

FIRST_METHOD = 1


def _study_from_version_1(saved: Json) -> Json:
    batches = [batch | {"method": FIRST_METHOD} for batch in saved.get("batches", [])]
    markers = {marker["name"]: marker for marker in saved["markers"]}
    for slide in saved["slides"]:
        markers.setdefault(slide["marker"], unedited_marker(slide["marker"]))
    slides = [slide | {"upright": False} for slide in saved["slides"]]  # see upright.py, which needs their files
    changed = {"slides": slides, "batches": batches, "markers": [_with_network(each) for each in markers.values()]}
    return _scores_from_version_1(saved) | changed


def _with_network(marker: Json) -> Json:
    """The rings were the default detector, so a marker that has them gets today's default."""
    if marker["detection"]["method"] != "rings":
        return marker
    return marker | {"detection": marker["detection"] | {"method": "network"}}


def _results_from_version_1(saved: Json) -> Json:
    return _scores_from_version_1(saved) | {"grid": saved["grid"] and saved["grid"] | {"upright": False}}


def _scores_from_version_1(saved: Json) -> Json:
    return saved | {"scores": [scores | {"method": str(FIRST_METHOD)} for scores in saved.get("scores", [])]}


STUDY_MIGRATIONS: dict[int, Migration] = {1: _study_from_version_1}
RESULTS_MIGRATIONS: dict[int, Migration] = {1: _results_from_version_1}
