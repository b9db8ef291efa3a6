"""A run's folder: what may be written there, and writing it without losing what an earlier run left."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from .. import __version__
from ..base.errors import IsostainError, Refusal
from ..base.files import file_name, is_there, remove_unfinished
from ..base.tables import write_table
from ..base.values import read_json
from ..slides.readers import open_slide
from ..slides.readers.formats import is_dicom
from ..slides.writers import ExportSettings, write_slide
from .files import fingerprint
from .model import Study
from .pages.folder import check_folder, remove_pages
from .pages.writing import write_pages
from .records import Entry
from .report import write_report
from .tables import Per

TABLES: dict[Per, str] = {"region": "scores.csv", "slide": "scores-by-slide.csv", "case": "scores-by-case.csv"}
OWN_FILES = ("study.json", *TABLES.values(), "report.html", "report.key.csv")
PAGES = "review"
PICTURE_BYTES = 2e6  # of one case on one slide, kept with the slide and again in the page


def export_path(out: Path, name: str, folder: str = "slides") -> Path:
    return out / folder / file_name(name, ".ome.tif")


def results_path(out: Path, name: str) -> Path:
    return out / "results" / file_name(name, ".json")


def pictures_path(out: Path, name: str) -> Path:
    return out / "results" / file_name(name, ".pictures.zip")


def check_outputs(
    study: Study, out: Path, given: list[Path], sizes: dict[str, int], export: ExportSettings, pages: bool
) -> list[str]:
    """Why a run must not write to a folder. `sizes` has the pixels of the slides that it is to export."""
    problems = []
    inputs = {each.resolve() for each in study.inputs + [each for each in given if not each.is_dir()]}
    outputs = [out / name for name in OWN_FILES]
    outputs += [export_path(out, name, folder) for name in study.names for folder in ("slides", "stale")]
    had_a_run = (out / ".lock").exists()
    for path in outputs:
        resumes_itself = had_a_run and path.name == "study.json"
        if path.resolve() in inputs and not resumes_itself:
            problems.append(f"Writing {path.name} would overwrite an input. Choose another output folder.")
        elif not had_a_run and is_there(path):
            problems.append(f"The output folder has a {path.name} already. Choose an empty folder.")
    with Refusal() as refusal:
        if pages:
            check_folder(out / PAGES)
    if refusal.message:
        problems.append(refusal.message)
    needed = _bytes_needed(study, out, sizes, export) + (_picture_bytes(study, out) if pages else 0)
    free = shutil.disk_usage(next(each for each in (out, *out.parents) if is_there(each))).free
    if needed > free:
        problems.append(
            f"The output needs about {needed / 1e9:.2f} GB; {free / 1e9:.2f} GB is free. Make room or skip the slides."
        )
    return problems


def _bytes_needed(study: Study, out: Path, sizes: dict[str, int], export: ExportSettings) -> float:
    needed = 20e6 + 2e6 * len(study.groups) + 1e5 * len(study.slides)
    for name, pixels in sizes.items():
        entry = study.entry(name)
        if (entry.batch or entry.transform) and not export_path(out, name).exists():
            source = Path(entry.file.path)
            is_one_file = source.is_file() and source.suffix.lower() != ".mrxs" and not is_dicom(source)
            stored = source.stat().st_size if is_one_file else pixels
            needed += min(2.5 * pixels, 12 * stored) if export.lossless else min(0.4 * pixels, 1.5 * stored)
    return needed


def _picture_bytes(study: Study, out: Path) -> float:
    undrawn = [entry for entry in study.slides if not pictures_path(out, entry.name).exists()]
    return PICTURE_BYTES * sum(len({core.case for core in each.grid.cores}) if each.grid else 1 for each in undrawn)


@contextmanager
def locked(out: Path) -> Iterator[None]:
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
        _remove_unfinished(out)
        yield
        _remove_unfinished(out)  # what a lost worker left


def _remove_unfinished(out: Path) -> None:
    for folder in (out, out / "slides", out / "results", out / "study.files", out / PAGES):
        remove_unfinished(folder)


def export_slide(study: Study, entry: Entry, out: Path, settings: ExportSettings | None) -> None:
    """An earlier export that no longer holds waits in ``stale/`` for its successor; it may be the last copy."""
    path = export_path(out, entry.name)
    stale = export_path(out, entry.name, "stale")
    wanted = None
    with Refusal() as refusal:
        if transform := study.transform(entry.name):
            wanted = {"source": entry.pixels_id, "transform": transform.token, "mpp": entry.mpp}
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
        slide = slide.replace(notes={**slide.notes, "made": wanted | {"version": __version__}})
        write_slide(slide, path, overwrite=True, **dict(settings))  # a task that was given up may have got there first
        stale.unlink(missing_ok=True)


def edited_studies(out: Path) -> set[Path]:
    """The studies that `save_study` has kept."""
    return set(out.expanduser().glob("study-edited-*.json"))


def save_study(study: Study, out: Path) -> None:
    """A study that somebody has edited and saved over the run's is kept under another name."""
    path = out / "study.json"
    with Refusal():
        if not read_json(path).get("of_run"):
            path.rename(out / f"study-edited-{fingerprint(path)[:8]}.json")
    study.replace(of_run=True).save(path, overwrite=True)


def write_results(study: Study, out: Path, problems: dict[str, str], coded: bool, pages: bool) -> None:
    save_study(study, out)
    versions: dict[str, str] = {}
    for scores in study.scores:
        versions[scores.slide] = " ".join(sorted({*versions.get(scores.slide, "").split(), scores.version}))
    tables = {per: study.score_table(per) for per in TABLES}
    for per, name in TABLES.items():
        table = tables[per]
        if len(table) or (out / name).exists():
            made_by = table.slide.map(versions) if "slide" in table else __version__
            write_table(table.assign(version=made_by), out / name, overwrite=True)
    write_report(study, out / "report.html", coded=coded, overwrite=True, problems=problems)
    if pages:
        write_pages(study, tables, out / PAGES, partial(pictures_path, out), problems)
    else:
        remove_pages(out / PAGES)
