"""How the scores of the two analyses of cells are put into words, doubted and corrected."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...plots.lettering import LegendEntry
from ...plots.overlays import UNCOUNTED, CellOverlay
from ...scoring.clinical.hot_spot import HotSpot
from ...scoring.clinical.immune import CPS_CUTOFFS, TPS_CUTOFFS
from ...scoring.clinical.scores import NucleusScores, Scoring, score_counts
from ...scoring.her2.corrected import corrected_her2
from ...scoring.her2.overlay import COLOURS
from ...scoring.her2.rules import CLASSES, PERCENT, PERCENTS, Her2Settings
from ...scoring.her2.scores import Her2Scores
from ...scoring.nuclei.corrections import CellCorrection, corrected
from ...scoring.nuclei.found import Nuclei
from ...scoring.nuclei.grading import GRADE_COLOURS, GRADES
from ..analysis import Analysis
from ..prepared import PreparedSlide
from ..records import Marker
from .wording import CHANCE_ALONE, cell_details, her2_details

NEAR = 0.25  # a score within this share of a cut-off is near it
WIDEST_SPREAD = 25.0  # points of percent positive between the parts of a case
FEW = 2  # a row has few cells below this many times the least that gives a score
CUT_OFFS = {"Ki67": (5, 30), "ER": (1, 10), "PR": (1,)}  # percent positive
COUNTED_CELL = (0, 110, 0)  # the colour of a cell that has no grade or no stain to show
CATEGORIES = {
    "Ki67": ("low", "intermediate", "high"),
    "ER": ("negative", "low positive", "positive"),
    "PR": ("negative", "positive"),
}


def _is_near(score: float, cut_off: float) -> bool:
    return abs(score - cut_off) <= NEAR * cut_off


def _spread(row: pd.Series, column: str, least: float, form: str) -> list[str]:
    """A case whose cores or slides are this far apart may hold another patient's tissue, or be uneven."""
    low = row.get(f"{column}_min")
    high = row.get(f"{column}_max")
    if pd.isna(low) or pd.isna(high) or high - low < least:
        return []
    return [f"its parts range from {form.format(low)} to {form.format(high)}"]


def _few_cells(row: pd.Series, least: int) -> list[str]:
    return [f"only {row.cells:.0f} cells"] if row.cells < FEW * least else []


