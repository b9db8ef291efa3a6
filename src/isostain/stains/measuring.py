"""The one gate between a slide and its scores: its stains are checked, and its own light and glass are taken."""

from typing import NamedTuple

from ..base.caches import RecentValues
from ..base.errors import IsostainError
from ..base.files import PathLike
from ..slides.regions import Regions
from ..slides.slide import Slide
from .cloud import TooLittleColour
from .fitting import DEFAULT, as_profile, carried_profile, profile_of
from .lighting import evenly_lit, own_glass
from .profile import Profile
from .sampling import sample_tissue, sample_to_check
from .stain_sets import StainChoice, stain_set
from .transform import as_scanned
from .vectors import Method

CHECKED_CROPS = 24


class ScoringInput(NamedTuple):
    """The pixels to score, and the colours to separate them with."""

    slide: Slide
    profile: Profile


_own_profiles: RecentValues[Profile] = RecentValues(32)  # previews ask again and again
_counterstained: RecentValues[bool | None] = RecentValues(256)


def ready_to_score(
    slide: Slide,
    profile: Profile | PathLike | None = None,
    *,
    stains: StainChoice = DEFAULT.stains,
    method: Method = DEFAULT.method,
    chromogen: bool = True,
) -> ScoringInput:
    """Check a slide's stains, and give what every score must be measured on.

    A profile may come from other slides, so the slide itself is always looked at; a normalised one as it was scanned.

    Parameters
    ----------
    slide : Slide
    profile : Profile or path, optional
        By default the profile that the slide was normalised to, or else its own.
    stains, method
        As for `fit_profile`. They are used only to fit the slide's own profile.
    chromogen : bool
        Whether the score needs a chromogen. Counting nuclei does not.

    Returns
    -------
    ScoringInput
        The slide with even light, and the profile's colours with the slide's own glass. The counterstain is in the
        profile's `absent` if this slide lacks it.

    Raises
    ------
    IsostainError
        If the slide has other stains than the profile, or has no chromogen and the score needs one.
    """
    given = carried_profile(slide) if profile is None else as_profile(profile).colours
    declared = stain_set(stains) if given is None else given.stain_set
    if chromogen and not declared.has_chromogen:
        raise IsostainError(f"{slide.name} has an {declared} profile. Scores need a chromogen, as in H-DAB.")
    even = evenly_lit(slide)
    if given is None:
        own = _own_profile(slide, declared, method)
        return ScoringInput(even, own.replace(white=own_glass(slide, own.white)))

    absent = given.absent
    if (counterstained := _has_counterstain(slide, given)) is not None:
        first, second = given.names
        absent = tuple(name for name, lacks in ((first, not counterstained), (second, second in absent)) if lacks)
    return ScoringInput(even, given.replace(white=own_glass(slide, given.white), absent=absent))


def require_counterstain(profile: Profile, name: str, remedy: str = "Score a share of tissue.") -> None:
    """Refuse a score that counts negative nuclei, given the profile from `ready_to_score`."""
    if not profile.has_counterstain:
        raise IsostainError(f"{name} has no counterstain, so negative nuclei cannot be seen. {remedy}")


def _own_profile(slide: Slide, stains: StainChoice, method: Method) -> Profile:
    def fit() -> Profile:
        return profile_of(sample_tissue([slide], [Regions()], stains), method, with_pixels=False)

    return _own_profiles.get((slide.token, stains, method), fit)


def _has_counterstain(slide: Slide, profile: Profile) -> bool | None:
    """None if the slide shows too little to tell. Other stains than the profile's are refused."""
    scan, transform = as_scanned(slide)
    white = (profile if transform is None else transform.source).white

    def look() -> bool | None:
        try:
            return sample_to_check(scan, profile.stain_set, white, CHECKED_CROPS).cloud.present[0]
        except TooLittleColour:
            return None

    return _counterstained.get((scan.token, profile.stains, white.tobytes()), look)
