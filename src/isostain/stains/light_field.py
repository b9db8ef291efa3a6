"""How brightly each place of a scan was lit, from its bare glass or from a blank-field image."""

from typing import NamedTuple

import cv2
import numpy as np

from ..base.errors import IsostainError
from ..slides.level import block_means
from .glass import THIRDS

NODES = 48  # a field has so many values each way, at the centres of equal cells
CELLS = 32  # across the longer side of a picture; each cell with glass is one measurement
SMOOTHEST = 0.22  # grey levels (RMS) by which glass departs from its local mean
DIMMEST = 0.4  # of the brightest glass
EVEN = 0.02  # light that varies by a smaller share is left as it is
NOISE = 0.01  # glass this far under a field is still on it
FEWEST_CELLS = 24
LEAST_GLASS = 0.04  # of the picture
RIDGE = 1e-5


class GlassCells(NamedTuple):
    """Measurements of the glass: `places` (n, 2) as (y, x) from -1 to 1, and `colours` (n, 3)."""

    places: np.ndarray
    colours: np.ndarray

    def some(self, wanted: np.ndarray) -> "GlassCells":
        return GlassCells(self.places[wanted], self.colours[wanted])


def smooth_places(picture: np.ndarray) -> np.ndarray:
    """Where a small float picture has no texture. A gradient of light is none."""
    green = np.ascontiguousarray(picture[..., 1])
    fine = cv2.GaussianBlur(green, (3, 3), 0)  # a camera's noise is finer than the texture of tissue
    detail = fine - cv2.blur(fine, (3, 3))
    return np.asarray(cv2.blur(detail * detail, (5, 5)) < SMOOTHEST**2)


def field_from_glass(picture: np.ndarray) -> np.ndarray | None:
    """The colour that bare glass would have at each place, (NODES, NODES, 3), from a small float picture.

    It is None for even light, and where the glass does not surround enough of the picture to tell.
    """
    cells = _glass_cells(picture)
    if len(cells.places) < FEWEST_CELLS or _is_even(cells):
        return None
    weights, glass, misfit = _envelope(cells, 2)
    degree = 2
    if misfit > NOISE / 5:
        finer = _envelope(cells, 4)
        if finer[2] < 0.6 * misfit or len(finer[1].places) > 1.2 * len(glass.places):
            weights, glass, misfit = finer
            degree = 4
    grey = glass.colours @ THIRDS
    if len(grey) < FEWEST_CELLS or misfit > NOISE or _span(glass.places) < 0.45 or np.ptp(grey) < EVEN * grey.max():
        return None
    centres = (np.arange(NODES) + 0.5) * 2 / NODES - 1
    nodes = np.stack(np.meshgrid(centres, centres, indexing="ij"), axis=-1).reshape(-1, 2)
    field = (_terms(nodes, degree) @ weights).reshape(NODES, NODES, 3)
    field = field.clip(0.85 * glass.colours.min(axis=0), 1.25 * glass.colours.max(axis=0)).astype(np.float32)
    return field if _explains(field, picture) else None


def _explains(field: np.ndarray, picture: np.ndarray) -> bool:
    """Whether a field is light, and not smooth pale tissue beside glass.

    Nothing is brighter than glass. And light has no edges, so it must slope inside each smooth area as the field does.
    """
    lit = cv2.resize(field[..., 1], picture.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    green = cv2.blur(picture[..., 1], (3, 3))
    if np.mean((green > 1.04 * lit) & (green < 254)) > 0.01:
        return False
    smooth = smooth_places(picture)
    areas = cv2.connectedComponents(smooth.view(np.uint8))[1]
    glass = smooth & (green > 0.96 * lit) & (green < 254)

    def unevenness(values: np.ndarray) -> float:
        means = np.bincount(areas[glass], values) / np.bincount(areas[glass]).clip(1)
        return float(np.abs(values - means[areas[glass]]).sum())

    return unevenness(green[glass] / lit[glass]) < 0.8 * unevenness(green[glass] / lit.mean())


def field_from_blank(picture: np.ndarray, name: str) -> np.ndarray:
    """The same from a small float picture of an empty field."""
    small = cv2.resize(picture, (NODES, NODES), interpolation=cv2.INTER_AREA)
    smooth = cv2.resize(small, picture.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    if np.median(small) < 64 or np.mean(np.abs(picture - smooth)[..., 1] > 0.03 * smooth[..., 1] + 2) > 0.1:
        raise IsostainError(
            f"{name} is not a blank field: it is dark, or shows tissue. Photograph bare glass with the same settings."
        )
    return np.maximum(cv2.medianBlur(small, 3), DIMMEST / 2 * small.max(axis=(0, 1)))


def _glass_cells(picture: np.ndarray) -> GlassCells:
    """The smooth places that have about the tint of the brightest ones. Pure white is fill, or burnt out."""
    height, width = picture.shape[:2]
    smooth = smooth_places(picture) & (cv2.inRange(picture, (60, 60, 60), (254, 254, 254)) > 0)
    if smooth.mean() < LEAST_GLASS:
        return GlassCells(np.empty((0, 2)), np.empty((0, 3)))
    side = max(2, round(max(height, width) / CELLS))
    y, x = np.indices((height, width), np.float32)
    places = np.dstack([(y + 0.5) * 2 / height - 1, (x + 0.5) * 2 / width - 1])
    share = block_means(smooth.astype(np.float32), side)
    enough = share > 0.05
    means = [block_means(each * smooth[..., None], side)[enough] / share[enough, None] for each in (places, picture)]
    cells = GlassCells(*(each.astype(float) for each in means))
    if not enough.any():
        return cells
    grey = cells.colours @ THIRDS
    tints = cells.colours / grey[:, None]
    tint = np.median(tints[grey >= np.quantile(grey, 0.8)], axis=0)
    return cells.some((np.abs(tints - tint).max(axis=1) < 0.08) & (grey > DIMMEST * grey.max()))


def _is_even(cells: GlassCells) -> bool:
    """Whether glass of the brightest kind lies all around. Darker smooth places are then not glass."""
    grey = cells.colours @ THIRDS
    brightest = grey > (1 - 0.75 * EVEN) * np.quantile(grey, 0.95)
    return _span(cells.places[brightest]) > 0.92 * _span(cells.places)


def _span(places: np.ndarray) -> float:
    """The share of the picture that places surround."""
    return cv2.contourArea(cv2.convexHull(places.astype(np.float32))) / 4 if len(places) > 2 else 0


def _terms(places: np.ndarray, degree: int) -> np.ndarray:
    y, x = places.T
    return np.column_stack([y**down * x**across for down in range(degree + 1) for across in range(degree + 1 - down)])


def _envelope(cells: GlassCells, degree: int) -> tuple[np.ndarray, GlassCells, float]:
    """A polynomial laid over the cells from above: its weights, the cells on it, and their relative RMS distance.

    Stain, ink and dirt only darken, so cells under the surface are dropped, ever more strictly.
    """
    terms = _terms(cells.places, degree)
    penalty = RIDGE * np.diag(np.r_[0, np.ones(terms.shape[1] - 1)])
    kept = np.ones(len(terms), bool)
    for tolerance in np.r_[np.geomspace(0.1, NOISE, 8), NOISE, NOISE]:
        weights = np.linalg.solve(
            terms[kept].T @ terms[kept] + penalty * kept.sum(), terms[kept].T @ cells.colours[kept]
        )
        above = cells.colours @ THIRDS / np.maximum(terms @ weights @ THIRDS, 1) - 1
        kept = above > -tolerance
    return weights, cells.some(kept), float(np.sqrt(np.mean(above[kept] ** 2)))
