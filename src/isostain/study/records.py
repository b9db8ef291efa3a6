"""The records that a study is made of."""

import math
from functools import cached_property
from typing import Any, Literal, Self

import pandas as pd
from pydantic import Field, JsonValue

from .. import __version__
from ..base.errors import IsostainError
from ..base.values import Value, digest
from ..focus.blur import FocusSettings
from ..scoring.area.scores import Thresholds
from ..scoring.clinical.scores import Scoring
from ..scoring.her2.rules import Her2Settings
from ..scoring.nuclei.corrections import CellCorrection
from ..scoring.nuclei.detectors import Detection
from ..scoring.nuclei.grading import Grading
from ..scoring.presets import preset_for
from ..slides.regions import Regions
from ..slides.scan import ReadingChoices, SceneChoice
from ..slides.slide import Slide
from ..stains.curves import Fit
from ..stains.fitting import ProfileSettings
from ..stains.lighting import lit_as_blank
from ..stains.profile import Profile
from ..stains.transform import Transform
from ..tma.grid import Grid
from .files import File

# The version of how glass, stains, artefacts and transforms are measured. Raise it with any change that moves them.
STAIN_METHOD = 2
ANOTHER_IMAGE = "a photo of the glass"  # as `Entry.drawn_on`: the drawings are on a label or a macro photo

Cell = bool | int | float | str | None  # of a stored table
Correction = Literal["auto", "none", "colour", "fit"]
Marks = tuple[tuple[float, float, str], ...]  # y, x and class


class Examples(Value):
    """What the user has marked on a slide to teach from. A region's name is its class."""

    nuclei: Marks = ()
    fields: Regions | None = None  # where every nucleus is marked
    grades: Marks = ()
    tissue: Regions | None = None
    her2: Regions | None = None


