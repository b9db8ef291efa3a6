"""A study that is ready to run, from any of the forms that users have one in."""

from pathlib import Path

from ..base.errors import IsostainError, Refusal
from ..base.files import PathLike
from ..scoring.presets import preset_for
from ..stains.stain_sets import stains_named
from .batches import missing_targets
from .fields import given_file
from .folders import read_folders, with_cases_from_names
from .model import Study
from .names import batch_key, check_marker_name, marker_as_spelt
from .records import Marker
from .sheet import sheet_and_problems


def as_study(
    source: Study | PathLike,
    target: str | None,
    marker: str | None = None,
    mpp: float | None = None,
    case_pattern: str | None = None,
    plane: int | None = None,
    icc: bool = False,
    blank: PathLike | None = None,
) -> tuple[Study, list[str]]:
    """A study from a sheet, a folder or a saved study, with its targets set; and all that stops it from running."""
    study, problems = _read(source)
    with Refusal() as refusal:
        if marker:
            study = _with_marker_filled_in(study, marker)
        for_all = {"mpp": mpp, "plane": plane, "icc": icc or None, "blank": blank and given_file("blank", blank)}
        if changes := {field: value for field, value in for_all.items() if value is not None}:
            study = study.replace(slides=[each.replace(**changes) for each in study.slides])
        if case_pattern:
            study = with_cases_from_names(study, case_pattern)
        study = _with_targets(study, target)
    problems += [refusal.message] if refusal.message else missing_targets(study)
    if not (problems or study.slides):
        problems.append("The study has no slides. Add some.")
    return study, problems


def is_study_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".json"


def _read(source: Study | PathLike) -> tuple[Study, list[str]]:
    if isinstance(source, Study):
        return source, []
    if Path(source).expanduser().is_dir():
        return read_folders(source), []
    if is_study_file(source):
        return Study.load(source), []
    return sheet_and_problems(source)


def _with_marker_filled_in(study: Study, typed: str) -> Study:
    """The study with a marker for the slides that have none. If all have one, it must be among them."""
    used = study.marker_names
    name = marker_as_spelt(typed, used)
    if "" not in used:
        if used and name not in used and not (preset_for(name) and preset_for(name) in map(preset_for, used)):
            raise IsostainError(f"The slides have the marker {', '.join(used)} already, not {typed}. Give only one.")
        return study
    slides = [each if each.marker else each.replace(marker=name) for each in study.slides]
    if name in used:
        return study.replace(slides=slides)
    chosen = {field: value for field, value in study.marker("") if value != getattr(Marker(), field)}
    if stains := stains_named(name):
        chosen["stains"] = stains
    others = [each for each in study.markers if each.name not in ("", name)]
    return study.replace(slides=slides, markers=[*others, Marker.named(name, **chosen)])


def renamed_marker(study: Study, typed: str) -> Study:
    """A study of one marker, or none, as one of another, with that marker's own analyses.

    Its batches, stains and target stay; its thresholds and models were the old marker's, and do not.
    """
    check_marker_name(typed)
    if len(study.marker_names) != 1:
        raise IsostainError("The slides have several markers. Change them slide by slide.")
    old = study.marker(study.marker_names[0])
    kept = {field: getattr(old, field) for field in ("stains", "method", "target", "fit", "tma", "exclude_blurred")}
    if stains := stains_named(typed):
        kept["stains"] = stains
    return study.replace(
        slides=[each.replace(marker=typed) for each in study.slides],
        markers=[Marker.named(typed, **kept)],
        batches=[each.replace(marker=typed) for each in study.batches if each.marker == old.name],
    )


def _with_targets(study: Study, target: str | None) -> Study:
    """A marker's only batch needs no choosing."""
    if target is not None:
        spelt = next((name for _, name in study.groups if batch_key(name) == batch_key(target)), target)
        return study.with_target(spelt)
    for marker in study.marker_names:
        batches = [name for each, name in study.groups if each == marker]
        if len(batches) == 1 and study.target_of(marker) is None:
            study = study.with_target(batches[0], marker)
    return study
