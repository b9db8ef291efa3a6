"""A study from a slide sheet, or from one folder a batch."""

from collections.abc import Iterable
from pathlib import Path

from ..base.errors import IsostainError, Refusal
from ..base.files import PathLike
from ..base.sheets import Row, fold, read_table
from ..slides.readers import SUFFIXES, open_slide, slide_name
from ..slides.region_sources import as_regions
from ..tma.dearray import find_cores
from ..tma.grid import Grid
from ..tma.maps import apply_map, read_map
from .model import Study
from .records import Entry, File, Marker, same_name

REQUIRED = {
    "slide": ["slides", "file", "file name", "path", "image"],
    "batch": ["lot", "run"],
    "control": ["is control"],
}
OPTIONAL = {
    "marker": ["markers", "antibody"],
    "stains": ["stain"],
    "case": ["cases", "case id"],
    "mpp": ["µm/px", "um/px", "pixel size"],
    "map": ["case map", "tma map"],
    "grid": [],
    "regions": ["annotations"],
}
STAINS = {"": "", "hdab": "H-DAB", "dab": "H-DAB", "ihc": "H-DAB", "he": "H&E", "hande": "H&E"}
MOST_SLIDES = 20_000


def problems_error(problems: Iterable[str]) -> IsostainError:
    problems = list(dict.fromkeys(problems))
    lines = [f"- {each}" for each in problems[:100]] + [f"- and {len(problems) - 100} more"] * (len(problems) > 100)
    return IsostainError(problems[0] if len(problems) == 1 else "\n".join([f"{len(problems)} problems:", *lines]))


def read_sheet(path: PathLike) -> Study:
    """Read a sheet with the columns slide, batch and control, and optionally marker, stains, case and mpp.

    The optional columns map, grid and regions name a slide's map of cases, saved cores and GeoJSON. Files are found
    relative to the sheet. Batches and markers that differ only in letter case or spacing are one.
    All the sheet's problems are listed in one error.
    """
    study, problems = sheet_and_problems(path)
    if problems:
        raise problems_error(problems)
    return study


def sheet_and_problems(path: PathLike) -> tuple[Study, list[str]]:
    """The study of the sheet's sound rows, and what is wrong with the others."""
    table, folder = read_table(path, REQUIRED, OPTIONAL), Path(path).expanduser().absolute().parent
    if not 0 < len(table.rows) <= MOST_SLIDES:
        raise IsostainError(f"{table.name} lists {len(table.rows):,} slides. A sheet must list 1 to {MOST_SLIDES:,}.")
    entries, lines, problems = list[Entry](), dict[str, int](), list[str]()
    spellings, stains = dict[tuple[str, str], str](), dict[str, str]()
    for row in table.rows:
        batch, marker = (
            spellings.setdefault((column, same_name(row[column], column)), row[column])
            for column in ("batch", "marker")
        )
        with Refusal() as refusal:
            entry = _entry(row, folder, batch, marker)
            if (first := lines.setdefault(entry.name.casefold(), row.line)) != row.line:
                raise IsostainError(
                    f"{row.where}: line {first} has a slide named {entry.name} too. Rename or remove one."
                )
            if (kind := STAINS.get(fold(row["stains"]))) is None:
                raise IsostainError(f"{row.where}: the stains {row['stains']!r} are unknown. Write H-DAB or H&E.")
            if kind and stains.setdefault(marker, kind) != kind:
                raise IsostainError(
                    f"{row.where}: one marker has both H-DAB and H&E. Give the H&E slides their own marker."
                )
            entries.append(_with_drawings(entry, row, folder))
        problems += filter(None, [refusal.message])
    names = dict.fromkeys(each.marker for each in entries)
    if len(names) > 1 and "" in names and all(each.control for each in entries if not each.marker):
        problems.append(f"{table.name}: some controls have no marker, so they would serve no slide. Fill it in.")
    markers = [Marker.named(name, stains=stains.get(name) or STAINS.get(fold(name)) or "H-DAB") for name in names]
    return Study(slides=entries, markers=markers), problems


def _entry(row: Row, folder: Path, batch: str, marker: str) -> Entry:
    for column in ("slide", "batch"):
        if not row[column]:
            raise IsostainError(f"{row.where} has no {column}. Fill it in, or remove the row.")
    control, mpp = row.yes_no("control"), row.number("mpp")
    if mpp is not None and not 0.01 <= mpp <= 100:
        raise IsostainError(f"{row.where}: {row['mpp']} is no pixel size. Give µm per pixel, such as 0.25.")
    path = _path(row, "slide", folder)
    name = slide_name(path) if path.suffix.lower() in SUFFIXES else path.name
    return Entry(name=name, file=File.of(path), batch=batch, marker=marker, control=control, case=row["case"], mpp=mpp)


def _path(row: Row, column: str, folder: Path) -> Path:
    if any(each < " " for each in row[column]):
        raise IsostainError(f"{row.where}: the {column}'s name holds a line break or control character. Retype it.")
    path = folder / Path(row[column].strip('"').replace("\\", "/")).expanduser()
    return path if path.exists() else Path(str(path).replace("\xa0", " "))  # pasted text has no-break spaces


def _with_drawings(entry: Entry, row: Row, folder: Path) -> Entry:
    """The slide with the cores, cases and regions that its row names. One that cannot be opened is reported later."""
    files = {column: _path(row, column, folder) for column in ("map", "grid", "regions") if row[column]}
    slide = None
    with Refusal():
        slide = open_slide(entry.file.path, entry.mpp) if files else None
    if slide is None:
        return entry
    with Refusal() as refusal:
        grid = Grid.load(files["grid"]).on(slide) if "grid" in files else None
        if "map" in files:
            case_map = read_map(files["map"])
            grid = apply_map(grid or find_cores(slide), case_map)
        regions = as_regions(files["regions"], slide) if "regions" in files else None
        if grid and regions and not all(each.excluded for each in regions.items):
            raise IsostainError("A slide is scored by core or by region. Keep only regions that are named exclude.")
    if refusal.message:
        raise IsostainError(f"{row.where}: {refusal.message}")
    return entry.replace(grid=grid, regions=regions)


def read_folders(folder: PathLike) -> Study:
    """Read a folder that holds one folder a batch. A slide with the word "control" in its name is a control."""
    folder, study = Path(folder).expanduser(), Study()
    batches = sorted(each for each in folder.iterdir() if each.is_dir() and each.suffix.lower() not in SUFFIXES)
    for batch in batches:
        for path in sorted(batch.iterdir()):
            if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
                words = "".join(each if each.isalpha() else " " for each in path.name.lower()).split()
                # A negative or isotype control is not a section of the reference block.
                control = "control" in words and not {"neg", "negative", "isotype"} & set(words)
                study = study.add(path, batch.name, control=control)
    if not study.slides:
        raise IsostainError(f"{folder.name} holds no folders of slides. Put each batch's slides in a folder inside it.")
    return study
