"""What the cell network takes and gives. Training and detection both read it from here."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

NETWORK_FILE = Path(__file__).with_name("cell_network.onnx")
NETWORK_MPP = 0.5  # µm per pixel of the input
NETWORK_MULTIPLE = 16  # the input's height and width, and a tile's origin, are multiples of this
NETWORK_HALO = 96  # pixels around an aligned tile that its outputs depend on
MAP_STRIDE = 2  # of `centres`, `membrane` and `nucleus`
CELL_STRIDE = 4  # of `rays`, `classes` and `features`
CONTEXT_STRIDE = 16  # of `context`
NETWORK_RAYS = 24  # ray k points down by sin(2πk / 24) and across by cos(2πk / 24)
CELL_CLASSES = ("tumour", "stroma", "lymphocyte")

_HEADROOM = 0.05  # optical density; it keeps detail in pixels that are brighter than the glass
_FLARE = 4.0  # grey levels; it keeps the noise of black pixels small


def network_input(pixels: np.ndarray, glass: ArrayLike) -> np.ndarray:
    """The network's input: the square root of each channel's optical density, which is 0 for glass.

    Parameters
    ----------
    pixels : numpy.ndarray
        An RGB image of uint8 at `NETWORK_MPP`.
    glass : array_like
        The RGB colour of bare glass, from 0 to 255.

    Returns
    -------
    numpy.ndarray
        An array of float32, of shape (1, 3, height, width).
    """
    density = np.log10((np.asarray(glass, float)[:, None] + _FLARE) / (np.arange(256) + _FLARE))
    tables = 2 * (np.sqrt(np.maximum(density + _HEADROOM, 0)) - np.sqrt(_HEADROOM))
    planes = np.empty((1, 3, *pixels.shape[:2]), np.float32)
    for channel, table, plane in zip(cv2.split(pixels), tables.astype(np.float32), planes[0], strict=True):
        cv2.LUT(channel, table, dst=plane)
    return planes
