"""Scores of immune markers: positive cells per mm² in tumour and in stroma, and PD-L1's TPS and CPS.

Each has counts that can be added up over regions and slides, and a function that turns the sums into scores.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from ...slides.raster import IndexedArea, bounds_of, outline_of, union_of
from ...slides.regions import Region
from ...stains.dyes import darkness, norm
from ...stains.overview import FAINTEST, overview_of
from ..nuclei.found import Nuclei, members_of
from ..nuclei.groups import members_together
from ..nuclei.tumour_area import tumour_area

DENSITY_COUNTS = ("tissue_mm2", "tumour_mm2", "stroma_mm2", "positive_in_tumour", "positive_in_stroma")
PDL1_COUNTS = ("immune_positive",)
LEAST_MM2 = 0.01  # a smaller area has no density
NEAR_TUMOUR = 500.0  # µm, the radius of a field at 20×; immune cells further from every tumour cell do not count
TPS_CUTOFFS = (1, 50)
CPS_CUTOFFS = (1, 10, 20)


def density_counts(nuclei: Nuclei, positive: np.ndarray, groups: Sequence[Sequence[int]]) -> pd.DataFrame:
    """The `DENSITY_COUNTS` of each group of regions. Stroma is all the tissue that is not tumour."""
    tumour = tumour_area(nuclei)
    in_tumour = np.zeros(len(nuclei), bool)
    if tumour is not None:
        in_tumour[members_of(Region(name="tumour", geometry=tumour), nuclei.outlines)] = True
    pieces = IndexedArea(shapely.Polygon() if tumour is None else tumour)
    tissues = [_tissue_in(nuclei, row) for row in nuclei.rows]
    mm2 = (nuclei.mpp / 1000) ** 2
    rows = []
    for group in groups:
        tissue = union_of(tissues[index] for index in group)
        row = {"tissue_mm2": tissue.area * mm2}
        if tumour is not None:
            members = members_together(nuclei.members, group)
            inside = in_tumour[members[positive[members]]]
            row["tumour_mm2"] = (tissue & pieces.near(tissue)).area * mm2 if tissue.area else 0.0
            row["stroma_mm2"] = max(row["tissue_mm2"] - row["tumour_mm2"], 0.0)
            row["positive_in_tumour"] = inside.sum()
            row["positive_in_stroma"] = len(inside) - inside.sum()
        rows.append(row)
    return pd.DataFrame(rows, columns=list(DENSITY_COUNTS), dtype=float)


def _tissue_in(nuclei: Nuclei, row: Region) -> shapely.Geometry:
    """The part of a region that is not bare glass."""
    if row.obstacle:
        return shapely.Polygon()
    slide = nuclei.pixels()
    overview = overview_of(slide, bounds_of(row.geometry).overlap(slide.pyramid[0].whole))
    strength = cv2.blur(norm(darkness(overview.pixels, nuclei.profile.white)), (3, 3))
    return outline_of(strength > FAINTEST, overview.origin, overview.downsample) & row.geometry


def with_scores(counts: pd.DataFrame, least_cells: int) -> pd.DataFrame:
    """A table with the densities, or with TPS and CPS, as the counts that it has allow."""
    if DENSITY_COUNTS[0] in counts:
        counts = counts.join(_densities(counts))
    if PDL1_COUNTS[0] in counts:
        counts = counts.join(_pdl1_scores(counts, least_cells))
    return counts


def _densities(counts: pd.DataFrame) -> pd.DataFrame:
    """Positive cells per mm² of all tissue, of tumour and of stroma, from `positive` and the `DENSITY_COUNTS`."""

    def per_mm2(cells: str, area: str) -> pd.Series:
        mm2 = counts[area].astype(float)
        return counts[cells].astype(float) / mm2.where(mm2 >= LEAST_MM2)

    return pd.DataFrame(index=counts.index).assign(
        density=per_mm2("positive", "tissue_mm2"),
        density_in_tumour=per_mm2("positive_in_tumour", "tumour_mm2"),
        density_in_stroma=per_mm2("positive_in_stroma", "stroma_mm2"),
    )


def pdl1_counts(nuclei: Nuclei, groups: Sequence[Sequence[int]]) -> pd.DataFrame:
    """The `PDL1_COUNTS` of each group of regions: other cells near the tumour with membrane or cytoplasmic stain."""
    if nuclei.tumour is None:
        return pd.DataFrame(np.nan, range(len(groups)), list(PDL1_COUNTS))
    stained = nuclei.grade > 0
    if nuclei.cells is not None:
        stained |= nuclei.thresholds.of(nuclei.cells.cytoplasm) > 0
    counted = stained & ~nuclei.tumour
    places = nuclei.outlines.centres * nuclei.mpp
    tumour_cells = KDTree(places[nuclei.tumour], balanced_tree=False, compact_nodes=False)
    counted[counted] = np.isfinite(tumour_cells.query(places[counted], distance_upper_bound=NEAR_TUMOUR)[0])
    return pd.DataFrame({"immune_positive": [counted[members_together(nuclei.members, each)].sum() for each in groups]})


def _pdl1_scores(counts: pd.DataFrame, least_cells: int) -> pd.DataFrame:
    """TPS and CPS with their categories, from tumour_cells, tumour_positive and immune_positive.

    Both need `least_cells` tumour cells, and CPS is at most 100.
    """
    cells = counts.tumour_cells.astype(float).where(lambda each: each >= least_cells)
    tumour = counts.tumour_positive.astype(float)
    tps = 100 * tumour / cells
    cps = (100 * (tumour + counts.immune_positive.astype(float)) / cells).clip(upper=100)
    return pd.DataFrame(index=counts.index).assign(
        tps=tps,
        tps_category=[_band(each, TPS_CUTOFFS, " %") for each in tps],
        cps=cps,
        cps_category=[_band(each, CPS_CUTOFFS, "") for each in cps],
    )


def _band(score: float, cutoffs: Sequence[int], unit: str) -> str:
    """The band between two cutoffs that a score lies in. A score at a cutoff has reached it."""
    if np.isnan(score):
        return ""
    reached = sum(score >= cutoff for cutoff in cutoffs)
    if reached == 0:
        return f"under {cutoffs[0]}{unit}"
    if reached == len(cutoffs):
        return f"{cutoffs[-1]}{unit} or more"
    return f"{cutoffs[reached - 1]} to {cutoffs[reached] - 1}{unit}"
