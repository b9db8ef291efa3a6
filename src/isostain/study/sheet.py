"""A study from a slide sheet."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from ..base.errors import IsostainError, Refusal
from ..base.files import PathLike, is_there
from ..base.sheets import NO_NUMBER, Row, Table, fold, read_table
from ..scoring.presets import preset_for
from ..slides.readers import ListedScan, open_slide
from ..slides.region_sources import as_regions
from ..slides.scan import SceneChoice
from ..stains.fitting import DEFAULT, as_stain_choice, is_profile_file
from ..stains.stain_sets import StainChoice, stains_named
from ..tma.dearray import find_cores
from ..tma.grid import Grid
from ..tma.maps import apply_map, read_map
from .fields import chosen_scans
from .files import File
from .model import Study
from .names import batch_key, marker_as_spelt
from .records import Entry, Marker

REQUIRED = {"slide": ["slides", "file", "file name", "path", "image"]}
OPTIONAL = {
    "batch": ["lot", "run", "batches", "batch id", "batch no", "batch name", "staining batch", "staining run"],
    "control": ["is control", "controls"],
    "marker": [
        "markers",
        "antibody",
        "biomarker",
        "biomarkers",
        "antigen",
        "ihc marker",
        "marker name",
        "primary antibody",
    ],
    "stains": ["stain"],
    "case": ["cases", "case id", "case no", "case number"],
    "mpp": ["µm/px", "um/px", "pixel size", "pixel size µm", "pixel size um", "microns per pixel"],
    "scene": [],
    "plane": ["focal plane"],
    "apply icc": [],
    "map": ["case map", "tma map"],
    "blank": ["blank field", "flat field"],
    "grid": [],
    "regions": ["annotations"],
}
# Passing over one of these columns would change the scores, so a heading that only resembles it is refused.
VITAL_WORDS = {
    "batch": ("batch", "lot"),
    "marker": ("marker", "antibody", "antigen"),
    "mpp": ("mpp", "pixelsize"),
}
NO_CASE = NO_NUMBER | {"?", "n.a.", "unknown"}
DRAWING_COLUMNS = ("map", "grid", "regions")
MOST_SLIDES = 20_000
MOST_PROBLEMS = 100  # listed in one message
MPP_ROUNDING = 0.03  # 0.25 may stand for a file's 0.2527


def problems_error(problems: Iterable[str]) -> IsostainError:
    problems = list(dict.fromkeys(problems))
    if len(problems) == 1:
        return IsostainError(problems[0])
    lines = [f"{len(problems)} problems:", *(f"- {each}" for each in problems[:MOST_PROBLEMS])]
    if len(problems) > MOST_PROBLEMS:
        lines.append(f"- and {len(problems) - MOST_PROBLEMS} more")
    return IsostainError("\n".join(lines))


def read_sheet(path: PathLike) -> Study:
    """Read a sheet with the column slide, and optionally batch with control, marker, stains, case, mpp and blank.

    The optional columns map, grid and regions name a slide's map of cases, saved cores and outlines. A file of
    several scans gives a slide for each, unless the column scene chooses one. The columns plane and apply icc
    are as for `open_slide`.

    Files are found relative to the sheet. Batches and markers that differ only in letter case or spacing are one.
    With no column of batches, each slide is measured on its own. All the sheet's problems are listed in one error.

    Parameters
    ----------
    path : path
        A CSV or XLSX file with a row for each slide. mpp is in µm per pixel.

    Returns
    -------
    Study
        Its slides are not yet fitted or scored.

    Examples
    --------
    >>> sheet = pd.DataFrame({"slide": ["Ki67/case-02_a.ome.tif"], "marker": ["Ki67"], "case": ["P1"]})
    >>> sheet.to_csv("one slide.csv", index=False)
    >>> iso.read_sheet("one slide.csv").entry("case-02_a").case
    'P1'
    """
    study, problems = sheet_and_problems(path)
    if problems:
        raise problems_error(problems)
    return study


def sheet_and_problems(path: PathLike) -> tuple[Study, list[str]]:
    """The study of the sheet's sound rows, and what is wrong with the others."""
    table = read_table(path, REQUIRED, OPTIONAL)
    if not 0 < len(table.rows) <= MOST_SLIDES:
        raise IsostainError(f"{table.name} lists {len(table.rows):,} slides. A sheet must list 1 to {MOST_SLIDES:,}.")
    _check_headings(table, path)
    reader = _RowReader(Path(path).expanduser().absolute().parent, any(row["batch"] for row in table.rows))
    entries = []
    problems = []
    for row in table.rows:
        with Refusal() as refusal:
            entries += reader.entries(row)
        if refusal.message:
            problems.append(refusal.message)
    names = dict.fromkeys(each.marker for each in entries)
    if len(names) > 1 and "" in names and all(each.control for each in entries if not each.marker):
        problems.append(f"{table.name}: some controls have no marker, so they would serve no slide. Fill it in.")
    markers = [
        Marker.named(name, stains=reader.stains.get(name) or stains_named(name) or DEFAULT.stains) for name in names
    ]
    return Study(slides=entries, markers=markers), problems


