"""Which stains a slide shows, and which of its colours are of neither stain."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..base.errors import IsostainError
from .dyes import hue, largest, norm
from .places import thinned
from .stain_sets import Look, StainSet

# Strengths are the norm of SDA; all else is in degrees of hue.
VISIBLE = 0.08
STRONG = 0.25
FEWEST = 30  # blocks
RAREST = 0.001  # of the tissue; less of a red than this says nothing about the slide
STEEPEST = -31  # from haematoxylin, DAB lies at -21 or more, and eosin and Fast Red near -43
PINKEST = -9  # no DAB leaves the textbook's plane by more
WARM = 25  # how far towards DAB any second stain lies
AWAY = 18  # from the blue end, where a block is clearly of a second stain
BEYOND = 18  # past the middle of a stain's blocks, where a colour is no longer that stain, however they spread
ASIDE = 13  # from the line through both stains
COMMON = 0.05  # of the tissue; a colour that covers more is not stray
HALO = np.ones((5, 5), np.uint8)  # blocks around a stray colour, in which it mixes with the stains

WRONG_LOOKS: dict[Look, str] = {
    "brown": "is brown, not pink: it looks like DAB. Choose the stains H-DAB.",
    "red": (
        "is pink, not brown: it looks like H&E or a red chromogen, and has no DAB to score. "
        "Choose the stains H-Red or H-AEC for a red chromogen, or H&E to normalise it."
    ),
    "eosin": "is pink throughout: it looks like H&E, and has no chromogen to score. "
    "To normalise it or count its nuclei, choose H&E.",
}


class WrongStains(IsostainError):
    """A slide has other stains than those that were declared."""


def check_look(dark: np.ndarray, stains: StainSet, name: str) -> None:
    """Refuse tissue blocks (n, 3) that show other stains."""
    look = look_of(dark)
    if look in stains.wrong_looks:
        raise WrongStains(f"{name} {WRONG_LOOKS[look]}")
    dark = dark[norm(dark) > STRONG]
    along, off_plane = stains.hue(dark)
    foreign = is_foreign(off_plane, stains)
    second = ~foreign & (along > stains.second_limit)
    if foreign.sum() >= max(FEWEST, 0.2 * len(dark), 10 * second.sum()):
        raise WrongStains(
            f"{name} shows a colour that is neither {' nor '.join(stains.names)}. "
            "Choose its stains, or pick them from two regions of it."
        )


def look_of(dark: np.ndarray) -> Look | None:
    """The colour that tissue blocks (n, 3) show beside their blue; None if there is too little of any.

    It is judged by the direction in which the colours leave the slide's own blue. That is the same for pale and dark
    stain, and nearly the same on every scanner.
    """
    if len(dark) < FEWEST:
        return None
    strength = norm(dark)
    kept = (strength > np.clip(np.median(strength), VISIBLE / 2, VISIBLE)) & (largest(dark) < 1.5)
    if kept.sum() < FEWEST:
        return None
    brown, green = hue(dark[kept])
    warmth = brown - green
    coldest, warmest = np.quantile(warmth, [0.1, 0.9])
    blue_brown = np.median(brown[warmth <= coldest])
    blue_green = np.median(green[warmth <= coldest])
    # From a greenish blue, the way to a reddish DAB is steep too. But it ends short of pink.
    limit = min(STEEPEST, np.degrees(np.arctan2(PINKEST - blue_green, WARM - blue_brown)))
    steep = np.degrees(np.arctan2(green - blue_green, brown - blue_brown)) < limit
    steep &= blue_brown < WARM  # with no counterstain, there is no blue to start from

    # Eosin tints all tissue, so it shows in the warm end of the whole cloud, however pale.
    tan = (brown > 20) & (green > -5) & ~steep
    pink = (green < PINKEST) | (steep & (green < -3))
    if pink[warmth >= warmest].mean() > 0.5 and pink.sum() > 2 * tan.sum():
        return "eosin" if blue_green < -2.5 else "red"
    # Saffron turns the warm end orange, as a reddish DAB would. But it is never dark.
    tinted = np.median(green) < -3 and np.median(green[warmth >= warmest]) < -4.5
    if tinted and warmest > coldest + 1 and np.mean((brown > 20) & (strength[kept] > 2 * STRONG)) < 0.002:
        return "eosin"

    # A chromogen may be on few cells, but those are strongly coloured.
    coloured = (strength[kept] > STRONG) & (np.hypot(brown - blue_brown, green - blue_green) > AWAY)
    red = coloured & (pink | (steep & (green < 2)))
    if red.sum() >= max(FEWEST, RAREST * len(dark)) and red.sum() > 0.6 * coloured.sum():
        return "red"
    sparse = (coloured & ~steep & ~pink & (brown > 12)).sum() >= max(
        FEWEST, 3 * RAREST * len(dark), 0.8 * coloured.sum()
    )
    if sparse or (tan.mean() > 0.01 and tan.sum() > 2 * pink.sum()):
        return "brown"
    return None


def third_colour_share(dark: np.ndarray, stains: StainSet) -> float:
    """The share of the strongly coloured blocks (n, 3) that are no mix of the two stains."""
    foreign = is_foreign(stains.hue(dark[norm(dark) > STRONG])[1], stains)
    return float(foreign.mean()) if foreign.sum() >= FEWEST else 0


def is_foreign(off_plane: np.ndarray, stains: StainSet) -> np.ndarray:
    """Which colours lie too far from the plane of two stains to be any mix of them."""
    lowest, highest = stains.off_plane_limits
    return (off_plane < lowest) | (off_plane > highest)


def stray_masks(darks: Sequence[np.ndarray], tissues: Sequence[np.ndarray], stains: StainSet) -> list[np.ndarray]:
    """For each crop of a slide, the blocks at and around a rare colour, such as a pigment.

    A vector lies at the edge of the cloud of colours, where a few blocks of a further colour would capture it. Their
    rims must go too, since these run through every hue between that colour and the stains.
    """
    masks = [np.zeros_like(tissue) for tissue in tissues]
    strong = [tissue & (norm(dark) > STRONG) for dark, tissue in zip(darks, tissues, strict=True)]
    hues = [np.column_stack(stains.hue(dark[mask])) for dark, mask in zip(darks, strong, strict=True)]
    pooled = thinned(np.concatenate(hues), 50_000)
    likely = pooled[~is_foreign(pooled[:, 1], stains) & (pooled[:, 0] < stains.separation + 8)]
    first = _middle(likely[likely[:, 0] < stains.counterstain_limit], (0, 0))
    warm = likely[likely[:, 0] >= stains.counterstain_limit]
    second = _middle(warm, (stains.separation, 0))
    spread = BEYOND  # eosin has no one colour: red cells and muscle take it up more purely than stroma
    if stains.has_chromogen and len(warm) >= FEWEST:
        spread = np.quantile(warm[:, 0], 0.75) - second[0]
    furthest = max(second[0] + np.clip(4 * spread, BEYOND / 3, BEYOND), stains.separation + 3)
    for mask, where, each in zip(masks, strong, hues, strict=True):
        along, off_plane = each.T
        mask[where] = (
            (along > furthest)
            | (along < first[0] - BEYOND)
            | (np.abs(off_plane - np.interp(along, *np.transpose([first, second]))) > ASIDE)
        )
    if sum(map(np.count_nonzero, masks)) > COMMON * sum(map(np.count_nonzero, tissues)):
        return [np.zeros_like(tissue) for tissue in tissues]
    return [cv2.dilate(mask.view(np.uint8), HALO) > 0 for mask in masks]


def _middle(hues: np.ndarray, otherwise: tuple[float, float]) -> np.ndarray:
    return np.median(hues, axis=0) if len(hues) >= FEWEST else np.array(otherwise)
