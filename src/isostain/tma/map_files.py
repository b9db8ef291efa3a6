"""Reading a laboratory's map of cases, drawn as a grid or written as a list."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..base.sheets import Cells, Row, fold, number, only_sheet, read_sheets, read_table
from ..base.values import Value
from .grid import MOST_LINES
from .naming import plain

Holds = Literal["case", "tissue"]
IDS = ("case", "patient", "accession", "sample", "specimen", "donor", "study", "block", "unique")
CONTENT = {
    "case": [*(f"{name} {end}" for name in IDS for end in ("", "id", "no", "number")), "id"],
    "tissue": ["tissue type", "organ", "type", "site"],
}
POSITION = {"row": ["row no", "row number", "tma row"], "column": ["col", "column no", "column number", "tma column"]}
NAME = {"core": ["core name", "position", "core position", "spot", "tma core", "core id", "name", "region"]}
EMPTY = frozenset(["", "-", "–", "—", "x", "empty", "blank", "na", "n/a", "#n/a", "nan"])
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # as East Asian keyboards type ASCII
MANGLED = re.compile(r"#[A-Z/0]+[!?]|\d[.,]\d+E\+\d+")  # a formula's error, or a long ID that was rounded


class MapEntry(Value):
    """What a map says of one core, which is given by its row and column (from 0) or by its name."""

    row: int = 0
    column: int = 0
    core: str = ""
    case: str = ""
    tissue: str = ""


class CaseMap(Value):
    """A map as it was read.

    Attributes
    ----------
    entries : tuple of MapEntry
        The place of each core, with its case or tissue type.
    holds : tuple of str
        Whether the entries give cases, tissue types or both.
    notes : tuple of str
        Which lines were passed over.
    corner : str
        Where its headings start.
    unsure_headings : (int, int)
        How many of its first rows and columns could be headings as well as IDs, so that only the slide can tell.

    Examples
    --------
    >>> pd.DataFrame({"core": ["A1"], "case": ["P1"], "tissue": ["colon"]}).to_csv("block.csv", index=False)
    >>> iso.read_map("block.csv").holds
    ('case', 'tissue')
    """

    entries: tuple[MapEntry, ...]
    holds: tuple[Holds, ...]
    name: str = "The map"
    notes: tuple[str, ...] = ()
    corner: str = "top left"
    unsure_headings: tuple[int, int] = (0, 0)

    def without_headings(self) -> "CaseMap":
        """The map less the lines that could be headings."""
        rows, columns = self.unsure_headings
        entries = tuple(each for each in self.entries if each.row >= rows and each.column >= columns)
        lines = " and ".join(name for name, count in (("row", rows), ("column", columns)) if count)
        note = f"The first {lines} of the map was read as headings."
        return self.replace(entries=entries, notes=(*self.notes, note), unsure_headings=(0, 0))

    def translated(self, path: PathLike, code: str = "core id", worksheet: str | None = None) -> "CaseMap":
        """Replace the map's short codes by the case IDs that a second sheet lists beside its column `code`."""
        table = read_table(path, {"code": [code], "case": CONTENT["case"]}, {"tissue": CONTENT["tissue"]}, worksheet)
        known: dict[str, dict[str, str]] = {}
        for row in table.rows:
            values = {name: row[name] for name in table.columns if name != "code"}
            if row["code"] and known.setdefault(row["code"], values) != values:
                raise IsostainError(f"{row.where} gives {row['code']} a second meaning. Keep one of them.")
        if lacking := next((each.case for each in self.entries if each.case and each.case not in known), None):
            raise IsostainError(f"{table.name} does not list {lacking}, which is on the map. Add a row for it.")
        entries = tuple(each.replace(**known.get(each.case, {})) for each in self.entries)
        return self.replace(entries=entries, holds=tuple(n for n in CONTENT if n in (*self.holds, *table.columns)))


def read_map(path: PathLike, worksheet: str | None = None, holds: Holds = "case") -> CaseMap:
    """Read case IDs and tissue types from a CSV, TSV, XLSX or .qpmap file.

    A list has a header with ``case`` or ``tissue``, and with ``row`` and ``column`` or ``core``. Any other sheet is a
    grid with a cell for each core, with or without a row and a column of headings.

    Parameters
    ----------
    path : path
        The file to read.
    worksheet : str, optional
        By default the only one, or the only one with "map" or "layout" in its title.
    holds : {"case", "tissue"}
        What the cells of a grid are.

    Returns
    -------
    CaseMap
        For `apply_map` or `fit_map`.

    Examples
    --------
    >>> pd.DataFrame({"core": ["A1", "A2"], "case": ["P1", "P2"]}).to_csv("list.csv", index=False)
    >>> len(iso.read_map("list.csv").entries)
    2
    """
    sheets = read_sheets(path, worksheet)
    cells = only_sheet([each for each in sheets if re.search("map|layout", each.title, re.I)] or sheets, path)
    found = _list(cells) or _grid(cells, holds, Path(path).suffix.lower() == ".qpmap")
    if not any(each.case or each.tissue for each in found.entries):
        raise IsostainError(f"{cells.name} holds no case ID or tissue type. Check the file and the worksheet.")
    places = [(each.row, each.column) for each in found.entries]
    if any(max(lines) - min(lines) >= MOST_LINES for lines in zip(*places, strict=True)):
        raise IsostainError(f"{cells.name} spans over {MOST_LINES} rows or columns, which is the limit. Check it.")
    return found.replace(entries=_tidied(found))