def _check_headings(table: Table, path: PathLike) -> None:
    """Refuse a column that would be passed over though it seems to hold batches, markers or pixel sizes."""
    if "batch" in table.columns and "control" not in table.columns:
        raise IsostainError(f"{table.name} has batches and no column control. Add one, even if it stays empty.")
    known = {fold(each) for name, aliases in (REQUIRED | OPTIONAL).items() for each in (name, *aliases)}
    unknown = [heading for heading in table.headings if fold(heading) and fold(heading) not in known]
    for heading in unknown:
        for column, words in VITAL_WORDS.items():
            resembles = any(word in fold(heading) for word in words if len(word) > 3 or word in heading.lower().split())
            if column not in table.columns and (resembles or get_close_matches(fold(heading), words, cutoff=0.8)):
                raise IsostainError(
                    f"{table.name} has a column {heading!r} and no column {column}. Rename it {column} if that is "
                    f"meant, or else add an empty column {column}."
                )
    if unknown and "marker" not in table.columns:
        rows = read_table(path, REQUIRED, OPTIONAL, others=True).rows
        for heading in unknown:
            filled = [row.cells[heading] for row in rows if row.cells.get(heading)]
            if 2 * sum(preset_for(each) is not None for each in filled) > len(filled):
                raise IsostainError(f"The column {heading!r} of {table.name} holds markers. Rename it marker.")


