"""Whether a stored result still holds: what it depends on, and which methods made it."""

from .analyses import analysis_named, is_registered, narrowing_analyses
from .contents import StudyContents
from .files import digest_of
from .records import STAIN_METHOD, Entry, Scores


def inputs_of(study: StudyContents, entry: Entry, kind: str) -> str:
    """A digest of all that an analysis of a slide depends on. Scores with another are stale."""
    own = analysis_named(kind).inputs(study, entry)
    return digest_of([*_slide_inputs(study, entry, kind), *own, *entry.corrections.get(kind, ())])


def found_from(study: StudyContents, entry: Entry, kind: str) -> str:
    """A digest of what decides an analysis's objects. While it holds, they are only graded and counted again."""
    own = analysis_named(kind).object_inputs(study, entry)
    return "" if own is None else digest_of([*_slide_inputs(study, entry, kind), *own])


def _slide_inputs(study: StudyContents, entry: Entry, kind: str) -> list[object]:
    """What decides the pixels and the regions that an analysis gets."""
    analysis = analysis_named(kind)
    marker = study.marker(entry.marker)
    parts: list[object] = [kind, entry.pixels_id, entry.mpp, entry.control]
    parts += [entry.grid if entry.use_grid else None, entry.regions, entry.within, entry.reference]
    if analysis.needs_normalising:
        parts.append(entry.profile)
        if entry.batch:
            parts.append(study.match_inputs(study.batch(entry.batch, entry.marker)))
        else:
            parts += [entry.transform, marker.stains, marker.method]
    for other in narrowing_analyses(analysis, marker):
        parts += [other.narrowing(marker), *other.inputs(study, entry)]
    return parts


def method_of(study: StudyContents, entry: Entry, kind: str) -> str:
    """Today's versions of the methods behind an analysis: that of the stains, its own, and any that narrow it."""
    analysis = analysis_named(kind)
    others = narrowing_analyses(analysis, study.marker(entry.marker))
    return ".".join(map(str, [STAIN_METHOD, analysis.method, *(each.method for each in others)]))


def is_current(study: StudyContents, scores: Scores) -> bool:
    """Whether a result was made from today's slide, drawings and settings, by whichever method."""
    return is_registered(scores.kind) and scores.inputs == inputs_of(study, study.entry(scores.slide), scores.kind)


def is_older(study: StudyContents, scores: Scores) -> bool:
    """Whether a result was made by another method than today's."""
    return scores.method != method_of(study, study.entry(scores.slide), scores.kind)


def is_done(study: StudyContents, name: str, kind: str) -> bool:
    """Whether scoring again would give the stored result. One that was refused is worth another try."""
    scores = study.record(name, kind)
    return scores is not None and not scores.problem and is_current(study, scores) and not is_older(study, scores)
