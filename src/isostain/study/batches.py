"""Profiling a study's batches and matching them to their target."""

from functools import partial

import shapely

from ..base.caches import RecentValues
from ..base.errors import IsostainError, Refusal
from ..base.progress import report
from ..focus.blur import measure_focus
from ..slides.region_sources import combine_regions
from ..slides.regions import Region, Regions
from ..slides.runner import cluster_threads, run_slides
from ..slides.slide import Slide
from ..stains.comparison import Comparison, compare
from ..stains.curves import Fit
from ..stains.fitting import profile_of, stray_profiles
from ..stains.matching import match
from ..stains.qc import BatchQC
from ..stains.sampling import TissueSample, sample_tissue
from ..stains.stain_sets import stain_set
from ..tma.dearray import find_cores
from ..tma.grid import Grid
from .contents import AnyStudy, StudyContents
from .records import STAIN_METHOD, Batch, Entry, Marker

FEWEST_CORES = 6  # fewer round pieces are more likely a few biopsies than an array
MOST_PROFILED = 32  # slides of a batch without controls, evenly spread
_blurred_areas = RecentValues[Regions](2 * MOST_PROFILED)  # QC and the report sample the profiled slides again


def array_on(slide: Slide) -> Grid | None:
    """The slide's cores, if it is a tissue microarray."""
    with Refusal():
        grid = find_cores(slide)
        if sum(not core.missing for core in grid.cores) >= FEWEST_CORES:
            return grid
    return None


def missing_targets(study: StudyContents) -> list[str]:
    """A problem for each marker that has batches and no target."""
    markers = [name for name in dict.fromkeys(name for name, _ in study.groups) if study.target_of(name) is None]
    return [f"There is no target batch{f' for {name}' if name else ''}. Choose one." for name in markers]


def fit_batches(study: AnyStudy) -> AnyStudy:
    if problems := missing_targets(study):
        raise IsostainError(problems[0])
    batches = [study.batch(name, marker) for marker, name in study.groups]
    pending = [each for each in batches if _needs_profiling(study, each)]
    report("Profiling batches", 0, len(pending))
    profile = partial(_profiled, study.replace(scores=()))
    # Where whole batches would leave workers idle, the workers share the slides of each.
    profiled = run_slides(profile, pending) if len(pending) >= cluster_threads() else map(profile, pending)
    for done, (batch, grids) in enumerate(profiled, 1):
        for name, grid in grids.items():
            study = study.edit(name, grid=grid)
        study = study.with_batch(batch)
        report("Profiling batches", done, len(pending))
    renewed = {(each.marker, each.name) for each in pending}
    for marker, name in study.groups:
        batch = study.batch(name, marker)
        has_new_target = (marker, study.marker(marker).target) in renewed
        if batch.transform is None or has_new_target or batch.matched_from != study.match_inputs(batch):
            study = study.with_batch(_matched(study, batch).replace(matched_from=study.match_inputs(batch)))
    return study


def _needs_profiling(study: StudyContents, batch: Batch) -> bool:
    if batch.given:
        return False
    return batch.profile is None or batch.profiled_from != study.profile_inputs(batch) or study.has_older_profile(batch)


def _profiled(study: StudyContents, batch: Batch) -> tuple[Batch, dict[str, Grid]]:
    """A batch with its profile, and the cores of those of its controls that turn out to be arrays."""
    entries = study.profiled_slides(batch)
    grids = {}
    profile = None
    strays = {}
    with Refusal() as refusal:
        for entry in entries:
            wants_cores = entry.control and entry.use_grid and not (entry.reference or entry.grid)
            if wants_cores and (grid := array_on(study.open(entry.name))):
                grids[entry.name] = grid
        sample = sample_batch(study, batch)
        profile = profile_of(sample, study.marker(batch.marker).method)
        if not entries[0].is_control:
            strays = stray_profiles(sample, profile, study.marker(batch.marker).method)
    profiled = batch.replace(
        profile=profile,
        strays=strays,
        controls=entries[0].is_control,
        profiled_from=study.profile_inputs(batch),
        transform=None,
        method=STAIN_METHOD,
        problem=refusal.message,
    )
    return profiled, grids


