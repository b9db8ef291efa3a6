"""The analyses of one slide. The docks, `Study.scored` and ``isostain run`` all come here."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..base.errors import IsostainError, Refusal
from ..classify.region_map import find_regions
from ..classify.region_network import Network
from ..classify.texture import TextureModel
from ..focus.blur import measure_focus
from ..scoring.area.scores import AreaScores, pixel_rule, score_area
from ..scoring.clinical.scores import NucleusScores, score_nuclei
from ..scoring.finding import find_nuclei
from ..scoring.her2.scores import score_her2
from ..scoring.nuclei.found import Nuclei
from ..scoring.taught.graders import Grader
from ..slides.raster import union_of
from ..slides.region_sources import combine_regions
from ..slides.regions import Region, Regions
from ..slides.slide import Slide
from ..stains.measuring import ready_to_score
from ..stains.profile import Profile
from ..stains.tissue import UsableTissue
from .model import Study
from .records import File, Kind, Scores, plain_columns
from .staleness import found_from, inputs_of, is_current, sets_focus


@dataclass(eq=False)
class SlideJob:
    """The analyses of one slide. Each runs once, and takes from the others what it needs.

    `original` may be given for a slide that is not a file. `results` may start with those that are known already.
    """

    study: Study
    name: str
    original: Slide | None = None
    results: dict[Kind, Any] = field(default_factory=dict)
    nuclei: Nuclei | None = None  # found already, under any grading

    def __post_init__(self) -> None:
        self.entry = self.study.entry(self.name)
        self.marker = self.study.marker(self.entry.marker)

    @cached_property
    def scanned(self) -> Slide:
        if self.original is None:
            return self.study.open(self.name)
        return self.original.replace(mpp=self.entry.mpp or self.original.mpp)

    @cached_property
    def slide(self) -> Slide:
        transform = self.study.transform(self.name)
        return transform.apply(self.scanned).replace(name=self.scanned.name) if transform else self.scanned

    @cached_property
    def profile(self) -> Profile:
        return ready_to_score(self.slide, stains=self.marker.stains).profile

    @cached_property
    def drawn(self) -> Regions:
        """The cores, or else the drawn regions, less exclusions and any piece of the reference block."""
        self.entry.check_drawings()
        entry, grid = self.entry, self.entry.grid if self.entry.use_grid else None
        regions = combine_regions(self.scanned, grid or entry.regions, exclude=grid and entry.exclusions)
        return regions if entry.control else combine_regions(self.scanned, regions, exclude=entry.reference)

    @cached_property
    def regions(self) -> Regions:
        """What is scored: `drawn`, less blurred areas and within the chosen tissue classes, if those are asked for."""
        blurred = self.result("focus").exclusions if self.marker.exclude_blurred and self.marker.focus else None
        classes = self.marker.region_classes if self.marker.region_model else ()
        within = self.result("tissue").select(*classes) if classes else None
        return combine_regions(self.scanned, self.drawn, exclude=blurred, within=within)

    def scored_in(self, view: Any) -> Regions:
        """What `regions` leaves of a view, as one region for a preview. Only the view's tissue is classified."""
        known = {"focus": self.result("focus")} if self.marker.exclude_blurred and self.marker.focus else {}
        part = SlideJob(self.study, self.name, self.original, self.results | known)  # type: ignore[arg-type]
        part.drawn = self.drawn_in(view)
        return part.regions

    def drawn_in(self, view: Any) -> Regions:
        """What `drawn` leaves of a view."""
        return combine_regions(self.scanned, view).replace(within=self.drawn.area(self.scanned))

    def result(self, kind: Kind) -> Any:
        if kind not in self.results and self.restored(kind) is None:
            if kind == "cells" and (nuclei := self.nuclei or self._kept_nuclei()):
                self.results[kind] = self.graded(nuclei)
            else:
                self.results[kind] = self.analyse(kind, self.drawn if kind in ("focus", "tissue") else self.regions)
        return self.results[kind]

    @cached_property
    def kept(self) -> Scores | None:
        """The record whose saved nuclei are still the slide's, though their grades may be stale."""
        scores = next((each for each in self.study.scores if (each.slide, each.kind) == (self.name, "cells")), None)
        held = scores and scores.saved and not scores.saved.missing
        return scores if scores and held and scores.found_from == found_from(self.study, self.entry) else None

    def _kept_nuclei(self) -> Nuclei | None:
        return Nuclei.load(self.kept.saved.path).on(self.slide) if self.kept and self.kept.saved else None

    def _saved(self, nuclei: Nuclei, folder: Path | None, inputs: str) -> File | None:
        """Thresholds are applied again on loading, so only new nuclei or a grader's grades need a new file."""
        if self.kept and (not self.marker.grader or self.kept.inputs == inputs):
            return self.kept.saved
        return File.of(nuclei.save(folder / f"{inputs}.nuclei", True)) if folder else None

    def graded(self, nuclei: Nuclei) -> NucleusScores:
        """Nuclei graded and counted as the marker says."""
        nuclei, grader = nuclei.regrade(self.marker.grading), _path(self.marker.grader)
        return score_nuclei(nuclei.regrade(Grader.load(grader)) if grader else nuclei, **dict(self.marker.cells or {}))

    def find_nuclei(self, regions: Regions) -> Nuclei:
        model, given = _path(self.marker.nucleus_model), _path(self.entry.segmentation)
        return find_nuclei(
            self.slide, regions, None, self.profile, model, settings=self.marker.detection, segmentation=given
        )

    @property
    def region_model(self) -> Any:
        """The marker's region model or network, as `find_regions` takes it."""
        path, stated = _path(self.marker.region_model), self.marker.region_network
        return Network.open(path, **stated) if path and stated else path

    def restored(self, kind: Kind) -> Any:
        """The result of current scores in the study, where it can be had without that analysis."""
        scores = next((each for each in self.study.scores if (each.slide, each.kind) == (self.name, kind)), None)
        if scores and not scores.problem and is_current(self.study, scores):
            if kind == "area":
                survey = UsableTissue(self.slide, self.regions)
                rule = pixel_rule(survey, self.profile, self.marker.thresholds)
                self.results[kind] = AreaScores(
                    scores.table.astype({"li": float, "qs": float}), self.slide, survey.rows, rule
                )
            elif kind == "cells" and (nuclei := self._kept_nuclei()):
                nuclei = nuclei if self.marker.grader else nuclei.regrade(self.marker.grading)
                self.results[kind] = score_nuclei(nuclei, **dict(self.marker.cells or {}))
        return self.results.get(kind)

    @property
    def remarks(self) -> list[str]:
        """What was done to the slide and its regions before scoring, in words."""
        entry, marker = self.entry, self.marker
        remarks = {
            f"It was normalised to {marker.target}.": entry.batch not in ("", marker.target),
            "Blurred areas were left out.": marker.exclude_blurred and marker.focus,
            f"Only {' and '.join(marker.region_classes)} counted.": marker.region_model and marker.region_classes,
        }
        return [text for text, holds in remarks.items() if holds]

    def analyse(self, kind: Kind, regions: Regions) -> Any:
        """An analysis of any regions, such as the view that a panel previews."""
        marker = self.marker
        if kind == "focus":
            return measure_focus(self.scanned, regions, reference=self.sharpness(), **dict(marker.focus or {}))
        if kind == "tissue":
            return find_regions(self.slide, self.region_model, regions)
        if kind == "texture":
            return TextureModel.given(_path(marker.texture_model)).classify(self.slide, regions)
        if kind == "her2":
            return score_her2(
                self.slide, regions, profile=self.profile, settings=marker.her2, model=_path(marker.her2_model)
            )
        if kind == "cells":
            return self.graded(self.find_nuclei(regions))
        return score_area(self.slide if kind == "area" else self.scanned, regions, self.profile, marker.thresholds)

    def sharpness(self) -> float | None:
        """The edge width of the target batch: that of its first control, or else of its first slide."""
        if sets_focus(self.study, self.entry) is False:
            first = self.study.profiled_slides(self.study.batch(self.marker.target, self.marker.name))[0]
            with Refusal():
                return _edge_width(self.study.open(first.name))
        return None

    def scores(self, kind: Kind, folder: Path | None = None) -> Scores:
        """The record of an analysis, with its nuclei saved in `folder` if one is given.

        A refusal is recorded too, except that of a slide which cannot be opened.
        """
        inputs, _ = inputs_of(self.study, self.entry, kind), self.slide if kind != "focus" else self.scanned
        with Refusal() as refusal:
            result = self.result(kind)
            summary = plain_columns(_summary(kind, result))
            return Scores(
                slide=self.name,
                kind=kind,
                inputs=inputs,
                saved=self._saved(result.nuclei, folder, inputs) if kind == "cells" else None,
                found_from=found_from(self.study, self.entry) if kind == "cells" else "",
                columns=plain_columns(result.table),
                summary={name: values[0] for name, values in summary.items()},
            )
        return Scores(slide=self.name, kind=kind, inputs=inputs, problem=refusal.message)


