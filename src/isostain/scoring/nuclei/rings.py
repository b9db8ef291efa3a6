"""Two detectors that need no network: rings of inward slopes, and Fauzi's adaptive threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.special import erfc

from ...learning.features import halved, smooth
from . import kernels
from .detectors import Detection, PatchNuclei
from .patches import HALO, Patch, at_half

# Lengths are in µm, for nuclei of the typical diameter.
KNEE = 0.53  # amounts saturate around it, so that black nuclei do not drown pale ones
CEILING = 0.67
DAB_WEIGHT = 0.45
DAB_WASH = 0.05
FAINTEST_SLOPE = 0.06
SMALL_RING = 3.1  # radius
LARGE_RINGS = np.array([4.6, 6.0, 7.8])
BLOB_SIGMAS = np.array([2.7, 4.2])  # of small nuclei and of large ones
LEAST_RESPONSE = 0.17


@dataclass(frozen=True, eq=False)
class RingMaps:
    """The maps of a patch that the ring detector works with."""

    patch: Patch
    settings: Detection

    @cached_property
    def signal(self) -> np.ndarray:
        """How much a pixel looks like a nucleus of either colour."""
        profile = self.patch.profile
        gain = self.settings.sensitivity / KNEE
        weight = DAB_WEIGHT if self.settings.nuclear_dab and profile.stain_set.has_chromogen else 0.0
        table = profile.amount_table.astype(np.float32)
        density = kernels.density(self.patch.pixels, table * np.float32(gain), weight, DAB_WASH * gain)
        return smooth(np.tanh(density, out=density), 0.8 / self.patch.step) * np.float32(CEILING)

    def rings(self, radii: Sequence[float], faintest: float = FAINTEST_SLOPE) -> list[np.ndarray]:
        """At half size, for each radius: the share of a ring along which the signal rises inwards."""
        step = self.patch.step
        closing = kernels.convergence(self.signal, faintest * step)
        return [kernels.filtered(closing, _disc(radius / 2 / step, 0.5 / step)) for radius in radii]

    @cached_property
    def votes(self) -> list[np.ndarray]:
        return self.rings([SMALL_RING, *LARGE_RINGS])

    @cached_property
    def responses(self) -> tuple[np.ndarray, np.ndarray]:
        """Two half-size maps, high at the centres of small nuclei and of large ones."""
        half = halved(self.signal)
        sigmas = BLOB_SIGMAS / 2 / self.patch.step
        small, large = (cv2.Laplacian(smooth(half, sigma), -1, scale=-(sigma**2)) for sigma in sigmas)
        return self.votes[0] + small, reduce(np.maximum, self.votes[1:]) + large

    def centres(self) -> np.ndarray:
        """The centres of the nuclei in the patch and its halo."""
        patch = self.patch
        small, large = self.responses
        spots = patch.peaks(small, LEAST_RESPONSE)
        wholes = patch.peaks(large, LEAST_RESPONSE, 5.0)
        # A large nucleus replaces the spots inside it, unless one of them is the clearer nucleus.
        radius = LARGE_RINGS[np.argmax([at_half(vote, wholes) for vote in self.votes[1:]], axis=0)] * 1.15 / patch.step
        pairs = KDTree(wholes).sparse_distance_matrix(KDTree(spots), radius.max(initial=0), output_type="ndarray")
        pairs = pairs[pairs["v"] <= radius[pairs["i"]]]
        strength = np.r_[at_half(small, spots), at_half(large, wholes)]
        wins = np.ones(len(strength), bool)
        whole = pairs["i"] + len(spots)
        spot = pairs["j"]
        wins[whole[strength[whole] <= strength[spot]]] = False
        wins[spot[wins[whole]]] = False
        centres = np.vstack([spots, wholes])
        # At the slide's edge a sliver and its mirror image look like a whole nucleus.
        wins &= patch.within(patch.level.whole.grown(-2), centres) | (strength > 2 * LEAST_RESPONSE)
        return np.asarray(centres[wins])

    def outlined(self, centres: np.ndarray) -> PatchNuclei:
        return _outlined(self.patch, centres, self.signal)


@dataclass(frozen=True)
class RingDetector:
    """Finds the places around which the stain rises inwards along a ring."""

    settings: Detection
    title = "the rings detector"
    classes = ()
    halo = HALO

    @property
    def mpp(self) -> float:
        return self.settings.working_mpp

    def detect(self, patch: Patch) -> PatchNuclei:
        maps = RingMaps(patch, self.settings)
        return maps.outlined(maps.centres())


class FauziDetector(RingDetector):
    """Takes the pixels darker than their surroundings, and parts touching nuclei at their necks.

    It is reconstructed from the main text of Fauzi et al. (2015).
    """

    title = "Fauzi's detector"

    def detect(self, patch: Patch) -> PatchNuclei:
        signal = RingMaps(patch, self.settings).signal
        side = 2 * round(8 / patch.step) + 1
        flat = np.ones(side, np.float32) / side
        around = cv2.sepFilter2D(signal, -1, flat, flat)
        mask = (signal > around + 0.02).view(np.uint8)
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3)))
        depth = np.minimum(cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * np.float32(patch.step), 6)
        centres = patch.peaks(smooth(halved(depth), 0.4 / patch.step), 1.4)
        return _outlined(patch, centres, smooth(mask.astype(np.float32), 1))


def _outlined(patch: Patch, centres: np.ndarray, signal: np.ndarray) -> PatchNuclei:
    """The centres that lie in the window, outlined where the signal falls most. The others only take up room."""
    centres = np.unique(centres, axis=0)
    own = np.flatnonzero(patch.within(patch.window, centres))
    return PatchNuclei(centres[own], kernels.trace(signal, centres[own], kernels.room_around(centres, own)))


@lru_cache(maxsize=32)
def _disc(radius: float, softness: float) -> np.ndarray:
    """A quarter of a soft disc, divided by its circumference."""
    steps = np.arange(int(radius + 2 * softness) + 1)
    weights = erfc((np.hypot(steps[:, None], steps) - radius) / softness / np.sqrt(2)) / 2
    return np.asarray(np.where(weights > 0.02, weights, 0) / (2 * np.pi * radius * 2), np.float32)
