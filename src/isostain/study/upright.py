"""Putting what was drawn in a study of format version 1 on the slide as it is read today."""

from pathlib import Path

import numpy as np

from ..base.errors import Refusal
from ..slides.readers.first_release import first_reading
from ..slides.regions import Region, Regions
from ..slides.scan import moved_points
from .records import ANOTHER_IMAGE, Entry, Examples, Marks


def with_upright_drawings(entry: Entry) -> tuple[Entry, bool]:
    """The slide with its scan chosen and its drawings moved, and whether any pixel lies elsewhere than it did.

    This needs the file. While that is missing or unreadable, the slide is left as it is.
    """
    if entry.upright or entry.file.missing:
        return entry, False
    with Refusal():
        first = first_reading(Path(entry.file.path))
        entry = entry.replace(scene=first.scene, upright=True)
        if not first.is_scan:
            has_drawings = entry.grid or entry.regions or entry.reference
            return entry.replace(drawn_on=ANOTHER_IMAGE if has_drawings else ""), True
        if not np.array_equal(first.to_upright, np.eye(3)):
            return _moved(entry, first.to_upright).replace(mpp=entry.mpp and entry.mpp * first.mpp_factor), True
    return entry, False


def _moved(entry: Entry, matrix: np.ndarray) -> Entry:
    marked = entry.examples
    return entry.replace(
        grid=entry.grid and entry.grid.moved(matrix),
        regions=_moved_regions(entry.regions, matrix),
        reference=_moved_regions(entry.reference, matrix),
        examples=Examples(
            nuclei=_moved_marks(marked.nuclei, matrix),
            grades=_moved_marks(marked.grades, matrix),
            fields=_moved_regions(marked.fields, matrix),
            tissue=_moved_regions(marked.tissue, matrix),
            her2=_moved_regions(marked.her2, matrix),
        ),
    )


def _moved_regions(regions: Regions | None, matrix: np.ndarray) -> Regions | None:
    if regions is None:
        return None
    within = regions.within and Region(name="within", geometry=regions.within).moved(matrix).geometry
    return regions.replace(items=[region.moved(matrix) for region in regions.items], within=within)


def _moved_marks(marks: Marks, matrix: np.ndarray) -> Marks:
    points = moved_points(np.array([(x, y) for y, x, _ in marks]).reshape(-1, 2), matrix).tolist()
    return tuple((y, x, label) for (x, y), (*_, label) in zip(points, marks, strict=True))
