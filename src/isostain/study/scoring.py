"""Bringing a study's scores up to date."""

from collections.abc import Iterable

import pandas as pd

from ..base.errors import Refusal
from ..base.progress import report
from .batches import array_on
from .job import SlideJob
from .model import Study
from .records import Batch, Kind, Scores
from .staleness import inputs_of, is_current, wanted_kinds


def with_grid(study: Study, name: str) -> Study:
    """The study with a slide's cores found, if its marker is on arrays and the user has drawn nothing else."""
    entry = study.entry(name)
    drawn = entry.grid or (entry.regions and any(not each.excluded for each in entry.regions.items))
    if drawn or not study.marker(entry.marker).tma or entry.control:
        return study
    return study.edit(name, grid=array_on(study.open(name)))


def pending(study: Study, name: str, known: Iterable[Scores]) -> list[Kind]:
    """The analyses of a slide that have no current scores among `known`. One that failed is tried again."""
    done = {each.kind for each in known if each.slide == name and not each.problem and is_current(study, each)}
    return [kind for kind in wanted_kinds(study, study.entry(name)) if kind not in done]


def score_slide(study: Study, name: str) -> Study:
    """A slide that cannot be scored gets records that say why."""
    with Refusal() as refusal:
        study = with_grid(study, name)
        job = SlideJob(study, name)
        return study.with_scores([job.scores(kind) for kind in pending(study, name, study.scores)])
    entry = study.entry(name)
    return study.with_scores(
        Scores(slide=name, kind=kind, inputs=inputs_of(study, entry, kind), problem=refusal.message)
        for kind in pending(study, name, study.scores)
    )


def score_study(study: Study, names: Iterable[str] | None) -> Study:
    names = [each.name for each in study.slides] if names is None else list(names)
    for done, name in enumerate(names):
        report("Scoring slides", done, len(names))
        study = score_slide(study, name)
    report("Scoring slides", len(names), len(names))
    return study


def score_controls(study: Study) -> Study:
    """The study with LI and QS of the cores of its control TMAs, before and after normalisation."""
    for entry in study.slides:
        if entry.control and entry.grid:
            job = SlideJob(study, entry.name)
            with Refusal():
                kinds = [kind for kind in pending(study, entry.name, study.scores) if kind.startswith("area")]
                study = study.with_scores([job.scores(kind) for kind in kinds])
    return study


def control_scores(study: Study, batch: Batch) -> dict[str, pd.DataFrame] | None:
    """The scores of the control TMAs' cores, as `compare_scores` takes them, if they are all current."""
    target, tables = study.batch(study.marker(batch.marker).target, batch.marker), {}
    for stage, each, kind in (("target", target, "area"), ("before", batch, "area before"), ("after", batch, "area")):
        name = next((entry.name for entry in study.profiled_slides(each) if entry.control and entry.grid), None)
        found = [
            s for s in study.scores if (s.slide, s.kind) == (name, kind) and not s.problem and is_current(study, s)
        ]
        if not found:
            return None
        tables[stage] = found[0].table
    return tables
