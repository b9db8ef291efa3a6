"""Levels as dask arrays."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Task

from .level import TILE, Level, Window


class LevelArray(da.Array):
    """A dask array whose rectangular slices cost the same on any size of slide.

    Slicing a plain dask array builds a task for every chunk of the slide and then discards most. Here a slice is a
    new array over just that window. A task's key names its level and pixels, so napari's cache serves later views.
    """

    __slots__ = ("level", "window")
    level: Level
    window: Window

    @classmethod
    def over(cls, level: Level, window: Window | None = None) -> "LevelArray":
        window = window or level.whole
        tasks = _Tasks(level, window)
        chunks = (*(tuple(np.diff(edges).tolist()) for edges in tasks.edges), *((n,) for n in level.bands))
        array = cls(tasks, tasks.name, chunks, meta=np.empty((0,) * len(chunks), level.dtype))
        array.level = level
        array.window = window
        return array

    def __getitem__(self, index: Any) -> da.Array:
        parts = index if isinstance(index, tuple) else (index,)
        plain = len(parts) <= self.ndim and all(isinstance(part, slice) and part.step in (None, 1) for part in parts)
        if plain and self.untouched:
            parts += (slice(None),) * (self.ndim - len(parts))
            rows, columns, *bands = (range(size)[part] for size, part in zip(self.shape, parts, strict=True))
            if rows and columns and tuple(map(len, bands)) == self.level.bands:
                top, left = self.window[:2]
                window = Window(top + rows.start, left + columns.start, top + rows.stop, left + columns.stop)
                return self if window == self.window else self.over(self.level, window)
        return super().__getitem__(index)

    @property
    def untouched(self) -> bool:
        """False once dask has changed this array in place, as ``array[:5] = 0`` does."""
        return hasattr(self, "level") and self.name == _name(self.level, self.window)


def _name(level: Level, window: Window) -> str:
    return f"isostain-{level.token}-{'_'.join(map(str, window))}"


class _Tasks(Mapping[tuple, Task]):
    """The graph of a window. Tasks are made when dask asks for them."""

    def __init__(self, level: Level, window: Window) -> None:
        self.level = level
        self.name = _name(level, window)
        side = level.aligned(TILE)
        self.edges = [
            [start, *range((start // side + 1) * side, stop, side), stop]
            for start, stop in ((window.top, window.bottom), (window.left, window.right))
        ]

    def __len__(self) -> int:
        return (len(self.edges[0]) - 1) * (len(self.edges[1]) - 1)

    def __iter__(self) -> Iterator[tuple]:
        tail = (0,) * len(self.level.bands)
        for row, _ in enumerate(pairwise(self.edges[0])):
            for column, _ in enumerate(pairwise(self.edges[1])):
                yield (self.name, row, column, *tail)

    def __getitem__(self, key: tuple) -> Task:
        if not (isinstance(key, tuple) and key[0] == self.name):
            raise KeyError(key)
        (top, bottom), (left, right) = (edges[i : i + 2] for edges, i in zip(self.edges, key[1:3], strict=True))
        return Task(key, _read, self.level, top, left, bottom, right)


def _read(level: Level, *edges: int) -> np.ndarray:
    return level.read(Window(*edges))
