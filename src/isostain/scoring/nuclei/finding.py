"""Finding, measuring and grading the nuclei of a slide."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely

from ...base.errors import IsostainError
from ...slides.level import Level, Window
from ...slides.raster import reach_of
from ...slides.region_sources import as_regions
from ...slides.runner import run_tiles
from ...slides.scaled import known_mpp
from ...slides.slide import Slide
from ...slides.sources import Source, as_slide
from ...stains.overview import Overview, overview_cost
from ...stains.profile import Profile
from ...stains.tissue import Tile, UsableTissue
from ..area.scores import dab_profile
from .detectors import HALO, TYPICAL_DIAMETER, WORKING_MPP, Detection, Patch, detect, working_level
from .found import MEASURES, Nuclei, members_of
from .grading import as_grading
from .kernels import RAYS
from .outlines import Outlines, areas_of
from .sources import Given, given_nuclei

if TYPE_CHECKING:
    from ..taught.model import NucleusModel

TILE = 1024
QUICK_OVERVIEW = 1 << 24  # stored pixels
FEWEST_PIXELS_ACROSS = 4


class Found(NamedTuple):
    """The nuclei of one tile, in level-0 pixels."""

    centres: np.ndarray
    radii: np.ndarray
    measures: np.ndarray
    label: np.ndarray


NOTHING = Found(
    np.zeros((0, 2)), np.zeros((0, RAYS), np.float16), np.zeros((0, len(MEASURES)), np.float32), np.zeros(0, np.uint8)
)


@dataclass(frozen=True, eq=False)
class Reader:
    """Cuts a slide into patches at the resolution that suits its nuclei."""

    level: Level
    downsample: tuple[float, float]
    mpp: float
    profile: Profile
    settings: Detection
    halo: int

    @classmethod
    def of(cls, slide: Slide, profile: Profile, settings: Detection, halo: int = HALO) -> "Reader":
        mpp = known_mpp(slide, "Finding nuclei")
        if settings.diameter / mpp < FEWEST_PIXELS_ACROSS:
            raise IsostainError(
                f"At {mpp:.3g} µm per pixel the nuclei of {slide.name} are too small to find. "
                "Use a scan at 10× or more, or correct mpp."
            )
        level = working_level(slide, WORKING_MPP * settings.diameter / TYPICAL_DIAMETER)
        return cls(level, slide.downsample(level), mpp, profile, settings, halo)

    @property
    def scale(self) -> float:
        """Level-0 pixels per pixel of a patch."""
        return float(np.mean(self.downsample))

    def patch(self, window: Window) -> Patch:
        step = self.mpp * self.scale * TYPICAL_DIAMETER / self.settings.diameter
        return Patch(self.level, window, self.profile, step, self.settings, self.halo)

    def around(self, geometry: shapely.Geometry) -> Window:
        """The window of the level that holds a level-0 geometry."""
        return reach_of(geometry, self.downsample).overlap(self.level.whole)

    def placed(self, outlines: Outlines, patch: Patch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outlines that belong to a patch's window: their positions, and their centres and rays in its pixels."""
        own = outlines.inside(*np.multiply(patch.window, self.downsample * 2))
        centres = np.rint(outlines.centres[own] / self.downsample * 256) / 256 - patch.outer[:2]
        return own, centres, outlines.radii[own].astype(np.float32) / np.float32(self.scale)


