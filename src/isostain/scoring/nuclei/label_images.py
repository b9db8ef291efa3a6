"""The centres and rays of the objects in an image of labels."""

import numpy as np

from ...base.errors import IsostainError
from .kernels import ACROSS, DOWN, RAYS, kernel

WIDEST = 60.0  # µm
DIRECTIONS = np.column_stack([DOWN, ACROSS])


def outline_labels(
    labels: np.ndarray, widest: float, steps: np.ndarray, name: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centroid, the rays and the area in pixels of each object. Rays are counted in `steps` (24, 2)."""
    at = np.nonzero(labels)
    _, owner, area = np.unique(labels[at], return_inverse=True, return_counts=True)
    centres = np.column_stack([np.bincount(owner, each) / area + 0.5 for each in at])
    if max(np.abs(each + 0.5 - centres[owner, axis]).max(initial=0) for axis, each in enumerate(at)) > widest / 2:
        raise IsostainError(
            f"An object in {name} is over {WIDEST:.0f} µm wide. Give each nucleus a label of its own, and check mpp."
        )
    compact = np.full(labels.shape, -1, np.int32)
    compact[at] = owner
    return centres, _rays_in(compact, centres, steps, 1.5 * np.sqrt(area) + 2), area


@kernel
def _rays_in(labels: np.ndarray, centres: np.ndarray, steps: np.ndarray, longest: np.ndarray) -> np.ndarray:
    """How many `steps` along each ray its object's last pixel ends."""
    radii = np.empty((len(centres), RAYS))
    for ray in range(RAYS):
        stride = 0.25 / np.hypot(steps[ray, 0], steps[ray, 1])
        for index in range(len(centres)):
            last = 1
            for count in range(2, int(4 * longest[index])):
                y = centres[index, 0] + count * stride * steps[ray, 0]
                x = centres[index, 1] + count * stride * steps[ray, 1]
                if 0 <= y < labels.shape[0] and 0 <= x < labels.shape[1] and labels[int(y), int(x)] == index:
                    last = count
            radii[index, ray] = (last + 0.5) * stride
    return radii
