"""The HER2 grade of regions, cores and slides."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ...base.errors import IsostainError
from ...slides.geojson import scored_features
from ...slides.level import Level
from ...slides.region_sources import as_regions
from ...slides.regions import Region, counted_in, spans_cases
from ...slides.runner import run_tiles
from ...slides.scaled import known_mpp
from ...slides.slide import Slide
from ...slides.sources import Source, as_slide
from ...stains.measuring import ready_to_score
from ...stains.profile import Profile
from ...stains.tissue import UsableTissue, region_table
from ..nuclei.detectors import Detection
from ..nuclei.found import members_of
from ..nuclei.outlines import Outlines
from ..nuclei.patches import TILE, PatchCutter
from . import rules
from .membranes import NO_CELLS, Cells, cells_in
from .model import Her2Model
from .overlay import cell_features, membrane_pyramid
from .rules import Her2Settings

COARSEST = 0.7  # µm per pixel


@dataclass(frozen=True, eq=False)
class Her2Scores:
    """HER2 grades, and the cells that led to them.

    Attributes
    ----------
    table : DataFrame
        region and its details; grade (0 to 3), score ("0", "0 (ultralow)", "1+", "2+", "3+"), category, reason, counted
        and cells; the percent of unstained, faint, moderate and intense cells; the other features; and a note that
        says why a region has no grade. With a model, rule_grade is the guideline's grade.
    overall : DataFrame
        One such row for all the regions together. An array of several cases has no grade.
    cell_table : DataFrame
        y, x, completeness (0 to 1), intensity (DAB) and class of each cell.
    pyramid : tuple of Level
        For a lazy Labels layer: the stained membranes as 1 (faint), 2 (moderate) and 3 (intense).
    """

    slide: Slide
    rows: list[Region]
    cells: Cells
    settings: Her2Settings
    model: Her2Model | None = None

    @cached_property
    def outlines(self) -> Outlines:
        return Outlines(centres=self.cells.centres, radii=self.cells.radii)

    @cached_property
    def classes(self) -> np.ndarray:
        return rules.classes_of(self.cells, self.settings)

    @cached_property
    def table(self) -> pd.DataFrame:
        scores = self._scored([(members_of(row, self.outlines), row.obstacle) for row in self.rows])
        details = region_table(self.rows)
        # A TMA's map may have a column of its own called grade or score.
        return details.rename(columns={name: f"{name}_given" for name in scores}).join(scores)

    @cached_property
    def overall(self) -> pd.DataFrame:
        problem = "an array is graded by core or by case" * spans_cases(self.rows)
        return pd.DataFrame({"region": ["whole slide"]}).join(self._scored([(np.arange(len(self.classes)), problem)]))

    @cached_property
    def cell_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.cells.centres, columns=["y", "x"]).assign(
            completeness=rules.completeness_of(self.cells),
            intensity=rules.intensity_of(self.cells),
            **{"class": pd.Categorical.from_codes(self.classes, list(rules.CLASSES))},
        )

    @cached_property
    def pyramid(self) -> tuple[Level, ...]:
        return membrane_pyramid(self.slide, self.outlines, self.cells.dab > 0, self.classes)

    def regrade(self, model: Any = None, **settings: Any) -> "Her2Scores":
        """The same cells graded by a model, or by the rule with other settings."""
        model = None if model is None else Her2Model.given(model)
        changed = (model.settings if model else self.settings).replace(**settings)
        if (changed.faint, changed.sensitivity) != (self.settings.faint, self.settings.sensitivity):
            raise IsostainError("Another faint threshold or sensitivity finds other cells. Call score_her2 again.")
        if model:
            model.check_settings(changed)
        return dataclasses.replace(self, settings=changed, model=model)

    def features(self) -> Iterator[dict[str, Any]]:
        """The regions with their grades, then each cell."""
        yield from scored_features(self.rows, self.table)
        yield from cell_features(self.outlines, self.cell_table)

    def _scored(self, groups: list[tuple[np.ndarray, str]]) -> pd.DataFrame:
        rows, mpp = [], known_mpp(self.slide, "Scoring HER2")
        for members, problem in groups:
            few = f"too few cells: {len(members)}" if len(members) < self.settings.least_cells else ""
            row: dict[str, Any] = {"counted": counted_in(self.rows), "cells": len(members), "note": problem or few}
            if not row["note"]:
                cells, classes = self.cells.some(members), self.classes[members]
                row |= rules.graded(classes, cells.centres * mpp, self.settings)
                row |= rules.features_of(cells, classes, mpp)
                if self.model:
                    row |= {"rule_grade": row["grade"], "grade": self.model.grade(row), "reason": "a taught model"}
                grade = row["grade"]
                score = f"{grade}+" if grade else "0 (ultralow)" if row["ultralow"] else "0"
                row |= {"score": score, "category": rules.CATEGORIES[grade]}
            rows.append({"score": "", "category": "", "reason": ""} | row)
        grades = ["grade", "rule_grade"] if self.model else ["grade"]
        columns = [*grades, "score", "category", "reason", "counted", "cells", *rules.FEATURES, "note"]
        return pd.DataFrame(rows).reindex(columns=columns).astype(dict.fromkeys(grades, "Int64"))


def score_her2(
    source: Source,
    regions: Any = None,
    mpp: float | None = None,
    profile: Profile | None = None,
    variant: str | None = None,
    *,
    settings: Her2Settings | Mapping[str, Any] | None = None,
    model: Any = None,
) -> Her2Scores:
    """Measure the completeness and intensity of each cell's membrane, and grade each region from 0 to 3+.

    The guidelines count tumour cells, so limit the regions to tumour: stroma dilutes every percentage.

    Parameters
    ----------
    source : source
        A scan at 20× or more.
    regions : regions, optional
    mpp : float, optional
    profile : Profile, optional
        By default the profile that the slide was normalised to, or else its own.
    variant : {"breast", "gastric"}, optional
        Breast, unless `settings` or `model` says otherwise.
    settings : Her2Settings or dict, optional
    model : Her2Model or path, optional
        From `train_her2`. It gives the grade in place of the rule.

    Examples
    --------
    >>> tumour = iso.combine_regions(slide, grid, within=found.select("tumour"))
    >>> iso.score_her2(slide, tumour, variant="gastric").table
    """
    slide, model = as_slide(source, mpp), None if model is None else Her2Model.given(model)
    changes = dict(settings or {}) | ({} if variant is None else {"variant": variant})
    settings = (model.settings if model else Her2Settings()).replace(**changes)
    if model:
        model.check_settings(settings)
    if (size := known_mpp(slide, "Scoring HER2")) > COARSEST:
        raise IsostainError(
            f"{slide.name} has {size:.3g} µm per pixel, too coarse to show membranes. "
            "Use a scan at 20× or more, or correct mpp."
        )
    slide, profile = ready_to_score(slide, profile)
    survey = UsableTissue(slide, as_regions(regions, slide))
    detection = Detection(nuclear_dab=False, sensitivity=settings.sensitivity)
    reader = PatchCutter.of(slide, profile)
    windows = [tile.window for tile in survey.tiles(reader.level, TILE)]
    parts = run_tiles(
        partial(cells_in, reader, detection, settings.faint), windows, len(windows), f"HER2 of {slide.name}"
    )
    cells = Cells(*map(np.concatenate, zip(NO_CELLS, *parts, strict=True)))
    outlines = Outlines(centres=cells.centres, radii=cells.radii)
    wanted = np.unique(np.concatenate([members_of(row, outlines) for row in survey.rows]))
    return Her2Scores(slide, survey.rows, cells.some(wanted), settings, model)