class _RowReader:
    """Turns rows into slides, and remembers what the rows before have said."""

    def __init__(self, folder: Path, has_batches: bool) -> None:
        self.folder = folder
        self.has_batches = has_batches
        self.batches: dict[str, str] = {}  # the first spelling of each
        self.markers: dict[str, None] = {}
        self.stains: dict[str, StainChoice] = {}  # of each marker
        self.lines: dict[str, int] = {}  # of each slide's name
        self.series: dict[Entry, Path] = {}  # the file that each slide's row named

    def entries(self, row: Row) -> list[Entry]:
        if not row["slide"] or (self.has_batches and not row["batch"]):
            raise IsostainError(f"{row.where} has no {'batch' if row['slide'] else 'slide'}. Fill it in, or remove it.")
        batch = self.batches.setdefault(batch_key(row["batch"]), row["batch"])
        control = row.yes_no("control")
        if control and not batch:
            raise IsostainError(f"{row.where} has a control and no batch. Give every slide its batch.")
        path = _path(row, "slide", self.folder)
        scene: SceneChoice | None = "all" if row["scene"].lower() == "all" else _count_from_0(row, "scene")
        with Refusal() as refusal:
            scans = chosen_scans([path], scene, has_drawings=any(row[column] for column in DRAWING_COLUMNS))
        if refusal.message:
            raise IsostainError(f"{row.where}: {refusal.message}")
        fields = {"batch": batch, "marker": self._marker(row), "control": control, "case": _case(row)}
        reading = {"plane": _count_from_0(row, "plane"), "icc": row.yes_no("apply icc")}
        if row["blank"]:
            fields["blank"] = File.of(blank := _path(row, "blank", self.folder))
            if not is_there(blank):
                raise IsostainError(f"{row.where}: the blank field {blank.name} was not found. Check the path.")
        entries = []
        for scan in scans:
            file = File.of(scan.path)
            entry = Entry(name=scan.name, file=file, scene=scan.scene, mpp=_pixel_size(row, scan), **fields, **reading)
            if self.series.setdefault(entry, path) != path:
                continue  # the sheet lists each file of a DICOM series
            if (first := self.lines.setdefault(scan.name.casefold(), row.line)) != row.line:
                raise IsostainError(
                    f"{row.where}: line {first} has a slide named {scan.name} too. Rename or remove one."
                )
            entries.append(_with_drawings(entry, row, self.folder))
        return entries

    def _marker(self, row: Row) -> str:
        with Refusal() as refusal:
            marker = marker_as_spelt(row["marker"], self.markers)
        if refusal.message:
            raise IsostainError(f"{row.where}: {refusal.message}")
        self.markers[marker] = None
        if not row["stains"]:
            return marker
        with Refusal() as refusal:
            typed = row["stains"]
            stains = as_stain_choice(_path(row, "stains", self.folder) if is_profile_file(typed) else typed)
        if refusal.message:
            raise IsostainError(f"{row.where}: {refusal.message}")
        if (first := self.stains.setdefault(marker, stains)) != stains:
            raise IsostainError(f"{row.where}: one marker has both {first} and {stains}. Give each its own marker.")
        return marker


def _case(row: Row) -> str:
    """Slides marked N/A are of no case, not all of one. A pasted space does not make a second case."""
    case = " ".join(row["case"].split())
    return "" if case.casefold() in NO_CASE else case


def _count_from_0(row: Row, column: str) -> int | None:
    number = row.number(column)
    if number is not None and (number < 0 or number % 1):
        raise IsostainError(f"{row.where}: {row[column]!r} is not a {column}. Write a whole number, counted from 0.")
    return None if number is None else int(number)


def _pixel_size(row: Row, scan: ListedScan) -> float | None:
    """The row's pixel size, if the file lacks one. Where both have one, they must agree, and the file's is used."""
    mpp = row.number("mpp")
    if mpp is None:
        return None
    if not 0.01 <= mpp <= 100:
        raise IsostainError(f"{row.where}: {row['mpp']} is no pixel size. Give µm per pixel, such as 0.25.")
    stated = None
    with Refusal():  # a slide that cannot be opened is reported later
        stated = scan.open().mpp
    if stated is None:
        return mpp
    if abs(mpp / stated - 1) > MPP_ROUNDING:
        raise IsostainError(
            f"{row.where} gives {mpp:g} µm per pixel, but {scan.path.name} states {stated:.4g}. Empty that cell. If "
            "the file is wrong, overrule it with --mpp or Study.edit."
        )
    return None


def _path(row: Row, column: str, folder: Path) -> Path:
    if any(each < " " for each in row[column]):
        raise IsostainError(f"{row.where}: the {column}'s name holds a line break or control character. Retype it.")
    path = folder / Path(row[column].strip('"').replace("\\", "/")).expanduser()
    return path if is_there(path) else Path(str(path).replace("\xa0", " "))  # pasted text has no-break spaces


def _with_drawings(entry: Entry, row: Row, folder: Path) -> Entry:
    """The slide with the cores, cases and regions that its row names. One that cannot be opened is reported later."""
    files = {column: _path(row, column, folder) for column in DRAWING_COLUMNS if row[column]}
    slide = None
    with Refusal():
        slide = open_slide(entry.file.path, entry.mpp, **entry.reading) if files else None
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
