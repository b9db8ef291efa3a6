"""Rows and columns for points that lie roughly on a grid. Points are (y, x) and places are (row, column)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

AROUND = np.argwhere(np.ones((7, 7))) - 3
MOST_MARKERS = 6
FEWEST_STAGGERED = 9


@dataclass(frozen=True, eq=False)
class Lattice:
    """Points with known places, and the steps (2, 2) from one row, and from one column, to the next.

    Sections stretch and sectors are offset, so every prediction rests on the nearest known points.
    """

    points: np.ndarray
    places: np.ndarray
    steps: np.ndarray
    staggered: int | None = None  # the axis along which every other line is shifted, and steps are half a pitch

    @classmethod
    def fitted(cls, points: np.ndarray, places: np.ndarray, pitch: float) -> "Lattice":
        """The lattice of placed points. `pitch` serves where they show no step."""
        steps = np.linalg.lstsq(places - places.mean(axis=0), points - points.mean(axis=0), rcond=None)[0]
        spans = np.ptp(places, axis=0) > 0
        if spans.sum() == 1:
            known = steps[spans][0]
            steps[~spans] = known[::-1] * ([1, -1] if spans[1] else [-1, 1])
        return cls(points, places, steps if abs(np.linalg.det(steps)) > pitch**2 / 100 else np.eye(2) * pitch)

    @cached_property
    def _flat(self) -> np.ndarray:
        return np.asarray(self.points @ np.linalg.inv(self.steps))

    def has_place(self, places: np.ndarray) -> np.ndarray:
        """Whether a core can lie at each place. In a staggered array, only every other one can hold a core."""
        if self.staggered is None:
            return np.ones(places.shape[:-1], bool)
        usual = np.mean(self.places.sum(axis=1) % 2) > 0.5
        return np.asarray(places.sum(axis=-1) % 2 == usual)

    def place_of(self, point: np.ndarray) -> np.ndarray:
        """The fractional row and column of a point."""
        offsets = point @ np.linalg.inv(self.steps) - self._flat
        return np.asarray(np.average(self.places + offsets, axis=0, weights=_weights(offsets)))

    def point_at(self, place: np.ndarray) -> np.ndarray:
        """Where a core of this row and column would be."""
        offsets = place - self.places
        return np.asarray(np.average(self.points + offsets @ self.steps, axis=0, weights=_weights(offsets)))


def grow(points: np.ndarray) -> tuple[Lattice, float]:
    """Place every point, surest first, from its placed neighbours. Also gives the median misfit, in steps."""
    offsets = _nearest_offsets(points)
    steps, staggered = _staggered_steps(offsets) or (_steps(offsets), None)
    flat = points @ np.linalg.inv(steps)
    count = len(points)
    places = np.zeros((count, 2), int)
    misfits = np.zeros(count)
    waiting = np.ones(count, bool)
    votes = np.zeros((count, 2))
    weight = np.zeros(count)
    nearest = np.full(count, np.inf)
    taken: set[tuple[int, int]] = set()
    index = int(np.argmin(np.hypot(*(flat - np.median(flat, axis=0)).T)))
    guess = np.zeros(2)
    for _ in range(count):
        place = free_place(guess, taken)
        taken.add(place)
        places[index] = place
        misfits[index] = np.hypot(*(guess - place))
        waiting[index] = False
        apart = flat - flat[index]
        share = _weights(apart) / (1 + (misfits[index] / 0.3) ** 2)
        votes += share[:, None] * (apart + place)
        weight += share
        nearest = np.minimum(nearest, np.hypot(*apart.T))
        guesses = votes / weight[:, None]
        doubt = np.hypot(*(guesses - guesses.round()).T) + 0.3 * nearest
        index = int(np.argmin(np.where(waiting, doubt, np.inf)))
        guess = guesses[index]
    return Lattice(points, places, steps, staggered), float(np.median(misfits[misfits > 0])) if misfits.any() else 0


def free_place(guess: np.ndarray, taken: set[tuple[int, int]]) -> tuple[int, int]:
    """The nearest place to a fractional one that is not taken."""
    near = AROUND + guess.round().astype(int)
    for row, column in near[np.argsort(np.hypot(*(near - guess).T), kind="stable")].tolist():
        if (row, column) not in taken:
            return row, column
    return round(guess[0]), max(column for _, column in taken) + 1


def main_block(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last (row, column) of an array, without the few marker cores that lie apart from it."""
    for axis in (0, 1, 0):
        for sign in (1, -1):
            lines = np.unique(sign * places[:, axis])
            for last in lines[:-1][np.diff(lines) > 1]:
                apart = sign * places[:, axis] <= last
                width = np.ptp(places[:, 1 - axis]) + 1
                if apart.sum() <= min(MOST_MARKERS, len(places) / 5) and len(set(places[apart, 1 - axis])) <= width / 2:
                    places = places[~apart]
    return places.min(axis=0), places.max(axis=0)


