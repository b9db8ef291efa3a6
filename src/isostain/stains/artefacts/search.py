"""The search for artefacts in one section of a scan."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ...slides.level import HalvedLevel, Level, Window, around, block_means, cells_of
from ...slides.raster import outline_of, union_of
from ...slides.runner import run_tiles
from ...slides.slide import Slide
from ..overview import COSTLIEST_OVERVIEW
from .bands import find_bands
from .films import find_films
from .specks import Specks, find_specks, mark_likely
from .squares import SIDE, Squares, grown, summed_up

KINDS = "unscanned", "ink", "dirt", "fold", "speck"
USUAL_MPP = 0.5  # taken where a slide states none
SEARCH_MPP = 1.9  # the nearest power of two times the slide's own is used
# Squares.
HALO = 64
CHUNK = 128  # read at once
POOL = 4  # the map of tissue is this much coarser
SPECK_GROUP = 16  # likely specks in one such block are read together
NEARBY = 64


class Binned(NamedTuple):
    """A stored level, averaged over blocks of pixels."""

    level: Level
    block: int
    scale: tuple[float, float]  # level-0 pixels in one block

    @classmethod
    def of(cls, slide: Slide, downsample: float) -> "Binned":
        """The scan, before any correction of its colours, at about a downsample."""
        level = slide.level_for(downsample * 1.05).as_scanned
        while isinstance(level, HalvedLevel):  # whose large tiles would be made whole
            level = level.source
        down, across = slide.downsample(level)
        block = max(1, round(downsample / across))
        return cls(level, block, (down * block, across * block))

    @property
    def whole(self) -> Window:
        return cells_of(self.level.whole, self.block)

    def read(self, window: Window) -> np.ndarray:
        pixels = self.level.read(Window(*(edge * self.block for edge in window)).overlap(self.level.whole))
        block = self.block
        while block % 2 == 0:  # halving has vector code
            pixels = block_means(pixels, 2)
            block //= 2
        return np.ascontiguousarray(block_means(pixels, block) if block > 1 else pixels)


class Section(NamedTuple):
    """What was found in a window of squares. Outlines are in level-0 pixels."""

    window: Window
    areas: dict[str, shapely.Geometry]
    over_tissue: shapely.Geometry  # the part of them that hides tissue
    tissue: np.ndarray  # for each block of POOL × POOL squares, how many show tissue and no wide artefact


@dataclass(frozen=True, eq=False)
class Search:
    """Reads a scan at about 2 µm per pixel, and at about 0.5 where a speck may lie."""

    coarse: Binned
    fine: Binned

    @classmethod
    def of(cls, slide: Slide) -> "Search":
        downsample = 2 ** max(0, round(math.log2(SEARCH_MPP / (slide.mpp or USUAL_MPP))))
        return cls(Binned.of(slide, downsample), Binned.of(slide, max(1, downsample / SIDE)))

    @property
    def whole(self) -> Window:
        """All the squares of the slide."""
        return cells_of(self.coarse.whole, SIDE)

    @property
    def is_cheap(self) -> bool:
        """Whether reading the whole slide for the search costs little, or little beside reading it to score it."""
        is_reduced = self.coarse.scale[1] / self.coarse.block > 3.5
        return is_reduced or math.prod(self.coarse.level.shape) <= COSTLIEST_OVERVIEW

    @property
    def scale(self) -> tuple[float, float]:
        """Level-0 pixels in a square, down and across."""
        return SIDE * self.coarse.scale[0], SIDE * self.coarse.scale[1]

    def section(self, window: Window, on_threads: bool = False) -> Section:
        """Search a window of squares, seeing as much around it as is needed to know a stroke or a fold."""
        seen = window.grown(HALO if self.is_cheap or max(window.shape) > HALO else 0).overlap(self.whole)
        squares, likely = self._read(seen, on_threads)
        masks: dict[str, np.ndarray] = {**find_films(squares)}
        covered = np.logical_or.reduce([np.zeros_like(likely), *masks.values()])
        for kind, mask in find_bands(squares, covered).items():
            masks[kind] = mask | masks[kind] if kind in masks else mask
            covered |= mask
        own = window.within(seen)
        areas = {}
        claimed = np.zeros(window.shape, bool)
        for kind in KINDS:
            if kind in masks and (mask := masks[kind][own] & ~claimed).any():
                areas[kind] = self._outline(mask, window)
                claimed |= mask
        tissue = squares.visible & ~covered
        hiding = self._outline(_hidden_tissue(squares, covered, masks.get("unscanned"))[own], window)
        specks = list(self._specks((likely & ~covered)[own], window, squares.white))
        if specks:
            areas["speck"] = union_of(specks)
            hiding = union_of([hiding, areas["speck"]])
        pooled = np.rint(block_means(tissue[own].astype(np.float32), POOL) * POOL**2).astype(np.uint8)
        return Section(window, areas, hiding, pooled)

    def _outline(self, mask: np.ndarray, window: Window) -> shapely.Geometry:
        if not mask.any():
            return shapely.Polygon()
        outline = shapely.transform(outline_of(mask), lambda xy: np.add(xy, (window.left, window.top)))
        return shapely.transform(outline, lambda xy: xy * self.scale[::-1])

    def _read(self, window: Window, on_threads: bool) -> tuple[Squares, np.ndarray]:
        """The squares of a window, and which of them may hold a speck."""
        mean, lightest = np.empty((2, *window.shape, 3), np.uint8)
        texture = np.empty(window.shape, np.uint8)
        likely = np.empty(window.shape, bool)
        chunks = [chunk.overlap(window) for *_, chunk in window.tiles(CHUNK, CHUNK)]
        parts = run_tiles(self._read_chunk, chunks, len(chunks)) if on_threads else map(self._read_chunk, chunks)
        for chunk, part in zip(chunks, parts, strict=True):
            for image, values in zip((mean, lightest, texture, likely), part, strict=True):
                image[chunk.within(window)] = values
        return Squares(mean, lightest, texture), likely

    def _read_chunk(self, chunk: Window) -> tuple[np.ndarray, ...]:
        pixels = self.coarse.read(Window(*(SIDE * edge for edge in chunk)))
        likely = np.zeros(chunk.shape, bool)
        if self.fine.scale[1] < self.coarse.scale[1]:  # a coarser scan cannot show what a speck is
            mark_likely(pixels, likely)
        return *summed_up(pixels), likely

    def _specks(self, likely: np.ndarray, window: Window, white: np.ndarray) -> Iterator[shapely.Geometry]:
        """The outlines of the specks. A doubtful one counts where most of those around it are beyond doubt."""
        found = [each for group in self._groups(likely, window) for each in self._look_at(group, white)]
        places = np.array([(crop.top, crop.left) for crop, _ in found]).reshape(-1, 2)
        blocks = (places * self.fine.scale / self.scale - window[:2]).clip(0).astype(int) // NEARBY
        balance = np.zeros((2, *(size // NEARBY + 1 for size in window.shape)), np.float32)
        is_sure = np.array([specks.sure.any() for _, specks in found], int)
        np.add.at(balance, (is_sure, *blocks.T), 1)
        doubtful, sure = (
            cv2.boxFilter(each, -1, (3, 3), None, (-1, -1), False, cv2.BORDER_CONSTANT) for each in balance
        )
        trusted = (sure >= 4) & (sure >= 0.6 * doubtful)
        for (crop, specks), block in zip(found, blocks.tolist(), strict=True):
            mask = specks.likely if trusted[*block] else specks.sure
            yield from _polygons(mask, crop, self.fine.scale)

    def _groups(self, likely: np.ndarray, window: Window) -> list[list[Window]]:
        """A window of the fine pixels around each likely speck, with those that lie together in one list."""
        if not likely.any():
            return []
        down, across = np.divide(self.scale, self.fine.scale)
        groups: dict[tuple[int, int], list[Window]] = {}
        for left, top, width, height, _ in cv2.connectedComponentsWithStats(likely.view(np.uint8))[2][1:].tolist():
            box = Window(top + window.top, left + window.left, top + window.top + height, left + window.left + width)
            wide = box.grown(2)
            crop = Window(*np.rint(np.multiply(wide, (down, across) * 2)).astype(int).tolist())
            place = box.top // SPECK_GROUP, box.left // SPECK_GROUP
            groups.setdefault(place, []).append(crop.overlap(self.fine.whole))
        return list(groups.values())

    def _look_at(self, crops: list[Window], white: np.ndarray) -> Iterator[tuple[Window, Specks]]:
        outer = around(crops)
        pixels = self.fine.read(outer)
        for crop in crops:
            if specks := find_specks(pixels[crop.within(outer)], white):
                yield crop, specks


def _polygons(mask: np.ndarray, crop: Window, scale: tuple[float, float]) -> Iterator[shapely.Geometry]:
    """The patches of a crop's mask as polygons of few corners, since a slide may have a hundred thousand."""
    for outline in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        for corners in (cv2.approxPolyDP(outline, 1.2, closed=True)[:, 0], cv2.convexHull(outline)[:, 0]):
            if len(corners) > 2 and (polygon := _placed(corners, crop, scale)).is_valid:
                yield polygon
                break


def _placed(corners: np.ndarray, crop: Window, scale: tuple[float, float]) -> shapely.Polygon:
    return shapely.Polygon(np.add(corners, (crop.left + 0.5, crop.top + 0.5)) * scale[::-1])


def _hidden_tissue(squares: Squares, covered: np.ndarray, unscanned: np.ndarray | None) -> np.ndarray:
    """The covered squares that hide tissue: its grain shows through, or it lies on both sides of them."""
    if unscanned is not None:
        covered = covered & ~unscanned
    if not covered.any():
        return covered
    clean = cv2.blur((squares.cellular & ~grown(covered, 2)).view(np.uint8) * np.uint8(100), (7, 7)) > 40
    near = grown(clean, NEARBY)
    between = cv2.erode(near.view(np.uint8), np.ones((2 * NEARBY - 3,) * 2, np.uint8)).view(bool)
    between &= _spanned(clean)
    return np.asarray(covered & (between | (near & (cv2.blur(squares.grain, (7, 7)) > 0.035))))


def _spanned(mask: np.ndarray) -> np.ndarray:
    """The convex hull of a mask, with a margin."""
    hull = np.zeros(mask.shape, np.uint8)
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if outlines:
        cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(outlines)), 1)
    return grown(hull.view(bool), 2)
