"""Reading CSV, TSV, .qpmap and XLSX sheets as people save them. Every cell is text."""

import csv
import datetime
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import IsostainError
from .files import PathLike, read_text

MOST_ROWS = 100_000
MOST_CELLS = 2_000_000
MOST_BYTES = 1 << 25  # of text, or of an unpacked workbook
HEADER_WITHIN = 50  # filled rows
YES = frozenset(["yes", "y", "true", "t", "1", "1.0", "x", "✓", "ja", "wahr", "oui", "vrai", "si", "sí"])
NO = frozenset(["no", "n", "false", "f", "0", "0.0", "", "-", "nein", "falsch", "non", "faux"])
NO_NUMBER = frozenset(["", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"])
INVISIBLE = dict.fromkeys([0x200B, 0x2060, 0xFEFF])

Columns = Mapping[str, Sequence[str]] | Sequence[str]  # names, or each name with its aliases


@dataclass(frozen=True)
class Row:
    """A line under a header. ``row["slide"]`` is its text, which is empty for an optional column that is absent."""

    cells: dict[str, str]
    line: int
    sheet: str

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    @property
    def where(self) -> str:
        """The file and line, to start a message with."""
        return f"{self.sheet}, line {self.line}"

    def yes_no(self, column: str) -> bool:
        return yes_no(self[column], f"{self.where}, column {column}")

    def number(self, column: str) -> float | None:
        return number(self[column], f"{self.where}, column {column}")


@dataclass(frozen=True)
class Table:
    """The filled rows under a header, the wanted `columns` that the header has, and all its `headings` as typed."""

    rows: list[Row]
    columns: tuple[str, ...]
    headings: tuple[str, ...]
    name: str


@dataclass(frozen=True)
class Cells:
    """One sheet as rows of equal length. Empty rows and columns keep their place; `lines` counts from 1."""

    rows: list[list[str]]
    lines: list[int]
    name: str
    title: str = ""  # of a worksheet

    def header(self, required: Columns, optional: Columns = ()) -> int | None:
        """The index of the row that has all the required columns; of several, the first with the most optional ones."""
        filled = [index for index, row in enumerate(self.rows) if any(row)][:HEADER_WITHIN]

        def count(at: int, columns: Columns) -> int:
            headings = set(map(fold, self.rows[at]))
            return sum(not headings.isdisjoint(each) for each in _spellings(columns).values())

        fitting = [at for at in filled if count(at, required) == len(required)]
        return max(fitting, key=lambda at: count(at, optional), default=None)

    def table(self, required: Columns, optional: Columns = (), others: bool = False) -> Table:
        """The rows under the header that has the required columns; see `read_table`."""
        at = self.header(required, optional)
        if at is None:
            raise self._no_header(required)
        headings = self.rows[at]
        wanted = _spellings(required) | _spellings(optional)
        folded = [fold(each) for each in headings]
        places = {}
        if others:
            known = {each for spellings in wanted.values() for each in spellings}
            wanted |= {each: [fold(each)] for each in headings if fold(each) and fold(each) not in known}
        for name, spellings in wanted.items():
            if spelling := next((each for each in spellings if each in folded), None):
                if folded.count(spelling) > 1:
                    raise IsostainError(f"{self.name}, line {self.lines[at]}, has two columns {name}. Rename one.")
                places[name] = folded.index(spelling)
        rows = [
            Row({name: row[places[name]] if name in places else "" for name in wanted}, line, self.name)
            for row, line in zip(self.rows[at + 1 :], self.lines[at + 1 :], strict=True)
            if row != headings and any(row[place] for place in places.values())
        ]
        return Table(rows, tuple(places), tuple(filter(None, headings)), self.name)

    def _no_header(self, required: Columns) -> IsostainError:
        absent = [name for name, each in _spellings(required).items() if self.header({name: each}) is None]
        lacks = f"no column {' or '.join(absent)}" if absent else "no header row"
        return IsostainError(f"{self.name} has {lacks}. Give it a header row with the columns {', '.join(required)}.")


def read_table(
    path: PathLike, required: Columns, optional: Columns = (), worksheet: str | None = None, others: bool = False
) -> Table:
    """Read the table under a header, wherever in the sheet that is.

    Parameters
    ----------
    path : path
    required, optional : list of names, or dict of name to aliases
        Letter case, spaces and punctuation do not count. Where several spellings occur, the first listed wins.
    worksheet : str, optional
        Needed only where several worksheets have the required columns.
    others : bool
        Also keep every other column, under its heading as typed.

    Examples
    --------
    >>> for row in read_table("slides.csv", {"slide": ["file"], "control": []}, ["mpp"]).rows:
    ...     print(row.where, row["slide"], row.yes_no("control"), row.number("mpp"))
    """
    sheets = read_sheets(path, worksheet)
    fitting = [each for each in sheets if each.header(required) is not None]
    if len(fitting) > 1:
        known = [len(each.table(required, optional).columns) for each in fitting]
        fitting = [each for each, count in zip(fitting, known, strict=True) if count == max(known)]
    return only_sheet(fitting or sheets[:1], path).table(required, optional, others)


def only_sheet(sheets: Sequence[Cells], path: PathLike) -> Cells:
    if len(sheets) > 1:
        titles = ", ".join(repr(each.title) for each in sheets)
        raise IsostainError(f"{Path(path).name} has several worksheets that could be meant: {titles}. Choose one.")
    return sheets[0]


def read_sheets(path: PathLike, worksheet: str | None = None) -> list[Cells]:
    """A text file's one sheet, or a workbook's visible worksheets that hold anything, or the one named."""
    path = Path(path).expanduser()
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise IsostainError(f"{path.name} is in a format that cannot be read. Save it as .xlsx or .csv.")
    _limit(path.name, path.is_file() and path.stat().st_size > MOST_BYTES)
    sheets = _workbook(path, worksheet) if path.suffix.lower() in (".xlsx", ".xlsm") else [_text(path)]
    sheets = [each for each in sheets if any(map(any, each.rows))]
    if not sheets:
        raise IsostainError(f"{path.name} is empty. Check the file.")
    return sheets


def fold(heading: str) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def yes_no(text: str, where: str) -> bool:
    """Yes, TRUE, 1, x and the like. An empty cell is no."""
    word = text.strip().casefold()
    if word not in YES | NO:
        raise IsostainError(f"{where}: {text!r} is neither yes nor no. Write yes or no.")
    return word in YES


def number(text: str, where: str) -> float | None:
    """A number with a decimal point or comma, or None for an empty cell or NA. ``25 %`` is 25."""
    digits = text.strip().replace("−", "-").removesuffix("%").strip()
    if digits.casefold() in NO_NUMBER:
        return None
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", digits):
        raise IsostainError(
            f"{where}: {text!r} could be {digits.replace(',', '.')} or {digits.replace(',', '')}. Write one of those."
        )
    if not re.fullmatch(r"[+-]?(\d{1,30}[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", digits):
        raise IsostainError(f"{where}: {text!r} is not a number. Write it like 0.25, with no unit.")
    return float(digits.replace(",", "."))


def _spellings(columns: Columns) -> dict[str, list[str]]:
    aliases = columns if isinstance(columns, Mapping) else {}
    return {name: [fold(each) for each in (name, *aliases.get(name, ()))] for name in columns}


def _limit(name: str, passed: bool) -> None:
    if passed:
        raise IsostainError(
            f"{name} is over the limit of {MOST_ROWS:,} rows, {MOST_CELLS:,} cells or {MOST_BYTES >> 20} MB. "
            "Split it, or copy the table to a new file."
        )


def _cells(numbered: Iterable[tuple[int, list[str]]], name: str, title: str = "") -> Cells:
    rows: list[list[str]] = []
    lines = []
    width = 0
    for line, row in numbered:
        width = max(width, len(row))
        _limit(name, len(rows) >= MOST_ROWS or len(rows) * width > MOST_CELLS)
        rows.append([unicodedata.normalize("NFC", cell).translate(INVISIBLE).strip() for cell in row])
        lines.append(line)
    return Cells([row + [""] * (width - len(row)) for row in rows], lines, name, title)


def _text(path: Path) -> Cells:
    text = read_text(path)
    declared = re.match(r"sep=(.)\n", text)
    # The separator is the one that splits the most lines. A comma comes last, for it also occurs in numbers.
    sample = re.sub(r'"[^"]*"', "", text[:100_000]).splitlines()
    separator = declared[1] if declared else max("\t;,", key=lambda mark: sum(mark in line for line in sample))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        if declared:
            next(reader)
        cells = _cells(((reader.line_num, row) for row in reader), path.name)
    except csv.Error as error:
        raise IsostainError(f"{path.name}, line {reader.line_num}, cannot be read ({error}). Save it again.") from None
    if text.count('"') % 2 and any("\n" in cell for row in cells.rows for cell in row):
        raise IsostainError(f'{path.name} has a quotation mark (") that is never closed. Close or remove it.')
    return cells


def _workbook(path: Path, worksheet: str | None) -> list[Cells]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            _limit(path.name, sum(each.file_size for each in archive.infolist()) > MOST_BYTES)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of styles and validation rules
            book = load_workbook(path, data_only=True, keep_links=False)
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or "it is not an XLSX workbook, or has a password"
        raise IsostainError(f"Cannot read {path.name}: {reason}. Check the file, or save it again.") from error
    if worksheet:
        sheets = [each for each in book.worksheets if each.title.strip().lower() == worksheet.strip().lower()]
    else:
        sheets = [each for each in book.worksheets if each.sheet_state == "visible"]
    if not sheets:
        raise IsostainError(f"{path.name} has no worksheet {worksheet!r}. Choose from {', '.join(book.sheetnames)}.")
    return [_worksheet(each, f"{path.name} ({each.title})" if book.sheetnames[1:] else path.name) for each in sheets]


def _worksheet(sheet: Any, name: str) -> Cells:
    _limit(name, sheet.max_row * sheet.max_column > MOST_CELLS)
    rows = [[_shown(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:  # one case across its replicates, or one batch down its slides
        for row, column in merged.cells:
            rows[row - 1][column - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return _cells(enumerate(rows, 1), name, sheet.title)


def _shown(value: Any, style: str) -> str:
    """A cell's value as its reader sees it: 12 for 12.0, 007 for 7 in the format 000, 25% for 0.25."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    if style.endswith("%"):
        return f"{value * 100:.15g}%"
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    return text.zfill(len(style)) if set(style) == {"0"} else text
