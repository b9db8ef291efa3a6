"""How two scans of one slide differ in colour and in blur (Ogura et al., 2020)."""

import math
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import pandas as pd
import shapely

from ..base.errors import IsostainError
from ..slides.level import Window
from ..slides.raster import bounds_of, box_of
from ..slides.regions import Regions
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from ..stains.dyes import darkness, norm
from ..stains.overview import FAINTEST, Overview, overview_of
from ..stains.places import thinned
from ..stains.tissue import UsableTissue
from .alignment import align, placing, warped
from .blur import DEFAULT, Focus, measure_focus
from .maps import COARSEST

CHANNELS = ("red", "green", "blue")
CROP = 256
CROPS = 200


@dataclass(frozen=True, eq=False)
class ScanComparison:
    """Two scans of a slide, over the tissue that both show.

    Attributes
    ----------
    table : DataFrame
        One row: first, second, l1_red, l1_green, l1_blue (0 for equal histograms, 2 for disjoint ones), blur_first,
        blur_second, and a note.
    affine : (3, 3) array
        From (y, x) in the second scan's level-0 pixels to the first's, both counted from the top left corner.
    histograms : (2, 3, 256) array
        Of each scan and channel, summing to one.
    focus : pair of Focus
        None for a scan that is too coarse or of unknown pixel size.
    map : (y, x) float32 array
        The mean absolute difference of red, green and blue, in grey levels, NaN off the tissue. `origin` and `scale`
        place it in the first scan's level-0 pixels.

    Examples
    --------
    >>> comparison = iso.compare_scans("Ki67/case-02_a.ome.tif", "Ki67/case-02_a.ome.tif")
    >>> comparison.histograms.shape
    (2, 3, 256)
    """

    table: pd.DataFrame
    slides: tuple[Slide, Slide]
    affine: np.ndarray
    histograms: np.ndarray
    focus: tuple[Focus | None, Focus | None]
    map: np.ndarray
    origin: tuple[float, float]
    scale: tuple[float, float]

    @property
    def blur_map(self) -> np.ndarray | None:
        """The second scan's blur less the first's, on the grid of ``focus[0].map``."""
        first, second = self.focus
        if first is None or second is None:
            return None
        back = np.linalg.inv(self.affine @ placing(second.origin, second.scale)) @ placing(first.origin, first.scale)
        moved = warped(second.map, back, first.map.shape, smooth=False)
        return np.where(moved > 0, moved - first.map, np.nan)


def compare_scans(
    one: Source,
    other: Source,
    mpp: float | tuple[float | None, float | None] | None = None,
    *,
    method: str = DEFAULT.method,
    quick: bool = DEFAULT.quick,
) -> ScanComparison:
    """Line up two scans of one slide, and compare their colours and their blur.

    Parameters
    ----------
    one, other : source
        The two scans. Each is a path, a Slide, a napari Image layer or an RGB array.
    mpp : float or pair, optional
        µm per pixel of both, or of each. Where only one is known, the alignment gives the other.
    method : {"edge", "wavelet"}
        The index of blur, as for `measure_focus`.
    quick : bool
        Sample the tissue, and do not measure all of it.

    Returns
    -------
    ScanComparison
        The differences in colour and blur, and where they lie.

    References
    ----------
    Ogura et al., "Impact of blurs on machine-learning aided digital pathology image analysis", 2020.

    Examples
    --------
    >>> first = np.asarray(iso.open_slide("Ki67/case-02_a.ome.tif").levels[0])
    >>> darker = (first * 0.9).astype(np.uint8)
    >>> bool(iso.compare_scans(first, darker, mpp=0.5).table.l1_red[0] > 0)
    True
    """
    sizes = mpp if isinstance(mpp, tuple | list) else (mpp, mpp)
    first = as_slide(one, sizes[0])
    second = as_slide(other, sizes[1])
    views = overview_of(first), overview_of(second)
    affine = align(first, second, views)
    scale = math.sqrt(np.linalg.det(affine))
    first = first.replace(mpp=first.mpp or (second.mpp and second.mpp / scale))
    second = second.replace(mpp=second.mpp or (first.mpp and first.mpp * scale))
    shared = _whole(first) & _moved(_whole(second), affine)
    histograms = _histograms(first, second, affine, shared, views[0].white)
    focus = []
    notes = []
    for slide, area in (first, shared), (second, _moved(shared, np.linalg.inv(affine))):
        fine = slide.mpp is not None and slide.mpp <= COARSEST
        focus.append(measure_focus(slide, Regions(within=area), method=method, quick=quick) if fine else None)
        if not fine:
            notes.append(f"no blur for {slide.name}: it needs a known pixel size of up to {COARSEST} µm")
    distances = np.abs(histograms[0] - histograms[1]).sum(axis=1)
    row = {
        "first": first.name,
        "second": second.name,
        **{f"l1_{name}": each for name, each in zip(CHANNELS, distances, strict=True)},
        "blur_first": focus[0].blur if focus[0] else math.nan,
        "blur_second": focus[1].blur if focus[1] else math.nan,
        "note": "; ".join(notes),
    }
    place = _difference(views, affine), views[0].origin, views[0].downsample
    return ScanComparison(pd.DataFrame([row]), (first, second), affine, histograms, (focus[0], focus[1]), *place)


