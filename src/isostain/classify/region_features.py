"""What the region classifier sees: fine detail pooled into cells, and the wide context of each cell."""

from collections.abc import Iterable

import cv2
import numpy as np
import shapely

from ..base.errors import IsostainError
from ..base.values import digest
from ..learning.features import PER_SCALE, feature_maps, halo_of, halved, read_mirrored, smooth
from ..slides.level import Level, TiledLevel, Window, block_means, cells_of
from ..slides.raster import bounds_of, rasterise
from ..slides.scaled import at_resolution, known_mpp
from ..slides.slide import Slide
from ..stains.dyes import TEXTBOOK, Stains, darkness, hue, norm
from ..stains.glass import ASSUMED
from ..stains.overview import FAINTEST
from ..stains.profile import Profile
from ..stains.tissue import RegionPart, TissueTile, UsableTissue

CELL = 8  # pixels
CONTEXT = (0.7, 1.8, 5, 12)  # σ in cells
SHAPES = (1, 2.5)
HALO = halo_of(CONTEXT)
FEATURES = 10 * len(CONTEXT) + 2 * PER_SCALE * len(SHAPES)
WIDE = slice(20, 40)  # the features from the two widest contexts
TOLERANCE = 0.1  # of a region model's pixel size
COARSEST = 1.3  # times a model's pixel size
EOSIN_HUE = -8  # degrees; the pinkest tenth of H&E lies below it, and that of H-DAB above


def pixels_of(cells: Window) -> Window:
    return Window(*(CELL * edge for edge in cells))


def model_level(slide: Slide, mpp: float, job: str, tolerance: float) -> Level:
    """The slide at a model's pixel size. Detail that was never scanned cannot be made up."""
    if (own := known_mpp(slide, job)) > mpp * COARSEST:
        raise IsostainError(
            f"The model works at {mpp:.3g} µm per pixel, and {slide.name} has only {own:.3g}. "
            "Use a finer scan, or teach a model on scans like this one."
        )
    return at_resolution(slide, mpp, tolerance)


def white_of(survey: UsableTissue) -> np.ndarray:
    """The glass of the profile that a slide was normalised to, or else its own."""
    if "profile" in survey.slide.notes:
        return Profile.from_dict(survey.slide.notes["profile"]).white
    return survey.overview.white if survey.overview else np.full(3, float(ASSUMED))


def stains_of(survey: UsableTissue) -> Stains | None:
    """Which stains a slide was normalised as, or else which its colour shows. None if that cannot be told."""
    if "profile" in survey.slide.notes:
        return "H-DAB" if Profile.from_dict(survey.slide.notes["profile"]).stain_set.has_chromogen else "H&E"
    if not survey.overview or not survey.overview.tissue.any():
        return None
    tissue = survey.overview.pixels[survey.overview.tissue][::7]
    green = float(np.quantile(hue(darkness(tissue, survey.overview.white))[1], 0.1))
    return None if abs(green - EOSIN_HUE) < 1.5 else "H&E" if green < EOSIN_HUE else "H-DAB"


def check_stains(taught: Stains | None, survey: UsableTissue) -> None:
    if taught and (seen := stains_of(survey)) not in (None, taught):
        raise IsostainError(
            f"This model was taught on {taught} slides, and {survey.slide.name} looks like {seen}. "
            f"Teach one on {seen} slides."
        )


def shared_stains(surveys: Iterable[UsableTissue]) -> Stains | None:
    """The stains of the slides that a model is taught on."""
    kinds = {stains for each in surveys if (stains := stains_of(each))}
    if len(kinds) > 1:
        raise IsostainError("The examples mix H&E and H-DAB slides. Teach one model for each stain.")
    return kinds.pop() if kinds else None


def tissue_cells(strength: np.ndarray) -> np.ndarray:
    """Which cells, by the norm of their SDA, are tissue or next to it."""
    return np.asarray(smooth(strength, 0.7) > FAINTEST)


class DetailLevel(TiledLevel):
    """For each cell: its darkness, and for each stain its amount, its grain, its blobs and how they line up."""

    tile = (32, 32)
    bands = (11,)
    dtype = np.dtype(np.float32)

    def __init__(self, source: Level, white: np.ndarray, stains: Stains) -> None:
        self.source = source
        self.white = white
        self.unmixing = np.linalg.inv(TEXTBOOK[stains]).T[:2]
        self.shape = cells_of(source.whole, CELL).shape
        self.token = digest(source.token, white.tolist(), stains)

    def read_tile(self, row: int, column: int) -> np.ndarray:
        dark = darkness(read_mirrored(self.source, pixels_of(self.tile_window(row, column).grown(2))), self.white)
        found = [norm(block_means(dark, CELL))]
        for amount in cv2.split(cv2.transform(dark, self.unmixing)):
            half = halved(amount)
            blobs = smooth(half, 0.8) - smooth(half, 2)
            y, x = (cv2.Sobel(half, -1, *order, scale=1 / 8) for order in ((0, 1), (1, 0)))
            mean, blob, lump, yy, xx, xy = (
                block_means(each, CELL // 2)
                for each in (half, blobs * blobs, blobs * blobs * blobs, y * y, x * x, x * y)
            )
            grain = block_means(np.abs(cv2.Laplacian(amount, -1)), CELL)
            yy, xx, xy = (cv2.blur(each, (3, 3)) for each in (yy, xx, xy))
            lined_up = np.sqrt((yy - xx) ** 2 + 4 * xy * xy) / (yy + xx + 1e-5)
            found += [mean, grain, np.sqrt(blob), np.cbrt(lump), lined_up]
        return np.stack(found, axis=-1)[2:-2, 2:-2]


def cell_features(detail: Level, cells: Window) -> tuple[np.ndarray, np.ndarray]:
    """The features (y, x, n) of a window of cells, and which of them are tissue. Any tiling gives the same."""
    outer = cells.grown(HALO)
    inner = cells.within(outer)
    strength, *channels = cv2.split(read_mirrored(detail, outer))
    tissue = tissue_cells(strength)
    weight = tissue.astype(np.float32)
    maps = []
    for sigma in CONTEXT:  # glass is left out, or the rim of a section would look like paler tissue
        share = smooth(weight, sigma)[inner] + 1e-3
        maps += [smooth(each * weight, sigma)[inner] / share for each in channels]
    maps += [each[inner] for each in feature_maps([channels[0], channels[5]], SHAPES)]
    return np.stack(maps, axis=-1), tissue[inner]


def cells_reached(tile: TissueTile) -> Window:
    """The cells of a tile that its regions reach, so that a small region costs little."""
    cells = cells_of(tile.window, CELL)
    if any(part.geometry is None for part in tile.parts):
        return cells
    reach = shapely.GeometryCollection([part.geometry for part in tile.parts])
    if reach.is_empty:
        return Window(0, 0, 0, 0)
    return cells.overlap(cells_of(bounds_of(shapely.transform(reach, lambda xy: xy / tile.downsample[::-1])), CELL))


def part_cells(tile: TissueTile, part: RegionPart, cells: Window) -> np.ndarray:
    """Which of a tile's cells belong to a region."""
    if part.geometry is None:
        return np.ones(cells.shape, bool)
    return rasterise(part.geometry, cells, (CELL * tile.downsample[0], CELL * tile.downsample[1]))
