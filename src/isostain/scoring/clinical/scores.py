"""Clinical scores of the cells of each region, case and slide."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Final, Literal, TypeVar

import numpy as np
import pandas as pd
import shapely
from pydantic import Field

from ...base.errors import IsostainError
from ...base.files import PathLike
from ...base.values import Value
from ...slides.geojson import feature, scored_features
from ...slides.regions import Region, counted_in, spans_cases
from ...stains.tissue import region_table
from ..nuclei.compartments import in_compartment
from ..nuclei.found import Nuclei
from ..nuclei.grading import GRADES, Grading
from ..nuclei.groups import cases_of, members_together
from ..presets import PRESETS, MarkerPreset, as_preset
from . import immune, scales
from .hot_spot import NO_SPOT, HotSpot, hot_spot
from .weighted_global import NO_GLOBAL, WeightedGlobal, weighted_global

MARKERS = tuple(preset.name for preset in PRESETS if preset.scale != "HER2")
WHOLE = ("allred_proportion", "allred_intensity", "allred")
SCORES = ("percent_positive", "ci_low", "ci_high", "h_score", *WHOLE, "category")
TALLIES = ("all_cells", "all_positive", "tumour_cells", "tumour_positive")

BY_NAME: Final = "by name"

Measured = TypeVar("Measured")


class Scoring(Value):
    """How counts become scores.

    Examples
    --------
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif", marker="Ki67")
    >>> study = study.with_marker("Ki67", cells=iso.Scoring(marker="Ki67", ki67_cutoff=20))
    """

    marker: str = Field(
        "Ki67",
        title="Marker",
        description="Such as Ki67, ER, CD8 or PD-L1. Its name sets the compartment and the scale.",
    )
    classes: tuple[str, ...] = Field(
        (), title="Count only", description="The classes of nuclei to count, such as tumour. None means all cells."
    )
    least_cells: int = Field(100, ge=1, title="Least cells", description="A region with fewer nuclei gets no score.")
    ki67_cutoff: float | None = Field(
        None,
        gt=0,
        le=100,
        title="Ki67 cutoff (%)",
        description="High from this index, such as 15. By default low is up to 5 and high from 30.",
    )
    hot_spot_cells: int = Field(
        500, ge=10, le=5000, title="Hot spot cells", description="How many nuclei the Ki67 hot spot holds."
    )
    compartment: Literal["by name", "nucleus", "cytoplasm", "membrane"] = Field(
        BY_NAME, title="Compartment", description="Where DAB is graded. A marker with no preset is taken for nuclear."
    )
    scale: Literal["by name", "percent", "Ki67", "ER", "PR", "p53", "density", "PD-L1"] = Field(
        BY_NAME, title="Scale", description="What is reported beside percent positive and the H-score."
    )

    @cached_property
    def preset(self) -> MarkerPreset:
        """The marker's preset, with the compartment and the scale that were chosen here."""
        chosen = {name: value for name in ("compartment", "scale") if (value := getattr(self, name)) != BY_NAME}
        return as_preset(self.marker).replace(**chosen)

    @staticmethod
    def fields_for(preset: MarkerPreset) -> dict[str, str]:
        """The fields that stand for a preset: its name, and whatever that name does not imply."""
        implied = as_preset(preset.name)
        differing = [name for name in ("compartment", "scale") if getattr(preset, name) != getattr(implied, name)]
        return {"marker": preset.name} | {name: getattr(preset, name) for name in differing}


