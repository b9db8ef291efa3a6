"""Fitting a profile to slides."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field

from ..base.blas import one_blas_thread
from ..base.errors import IsostainError
from ..base.files import PathLike, read_text
from ..base.values import Value
from ..slides.region_sources import as_regions
from ..slides.regions import Regions
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from .cloud import cloud_of
from .dyes import NAMES, Stains
from .profile import NO_PIXELS, Profile
from .sampling import Sample, sample_tissue
from .vectors import Method, estimate_vectors

CHECKED_CROPS = 64
PROFILE_SUFFIXES = (".json", ".txt")


class ProfileSettings(Value):
    stains: Stains = Field("H-DAB", title="Stains", description="Haematoxylin with DAB, or haematoxylin and eosin.")
    method: Method = Field(
        "macenko",
        title="Vector method",
        description="How the stains' colours are estimated. Macenko suits most slides.",
    )


DEFAULT = ProfileSettings()


def fit_profile(
    source: Source | list[Source], regions: Any = None, stains: Stains = DEFAULT.stains, method: Method = DEFAULT.method
) -> Profile:
    """Measure the glass and the stains of a slide, or of several slides of one batch.

    Tissue is sampled at full resolution, without reading the whole slide, and the same way every time.

    Parameters
    ----------
    source : source or list of sources
    regions : regions, optional
        Where to sample; all the tissue by default. For a list of sources, a list with the regions of each.
    stains : {"H-DAB", "H&E"}
    method : {"macenko", "li", "li-nmf", "snmf", "li-snmf", "vahadane", "textbook"}

    Examples
    --------
    >>> profile = iso.fit_profile(["a1.svs", "a2.svs"])
    >>> profile.save("batch-a.json")
    """
    settings = ProfileSettings(stains=stains, method=method)
    return profile_of(sample_of(source, regions, settings.stains), settings.method)


def sample_of(source: Source | list[Source], regions: Any, stains: Stains) -> Sample:
    if not isinstance(source, list | tuple):
        source, regions = [source], [regions]
    elif regions is None:
        regions = [None] * len(source)
    if not source:
        raise IsostainError("The list of slides is empty. Give at least one.")
    if not isinstance(regions, list | tuple) or len(regions) != len(source):
        raise IsostainError("For a list of slides, give a list with the regions of each (None for all its tissue).")
    slides = [as_slide(each) for each in source]
    return sample_tissue(slides, [as_regions(*each) for each in zip(regions, slides, strict=True)], stains)


@one_blas_thread()
def profile_of(sample: Sample, method: Method, with_pixels: bool = True) -> Profile:
    cloud = cloud_of(sample.darkness, sample.glass.white, sample.stains, sample.name)
    vectors, notes = estimate_vectors(cloud, method)
    unseen = () if sample.glass.seen else ("No bare glass is in view, so a neutral white is assumed.",)
    return Profile(
        stains=sample.stains,
        method=method,
        white=sample.glass.white.round(2),
        vectors=vectors.round(6),
        absent=tuple(name for name, present in zip(NAMES[sample.stains], cloud.present, strict=True) if not present),
        notes=unseen + cloud.notes + notes,
        coverage=round(sample.coverage, 4),
        pixels=sample.fitting_pixels if with_pixels else NO_PIXELS,
        held_out=sample.held_out_pixels if with_pixels else NO_PIXELS,
    )


def with_own_counterstain(profile: Profile, slide: Slide) -> Profile:
    """A batch's profile for one of its slides. Other stains are refused, and a lack of haematoxylin is recorded."""
    sample = sample_tissue([slide], [Regions()], profile.stains, most=CHECKED_CROPS)
    lacks = not cloud_of(sample.darkness, sample.glass.white, profile.stains, slide.name).present[0]
    return profile.replace(absent=tuple(dict.fromkeys((*profile.absent, "haematoxylin")))) if lacks else profile


def load_profile(path: PathLike) -> Profile:
    """A saved profile, or a file that holds QuPath's stain string."""
    text = read_text(path)
    return Profile.from_qupath(text) if '"values 1' in text[:2000].lower() else Profile.load(path)


def is_profile_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in PROFILE_SUFFIXES


def as_profile(profile: Any) -> Profile:
    if is_profile_file(profile):
        return load_profile(profile)
    if not isinstance(profile, Profile):
        raise IsostainError(f"A {type(profile).__name__} is not a profile. Call fit_profile on the slide first.")
    return profile


def profile_for(slide: Slide, profile: Any = None, stains: Stains = DEFAULT.stains) -> Profile:
    """The profile to measure a slide with: the given one, else the one it was normalised to, else its own."""
    if profile is not None:
        return as_profile(profile)
    if "profile" in slide.notes:
        return Profile.from_dict(slide.notes["profile"], f"The profile in {slide.name}")
    return fit_profile(slide, stains=stains)
