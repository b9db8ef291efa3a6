"""A slide's own light: uneven light is divided out, and its glass is measured."""

from typing import Literal, NamedTuple, overload

import cv2
import numpy as np

from ..base.blas import one_blas_thread
from ..base.caches import RecentValues
from ..base.errors import IsostainError, Refusal
from ..base.files import PathLike
from ..base.values import digest
from ..slides.level import Level, MappedLevel, Window, block_means
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from ..slides.sources import NapariLayer, PixelArray, Source, as_slide
from .dyes import hue
from .glass import THIRDS, find_glass, palest_gaps
from .in_kind import in_kind
from .light_field import field_from_blank, field_from_glass, smooth_places
from .overview import has_overview, overview_of

PICTURE = 400  # pixels across, at most, of the picture in which light is measured
FINEST = 4  # level-0 pixels in one of its pixels, at least, so that noise does not pass for texture
PATCHES = 12  # each way, on a slide that has no overview
PATCH = 128
LEAST_GLASS = 0.02  # of the picture
WIDE = np.ones((9, 9), np.uint8)  # pixels of the picture
SAME_GLASS = 2  # grey levels; two measurements of one glass differ by less
EXPOSURE = 0.03  # SDA, or 7 % of the light
LARGEST_FIELD = 6000  # pixels across; the picture of a larger slide is too coarse to show gaps

GlassSign = Literal["wide areas", "narrow areas", "gaps"]


class Lighting(NamedTuple):
    """How a slide was lit.

    Attributes
    ----------
    gains : (y, x, 3) array or None
        What makes the light even; None if it is.
    glass : (3,) array or None
        The RGB of the glass under even light; None if nothing shows it.
    seen_in : {"wide areas", "narrow areas", "gaps"}
        Where it shows: as bare glass, wider than the gaps between cells or not; or only as the palest gaps in tissue.
    """

    gains: np.ndarray | None
    glass: np.ndarray | None = None
    seen_in: GlassSign = "gaps"

    @property
    def has_bare_glass(self) -> bool:
        return self.glass is not None and self.seen_in != "gaps"

    def overrules(self, expected: np.ndarray) -> bool:
        """Whether the slide's own glass is to be believed over its batch's.

        Narrow areas that are bluer or browner than expected are more likely pale tissue. Gaps vary by a few percent
        from field to field, so they count only if they are clearly lighter or dimmer in all channels alike.
        """
        if self.glass is None:
            return False
        dark = np.log10(expected / self.glass)
        if self.seen_in == "gaps":
            return bool(abs(dark.mean()) > EXPOSURE and np.ptp(dark) < abs(dark.mean()) / 2)
        brown, green = hue(dark)
        stained = dark.min() > -0.002 and abs(green) < 18 and (brown < 9 or 28 < brown < 45)
        return self.seen_in == "wide areas" or not stained


_lightings: RecentValues[Lighting] = RecentValues(64)


@overload
def even_light(source: PathLike | Slide | NapariLayer, blank: Source | None = None) -> Slide: ...
@overload
def even_light(source: np.ndarray, blank: Source | None = None) -> np.ndarray: ...
@overload
def even_light(source: PixelArray, blank: Source | None = None) -> PixelArray: ...
def even_light(source: Source, blank: Source | None = None) -> Slide | PixelArray:
    """Divide uneven light out of an image.

    Scores and normalised slides do this by themselves wherever glass surrounds the tissue. A camera field that is full
    of tissue needs `blank`.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
    blank : source, optional
        An image of bare glass, taken with the same camera, objective and lamp setting.

    Returns
    -------
    uint8 RGB
        A NumPy array for a NumPy array, a dask array for a dask array, and otherwise a lazy `Slide`. Without `blank`,
        an evenly lit image is unchanged.

    Examples
    --------
    >>> pixels = np.asarray(iso.open_slide("Ki67/case-02_a.ome.tif").levels[0])
    >>> shading = np.linspace(0.8, 1, pixels.shape[1])[:, None]
    >>> field = (pixels * shading).astype(np.uint8)
    >>> blank = (np.full(pixels.shape, 240) * shading).astype(np.uint8)
    >>> even = iso.even_light(field, blank)
    """
    slide = as_slide(source)
    even = evenly_lit(slide) if blank is None else lit_as_blank(slide, blank)
    return in_kind(source, even if even is slide else even.replace(name=f"{slide.name} evenly lit"))