_widths: dict[tuple[str, float | None], float] = {}


def _edge_width(slide: Slide) -> float:
    key = slide.token, slide.mpp
    if key not in _widths:
        _widths[key] = measure_focus(slide, quick=True).edge_width
    return _widths[key]


def _path(file: File | None) -> str | None:
    if file and file.missing:
        raise IsostainError("A model of this study is missing. Put the study's .files folder beside it again.")
    return file.path if file else None


def _summary(kind: Kind, result: Any) -> pd.DataFrame:
    """One row for the whole slide."""
    if kind == "focus":
        return pd.DataFrame(
            [{"blur": result.blur, "blurred_percent": result.blurred_percent, "blurred": result.rescan}]
        )
    if kind in ("cells", "her2"):
        return result.by_slide.drop(columns="slide") if kind == "cells" else result.overall.drop(columns="region")
    if kind == "tissue":
        return pd.DataFrame([{f"{row.region}_percent": row.percent for row in result.table.itertuples()}])
    if kind == "texture":
        return pd.DataFrame({"label": [" or ".join(result.table.label[result.table.label != ""].mode())]})
    scored = result.table.dropna(subset="li")
    areas = [result.rows[index].geometry for index in scored.index]
    if (union := union_of(areas)).area < 0.999 * sum(each.area for each in areas):  # count overlaps once
        whole = Regions(items=(Region(name="all", geometry=union),))
        scored = score_area(result.slide, whole, result.rule.profile, result.rule.thresholds).table
    base = (scored.positive_px + scored.negative_px) if result.rule.thresholds.mode == "nuclear" else scored.tissue_px
    pooled = {name: np.average(scored[name], weights=base) if len(scored) else np.nan for name in ("li", "qs")}
    return pd.DataFrame([pooled | {"tissue_mm2": scored.tissue_mm2.sum(min_count=1)}])