def _tidied(found: CaseMap) -> tuple[MapEntry, ...]:
    """Undo what spreadsheets do to IDs, or refuse where that cannot be done. "Liver" and "liver." are one type."""
    cases = [each.case for each in found.entries]
    if mangled := next(filter(MANGLED.fullmatch, cases), None):
        raise IsostainError(
            f"{found.name} has the case {mangled}, which a spreadsheet has put in place of an ID. "
            "Format the cells as text, and enter it again."
        )
    # Whole numbers beside an empty cell are often saved as 12.0. Beside 12.1, that is an ID of its own.
    are_whole = not any(re.fullmatch(r"\d+\.(?!0$)\d+", case) for case in cases)
    spellings: dict[str, str] = {}
    return tuple(
        each.replace(
            case=re.sub(r"^(\d+)\.0$", r"\1", each.case) if are_whole else each.case,
            tissue=spellings.setdefault(each.tissue.casefold().rstrip("."), each.tissue),
        )
        for each in found.entries
    )


def _list(cells: Cells) -> CaseMap | None:
    where = next((each for each in (POSITION, NAME) if cells.header(each) is not None), None)
    what = next((name for name in CONTENT if cells.header({name: CONTENT[name]} | (where or {})) is not None), None)
    if not where or not what:
        if where is POSITION or (what and cells.header({"case": ["case id"]}) is not None and len(cells.rows[0]) < 4):
            raise IsostainError(
                f"{cells.name} is a list that lacks a column. It needs case or tissue, and core or row and column."
            )
        return None
    table = cells.table(where | {what: CONTENT[what]}, CONTENT)
    holds = tuple(name for name in CONTENT if name in table.columns)
    entries: dict[object, MapEntry] = {}
    notes = []
    for row in table.rows:
        values = {name: _content(row[name]) for name in holds}
        filled = [text for text in row.cells.values() if text]
        if (
            len(filled) == 1
            and " " in filled[0]
            and not any(values.values())
            and not re.fullmatch(r"\w+ \d+", filled[0])
        ):
            notes.append(f"Line {row.line} was read as a remark.")
            continue
        if not all(row[name] for name in where):
            raise IsostainError(f"{row.where} lacks its {' or '.join(where)}. Fill it in, or remove the line.")
        entry = MapEntry(**values, **({"core": row["core"]} if where is NAME else {n: _index(row, n) for n in where}))
        earlier = entries.setdefault((entry.row, entry.column, plain(entry.core)), entry)
        if (earlier.case, earlier.tissue) != (entry.case, entry.tissue):
            raise IsostainError(
                f"{row.where} repeats a core with other values. Keep one line a core, one array a sheet."
            )
    return CaseMap(entries=tuple(entries.values()), holds=holds, name=cells.name, notes=tuple(notes))


def _index(row: Row, column: str) -> int:
    index = _count(row[column]) if row[column].isalpha() else number(row[column], f"{row.where}, column {column}")
    if index is None or index % 1:
        raise IsostainError(f"{row.where}: {row[column]!r} is not a {column}. Write a whole number or a letter.")
    return int(index)


def _count(heading: str) -> int | None:
    """1 for "A", "1", "Row A" or "Col 1"."""
    text = re.sub(r"^(row|column|col)(?=.)", "", fold(heading))
    if re.fullmatch("[a-z]{1,2}", text):
        return sum((ord(letter) - ord("a") + 1) * 26**power for power, letter in enumerate(reversed(text)))
    return int(text) if re.fullmatch("[0-9]{1,4}", text) else None


def _headings(line: Sequence[str], remarks: bool = False) -> list[int]:
    """The positions in a line of a run such as A, B, C or 7, 6, 5.

    The run is all that the line holds, but for a corner cell and, if allowed, remarks after it.
    """
    filled = [at for at, text in enumerate(line) if text]
    while remarks and filled and _count(line[filled[-1]]) is None:
        filled.pop()
    for run in (filled, filled[1:]):
        counts = [count for at in run if (count := _count(line[at])) is not None]
        steps = {after - before for before, after in pairwise(counts)}
        if len(counts) == len(run) > 1 and steps in ({1}, {-1}):
            return run
    return []


