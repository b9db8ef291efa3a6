"""A study from a folder of slides, or from one folder a batch."""

import re
from pathlib import Path

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..slides.readers import SUFFIXES, slide_name
from .contents import AnyStudy
from .files import File
from .model import Study
from .records import Entry

NOT_OF_THE_BLOCK = frozenset(["neg", "negative", "isotype"])  # such a control is no section of the reference block


def read_folders(folder: PathLike) -> Study:
    """Read a folder of slides, or a folder that holds one folder a batch.

    Slides that lie in the folder itself have no batch, so each is measured on its own. In a batch's folder, a slide
    with the word "control" in its name is a control.

    Parameters
    ----------
    folder : path

    Returns
    -------
    Study
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise IsostainError(f"{folder.name} is not a folder. Check the path.")
    entries = _slides_in(folder, batch="")
    for inner in sorted(folder.iterdir()):
        is_output = (inner / ".lock").exists()  # of a run
        if inner.is_dir() and inner.suffix.lower() not in SUFFIXES and not (inner.name.startswith(".") or is_output):
            entries += _slides_in(inner, batch=inner.name)
    if not entries:
        raise IsostainError(f"{folder.name} holds no slides. Choose a folder of slides, or of one folder a batch.")
    return Study(slides=entries)


def _slides_in(folder: Path, batch: str) -> list[Entry]:
    entries = []
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            words = set(re.findall(r"[^\W\d_]+", path.name.lower()))
            control = bool(batch) and "control" in words and NOT_OF_THE_BLOCK.isdisjoint(words)
            file = File.of(path)
            entries.append(Entry(name=slide_name(path), file=file, batch=batch, control=control))
    return entries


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
            file_name = Path(entry.file.path).name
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
