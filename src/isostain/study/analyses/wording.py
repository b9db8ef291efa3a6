"""What a case's page says beside the score of cells."""

import math

import pandas as pd
from scipy.special import gammaincinv

from ...scoring.clinical.scales import wilson
from ...scoring.clinical.scores import Scoring
from ...scoring.her2.rules import CLASSES, PERCENTS

LEAST_SHARE = 0.5  # percent of the tissue; less is not worth a remark
CHANCE_ALONE = "Brackets hold 95 % intervals, which allow for the number of cells but not for wrong ones."


def share_in_words(percents: pd.Series) -> str:
    """A share of the tissue of one region or of several; empty if it is slight in all."""
    known = percents.dropna().astype(float)
    if known.empty or known.max() < LEAST_SHARE:
        return ""
    if len(known) == 1:
        return f"{known.max():.0f} % of the tissue"
    return f"up to {known.max():.0f} % of a region's tissue"


def _has(row: pd.Series, column: str) -> bool:
    return bool(pd.notna(row.get(column)))


def _share_with_interval(count: float, total: float) -> str:
    low, high = wilson(round(count), round(total))
    return f"{100 * count / total:.1f} % ({low:.0f}–{high:.0f})"


def cell_details(row: pd.Series, scoring: Scoring) -> list[str]:
    """Sentences on a scored row of a table of cells."""
    details = []
    if _has(row, "tps"):
        share = _share_with_interval(row.tumour_positive, row.tumour_cells)
        details.append(f"{row.tumour_positive:,.0f} of {row.tumour_cells:,.0f} tumour cells are positive: {share}.")
        details.append(f"TPS is {row.tps_category}, and CPS {row.cps_category}.")
        return details
    details.append(f"{row.positive:,.0f} of {row.cells:,.0f} cells are positive, counting {row.counted}.")
    if _has(row, "density"):
        details += _density_details(row)
    elif row.counted == "all cells" and _has(row, "tumour_percent_positive"):
        details.append(f"Cells that look like tumour: {_share_with_interval(row.tumour_positive, row.tumour_cells)}.")
    if _has(row, "hot_spot"):
        details.append(f"Hot spot: {row.hot_spot:.1f} % of {scoring.hot_spot_cells} cells.")
    if scoring.preset.scale not in ("Ki67", "density") and _has(row, "h_score"):
        allred = f", Allred {row.allred:.0f}" if scoring.preset.scale in ("ER", "PR") else ""
        details.append(f"H-score {row.h_score:.0f}{allred}.")
    return details


def _density_details(row: pd.Series) -> list[str]:
    """The interval is the exact one of a Poisson count."""
    count = round(row.positive)
    low = gammaincinv(count, 0.025) if count else 0
    high = gammaincinv(count + 1, 0.975)
    parts = [f"{row.density:,.0f} ({low / row.tissue_mm2:,.0f}–{math.ceil(high / row.tissue_mm2):,}) in all tissue"]
    for place in ("tumour", "stroma"):
        if _has(row, f"density_in_{place}"):
            parts.append(f"{row[f'density_in_{place}']:,.0f} in {place}")
    return [f"Per mm²: {', '.join(parts)}."]


def her2_details(row: pd.Series) -> list[str]:
    """Sentences on a graded row of a HER2 table."""
    shares = [
        f"{name} {_share_with_interval(row[column] * row.cells / 100, row.cells)}"
        for name, column in zip(CLASSES[:0:-1], PERCENTS[:0:-1], strict=True)
    ]
    counted = row.counted if _has(row, "counted") else "all cells"
    details = [
        f"Basis: {row.reason}.",
        f"Membranes of {row.cells:,.0f} cells, counting {counted}: {', '.join(shares)}.",
    ]
    if _has(row, "all_cells_score") and row.all_cells_score not in ("", row.score):
        details.append(f"Over all cells it would be {row.all_cells_score}.")
    return details