class ReviewedCells(Analysis[NucleusScores]):
    mapped_column = "percent_positive"
    footnote = CHANCE_ALONE
    score_columns = ("cells", "percent_positive", "h_score", "allred", "category", "density", "tps", "cps")

    def headline(self, row: pd.Series, marker: Marker) -> str:
        if pd.notna(row.get("tps")):
            return f"TPS {row.tps:.1f} %, CPS {row.cps:.1f}"
        if pd.notna(row.get("density")):
            return f"{row.density:,.0f} positive cells per mm²"
        if pd.isna(row.get("percent_positive")):
            return ""
        score = f"{row.percent_positive:.1f} % positive"
        if pd.notna(row.get("ci_low")):
            score += f" ({row.ci_low:.0f}–{row.ci_high:.0f})"
        return f"{score}, {row.category}" if isinstance(row.category, str) and row.category else score

    def doubts(self, row: pd.Series, marker: Marker) -> list[str]:
        scoring = marker.cells or Scoring()
        cut_offs: Sequence[float] = CUT_OFFS.get(scoring.preset.scale, ())
        if scoring.preset.scale == "Ki67" and scoring.ki67_cutoff:
            cut_offs = [scoring.ki67_cutoff]
        near = [f"near {each:g} %" for each in cut_offs if row.ci_low <= each <= row.ci_high]
        if pd.notna(row.get("tps")):
            near += [f"TPS near {each} %" for each in TPS_CUTOFFS if _is_near(row.tps, each)]
            near += [f"CPS near {each}" for each in CPS_CUTOFFS if _is_near(row.cps, each)]
        spread = _spread(row, "percent_positive", WIDEST_SPREAD, "{:.0f} %")
        return near + spread + _few_cells(row, scoring.least_cells)

    def grade_names(self, marker: Marker) -> tuple[str, ...]:
        return CATEGORIES.get((marker.cells or Scoring()).preset.scale, ("negative", "positive"))

    def title(self, marker: Marker) -> str:
        return marker.name or (marker.cells or Scoring()).marker

    def details(self, row: pd.Series, marker: Marker) -> list[str]:
        return cell_details(row, marker.cells or Scoring())

    def overlay(self, slide: PreparedSlide, result: NucleusScores) -> CellOverlay:
        spots = result.table.filter(["hot_spot", "hot_spot_y", "hot_spot_x", "hot_spot_radius"]).dropna()
        legend = [*map(LegendEntry, GRADES, GRADE_COLOURS), UNCOUNTED]
        grades = result.nuclei.grade
        if not result.nuclei.profile.stain_set.has_chromogen:
            legend = [LegendEntry("nucleus", COUNTED_CELL), UNCOUNTED]
            grades = np.zeros_like(grades)
        return CellOverlay(
            slide.slide,
            result.rows,
            legend,
            {index: HotSpot(*spot) for index, *spot in spots.itertuples() if spot},
            outlines=result.nuclei.bodies,
            grades=grades,
            members=result.counted,
        )

    def cells(self, result: NucleusScores) -> Nuclei:
        return result.nuclei

    def corrected(self, result: NucleusScores, corrections: Sequence[CellCorrection]) -> NucleusScores:
        nuclei = corrected(result.nuclei, corrections)
        return result if nuclei is result.nuclei else NucleusScores(nuclei, result.settings)

    def quick_row(self, result: NucleusScores, place: int | None) -> pd.Series:
        """Hot spots and tumour areas take long to find again, so they are left out."""
        scale = result.settings.preset.scale
        if scale not in ("Ki67", "density"):
            return super().quick_row(result, place)
        row = super().quick_row(NucleusScores(result.nuclei, result.settings.replace(scale="percent")), place)
        if scale == "Ki67" and pd.notna(row.percent_positive):
            row["category"] = score_counts(row[list(GRADES)].to_numpy(), result.settings).category.item()
        return row


class ReviewedHer2(Analysis[Her2Scores]):
    mapped_column = "grade"
    footnote = CHANCE_ALONE
    score_columns = ("cells", "grade", "score", "category")

    def headline(self, row: pd.Series, marker: Marker) -> str:
        return f"{row.score}, {row.category}" if isinstance(row.get("score"), str) and row.score else ""

    def doubts(self, row: pd.Series, marker: Marker) -> list[str]:
        """Each grade needs over 10 % of the cells to be of its class or a higher one."""
        at_least = row[list(PERCENTS[:0:-1])].astype(float).cumsum()
        near = [f"near {PERCENT} % of the cells"] if any(_is_near(each, PERCENT) for each in at_least) else []
        return near + _spread(row, "grade", 2, "{:.0f}") + _few_cells(row, (marker.her2 or Her2Settings()).least_cells)

    def grade_names(self, marker: Marker) -> tuple[str, ...]:
        return "0", "0 (ultralow)", "1+", "2+", "3+"

    def title(self, marker: Marker) -> str:
        return f"{marker.name or 'HER2'}, {(marker.her2 or Her2Settings()).variant}"

    def details(self, row: pd.Series, marker: Marker) -> list[str]:
        return her2_details(row)

    def overlay(self, slide: PreparedSlide, result: Her2Scores) -> CellOverlay:
        counts_tumour = result.table.counted.str.startswith("tumour")
        counted = [
            members[result.tumour[members]] if only_tumour else members
            for members, only_tumour in zip(result.nuclei.members, counts_tumour, strict=True)
        ]
        legend = [LegendEntry(name, COLOURS.get(name, COUNTED_CELL)) for name in CLASSES]
        return CellOverlay(
            slide.slide,
            result.rows,
            [*legend, UNCOUNTED],
            outlines=result.outlines,
            grades=result.classes,
            members=counted,
            stained=result.nuclei.whole_cells().stained,
        )

    def cells(self, result: Her2Scores) -> Nuclei:
        return result.nuclei.replace(grade=result.classes, tumour=result.tumour)

    def corrected(self, result: Her2Scores, corrections: Sequence[CellCorrection]) -> Her2Scores:
        return corrected_her2(result, corrections)
