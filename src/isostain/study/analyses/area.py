"""The labelling index and the quick score."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ...plots.overlays import AreaOverlay
from ...scoring.area.scores import AreaScores, PixelRule, Thresholds, score_area
from ...slides.raster import overlap_each_other, union_of
from ...slides.regions import Region, Regions
from ...stains.measuring import ready_to_score
from ...stains.stain_sets import stain_set
from ...stains.tissue import UsableTissue
from ..analysis import Analysis
from ..prepared import PreparedSlide
from ..records import Entry, Marker, Scores

PIXEL_COUNTS = ["tissue_px", "positive_px", "negative_px"]


class AreaAnalysis(Analysis[AreaScores]):
    name = "area"
    settings_type = Thresholds
    settings_field = "thresholds"
    method = 2
    is_fallback = True
    mapped_column = "li"
    main_columns = ("li", "qs", "share_of", "tissue_mm2")

    def is_wanted(self, entry: Entry, marker: Marker) -> bool:
        return stain_set(marker.stains).has_chromogen

    def run(self, slide: PreparedSlide, regions: Regions) -> AreaScores:
        return score_area(slide.slide, regions, slide.profile, slide.marker.thresholds)

    def summary(self, result: AreaScores) -> pd.DataFrame:
        scored = result.table.dropna(subset="li")
        areas = [result.rows[index].geometry for index in scored.index]
        if overlap_each_other(areas):
            whole = Regions(items=(Region(name="all", geometry=union_of(areas)),))
            scored = score_area(result.slide, whole, result.rule.profile, result.rule.thresholds).table
        weights = scored.tissue_px
        if result.rule.thresholds.mode == "nuclear":
            weights = scored.positive_px + scored.negative_px
        row = {name: np.average(scored[name], weights=weights) if len(scored) else np.nan for name in ("li", "qs")}
        row |= {name: scored[name].sum(min_count=1) for name in (*PIXEL_COUNTS, "tissue_mm2")}
        return pd.DataFrame([row])

    def headline(self, row: pd.Series, marker: Marker) -> str:
        if pd.isna(row.get("li")):
            return ""
        return f"area score: {row.li:.1f} % of the area of the {marker.thresholds.share_of} is stained"

    def title(self, marker: Marker) -> str:
        return marker.name or "Stained area"

    def details(self, row: pd.Series, marker: Marker) -> list[str]:
        details = [f"This is a share of area, not a count of cells. The quick score is {row.qs:.3f}."]
        if pd.notna(row.get("li_min")) and row.li_min != row.li_max:
            details.append(f"Its regions range from {row.li_min:.1f} to {row.li_max:.1f} %.")
        return details

    def overlay(self, slide: PreparedSlide, result: AreaScores) -> AreaOverlay:
        return AreaOverlay(result.slide, result.rows, rule=result.rule)

    def labels(self, marker: Marker) -> dict[str, str]:
        return {"share_of": marker.thresholds.share_of}

    def describe(self, marker: Marker) -> str:
        limits = marker.thresholds
        chromogen = stain_set(marker.stains).names[1]
        return (
            f"A pixel was positive if its {chromogen} was over {limits.dab:g} and over {limits.factor:g} times its "
            f"haematoxylin. The labelling index (LI) is the positive percentage of the area of the {limits.share_of}, "
            f"and the quick score (QS) is LI / 100 times the mean {chromogen} of the positive pixels [Van Eycke]."
        )

    def restored(self, slide: PreparedSlide, record: Scores, regions: Callable[[], Regions]) -> AreaScores:
        """The mask is a function of each pixel, so the stored table is all that is needed."""
        pixels, profile = ready_to_score(slide.slide, slide.profile)
        tissue = UsableTissue(pixels, regions())
        return AreaScores(record.table, pixels, tissue.rows, PixelRule(profile, slide.marker.thresholds))


class AreaBeforeAnalysis(AreaAnalysis):
    """The cores of a control array as they were scanned, which QC sets beside the same cores normalised."""

    name = "area before"
    tabled = ()

    def is_wanted(self, entry: Entry, marker: Marker) -> bool:
        is_normalised = entry.batch not in ("", marker.target)
        return entry.control and entry.grid is not None and is_normalised and super().is_wanted(entry, marker)

    def run(self, slide: PreparedSlide, regions: Regions) -> AreaScores:
        return score_area(slide.scanned, regions, slide.profile, slide.marker.thresholds)

    def describe(self, marker: Marker) -> str:
        return "The cores of control arrays were also scored before normalisation, with the target's colours."


AREA = AreaAnalysis()
AREA_BEFORE = AreaBeforeAnalysis()
