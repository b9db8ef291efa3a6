"""The wavelet features of a slide's regions, with or without their nuclei."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely

from ..learning.features import read_mirrored, smooth
from ..learning.wavelets import REACH, features_of, frame_sums
from ..slides.level import Level, Window, grid_edges
from ..slides.raster import bounds_of, box_of, rasterise
from ..slides.regions import Region
from ..slides.runner import run_tiles
from ..stains.places import thinned
from ..stains.tissue import UsableTissue
from .region_features import model_level

SIDE = 512
MOST_TILES = 64
THUMBNAIL = 64
FEWEST_PIXELS = 1024
NUCLEUS = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # wider than a fibre, narrower than a nucleus
DARKER = 0.75  # a nucleus passes less than this share of the red light that its surroundings pass


@dataclass(frozen=True, eq=False)
class TextureSample:
    """One image or region. With a `problem`, its features mean nothing."""

    image: str
    region: Region
    features: np.ndarray
    thumbnail: np.ndarray
    problem: str = ""


def samples_of(tissue: UsableTissue, mpp: float | None, mask_nuclei: bool) -> list[TextureSample]:
    """A sample for each region, at `mpp` µm per pixel, or as the pixels are. Large regions are read in part."""
    slide = tissue.slide
    level = model_level(slide, mpp, "This texture model", 0.05) if mpp else slide.pyramid[0]
    downsample = slide.downsample(level)
    samples = []
    for region in tissue.regions.rows(slide):
        area = shapely.transform(region.geometry, lambda xy: xy / downsample[::-1])
        windows = [] if region.problem or area.is_empty else _windows(tissue, level, area)
        sums = list(run_tiles(partial(_sums, level, area, mask_nuclei), windows, len(windows)))
        total = np.sum(sums, axis=0) if sums else np.zeros((1, 2))
        if total[0, 0] < FEWEST_PIXELS:
            problem = region.problem or f"too small to show a texture ({total[0, 0]:.0f} px)"
            samples.append(
                TextureSample(slide.name, region, np.empty(0), np.zeros((THUMBNAIL, THUMBNAIL, 3), np.uint8), problem)
            )
            continue
        features = features_of(total)[0]
        full = max(each[0, 0] for each in sums) / 2
        unlike = [np.linalg.norm(features_of(each)[0] - features) if each[0, 0] > full else np.inf for each in sums]
        typical = windows[int(np.argmin(np.array(unlike)))]
        y = (typical.top + typical.bottom) // 2
        x = (typical.left + typical.right) // 2
        picture = read_mirrored(level, Window(y, x, y, x).grown(THUMBNAIL))
        picture = cv2.resize(picture, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
        blank = features[1:7].max() < -4
        samples.append(TextureSample(slide.name, region, features, picture, "blank, with no texture" if blank else ""))
    return samples


def nucleus_mask(pixels: np.ndarray) -> np.ndarray:
    """Compact objects that are much darker in red than the rest of an image, with their rims."""
    red = cv2.morphologyEx(cv2.medianBlur(np.ascontiguousarray(pixels[..., 0]), 3), cv2.MORPH_CLOSE, NUCLEUS)
    split, _ = cv2.threshold(red, 0, 255, cv2.THRESH_OTSU)
    rest = red[red > split]
    dark = (red <= split) & (red < DARKER * np.median(rest)) if rest.size else np.zeros(red.shape, bool)
    return np.asarray(cv2.dilate(dark.view(np.uint8), NUCLEUS) > 0)


def _windows(tissue: UsableTissue, level: Level, area: shapely.Geometry) -> list[Window]:
    """A smear's pale background can pass for glass, so glass is skipped only where there is too much to read."""
    reach = bounds_of(area).overlap(level.whole)
    windows = [each.overlap(reach) for *_, each in reach.tiles(SIDE, SIDE) if area.intersects(box_of(each))]
    if len(windows) > MOST_TILES and tissue.overview and tissue.glass:
        edges = grid_edges(level.shape, SIDE, tissue.slide.downsample(level))
        share = tissue.overview.share_in(tissue.overview.tissue, *edges)
        shares = np.array([share[each.top // SIDE, each.left // SIDE] for each in windows])
        windows = [each for each, its in zip(windows, shares, strict=True) if its > shares.max() / 2]
    return [windows[index] for index in thinned(np.arange(len(windows)), MOST_TILES)]


def _sums(level: Level, area: shapely.Geometry, mask_nuclei: bool, window: Window) -> np.ndarray:
    outer = window.grown(REACH)
    pixels = read_mirrored(level, outer)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    used = np.zeros(outer.shape, bool)
    used[window.within(outer)] = rasterise(area, window)
    if mask_nuclei:  # filled with their surroundings, or their edges would ring in the background's bands
        clear = ~nucleus_mask(pixels)
        weight = clear.astype(np.float32)
        fill = (smooth(grey * weight, 3) + 1e-3 * grey[clear].sum() / max(1, clear.sum())) / (smooth(weight, 3) + 1e-3)
        grey = np.where(clear, grey, fill)
        used = used & clear
    return frame_sums(grey, used.view(np.uint8), 1)
