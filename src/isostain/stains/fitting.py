"""Fitting a profile to slides."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeGuard, cast

import numpy as np
from pydantic import Field, field_validator

from ..base.blas import one_blas_thread
from ..base.errors import IsostainError
from ..base.files import PathLike, read_text
from ..base.values import Value
from ..slides.region_sources import RegionsLike, as_regions
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from .consensus import consensus_of
from .layout import TissueLayout
from .layout_making import SIDE, layout_of
from .looks import third_colour_share
from .profile import NO_PIXELS, Profile
from .sampling import TissueSample, sample_tissue
from .stain_sets import STAIN_SETS, StainChoice, StainSet, stains_named
from .vectors import Method, plausible_vectors

PROFILE_SUFFIXES = (".json", ".txt", ".groovy")
STAINS_HELP = "H-DAB, H-AEC, H-Red (Fast Red) or H&E; or a saved profile, for a pair of your own."


class ProfileSettings(Value):
    stains: StainChoice = Field("H-DAB", title="Stains", description=STAINS_HELP)
    method: Method = Field(
        "macenko",
        title="Vector method",
        description="How the stains' colours are estimated. Macenko suits most slides.",
    )

    @field_validator("stains", mode="before")
    @classmethod
    def _in_any_form(cls, stains: object) -> object:
        return stains if isinstance(stains, Mapping) else as_stain_choice(stains)


DEFAULT = ProfileSettings()


def fit_profile(
    source: Source | Sequence[Source],
    regions: RegionsLike | Sequence[RegionsLike | None] | None = None,
    stains: StainChoice | Profile | PathLike = DEFAULT.stains,
    method: Method = DEFAULT.method,
) -> Profile:
    """Measure the glass and the stains of a slide, or of several slides of one batch.

    Tissue is sampled at full resolution, without reading the whole slide, and the same way every time. Each
    slide is taken under its own glass and light. A batch's vectors are the median of its slides' own.

    Parameters
    ----------
    source : source or list of sources
        A path, a Slide, a napari Image layer or an RGB array; or a list of these, for a batch.
    regions : regions, optional
        Where to sample; all the tissue by default. For a list of sources, a list with the regions of each.
    stains : {"H-DAB", "H-AEC", "H-Red", "H&E"}, or a profile or its path
        A profile, such as one from `pick_stains`, gives its pair of stains.
    method : {"macenko", "li", "li-nmf", "snmf", "li-snmf", "vahadane", "textbook"}
        How the stain vectors are found. "textbook" takes the published ones.

    Returns
    -------
    Profile
        The colour of the glass, the stain vectors, and a sample of the tissue's colours.

    References
    ----------
    Van Eycke et al., "Image processing in digital pathology: an opportunity to solve inter-batch variability of
    immunohistochemical staining", Scientific Reports, 2017.

    Examples
    --------
    >>> profile = iso.fit_profile(["Ki67/case-02_a.ome.tif", "Ki67/case-02_b.ome.tif"])
    >>> profile.names
    ('haematoxylin', 'DAB')
    """
    method = ProfileSettings(method=method).method
    return profile_of(sample_of(source, regions, stains), method)


def as_stain_choice(stains: object) -> StainChoice:
    """The stains that a name means in any ordinary spelling, or those of a profile or of its file."""
    if isinstance(stains, StainSet):
        return stains
    if isinstance(stains, Profile) or is_profile_file(stains):
        return as_profile(stains).stains
    if isinstance(stains, str) and (known := stains_named(stains)):
        return known
    raise IsostainError(
        f"The stains {stains!r} are unknown. Choose from {', '.join(STAIN_SETS)}, or give a saved profile of a pair."
    )


def sample_of(
    source: Source | Sequence[Source],
    regions: RegionsLike | Sequence[RegionsLike | None] | None,
    stains: StainChoice | Profile | PathLike,
) -> TissueSample:
    chosen = ProfileSettings(stains=stains).stains
    if not isinstance(source, list | tuple):
        slide = as_slide(cast(Source, source))
        return sample_tissue([slide], [as_regions(cast(RegionsLike, regions), slide)], chosen)
    if not source:
        raise IsostainError("The list of slides is empty. Give at least one.")
    if regions is None:
        regions = [None] * len(source)
    if not isinstance(regions, list | tuple) or len(regions) != len(source):
        raise IsostainError("For a list of slides, give a list with the regions of each (None for all its tissue).")
    slides = [as_slide(each) for each in source]
    return sample_tissue(slides, [as_regions(*each) for each in zip(regions, slides, strict=True)], chosen)


@one_blas_thread()
def profile_of(sample: TissueSample, method: Method, with_pixels: bool = True) -> Profile:
    stains = sample.stains
    pair, present, strays = consensus_of(sample, method)
    vectors, changes = plausible_vectors(pair, stains)
    absent = [name for name, seen in zip(stains.names, present, strict=True) if not seen]
    strays = [*sample.strays, *strays]
    notes = []
    if not sample.glass.seen:
        notes.append("No bare glass is in view, so a neutral white is assumed.")
    if (share := third_colour_share(sample.tissue_darkness, stains)) > 0.02:
        notes.append(
            f"{share:.0%} of the stained tissue has a third colour, such as another chromogen. It was left out of the "
            f"vectors, and its amounts of {' and '.join(stains.names)} mean nothing."
        )
    for name in absent:
        notes.append(f"No {name} was found, or too little to show its colour; the textbook vector stands in.")
    return Profile(
        stains=stains,
        method=method,
        white=sample.glass.white.round(2),
        vectors=vectors.round(6),
        absent=absent,
        notes=notes + changes,
        coverage=round(sample.coverage, 4),
        pixels=sample.fitting_pixels if with_pixels else NO_PIXELS,
        held_out=sample.held_out_pixels if with_pixels else NO_PIXELS,
        strays=strays,
        layouts=_layouts_of(sample, vectors) if with_pixels else (),
    )


def stray_profiles(sample: TissueSample, profile: Profile, method: Method) -> dict[str, Profile]:
    """By name, the colours of each slide that shows both stains, but in other colours than its batch's profile."""
    names = {name for name, _ in profile.strays}
    own = {each.name: profile_of(each, method, False) for each in sample.of_each_slide if each.name in names}
    return {name: each.replace(white=profile.white) for name, each in own.items() if not each.absent}


