"""Bringing a study's scores up to date."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from ..base.errors import Refusal
from ..base.progress import report
from .analyses import check_analyses, wanted_analyses
from .analyses.area import AREA, AREA_BEFORE
from .batches import array_on
from .contents import AnyStudy, StudyContents
from .job import SlideJob
from .records import Batch
from .staleness import is_current, is_done


def with_grid(study: AnyStudy, name: str) -> AnyStudy:
    """The study with a slide's cores found, if its marker is on arrays and the user has drawn nothing else."""
    entry = study.entry(name)
    has_regions = entry.regions is not None and any(not each.excluded for each in entry.regions.items)
    if entry.grid or has_regions or entry.control or not study.marker(entry.marker).tma:
        return study
    return study.edit(name, grid=array_on(study.open(name)))


def score_slide(
    study: AnyStudy,
    name: str,
    kinds: Sequence[str] | None = None,
    folder: Path | None = None,
    results: dict[str, object] | None = None,
) -> AnyStudy:
    """Run those of a slide's analyses, or of `kinds`, that are not done. One that is refused records why.

    With a `folder`, objects such as nuclei are kept there, and an analysis whose objects are gone is run again.
    `results` is filled with what was worked out, by the name of its analysis.
    """
    with Refusal():  # the records below say why a slide cannot be opened
        study = with_grid(study, name)
    job = SlideJob(study, name, results={} if results is None else results)
    if kinds is None:
        kinds = [each.name for each in wanted_analyses(job.entry, job.marker)]
    records = []
    for kind in kinds:
        if is_done(study, name, kind) and not (folder and job.lacks_objects(kind)):
            continue
        with Refusal() as refusal:
            records.append(job.scores(kind, folder))
        earlier = study.record(name, kind)
        is_last_copy = job.entry.file.missing and earlier and not earlier.problem and is_current(study, earlier)
        if refusal.message and not is_last_copy:
            records.append(job.refusal(kind, refusal.message))
    return study.with_scores(records)


def score_study(
    study: AnyStudy, names: Iterable[str] | None, kinds: Sequence[str] | None = None, folder: Path | None = None
) -> AnyStudy:
    for marker in study.markers:
        check_analyses(marker)
    names = study.names if names is None else list(names)
    for done, name in enumerate(names):
        report("Scoring slides", done, len(names))
        study = score_slide(study, name, kinds, folder)
    report("Scoring slides", len(names), len(names))
    return study


def score_controls(study: AnyStudy) -> AnyStudy:
    """The study with LI and QS of the cores of its control TMAs, before and after normalisation."""
    for entry in study.slides:
        if entry.control and entry.grid:
            marker = study.marker(entry.marker)
            kinds = [each.name for each in (AREA, AREA_BEFORE) if each.is_wanted(entry, marker)]
            study = score_slide(study, entry.name, kinds)
    return study


def control_scores(study: StudyContents, batch: Batch) -> dict[str, pd.DataFrame] | None:
    """The scores of the control TMAs' cores, as `compare_scores` takes them, if all are current and of one method."""
    target = study.batch(study.marker(batch.marker).target, batch.marker)
    stages = {"target": (target, AREA), "before": (batch, AREA_BEFORE), "after": (batch, AREA)}
    records = {}
    for stage, (each, analysis) in stages.items():
        arrays = [entry for entry in study.profiled_slides(each) if entry.control and entry.grid]
        record = study.record(arrays[0].name, analysis.name) if arrays else None
        if record is None or record.problem or not is_current(study, record):
            return None
        records[stage] = record
    if len({record.method for record in records.values()}) > 1:
        return None
    return {stage: record.table for stage, record in records.items()}
