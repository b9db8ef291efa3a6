"""The stains that we know, their textbook colours, and the arithmetic of staining darkness."""

from typing import Literal

import cv2
import numpy as np

Stains = Literal["H-DAB", "H-AEC", "H-Red", "H&E"]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows of length one."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def basis(pair: np.ndarray) -> np.ndarray:
    """Two stain vectors and their cross product, as unit rows."""
    return unit(np.vstack([pair[0], pair[1], np.cross(pair[0], pair[1])]))


def degrees(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The angle between vectors, row by row."""
    return np.degrees(np.arccos(np.sum(unit(one) * unit(other), axis=-1).clip(-1, 1)))


def held_near(vector: np.ndarray, centre: np.ndarray, most: float) -> np.ndarray:
    """A unit vector, turned back until it is at most `most` degrees from another."""
    if degrees(vector, centre) <= most:
        return vector
    sideways = unit(vector - (vector @ centre) * centre)
    return unit(centre + np.tan(np.radians(most)) * sideways)


# Ruifrok and Johnston's haematoxylin and DAB, Landini's AEC and Fast Red as scikit-image has them, and QuPath's eosin.
TEXTBOOK = {
    "H-DAB": basis(np.array([[0.651, 0.701, 0.290], [0.269, 0.568, 0.778]])),
    "H-AEC": basis(np.array([[0.651, 0.701, 0.290], [0.274, 0.680, 0.680]])),
    "H-Red": basis(np.array([[0.651, 0.701, 0.290], [0.214, 0.851, 0.478]])),
    "H&E": basis(np.array([[0.651, 0.701, 0.290], [0.216, 0.801, 0.558]])),
}


def darkness_table(white: np.ndarray) -> np.ndarray:
    """log10 darkness of each 8-bit value in each channel, (256, 3). It is negative above the glass."""
    return -np.log10(np.maximum(np.arange(256), 1)[:, None] / white)


def darkness(pixels: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Staining darkness (SDA) of RGB values: zero at and above the glass."""
    if pixels.dtype == np.uint8 and pixels.ndim == 3:
        return cv2.LUT(pixels, darkness_table(white).clip(0).astype(np.float32)[None])
    return np.log10(np.maximum(white.astype(np.float32) / np.maximum(pixels, 1), 1), dtype=np.float32)


def colour_of(dark: np.ndarray, white: np.ndarray) -> np.ndarray:
    """The 8-bit RGB of a staining darkness."""
    return np.rint(white * 10.0**-dark).clip(0, 255).astype(np.uint8)


def hue(dark: np.ndarray, vectors: np.ndarray = TEXTBOOK["H-DAB"]) -> tuple[np.ndarray, np.ndarray]:
    """The direction of SDA values as two angles in degrees, `brown` and `green`.

    `brown` runs in the textbook H-DAB plane from haematoxylin (0) past grey (18) to DAB (37). `green` leaves the
    plane: real H-DAB lies between -10 and 20, eosin and red chromogens below, green ink above. With the `vectors`
    of other stains, the angles run in and out of their plane in the same way.
    """
    first, _, normal = vectors.astype(np.float32)
    along, across, out = (dark @ axis for axis in (first, np.cross(normal, first), normal))
    return np.degrees(np.arctan2(across, along)), np.degrees(np.arctan2(out, np.hypot(along, across)))


def largest(colours: np.ndarray) -> np.ndarray:
    """The largest channel of colours (n, 3). NumPy reduces a short last axis ten times slower."""
    return np.maximum(np.maximum(colours[:, 0], colours[:, 1]), colours[:, 2])


def norm(dark: np.ndarray) -> np.ndarray:
    """The length of each SDA vector."""
    return np.sqrt(np.einsum("...c,...c->...", dark, dark))
