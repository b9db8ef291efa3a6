"""From marked slides to the samples that a nucleus model learns from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import shapely

from ...base.errors import IsostainError
from ...slides.level import Window
from ...slides.raster import box_of
from ...slides.region_sources import RegionsLike, as_regions
from ...slides.runner import run_tiles
from ...slides.scaled import known_mpp
from ...slides.sources import Source, as_slide
from ...stains.dyes import basis
from ...stains.measuring import ready_to_score
from ...stains.profile import Profile
from ..nuclei.marks import NEAR, MarkedPoints, PointsLike, as_marks, paired
from ..nuclei.network import NetworkDetector
from ..nuclei.patches import WORKING_MPP, PatchCutter
from .model import FAINTEST_PEAK, with_taught_colours
from .network_features import HEIGHT, nucleus_features

SMALL_IMAGE = 1.0  # mm²
MOST_FIELDS = 3.0  # mm²
MOST_MARKS = 50_000
MOST_PIECES = 400
PIECE = 512  # pixels

NucleusExample: TypeAlias = tuple[Source, PointsLike] | tuple[Source, PointsLike, RegionsLike | None]


class MarkedSlide(NamedTuple):
    """One marked slide. `field` is where every nucleus is marked, and is empty if only classes are taught."""

    name: str
    cutter: PatchCutter
    marks: MarkedPoints
    field: shapely.Geometry


class MarkSamples(NamedTuple):
    """A row for each mark.

    `source` is its slide's position, and `points` are in that slide's level-0 pixels. `features` are those of the
    peak that the mark means, or of its own place if there is none.
    """

    source: np.ndarray
    points: np.ndarray
    labels: np.ndarray
    features: np.ndarray
    in_field: np.ndarray


class PeakSamples(NamedTuple):
    """A row for each possible nucleus in the fields.

    `marked` says whether a mark means it. It is not `certain` if it is unmarked and a field's border cuts it, for
    such a nucleus may have been passed over.
    """

    source: np.ndarray
    points: np.ndarray
    features: np.ndarray
    marked: np.ndarray
    certain: np.ndarray


def marked_slides(
    examples: Sequence[NucleusExample],
    mpp: float | None,
    profile: Profile | None,
    detector: NetworkDetector,
    detection: bool,
) -> tuple[list[MarkedSlide], np.ndarray]:
    """The examples, checked, and the stain vectors that they share."""
    if not isinstance(examples, list | tuple) or not examples:
        raise IsostainError("Give a list of examples, each (source, points) or (source, points, fields).")
    if not all(isinstance(each, list | tuple) and len(each) in (2, 3) for each in examples):
        raise IsostainError("Each example must be (source, points) or (source, points, fields). Give a list of those.")
    slides = []
    total = 0.0
    spellings: dict[str, str] = {}
    for example in examples:
        slide, colours = ready_to_score(as_slide(example[0], mpp), profile, chromogen=False)
        pixel = known_mpp(slide, "Teaching nuclei") ** 2 / 1e6
        marks = as_marks(example[1], slide, slide.shape)
        labels = [spellings.setdefault(each.casefold(), each) for each in marks.labels]  # Tumour is tumour
        regions = as_regions(example[2] if len(example) == 3 else None, slide)
        field = regions.area(slide) if detection else shapely.Polygon()
        if all(each.excluded for each in regions.items) and field.area * pixel > SMALL_IMAGE:
            raise IsostainError(
                f"{slide.name} is too large to be marked in full. Draw fields around the areas where you marked "
                "every nucleus, and give them with the points."
            )
        total += field.area * pixel
        if total > MOST_FIELDS:
            raise IsostainError(f"The fields cover over {MOST_FIELDS:g} mm², which is the limit. Use smaller fields.")
        shapely.prepare(field)
        cutter = PatchCutter.of(slide, colours, detector.mpp, detector.halo)
        slides.append(MarkedSlide(slide.name, cutter, MarkedPoints(marks.points, np.array(labels, object)), field))
    if sum(len(each.marks.points) for each in slides) > MOST_MARKS:
        raise IsostainError(f"There are over {MOST_MARKS:,} points, which is the limit. Use fewer fields.")
    vectors = basis(np.median([each.cutter.profile.vectors for each in slides], axis=0))
    cutters = [replace(each.cutter, profile=with_taught_colours(each.cutter.profile, vectors)) for each in slides]
    return [each._replace(cutter=cutter) for each, cutter in zip(slides, cutters, strict=True)], vectors


def samples_of_marks(slides: Sequence[MarkedSlide], detector: NetworkDetector) -> tuple[MarkSamples, PeakSamples]:
    """What the network sees at each mark, and at each possible nucleus in the fields."""
    places = [(index, window) for index, slide in enumerate(slides) for window in _windows(slide)]
    if len(places) > MOST_PIECES:
        raise IsostainError(f"The points are spread over more than {MOST_PIECES} tiles, the limit. Use fewer places.")
    tiles = list(run_tiles(partial(_read, slides, detector), places, len(places), "Reading the marked fields"))
    samples = []
    for index, slide in enumerate(slides):
        own = [tile for tile, (source, _) in zip(tiles, places, strict=True) if source == index]
        if own:
            samples.append(_matched(index, slide, _TileSamples(*map(np.concatenate, zip(*own, strict=True))), detector))
    marks, peaks = zip(*samples, strict=True)
    return (
        MarkSamples(*map(np.concatenate, zip(*marks, strict=True))),
        PeakSamples(*map(np.concatenate, zip(*peaks, strict=True))),
    )


class _TileSamples(NamedTuple):
    marks: np.ndarray  # their positions among the slide's
    mark_features: np.ndarray
    peaks: np.ndarray  # level-0
    peak_features: np.ndarray


def _windows(slide: MarkedSlide) -> list[Window]:
    """In each tile, the smallest window that holds its share of the fields, and of the marks with their nuclei."""
    cutter = slide.cutter
    margin = int(NEAR / WORKING_MPP) + 1
    windows: dict[tuple[int, int], Window] = {}
    for part in [*shapely.get_parts(slide.field), *shapely.points(slide.marks.points[:, ::-1])]:
        if part.is_empty:
            continue
        reach = cutter.around(part).grown(margin).overlap(cutter.level.whole)
        for row, column, tile in reach.tiles(PIECE, PIECE):
            if part.intersects(box_of(tile.grown(margin), cutter.downsample)):
                new = tile.overlap(reach)
                old = windows.get((row, column), new)
                windows[row, column] = Window(*map(min, old[:2], new[:2]), *map(max, old[2:], new[2:]))
    return list(windows.values())


def _read(slides: Sequence[MarkedSlide], detector: NetworkDetector, place: tuple[int, Window]) -> _TileSamples:
    index, window = place
    cutter = slides[index].cutter
    patch = cutter.patch(window)
    points = slides[index].marks.points / cutter.downsample - patch.outer[:2]
    own = np.flatnonzero(patch.within(window, points))
    centres, _, heights = detector.peaks(patch, FAINTEST_PEAK * detector.threshold)
    return _TileSamples(
        marks=own,
        mark_features=nucleus_features(detector, patch, points[own]),
        peaks=(centres + patch.outer[:2]) * cutter.downsample,
        peak_features=nucleus_features(detector, patch, centres, heights),
    )


def _matched(
    index: int, slide: MarkedSlide, read: _TileSamples, detector: NetworkDetector
) -> tuple[MarkSamples, PeakSamples]:
    """Each mark is paired with a peak: with a plain nucleus if one is near, and else with a faint one."""
    marks = slide.marks.where(read.marks)
    radius = NEAR * detector.mpp / WORKING_MPP / slide.cutter.mpp
    peak_of = np.full(len(marks.points), -1)
    marked = np.zeros(len(read.peaks), bool)
    for least in (detector.threshold, 0):
        free_marks = np.flatnonzero(peak_of < 0)
        free_peaks = np.flatnonzero(~marked & (read.peak_features[:, HEIGHT] > least))
        mark, peak = paired(marks.points[free_marks], read.peaks[free_peaks], radius)
        peak_of[free_marks[mark]] = free_peaks[peak]
        marked[free_peaks[peak]] = True
    features = read.mark_features.copy()
    features[peak_of >= 0] = read.peak_features[peak_of[peak_of >= 0]]
    in_field = shapely.intersects_xy(slide.field, *marks.points.T[::-1])

    inside = shapely.intersects_xy(slide.field, *read.peaks.T[::-1])
    unmarked_area = box_of(slide.cutter.level.whole, slide.cutter.downsample).buffer(-1) - slide.field
    shapely.prepare(unmarked_area)
    cut = shapely.dwithin(unmarked_area, shapely.points(read.peaks[:, ::-1]), radius)
    peaks = PeakSamples(np.full(len(inside), index), read.peaks, read.peak_features, marked, marked | ~cut)
    return (
        MarkSamples(np.full(len(features), index), marks.points, marks.labels, features, in_field),
        PeakSamples(*(each[inside] for each in peaks)),
    )
