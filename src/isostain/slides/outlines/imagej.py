"""ImageJ's selections."""

from functools import reduce

import numpy as np
import shapely
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from ..regions import Region, as_area
from .shapes import box_area, labelled_region, ring_area

RINGS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
OVERLAYS = (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.ARROW, ROI_SUBTYPE.IMAGE)


def imagej_region(data: bytes, name: str) -> Region:
    """The area of one .roi file, which is empty for a line, a point or a text."""
    roi = ImagejRoi.frombytes(data)
    return labelled_region(_area(roi), roi.name or name)


def _area(roi: ImagejRoi) -> shapely.Geometry:
    if roi.subtype in OVERLAYS:
        return shapely.Polygon()
    if roi.composite:  # a ring inside another is a hole
        rings = [ring_area(points.astype(float)) for points in roi.coordinates(multi=True)]
        return reduce(lambda one, other: as_area(one ^ other), rings, shapely.Polygon())
    if roi.roitype in RINGS:
        return ring_area(np.asarray(roi.coordinates(), float))
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return shapely.Polygon()
    corners: list[tuple[float, float]] = [(roi.left, roi.top), (roi.right, roi.bottom)]
    if roi.subpixelrect:
        corners = [(roi.xd, roi.yd), (roi.xd + roi.widthd, roi.yd + roi.heightd)]
    return box_area(np.array(corners, float), is_ellipse=roi.roitype == ROI_TYPE.OVAL)
