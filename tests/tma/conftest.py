"""Drawn arrays, and grids made without an image."""

import cv2
import numpy as np
import pytest
from synthetic import paint

from isostain.tma.grid import Core, Grid


@pytest.fixture
def draw():
    def draw(shape=(6, 8), gaps=(), extra=(), radius=18, pitch=50, angle=0, shear=0, jitter=3, dark=0.15, seed=0):
        """An image, and the (y, x) of the core at each (row, column). `extra` places may be fractional."""
        rng, turn = np.random.default_rng(seed), np.radians(angle)
        places = [place for place in np.ndindex(shape) if place not in gaps] + list(extra)
        matrix = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]) @ [[1, shear], [0, 1]]
        points = np.array(places) * pitch @ matrix + rng.uniform(-jitter, jitter, (len(places), 2))
        points = (points - points.min(axis=0) + 2 * pitch).round().astype(int)
        amount = np.zeros(points.max(axis=0) + 2 * pitch, np.float32)
        for y, x in points.tolist():
            cv2.circle(amount, (x, y), radius, dark * rng.uniform(0.6, 1.6), -1)
        amount *= rng.uniform(0.5, 1.5, amount.shape)
        return paint(np.dstack([amount, amount / 3]), seed=seed), dict(zip(places, points, strict=True))

    return draw


@pytest.fixture
def make_grid():
    def make_grid(shape=(3, 4), missing=(), jitter=0, seed=0):
        """Cores of radius 40, 100 px apart, the first at (100, 100)."""
        off = np.random.default_rng(seed).uniform(-jitter, jitter, (*shape, 2)) + 100
        cores = []
        for n, (row, column) in enumerate(np.ndindex(shape)):
            y, x = off[row, column] + (100 * row, 100 * column)
            cores.append(Core(id=n, row=row, column=column, y=y, x=x, radius=40, missing=(row, column) in missing))
        return Grid(cores=cores)

    return make_grid
