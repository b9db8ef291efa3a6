"""The blur index of a slide and its regions, and the flags and exclusions that follow from it."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Protocol, TypeAlias

import cv2
import numpy as np
import pandas as pd
import shapely
from pydantic import Field

from ..base.errors import IsostainError
from ..base.values import Value
from ..slides.geojson import feature, scored_features
from ..slides.raster import union_of
from ..slides.region_sources import EXCLUDE, RegionsLike, as_regions
from ..slides.regions import Region, Regions
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from ..stains.glass import NEIGHBOURS
from ..stains.tissue import UsableTissue, region_table
from .edges import CELL
from .maps import MPP, CellMap, full_maps, sampled_maps

SAMPLES = 400
BASELINE_SAMPLES = 100
SOFTEST_SHARP = 1.5  # µm; no slide is taken to be sharp at a wider edge than this
COLUMNS = ["blur", "blurred_percent", "blurred"]


class FocusSettings(Value):
    """How blur is measured, and how much of it raises a flag."""

    method: Literal["edge", "wavelet"] = Field(
        "edge", title="Blur index", description="Edge width in µm, or Ogura's wavelet index, which pale stain raises."
    )
    quick: bool = Field(False, title="Sample only", description="A coarse first map from a few hundred small squares.")
    tolerance: float = Field(
        1.8,
        gt=0,
        le=20,
        title="Tolerated blur (µm)",
        description="Tissue is blurred where defocus has added more edge width than this to that of sharp tissue.",
    )
    most_blurred: float = Field(
        10.0,
        ge=0,
        le=100,
        title="Flag above (%)",
        description="A region or slide is flagged when more of its tissue than this is blurred.",
    )


DEFAULT = FocusSettings()


class TabledScores(Protocol):
    """A result with a row for each region."""

    @property
    def table(self) -> pd.DataFrame: ...


class FocusVerdict(TabledScores, Protocol):
    """A `Focus`, or what a study keeps of one."""

    @property
    def blur(self) -> float: ...

    @property
    def blurred_percent(self) -> float: ...

    @property
    def rescan(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class Focus:
    """How sharp a slide is.

    Attributes
    ----------
    blur : float
        The median over the tissue; higher is blurrier. Its unit is `unit`.
    map : (y, x) float32 array
        The same for each cell of a grid, NaN on glass. `origin` is the grid's top left corner and `scale` a cell's
        size, both (y, x) in level-0 pixels.
    table : DataFrame
        region, its details, blur, blurred_percent (of its tissue), blurred (the flag), and a note that says why a
        region could not be judged.
    baseline, limit : float
        The edge width in µm of sharp tissue, and the one above which tissue is blurred.

    Examples
    --------
    >>> focus = iso.measure_focus("Ki67/case-02_a.ome.tif")
    >>> flagged = focus.flag(iso.score_area("Ki67/case-02_a.ome.tif"))
    >>> "blurred" in flagged
    True
    """

    slide: Slide
    rows: list[Region]
    settings: FocusSettings
    widths: CellMap
    indices: CellMap
    baseline: float

    @property
    def unit(self) -> str:
        """The unit of `blur`."""
        return "µm" if self.settings.method == "edge" else "of 255"

    @cached_property
    def _area(self) -> shapely.Geometry:
        return union_of(row.geometry for row in self.rows)

    @cached_property
    def blur(self) -> float:
        return _median(self.indices.inside(self._area))

    @cached_property
    def edge_width(self) -> float:
        """The median edge width in µm, whichever method gave `blur`."""
        return _median(self.widths.inside(self._area))

    @cached_property
    def map(self) -> np.ndarray:
        return self._steadied(self.indices, 3).values

    @property
    def origin(self) -> tuple[float, float]:
        return self.indices.origin

    @property
    def scale(self) -> tuple[float, float]:
        return self.indices.scale

    @property
    def limit(self) -> float:
        return math.hypot(self.baseline, self.settings.tolerance)

    def _steadied(self, cells: CellMap, side: int) -> CellMap:
        """One cell holds few edges, so it is judged with its neighbours. Samples lie too far apart for that."""
        return cells if cells.scale[1] * (self.slide.mpp or 1) > 3 * CELL * MPP else cells.smoothed(side)

    @cached_property
    def _judged(self) -> CellMap:
        return self._steadied(self.widths, 5)

    def _percent(self, area: shapely.Geometry) -> float:
        widths = self._judged.inside(area)
        return 100 * float(np.mean(widths > self.limit)) if widths.size else math.nan

    @cached_property
    def blurred_percent(self) -> float:
        """The percent of the tissue that is blurred."""
        return self._percent(self._area)

    @property
    def rescan(self) -> bool:
        """Whether the slide as a whole, or any of its regions, is flagged."""
        return self.blurred_percent > self.settings.most_blurred or bool(self.table.blurred.any())

    @cached_property
    def table(self) -> pd.DataFrame:
        percent = np.array([self._percent(row.geometry) for row in self.rows])
        return region_table(self.rows).assign(
            blur=[_median(self.indices.inside(row.geometry)) for row in self.rows],
            blurred_percent=percent,
            blurred=percent > self.settings.most_blurred,
            note=[
                row.problem or ("no tissue with edges to judge" if np.isnan(each) else "")
                for row, each in zip(self.rows, percent, strict=True)
            ],
        )

    @cached_property
    def exclusions(self) -> Regions:
        """The blurred areas, to leave out: ``combine_regions(slide, grid, exclude=focus.exclusions)``."""
        blurred = self._judged.values > self.limit
        rim = cv2.dilate(blurred.view(np.uint8), NEIGHBOURS).view(bool) & np.isnan(self._judged.values)
        outline = self._judged.outline(blurred | rim)
        return Regions(items=(Region(name="blurred", geometry=outline, excluded=True),) if outline.area else ())

    def against(self, reference: "SharpReference" = None, **settings: float) -> "Focus":
        """The same measurements judged against a `reference` too, or with another `tolerance` or `most_blurred`."""
        if unknown := settings.keys() - {"tolerance", "most_blurred"}:
            raise IsostainError(f"Changing {', '.join(sorted(unknown))} needs a new measurement. Call measure_focus.")
        baseline = min(self.baseline, _reference_width(reference))
        return dataclasses.replace(self, baseline=baseline, settings=self.settings.replace(**settings))

    def by(self, regions: RegionsLike | None) -> "Focus":
        """The same measurements with a row for each of other regions, which must lie in what was measured."""
        return dataclasses.replace(self, rows=as_regions(regions, self.slide).rows(self.slide))

    def flag(self, scores: pd.DataFrame | TabledScores) -> pd.DataFrame:
        """A score table, or a result's, with blur, blurred_percent and blurred added by region name.

        Regions that share a name are matched in order where the table has one row for each, and else pooled.
        """
        table = scores if isinstance(scores, pd.DataFrame) else scores.table
        if "region" not in table:
            raise IsostainError("This table has no region column. Give a table of scores.")
        if table.region.tolist() == self.table.region.tolist():
            return table.assign(**{column: self.table[column].to_numpy() for column in COLUMNS})
        areas: dict[str, list[shapely.Geometry]] = {}
        for row in self.rows:
            areas.setdefault(row.name, []).append(row.geometry)
        if missing := [name for name in table.region.unique() if name not in areas]:
            raise IsostainError(
                f"Focus was not measured for the region {missing[0]}. Measure it with the same regions."
            )
        pooled = [Region(name=name, geometry=shapely.union_all(parts)) for name, parts in areas.items()]
        found = dataclasses.replace(self, rows=pooled).table.set_index("region").loc[table.region]
        return table.assign(**{column: found[column].to_numpy() for column in COLUMNS})

    def features(self) -> Iterable[dict[str, object]]:
        """The regions with their blur, then the blurred areas, classed so that they are exclusions when read back."""
        yield from scored_features(self.rows, self.table)
        for each in self.exclusions.items:
            yield feature(each.geometry, each.name, classification=(EXCLUDE, (120, 120, 120)))


SharpReference: TypeAlias = float | Focus | Sequence[float | Focus] | None
"""The edge width of sharp tissue in µm, or results that give it."""


def measure_focus(
    source: Source,
    regions: RegionsLike | None = None,
    mpp: float | None = None,
    *,
    method: str = DEFAULT.method,
    quick: bool = DEFAULT.quick,
    reference: SharpReference = None,
    tolerance: float = DEFAULT.tolerance,
    most_blurred: float = DEFAULT.most_blurred,
) -> Focus:
    """Map the blur of a slide's tissue, at 0.5 µm per pixel, and flag the regions that are out of focus.

    Parameters
    ----------
    source : source
        A scan of up to 0.55 µm per pixel.
    regions : regions, optional
        Cores or drawn regions; all the tissue by default.
    mpp : float, optional
        µm per pixel, overriding what the source states.
    method : {"edge", "wavelet"}
        The index to report: the 10–90 % width of edges in µm, or Ogura's. Flags always rest on edge width.
    quick : bool
        Sample the tissue for a coarse first map.
    reference : float, Focus or list of them, optional
        The target batch's edge width in µm. It counts where it is sharper than the rest of this slide.
    tolerance : float
        The edge width in µm that defocus may add. Widths add as squares.
    most_blurred : float
        The percent of a region's tissue that may be blurred.

    Returns
    -------
    Focus
        The blur of the slide, its map, and a row for each region.

    References
    ----------
    Ogura et al., "Impact of blurs on machine-learning aided digital pathology image analysis", 2020.

    Examples
    --------
    >>> focus = iso.measure_focus("Ki67/case-02_a.ome.tif")
    >>> focus.table.blurred.tolist()
    [False]
    >>> sharp = iso.combine_regions("Ki67/case-02_a.ome.tif", exclude=focus.exclusions)
    """
    settings = FocusSettings(method=method, quick=quick, tolerance=tolerance, most_blurred=most_blurred)
    slide = as_slide(source, mpp)
    baseline = min(SOFTEST_SHARP, _reference_width(reference))
    usable = UsableTissue(slide, as_regions(regions, slide))
    wavelet = method == "wavelet"
    maps = sampled_maps(usable, wavelet, SAMPLES) if quick else full_maps(usable, wavelet)
    focus = Focus(slide, usable.rows, settings, maps[0], maps[-1], baseline)
    if math.isnan(focus.blur):
        raise IsostainError(f"No tissue with edges was found in {slide.name}. Choose a slide or regions with tissue.")
    seen = [maps[0]]
    if any(not each.excluded for each in usable.regions.items):  # the rest of the slide has not been seen
        seen += sampled_maps(UsableTissue(slide, Regions()), False, BASELINE_SAMPLES)
    sharp = [float(np.nanquantile(each.values, 0.25)) for each in seen if not np.isnan(each.values).all()]
    return focus.against(min(sharp))


def rescan_list(slides: Mapping[str, FocusVerdict]) -> pd.DataFrame:
    """The slides to scan again, worst first: slide, blur, blurred_percent and the names of the flagged regions."""
    rows = [
        (name, focus.blur, focus.blurred_percent, ", ".join(focus.table.region[focus.table.blurred]))
        for name, focus in slides.items()
        if focus.rescan
    ]
    table = pd.DataFrame(rows, columns=["slide", "blur", "blurred_percent", "regions"])
    return table.sort_values("blurred_percent", ascending=False, ignore_index=True)


def _median(values: np.ndarray) -> float:
    return float(np.median(values)) if values.size else math.nan


def _reference_width(reference: SharpReference) -> float:
    if reference is None:
        return math.inf
    given = reference if isinstance(reference, list | tuple) else [reference]
    widths: list[Any] = [each.edge_width if isinstance(each, Focus) else each for each in given]
    if not all(isinstance(each, Real) and 0 < float(each) <= 20 for each in widths):
        raise IsostainError("The reference must be an edge width of up to 20 µm, or results of measure_focus.")
    return float(np.median(widths)) if widths else math.inf
