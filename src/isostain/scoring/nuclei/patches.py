"""The pieces that a slide is cut into for finding nuclei: windows with a halo, at a detector's pixel size."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from ...base.errors import IsostainError
from ...learning.features import read_mirrored
from ...learning.network_layout import NETWORK_MULTIPLE
from ...slides.level import Level, Window
from ...slides.raster import reach_of
from ...slides.scaled import at_resolution, known_mpp
from ...slides.slide import Slide
from ...stains.dyes import darkness_table
from ...stains.profile import Profile
from . import kernels
from .outlines import Outlines

WORKING_MPP = 0.5
TILE = 1024
HALO = 120  # pixels: the filters' reach, then a rival peak's, then a neighbour's
GRID = NETWORK_MULTIPLE  # patches start on multiples of this, so that halving them agrees everywhere
MOST_ENLARGEMENT = 4
DARK = 0.42  # SDA of the lightest channel, from which a pixel starts to count as black
NEAR_BLACK = 0.55  # and from which it does in full
APART = 3.2  # µm: the least distance between two peaks
RIVALS = 7  # half-size pixels within which a higher peak may absorb a lower one
DIP = 0.95  # it does, unless the way between them dips under this share of the lower


@dataclass(frozen=True, eq=False)
class Patch:
    """A window of a slide with a halo around it. Points are (y, x) in the pixels of `outer`.

    Attributes
    ----------
    window : Window
        The part of `level` that this patch answers for. Neighbouring windows do not overlap.
    profile : Profile
        The slide's glass and stains.
    step : float
        The size of a pixel in µm, as if the nuclei had the typical diameter of 8 µm.
    halo : int
        The least number of pixels that `pixels` has around the window.
    computed : dict
        What one step has worked out and a later one can use, such as a network's maps.

    Examples
    --------
    `find_nuclei` gives each patch to a detector. This one finds nothing, and notes the shapes of the pixels.

    >>> shapes = []
    >>> class Onlooker:
    ...     title = "an onlooker"
    ...     classes = ()
    ...     mpp = 0.5
    ...     halo = 16
    ...
    ...     def detect(self, patch):
    ...         shapes.append(patch.pixels.shape)
    ...         return iso.PatchNuclei(np.empty((0, 2)), np.empty((0, 24)))
    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif", model=Onlooker())
    >>> shapes[0][2]
    3
    """

    level: Level
    window: Window
    profile: Profile
    step: float
    halo: int = HALO
    computed: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def outer(self) -> Window:
        """The window with its halo."""
        top, left, bottom, right = self.window.grown(self.halo)
        return Window(top - top % GRID, left - left % GRID, bottom + -bottom % GRID, right + -right % GRID)

    @cached_property
    def pixels(self) -> np.ndarray:
        """The 8-bit RGB of `outer`. Beyond the slide's edge it is mirrored."""
        return read_mirrored(self.level, self.outer)

    def seen_with(self, profile: Profile) -> "Patch":
        """The same pixels under other stain colours."""
        patch = replace(self, profile=profile)
        vars(patch)["pixels"] = self.pixels
        vars(patch)["computed"] = self.computed
        return patch

    def within(self, window: Window, points: np.ndarray) -> np.ndarray:
        """Which points lie in a window of the level."""
        placed = points + self.outer[:2]
        return np.asarray(((placed >= window[:2]) & (placed < window[2:])).all(axis=1))

    def peaks(self, response: np.ndarray, least: float, apart: float = APART, dip: float = DIP) -> np.ndarray:
        """The peaks of a half-size map. Those of nuclei that the slide's edge cuts are moved onto the slide."""
        return self.on_slide(2 * kernels.peaks(response, least, apart / 2 / self.step, RIVALS, dip))

    def on_slide(self, points: np.ndarray) -> np.ndarray:
        """The points on the slide or just off its edge, with the latter moved onto it."""
        whole = self.level.whole
        points = points[self.within(whole.grown(2), points)]
        return np.asarray(points.clip(np.subtract(0.5, self.outer[:2]), np.subtract(whole[2:], self.outer[:2]) - 0.5))

    def labels(self, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """The outlines painted as 1, 2, 3 and so on."""
        labels = np.zeros(self.outer.shape, np.int32)
        kernels.fill(centres, radii, np.ones(2), np.arange(1, len(centres) + 1, dtype=np.int32), labels)
        return labels

    def measured(self, centres: np.ndarray, radii: np.ndarray, black_is_dab: bool = False) -> np.ndarray:
        """The mean haematoxylin, DAB, red, green and blue inside each outline.

        Dense DAB scatters light and a camera adds flare, so it looks black and unmixes in good part to haematoxylin.
        `black_is_dab` gives that part back to DAB.
        """
        blackness = np.zeros((3, 256), np.float32)
        if black_is_dab:
            blackness[:] = (darkness_table(self.profile.white).T - DARK) / (NEAR_BLACK - DARK)
        table = self.profile.amount_table.astype(np.float32)
        return kernels.means(centres, radii.astype(np.float32, copy=False), self.pixels, table, blackness)


@dataclass(frozen=True, eq=False)
class PatchCutter:
    """Cuts a slide into patches at a detector's pixel size.

    Attributes
    ----------
    downsample : (float, float)
        Level-0 pixels per pixel of `level`, down and across.
    mpp : float
        µm per level-0 pixel.
    step, halo
        Those of each `Patch`.
    """

    level: Level
    downsample: tuple[float, float]
    mpp: float
    profile: Profile
    step: float
    halo: int

    @classmethod
    def of(cls, slide: Slide, profile: Profile, working_mpp: float = WORKING_MPP, halo: int = HALO) -> "PatchCutter":
        """A cutter whose patches have `working_mpp` µm per pixel, within a tenth."""
        mpp = known_mpp(slide, "Finding nuclei")
        if mpp > MOST_ENLARGEMENT * working_mpp:
            raise IsostainError(
                f"At {mpp:.3g} µm per pixel the nuclei of {slide.name} are too small to find. "
                "Use a scan at 10× or more, or correct mpp."
            )
        level = at_resolution(slide, working_mpp, tolerance=0.1)
        downsample = slide.downsample(level)
        return cls(level, downsample, mpp, profile, mpp * float(np.mean(downsample)) * WORKING_MPP / working_mpp, halo)

    @property
    def scale(self) -> float:
        """Level-0 pixels per pixel of a patch."""
        return float(np.mean(self.downsample))

    def patch(self, window: Window) -> Patch:
        return Patch(self.level, window, self.profile, self.step, self.halo)

    def around(self, geometry: shapely.Geometry) -> Window:
        """The window of the level that holds a level-0 geometry."""
        return reach_of(geometry, self.downsample).overlap(self.level.whole)

    def occupied(self, outlines: Outlines, side: int = TILE) -> list[Window]:
        """The tiles that hold the centre of an outline."""
        windows = (each.overlap(self.level.whole) for *_, each in self.level.whole.tiles(side, side))
        return [each for each in windows if len(outlines.inside(*np.multiply(each, self.downsample * 2)))]

    def placed(self, outlines: Outlines, patch: Patch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outlines that belong to a patch's window: their positions, and their centres and rays in its pixels."""
        own = outlines.inside(*np.multiply(patch.window, self.downsample * 2))
        centres = np.rint(outlines.centres[own] / self.downsample * 256) / 256 - patch.outer[:2]
        return own, centres, outlines.radii[own].astype(np.float32) / np.float32(self.scale)


def at_half(half: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The values of a half-size map at points of the patch."""
    return np.asarray(half[tuple((points // 2).astype(int).T)])
