"""How the releases up to 0.2.0 read a file, so that what was drawn with them can be put back on its tissue.

They opened a TIFF's largest image, a Zarr's first and all of a Leica SCN, with the pixels as they are stored.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..scan import SceneChoice
from .formats import reader_for
from .geometry import upright_geometry
from .opening import image_lister, reading
from .roles import scan_indices


class FirstReading(NamedTuple):
    """The scan that was shown, and the matrix from the x and y of then to today's.

    `is_scan` is false where a label or a macro photo was shown in its place. `mpp_factor` is today's pixel size over
    that of then.
    """

    scene: SceneChoice | None
    to_upright: np.ndarray
    mpp_factor: float
    is_scan: bool


def first_reading(path: Path) -> FirstReading:
    from .tiff import stored_trestle_shape

    with reading(path):
        images = image_lister(path)(path)
        scans = scan_indices(images)
        if images[-1].role == "composite":
            return FirstReading("all", np.eye(3), 1, True)
        shown = 0
        is_tiff = reader_for(path) == "tiff"
        if is_tiff:
            shown = int(np.argmax([image.shape[0] * image.shape[1] for image in images]))
        index = shown if shown in scans else scans[0]
        geometry = upright_geometry(images[index])
        to_upright = geometry.from_stored
        if is_tiff and (stored := stored_trestle_shape(path)):  # the overlaps were shown too
            height, width = images[index].shape
            to_upright = to_upright @ np.diag([width / stored[1], height / stored[0], 1])
        scene = scans.index(index) if len(scans) > 1 else None
        return FirstReading(scene, to_upright, 1 / geometry.stretch[1], index == shown)
