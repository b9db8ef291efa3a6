"""Classifying the tissue of a slide into regions."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..base.values import digest
from ..learning.cell_network import CellNetwork, is_cell_network
from ..learning.colours import class_colours
from ..slides.geojson import feature
from ..slides.level import Level, Window, around
from ..slides.raster import outline_of
from ..slides.region_sources import RegionsLike, as_regions
from ..slides.regions import Region, Regions
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from ..stains.tissue import TissueTile, UsableTissue
from .region_features import CELL, cells_reached, check_stains, part_cells, white_of
from .region_model import RegionModel, tumour_model
from .region_network import Network


@dataclass(frozen=True, eq=False)
class RegionMap:
    """The class of each part of a slide's tissue. As regions, it has one for each class.

    Attributes
    ----------
    table : DataFrame
        region (the class), area_mm2, and percent of the classified tissue.
    map : (y, x) uint8 array
        0 for glass or outside the regions, then the `classes` from 1. `origin` is its top left corner and `scale` a
        cell's size, both (y, x) in level-0 pixels.

    Examples
    --------
    >>> found = iso.find_regions("Ki67/case-02_a.ome.tif")
    >>> list(found.table.columns)
    ['region', 'area_mm2', 'percent']
    """

    slide: Slide
    classes: tuple[str, ...]
    map: np.ndarray
    origin: tuple[float, float]
    scale: tuple[float, float]
    _outlined: dict[str, Region] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        cells = np.array([np.count_nonzero(self.map == label + 1) for label in range(len(self.classes))])
        area = cells * self.scale[0] * self.scale[1] * (self.slide.mpp or np.nan) ** 2 / 1e6
        return pd.DataFrame(
            {"region": self.classes, "area_mm2": area, "percent": 100 * cells / (cells.sum() or np.nan)}
        )

    @property
    def colours(self) -> dict[str, tuple[int, int, int]]:
        """An RGB colour for each class."""
        return class_colours(self.classes)

    @cached_property
    def regions(self) -> Regions:
        """One region for each class."""
        return self.select(*self.classes)

    def _region(self, name: str) -> Region:
        if name not in self._outlined:
            area = outline_of(self.map == self.classes.index(name) + 1, self.origin, self.scale)
            area = shapely.transform(area, lambda xy: np.minimum(xy, self.slide.shape[::-1]))  # the last cells overhang
            self._outlined[name] = Region(name=name, geometry=area)
        return self._outlined[name]

    def check_fits(self, slide: Slide) -> None:
        """Refuse a slide of another size than the one that was classified."""
        if slide.shape != self.slide.shape:
            raise IsostainError(f"These regions were found on {self.slide.name}, not {slide.name}. Find its own.")

    def select(self, *classes: str) -> Regions:
        """The regions of some classes: ``combine_regions(slide, grid, within=found.select("tumour"))``."""
        wanted = {name.casefold() for name in classes}
        if not wanted or wanted - {name.casefold() for name in self.classes}:
            raise IsostainError(f"Choose one or more of the model's classes: {', '.join(self.classes)}.")
        return Regions(items=tuple(self._region(name) for name in self.classes if name.casefold() in wanted))

    @cached_property
    def pyramid(self) -> tuple[Level, ...]:
        """The map at the size of each of the slide's levels, for a lazy Labels layer."""
        token = digest(self.map.tobytes(), self.origin, self.scale)
        return tuple(_ClassLevel(self, level, token) for level in self.slide.pyramid)

    def features(self) -> Iterable[dict[str, object]]:
        """QuPath annotations, for `write_geojson`."""
        for region, area in zip(self.regions.items, self.table.area_mm2, strict=True):
            if not region.geometry.is_empty:
                kind = region.name, self.colours[region.name]
                yield feature(region.geometry, region.name, classification=kind, values={"area_mm2": area})


class _ClassLevel(Level):
    dtype = np.dtype(np.uint8)
    bands = ()

    def __init__(self, found: RegionMap, like: Level, token: str) -> None:
        self.map = found.map
        self.origin = found.origin
        self.scale = found.scale
        self.shape = like.shape
        self.downsample = found.slide.downsample(like)
        self.token = digest(token, like.shape)

    def read(self, window: Window) -> np.ndarray:
        y, x = (
            (((np.arange(part.start, part.stop) + 0.5) * by - start) // size).astype(int)
            for part, by, start, size in zip(window.slices, self.downsample, self.origin, self.scale, strict=True)
        )
        inside = ((y >= 0) & (y < self.map.shape[0]))[:, None] & (x >= 0) & (x < self.map.shape[1])
        return np.asarray(self.map.take(y, axis=0, mode="clip").take(x, axis=1, mode="clip") * inside)


def as_region_model(model: RegionModel | Network | PathLike | None) -> RegionModel | Network:
    """A taught model or a network, or the file of either. None, or a cell network, stands for `tumour_model`."""
    if model is None:
        return tumour_model()
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx":
        network = CellNetwork.open(model) if is_cell_network(Path(model).expanduser()) else None
        return tumour_model(network) if network else Network.open(model)
    return model if isinstance(model, Network) else RegionModel.given(model)


def find_regions(
    source: Source,
    model: RegionModel | Network | PathLike | None = None,
    regions: RegionsLike | None = None,
    mpp: float | None = None,
) -> RegionMap:
    """Classify a slide's tissue, in cells of 8 × 8 of the model's pixels (8 µm for a taught model).

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
    model : RegionModel, Network or path, optional
        From `train_regions`, or an ONNX file. The slide is resampled to its pixel size. By default `tumour_model`,
        which parts tumour from stroma with no teaching.
    regions : regions, optional
        Where to classify, such as the view for a preview; all the tissue by default.
    mpp : float, optional
        µm per pixel, where the source does not state it.

    Returns
    -------
    RegionMap
        The class of each part of the tissue, and a table of each class's area in mm².

    Examples
    --------
    >>> found = iso.find_regions("Ki67/case-02_a.ome.tif")
    >>> tumour = iso.combine_regions("Ki67/case-02_a.ome.tif", within=found.select("tumour"))
    >>> scores = iso.score_area("Ki67/case-02_a.ome.tif", tumour)
    """
    slide = as_slide(source, mpp)
    model = as_region_model(model)
    level = model.level_of(slide)
    tissue = UsableTissue(slide, as_regions(regions, slide))
    check_stains(model.stains, tissue)
    tiles = [tile for tile in tissue.tiles(level, model.side) if 0 not in cells_reached(tile).shape]
    places = [cells_reached(tile) for tile in tiles]
    grid = around(places)
    classes = np.zeros(grid.shape, np.uint8)
    work = partial(_classify, model, level, white_of(tissue))
    for place, found in zip(places, run_tiles(work, tiles, len(tiles), f"Regions of {slide.name}"), strict=True):
        classes[place.within(grid)] = found
    down, across = (CELL * by for by in slide.downsample(level))
    return RegionMap(slide, model.classes, classes, (grid.top * down, grid.left * across), (down, across))


def _classify(model: RegionModel | Network, level: Level, white: np.ndarray, tile: TissueTile) -> np.ndarray:
    cells = cells_reached(tile)
    inside = np.zeros(cells.shape, bool)
    for part in tile.parts:
        inside |= part_cells(tile, part, cells)
    return np.asarray(model.classify(level, white, cells) * inside)
