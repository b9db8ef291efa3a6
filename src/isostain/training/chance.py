"""Random numbers and random textures for the simulator."""

from collections.abc import Mapping
from functools import cache

import cv2
import numpy as np

CROP = 160  # pixels along each side of a simulated image
_SHEET = 768  # pixels along each side of the noise from which textures are cut


@cache
def _noise_sheet(down: float, across: float) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal((_SHEET, _SHEET), np.float32)
    if down:
        noise = cv2.GaussianBlur(noise, (0, 0), sigmaX=across, sigmaY=down, borderType=cv2.BORDER_REFLECT)
    return (noise - noise.mean()) / noise.std()


class Chance:
    """A seeded source of the simulator's choices."""

    def __init__(self, *seeds: int) -> None:
        self.rng = np.random.default_rng(seeds)

    def happens(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def scale(self, low: float, high: float) -> float:
        """A number that is uniform in its logarithm."""
        return low * (high / low) ** self.rng.random()

    def index(self, count: int) -> int:
        return int(self.rng.integers(count))

    def pick(self, shares: Mapping[str, float]) -> str:
        """One of the keys, each as often as its share of the total."""
        ends = np.cumsum(list(shares.values()))
        return list(shares)[int(np.searchsorted(ends, self.between(0, ends[-1])))]

    def each_between(self, low: float, high: float, count: int) -> np.ndarray:
        return self.rng.uniform(low, high, count).astype(np.float32)

    def each_around(self, spread: float, count: int) -> np.ndarray:
        """Factors around 1, whose logarithms have a standard deviation of `spread`."""
        return np.exp(spread * self.rng.standard_normal(count, np.float32))

    def texture(self, *grains: float) -> np.ndarray:
        """Noise of unit variance, smoothed over one of `grains`, in pixels."""
        grain = grains[self.index(len(grains))]
        top, left = self.rng.integers(_SHEET - CROP, size=2)
        return _noise_sheet(grain, grain)[top : top + CROP, left : left + CROP]

    def mottle(self, strength: float, *grains: float) -> np.ndarray:
        """A positive texture whose mean is 1."""
        return np.exp(strength * self.texture(*grains) - strength**2 / 2)

    def patches(self, level: float, softness: float, *grains: float) -> np.ndarray:
        """A map from 0 to 1 of where a texture passes `level`."""
        return ramp((self.texture(*grains) - level) / softness)

    def fibres(self, angle: float) -> np.ndarray:
        """Wavy streaks of unit variance that run along `angle`, in radians."""
        sheet = _noise_sheet(*[(0.7, 6.0), (1.2, 12.0), (2.0, 7.0)][self.index(3)])
        y, x = np.indices((CROP, CROP), np.float32)
        cos = float(np.cos(angle))
        sin = float(np.sin(angle))
        along = self.between(250, 500) + cos * x + sin * y
        across = self.between(250, 500) + cos * y - sin * x + self.between(0, 6) * self.texture(14)
        return cv2.remap(sheet, along, across, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def ramp(values: np.ndarray) -> np.ndarray:
    """0 under -0.5, 1 over 0.5, and a straight line between."""
    return (values + 0.5).clip(0, 1)


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    size = 2 * int(2.5 * sigma + 0.7) + 1
    return cv2.GaussianBlur(image, (size, size), sigma)


def blank() -> np.ndarray:
    return np.zeros((CROP, CROP), np.float32)