def evenly_lit(slide: Slide) -> Slide:
    """The slide with uneven light divided out; the same slide if its light is even, or cannot be told."""
    gains = lighting_of(slide).gains
    return slide if gains is None else _with_gains(slide, gains, "glass")


def lit_as_blank(slide: Slide, blank: Source) -> Slide:
    """The slide divided by an image of an empty field."""
    if sources := tuple(level.source for level in slide.pyramid if isinstance(level, _EvenLevel)):
        notes = {key: note for key, note in slide.notes.items() if key != "light"}
        slide = slide.replace(pyramid=sources, notes=notes)  # the blank field takes the place of that correction
    empty = as_slide(blank)
    if "light" in slide.notes or "transform" in slide.notes:
        raise IsostainError(f"{slide.name} is corrected already, so no blank field suits it. Use the original image.")
    if abs(empty.shape[0] * slide.shape[1] / (empty.shape[1] * slide.shape[0]) - 1) > 0.01:
        raise IsostainError(
            f"The blank field {empty.name} has another shape than {slide.name}. Take both with the same settings."
        )
    return _with_gains(slide, _gains(field_from_blank(_picture(empty), empty.name)), "blank field")


def own_glass(slide: Slide, expected: np.ndarray) -> np.ndarray:
    """The slide's glass once its light is even. It is `expected` itself if they agree, or if it shows no glass."""
    lighting = lighting_of(slide)
    if lighting.glass is None or not lighting.overrules(expected):
        return expected
    return expected if np.abs(lighting.glass - expected).max() < SAME_GLASS else lighting.glass.round(2)


def lighting_of(slide: Slide) -> Lighting:
    corrected = "light" in slide.notes
    return _lightings.get((slide.token, corrected), lambda: _measure(slide, corrected))


@one_blas_thread()
def _measure(slide: Slide, corrected: bool) -> Lighting:
    picture = _picture(slide)
    field = None if corrected else field_from_glass(picture)
    if field is None:
        return Lighting(None, *_glass_in(picture, max(slide.shape) <= LARGEST_FIELD))
    gains = _gains(field)
    picture = np.minimum(picture * cv2.resize(gains, picture.shape[1::-1], interpolation=cv2.INTER_LINEAR), 255)
    return Lighting(gains, *_glass_in(picture, max(slide.shape) <= LARGEST_FIELD))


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


def _glass_in(picture: np.ndarray, shows_gaps: bool) -> tuple[np.ndarray | None, GlassSign]:
    step = 1 + picture[..., 0].size // 40_000
    colours = picture.reshape(-1, 3)[::step]
    smooth = smooth_places(picture)
    with Refusal():
        white, seen = find_glass(colours, smooth.ravel()[::step], "")
        bare = smooth & (cv2.inRange(picture, white - 3, white + 3) > 0)
        rest = colours[:, 1][colours[:, 1] < 254]
        fill = white.min() > 254 and np.sum(rest > 245) <= 0.05 * rest.size  # burnt-out glass fades into the tissue
        if seen and not fill and bare.mean() >= LEAST_GLASS:
            is_wide = cv2.erode(bare.view(np.uint8), WIDE).mean() >= LEAST_GLASS
            return white, "wide areas" if is_wide else "narrow areas"
        if not fill and shows_gaps:
            return white if seen else palest_gaps(colours), "gaps"
    return None, "gaps"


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
