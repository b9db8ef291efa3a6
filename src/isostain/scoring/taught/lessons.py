"""From marked slides to the samples that a nucleus model learns from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from scipy.spatial import KDTree

from ...base.errors import IsostainError
from ...learning.features import halved
from ...slides.level import Window
from ...slides.raster import box_of, rasterise
from ...slides.region_sources import as_regions
from ...slides.runner import run_tiles
from ...slides.scaled import known_mpp
from ...slides.sources import as_slide
from ...stains.dyes import basis
from ...stains.measuring import ready_to_score
from ..nuclei.built_in import built_in_detector
from ..nuclei.detectors import Detection
from ..nuclei.marks import MarkedPoints, as_marks, paired
from ..nuclei.patches import PatchCutter
from ..nuclei.rings import RingMaps
from .features import HALO, RingFeatures, seen_with

SMALL_IMAGE, MOST_FIELDS = 1.0, 3.0  # mm²
MOST_MARKS, MOST_PIECES = 50_000, 400
SPREAD = 2.0  # µm: σ of the heat around a mark
SAME = 3.2  # µm
PIECE = 512


class Lesson(NamedTuple):
    """One marked slide. `field` is where every nucleus is marked, and is empty if only classes are taught."""

    name: str
    reader: PatchCutter
    marks: MarkedPoints
    field: shapely.Geometry
    settings: Detection


class Piece(NamedTuple):
    """The samples of one tile of a lesson."""

    lesson: int
    window: Window
    where: np.ndarray  # the half-size pixels that have a row in the next three
    places: np.ndarray  # their features
    heat: np.ndarray  # what to predict there; NaN where the marks do not tell
    x: np.ndarray  # level-0
    marks: np.ndarray  # the positions of the marks in this tile
    centres: np.ndarray  # (2, marks, n): features at the centre that we find near each mark, and at the mark
    untrained: int  # how many nuclei the plain detector finds in the field


def lessons_of(
    examples: Any, mpp: float | None, profile: Any, settings: Detection, detection: bool
) -> tuple[list[Lesson], np.ndarray]:
    """The lessons, and the stain vectors that they share."""
    if not isinstance(examples, list | tuple) or not examples:
        raise IsostainError("Give a list of examples, each (source, points) or (source, points, fields).")
    if not all(isinstance(each, list | tuple) and len(each) in (2, 3) for each in examples):
        raise IsostainError("Each example must be (source, points) or (source, points, fields). Give a list of those.")
    lessons, total, spellings = [], 0.0, dict[str, str]()
    for source, points, *rest in examples:
        fields = rest[0] if rest else None
        slide, colours = ready_to_score(as_slide(source, mpp), profile)
        pixel = known_mpp(slide, "Teaching nuclei") ** 2 / 1e6
        marks, regions = as_marks(points, slide, slide.shape), as_regions(fields, slide)
        labels = [spellings.setdefault(each.casefold(), each) for each in marks.labels]  # Tumour is tumour
        marks = MarkedPoints(marks.points, np.array(labels, object))
        field = regions.area(slide) if detection else shapely.Polygon()
        if all(each.excluded for each in regions.items) and field.area * pixel > SMALL_IMAGE:
            raise IsostainError(
                f"{slide.name} is too large to be marked in full. Draw fields around the areas where you marked "
                "every nucleus, and give them with the points."
            )
        if (total := total + field.area * pixel) > MOST_FIELDS:
            raise IsostainError(f"The fields cover over {MOST_FIELDS:g} mm², which is the limit. Use smaller fields.")
        shapely.prepare(field)
        lessons.append(
            Lesson(
                slide.name,
                PatchCutter.of(slide, colours, settings.working_mpp, HALO),
                marks,
                field,
                settings,
            )
        )
    if sum(len(each.marks.points) for each in lessons) > MOST_MARKS:
        raise IsostainError(f"There are over {MOST_MARKS:,} points, which is the limit. Use fewer fields.")
    vectors = basis(np.median([each.reader.profile.vectors for each in lessons], axis=0))
    readers = [replace(each.reader, profile=seen_with(vectors, each.reader.profile)) for each in lessons]
    return [each._replace(reader=reader) for each, reader in zip(lessons, readers, strict=True)], vectors


def pieces_of(lessons: Sequence[Lesson]) -> list[Piece]:
    places = [(index, window) for index, lesson in enumerate(lessons) for window in _windows(lesson)]
    if len(places) > MOST_PIECES:
        raise IsostainError(f"The points are spread over more than {MOST_PIECES} tiles, the limit. Use fewer places.")
    return list(run_tiles(partial(_piece, lessons), places, len(places), "Reading the marked fields"))


def _windows(lesson: Lesson) -> list[Window]:
    """In each tile, the smallest window that holds its share of the fields and of the marks."""
    reader, parts = lesson.reader, [*shapely.get_parts(lesson.field), *shapely.points(lesson.marks.points[:, ::-1])]
    windows: dict[tuple[int, int], Window] = {}
    for part in parts:
        if not part.is_empty:
            for row, column, tile in (reach := reader.around(part)).tiles(PIECE, PIECE):
                if part.intersects(box_of(tile.grown(1), reader.downsample)):
                    new = tile.overlap(reach)
                    old = windows.get((row, column), new)
                    windows[row, column] = Window(*map(min, old[:2], new[:2]), *map(max, old[2:], new[2:]))
    return list(windows.values())


def _piece(lessons: Sequence[Lesson], place: tuple[int, Window]) -> Piece:
    index, window = place
    _, reader, marks, field, settings = lessons[index]
    patch = reader.patch(window)
    view, points, size = (
        RingFeatures(RingMaps(patch, settings)),
        marks.points / reader.downsample - patch.outer[:2],
        patch.outer.shape,
    )
    own, found = np.flatnonzero(patch.within(window, points)), built_in_detector(settings).detect(patch).centres
    centres = points[own]
    marked, nearest = paired(centres, found, SAME / patch.step)
    centres[marked] = found[nearest]
    features = view.of_centres(np.vstack([centres, points[own]]))

    inside = np.zeros(size, bool) if field.is_empty else rasterise(field, patch.outer, reader.downsample)
    near, mine, beyond = np.zeros(size, np.float32), np.zeros(size, np.float32), np.ones(size, bool)
    near[window.grown(16).within(patch.outer)], mine[window.within(patch.outer)] = 1, 1
    beyond[patch.outer.overlap(reader.level.whole).within(patch.outer)] = False
    half = halved(inside.astype(np.float32)) > 0
    where = view.possible & (halved(near) > 0) & (cv2.dilate(half.view(np.uint8), np.ones((9, 9), np.uint8)) > 0)
    at = np.argwhere(where) * 2 + 1.0
    distance = KDTree(points).query(at, distance_upper_bound=5 * SPREAD / patch.step)[0] * patch.step
    # A nucleus that a field's border cuts may have been left unmarked, so the border teaches only its marks.
    sure = cv2.erode(halved((inside | beyond).astype(np.float32)), np.ones((7, 7), np.uint8)) == 1
    taught = (half & (halved(mine) > 0))[where] & (sure[where] | (distance < SAME))
    return Piece(
        lesson=index,
        window=window,
        where=where,
        places=np.ascontiguousarray(view.of_places(where), np.float16),
        heat=np.where(taught, np.exp(-((distance / SPREAD) ** 2) / 2), np.nan).astype(np.float32),
        x=(at[:, 1] + patch.outer.left) * reader.downsample[1],
        marks=own,
        centres=features.reshape(2, len(own), features.shape[1]),
        untrained=int(inside[tuple(found.astype(int).T)].sum()),
    )
