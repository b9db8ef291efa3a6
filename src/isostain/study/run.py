"""A whole study, unattended. Every finished piece is on disk at once, so a second run does only what is left."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from .. import __version__
from ..base.errors import IsostainError, Refusal
from ..base.files import PathLike, check_output, remove_unfinished
from ..base.progress import report
from ..base.tables import write_table
from ..base.values import Saved, read_json
from ..slides.readers import open_slide
from ..slides.runner import cluster
from ..slides.writers import ExportSettings, write_slide
from ..tma.grid import Grid
from .model import Study
from .records import Entry, Scores, fingerprint, same_name
from .report import write_report
from .scoring import score_slide
from .sheet import problems_error, read_folders, sheet_and_problems

OWN_FILES = ("study.json", "scores.csv", "scores-by-slide.csv", "scores-by-case.csv", "report.html", "report.key.csv")


class SlideResults(Saved):
    """What a run has found on one slide."""

    kind = "slide-results"

    fingerprint: str
    grid: Grid | None
    scores: tuple[Scores, ...]


@dataclass(frozen=True)
class Run:
    """The end of a run.

    Attributes
    ----------
    study : Study
    problems : dict
        Why each slide that was skipped, or left without some score, was.
    table : DataFrame
        All scores, as in ``scores.csv``.
    """

    study: Study
    problems: dict[str, str]

    @property
    def table(self) -> pd.DataFrame:
        return self.study.score_table()


def as_study(source: Study | PathLike, target: str | None) -> tuple[Study, list[str]]:
    """A study with its targets set, from a sheet, a folder or a saved study; and all that stops it from running."""
    problems: list[str] = []
    if isinstance(source, Study):
        study = source
    elif Path(source).suffix.lower() == ".json":
        study = Study.load(source)
    elif Path(source).is_dir():
        study = read_folders(source)
    else:
        study, problems = sheet_and_problems(source)
    if target is not None:
        spelt = next((name for _, name in study.groups if same_name(name) == same_name(target)), target)
        with Refusal() as refusal:
            study = study.with_target(spelt)
        if refusal.message:
            return study, [*problems, refusal.message]
    for marker in dict.fromkeys(marker for marker, _ in study.groups):
        if (marker, study.marker(marker).target) not in study.groups:
            problems.append(
                f"There is no target batch{f' for {marker}' if marker else ''}. Name one that has its slides."
            )
    return study, problems or ([] if study.slides else ["The study has no slides. Add some."])


def run_study(
    study: Study | PathLike,
    out: PathLike,
    target: str | None = None,
    *,
    slides: bool = True,
    scheduler: Any = None,
    export: ExportSettings | None = None,
    coded: bool = True,
    **settings: Any,
) -> Run:
    """Profile each batch, normalise, score, and write the slides, the tables and the report.

    Running it again into the same folder finishes what is missing or stale. A slide that cannot be read is skipped and
    named in the result's `problems`; a bad control skips its batch.

    Parameters
    ----------
    study : Study, or the path of a slide sheet, a saved study or a folder of batches
    out : path
        The folder for ``slides/``, ``scores.csv``, ``report.html`` and ``study.json``.
    target : str, optional
        The target batch. A saved study has its own.
    slides : bool
        Write the normalised slides. Scores do not need them.
    scheduler : str or cluster, optional
        A ``dask.distributed`` scheduler; threads by default.
    export : ExportSettings, optional
    coded : bool
        Give slides and cases coded names in the report.
    **settings
        Fields of `Marker` to set for every marker, such as ``tma=True``.
    """
    out, export = Path(out).expanduser(), export or ExportSettings()
    given = [] if isinstance(study, Study) else [Path(study)]
    study, problems = as_study(study, target)
    for marker in dict.fromkeys(each.marker for each in study.slides) if settings else ():
        study = study.with_marker(marker, **settings)
    unreadable, sizes = _look_at(study)
    problems += _check_outputs(study, out, given, sizes if slides else {}, export)
    if problems:
        raise problems_error([*problems, *unreadable.values()])
    with _locked(out), cluster(scheduler):
        study = _resumed(study.refreshed(), out).fitted()
        _save(study, out)
        found, finished, done = dict[str, str](), list[Study](), 0
        for entry in study.slides:
            report("All slides", done, sum(sizes.values()))
            own, problem = _do_slide(study, entry, out, export if slides else None)
            finished.append(own)
            if problem := unreadable.get(entry.name) or problem:
                found[entry.name] = problem
            done += sizes.get(entry.name, 0)
        report("All slides", done, done)
        entries = [own.entry(entry.name) for own, entry in zip(finished, study.slides, strict=True)]
        study = study.replace(slides=entries, scores=[each for own in finished for each in own.scores])
        _write_results(study, out, found, coded)
    return Run(study, found)


def _look_at(study: Study) -> tuple[dict[str, str], dict[str, int]]:
    """Why slides cannot be opened, and the pixels of those that can."""
    unreadable, sizes = {}, {}
    for done, entry in enumerate(study.slides):
        report("Checking the slides", done, len(study.slides))
        with Refusal() as refusal:
            height, width = study.open(entry.name).shape
            sizes[entry.name] = height * width
        if refusal.message:
            unreadable[entry.name] = refusal.message
    report("Checking the slides", len(study.slides), len(study.slides))
    return unreadable, sizes


def _exported(out: Path, name: str) -> Path:
    return out / "slides" / f"{name}.ome.tif"


def _check_outputs(
    study: Study, out: Path, given: list[Path], sizes: dict[str, int], export: ExportSettings
) -> list[str]:
    problems, needed = [], 20e6 + 2e6 * len(study.groups) + 1e5 * len(study.slides)
    inputs = {each.resolve() for each in study.inputs + [each for each in given if not each.is_dir()]}
    outputs = [out / name for name in OWN_FILES] + [_exported(out, name) for name in study.names]
    outputs += [out / "stale" / f"{name}.ome.tif" for name in study.names]
    resumes_itself = inputs & {(out / "study.json").resolve()} and (out / ".lock").exists()
    for path in outputs:
        if path.resolve() in inputs and not (resumes_itself and path.name == "study.json"):
            problems.append(f"Writing {path.name} would overwrite an input. Choose another output folder.")
        elif not (out / ".lock").exists():  # no run has been here, so whatever has these names is someone else's
            with Refusal() as refusal:
                check_output(path, overwrite=False)
            problems += [f"The output folder has a {path.name} already. Choose an empty folder."] * bool(
                refusal.message
            )
    for name, pixels in sizes.items():
        if not _exported(out, name).exists():
            source = Path(study.entry(name).file.path)
            stored = (
                source.stat().st_size if source.is_file() and source.suffix.lower() not in (".mrxs", ".dcm") else pixels
            )
            needed += min(2.5 * pixels, 12 * stored) if export.lossless else min(0.4 * pixels, 1.5 * stored)
    free = shutil.disk_usage(next(each for each in (out, *out.absolute().parents) if each.exists())).free
    if needed > free:
        problems.append(
            f"The output needs about {needed / 1e9:.2f} GB; {free / 1e9:.2f} GB is free. Make room or skip the slides."
        )
    return problems


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """The system releases the lock when its process ends, however that happens."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / ".lock").touch()  # it stays, and marks the folder as a run's
        lock = FileLock(out / ".running").acquire(blocking=False)
    except Timeout:
        raise IsostainError(f"Another run is writing to {out.name}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise IsostainError(f"Cannot write to {out.name}: {error.strerror}. Choose another folder.") from error
    with lock:
        for folder in (out, out / "slides", out / "results", out / "study.files"):
            remove_unfinished(folder)
        yield


def _resumed(study: Study, out: Path) -> Study:
    """The study with an earlier run's profiles and control grids. Any that are stale will be made again."""
    with Refusal():
        earlier = Study.load(out / "study.json")
        for old in earlier.slides:
            new = next((each for each in study.slides if each.name == old.name), None)
            if new and new.file.missing and not new.file.fingerprint:
                new = new.replace(file=new.file.replace(fingerprint=old.file.fingerprint))
                study = study.edit(new.name, file=new.file)
            if (
                new
                and new.control
                and not new.grid
                and (new.file.fingerprint, new.mpp) == (old.file.fingerprint, old.mpp)
            ):
                study = study.edit(new.name, grid=old.grid)
        for old_batch in earlier.batches:
            if (old_batch.marker, old_batch.name) in study.groups:
                batch = study.batch(old_batch.name, old_batch.marker)
                if study.state(batch) != "fitted":
                    study = study.with_batch(old_batch.replace(correction=batch.correction))
    return study


def _do_slide(study: Study, entry: Entry, out: Path, export: ExportSettings | None) -> tuple[Study, str]:
    """Score and write one slide. The study that comes back holds this slide's scores alone."""
    record, own = (
        out / "results" / f"{entry.name}.json",
        study.replace(scores=[e for e in study.scores if e.slide == entry.name]),
    )
    earlier = None
    with Refusal():
        earlier = SlideResults.load(record)
        if earlier.fingerprint == entry.file.fingerprint:
            own = own.replace(scores=[*earlier.scores, *own.scores]) if not own.scores else own
            if not entry.grid and study.marker(entry.marker).tma and not entry.regions:
                own = own.edit(entry.name, grid=earlier.grid)
    own = score_slide(own, entry.name)
    results = SlideResults(
        fingerprint=entry.file.fingerprint,
        grid=own.entry(entry.name).grid,
        scores=[e.replace(saved=None) for e in own.scores],
    )
    if results != earlier:
        results.save(record, overwrite=True)
    # A scan that is too coarse to judge its focus is noted in the table, but is no failure.
    problem = next((each.problem for each in own.scores if each.problem and each.kind != "focus"), "")
    with Refusal() as refusal:
        _export(own, entry, out, export)
    return own, refusal.message or problem


def _export(study: Study, entry: Entry, out: Path, settings: ExportSettings | None) -> None:
    """An earlier export that no longer holds waits in ``stale/`` for its successor; it may be the last copy."""
    path = _exported(out, entry.name)
    stale, wanted = out / "stale" / path.name, None
    with Refusal() as refusal:
        if transform := study.transform(entry.name):
            wanted = {"source": entry.file.fingerprint, "transform": transform.token, "mpp": entry.mpp}
            wanted |= dict(settings) if settings else {}
    for place in (path, stale):
        with Refusal():
            if wanted and wanted.items() <= open_slide(place).notes.get("made", {}).items():
                place.replace(path)
                return
    if path.exists():
        stale.parent.mkdir(exist_ok=True)
        path.replace(stale)
    if refusal.message:
        raise IsostainError(refusal.message)
    if wanted and settings:
        slide = study.normalised(entry.name)
        write_slide(
            slide.replace(notes={**slide.notes, "made": wanted | {"version": __version__}}), path, **dict(settings)
        )
        stale.unlink(missing_ok=True)


def _save(study: Study, out: Path) -> None:
    """A study that somebody has edited and saved over the run's is kept under another name."""
    path = out / "study.json"
    with Refusal():
        if not read_json(path).get("of_run"):
            path.rename(out / f"study-edited-{fingerprint(path)[:8]}.json")
    study.replace(of_run=True).save(path, overwrite=True)


def _write_results(study: Study, out: Path, problems: dict[str, str], coded: bool) -> None:
    _save(study, out)
    versions: dict[str, str] = {}
    for scores in study.scores:
        versions[scores.slide] = " ".join(sorted({*versions.get(scores.slide, "").split(), scores.version}))
    for per, name in (("region", "scores.csv"), ("slide", "scores-by-slide.csv"), ("case", "scores-by-case.csv")):
        table = study.score_table(per)
        if len(table) or (out / name).exists():
            made_by = table.slide.map(versions) if "slide" in table else __version__
            write_table(table.assign(version=made_by), out / name, overwrite=True)
    write_report(study, out / "report.html", coded=coded, overwrite=True, problems=problems)