@dataclass(frozen=True, eq=False)
class NucleusScores:
    """Scores for each region. `by_case` and `by_slide` pool the regions' nuclei, each counted once.

    Attributes
    ----------
    table : DataFrame
        region and its details; marker; counted (which cells); cells, negative, weak, moderate, strong and positive;
        percent_positive with its 95 % interval ci_low and ci_high; h_score; allred_proportion, allred_intensity
        and allred; category; and a note that says why a row has no score. Whichever cells were counted, all_cells,
        all_positive and all_percent_positive stand beside tumour_cells, tumour_positive and tumour_percent_positive.
        Ki67 adds hot_spot (percent) with hot_spot_y, hot_spot_x and hot_spot_radius (level-0 pixels), and
        weighted_global (percent) with the area that it stands for. p53 adds each grade's percent. Markers such as
        CD8 add density, density_in_tumour and density_in_stroma (positive cells per mm²), with the areas and counts
        behind them. PD-L1 adds tps and cps with their categories.

    Examples
    --------
    >>> scores = iso.score_nuclei(iso.find_nuclei("Ki67/case-02_a.ome.tif"), marker="ER")
    >>> path = iso.write_table({"regions": scores.table, "slide": scores.by_slide}, "er.xlsx")
    """

    nuclei: Nuclei
    settings: Scoring

    @property
    def rows(self) -> list[Region]:
        return list(self.nuclei.rows)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self._table(region_table(self.rows), [[index] for index in range(len(self.rows))])

    @cached_property
    def by_case(self) -> pd.DataFrame:
        """A row for each case that the regions' details name, and each of its tissue types. It may be empty."""
        return self._pooled(*cases_of(self.rows))

    @cached_property
    def by_slide(self) -> pd.DataFrame:
        """One row for all the regions together. An array of several cases has no category."""
        return self._pooled(pd.DataFrame({"slide": [self.nuclei.name]}), [range(len(self.nuclei.rows))])

    def features(self) -> Iterator[dict[str, object]]:
        """The regions with their scores, then the hot spots, as QuPath annotations."""
        yield from scored_features(self.rows, self.table)
        for name, percent, outline in self.hot_spots():
            yield feature(outline, f"{name} hot spot", values={"percent_positive": percent})

    def hot_spots(self) -> Iterator[tuple[str, float, shapely.Polygon]]:
        """Each hot spot's region, percent and outline. Its circle ends at the region's hull, short of other cores."""
        for row, spot, note in zip(self.rows, self._spots, self.table.note, strict=True):
            if spot is not NO_SPOT and not note:
                circle = shapely.Point(spot.x, spot.y).buffer(spot.radius)
                yield row.name, spot.percent, circle & row.geometry.convex_hull

    @cached_property
    def _members(self) -> list[np.ndarray]:
        if not self.settings.classes:
            return self.nuclei.members
        counted = self.nuclei.of_classes(self.settings.classes)
        return [members[counted[members]] for members in self.nuclei.members]

    @property
    def counted(self) -> list[np.ndarray]:
        """For each region, the positions of the nuclei that its scores count."""
        return self._members

    def _for_ki67(self, measure: Callable[[np.ndarray, np.ndarray], Measured], nothing: Measured) -> list[Measured]:
        """A measure of each region's centres and positives, where it has enough cells."""
        if self.settings.preset.scale != "Ki67":
            return [nothing] * len(self._members)
        centres = self.nuclei.outlines.centres
        return [
            measure(centres if len(members) == len(centres) else centres[members], self.nuclei.grade[members] > 0)
            if len(members) >= self.settings.least_cells
            else nothing
            for members in self._members
        ]

    @cached_property
    def _spots(self) -> list[HotSpot]:
        return self._for_ki67(partial(hot_spot, size=self.settings.hot_spot_cells, mpp=self.nuclei.mpp), NO_SPOT)

    @cached_property
    def _globals(self) -> list[WeightedGlobal]:
        return self._for_ki67(partial(weighted_global, mpp=self.nuclei.mpp), NO_GLOBAL)

    def _pooled(self, names: pd.DataFrame, groups: Sequence[Sequence[int]]) -> pd.DataFrame:
        used = [sum(bool(len(self._members[index])) for index in group) for group in groups]
        return self._table(names.assign(regions=used), groups)

    def _table(self, names: pd.DataFrame, groups: Sequence[Sequence[int]]) -> pd.DataFrame:
        rows = self.nuclei.rows
        counts = [
            np.bincount(self.nuclei.grade[members_together(self._members, each)], minlength=len(GRADES))
            for each in groups
        ]
        scores = score_counts(np.array(counts), self.settings)
        scores["counted"] = counted_in(rows, self.settings.classes)
        scores.insert(1, "compartment", self.nuclei.compartment)
        problems = ["; ".join(dict.fromkeys(rows[index].obstacle for index in group)) for group in groups]
        lost = [all(rows[index].obstacle for index in group) for group in groups]
        note = scores.pop("note").mask(np.array(lost, bool), pd.Series(problems, dtype=str))
        tallies = pd.DataFrame([self._tally(group) for group in groups], columns=list(TALLIES))
        scores = scores.join(percent_of_all_and_of_tumour(tallies, self.settings))
        if self.settings.preset.scale == "Ki67":
            spots = [max((self._spots[index] for index in group), key=_heat) for group in groups]
            columns = ["hot_spot", "hot_spot_y", "hot_spot_x", "hot_spot_radius"]
            scores[columns] = np.array(spots, float).reshape(-1, len(columns))
            overall = [_pooled_global([self._globals[index] for index in group]) for group in groups]
            scores[["weighted_global", "weighted_global_mm2"]] = np.array(overall, float).reshape(-1, 2)
        if self.settings.preset.scale == "density":
            positive = np.zeros(len(self.nuclei), bool)
            positive[members_together(self._members, range(len(rows)))] = True
            areas = immune.density_counts(self.nuclei, positive & (self.nuclei.grade > 0), groups)
            scores = immune.with_scores(scores.join(areas), self.settings.least_cells)
        if self.settings.preset.scale == "PD-L1":
            scores = immune.with_scores(scores.join(immune.pdl1_counts(self.nuclei, groups)), self.settings.least_cells)
            note = note.mask((note == "") & scores.tps.isna(), "too few cells are known to be tumour for TPS and CPS")
        categories = [name for name in scores if name.endswith("category")]
        if spans_cases([rows[index] for group in groups[:1] for index in group]):
            scores[categories] = ""
        if reason := self._reason_to_withhold():
            scores.loc[:, scores.select_dtypes(float).columns] = np.nan
            scores[categories] = ""
            note = note.mask(note == "", reason)
        # A map's own columns, such as a pathologist's category, stay beside ours.
        names = names.rename(columns={name: f"map_{name}" for name in (*scores, "note")})
        return pd.concat([names, scores], axis=1).assign(note=note)

    def _tally(self, group: Sequence[int]) -> tuple[float, ...]:
        """The `TALLIES` of some regions together."""
        members = members_together(self.nuclei.members, group)
        positive = self.nuclei.grade[members] > 0
        if self.nuclei.tumour is None:
            return len(members), positive.sum(), np.nan, np.nan
        tumour = self.nuclei.tumour[members]
        return len(members), positive.sum(), tumour.sum(), positive[tumour].sum()

    def _reason_to_withhold(self) -> str:
        if not self.nuclei.profile.stain_set.has_chromogen:
            return f"{self.nuclei.profile.stain_set} has no chromogen, so the nuclei are only counted"
        if not self.nuclei.profile.has_counterstain:
            return "no counterstain was found, so negative nuclei cannot be counted"
        return ""