def sample_batch(study: StudyContents, batch: Batch, by_core: bool = False) -> TissueSample:
    """Sample a batch as `fit_profile` samples its slides; or, for QC's figures of the cores, `by_core`.

    Every control must be usable. Without controls, the slides that cannot be read or are blank are passed over.
    """
    entries = study.profiled_slides(batch)
    if not entries:
        raise IsostainError(f"The batch {batch.name} is a saved profile, so it has no slides to sample.")
    entries = entries[:: -(-len(entries) // MOST_PROFILED)]
    marker = study.marker(batch.marker)
    slides = []
    regions = []
    for entry in entries:
        with Refusal() as refusal:
            slide = study.open(entry.name)
            lit = entry.under_blank(slide)
            regions.append(_sampled_area(entry, marker, slide, by_core))
            slides.append(lit)
        if refusal.message and (entry.is_control or (entry is entries[-1] and not slides)):
            raise IsostainError(refusal.message)
    return sample_tissue(slides, regions, marker.stains, lenient=not entries[0].is_control)


def _sampled_area(entry: Entry, marker: Marker, slide: Slide, by_core: bool) -> Regions:
    if entry.is_control or entry.exclusions:
        entry.check_drawings()
    cores = entry.grid if by_core and entry.control else None
    regions = combine_regions(slide, entry.reference or cores, exclude=entry.exclusions)
    if entry.rejected_cores:
        discs = [Region(name="core", geometry=shapely.Point(x, y).buffer(r)) for y, x, r in entry.rejected_cores]
        regions = combine_regions(slide, regions, exclude=Regions(items=discs))
    if marker.exclude_blurred and marker.focus:
        with Refusal():  # the slide's own focus scores say why it could not be judged
            measure = partial(measure_focus, slide, **dict(marker.focus))
            blurred = _blurred_areas.get((slide.token, slide.mpp, marker.focus), lambda: measure().exclusions)
            regions = combine_regions(slide, regions, exclude=blurred)
    return regions


def _allowed_fit(marker: Marker, controls: bool) -> Fit:
    """The strength of a chromogen may be biology, so it is fitted only between controls."""
    return marker.fit if controls or not stain_set(marker.stains).has_chromogen else "none"


def _matched(study: StudyContents, batch: Batch) -> Batch:
    marker = study.marker(batch.marker)
    target = study.batch(marker.target, marker.name)
    if batch.profile is None:
        return batch
    if target.profile is None:
        return batch.replace(transform=None, problem=f"Its target {target.name} has no profile. {target.problem}")
    controls = batch.controls and target.controls
    stains = stain_set(marker.stains)
    with Refusal() as refusal:
        if batch.name == target.name or batch.correction == "none":
            transform = match(target.profile, target.profile, fit="none")
        elif batch.correction == "fit" and not controls and stains.has_chromogen:
            raise IsostainError(
                f"Fitting would change {stains.names[1]} strength, which may be biology. It needs a section of the "
                "reference block in both batches, declared as controls."
            )
        else:
            fit = "none" if batch.correction == "colour" else _allowed_fit(marker, controls)
            transform = match(batch.profile, target.profile, controls, fit)
        return batch.replace(transform=transform, problem="")
    return batch.replace(transform=None, problem=refusal.message)


def comparison_of(study: StudyContents, batch: Batch) -> Comparison:
    """A fitted batch against its target. It needs only their stored profiles."""
    state = study.state(batch)
    if state == batch.problem:
        raise IsostainError(batch.problem)
    if state != "fitted":
        raise IsostainError(f"The batch {batch.name} is {state}. Fit it first.")
    marker = study.marker(batch.marker)
    target = study.batch(marker.target, marker.name)
    assert batch.profile and target.profile
    controls = batch.controls and target.controls
    return compare(batch.profile, target.profile, controls, _allowed_fit(marker, controls))


def batch_qc(study: StudyContents, batch: Batch) -> BatchQC:
    comparison = comparison_of(study, batch)
    target_sample = _sample_if_there(study, study.batch(study.marker(batch.marker).target, batch.marker))
    return BatchQC(batch.name, comparison, _sample_if_there(study, batch), target_sample)


def _sample_if_there(study: StudyContents, batch: Batch) -> TissueSample | None:
    """A stored profile outlives its slides."""
    with Refusal():
        return sample_batch(study, batch, by_core=True)
    return None
