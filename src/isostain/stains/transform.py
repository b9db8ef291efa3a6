"""A transform: a frozen function of one pixel that takes one batch's colours to another's."""

import threading
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..base.values import Saved
from ..slides.level import Level, MappedLevel, Window
from ..slides.runner import run_tiles
from ..slides.slide import Slide
from ..slides.sources import NapariLayer, PixelArray, Source, as_slide, is_array, is_lazy
from .curves import DARKEST, Curve, Fit
from .dyes import darkness_table
from .in_kind import in_kind
from .lighting import evenly_lit, own_glass
from .profile import Profile

if TYPE_CHECKING:
    import pandas as pd

BAND = 1 << 20  # pixels of an array that one thread maps at a time
_building = threading.Lock()


class Transform(Saved):
    """Separates a pixel with the source's profile, bends each amount by its curve, and mixes it with the target's.

    Attributes
    ----------
    source, target : Profile
        The colours of the batch, and those that it is given.
    fit : str
        The intensity fit that was used; "none" if only colours are matched.
    curves : (Curve or None, Curve or None)
        One for each stain; None leaves its amounts as they are.
    notes : tuple of str
        What a reader of the numbers should know.
    controls : bool
        Whether the two profiles come from sections of one block.

    Examples
    --------
    >>> transform = iso.match(iso.fit_profile("control B.ome.tif"), iso.fit_profile("control A.ome.tif"))
    >>> iso.Transform.load(transform.save("b to a.json")) == transform
    True
    """

    kind = "transform"

    source: Profile
    target: Profile
    fit: Fit = "none"
    controls: bool = False
    curves: tuple[Curve | None, Curve | None] = (None, None)
    notes: tuple[str, ...] = ()

    @overload
    def apply(self, source: PathLike | Slide | NapariLayer) -> Slide: ...
    @overload
    def apply(self, source: np.ndarray) -> np.ndarray: ...
    @overload
    def apply(self, source: PixelArray) -> PixelArray: ...
    def apply(self, source: Source) -> Slide | PixelArray:
        """Normalise an image.

        Returns
        -------
        uint8 RGB
            A NumPy array for a NumPy array, a dask array for a dask array, and otherwise a lazy `Slide` that carries
            the target's profile.

        Notes
        -----
        A slide is taken under its own glass, with uneven light divided out. An array may be any tile of a slide, so
        it is mapped colour by colour under the glass of the source's profile.
        """
        rgb8 = getattr(source, "dtype", None) == np.uint8 and getattr(source, "shape", ())[2:] == (3,)
        if rgb8 and isinstance(source, np.ndarray):
            return self._apply_array(source)
        if rgb8 and is_lazy(source):
            return source.rechunk({2: -1}).map_blocks(
                self.pixels, meta=source._meta, name=f"normalised-{self.token}-{source.name}"
            )
        slide = as_slide(source)
        notes = {"transform": self.to_dict(), "profile": self.target.to_dict(), "qupath": self.target.to_qupath()}
        if "transform" in slide.notes:
            self._refuse_second_time(transform_of(slide), slide.name)
            notes["earlier"] = [*slide.notes.get("earlier", ()), slide.notes["transform"]]
        even = slide if is_array(source) else evenly_lit(slide)
        if "light" in even.notes:
            notes["light"] = even.notes["light"]
        white = self.source.white if is_array(source) else own_glass(slide, self.source.white)
        if white is not self.source.white:
            notes["glass"] = white.tolist()
        own = self.replace(source=self.source.replace(white=white))
        pyramid = tuple(_NormalisedLevel(level, own) for level in even.pyramid)
        return in_kind(
            source, slide.replace(pyramid=pyramid, name=f"{slide.name} normalised", notes=notes, origin=(slide, self))
        )

    @property
    def inverse(self) -> "Transform":
        """The transform that takes the target's colours back to the source's."""
        curves = [curve.inverse if curve else None for curve in self.curves]
        return self.replace(source=self.target, target=self.source, curves=curves)

    def _refuse_second_time(self, earlier: "Transform", name: str) -> None:
        """A transform for the colours that a slide was scanned in would correct it twice."""
        scanned = _apart(self.source, earlier.source)
        now = _apart(self.source, earlier.target)
        if (scanned == 0 and (now > 0 or any(earlier.curves))) or (now > 1 and scanned < now / 2):
            raise IsostainError(
                f"{name} is normalised already, and this transform is for its batch as scanned. "
                "Use it as it is, or normalise the original scan."
            )

    def pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Normalise uint8 RGB values shaped (n, 3) or (y, x, 3), on this thread."""
        image = pixels[None] if pixels.ndim == 2 else pixels
        return self._fill(np.empty((*image.shape[:2], 3), np.uint8), [(..., image)]).reshape(pixels.shape)

    def _fill(self, out: np.ndarray, parts: Iterable[tuple[Any, np.ndarray]]) -> np.ndarray:
        with _building:
            fill = _kernel_for(self)
        return fill(out, parts)

    def _apply_array(self, image: np.ndarray) -> np.ndarray:
        if image.size <= 6 * BAND:
            return self.pixels(image)
        out = np.empty(image.shape, np.uint8)
        rows = max(1, BAND // image.shape[1])
        bands = [slice(top, top + rows) for top in range(0, len(image), rows)]
        for _ in run_tiles(lambda band: self._fill(out, [(band, image[band])]), bands, len(bands)):
            pass
        return out

    @property
    def table(self) -> "pd.DataFrame":
        """What becomes of a few amounts of each stain."""
        import pandas as pd

        before = np.array([0.1, 0.2, 0.4, 0.6, 1.0])
        after = [curve(before) if curve else before for curve in self.curves]
        return pd.DataFrame({"amount": before, **dict(zip(self.source.names, after, strict=True))})

    @property
    def summary(self) -> str:
        """What the transform does, in a sentence."""
        fitted = [name for name, curve in zip(self.source.names, self.curves, strict=True) if curve]
        if not fitted:
            return "Glass and stain colours are matched; the amounts of stain are left as they are."
        return (
            f"Glass and stain colours are matched, and the strength of {' and '.join(fitted)} is fitted ({self.fit})."
        )

    def __repr__(self) -> str:
        return f"<Transform {self.source.stains}: {self.summary}>"

    __str__ = __repr__


def transform_of(source: Source) -> Transform:
    """The transform that made a normalised slide, layer or export.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.

    Returns
    -------
    Transform
        With the profiles of the source's batch and of the target.

    Examples
    --------
    >>> transform = iso.match(iso.fit_profile("control B.ome.tif"), iso.fit_profile("control A.ome.tif"))
    >>> iso.transform_of(transform.apply("control B.ome.tif")) == transform
    True
    """
    slide = as_slide(source)
    if "transform" not in slide.notes:
        raise IsostainError(f"{slide.name} was not normalised by isostain, so it carries no transform.")
    return Transform.from_dict(slide.notes["transform"], f"The transform in {slide.name}")


def as_scanned(slide: Slide) -> tuple[Slide, Transform | None]:
    """A slide in the colours that it was scanned in, and the first transform that it went through, if any.

    An export no longer has its scan, so its transforms are undone.
    """
    if slide.origin:
        scan, earlier = as_scanned(slide.origin[0])
        return scan.replace(name=slide.name), earlier or slide.origin[1]
    transform = None
    if "transform" in slide.notes:
        for saved in reversed([*slide.notes.get("earlier", ()), slide.notes["transform"]]):
            transform = Transform.from_dict(saved, f"The transform in {slide.name}")
            inverse = transform.inverse
            slide = slide.replace(pyramid=tuple(_NormalisedLevel(level, inverse) for level in slide.pyramid))
    return slide, transform


def _apart(one: Profile, other: Profile) -> float:
    """How far two profiles' colours differ, where 1 is beyond what measuring one slide twice gives."""
    return max(np.abs(one.white - other.white).max() / 4, np.abs(one.vectors - other.vectors)[:2].max() / 0.05)


class _NormalisedLevel(MappedLevel):
    """Maps each decoded tile straight to its place, which saves a pass over the pixels."""

    def __init__(self, source: Level, transform: Transform) -> None:
        super().__init__(source, transform.pixels, transform.token)
        self.transform = transform

    def read(self, window: Window) -> np.ndarray:
        return self.transform._fill(np.empty((*window.shape, 3), np.uint8), self.source.parts(window))


@lru_cache(maxsize=4)  # each holds up to 64 MB
def _kernel_for(transform: Transform) -> Callable[..., np.ndarray]:
    from .kernel import STEPS, PixelTables, map_parts

    source = transform.source
    target = transform.target
    grid = np.arange(DARKEST * STEPS) / STEPS
    amounts = np.ascontiguousarray(darkness_table(source.white).T[:, :, None] * source.unmixing[:, None, :])
    gains = np.array([curve(grid) - grid if curve else 0 * grid for curve in transform.curves])
    memo = np.zeros(1 << 24, np.uint32)
    return partial(map_parts, PixelTables(amounts, gains, target.vectors * -np.log(10), target.white.copy(), memo))
