"""Blur over a slide's tissue as a grid of cells, measured in full or from samples."""

import math
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely

from ..base.errors import IsostainError
from ..slides.level import Level, Window, around, block_means, cells_of, grid_edges
from ..slides.raster import bounds_of, outline_of, rasterise
from ..slides.runner import run_tiles
from ..slides.scaled import at_resolution, known_mpp
from ..slides.slide import Slide
from ..stains.glass import ASSUMED, BLACK
from ..stains.overview import FAINTEST
from ..stains.tissue import TissueTile, UsableTissue
from .edges import CELL, edge_widths, wavelet_indices

MPP = 0.5
COARSEST = 0.55
SAMPLE = 2 * CELL
GREY = np.array([0.299, 0.587, 0.114])
FAINTEST_TEXTURE = 2.5  # grey levels
LEAST_TISSUE = 0.25  # of a cell


@dataclass(frozen=True, eq=False)
class CellMap:
    """Values on a grid, NaN where there is none. `window` is their place in the grid; `scale` is a cell's size."""

    values: np.ndarray
    window: Window
    scale: tuple[float, float]

    @property
    def origin(self) -> tuple[float, float]:
        return self.window.top * self.scale[0], self.window.left * self.scale[1]

    def inside(self, geometry: shapely.Geometry) -> np.ndarray:
        """The values whose cells have their centre in an area. An area too small for that gets the cell it lies in."""
        if geometry.is_empty:
            return np.empty(0, np.float32)
        cells = shapely.transform(geometry, lambda xy: xy / self.scale[::-1])
        part = bounds_of(cells).overlap(self.window)
        if 0 in part.shape:
            return np.empty(0, np.float32)
        mask = rasterise(cells, part)
        if not mask.any():
            mask = rasterise(cells.representative_point().buffer(0.5, cap_style="square"), part)
        values = self.values[part.within(self.window)][mask]
        return np.asarray(values[~np.isnan(values)])

    def outline(self, mask: np.ndarray) -> shapely.Geometry:
        """The area of some cells, in level-0 pixels."""
        return outline_of(mask, self.origin, self.scale)

    def smoothed(self, side: int) -> "CellMap":
        """Each value as the median of those in the square around it."""
        squares = np.lib.stride_tricks.sliding_window_view(
            np.pad(self.values, side // 2, constant_values=np.nan), (side, side)
        )
        values = self.values.copy()
        for row, near in zip(values, squares, strict=True):
            known = ~np.isnan(row)
            ranked = np.sort(near[known].reshape(-1, side * side))  # NaN sorts last
            row[known] = ranked[np.arange(len(ranked)), (np.isfinite(ranked).sum(axis=1) - 1) // 2]
        return CellMap(values, self.window, self.scale)


def focus_level(slide: Slide) -> Level:
    """The slide at about 0.5 µm/px. Pixels near that size are used as they are, since interpolation blurs."""
    if (mpp := known_mpp(slide, "Measuring focus")) > COARSEST * 1.001:
        raise IsostainError(
            f"{slide.name} has {mpp:.3g} µm per pixel, too coarse to judge focus. "
            f"Use a scan at 20× or more (up to {COARSEST} µm per pixel), or correct mpp."
        )
    return at_resolution(slide, MPP, 0.12)


def full_maps(usable: UsableTissue, wavelet: bool) -> list[CellMap]:
    """The edge width in µm of every cell of tissue, and the wavelet index if that is wanted."""
    level = focus_level(usable.slide)
    side = math.lcm(level.aligned(512), CELL)
    tiles = usable.tiles(level, side if side <= 1024 else 1024)
    windows = [tile.window for tile in tiles]
    return _measure(usable, level, tiles, windows, CELL, wavelet)


def sampled_maps(usable: UsableTissue, wavelet: bool, count: int) -> list[CellMap]:
    """The same from about `count` small squares, each of which stands for a larger cell."""
    level = focus_level(usable.slide)
    overview = usable.overview
    area = usable.regions.area(usable.slide).area
    if overview and usable.glass:
        area = min(area, overview.tissue.sum() * math.prod(overview.downsample))
    side = SAMPLE * math.ceil(math.sqrt(max(area, 1) / math.prod(usable.slide.downsample(level)) / count) / SAMPLE)
    while len(tiles := usable.tiles(level, side)) > 2 * count:  # scattered tissue touches many cells
        side += SAMPLE * math.ceil(side / SAMPLE / 3)
    edges = grid_edges(level.shape, SAMPLE, usable.slide.downsample(level))
    tissue = overview.share_in(overview.tissue, *edges) if overview else None
    return _measure(usable, level, tiles, [_sample_of(usable, tile, tissue) for tile in tiles], side, wavelet)


def _sample_of(usable: UsableTissue, tile: TissueTile, tissue: np.ndarray | None) -> Window:
    """The square of a tile that lies in a region, has the most tissue, and is nearest the middle."""
    squares = cells_of(tile.window, SAMPLE)
    y, x = (np.linspace(-1, 1, size) for size in squares.shape)
    merit = (0 if tissue is None else tissue[squares.slices]) - 0.01 * np.hypot(y[:, None], x)
    if all(part.geometry is not None for part in tile.parts):
        scale = SAMPLE * tile.downsample[0], SAMPLE * tile.downsample[1]
        merit += 2 * np.any([rasterise(usable.rows[part.row].geometry, squares, scale) for part in tile.parts], axis=0)
    row, column = divmod(int(merit.argmax()), merit.shape[1])
    top = (squares.top + row) * SAMPLE
    left = (squares.left + column) * SAMPLE
    return Window(top, left, top + SAMPLE, left + SAMPLE).overlap(tile.window)


def _measure(
    usable: UsableTissue, level: Level, tiles: list[TissueTile], windows: list[Window], cell: int, wavelet: bool
) -> list[CellMap]:
    slide = usable.slide
    (down, across) = usable.slide.downsample(level)
    places = [cells_of(tile.window, cell) for tile in tiles]
    grid = around(places)
    maps = np.full((2 if wavelet else 1, *grid.shape), np.nan, np.float32)
    glass = float(usable.glass.white @ GREY) if usable.glass else ASSUMED
    work = partial(_cells, level, glass * 10 ** (-FAINTEST / 3**0.5), wavelet, cell > CELL)
    for place, found in zip(places, run_tiles(work, windows, len(windows), f"Focus of {slide.name}"), strict=True):
        maps[:, *place.within(grid)] = found
    if cell == CELL:  # a sample stands for far more than it shows
        maps[:, _under_wide_artefacts(usable, grid, (down * cell, across * cell))] = np.nan
    maps[0] *= across * known_mpp(slide, "Measuring focus")
    return [CellMap(values, grid, (down * cell, across * cell)) for values in maps]


def _under_wide_artefacts(usable: UsableTissue, grid: Window, scale: tuple[float, float]) -> np.ndarray:
    """The cells that ink, dirt or a fold reaches into. These lie out of the plane of focus, and are never scored."""
    quarters = Window(*(2 * edge for edge in grid))
    covered = np.zeros(quarters.shape, np.float32)
    for kind, area in usable.artefacts.areas.items():
        if kind != "speck":
            covered += rasterise(area, quarters, (scale[0] / 2, scale[1] / 2))
    return np.asarray(block_means(covered, 2) > 0)


def _tissue_blocks(grey: np.ndarray, palest: float) -> np.ndarray:
    """Which blocks of 4 × 4 pixels are darker than the glass, or than their neighbours by more than noise.

    In a field with no glass, the palest stroma is taken for it, and only its texture shows that it is tissue.
    """
    blocks = block_means(block_means(grey, 2), 2)
    noise = cv2.mean(cv2.absdiff(grey[::8, 1:], grey[::8, :-1]).clip(0, 12))[0] if grey.shape[1] > 1 else 0
    dips = cv2.dilate(blocks, np.ones((5, 5), np.uint8)) - blocks
    return np.asarray(((blocks < palest) | (dips > max(FAINTEST_TEXTURE, 1.2 * noise))) & (blocks > BLACK))


def _cells(level: Level, palest: float, wavelet: bool, as_one: bool, window: Window) -> np.ndarray:
    grey = cv2.cvtColor(level.read(window), cv2.COLOR_RGB2GRAY)
    share = block_means(_tissue_blocks(grey, palest).astype(np.float32), CELL // 4)
    found = np.array([edge_widths(grey), wavelet_indices(grey)] if wavelet else [edge_widths(grey)])
    judged = (share >= LEAST_TISSUE) & ~np.isnan(found[0])
    if as_one and judged.any():
        return np.asarray(np.median(found[:, judged], axis=1)[:, None, None])
    found = np.where(judged, found, np.nan)
    return found[:, :1, :1] if as_one else found
