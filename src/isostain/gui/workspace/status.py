"""How far a study has come in each step."""

from typing import Literal, NamedTuple

from ...study.analyses import wanted_analyses
from ...study.model import Study
from ...study.staleness import is_current, is_older

State = Literal["done", "stale", "to do", "optional"]


class StepStatus(NamedTuple):
    state: State
    advice: str  # what to do in the step, or what has been done


def status_of(study: Study, exported: Study | None) -> dict[str, StepStatus]:
    """The status of each step, by its name. `exported` is the study as it was last exported."""
    score = _score(study)
    return {
        "Slides": _slides(study),
        "Batches": _batches(study),
        "Regions": _regions(study),
        "Score": score,
        "Review": _review(study, exported),
        "Export": _export(study, exported, score.state == "done"),
    }


def unscored_slides(study: Study) -> tuple[list[str], list[str]]:
    """The slides that lack a score, and those with a score that is stale or of an older method."""
    lacking = []
    stale = []
    for entry in study.slides:
        analyses = [each for each in wanted_analyses(entry, study.marker(entry.marker)) if each.tabled]
        records = [study.record(entry.name, each.name) for each in analyses]
        if any(each and (not is_current(study, each) or is_older(study, each)) for each in records):
            stale.append(entry.name)
        elif None in records:
            lacking.append(entry.name)
    return lacking, stale


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _slides(study: Study) -> StepStatus:
    if not study.slides:
        return StepStatus("to do", "Drop a folder, a sheet or a saved study here.")
    if study.marker_names == [""] and not study.scores:
        return StepStatus("to do", "Choose the marker.")
    return StepStatus("done", f"{counted(len(study.slides), 'slide')}.")


def _batches(study: Study) -> StepStatus:
    if not study.groups:
        return StepStatus("optional", "With no batches, each slide is measured on its own.")
    states = {study.state(study.batch(name, marker)) for marker, name in study.groups}
    if states == {"fitted"}:
        return StepStatus("done", "The batches are matched to their target.")
    if states <= {"fitted", "not fitted"}:
        return StepStatus("to do", "Choose the target batch, and click Normalise batches.")
    return StepStatus("stale", "A batch has changed or could not be fitted. See its state in Batches.")


def _regions(study: Study) -> StepStatus:
    drawn = sum(bool(each.regions or each.grid) for each in study.slides)
    if not drawn:
        return StepStatus("optional", "With nothing drawn, all the tissue is scored.")
    return StepStatus("done", f"{counted(drawn, 'slide')} with regions, exclusions or cores.")


def _score(study: Study) -> StepStatus:
    lacking, stale = unscored_slides(study)
    if stale:
        return StepStatus("stale", f"Score again: {counted(len(stale), 'slide')} with stale scores.")
    if lacking or not study.slides:
        return StepStatus("to do", f"Score {counted(len(lacking), 'slide')}.")
    return StepStatus("done", "Every slide is scored.")


def _review(study: Study, exported: Study | None) -> StepStatus:
    cases = set()
    for entry in study.slides:
        if not entry.control:
            cores = [core.case or entry.case for core in entry.grid.cores] if entry.grid and entry.use_grid else []
            own = set(filter(None, [*cores] or [entry.case]))
            cases |= {(entry.marker, case, "") for case in own} or {(entry.marker, "", entry.name)}
    left = len(cases - {(each.marker, each.case, each.slide) for each in study.reviews})
    if left or not cases:
        return StepStatus("optional" if exported else "to do", f"Check {counted(left, 'case')}.")
    return StepStatus("done", "Every case is accepted or overruled.")


def _export(study: Study, exported: Study | None, is_scored: bool) -> StepStatus:
    if exported is None:
        return StepStatus("to do", "Write the results.")
    if is_scored and (exported.scores, exported.reviews) == (study.scores, study.reviews):
        return StepStatus("done", "The export is up to date.")
    return StepStatus("stale", "Export again: the study has changed.")
