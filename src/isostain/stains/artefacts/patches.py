"""Connected patches of squares, with the measures by which a patch is judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..dyes import norm
from .squares import Squares, grown, labelled, shrunk

RIM = 4  # squares
SHORTEST_STROKE = 32  # squares, about 250 µm
SLENDERNESS = 4  # a stroke's length ÷ its width


@dataclass(frozen=True, eq=False)
class DarkPatch:
    """Some connected squares. `mask` marks them within `box`, which leaves room for a rim."""

    squares: Squares
    box: tuple[slice, slice]
    mask: np.ndarray
    length: float

    def of(self, image: np.ndarray) -> np.ndarray:
        """The patch's values in an image of the whole window."""
        return np.asarray(image[self.box][self.mask])

    def around(self, image: np.ndarray) -> np.ndarray:
        """The values just outside the patch."""
        return np.asarray(image[self.box][self._rim])

    @cached_property
    def _rim(self) -> np.ndarray:
        return grown(self.mask, 2) & ~self.mask

    @cached_property
    def colour(self) -> np.ndarray:
        """The SDA of what covers the patch."""
        floors = self.of(self.squares.floor)
        return np.asarray(np.median(floors[:: 1 + len(floors) // 500], axis=0))

    @cached_property
    def strength(self) -> float:
        return float(norm(self.colour))

    @cached_property
    def width(self) -> float:
        """In squares, where the patch is widest."""
        return 2 * float(cv2.distanceTransform(np.pad(self.mask, 1).view(np.uint8), cv2.DIST_L2, 3).max()) - 1

    @property
    def is_stroke(self) -> bool:
        return self.length >= SHORTEST_STROKE and self.length >= SLENDERNESS * self.width

    @cached_property
    def regularity(self) -> float:
        """The mean width ÷ the greatest. A pen's stroke has about 0.8, and ragged or branching tissue under 0.5."""
        outlines, _ = cv2.findContours(self.mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        perimeter = sum(cv2.arcLength(each, closed=True) + 4 for each in outlines)
        return 2 * np.count_nonzero(self.mask) / perimeter / self.width

    @cached_property
    def roughness(self) -> float:
        """Grain ÷ strength."""
        return float(np.median(self.of(self.squares.grain) / self.of(self.squares.strength).clip(0.01)))

    def _mean(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.array(cv2.mean(image[self.box], mask.view(np.uint8))[:3], np.float32)

    def _added_to(self, image: np.ndarray) -> np.ndarray:
        """How much higher an image's mean is well inside the patch than well outside it."""
        return np.asarray(self._mean(image, self._inside) - self._mean(image, self._beyond))

    @cached_property
    def _inside(self) -> np.ndarray:
        inside = shrunk(self.mask)
        return inside if inside.any() else self.mask

    @cached_property
    def _beyond(self) -> np.ndarray:
        ring = grown(self.mask, RIM) & ~grown(self.mask, RIM - 1)
        return ring if ring.any() else self.mask

    @cached_property
    def added_colour(self) -> np.ndarray:
        """The SDA that the patch has over its surroundings: that of the film alone, if it is one."""
        return self._added_to(self.squares.darkness)

    @cached_property
    def added_strength(self) -> float:
        return float(norm(self.added_colour))

    @cached_property
    def surroundings(self) -> np.ndarray:
        """The mean SDA around the patch."""
        return self._mean(self.squares.darkness, self._beyond)

    @cached_property
    def evenness(self) -> float:
        """The share of the added darkness that is there even at the lightest points. It is near 1 under a film."""
        return float(self._added_to(self.squares.floor) @ self.added_colour / max(self.added_strength**2, 1e-3))

    @cached_property
    def glass_around(self) -> float:
        """The share of the surroundings that is bare glass."""
        return 1 - float(np.mean(self.squares.visible[self.box][self._beyond]))

    @property
    def on_glass(self) -> bool:
        return self.glass_around > 0.4

    @property
    def is_line(self) -> bool:
        """Whether this is one narrow stroke, and no network."""
        return self.is_stroke and self.width < 6 and int(self.mask.sum()) < 1.3 * self.length * (self.width + 1)

    @cached_property
    def second_colour(self) -> float:
        """How much of another colour the patch holds, as a share of its own. Tissue has counterstained nuclei."""
        dark = self.of(self.squares.darkness)
        lesser, main = np.linalg.svd(dark[:: 1 + len(dark) // 500], compute_uv=False)[1::-1]
        return float(lesser / main)

    @property
    def border_contact(self) -> int:
        """How many squares lie on the border of the window."""
        return int(self.mask[[0, -1]].sum() + self.mask[:, [0, -1]].sum())


def patches_of(squares: Squares, mask: np.ndarray, shortest: float) -> Iterator[DarkPatch]:
    """The patches of a mask that are at least `shortest` squares from corner to corner."""
    if not mask.any():
        return
    labels, boxes = labelled(mask)
    lengths = np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T)
    for label in np.flatnonzero(lengths[1:] >= shortest) + 1:
        top, left, bottom, right = boxes[label].tolist()
        box = slice(max(0, top - RIM), bottom + RIM), slice(max(0, left - RIM), right + RIM)
        yield DarkPatch(squares, box, labels[box] == label, float(lengths[label]))
