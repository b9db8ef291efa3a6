"""Writing tables so that text stays text and numbers keep their decimal point."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from .errors import IsostainError
from .files import PathLike, staged

FORMULA = ("=", "+", "-", "@", "\t", "\r")
HEADINGS = {
    "li": "area score (LI) %", "qs": "area QS", "share_of": "area of", "li_min": "least area %",
    "li_max": "most area %", "percent_positive": "positive cells %", "hot_spot": "hot spot %",
    "ks": "KS", "rmse": "RMSE", "tissue_mm2": "mm²",
    "h_score": "H-score", "ci_low": "CI from", "ci_high": "CI to", "iou": "IoU", "f1": "F1",
    "area_mm2": "mm²", "intense_percent": "intense %", "moderate_percent": "moderate %", "faint_percent": "faint %",
    "unstained_percent": "unstained %", "percent_weak": "weak %", "percent_moderate": "moderate %",
    "percent_strong": "strong %",
    "blurred_percent": "blurred %", "density": "positive/mm²", "density_in_tumour": "in tumour/mm²",
    "density_in_stroma": "in stroma/mm²", "tps": "TPS %", "cps": "CPS", "tps_category": "TPS band",
    "cps_category": "CPS band", "all_cells_score": "over all cells", "tumour_percent_positive": "tumour %",
    "all_percent_positive": "all cells %", "weighted_global": "global %", "untaught_f1": "untaught F1",
}  # fmt: skip
CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # XML cannot hold these


class HasTable(Protocol):
    """A result with a table, such as scores or nuclei."""

    @property
    def table(self) -> pd.DataFrame: ...


def write_table(
    table: pd.DataFrame | HasTable | Mapping[str, pd.DataFrame | HasTable],
    path: PathLike,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> Path:
    """Write a result's table, or a DataFrame, as ``.csv`` or ``.xlsx``. A dict of them becomes a workbook's sheets.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    table : DataFrame, a result with a table, or a dict of these
        The keys of a dict name the sheets.
    path : path
        It ends in ``.csv`` or ``.xlsx``.
    overwrite : bool
        Replace an existing file.
    inputs : list of Path
        Files that must not be replaced, even so.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> iso.write_table(iso.score_area("Ki67/case-02_a.ome.tif"), "area.xlsx").name
    'area.xlsx'
    """
    path = Path(path).expanduser()
    given = table if isinstance(table, Mapping) else {"scores": table}
    sheets = {name: each if isinstance(each, pd.DataFrame) else each.table for name, each in given.items()}
    if path.suffix.lower() not in (".csv", ".xlsx") or (len(sheets) > 1 and path.suffix.lower() == ".csv"):
        raise IsostainError(f"Cannot write this as {path.name}. End the name in .xlsx, or in .csv for a single table.")
    with staged(path, overwrite, inputs) as part:
        if path.suffix.lower() == ".csv":
            (only,) = sheets.values()
            only.map(_inert).rename(columns=_inert).to_csv(part, index=False, encoding="utf-8-sig", lineterminator="\n")
        else:
            _write_workbook(sheets, part)
    return path


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA) else value


def _write_workbook(sheets: Mapping[str, pd.DataFrame], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    for name, table in sheets.items():
        if len(table) >= 1 << 20:
            raise IsostainError(f"The table {name} has more rows than a workbook can hold. Save it as .csv.")
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for values in (table.columns, *table.itertuples(index=False)):
            cells = []
            for value in values:
                text = isinstance(value, str)
                cell = WriteOnlyCell(sheet, CONTROL.sub(" ", value) if text else None if pd.isna(value) else value)
                if text:
                    cell.data_type = "s"
                cells.append(cell)
            sheet.append(cells)
    book.save(path)


def shown_heading(column: Any) -> str:
    return HEADINGS.get(column, str(column).replace("_", " ").replace("her2", "HER2"))


def shown_value(value: Any) -> str:
    """A cell as people read it: three or four figures, yes or no, and nothing for no value."""
    if isinstance(value, str) or pd.isna(value):
        return value if isinstance(value, str) else ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if value == int(value) and (pd.api.types.is_integer(value) or value == 0 or abs(value) >= 100):
        return f"{int(value):,}"
    return "<0.001" if 0 < value < 5e-4 else f"{value:.{3 if abs(value) < 1 else 2 if abs(value) < 10 else 1}f}"