def _grid(cells: Cells, holds: Holds, is_qpmap: bool) -> CaseMap:
    rows = [list(row) for row in cells.rows]
    wide = max(sum(map(bool, row)) for row in rows) > 2
    for order in (rows, rows[::-1]):
        for row in filter(any, order):
            texts = [text for text in row if text]
            if not wide or not _is_remark(texts):
                break
            row[:] = [""] * len(row)
    top, bottom, left, right = _extent(rows)
    passed = [
        line
        for at, (line, row) in enumerate(zip(cells.lines, cells.rows, strict=True))
        if any(row) and not top <= at < bottom
    ]
    notes = tuple(f"Line {line} was read as a title, remark or heading." for line in passed)
    corner = _starting_corner(rows, top, bottom, left, right)
    is_bare = is_qpmap and not passed and not any(any(row[:left]) for row in rows)
    if is_bare:  # QuPath goes by position alone, so a blank line at the edge may be one of cores with no ID
        right = right if left else len(rows[0])
        top = 0
        left = 0
    entries = tuple(
        MapEntry(row=row - top, column=column - left, **{holds: _content(rows[row][column])})
        for row in range(top, min(bottom, top + MOST_LINES + 1))
        for column in range(left, right)
        if rows[row][column] or (row, column) in ((top, left), (bottom - 1, right - 1))
    )
    unsure = _unsure_headings([row[left:right] for row in rows[top:bottom]], is_bare)
    return CaseMap(entries=entries, holds=(holds,), name=cells.name, notes=notes, corner=corner, unsure_headings=unsure)


def _unsure_headings(block: list[list[str]], is_bare_qpmap: bool) -> tuple[int, int]:
    """Any labels around an empty corner of a .qpmap; or numbers such as 17, 18, 19 beside IDs that are not numbers."""
    if not any(_content(text) for row in block[1:] for text in row[1:]):
        return 0, 0
    first_column = [row[0] for row in block]
    if is_bare_qpmap and not block[0][0] and any(block[0]) and all(first_column[1:]):
        return 1, 1
    if _headings(block[0]) and not any(text.isdigit() for row in block[1:] for text in row):
        return 1, 0
    if _headings(first_column) and not any(text.isdigit() for row in block for text in row[1:]):
        return 0, 1
    return 0, 0


def _starting_corner(rows: list[list[str]], top: int, bottom: int, left: int, right: int) -> str:
    over = [row[left:right] for row in rows[:top] if any(row)]
    runs_up = left > 0 and _descends([row[left - 1] for row in rows[top:bottom]])
    runs_left = bool(over) and _descends(over[-1])
    return f"{'bottom' if runs_up else 'top'} {'right' if runs_left else 'left'}"


def _descends(line: list[str]) -> bool:
    counts = [_count(line[at]) or 0 for at in _headings(line)]
    return bool(counts) and counts[0] > counts[-1]


def _is_remark(texts: list[str]) -> bool:
    """Words alone on their line. A merged cell repeats them; replicates repeat only short IDs."""
    words = len(texts[0].split())
    return (len(texts) == 1 and words > 1) or (len(set(texts)) == 1 and words > 2) or texts[0].endswith(":")


def _extent(rows: list[list[str]]) -> tuple[int, int, int, int]:
    """The first and past-the-last row and column of the cores, inside any headings."""
    down = [at for at, row in enumerate(rows) if any(row)]
    across = [at for at, column in enumerate(zip(*rows, strict=True)) if any(column)]
    if not down:
        return 0, 0, 0, 0
    left = across[0]
    for top in down[:10]:
        over = _headings(["", *rows[top][left + 1 :]], remarks=True)
        beside = _headings([row[left] for row in rows[top + 1 :]], remarks=True)
        corner = _count(rows[top][left]) is None
        if over and beside and corner:
            return top + 1 + beside[0], top + 2 + beside[-1], left + over[0], left + over[-1] + 1
    # Headings on one side only: letters, or numbers where the IDs are not numbers.
    top = down[0]
    bottom = down[-1] + 1
    right = across[-1] + 1
    if _heads(rows[top], [text for row in rows[top + 1 :] for text in row]):
        top += 1
    elif _heads([row[left] for row in rows], [text for row in rows for text in row[left + 1 :]]):
        left += 1
    return top, bottom, left, right


def _heads(line: list[str], others: list[str]) -> bool:
    run = _headings(line)
    others = [text for text in others if _content(text)]
    if not run or not others:
        return False
    first = line[run[0]]
    if first.isdigit() and min(_count(line[at]) or 0 for at in run) > 1:
        return False  # such as 17, 18, 19, which could be IDs
    return not any(_count(text) is not None and text.isdigit() == first.isdigit() for text in others)


def _content(text: str) -> str:
    text = text.translate(FULL_WIDTH)
    return "" if text.casefold() in EMPTY else text