def _weights(offsets: np.ndarray) -> np.ndarray:
    return np.asarray(1 / ((offsets**2).sum(axis=1) + 0.1) ** 2)


def _nearest_offsets(points: np.ndarray) -> np.ndarray:
    """From each point to its twelve nearest, nearest first, as x + iy."""
    spots = (points[:, 1] + 1j * points[:, 0]).astype(np.complex64)
    offsets = spots - spots[:, None]
    return np.take_along_axis(offsets, np.argsort(np.abs(offsets), axis=1)[:, 1:13], axis=1)


def _as_steps(down: complex, across: complex) -> np.ndarray:
    return np.array([[down.imag, down.real], [across.imag, across.real]], float)


def _steps(offsets: np.ndarray) -> np.ndarray:
    """The usual offset to the next core down and the next across. Rows are within 45° of level."""
    close = offsets[np.abs(offsets) < 1.25 * np.median(np.abs(offsets[:, 0]))]
    level = np.exp(1j * np.angle(((close / np.abs(close)) ** 4).sum()) / 4)
    down = _step(offsets, level * 1j)
    across = _step(offsets, level)
    return _as_steps(down or across * 1j or level * 1j, across or down / 1j or level)


def _staggered_steps(offsets: np.ndarray) -> tuple[np.ndarray, int] | None:
    """The steps and the shifted axis, if the cores of each line lie between those of the next, as bricks do."""
    if len(offsets) < FEWEST_STAGGERED:
        return None
    close = offsets[np.abs(offsets) < 1.25 * np.median(np.abs(offsets[:, 0]))]
    for axis, direction in ((1, 1 + 0j), (0, 1j)):
        ahead = close[np.abs(np.angle(close / direction)) < np.radians(15)]
        if len(ahead) < len(offsets) / 2:
            continue
        along = complex(np.median(ahead.real), np.median(ahead.imag))
        turned = offsets / along
        beside = turned[(np.abs(turned.imag) > 0.5) & (np.abs(turned.imag) < 1.4) & (np.abs(turned.real) < 0.8)]
        if len(beside) > len(offsets) and np.mean(np.abs(np.abs(beside.real) - 0.5) < 0.17) > 0.85:
            aside = along * float(np.median(np.abs(beside.imag)))
            return (_as_steps(aside * 1j, along / 2) if axis else _as_steps(along / 2, aside / 1j)), axis
    return None


def _step(offsets: np.ndarray, direction: complex) -> complex:
    """The commonest offset to the nearest neighbour in about this direction, or 0 if hardly any core has one."""
    both = np.concatenate([offsets, -offsets])
    ahead = np.abs(np.angle(both / direction)) < np.radians(28)
    first = both[np.arange(len(both)), ahead.argmax(axis=1)][ahead.any(axis=1)]
    if len(first) < len(both) / 5:
        return 0
    first = first[np.abs(first) < 1.4 * np.quantile(np.abs(first), 0.3)]
    return complex(np.median(first.real), np.median(first.imag))