def find_nuclei(
    source: Source,
    regions: Any = None,
    mpp: float | None = None,
    profile: Profile | None = None,
    model: Any = None,
    *,
    settings: Detection | Mapping[str, Any] | None = None,
    grading: Any = None,
    segmentation: Any = None,
    tile: int = TILE,
) -> Nuclei:
    """Find and outline the nuclei, measure their stains, and grade them.

    Parameters
    ----------
    source : source
    regions : regions, optional
        All the tissue by default. A nucleus belongs to the regions that hold its centre.
    mpp : float, optional
        µm per pixel, where the source does not state it.
    profile : Profile, optional
        By default the profile that the slide was normalised to, or else its own.
    model : NucleusModel or path, optional
        From `train_nuclei`. It finds the nuclei and gives each a class.
    settings : Detection or dict, optional
        For use without a model; a model keeps the settings that it was taught with.
    grading : Grading, dict, three DAB thresholds or a grader, optional
    segmentation : Labels layer, array of labels or GeoJSON file, optional
        Nuclei from another tool, to be measured in place of ours. A model then only gives the classes.
    tile : int
        The side of a tile in working pixels. It changes the memory and the time, never the nuclei.

    Examples
    --------
    >>> nuclei = iso.find_nuclei(normalised, grid)
    >>> iso.score_nuclei(nuclei, marker="ER").table
    """
    if not 64 <= tile <= 8192:
        raise IsostainError(f"A tile of {tile} px cannot be used. Give 64 to 8192.")
    slide = as_slide(source, mpp)
    mpp = known_mpp(slide, "Finding nuclei")
    grading = grading if hasattr(grading, "grades") else as_grading(grading)
    settings, survey = as_detection(settings), _QuickTissue(slide, as_regions(regions, slide))
    profile = dab_profile(slide, profile)
    if model is not None:
        from ..taught.model import NucleusModel

        model = NucleusModel.given(model)
    reader = model.reader(slide, profile) if model else Reader.of(slide, profile, settings)
    if segmentation is None:
        given, windows = None, [_needed(each, reader) for each in survey.tiles(reader.level, tile)]
    else:
        given = given_nuclei(segmentation, slide, mpp)
        windows = occupied(given.outlines, reader, tile)
        if len(given.outlines) and not windows:
            raise IsostainError(f"None of the nuclei in {given.name} lies on {slide.name}. Choose the matching slide.")
    work = partial(_nuclei_in, reader, profile, model, given)
    parts = run_tiles(work, windows, len(windows), f"Finding nuclei in {slide.name}")
    found = Found(*map(np.concatenate, zip(NOTHING, *parts, strict=True)))

    outlines, wanted = Outlines(centres=found.centres, radii=found.radii), np.zeros(len(found.centres), bool)
    for row in survey.rows:
        wanted[members_of(row, outlines)] = True
    order = np.lexsort(found.centres.T[::-1])
    found = Found(*(each[order[wanted[order]]] for each in found))
    return Nuclei(
        name=slide.name,
        shape=slide.shape,
        mpp=mpp,
        profile=profile,
        rows=survey.rows,
        outlines=Outlines(centres=found.centres, radii=found.radii),
        measures=found.measures,
        grade=np.zeros_like(found.label),
        label=found.label,
        classes=model.classes if model else given.classes if given else (),
        found_by=given.name if given else "a taught model" if model else f"the {settings.method} detector",
        slide=slide,
    ).regrade(grading)


def as_detection(settings: Detection | Mapping[str, Any] | None) -> Detection:
    return settings if isinstance(settings, Detection) else Detection(**settings or {})


def occupied(outlines: Outlines, reader: Reader, tile: int = TILE) -> list[Window]:
    """The tiles that hold the centre of an outline."""
    windows = (each.overlap(reader.level.whole) for *_, each in reader.level.whole.tiles(tile, tile))
    return [each for each in windows if len(outlines.inside(*np.multiply(each, reader.downsample * 2)))]


class _QuickTissue(UsableTissue):
    """Spares a small region the overview of a slide that has no small levels."""

    @cached_property
    def overview(self) -> Overview | None:
        area = sum(row.geometry.area for row in self.regions.rows(self.slide))
        costly = overview_cost(self.slide) > max(QUICK_OVERVIEW, 4 * area)
        return None if costly else UsableTissue(self.slide, self.regions).overview


def _needed(tile: Tile, reader: Reader) -> Window:
    """The part of a tile that its regions reach."""
    parts = [part.geometry for part in tile.parts]
    if any(each is None or each.is_empty for each in parts):
        return tile.window
    return tile.window.overlap(reader.around(shapely.GeometryCollection(parts)).grown(1))


def _nuclei_in(
    reader: Reader, profile: Profile, model: "NucleusModel | None", given: Given | None, window: Window
) -> Found:
    patch = reader.patch(window)
    if given:
        own, centres, radii = reader.placed(given.outlines, patch)
        placed, rays = given.outlines.centres[own], given.outlines.radii[own]
        area, label = given.area[own], given.label[own]
    else:
        centres, radii = model.detect(patch) if model else detect(patch)
        placed, rays = (centres + patch.outer[:2]) * reader.downsample, radii * np.float32(reader.scale)
        area, label = areas_of(rays), np.zeros(len(centres), np.uint8)
    measures = np.column_stack([area * reader.mpp**2, patch.measured(centres, radii, profile)]).astype(np.float32)
    return Found(placed, rays.astype(np.float16), measures, model.classify(patch, centres) if model else label)
