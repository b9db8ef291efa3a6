"""Folds: long bands in which the tissue lies two or three layers deep.

Epithelium and tumour also form dense bands, and losing those would be worse than counting a fold. So somewhere a fold
must be straight, denser than most of the tissue, and have abrupt edges with the same ordinary tissue on both sides.
From there it is followed for as long as it stays a band.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import cv2
import numba
import numpy as np

from ..dyes import degrees, hue
from .squares import ArtefactKind, Squares

# Squares of about 8 µm.
LENGTH = 48  # of the straight piece that is judged
WIDEST = 40
FLANK = 5
REACH = WIDEST + FLANK + 2
STRIDE = 3  # between the squares from which a piece is tried
STEP = 6  # by which a fold is followed
FAINTEST = 0.02  # density
DIRECTIONS = np.pi * np.arange(60) / 60
STEPS = np.column_stack([np.sin(DIRECTIONS), np.cos(DIRECTIONS)]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class BandPiece:
    """The band around (y, x) that runs at `angle` (radians), if there is one, in a map of density."""

    density: np.ndarray
    y: float
    x: float
    angle: float
    length: int = LENGTH
    widest: int = WIDEST

    @cached_property
    def _placing(self) -> np.ndarray:
        """From (along, across) in `_strip` to (x, y) in the map."""
        cos = np.cos(self.angle)
        sin = np.sin(self.angle)
        turn = np.array([[cos, -sin], [sin, cos]])
        return np.column_stack([turn, (self.x, self.y) - turn @ ((self.length - 1) / 2, REACH)])

    def _straightened(self, image: np.ndarray) -> np.ndarray:
        size = self.length, 2 * REACH + 1
        return cv2.warpAffine(image, self._placing, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    @cached_property
    def _strip(self) -> np.ndarray:
        return self._straightened(self.density)

    @cached_property
    def _profile(self) -> np.ndarray:
        return np.asarray(self._strip.mean(axis=1))

    @cached_property
    def edges(self) -> tuple[int, int]:
        """The band's first row in `_strip`, and the row after its last: where it stands out most from its flanks."""
        sums = np.append(0, self._profile.cumsum())
        firsts = np.arange(FLANK + 1, REACH + 2)[:, None]
        ends = np.arange(REACH, 2 * REACH - FLANK)
        before = (sums[firsts] - sums[firsts - FLANK]) / FLANK
        after = (sums[ends + FLANK] - sums[ends]) / FLANK
        widths = ends - firsts
        inside = (sums[ends] - sums[firsts]) / widths.clip(1)
        merit = (inside - np.maximum(before, after)) * widths.clip(0) ** 0.3 * (widths <= self.widest)
        first, end = np.unravel_index(merit.argmax(), merit.shape)
        return int(firsts[first, 0]), max(int(ends[end]), int(firsts[first, 0]) + 1)

    @property
    def width(self) -> int:
        return self.edges[1] - self.edges[0]

    def _across(self, profile: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean of a profile in the band and in each flank."""
        first, end = self.edges
        parts = profile[first:end], profile[first - 1 - FLANK : first - 1], profile[end + 1 : end + 1 + FLANK]
        inside, before, after = (part.mean(axis=0) for part in parts)
        return inside, before, after

    @cached_property
    def levels(self) -> tuple[float, float, float]:
        """The density of the band, of its denser flank and of its thinner flank."""
        inside, *flanks = map(float, self._across(self._profile))
        return inside, max(*flanks, 1e-3), min(flanks)

    @property
    def layers(self) -> float:
        return self.levels[0] / self.levels[1]

    def steadiness(self, gap: int) -> float:
        """The share of the worse edge along which the density steps up within `gap` squares."""
        first, end = self.edges
        steps = []
        calm = cv2.blur(self._strip, (3, 1))  # single nuclei do not break an edge
        for strip, edge in ((calm, first), (calm[::-1], len(calm) - end)):
            outside = strip[edge - gap : edge + 1]
            inside = strip[edge : edge + gap + 1]
            steps.append(np.mean(inside > 1.2 * outside, axis=1).max())
        return float(min(steps))

    def colours(self, darkness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean SDA of the band, and of its flanks."""
        inside, before, after = self._across(self._straightened(darkness).mean(axis=1))
        return inside, (before + after) / 2

    def outline(self, length: int) -> np.ndarray:
        """The (x, y) corners of the middle `length` squares of the band, with a margin."""
        first, end = self.edges
        start = (self.length - 1 - length) / 2
        stop = (self.length - 1 + length) / 2
        return (
            np.array([(start, first - 1, 1), (stop, first - 1, 1), (stop, end, 1), (start, end, 1)]) @ self._placing.T
        )

    def moved(self, along: float, widest: int) -> "BandPiece":
        """A shorter piece further along the middle of the band."""
        x, y = self._placing @ ((self.length - 1) / 2 + along, (sum(self.edges) - 1) / 2, 1)
        return BandPiece(self.density, y, x, self.angle, LENGTH // 2, widest)

    def best_turned(self, turns: tuple[float, ...]) -> "BandPiece":
        """The piece at whichever of some nearby angles has the steepest edges."""
        turned = (dataclasses.replace(self, angle=self.angle + turn) for turn in turns)
        return max(turned, key=lambda each: float(np.square(each._profile[2:] - each._profile[:-2]).sum()))


def find_bands(squares: Squares, hidden: np.ndarray) -> dict[ArtefactKind, np.ndarray]:
    """Masks of the squares under folds and under straight strokes. `hidden` marks those under known artefacts."""
    found: dict[ArtefactKind, np.ndarray] = {kind: np.zeros(hidden.shape, bool) for kind in ("fold", "ink")}
    tissue = (squares.cellular & ~hidden)[::2, ::2]
    if np.count_nonzero(tissue) < LENGTH * FLANK:
        return found
    # Stained nuclei say little about thickness, and the floor alone is nil in pale tissue.
    density = cv2.addWeighted(squares.floor_strength, 0.7, squares.strength, 0.3, 0)
    density[hidden] = 0
    smooth = cv2.blur(density, (3, 3))
    usual, dense = np.quantile(smooth[::2, ::2][tissue], [0.5, 0.75]).clip(FAINTEST).tolist()
    for y, x, direction in _starts(smooth, 1.35 * dense, 0.65 * usual).tolist():
        if found["fold"][y, x] or found["ink"][y, x]:
            continue
        piece = BandPiece(density, y, x, DIRECTIONS[direction]).best_turned((0, -0.04, 0.04, -0.09, 0.09))
        if _is_band(piece, usual, dense) and (kind := _kind_of(piece, squares)):
            _follow(piece, found[kind].view(np.uint8))
    return found


def _is_band(piece: BandPiece, usual: float, dense: float) -> bool:
    inside, denser, thinner = piece.levels
    if inside < 1.35 * dense or thinner < 0.7 * usual or denser > 1.4 * thinner:
        return False
    if piece.layers > 2.7:  # three layers; their edges may be out of focus
        return piece.steadiness(3) > 0.93
    return piece.layers > 1.75 and piece.steadiness(2) > 0.93


def _kind_of(piece: BandPiece, squares: Squares) -> ArtefactKind | None:
    """A fold is more of the same tissue. Ink adds as much to the lightest points as to all. Any other band is stain."""
    inside, flanks = piece.colours(squares.darkness)
    added = inside - flanks
    evenness = np.subtract(*piece.colours(squares.floor)) @ added / (added @ added)
    brown, green = hue(added)
    is_brown = brown > 24 and green > -12
    if evenness > (0.97 if is_brown else 0.9):
        return "ink"
    if degrees(inside, flanks) < 5:
        return "fold"
    is_line = piece.width <= 4 and piece.layers > 2.2  # too thin to cover a whole square
    return "ink" if is_line and not is_brown else None


def _follow(start: BandPiece, found: np.ndarray) -> None:
    """Mark a fold in `found`, from a sure piece to both its ends."""

    def mark(piece: BandPiece, length: int) -> None:
        cv2.fillConvexPoly(found, np.rint(piece.outline(length) * 16).astype(np.int32), 1, shift=4)

    mark(start, LENGTH)
    widest = round(1.2 * start.width) + 1
    for sign in (-1, 1):
        piece = start.moved(sign * LENGTH / 4, widest)
        for _ in range(sum(found.shape) // STEP):
            piece = piece.best_turned((0, -0.05, 0.05, -0.11, 0.11))
            if piece.layers < 1.45 or piece.levels[0] < 0.35 * start.levels[0]:
                break
            mark(piece, 2 * STEP + 2)
            piece = piece.moved(sign * STEP, widest)


@numba.njit(nogil=True, cache=True, inline="always")
def _at(image: np.ndarray, y: float, x: float) -> float:
    """The nearest value, or 0 outside the image."""
    if y < 0 or x < 0 or y > image.shape[0] - 1 or x > image.shape[1] - 1:
        return 0.0
    return image[int(y + 0.5), int(x + 0.5)]


@numba.njit(nogil=True, cache=True)
def _mean_along(smooth: np.ndarray, y: float, x: float, direction: int, least: float) -> float:
    """The mean density along a piece; 0 if it often falls under `least`."""
    down = STEPS[direction, 0]
    across = STEPS[direction, 1]
    total = 0.0
    gaps = 0
    for step in range(LENGTH // 2, 0, -3):
        one = _at(smooth, y + step * down, x + step * across)
        other = _at(smooth, y - step * down, x - step * across)
        total += one + other
        gaps += int(one < least) + int(other < least)
        if gaps > 2:
            return 0.0
    return total / (LENGTH // 3)


@numba.njit(nogil=True, cache=True)
def _steps_down(smooth: np.ndarray, y: int, x: int, direction: int, inner: int, outer: int) -> bool:
    """Whether the density falls from one offset to another nearly all along a piece."""
    down = STEPS[direction, 0]
    across = STEPS[direction, 1]
    misses = 0
    for step in range(-LENGTH // 2, LENGTH // 2, 2):
        inside = _at(smooth, y + step * down + inner * across, x + step * across - inner * down)
        outside = _at(smooth, y + step * down + outer * across, x + step * across - outer * down)
        misses += int(inside < 1.25 * outside)
    return misses <= 3


@numba.njit(nogil=True, cache=True)
def _has_flanks(smooth: np.ndarray, y: int, x: int, direction: int, thinnest: float, densest: float) -> bool:
    """Whether tissue of a density between two limits runs along both sides of a line, beyond abrupt edges."""
    down = STEPS[direction, 0]
    across = STEPS[direction, 1]
    for side in (-1, 1):
        for offset in range(2 * side, (WIDEST + 3) * side, 2 * side):
            mean = _mean_along(smooth, y + offset * across, x - offset * down, direction, 0.0)
            if mean < thinnest:
                return False
            if mean < densest:
                if not _steps_down(smooth, y, x, direction, offset - min(3, abs(offset)) * side, offset + side):
                    return False
                break
        else:
            return False
    return True


@numba.njit("int64[:, ::1](float32[:, ::1], float64, float64)", nogil=True, cache=True)
def _starts(smooth: np.ndarray, dense: float, thinnest: float) -> np.ndarray:
    """The row, column and direction of squares through which a dense line runs, between thinner tissue."""
    starts = np.empty((smooth.size // STRIDE + 1, 3), np.int64)
    count = 0
    for y in range(1, smooth.shape[0], STRIDE):
        for x in range(1 + y % 2, smooth.shape[1], STRIDE):
            if smooth[y, x] < dense:
                continue
            best = dense
            best_direction = -1
            for direction in range(len(STEPS)):
                mean = _mean_along(smooth, y, x, direction, 0.7 * dense)
                if mean > best:
                    best = mean
                    best_direction = direction
            if best_direction >= 0 and _has_flanks(smooth, y, x, best_direction, thinnest, best / 1.6):
                starts[count, 0] = y
                starts[count, 1] = x
                starts[count, 2] = best_direction
                count += 1
    return starts[:count]
