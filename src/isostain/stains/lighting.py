"""A slide's own light: uneven light is divided out, and its glass is measured."""

from typing import NamedTuple

import cv2
import numpy as np

from ..base.blas import one_blas_thread
from ..base.caches import RecentValues
from ..base.errors import IsostainError, Refusal
from ..base.values import digest
from ..slides.level import Level, MappedLevel, Window, block_means
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from .dyes import hue
from .glass import THIRDS, find_glass
from .light_field import field_from_blank, field_from_glass, smooth_places
from .overview import has_overview, overview_of

PICTURE = 400  # pixels across, at most, of the picture in which light is measured
FINEST = 4  # level-0 pixels in one of its pixels, at least, so that noise does not pass for texture
PATCHES = 12  # each way, on a slide that has no overview
PATCH = 128
LEAST_GLASS = 0.02  # of the picture
SAME_GLASS = 2  # grey levels; two measurements of one glass differ by less


class Lighting(NamedTuple):
    """`gains` (y, x, 3) make the light even, and are None if it is. `glass` is None unless bare glass is in view."""

    gains: np.ndarray | None
    glass: np.ndarray | None


_lightings: RecentValues[Lighting] = RecentValues(64)


def evenly_lit(slide: Slide) -> Slide:
    """The slide with uneven light divided out; the same slide if its light is even, or cannot be told."""
    gains = lighting_of(slide).gains
    return slide if gains is None else _with_gains(slide, gains, "glass")


def lit_as_blank(slide: Slide, blank: Source) -> Slide:
    """The slide divided by an image of an empty field."""
    empty = as_slide(blank)
    if "light" in slide.notes:
        raise IsostainError(f"The light of {slide.name} is corrected already. Use the original image.")
    if abs(empty.shape[0] * slide.shape[1] / (empty.shape[1] * slide.shape[0]) - 1) > 0.01:
        raise IsostainError(
            f"The blank field {empty.name} has another shape than {slide.name}. Take both with the same settings."
        )
    return _with_gains(slide, _gains(field_from_blank(_picture(empty), empty.name)), "blank field")


def own_glass(slide: Slide, expected: np.ndarray) -> np.ndarray:
    """The slide's glass once its light is even. It is `expected` itself if they agree, or if it shows no glass."""
    glass = lighting_of(slide).glass
    if glass is None or np.abs(glass - expected).max() < SAME_GLASS or is_stain_tint(glass, expected):
        return expected
    return glass.round(2)


def is_stain_tint(glass: np.ndarray, expected: np.ndarray) -> bool:
    """Whether what seems to be glass is the expected glass under an even blue or brown. A dimmer scan is grey."""
    dark = np.log10(expected / glass)
    brown, green = hue(dark)
    return bool(dark.min() > -0.002 and abs(green) < 18 and (brown < 9 or 28 < brown < 45))


def lighting_of(slide: Slide) -> Lighting:
    corrected = "light" in slide.notes
    return _lightings.get((slide.token, corrected), lambda: _measure(slide, corrected))


@one_blas_thread()
def _measure(slide: Slide, corrected: bool) -> Lighting:
    picture = _picture(slide)
    field = None if corrected else field_from_glass(picture)
    if field is None:
        return Lighting(None, _bare_glass(picture))
    gains = _gains(field)
    picture = np.minimum(picture * cv2.resize(gains, picture.shape[1::-1], interpolation=cv2.INTER_LINEAR), 255)
    return Lighting(gains, _bare_glass(picture))


def _gains(field: np.ndarray) -> np.ndarray:
    """What brings every place to the light of the brightest, short of burning it out."""
    colours = field.reshape(-1, 3)
    brightest = colours[np.argmax(colours @ THIRDS)]
    return np.asarray(brightest * min(1, 250 / brightest.max()) / field, np.float32)


def _picture(slide: Slide) -> np.ndarray:
    """A small float picture of the whole slide; or of evenly spread patches, where that would cost too much."""
    if has_overview(slide):
        overview = overview_of(slide)
        factor = max(np.ceil(max(overview.pixels.shape) / PICTURE), np.ceil(FINEST / min(overview.downsample)))
        return block_means(overview.pixels.astype(np.float32), int(factor))
    level = slide.pyramid[0]
    height, width = (min(PATCH, size) for size in level.shape)
    tops = ((np.arange(PATCHES) + 0.5) * (level.shape[0] - height) / PATCHES).astype(int).tolist()
    lefts = ((np.arange(PATCHES) + 0.5) * (level.shape[1] - width) / PATCHES).astype(int).tolist()
    windows = [Window(top, left, top + height, left + width) for top in tops for left in lefts]
    patches = [block_means(each.astype(np.float32), FINEST) for each in run_tiles(level.read, windows, len(windows))]
    return np.vstack([np.hstack(patches[start : start + PATCHES]) for start in range(0, len(patches), PATCHES)])


def _bare_glass(picture: np.ndarray) -> np.ndarray | None:
    """The glass, if a wide area shows it. The palest gaps in tissue are too weak a sign to overrule a batch's glass."""
    step = 1 + picture[..., 0].size // 40_000
    colours = picture.reshape(-1, 3)[::step]
    smooth = smooth_places(picture).ravel()[::step]
    with Refusal():
        glass = find_glass(colours, smooth, "")
        bare = smooth & (np.abs(colours - glass.white) @ THIRDS < 2.5)
        if not glass.seen or bare.mean() < LEAST_GLASS:
            return None
        if glass.white.min() > 254:  # white fill has a sharp edge, where burnt-out glass fades into the tissue
            rest = colours[:, 1][colours[:, 1] < 254]
            return glass.white if rest.size and np.mean(rest > 245) > 0.05 else None
        return glass.white
    return None


def _with_gains(slide: Slide, gains: np.ndarray, measured_on: str) -> Slide:
    name = digest("even light", gains.tobytes())
    note = {"measured_on": measured_on, "darkest": round(float(gains[..., 1].min() / gains[..., 1].max()), 3)}
    pyramid = tuple(_EvenLevel(level, gains, name) for level in slide.pyramid)
    return slide.replace(pyramid=pyramid, notes={**slide.notes, "light": note})


class _EvenLevel(MappedLevel):
    """Multiplies each pixel by a gain that depends on its place in the level, and not on the window."""

    def __init__(self, source: Level, gains: np.ndarray, name: str) -> None:
        super().__init__(source, np.asarray, name)
        self.gains = gains

    def read(self, window: Window) -> np.ndarray:
        from .light_kernel import multiply

        pixels = np.ascontiguousarray(self.source.read(window))
        return multiply(pixels, self.gains, window.top, window.left, *self.shape)
