"""Finding the centres and outlines of nuclei in one patch of a slide."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Literal

import cv2
import numpy as np
from pydantic import Field
from scipy.spatial import KDTree
from scipy.special import erfc

from ...base.values import Value
from ...learning.features import halved, read_mirrored, smooth
from ...slides.level import Level, Window
from ...slides.scaled import at_resolution, known_mpp
from ...slides.slide import Slide
from ...stains.profile import Profile
from . import kernels

WORKING_MPP, TYPICAL_DIAMETER = 0.5, 8.0
HALO = 120  # pixels: the filters' reach, then a rival peak's, then a neighbour's
GRID = 8  # patches start on multiples of this, so that halving them agrees everywhere

# Lengths are in µm, for nuclei of the typical diameter.
KNEE, CEILING = 0.53, 0.67  # amounts saturate around the knee, so that black nuclei do not drown pale ones
DAB_WEIGHT, DAB_WASH = 0.45, 0.05
FAINTEST_SLOPE = 0.06
SMALL_RING, LARGE_RINGS = 3.1, np.array([4.6, 6.0, 7.8])  # radii
SMALL_BLOB, LARGE_BLOB = 2.7, 4.2  # σ
LEAST_RESPONSE = 0.17
APART, RIVALS, DIP = 3.2, 7, 0.95


class Detection(Value):
    """How nuclei are found when no model is given."""

    method: Literal["rings", "fauzi"] = Field(
        "rings", title="Detector", description="Rings suits most slides. Fauzi's is an adaptive threshold."
    )
    diameter: float = Field(
        TYPICAL_DIAMETER,
        ge=3,
        le=30,
        title="Typical diameter (µm)",
        description="Nuclei from half to twice this size are found.",
    )
    sensitivity: float = Field(
        1.0, ge=0.1, le=10, title="Sensitivity", description="Raise it to find paler nuclei; lower it to find fewer."
    )
    nuclear_dab: bool = Field(
        True,
        title="Nuclei may be brown",
        description="Turn this off for a membrane or cytoplasmic marker, to look at haematoxylin alone.",
    )


def working_level(slide: Slide, mpp: float) -> Level:
    known_mpp(slide, "Finding nuclei")
    return at_resolution(slide, mpp, tolerance=0.1)


@dataclass(frozen=True, eq=False)
class Patch:
    """A window of a level with a halo around it. Points are (y, x) in the pixels of `outer`.

    `step` is the size of a pixel in µm, as if the nuclei had the typical diameter.
    """

    level: Level
    window: Window
    profile: Profile
    step: float
    settings: Detection
    halo: int = HALO

    @cached_property
    def outer(self) -> Window:
        top, left, bottom, right = self.window.grown(self.halo)
        return Window(top - top % GRID, left - left % GRID, bottom + -bottom % GRID, right + -right % GRID)

    @cached_property
    def pixels(self) -> np.ndarray:
        return read_mirrored(self.level, self.outer)

    @cached_property
    def signal(self) -> np.ndarray:
        """How much a pixel looks like a nucleus of either colour."""
        gain = self.settings.sensitivity / KNEE
        weight = DAB_WEIGHT if self.settings.nuclear_dab and self.profile.stains == "H-DAB" else 0.0
        table = self.profile.amount_table.astype(np.float32)
        density = kernels.density(self.pixels, table * np.float32(gain), weight, DAB_WASH * gain)
        return smooth(np.tanh(density, out=density), 0.8 / self.step) * np.float32(CEILING)

    def rings(self, radii: Sequence[float], faintest: float = FAINTEST_SLOPE) -> list[np.ndarray]:
        """At half size, for each radius: the share of a ring along which the signal rises inwards."""
        closing = kernels.convergence(self.signal, faintest * self.step)
        return [kernels.filtered(closing, _disc(radius / 2 / self.step, 0.5 / self.step)) for radius in radii]

    @cached_property
    def votes(self) -> list[np.ndarray]:
        return self.rings([SMALL_RING, *LARGE_RINGS])

    @cached_property
    def responses(self) -> tuple[np.ndarray, np.ndarray]:
        """Two half-size maps, high at the centres of small nuclei and of large ones."""
        half, sigmas = halved(self.signal), np.array([SMALL_BLOB, LARGE_BLOB]) / 2 / self.step
        small, large = (cv2.Laplacian(smooth(half, sigma), -1, scale=-(sigma**2)) for sigma in sigmas)
        return self.votes[0] + small, reduce(np.maximum, self.votes[1:]) + large

    def within(self, window: Window, points: np.ndarray) -> np.ndarray:
        """Which points lie in a window of the level."""
        placed = points + self.outer[:2]
        return np.asarray(((placed >= window[:2]) & (placed < window[2:])).all(axis=1))

    def peaks(self, response: np.ndarray, least: float, apart: float = APART, dip: float = DIP) -> np.ndarray:
        """The peaks of a half-size map. Those of nuclei that the slide's edge cuts are moved onto the slide."""
        found = 2 * kernels.peaks(response, least, apart / 2 / self.step, RIVALS, dip)
        whole = self.level.whole
        found = found[self.within(whole.grown(2), found)]
        return np.asarray(found.clip(np.subtract(0.5, self.outer[:2]), np.subtract(whole[2:], self.outer[:2]) - 0.5))

    def outlined(self, centres: np.ndarray, signal: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The centres that lie in the window, and the lengths of their rays. The others only take up room."""
        centres = np.unique(centres, axis=0)
        own = np.flatnonzero(self.within(self.window, centres))
        room = kernels.room_around(centres, own)
        return centres[own], kernels.trace(self.signal if signal is None else signal, centres[own], room)

    def labels(self, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """The outlines painted as 1, 2, 3 and so on."""
        labels = np.zeros(self.outer.shape, np.int32)
        kernels.fill(centres, radii, np.ones(2), np.arange(1, len(centres) + 1, dtype=np.int32), labels)
        return labels

    def measured(self, centres: np.ndarray, radii: np.ndarray, profile: Profile | None = None) -> np.ndarray:
        """The mean haematoxylin, DAB, red, green and blue inside each outline."""
        table = (profile or self.profile).amount_table.astype(np.float32)
        return kernels.means(self.labels(centres, radii), self.pixels, table, len(centres))


def detect(patch: Patch) -> tuple[np.ndarray, np.ndarray]:
    """The centres and rays of the nuclei in a patch's window."""
    if patch.settings.method == "fauzi":
        return _by_adaptive_threshold(patch)
    small, large = patch.responses
    spots, wholes = patch.peaks(small, LEAST_RESPONSE), patch.peaks(large, LEAST_RESPONSE, 5.0)
    # A large nucleus replaces the spots inside it, unless one of them is the clearer nucleus.
    radius = LARGE_RINGS[np.argmax([at_half(vote, wholes) for vote in patch.votes[1:]], axis=0)] * 1.15 / patch.step
    pairs = KDTree(wholes).sparse_distance_matrix(KDTree(spots), radius.max(initial=0), output_type="ndarray")
    pairs = pairs[pairs["v"] <= radius[pairs["i"]]]
    strength, wins = np.r_[at_half(small, spots), at_half(large, wholes)], np.ones(len(spots) + len(wholes), bool)
    whole, spot = pairs["i"] + len(spots), pairs["j"]
    wins[whole[strength[whole] <= strength[spot]]] = False
    wins[spot[wins[whole]]] = False
    centres = np.vstack([spots, wholes])
    # At the slide's edge a sliver and its mirror image look like a whole nucleus.
    wins &= patch.within(patch.level.whole.grown(-2), centres) | (strength > 2 * LEAST_RESPONSE)
    return patch.outlined(centres[wins])


def at_half(half: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The values of a half-size map at points of the patch."""
    return np.asarray(half[tuple((points // 2).astype(int).T)])


def _by_adaptive_threshold(patch: Patch) -> tuple[np.ndarray, np.ndarray]:
    """Pixels darker than their surroundings, with touching nuclei parted at their necks."""
    side = 2 * round(8 / patch.step) + 1
    flat = np.ones(side, np.float32) / side
    around = cv2.sepFilter2D(patch.signal, -1, flat, flat)
    mask = (patch.signal > around + 0.02).view(np.uint8)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3)))
    depth = np.minimum(cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * np.float32(patch.step), 6)
    centres = patch.peaks(smooth(halved(depth), 0.4 / patch.step), 1.4)
    return patch.outlined(centres, smooth(mask.astype(np.float32), 1))


@lru_cache(maxsize=32)
def _disc(radius: float, softness: float) -> np.ndarray:
    """A quarter of a soft disc, divided by its circumference."""
    steps = np.arange(int(radius + 2 * softness) + 1)
    weights = erfc((np.hypot(steps[:, None], steps) - radius) / softness / np.sqrt(2)) / 2
    return np.asarray(np.where(weights > 0.02, weights, 0) / (2 * np.pi * radius * 2), np.float32)
