"""A study from a folder of slides, or from one folder a batch."""

import re
from pathlib import Path

from ..base.errors import IsostainError
from ..base.files import PathLike, is_there
from ..slides.readers import ListedScan, is_slide_folder, list_scans
from ..slides.readers.formats import is_dicom, is_zarr
from .contents import AnyStudy
from .files import File
from .model import Study
from .records import Entry

NOT_OF_THE_BLOCK = frozenset(["neg", "negative", "isotype"])  # such a control is no section of the reference block


def read_folders(folder: PathLike) -> Study:
    """Read a folder of slides, or a folder that holds one folder a batch.

    Slides that lie in the folder itself have no batch, so each is measured on its own. In a batch's folder, a slide
    with the word "control" in its name is a control. Each scan of a file is a slide, and so is each DICOM series.

    Parameters
    ----------
    folder : path
        A folder of slides, or of folders of slides.

    Returns
    -------
    Study
        Its slides are not yet fitted or scored.

    Examples
    --------
    >>> len(iso.read_folders("Ki67").slides)
    4
    """
    folder = Path(folder).expanduser().absolute()
    if not folder.is_dir():
        raise IsostainError(f"{folder.name} is not a folder. Check the path.")
    loose = list_scans(folder)
    batches = _batches_in(folder, loose)
    in_batches = {scan.path for scans in batches.values() for scan in scans}
    entries = [_entry(scan, "") for scan in loose if scan.path not in in_batches]
    entries += [_entry(scan, batch) for batch, scans in batches.items() for scan in scans]
    if not entries:
        raise IsostainError(f"{folder.name} holds no slides. Choose a folder of slides, or of one folder a batch.")
    return Study(slides=entries)


def _batches_in(folder: Path, loose: list[ListedScan]) -> dict[str, list[ListedScan]]:
    """The slides of each inner folder. One of a single DICOM series is a slide, unless it stands among batches."""
    batches = {}
    for inner in sorted(folder.iterdir()):
        is_output = is_there(inner / ".lock")  # of a run
        if inner.is_dir() and not (inner.name.startswith(".") or is_output or is_zarr(inner)):
            batches[inner] = list_scans(inner)
    batches = {inner: scans for inner, scans in batches.items() if scans}
    sure = [inner for inner, scans in batches.items() if not is_slide_folder(inner) or _is_control(scans[0].path.name)]
    has_only_batches = bool(sure) and all(scan.path.parent != folder for scan in loose)
    return {inner.name: scans for inner, scans in batches.items() if has_only_batches or inner in sure}


def _entry(scan: ListedScan, batch: str) -> Entry:
    control = bool(batch) and _is_control(f"{scan.name} {scan.path.name}")
    return Entry(name=scan.name, file=File.of(scan.path), scene=scan.scene, batch=batch, control=control)


def _is_control(name: str) -> bool:
    words = set(re.findall(r"[^\W\d_]+", name.lower()))
    return "control" in words and NOT_OF_THE_BLOCK.isdisjoint(words)


def with_cases_from_names(study: AnyStudy, pattern: str) -> AnyStudy:
    """Give each slide that has no case the one in its file's name: the pattern's first group, or else its match."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise IsostainError(f"The case pattern {pattern!r} is not a regular expression: {error}.") from None
    slides = []
    unmatched = []
    for entry in study.slides:
        if not (entry.case or entry.control):
            path = Path(entry.file.path)
            file_name = entry.name if entry.name == path.parent.name and is_dicom(path) else path.name
            found = compiled.search(file_name)
            case = found[1 if compiled.groups else 0] if found else ""
            if not case:
                unmatched.append(file_name)
            entry = entry.replace(case=case or "")
        slides.append(entry)
    if unmatched:
        raise IsostainError(
            f"The case pattern {pattern!r} finds no case in {len(unmatched)} of the file names, such as "
            f"{unmatched[0]}. Change the pattern, or give the cases in a sheet."
        )
    return study.replace(slides=slides)