class Entry(Value):
    """A slide of a study, with what the user has drawn on it.

    Attributes
    ----------
    name : str
        Unique in the study. Outputs are named after it.
    file : File
        The slide's file.
    scene, plane, icc
        Which scan and focal plane of the file, and whether its ICC profile is applied; as for `open_slide`.
    batch : str
        The staining run or scanner. A slide with no batch is measured on its own.
    marker : str
        The antibody, such as "Ki67". It decides how the slide is scored.
    control : bool
        The slide is a section of the reference block.
    case : str
        The case of the slide, and of any of its cores that have none of their own.
    mpp : float or None
        µm per pixel, in place of what the file states.
    reference : Regions or None
        A piece of the reference block, on a slide that holds other tissue too.
    grid : Grid or None
        The cores of an array.
    use_grid : bool
        False scores the drawn regions, or all the tissue, though there are cores.
    regions : Regions or None
        The areas to score, and the areas to leave out.
    within : Regions or None
        Only the parts of the cores or regions that lie in these areas count.
    transform : Transform or None
        Normalises a slide that is in no batch.
    profile : Profile or None
        The colours to measure with, in place of the target's or the slide's own.
    blank : File or None
        An image of bare glass from the same camera, by which uneven light is divided out.
    segmentation : File or None
        Nuclei from another tool, in place of our detector.
    corrections : dict
        A pathologist's corrections of single cells, by the name of their analysis.
    examples : Examples
        What is marked on the slide to teach from.
    drawn_on : str
        The fingerprint of the file that the drawings were made on, if that file has since been replaced.
    upright : bool
        False while the drawings of an older study are in the pixels as stored, because the file has not been found.

    Examples
    --------
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif", marker="Ki67", case="P1")
    >>> study.entry("case-02_a").case
    'P1'
    """

    name: str
    file: File
    scene: SceneChoice | None = None
    plane: int | None = Field(None, ge=0)
    icc: bool = False
    batch: str = ""
    marker: str = ""
    control: bool = False
    case: str = ""
    mpp: float | None = Field(None, gt=0)
    reference: Regions | None = None
    grid: Grid | None = None
    use_grid: bool = True
    regions: Regions | None = None
    within: Regions | None = None
    transform: Transform | None = None
    profile: Profile | None = None
    blank: File | None = None
    segmentation: File | None = None
    corrections: dict[str, tuple[CellCorrection, ...]] = Field(default_factory=dict)
    examples: Examples = Examples()
    drawn_on: str = ""
    upright: bool = True

    @property
    def reading(self) -> ReadingChoices:
        """The arguments of `open_slide` for this slide's pixels."""
        return {"scene": self.scene, "plane": self.plane, "icc": self.icc}

    @property
    def pixels_id(self) -> str:
        """The file's fingerprint, joined with any choice of how it is read."""
        if self.blank:
            return digest(self.file.fingerprint, self.reading, self.blank.fingerprint)
        if self.scene is None and self.plane is None and not self.icc:
            return self.file.fingerprint
        return digest(self.file.fingerprint, self.reading)

    def under_blank(self, scan: Slide) -> Slide:
        """The slide's pixels, divided by its blank field if it has one."""
        if self.blank is None:
            return scan
        if self.blank.missing:
            raise IsostainError(f"The blank field of {self.name} is missing. Give it again.")
        return lit_as_blank(scan, self.blank.path)

    def with_file(self, file: File) -> Self:
        """A rescan may lie elsewhere on the glass. Cores that nobody edited are found again; the rest need a look."""
        if self.file.fingerprint in ("", file.fingerprint):
            return self.replace(file=file)
        cores = self.grid.cores + self.grid.deleted if self.grid else ()
        edited = any(core.edited or core.excluded or core.case or core.tissue or core.label for core in cores)
        grid = self.grid if edited or not self.control else None
        drawn_on = self.drawn_on or self.file.fingerprint
        if drawn_on == file.fingerprint or not (
            grid or self.regions or self.within or self.reference or self.corrections
        ):
            drawn_on = ""
        return self.replace(file=file, grid=grid, drawn_on=drawn_on)

    def check_drawings(self) -> None:
        if self.drawn_on == ANOTHER_IMAGE:
            raise IsostainError(
                f"The cores or regions of {self.name} were drawn on its label or macro photo, which an earlier release "
                "showed in place of the scan. Draw them again."
            )
        if self.drawn_on:
            raise IsostainError(
                f"The file of {self.name} was replaced after its cores or regions were drawn. Correct them, or if they "
                "still fit, confirm that by locating the slide again."
            )

    @property
    def is_control(self) -> bool:
        """Whether the slide is a section of the reference block, or holds a piece of it."""
        return self.control or self.reference is not None

    @property
    def cases(self) -> set[str]:
        """The slide's own case, and those of its cores."""
        cores = self.grid.cores if self.grid else ()
        return {self.case, *(core.case for core in cores)} - {""}

    @cached_property
    def exclusions(self) -> Regions | None:
        """The drawn areas to leave out."""
        items = tuple(each for each in self.regions.items if each.excluded) if self.regions else ()
        return Regions(items=items) if items else None

    @cached_property
    def rejected_cores(self) -> list[tuple[float, float, float]]:
        """The y, x and radius of each core of a control that the user excluded, marked as missing or deleted."""
        if not (self.control and self.grid):
            return []
        marked = [core for core in self.grid.cores if core.excluded or (core.missing and core.edited)]
        for core in self.grid.deleted:
            is_redrawn = any(math.hypot(core.y - each.y, core.x - each.x) < each.radius for each in self.grid.cores)
            if not is_redrawn:
                marked.append(core)
        return [(core.y, core.x, core.radius) for core in marked]


class Marker(ProfileSettings):
    """How the slides of one marker are normalised and scored. An analysis whose settings are None is not run.

    Attributes
    ----------
    name : str
        Such as "Ki67". A known name sets the usual analyses; see `preset_for`.
    target : str
        The batch whose colours the others get.
    fit : str
        As for `match`.
    tma : bool
        Find cores on every slide, not on the controls alone.
    thresholds : Thresholds
        For LI and QS.
    focus : FocusSettings or None
        How blur is measured and flagged; the fields are the options of `measure_focus`.
    exclude_blurred : bool
        Leave blurred areas out of profiles and scores.
    region_model : File or None
        A taught model of tissue regions, or an ONNX network.
    region_network : dict or None
        What the ONNX file does not state; see `Network`.
    region_classes : tuple of str
        Score only these classes of the region model.
    cells : Scoring or None
        How counted cells become scores.
    detection : Detection
        How nuclei are found.
    grading : Grading
        The least DAB of each grade.
    nucleus_model, grader : File or None
        Taught models that find and grade nuclei.
    her2 : Her2Settings or None
        How membranes are graded.
    her2_model : File or None
        A taught model that gives the HER2 grade in place of the guideline's rule.
    texture_model : File or None
        A taught model that labels each region by its texture.
    analyses : dict
        The settings of each further analysis to run, by its name; see `register_analysis`.

    Examples
    --------
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif", marker="Ki67").with_marker("Ki67", exclude_blurred=True)
    >>> study.marker("Ki67").exclude_blurred
    True
    """

    name: str = ""
    target: str = ""
    fit: Fit = "auto"
    tma: bool = False
    thresholds: Thresholds = Thresholds()
    focus: FocusSettings | None = FocusSettings()
    exclude_blurred: bool = False
    region_model: File | None = None
    region_network: dict[str, Any] | None = None
    region_classes: tuple[str, ...] = ()
    cells: Scoring | None = None
    detection: Detection = Detection()
    grading: Grading = Grading()
    nucleus_model: File | None = None
    grader: File | None = None
    her2: Her2Settings | None = None
    her2_model: File | None = None
    texture_model: File | None = None
    analyses: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)

    @classmethod
    def named(cls, name: str, **fields: object) -> Self:
        """A marker with the analyses that its name calls for: the grade for HER2, and cells for any other preset."""
        preset = preset_for(name)
        usual: dict[str, Any] = {}
        if preset and preset.scale == "HER2":
            usual = {"her2": Her2Settings()}
        elif preset:
            usual = {"cells": Scoring(marker=preset.name), "grading": preset.grading}
            if preset.compartment == "nucleus":
                usual["thresholds"] = Thresholds(mode="nuclear")
        return cls(name=name, **usual | fields)


