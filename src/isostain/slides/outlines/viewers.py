"""The XML in which ImageScope, HALO, ASAP and NDP.view save outlines."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from ..raster import union_of
from ..regions import Region
from .shapes import box_area, labelled_region, ring_area

# ImageScope numbers its kinds of shape, and HALO names them.
RECTANGLES = ("1", "rectangle")
ELLIPSES = ("2", "ellipse")
NOT_AREAS = ("3", "4", "ruler", "pin")
ASAP_AREAS = ("polygon", "rectangle", "spline")


def layered_regions(root: Element) -> Iterator[Region]:
    """ImageScope and HALO. A negative region is a hole in the regions of its own layer."""
    for layer in root.iter("Annotation"):
        attribute = layer.find("Attributes/Attribute")
        layer_name = layer.get("Name") or ("" if attribute is None else attribute.get("Name", ""))
        if layer_name == "Description" and attribute is not None:
            layer_name = attribute.get("Value", "")
        # An analysis repeats the regions that it was run on, in a layer of its own.
        drawn = [each for each in layer.iter("Region") if each.get("InputRegionId", "0") == "0"]
        holes = [_layer_shape(each) for each in drawn if _is_negative(each)]
        areas = [(each.get("Text"), _layer_shape(each)) for each in drawn if not _is_negative(each)]
        if not any(area.area for _, area in areas):
            yield from (labelled_region(hole, layer_name, excluded=True) for hole in holes)
        tree = shapely.STRtree(holes)
        for text, area in areas:
            # An island that was drawn inside a hole is not part of that hole.
            own = [holes[index] for index in tree.query(area) if not holes[index].covers(area)]
            yield labelled_region(area - union_of(own) if own else area, text, layer_name)


def _is_negative(region: Element) -> bool:
    return region.get("NegativeROA", "0").lower() in ("1", "true")


def _layer_shape(region: Element) -> shapely.Geometry:
    kind = region.get("Type", "").lower()
    if kind in NOT_AREAS:
        return shapely.Polygon()
    points = _points((vertex.get("X"), vertex.get("Y")) for vertex in region.iterfind("Vertices/*"))
    if len(points) == 2 and kind in RECTANGLES + ELLIPSES:
        return box_area(points, is_ellipse=kind in ELLIPSES)
    return ring_area(points)


def asap_regions(root: Element) -> Iterator[Region]:
    """ASAP. A spline is taken as the polygon through its points, and a group is a class."""
    for annotation in root.iter("Annotation"):
        if annotation.get("Type", "polygon").lower() not in ASAP_AREAS:
            continue
        corners = sorted(annotation.iter("Coordinate"), key=lambda corner: int(corner.get("Order", 0)))
        area = ring_area(_points((corner.get("X"), corner.get("Y")) for corner in corners))
        name = annotation.get("Name", "")
        group = annotation.get("PartOfGroup", "None")
        if group == "None":
            yield labelled_region(area, name)
        else:
            is_default_name = re.fullmatch(r"(Annotation |_)\d+", name)
            yield labelled_region(area, "" if is_default_name else name, group)


def ndpa_regions(root: Element) -> Iterator[Region]:
    """NDP.view, in nanometres from the centre of the glass. Its rectangles are lists of points too."""
    for view in root.iter("ndpviewstate"):
        for annotation in view.iterfind("annotation"):
            if annotation.get("type") == "circle":
                centre = _points([(annotation.findtext("x"), annotation.findtext("y"))])
                radius = _number(annotation.findtext("radius"))
                area = box_area(np.vstack([centre - radius, centre + radius]), is_ellipse=True)
            elif annotation.get("type") == "freehand" and annotation.findtext("closed") != "0":
                area = ring_area(_points((each.findtext("x"), each.findtext("y")) for each in annotation.iter("point")))
            else:
                continue
            yield labelled_region(area, view.findtext("title"))


def _points(pairs: Iterable[tuple[str | None, str | None]]) -> np.ndarray:
    return np.array([(_number(x), _number(y)) for x, y in pairs]).reshape(-1, 2)


def _number(text: str | None) -> float:
    """These programs write no thousands marks, but some write their locale's decimal comma."""
    if text is None:
        raise ValueError("a point lacks a coordinate")
    number = float(text.replace(",", "."))
    if not np.isfinite(number):
        raise ValueError(f"{text} is not a coordinate")
    return number
