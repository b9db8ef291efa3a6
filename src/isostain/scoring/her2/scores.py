"""The HER2 grade of regions, cores, cases and slides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...base.files import PathLike
from ...slides.geojson import scored_features
from ...slides.level import Level
from ...slides.region_sources import RegionsLike, as_regions
from ...slides.regions import Region, Regions, spans_cases
from ...slides.scaled import known_mpp
from ...slides.slide import Slide
from ...slides.sources import Source, as_slide
from ...stains.measuring import ready_to_score
from ...stains.profile import Profile
from ...stains.tissue import region_table
from ..finding import find_nuclei
from ..nuclei.bodies import check_fine_enough
from ..nuclei.detectors import Detection
from ..nuclei.found import Nuclei, members_of
from ..nuclei.groups import cases_of, members_together
from ..nuclei.kernels import RAYS
from ..nuclei.outlines import Outlines
from ..nuclei.whole_cells import SPOT_UM
from .features import FEATURES, features_of
from .lines import cells_by_lines, classes_by_lines
from .model import Her2Model, MembraneMethod
from .overlay import membrane_pyramid
from .pooling import TALLY_COLUMNS, Her2Tally, graded_row, ungraded_row, unless_doubted
from .rules import CLASSES, Her2Settings, classes_of, clustered_class


@dataclass(frozen=True, eq=False)
class Her2Scores:
    """HER2 grades, and the cells that led to them.

    Attributes
    ----------
    table : DataFrame
        region and its details; grade (0 to 3), score ("0", "0 (ultralow)", "1+", "2+", "3+"), category and reason;
        counted (which cells) and cells; all_cells_score, the score if every cell counted; the percent of unstained,
        faint, moderate and intense cells; the features that a model learns from; the counts that `pool_her2` adds up;
        and a note that says why a region has no grade. With a model, rule_grade is the guideline's grade.
    overall : DataFrame
        One such row for all the regions together. An array of several cases has no grade.
    by_case : DataFrame
        One such row for each case that the regions' details name, from all its cells together.
    cell_table : DataFrame
        y, x, completeness (0 to 1), intensity (DAB), class and tumour (true or false) of each cell.
    nuclei : Nuclei
        The cells, with their outlines and measures.
    pyramid : tuple of Level
        For a lazy Labels layer: the stained membranes as 1 (faint), 2 (moderate) and 3 (intense).

    Examples
    --------
    >>> scores = iso.score_her2("HER2/case-07_a.ome.tif")
    >>> ringed = scores.cell_table.query("completeness > 0.9")
    >>> path = iso.write_geojson(scores, "her2.geojson")
    """

    nuclei: Nuclei
    settings: Her2Settings
    model: Her2Model | None = None

    @property
    def slide(self) -> Slide:
        return self.nuclei.pixels()

    @property
    def rows(self) -> list[Region]:
        return list(self.nuclei.rows)

    @property
    def method(self) -> MembraneMethod:
        """How the membranes were found."""
        return _method_for(self.model)

    @property
    def outlines(self) -> Outlines:
        """The outlines of the whole cells."""
        return self.nuclei.bodies

    @cached_property
    def classes(self) -> np.ndarray:
        """Each cell's index in `CLASSES`."""
        cells = self.nuclei.whole_cells()
        if self.method == "lines":
            return classes_by_lines(cells, self.settings)
        return classes_of(cells, self.settings)

    @cached_property
    def tumour(self) -> np.ndarray:
        """Which cells are tumour cells: those that look it, and those with HER2 plain around them, as no stroma has."""
        if self.nuclei.tumour is None:
            return np.zeros(len(self.nuclei), bool)
        return np.asarray(self.nuclei.tumour | (self.classes >= CLASSES.index("moderate")))

    @cached_property
    def table(self) -> pd.DataFrame:
        scores = self._scored([self._row([index], row.obstacle) for index, row in enumerate(self.rows)])
        # A TMA's map may have a column of its own called grade or score.
        return region_table(self.rows).rename(columns={name: f"{name}_given" for name in scores}).join(scores)

    @cached_property
    def overall(self) -> pd.DataFrame:
        problem = "an array is graded by core or by case" if spans_cases(self.rows) else ""
        scores = self._scored([self._row(range(len(self.rows)), problem)])
        return pd.DataFrame({"region": ["whole slide"]}).join(scores)

    @cached_property
    def by_case(self) -> pd.DataFrame:
        names, groups = cases_of(self.rows)
        return names.join(self._scored([self._row(group) for group in groups]))

    @cached_property
    def cell_table(self) -> pd.DataFrame:
        cells = self.nuclei.whole_cells()
        return pd.DataFrame(self.nuclei.outlines.centres, columns=["y", "x"]).assign(
            completeness=cells.completeness,
            intensity=cells.membrane_dab,
            **{"class": pd.Categorical.from_codes(self.classes, list(CLASSES))},
            tumour=self.tumour,
        )

    @cached_property
    def pyramid(self) -> tuple[Level, ...]:
        return membrane_pyramid(self.slide, self.outlines, self.nuclei.whole_cells().stained, self.classes)

    def regrade(self, model: Her2Model | PathLike | None = None, **settings: float | str) -> "Her2Scores":
        """The same regions graded by a model, or by the rule with other settings.

        The cells are found again only for another sensitivity, or for a model that was taught on other measures.
        """
        taught = None if model is None else Her2Model.given(model)
        changed = (taught.settings if taught else self.settings).replace(**settings)
        if taught:
            taught.check_settings(changed)
        if self.has_cells_for(changed, taught):
            return Her2Scores(self.nuclei, changed, taught)
        regions = Regions(items=self.nuclei.rows)
        return score_her2(self.slide, regions, profile=self.nuclei.profile, settings=changed, model=taught)

    def has_cells_for(self, settings: Her2Settings, model: Her2Model | None) -> bool:
        """Whether other settings and another model would find the same cells, so that `regrade` is immediate."""
        if _method_for(model) != self.method or settings.sensitivity != self.settings.sensitivity:
            return False
        return self.method == "network" or settings.faint == self.settings.faint

    def features(self) -> Iterator[dict[str, object]]:
        """The regions with their grades, then each cell as a QuPath cell, classed from Negative to 3+."""
        yield from scored_features(self.rows, self.table)
        yield from self.nuclei.replace(grade=self.classes).features()

    @cached_property
    def _dark_spots(self) -> list[np.ndarray]:
        """For each region, the positions of the dark spots in it."""
        spots = self.nuclei.whole_cells().dark_spots
        points = Outlines(centres=spots.astype(float), radii=np.zeros((len(spots), RAYS), np.float16))
        return [members_of(row, points) for row in self.rows]

    def _row(self, group: Sequence[int], problem: str = "") -> dict[str, Any]:
        """The scores of some regions together."""
        members = members_together(self.nuclei.members, group)
        if problem:
            return ungraded_row(problem) | {"counted": "", "cells": len(members)}
        classes = self.classes[members]
        tumour = self.tumour[members]
        tally = Her2Tally(
            tumour=np.bincount(classes[tumour], minlength=len(CLASSES)).tolist(),
            everything=np.bincount(classes, minlength=len(CLASSES)).tolist(),
            clustered_class=clustered_class(classes, self.nuclei.outlines.centres[members] * self.nuclei.mpp),
            dark_mm2=len(members_together(self._dark_spots, group)) * (SPOT_UM / 1000) ** 2,
            counterstained=self.nuclei.profile.has_counterstain or self.method == "lines",
        )
        if tally.counts_tumour(self.settings):
            members = members[tumour]
        features: dict[str, float] = {}
        taught = None
        if len(members) >= self.settings.least_cells:
            cells = self.nuclei.whole_cells().some(members)
            features = features_of(cells, self.nuclei.measures[members], self.classes[members], self.nuclei.mpp)
            taught = self.model.grade(features) if self.model else None
        row: dict[str, Any] = features | graded_row(tally, self.settings, taught)
        if len(group) > 1:
            row = unless_doubted(row, self.table.note[list(group)])
        if within := self.rows[0].details.get("within"):
            row["counted"] = f"{row['counted'].removeprefix('all ')} in {within}"
        return row

    def _scored(self, rows: list[dict[str, Any]]) -> pd.DataFrame:
        grades = ["grade", "rule_grade"] if self.model else ["grade"]
        words = ["score", "category", "reason", "counted"]
        columns = [*grades, *words, "cells", "all_cells_score", *FEATURES, *TALLY_COLUMNS, "note"]
        return pd.DataFrame(rows).reindex(columns=columns).astype(dict.fromkeys(grades, "Int64"))


