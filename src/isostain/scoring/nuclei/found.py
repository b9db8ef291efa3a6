"""The nuclei of a slide: their outlines, measurements, grades and classes."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
import shapely
from pydantic import Field, model_validator

from ...base.errors import IsostainError
from ...base.files import PathLike
from ...base.values import digest
from ...learning.cell_types import TUMOUR, countable_classes
from ...learning.colours import class_colours
from ...learning.model_file import Archive, Array
from ...slides.geojson import feature
from ...slides.level import Window
from ...slides.regions import Region
from ...slides.slide import Slide
from ...slides.sources import Source, as_slide
from ...stains.profile import Profile
from .grading import (
    GRADE_COLOURS,
    GRADES,
    Compartment,
    Grading,
    GradingThresholds,
    as_grading,
    grade_named,
    with_labels,
)
from .outlines import AT_ONCE, Outlines, areas_of
from .whole_cells import WholeCells

MEASURES = ("area", "haematoxylin", "dab", "red", "green", "blue")
BY_DAB = "mean DAB"
CELL_MEASUREMENTS = {  # the table's columns, as QuPath shows them
    "cell_area": "Cell area µm^2",
    "cytoplasm_dab": "Cytoplasm DAB OD mean",
    "membrane_dab": "Membrane DAB OD mean",
    "completeness": "Membrane completeness",
}
NUDGE = np.array([1.1e-4, 1.7e-4])  # a centre on the border between two regions belongs to one


class Nuclei(Archive):
    """Nuclei in reading order, about 100 bytes each.

    Attributes
    ----------
    table : DataFrame
        y, x (level-0 pixels), area (µm²), haematoxylin, dab (means, log10 SDA), grade (0 to 3), region, and label
        where the nuclei have classes. A nucleus in overlapping regions is listed under the first, and scored in each.
        Whole cells add cell_area (µm²), cytoplasm_dab, membrane_dab (of the stained part) and completeness (0 to 1).
    outlines : Outlines
        Their centres and shapes.
    measures : (n, 6) float32
        Area, haematoxylin, DAB, and the mean red, green and blue.
    grade : (n,) uint8
        0 (negative) to 3 (strong).
    label : (n,) uint8
        Positions in `classes`.
    classed_by_network : bool
        Whether the classes are those of the untaught network, and not the user's own.
    tumour : (n,) bool or None
        Which are tumour cells. None if the detector does not tell.
    overlaid : (n,) bool or None
        Which nuclei are no darker than the stained cell around them. Their DAB is not nuclear, so they are negative.
    compartment : {"nucleus", "cytoplasm", "membrane"}
        The part of each cell whose DAB is graded.
    cells : WholeCells or None
        The body around each nucleus. It is measured only for the cytoplasm or the membrane.
    rows : tuple of Region
        The regions, one for each row of a score table.
    slide : Slide or None
        It is not saved.
    classes : tuple of str
        The names of the classes, such as tumour.
    mpp : float
        µm per level-0 pixel.
    profile : Profile
        The colours that they were measured with.

    Examples
    --------
    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif")
    >>> stricter = nuclei.regrade(iso.Grading(weak=0.3))
    >>> len(iso.Nuclei.load(stricter.save("case-02.nuclei"))) == len(nuclei)
    True
    """

    kind = "nuclei"
    version = 2
    migrations = {1: lambda saved: saved | {"upright": False}}  # noqa: RUF012

    name: str
    shape: tuple[int, int]
    mpp: float = Field(gt=0)
    profile: Profile
    rows: tuple[Region, ...]
    outlines: Outlines
    measures: Array
    grade: Array
    label: Array
    classes: tuple[str, ...] = ()
    classed_by_network: bool = False
    tumour: Array | None = None
    overlaid: Array | None = None
    compartment: Compartment = "nucleus"
    cells: WholeCells | None = None
    thresholds: Grading = Grading()
    found_by: str
    graded_by: str = BY_DAB
    upright: bool = True  # False from version 1, which ignored the image's orientation and the shape of its pixels
    slide: Any = Field(None, exclude=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.measures.shape != (len(self), len(MEASURES)):
            raise ValueError("each nucleus needs its measurements")
        for codes, count in ((self.grade, len(GRADES)), (self.label, len(self.classes) or 1)):
            if codes.shape != (len(self),) or codes.dtype != np.uint8 or codes.max(initial=0) >= count:
                raise ValueError("each nucleus needs a known grade and class")
        if self.tumour is not None and (self.tumour.shape != (len(self),) or self.tumour.dtype != bool):
            raise ValueError("each nucleus must be a tumour cell or not")
        if self.overlaid is not None and self.overlaid.shape != (len(self),):
            raise ValueError("each nucleus must be overlaid or not")
        if (self.cells is not None or self.compartment != "nucleus") and len(self.cells or ()) != len(self):
            raise ValueError("each nucleus needs its cell")
        return self

    def __len__(self) -> int:
        return len(self.outlines)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Nuclei of {self.name!r}: {len(self):,}, of which {np.count_nonzero(self.grade):,} positive>"

    __str__ = __repr__

    @cached_property
    def token(self) -> str:
        arrays = [self.outlines.centres, self.outlines.radii, self.measures, self.grade, self.label]
        if self.tumour is not None:
            arrays.append(self.tumour)
        if self.cells is not None:
            arrays += [self.cells.radii, self.cells.membrane, self.cells.cytoplasm]
        rows = [row.token for row in self.rows]
        return digest(
            [hashlib.sha256(each.data).hexdigest() for each in arrays], rows, self.shape, self.classes, self.name
        )

    @property
    def dab(self) -> np.ndarray:
        """The DAB that each cell is graded by, for a histogram."""
        return self._graded_dab(self.thresholds)

    def _graded_dab(self, thresholds: Grading) -> np.ndarray:
        if self.compartment == "membrane":
            return self.whole_cells().graded_membrane(thresholds.completeness)
        if self.compartment == "cytoplasm":
            return self.whole_cells().cytoplasm
        dab = self.measures[:, MEASURES.index("dab")]
        return dab if self.overlaid is None else np.where(self.overlaid, np.float32(0), dab)

    def whole_cells(self) -> WholeCells:
        """`cells`, where they must have been measured."""
        if self.cells is None:
            raise IsostainError('Only the nuclei were measured. Find them with compartment="membrane" or "cytoplasm".')
        return self.cells

    @cached_property
    def bodies(self) -> Outlines:
        """The outlines of the whole cells, or of the nuclei if no more was measured."""
        return self.outlines if self.cells is None else self.outlines.replace(radii=self.cells.radii)

    @property
    def countable(self) -> tuple[str, ...]:
        """The classes that a score may be limited to: `classes`, and tumour wherever the tumour cells are known."""
        return countable_classes(self.classes, self.tumour is not None)

    def of_classes(self, names: Sequence[str]) -> np.ndarray:
        """Which nuclei have one of some `countable` classes."""
        chosen = np.array([name in names for name in self.classes] or [False])[self.label]
        if self.tumour is not None and TUMOUR in names and TUMOUR not in self.classes:
            chosen |= self.tumour
        return np.asarray(chosen)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """For each of `rows`, the positions of the nuclei whose centre is in it."""
        return [members_of(row, self.outlines) for row in self.rows]

    @cached_property
    def table(self) -> pd.DataFrame:
        codes, names = pd.factorize(np.array([row.name for row in self.rows], object))
        region = np.full(len(self), -1)
        for code, members in reversed(list(zip(codes, self.members, strict=True))):
            region[members] = code
        table = pd.DataFrame(self.outlines.centres, columns=["y", "x"]).assign(
            **dict(zip(MEASURES[:3], self.measures.T, strict=False)),
            grade=self.grade.astype(int),
            region=pd.Categorical.from_codes(region, names),
        )
        if self.cells is not None:
            table = table.assign(**self._cell_measures(slice(None)))
        return table.assign(label=np.array(self.classes, object)[self.label]) if self.classes else table

    def _cell_measures(self, which: slice) -> dict[str, np.ndarray]:
        cells = self.whole_cells().some(which)
        return {
            "cell_area": areas_of(cells.radii.astype(np.float32)) * self.mpp**2,
            "cytoplasm_dab": cells.cytoplasm,
            "membrane_dab": cells.membrane_dab,
            "completeness": cells.completeness,
        }

    def regrade(self, grading: "GradingLike | None" = None) -> "Nuclei":
        """The same nuclei with new grades. Nothing is detected again.

        Parameters
        ----------
        grading : Grading, dict, three DAB thresholds, or a grader from `train_grader`, optional
            With thresholds, classes such as positive and negative still decide which nuclei are positive.

        Examples
        --------
        >>> nuclei.regrade({"weak": 0.15})
        """
        if isinstance(grading, GradingRule):
            if self.compartment != "nucleus":
                raise IsostainError(f"A grader looks at nuclei, not at the {self.compartment}. Give thresholds.")
            changes = {"grade": grading.grades(self), "graded_by": grading.title}
        else:
            thresholds = as_grading(grading)
            by_dab = thresholds.of(self._graded_dab(thresholds))
            grade = with_labels(by_dab, self.label, self.classes)
            measure = BY_DAB if self.compartment == "nucleus" else f"the DAB of the {self.compartment}"
            graded_by = measure if grade is by_dab else f"taught classes, then {measure}"
            changes = {"grade": grade, "thresholds": thresholds, "graded_by": graded_by}
        regraded = self.replace(**changes)
        vars(regraded)["members"] = self.members
        return regraded

    def paint(
        self, window: Window, downsample: tuple[float, float] = (1, 1), by: Literal["grade", "label", "index"] = "grade"
    ) -> np.ndarray:
        """A window of any pyramid level: 0 outside the nuclei, and inside them one more than the value named.

        Parameters
        ----------
        window : Window
            Top, left, bottom and right, in the level's pixels.
        downsample : (float, float)
            Level-0 pixels per pixel of the level, down and across.
        by : {"grade", "label", "index"}
            Grades and labels are uint8. The index, a row of `table`, is int32.
        """
        if by not in ("grade", "label", "index"):
            raise IsostainError(f"Nuclei cannot be painted by {by}. Choose grade, label or index.")
        return self.outlines.paint(Window(*window), downsample, None if by == "index" else getattr(self, by))

    def features(self) -> Iterator[dict[str, object]]:
        """Each nucleus as a QuPath detection, or each whole cell as a QuPath cell, made as it is asked for."""
        for first in range(0, len(self), 4096):
            some = slice(first, first + 4096)
            found = self._detections(some)
            yield from found if self.cells is None else self._as_cells(found, some)

    def _detections(self, some: slice) -> Iterator[dict[str, Any]]:
        polygons = shapely.polygons(self.outlines.corners(some)[..., ::-1])
        measures = self.measures[some].astype(float).round(4).tolist()
        for index, polygon, (area, haematoxylin, dab, *_) in zip(
            range(len(self))[some], polygons, measures, strict=True
        ):
            values = {"Area µm^2": area, "Hematoxylin OD mean": haematoxylin}
            if self.profile.stain_set.has_chromogen:
                values |= {"DAB OD mean": dab, "Grade": int(self.grade[index])}
            if self.tumour is not None:
                values["Tumour cell"] = int(self.tumour[index])
            yield feature(polygon, None, "detection", self._class_of(index), values)

    def _as_cells(self, nuclei: Iterable[dict[str, Any]], some: slice) -> Iterator[dict[str, Any]]:
        bodies = shapely.polygons(self.bodies.corners(some)[..., ::-1])
        measures = pd.DataFrame(self._cell_measures(some), dtype=float).round(4).rename(columns=CELL_MEASUREMENTS)
        for nucleus, body, values in zip(nuclei, bodies, measures.to_dict("records"), strict=True):
            cell = feature(body, None, "cell", values={str(name): value for name, value in values.items()})
            measurements = nucleus["properties"]["measurements"] | cell["properties"]["measurements"]
            properties = nucleus["properties"] | {"objectType": "cell", "measurements": measurements}
            yield cell | {"nucleusGeometry": nucleus["geometry"], "properties": properties}

    def _class_of(self, index: int) -> tuple[str, tuple[int, int, int]] | None:
        """QuPath's own names for the grades, so that it computes the same H-score. A taught class comes before."""
        label = self.classes[self.label[index]] if self.classes else ""
        if not self.profile.stain_set.has_chromogen:
            return (label, self._class_colours[label]) if label else None
        grade = self.grade[index]
        name = f"{grade}+" if grade else "Negative"
        if label and not self.classed_by_network and grade_named(label) is None:
            name = f"{label}: {name}"
        return name, GRADE_COLOURS[grade]

    @cached_property
    def _class_colours(self) -> dict[str, tuple[int, int, int]]:
        return class_colours(self.classes)

    def save(self, path: PathLike, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Path:
        """Write the nuclei as one file. Their slide is never replaced."""
        return super().save(path, overwrite, [*inputs, *(self.slide.inputs if self.slide else ())])

    def on(self, source: Source) -> "Nuclei":
        """Loaded nuclei joined again with their slide, for whatever needs its pixels."""
        slide = as_slide(source, self.mpp)
        if not (self.upright or slide.scan.is_as_stored):
            raise IsostainError(
                f"An earlier release found these nuclei before {slide.name} was turned upright. Find them again."
            )
        if slide.shape != self.shape:
            raise IsostainError(
                f"These nuclei are from {self.name}, whose size differs from {slide.name}'s. Give that."
            )
        return self.replace(slide=slide)

    def pixels(self) -> Slide:
        """The slide that the nuclei lie on."""
        if not isinstance(self.slide, Slide):
            raise IsostainError("These nuclei were loaded without their slide. Call nuclei.on(slide) first.")
        return self.slide


@runtime_checkable
class GradingRule(Protocol):
    """Anything that grades nuclei otherwise than by their mean DAB, as a `Grader` does."""

    @property
    def title(self) -> str:
        """Its name in a sentence."""

    def grades(self, nuclei: Nuclei) -> np.ndarray:
        """The grade of each nucleus, 0 to 3, as uint8."""


GradingLike: TypeAlias = GradingThresholds | GradingRule


def as_grading_rule(grading: GradingLike | None) -> Grading | GradingRule:
    return grading if isinstance(grading, GradingRule) else as_grading(grading)


def members_of(region: Region, outlines: Outlines) -> np.ndarray:
    if region.problem or region.geometry.is_empty:
        return np.zeros(0, np.intp)
    left, top, right, bottom = region.geometry.bounds
    near = outlines.inside(top - 1, left - 1, bottom, right)
    shapely.prepare(region.geometry)
    inside = np.empty(len(near), bool)
    for first in range(0, len(near), AT_ONCE):
        y, x = (outlines.centres[near[first : first + AT_ONCE]] + NUDGE).T
        inside[first : first + AT_ONCE] = shapely.contains_xy(region.geometry, x, y)
    return near if inside.all() else near[inside]
