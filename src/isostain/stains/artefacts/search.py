"""The search for artefacts in one section of a scan."""

import math
from dataclasses import dataclass
from typing import NamedTuple, get_args

import cv2
import numpy as np
import shapely

from ...slides.level import Window, block_means, cells_of
from ...slides.raster import outline_of, union_of
from ...slides.runner import run_tiles
from ...slides.slide import Slide
from ..overview import COSTLIEST_OVERVIEW
from .bands import find_bands
from .binned import Binned
from .films import find_films
from .speck_search import SpeckSearch
from .specks import rate_squares
from .squares import SIDE, ArtefactKind, Squares, grown, joined, shrunk, summed_up

KINDS: tuple[ArtefactKind, ...] = get_args(ArtefactKind)
USUAL_MPP = 0.5  # taken where a slide states none
SEARCH_MPP = 1.9  # the nearest power of two times the slide's own is used
# Squares.
HALO = 64
CHUNK = 128  # read at once
POOL = 4  # the map of tissue is this much coarser
NEARBY = 64


class SearchedSection(NamedTuple):
    """What was found in a window of squares. Outlines are in level-0 pixels."""

    window: Window
    areas: dict[ArtefactKind, shapely.Geometry]
    over_tissue: shapely.Geometry  # the part of them that hides tissue
    tissue: np.ndarray  # for each block of POOL × POOL squares, how many show tissue and no wide artefact


@dataclass(frozen=True, eq=False)
class ArtefactSearch:
    """Reads a scan at about 2 µm per pixel, and at about 0.5 where a speck may lie."""

    coarse: Binned
    fine: Binned
    shape: tuple[int, int]  # of level 0

    @classmethod
    def of(cls, slide: Slide) -> "ArtefactSearch":
        downsample = 2 ** max(0, round(math.log2(SEARCH_MPP / (slide.mpp or USUAL_MPP))))
        return cls(Binned.of(slide, downsample), Binned.of(slide, max(1, downsample / SIDE)), slide.shape)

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

    def section(self, window: Window, on_threads: bool = False) -> SearchedSection:
        """Search a window of squares, seeing as much around it as is needed to know a stroke or a fold."""
        seen = window.grown(HALO if self.is_cheap or max(window.shape) > HALO else 0).overlap(self.whole)
        squares, likely = self._read(seen, on_threads)
        masks = find_films(squares)
        covered = np.logical_or.reduce([np.zeros(seen.shape, bool), *masks.values()])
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
        specks = list(SpeckSearch(self.fine, self.scale, squares.white).outlines((likely * ~covered)[own], window))
        if specks:
            areas["speck"] = union_of(specks)
            hiding = union_of([hiding, areas["speck"]])
        pooled = np.rint(block_means(tissue[own].astype(np.float32), POOL) * POOL**2).astype(np.uint8)
        return SearchedSection(window, areas, hiding, pooled)

    def _outline(self, mask: np.ndarray, window: Window) -> shapely.Geometry:
        if not mask.any():
            return shapely.Polygon()
        outline = shapely.transform(outline_of(mask), lambda xy: np.add(xy, (window.left, window.top)))
        return shapely.transform(outline, lambda xy: np.minimum(xy * self.scale[::-1], self.shape[::-1]))

    def _read(self, window: Window, on_threads: bool) -> tuple[Squares, np.ndarray]:
        """The squares of a window, and how much each seems to hold a speck."""
        mean, lightest = np.empty((2, *window.shape, 3), np.uint8)
        texture = np.empty(window.shape, np.uint8)
        likely = np.empty(window.shape, np.float32)
        chunks = [chunk.overlap(window) for *_, chunk in window.tiles(CHUNK, CHUNK)]
        parts = run_tiles(self._read_chunk, chunks, len(chunks)) if on_threads else map(self._read_chunk, chunks)
        images: list[np.ndarray] = [mean, lightest, texture, likely]
        for chunk, part in zip(chunks, parts, strict=True):
            for image, values in zip(images, part, strict=True):
                image[chunk.within(window)] = values
        return Squares(mean, lightest, texture), likely

    def _read_chunk(self, chunk: Window) -> tuple[np.ndarray, ...]:
        pixels = self.coarse.read(Window(*(SIDE * edge for edge in chunk)))
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        likely = np.zeros(chunk.shape, np.float32)
        if self.fine.scale[1] < self.coarse.scale[1]:  # a coarser scan cannot show what a speck is
            rate_squares(pixels, grey, likely)
        return *summed_up(pixels, grey), likely


def _hidden_tissue(squares: Squares, covered: np.ndarray, unscanned: np.ndarray | None) -> np.ndarray:
    """The covered squares that hide tissue: its grain shows through, or it lies on both sides of them."""
    if unscanned is not None:
        covered = covered & ~unscanned
    if not covered.any():
        return covered
    clean = cv2.blur((squares.cellular & ~grown(covered)).view(np.uint8) * np.uint8(100), (7, 7)) > 40
    near = grown(clean, NEARBY)
    between = cv2.erode(near.view(np.uint8), np.ones((2 * NEARBY - 3,) * 2, np.uint8)).view(bool)
    between &= _spanned(clean)
    grainy = covered & near & (cv2.blur(squares.grain, (7, 7)) > 0.035)
    return np.asarray((covered & between) | joined(grainy, grown(clean, 2)))


def _spanned(mask: np.ndarray) -> np.ndarray:
    """The convex hull of a mask, less the rim that the grain of tissue lends to the glass."""
    hull = np.zeros(mask.shape, np.uint8)
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if outlines:
        cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(outlines)), 1)
    return shrunk(hull.view(bool))
