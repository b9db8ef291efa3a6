"""Writing the pages, from pictures that were drawn slide by slide."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from ... import __version__
from ...base.errors import IsostainError, Refusal
from ...base.files import PathLike
from ...base.progress import report
from ...base.values import digest
from ..contents import StudyContents
from ..files import digest_of
from ..job import SlideJob
from ..tables import Per, score_table, shown_slides
from .folder import INDEX, check_folder, our_pages, page_names, remove_pages, write_page
from .picture_store import CasePictures, holds_pictures, load_pictures, save_pictures
from .pictures import case_pictures
from .texts import pages_of, region_lines, score_boxes, slide_blocks

PRINTED_LINES = 8  # of the table of regions, where there are pictures of several slides or many scores
ROOMY_LINES = 14


def write_case_pages(study: StudyContents, folder: PathLike, overwrite: bool = False) -> Path:
    """Write a web page for each case, for a pathologist to check, and an index of them.

    A page has the case's scores, what was left out and corrected, and an overview and fields at full resolution of
    each of its slides. It needs no other file, and prints to one sheet. A slide with no case has a page of its own.
    The pages hold the real names of cases and slides; `write_report` makes the page that is meant for sharing.

    Parameters
    ----------
    study : Study
        Its current scores are shown; nothing stale is. Cells that it does not hold are found again.
    folder : path
        Where to write the pages and their pictures.
    overwrite : bool
        Replace the pages that are in the folder, and remove those of cases that are gone. No other file is touched.

    Returns
    -------
    Path
        The index.

    Examples
    --------
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif", marker="Ki67", case="P1").scored()
    >>> iso.write_case_pages(study, "review").name
    'index.html'
    """
    if not isinstance(study, StudyContents):
        raise IsostainError(f"Case pages are made from a Study, not a {type(study).__name__}. Load or make one.")
    folder = Path(folder).expanduser()
    check_folder(folder)
    if not overwrite and our_pages(folder):
        raise IsostainError(f"{folder.name} has case pages already. Choose another folder, or ask to overwrite them.")
    study = study.refreshed()
    problems = {}
    with TemporaryDirectory() as scratch:

        def pictures_path(name: str) -> Path:
            return Path(scratch, digest(name))

        for done, name in enumerate(study.names):
            report("Drawing the slides", done, len(study.slides))
            with Refusal() as refusal:
                keep_pictures(SlideJob(study, name), pictures_path(name))
            problems[name] = refusal.message
        report("Drawing the slides", len(study.slides), len(study.slides))
        tables = {per: score_table(study, per) for per in get_args(Per)}
        return write_pages(study, tables, folder, pictures_path, problems)


def _made_from(study: StudyContents, name: str) -> str:
    """A digest of all that a slide's pictures show."""
    entry = study.entry(name)
    records = shown_slides(study, [name])[0].records
    scored = [(kind, each.inputs, each.method) for kind, each in sorted(records.items())]
    unscored = [entry.file, entry.mpp, entry.grid, entry.regions, entry.drawn_on, study.correction(name)]
    return digest_of([__version__, entry.case, entry.control, scored, *unscored])


def keep_pictures(job: SlideJob, path: Path) -> None:
    """Draw a slide's pictures into a file, unless it has them already."""
    made_from = _made_from(job.study, job.name)
    if not holds_pictures(path, made_from):
        save_pictures(path, case_pictures(job), made_from)


def write_pages(
    study: StudyContents,
    tables: Mapping[Per, pd.DataFrame],
    folder: Path,
    pictures_path: Callable[[str], Path],
    problems: Mapping[str, str],
) -> Path:
    """Bring a folder's pages up to date with the study's tables. No slide is read.

    `problems` may say why a slide has no pictures.
    """
    check_folder(folder)
    made_from = cache(lambda name: _made_from(study, name))

    def pictures_of(name: str, case: str) -> CasePictures | None:
        return load_pictures(pictures_path(name), case, made_from(name))

    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals.update(version=__version__, index=INDEX)
    pages = pages_of(tables)
    names = page_names(folder, [(page.kind, page.name) for page in pages])
    remove_pages(folder, kept={*names, INDEX})
    listed = []
    for place, (page, name) in enumerate(zip(pages, names, strict=True)):
        report("Writing the case pages", place, len(pages))
        blocks = slide_blocks(study, page, pictures_of)
        boxes = list(score_boxes(study, page, blocks))
        html = environment.get_template("case.html").render(
            page=page,
            boxes=boxes,
            lines=list(region_lines(study, page)),
            most_lines=ROOMY_LINES if len(blocks) == len(boxes) == 1 else PRINTED_LINES,
            blocks=blocks,
            problems=problems,
            before=names[place - 1] if place else "",
            after=names[place + 1] if place + 1 < len(names) else "",
        )
        write_page(folder / name, html)
        listed.append({"file": name, "page": page, "boxes": boxes, "slides": [each.slide for each in blocks]})
    write_page(folder / INDEX, environment.get_template(INDEX).render(listed=listed))
    report("Writing the case pages", len(pages), len(pages))
    return folder / INDEX
