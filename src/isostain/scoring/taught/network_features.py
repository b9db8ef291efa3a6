"""What a nucleus model sees of each nucleus: the network's maps at its centre, its shape, and its stains.

Saved models hold trees over these columns. A change to them needs a new version of the model format.
"""

import numpy as np

from ..nuclei.kernels import RAYS
from ..nuclei.network import NetworkDetector
from ..nuclei.outlines import areas_of
from ..nuclei.patches import Patch

# The first columns. With these alone, trees can repeat what the untaught detector does.
HEIGHT = 0
DAB = 1
CELL_CLASS = 2  # a position in CELL_CLASSES
PLAIN_FEATURES = 24  # the columns before the network's inner maps

CUT_WITHIN = 12.0  # pixels from the edge
SURROUNDINGS = 20.0  # pixels: the radius of the disc whose stains are compared with the nucleus's


def nucleus_features(
    detector: NetworkDetector, patch: Patch, centres: np.ndarray, heights: np.ndarray | None = None
) -> np.ndarray:
    """The features (n, features) of the nuclei at some points of a patch, whose peaks may have known heights."""
    maps = detector.maps(patch)
    points = centres + patch.outer[:2]
    radii = detector.radii_at(patch, centres)
    chances = maps.at("classes", points)
    inside = patch.measured(centres, radii, patch.profile.stain_set.has_chromogen)[:, :2]
    core = patch.measured(centres, radii / 2)[:, :2]
    around = patch.measured(centres, np.full_like(radii, SURROUNDINGS))[:, :2]
    widths = radii[:, : RAYS // 2] + radii[:, RAYS // 2 :]
    # People differ on whether they count a nucleus that the image's edge cuts.
    from_edge = np.minimum(points, np.subtract(patch.level.shape, points)).min(axis=1).clip(0, CUT_WITHIN)
    columns = [
        maps.at("centres", points) if heights is None else heights,
        inside[:, 1],
        chances.argmax(axis=1),
        chances,
        inside[:, 0],
        inside.sum(axis=1),
        inside[:, 1] - inside[:, 0],
        core,
        core - inside,
        around,
        inside - around,
        np.sqrt(areas_of(radii)),
        widths.min(axis=1),
        widths.max(axis=1),
        widths.min(axis=1) / widths.max(axis=1),
        maps.at("nucleus", points),
        from_edge,
        from_edge,  # twice, so that a tree is more often offered it
        maps.at("features", points),
        maps.at("context", points),
    ]
    return np.column_stack(columns).astype(np.float32)