def _whole(slide: Slide) -> shapely.Geometry:
    return box_of(slide.pyramid[0].whole)


def _moved(area: shapely.Geometry, affine: np.ndarray) -> shapely.Geometry:
    return shapely.transform(area, lambda xy: (xy[:, ::-1] @ affine[:2, :2].T + affine[:2, 2])[:, ::-1])


def _histograms(
    first: Slide, second: Slide, affine: np.ndarray, shared: shapely.Geometry, white: np.ndarray
) -> np.ndarray:
    """Both come from the same spots of tissue, or the choice of spots would outweigh a rescan's change of colour."""
    tiles = UsableTissue(first, Regions(within=shared)).tiles(first.pyramid[0], CROP)
    windows = [tiles[index].window for index in thinned(np.arange(len(tiles)), CROPS)]
    count = partial(_count, first, second, np.linalg.inv(affine), white)
    counts = np.sum([np.zeros((2, 3, 256)), *run_tiles(count, windows, len(windows), "Comparing colours")], axis=0)
    if not counts.any():
        raise IsostainError(f"{first.name} and {second.name} share no tissue. Choose two scans of the same slide.")
    return np.asarray(counts / counts.sum(axis=2, keepdims=True))


def _count(first: Slide, second: Slide, back: np.ndarray, white: np.ndarray, window: Window) -> np.ndarray:
    theirs = bounds_of(_moved(box_of(window), back)).overlap(second.pyramid[0].whole)
    if 0 in theirs.shape:
        return np.zeros((2, 3, 256))
    back = np.linalg.inv(placing(theirs[:2], (1, 1))) @ back @ placing(window[:2], (1, 1))
    pixels = first.pyramid[0].read(window)
    moved = warped(second.pyramid[0].read(theirs), back, window.shape, smooth=False)  # interpolating would mix colours
    tissue = (cv2.blur(norm(darkness(pixels, white)), (9, 9)) > 2 * FAINTEST) & moved.any(axis=2) & pixels.any(axis=2)
    return np.array([[np.bincount(each, minlength=256) for each in image[tissue].T] for image in (pixels, moved)])


def _difference(views: tuple[Overview, Overview], affine: np.ndarray) -> np.ndarray:
    ours, theirs = (placing(view.origin, view.downsample) for view in views)
    back = np.linalg.inv(affine @ theirs) @ ours
    # Both are smoothed to the same detail, so that a slight misalignment does not show as a difference.
    ratio = math.sqrt(np.linalg.det(back))
    sigmas = 1.5 * max(1, 1 / ratio), 1.5 * max(1, ratio)
    one, other = (
        cv2.GaussianBlur(view.pixels.astype(np.float32), (0, 0), sigma)
        for view, sigma in zip(views, sigmas, strict=True)
    )
    seen = warped(np.ones(other.shape[:2], np.float32), back, one.shape, smooth=True) > 0.999
    tissue = views[0].tissue | warped(views[1].tissue.view(np.uint8), back, one.shape, smooth=False).view(bool)
    apart = np.abs(one - warped(other, back, one.shape, smooth=True)).mean(axis=2)
    return np.where(seen & tissue, apart, np.nan)
