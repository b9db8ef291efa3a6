"""Matching one profile to another, with the rules that keep normalisation from inventing stain."""

import numpy as np
from pydantic import Field

from ..base.blas import one_blas_thread
from ..base.errors import IsostainError
from ..base.files import PathLike
from ..base.values import Value
from .controls import FAINTEST, prove_one_block, shares_may_differ
from .curves import FITS, Curve, Fit
from .fitting import as_profile
from .profile import Profile
from .shares import in_proportion
from .transform import Transform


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
        description="How stain strength is matched. auto: B-splines between controls with a chromogen, a line for "
        "H&E, otherwise none.",
    )


DEFAULT = MatchSettings()


@one_blas_thread()
def match(
    profile: Profile | PathLike, target: Profile | PathLike, controls: bool = DEFAULT.controls, fit: Fit = DEFAULT.fit
) -> Transform:
    """The transform that takes the slides of one profile to the colours of another.

    Parameters
    ----------
    profile, target : Profile or path
        The profile of the batch and that of its target, or the files that they were saved to.
    controls : bool
        Declares that both profiles come from sections of the same reference block. That is checked. Only then is
        the strength of a chromogen changed, because otherwise it may be biology.
    fit : {"auto", "none", "p99", "khan", "linear", "bspline"}
        How the amounts of each stain are fitted to the target's. "none" matches only the colours. "auto" takes the
        usual fit for the stains, where one is allowed.

    Returns
    -------
    Transform
        Its `apply` normalises any slide of the batch.

    Raises
    ------
    IsostainError
        If the stains differ, if a chromogen's strength is to be fitted without controls, or if the controls are not
        sections of one block.

    References
    ----------
    Van Eycke et al., "Image processing in digital pathology: an opportunity to solve inter-batch variability of
    immunohistochemical staining", Scientific Reports, 2017.

    Examples
    --------
    >>> transform = iso.match(iso.fit_profile("control B.ome.tif"), iso.fit_profile("control A.ome.tif"), controls=True)
    >>> normalised = transform.apply("control B.ome.tif")
    """
    settings = MatchSettings(controls=controls, fit=fit)
    source = as_profile(profile)
    target = as_profile(target)
    if source.stains != target.stains:
        raise IsostainError(
            f"The source is {source.stains} and the target {target.stains}. Choose a target of the same stains."
        )
    stains = source.stain_set
    fit = settings.fit
    notes: list[str] = []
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
        if settings.controls:
            notes = prove_one_block(source, target)
        ours, theirs = (each.amounts(each.pixels)[:, :2] for each in (source, target))
        if shares_may_differ(source, settings.controls):
            ours = ours[in_proportion(ours, theirs)]
        for stain, name in enumerate(source.names if fit != "none" else ()):
            tops = np.quantile(ours[:, stain], 0.99), np.quantile(theirs[:, stain], 0.99)
            if name in source.absent + target.absent or min(tops) < FAINTEST:
                notes.append(f"There is too little {name} to fit its strength, so it is left as it is.")
            else:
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
