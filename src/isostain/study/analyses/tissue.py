"""Classes of tissue, to which the other analyses may be limited."""

import pandas as pd

from ...base.errors import Refusal
from ...classify.region_map import RegionMap, as_region_model, find_regions
from ...classify.region_model import RegionModel
from ...slides.region_sources import combine_regions
from ...slides.regions import Regions
from ..analysis import Analysis
from ..contents import StudyContents
from ..files import model_path
from ..prepared import PreparedSlide
from ..records import Entry, Marker


class TissueAnalysis(Analysis[RegionMap]):
    name = "tissue"
    settings_field = "region_model"
    method = 2
    prepares = True
    tabled = ("slide",)  # its rows are classes, not regions

    def inputs(self, study: StudyContents, entry: Entry) -> list[object]:
        marker = study.marker(entry.marker)
        return [marker.region_model, marker.region_network]

    def run(self, slide: PreparedSlide, regions: Regions) -> RegionMap:
        return find_regions(slide.slide, slide.region_model, regions)

    def narrowing(self, marker: Marker) -> str:
        if marker.region_model and marker.region_classes:
            return f"Only {' and '.join(marker.region_classes)} counted."
        return ""

    def narrowed(self, slide: PreparedSlide, regions: Regions, result: RegionMap) -> Regions:
        return combine_regions(slide.scanned, regions, within=result.select(*slide.marker.region_classes))

    def summary(self, result: RegionMap) -> pd.DataFrame:
        return pd.DataFrame([{f"{row.region}_percent": row.percent for row in result.table.itertuples()}])

    def labels(self, marker: Marker) -> dict[str, str]:
        return {"within": " or ".join(marker.region_classes)} if marker.region_classes else {}

    def describe(self, marker: Marker) -> str:
        with Refusal():
            model = as_region_model(model_path(marker.region_model))
            if isinstance(model, RegionModel) and not model.is_taught:
                return (
                    "Tissue was taken for tumour where the cells that a built-in neural network called tumour lay "
                    "close together, and otherwise for stroma."
                )
        return "Tissue was classified into regions by a model that the user supplied."


TISSUE = TissueAnalysis()
