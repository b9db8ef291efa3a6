"""The proof that two controls are sections of one block, which must come before any fit."""

from collections.abc import Sequence

import numpy as np

from ..base.errors import IsostainError
from .layout import TissueLayout
from .layout_matching import LayoutAgreement, as_they_lie, lined_up, patchiness
from .profile import Profile
from .shares import in_proportion, positive_shares, share_ratio

FAINTEST = 0.02  # a 99th percentile under this is noise
MOST_APART = 3  # ratio of two controls' 99th percentiles
SAME_DETAIL = 0.55  # correlation; the best of all poses of two different cores reaches 0.45
ABOVE_CHANCE = 0.25
SAME_AT_LARGE = 0.35
EVEN = 0.46  # patchiness; real cores have 0.5 or more
LEAST_OVERLAP = 0.7
MOST_SHARE_RATIO = 1.6  # of the positive shares, unless the patterns agree in detail
NOTABLE_RATIO = 1.1
MOST_UNPROVEN_RATIO = 2
MATCHED = 0.75  # of the slides on each side must have their like on the other
REMEDY = "Check them, or do not declare them as controls, so that only colours are matched."


def prove_one_block(source: Profile, target: Profile) -> list[str]:
    """Refuse two profiles that are not of sections of one block. The result is what a reader should know of them."""
    ours, theirs = (each.amounts(each.pixels)[:, :2] for each in (source, target))
    for name in source.names:
        _require_in_both(name, source, target)
    shares = positive_shares(ours, theirs) if shares_may_differ(source, controls=True) else None
    notes = []
    if source.layouts and target.layouts:
        _require_same_layouts(source, target, shares)
    elif shares and share_ratio(shares) > MOST_UNPROVEN_RATIO:
        raise IsostainError(f"The controls are not sections of one block: {_shares_text(shares)}. {REMEDY}")
    else:
        notes.append(
            "The controls could not be laid over each other, since a profile holds no map of its slide. Fit it again, "
            "from a slide with a pyramid."
        )
    rows = in_proportion(ours, theirs) if shares else np.arange(len(ours))
    for stain, name in enumerate(source.names):
        if name not in source.absent:
            _require_like_strength(name, ours[rows, stain], theirs[:, stain])
    if shares and share_ratio(shares) > NOTABLE_RATIO and not np.array_equal(rows, np.arange(len(ours))):
        notes.append(f"{_shares_text(shares)}. That difference is left out of the fit, so it does not become stain.")
    return notes


def shares_may_differ(profile: Profile, controls: bool) -> bool:
    """Whether the share of positive tissue must be kept apart from the strength of the stain."""
    return controls and profile.stain_set.has_chromogen and profile.names[1] not in profile.absent


def _shares_text(shares: tuple[float, float]) -> str:
    return f"{100 * shares[0]:.1f} % of the source's tissue is positive and {100 * shares[1]:.1f} % of the target's"


def _require_in_both(name: str, source: Profile, target: Profile) -> None:
    if (name in source.absent) != (name in target.absent):
        lacking, other = ("source", "target") if name in source.absent else ("target", "source")
        raise IsostainError(
            f"The {lacking} control has no {name} and the {other} control has. That staining run failed, or they are "
            f"not sections of one block. {REMEDY}"
        )


def _require_like_strength(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    low, high = sorted(max(float(np.quantile(each, 0.99)), FAINTEST) for each in (ours, theirs))
    if high > MOST_APART * low:
        raise IsostainError(
            f"{name[0].upper() + name[1:]} is {high / low:.1f} times stronger in one control than in the other "
            f"(99th percentiles {high:.2f} and {low:.2f}; the limit is {MOST_APART} times). That staining run failed, "
            f"or they are not sections of one block. {REMEDY}"
        )


def _require_same_layouts(source: Profile, target: Profile, shares: tuple[float, float] | None) -> None:
    """Most slides of each side must have their like on the other. The order of the slides does not matter."""
    stains = [stain for stain, name in enumerate(source.names) if name not in source.absent] or [0, 1]
    like_shares = share_ratio(shares) <= MOST_SHARE_RATIO
    pairs: dict[tuple[int, int], bool] = {}

    def agree(ours: int, theirs: int) -> bool:
        if (ours, theirs) not in pairs:
            pairs[ours, theirs] = _are_sections(source.layouts[ours], target.layouts[theirs], stains, like_shares)
        return pairs[ours, theirs]

    for mine, others, swapped in ((source.layouts, target.layouts, False), (target.layouts, source.layouts, True)):
        alone = []
        for one in range(len(mine)):
            nearest_first = np.argsort(np.abs(np.arange(len(others)) - one), kind="stable").tolist()
            if not any(agree(other, one) if swapped else agree(one, other) for other in nearest_first):
                alone.append((nearest_first[0], one) if swapped else (one, nearest_first[0]))
            if len(alone) > (1 - MATCHED) * len(mine):
                ours, theirs = alone[0]
                found, _ = lined_up(source.layouts[ours], target.layouts[theirs])
                which = f" (source slide {ours + 1}, target slide {theirs + 1})" if len(pairs) > 1 else ""
                raise IsostainError(
                    f"The controls are not sections of one block{which}: "
                    f"{'; '.join(_differences(found, source.names, stains, shares))}. {REMEDY}"
                )


def _are_sections(source: TissueLayout, target: TissueLayout, stains: Sequence[int], like_shares: bool) -> bool:
    """Near sections agree in detail once lined up. Distant ones, and even tissue, agree at large and in shares."""
    plain = as_they_lie(source, target)
    # An absent stain's map still shows the tissue's tint, and one map alone would agree too often by chance.
    if like_shares and plain.overlap >= LEAST_OVERLAP and plain.coarse.mean() >= SAME_AT_LARGE:
        return True
    found, chance = lined_up(source, target)
    detail = found.fine[stains].mean()
    if found.overlap >= LEAST_OVERLAP / 2 and detail >= max(SAME_DETAIL, chance[stains].mean() + ABOVE_CHANCE):
        return True
    # A pellet of cells has no pattern that could agree or disagree.
    even = np.mean([patchiness(each)[stains] for each in (source, target)]) < EVEN
    return bool(like_shares and even and max(found.overlap, plain.overlap) >= LEAST_OVERLAP)


def _differences(
    found: LayoutAgreement, names: Sequence[str], stains: Sequence[int], shares: tuple[float, float] | None
) -> list[str]:
    differences = []
    if found.overlap < LEAST_OVERLAP:
        differences.append(f"their outlines share only {found.overlap:.0%} of the tissue")
    correlations = " and ".join(f"{found.fine[stain]:.2f} for {names[stain]}" for stain in stains)
    differences.append(
        f"however they are turned, the stain lies in different places (correlation {correlations}; "
        f"sections reach {SAME_DETAIL})"
    )
    if shares and share_ratio(shares) > MOST_SHARE_RATIO:
        differences.append(_shares_text(shares))
    return differences