class Batch(Value):
    """What was measured of one batch of one marker, with digests of what it was measured from."""

    marker: str = ""
    name: str
    correction: Correction = "auto"
    profile: Profile | None = None
    given: bool = False  # the profile was saved earlier, and is not measured from the batch's slides
    controls: bool = False  # the profile comes from sections of the reference block
    strays: dict[str, Profile] = Field(default_factory=dict)  # the own colours of slides that do not belong in it
    profiled_from: str = ""
    transform: Transform | None = None
    matched_from: str = ""
    method: int = STAIN_METHOD
    problem: str = ""


class Scores(Value):
    """The stored result of one analysis of one slide."""

    slide: str
    kind: str  # the name of the analysis
    inputs: str  # a digest of all that the result depends on
    method: str  # the versions of the methods that made it
    version: str = __version__  # of the release that made it
    columns: dict[str, list[Cell]] = Field(default_factory=dict)  # a row for each region
    summary: dict[str, Cell] = Field(default_factory=dict)  # one row for the whole slide
    overlapping: bool = False  # some regions overlap, so their rows do not add up to the summary
    saved: File | None = None  # the result's objects, such as nuclei
    found_from: str = ""  # a digest of what decided those objects, whatever their grades
    automatic: "Scores | None" = None  # the same without the pathologist's corrections, if there are any
    problem: str = ""

    def renamed(self, slide: str) -> Self:
        return self.replace(slide=slide, automatic=self.automatic and self.automatic.renamed(slide))

    @property
    def table(self) -> pd.DataFrame:
        """A column with no value at all holds NaN, like the gaps of any other."""
        empty = [name for name, cells in self.columns.items() if all(cell is None for cell in cells)]
        return pd.DataFrame(self.columns).astype(dict.fromkeys(empty, float))


class CaseReview(Value):
    """A pathologist's decision on one marker of a case, or of a slide that has no case.

    Attributes
    ----------
    grade : str
        The grade that overrules the score; empty if the score was accepted.
    reason : str
        Why the score was overruled.
    scores_seen : tuple of str
        The case's score in words when the decision was made.
    marker, case, slide : str
        What was decided on. `slide` is set only for a slide that has no case.

    Examples
    --------
    `Study.accept` and `Study.overrule` record one in a study.

    >>> review = iso.CaseReview(marker="HER2", case="P1", grade="2+", reason="Only the edge is stained.")
    """

    marker: str
    case: str = ""
    slide: str = ""
    grade: str = ""
    reason: str = ""
    scores_seen: tuple[str, ...] = ()

    def state(self, score: str) -> str:
        """What was decided, given the case's score now. A decision never passes for one on another score."""
        decision = "overruled" if self.grade else "accepted"
        return decision if score in self.scores_seen else f"{decision} before the score changed"


def plain_columns(table: pd.DataFrame) -> dict[str, list[Cell]]:
    """A table as JSON values, with None for no value."""
    return {str(name): [_plain(value) for value in column.tolist()] for name, column in table.items()}


def _plain(value: Any) -> Cell:
    if pd.isna(value):
        return None
    return value.item() if hasattr(value, "item") else value