def _layouts_of(sample: TissueSample, vectors: np.ndarray) -> list[TissueLayout]:
    """A layout of each slide, or none. Those of many slides are smaller."""
    side = max(SIDE // 3, round(SIDE / np.sqrt(max(1, len(sample.areas) / 2))))
    layouts = [layout_of(each, np.linalg.inv(vectors), side) for each in sample.areas]
    return [each for each in layouts if each] if all(layouts) else []


def load_profile(path: PathLike) -> Profile:
    """Read a saved profile, or a file that holds QuPath's stain string.

    Parameters
    ----------
    path : path
        The file to read.

    Returns
    -------
    Profile
        QuPath's string gives only the glass and the vectors.

    Examples
    --------
    >>> path = iso.fit_profile("Ki67/case-02_a.ome.tif").save("batch.json")
    >>> iso.load_profile(path).stains
    'H-DAB'
    """
    text = read_text(path)
    return Profile.from_qupath(text) if '"values 1' in text.lower() else Profile.load(path)


def is_profile_file(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in PROFILE_SUFFIXES


def as_profile(profile: Profile | PathLike) -> Profile:
    if not isinstance(profile, Profile) and is_profile_file(profile):
        return load_profile(profile)
    if not isinstance(profile, Profile):
        raise IsostainError(f"A {type(profile).__name__} is not a profile. Call fit_profile on the slide first.")
    return profile


def carried_profile(slide: Slide) -> Profile | None:
    """The profile that a slide was normalised to, if it was."""
    if "profile" not in slide.notes:
        return None
    return Profile.from_dict(slide.notes["profile"], f"The profile in {slide.name}")


def profile_for(slide: Slide, profile: Profile | PathLike | None = None) -> Profile:
    """The profile to show a slide's stains with: the given one, else the one it was normalised to, else its own.

    Scores take theirs from `ready_to_score`, which also checks the slide.
    """
    if profile is not None:
        return as_profile(profile)
    return carried_profile(slide) or fit_profile(slide)
