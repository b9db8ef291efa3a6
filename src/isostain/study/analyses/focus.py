"""Blur, which flags the rows of the other analyses and may be left out of them."""

import pandas as pd

from ...focus.blur import Focus, FocusSettings, measure_focus
from ...slides.region_sources import combine_regions
from ...slides.regions import Regions
from ..analysis import Analysis
from ..contents import StudyContents
from ..prepared import PreparedSlide, sharpness_reference
from ..records import Entry, Marker
from .wording import share_in_words

NOTABLE_BLUR = 5  # percent of the tissue


class FocusAnalysis(Analysis[Focus]):
    name = "focus"
    settings_type = FocusSettings
    settings_field = "focus"
    method = 2
    main_columns = ("blur", "blurred_percent", "blurred")
    flag_columns = ("blur", "blurred_percent", "blurred")
    switch = "Check focus"
    needs_normalising = False
    prepares = True
    is_local = False  # a region is judged against the rest of its slide
    optional = True  # a scan may be too coarse to judge its focus, and still be scored

    def inputs(self, study: StudyContents, entry: Entry) -> list[object]:
        parts: list[object] = [study.marker(entry.marker).focus]
        if reference := sharpness_reference(study, entry):
            parts += [reference.file, reference.mpp]
        return parts

    def run(self, slide: PreparedSlide, regions: Regions) -> Focus:
        return measure_focus(slide.scanned, regions, reference=slide.sharpness(), **dict(slide.marker.focus or {}))

    def narrowing(self, marker: Marker) -> str:
        return "Blurred areas were left out." if marker.exclude_blurred and marker.focus else ""

    def narrowed(self, slide: PreparedSlide, regions: Regions, result: Focus) -> Regions:
        return combine_regions(slide.scanned, regions, exclude=result.exclusions)

    def left_out(self, rows: pd.DataFrame, marker: Marker) -> str:
        blurred = share_in_words(rows.blurred_percent) if self.narrowing(marker) and "blurred_percent" in rows else ""
        return f"blur over {blurred}" if blurred else ""

    def doubts(self, row: pd.Series, marker: Marker) -> list[str]:
        share = row.get("blurred_percent")
        if self.narrowing(marker) or pd.isna(share) or share < NOTABLE_BLUR:
            return []
        return [f"{share:.0f} % of the tissue is blurred, and was scored"]

    def summary(self, result: Focus) -> pd.DataFrame:
        row = {"blur": result.blur, "blurred_percent": result.blurred_percent, "blurred": result.rescan}
        return pd.DataFrame([row])

    def describe(self, marker: Marker) -> str:
        settings = marker.focus or FocusSettings()
        return (
            f"Tissue counted as blurred where defocus had added over {settings.tolerance:g} µm to the width of its "
            f"edges, and a region was flagged if over {settings.most_blurred:g} % of its tissue was blurred."
        )


FOCUS = FocusAnalysis()
