"""What a nucleus model of 0.2.0 sees: features of each place, to find centres, and of each centre, to name its class.

Saved models hold trees over these columns, so they must not change.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...learning.features import feature_maps, halved, smooth
from ...learning.trees import Trees
from ...stains.darkness import amount_pixels
from ..nuclei.detectors import PatchNuclei
from ..nuclei.kernels import RAYS, kernel, rays_of
from ..nuclei.patches import Patch, at_half
from ..nuclei.rings import RingMaps

RING_HALO = 136  # pixels: the widest feature, then the smoothing of the heat map, a rival peak and a neighbour
FAINTEST_RESPONSE = 0.02
STEPS = 16


@dataclass(frozen=True, eq=False)
class RingFeatures:
    """The features of a patch. Scales are in µm for nuclei of the typical diameter."""

    rings: RingMaps

    @property
    def patch(self) -> Patch:
        return self.rings.patch

    @cached_property
    def _stains(self) -> list[np.ndarray]:
        amounts = amount_pixels(self.patch.profile, self.patch.pixels)
        return [np.log(1 + np.maximum(amounts[..., stain], -0.1) / np.float32(0.4)) for stain in (0, 1)]

    @cached_property
    def _halves(self) -> list[np.ndarray]:
        return [halved(each) for each in self._stains]

    @cached_property
    def _response(self) -> np.ndarray:
        return np.asarray(np.maximum(*self.rings.responses))

    def _sigmas(self, *microns: float) -> list[float]:
        return [each / 2 / self.patch.step for each in microns]

    @cached_property
    def possible(self) -> np.ndarray:
        """At half size, where a centre may be: all but glass and flat tissue."""
        return np.asarray(cv2.dilate(self._response, np.ones((3, 3), np.uint8)) > FAINTEST_RESPONSE)

    def _place_maps(self) -> Iterator[np.ndarray]:
        rings = self.rings
        response = self._response
        yield from (*rings.responses, *rings.votes, *rings.rings([2.0, 3.1, 4.3, 5.5], faintest=0.01))
        for side in (3, 7, 11):
            yield response - cv2.dilate(response, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
        yield from feature_maps([halved(rings.signal)], self._sigmas(1, 2, 3.2, 6))
        yield from feature_maps(self._halves, self._sigmas(1.3, 2.6))
        yield from feature_maps([rings.responses[0]], self._sigmas(1.5))
        yield from (smooth(each, *self._sigmas(9)) for each in self._halves)
        yield smooth(np.maximum(response, 0), *self._sigmas(5))

    def of_places(self, where: np.ndarray) -> np.ndarray:
        """The features (n, features) of the half-size pixels in a mask."""
        at = np.flatnonzero(where)
        return np.stack([each.take(at) for each in self._place_maps()]).T

    def nuclei(self, finder: Trees, least_heat: float) -> PatchNuclei:
        """The peaks of the map that a finder predicts, outlined."""
        margin = (RING_HALO - 64) // 2
        where = np.zeros_like(self.possible)
        where[margin:-margin, margin:-margin] = self.possible[margin:-margin, margin:-margin]
        heat = np.zeros(where.shape, np.float32)
        heat[where] = finder.predict(self.of_places(where))[:, 0]
        return self.rings.outlined(self.patch.peaks(smooth(heat, 0.45 / self.patch.step), least_heat))

    def of_centres(self, centres: np.ndarray) -> np.ndarray:
        """The features of nuclei: colour, size and grain, and each stain's profile from the centre outwards."""
        first = self._stains[0]
        sigmas = self._sigmas(1, 2, 4)
        grain = halved(np.abs(first - smooth(first, 0.6 / self.patch.step)))
        maps = [*self.rings.responses, *self.rings.votes, *(smooth(grain, sigma) for sigma in sigmas)]
        columns = [at_half(each, centres) for each in maps]
        columns += [at_half(each, centres) for each in feature_maps(self._halves, sigmas)]
        columns += [at_half(smooth(each, *self._sigmas(12)), centres) for each in (*self._halves, grain)]
        steps = np.minimum(np.rint(np.arange(STEPS - 2) * 0.5 / self.patch.step).astype(int), STEPS - 1)
        for stain in self._stains:
            rays = _rays(stain, centres)
            columns += [rays.mean(axis=1)[:, steps[::2]], rays.std(axis=1)[:, steps[2::3]]]
        return np.column_stack(columns)


@kernel
def _rays(image: np.ndarray, centres: np.ndarray) -> np.ndarray:
    rays = np.empty((len(centres), RAYS, STEPS), np.float32)
    for index in range(len(centres)):
        rays_of(image, centres[index, 0], centres[index, 1], rays[index])
    return rays
