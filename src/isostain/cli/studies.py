"""The study that a command's options describe. A command builds one and asks it; it scores nothing itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from ..base.errors import IsostainError, Refusal
from ..focus.blur import FocusSettings
from ..learning.network_layout import NETWORK_FILE
from ..slides.readers import open_slide
from ..slides.region_sources import as_regions, combine_regions
from ..slides.regions import Regions
from ..slides.slide import Slide
from ..stains.fitting import as_stain_choice, is_profile_file, load_profile
from ..stains.qc import stray_notes
from ..stains.stain_sets import StainChoice
from ..stains.transform import Transform
from ..study.analyses.focus import FOCUS
from ..study.files import File
from ..study.job import SlideJob
from ..study.model import Study
from ..study.records import Entry, Marker, Scores
from ..study.tables import analysis_tables, flags_alone
from ..tma.dearray import find_cores
from ..tma.grid import Grid
from .common import by_name, progress_bar
from .options import BlurCheck, Preparation, outlines_of

Answer = TypeVar("Answer")
CoreFinder = Callable[[Slide], Grid]
TARGET = "the target"
BATCH = "these slides"


def core_finder(cores: bool, grid: Path | None = None) -> CoreFinder | None:
    """What gives a slide its cores, for the options --cores and --grid."""
    if grid:
        return Grid.load(grid).on
    return find_cores if cores else None


def blur_fields(check: BlurCheck, settings: FocusSettings | None = None) -> dict[str, Any]:
    """The fields of a `Marker` for the options --focus and --exclude-blurred."""
    if not (check.focus or check.exclude_blurred):
        return {"focus": None}
    return {"focus": settings or FocusSettings(), "exclude_blurred": check.exclude_blurred}


def file_of(path: Path | None) -> File | None:
    if path and not path.exists():
        raise IsostainError(f"{path.name} was not found. Check the path.")
    return File.of(path) if path else None


def with_batches(study: Study, target: Path, control: Path | None, mpp: float | None) -> Study:
    """A study of one marker with its slides as one batch, beside a target. Either of those may be among them."""
    (marker,) = study.marker_names
    study = study.replace(slides=[each.replace(batch=BATCH) for each in study.slides])
    is_own_control = control is not None and control.resolve() == target.resolve()
    for batch, path in ((TARGET, target), (BATCH, None if is_own_control else control)):
        if path and is_profile_file(path):
            profile = load_profile(path)
            study = study.with_profile(batch, marker, profile, controls=control is not None)
            study = study.with_marker(marker, stains=profile.stains)
        elif path:
            study = _with_slide(study, path, batch, control is not None, mpp)
    if is_own_control:  # the slides were stained with the target
        study = study.replace(slides=[each.replace(batch=TARGET) for each in study.slides])
    return study.with_target(TARGET)


def _with_slide(study: Study, path: Path, batch: str, control: bool, mpp: float | None) -> Study:
    slide = open_slide(path)
    path = slide.path or path  # one file stands for a DICOM series
    for entry in study.slides:
        if Path(entry.file.path).resolve() == path.resolve():
            return study.edit(entry.name, batch=batch, control=control, use_grid=entry.grid is not None)
    name = path.name
    while name.casefold() in map(str.casefold, study.names):
        name += " (reference)"
    entry = Entry(name=name, file=File.of(path), batch=batch, marker=study.marker_names[0], control=control)
    if batch == BATCH:  # a batch's control comes from the same camera
        entry = entry.replace(blank=study.slides[0].blank)
    entry = entry.replace(use_grid=False, mpp=None if slide.mpp else mpp, icc=study.slides[0].icc)
    return study.replace(slides=[*study.slides, entry])


def fitted(study: Study) -> Study:
    """Fit the batches of `with_batches`, and print what is done to the slides. A batch that fails ends the command."""
    study = study.fitted()
    batch = study.batch(BATCH if any(name == BATCH for _, name in study.groups) else TARGET)
    if batch.profile is None or batch.transform is None:
        raise IsostainError(batch.problem)
    print(batch.transform.summary, *batch.transform.notes, *batch.profile.notes, *stray_notes(batch.profile))
    return study


class CommandStudy:
    """The slides of a command as a study of one marker.

    Attributes
    ----------
    study : Study
    names : list of str
        The slides to work on. The study may also hold a target and a control.
    problems : dict
        Why each slide that was left out was refused.
    """

    def __init__(
        self,
        slides: Sequence[Path],
        given: Preparation,
        marker: Marker,
        cores: CoreFinder | None = None,
        segmentation: Path | None = None,
        normalise: bool = True,
    ) -> None:
        given.check()
        scans = by_name(slides)
        for option, path in (("regions", given.regions), ("exclude", given.exclude)):
            if path and not path.is_dir() and len(scans) > 1:
                raise IsostainError(
                    f"{path.name} cannot outline several slides. Give --{option} a folder of SLIDE.geojson."
                )
        if given.classes:
            region_model = file_of(given.region_model or NETWORK_FILE)
            marker = marker.replace(region_model=region_model, region_classes=given.classes)
        if given.stains:
            marker = marker.replace(stains=_agreed_stains(given, given.stains))
        shared = {
            "marker": marker.name,
            "mpp": given.mpp,
            "plane": given.plane,
            "icc": given.icc,
            "blank": file_of(given.blank),
            "transform": Transform.load(given.transform) if given.transform else None,
            "profile": load_profile(given.profile) if given.profile else None,
        }
        self.problems: dict[str, str] = {}
        entries = []
        with progress_bar():
            for name, scan in scans.items():
                with Refusal() as refusal:
                    drawings = _drawings(scan.open(given.mpp, plane=given.plane, icc=given.icc), given, cores)
                    nuclei = file_of(outlines_of(name, segmentation))
                    own = {"file": File.of(scan.path), "scene": scan.scene, "segmentation": nuclei}
                    entries.append(Entry(name=name, **own, **shared, **drawings))
                if refusal.message:
                    self.problems[name] = refusal.message
            self._refuse_if_none(entries)
            self.study = Study(slides=entries, markers=[marker])
            self.names = self.study.names
            if given.target:
                self.study = with_batches(self.study, given.target, given.control, given.mpp)
            if given.target and normalise:
                self.study = fitted(self.study)

    def _refuse_if_none(self, done: Sequence[object] | Mapping[str, object]) -> None:
        if not done:
            raise IsostainError(" ".join(dict.fromkeys(self.problems.values())))

    def each(self, work: Callable[[SlideJob], Answer]) -> dict[str, Answer]:
        """What `work` gives for each slide, by name. A refused slide is noted, and the others go on."""
        answers = {}
        with progress_bar():
            for name in self.names:
                with Refusal() as refusal:
                    answers[name] = work(SlideJob(self.study, name))
                if refusal.message:
                    self.problems[name] = refusal.message
        self._refuse_if_none(answers)
        return answers

    def score(self, kind: str, write: Callable[[SlideJob, Any], None]) -> dict[str, pd.DataFrame]:
        """Run an analysis on each slide, hand its result to `write`, and return the tables by their titles.

        A slide that is refused keeps its rows, with its blur and the reason.
        """
        records: list[Scores] = []

        def work(job: SlideJob) -> None:
            if kind != FOCUS.name:
                records.extend(_focus_records(job))
            write(job, job.result(kind))
            records.append(job.scores(kind))

        scored = list(self.each(work))
        self.study = self.study.with_scores(records)
        tables = analysis_tables(self.study, kind, scored)
        if refused := [flags_alone(self.study, name).assign(note=why) for name, why in self.problems.items()]:
            tables["region"] = pd.concat([tables["region"].astype(object), *refused], ignore_index=True)
        return {f"by {per}": table for per, table in tables.items()}


def _agreed_stains(given: Preparation, typed: str) -> StainChoice:
    """The stains of --stains. A saved profile or transform must not say otherwise."""
    stains = as_stain_choice(typed)
    saved = {path: load_profile(path) for path in (given.profile, given.target, given.control) if is_profile_file(path)}
    if given.transform:
        saved[given.transform] = Transform.load(given.transform).source
    for path, profile in saved.items():
        if profile.stains != stains:
            raise IsostainError(f"{Path(path).name} is for {profile.stains}, not {stains}. Leave out --stains.")
    return stains


def _drawings(slide: Slide, given: Preparation, cores: CoreFinder | None) -> dict[str, Any]:
    """The fields of an `Entry` for a slide's outlines and cores. Cores count only within the regions."""
    exclusions = outlines_of(slide.name, given.exclude, needed=False)
    regions = combine_regions(slide, as_regions(outlines_of(slide.name, given.regions), slide), exclude=exclusions)
    fields: dict[str, Any] = {"regions": regions if regions != Regions() else None}
    if cores:
        drawn = [each for each in regions.items if not each.excluded]
        fields |= {"grid": cores(slide), "within": Regions(items=drawn) if drawn else None}
    return fields


def _focus_records(job: SlideJob) -> Iterator[Scores]:
    """The slide's focus, if it is asked for. What is blurred is printed."""
    if job.marker.focus is None:
        return
    record = job.scores(FOCUS.name)
    if record.problem:
        print(f"Focus was not checked. {record.problem}")
    elif record.table.blurred.any():
        names = ", ".join(record.table.region[record.table.blurred])
        print(f"Blurred on {job.name}: {names}.", FOCUS.narrowing(job.marker))
    yield record