def _method_for(model: Her2Model | None) -> MembraneMethod:
    return model.method if model else "network"


def score_her2(
    source: Source,
    regions: RegionsLike | None = None,
    mpp: float | None = None,
    profile: Profile | None = None,
    variant: Literal["breast", "gastric"] | None = None,
    *,
    settings: Her2Settings | Mapping[str, object] | None = None,
    model: Her2Model | PathLike | None = None,
) -> Her2Scores:
    """Measure the completeness and intensity of each cell's membrane, and grade each region from 0 to 3+.

    The grade is that of the tumour cells. Carcinoma in situ and normal ducts are not told from invasive tumour, so
    leave them out of the regions.

    Parameters
    ----------
    source : source
        A scan at 20× or more.
    regions : regions, optional
        All the tissue by default.
    mpp : float, optional
        µm per pixel, where the source does not state it.
    profile : Profile, optional
        By default the profile that the slide was normalised to, or else its own.
    variant : {"breast", "gastric"}, optional
        Breast, unless `settings` or `model` says otherwise.
    settings : Her2Settings or dict, optional
        The thresholds of membrane DAB, in log10 SDA, and which cells count.
    model : Her2Model or path, optional
        From `train_her2`. It gives the grade in place of the rule.

    Returns
    -------
    Her2Scores
        The grade of each region, and the cells that led to it.

    References
    ----------
    The ASCO/CAP guidelines for HER2 in breast cancer (2018 and 2023) and in gastro-oesophageal cancer (2016).

    Examples
    --------
    >>> iso.score_her2("HER2/case-07_a.ome.tif").table.score.tolist()
    ['3+']
    """
    slide = as_slide(source, mpp)
    taught = None if model is None else Her2Model.given(model)
    changes = dict(settings or {}) | ({} if variant is None else {"variant": variant})
    chosen = (taught.settings if taught else Her2Settings()).replace(**changes)
    if taught:
        taught.check_settings(chosen)
    check_fine_enough(known_mpp(slide, "Scoring HER2"), slide.name)
    if _method_for(taught) == "lines":
        slide, profile = ready_to_score(slide, profile)
        return Her2Scores(cells_by_lines(slide, as_regions(regions, slide), profile, chosen), chosen, taught)
    detection = Detection(sensitivity=chosen.sensitivity)
    nuclei = find_nuclei(slide, regions, profile=profile, settings=detection, compartment="membrane")
    return Her2Scores(nuclei, chosen, taught)
