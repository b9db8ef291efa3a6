"""What every analysis declares. The study, the commands, the docks and the report ask only this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, Generic, Protocol, TypeVar

import pandas as pd

from ..base.values import Value
from ..plots.overlays import Overlay
from ..scoring.nuclei.corrections import CellCorrection
from ..scoring.nuclei.found import Nuclei
from ..slides.regions import Regions
from ..tma.cases import by_case
from .contents import StudyContents
from .prepared import PreparedSlide
from .records import Entry, Marker, Scores


class Tabled(Protocol):
    """A result with a row for each region."""

    @property
    def table(self) -> pd.DataFrame: ...


Result = TypeVar("Result", bound=Tabled)


class Analysis(ABC, Generic[Result]):
    """One way to measure a slide, with its settings, tables, pooling by case, stored form and methods text.

    A subclass sets `name` and `settings_type`, and defines `run`, `summary` and `describe`. Once it is registered, a
    marker runs it if ``marker.analyses`` has its name.

    Attributes
    ----------
    name : str
        Its key in saved studies.
    settings_type : type
        The frozen class of its settings.
    method : int
        The version of its method. Raise it with any change that moves a number. Stored results of an earlier
        version are then marked as such, and are never pooled with new ones.
    prefix : str
        Starts the names of its columns in a study's tables, where several analyses stand side by side.
    main_columns : tuple of str
        The columns that the report shows. By default it shows them all.
    settings_field : str
        The field of `Marker` that holds its settings, where it has one of its own.
    switch : str
        The label of a checkbox that turns it on and off in the *Study* dock.
    needs_normalising : bool
        False if it reads only the slide as it was scanned.
    prepares : bool
        It describes the tissue rather than scoring it. It runs on the drawn regions, and may narrow them for others.
    is_local : bool
        Its result in a region does not depend on the rest of the slide, so a preview may run it on the view alone.
    optional : bool
        A run is complete though this analysis was refused.
    is_fallback : bool
        It gives a marker's own score only if no other analysis does.
    score_columns : tuple of str
        The columns whose automatic figures stay in the tables, as ``automatic_NAME``, once cells are corrected.
    mapped_column : str
        The column that the report draws over each array, if this analysis gives the marker's own score.
    footnote : str
        A case's page ends with it, if this analysis gave a marker's own score.
    flag_columns : tuple of str
        Columns that also stand beside the tables of the other analyses.
    tabled : tuple of str
        The tables of a study that it appears in, of "region", "slide" and "case".

    Examples
    --------
    The result of `run` is anything with a table that has a row for each region.

    >>> class Size(iso.Analysis):
    ...     name = "size"
    ...     prefix = "size_"
    ...
    ...     def run(self, slide, regions):
    ...         return iso.combine_regions(slide.slide, regions)
    ...
    ...     def summary(self, result):
    ...         return pd.DataFrame({"area_px": [result.table.area_px.sum()]})
    ...
    ...     def describe(self, marker):
    ...         return "Areas were counted in pixels."
    >>> iso.register_analysis(Size())
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif").with_marker(analyses={"size": {}})
    >>> "size_area_px" in study.scored().score_table()
    True
    """

    name: ClassVar[str]
    settings_type: ClassVar[type[Value]] = Value
    method: ClassVar[int] = 1
    prefix: ClassVar[str] = ""
    main_columns: ClassVar[tuple[str, ...]] = ()
    settings_field: ClassVar[str] = ""
    switch: ClassVar[str] = ""
    needs_normalising: ClassVar[bool] = True
    prepares: ClassVar[bool] = False
    is_local: ClassVar[bool] = True
    optional: ClassVar[bool] = False
    is_fallback: ClassVar[bool] = False
    score_columns: ClassVar[tuple[str, ...]] = ()
    mapped_column: ClassVar[str] = ""
    footnote: ClassVar[str] = ""
    flag_columns: ClassVar[tuple[str, ...]] = ()
    tabled: ClassVar[tuple[str, ...]] = ("region", "slide", "case")

    # Settings

    def settings(self, marker: Marker) -> Value | None:
        """The marker's settings for this analysis, as a `settings_type`; None if it is turned off."""
        if self.settings_field:
            return getattr(marker, self.settings_field)
        if self.name not in marker.analyses:
            return None
        return self.settings_type(**marker.analyses[self.name])

    def switched(self, marker: Marker, on: bool) -> dict[str, object]:
        """The fields of a marker that turn this analysis on, with its usual settings, or off."""
        if not self.settings_field:
            others = {name: settings for name, settings in marker.analyses.items() if name != self.name}
            return {"analyses": ({self.name: {}} | marker.analyses) if on else others}
        settings = self.settings(marker) or self.settings(Marker.named(marker.name)) or self.settings_type()
        return {self.settings_field: settings if on else None}

    def is_wanted(self, entry: Entry, marker: Marker) -> bool:
        """Whether scoring a study runs it on a slide."""
        return self.settings(marker) is not None

    def inputs(self, study: StudyContents, entry: Entry) -> list[object]:
        """The settings and files that its result depends on, besides the slide's pixels and regions."""
        return [self.settings(study.marker(entry.marker))]

    # Running

    @abstractmethod
    def run(self, slide: PreparedSlide, regions: Regions) -> Result:
        """Measure the regions. The result's table has a row for each of ``regions.rows(slide.slide)``, in order."""

    def narrowing(self, marker: Marker) -> str:
        """How this analysis narrows the regions of the others, in a sentence; empty if it does not."""
        return ""

    def narrowed(self, slide: PreparedSlide, regions: Regions, result: Result) -> Regions:
        """What is left of the regions for the other analyses."""
        return regions

    # Tables and text

    @abstractmethod
    def summary(self, result: Result) -> pd.DataFrame:
        """One row for the whole slide."""

    def pooled(self, rows: pd.DataFrame, marker: Marker) -> pd.DataFrame:
        """A row for each case, as `by_case` gives, from stored rows of regions of any slides of one marker."""
        return by_case(rows)

    def labels(self, marker: Marker) -> dict[str, str]:
        """Columns of text that say what the scores in a study's tables are of."""
        return {}

    @abstractmethod
    def describe(self, marker: Marker) -> str:
        """What was done, for the report's methods."""

    # Review

    def headline(self, row: pd.Series, marker: Marker) -> str:
        """The score in a row of a region, case or slide, in a few words; empty if the row has none."""
        return ""

    def doubts(self, row: pd.Series, marker: Marker) -> list[str]:
        """Why a row's score deserves a close look, such as that it lies near a cut-off."""
        return []

    def grade_names(self, marker: Marker) -> tuple[str, ...]:
        """The usual grades that a pathologist may give a case in place of its score."""
        return ()

    def cells(self, result: Result) -> Nuclei | None:
        """The cells that can be corrected, with the grades that are shown; None if the analysis has none."""
        return None

    def corrected(self, result: Result, corrections: Sequence[CellCorrection]) -> Result:
        """The automatic result with corrections applied. Any that were applied before are dropped first."""
        return result

    def quick_row(self, result: Result, place: int | None) -> pd.Series:
        """As much of a region's row, or of the slide's, as `headline` needs while a pathologist waits."""
        return self.summary(result).iloc[0] if place is None else result.table.iloc[place]

    # The pages for a pathologist. Rows have the analysis's own column names.

    def title(self, marker: Marker) -> str:
        """What the `headline` is of."""
        return marker.name or self.name

    def details(self, row: pd.Series, marker: Marker) -> list[str]:
        """Sentences on what lies behind the `headline` of a row that has one."""
        return []

    def left_out(self, rows: pd.DataFrame, marker: Marker) -> str:
        """What this analysis kept out of the scores of some rows of a study's table."""
        narrowing = self.narrowing(marker).rstrip(".")
        return narrowing[:1].lower() + narrowing[1:]

    def overlay(self, slide: PreparedSlide, result: Result) -> Overlay | None:
        """The result as it is drawn over pictures of the slide; None if it has nothing to draw."""
        return None

    # Stored form. The tables are always kept in the study; objects such as nuclei may be kept in a file beside it.

    def object_inputs(self, study: StudyContents, entry: Entry) -> list[object] | None:
        """Those of `inputs` that decide which objects are found; None if the analysis stores no objects."""
        return None

    def save_objects(self, result: Result, stem: Path) -> Path:
        """Write a result's objects to `stem` with a suffix of the analysis's choice, and return that path."""
        raise NotImplementedError

    def load_objects(self, slide: PreparedSlide, path: Path) -> object:
        """Read the objects that `save_objects` wrote."""
        raise NotImplementedError

    def from_objects(self, slide: PreparedSlide, objects: object) -> Result:
        """The result under today's settings, from objects that were found earlier."""
        raise NotImplementedError

    def stores_settings(self, marker: Marker) -> bool:
        """Whether the file of objects must be written again when a setting outside `object_inputs` changes."""
        return False

    def restored(self, slide: PreparedSlide, record: Scores, regions: Callable[[], Regions]) -> Result | None:
        """The result behind a current record, if it can be had without running again."""
        if record.saved and not record.saved.missing:
            return self.from_objects(slide, self.load_objects(slide, Path(record.saved.path)))
        return None
