"""The analyses of one slide. The docks, the commands, `Study.scored` and `run_study` all come here."""

import secrets
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import shapely

from ..base.errors import Refusal
from ..scoring.nuclei.corrections import CorrectedNuclei
from ..slides.raster import overlap_each_other
from ..slides.region_sources import RegionsLike
from ..slides.regions import Regions
from ..stains.artefacts.artefact_map import pooled_share
from .analyses import ANALYSES, analysis_named
from .analysis import Analysis
from .contents import NotFitted
from .files import File, fingerprint
from .prepared import PreparedSlide
from .records import Scores, plain_columns
from .staleness import found_from, inputs_of, is_current, is_done, is_older, method_of
from .tables import AUTOMATIC, analysis_tables


@dataclass(eq=False)
class SlideJob(PreparedSlide):
    """A prepared slide with its analyses. Each runs once, and takes from the others what it needs.

    Attributes
    ----------
    results : dict
        The results so far, by the name of their analysis. It may start with those that are known already.
    objects : dict
        Objects that were found already, such as nuclei under any grading, by the name of their analysis.

    Examples
    --------
    >>> job = iso.SlideJob(iso.Study().add("Ki67/case-02_a.ome.tif", marker="Ki67"), "case-02_a")
    >>> job.result("cells").table.marker.tolist()
    ['Ki67']
    """

    results: dict[str, Any] = field(default_factory=dict)
    objects: dict[str, Any] = field(default_factory=dict)

    # Regions

    @property
    def _narrowing(self) -> list[Analysis]:
        return [each for each in ANALYSES.values() if each.narrowing(self.marker)]

    @cached_property
    def regions(self) -> Regions:
        """What is scored: `drawn`, less blurred areas and within the chosen tissue classes, if those are asked for."""
        regions = self.drawn
        for analysis in self._narrowing:
            regions = analysis.narrowed(self, regions, self.result(analysis.name))
        return regions

    def scored_in(self, view: RegionsLike) -> Regions:
        """What `regions` leaves of a view, as one region for a preview."""
        in_view = self.drawn_in(view)
        regions = in_view
        for analysis in self._narrowing:
            if analysis.name in self.results or not analysis.is_local:
                result = self.result(analysis.name)
            else:
                result = analysis.run(self, in_view)
            regions = analysis.narrowed(self, regions, result)
        return regions

    @property
    def remarks(self) -> list[str]:
        """What was done to the slide and its regions before scoring, in words."""
        remarks = [each.narrowing(self.marker) for each in self._narrowing]
        if self.entry.batch not in ("", self.marker.target):
            remarks.insert(0, f"It was normalised to {self.marker.target}.")
        return remarks

    # Results

    def result(self, kind: str) -> object:
        """An analysis of the whole slide by today's method. It runs only if the study does not hold it."""
        if kind not in self.results and is_done(self.study, self.name, kind):
            self.restored(kind)
        if kind not in self.results:
            self.results[kind] = self._corrected(kind, self._worked_out(analysis_named(kind)))
        return self.results[kind]

    def _corrected(self, kind: str, result: Any) -> Any:
        return analysis_named(kind).corrected(result, self.entry.corrections.get(kind, ()))

    def _worked_out(self, analysis: Analysis) -> Any:
        if analysis.name in self.objects:
            return analysis.from_objects(self, self.objects[analysis.name])
        if file := self._kept_objects(analysis):
            return analysis.from_objects(self, analysis.load_objects(self, Path(file.path)))
        self._check_fitted(analysis)
        return analysis.run(self, self.drawn if analysis.prepares else self.regions)

    def analyse(self, kind: str, regions: Regions) -> object:
        """An analysis of any regions, such as the view that a dock previews."""
        analysis = analysis_named(kind)
        self._check_fitted(analysis)
        return self._corrected(kind, analysis.run(self, regions))

    def _check_fitted(self, analysis: Analysis) -> None:
        if analysis.needs_normalising and self.entry.batch:
            batch = self.study.batch(self.entry.batch, self.entry.marker)
            if self.study.has_older_profile(batch):
                raise NotFitted(f"The batch {batch.name} was fitted by an older method. Fit the batches again.")

    def restored(self, kind: str) -> object:
        """The result behind the study's current scores, if it can be had without running the analysis.

        Of an older method only stored objects come back, to be looked at. They never become today's result.
        """
        record = self.study.record(self.name, kind)
        if kind in self.results or record is None or record.problem or not is_current(self.study, record):
            return self.results.get(kind)
        older = is_older(self.study, record)
        if older and not record.saved:
            return None
        result = analysis_named(kind).restored(self, record, lambda: self.regions)
        if result is None:
            return None
        result = self._corrected(kind, result)
        if not older:
            self.results[kind] = result
        return result

    def lacks_objects(self, kind: str) -> bool:
        """Whether an analysis stores objects, and the study has no file of this slide's."""
        analysis = analysis_named(kind)
        return analysis.object_inputs(self.study, self.entry) is not None and self._kept_objects(analysis) is None

    def _kept_objects(self, analysis: Analysis) -> File | None:
        """The file of objects that are still the slide's, though their grades may be stale."""
        record = self.study.record(self.name, analysis.name)
        if record is None or record.saved is None or record.saved.missing or is_older(self.study, record):
            return None
        return record.saved if record.found_from == found_from(self.study, self.entry, analysis.name) else None

    # Records

    def scores(self, kind: str, folder: Path | None = None) -> Scores:
        """The record of an analysis, with its objects saved in `folder` if one is given.

        A refusal is recorded too, except that of a slide which cannot be opened or normalised.
        """
        analysis = analysis_named(kind)
        _ = self.slide if analysis.needs_normalising else self.scanned
        with Refusal() as refusal:
            result = self.result(kind)
            automatic = analysis.corrected(result, ())
            record = self._record(analysis, result)
            if automatic is not result:
                record = _beside_automatic(record, self._record(analysis, automatic), analysis, result)
            saved = self._saved_objects(analysis, automatic, folder)
            return record.replace(saved=saved, found_from=found_from(self.study, self.entry, kind))
        return self.refusal(kind, refusal.message)

    def _record(self, analysis: Analysis, result: Any) -> Scores:
        summary = plain_columns(analysis.summary(result))
        return self._empty_record(analysis.name).replace(
            columns=plain_columns(result.table),
            summary={name: cells[0] for name, cells in summary.items()} | pooled_share(result.table),
            overlapping=self._regions_overlap,
        )

    def refusal(self, kind: str, problem: str) -> Scores:
        """The record of an analysis that gave no result."""
        return self._empty_record(kind).replace(problem=problem)

    def _empty_record(self, kind: str) -> Scores:
        inputs = inputs_of(self.study, self.entry, kind)
        return Scores(slide=self.name, kind=kind, inputs=inputs, method=method_of(self.study, self.entry, kind))

    @cached_property
    def _regions_overlap(self) -> bool:
        drawn = [each for each in self.drawn.items if not (each.excluded or each.is_core)]
        return overlap_each_other([each.geometry for each in drawn])

    def _saved_objects(self, analysis: Analysis, result: Any, folder: Path | None) -> File | None:
        if analysis.object_inputs(self.study, self.entry) is None:
            return None
        kept = self._kept_objects(analysis)
        if kept and (not analysis.stores_settings(self.marker) or is_done(self.study, self.name, analysis.name)):
            return kept
        if folder is None:
            return None
        written = analysis.save_objects(result, folder / secrets.token_hex(8))
        # Under the name that a saved study gives it, a run's folder needs no second copy.
        return File.of(written.replace(written.with_stem(fingerprint(written))))

    def tables(self, kind: str) -> dict[str, pd.DataFrame]:
        """An analysis's rows for each "region", "case" and the "slide", as a dock shows and exports them."""
        study = self.study
        record = study.record(self.name, kind)
        if record is None or record.problem or not is_current(study, record):
            self.result(kind)
            study = study.with_scores([self.scores(kind)])
        tables = analysis_tables(study, kind, [self.name])
        return {per: table.drop(columns="slide", errors="ignore") for per, table in tables.items()}


def _beside_automatic(record: Scores, automatic: Scores, analysis: Analysis, result: Any) -> Scores:
    """A record of corrected cells, with the automatic figures and the count of corrections as further columns."""
    cells = analysis.cells(result)
    assert isinstance(cells, CorrectedNuclei)
    y, x = cells.changed.T
    counts = [int(shapely.contains_xy(row.geometry, x, y).sum()) for row in cells.rows]
    kept = [name for name in analysis.score_columns if name in automatic.columns]
    columns = {AUTOMATIC + name: automatic.columns[name] for name in kept}
    summary = {AUTOMATIC + name: automatic.summary[name] for name in kept}
    return record.replace(
        columns={**record.columns, "corrected_cells": counts, **columns},
        summary={**record.summary, "corrected_cells": len(cells.changed), **summary},
        automatic=automatic,
    )