def _pooled_global(parts: Sequence[WeightedGlobal]) -> WeightedGlobal:
    scored = np.array([each for each in parts if each is not NO_GLOBAL])
    if not len(scored):
        return NO_GLOBAL
    return WeightedGlobal(np.average(scored[:, 0], weights=scored[:, 1]), scored[:, 1].sum())


def percent_of_all_and_of_tumour(tallies: pd.DataFrame, settings: Scoring) -> pd.DataFrame:
    """The `TALLIES` with the percent positive of all cells and of tumour cells. Rows may be added up first."""
    columns: dict[str, pd.Series] = {}
    for kind in ("all", "tumour"):
        cells = tallies[f"{kind}_cells"]
        positive = tallies[f"{kind}_positive"]
        percent = 100 * positive.astype(float) / cells.astype(float).where(cells >= settings.least_cells)
        columns |= {f"{kind}_cells": cells, f"{kind}_positive": positive, f"{kind}_percent_positive": percent}
    return pd.DataFrame(columns)


def score_nuclei(
    nuclei: Nuclei | PathLike,
    marker: str | MarkerPreset | None = None,
    classes: str | Sequence[str] | None = None,
    **options: object,
) -> NucleusScores:
    """Score a marker in each region that the nuclei were found in.

    Parameters
    ----------
    nuclei : Nuclei or path
        As `find_nuclei` gives them, or a file that they were saved to.
    marker : str or MarkerPreset
        Such as "Ki67" (the default for graded nuclei), "ER", "CD8" or "PD-L1". A name with no preset gets percent
        positive and the H-score. If the marker stains the membrane or the cytoplasm and only the nuclei have been
        measured, the cells are measured now.
    classes : str or list of str, optional
        Count only these classes, such as "tumour". By default all cells count.
    **options : object
        The other fields of `Scoring`: least_cells, ki67_cutoff, hot_spot_cells, compartment and scale.

    Returns
    -------
    NucleusScores
        Counts, percent positive, H-score and the marker's own scale, for each region, case and slide.

    References
    ----------
    "Development and Validation of Fully Automatic Deep Learning-Based Algorithms for Immunohistochemistry Reporting of
    Invasive Breast Ductal Carcinoma".

    Examples
    --------
    >>> scores = iso.score_nuclei(iso.find_nuclei("Ki67/case-03_a.ome.tif"), marker="Ki67")
    >>> scores.table.category.tolist()
    ['high']
    """
    nuclei = Nuclei.given(nuclei)
    wanted = [classes] if isinstance(classes, str) else list(() if classes is None else classes)
    if marker is None:
        marker = "Ki67" if nuclei.compartment == "nucleus" else ""
    preset = as_preset(marker)
    settings = Scoring(classes=wanted, **(Scoring.fields_for(preset) | options))
    if unknown := [name for name in wanted if name not in nuclei.countable]:
        remedy = f"Choose from {', '.join(nuclei.countable)}." if nuclei.countable else "Find them with the network."
        raise IsostainError(f"These nuclei have no class {unknown[0]}. {remedy}")
    if settings.preset.scale == "HER2":
        raise IsostainError("HER2 has rules of its own. Use the HER2 dock, score_her2 or isostain her2.")
    return NucleusScores(_graded_for(nuclei, settings, preset.grading), settings)


