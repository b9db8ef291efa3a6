"""The HER2 grade."""

from pathlib import Path

import pandas as pd

from ...scoring.her2.model import Her2Model
from ...scoring.her2.pooling import pool_her2, ungraded_row
from ...scoring.her2.rules import Her2Settings
from ...scoring.her2.scores import Her2Scores, score_her2
from ...scoring.nuclei.found import Nuclei
from ...slides.regions import Regions
from ...stains.stain_sets import stain_set
from ...tma.cases import GROUPS, by_case
from ..contents import StudyContents
from ..files import model_path
from ..prepared import PreparedSlide
from ..records import Entry, Marker
from .cell_review import ReviewedHer2


class Her2Analysis(ReviewedHer2):
    name = "her2"
    settings_type = Her2Settings
    settings_field = "her2"
    method = 2
    prefix = "her2_"
    main_columns = ("score", "category", "reason", "counted", "cells", "all_cells_score", "grade_min", "grade_max")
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

    def pooled(self, rows: pd.DataFrame, marker: Marker) -> pd.DataFrame:
        """One grade from all the cells of each case, beside the range of its regions' grades."""
        keys = [name for name in GROUPS if name in rows]
        graded = rows[["grade", "cells", "complete_percent", "completeness"]].astype(float).where(rows.grade.notna())
        ranges = by_case(rows.filter([*keys, "within"]).join(graded)).drop(columns=["cells", "note"])
        cases = rows.groupby(keys, sort=False, dropna=False)
        if "all_cells" in rows:
            grades = pd.DataFrame([pool_her2(case, marker.her2) for _, case in cases])
        else:
            grades = pd.DataFrame([_shared_grade(case, marker.her2) for _, case in cases])
        return ranges.join(grades.astype({"grade": "Int64"}))

    def describe(self, marker: Marker) -> str:
        settings = marker.her2 or Her2Settings()
        cancer = "breast" if settings.variant == "breast" else "gastro-oesophageal"
        rule = "a model that the user taught" if marker.her2_model else f"the ASCO/CAP rule for {cancer} cancer"
        counted = "all cells" if settings.count == "all cells" else "tumour cells, or all cells where the table says so"
        return (
            f"HER2 was graded from the completeness and intensity of each cell's membrane, by {rule}, counting "
            f"{counted}. Membranes were faint from a DAB of {settings.faint:g}, weak to moderate from "
            f"{settings.moderate:g} and intense from {settings.intense:g}. The regions of a case were pooled."
        )

    def object_inputs(self, study: StudyContents, entry: Entry) -> list[object]:
        """A model may have been taught on cells that were found another way, where the faint threshold counts."""
        marker = study.marker(entry.marker)
        settings = marker.her2 or Her2Settings()
        return [settings.sensitivity, marker.her2_model, settings.faint if marker.her2_model else None]

    def save_objects(self, result: Her2Scores, stem: Path) -> Path:
        return result.nuclei.save(stem.with_suffix(".nuclei"), overwrite=True)

    def load_objects(self, slide: PreparedSlide, path: Path) -> Nuclei:
        return Nuclei.load(path).on(slide.slide)

    def from_objects(self, slide: PreparedSlide, objects: object) -> Her2Scores:
        assert isinstance(objects, Nuclei)
        settings = slide.marker.her2 or Her2Settings()
        if path := model_path(slide.marker.her2_model):
            model = Her2Model.load(path)
            model.check_settings(settings)
            return Her2Scores(objects, settings, model)
        return Her2Scores(objects, settings)


def _shared_grade(rows: pd.DataFrame, settings: Her2Settings | None) -> dict[str, object]:
    """The first method graded no cases, and today's rule may contradict it. Its regions' grade stands if they agree."""
    graded = rows[rows.grade.notna()]
    row = pool_her2(rows, settings) | ungraded_row("its regions differ in grade" if len(graded) else "")
    if graded.score.nunique() == 1:
        row |= graded[["grade", "score", "category"]].iloc[0].to_dict()
        row |= {"reason": "the grade of each region", "note": ""}
    return row


HER2 = Her2Analysis()
