"""Matching one profile to another, with the rules that keep normalisation from inventing stain."""

import numpy as np
from pydantic import Field

from ..base.blas import one_blas_thread
from ..base.errors import IsostainError
from ..base.values import Value
from .curves import FITS, Curve, Fit
from .fitting import as_profile
from .profile import Profile
from .transform import Transform

MOST_APART = 3  # ratio of two controls' 99th percentiles
FAINTEST = 0.02  # a 99th percentile under this is noise


class MatchSettings(Value):
    controls: bool = Field(
        False,
        title="Sections of the same reference block",
        description="Source and target are sections of one block, so any difference in strength comes from the batch. "
        "This does not mean a negative control.",
    )
    fit: Fit = Field(
        "auto",
        title="Intensity fit",
        description="How stain strength is matched. auto: B-splines between H-DAB controls, a line for H&E, "
        "otherwise none.",
    )


DEFAULT = MatchSettings()


@one_blas_thread()
def match(profile: Profile, target: Profile, controls: bool = DEFAULT.controls, fit: Fit = DEFAULT.fit) -> Transform:
    """The transform that takes the slides of one profile to the colours of another.

    Parameters
    ----------
    profile, target : Profile, or the path of a saved one
    controls : bool
        Declares that both profiles come from sections of the same reference block. Only then is the strength of
        H-DAB changed, because otherwise it may be biology.
    fit : {"auto", "none", "p99", "khan", "linear", "bspline"}

    Raises
    ------
    IsostainError
        If the stains differ, if H-DAB strength is to be fitted without controls, or if the controls cannot be
        sections of one block.

    Examples
    --------
    >>> transform = iso.match(iso.fit_profile(control_b), iso.fit_profile(control_a), controls=True)
    >>> normalised = transform.apply("b1.svs")
    """
    settings, source, target = MatchSettings(controls=controls, fit=fit), as_profile(profile), as_profile(target)
    if source.stains != target.stains:
        raise IsostainError(
            f"The source is {source.stains} and the target {target.stains}. Choose a target of the same stains."
        )
    stains = source.stain_set
    fit = settings.fit
    notes = []
    if fit == "auto":
        sampled = len(source.pixels) and len(target.pixels)
        fit = stains.default_fit if settings.controls or (sampled and not stains.has_chromogen) else "none"
    if fit != "none" and stains.has_chromogen and not settings.controls:
        raise IsostainError(
            f"The fit {fit} would change {stains.names[1]} strength, which may be biology. Fit {stains} only between "
            "sections of the same reference block, and declare them as controls."
        )
    curves: list[Curve | None] = [None, None]
    if fit != "none" or settings.controls:
        require_pixels(source, target)
        ours, theirs = (each.amounts(each.pixels) for each in (source, target))
        for stain, name in enumerate(source.names if settings.controls else ()):
            _check_controls(name, source, target, ours[:, stain], theirs[:, stain])
        for stain, name in enumerate(source.names):
            tops = np.quantile(ours[:, stain], 0.99), np.quantile(theirs[:, stain], 0.99)
            if fit != "none" and (name in source.absent + target.absent or min(tops) < FAINTEST):
                notes.append(f"There is too little {name} to fit its strength, so it is left as it is.")
            elif fit != "none":
                curves[stain] = FITS[fit](ours[:, stain], theirs[:, stain])
    return Transform(
        source=source.colours,
        target=target.colours,
        fit=fit if any(curves) else "none",
        controls=settings.controls,
        curves=curves,
        notes=notes,
    )


def require_pixels(*profiles: Profile) -> None:
    if not all(len(each.pixels) and len(each.held_out) for each in profiles):
        raise IsostainError(
            "A profile from QuPath or from an export's metadata holds colours only. To compare or match strength, fit "
            "both profiles on the slides."
        )


def _check_controls(name: str, source: Profile, target: Profile, ours: np.ndarray, theirs: np.ndarray) -> None:
    remedy = "That staining run failed, or they are not sections of the same block. Check them, or match colours only."
    if (name in source.absent) != (name in target.absent):
        lacking, other = ("source", "target") if name in source.absent else ("target", "source")
        raise IsostainError(f"The {lacking} control has no {name} and the {other} control has. {remedy}")
    low, high = sorted(max(float(np.quantile(each, 0.99)), FAINTEST) for each in (ours, theirs))
    if name not in source.absent and high > MOST_APART * low:
        raise IsostainError(
            f"{name[0].upper() + name[1:]} is {high / low:.1f} times stronger in one control than in the other "
            f"(99th percentiles {high:.2f} and {low:.2f}; the limit is {MOST_APART} times). {remedy}"
        )