def _graded_for(nuclei: Nuclei, settings: Scoring, usual: Grading) -> Nuclei:
    """The nuclei graded where the marker stains. What the user chose when finding them stands."""
    compartment = settings.preset.compartment
    if settings.compartment == BY_NAME and nuclei.compartment != "nucleus":
        compartment = nuclei.compartment
    thresholds = nuclei.thresholds if nuclei.thresholds.model_fields_set else usual
    if compartment == nuclei.compartment and thresholds == nuclei.thresholds:
        return nuclei
    return in_compartment(nuclei, compartment).regrade(thresholds)


def score_counts(counts: np.ndarray, settings: Scoring) -> pd.DataFrame:
    """The scores of rows of counts (n, 4) of grades 0 to 3. Counts from several slides may be added up first."""
    counts = np.asarray(counts, int).reshape(-1, len(GRADES))
    cells = counts.sum(axis=1)
    enough = cells >= settings.least_cells
    table = pd.DataFrame(counts, columns=list(GRADES)).assign(positive=cells - counts[:, 0])
    table.insert(0, "cells", cells)
    table.insert(0, "counted", counted_in((), settings.classes))
    table.insert(0, "marker", settings.marker)
    rows = [
        _scores(row.tolist(), settings) if row.sum() >= settings.least_cells else {"category": ""} for row in counts
    ]
    kinds = dict.fromkeys(SCORES[:-1], float) | {"category": str}
    table[list(SCORES)] = pd.DataFrame(rows, columns=list(SCORES)).astype(kinds)
    if settings.preset.scale == "p53":
        table[[f"percent_{name}" for name in GRADES]] = 100 * counts / np.where(enough, cells, np.nan)[:, None]
    few = [f"too few cells: {each} of the {settings.least_cells} needed" for each in cells]
    return table.assign(note=pd.Series(few, dtype=str).mask(enough, ""))


def _scores(counts: list[int], settings: Scoring) -> dict[str, Any]:
    total = sum(counts)
    positive = sum(counts[1:])
    category = ""
    if settings.preset.scale == "Ki67":
        category = scales.ki67_category(positive, total, settings.ki67_cutoff)
    elif settings.preset.scale in ("ER", "PR"):
        category = scales.receptor_category(positive, total, low_positive=settings.preset.scale == "ER")
    low, high = scales.wilson(positive, total)
    proportion = scales.allred_proportion(positive, total)
    intensity = scales.allred_intensity(counts)
    return {
        "percent_positive": 100 * positive / total,
        "ci_low": low,
        "ci_high": high,
        "h_score": scales.h_score(counts),
        "allred_proportion": proportion,
        "allred_intensity": intensity,
        "allred": proportion + intensity,
        "category": category,
    }


def _heat(spot: HotSpot) -> float:
    return -1 if spot is NO_SPOT else spot.percent
