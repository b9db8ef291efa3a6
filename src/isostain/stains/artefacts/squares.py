"""A slide summed up in squares of about 8 µm, the size of one cell. Wide artefacts are found from these alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numba
import numpy as np

from ...base.errors import IsostainError
from ...slides.level import padded
from ..dyes import darkness, norm
from ..glass import ASSUMED, find_glass, flat_blocks

ArtefactKind = Literal["unscanned", "ink", "dirt", "fold", "speck"]

SIDE = 4  # pixels of about 2 µm
GRAIN_UNIT = 1000  # grain is kept as a whole number of thousandths
GLASS_SAMPLES = 20_000
FAINTEST = 0.03  # the norm of SDA
SHADE_SIDE = 41  # squares; uneven light changes more slowly than this
DEEPEST_SHADE = 0.3  # the norm of SDA, for corners that are a third darker
CLEAR_GRAIN = 0.02  # several times the noise of glass
SMOOTH = 0.07  # grain ÷ strength; ink on glass has 0.01 to 0.05, and tissue in focus 0.1 to 0.5


def disc(radius: int) -> np.ndarray:
    """A round footprint for morphology."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def grown(mask: np.ndarray, radius: int = 1) -> np.ndarray:
    """A mask with all that lies within `radius` rows and columns of it."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)


def shrunk(mask: np.ndarray, radius: int = 1) -> np.ndarray:
    """A mask less all that lies within `radius` rows and columns of its outside."""
    return cv2.erode(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)


def joined(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected parts of a mask that hold a seed."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    seeded = np.zeros(count, bool)
    seeded[labels[seeds & mask]] = True
    return np.asarray(seeded[labels])


def labelled(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number from 1 for each connected patch of a mask, and the top, left, bottom and right of each number."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    return labels, _boxes(labels, count)


@numba.njit("int64[:, ::1](int32[:, ::1], int64)", nogil=True, cache=True)
def _boxes(labels: np.ndarray, count: int) -> np.ndarray:
    """OpenCV's statistics take five times as long."""
    boxes = np.zeros((count, 4), np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = labels[y, x]
            if label == 0:
                continue
            box = boxes[label]
            if box[2] == 0:
                box[0] = y
                box[1] = x
            box[1] = min(box[1], x)
            box[2] = y + 1
            box[3] = max(box[3], x + 1)
    return boxes


@dataclass(frozen=True, eq=False)
class Squares:
    """What a window of a slide looks like, square by square.

    Attributes
    ----------
    mean, lightest : (y, x, 3) uint8
        The mean and the highest value of each channel.
    texture : (y, x) uint8
        How much the brightness changes in the direction in which it changes least, in thousandths of itself. Cells
        change it in every direction; streaks, edges and even films do not.
    """

    mean: np.ndarray
    lightest: np.ndarray
    texture: np.ndarray

    @cached_property
    def white(self) -> np.ndarray:
        step = 1 + int(np.sqrt(self.texture.size / GLASS_SAMPLES))
        colours = self.mean[::step, ::step].reshape(-1, 3).astype(np.float32)
        try:
            return find_glass(colours, flat_blocks(self.mean)[::step, ::step].ravel(), "").white
        except IsostainError:  # nearly all of the window is black
            return np.full(3, float(ASSUMED))

    @cached_property
    def darkness(self) -> np.ndarray:
        return darkness(self.mean, self.white)

    @cached_property
    def strength(self) -> np.ndarray:
        return norm(self.darkness)

    @cached_property
    def floor(self) -> np.ndarray:
        """The SDA of each square's lightest point. Tissue has pale gaps; whatever lies over it darkens those too."""
        return darkness(self.lightest, self.white)

    @cached_property
    def floor_strength(self) -> np.ndarray:
        return norm(self.floor)

    @cached_property
    def grain(self) -> np.ndarray:
        """The texture around each square, as a share of the brightness."""
        return cv2.boxFilter(self.texture, cv2.CV_32F, (3, 3)) / np.float32(GRAIN_UNIT)

    @cached_property
    def contrast(self) -> np.ndarray:
        """The strength above that of the glass nearby, so that uneven light does not count."""
        hundredths = cv2.convertScaleAbs(self.strength, alpha=100)
        shade = cv2.morphologyEx(hundredths, cv2.MORPH_OPEN, np.ones((SHADE_SIDE, SHADE_SIDE), np.uint8))
        return np.asarray(self.strength - np.minimum(shade, round(100 * DEEPEST_SHADE)) * np.float32(0.01))

    @cached_property
    def visible(self) -> np.ndarray:
        """The squares that are not bare glass."""
        return np.asarray((self.contrast > FAINTEST) | (self.grain > CLEAR_GRAIN))

    @cached_property
    def smooth(self) -> np.ndarray:
        """The squares that are clearly darker than glass, yet show no cells."""
        return np.asarray((self.contrast > 2 * FAINTEST) & (self.grain < SMOOTH * np.minimum(self.strength, 0.8)))

    @cached_property
    def cellular(self) -> np.ndarray:
        """The squares that show cells."""
        return self.visible & ~self.smooth & (self.grain > CLEAR_GRAIN / 2)

    @cached_property
    def usual_floor(self) -> float:
        """The floor strength of the paler part of the tissue."""
        floors = self.floor_strength[::2, ::2][self.cellular[::2, ::2]]
        return float(np.quantile(floors, 0.35)) if floors.size else 0


def summed_up(pixels: np.ndarray, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Squares` for pixels of about 2 µm, in colour and in grey."""
    rows = -(-pixels.shape[0] // SIDE)
    columns = -(-pixels.shape[1] // SIDE)
    whole = np.ascontiguousarray(padded(pixels, rows * SIDE, columns * SIDE))
    mean = np.empty((rows, columns, 3), np.uint8)
    lightest = np.empty_like(mean)
    texture = np.empty((rows, columns), np.uint8)
    _colours(whole.reshape(len(whole), -1), mean, lightest)
    _texture(padded(grey, rows * SIDE, columns * SIDE), texture)
    return mean, lightest, texture


@numba.njit("void(Array(uint8, 2, 'C', readonly=True), uint8[:, :, ::1], uint8[:, :, ::1])", nogil=True, cache=True)
def _colours(lines: np.ndarray, mean: np.ndarray, lightest: np.ndarray) -> None:
    """Each pass runs along whole lines of bytes, which lets it use vector instructions."""
    size = lines.shape[1]
    sums = np.empty(size, np.uint16)
    peaks = np.empty(size, np.uint8)
    for row in range(len(mean)):
        a = lines[4 * row]
        b = lines[4 * row + 1]
        c = lines[4 * row + 2]
        d = lines[4 * row + 3]
        for x in range(size):
            sums[x] = np.uint16(a[x]) + np.uint16(b[x]) + np.uint16(c[x]) + np.uint16(d[x])
            peaks[x] = max(a[x], b[x], c[x], d[x])
        for column in range(mean.shape[1]):
            for channel in range(3):
                x = 12 * column + channel
                mean[row, column, channel] = (sums[x] + sums[x + 3] + sums[x + 6] + sums[x + 9] + 8) >> 4
                lightest[row, column, channel] = max(peaks[x], peaks[x + 3], peaks[x + 6], peaks[x + 9])


@numba.njit("void(uint8[:, ::1], uint8[:, ::1])", nogil=True, cache=True, fastmath=True, error_model="numpy")
def _texture(grey: np.ndarray, texture: np.ndarray) -> None:
    """The smaller eigenvalue of the structure tensor of the nine diagonal gradients inside each square."""
    size = grey.shape[1] - 1
    falling = np.empty(size, np.float32)
    rising = np.empty(size, np.float32)
    both = np.empty(size, np.float32)
    light = np.empty(size, np.float32)
    for row in range(len(texture)):
        falling[:] = rising[:] = both[:] = light[:] = 0
        for y in range(4 * row, 4 * row + 3):
            upper = grey[y]
            lower = grey[y + 1]
            for x in range(size):
                one = np.float32(lower[x + 1]) - np.float32(upper[x])
                other = np.float32(lower[x]) - np.float32(upper[x + 1])
                falling[x] += one * one
                rising[x] += other * other
                both[x] += one * other
                light[x] += np.float32(upper[x])
        for column in range(texture.shape[1]):
            x = 4 * column
            a = falling[x] + falling[x + 1] + falling[x + 2]
            b = rising[x] + rising[x + 1] + rising[x + 2]
            c = both[x] + both[x + 1] + both[x + 2]
            least = max(a + b - np.sqrt((a - b) * (a - b) + np.float32(4) * c * c), np.float32(0))
            brightness = (light[x] + light[x + 1] + light[x + 2]) / np.float32(9) + np.float32(20)  # 20 calms noise
            texture[row, column] = min(np.sqrt(least / np.float32(18)) / brightness * np.float32(GRAIN_UNIT), 255)
