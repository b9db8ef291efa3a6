"""Profiling a study's batches and matching them to their target."""

from typing import Any

from ..base.errors import IsostainError, Refusal
from ..base.progress import report
from ..focus.blur import measure_focus
from ..slides.region_sources import combine_regions
from ..slides.regions import Regions
from ..slides.slide import Slide
from ..stains.comparison import Comparison, compare
from ..stains.fitting import profile_of
from ..stains.matching import match
from ..stains.qc import BatchQC
from ..stains.sampling import Sample, sample_tissue
from ..tma.dearray import find_cores
from ..tma.grid import Grid
from .model import Study
from .records import Batch, Entry

FEWEST_CORES = 6  # fewer round pieces are more likely a few biopsies than an array
MOST_PROFILED = 32  # slides of a batch without controls, evenly spread
_blurred: dict[tuple[Any, ...], Regions] = {}  # QC and the report sample the slides that were profiled again


def array_on(slide: Slide) -> Grid | None:
    """The slide's cores, if it is a tissue microarray."""
    with Refusal():
        grid = find_cores(slide)
        if sum(not core.missing for core in grid.cores) >= FEWEST_CORES:
            return grid
    return None


def fit_batches(study: Study) -> Study:
    for marker in dict.fromkeys(marker for marker, _ in study.groups):
        if (marker, study.marker(marker).target) not in study.groups:
            raise IsostainError(f"There is no target batch{f' for {marker}' if marker else ''}. Choose one.")
    for done, (marker, name) in enumerate(study.groups):
        report("Profiling batches", done, len(study.groups))
        batch = study.batch(name, marker)
        if batch.profile is None or batch.profiled_from != study.profile_inputs(batch):
            study = _profiled(study, batch)
    report("Profiling batches", len(study.groups), len(study.groups))
    for marker, name in study.groups:
        batch = study.batch(name, marker)
        if batch.transform is None or batch.matched_from != study.match_inputs(batch):
            study = study.with_batch(_matched(study, batch).replace(matched_from=study.match_inputs(batch)))
    return study


def _profiled(study: Study, batch: Batch) -> Study:
    profile = None
    with Refusal() as refusal:
        for entry in study.profiled_slides(batch):
            if entry.control and not (entry.reference or entry.grid):
                study = study.edit(entry.name, grid=array_on(study.open(entry.name)))
        profile = profile_of(sample_batch(study, batch), study.marker(batch.marker).method)
    controls = study.profiled_slides(batch)[0].is_control
    found = batch.replace(profile=profile, problem=refusal.message, controls=controls, transform=None)
    return study.with_batch(found.replace(profiled_from=study.profile_inputs(batch)))


def sample_batch(study: Study, batch: Batch) -> Sample:
    """Every control must be usable. Without controls, the slides that cannot be read or are blank are passed over."""
    entries, marker = study.profiled_slides(batch), study.marker(batch.marker)
    entries = entries[:: -(-len(entries) // MOST_PROFILED)]
    usable = []
    for entry in entries:
        with Refusal() as refusal:
            slide = study.open(entry.name)
            usable.append((slide, _reference_of(study, entry, slide)))
        if refusal.message and (entry.is_control or (entry is entries[-1] and not usable)):
            raise IsostainError(refusal.message)
    slides, regions = zip(*usable, strict=True)
    return sample_tissue(slides, regions, marker.stains, lenient=not entries[0].is_control)


def _reference_of(study: Study, entry: Entry, slide: Slide) -> Regions:
    marker = study.marker(entry.marker)
    if entry.is_control or entry.exclusions:
        entry.check_drawings()
    regions = combine_regions(
        slide, entry.reference or (entry.grid if entry.control else None), exclude=entry.exclusions
    )
    if marker.exclude_blurred and marker.focus:
        with Refusal():  # the slide's own focus scores say why it could not be judged
            key = slide.token, slide.mpp, marker.focus
            if key not in _blurred:
                _blurred[key] = measure_focus(slide, **dict(marker.focus)).exclusions
            regions = combine_regions(slide, regions, exclude=_blurred[key])
    return regions


def _matched(study: Study, batch: Batch) -> Batch:
    marker = study.marker(batch.marker)
    target = study.batch(marker.target, marker.name)
    if batch.profile is None:
        return batch
    if target.profile is None:
        return batch.replace(transform=None, problem=f"Its target {target.name} has no profile. {target.problem}")
    controls = batch.controls and target.controls
    try:
        if batch.name == target.name or batch.correction == "none":
            transform = match(target.profile, target.profile, fit="none")
        elif batch.correction == "fit" and not controls and marker.stains == "H-DAB":
            raise IsostainError(
                "Fitting DAB intensity needs a section of the reference block in both batches. Add them."
            )
        else:
            fit = marker.fit if batch.correction != "colour" and (controls or marker.stains == "H&E") else "none"
            transform = match(batch.profile, target.profile, controls, fit)
    except IsostainError as error:
        return batch.replace(transform=None, problem=str(error))
    return batch.replace(transform=transform, problem="")


def comparison_of(study: Study, batch: Batch) -> Comparison:
    """A fitted batch against its target. It needs only their stored profiles."""
    if (state := study.state(batch)) != "fitted":
        raise IsostainError(
            batch.problem if state == batch.problem else f"The batch {batch.name} is {state}. Fit it first."
        )
    marker = study.marker(batch.marker)
    target = study.batch(marker.target, marker.name)
    assert batch.profile and target.profile
    controls = batch.controls and target.controls
    return compare(
        batch.profile, target.profile, controls, marker.fit if controls or marker.stains == "H&E" else "none"
    )


def batch_qc(study: Study, batch: Batch) -> BatchQC:
    comparison, samples = comparison_of(study, batch), []
    for each in (study.batch(study.marker(batch.marker).target, batch.marker), batch):
        with Refusal() as refusal:  # a frozen profile outlives its slides
            sample = sample_batch(study, each)
        samples.append(None if refusal.message else sample)
    return BatchQC(batch.name, comparison, samples[1], samples[0])
