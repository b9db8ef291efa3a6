"""The share of positive tissue in a control, told apart from the strength of its stain.

Two sections of a block may hold more or fewer positive cells. Matching their quantiles as they are would turn that
into stain, so the source's pixels are first drawn again in the target's proportions.
"""

from typing import NamedTuple

import numpy as np

FEWEST = 100  # pixels of a class
NOISE = 4  # robust deviations of the unstained pixels
BEND = 1.2  # how far a bend of the curve between two batches can misplace the cut


class StainedClass(NamedTuple):
    """The pixels that a stain marks: those with more than `cut` of it, which are `share` of all."""

    floor: float  # where the class begins to blend in
    cut: float
    share: float
    doubt: float  # the logarithm of the factor by which a bend can change the share


def stained_class(amounts: np.ndarray, stain: int) -> StainedClass | None:
    """Of amounts (n, 2), the pixels with at least half of the typical amount of stained ones; None if too few.

    The cut follows the strength of the stain, and not how many pixels have it.
    """
    ordered = np.sort(amounts[:, stain])
    floor = 0.0
    if stain == 1 and len(blue := amounts[amounts[:, 0] > amounts[:, 1], 1]) >= FEWEST:
        middle = np.median(blue)
        floor = max(0.0, float(middle + NOISE * 1.48 * np.median(np.abs(blue - middle))))
    if len(ordered) < 2 * FEWEST or ordered[-FEWEST] <= floor:
        return None
    cut = max(floor, ordered[-FEWEST] / 2)
    for _ in range(50):
        cut = max(floor, ordered[(np.searchsorted(ordered, cut, "right") + len(ordered) - 1) // 2] / 2)
    most, share, least = 1 - np.searchsorted(ordered, [cut / BEND, cut, cut * BEND], "right") / len(ordered)
    doubt = np.log(most / max(least, 1 / len(ordered))) / 2
    return StainedClass(min(floor, 0.8 * cut) if stain else cut / 2, float(cut), float(share), float(doubt))


def positive_shares(source: np.ndarray, target: np.ndarray) -> tuple[float, float] | None:
    """The share of each of two sets of amounts (n, 2) that is positive; None unless both have some."""
    ours = stained_class(source, 1)
    theirs = stained_class(target, 1)
    return (ours.share, theirs.share) if ours and theirs else None


def share_ratio(shares: tuple[float, float] | None) -> float:
    """How many times larger one share is than the other."""
    return max(shares) / min(shares) if shares else 1


def in_proportion(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Rows of the source's amounts (n, 2), some twice and some not at all, with the target's share of positives.

    A difference that a change of strength could feign is left as it is.
    """
    rows = np.arange(len(source))
    positives = _wanted(source, target, 1)
    if positives is None:
        return rows
    rows = _drawn_again(source[:, 1], *positives)
    if blue := _wanted(source[rows], target, 0):  # more positive nuclei also means fewer blue ones
        rows = rows[_drawn_again(source[rows, 0], *blue)]
        rows = rows[_drawn_again(source[rows, 1], *positives)]
    return rows


def _wanted(source: np.ndarray, target: np.ndarray, stain: int) -> tuple[StainedClass, float] | None:
    """The source's stained class and the share that it should have; None if it can stay as it is."""
    ours = stained_class(source, stain)
    theirs = stained_class(target, stain)
    if not (ours and theirs) or max(ours.share, theirs.share) > (0.95 if stain else 0.5):
        return None
    doubt = (ours.doubt + theirs.doubt) / 2
    belief = np.interp(abs(np.log(ours.share / theirs.share)), [doubt, 1.6 * doubt + 1e-6], [0, 1])
    return (ours, float(ours.share + belief * (theirs.share - ours.share))) if belief else None


def _drawn_again(amounts: np.ndarray, stained: StainedClass, wanted: float) -> np.ndarray:
    """As many rows, of which the share `wanted` is stained. The pale rims of stained cells go with them."""
    belongs = np.interp(amounts, [stained.floor, (stained.floor + stained.cut) / 2], [0, 1])
    gain = wanted * (1 - belongs.mean()) / max(np.mean(amounts > stained.cut) - wanted * belongs.mean(), 1e-9)
    weights = np.cumsum(1 + (np.clip(gain, 0.05, 20) - 1) * belongs)
    return np.searchsorted(weights, (np.arange(len(amounts)) + 0.5) * weights[-1] / len(amounts))
