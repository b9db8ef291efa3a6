"""Staining darkness and stain amounts of whole images."""

from functools import partial
from typing import overload

import cv2
import numpy as np

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..slides.slide import Slide
from ..slides.sources import NapariLayer, PixelArray, Source, as_slide, is_array
from .dyes import darkness
from .fitting import profile_for
from .in_kind import in_kind
from .lighting import evenly_lit
from .profile import Profile
from .sampling import sample_glass


@overload
def sda(source: PathLike | Slide | NapariLayer, profile: Profile | PathLike | None = None) -> Slide: ...
@overload
def sda(source: np.ndarray, profile: Profile | PathLike | None = None) -> np.ndarray: ...
@overload
def sda(source: PixelArray, profile: Profile | PathLike | None = None) -> PixelArray: ...
def sda(source: Source, profile: Profile | PathLike | None = None) -> Slide | PixelArray:
    """Staining darkness, ``-log10(min(I / glass, 1))``, of each RGB channel.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
    profile : Profile or path, optional
        It gives the colour of the glass. By default the source's own glass is used.

    Returns
    -------
    (y, x, 3) float32
        In log10 units. A NumPy array for a NumPy array, a dask array for a dask array, and otherwise a lazy `Slide`.

    References
    ----------
    Van Eycke et al., "Image processing in digital pathology: an opportunity to solve inter-batch variability of
    immunohistochemical staining", Scientific Reports, 2017.

    Examples
    --------
    >>> darkness = iso.sda(np.asarray(iso.open_slide("Ki67/case-02_a.ome.tif").levels[0]))
    >>> darkness.dtype
    dtype('float32')
    """
    slide = _as_measured(source)
    white = (
        profile_for(slide, profile).white if profile or "profile" in slide.notes else sample_glass(slide).white.round(2)
    )
    measured = slide.mapped(partial(darkness, white=white), f"SDA {white.tolist()}", dtype=np.float32)
    return in_kind(
        source, measured.replace(name=f"{slide.name} SDA", notes={"measure": "SDA", "white": white.tolist()})
    )


@overload
def separate(source: PathLike | Slide | NapariLayer, profile: Profile | PathLike | None = None) -> Slide: ...
@overload
def separate(source: np.ndarray, profile: Profile | PathLike | None = None) -> np.ndarray: ...
@overload
def separate(source: PixelArray, profile: Profile | PathLike | None = None) -> PixelArray: ...
def separate(source: Source, profile: Profile | PathLike | None = None) -> Slide | PixelArray:
    """The amounts of haematoxylin, the second stain and the residual, in log10 SDA units as QuPath has them.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
    profile : Profile or path, optional
        By default the profile that a normalised source carries, or else one fitted on the source.

    Returns
    -------
    (y, x, 3) float32
        Lazy where the source is, as for `sda`. Noise makes some amounts slightly negative.

    References
    ----------
    Van Eycke et al., "Image processing in digital pathology: an opportunity to solve inter-batch variability of
    immunohistochemical staining", Scientific Reports, 2017.

    Examples
    --------
    >>> amounts = iso.separate(np.asarray(iso.open_slide("Ki67/case-02_a.ome.tif").levels[0]))
    >>> dab = amounts[..., 1]
    """
    slide = _as_measured(source)
    profile = profile_for(slide, profile).colours
    measured = slide.mapped(partial(amount_pixels, profile), f"amounts {profile.token}", dtype=np.float32)
    notes = {"measure": "amounts", "stains": profile.names}
    return in_kind(source, measured.replace(name=f"{slide.name} amounts", notes=notes))


@overload
def stain_alone(
    source: PathLike | Slide | NapariLayer, stain: str, profile: Profile | PathLike | None = None
) -> Slide: ...
@overload
def stain_alone(source: np.ndarray, stain: str, profile: Profile | PathLike | None = None) -> np.ndarray: ...
@overload
def stain_alone(source: PixelArray, stain: str, profile: Profile | PathLike | None = None) -> PixelArray: ...
def stain_alone(source: Source, stain: str, profile: Profile | PathLike | None = None) -> Slide | PixelArray:
    """An RGB picture of one stain in its own colour, as if the other had been left out.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
    stain : str
        One of the profile's two stains, such as "haematoxylin" or "DAB".
    profile : Profile or path, optional
        By default the profile that a normalised source carries, or else one fitted on the source.

    Returns
    -------
    uint8 RGB
        A NumPy array for a NumPy array, a dask array for a dask array, and otherwise a lazy `Slide`.

    Examples
    --------
    >>> iso.stain_alone("Ki67/case-02_a.ome.tif", "DAB").name
    'case-02_a DAB'
    """
    slide = _as_measured(source)
    profile = profile_for(slide, profile).colours
    names = [name.lower() for name in profile.names]
    if stain.lower() not in names:
        raise IsostainError(f"This profile has no {stain}. Choose {' or '.join(profile.names)}.")
    index = names.index(stain.lower())
    alone = slide.mapped(partial(_alone, profile, index), f"alone {index} {profile.token}")
    return in_kind(source, alone.replace(name=f"{slide.name} {profile.names[index]}", notes={"measure": "alone"}))


def _as_measured(source: Source) -> Slide:
    """A slide with its light made even, as scores see it. An array may be any tile, and is taken as it is."""
    slide = as_slide(source)
    return slide if is_array(source) else evenly_lit(slide)


def amount_pixels(profile: Profile, pixels: np.ndarray) -> np.ndarray:
    return cv2.transform(darkness(pixels, profile.white), profile.unmixing.T)


def _alone(profile: Profile, stain: int, pixels: np.ndarray) -> np.ndarray:
    steps = 1024  # per unit of SDA
    amount = cv2.transform(darkness(pixels, profile.white), profile.unmixing.T[stain : stain + 1] * steps)
    ramp = profile.white * 10 ** -np.outer(np.arange(4 * steps) / steps, profile.vectors[stain])
    return np.rint(ramp).astype(np.uint8).take(amount.astype(np.int32), axis=0, mode="clip")
