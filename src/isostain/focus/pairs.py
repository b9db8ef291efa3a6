"""Whether blur or colour goes with the results that changed on rescanning (Ogura et al., 2020)."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from ..base.errors import IsostainError, Refusal
from ..base.files import PathLike
from ..base.progress import report
from ..base.sheets import Row, read_table
from .blur import DEFAULT
from .rescans import CHANNELS, compare_scans

COLUMNS = {
    "first": ["first scan", "scan 1", "slide 1"],
    "second": ["second scan", "scan 2", "slide 2"],
    "first_result": ["result 1"],
    "second_result": ["result 2"],
}
MEASURES = ["blur", "blur_change", *(f"l1_{name}" for name in CHANNELS)]


@dataclass(frozen=True, eq=False)
class PairStudy:
    """Pairs of scans with the result that each scan gave.

    Attributes
    ----------
    table : DataFrame
        A row a pair: the scans, their results, flipped, the columns of `compare_scans`, blur (of the blurrier scan),
        blur_change, and a note that says why a pair was not measured.

    Examples
    --------
    >>> pair = {"first": "Ki67/case-02_a.ome.tif", "second": "Ki67/case-02_a.ome.tif"}
    >>> pd.DataFrame([pair | {"first_result": "low", "second_result": "low"}]).to_csv("pairs.csv", index=False)
    >>> path = iso.write_table(iso.compare_pairs("pairs.csv").sheets, "pairs.xlsx")
    """

    table: pd.DataFrame

    @property
    def flipped_percent(self) -> float:
        """The percent of the pairs whose two results differ."""
        return 100 * float(self.table.flipped.mean())

    @property
    def summary(self) -> str:
        """How many results flipped, in words."""
        flipped = self.table.flipped.sum()
        unmeasured = self.table.l1_red.isna().sum()
        text = f"{flipped} of {len(self.table)} results flipped ({self.flipped_percent:.0f} %)."
        if unmeasured:
            text += f" {unmeasured} of the pairs could not be compared; their notes say why."
        return text

    @property
    def sheets(self) -> dict[str, pd.DataFrame]:
        """The three tables, for `write_table`."""
        concordance = self.concordance.rename_axis(index="first ↓ second →", columns=None).reset_index()
        return {"pairs": self.table, "concordance": concordance, "tests": self.tests}

    @cached_property
    def concordance(self) -> pd.DataFrame:
        """How many pairs had each first result (rows) and each second result (columns)."""
        results = sorted({*self.table.first_result, *self.table.second_result})
        counts = pd.crosstab(self.table.first_result, self.table.second_result)
        return counts.reindex(index=results, columns=results, fill_value=0)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """For each measure: the groups' sizes and medians, and a two-sided Mann–Whitney test (NaN with one group)."""
        from scipy.stats import mannwhitneyu

        rows = []
        for measure in MEASURES:
            flipped, steady = (self.table[measure][self.table.flipped == side].dropna() for side in (True, False))
            u, p = mannwhitneyu(flipped, steady) if len(flipped) and len(steady) else (math.nan, math.nan)
            rows.append((measure, len(flipped), len(steady), flipped.median(), steady.median(), u, p))
        return pd.DataFrame(
            rows, columns=["measure", "flipped", "unflipped", "median_flipped", "median_unflipped", "u", "p"]
        )


def compare_pairs(sheet: PathLike, *, method: str = DEFAULT.method, quick: bool = DEFAULT.quick) -> PairStudy:
    """Compare each pair of scans in a sheet, and test what sets apart those whose result flipped.

    Parameters
    ----------
    sheet : path
        CSV or XLSX with the columns first and second (paths, relative to the sheet), first_result and second_result.
        It may have mpp. Results that differ only in letter case are the same.
    method : {"edge", "wavelet"}
        The index of blur, as for `measure_focus`.
    quick : bool
        Sample the tissue, and do not measure all of it.

    Returns
    -------
    PairStudy
        A row for each pair, how often the results agree, and the tests.

    References
    ----------
    Ogura et al., "Impact of blurs on machine-learning aided digital pathology image analysis", 2020.

    Examples
    --------
    >>> pair = {"first": "Ki67/case-02_a.ome.tif", "second": "Ki67/case-02_a.ome.tif"}
    >>> pd.DataFrame([pair | {"first_result": "low", "second_result": "high"}]).to_csv("rescans.csv", index=False)
    >>> iso.compare_pairs("rescans.csv").table.flipped.tolist()
    [True]
    """
    settings = DEFAULT.replace(method=method, quick=quick)
    folder = Path(sheet).expanduser().parent
    lines = read_table(sheet, COLUMNS, ["mpp"]).rows
    if not lines:
        raise IsostainError(f"{Path(sheet).name} lists no pairs. Add a line for each.")
    for line in lines:
        _check(line, folder)
    rows: list[dict[str, object]] = []
    spellings: dict[str, str] = {}
    for line in lines:
        report("Comparing pairs", len(rows), len(lines))
        row = {key: spellings.setdefault(line[key].casefold(), line[key]) for key in ("first_result", "second_result")}
        scans = {key: line[key] for key in ("first", "second")}
        with Refusal() as refusal:
            first, second = (_path(folder, each) for each in scans.values())
            found = compare_scans(first, second, line.number("mpp"), method=settings.method, quick=settings.quick)
            measured = found.table.iloc[0].to_dict()
        if refusal.message:
            measured = {"note": refusal.message}
        rows.append(measured | scans | row)
    report("Comparing pairs", len(rows), len(lines))
    table = pd.DataFrame(rows).reindex(columns=[*COLUMNS, "flipped", "blur_first", "blur_second", *MEASURES, "note"])
    return PairStudy(
        table.assign(
            flipped=table.first_result != table.second_result,
            blur=table[["blur_first", "blur_second"]].max(axis=1, skipna=False),
            blur_change=(table.blur_first - table.blur_second).abs(),
        )
    )


def _path(folder: Path, text: str) -> Path:
    return folder / Path(text.replace("\\", "/")).expanduser()


def _check(line: Row, folder: Path) -> None:
    """Mistakes in the sheet are found before any slide is read."""
    line.number("mpp")
    for column in COLUMNS:
        if not line[column]:
            raise IsostainError(f"{line.where} has no {column}. Fill it in, or remove the line.")
        if column in ("first", "second") and not _path(folder, line[column]).exists():
            raise IsostainError(f"{line.where}: {line[column]} does not exist. Give its path relative to the sheet.")
