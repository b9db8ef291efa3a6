"""The HER2 grade."""

import pandas as pd

from ...scoring.her2.rules import Her2Settings
from ...scoring.her2.scores import Her2Scores, score_her2
from ...slides.regions import Regions
from ...stains.stain_sets import stain_set
from ..analysis import Analysis
from ..contents import StudyContents
from ..files import model_path
from ..prepared import PreparedSlide
from ..records import Entry, Marker


class Her2Analysis(Analysis[Her2Scores]):
    name = "her2"
    settings_type = Her2Settings
    settings_field = "her2"
    method = 2
    prefix = "her2_"
    main_columns = ("score", "category", "grade_min", "grade_max", "reason")
    switch = "Grade HER2"

    def is_wanted(self, entry: Entry, marker: Marker) -> bool:
        return marker.her2 is not None and stain_set(marker.stains).has_chromogen

    def inputs(self, study: StudyContents, entry: Entry) -> list[object]:
        marker = study.marker(entry.marker)
        return [marker.her2, marker.her2_model]

    def run(self, slide: PreparedSlide, regions: Regions) -> Her2Scores:
        model = model_path(slide.marker.her2_model)
        return score_her2(slide.slide, regions, profile=slide.profile, settings=slide.marker.her2, model=model)

    def summary(self, result: Her2Scores) -> pd.DataFrame:
        return result.overall.drop(columns="region")

    def describe(self, marker: Marker) -> str:
        variant = (marker.her2 or Her2Settings()).variant
        rule = "a model that the user taught" if marker.her2_model else f"the ASCO/CAP rule for {variant} cancer"
        return f"HER2 was graded from the completeness and intensity of each cell's membrane, by {rule}."


HER2 = Her2Analysis()
