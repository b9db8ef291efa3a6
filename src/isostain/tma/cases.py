"""Scores of replicate cores, summarised by case."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..base.errors import IsostainError
from ..base.tables import HasTable

GROUPS = ("batch", "marker", "stage", "case", "tissue")
OF_A_CORE = ("row", "column", "y", "x", "radius", "ci_low", "ci_high", "hot_spot_y", "hot_spot_x", "hot_spot_radius")
COUNTS = ("cells", "nuclei", "positive", "negative", "weak", "moderate", "strong", "faint", "intense")
IMMUNE_COUNTS = ("positive_in_tumour", "positive_in_stroma", "immune_positive")
SUBSETS = ("all_", "tumour_")  # they start the counts and the percent of those cells
BASIS = ("share_of", "within", "counted")  # words that say what the scores are of
FLAWS = ("blur", "blurred_percent", "artefact_percent")  # a core may have these and no score
CLASSES = ("grade", "her2_grade", "allred", "hot_spot")  # their mean is no score
UNPOOLED = r"(her2_)?(membrane_|nucleus_|rule_grade|clustered_)"  # HER2's features, which no mean of the cores gives


def by_case(
    scores: HasTable | pd.DataFrame, by: Sequence[str] | None = None, weights: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """One row a case, as if its scored cores were one piece of tissue.

    Areas and counts are added. LI and QS are pooled over the area that they are a share of, shares of cells and
    the H-score over the cells. Grades, Allred scores and hot spots give their range. HER2's features of membranes and
    nuclei are left out, and other numbers are averaged.
    For one HER2 grade a case, use the `by_case` of the HER2 scores, or `pool_her2`.
    Cores with no score are left out; a case with none has no score, and says so. Cores with no case are not listed.

    Parameters
    ----------
    scores : result or DataFrame
        A row a core, with a column ``case``.
    by : list of str, optional
        By default those of batch, marker, stage, case and tissue that the table has. Slides are pooled.
    weights : dict, optional
        For other scores, the column to weight each by.

    Returns
    -------
    DataFrame
        The groups, cores, cores_scored, the scores (the main ones also as ``_min`` and ``_max``), and a note.

    Examples
    --------
    >>> grid = iso.find_cores("control A.ome.tif").set_case(["A1", "A2"], "P1")
    >>> cases = iso.by_case(iso.score_area("control A.ome.tif", grid))
    >>> int(cases.set_index("case").cores_scored["P1"])
    2
    """
    table = scores if isinstance(scores, pd.DataFrame) else scores.table
    if "case" not in table or not (known := table["case"].fillna("").astype(str) != "").any():
        raise IsostainError("No core has a case ID. Import a map or set the cases, and score again.")
    table = table[known].reset_index(drop=True)
    by = list(by or (name for name in GROUPS if name in table))
    if absent := [name for name in (*by, *(weights or {}).values()) if name not in table]:
        raise IsostainError(f"The scores have no column {absent[0]}. Choose from {', '.join(table)}.")
    values = table.drop(columns=[*by, *OF_A_CORE, "case"], errors="ignore").select_dtypes("number").astype(float)
    values = values[[name for name in values if not re.match(UNPOOLED, name)]]
    sums = [name for name in values if _adds_up(name) or name in (weights or {}).values()]
    rates = [name for name in values if name not in sums]
    scored = values[[name for name in rates if name not in FLAWS] or rates or sums].notna().any(axis=1)
    values = values.where(scored)
    keys = [table[name] for name in by]

    def grouped(column: pd.Series) -> Any:
        return column.groupby(keys, sort=False, dropna=False)

    out = {"cores": grouped(scored).size(), "cores_scored": grouped(scored).sum()}
    for name in rates:
        weight = values[weights[name]] if weights and name in weights else _weight(name, values)
        weight = weight.where(values[name].notna())
        if not name.startswith(CLASSES):
            out[name] = grouped(values[name] * weight).sum(min_count=1) / grouped(weight).sum().replace(0, np.nan)
        if name.startswith(CLASSES) or name in ("li", "percent_positive", "h_score"):
            out |= {f"{name}_min": grouped(values[name]).min(), f"{name}_max": grouped(values[name]).max()}
    out |= {name: grouped(values[name]).sum(min_count=1) for name in sums}
    out |= {name: grouped(table[name]).first() for name in BASIS if name in table and name not in by}
    summary = pd.DataFrame(out).reset_index()
    return summary.assign(note=np.where(summary.cores_scored > 0, "", "no core has a score"))


def _adds_up(name: str) -> bool:
    counted = re.sub(f"^(her2_)?({'|'.join(SUBSETS)})?", "", name)
    return counted in COUNTS + IMMUNE_COUNTS or name.endswith(("_px", "_mm2"))


def _weight(name: str, values: pd.DataFrame) -> pd.Series:
    if name in ("li", "qs") and {"li", "tissue_px", "positive_px", "negative_px"} <= set(values):
        # LI is a share of the tissue or of the nuclei, and the table shows which.
        of_tissue = np.isclose(values.li * values.tissue_px, 100 * values.positive_px, rtol=1e-3) | values.li.isna()
        return values.tissue_px if of_tissue.all() else values.positive_px + values.negative_px
    column = {
        "mean_dab": "positive_px",
        "density": "tissue_mm2",
        "density_in_tumour": "tumour_mm2",
        "density_in_stroma": "stroma_mm2",
        "tps": "tumour_cells",
        "cps": "tumour_cells",
        "weighted_global": "weighted_global_mm2",
        **{f"{subset}percent_positive": f"{subset}cells" for subset in SUBSETS},
    }.get(name, "")
    if name not in FLAWS and re.search("^percent_|^h_score|_percent$|completeness$", name):
        column = "her2_cells" if name.startswith("her2_") else "cells"
    return values[column] if column in values else pd.Series(1.0, values.index)
