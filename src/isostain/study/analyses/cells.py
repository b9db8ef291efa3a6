"""Cells: found, graded and counted."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from ...scoring.clinical import immune
from ...scoring.clinical.scores import (
    TALLIES,
    NucleusScores,
    Scoring,
    percent_of_all_and_of_tumour,
    score_counts,
    score_nuclei,
)
from ...scoring.finding import find_nuclei
from ...scoring.nuclei.corrections import uncorrected
from ...scoring.nuclei.found import Nuclei
from ...scoring.nuclei.grading import GRADES, Compartment
from ...scoring.taught.graders import Grader
from ...slides.regions import Regions
from ...stains.stain_sets import stain_set
from ...tma.cases import GROUPS, by_case
from ..contents import StudyContents
from ..files import model_path
from ..prepared import PreparedSlide
from ..records import Entry, Marker, Scores
from .cell_review import ReviewedCells

FOUND_BY = {
    "network": "a built-in neural network that was trained on restained public images",
    "rings": "a ring filter",
    "fauzi": "an adaptive threshold after Fauzi et al.",
}
HOT_SPOT = ["hot_spot", "hot_spot_y", "hot_spot_x", "hot_spot_radius"]


class CellAnalysis(ReviewedCells):
    name = "cells"
    settings_type = Scoring
    settings_field = "cells"
    method = 2
    main_columns = (
        "counted", "cells", "percent_positive", "ci_low", "ci_high", "h_score", "allred", "category", "hot_spot",
        "weighted_global", "all_percent_positive", "tumour_cells", "tumour_percent_positive",
        "percent_weak", "percent_moderate", "percent_strong", "density", "density_in_tumour", "density_in_stroma",
        "tps", "tps_category", "cps", "cps_category",
    )  # fmt: skip
    switch = "Score cells"

    def object_inputs(self, study: StudyContents, entry: Entry) -> list[object]:
        marker = study.marker(entry.marker)
        return [marker.detection, marker.nucleus_model, entry.segmentation, _compartment(marker)]

    def inputs(self, study: StudyContents, entry: Entry) -> list[object]:
        marker = study.marker(entry.marker)
        return [*self.object_inputs(study, entry), marker.cells, marker.grading, marker.grader]

    def find(self, slide: PreparedSlide, regions: Regions) -> Nuclei:
        return find_nuclei(
            slide.slide,
            regions,
            profile=slide.profile,
            model=model_path(slide.marker.nucleus_model),
            settings=slide.marker.detection,
            segmentation=model_path(slide.entry.segmentation),
            compartment=_compartment(slide.marker),
        )

    def run(self, slide: PreparedSlide, regions: Regions) -> NucleusScores:
        return self.from_objects(slide, self.find(slide, regions))

    def from_objects(self, slide: PreparedSlide, objects: object) -> NucleusScores:
        assert isinstance(objects, Nuclei)
        nuclei = uncorrected(objects).regrade(slide.marker.grading)
        if grader := model_path(slide.marker.grader):
            nuclei = nuclei.regrade(Grader.load(grader))
        return score_nuclei(nuclei, **dict(slide.marker.cells or {}))

    def summary(self, result: NucleusScores) -> pd.DataFrame:
        return result.by_slide.drop(columns="slide")

    def pooled(self, rows: pd.DataFrame, marker: Marker) -> pd.DataFrame:
        """The scores are worked out afresh from each case's pooled counts."""
        scoring = marker.cells or Scoring()
        cases = by_case(rows)
        keys = [rows[name] for name in GROUPS if name in rows]
        withheld = (rows.cells >= scoring.least_cells) & rows.percent_positive.isna()
        counts = rows[list(GRADES)].mask(withheld).groupby(keys, sort=False, dropna=False).sum()
        scores = score_counts(counts.to_numpy(), scoring).drop(columns=["marker", "counted"])
        if set(TALLIES) <= set(rows):
            tallies = rows[list(TALLIES)].mask(withheld).groupby(keys, sort=False, dropna=False).sum(min_count=1)
            scores = scores.join(percent_of_all_and_of_tumour(tallies.reset_index(drop=True), scoring))
        for columns in (immune.DENSITY_COUNTS, immune.PDL1_COUNTS):
            if set(columns) <= set(rows):
                sums = rows[list(columns)].mask(withheld).groupby(keys, sort=False, dropna=False).sum(min_count=1)
                scores = immune.with_scores(scores.join(sums.reset_index(drop=True)), scoring.least_cells)
        if "hot_spot" in rows:
            hottest = rows.hot_spot.fillna(-1).groupby(keys, sort=False, dropna=False).idxmax()
            spots = rows.loc[hottest, HOT_SPOT].reset_index(drop=True)
            scores = scores.join(spots if rows.slide.nunique() == 1 else spots.hot_spot)  # a place needs its slide
        return cases.drop(columns=scores.columns, errors="ignore").join(scores)

    def describe(self, marker: Marker) -> str:
        found_by = "a model that the user taught" if marker.nucleus_model else FOUND_BY[marker.detection.method]
        if not stain_set(marker.stains).has_chromogen:
            return f"Nuclei were found by {found_by}, unless a slide came with its own, and counted."
        scoring = marker.cells or Scoring()
        counted = f"Only cells of class {' or '.join(scoring.classes)} were" if scoring.classes else "All cells were"
        cuts = f"{marker.grading.weak:g}, {marker.grading.moderate:g} and {marker.grading.strong:g}"
        stain = {
            "nucleus": "their mean stain",
            "cytoplasm": "the stain of their cytoplasm",
            "membrane": f"the stain of their membrane, if {marker.grading.completeness:.0%} of it was stained",
        }[_compartment(marker)]
        graded_by = "a rule fitted to the user's examples" if marker.grader else f"{stain}, cut at {cuts}"
        return (
            f"Nuclei were found by {found_by}, unless a slide came with its own, and graded by {graded_by}. "
            f"{counted} counted. The tumour-only percentage is of the cells that the detector called tumour. "
            "Percentages have 95 % Wilson intervals."
        )

    def save_objects(self, result: NucleusScores, stem: Path) -> Path:
        return result.nuclei.save(stem.with_suffix(".nuclei"), overwrite=True)

    def load_objects(self, slide: PreparedSlide, path: Path) -> Nuclei:
        return Nuclei.load(path).on(slide.slide)

    def stores_settings(self, marker: Marker) -> bool:
        """Thresholds are applied again on loading. A grader would have to read the slide, so its grades are kept."""
        return marker.grader is not None

    def restored(self, slide: PreparedSlide, record: Scores, regions: Callable[[], Regions]) -> NucleusScores | None:
        if slide.marker.grader and record.saved and not record.saved.missing:
            return score_nuclei(self.load_objects(slide, Path(record.saved.path)), **dict(slide.marker.cells or {}))
        return super().restored(slide, record, regions)


def _compartment(marker: Marker) -> Compartment:
    return (marker.cells or Scoring()).preset.compartment


CELLS = CellAnalysis()
