"""What the readers of outlines share."""

import unicodedata
from typing import Any

import numpy as np
import shapely

from ...base.errors import IsostainError
from ..regions import FARTHEST, NOT_ARTEFACT, Region, as_area

MOST_REGIONS = 100_000
EXCLUDING = frozenset(["exclude", "excluded", "exclusion", "ignore*"])
OVERRULING = frozenset([NOT_ARTEFACT, "not artifact"])
CORE_PROBLEMS = ("missing core", "excluded core")
ELLIPSE_POINTS = 128


def labelled_region(geometry: Any, name: Any = "", kind: Any = "", **fields: Any) -> Region:
    """A region with a name, or else that of its class. Either can say that it is to be left out, or is no artefact.

    QuPath ignores every class that ends in ``*``; but ``Region*`` marks where to look.
    """
    name = plain_text(name)
    kind = plain_text(kind)
    if OVERRULING & {name.lower(), kind.lower()}:
        return Region(name=NOT_ARTEFACT, geometry=geometry, excluded=True)
    is_ignored = kind.endswith("*") and kind.lower() != "region*"
    if is_ignored or EXCLUDING & {name.lower(), kind.lower()}:
        fields["excluded"] = True
    if kind in CORE_PROBLEMS:
        fields["problem"] = kind
    return Region(name=name or kind, geometry=geometry, **fields)


def plain_text(value: Any) -> str:
    """A name with its accents composed, as sheets have them; empty for anything but text."""
    return unicodedata.normalize("NFC", value).strip() if isinstance(value, str) else ""


def check_count(count: int, origin: str) -> None:
    if count > MOST_REGIONS:
        raise IsostainError(f"{origin} has over {MOST_REGIONS:,} regions, which is the limit. Merge or split them.")


def ring_area(points: np.ndarray) -> shapely.Geometry:
    """What a ring of x and y encloses. Fewer than three points enclose nothing."""
    _check_near(points)
    return as_area(shapely.Polygon(points if len(points) > 2 else None))


def ellipse_points(centre: np.ndarray, one_axis: np.ndarray, other_axis: np.ndarray) -> np.ndarray:
    """Points around an ellipse with these two half axes."""
    turn = np.linspace(0, 2 * np.pi, ELLIPSE_POINTS, endpoint=False)[:, None]
    return np.asarray(centre + np.cos(turn) * one_axis + np.sin(turn) * other_axis)


def box_area(points: np.ndarray, is_ellipse: bool = False) -> shapely.Geometry:
    """The upright rectangle around some points, or the ellipse inside that."""
    _check_near(points)
    if not len(points):
        return shapely.Polygon()
    first = points.min(axis=0)
    last = points.max(axis=0)
    if is_ellipse:
        return ring_area(ellipse_points((first + last) / 2, *np.diag((last - first) / 2)))
    return as_area(shapely.box(*first, *last))


def _check_near(points: np.ndarray) -> None:
    if not (np.abs(points) < FARTHEST).all():
        raise ValueError("a coordinate is not a finite number of a slide's size")
